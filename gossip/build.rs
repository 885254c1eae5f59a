fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["bus.proto", "state.proto"], ["proto"])?;
    let mut builder =
        tonic_prost_build::configure().skip_debug([".slotwise.NodeId", ".slotwise.ShardId", ".slotwise.MoveId"]);
    for ordered in ["NodeId", "ShardId", "Stamp", "Ballot"] {
        builder = builder.type_attribute(format!(".slotwise.{ordered}"), "#[derive(PartialOrd, Ord)]");
    }
    builder =
        builder.boxed(".slotwise.Record.import").boxed(".slotwise.Record.export").boxed(".slotwise.Record.roster");
    Ok(builder.type_attribute(".slotwise.Roster", "#[derive(Eq)]").compile_fds(files)?)
}

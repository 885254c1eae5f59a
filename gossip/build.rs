fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["bus.proto", "state.proto"], ["proto"])?;
    let mut builder =
        tonic_prost_build::configure().skip_debug([".slotwise.NodeId", ".slotwise.ShardId", ".slotwise.MoveId"]);
    for ordered in ["NodeId", "ShardId", "Stamp", "Ballot"] {
        builder = builder.type_attribute(format!(".slotwise.{ordered}"), "#[derive(PartialOrd, Ord)]");
    }
    builder = builder.boxed(".slotwise.Record.import").boxed(".slotwise.Record.export");
    Ok(builder.compile_fds(files)?)
}

//! The HELP subcommand of every container, made from the command table.

use slotwise_proto::commands::lookup;

use super::prelude::*;

pub fn help(args: Args<'_>, out: &mut Reply) -> Outcome {
    let container = lookup(args.at(0)).ok_or(CommandError::Syntax)?;
    out.array(1 + 2 * container.subcommands.len());
    out.simple(format_args!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        container.name.to_uppercase()
    ));
    for spec in container.subcommands {
        out.simple(&spec.usage()[container.name.len() + 1..]);
        out.simple(format_args!("    {}", spec.summary));
    }
    Ok(())
}

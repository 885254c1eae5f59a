//! MEMORY.

use slotwise_proto::commands::MemoryCommand;

use super::prelude::*;

pub fn handle(command: MemoryCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        MemoryCommand::Usage => usage(cx, args, out),
        MemoryCommand::Help => super::help::help(args, out),
    }
}

fn usage(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut options = args.options(3);
    while let Some(option) = options.next_keyword() {
        if &*option != b"SAMPLES" || options.integer()? < 0 {
            return Err(CommandError::Syntax);
        }
    }
    let (keyspace, db) = (&mut cx.engine.keyspace, cx.session.db);
    match keyspace.find(db, args.key(2)) {
        Some(found) => out.integer(keyspace.db(db).footprint(found)),
        None => out.null(),
    }
    Ok(())
}

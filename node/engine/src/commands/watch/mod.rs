//! Commands that show what the node is doing. What they read is recorded in `crate::watch`.

mod debug;
pub mod hot_keys;
pub mod latency;
pub mod slot_stats;

use slotwise_proto::commands::{SlowLogCommand, WatchCommand};

use super::prelude::*;

pub fn handle(command: WatchCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        WatchCommand::Debug => return debug::handle(cx, args, out),
        WatchCommand::Monitor if cx.is_nested => return Err(CommandError::MonitorInTransaction),
        WatchCommand::Monitor => {
            cx.session.is_monitor = true;
            cx.engine.set_monitor(cx.session.id, true);
        }
    }
    out.ok();
    Ok(())
}

pub fn slow_log(command: SlowLogCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let entries = &mut cx.engine.watch.slow_log.entries;
    match command {
        SlowLogCommand::Get if args.len() > 3 => return Err(args.wrong_subcommand_arity()),
        SlowLogCommand::Get => {
            let count = match args.get(2).map_or(Ok(10), crate::args::integer) {
                Ok(count @ -1..) => usize::try_from(count).unwrap_or(usize::MAX).min(entries.len()),
                _ => return Err(CommandError::SlowLogCount),
            };
            out.array(count);
            entries.iter().take(count).for_each(|entry| entry.write(out));
        }
        SlowLogCommand::Len => out.integer(entries.len()),
        SlowLogCommand::Reset => {
            entries.clear();
            out.ok();
        }
        SlowLogCommand::Help => super::help::help(args, out)?,
    }
    Ok(())
}

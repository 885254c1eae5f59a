//! Commands that show what the node is doing. What they read is recorded in `crate::watch`.

pub mod hot_keys;
pub mod latency;
pub mod slot_stats;

use std::time::Duration;

use slotwise_proto::commands::{SlowLogCommand, WatchCommand};
use slotwise_settings::Permission;

use super::prelude::*;

pub fn handle(command: WatchCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        WatchCommand::Debug => return debug(cx, args, out),
        WatchCommand::Monitor if cx.is_nested => return Err(CommandError::MonitorInTransaction),
        WatchCommand::Monitor => {
            cx.session.is_monitor = true;
            cx.engine.set_monitor(cx.session.id, true);
        }
    }
    out.ok();
    Ok(())
}

fn debug(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match cx.engine.settings.enable_debug_command {
        Permission::Yes => {}
        Permission::Local if cx.session.peer.is_local() => {}
        _ => return Err(CommandError::DebugDisabled),
    }
    match (&*keyword(args.at(1)), args.len()) {
        (b"SLEEP", 3) => {
            std::thread::sleep(Duration::try_from_secs_f64(args.double(2)?).unwrap_or_default());
            out.ok();
        }
        (b"OBJECT", 3) => {
            let entry = cx.inspect(args.key(2)).ok_or(CommandError::NoSuchKey)?;
            let (access, encoding) = (entry.access, super::key::encoding(entry));
            let idle = cx.engine.keyspace.usage.idle_seconds(access) as i64;
            let used = cx.now() / 1000 - idle;
            out.simple(format_args!("Value refcount:1 encoding:{encoding} lru:{used} lru_seconds_idle:{idle}"));
        }
        (b"HELP", 2) => {
            out.array(5);
            out.simple("DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
            out.simple("OBJECT key");
            out.simple("    Gives a key's encoding, and when it was last used.");
            out.simple("SLEEP seconds");
            out.simple("    Stalls the node.");
        }
        _ => return Err(args.wrong_subcommand_arity()),
    }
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

//! DEBUG: the few subcommands that tools and rehearsals use.

use std::time::Duration;

use slotwise_proto::commands::lookup;
use slotwise_store::{Key, Kind};

use crate::admission;
use crate::args::integer_within;
use crate::commands::prelude::*;
use crate::keyspace::Event;

const HELP: &[&str] = &[
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "OBJECT key",
    "    Gives a key's encoding, and when it was last used.",
    "POPULATE count [prefix] [size]",
    "    Creates the strings key:0, key:1 and so on, where they are missing.",
    "SLEEP seconds",
    "    Stalls the node.",
];

pub fn handle(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if !cx.engine.settings.enable_debug_command.admits(cx.session.peer.is_local()) {
        return Err(CommandError::DebugDisabled);
    }
    match (&*keyword(args.at(1)), args.len()) {
        (b"SLEEP", 3) => {
            std::thread::sleep(Duration::try_from_secs_f64(args.double(2)?).unwrap_or_default());
            out.ok();
        }
        (b"OBJECT", 3) => {
            let entry = cx.inspect(args.key(2)).ok_or(CommandError::NoSuchKey)?;
            let (access, encoding) = (entry.access, crate::commands::key::encoding(entry));
            let idle = cx.engine.keyspace.usage.idle_seconds(access) as i64;
            let used = cx.now() / 1000 - idle;
            out.simple(format_args!("Value refcount:1 encoding:{encoding} lru:{used} lru_seconds_idle:{idle}"));
        }
        (b"POPULATE", 3..=5) => {
            populate(cx, args)?;
            out.ok();
        }
        (b"HELP", 2) => {
            out.array(HELP.len());
            HELP.iter().for_each(|line| out.simple(line));
        }
        _ => return Err(args.wrong_subcommand_arity()),
    }
    Ok(())
}

/// Unlike Redis's, it is logged and replicated, and refused where a SET would be.
fn populate(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = integer_within(args.at(2), 0, i64::MAX)?;
    let longest = cx.engine.settings.proto_max_bulk_len as i64;
    let size = args.get(4).map_or(Ok(0), |size| integer_within(size, 0, longest))? as usize;
    let as_set = args.with_spec(lookup(b"set").expect("SET is in the table"));
    if cx.engine.settings.cluster_enabled {
        return Err(CommandError::NotInCluster("DEBUG POPULATE"));
    }
    admission::check_place(cx, as_set)?;
    if !cx.engine.replication.is_primary() {
        return Err(CommandError::ReadOnly);
    }
    for number in 0..count {
        admission::check_capacity(cx, as_set)?;
        let name = [args.get(3).unwrap_or(b"key"), format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size, 0);
        }
        if cx.inspect(Key::new(&name)).is_none() {
            cx.write(Key::new(&name), Event::Set).set_bytes(Kind::String, &value);
            cx.journal(&[b"SET", &name, &value]);
        }
    }
    Ok(())
}

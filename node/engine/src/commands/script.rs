//! EVAL, FCALL and their kin, and SCRIPT.

use std::rc::Rc;

use slotwise_proto::commands::{ScriptCacheCommand, ScriptCommand};

use super::prelude::*;
use crate::scripts;

pub fn handle(command: ScriptCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ScriptCommand::*;
    const DIGEST_LEN: usize = 40;
    let (scripts, name) = (&mut cx.engine.scripts, args.at(1));
    let (script, keys) = match command {
        Eval | EvalRo => {
            let keys = key_count(args, args.integer(2)?)?;
            (scripts.cache.load(name, false, cx.engine.settings.lua_memory_limit)?, keys)
        }
        EvalSha | EvalShaRo if name.len() != DIGEST_LEN => return Err(CommandError::NoScript),
        EvalSha | EvalShaRo => {
            let keys = key_count(args, args.integer(2)?)?;
            (Rc::clone(scripts.cache.get(name).ok_or(CommandError::NoScript)?), keys)
        }
        FCall | FCallRo => (
            Rc::clone(scripts.functions.get(name).ok_or(CommandError::NoFunction)?),
            key_count(args, args.integer(2).map_err(|_| CommandError::BadKeyCount)?)?,
        ),
    };
    scripts::run(cx, &script, args, keys, out)
}

fn key_count(args: Args<'_>, count: i64) -> Outcome<usize> {
    let count = usize::try_from(count).map_err(|_| CommandError::NegativeScriptKeys)?;
    if count > args.len() - 3 { Err(CommandError::TooManyScriptKeys) } else { Ok(count) }
}

pub fn handle_cache(command: ScriptCacheCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ScriptCacheCommand::*;
    let cache = &mut cx.engine.scripts.cache;
    match command {
        Help => super::help::help(args, out)?,
        Kill => kill(cx, out)?,
        Load => out.bulk(&cache.load(args.at(2), true, cx.engine.settings.lua_memory_limit)?.name),
        Exists => {
            out.array(args.len() - 2);
            args.from(2).for_each(|digest| out.integer(cache.get(digest).is_some()));
        }
        Flush if args.len() > 3 || !names_flush_mode(args) => return Err(CommandError::ScriptFlushMode),
        Flush => {
            *cache = Default::default();
            out.ok();
        }
        Debug => match &*keyword(args.at(2)) {
            b"NO" => out.ok(),
            b"YES" | b"SYNC" => return Err(CommandError::NoDebugger),
            _ => return Err(CommandError::ScriptDebugMode),
        },
    }
    Ok(())
}

pub fn names_flush_mode(args: Args<'_>) -> bool {
    matches!(args.get(2).map(keyword).as_deref(), None | Some(b"SYNC" | b"ASYNC"))
}

pub fn kill(cx: &mut Context<'_>, out: &mut Reply) -> Outcome {
    let busy = cx.engine.scripts.busy.as_mut().ok_or(CommandError::NotBusy)?;
    if busy.has_written {
        return Err(CommandError::Unkillable);
    }
    busy.is_killed = true;
    out.ok();
    Ok(())
}

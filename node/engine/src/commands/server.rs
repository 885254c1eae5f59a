//! Commands on the node as a whole.

use slotwise_proto::commands::{ModuleCommand, ServerCommand};

use super::connection::database_number;
use super::prelude::*;
use crate::request::{self, Request};

pub fn handle(command: ServerCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ServerCommand::*;
    match command {
        DbSize => out.integer(cx.engine.keyspace.own_len(cx.session.db)),
        FlushDb => flush(cx, args, out, cx.session.db..cx.session.db + 1)?,
        FlushAll => flush(cx, args, out, 0..cx.engine.keyspace.dbs().len())?,
        RestoreAsking => super::key::dump::restore(cx, args, out)?,
        TrimSlots => super::cluster::migration::trim_slots(cx, args, out)?,
        SwapDb => swap_db(cx, args, out)?,
        Info => out.verbatim(cx.engine.info(args.from(1))),
        Shutdown => shutdown(cx, args, out)?,
        Lolwut => out.verbatim(format!("Slotwise {}, speaking Redis ver. {}\n", crate::VERSION, crate::REDIS_VERSION)),
        Time => {
            out.array(2);
            out.bulk_integer(cx.engine.time.as_secs());
            out.bulk_integer(cx.engine.time.subsec_micros());
        }
    }
    Ok(())
}

/// The keys are gone at once and their memory is freed in the background, whichever mode the client names.
fn flush(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, dbs: std::ops::Range<usize>) -> Outcome {
    if args.len() > 2 || !matches!(args.get(1).map(keyword).as_deref(), None | Some(b"SYNC" | b"ASYNC")) {
        return Err(CommandError::Syntax);
    }
    dbs.for_each(|db| cx.engine.keyspace.flush(db));
    out.ok();
    Ok(())
}

fn swap_db(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if cx.engine.settings.cluster_enabled {
        return Err(CommandError::NotInCluster("SWAPDB"));
    }
    let [first, second] = [1, 2].map(|at| database_number(cx, args.at(at)));
    for (number, which) in [(&first, "first"), (&second, "second")] {
        if number.as_ref().is_err_and(|error| *error != CommandError::NoSuchDatabase) {
            return Err(CommandError::InvalidDatabase(which));
        }
    }
    cx.engine.keyspace.swap(first?, second?);
    out.ok();
    Ok(())
}

fn shutdown(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut how = request::Shutdown::default();
    for word in args.from(1) {
        match &*keyword(word) {
            b"SAVE" if how.save != Some(false) => how.save = Some(true),
            b"NOSAVE" if how.save != Some(true) => how.save = Some(false),
            b"NOW" => how.now = true,
            b"FORCE" => how.force = true,
            b"ABORT" if args.len() == 2 && !cx.engine.is_stopping => return Err(CommandError::NoShutdown),
            b"ABORT" if args.len() == 2 => {
                cx.defer(out, Request::AbortShutdown);
                return Ok(());
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    cx.engine.scripts.busy.iter_mut().for_each(|busy| busy.is_shutting_down = true);
    cx.defer(out, Request::Shutdown(how));
    Ok(())
}

pub fn module(command: ModuleCommand, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        ModuleCommand::List => out.array(0),
        ModuleCommand::Unload => return Err(CommandError::NoSuchModule),
        ModuleCommand::Help => super::help::help(args, out)?,
    }
    Ok(())
}

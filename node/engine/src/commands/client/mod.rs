//! CLIENT: the state of connections.

pub(super) mod listing;
pub(super) mod tracking;

use slotwise_proto::commands::ClientCommand;

use super::help::help;
use super::prelude::*;
use crate::client::ReplyMode;
use crate::engine::Pause;

pub fn handle(command: ClientCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        ClientCommand::Id => out.integer(cx.session.id.number),
        ClientCommand::GetName => out.bulk_or_null(Some(&cx.session.name).filter(|name| !name.is_empty())),
        ClientCommand::SetName => {
            cx.session.name = printable(args.at(2)).ok_or(CommandError::BadClientName)?;
            out.ok();
        }
        ClientCommand::SetInfo => set_info(cx, args, out)?,
        ClientCommand::Info => out.verbatim(listing::describe(cx.engine, cx.session, out, out.bytes.len())),
        ClientCommand::List => listing::list(cx, args, out)?,
        ClientCommand::Kill => listing::kill(cx, args, out)?,
        ClientCommand::Reply => match (&*keyword(args.at(2)), cx.session.reply_mode) {
            (b"ON", _) => {
                // It is answered even after SKIP.
                (cx.session.reply_mode, cx.has_pushed) = (ReplyMode::On, true);
                out.ok();
            }
            (b"OFF", _) | (b"SKIP", ReplyMode::Off) => cx.session.reply_mode = ReplyMode::Off,
            (b"SKIP", _) => cx.session.reply_mode = ReplyMode::SkipNext,
            _ => return Err(CommandError::Syntax),
        },
        ClientCommand::Tracking => tracking::tracking(cx, args).map(|()| out.ok())?,
        ClientCommand::Caching => tracking::caching(cx, args).map(|()| out.ok())?,
        ClientCommand::GetRedir => out.integer(tracking::redirect(cx.engine.tracking.trackers.get(&cx.session.id))),
        ClientCommand::TrackingInfo => tracking::info(cx.engine.tracking.trackers.get(&cx.session.id), out),
        ClientCommand::NoTouch => {
            cx.session.leaves_no_trace = on_or_off(args.at(2))?;
            cx.engine.keyspace.usage.is_touching = !cx.session.leaves_no_trace;
            out.ok();
        }
        ClientCommand::NoEvict => {
            cx.session.is_eviction_exempt = on_or_off(args.at(2))?;
            out.ok();
        }
        ClientCommand::Pause => pause(cx, args).map(|()| out.ok())?,
        ClientCommand::Unpause => {
            cx.engine.set_pause(None);
            out.ok();
        }
        ClientCommand::Unblock => out.integer(unblock(cx, args)?),
        ClientCommand::Help => help(args, out)?,
    }
    Ok(())
}

/// A word that cannot break a line of CLIENT LIST.
pub fn printable(word: &[u8]) -> Option<String> {
    String::from_utf8(word.to_vec()).ok().filter(|_| word.iter().all(u8::is_ascii_graphic))
}

fn set_info(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let field = match &*keyword(args.at(2)) {
        b"LIB-NAME" => &mut cx.session.library_name,
        b"LIB-VER" => &mut cx.session.library_version,
        _ => return Err(CommandError::quoting("ERR Unrecognized option '", args.at(2), "'")),
    };
    *field = printable(args.at(3)).ok_or_else(|| {
        CommandError::quoting("ERR ", args.at(2), " cannot contain spaces, newlines or special characters.")
    })?;
    out.ok();
    Ok(())
}

fn on_or_off(word: &[u8]) -> Outcome<bool> {
    match &*keyword(word) {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(CommandError::Syntax),
    }
}

/// A second pause can only make the first longer or stricter.
fn pause(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let includes_reads = match (args.get(3).map(keyword).as_deref(), args.len()) {
        (_, 5..) => return Err(args.wrong_subcommand_arity()),
        (None | Some(b"ALL"), _) => true,
        (Some(b"WRITE"), _) => false,
        _ => return Err(CommandError::PauseMode),
    };
    let timeout = args.integer(2).map_err(|_| CommandError::NamedNotInteger("timeout"))?;
    let until = if timeout == 0 { cx.now() } else { cx.deadline_in_millis(timeout)? };
    let old = cx.engine.pause.unwrap_or(Pause { until, includes_reads });
    cx.engine
        .set_pause(Some(Pause { until: until.max(old.until), includes_reads: includes_reads || old.includes_reads }));
    Ok(())
}

fn unblock(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<bool> {
    let error = match (args.get(3).map(keyword).as_deref(), args.len()) {
        (_, 5..) => return Err(args.wrong_subcommand_arity()),
        (None | Some(b"TIMEOUT"), _) => None,
        (Some(b"ERROR"), _) => Some(CommandError::Unblocked),
        _ => return Err(CommandError::UnblockReason),
    };
    let client = cx.engine.clients.find_number(args.integer(2)?, cx.session.id);
    Ok(client.is_some_and(|client| cx.engine.unblock(client, error.clone()) || cx.engine.end_wait(client, error)))
}

//! The checks that every command passes, and the bookkeeping around its handler.

use slotwise_proto::commands::{self, Flags, Id, Spec};
use slotwise_proto::resp::{self, Reply};

use crate::args::{Args, keyword};
use crate::commands::handle;
use crate::context::Context;
use crate::error::{CommandError, Outcome, until_nul};

pub(crate) enum Ran {
    /// `saw_data` says whether the reply may depend on the keyspace, and so must wait for the journal.
    Done { saw_data: bool },
    /// Nothing happened. The client is parked, and the command is offered again when it is woken.
    NotYet,
}

pub(crate) enum Admission {
    Now,
    Later,
}

/// The command or subcommand of a request, if there is one and it takes that many arguments.
#[inline]
pub(crate) fn resolve(words: resp::Args<'_>) -> Option<&'static Spec> {
    find(words).filter(|spec| spec.accepts(words.len()) && spec.id != Id::Container)
}

#[inline]
pub(crate) fn find(words: resp::Args<'_>) -> Option<&'static Spec> {
    let spec = commands::lookup(words.at(0))?;
    if spec.subcommands.is_empty() || words.len() == 1 { Some(spec) } else { spec.subcommand(words.at(1)) }
}

/// Runs a client's command, if it is allowed to run.
#[inline]
pub(crate) fn execute(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Ran {
    cx.session.last_command = Some(args.spec);
    match admit(cx, args) {
        Ok(Admission::Now) => {}
        Ok(Admission::Later) => return Ran::NotYet,
        Err(error) => {
            fail(cx, &error, out);
            return Ran::Done { saw_data: false };
        }
    }
    cx.engine.keyspace.journal.begin_step();
    call(cx, args, out);
    cx.engine.keyspace.journal.end_step();
    Ran::Done { saw_data: args.keys().len() > 0 || args.spec.flags.intersects(Flags::WRITE | Flags::READ_ONLY) }
}

#[inline]
fn admit(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<Admission> {
    let flags = args.spec.flags;
    if cx.session.needs_auth(&cx.engine.settings) && !flags.contains(Flags::NO_AUTH) {
        return Err(CommandError::NoAuth);
    }
    if let Some(cluster) = &cx.engine.cluster
        && let Admission::Later = cluster.admit(&cx.engine.settings, cx.session, args)?
    {
        return Ok(Admission::Later);
    }
    if flags.contains(Flags::WRITE) {
        if flags.contains(Flags::DENY_OOM) && cx.engine.keyspace.db(cx.session.db).is_full() {
            return Err(CommandError::DatabaseFull);
        }
        if cx.engine.keyspace.must_wait_for_snapshot(cx.session.db, args) {
            return Ok(Admission::Later);
        }
    }
    Ok(Admission::Now)
}

/// Runs the handler of a command that has been admitted, and journals it if it changed something.
#[inline]
pub(crate) fn call(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    let (start, changes, db) = (out.bytes.len(), cx.engine.keyspace.changes(), cx.session.db);
    cx.is_journalled = false;
    let outcome = handle(cx, args, out);
    if cx.engine.keyspace.changes() != changes && !cx.is_journalled {
        cx.engine.keyspace.journal.record_wire(db, args.wire());
    }
    cx.engine.stats.commands += 1;
    if let Err(error) = outcome {
        out.bytes.truncate(start);
        fail(cx, &error, out);
    }
}

#[cold]
fn fail(cx: &mut Context<'_>, error: &CommandError, out: &mut Reply) {
    cx.engine.stats.error_replies += 1;
    error.write_to(out);
}

/// Answers a request that [`resolve`] made nothing of.
#[cold]
pub(crate) fn reject_malformed(cx: &mut Context<'_>, words: resp::Args<'_>, out: &mut Reply) {
    // A web page can make a browser send commands in the body of an HTTP request.
    if let b"POST" | b"HOST:" = &*keyword(words.at(0)) {
        tracing::warn!("closing client {}: it sent HTTP to the RESP port", cx.session.peer.address);
        return cx.session.close_after_replies();
    }
    cx.session.last_command = find(words);
    fail(cx, &why_malformed(words), out);
}

pub(crate) fn why_malformed(words: resp::Args<'_>) -> CommandError {
    const QUOTED: usize = 128;
    let clip = |word, most: usize| until_nul(word).iter().take(most).copied().collect::<Vec<u8>>();
    if let Some(spec) = find(words) {
        return CommandError::Arity(spec.name);
    }
    if let Some(container) = commands::lookup(words.at(0)) {
        let advice = format!("'. Try {} HELP.", container.name.to_uppercase());
        return CommandError::quoting("ERR unknown subcommand '", &clip(words.at(1), QUOTED), advice);
    }
    let mut quoted = Vec::new();
    for word in words.from(1) {
        let Some(room @ 1..) = QUOTED.checked_sub(quoted.len()) else { break };
        quoted.extend([&b"'"[..], &clip(word, room), b"' "].concat());
    }
    let lead: &[u8] = if quoted.is_empty() { b"'" } else { b"', with args beginning with: " };
    CommandError::quoting("ERR unknown command '", &[&clip(words.at(0), QUOTED), lead, &quoted].concat(), "")
}

//! Takes a request through its checks to its handler, and keeps the books around that.

use slotwise_proto::commands::{self, Flags, Id, TransactionCommand};
pub(crate) use slotwise_proto::commands::{find, resolve};
use slotwise_proto::resp::{self, Reply};

use crate::admission::{self, Admission};
use crate::args::{Args, Call};
use crate::client::{Origin, ReplyMode};
use crate::commands::{handle, transaction};
use crate::context::Context;
use crate::error::CommandError;
use crate::{renaming, scripts};

const EXEC: Id = Id::Transaction(TransactionCommand::Exec);

pub(crate) enum Ran {
    Done,
    /// Nothing happened, and the client cannot go on. If it is woken, the command is offered again.
    NotYet,
}

/// Runs a client's command, if it is allowed to run.
#[inline(always)]
pub(crate) fn execute(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Ran {
    if !admission::passes_routinely(cx, args) {
        return execute_with_care(cx, args, out);
    }
    cx.session.last_command = Some(args.spec);
    match &mut cx.session.transaction {
        Some(transaction) => transaction.queue(args, out),
        None => run_step(cx, args, out),
    }
    spread_news(cx, out);
    Ran::Done
}

#[inline(never)]
fn execute_with_care(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Ran {
    let ran = under_reply_mode(cx, out, |cx, out| check_and_run(cx, args, out));
    if !admission::is_on_keys(args) {
        cx.is_routine = admission::is_routine(cx);
    }
    ran
}

/// Drops the reply if `CLIENT REPLY` asks for that, and adds what was pushed to the client meanwhile.
#[inline(always)]
fn under_reply_mode(
    cx: &mut Context<'_>,
    out: &mut Reply,
    execute: impl FnOnce(&mut Context<'_>, &mut Reply) -> Ran,
) -> Ran {
    let (start, was_skipped) = (out.bytes.len(), cx.session.reply_mode.take_skip());
    let ran = execute(cx, out);
    let has_pushed = std::mem::take(&mut cx.has_pushed);
    if (was_skipped || cx.session.reply_mode == ReplyMode::Off) && !has_pushed {
        cx.session.drop_reply(out, start);
        cx.lent.iter_mut().for_each(|lent| lent.retain(|shared| shared.at < start));
    }
    cx.engine.clients.take_own_pushes(out);
    if let Ran::NotYet = ran {
        cx.session.reply_mode.restore_skip(was_skipped);
    }
    ran
}

#[inline(always)]
fn spread_news(cx: &mut Context<'_>, out: &mut Reply) {
    if cx.engine.keyspace.observers.has_news() {
        cx.engine.spread_news(Some(cx.session.id));
        cx.engine.clients.take_own_pushes(out);
    }
}

#[inline(always)]
fn check_and_run(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Ran {
    cx.session.last_command = Some(args.spec);
    let is_queued = cx.session.transaction.is_some() && args.spec.id.is_queued();
    if cx.engine.scripts.is_busy() {
        return execute_while_busy(cx, args, is_queued, out);
    }
    let admission = match admission::admit(cx, args) {
        Ok(_) if cx.session.is_subscribed() && !out.is_resp3() && !args.spec.id.suits_listener() => {
            Err(CommandError::OnlyPubSub(args.spec.name))
        }
        Ok(_) if is_queued => transaction::check_queueable(args).map(|()| Admission::Now),
        Ok(Admission::Now) if matches!(args.spec.id, EXEC) => transaction::admit_queued(cx),
        admission => admission,
    };
    match (admission, &mut cx.session.transaction) {
        (Ok(Admission::Now), Some(transaction)) if is_queued => transaction.queue(args, out),
        (Ok(Admission::Now), _) => run_step(cx, args, out),
        (Ok(Admission::Later), _) => {
            cx.engine.clients.park(cx.session);
            return Ran::NotYet;
        }
        (Err(error), _) => refuse(cx, error, out),
    }
    if cx.session.is_tracking | cx.session.is_asking {
        finish_prefixes(cx, args.spec.id);
    }
    cx.engine.spread_news(Some(cx.session.id));
    if cx.session.origin.is_own_journal() { relay(cx, *args) } else { Ran::Done }
}

/// The script's step of the journal is still open, and its news must wait for its end.
#[cold]
fn execute_while_busy(cx: &mut Context<'_>, args: Args<'_>, is_queued: bool, out: &mut Reply) -> Ran {
    let checked = if is_queued { transaction::check_queueable(args) } else { Ok(()) };
    match (checked.and_then(|()| scripts::admit_while_busy(cx, args)), &mut cx.session.transaction) {
        (Ok(Admission::Now), Some(transaction)) if is_queued => transaction.queue(args, out),
        (Ok(Admission::Now), _) => call(cx, args, out),
        (Ok(Admission::Later), _) => {
            cx.engine.clients.park(cx.session);
            return Ran::NotYet;
        }
        (Err(error), _) => refuse(cx, error, out),
    }
    Ran::Done
}

/// `ASKING` and `CLIENT CACHING` hold for the next command, or the next transaction.
fn finish_prefixes(cx: &mut Context<'_>, id: Id) {
    cx.session.is_asking &= cx.session.transaction.is_some() || id == Id::Cluster(commands::ClusterCommand::Asking);
    let is_spent = cx.session.transaction.is_none() && id.spends_caching();
    if let Some(tracker) = cx.engine.tracking.trackers.get_mut(&cx.session.id).filter(|_| is_spent) {
        tracker.is_inverted = false;
    }
    cx.engine.trim_tracking();
}

/// Runs an admitted command as one step of the journal.
#[inline(always)]
pub(crate) fn run_step(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    let changes = cx.engine.keyspace.changes();
    cx.engine.keyspace.journal.begin_step();
    call(cx, args, out);
    cx.engine.keyspace.journal.end_step();
    if cx.engine.keyspace.changes() != changes {
        cx.session.written_offset = cx.engine.keyspace.journal.head();
    }
}

/// Passes on a command that came from a journal, unless it failed.
#[inline]
fn relay(cx: &mut Context<'_>, words: resp::Args<'_>) -> Ran {
    if cx.engine.replay_failure.is_some() {
        cx.session.close_after_replies();
        return Ran::NotYet;
    }
    cx.engine.keyspace.journal.relay(words.wire(), cx.session.transaction.is_some(), cx.session.db);
    Ran::Done
}

/// Runs the handler of a command that has been admitted, and journals it if it changed something.
#[inline]
pub(crate) fn call(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    let (start, changes, db) = (out.bytes.len(), cx.engine.keyspace.changes(), cx.session.db);
    cx.is_journalled = false;
    let began = cx.begin_call(args);
    let outcome = handle(cx, args, out);
    if cx.engine.keyspace.changes() != changes {
        if !cx.is_journalled {
            cx.engine.keyspace.journal.record_wire(db, args.wire());
        }
        cx.engine.replication.has_local_writes |=
            !cx.engine.replication.is_primary() && !cx.session.origin.is_journal();
    }
    cx.saw_data |= args.keys().len() > 0 || args.spec.flags.intersects(Flags::WRITE | Flags::READ_ONLY);
    if cx.session.is_tracking && args.spec.flags.contains(Flags::READ_ONLY) && !matches!(args.spec.id, Id::Script(_)) {
        args.keys().for_each(|key| cx.engine.tracking.note_read(cx.session.id, key.bytes));
    }
    if let Err(error) = outcome {
        out.bytes.truncate(start);
        cx.engine.watch.tally(args.spec).failures += 1;
        fail(cx, &error, out);
    }
    cx.end_call(args, began, out.bytes.len() - start);
}

/// Writes an error reply, and counts it.
#[cold]
pub(crate) fn write_error(cx: &mut Context<'_>, error: &CommandError, out: &mut Reply) {
    let start = out.bytes.len();
    error.write_to(out);
    cx.engine.stats.count_error(&out.bytes[start..]);
}

#[cold]
fn fail(cx: &mut Context<'_>, error: &CommandError, out: &mut Reply) {
    write_error(cx, error, out);
    // A command that worked where it first ran can fail here only if our data has drifted, or if we lack something.
    let name = cx.session.last_command.map_or("a command", |spec| spec.name);
    if cx.session.origin == Origin::Source {
        cx.engine.fail_import(cx.session.id, format!("{name} failed on the target with {:?}", error.to_string()));
    } else if cx.session.origin.is_own_journal()
        && (cx.engine.settings.replica_read_only || cx.session.last_command.is_none())
    {
        cx.engine.replay_failure.get_or_insert_with(|| format!("{name} failed with {:?}", error.to_string()));
    }
}

/// Answers a command that will not run. That dooms the transaction that it is in, or ends it if it is EXEC.
#[cold]
fn refuse(cx: &mut Context<'_>, mut error: CommandError, out: &mut Reply) {
    cx.session.last_command.inspect(|spec| cx.engine.watch.tally(spec).rejections += 1);
    // It shows that a key has left, which must not be undone by a failover.
    cx.saw_data |= matches!(error, CommandError::Ask(..));
    if cx.session.last_command.is_some_and(|spec| spec.id == EXEC) {
        transaction::discard(cx);
        error = error.aborting_exec();
    } else if let Some(transaction) = &mut cx.session.transaction {
        transaction.is_doomed = true;
    }
    fail(cx, &error, out);
}

/// Answers a request that names no command which the client may call by that name, or has the wrong arity.
#[cold]
pub(crate) fn execute_unresolved(cx: &mut Context<'_>, words: resp::Args<'_>, out: &mut Reply) -> Ran {
    let ran = under_reply_mode(cx, out, |cx, out| translate_or_reject(cx, words, out));
    cx.is_routine = admission::is_routine(cx);
    ran
}

fn translate_or_reject(cx: &mut Context<'_>, words: resp::Args<'_>, out: &mut Reply) -> Ran {
    if let Some(request) = renaming::translate(&cx.engine.settings, words) {
        let words = request.args();
        let Some(spec) = resolve(words) else { return reject_malformed(cx, words, out) };
        return Call::with(spec, words, |args| check_and_run(cx, args, out));
    }
    if renaming::names_hidden(&cx.engine.settings, cx.session, words) {
        cx.session.last_command = None;
        refuse(cx, CommandError::Quoting(commands::why_unknown(words).into()), out);
        return Ran::Done;
    }
    reject_malformed(cx, words, out)
}

fn reject_malformed(cx: &mut Context<'_>, words: resp::Args<'_>, out: &mut Reply) -> Ran {
    if commands::is_http(words) {
        tracing::warn!("closing client {}: it sent HTTP to the RESP port", cx.session.peer.address);
        cx.session.close_after_replies();
        return Ran::Done;
    }
    cx.session.last_command = find(words);
    refuse(cx, CommandError::Quoting(commands::why_malformed(words).into()), out);
    if cx.session.origin.is_own_journal() { relay(cx, words) } else { Ran::Done }
}

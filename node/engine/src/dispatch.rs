//! The checks that every command passes, and the bookkeeping around its handler.

use slotwise_proto::commands::{self, ClientCommand, ConnectionCommand, Flags, Id, PubSubCommand, TransactionCommand};
pub(crate) use slotwise_proto::commands::{find, resolve};
use slotwise_proto::resp::{self, Reply};
use slotwise_store::Key;

use crate::args::{Args, HashedKey, keyword};
use crate::client::Origin;
use crate::commands::{Transaction, handle, transaction};
use crate::context::Context;
use crate::error::{CommandError, Outcome};
use crate::eviction::Room;
use crate::{renaming, scripts};

const EXEC: Id = Id::Transaction(TransactionCommand::Exec);

pub(crate) enum Ran {
    Done,
    /// Nothing happened, and the client cannot go on. If it is woken, the command is offered again.
    NotYet,
}

pub(crate) enum Admission {
    Now,
    Later,
}

/// Runs a client's command, if it is allowed to run.
#[inline(always)]
pub(crate) fn execute(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Ran {
    cx.session.last_command = Some(args.spec);
    let is_queued = cx.session.transaction.is_some() && Transaction::takes(args.spec.id);
    if cx.engine.scripts.is_busy() {
        return execute_while_busy(cx, args, is_queued, out);
    }
    let admission = match admit(cx, args) {
        Ok(_) if cx.session.is_subscribed() && !out.is_resp3() && !suits_listener(args.spec.id) => {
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
    if cx.session.origin.is_journal() { relay(cx, *args) } else { Ran::Done }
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

/// What a RESP2 connection may send while it is subscribed.
fn suits_listener(id: Id) -> bool {
    use ConnectionCommand::{Ping, Quit, Reset};
    use PubSubCommand::*;
    matches!(
        id,
        Id::Connection(Ping | Quit | Reset)
            | Id::PubSub(Subscribe | PSubscribe | SSubscribe | Unsubscribe | PUnsubscribe | SUnsubscribe)
    )
}

/// `ASKING` and `CLIENT CACHING` hold for the next command, or the next transaction.
fn finish_prefixes(cx: &mut Context<'_>, id: Id) {
    cx.session.is_asking &= cx.session.transaction.is_some() || id == Id::Cluster(commands::ClusterCommand::Asking);
    let is_spent = cx.session.transaction.is_none()
        && !matches!(id, Id::Client(ClientCommand::Caching | ClientCommand::TrackingInfo));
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
    if cx.session.origin == Origin::Source {
        return Ran::Done;
    }
    if cx.engine.replay_failure.is_some() {
        cx.session.close_after_replies();
        return Ran::NotYet;
    }
    cx.engine.keyspace.journal.relay(words.wire(), cx.session.transaction.is_some(), cx.session.db);
    Ran::Done
}

/// Whether a command may run now, later or not at all.
#[inline(always)]
pub(crate) fn admit(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<Admission> {
    cx.authorize(args)?;
    match args.spec.id {
        Id::Script(command) => scripts::admit(cx, command, args),
        _ => admit_by_flags(cx, args),
    }
}

#[inline(always)]
pub(crate) fn admit_by_flags(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<Admission> {
    let flags = args.spec.flags;
    if !cx.session.origin.is_journal() {
        if matches!(check_place(cx, args)?, Admission::Later) || is_paused(cx, args) {
            return Ok(Admission::Later);
        }
        if flags.intersects(Flags::WRITE | Flags::DENY_OOM) {
            check_capacity(cx, args)?;
        }
    } else if cx.session.origin == Origin::Source && matches!(cx.admit_from_source(args)?, Admission::Later) {
        return Ok(Admission::Later);
    }
    let must_wait = flags.contains(Flags::WRITE)
        && (cx.engine.keyspace.must_wait_for_snapshot(cx.session.db, args)
            || cx.engine.moves.migrations.holds_back(cx.session.db, args));
    Ok(if must_wait { Admission::Later } else { Admission::Now })
}

/// Whether this node, in its present role, is the one to run the command.
#[inline(always)]
pub(crate) fn check_place(cx: &Context<'_>, args: Args<'_>) -> Outcome<Admission> {
    let (engine, settings, flags) = (&*cx.engine, &cx.engine.settings, args.spec.flags);
    if engine.persistence.is_loading
        && (!flags.contains(Flags::LOADING) || matches!(args.spec.id, Id::Cluster(_) | Id::Sentinel(_)))
    {
        return Err(CommandError::Loading);
    }
    if let Some(cluster) = &engine.cluster
        && let Admission::Later = cluster.admit(engine, cx.session, args)?
    {
        return Ok(Admission::Later);
    }
    if !engine.replication.is_primary() {
        if flags.contains(Flags::WRITE) && (settings.replica_read_only || settings.cluster_enabled) {
            return Err(CommandError::ReadOnly);
        }
        if !settings.replica_serve_stale_data && !engine.replication.is_current() && !flags.contains(Flags::STALE) {
            return Err(CommandError::PrimaryDown);
        }
    }
    Ok(Admission::Now)
}

#[inline(always)]
fn is_paused(cx: &Context<'_>, args: Args<'_>) -> bool {
    cx.engine.is_pausing_writes()
        && cx.session.origin == Origin::Client
        && (args.spec.may_replicate() || cx.engine.pause.is_some_and(|pause| pause.includes_reads))
}

/// Whether there is memory, a disk and enough replicas for a write. Outside a step, it evicts to make room.
#[inline(always)]
pub(crate) fn check_capacity(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let needs_memory = args.spec.flags.contains(Flags::DENY_OOM);
    if !cx.is_nested && cx.engine.make_room(args.wire().len()) == Room::None && needs_memory {
        return Err(CommandError::OutOfMemory);
    }
    let (engine, settings) = (&*cx.engine, &cx.engine.settings);
    if needs_memory && engine.keyspace.db(cx.session.db).is_full() {
        return Err(CommandError::DatabaseFull);
    }
    if !engine.replication.is_primary() || !args.spec.flags.contains(Flags::WRITE) {
        return Ok(());
    }
    if let Some(cause) = &engine.persistence.log_failure {
        return Err(CommandError::LogFailing(cause.as_str().into()));
    }
    if engine.persistence.save.failures > 0
        && settings.stop_writes_on_bgsave_error
        && !settings.appendonly
        && !settings.save_points().is_empty()
    {
        return Err(CommandError::SaveFailing);
    }
    let needs_replicas = settings.min_replicas_to_write > 0 && !settings.min_replicas_max_lag.is_zero();
    if needs_replicas && engine.good_replicas() < settings.min_replicas_to_write {
        return Err(CommandError::NoReplicas);
    }
    Ok(())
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
    } else if cx.session.origin.is_journal()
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
    if let Some(request) = renaming::translate(&cx.engine.settings, words) {
        let words = request.args();
        let Some(spec) = resolve(words) else { return reject_malformed(cx, words, out) };
        let keys: Vec<_> = spec.keys(words).map(|at| HashedKey::new(at, Key::new(words.at(at)))).collect();
        return execute(cx, Args::new(spec, words, &keys), out);
    }
    if renaming::names_hidden(&cx.engine.settings, cx.session, words) {
        cx.session.last_command = None;
        refuse(cx, CommandError::Quoting(commands::why_unknown(words).into()), out);
        return Ran::Done;
    }
    reject_malformed(cx, words, out)
}

fn reject_malformed(cx: &mut Context<'_>, words: resp::Args<'_>, out: &mut Reply) -> Ran {
    // A web page can make a browser send commands in the body of an HTTP request.
    if let b"POST" | b"HOST:" = &*keyword(words.at(0)) {
        tracing::warn!("closing client {}: it sent HTTP to the RESP port", cx.session.peer.address);
        cx.session.close_after_replies();
        return Ran::Done;
    }
    cx.session.last_command = find(words);
    refuse(cx, CommandError::Quoting(commands::why_malformed(words).into()), out);
    if cx.session.origin.is_journal() { relay(cx, words) } else { Ran::Done }
}

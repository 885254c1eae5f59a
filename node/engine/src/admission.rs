//! Whether a command may run now, later or not at all.

use slotwise_proto::commands::{Flags, Id};

use crate::args::Args;
use crate::client::{Origin, ReplyMode};
use crate::context::Context;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::eviction::Room;
use crate::scripts;

pub(crate) enum Admission {
    Now,
    Later,
}

/// Whether the node and the client are in the state that they are nearly always in, where a command on keys can be
/// stopped only by its slot or for want of memory. No such command changes that, so it is worked out once for a run of them.
pub(crate) fn is_routine(cx: &Context<'_>) -> bool {
    let (engine, session) = (&*cx.engine, &*cx.session);
    session.origin == Origin::Client
        && session.reply_mode == ReplyMode::On
        && !(session.is_tracking || session.is_asking || session.is_subscribed())
        && cx.is_unrestricted()
        && engine.replication.is_primary()
        && !(engine.persistence.is_loading || engine.scripts.is_busy() || engine.is_pausing_writes())
        && !(engine.keyspace.is_in_snapshot() || engine.moves.migrations.is_active() || engine.ceiling.is_reached)
        && check_durability(engine).is_ok()
}

/// Whether a command would pass every check, given [`is_routine`]. Debug builds make the checks as well.
#[inline(always)]
pub(crate) fn passes_routinely(cx: &mut Context<'_>, args: Args<'_>) -> bool {
    let (engine, db) = (&mut *cx.engine, cx.session.db);
    let passes = cx.is_routine
        && is_on_keys(args)
        && engine.cluster.as_ref().is_none_or(|cluster| cluster.serves_plainly(&engine.settings, db, args))
        && (!args.spec.flags.intersects(Flags::WRITE | Flags::DENY_OOM)
            || (engine.excess_memory() == 0
                && !engine.ceiling.is_in_doubt(args.wire().len())
                && !engine.keyspace.db(db).is_full()));
    // Another thread may take the last of the memory in between.
    debug_assert!(
        !passes
            || (is_routine(cx)
                && (cx.engine.settings.maxmemory > 0
                    || cx.engine.ceiling.exists()
                    || matches!(admit(cx, args), Ok(Admission::Now))))
    );
    passes
}

/// Whether a command works on the keys that it names, and on nothing else.
#[inline(always)]
pub(crate) fn is_on_keys(args: Args<'_>) -> bool {
    use Id::*;
    args.keys().len() > 0
        && matches!(
            args.spec.id,
            String(_)
                | Key(_)
                | Hash(_)
                | FieldExpiry(_)
                | List(_)
                | Set(_)
                | SortedSet(_)
                | Stream(_)
                | Bitmap(_)
                | HyperLogLog(_)
                | Geo(_)
                | Bloom(_)
                | Sort(_)
        )
}

#[inline]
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
    let engine = &*cx.engine;
    if needs_memory && engine.keyspace.db(cx.session.db).is_full() {
        return Err(CommandError::DatabaseFull);
    }
    if engine.replication.is_primary() && args.spec.flags.contains(Flags::WRITE) {
        check_durability(engine)
    } else {
        Ok(())
    }
}

#[inline]
fn check_durability(engine: &Engine) -> Outcome {
    let settings = &engine.settings;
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

//! MULTI and EXEC: commands that are queued, and then run as one step.

use slotwise_proto::commands::{ConnectionCommand, Flags, Id, TransactionCommand};

use super::prelude::*;
use crate::admission::{self, Admission};
use crate::args::Call;
use crate::cluster::Cluster;
use crate::dispatch;
use crate::engine::Engine;
use crate::eviction::Room;
use crate::prepared::Prepared;

/// The commands since MULTI.
#[derive(Default)]
pub struct Transaction {
    /// As they were sent, end to end.
    requests: Vec<u8>,
    prepared: Prepared,
    /// One was refused, so EXEC will run none.
    pub is_doomed: bool,
}

impl Transaction {
    pub fn queue(&mut self, args: Args<'_>, out: &mut Reply) {
        if !self.is_doomed {
            self.prepared.push(args, self.requests.len());
            self.requests.extend_from_slice(args.wire());
        }
        out.bytes.extend_from_slice(b"+QUEUED\r\n");
    }

    pub fn len(&self) -> usize {
        self.prepared.batch.len()
    }

    pub fn queued_bytes(&self) -> usize {
        self.requests.len() + self.prepared.footprint()
    }

    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.prepared.calls(&self.requests)
    }

    /// Leaves its buffers to the next transaction, unless that would hand a client much that it does not use.
    fn recycle(mut self: Box<Self>, engine: &mut Engine) {
        const MOST_KEPT: usize = 64 * 1024;
        if self.requests.capacity() <= MOST_KEPT {
            self.requests.clear();
            self.prepared.clear();
            self.is_doomed = false;
            engine.spare_transaction = Some(self);
        }
    }
}

pub fn handle(command: TransactionCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use TransactionCommand::*;
    match (command, cx.session.transaction.is_some()) {
        (Multi, true) => return Err(CommandError::NestedMulti),
        (Watch, true) => return Err(CommandError::WatchInMulti),
        (Exec, false) => return Err(CommandError::WithoutMulti("EXEC")),
        (Discard, false) => return Err(CommandError::WithoutMulti("DISCARD")),
        (Exec, true) => return exec(cx, out),
        (Multi, false) => cx.session.transaction = Some(cx.engine.spare_transaction.take().unwrap_or_default()),
        (Watch, false) => {
            let (keyspace, db) = (&mut cx.engine.keyspace, cx.session.db);
            cx.session.watches.extend(args.keys().map(|key| keyspace.watch(db, key)));
        }
        (Discard | Unwatch, _) => discard(cx),
    }
    out.ok();
    Ok(())
}

pub fn discard(cx: &mut Context<'_>) {
    cx.session.transaction = None;
    cx.engine.keyspace.unwatch(&mut cx.session.watches);
}

/// Checks the queued commands again before EXEC: the node's role, or the owner of their slot, may have changed.
pub fn admit_queued(cx: &mut Context<'_>) -> Outcome<Admission> {
    let Some(transaction) = cx.session.transaction.take_if(|transaction| !transaction.is_doomed) else {
        return Ok(Admission::Now);
    };
    let db = cx.session.db;
    let admission = admit_each(cx, &transaction);
    (cx.session.db, cx.session.transaction) = (db, Some(transaction));
    admission
}

fn admit_each(cx: &mut Context<'_>, transaction: &Transaction) -> Outcome<Admission> {
    let is_split_possible = |cluster: &&Cluster| cluster.has_open_slots() && cluster.is_serving() && cx.session.db == 0;
    if let Some(cluster) = cx.engine.cluster.as_ref().filter(is_split_possible) {
        let keys: Vec<_> = transaction.calls().flat_map(|call| call.keys()).collect();
        cluster.check_open_slot(cx.engine, cx.session, cx.session.is_asking, keys.into_iter())?;
    }
    // Each command may fit, and yet not all of them.
    let (engine, bytes) = (&mut *cx.engine, transaction.requests.len());
    if engine.ceiling.is_in_doubt(bytes)
        && !cx.session.origin.is_journal()
        && transaction.calls().any(|call| call.args().spec.flags.contains(Flags::DENY_OOM))
        && engine.make_room(bytes) == Room::None
    {
        return Err(CommandError::OutOfMemory);
    }
    let mut slot = None;
    for call in transaction.calls() {
        let args = call.args();
        if !admission::passes_routinely(cx, args)
            && let Admission::Later = admission::admit(cx, args)?
        {
            return Ok(Admission::Later);
        }
        if let Some(cluster) =
            cx.engine.cluster.as_ref().filter(|_| cx.session.db == 0 && !cx.session.origin.is_journal())
        {
            slot = cluster.common_slot(&cx.engine.settings, slot.into_iter().chain(args.slots()))?;
        }
        if args.spec.id == Id::Connection(ConnectionCommand::Select) {
            cx.session.db = super::connection::database_number(cx, args.at(1)).unwrap_or(cx.session.db);
        }
    }
    Ok(Admission::Now)
}

fn exec(cx: &mut Context<'_>, out: &mut Reply) -> Outcome {
    let transaction = cx.session.transaction.take().unwrap_or_default();
    let is_outdated = cx.session.watches.iter().any(|watch| cx.engine.keyspace.has_changed(watch));
    cx.saw_data |= !cx.session.watches.is_empty();
    discard(cx);
    if transaction.is_doomed {
        return Err(CommandError::ExecAborted);
    }
    if is_outdated {
        out.null_array();
        return Ok(());
    }
    out.array(transaction.len());
    cx.is_nested = true;
    transaction.calls().for_each(|call| dispatch::call(cx, call.args(), out));
    (cx.is_nested, cx.is_journalled) = (false, true);
    transaction.recycle(cx.engine);
    Ok(())
}

/// Whether a command may be queued at all.
pub fn check_queueable(args: Args<'_>) -> Outcome {
    if args.spec.flags.contains(Flags::NO_MULTI) { Err(CommandError::NotInTransaction) } else { Ok(()) }
}

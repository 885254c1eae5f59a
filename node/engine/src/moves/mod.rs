//! The data's side of moving slots. The votes are gossip's, and the connection to the target is the server's.
//!
//! The source sends a snapshot of the slots and then its journal, both as commands. The target runs them like any
//! writes, so its log and its replicas get them, but keeps the keys hidden until the slots are its own.

mod history;
mod incoming;
mod migrate;
mod outgoing;

use std::cell::Cell;

pub(crate) use history::History;
pub(crate) use incoming::Incoming;
pub(crate) use migrate::Migrations;
pub use migrate::{Cargo, Delivery, Destination};
pub use outgoing::{Outgoing, PARCEL_BYTES};
use slotwise_gossip::{CANCELED, MoveId, Topology};
use slotwise_proto::slot::SlotSet;
use slotwise_store::UnixMillis;

use crate::engine::Engine;
use crate::keyspace::{Foreign, Sweep};

#[derive(Default)]
pub struct Moves {
    pub outgoing: Option<Outgoing>,
    /// As the server last said.
    pub idle_migrate_connections: usize,
    pub(crate) incoming: Option<Incoming>,
    pub(crate) history: History,
    pub(crate) migrations: Migrations,
    /// Since when a flush has waited for the moves to be called off. Half of a move must not be flushed.
    pub(crate) flush_waits_since: Cell<Option<UnixMillis>>,
}

impl Moves {
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.outgoing.is_some() || self.incoming.is_some()
    }

    /// Why a move cannot go on, if this node knows a reason.
    pub fn failure(&self, id: MoveId) -> Option<&str> {
        let outgoing = self.outgoing.as_ref().filter(|it| it.id == id).map(|it| &it.failure);
        let failure = outgoing.or(self.incoming.as_ref().filter(|it| it.id == id).map(|it| &it.failure))?;
        failure.as_deref().or(self.flush_waits_since.get().map(|_| "a flush was sent"))
    }

    /// Asks for the chosen moves to be called off, and returns how many they are.
    pub(crate) fn cancel(&mut self, is_chosen: impl Fn(MoveId) -> bool) -> usize {
        let outgoing = self.outgoing.as_mut().filter(|it| !it.is_sent).map(|it| (it.id, &mut it.failure));
        let running = outgoing.into_iter().chain(self.incoming.as_mut().map(|it| (it.id, &mut it.failure)));
        running.filter(|(id, _)| is_chosen(*id)).map(|(_, failure)| failure.get_or_insert(CANCELED.into())).count()
    }
}

impl Engine {
    pub(crate) fn review_moves(&mut self, topology: &Topology) {
        let copies = topology.moves.iter().filter(|it| it.holds_copy).flat_map(|it| &it.slots);
        let foreign = Foreign::new(copies.cloned().flatten().filter(|&slot| !topology.is_local(slot)).collect());
        if foreign != self.keyspace.foreign {
            self.keyspace.foreign = foreign;
            self.victims.clear();
        }
        self.moves.history.observe(&topology.moves, self.now());
    }

    /// Forgets the part that this node had in a move, which ends any pause for it.
    pub fn end_move(&mut self, id: MoveId) {
        if let Some(outgoing) = self.moves.outgoing.take_if(|it| it.id == id) {
            self.moves.history.note_progress(id, outgoing.progress(self.now()));
        }
        if let Some(incoming) = self.moves.incoming.take_if(|it| it.id == id) {
            self.moves.history.note_progress(id, incoming.progress);
            incoming.link.into_iter().for_each(|link| self.clients.kill(link));
        }
        if !self.moves.is_active() {
            self.moves.flush_waits_since.set(None);
        }
        self.review_open_slots();
    }

    /// Deletes a few of the keys in slots that are not this shard's. False when none is left.
    pub fn discard_slots(&mut self, slots: &SlotSet, sweep: &mut Sweep) -> bool {
        let has_more = self.keyspace.sweep(slots, sweep);
        self.spread_news(None);
        has_more
    }
}

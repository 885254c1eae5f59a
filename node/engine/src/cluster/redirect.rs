//! What becomes of a command whose slot is not simply served here: it is redirected, waits, or runs after all.

use slotwise_gossip::{Health, Node, SlotState};
use slotwise_proto::ROUTER_NAME;
use slotwise_proto::commands::{Flags, Id, ServerCommand};
use slotwise_proto::slot::Slot;
use slotwise_store::{Key, UnixMillis};

use super::{Cluster, Service};
use crate::admission::Admission;
use crate::args::Args;
use crate::client::Session;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};

/// How long commands wait for the vote on a move before they are refused, or sent back to the source.
const PATIENCE: UnixMillis = 3000;
/// A router's requests wait only this long, and then in the router, where they hold up nobody else.
const ROUTER_PATIENCE: UnixMillis = 20;

/// Whether a command that meets a vote on its slots, which has been awaited `since` then, should still wait.
fn may_wait(engine: &Engine, session: &Session, since: Option<UnixMillis>) -> Outcome<bool> {
    match since.map(|since| engine.now() - since) {
        None | Some(PATIENCE..) => Ok(false),
        Some(ROUTER_PATIENCE..) if session.name == ROUTER_NAME => Err(CommandError::SlotChangingHands),
        Some(_) => Ok(true),
    }
}

impl Cluster {
    #[cold]
    pub(super) fn divert(
        &self,
        engine: &Engine,
        session: &Session,
        slot: Option<Slot>,
        args: Args<'_>,
    ) -> Outcome<Admission> {
        let (topology, settings, flags) = (&self.topology, &engine.settings, args.spec.flags);
        let writes = flags.intersects(Flags::WRITE | Flags::PUBSUB);
        if let Some(slot) = slot {
            let owner = topology.owner(slot).ok_or(CommandError::SlotNotServed)?;
            if settings.cluster_require_full_coverage && !self.is_covered {
                return Err(CommandError::ClusterDown);
            }
            if self.is_serving()
                && let Some(admission) = self.admit_to_moving_slot(engine, session, slot, args)?
            {
                return Ok(admission);
            }
            let may_stay = self.is_primary || (session.reads_from_replica && !writes) || self.is_plain(settings);
            if !(topology.is_local(slot) && may_stay) {
                return Err(CommandError::Moved(slot, self.address(engine, session, topology.primary(owner))?));
            }
        }
        let awaited_since = engine.moves.incoming.as_ref().and_then(|incoming| incoming.awaited_since);
        let is_flush = matches!(args.spec.id, Id::Server(ServerCommand::FlushAll | ServerCommand::FlushDb));
        match (self.is_primary, self.service) {
            (false, _) if writes => Err(CommandError::ReadOnly),
            (true, Service::Open) if slot.is_none() && is_flush && engine.moves.is_active() => {
                Self::admit_flush(engine)
            }
            // A router that has heard of the vote first would take a scan here for one of the new slots too.
            (true, Service::Open) if slot.is_none() && !writes && may_wait(engine, session, awaited_since)? => {
                Ok(Admission::Later)
            }
            (false, _) | (true, Service::Open) => Ok(Admission::Now),
            (true, Service::Paused) => Ok(Admission::Later),
            (true, Service::Down) => Err(CommandError::ClusterDown),
        }
    }

    /// `None` leaves the command to the slot's owner.
    fn admit_to_moving_slot(
        &self,
        engine: &Engine,
        session: &Session,
        slot: Slot,
        args: Args<'_>,
    ) -> Outcome<Option<Admission>> {
        let (moves, is_local) = (&engine.moves, self.topology.is_local(slot));
        let leaving = moves.outgoing.as_ref().filter(|it| is_local && it.slots.contains(slot));
        if let Some(since) = leaving.and_then(|it| it.paused_at) {
            return if may_wait(engine, session, Some(since))? {
                Ok(Some(Admission::Later))
            } else {
                Err(CommandError::ClusterDown)
            };
        }
        // Key-by-key moves know only the keys of database 0.
        if session.db == 0 && !args.spec.flags.contains(Flags::PUBSUB) {
            let is_migrate =
                matches!(args.spec.id, Id::Migration(_)) && self.topology.slot_state(slot) != SlotState::Stable;
            let is_asking = session.is_asking || args.spec.flags.contains(Flags::ASKING);
            if is_migrate || self.check_open_slot(engine, session, is_asking, args.keys())? {
                return Ok(Some(Admission::Now));
            }
        }
        // The source may know before we do that the slot is ours, and would send the client straight back.
        let arriving = moves.incoming.as_ref().filter(|it| !is_local && it.slots.contains(slot));
        Ok(may_wait(engine, session, arriving.and_then(|it| it.awaited_since))?.then_some(Admission::Later))
    }

    /// Refuses keys of one slot that a key-by-key move has taken away or split. Says whether they are served here
    /// although the slot is not ours.
    pub(crate) fn check_open_slot<'k>(
        &self,
        engine: &Engine,
        session: &Session,
        is_asking: bool,
        keys: impl Iterator<Item = Key<'k>> + Clone,
    ) -> Outcome<bool> {
        let Some(first) = keys.clone().next() else { return Ok(false) };
        let is_here = |key| engine.keyspace.db(0).get(key).is_some_and(|it| !engine.keyspace.has_expired(it.deadline));
        let lacks_some = || !keys.clone().all(is_here);
        match (self.topology.slot_state(first.slot), self.topology.is_local(first.slot)) {
            (SlotState::MigratingTo(target), true) if !keys.clone().any(is_here) => {
                Err(CommandError::Ask(first.slot, self.address(engine, session, self.topology.node(target))?))
            }
            (SlotState::MigratingTo(_), true) if lacks_some() => Err(CommandError::TryAgain),
            (SlotState::ImportingFrom(_), false) if is_asking => {
                let has_several = keys.clone().any(|key| key.bytes != first.bytes);
                if has_several && lacks_some() { Err(CommandError::TryAgain) } else { Ok(true) }
            }
            _ => Ok(false),
        }
    }

    /// A flush calls the node's moves off, and waits until they have ended.
    #[cold]
    fn admit_flush(engine: &Engine) -> Outcome<Admission> {
        let since = engine.moves.flush_waits_since.get().unwrap_or(engine.now());
        engine.moves.flush_waits_since.set(Some(since));
        if engine.now() < since + PATIENCE { Ok(Admission::Later) } else { Err(CommandError::FlushDuringMove) }
    }

    fn address(&self, engine: &Engine, session: &Session, node: Option<&Node>) -> Outcome<Box<str>> {
        let node = node.filter(|node| node.health != Health::Offline).ok_or(CommandError::ClusterDown)?;
        let host = self.endpoint(&engine.settings, session, node).unwrap_or_default();
        Ok(format!("{host}:{}", self.port(session, node)).into())
    }
}

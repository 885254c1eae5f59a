//! The target of a move: what the source's connection may run here.

use slotwise_gossip::MoveId;
use slotwise_proto::commands::{
    ClusterCommand, ConnectionCommand, Flags, FunctionCommand, Id, ScriptCacheCommand, ServerCommand,
};
use slotwise_proto::slot::SlotSet;
use slotwise_settings::EvictionScope;
use slotwise_store::UnixMillis;

use super::history::Progress;
use crate::admission::Admission;
use crate::args::Args;
use crate::client::ClientId;
use crate::context::Context;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::eviction::Room;

/// A node that evicts nothing takes a move only up to this share of `maxmemory`, so that its clients can still write.
const FULL_PERCENT: usize = 95;

pub struct Incoming {
    pub id: MoveId,
    pub slots: SlotSet,
    /// What the source must present. It is set once the slots are empty, and taken by the first who does.
    pub key: Option<u64>,
    pub link: Option<ClientId>,
    pub failure: Option<String>,
    /// Since when the source may have given the slots up.
    pub awaited_since: Option<UnixMillis>,
    pub progress: Progress,
}

impl Incoming {
    pub fn is_arriving_on(&self, link: ClientId) -> bool {
        self.link == Some(link) && self.awaited_since.is_none()
    }
}

impl Engine {
    /// Takes part in a move as its target, unless it does already.
    pub fn expect_slots(&mut self, id: MoveId, slots: SlotSet) {
        let (key, link, failure, awaited_since, progress) = Default::default();
        self.moves.incoming.get_or_insert(Incoming { id, slots, key, link, failure, awaited_since, progress });
    }

    /// Lets in whoever presents `key`. The slots must be empty.
    pub fn admit_source(&mut self, key: u64) {
        self.moves.incoming.iter_mut().for_each(|incoming| incoming.key = Some(key));
    }

    /// Takes nothing more from the source, and waits for its vote.
    pub fn await_slots(&mut self) {
        let now = self.now();
        let Some(incoming) = &mut self.moves.incoming else { return };
        incoming.key = None;
        incoming.awaited_since.get_or_insert(now);
        incoming.link.take().into_iter().for_each(|link| self.clients.kill(link));
    }

    /// Fails the move that is arriving on `link`, if one is.
    pub(crate) fn fail_import(&mut self, link: ClientId, cause: impl Into<String>) {
        if let Some(incoming) = self.moves.incoming.as_mut().filter(|incoming| incoming.is_arriving_on(link)) {
            incoming.failure.get_or_insert(cause.into());
        }
    }

    fn has_room_for_import(&mut self, db: usize, bytes: usize) -> bool {
        let (limit, evicts) = (self.settings.maxmemory, self.settings.maxmemory_policy.scope != EvictionScope::Nothing);
        let fits = match evicts {
            _ if limit == 0 => true,
            true => self.make_room(bytes) != Room::None,
            false => self.lasting_memory() + bytes <= limit / 100 * FULL_PERCENT,
        };
        fits && self.can_take_writes(bytes) && !self.keyspace.db(db).is_full()
    }
}

impl Context<'_> {
    /// Lets the source change only the moving slots. After a failure, it can only ask and be told.
    #[cold]
    pub(crate) fn admit_from_source(&mut self, args: Args<'_>) -> Outcome<Admission> {
        let (link, db) = (self.session.id, self.session.db);
        let incoming =
            self.engine.moves.incoming.as_mut().filter(|it| it.is_arriving_on(link)).ok_or(CommandError::NoSuchMove)?;
        incoming.progress.bytes_moved += args.wire().len() as u64;
        let is_allowed = match args.spec.id {
            Id::Cluster(ClusterCommand::SyncSlots) => return Ok(Admission::Now),
            _ if incoming.failure.is_some() => false,
            Id::Connection(ConnectionCommand::Select)
            | Id::Function(FunctionCommand::Restore)
            | Id::ScriptCache(ScriptCacheCommand::Load) => true,
            Id::Server(ServerCommand::FlushDb) => db != 0 && incoming.slots.holds(db, 0),
            Id::Script(_) | Id::Migration(_) | Id::Transaction(_) => false,
            _ => {
                let is_for_keys = args.keys().len() > 0 && !args.spec.flags.contains(Flags::PUBSUB);
                is_for_keys && args.slots().all(|slot| incoming.slots.holds(db, slot))
            }
        };
        if !is_allowed {
            return Err(CommandError::NotPartOfMove);
        }
        if self.engine.is_pausing_writes() {
            return Ok(Admission::Later);
        }
        if args.spec.flags.contains(Flags::DENY_OOM) && !self.engine.has_room_for_import(db, args.wire().len()) {
            self.engine.fail_import(link, "the target has no room for the keys (maxmemory)");
            return Err(CommandError::OutOfMemory);
        }
        Ok(Admission::Now)
    }
}

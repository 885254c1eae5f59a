//! The engine's view of the cluster, and the check that a command has come to the right node.

mod redirect;

use std::sync::Arc;

use slotwise_gossip::{ExternalAddress, Health, Millis, Node, Topology};
use slotwise_proto::commands::{Flags, Id, ServerCommand};
use slotwise_proto::slot::{SLOT_COUNT, Slot, SlotSet, database_slot};
use slotwise_settings::{EndpointType, Settings};
use slotwise_store::UnixMillis;

use crate::admission::Admission;
use crate::args::Args;
use crate::client::Session;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::pubsub::Topic;

/// Whether a node that the topology names as primary may use its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Open,
    /// A vote, a lease or a hand-over is on its way, so commands wait for it.
    Paused,
    /// The wait has lasted too long, so commands are refused.
    Down,
}

pub struct Cluster {
    pub service: Service,
    /// Set while the node leads. It feeds only the replicas whose tickets name this reign.
    pub reign: Option<u64>,
    topology: Arc<Topology>,
    /// What to add to a time in the topology to make it a Unix time.
    clock_offset: UnixMillis,
    is_primary: bool,
    /// Every slot has an owner that is not offline.
    is_covered: bool,
    /// This node's shard owns every slot.
    owns_all: bool,
    own_slots: SlotSet,
    /// This shard's slots, but for those in which a move calls for a closer look.
    plain_slots: SlotSet,
}

impl Cluster {
    pub fn new(topology: Arc<Topology>, service: Service, clock_offset: UnixMillis) -> Self {
        let online = topology.shards.iter().filter(|shard| topology.health(shard) != Health::Offline);
        Self {
            own_slots: SlotSet::of(&topology.my_shard().slots),
            plain_slots: SlotSet::default(),
            service,
            reign: None,
            clock_offset,
            is_primary: topology.is_primary(topology.myself()),
            is_covered: online.map(|shard| shard.slot_count()).sum::<usize>() == SLOT_COUNT,
            owns_all: topology.my_shard().slot_count() == SLOT_COUNT,
            topology,
        }
    }

    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    pub fn is_primary(&self) -> bool {
        self.is_primary
    }

    #[inline]
    pub(crate) fn is_serving(&self) -> bool {
        self.is_primary && self.service == Service::Open
    }

    #[inline]
    pub(crate) fn has_open_slots(&self) -> bool {
        !self.topology.open_slots.is_empty()
    }

    pub fn is_ok(&self) -> bool {
        self.is_covered && (self.is_serving() || !self.is_primary)
    }

    /// Whether clients are shown a Redis without slots.
    pub(crate) fn is_plain(&self, settings: &Settings) -> bool {
        settings.cluster_single_shard && self.owns_all
    }

    pub(crate) fn unix_time(&self, time: Millis) -> UnixMillis {
        time as UnixMillis + self.clock_offset
    }

    /// Decides whether a command runs here and now.
    #[inline(always)]
    pub(crate) fn admit(&self, engine: &Engine, session: &Session, args: Args<'_>) -> Outcome<Admission> {
        let (flags, settings) = (args.spec.flags, &engine.settings);
        let is_for_data = args.keys().len() > 0 || flags.intersects(Flags::WRITE | Flags::READ_ONLY);
        if !is_for_data {
            return Ok(Admission::Now);
        }
        if flags.contains(Flags::PUBSUB) {
            return self.admit_to_channels(engine, session, args);
        }
        // With no slot, the work is on whatever the node holds.
        let slot = match session.db {
            0 => self.common_slot(settings, args.slots())?,
            _ if args.spec.id == Id::Server(ServerCommand::FlushAll) => None,
            db => Some(database_slot(db)),
        };
        if slot.is_some_and(|slot| self.is_open_for(settings, slot)) {
            return Ok(Admission::Now);
        }
        self.divert(engine, session, slot, args)
    }

    /// Whether a command's keys are all in one slot, which is served here without further checks.
    #[inline(always)]
    pub(crate) fn serves_plainly(&self, settings: &Settings, db: usize, args: Args<'_>) -> bool {
        let slot =
            if db == 0 { self.common_slot(settings, args.slots()).ok().flatten() } else { Some(database_slot(db)) };
        slot.is_some_and(|slot| self.is_open_for(settings, slot))
    }

    #[inline(always)]
    fn is_open_for(&self, settings: &Settings, slot: Slot) -> bool {
        self.is_serving()
            && (self.is_covered || !settings.cluster_require_full_coverage)
            && self.plain_slots.contains(slot)
    }

    /// Any member of a slot's shard serves its channels, whatever the database.
    fn admit_to_channels(&self, engine: &Engine, session: &Session, args: Args<'_>) -> Outcome<Admission> {
        match self.common_slot(&engine.settings, args.slots())? {
            Some(slot) if !self.topology.is_local(slot) => self.divert(engine, session, Some(slot), args),
            _ => Ok(Admission::Now),
        }
    }

    /// The slot of some keys of database 0, if there are any.
    #[inline(always)]
    pub(crate) fn common_slot(
        &self,
        settings: &Settings,
        mut slots: impl Iterator<Item = Slot>,
    ) -> Outcome<Option<Slot>> {
        let first = slots.next();
        if slots.all(|slot| Some(slot) == first) || self.is_plain(settings) {
            Ok(first)
        } else {
            Err(CommandError::CrossSlot)
        }
    }

    /// Where a client that came by this node's external port finds another node.
    pub(crate) fn external<'a>(&self, session: &Session, node: &'a Node) -> Option<&'a ExternalAddress> {
        let own = self.topology.myself().profile.external.as_ref()?;
        node.profile.external.as_ref().filter(|_| own.port == u32::from(session.peer.local_address.port()))
    }

    pub(crate) fn port(&self, session: &Session, node: &Node) -> u32 {
        self.external(session, node).map_or(node.profile.port, |address| address.port)
    }

    /// A node that has met no other does not know its address, but its client does.
    pub(crate) fn ip(&self, session: &Session, node: &Node) -> String {
        if let Some(address) = self.external(session, node) {
            return address.host.clone();
        }
        if node.profile.ip.is_empty() && node.id == self.topology.myself().id {
            return session.peer.local_address.ip().to_canonical().to_string();
        }
        node.profile.ip.clone()
    }

    /// The host that clients are sent to. `None` tells them to use the one that they already have.
    pub(crate) fn endpoint(&self, settings: &Settings, session: &Session, node: &Node) -> Option<String> {
        match settings.cluster_preferred_endpoint_type {
            _ if let Some(address) = self.external(session, node) => Some(address.host.clone()),
            EndpointType::Ip => Some(self.ip(session, node)),
            EndpointType::Hostname if node.profile.hostname.is_empty() => Some("?".into()),
            EndpointType::Hostname => Some(node.profile.hostname.clone()),
            EndpointType::Unknown => None,
        }
    }
}

/// The primary, if one shard owns every slot.
pub(crate) fn only_primary(topology: &Topology) -> Option<&Node> {
    topology.primary(topology.owner(0).filter(|shard| shard.slot_count() == SLOT_COUNT)?)
}

/// The host for replicas and Sentinel-aware clients, which cannot do without one.
pub fn host_to_dial<'a>(settings: &Settings, node: &'a Node) -> &'a str {
    let by_name = settings.cluster_preferred_endpoint_type == EndpointType::Hostname;
    if by_name && !node.profile.hostname.is_empty() { &node.profile.hostname } else { &node.profile.ip }
}

impl Engine {
    pub fn adopt_cluster(&mut self, cluster: Cluster) {
        let topology = Arc::clone(&cluster.topology);
        let has_lost_slots = self.cluster.as_ref().is_some_and(|old| !old.own_slots.is_subset(&cluster.own_slots));
        self.cluster = Some(cluster);
        self.review_moves(&topology);
        self.review_open_slots();
        // Nobody would tell a client that the keys in its cache have changed on their new node.
        if has_lost_slots {
            self.invalidate_everything();
        }
    }

    /// Follows a change in which slots are served without further checks.
    pub(crate) fn review_open_slots(&mut self) {
        let Some(cluster) = &mut self.cluster else { return };
        cluster.plain_slots.clone_from(&cluster.own_slots);
        let paused = self.moves.outgoing.iter().filter(|it| it.paused_at.is_some()).flat_map(|it| it.slots.iter());
        for slot in cluster.topology.open_slots.iter().map(|&(slot, _)| slot).chain(paused) {
            cluster.plain_slots.set(slot, false);
        }
        self.clients.unpark_all();
    }

    /// Tells Sentinel-aware clients if the primary of a one-shard cluster is not where it was in `old`.
    pub fn announce_new_primary(&mut self, old: &Topology) {
        let address = |topology| {
            only_primary(topology).map(|node| format!("{} {}", host_to_dial(&self.settings, node), node.profile.port))
        };
        if let (Some(from), Some(to)) = (address(old), self.cluster.as_ref().and_then(|it| address(&it.topology)))
            && from != to
        {
            let message = format!("{} {from} {to}", self.settings.sentinel_master_name);
            self.deliver(Topic::Channel, b"+switch-master", message.as_bytes(), false);
        }
    }

    /// Empties a replica that has left its cluster.
    pub fn discard_data(&mut self) {
        (0..self.keyspace.dbs().len()).for_each(|db| self.keyspace.flush(db));
        self.keyspace.journal.record(0, &[b"FLUSHALL"]);
    }
}

//! The engine's view of the cluster, and the check that a command has come to the right node.

use std::sync::Arc;

use slotwise_gossip::{Health, Millis, Node, Topology};
use slotwise_proto::commands::{Flags, Id, ServerCommand};
use slotwise_proto::slot::{SLOT_COUNT, Slot, database_slot};
use slotwise_settings::{EndpointType, Settings};
use slotwise_store::UnixMillis;

use crate::args::Args;
use crate::client::Session;
use crate::dispatch::Admission;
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
    /// A bit for each slot of this shard: small enough to stay in the cache.
    local_slots: Box<[u64; SLOT_COUNT / 64]>,
}

impl Cluster {
    pub fn new(topology: Arc<Topology>, service: Service, clock_offset: UnixMillis) -> Self {
        let online = topology.shards.iter().filter(|shard| topology.health(shard) != Health::Offline);
        let mut local_slots = Box::new([0; _]);
        for slot in topology.my_shard().slots.iter().cloned().flatten().filter(|&slot| topology.is_local(slot)) {
            local_slots[usize::from(slot / 64)] |= 1 << (slot % 64);
        }
        Self {
            local_slots,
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
    fn is_local(&self, slot: Slot) -> bool {
        self.local_slots[usize::from(slot) % SLOT_COUNT / 64] >> (slot % 64) & 1 == 1
    }

    pub(crate) fn is_ok(&self) -> bool {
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
    pub(crate) fn admit(&self, settings: &Settings, session: &Session, args: Args<'_>) -> Outcome<Admission> {
        let flags = args.spec.flags;
        let is_for_data = args.keys().len() > 0 || flags.intersects(Flags::WRITE | Flags::READ_ONLY);
        if !is_for_data {
            return Ok(Admission::Now);
        }
        if flags.contains(Flags::PUBSUB) {
            return self.admit_to_channels(settings, session, args);
        }
        let slot = match session.db {
            0 => self.common_slot(settings, args.slots())?,
            _ if args.spec.id == Id::Server(ServerCommand::FlushAll) => None,
            db => Some(database_slot(db)),
        };
        self.admit_to_slot(settings, session, slot, flags.contains(Flags::WRITE))
    }

    /// Any member of a slot's shard serves its channels, whatever the database.
    fn admit_to_channels(&self, settings: &Settings, session: &Session, args: Args<'_>) -> Outcome<Admission> {
        match self.common_slot(settings, args.slots())? {
            Some(slot) if !self.topology.is_local(slot) => self.divert(settings, session, Some(slot), true),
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

    /// With no slot, the work is on whatever the node holds.
    #[inline(always)]
    fn admit_to_slot(
        &self,
        settings: &Settings,
        session: &Session,
        slot: Option<Slot>,
        writes: bool,
    ) -> Outcome<Admission> {
        let is_allowed = self.is_covered || !settings.cluster_require_full_coverage;
        if self.is_serving() && is_allowed && slot.is_none_or(|slot| self.is_local(slot)) {
            return Ok(Admission::Now);
        }
        self.divert(settings, session, slot, writes)
    }

    #[cold]
    fn divert(&self, settings: &Settings, session: &Session, slot: Option<Slot>, writes: bool) -> Outcome<Admission> {
        let topology = &self.topology;
        if let Some(slot) = slot {
            let owner = topology.owner(slot).ok_or(CommandError::SlotNotServed)?;
            if settings.cluster_require_full_coverage && !self.is_covered {
                return Err(CommandError::ClusterDown);
            }
            let may_stay = self.is_primary || (session.reads_from_replica && !writes) || self.is_plain(settings);
            if !(topology.is_local(slot) && may_stay) {
                let primary = topology.primary(owner).filter(|primary| primary.health != Health::Offline);
                let primary = primary.ok_or(CommandError::ClusterDown)?;
                let host = self.endpoint(settings, session, primary).unwrap_or_default();
                return Err(CommandError::Moved(slot, format!("{host}:{}", primary.profile.port).into()));
            }
        }
        match (self.is_primary, self.service) {
            (false, _) if writes => Err(CommandError::ReadOnly),
            (false, _) | (true, Service::Open) => Ok(Admission::Now),
            (true, Service::Paused) => Ok(Admission::Later),
            (true, Service::Down) => Err(CommandError::ClusterDown),
        }
    }

    /// A node that has met no other does not know its address, but its client does.
    pub(crate) fn ip(&self, session: &Session, node: &Node) -> String {
        if node.profile.ip.is_empty() && node.id == self.topology.myself().id {
            return session.peer.local_address.ip().to_canonical().to_string();
        }
        node.profile.ip.clone()
    }

    /// The host that clients are sent to. `None` tells them to use the one that they already have.
    pub(crate) fn endpoint(&self, settings: &Settings, session: &Session, node: &Node) -> Option<String> {
        match settings.cluster_preferred_endpoint_type {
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

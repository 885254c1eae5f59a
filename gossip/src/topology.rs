//! An immutable picture of the cluster as one node sees it, for routing and for the CLUSTER commands.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::SLOTS;
use crate::context::{Context, Millis};
use crate::detector::Detector;
use crate::moves::Move;
use crate::resharding::SlotState;
use crate::shard::Wait;
use crate::wire::{NodeId, OpenSlot, Profile, ShardId, SlotRange};

const UNOWNED: u32 = u32::MAX;

#[derive(Debug)]
pub struct Topology {
    /// In the order of their ids.
    pub nodes: Vec<Node>,
    pub shards: Vec<Shard>,
    pub current_epoch: u64,
    /// Why this node's shard has not been serving, if it knows.
    pub wait: Option<Wait>,
    pub traffic: Traffic,
    /// Into and out of this node's shard.
    pub moves: Vec<Move>,
    /// The slots that this node's shard is moving key by key, in order.
    pub open_slots: Vec<(u16, SlotState)>,
    /// Some node has yet to take its role in a cluster that is forming by itself.
    pub is_forming: bool,
    myself: usize,
    owners: Box<[u32]>,
}

#[derive(Debug)]
pub struct Node {
    pub id: NodeId,
    pub profile: Profile,
    pub health: Health,
    pub in_sync: bool,
    pub failure_reports: usize,
    /// When the oldest unanswered ping was sent, on the clock of [`crate::now`].
    pub ping_sent: Option<Millis>,
    /// Only a node's neighbours ping it.
    pub pong_received: Option<Millis>,
    /// The end of its journal, as of that answer.
    pub offset: u64,
    shard: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Online,
    /// This node cannot reach it.
    Suspected,
    /// More than half of the nodes could not.
    Offline,
}

#[derive(Debug)]
pub struct Shard {
    pub id: ShardId,
    pub epoch: u64,
    /// The slots that it owns, in order.
    pub slots: Vec<RangeInclusive<u16>>,
    pub voters: usize,
    /// `None` when the primary has left or been forgotten, and none has replaced it.
    primary: Option<usize>,
    replicas: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub messages_sent: u64,
    pub messages_received: u64,
    pub links: Vec<Link>,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub peer: NodeId,
    pub outbound: bool,
    pub opened: Millis,
    /// What waits to be written to it, as it will be sent and as it is held.
    pub queued_bytes: usize,
    pub queue_memory: usize,
}

impl Topology {
    pub(crate) fn new(cx: &Context, detector: &Detector, wait: Option<Wait>) -> Self {
        let directory = &cx.directory;
        let records: Vec<_> = directory.live_records().collect();
        let shard_index: BTreeMap<_, _> = records.iter().enumerate().map(|(index, it)| (it.shard, index)).collect();
        let mut shards: Vec<_> = (records.iter())
            .map(|record| Shard {
                id: record.shard,
                epoch: record.epoch,
                slots: Vec::new(),
                voters: record.voters.len(),
                primary: None,
                replicas: Vec::new(),
            })
            .collect();

        let (mut nodes, mut myself) = (Vec::new(), 0);
        for member in directory.members() {
            // A member shows once its shard's record has arrived too.
            let Some(&shard) = shard_index.get(&member.shard) else { continue };
            if member.id == cx.me {
                myself = nodes.len();
            }
            if member.id == records[shard].primary {
                shards[shard].primary = Some(nodes.len());
            } else {
                shards[shard].replicas.push(nodes.len());
            }
            let watch = detector.watch(member.id);
            nodes.push(Node {
                id: member.id,
                profile: member.profile.clone(),
                health: match (member.offline, detector.suspects(member.id)) {
                    (true, _) => Health::Offline,
                    (false, true) => Health::Suspected,
                    (false, false) => Health::Online,
                },
                in_sync: records[shard].in_sync.contains(&member.id),
                failure_reports: detector.report_count(member.id),
                ping_sent: watch.and_then(|watch| watch.unanswered_since),
                pong_received: watch.and_then(|watch| watch.answered_at),
                offset: watch.map_or(if member.id == cx.me { cx.offset } else { 0 }, |watch| watch.offset),
                shard,
            });
        }

        let (owned, mut owners) = (directory.owners(), vec![UNOWNED; SLOTS]);
        for (SlotRange { first, last }, shard) in owned.runs() {
            owners[first as usize..=last as usize].fill(shard_index[&shard] as u32);
            shards[shard_index[&shard]].slots.push(first as u16..=last as u16);
        }
        let (current_epoch, traffic) = (directory.highest_epoch(), Traffic::default());
        let open_slots = cx.my_record().open_slots.iter();
        let has_arrived = |open: &OpenSlot| open.is_importing && owned.get(open.slot as u16) == Some(cx.myself().shard);
        let open_slots = open_slots.filter(|open| !has_arrived(open)).map(|open| {
            let state = if open.is_importing { SlotState::ImportingFrom } else { SlotState::MigratingTo };
            (open.slot as u16, state(directory.primary_of(open.peer)))
        });
        let (moves, open_slots) = (directory.moves_of(cx.my_record()), open_slots.collect());
        let is_forming = directory.members().any(|member| member.candidacy.is_some() && !member.offline);
        Self {
            nodes,
            shards,
            current_epoch,
            wait,
            traffic,
            moves,
            open_slots,
            is_forming,
            myself,
            owners: owners.into(),
        }
    }

    pub fn myself(&self) -> &Node {
        &self.nodes[self.myself]
    }

    pub fn my_shard(&self) -> &Shard {
        self.shard_of(self.myself())
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.binary_search_by_key(&id, |node| node.id).ok().map(|index| &self.nodes[index])
    }

    pub fn owner(&self, slot: u16) -> Option<&Shard> {
        self.shards.get(*self.owners.get(usize::from(slot))? as usize)
    }

    /// Whether this node's shard owns the slot.
    #[inline]
    pub fn is_local(&self, slot: u16) -> bool {
        self.owners.get(usize::from(slot)).is_some_and(|&owner| owner as usize == self.myself().shard)
    }

    pub fn slot_state(&self, slot: u16) -> SlotState {
        let at = self.open_slots.binary_search_by_key(&slot, |&(slot, _)| slot);
        at.map_or(SlotState::Stable, |at| self.open_slots[at].1)
    }

    pub fn shard_of(&self, node: &Node) -> &Shard {
        &self.shards[node.shard]
    }

    pub fn primary(&self, shard: &Shard) -> Option<&Node> {
        shard.primary.map(|index| &self.nodes[index])
    }

    pub fn replicas(&self, shard: &Shard) -> impl Iterator<Item = &Node> {
        shard.replicas.iter().map(|&index| &self.nodes[index])
    }

    pub fn is_primary(&self, node: &Node) -> bool {
        self.primary(self.shard_of(node)).is_some_and(|primary| primary.id == node.id)
    }

    /// The health of a shard's primary.
    pub fn health(&self, shard: &Shard) -> Health {
        self.primary(shard).map_or(Health::Offline, |primary| primary.health)
    }
}

impl Shard {
    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(ExactSizeIterator::len).sum()
    }
}

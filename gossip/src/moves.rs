//! Moves of slots, as far as the records alone describe them.
//!
//! The target asks by putting an [`Import`] in its record. The source answers by putting an [`Export`] in its own, and
//! that one vote decides the move. The source keeps its answer until the target's record shows that it has been read.

use std::ops::RangeInclusive;

use crate::SLOTS;
use crate::directory::Directory;
use crate::wire::{Export, Import, MoveId, NodeId, OpenSlot, Record, ShardId, SlotRange};

/// The failure of a move that an operator has called off.
pub const CANCELED: &str = "canceled by user";
const MAX_FAILURE_BYTES: usize = 300;

/// A move into or out of this node's shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub id: MoveId,
    pub slots: Vec<RangeInclusive<u16>>,
    /// The primaries of the two shards.
    pub source: NodeId,
    pub target: NodeId,
    pub is_import: bool,
    /// Its keys went by MIGRATE, so only the slots move.
    pub is_by_key: bool,
    /// The node may hold keys of these slots, which are not its own.
    pub holds_copy: bool,
    /// `None` while it runs.
    pub outcome: Option<Result<(), String>>,
}

impl Import {
    /// What the source's record says of this request, if it has answered.
    pub fn verdict<'a>(&self, source: &'a Record) -> Option<Result<&'a Export, &'a str>> {
        let export = source.export.as_deref().filter(|export| export.serial >= self.serial)?;
        Some(match &export.failure {
            _ if export.id != self.id => Err("the source was busy with another move"),
            Some(failure) => Err(failure),
            None => Ok(export),
        })
    }
}

impl Export {
    /// Whether the target's record shows that it has read this answer.
    pub fn is_read(&self, directory: &Directory) -> bool {
        directory.record(self.target).is_some_and(|target| {
            target.stamp > self.target_stamp && target.open_import().is_none_or(|import| import.id != self.id)
        })
    }

    /// Whether this answer is all that says whose the slots are.
    pub fn stands_for_claim(&self, directory: &Directory) -> bool {
        self.failure.is_none() && !self.is_read(directory)
    }
}

impl Record {
    pub fn open_import(&self) -> Option<&Import> {
        self.import.as_deref().filter(|import| !import.has_ended)
    }

    /// The serial that the next request to this shard must name.
    pub fn next_export_serial(&self) -> u64 {
        self.export.as_ref().map_or(1, |export| export.serial.saturating_add(1))
    }

    /// Whether the shard has a move to see to its end.
    pub fn is_moving(&self) -> bool {
        self.open_import().is_some() || self.export.as_ref().is_some_and(|export| !export.is_cleared)
    }

    /// The first of these slots that has left, and whose keys are still being deleted.
    pub fn clearing_slot(&self, ranges: &[SlotRange]) -> Option<u16> {
        let leaving = &self.export.as_ref().filter(|export| !export.is_cleared)?.slots;
        ranges.iter().find_map(|range| first_in(leaving, *range))
    }

    /// Whether any of these slots is being moved key by key.
    pub fn has_open_slot(&self, ranges: &[SlotRange]) -> bool {
        self.open_slots.iter().any(|open| contains(ranges, open.slot as u16))
    }

    /// Ends the import, if the source has given the slots up, and claims them.
    pub fn adopt_slots(&mut self, directory: &Directory) {
        let Some(import) = self.import.as_mut().filter(|import| !import.has_ended) else { return };
        let Some(epoch) = directory.epoch_given(import) else { return };
        (import.has_ended, import.failure) = (true, None);
        let arrived = import.slots.clone();
        // One epoch for all that the shard owns keeps its claims few, however many moves brought them.
        let owned = directory.owners().runs().into_iter().filter(|&(_, owner)| owner == self.shard);
        self.epoch = self.epoch.max(epoch);
        self.set_claims(&owned.map(|(range, _)| range).chain(arrived.clone()).collect::<Vec<_>>(), Some(self.epoch));
        self.close_slots(&arrived);
    }

    /// Whether only a key-by-key move leads to this record from `base`. A resharding makes thousands of such steps.
    pub fn is_step_by_key(&self, base: &Self) -> bool {
        (self.reign, &self.in_sync, &self.voters) == (base.reign, &base.in_sync, &base.voters)
            && (self.open_slots != base.open_slots
                || self.import != base.import && self.import.as_ref().is_some_and(|import| import.is_by_key))
    }

    pub fn close_slots(&mut self, ranges: &[SlotRange]) {
        self.open_slots.retain(|open| !contains(ranges, open.slot as u16));
    }

    pub fn open_slot(&self, slot: u16) -> Option<&OpenSlot> {
        self.open_slots.iter().find(|open| open.slot == u32::from(slot))
    }

    pub(crate) fn has_valid_moves(&self) -> bool {
        let is_valid = |ranges: &[SlotRange], failure: &Option<String>| {
            ranges.iter().all(|range| range.first <= range.last && (range.last as usize) < SLOTS)
                && ranges.is_sorted_by(|a, b| a.last < b.first)
                && failure.as_ref().is_none_or(|failure| *failure == printable(failure))
        };
        self.import.as_ref().is_none_or(|import| is_valid(&import.slots, &import.failure))
            && self.export.as_ref().is_none_or(|export| is_valid(&export.slots, &export.failure))
            && self.open_slots.iter().all(|open| (open.slot as usize) < SLOTS)
    }
}

impl Directory {
    /// The open requests that the source has yet to answer, with the records that make them.
    pub fn requests_to<'a>(&'a self, source: &'a Record) -> impl Iterator<Item = (&'a Record, &'a Import)> {
        let requests = self.live_records().filter_map(|record| Some((record, record.open_import()?)));
        requests.filter(|(_, import)| import.source == source.shard && import.serial == source.next_export_serial())
    }

    /// The epoch at which the source has given the slots up, if it has.
    pub fn epoch_given(&self, import: &Import) -> Option<u64> {
        Some(import.verdict(self.record(import.source)?)?.ok()?.epoch)
    }

    /// Whether the operator has forgotten every node that could speak for the shard.
    pub fn is_abandoned(&self, shard: ShardId) -> bool {
        let is_forgotten = |&node| self.entry(node).is_some_and(|member| member.forgotten);
        self.record(shard).is_some_and(|record| record.in_sync.iter().all(is_forgotten))
    }

    /// No node has the id that stands for an unknown shard's.
    pub fn primary_of(&self, shard: ShardId) -> NodeId {
        self.record(shard).map_or_else(NodeId::default, |record| record.primary)
    }

    /// The latest move in each direction, and the requests that wait.
    pub fn moves_of(&self, mine: &Record) -> Vec<Move> {
        let mut moves = Vec::new();
        let describe = |id, slots: &[SlotRange], other: ShardId, is_import, is_by_key| {
            let other = self.primary_of(other);
            let [source, target] = if is_import { [other, mine.primary] } else { [mine.primary, other] };
            Move { id, slots: spans(slots), source, target, is_import, is_by_key, holds_copy: false, outcome: None }
        };
        if let Some(import) = &mine.import {
            moves.push(Move {
                holds_copy: !import.has_ended && !import.is_by_key,
                outcome: import.has_ended.then(|| import.failure.clone().map_or(Ok(()), Err)),
                ..describe(import.id, &import.slots, import.source, true, import.is_by_key)
            });
        }
        if let Some(export) = &mine.export {
            moves.push(Move {
                holds_copy: !export.is_cleared,
                outcome: Some(export.failure.clone().map_or(Ok(()), Err)),
                ..describe(export.id, &export.slots, export.target, false, export.is_by_key)
            });
        }
        let waiting = self.requests_to(mine);
        moves.extend(waiting.map(|(target, it)| describe(it.id, &it.slots, target.shard, false, it.is_by_key)));
        moves
    }
}

/// The runs in some slots, which may come in any order.
pub fn ranges_of(slots: &[u16]) -> Vec<SlotRange> {
    let mut sorted = slots.to_vec();
    sorted.sort_unstable();
    let runs = sorted.chunk_by(|a, b| b - a <= 1);
    runs.map(|run| SlotRange { first: run[0].into(), last: run[run.len() - 1].into() }).collect()
}

pub fn spans(ranges: &[SlotRange]) -> Vec<RangeInclusive<u16>> {
    ranges.iter().map(|range| range.first as u16..=range.last as u16).collect()
}

pub fn contains(ranges: &[SlotRange], slot: u16) -> bool {
    first_in(ranges, SlotRange { first: slot.into(), last: slot.into() }).is_some()
}

/// The first slot of `ranges` that lies `within` another range.
fn first_in(ranges: &[SlotRange], within: SlotRange) -> Option<u16> {
    let range = ranges.get(ranges.partition_point(|range| range.last < within.first))?;
    (range.first <= within.last).then_some(range.first.max(within.first) as u16)
}

/// A failure travels in records and ends up in logs, so it is short and plain.
pub fn printable(text: &str) -> String {
    text.chars().take(MAX_FAILURE_BYTES).map(|letter| if letter.is_ascii_graphic() { letter } else { ' ' }).collect()
}

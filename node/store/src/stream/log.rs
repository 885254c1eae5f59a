//! The entries of a stream, and the counts from which a group's progress is worked out.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;

use super::block::{self, Block, StreamEntry};
use super::{References, StreamId, Trim};
use crate::Limits;
use crate::memory::{Compaction, Progress};

/// What trimming keeps.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

/// No block is empty.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The block that takes new entries. A short stream has no other.
    tail: Option<Block>,
    /// Each under an ID that is at least that of its entries, and less than those of later blocks.
    sealed: BTreeMap<StreamId, Block>,
    sealed_bytes: usize,
    len: usize,
    /// No entry's ID is greater.
    pub last_id: StreamId,
    /// The greatest ID that was deleted other than by trimming.
    pub max_deleted: StreamId,
    /// How many entries it has ever had.
    pub added: u64,
}

impl Log {
    /// The most that the names and values of one entry may come to.
    pub const MAX_ENTRY_BYTES: usize = block::MAX_BYTES;

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn footprint(&self) -> usize {
        let place_in_tree = 2 * size_of::<(StreamId, Block)>();
        self.sealed_bytes + self.sealed.len() * place_in_tree + self.tail.as_ref().map_or(0, Block::footprint)
    }

    pub(super) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        compaction.stage(|compaction, from: StreamId| {
            let key = *self.sealed.range(from..).next()?.0;
            if self.merge_with_next(key, compaction) {
                return Some(key);
            }
            let block = self.sealed.get_mut(&key)?;
            self.sealed_bytes -= block.footprint();
            block.compact(compaction);
            self.sealed_bytes += block.footprint();
            key.next()
        })?;
        compaction.once(|compaction| {
            self.tail.iter_mut().for_each(|tail| tail.compact(compaction));
            compaction.tree(&mut self.sealed);
        })
    }

    /// Joins two blocks that deletions have thinned, and says whether it did.
    fn merge_with_next(&mut self, key: StreamId, compaction: &mut Compaction) -> bool {
        /// A shorter stream has little to gain, and keeps the blocks that Redis would.
        const FEWEST_BLOCKS: usize = if cfg!(test) { 2 } else { 16 };
        let next = self.sealed_after(key).filter(|(_, next)| self.sealed[&key].could_absorb(next));
        let Some((&next_key, _)) = next.filter(|_| self.sealed.len() >= FEWEST_BLOCKS) else { return false };
        let (Some(mut block), Some(next)) = (self.sealed.remove(&key), self.sealed.get_mut(&next_key)) else {
            unreachable!("both were just found");
        };
        compaction.count_visits(next.len());
        self.sealed_bytes -= block.footprint() + next.footprint();
        block.absorb(next);
        self.sealed_bytes += block.footprint();
        *next = block;
        true
    }

    #[inline]
    pub(crate) fn prefetch_tail(&self) {
        self.tail.iter().for_each(Block::prefetch_ends);
    }

    pub fn block_count(&self) -> usize {
        self.sealed.len() + usize::from(self.tail.is_some())
    }

    /// The entries, block by block.
    pub fn blocks(&self) -> impl Iterator<Item = impl Iterator<Item = StreamEntry<'_>> + Clone> {
        self.sealed.values().chain(&self.tail).map(Block::entries)
    }

    pub fn first(&self) -> Option<StreamEntry<'_>> {
        self.blocks().next()?.next()
    }

    /// Zero if there is no entry.
    pub fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::ZERO, |entry| entry.id)
    }

    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.tail.as_ref()?.entries_back(StreamId::MAX).next()
    }

    pub fn get(&self, id: StreamId) -> Option<StreamEntry<'_>> {
        self.range(id..=id).next()
    }

    #[inline]
    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamEntry<'_>> {
        let (start, end) = ids.into_inner();
        let tail = self.tail.iter().filter(move |tail| tail.last() >= start);
        let blocks = self.sealed.range(start..).map(|(_, block)| block).chain(tail);
        blocks.flat_map(Block::entries).skip_while(move |entry| entry.id < start).take_while(move |it| it.id <= end)
    }

    /// From the last to the first.
    pub fn range_back(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamEntry<'_>> {
        let (start, end) = ids.into_inner();
        let last = self.sealed.range(end..).next().map(|(_, block)| block).or(self.tail.as_ref());
        let blocks = last.into_iter().chain(self.sealed.range(..end).rev().map(|(_, block)| block));
        blocks.flat_map(move |block| block.entries_back(end)).take_while(move |entry| entry.id >= start)
    }

    /// `id` is greater than `last_id`, or the first.
    #[inline]
    pub fn push<'f>(
        &mut self,
        id: StreamId,
        fields: impl ExactSizeIterator<Item = (&'f [u8], &'f [u8])> + Clone,
        limits: &Limits,
    ) {
        let payload = fields.clone().map(|(name, value)| name.len() + value.len()).sum();
        let mut capacity = payload;
        if let Some(mut full) = self.tail.take_if(|tail| !tail.admits(id, payload, limits)) {
            // The next block will probably be as long.
            capacity = capacity.max(full.byte_len().min(limits.stream_bytes));
            full.seal();
            self.sealed_bytes += full.footprint();
            self.sealed.insert(full.last().min(self.last_id), full);
        }
        let names = fields.clone().map(|(name, _)| name);
        self.tail.get_or_insert_with(|| Block::new(id, names, capacity)).push(id, fields);
        (self.last_id, self.len, self.added) = (id, self.len + 1, self.added.wrapping_add(1));
    }

    /// Says whether the entry was there.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let (key, before) = (self.sealed.range(id..).next().map(|(&key, _)| key), self.len);
        self.edit_block(key, |block| block.delete_where(|other| (other <= id).then_some(other == id)));
        if self.len < before {
            self.max_deleted = self.max_deleted.max(id);
        }
        self.len < before
    }

    /// See [`Stream::trim`](super::Stream::trim). `release` says whether an entry may go.
    #[inline]
    pub(super) fn trim(&mut self, trim: &Trim, mut release: impl FnMut(StreamId) -> bool) -> Option<(usize, StreamId)> {
        let (before, mut last, mut passed) = (self.len, None, None);
        while !matches!(trim.threshold, Threshold::MaxLen(most) if self.len <= most) {
            let (key, block) = match passed.map_or_else(|| self.sealed.first_key_value(), |key| self.sealed_after(key))
            {
                Some((&key, block)) => (Some(key), block),
                None if let Some(tail) = &self.tail => (None, tail),
                None => break,
            };
            let is_wholly_beyond = match trim.threshold {
                Threshold::MaxLen(most) => self.len - block.len() >= most,
                Threshold::MinId(least) => key.unwrap_or(block.last()) < least,
            };
            let is_spared = trim.is_approximate && !is_wholly_beyond && trim.references == References::Keep;
            if is_spared || before - self.len + block.len() > trim.most {
                break;
            }
            if let Some(key) = key.filter(|_| is_wholly_beyond && trim.references == References::Keep) {
                self.edit_block(Some(key), Block::clear);
                last = Some(key);
                continue;
            }
            let mut len = self.len;
            self.edit_block(key, |block| {
                block.delete_where(|id| {
                    let is_beyond = match trim.threshold {
                        Threshold::MaxLen(most) => len > most,
                        Threshold::MinId(least) => id < least,
                    };
                    let goes = is_beyond.then(|| release(id))?;
                    if goes {
                        (len, last) = (len - 1, Some(id));
                    }
                    Some(goes)
                });
            });
            let Some(key) = key.filter(|_| is_wholly_beyond) else { break };
            passed = Some(key);
        }
        Some((before - self.len, last?))
    }

    fn sealed_after(&self, key: StreamId) -> Option<(&StreamId, &Block)> {
        self.sealed.range((Excluded(key), Unbounded)).next()
    }

    /// Deletes entries from the sealed block under `key`, or from the tail.
    #[inline]
    fn edit_block(&mut self, key: Option<StreamId>, edit: impl FnOnce(&mut Block)) {
        let is_short = self.sealed.len() < 4;
        let Some(block) = key.map_or(self.tail.as_mut(), |key| self.sealed.get_mut(&key)) else { return };
        let (before, bytes_before) = (block.len(), block.footprint());
        edit(block);
        self.len -= before - block.len();
        if block.len() > 0 {
            block.drop_deleted(is_short);
            if key.is_some() {
                self.sealed_bytes -= bytes_before - block.footprint();
            }
            return;
        }
        let unsealed = match key {
            Some(key) => self.sealed.remove(&key).as_ref().map(Block::footprint),
            None => {
                self.tail = self.sealed.pop_last().map(|(_, block)| block);
                self.tail.as_ref().map(Block::footprint)
            }
        };
        self.sealed_bytes -= unsealed.unwrap_or(0);
    }

    /// Whether an entry from `id` on may have been deleted, so that counting reads no longer tells the lag.
    pub(super) fn has_gaps_from(&self, id: StreamId) -> bool {
        self.len > 0 && self.max_deleted != StreamId::ZERO && id <= self.max_deleted
    }

    /// How many entries were ever added up to and including `id`, where that can be known.
    pub fn added_through(&self, id: StreamId) -> Option<u64> {
        if self.added == 0 || (self.len == 0 && id <= self.last_id) {
            return Some(self.added);
        }
        if id != StreamId::ZERO && id < self.max_deleted {
            return None;
        }
        if id >= self.last_id {
            return (id == self.last_id).then_some(self.added);
        }
        let first = self.first_id();
        let is_whole = self.max_deleted == StreamId::ZERO || self.max_deleted < first;
        (is_whole && id <= first).then(|| self.added.saturating_sub(self.len as u64) + u64::from(id == first))
    }
}

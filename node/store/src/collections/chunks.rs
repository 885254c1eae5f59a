//! The big form of a list: a deque of chains.
//!
//! Redis turns a list back into a listpack when one small node is left, so `OBJECT ENCODING` depends on where its
//! nodes begin. Chunks therefore open, split and merge when those nodes would, until a list is long; from then on they
//! fill their allocations instead.

use std::collections::{VecDeque, vec_deque};
use std::iter;
use std::ops::Range;

use super::chain::{self, Chain};
use super::extent::{Extent, NodeLimit};
use super::holder::Buffer;
use super::list::End;
use crate::memory::{Compaction, Progress, allocation_for};

const LONG_LIST_CHUNKS: usize = 4;
/// Past this many chunks they get larger, which keeps the deque quick to walk and to grow.
const VERY_LONG_LIST_CHUNKS: usize = 4096;
const VERY_LONG_LIST_CHUNK_BYTES: usize = 32 << 10;
/// Overwriting elements can swell a chunk; at this size it splits.
const MAX_SWOLLEN_BYTES: usize = 128 << 10;
/// The most that the links of a new element add to a chunk.
const LINK_BYTES: usize = 8;

/// Bytes with spare room at both ends.
#[derive(Clone, Debug)]
struct Padded {
    /// The contents are `bytes[start..]`; spare capacity is the room after them.
    bytes: Vec<u8>,
    start: usize,
}

impl Padded {
    fn new(contents: &[u8], capacity: usize, room_at: End) -> Self {
        let start = if room_at == End::Front { capacity - contents.len() } else { 0 };
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(start, 0);
        bytes.extend_from_slice(contents);
        Self { bytes, start }
    }

    fn release_spare(&mut self) {
        if allocation_for(self.bytes().len()) < self.bytes.capacity() {
            *self = Self::new(self.bytes(), self.bytes().len(), End::Back);
        }
    }

    #[cold]
    fn make_room(&mut self, extra: usize, room_at: End) {
        let len = self.bytes().len();
        if len + extra > self.bytes.capacity() {
            *self = Self::new(self.bytes(), allocation_for(len + extra), room_at);
            return;
        }
        // Leave a little at the other end too, or pushes at alternate ends would each slide everything.
        let spare = self.bytes.capacity() - len - extra;
        let start = if room_at == End::Front { extra + spare - spare / 4 } else { spare / 4 };
        self.bytes.resize(self.bytes.len().max(start + len), 0);
        self.bytes.copy_within(self.start..self.start + len, start);
        self.bytes.truncate(start + len);
        self.start = start;
    }
}

impl Buffer for Padded {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    /// Moves the shorter side.
    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        let (before, after) = (range.start, self.bytes().len() - range.end);
        let extra = new_len.saturating_sub(range.len());
        if before < after || (before == after && self.start >= extra) {
            if self.start < extra {
                self.make_room(extra, End::Front);
            }
            let start = self.start + range.len() - new_len;
            if before > 0 {
                self.bytes.copy_within(self.start..self.start + before, start);
            }
            self.start = start;
        } else {
            if self.bytes.capacity() - self.bytes.len() < extra {
                self.make_room(extra, End::Back);
            }
            let (from, to) = (self.start + range.end, self.start + before + new_len);
            self.bytes.resize(self.bytes.len() + extra, 0);
            if after > 0 {
                self.bytes.copy_within(from..from + after, to);
            }
            self.bytes.truncate(to + after);
        }
        self.bytes_mut()
    }
}

#[derive(Clone, Debug)]
pub struct Chunk {
    buffer: Padded,
    extent: Extent,
}

impl Chunk {
    fn empty(capacity: usize, room_at: End) -> Self {
        Self { buffer: Padded::new(&chain::EMPTY, capacity, room_at), extent: Extent::default() }
    }

    fn of<'e>(elements: impl Iterator<Item = &'e [u8]> + Clone) -> Self {
        let mut chunk = Self::empty(chain::EMPTY.len(), End::Back);
        chunk.replace(0..0, elements, |_| ());
        chunk
    }

    #[inline]
    pub fn chain(&self) -> Chain<'_> {
        Chain::new(self.buffer.bytes(), self.len())
    }

    #[inline]
    fn len(&self) -> usize {
        self.extent.len()
    }

    #[inline]
    fn replace<'e>(
        &mut self,
        range: Range<usize>,
        new: impl Iterator<Item = &'e [u8]> + Clone,
        leaving: impl FnOnce(Chain<'_>),
    ) {
        self.extent.replace(&mut self.buffer, range, new, leaving);
    }

    #[inline]
    fn insert(&mut self, index: usize, element: &[u8]) {
        self.replace(index..index, iter::once(element), |_| ());
    }

    #[inline]
    fn push(&mut self, end: End, element: &[u8]) {
        self.insert(end.range(self.len(), 0).start, element);
    }

    fn split_off(&mut self, index: usize) -> Self {
        let mut upper = Self::empty(chain::EMPTY.len(), End::Back);
        self.replace(index..self.len(), iter::empty(), |moved| upper.replace(0..0, moved, |_| ()));
        self.buffer.release_spare();
        upper
    }
}

/// The elements of a range: part of a chunk, whole chunks, and part of another.
pub type Span<'a> = (Chain<'a>, vec_deque::Iter<'a, Chunk>, Chain<'a>);

/// No chunk is empty.
#[derive(Clone, Debug)]
pub struct Chunks {
    chunks: VecDeque<Chunk>,
    len: usize,
}

impl Chunks {
    pub(super) fn from_chain(bytes: &[u8], extent: Extent) -> Self {
        let chunk = (extent.len() > 0).then(|| Chunk { buffer: Padded::new(bytes, bytes.len(), End::Back), extent });
        Self { chunks: chunk.into_iter().collect(), len: extent.len() }
    }

    /// An estimate from a few chunks.
    pub(crate) fn footprint(&self) -> usize {
        let step = self.chunks.len() / 16 + 1;
        self.chunks.iter().step_by(step).map(|chunk| (size_of::<Chunk>() + chunk.buffer.bytes.capacity()) * step).sum()
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        compaction.stage(|compaction, at: usize| {
            let buffer = &mut self.chunks.get_mut(at)?.buffer;
            if buffer.start > buffer.bytes.len() / 16 && buffer.bytes.len() <= MAX_SWOLLEN_BYTES {
                buffer.bytes.drain(..std::mem::take(&mut buffer.start));
            }
            compaction.vec(&mut buffer.bytes);
            Some(at + 1)
        })?;
        compaction.once(|compaction| compaction.deque(&mut self.chunks))
    }

    /// The chain that holds the whole list, if one does.
    #[inline]
    pub(super) fn only_chain(&self) -> Option<(&[u8], Extent)> {
        self.chunks.front().filter(|_| self.chunks.len() == 1).map(|chunk| (chunk.buffer.bytes(), chunk.extent))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The chunk that holds `index`, and the index within it.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let (mut at, mut start) = (0, 0);
        if index <= self.len / 2 {
            while start + self.chunks[at].len() <= index {
                (at, start) = (at + 1, start + self.chunks[at].len());
            }
        } else {
            (at, start) = (self.chunks.len(), self.len);
            while start > index {
                (at, start) = (at - 1, start - self.chunks[at - 1].len());
            }
        }
        (at, index - start)
    }

    pub(super) fn get(&self, index: usize) -> Option<&[u8]> {
        let (at, offset) = (index < self.len).then(|| self.locate(index))?;
        self.chunks[at].chain().get(offset)
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span<'_> {
        if range.is_empty() {
            return Span::default();
        }
        let (first, start) = self.locate(range.start);
        let (mut last, mut end) = (first, start + range.len());
        if range.end == self.len {
            (last, end) = (self.chunks.len() - 1, self.chunks[self.chunks.len() - 1].len());
        }
        while end > self.chunks[last].len() {
            (last, end) = (last + 1, end - self.chunks[last].len());
        }
        let (head, tail) = (&self.chunks[first], &self.chunks[last]);
        if first == last {
            return (head.chain().range(start..end), Default::default(), Chain::default());
        }
        (head.chain().range(start..head.len()), self.chunks.range(first + 1..last), tail.chain().range(0..end))
    }

    /// The size of allocation that chunks fill, once the list is long.
    #[inline]
    fn allocation(&self, limit: NodeLimit) -> Option<usize> {
        let bytes = limit.bytes().filter(|_| self.chunks.len() >= LONG_LIST_CHUNKS)?;
        let is_very_long = self.chunks.len() >= VERY_LONG_LIST_CHUNKS;
        Some(if is_very_long { bytes.max(VERY_LONG_LIST_CHUNK_BYTES) } else { bytes })
    }

    #[inline]
    fn has_room(&self, at: usize, element: &[u8], limit: NodeLimit) -> bool {
        self.chunks.get(at).is_some_and(|chunk| match self.allocation(limit) {
            Some(bytes) => chunk.buffer.bytes().len() + element.len() + LINK_BYTES <= bytes,
            None => limit.node_admits(chunk.extent, element),
        })
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, element: &[u8], limit: NodeLimit) {
        let mut at = if end == End::Front { 0 } else { self.chunks.len().wrapping_sub(1) };
        if !self.has_room(at, element, limit) {
            if let Some(full) = self.chunks.get_mut(at) {
                full.buffer.release_spare();
            }
            let capacity = self.allocation(limit).filter(|&bytes| element.len() < bytes / 4);
            at = end.range(self.chunks.len(), 0).start;
            self.chunks.insert(at, Chunk::empty(capacity.unwrap_or(element.len() + 2 * LINK_BYTES), end));
        }
        self.chunks[at].push(end, element);
        self.len += 1;
    }

    /// Removes `count` elements, showing them to `leaving` a chunk at a time, from `end` inwards.
    #[inline]
    pub(super) fn pop(&mut self, end: End, mut count: usize, mut leaving: impl FnMut(Chain<'_>)) {
        self.len -= count;
        while count > 0 {
            let at = end.range(self.chunks.len(), 1).start;
            let chunk = &mut self.chunks[at];
            if count < chunk.len() {
                return chunk.replace(end.range(chunk.len(), count), iter::empty(), leaving);
            }
            count -= chunk.len();
            leaving(chunk.chain());
            self.chunks.remove(at);
            self.release_spare();
        }
    }

    fn release_spare(&mut self) {
        if self.chunks.len() < self.chunks.capacity() / 8 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }

    pub(super) fn set(&mut self, index: usize, element: &[u8], limit: NodeLimit) {
        let (at, offset) = self.locate(index);
        let chunk = &mut self.chunks[at];
        if limit.needs_own_node(element) && chunk.len() > 1 {
            chunk.replace(offset..offset + 1, iter::empty(), |_| ());
            return self.insert_alone(at, offset, element);
        }
        chunk.replace(offset..offset + 1, iter::once(element), |_| ());
        if chunk.len() > 1 && chunk.buffer.bytes().len() > MAX_SWOLLEN_BYTES {
            let upper = chunk.split_off(chunk.len() / 2);
            self.chunks.insert(at + 1, upper);
        } else if chunk.buffer.bytes().len() < chunk.buffer.bytes.capacity() / 2 {
            chunk.buffer.release_spare();
        }
    }

    /// Inserts `element` on the `side` of the one at `pivot`.
    pub(super) fn insert(&mut self, pivot: usize, side: End, element: &[u8], limit: NodeLimit) {
        let (at, pivot) = self.locate(pivot);
        self.len += 1;
        let (offset, neighbour) = if side == End::Front { (pivot, at.wrapping_sub(1)) } else { (pivot + 1, at + 1) };
        let at_edge = offset == 0 || offset == self.chunks[at].len();
        if self.has_room(at, element, limit) {
            self.chunks[at].insert(offset, element);
        } else if at_edge && self.has_room(neighbour, element, limit) {
            self.chunks[neighbour].push(side.opposite(), element);
        } else if at_edge || limit.needs_own_node(element) {
            self.insert_alone(at, offset, element);
        } else {
            // The element joins the part that does not hold the pivot.
            let upper = self.chunks[at].split_off(offset);
            self.chunks.insert(at + 1, upper);
            let (with_pivot, other) = if side == End::Front { (at + 1, at) } else { (at, at + 1) };
            self.chunks[other].push(side.opposite(), element);
            self.merge_around(with_pivot, limit);
        }
    }

    fn insert_alone(&mut self, mut at: usize, offset: usize, element: &[u8]) {
        if offset > 0 {
            if offset < self.chunks[at].len() {
                let upper = self.chunks[at].split_off(offset);
                self.chunks.insert(at + 1, upper);
            }
            at += 1;
        }
        self.chunks.insert(at, Chunk::of(iter::once(element)));
    }

    fn merge_around(&mut self, mut centre: usize, limit: NodeLimit) {
        centre -= usize::from(centre >= 2 && self.merge(centre - 2, limit));
        self.merge(centre + 1, limit);
        centre -= usize::from(centre >= 1 && self.merge(centre - 1, limit));
        self.merge(centre, limit);
    }

    /// Joins the chunk at `at` and the next, if they fit in one.
    fn merge(&mut self, at: usize, limit: NodeLimit) -> bool {
        let fits = self.chunks.get(at + 1).is_some_and(|upper| limit.holds(self.chunks[at].extent + upper.extent));
        if fits && let Some(upper) = self.chunks.remove(at + 1) {
            let lower = &mut self.chunks[at];
            lower.replace(lower.len()..lower.len(), upper.chain(), |_| ());
        }
        fits
    }

    /// Removes up to `most` copies of `element`, those nearest `end` first, and returns how many.
    pub(super) fn remove_equal(&mut self, end: End, most: usize, element: &[u8]) -> usize {
        let (mut removed, mut emptied) = (0, false);
        let mut chunks = self.chunks.iter_mut();
        while removed < most
            && let Some(chunk) = end.next(&mut chunks)
        {
            removed += chunk.extent.remove_equal(&mut chunk.buffer, end, most - removed, element);
            emptied |= chunk.len() == 0;
            if chunk.buffer.bytes().len() < chunk.buffer.bytes.capacity() * 2 / 3 {
                chunk.buffer.release_spare();
            }
        }
        if emptied {
            // Only the chunks that were searched are moved, however long the list is.
            let unsearched = chunks.len();
            let searched = end.range(self.chunks.len(), self.chunks.len() - unsearched);
            let kept: Vec<_> = self.chunks.drain(searched).filter(|chunk| chunk.len() > 0).collect();
            match end {
                End::Front => kept.into_iter().rev().for_each(|chunk| self.chunks.push_front(chunk)),
                End::Back => self.chunks.extend(kept),
            }
            self.release_spare();
        }
        self.len -= removed;
        removed
    }
}

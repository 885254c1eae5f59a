//! Extendible hashing: finds the segment of a place, and splits and merges segments one at a time.

use super::segment::{MAX_LEN, Segment};
use super::{Records, place};
use crate::memory::Compaction;

/// Leaves six bits of a place to choose the bucket. Only 640 keyed hashes with 26 bits in common could pass it.
const MAX_DEPTH: u8 = 26;

#[derive(Clone, Debug)]
pub(super) struct Directory {
    /// The segment for each value of a place's first `depth` bits.
    routes: Vec<u32>,
    pub segments: Vec<Segment>,
    pub len: usize,
    depth: u8,
    /// How many segments use all `depth` bits. With none, the routes can be halved.
    deepest: usize,
}

impl Directory {
    /// `segments` are equally deep, and in order.
    pub fn new(segments: Vec<Segment>) -> Self {
        let (count, depth) = (segments.len(), segments[0].depth);
        let len = segments.iter().map(Segment::len).sum();
        Self { routes: (0..count as u32).collect(), segments, len, depth, deepest: count }
    }

    #[inline]
    pub fn route(&self, place: u32) -> usize {
        self.routes[self.prefix(place)] as usize
    }

    #[inline]
    fn prefix(&self, place: u32) -> usize {
        (u64::from(place) >> (32 - self.depth)) as usize
    }

    pub fn split(&mut self, number: usize, records: &impl Records) {
        let (start, depth) = (self.segments[number].start, self.segments[number].depth + 1);
        assert!(depth <= MAX_DEPTH, "hashes collide beyond chance");
        if depth > self.depth {
            self.routes = self.routes.iter().flat_map(|&route| [route; 2]).collect();
            (self.depth, self.deepest) = (depth, 0);
        }
        self.deepest += 2 * usize::from(depth == self.depth);
        let middle = start | 1 << (32 - depth);
        let entries = self.segments[number].entries(records);
        let (low, high): (Vec<_>, Vec<_>) = entries.into_iter().partition(|&(hash, _)| place(hash) < middle);
        self.segments[number] = Segment::holding(start, depth, &low);
        self.segments.push(Segment::holding(middle, depth, &high));
        self.point_at(self.segments.len() - 1);
    }

    /// Merges the segment of `place` with its sibling for as long as both fit well in one.
    pub fn merge(&mut self, place: u32, records: &impl Records) {
        while self.depth > 0 {
            let number = self.route(place);
            let segment = &self.segments[number];
            let (depth, bit) = (segment.depth, 1 << (32 - segment.depth));
            let other = self.route(segment.start ^ bit);
            let sibling = &self.segments[other];
            if sibling.depth != depth || segment.len() + sibling.len() > MAX_LEN / 2 {
                return;
            }
            let entries = [segment.entries(records), sibling.entries(records)].concat();
            let merged = Segment::holding(segment.start & !bit, depth - 1, &entries);
            let (kept, freed) = (number.min(other), number.max(other));
            self.segments[kept] = merged;
            self.segments.swap_remove(freed);
            self.point_at(kept);
            if freed < self.segments.len() {
                self.point_at(freed);
            }
            self.deepest -= 2 * usize::from(depth == self.depth);
            if self.deepest == 0 {
                self.halve();
            }
        }
    }

    pub fn compact(&mut self, compaction: &mut Compaction) {
        compaction.vec(&mut self.routes);
        compaction.vec(&mut self.segments);
    }

    fn halve(&mut self) {
        self.routes = self.routes.iter().copied().step_by(2).collect();
        self.depth -= 1;
        self.deepest = self.segments.iter().filter(|segment| segment.depth == self.depth).count();
        self.segments.shrink_to(self.routes.len());
    }

    fn point_at(&mut self, number: usize) {
        let segment = &self.segments[number];
        let first = self.prefix(segment.start);
        self.routes[first..first + (1 << (self.depth - segment.depth))].fill(number as u32);
    }
}

//! A small open-addressing table that covers one range of places.

use super::{Records, place};
use crate::memory::{Compaction, prefetch};

pub(super) const CELLS: usize = 12;
/// Average entries per bucket at which a segment is full.
const FULL_LOAD: usize = 10;
/// Steps of about 1.4 keep tables dense, and each is a size class of the allocator.
const BUCKET_COUNTS: [usize; 13] = [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, MAX_BUCKETS];
pub(super) const MAX_BUCKETS: usize = 64;
pub(super) const MAX_LEN: usize = MAX_BUCKETS * FULL_LOAD;

/// One cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct Bucket {
    /// A byte of each entry's hash; zero for an empty cell.
    tags: [u8; CELLS],
    /// A bit for each cell whose entry's home is an earlier bucket.
    displaced: u16,
    /// How many entries found this bucket full and went on.
    overflow: u16,
    handles: [u32; CELLS],
}

impl Bucket {
    /// The cells whose tag is `tag`.
    #[inline(always)]
    fn matching(&self, tag: u8) -> Cells {
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        // SAFETY: SSE2 is part of every x86-64, and a bucket is longer and more aligned than the 16 bytes read.
        let mask = unsafe {
            use std::arch::x86_64::*;
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_load_si128(std::ptr::from_ref(self).cast()), _mm_set1_epi8(tag as i8)))
        };
        #[cfg(not(target_arch = "x86_64"))]
        let mask = self.tags.iter().rev().fold(0, |mask, &other| mask << 1 | i32::from(other == tag));
        Cells(mask as u16 & Cells::ALL)
    }

    #[inline]
    fn occupied(&self) -> Cells {
        Cells(!self.matching(0).0 & Cells::ALL)
    }
}

/// A set of cell numbers.
struct Cells(u16);

impl Cells {
    const ALL: u16 = (1 << CELLS) - 1;
}

impl Iterator for Cells {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let cell = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(cell)
    }
}

#[inline]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(1)
}

/// Holds the entries whose place shares its first `depth` bits with `start`.
#[derive(Clone, Debug, Default)]
pub(super) struct Segment {
    buckets: Box<[Bucket]>,
    pub start: u32,
    len: u16,
    pub depth: u8,
}

impl Segment {
    /// An empty segment with room for `capacity` entries, or as many as one can hold.
    pub fn new(start: u32, depth: u8, capacity: usize) -> Self {
        let count = BUCKET_COUNTS.into_iter().find(|count| count * FULL_LOAD >= capacity).unwrap_or(MAX_BUCKETS);
        Self { buckets: vec![Bucket::default(); count].into(), start, len: 0, depth }
    }

    /// A segment that holds `entries`, with enough room that the next few do not rehash it again.
    pub fn holding(start: u32, depth: u8, entries: &[(u64, u32)]) -> Self {
        let mut segment = Self::new(start, depth, entries.len() + entries.len().div_ceil(8));
        entries.iter().for_each(|&(hash, handle)| _ = segment.insert(hash, handle));
        segment
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() == self.buckets.len() * FULL_LOAD
    }

    /// A lone bucket is kept even when empty, so that a key that comes and goes allocates nothing.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.buckets.len() > 1 && self.len() * 4 <= self.buckets.len() * FULL_LOAD
    }

    pub fn compact(&mut self, compaction: &mut Compaction, records: &impl Records) {
        if self.buckets.len() > 1 && self.len() * 12 <= self.buckets.len() * FULL_LOAD * 7 {
            compaction.count_visits(self.len());
            *self = Self::holding(self.start, self.depth, &self.entries(records));
        } else {
            compaction.slice(&mut self.buckets);
        }
    }

    /// Buckets are in the order of places, which is what lets a scan survive resizing.
    #[inline(always)]
    fn home(&self, place: u32) -> usize {
        ((u64::from(place << self.depth) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.prefetch_bucket(self.home(place(hash)));
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, number: usize) {
        if let Some(bucket) = self.buckets.get(number) {
            prefetch(bucket);
        }
    }

    /// The first handle in the home bucket that may have this hash. If there is none and the bucket has overflowed,
    /// it starts loading the next one.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Option<u32> {
        let home = self.home(place(hash));
        let bucket = self.buckets.get(home)?;
        let cell = bucket.matching(tag(hash)).next();
        if cell.is_none() && bucket.overflow > 0 {
            prefetch(&self.buckets[self.after(home)]);
        }
        bucket.handles.get(cell?).copied()
    }

    /// Returns the entry's spot: its bucket times 16, plus its cell.
    #[inline(always)]
    pub fn find(&self, hash: u64, mut is_match: impl FnMut(u32) -> bool) -> Option<u16> {
        let mut at = self.home(place(hash));
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[at];
            for cell in bucket.matching(tag(hash)) {
                if is_match(bucket.handles[cell]) {
                    return Some((at * 16 + cell) as u16);
                }
            }
            if bucket.overflow == 0 {
                break;
            }
            at = self.after(at);
        }
        None
    }

    #[inline]
    pub fn handle(&self, spot: u16) -> u32 {
        self.buckets[usize::from(spot / 16)].handles[usize::from(spot % 16)]
    }

    #[inline]
    pub fn handle_mut(&mut self, spot: u16) -> &mut u32 {
        &mut self.buckets[usize::from(spot / 16)].handles[usize::from(spot % 16)]
    }

    /// The entry in a cell, if the cell exists and is in use.
    #[inline]
    pub fn occupant(&self, bucket: usize, cell: usize) -> Option<u32> {
        self.buckets.get(bucket).filter(|bucket| bucket.tags[cell] != 0).map(|bucket| bucket.handles[cell])
    }

    /// The segment must not be full.
    #[inline]
    pub fn insert(&mut self, hash: u64, handle: u32) -> u16 {
        let home = self.home(place(hash));
        let mut at = home;
        self.len += 1;
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(cell) = bucket.matching(0).next() {
                bucket.tags[cell] = tag(hash);
                bucket.handles[cell] = handle;
                bucket.displaced |= u16::from(at != home) << cell;
                return (at * 16 + cell) as u16;
            }
            bucket.overflow += 1;
            at = self.after(at);
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, spot: u16) {
        let (last, cell) = (usize::from(spot / 16), usize::from(spot % 16));
        let mut at = self.home(place(hash));
        while at != last {
            self.buckets[at].overflow -= 1;
            at = self.after(at);
        }
        self.buckets[last].tags[cell] = 0;
        self.buckets[last].displaced &= !(1 << cell);
        self.len -= 1;
    }

    pub fn handles(&self) -> impl Iterator<Item = u32> {
        self.buckets.iter().flat_map(|bucket| bucket.occupied().map(|cell| bucket.handles[cell]))
    }

    /// Every entry with its hash, for building other segments.
    pub fn entries(&self, records: &impl Records) -> Vec<(u64, u32)> {
        const AHEAD: usize = 16;
        let mut entries = Vec::with_capacity(self.len());
        self.handles().for_each(|handle| entries.push((0, handle)));
        entries.iter().take(AHEAD).for_each(|&(_, handle)| records.prefetch(handle));
        for at in 0..entries.len() {
            if let Some(&(_, later)) = entries.get(at + AHEAD) {
                records.prefetch(later);
            }
            entries[at].0 = records.hash(entries[at].1);
        }
        entries
    }

    /// Visits the entries whose home is the bucket of `from`, and returns the first place after that bucket.
    pub fn scan(&self, from: u32, records: &impl Records, visit: &mut impl FnMut(u32)) -> u64 {
        let (width, count) = (1u64 << (32 - self.depth), self.buckets.len());
        if self.len == 0 {
            return u64::from(self.start) + width;
        }
        let home = self.home(from);
        let mut at = home;
        let first = &self.buckets[home];
        Cells(first.occupied().0 & !first.displaced).for_each(|cell| visit(first.handles[cell]));
        while self.buckets[at].overflow > 0 && self.after(at) != home {
            at = self.after(at);
            let bucket = &self.buckets[at];
            let guests = Cells(bucket.displaced).map(|cell| bucket.handles[cell]);
            guests.filter(|&handle| self.home(place(records.hash(handle))) == home).for_each(&mut *visit);
        }
        u64::from(self.start) + ((home as u64 + 1) * width).div_ceil(count as u64)
    }
}

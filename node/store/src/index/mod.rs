//! The hash table behind the keyspace and big collections. It maps a hash to 32-bit handles, in 5.3 bytes a cell.
//!
//! The top 32 bits of a hash are its *place*. A directory sends each range of places to a segment of at most 640
//! entries, so growing or shrinking rehashes at most that many at a time. Segments, and the buckets in them, are in
//! the order of places whatever their sizes. A scan's cursor is a place: all entries before it have been visited, and
//! no resizing changes that.

mod directory;
mod segment;

use directory::Directory;
use rand::Rng;
use segment::{CELLS, MAX_BUCKETS, MAX_LEN, Segment};

use crate::memory::{Compaction, Progress, prefetch};

/// What the handles point at. The index stores no hashes, so it asks for them when it resizes.
pub trait Records {
    fn hash(&self, handle: u32) -> u64;
    fn prefetch(&self, handle: u32);
}

/// Where an entry is, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    segment: u32,
    spot: u16,
}

#[derive(Clone, Debug)]
pub struct Index(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Single(Segment),
    Split(Box<Directory>),
}

#[inline]
fn place(hash: u64) -> u32 {
    (hash >> 32) as u32
}

impl Default for Index {
    fn default() -> Self {
        Self(Shape::Single(Segment::default()))
    }
}

impl Index {
    /// An index that is unlikely to rehash before it holds `capacity` entries.
    pub fn with_capacity(capacity: usize) -> Self {
        if capacity <= MAX_LEN {
            return Self(Shape::Single(Segment::new(0, 0, capacity)));
        }
        // Chance gives some segments a tenth more than their share.
        let roomy = capacity + capacity / 10;
        let count = roomy.div_ceil(MAX_LEN).next_power_of_two();
        let depth = count.ilog2() as u8;
        let segments = (0..count as u32).map(|number| Segment::new(number << (32 - depth), depth, roomy / count));
        Self(Shape::Split(Box::new(Directory::new(segments.collect()))))
    }

    /// Rehashes every entry at once, into an index [with](Self::with_capacity) this capacity.
    pub fn reserve(&mut self, capacity: usize, records: &impl Records) {
        let old = std::mem::replace(self, Self::with_capacity(capacity));
        for segment in old.segments() {
            segment.entries(records).into_iter().for_each(|(hash, handle)| _ = self.insert(hash, handle, records));
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Shape::Single(segment) => segment.len(),
            Shape::Split(directory) => directory.len,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many bytes it owns, in constant time.
    pub fn footprint(&self) -> usize {
        match &self.0 {
            Shape::Single(segment) => segment.bucket_count() * 64,
            Shape::Split(directory) => directory.len * 8,
        }
    }

    /// Starts loading what [`Index::prefetch`] will read, which in a very large index is not in the cache either.
    #[inline]
    pub fn prefetch_segment(&self, hash: u64) {
        prefetch(self.locate(place(hash)).1);
    }

    /// Starts loading the bucket that [`Index::find`] will read.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.locate(place(hash)).1.prefetch(hash);
    }

    /// Most likely the handle that [`Index::find`] will settle on, from one bucket and with no look at any record.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Option<u32> {
        self.locate(place(hash)).1.guess(hash)
    }

    /// Offers `is_match` each handle that may have this hash.
    #[inline(always)]
    pub fn find(&self, hash: u64, is_match: impl FnMut(u32) -> bool) -> Option<Position> {
        let (number, segment) = self.locate(place(hash));
        segment.find(hash, is_match).map(|spot| Position { segment: number as u32, spot })
    }

    #[inline]
    pub fn handle(&self, position: Position) -> u32 {
        self.segments()[position.segment as usize].handle(position.spot)
    }

    /// Notes that a record has moved.
    #[inline]
    pub fn replace(&mut self, position: Position, handle: u32) {
        *self.segment_mut(position.segment as usize).handle_mut(position.spot) = handle;
    }

    /// Adds an entry that is not there yet. `records` is not asked about the new handle.
    #[inline]
    pub fn insert(&mut self, hash: u64, handle: u32, records: &impl Records) -> Position {
        loop {
            let (number, segment) = self.locate(place(hash));
            if segment.is_full() {
                self.grow(number, records);
                continue;
            }
            if let Shape::Split(directory) = &mut self.0 {
                directory.len += 1;
            }
            return Position { segment: number as u32, spot: self.segment_mut(number).insert(hash, handle) };
        }
    }

    /// `records` is not asked about the removed handle.
    #[inline]
    pub fn remove(&mut self, hash: u64, position: Position, records: &impl Records) {
        if let Shape::Split(directory) = &mut self.0 {
            directory.len -= 1;
        }
        let segment = self.segment_mut(position.segment as usize);
        segment.remove(hash, position.spot);
        if segment.is_sparse() || (segment.len() == 0 && segment.depth > 0) {
            self.shrink(place(hash), records);
        }
    }

    /// Visits about ten entries and returns the next cursor; a scan starts and ends at 0. An entry that is there
    /// for the whole scan is visited at least once, and exactly once unless the index was resized.
    pub fn scan(&self, cursor: u64, records: &impl Records, mut visit: impl FnMut(u32)) -> u64 {
        let from = cursor as u32;
        self.locate(from).1.scan(from, records, &mut visit) % (1 << 32)
    }

    /// An entry chosen uniformly.
    pub fn random(&self, rng: &mut impl Rng) -> Option<u32> {
        let draws = std::iter::repeat_with(|| self.draw::<4>(rng));
        draws.take_while(|_| !self.is_empty()).flatten().flatten().next()
    }

    /// What is in `N` cells chosen uniformly, whose cache misses overlap.
    #[inline]
    pub fn draw<const N: usize>(&self, rng: &mut impl Rng) -> [Option<u32>; N] {
        let segments = self.segments();
        let buckets = if let [only] = segments { only.bucket_count() } else { MAX_BUCKETS };
        let mut below = |bound: usize| ((u64::from(rng.next_u32()) * bound as u64) >> 32) as usize;
        let cells: [_; N] = std::array::from_fn(|_| {
            let (segment, cell) = (&segments[below(segments.len())], below(buckets * CELLS));
            segment.prefetch_bucket(cell / CELLS);
            (segment, cell)
        });
        cells.map(|(segment, cell)| segment.occupant(cell / CELLS, cell % CELLS))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.segments().iter().flat_map(Segment::handles)
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction, records: &impl Records) -> Progress {
        let segments = match &mut self.0 {
            Shape::Single(segment) => std::slice::from_mut(segment),
            Shape::Split(directory) => &mut directory.segments,
        };
        compaction.each(segments, |compaction, segment| segment.compact(compaction, records))?;
        compaction.once(|compaction| {
            self.0 = match std::mem::take(self).0 {
                Shape::Split(mut directory) => {
                    directory.compact(compaction);
                    Shape::Split(compaction.boxed(directory))
                }
                single => single,
            };
        })
    }

    #[inline(always)]
    fn locate(&self, place: u32) -> (usize, &Segment) {
        match &self.0 {
            Shape::Single(segment) => (0, segment),
            Shape::Split(directory) => {
                let number = directory.route(place);
                (number, &directory.segments[number])
            }
        }
    }

    #[inline]
    fn segments(&self) -> &[Segment] {
        match &self.0 {
            Shape::Single(segment) => std::slice::from_ref(segment),
            Shape::Split(directory) => &directory.segments,
        }
    }

    #[inline]
    fn segment_mut(&mut self, number: usize) -> &mut Segment {
        match &mut self.0 {
            Shape::Single(segment) => segment,
            Shape::Split(directory) => &mut directory.segments[number],
        }
    }

    #[cold]
    fn grow(&mut self, number: usize, records: &impl Records) {
        let segment = self.segment_mut(number);
        if segment.len() < MAX_LEN {
            let mut larger = Segment::new(segment.start, segment.depth, segment.len() + 1);
            segment.entries(records).into_iter().for_each(|(hash, handle)| _ = larger.insert(hash, handle));
            *segment = larger;
            return;
        }
        if let Shape::Single(only) = &mut self.0 {
            self.0 = Shape::Split(Box::new(Directory::new(vec![std::mem::take(only)])));
        }
        if let Shape::Split(directory) = &mut self.0 {
            directory.split(number, records);
        }
    }

    #[cold]
    fn shrink(&mut self, place: u32, records: &impl Records) {
        if let Shape::Split(directory) = &mut self.0 {
            directory.merge(place, records);
            if let [only] = &mut directory.segments[..] {
                self.0 = Shape::Single(std::mem::take(only));
            }
        }
        let segment = self.segment_mut(self.locate(place).0);
        if segment.is_sparse() {
            *segment = Segment::holding(segment.start, segment.depth, &segment.entries(records));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Each handle is its own record.
    struct Numbers;

    impl Records for Numbers {
        fn hash(&self, handle: u32) -> u64 {
            siphasher::sip::SipHasher13::new().hash(&handle.to_le_bytes())
        }

        fn prefetch(&self, _: u32) {}
    }

    fn find(index: &Index, number: u32) -> Option<Position> {
        index.find(Numbers.hash(number), |handle| handle == number)
    }

    fn set(index: &mut Index, number: u32, present: bool) {
        match (find(index, number), present) {
            (None, true) => _ = index.insert(Numbers.hash(number), number, &Numbers),
            (Some(position), false) => index.remove(Numbers.hash(number), position, &Numbers),
            _ => {}
        }
    }

    #[test]
    fn agrees_with_a_set_while_growing_and_shrinking() {
        let (mut index, mut model, mut rng) = (Index::with_capacity(900), HashSet::new(), StdRng::seed_from_u64(1));
        for share in [0.9, 0.1, 0.6, 0.01, 0.0] {
            for _ in 0..30_000 {
                let (number, present) = (rng.random_range(0..6000), rng.random_bool(share));
                assert_eq!(find(&index, number).map(|at| index.handle(at)), model.get(&number).copied());
                set(&mut index, number, present);
                _ = if present { model.insert(number) } else { model.remove(&number) };
            }
            let (mut scanned, mut cursor) = (Vec::new(), 0);
            while (cursor = index.scan(cursor, &Numbers, |handle| scanned.push(handle)), cursor != 0).1 {}
            assert_eq!((index.len(), scanned.len()), (model.len(), model.len()));
            assert_eq!(scanned.into_iter().collect::<HashSet<_>>(), model);
            assert_eq!(index.iter().collect::<HashSet<_>>(), model);
        }
        assert!(index.footprint() <= 64 && matches!(index.0, Shape::Single(_)));
    }

    #[test]
    fn a_scan_sees_every_lasting_entry_through_resizing() {
        let mut index = Index::default();
        (0..300).for_each(|number| set(&mut index, number, true));
        let (mut seen, mut cursor) = (HashSet::new(), 0);
        for step in 0.. {
            cursor = index.scan(cursor, &Numbers, |handle| _ = seen.insert(handle));
            if cursor == 0 {
                break;
            }
            if step % 3 == 0 {
                (300..3000).for_each(|number| set(&mut index, number, step % 6 == 0));
            }
        }
        assert!((0..300).all(|number| seen.contains(&number)));
    }

    #[test]
    fn random_entries_are_uniform() {
        let (mut index, mut rng, mut counts) = (Index::default(), StdRng::seed_from_u64(1), [0; 1000]);
        (0..1000).for_each(|number| set(&mut index, number, true));
        (0..100_000).for_each(|_| counts[index.random(&mut rng).unwrap() as usize] += 1);
        assert!(counts.iter().all(|count| (55..150).contains(count)));
    }
}

//! The big form of hashes and sets, and the member lookup of big sorted sets: an index over an arena of records.
//!
//! A record is the key's length, the value's length (unless the table is a set's), the key and the value.
//! A field with a deadline has [`TIMED`] and the deadline in front of that, so other records pay nothing for them.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::arena::{self, Arena, Moves};
use super::rows::Row;
use super::timed_table::Stamp;
use super::{Member, Operand};
use crate::hash::hash_bytes;
use crate::memory::{Compaction, Progress};
use crate::{Index, Kind, Position, UnixMillis, varint};

/// How many lookups wait for memory together.
pub(super) const BATCH: usize = 16;
/// A length of zero in two bytes, as no length is ever written.
const TIMED: [u8; 2] = [0x80, 0];
const TIMED_PREFIX: usize = TIMED.len() + Stamp::BYTES;

#[derive(Clone, Debug)]
pub struct Table {
    index: Index,
    arena: Arena,
    layout: Layout,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    has_values: bool,
    /// Gives each table an order of its own, so that filling one from a scan of another does not cluster.
    salt: u32,
}

impl Layout {
    #[inline]
    fn hash(self, key: &[u8]) -> u64 {
        let mixed = (hash_bytes(key) ^ u64::from(self.salt)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 32
    }

    #[inline]
    fn size(self, key: &[u8], value: &[u8]) -> usize {
        varint::size(key.len() as u64)
            + key.len()
            + if self.has_values { varint::size(value.len() as u64) + value.len() } else { 0 }
    }

    #[inline]
    fn write(self, mut room: &mut [u8], key: &[u8], value: &[u8]) {
        room = varint::write(room, key.len() as u64);
        if self.has_values {
            room = varint::write(room, value.len() as u64);
        }
        let (key_room, value_room) = room.split_at_mut(key.len());
        key_room.copy_from_slice(key);
        value_room.copy_from_slice(value);
    }

    #[inline]
    fn read(self, mut record: &[u8]) -> Row<'_> {
        if record[0] == TIMED[0] && record[1] == TIMED[1] {
            record = &record[TIMED_PREFIX..];
        }
        let key_len = varint::read(&mut record) as usize;
        let value_len = if self.has_values { varint::read(&mut record) as usize } else { 0 };
        record[..key_len + value_len].split_at(key_len)
    }
}

/// Reads records by handle.
#[derive(Clone, Copy, Debug)]
pub struct Records<'a> {
    arena: &'a Arena,
    layout: Layout,
}

impl<'a> Records<'a> {
    #[inline]
    pub fn row(self, handle: u32) -> Row<'a> {
        self.layout.read(self.arena.get(handle))
    }

    #[inline]
    pub fn deadline(self, handle: u32) -> Option<UnixMillis> {
        deadline(self.arena.get(handle))
    }

    #[inline]
    pub fn prefetch(self, handle: u32) {
        self.arena.prefetch(handle);
    }

    /// The hashes of a batch of records, whose places in `index` start loading.
    #[inline]
    fn hash_and_prefetch(self, handles: impl Iterator<Item = u32>, index: &Index) -> [u64; BATCH] {
        let mut hashes = [0; BATCH];
        for (hash, handle) in hashes.iter_mut().zip(handles) {
            *hash = self.layout.hash(self.row(handle).0);
            index.prefetch(*hash);
        }
        hashes
    }
}

impl crate::Records for Records<'_> {
    #[inline]
    fn hash(&self, handle: u32) -> u64 {
        self.layout.hash(self.row(handle).0)
    }

    #[inline]
    fn prefetch(&self, handle: u32) {
        Records::prefetch(*self, handle);
    }
}

/// The result of a search, good until the table next changes.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    hash: u64,
    found: Option<(Position, u32)>,
}

impl Lookup {
    #[inline]
    pub fn handle(self) -> Option<u32> {
        self.found.map(|(_, handle)| handle)
    }
}

/// Records that get their index all at once, which is much faster than growing one.
pub struct Unindexed {
    arena: Arena,
    layout: Layout,
    handles: Vec<u32>,
}

impl Unindexed {
    pub fn new(kind: Kind) -> Self {
        // A sorted set's records cost far more to move, so most of that is left to compaction in the background.
        let arena = Arena::new(if kind == Kind::SortedSet { 400 } else { 20 });
        Self { arena, layout: Layout { has_values: kind != Kind::Set, salt: rand::random() }, handles: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> u32 {
        let (handle, room) = self.arena.allocate(self.layout.size(key, value));
        self.layout.write(room, key, value);
        self.handles.push(handle);
        handle
    }

    /// `None` if a key came twice.
    pub fn index(self) -> Option<Table> {
        let records = Records { arena: &self.arena, layout: self.layout };
        let mut index = Index::with_capacity(self.handles.len());
        for handles in self.handles.chunks(BATCH) {
            for (&handle, hash) in handles.iter().zip(records.hash_and_prefetch(handles.iter().copied(), &index)) {
                if index.find(hash, |other| records.row(other).0 == records.row(handle).0).is_some() {
                    return None;
                }
                index.insert(hash, handle, &records);
            }
        }
        Some(Table { index, arena: self.arena, layout: self.layout })
    }
}

impl Table {
    /// From rows whose keys differ. `added` hears of each one's handle and value.
    pub(super) fn from_distinct<'a>(
        kind: Kind,
        rows: impl Iterator<Item = Row<'a>>,
        mut added: impl FnMut(u32, &[u8]),
    ) -> Self {
        let mut records = Unindexed::new(kind);
        rows.for_each(|(key, value)| added(records.push(key, value), value));
        records.index().expect("the rows come from one collection")
    }

    pub(crate) fn footprint(&self) -> usize {
        self.index.footprint() + self.arena.footprint()
    }

    /// At least the bytes of all keys and values.
    pub(super) fn record_bytes(&self) -> usize {
        self.arena.used_bytes()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub(super) fn records(&self) -> Records<'_> {
        Records { arena: &self.arena, layout: self.layout }
    }

    #[inline]
    pub(super) fn lookup(&self, key: &[u8]) -> Lookup {
        self.lookup_hashed(self.layout.hash(key), key)
    }

    #[inline]
    pub(super) fn lookup_hashed(&self, hash: u64, key: &[u8]) -> Lookup {
        let position = self.index.find(hash, |handle| self.records().row(handle).0 == key);
        Lookup { hash, found: position.map(|position| (position, self.index.handle(position))) }
    }

    #[inline]
    pub(super) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.lookup(key).handle().map(|handle| self.records().row(handle).1)
    }

    /// Looks up a batch of members, and shows `found` the index and the value of each that is here.
    ///
    /// Each pass does one thing, so that its waits for memory overlap and its branches can be predicted.
    pub(super) fn find_all<T>(&self, batch: &[(Member<'_>, T)], mut found: impl FnMut(usize, &[u8])) {
        let mut hashes = [0; Operand::BATCH];
        for (hash, (member, _)) in hashes.iter_mut().zip(batch) {
            *hash = member.with_text(|key| self.prefetch_bucket(key));
        }
        let (mut candidates, mut count) = ([(0, 0); Operand::BATCH], 0);
        for (at, &hash) in hashes[..batch.len()].iter().enumerate() {
            if let Some(position) = self.index.find(hash, |_| true) {
                let handle = self.index.handle(position);
                self.records().prefetch(handle);
                (candidates[count], count) = ((at as u32, handle), count + 1);
            }
        }
        for (at, handle) in candidates[..count].iter().map(|&(at, handle)| (at as usize, handle)) {
            batch[at].0.with_text(|key| match self.records().row(handle) {
                (candidate, value) if candidate == key => found(at, value),
                _ => _ = self.lookup_hashed(hashes[at], key).handle().map(|it| found(at, self.records().row(it).1)),
            });
        }
    }

    /// Starts loading the index's bucket for `key`, and returns its hash.
    #[inline]
    pub(super) fn prefetch_bucket(&self, key: &[u8]) -> u64 {
        let hash = self.layout.hash(key);
        self.index.prefetch(hash);
        self.arena.prefetch_page_table();
        hash
    }

    /// Starts loading the record that probably has this hash.
    #[inline]
    pub(super) fn prefetch_record(&self, hash: u64) {
        if let Some(handle) = self.index.guess(hash) {
            self.records().prefetch(handle);
        }
    }

    /// Stores `key`, which `lookup` searched for, and returns its handle. Follow an overwrite with `pack`.
    #[inline]
    pub(super) fn put(&mut self, lookup: Lookup, key: &[u8], value: &[u8]) -> u32 {
        self.put_until(lookup, key, value, None)
    }

    /// As `put`, with a deadline or none.
    #[inline(always)]
    pub(super) fn put_until(&mut self, lookup: Lookup, key: &[u8], value: &[u8], deadline: Option<UnixMillis>) -> u32 {
        let (layout, prefix_len) = (self.layout, if deadline.is_some() { TIMED_PREFIX } else { 0 });
        let size = prefix_len + layout.size(key, value);
        let write = |room: &mut [u8]| {
            if deadline.is_some() {
                room[..TIMED.len()].copy_from_slice(&TIMED);
                room[TIMED.len()..TIMED_PREFIX].copy_from_slice(&Stamp::encode(deadline));
            }
            layout.write(&mut room[prefix_len..], key, value);
        };
        if let Some(handle) = lookup.handle()
            && let Some(room) = self.arena.reuse(handle, size)
        {
            write(room);
            return handle;
        }
        let (handle, room) = self.arena.allocate(size);
        write(room);
        match lookup.found {
            Some((position, old)) => {
                self.index.replace(position, handle);
                self.arena.free(old);
            }
            None => _ = self.index.insert(lookup.hash, handle, &Records { arena: &self.arena, layout: self.layout }),
        }
        handle
    }

    /// Removes what `lookup` found, if anything. Follow it with `pack`.
    #[inline]
    pub(super) fn remove(&mut self, lookup: Lookup) -> bool {
        let Some((position, handle)) = lookup.found else { return false };
        self.index.remove(lookup.hash, position, &Records { arena: &self.arena, layout: self.layout });
        self.arena.free(handle);
        true
    }

    /// Removes records by handle. Follow it with `pack`.
    pub(super) fn remove_handles(&mut self, handles: impl Iterator<Item = u32> + Clone) {
        handles.clone().for_each(|handle| self.records().prefetch(handle));
        let mut handles = handles.peekable();
        while handles.peek().is_some() {
            let hashes = self.records().hash_and_prefetch(handles.clone(), &self.index);
            for (hash, handle) in hashes.into_iter().zip(&mut handles) {
                let position = self.index.find(hash, |candidate| candidate == handle);
                self.remove(Lookup { hash, found: position.map(|position| (position, handle)) });
            }
        }
    }

    /// Returns the memory that removals have left sparse. `moved` hears of up to [`BATCH`] old and new handles.
    #[inline]
    pub(super) fn pack(&mut self, mut moved: impl FnMut(Records<'_>, &Moves)) {
        let Self { index, arena, layout } = self;
        arena.pack(|arena, moves| reindex(index, Records { arena, layout: *layout }, moves, &mut moved));
    }

    /// `moved` is as for `pack`.
    pub(crate) fn compact(
        &mut self,
        compaction: &mut Compaction,
        mut moved: impl FnMut(Records<'_>, &Moves),
    ) -> Progress {
        let Self { index, arena, layout } = self;
        arena.compact(compaction, |arena, moves| {
            reindex(index, Records { arena, layout: *layout }, moves, &mut moved)
        })?;
        index.compact(compaction, &Records { arena, layout: *layout })
    }

    pub(super) fn iter(&self) -> Iter<'_> {
        Iter { records: self.arena.iter(), layout: self.layout }
    }

    /// The deadline of each row, in the order of `iter`.
    pub(super) fn deadlines(&self) -> impl Iterator<Item = Option<UnixMillis>> {
        self.arena.iter().map(deadline)
    }

    pub(super) fn random(&self, rng: &mut impl Rng) -> u32 {
        self.index.random(rng).expect("a stored collection is not empty")
    }

    /// Records chosen uniformly and without end. They are fetched a batch at a time.
    pub(super) fn randoms(&self, rng: &mut impl Rng) -> impl Iterator<Item = u32> {
        let mut rng = SmallRng::from_rng(rng);
        let batch = move || {
            let handles = self.index.draw::<{ 4 * BATCH }>(&mut rng);
            handles.iter().flatten().for_each(|&handle| self.records().prefetch(handle));
            handles
        };
        std::iter::repeat_with(batch).flatten().flatten()
    }

    /// Changes the deadline of a record that has one, where it is.
    pub(super) fn move_deadline(&mut self, handle: u32, deadline: UnixMillis) {
        self.arena.get_mut(handle)[TIMED.len()..TIMED_PREFIX].copy_from_slice(&Stamp::encode(Some(deadline)));
    }

    /// Takes one step of a scan, and returns the next cursor.
    pub(super) fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Row<'a>)) -> u64 {
        let records = self.records();
        self.index.scan(cursor, &records, |handle| visit(records.row(handle)))
    }
}

fn reindex(index: &mut Index, records: Records<'_>, moves: &Moves, moved: &mut impl FnMut(Records<'_>, &Moves)) {
    for moves in moves.chunks(BATCH) {
        let hashes = records.hash_and_prefetch(moves.iter().map(|&(old, _)| old), index);
        for (&(old, new), hash) in moves.iter().zip(hashes) {
            let position = index.find(hash, |handle| handle == old);
            index.replace(position.expect("every record is indexed"), new);
        }
        moved(records, moves);
    }
}

#[derive(Clone, Debug)]
pub struct Iter<'a> {
    records: arena::Iter<'a>,
    layout: Layout,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Row<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Row<'a>> {
        self.records.next().map(|record| self.layout.read(record))
    }
}

#[inline]
fn deadline(record: &[u8]) -> Option<UnixMillis> {
    Stamp::decode(*record.strip_prefix(&TIMED)?.first_chunk()?)
}

//! One database: an index per hash slot over entries in a slab.

mod discarded;
mod edit;
mod field_deadlines;
mod lookahead;
mod sample;
mod scan;
mod snapshot;
#[cfg(test)]
mod tests;
mod upkeep;

use std::sync::Arc;

pub use discarded::Discarded;
pub use edit::EntryMut;
pub use lookahead::Guess;
use slotwise_proto::slot::{SLOT_COUNT, Slot};
pub use snapshot::SnapshotChunk;

use crate::entry::{ACCESS, Header, KIND};
use crate::hash::hash_bytes;
use crate::memory::prefetch;
use crate::objects::Objects;
use crate::slab::Slab;
use crate::{Access, Entry, Index, Key, Kind, Limits, Object, OwnedValue, Position, Records, UnixMillis, Value};

/// Keys are also counted per group of tables, so that a scan or a random pick can skip most of them.
const GROUP: usize = 128;

/// A database. It owns all its memory, so it can be filled or freed on another thread.
///
/// It stores deadlines but hides nothing: whether a key has expired is for the caller to say.
pub struct Db {
    /// One for each slot, or one for all.
    tables: Box<[Table]>,
    group_lens: Box<[usize]>,
    cells: Cells,
    len: usize,
    deadline_count: usize,
    deadline_sum: i128,
    /// By kind, for those that are counted.
    kind_counts: [usize; KIND.max() + 1],
    field_deadlines: field_deadlines::Bounds,
    /// Dropped objects that would take too long to free here.
    garbage: Vec<Arc<Object>>,
    walk: snapshot::Walk,
    upkeep: upkeep::Cursors,
}

#[derive(Clone, Default)]
#[repr(align(32))]
struct Table {
    index: Index,
    /// The mark of entries that no snapshot is waiting for.
    mark: bool,
}

/// What the indexes point at.
#[derive(Default)]
struct Cells {
    slab: Slab,
    objects: Objects,
}

impl Cells {
    #[inline(always)]
    fn key(&self, handle: u32) -> &[u8] {
        let cell = self.slab.cell(handle);
        Header::read(cell).key(cell, |id| self.objects.get(id))
    }

    #[inline(always)]
    fn entry(&self, handle: u32) -> Entry<'_> {
        Entry::decode(self.slab.cell(handle), |id| self.objects.get(id))
    }
}

impl Records for Cells {
    #[inline]
    fn hash(&self, handle: u32) -> u64 {
        hash_bytes(self.key(handle))
    }

    #[inline(always)]
    fn prefetch(&self, handle: u32) {
        let cell = self.slab.cell(handle);
        prefetch(&cell[0]);
        prefetch(&cell[cell.len().min(64) - 1]);
    }
}

/// Where a key is, until its database next changes.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    position: Position,
    handle: u32,
}

impl Db {
    /// A database that is kept, scanned and moved as one piece.
    pub fn whole() -> Self {
        Self::with_tables(1)
    }

    /// A database with a table for each hash slot.
    pub fn sharded() -> Self {
        Self::with_tables(SLOT_COUNT)
    }

    /// An empty database that is whole or sharded as this one is.
    pub fn empty_like(&self) -> Self {
        Self::with_tables(self.tables.len())
    }

    fn with_tables(count: usize) -> Self {
        Self {
            tables: vec![Table::default(); count].into(),
            group_lens: vec![0; count.div_ceil(GROUP)].into(),
            cells: Cells::default(),
            len: 0,
            deadline_count: 0,
            deadline_sum: 0,
            kind_counts: Default::default(),
            field_deadlines: Default::default(),
            garbage: Vec::new(),
            walk: snapshot::Walk::default(),
            upkeep: upkeep::Cursors::default(),
        }
    }

    /// Makes room for `keys` in the table of `slot`, so that loading them rehashes nothing. It rehashes the keys that are
    /// there, so it does nothing unless those are few by comparison.
    pub fn reserve(&mut self, slot: Slot, keys: usize) {
        let index = &mut self.tables[self.table_of(slot)].index;
        if index.len() < keys / 2 {
            index.reserve(keys, &self.cells);
        }
    }

    pub fn is_sharded(&self) -> bool {
        self.tables.len() > 1
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many keys have a deadline.
    pub fn deadline_count(&self) -> usize {
        self.deadline_count
    }

    /// How many hashes have a field with a deadline.
    #[inline]
    pub fn timed_hash_count(&self) -> usize {
        self.kind_counts[Kind::TimedHash as usize]
    }

    pub fn extended_stream_count(&self) -> usize {
        self.kind_counts[Kind::ExtendedStream as usize]
    }

    pub fn mean_deadline(&self) -> Option<UnixMillis> {
        self.deadline_sum.checked_div(self.deadline_count as i128).map(|mean| mean as UnixMillis)
    }

    /// Bytes of entries, which are not on the heap.
    pub fn slab_bytes(&self) -> usize {
        self.cells.slab.live_bytes()
    }

    /// Whether the database is close to its limit of 64 GiB of entries, and should take no more.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.cells.slab.is_nearly_full()
    }

    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<Found> {
        let mut handle = 0;
        let position = self.index(key.slot).find(
            key.hash,
            #[inline(always)]
            |candidate| {
                handle = candidate;
                is_same_key(self.cells.key(candidate), key.bytes)
            },
        )?;
        Some(Found { position, handle })
    }

    #[inline(always)]
    pub fn read(&self, found: Found) -> Entry<'_> {
        self.cells.entry(found.handle)
    }

    #[inline]
    pub fn get(&self, key: Key<'_>) -> Option<Entry<'_>> {
        self.find(key).map(|found| self.read(found))
    }

    #[inline(always)]
    pub fn deadline(&self, found: Found) -> Option<UnixMillis> {
        let cell = self.cells.slab.cell(found.handle);
        Header::read(cell).deadline(cell)
    }

    /// Records a use of the key, and gives its value.
    #[inline(always)]
    pub fn touch(&mut self, found: Found, update: impl FnOnce(Access) -> Access) -> Value<'_> {
        let cell = self.cells.slab.cell_mut(found.handle);
        let header = Header::read(cell);
        header.with(ACCESS, update(header.access()) as usize).write(cell);
        header.value(cell, |id| self.cells.objects.get(id))
    }

    /// The value, for another key. An object is shared, and copied only when one of the two is changed.
    pub fn share(&self, found: Found) -> OwnedValue {
        let cell = self.cells.slab.cell(found.handle);
        let header = Header::read(cell);
        match header.value_object(cell) {
            Some(id) => OwnedValue { kind: header.kind(), object: Arc::clone(self.cells.objects.get(id)) },
            None => OwnedValue::new(header.kind(), Object::Bytes(cell[header.value_range()].to_vec())),
        }
    }

    /// Opens a key for changing. `found` is what [`Db::find`] just said of it; `access` gives its new use record, from the old one if it exists.
    #[inline(always)]
    pub fn edit<'a>(
        &'a mut self,
        key: Key<'a>,
        found: Option<Found>,
        limits: &'a Limits,
        access: impl FnOnce(Option<Access>) -> Access,
    ) -> EntryMut<'a> {
        EntryMut::new(self, key, found, limits, access)
    }

    /// Objects to drop on another thread.
    pub fn take_garbage(&mut self) -> Vec<Arc<Object>> {
        std::mem::take(&mut self.garbage)
    }

    #[inline]
    fn table_of(&self, slot: Slot) -> usize {
        usize::from(slot) & (self.tables.len() - 1)
    }

    #[inline]
    fn index(&self, slot: Slot) -> &Index {
        &self.tables[self.table_of(slot)].index
    }
}

/// `a == b`, without a library call for the lengths that most keys have.
#[inline(always)]
fn is_same_key(a: &[u8], b: &[u8]) -> bool {
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        len if len != b.len() => false,
        8..=16 => ends_match::<8>(a, b),
        17..=32 => ends_match::<16>(a, b),
        _ => a == b,
    }
}

//! A point-in-time image of a database, taken while it keeps changing.
//!
//! Starting a snapshot flips the mark of every table, so each entry then differs from its table. An entry is copied
//! out and takes its table's mark either when the walk reaches it or just before it is changed or deleted, whichever
//! comes first. New entries are born with the table's mark. So every entry that existed at the start is copied exactly
//! once, as it was. An object is shared rather than copied; changing a shared object copies it.

use std::sync::Arc;

use slotwise_proto::slot::{Slot, SlotSet};

use super::Db;
use crate::entry::{Header, MARK, OBJECT_ID_BYTES};
use crate::memory::Passing;
use crate::{Entry, Key, Object, Records};

#[derive(Default)]
pub(super) struct Walk {
    /// The table, and the cursor of its index, from which entries may still be waiting.
    next: Option<(usize, u64)>,
    /// The tables to walk, if not all.
    slots: Option<SlotSet>,
    copied: SnapshotChunk,
}

impl Walk {
    fn covers(&self, table: usize) -> bool {
        self.slots.as_ref().is_none_or(|slots| slots.contains(table as Slot))
    }
}

/// Entries of a snapshot, which another thread can read.
#[derive(Default)]
pub struct SnapshotChunk {
    /// Entries as in their cells, end to end, but with object numbers that index `objects`.
    cells: Vec<u8>,
    objects: Vec<Arc<Object>>,
    object_bytes: usize,
    /// Leaves out heavy objects, which are counted when their keys let go of them.
    passing: Passing,
}

impl SnapshotChunk {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// About how many bytes its entries hold.
    pub fn footprint(&self) -> usize {
        self.cells.len() + self.object_bytes
    }

    /// Copies the heavy objects that the database still uses, so that writes to them need not wait for a slow reader.
    pub fn unshare(&mut self) {
        /// Beyond this, a second copy would be a greater risk than the wait.
        const MOST_BYTES: usize = 256 << 20;
        for object in self.objects.iter_mut().filter(|object| object.is_heavy() && object.footprint() <= MOST_BYTES) {
            Arc::make_mut(object);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.cells[..];
        std::iter::from_fn(move || {
            let cell = rest.split_off(..(!rest.is_empty()).then(|| Header::read(rest).size())?)?;
            Some(Entry::decode(cell, |id| &self.objects[id as usize]))
        })
    }
}

impl Db {
    /// Starts a snapshot of this moment, of some slots of a sharded database or of everything. The one before must have
    /// been walked to its end.
    pub fn begin_snapshot(&mut self, slots: Option<&SlotSet>) {
        assert!(!self.is_in_snapshot(), "one snapshot at a time");
        self.walk.slots = slots.cloned();
        for (number, table) in self.tables.iter_mut().enumerate() {
            table.mark ^= self.walk.covers(number);
        }
        self.walk.next = Some((0, 0));
    }

    #[inline]
    pub fn is_in_snapshot(&self) -> bool {
        self.walk.next.is_some()
    }

    /// The entries copied since the last call, after walking on until they hold about `bytes`.
    pub fn continue_snapshot(&mut self, bytes: usize) -> SnapshotChunk {
        const BATCH: usize = 64;
        let (mut handles, mut seen) = (Vec::with_capacity(2 * BATCH), 0);
        // Entries that were copied already cost time too, so count each as a few bytes.
        while let Some((from, mut place)) =
            self.walk.next.filter(|_| self.walk.copied.footprint().max(seen * 16) < bytes)
        {
            let mut tables = std::iter::successors(self.next_table(from), |table| self.next_table(table + 1));
            let Some(table) = tables.find(|&table| self.walk.covers(table)) else {
                self.walk.next = None;
                break;
            };
            if table != from {
                place = 0;
            }
            loop {
                place = self.tables[table].index.scan(place, &self.cells, |handle| {
                    self.cells.prefetch(handle);
                    handles.push(handle);
                });
                if place == 0 || handles.len() >= BATCH {
                    break;
                }
            }
            seen += handles.len();
            handles.drain(..).for_each(|handle| self.preserve(table, handle));
            self.walk.next = Some((table + usize::from(place == 0), place));
        }
        std::mem::take(&mut self.walk.copied)
    }

    /// Whether changing the key now would copy a heavy object that a snapshot holds. If the snapshot has yet to
    /// reach the key, it takes it next.
    pub fn is_held_by_snapshot(&mut self, key: Key<'_>) -> bool {
        let Some(found) = self.find(key) else { return false };
        let cell = self.cells.slab.cell(found.handle);
        let Some(id) = Header::read(cell).value_object(cell).filter(|&id| self.cells.objects.get(id).is_heavy()) else {
            return false;
        };
        self.preserve(self.table_of(key.slot), found.handle);
        Arc::strong_count(self.cells.objects.get(id)) > 1
    }

    #[inline(always)]
    pub(super) fn preserve(&mut self, table: usize, handle: u32) {
        let mark = usize::from(self.tables[table].mark);
        if Header::read(self.cells.slab.cell(handle)).get(MARK) != mark {
            self.copy_out(handle, mark);
        }
    }

    fn copy_out(&mut self, handle: u32, mark: usize) {
        let (cell, chunk) = (self.cells.slab.cell_mut(handle), &mut self.walk.copied);
        let header = Header::read(cell).with(MARK, mark);
        header.write(cell);
        let (start, capacity) = (chunk.cells.len(), chunk.cells.capacity());
        chunk.cells.extend_from_slice(&cell[..header.size()]);
        chunk.passing.add(chunk.cells.capacity() - capacity);
        let objects =
            [(header.key_object(cell), header.key_range()), (header.value_object(cell), header.value_range())];
        for (id, range) in objects {
            if let Some(object) = id.map(|id| self.cells.objects.get(id)) {
                let number = chunk.objects.len() as u32;
                chunk.cells[start + range.start..][..OBJECT_ID_BYTES].copy_from_slice(&number.to_le_bytes());
                chunk.object_bytes += object.footprint();
                chunk.passing.add(if object.is_heavy() { 0 } else { size_of::<Object>() + object.footprint() });
                chunk.objects.push(Arc::clone(object));
            }
        }
    }
}

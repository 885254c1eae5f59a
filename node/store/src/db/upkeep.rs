//! Background work, a page at a time: finding expired keys, and compacting so that memory can be returned.

use super::Db;
use crate::entry::Header;
use crate::memory::{Compaction, Progress};
use crate::{Key, Texts, UnixMillis};

/// How far each kind of work has come.
#[derive(Default)]
pub(super) struct Cursors {
    expiry: usize,
    compaction: usize,
    /// A lap of the heap takes the tables and then the objects.
    table: usize,
    object: usize,
    structure: Compaction,
}

impl Db {
    /// The keys of the next page that has any with a deadline before `now`; the caller must delete them.
    /// Those that it spares come up again.
    /// `None` ends a lap of the database.
    ///
    /// Each page knows a bound on its deadlines, so keys need no place in an index of deadlines.
    pub fn next_expired(&mut self, now: UnixMillis, is_spared: impl Fn(&[u8]) -> bool) -> Option<Texts> {
        let from = std::mem::take(&mut self.upkeep.expiry);
        let page = from + self.cells.slab.earliest_deadlines()[from..].iter().position(|&earliest| earliest < now)?;
        self.upkeep.expiry = page + 1;
        let (mut expired, mut earliest) = (Texts::default(), UnixMillis::MAX);
        for (handle, cell) in self.cells.slab.cells_from(page, 0) {
            match Header::read(cell).deadline(cell) {
                Some(deadline) if deadline < now && !is_spared(self.cells.key(handle)) => {
                    expired.add(self.cells.key(handle));
                }
                deadline => earliest = earliest.min(deadline.unwrap_or(UnixMillis::MAX)),
            }
        }
        self.cells.slab.earliest_deadlines()[page] = earliest;
        Some(expired)
    }

    /// Empties one sparse page or gives one back to the system; false when there is nothing worth doing.
    pub fn compact_slab(&mut self) -> bool {
        const TOLERATED_WASTE: usize = 512 << 10;
        let slab = &mut self.cells.slab;
        if slab.release_page() {
            return true;
        }
        if slab.held_bytes() <= slab.live_bytes() + slab.live_bytes() / 10 + TOLERATED_WASTE {
            return false;
        }
        let from = std::mem::take(&mut self.upkeep.compaction);
        let Some(page) = (from..slab.page_count()).find(|&page| slab.begin_emptying(page)) else { return false };
        self.upkeep.compaction = page + 1;

        let (mut list, mut handles) = (Texts::default(), Vec::new());
        for (handle, _) in self.cells.slab.cells_from(page, 0) {
            list.add(self.cells.key(handle));
            handles.push(handle);
        }
        let keys = list.keys();
        keys.iter().for_each(|&key| self.prefetch_bucket(key));
        keys.into_iter().zip(handles).for_each(|(key, handle)| self.relocate(key, handle));
        true
    }

    /// Takes a step through what the database has on the heap. False ends a lap.
    pub fn compact_heap(&mut self) -> bool {
        self.upkeep.structure.begin_step();
        let has_more = self.compact_structures().is_break();
        if !has_more {
            (self.upkeep.table, self.upkeep.object) = (0, 0);
        }
        has_more
    }

    fn compact_structures(&mut self) -> Progress {
        let Cursors { table: next_table, object: next_object, structure: compaction, .. } = &mut self.upkeep;
        while let Some(table) = self.tables.get_mut(*next_table) {
            table.index.compact(compaction, &self.cells)?;
            *next_table += 1;
            compaction.end_structure()?;
        }
        self.cells.objects.compact(next_object, compaction)
    }

    fn relocate(&mut self, key: Key<'_>, old: u32) {
        let (table, slab) = (self.table_of(key.slot), &mut self.cells.slab);
        let header = Header::read(slab.cell(old));
        let new = slab.allocate(header.size());
        let [from, to] = slab.pair_mut([old, new]);
        to.copy_from_slice(from);
        if let Some(deadline) = header.deadline(to) {
            slab.note_deadline(new, deadline);
        }
        slab.free(old);
        let index = &mut self.tables[table].index;
        index.replace(index.find(key.hash, |handle| handle == old).expect("every entry is indexed"), new);
        self.note_field_deadlines(new);
    }
}

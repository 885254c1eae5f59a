//! Quick random samples, from which eviction chooses.

use rand::{Rng, RngExt};

use super::Db;
use crate::entry::Header;
use crate::{Entry, Found, Payload, Records, UnixMillis};

impl Db {
    /// Visits up to `count` entries, perhaps one twice. Larger entries are likelier, as each page is equally likely.
    pub fn sample<'a>(&'a self, count: usize, rng: &mut impl Rng, mut visit: impl FnMut(Entry<'a>)) {
        let slab = &self.cells.slab;
        let draws = (0..count * 8).take_while(|_| !self.is_empty());
        let handles: Vec<_> =
            draws.filter_map(|_| slab.any_cell(rng.random_range(0..slab.page_count()), rng)).take(count).collect();
        handles.iter().for_each(|&handle| self.cells.prefetch(handle));
        let used: Vec<_> = handles.into_iter().filter(|&handle| slab.is_used(handle)).collect();
        if used.len() * 4 < count {
            // The pages are mostly empty, and the tables are the quicker way.
            return (0..count).filter_map(|_| self.random(rng)).for_each(visit);
        }
        used.into_iter().for_each(|handle| visit(self.cells.entry(handle)));
    }

    /// As [`Db::sample`], among the entries that have a deadline. If there is one, at least one is visited.
    pub fn sample_expiring(&mut self, count: usize, rng: &mut impl Rng, mut visit: impl FnMut(Entry<'_>)) {
        let (pages, mut visited) = (self.cells.slab.page_count(), 0);
        while visited < count && self.deadline_count > 0 {
            let (start, bounds) = (rng.random_range(0..pages), self.cells.slab.earliest_deadlines());
            let Some(page) = (start..pages).chain(0..start).find(|&page| bounds[page] != UnixMillis::MAX) else {
                return;
            };
            let has_deadline = |(_, cell): &(u32, &[u8])| Header::read(cell).deadline(cell).is_some();
            let slab = &self.cells.slab;
            let first = slab.any_cell(page, rng).map_or(0, |handle| slab.cell_number(handle));
            let found = slab.cells_from(page, first).chain(slab.cells_from(page, 0)).find(has_deadline);
            match found.map(|(handle, _)| handle) {
                Some(handle) => {
                    visit(self.cells.entry(handle));
                    visited += 1;
                }
                None => self.cells.slab.earliest_deadlines()[page] = UnixMillis::MAX,
            }
        }
    }

    /// The bytes that a key takes: its cell, its share of a table, and what lies outside the cell.
    pub fn footprint(&self, found: Found) -> usize {
        const TABLE_SHARE: usize = 8;
        let (cell, entry) = (self.cells.slab.cell(found.handle), self.read(found));
        let header = Header::read(cell);
        let value = match entry.value.payload {
            Payload::Object(object) => size_of_val(object) + object.footprint(),
            Payload::Bytes(bytes) => header.value_object(cell).map_or(0, |_| bytes.len()),
        };
        TABLE_SHARE + cell.len() + value + header.key_object(cell).map_or(0, |_| entry.key.len())
    }
}

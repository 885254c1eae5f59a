//! Reading many keys: by cursor, by slot and at random.

use rand::{Rng, RngExt};
use slotwise_proto::slot::Slot;

use super::{Db, GROUP};
use crate::{Entry, Records};

impl Db {
    /// Visits about `count` entries and returns the next cursor; a scan starts and ends at 0. A key that is there
    /// for the whole scan is visited at least once. A cursor is a table's number above a cursor of its index.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        const BATCH: usize = 64;
        let (mut table, mut place) = ((cursor >> 32) as usize, cursor % (1 << 32));
        let (mut handles, mut visited) = (Vec::with_capacity(2 * BATCH), 0);
        loop {
            let next = self.next_table(table);
            let is_done = next.is_none() || visited + handles.len() >= count;
            if is_done || handles.len() >= BATCH {
                visited += handles.len();
                handles.drain(..).for_each(|handle| visit(self.cells.entry(handle)));
            }
            let Some(next) = next else { return 0 };
            if next != table {
                (table, place) = (next, 0);
            }
            if is_done {
                return (table as u64) << 32 | place;
            }
            place = self.tables[table].index.scan(place, &self.cells, |handle| {
                self.cells.prefetch(handle);
                handles.push(handle);
            });
            table += usize::from(place == 0);
        }
    }

    /// How many keys are in a slot; for a whole database, all of them.
    pub fn slot_len(&self, slot: Slot) -> usize {
        self.index(slot).len()
    }

    /// The entries of a slot; for a whole database, all of them.
    pub fn slot_entries(&self, slot: Slot) -> impl Iterator<Item = Entry<'_>> {
        self.index(slot).iter().map(|handle| self.cells.entry(handle))
    }

    /// An entry chosen uniformly.
    pub fn random(&self, rng: &mut impl Rng) -> Option<Entry<'_>> {
        let mut rank = rng.random_range(0..self.len.max(1));
        let mut holds_rank = |len: usize| rank.checked_sub(len).map(|rest| rank = rest).is_none();
        let group = self.group_lens.iter().position(|&len| holds_rank(len))?;
        let table = self.tables[group * GROUP..].iter().find(|table| holds_rank(table.index.len()))?;
        table.index.random(rng).map(|handle| self.cells.entry(handle))
    }

    /// The first table from `from` on that has a key.
    pub(super) fn next_table(&self, mut from: usize) -> Option<usize> {
        while self.tables.get(from)?.index.is_empty() {
            from = if self.group_lens[from / GROUP] == 0 { (from / GROUP + 1) * GROUP } else { from + 1 };
        }
        Some(from)
    }
}

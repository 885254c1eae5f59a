//! Whole slots: hiding the keys of those that the node holds but does not own, counting them and deleting them.

use slotwise_proto::slot::{SLOT_COUNT, Slot, SlotSet, database_slot, key_slot};
use slotwise_store::Texts;

use super::{Event, Keyspace};

/// The slots of a move that are not, or no longer, this shard's. Their keys neither show, expire nor get evicted.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Foreign(Option<SlotSet>);

impl Foreign {
    pub fn new(slots: SlotSet) -> Self {
        Self(Some(slots).filter(|slots| !slots.is_empty()))
    }

    #[inline]
    pub fn holds(&self, db: usize, key: &[u8]) -> bool {
        self.0.as_ref().is_some_and(|slots| slots.holds(db, key_slot(key)))
    }
}

/// How far the deletion of some slots has come.
#[derive(Default)]
pub struct Sweep {
    /// Of a scan of database 0.
    cursor: u64,
}

impl Keyspace {
    /// How many keys of one database live in these slots.
    fn count_in(&self, db: usize, slots: &SlotSet) -> usize {
        match db {
            0 => slots.iter().map(|slot| self.dbs[0].slot_len(slot)).sum(),
            _ if slots.contains(database_slot(db)) => self.dbs[db].len(),
            _ => 0,
        }
    }

    pub(crate) fn count_keys(&self, slots: &SlotSet) -> usize {
        (0..self.dbs.len()).map(|db| self.count_in(db, slots)).sum()
    }

    /// How many keys a database shows.
    pub(crate) fn own_len(&self, db: usize) -> usize {
        self.dbs[db].len() - self.foreign.0.as_ref().map_or(0, |slots| self.count_in(db, slots))
    }

    /// A live key of some slot that is not foreign, for when a fair draw has hit one that is.
    pub(crate) fn random_own_key(&self, db: usize) -> Option<&[u8]> {
        let foreign = self.foreign.0.as_ref().filter(|_| db == 0)?;
        let own = slots_from(rand::random_range(0..SLOT_COUNT as Slot)).filter(|&slot| !foreign.contains(slot));
        let mut entries = own.flat_map(|slot| self.dbs[0].slot_entries(slot));
        entries.find(|entry| !self.has_expired(entry.deadline)).map(|entry| entry.key)
    }

    /// The database other than 0 that lives in a slot and has keys.
    pub(crate) fn database_in(&self, slot: Slot) -> Option<usize> {
        (1..self.dbs.len()).find(|&db| database_slot(db) == slot && !self.dbs[db].is_empty())
    }

    /// Deletes a few of the keys in these slots. False when none is left.
    pub(crate) fn sweep(&mut self, slots: &SlotSet, sweep: &mut Sweep) -> bool {
        const BATCH: usize = 256;
        let from = (sweep.cursor >> 32) as Slot;
        let Some(slot) = slots_from(from).find(|&slot| slots.contains(slot) && self.dbs[0].slot_len(slot) > 0) else {
            for db in (1..self.dbs.len()).filter(|&db| self.count_in(db, slots) > 0).collect::<Vec<_>>() {
                self.flush(db);
                self.journal.record(db, &[b"FLUSHDB"]);
            }
            return false;
        };
        let (start, mut list) = (u64::from(slot) << 32, Texts::default());
        let cursor = if slot == from { sweep.cursor } else { start };
        let count = BATCH.min(self.dbs[0].slot_len(slot));
        let next = self.dbs[0].scan(cursor, count, |entry| _ = list.add(entry.key));
        sweep.cursor = if next >> 32 == u64::from(slot) { next } else { start };

        let mut words = vec![&b"UNLINK"[..]];
        for key in list.keys().into_iter().filter(|key| key.slot == slot) {
            self.remove(0, key, Event::Del);
            words.push(key.bytes);
        }
        if words.len() > 1 {
            self.journal.record(0, &words);
        }
        true
    }
}

/// Every slot, round from `first`.
fn slots_from(first: Slot) -> impl Iterator<Item = Slot> {
    (first..SLOT_COUNT as Slot).chain(0..first)
}

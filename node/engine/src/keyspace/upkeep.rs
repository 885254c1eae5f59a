//! Work that no client asked for, in small steps: deleting expired keys and fields, and returning memory.

use slotwise_store::Key;

use super::{Expiry, Keyspace};

/// With this many expired keys, reading a page costs less than deleting them.
const WORTHWHILE: usize = 16;

/// The next database for each kind of work; past the last when there is none to do.
#[derive(Default)]
pub(super) struct Upkeep {
    expiry: usize,
    field_expiry: usize,
    /// Hashes of that database that have expired fields.
    hashes: Vec<Box<[u8]>>,
    compaction: usize,
    /// `None` unless the heap is being compacted.
    heap_compaction: Option<usize>,
    /// Steps of that which this round may still take.
    heap_steps: usize,
    /// Pages that this lap may still read without finding much to expire.
    patience: usize,
    field_patience: usize,
}

impl Keyspace {
    /// Starts another round, unless the last is still going.
    pub(crate) fn schedule_upkeep(&mut self) {
        /// About 2 ms a round, for deadlines that are spread thinly over many pages.
        const PATIENCE: usize = 400;
        /// About 15 ms a round.
        const HEAP_STEPS: usize = 150;
        self.upkeep.heap_steps = HEAP_STEPS;
        for next in [&mut self.upkeep.expiry, &mut self.upkeep.field_expiry, &mut self.upkeep.compaction] {
            if *next >= self.dbs.len() {
                *next = 0;
            }
        }
        (self.upkeep.patience, self.upkeep.field_patience) = (PATIENCE, PATIENCE);
    }

    /// False when this round has no work left.
    pub(crate) fn upkeep_step(&mut self) -> bool {
        self.expire_some() || self.expire_some_fields() || self.compact_some() || self.compact_some_heap()
    }

    /// Starts a lap that compacts every table and object, unless one is under way.
    pub fn compact_heap(&mut self) {
        self.upkeep.heap_compaction.get_or_insert(0);
    }

    pub fn is_compacting_heap(&self) -> bool {
        self.upkeep.heap_compaction.is_some()
    }

    /// Compaction alone, out of turn. False when there is none to do.
    pub fn compact_step(&mut self) -> bool {
        self.compact_some() || {
            self.upkeep.compaction = 0;
            self.compact_some()
        }
    }

    fn expire_some(&mut self) -> bool {
        while self.upkeep.expiry < self.dbs.len() && self.upkeep.patience > 0 && self.expiry == Expiry::Delete {
            let db = self.upkeep.expiry;
            let Some(expired) = self.dbs[db].next_expired(self.now, |key| self.foreign.holds(db, key)) else {
                self.upkeep.expiry += 1;
                continue;
            };
            let keys = expired.keys();
            self.upkeep.patience -= usize::from(keys.len() < WORTHWHILE);
            for batch in keys.chunks(32) {
                batch.iter().for_each(|&key| self.dbs[db].prefetch_bucket(key));
                batch.iter().for_each(|&key| self.expire(db, key));
            }
            return true;
        }
        false
    }

    fn expire_some_fields(&mut self) -> bool {
        while self.upkeep.field_expiry < self.dbs.len() && self.expiry == Expiry::Delete {
            let db = self.upkeep.field_expiry;
            if let Some(name) = self.upkeep.hashes.pop() {
                if !self.foreign.holds(db, &name)
                    && self.delete_expired_fields(db, Key::new(&name), std::iter::empty(), false)
                {
                    self.upkeep.hashes.push(name);
                }
                return true;
            }
            if self.upkeep.field_patience == 0 {
                break;
            }
            let Some(due) = self.dbs[db].next_with_expired_fields(self.now) else {
                self.upkeep.field_expiry += 1;
                continue;
            };
            self.upkeep.hashes.extend(due.keys().iter().map(|key| key.bytes.into()));
            self.upkeep.field_patience -= usize::from(self.upkeep.hashes.len() < WORTHWHILE);
            return true;
        }
        false
    }

    fn compact_some(&mut self) -> bool {
        while let Some(db) = self.dbs.get_mut(self.upkeep.compaction) {
            if db.compact_slab() {
                return true;
            }
            self.upkeep.compaction += 1;
        }
        false
    }

    fn compact_some_heap(&mut self) -> bool {
        let Some(db) = self.upkeep.heap_compaction.filter(|_| self.upkeep.heap_steps > 0) else { return false };
        self.upkeep.heap_steps -= 1;
        if !self.dbs[db].compact_heap() {
            self.upkeep.heap_compaction = Some(db + 1).filter(|&next| next < self.dbs.len());
        }
        true
    }
}

//! Work that no client asked for, in small steps: deleting expired keys and returning memory.

use super::{Expiry, Keyspace};

/// The next database for each kind of work; past the last when there is none to do.
#[derive(Default)]
pub(super) struct Upkeep {
    expiry: usize,
    compaction: usize,
    /// Pages that this lap may still read without finding much to expire.
    patience: usize,
}

impl Keyspace {
    /// Starts another round, unless the last is still going.
    pub(crate) fn schedule_upkeep(&mut self) {
        /// About 2 ms a round, for deadlines that are spread thinly over many pages.
        const PATIENCE: usize = 400;
        for next in [&mut self.upkeep.expiry, &mut self.upkeep.compaction] {
            if *next >= self.dbs.len() {
                *next = 0;
            }
        }
        self.upkeep.patience = PATIENCE;
    }

    /// False when this round has no work left.
    pub(crate) fn upkeep_step(&mut self) -> bool {
        self.expire_some() || self.compact_some()
    }

    fn expire_some(&mut self) -> bool {
        /// With this many expired keys, reading a page costs less than deleting them.
        const WORTHWHILE: usize = 16;
        while self.upkeep.expiry < self.dbs.len() && self.upkeep.patience > 0 && self.expiry == Expiry::Delete {
            let db = self.upkeep.expiry;
            let Some(expired) = self.dbs[db].next_expired(self.now) else {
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

    fn compact_some(&mut self) -> bool {
        while let Some(db) = self.dbs.get_mut(self.upkeep.compaction) {
            if db.compact() {
                return true;
            }
            self.upkeep.compaction += 1;
        }
        false
    }
}

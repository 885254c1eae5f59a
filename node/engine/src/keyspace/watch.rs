//! WATCH: noticing that a key has changed.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use slotwise_store::Key;

use super::Keyspace;

/// Counts the changes to each key that someone watches.
///
/// Keys are told apart by their secret 64-bit hash. A collision could only abort a transaction needlessly.
#[derive(Default)]
pub(super) struct Watched {
    keys: HashMap<(usize, u64), Counts>,
    /// Per database, how often it was flushed or swapped.
    replacements: HashMap<usize, u64>,
}

#[derive(Default)]
struct Counts {
    watchers: usize,
    changes: u64,
}

impl Watched {
    #[inline]
    pub fn note_change(&mut self, db: usize, key: Key<'_>) {
        if !self.keys.is_empty()
            && let Some(counts) = self.keys.get_mut(&(db, key.hash))
        {
            counts.changes += 1;
        }
    }

    pub fn note_replacement(&mut self, db: usize) {
        *self.replacements.entry(db).or_default() += 1;
    }
}

/// One client's watch on one key.
pub struct Watch {
    pub db: usize,
    pub key: Box<[u8]>,
    seen: Observation,
}

#[derive(PartialEq, Eq)]
struct Observation {
    changes: u64,
    /// The database's count of replacements, if the key exists. Replacing it does nothing to a key that neither has.
    generation: Option<u64>,
}

impl Keyspace {
    pub(crate) fn watch(&mut self, db: usize, key: Key<'_>) -> Watch {
        self.observers.watched.keys.entry((db, key.hash)).or_default().watchers += 1;
        Watch { db, key: key.bytes.into(), seen: self.observe(db, key) }
    }

    pub(crate) fn has_changed(&mut self, watch: &Watch) -> bool {
        self.observe(watch.db, Key::new(&watch.key)) != watch.seen
    }

    pub(crate) fn unwatch(&mut self, watches: &mut Vec<Watch>) {
        for watch in watches.drain(..) {
            if let Entry::Occupied(mut counts) =
                self.observers.watched.keys.entry((watch.db, Key::new(&watch.key).hash))
            {
                counts.get_mut().watchers -= 1;
                if counts.get().watchers == 0 {
                    counts.remove();
                }
            }
        }
    }

    fn observe(&mut self, db: usize, key: Key<'_>) -> Observation {
        let (exists, watched) = (self.find(db, key).is_some(), &self.observers.watched);
        Observation {
            changes: watched.keys.get(&(db, key.hash)).map_or(0, |counts| counts.changes),
            generation: exists.then(|| watched.replacements.get(&db).copied().unwrap_or(0)),
        }
    }
}

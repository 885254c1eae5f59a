//! The expiry of hash fields.

use slotwise_store::collections::{HashMut, HashRef};
use slotwise_store::{Key, UnixMillis};

use super::{Event, Expiry, Keyspace, Write};

/// How many fields that nobody named are deleted in one go.
const BATCH: usize = 256;

impl Keyspace {
    /// Fields with a deadline before this count as gone.
    #[inline]
    pub(crate) fn field_cutoff(&self) -> UnixMillis {
        if self.expiry == Expiry::Ignore { UnixMillis::MIN } else { self.now }
    }

    /// Readies a hash for a command: deletes the expired fields among `named`, and a batch of any others. A reader
    /// must still hide what is left.
    #[inline]
    pub(crate) fn expire_fields<'f>(
        &mut self,
        db: usize,
        key: Key<'_>,
        named: impl Iterator<Item = &'f [u8]>,
        is_write: bool,
    ) {
        if self.dbs[db].timed_hash_count() > 0 {
            self.delete_expired_fields(db, key, named, is_write);
        }
    }

    /// Says whether more are left that could be deleted now.
    pub(super) fn delete_expired_fields<'f>(
        &mut self,
        db: usize,
        key: Key<'_>,
        named: impl Iterator<Item = &'f [u8]>,
        is_write: bool,
    ) -> bool {
        let cutoff = self.field_cutoff();
        let is_due = |deadline: Option<UnixMillis>| deadline.is_some_and(|deadline| deadline < cutoff);
        let has_due = |hash: Option<HashRef<'_>>| is_due(hash.and_then(HashRef::earliest_deadline));
        if !has_due(self.live_hash(db, key))
            || !(is_write || (self.expiry == Expiry::Delete && !self.is_held_by_snapshot(db, key)))
        {
            return false;
        }
        let Some(hash) = self.live_hash(db, key) else { return false };
        let mut fields: Vec<_> = hash.due_before(cutoff, BATCH).map(<[u8]>::to_vec).collect();
        let has_more = fields.len() == BATCH;
        if has_more {
            let expired = named.filter(|field| is_due(hash.get_timed(field).and_then(|(_, deadline)| deadline)));
            fields.extend(expired.map(<[u8]>::to_vec));
        }
        let found = self.dbs[db].find(key);
        let entry = self.dbs[db].edit(key, found, &self.limits, Option::unwrap_or_default);
        if let Ok(mut hash) = HashMut::open(&mut *Write::new(entry, &mut self.observers, db, Event::HExpired)) {
            fields.retain(|field| hash.remove(field, |_| ()));
        }
        self.counters.expired_fields += fields.len() as u64;
        let words: Vec<_> = [b"HDEL", key.bytes].into_iter().chain(fields.iter().map(Vec::as_slice)).collect();
        self.journal.record(db, &words);
        has_more
    }

    fn live_hash(&self, db: usize, key: Key<'_>) -> Option<HashRef<'_>> {
        let entry = self.dbs[db].get(key).filter(|entry| !self.has_expired(entry.deadline))?;
        HashRef::open(Some(entry.value)).ok()
    }
}

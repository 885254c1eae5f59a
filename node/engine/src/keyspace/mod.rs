//! The databases, and the one path by which they are read and changed. Expiry happens here, unseen by handlers.

mod event;
mod fields;
mod garbage;
mod journal;
mod recency;
mod slots;
mod snapshot;
mod upkeep;
mod usage;
mod watch;
mod write;

pub use event::Event;
pub use garbage::Garbage;
pub use journal::Journal;
pub(crate) use journal::JournalMode;
pub(crate) use slots::Foreign;
pub use slots::Sweep;
use slotwise_settings::EvictionScope;
use slotwise_store::{Access, Db, Discarded, Entry, Found, Key, Limits, Object, UnixMillis, Value};
pub use watch::Watch;
pub(crate) use write::Notice;
use write::Observers;
pub use write::Write;

/// What becomes of a key whose deadline has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// A primary deletes it, and journals that.
    Delete,
    /// A replica keeps it from readers until its primary deletes it.
    Hide,
    /// While a journal is replayed it is a key like any other, as it was when the journal was written.
    Ignore,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub hits: u64,
    pub misses: u64,
    pub expired: u64,
    pub expired_fields: u64,
    pub evicted: u64,
}

pub struct Keyspace {
    pub journal: Journal,
    pub limits: Limits,
    expiry: Expiry,
    /// What `expiry` is for anyone but a journal.
    own_expiry: Expiry,
    pub(crate) counters: Counters,
    pub(crate) foreign: Foreign,
    dbs: Vec<Db>,
    pub(crate) observers: Observers,
    now: UnixMillis,
    pub(crate) usage: usage::Usage,
    pub(crate) garbage: garbage::Bin,
    snapshot: snapshot::Snapshot,
    upkeep: upkeep::Upkeep,
}

impl Keyspace {
    /// In a cluster, database 0 is sharded; every other database is whole.
    pub(crate) fn new(count: usize, is_clustered: bool) -> Self {
        Self {
            journal: Journal::default(),
            limits: Limits::default(),
            expiry: Expiry::Delete,
            own_expiry: Expiry::Delete,
            counters: Counters::default(),
            foreign: Foreign::default(),
            dbs: (0..count)
                .map(|number| if is_clustered && number == 0 { Db::sharded() } else { Db::whole() })
                .collect(),
            observers: Observers::default(),
            now: 0,
            usage: usage::Usage::default(),
            garbage: garbage::Bin::default(),
            snapshot: snapshot::Snapshot::default(),
            upkeep: upkeep::Upkeep::default(),
        }
    }

    #[inline]
    pub fn dbs(&self) -> &[Db] {
        &self.dbs
    }

    /// A database as stored, expired keys included.
    #[inline]
    pub fn db(&self, number: usize) -> &Db {
        &self.dbs[number]
    }

    #[inline]
    pub(crate) fn is_in_snapshot(&self) -> bool {
        self.snapshot.is_running
    }

    /// How many changes commands have made since the start.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.observers.changes
    }

    /// Counts a change to something that is journalled but is no key.
    pub(crate) fn count_change(&mut self) {
        self.observers.changes += 1;
    }

    /// Makes the last two changes count once, as Redis counts a move from one list to another.
    pub(crate) fn count_as_one_change(&mut self) {
        self.observers.changes -= 1;
    }

    /// What should be dropped on another thread.
    pub fn take_garbage(&mut self) -> Vec<Garbage> {
        self.collect_garbage();
        self.garbage.take(self.snapshot.is_running)
    }

    /// Drops a part that was taken out of a value, on another thread if it is large.
    pub(crate) fn free(&mut self, part: impl Send + 'static, bytes: usize) {
        if bytes > Object::HEAVY_BYTES {
            self.garbage.add(part, bytes);
        }
    }

    /// Moves the large values that databases have dropped to the bin, where they are counted.
    #[inline]
    pub(crate) fn collect_garbage(&mut self) {
        for object in self.dbs.iter_mut().flat_map(Db::take_garbage) {
            self.garbage.add_object(object, self.snapshot.is_running);
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> UnixMillis {
        self.now
    }

    #[inline]
    pub(crate) fn set_time(&mut self, now: UnixMillis) {
        self.now = now;
        self.usage.set_time(now);
    }

    pub(crate) fn serve_as(&mut self, is_primary: bool) {
        self.own_expiry = if is_primary { Expiry::Delete } else { Expiry::Hide };
        self.expiry = self.own_expiry;
    }

    /// Says whether the commands that run next come from a journal.
    #[inline]
    pub(crate) fn set_replaying(&mut self, is_replaying: bool) {
        self.expiry = if is_replaying { Expiry::Ignore } else { self.own_expiry };
    }

    /// Whether a key with this deadline counts as gone.
    #[inline(always)]
    pub(crate) fn has_expired(&self, deadline: Option<UnixMillis>) -> bool {
        deadline.is_some_and(|deadline| deadline < self.now && self.expiry != Expiry::Ignore)
    }

    /// Whether giving a key this deadline deletes it at once.
    #[inline]
    pub(crate) fn is_already_due(&self, deadline: UnixMillis) -> bool {
        deadline <= self.now && self.expiry != Expiry::Ignore
    }

    /// The use record of a key that is made now.
    pub fn fresh_access(&self) -> Access {
        self.usage.fresh()
    }

    #[inline(always)]
    pub(crate) fn read(&mut self, db: usize, key: Key<'_>) -> Option<Value<'_>> {
        let found = self.find_counted(db, key)?;
        Some(self.dbs[db].touch(found, |old| self.usage.touched(old, false)))
    }

    #[inline]
    pub(crate) fn inspect(&mut self, db: usize, key: Key<'_>) -> Option<Entry<'_>> {
        self.find_counted(db, key).map(|found| self.dbs[db].read(found))
    }

    #[inline]
    pub(crate) fn write<'a>(&'a mut self, db: usize, key: Key<'a>, event: Event) -> Write<'a> {
        let found = self.find_for_writing(db, &key);
        let access = |old: Option<Access>| old.map_or(self.usage.fresh(), |old| self.usage.touched(old, true));
        Write::new(self.dbs[db].edit(key, found, &self.limits, access), &mut self.observers, db, event)
    }

    /// An expired key makes way, on a replica too.
    #[inline(never)]
    fn find_for_writing(&mut self, db: usize, key: &Key<'_>) -> Option<Found> {
        let found = self.dbs[db].find(*key)?;
        if self.has_expired(self.dbs[db].deadline(found)) {
            self.expire(db, *key);
            return None;
        }
        Some(found)
    }

    /// The value of a key that the command has already read, which is not counted again.
    #[inline]
    pub(crate) fn peek(&mut self, db: usize, key: Key<'_>) -> Option<Value<'_>> {
        self.find(db, key).map(|found| self.dbs[db].read(found).value)
    }

    /// Where a key is, unless it is missing or has expired.
    #[inline(always)]
    pub(crate) fn find(&mut self, db: usize, key: Key<'_>) -> Option<Found> {
        let found = self.dbs[db].find(key)?;
        if !self.has_expired(self.dbs[db].deadline(found)) {
            return Some(found);
        }
        if self.expiry == Expiry::Delete {
            self.expire(db, key);
        }
        None
    }

    #[inline(always)]
    fn find_counted(&mut self, db: usize, key: Key<'_>) -> Option<Found> {
        let found = self.find(db, key);
        if found.is_some() {
            self.counters.hits += 1;
        } else {
            self.counters.misses += 1;
            self.observers.announce(db, key, Event::KeyMiss);
        }
        found
    }

    #[cold]
    fn expire(&mut self, db: usize, key: Key<'_>) {
        self.discard(db, key, Event::Expired);
        self.counters.expired += 1;
    }

    /// Deletes a key that no command asked to delete.
    pub(crate) fn discard(&mut self, db: usize, key: Key<'_>, event: Event) {
        self.remove(db, key, event);
        self.journal.record(db, &[b"DEL", key.bytes]);
    }

    fn remove(&mut self, db: usize, key: Key<'_>, event: Event) {
        let found = self.dbs[db].find(key);
        Write::new(
            self.dbs[db].edit(key, found, &self.limits, Option::unwrap_or_default),
            &mut self.observers,
            db,
            event,
        )
        .remove();
    }

    /// Visits about `count` random keys within `scope`, with their databases and how fit each is for eviction.
    pub(crate) fn sample(&mut self, scope: EvictionScope, count: usize, mut visit: impl FnMut(usize, Entry<'_>, u64)) {
        let eligible = |db: &Db| match scope {
            EvictionScope::Nothing => 0,
            EvictionScope::KeysWithDeadline => db.deadline_count(),
            EvictionScope::AllKeys => db.len(),
        };
        let (total, rng): (usize, _) = (self.dbs.iter().map(eligible).sum(), &mut rand::rng());
        for (number, db) in self.dbs.iter_mut().enumerate().filter(|(_, db)| eligible(db) > 0) {
            // Rounding up by chance gives a small database no more than its share.
            let share = (count * eligible(db) + rand::random_range(0..total)) / total;
            let visit = |entry: Entry<'_>| {
                if !self.foreign.holds(number, entry.key) {
                    visit(number, entry, self.usage.dispensability(&entry));
                }
            };
            if scope == EvictionScope::AllKeys {
                db.sample(share, rng, visit)
            } else {
                db.sample_expiring(share, rng, visit)
            }
        }
    }

    /// Empties a database at once; its memory is freed in the background.
    pub(crate) fn flush(&mut self, number: usize) {
        self.observers.changes += 1;
        self.observers.was_flushed |= self.observers.is_tracked;
        if !self.dbs[number].is_empty() {
            self.replace(number, self.dbs[number].empty_like());
        }
    }

    /// Empty databases of the same shapes as these, to load data into.
    pub fn blank_dbs(&self) -> Vec<Db> {
        self.dbs.iter().map(Db::empty_like).collect()
    }

    pub(crate) fn replace_all(&mut self, dbs: Vec<Db>) {
        self.observers.changes += 1;
        self.observers.was_flushed |= self.observers.is_tracked;
        dbs.into_iter().enumerate().for_each(|(number, db)| self.replace(number, db));
    }

    pub(crate) fn into_dbs(self) -> Vec<Db> {
        self.dbs
    }

    fn replace(&mut self, number: usize, db: Db) {
        self.observers.note_replacement(number);
        let old = Box::new(Discarded::new(std::mem::replace(&mut self.dbs[number], db)));
        self.snapshot.keep(number, old).into_iter().for_each(|db| self.garbage.add_db(db));
    }

    pub(crate) fn swap(&mut self, first: usize, second: usize) {
        self.observers.changes += 1;
        if first != second {
            [first, second].into_iter().for_each(|db| self.observers.note_replacement(db));
        }
        self.observers.was_flushed |= self.observers.is_tracked;
        self.dbs.swap(first, second);
        self.snapshot.follow_swap(first, second);
    }
}

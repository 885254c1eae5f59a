//! `maxmemory`: making room by deleting the keys that the policy values least.

use slotwise_settings::{EvictionOrder, EvictionScope};
use slotwise_store::{Entry, Key, memory};

use crate::engine::Engine;
use crate::keyspace::Event;

/// Victims are chosen this many at a time, so that the cache misses of their samples overlap.
const BATCH: usize = 16;
/// What one step may evict beyond making room for its own command.
const KEYS_PER_STEP: usize = 64;

pub(crate) struct Victim {
    dispensability: u64,
    db: usize,
    key: Box<[u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    Enough,
    /// There is still too much data, and more can be evicted.
    Coming,
    None,
}

impl Engine {
    /// How far the data is over `maxmemory`.
    #[inline(always)]
    pub(crate) fn excess_memory(&mut self) -> usize {
        let limit = self.settings.maxmemory;
        if limit == 0 || self.used_memory() <= limit {
            return 0;
        }
        self.keyspace.collect_garbage();
        self.lasting_memory().saturating_sub(limit)
    }

    /// What counts towards `maxmemory`. The passing memory is an estimate, which may be too high.
    pub(crate) fn lasting_memory(&self) -> usize {
        let used = self.used_memory();
        used.saturating_sub(self.passing_memory()).max(self.startup_memory.min(used))
    }

    /// What is about to be freed, and snapshots and the journal on their way to files and replicas. They do not count
    /// towards `maxmemory`: evicting would only add to them.
    pub(crate) fn passing_memory(&self) -> usize {
        let for_move = self.moves.outgoing.as_ref().map_or(0, |outgoing| outgoing.waiting_bytes());
        let journal = self.keyspace.journal.capacity() + self.feed_bytes();
        self.keyspace.garbage.outstanding_bytes() + memory::passing_bytes() + journal + for_move
    }

    /// Evicts until the data fits, or for one step. A step frees at least twice `incoming` bytes, so that writes
    /// cannot outrun it.
    #[inline(always)]
    pub(crate) fn make_room(&mut self, incoming: usize) -> Room {
        let fits = self.can_take_writes(incoming);
        match self.excess_memory() {
            0 if fits => Room::Enough,
            _ if !self.replication.is_primary() => Room::Enough,
            _ if !fits || self.is_pausing_writes() => Room::None,
            excess => self.evict(excess.saturating_sub(2 * incoming)),
        }
    }

    /// Makes up for the last write, so that a client that only reads finds the data within the limit too.
    #[inline]
    pub(crate) fn evict_before_requests(&mut self) {
        if self.excess_memory() > 0 && !self.scripts.is_busy() && !self.persistence.is_loading {
            self.make_room(0);
            self.spread_news(None);
        }
    }

    /// Evicts about this much although the data fits `maxmemory`. False if there is no more that may be evicted.
    pub(crate) fn shed(&mut self, bytes: usize) -> bool {
        let may_evict = self.replication.is_primary() && !self.is_pausing_writes();
        // Emptying the node is no use if that would not be enough.
        let least = self.startup_memory + self.clients.weight();
        let target = self.lasting_memory().saturating_sub(bytes);
        if !may_evict || target < least {
            return false;
        }
        while self.lasting_memory() > target && self.evict_one() {
            self.keyspace.collect_garbage();
        }
        self.lasting_memory() <= target
    }

    fn evict(&mut self, tolerated_excess: usize) -> Room {
        for evicted in 1.. {
            if !self.evict_one() {
                return Room::None;
            }
            match self.excess_memory() {
                0 => return Room::Enough,
                excess if evicted >= KEYS_PER_STEP && excess <= tolerated_excess => break,
                _ => {}
            }
        }
        Room::Coming
    }

    fn evict_one(&mut self) -> bool {
        let needs_deadline = self.settings.maxmemory_policy.scope == EvictionScope::KeysWithDeadline;
        loop {
            if self.victims.is_empty() {
                self.choose_victims();
            }
            let Some(victim) = self.victims.pop() else { return false };
            let (keyspace, key) = (&mut self.keyspace, Key::new(&victim.key));
            // It may have been used, or have lost its deadline, since it was chosen.
            let is_still_fit = |entry: Entry<'_>| {
                keyspace.usage.dispensability(&entry) >= victim.dispensability
                    && (entry.deadline.is_some() || !needs_deadline)
            };
            if keyspace.db(victim.db).get(key).is_some_and(is_still_fit) {
                keyspace.discard(victim.db, key, Event::Evicted);
                keyspace.counters.evicted += 1;
                keyspace.usage.note_eviction(keyspace.db(victim.db).len());
                return true;
            }
        }
    }

    /// Keeps the best of `maxmemory-samples` times as many samples, best last.
    fn choose_victims(&mut self) {
        let policy = self.settings.maxmemory_policy;
        let samples = BATCH * if policy.order == EvictionOrder::Random { 1 } else { self.settings.maxmemory_samples };
        let victims = &mut self.victims;
        self.keyspace.sample(policy.scope, samples, |db, entry, dispensability| {
            let rank = victims.partition_point(|victim| victim.dispensability < dispensability);
            if victims.len() < BATCH || rank > 0 {
                victims.insert(rank, Victim { dispensability, db, key: entry.key.into() });
                victims.drain(..victims.len().saturating_sub(BATCH));
            }
        });
        // With few keys the samples repeat, and only the best of them is a fair choice.
        let keys: usize = self.keyspace.dbs().iter().map(|db| db.len()).sum();
        victims.drain(..victims.len().saturating_sub(keys.div_ceil(samples)));
        victims.iter().for_each(|victim| self.keyspace.db(victim.db).prefetch_bucket(Key::new(&victim.key)));
    }
}

//! Keeps a node under the memory limit of its container, past which the kernel would kill it.
//!
//! `maxmemory` counts what is in use. The kernel also counts half-empty pages, the journal, and data that has been deleted
//! but that a snapshot still needs. So near the limit the node compacts, evicts, refuses writes, and at last closes
//! the clients with the largest buffers.
//!
//! The process is measured again before it can have grown by a *step*: a turn ends early for that, and a write that
//! would take more is measured with what it is about to take.

use std::time::Duration;

use slotwise_store::{UnixMillis, memory};

use crate::engine::Engine;

/// Shares of the limit.
const COMPACTING_PERCENT: usize = 84;
const EVICTING_PERCENT: usize = 88;
const REFUSING_PERCENT: usize = 92;
const CLOSING_PERCENT: usize = 94;
const STEPS_PER_LIMIT: usize = 256;
/// Holding up the clients is what keeps their writes from outrunning the compaction.
const LONGEST_RELIEF: Duration = Duration::from_millis(50);

pub(crate) struct Ceiling {
    limit: Option<usize>,
    /// The size of the heap, and the count of bytes from clients, beyond which the last measurement is too old.
    heap_mark: usize,
    input_mark: u64,
    /// Writes that need memory are refused.
    pub is_reached: bool,
    /// By how much one client's replies may grow at once.
    pub reply_room: usize,
    next_warning: UnixMillis,
}

impl Ceiling {
    pub fn new(limit: Option<usize>) -> Self {
        let never = usize::MAX;
        Self { limit, heap_mark: never, input_mark: u64::MAX, is_reached: false, reply_room: never, next_warning: 0 }
    }

    pub fn exists(&self) -> bool {
        self.limit.is_some()
    }

    /// Whether only a new measurement can say that the heap may grow by this much.
    #[inline(always)]
    pub fn is_in_doubt(&self, bytes: usize) -> bool {
        memory::heap_bytes() + bytes > self.heap_mark
    }

    /// Ends the turn, and has the process measured then.
    pub fn call_for_review(&mut self) {
        if self.exists() {
            self.input_mark = 0;
        }
    }

    fn share(&self, percent: usize) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit / 100 * percent)
    }

    fn step(&self) -> usize {
        self.share(100) / STEPS_PER_LIMIT
    }
}

impl Engine {
    /// Whether the server should serve no more clients before it calls [`Engine::review_ceiling`].
    #[inline]
    pub fn is_turn_full(&self) -> bool {
        self.stats.input_bytes >= self.ceiling.input_mark || self.ceiling.is_in_doubt(0)
    }

    #[inline]
    pub fn review_ceiling(&mut self, is_tick: bool) {
        if self.ceiling.exists() && (is_tick || self.is_turn_full()) {
            let (size, step) = (self.measure(0, true), self.ceiling.step());
            self.spread_news(None);
            self.ceiling.input_mark = self.stats.input_bytes + step as u64;
            if size >= self.ceiling.share(CLOSING_PERCENT) {
                let excess = size - self.ceiling.share(REFUSING_PERCENT);
                self.stats.evicted_clients += self.clients.evict_about(excess, 4 * step);
            }
        }
    }

    /// Whether requests of this length can be stored, journalled and passed on. It may evict.
    #[inline(always)]
    pub(crate) fn can_take_writes(&mut self, bytes: usize) -> bool {
        match self.ceiling.is_in_doubt(bytes) {
            true => self.measure_for(bytes * (1 + self.journal_copies()), true),
            false => !self.ceiling.is_reached,
        }
    }

    /// Whether a command that has begun, and so cannot evict, may take this much.
    pub(crate) fn can_grow_by(&mut self, bytes: usize) -> bool {
        !self.ceiling.is_in_doubt(bytes) || self.measure_for(bytes, false)
    }

    fn journal_copies(&self) -> usize {
        let readers = self.replication.feeds.len() + usize::from(self.moves.outgoing.is_some());
        if self.keyspace.journal.is_recording() { 1 + readers } else { 0 }
    }

    #[cold]
    fn measure_for(&mut self, bytes: usize, may_evict: bool) -> bool {
        // Ending the turn passes its journal on, and frees the buffers of the clients that were closed.
        self.ceiling.call_for_review();
        self.measure(bytes, may_evict) + bytes < self.ceiling.share(REFUSING_PERCENT)
    }

    /// Does what it would call for to be `wanted` bytes larger, and returns the size of the process after that.
    fn measure(&mut self, wanted: usize, may_evict: bool) -> usize {
        let size = self.relieve(wanted, may_evict);
        let (now, ceiling) = (self.now(), &mut self.ceiling);
        ceiling.heap_mark = memory::heap_bytes() + ceiling.step();
        ceiling.reply_room = ceiling.share(CLOSING_PERCENT).saturating_sub(size).max(ceiling.step());
        ceiling.is_reached = size >= ceiling.share(REFUSING_PERCENT);
        if size + wanted >= ceiling.share(REFUSING_PERCENT) && now >= ceiling.next_warning {
            ceiling.next_warning = now + 60_000;
            let percent = size / ceiling.share(1).max(1);
            tracing::warn!(
                "the process has {percent}% of the memory that it may use, and refuses writes that need more"
            );
        }
        size
    }

    fn relieve(&mut self, wanted: usize, may_evict: bool) -> usize {
        let (clock, most, size) = (self.process.clock, self.ceiling.share(EVICTING_PERCENT), self.size());
        if size + wanted < self.ceiling.share(COMPACTING_PERCENT) {
            return size;
        }
        let (until, mut used_before) = (clock() + LONGEST_RELIEF, usize::MAX);
        for round in 0.. {
            while clock() < until && self.keyspace.compact_step() {}
            if self.size() + wanted >= most {
                drop(self.keyspace.take_garbage());
                memory::surrender_pages();
                memory::release();
            }
            // Evicting small keys frees nothing until their pages are empty enough to be worth compacting. Evicting
            // what a snapshot still needs does not even lower the use.
            let (size, used) = (self.size(), self.used_memory());
            let can_help = may_evict && used < std::mem::replace(&mut used_before, used);
            let has_time = clock() < until || (round == 0 && wanted > self.ceiling.step());
            let Some(excess) = (size + wanted).checked_sub(most).filter(|_| can_help && has_time) else { return size };
            if !self.shed(excess.min(wanted).max(self.ceiling.step())) {
                break;
            }
        }
        self.size()
    }

    /// With the copies of this turn's journal that replicas have yet to be given.
    fn size(&self) -> usize {
        let owed = self.keyspace.journal.pending().len() * self.journal_copies().saturating_sub(1);
        (self.process.private_memory)() + owed
    }
}

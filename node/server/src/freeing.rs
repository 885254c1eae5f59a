//! Returning memory: a thread for what would take the engine too long, and the choice of when to compact the heap.

use std::sync::mpsc::{Sender, channel};

use slotwise_engine::Engine;
use slotwise_store::memory;

use crate::process;

pub struct Freeing {
    jobs: Sender<Box<dyn FnOnce() + Send>>,
    waste: Waste,
    huge_pages: HugePages,
    /// For how long the node has been compacting or loading.
    busy_ticks: usize,
}

impl Freeing {
    pub fn start() -> std::io::Result<Self> {
        let (jobs, queue) = channel::<Box<dyn FnOnce() + Send>>();
        std::thread::Builder::new().name("freeing".into()).spawn(|| queue.into_iter().for_each(|job| job()))?;
        let resident = process::resident_bytes();
        let (waste, huge_pages) = (Waste::after_compaction(0, resident), HugePages::new(resident));
        Ok(Self { jobs, waste, huge_pages, busy_ticks: 0 })
    }

    pub fn discard(&self, garbage: impl Send + 'static) {
        _ = self.jobs.send(Box::new(|| drop(garbage)));
    }

    pub fn tick(&mut self, engine: &mut Engine) {
        const TICKS_BETWEEN_RELEASES: usize = 10;
        let (used, resident) = (engine.used_memory(), process::resident_bytes());
        engine.process.resident_bytes = resident;
        self.huge_pages.review(resident).into_iter().for_each(memory::allow_huge_pages);
        if engine.keyspace.is_compacting_heap() || engine.persistence.is_loading {
            // Either can take minutes, and what is free already should not wait for that.
            self.busy_ticks += 1;
            if self.busy_ticks.is_multiple_of(TICKS_BETWEEN_RELEASES) {
                self.release();
            }
        } else if std::mem::take(&mut self.busy_ticks) > 0 {
            self.release();
            self.waste = Waste::after_compaction(used, resident);
        } else if self.waste.calls_for_compaction(used, resident) {
            engine.keyspace.compact_heap();
            self.busy_ticks = 1;
        }
    }

    fn release(&self) {
        memory::surrender_pages();
        _ = self.jobs.send(Box::new(memory::release));
    }
}

/// What has become of the memory since the heap was last compacted.
struct Waste {
    most_used: usize,
    last_used: usize,
    /// The least by which resident memory has exceeded that in use: the program, and what compaction cannot return.
    least_excess: usize,
    /// The excess before the last lap's holes were released.
    first_excess: usize,
    ticks: usize,
}

impl Waste {
    fn after_compaction(used: usize, resident: usize) -> Self {
        let excess = resident.saturating_sub(used);
        Self { most_used: used, last_used: used, least_excess: excess, first_excess: excess, ticks: 0 }
    }

    /// A lap takes time in proportion to the data, so it waits until a fixed share of that has gone or is wasted.
    /// One that returned as much is repeated, since its moves have made room for more.
    fn calls_for_compaction(&mut self, used: usize, resident: usize) -> bool {
        const NEGLIGIBLE_BYTES: usize = 1 << 20;
        const TICKS_BETWEEN_LAPS: usize = 5;
        let excess = resident.saturating_sub(used);
        let is_falling = used + used / 100 < std::mem::replace(&mut self.last_used, used);
        (self.most_used, self.least_excess) = (self.most_used.max(used), self.least_excess.min(excess));
        self.ticks += 1;
        let gain = (self.most_used - used).max(excess - self.least_excess).max(self.first_excess - self.least_excess);
        gain > used / 16 + NEGLIGIBLE_BYTES && !is_falling && self.ticks >= TICKS_BETWEEN_LAPS
    }
}

/// Huge pages make a large node faster. They would bloat a small one, and the kernel would use them to fill in the
/// holes that a node which has shrunk gave back. So a node gets no new ones until it has grown, or grown again.
struct HugePages {
    are_allowed: bool,
    /// Resident bytes: before any data, and at the most and the least since the last time that they were allowed.
    empty: usize,
    peak: usize,
    trough: usize,
}

impl HugePages {
    fn new(empty: usize) -> Self {
        Self { are_allowed: false, empty, peak: 0, trough: 0 }
    }

    /// Whether they are allowed, if that has changed.
    fn review(&mut self, resident: usize) -> Option<bool> {
        const SMALL_BYTES: usize = 8 << 20;
        let size = resident.saturating_sub(self.empty);
        let is_due = if self.are_allowed {
            (self.peak, self.trough) = (self.peak.max(size), size);
            size < self.peak / 5 * 4
        } else {
            self.trough = self.trough.min(size);
            size >= (self.peak / 10 * 9).min(4 * self.trough).max(SMALL_BYTES)
        };
        self.are_allowed ^= is_due;
        if is_due && self.are_allowed {
            self.peak = size;
        }
        is_due.then_some(self.are_allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn compaction_waits_for_waste_and_for_deletions_to_end() {
        let mut waste = Waste::after_compaction(100 * MB, 120 * MB);
        assert!((100..200).all(|used| !waste.calls_for_compaction(used * MB, (used + 22) * MB)));
        assert!((2..19).rev().all(|tens| !waste.calls_for_compaction(10 * tens * MB, 220 * MB)));
        assert!(waste.calls_for_compaction(20 * MB, 220 * MB));

        let mut waste = Waste::after_compaction(20 * MB, 220 * MB);
        assert!((0..100).any(|_| waste.calls_for_compaction(20 * MB, 46 * MB)));

        let mut waste = Waste::after_compaction(20 * MB, 46 * MB);
        assert!((0..100).all(|_| !waste.calls_for_compaction(20 * MB, 45 * MB)));
        assert!(waste.calls_for_compaction(20 * MB, 50 * MB));
    }

    #[test]
    fn huge_pages_are_for_a_node_that_has_grown() {
        let mut pages = HugePages::new(10 * MB);
        let changes = [12, 20, 1000, 900, 110, 300, 450, 440].map(|size| pages.review(size * MB));
        assert_eq!(changes, [None, Some(true), None, None, Some(false), None, Some(true), None]);
    }
}

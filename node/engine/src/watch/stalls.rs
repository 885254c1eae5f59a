//! The latency monitor: the longest stall of each kind in each second that had one.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::engine::Engine;

const SAMPLES_KEPT: usize = 160;

/// The work of a turn that is no command.
#[derive(Clone, Copy)]
pub enum Chore {
    Logging,
    Upkeep,
}

pub(crate) type Stalls = BTreeMap<&'static str, History>;

#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub at_seconds: i64,
    pub millis: u64,
}

#[derive(Default)]
pub(crate) struct History {
    /// Oldest first, and never empty.
    pub stalls: VecDeque<Stall>,
    pub longest_millis: u64,
}

impl Engine {
    pub(crate) fn note_stall(&mut self, kind: &'static str, took: Duration) {
        let threshold = self.settings.latency_monitor_threshold;
        if threshold.is_zero() || took < threshold {
            return;
        }
        let (at_seconds, millis) = (self.now() / 1000, took.as_millis() as u64);
        let history = self.watch.stalls.entry(kind).or_default();
        history.longest_millis = history.longest_millis.max(millis);
        let earlier = history.stalls.pop_back_if(|last| last.at_seconds == at_seconds);
        history.stalls.push_back(Stall { at_seconds, millis: millis.max(earlier.map_or(0, |stall| stall.millis)) });
        history.stalls.drain(..history.stalls.len().saturating_sub(SAMPLES_KEPT));
    }

    /// Does a chore and adds up its time, which may be a stall.
    #[inline]
    pub fn monitored(&mut self, chore: Chore, work: impl FnOnce(&mut Self)) {
        if matches!(chore, Chore::Logging) && self.keyspace.journal.pending().is_empty() {
            return work(self);
        }
        let began = self.watch.read_clock();
        work(self);
        let took = self.watch.read_clock().saturating_sub(began);
        self.stats.chore_times[chore as usize] += took;
        self.note_stall(["aof-write", "expire-cycle"][chore as usize], Duration::from_nanos(took));
    }
}

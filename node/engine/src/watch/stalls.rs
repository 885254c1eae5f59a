//! The latency monitor: the longest stall of each kind in each second that had one.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::engine::Engine;

const SAMPLES_KEPT: usize = 160;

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

    /// Does some work, and records it as a stall of this kind if it takes long.
    #[inline]
    pub fn monitored(&mut self, kind: &'static str, work: impl FnOnce(&mut Self)) {
        let began = (!self.settings.latency_monitor_threshold.is_zero()).then(|| self.watch.read_clock());
        work(self);
        if let Some(began) = began {
            let took = self.watch.read_clock().saturating_sub(began);
            self.note_stall(kind, Duration::from_nanos(took));
        }
    }
}

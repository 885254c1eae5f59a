//! The counts and times of one command.

use std::time::Duration;

use hdrhistogram::Histogram;
use slotwise_proto::commands::{Flags, Id, Spec};

use super::{NOTABLE, Nanos};

/// The most calls between two that are timed. It is one less than a prime, so that timing falls out of step with
/// pipelines.
const LONGEST_INTERVAL: u32 = 126;

#[derive(Default)]
pub struct Tally {
    /// How many more calls go untimed.
    pub(super) untimed: u32,
    /// A call whose request and reply are together shorter than this cannot be slow.
    pub(super) trivial_bytes: u32,
    /// What `untimed` was when the calls were last added up.
    interval: u32,
    /// How many calls were timed since the last tick.
    samples: u32,
    typical: Nanos,
    pub calls: u64,
    pub time: Nanos,
    /// Those that never ran, and those that ran and gave an error.
    pub rejections: u64,
    pub failures: u64,
    pub(crate) slow: SlowCalls,
    pub distribution: Option<Box<Histogram<u64>>>,
    is_distributed: bool,
}

/// The calls that entered the slow log.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlowCalls {
    pub count: u64,
    pub total: Duration,
    pub longest: Duration,
}

impl SlowCalls {
    pub fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            total: self.total + other.total,
            longest: self.longest.max(other.longest),
        }
    }
}

impl Tally {
    pub(super) fn new(spec: &Spec) -> Self {
        const PROPORTIONATE: &[&str] = &["del", "hgetall", "lrange", "smembers", "xrange", "zrange"];
        let is_proportionate = match spec.id {
            Id::String(_) => spec.name != "lcs",
            Id::PubSub(_) => false,
            _ => spec.flags & (Flags::FAST | Flags::BLOCKING) == Flags::FAST || PROPORTIONATE.contains(&spec.name),
        };
        Self { trivial_bytes: if is_proportionate { 16 * 1024 } else { 0 }, ..Self::default() }
    }

    pub(super) fn is_used(&self) -> bool {
        self.calls + self.rejections > 0
    }

    pub(super) fn record(&mut self, time: Nanos, may_skip: bool, is_distributed: bool) {
        self.add_untimed();
        self.is_distributed = is_distributed;
        self.add(1, time);
        if time < NOTABLE {
            self.typical = time;
            self.samples = self.samples.saturating_add(1);
            // A command that is called rarely is always timed.
            self.interval = if may_skip { self.samples.saturating_sub(16).min(LONGEST_INTERVAL) } else { 0 };
            self.untimed = self.interval;
        }
    }

    pub(super) fn restart(&mut self) {
        self.add_untimed();
        (self.untimed, self.interval, self.samples) = (0, 0, 0);
    }

    fn add_untimed(&mut self) {
        if self.interval > self.untimed {
            self.add((self.interval - self.untimed).into(), self.typical);
            self.interval = self.untimed;
        }
    }

    fn add(&mut self, calls: u64, each: Nanos) {
        self.calls += calls;
        self.time += calls * each;
        if self.is_distributed {
            let new = || Box::new(Histogram::new(2).expect("two digits are allowed"));
            // It grows to hold any value.
            _ = self.distribution.get_or_insert_with(new).record_n(each, calls);
        }
    }

    /// How many calls took up to `bound`.
    pub fn calls_within(&self, bound: Nanos) -> u64 {
        self.distribution.as_ref().map_or(0, |distribution| distribution.count_between(0, bound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_is_counted_though_few_are_timed() {
        let (mut tally, mut timed) = (Tally::default(), 0);
        for call in 0..100_000 {
            match tally.untimed {
                _ if call == 50_000 => tally.record(1_000_000, true, true),
                0 => {
                    tally.record(100, true, true);
                    timed += 1;
                }
                _ => tally.untimed -= 1,
            }
        }
        tally.restart();
        assert_eq!((tally.calls, tally.time), (100_000, 99_999 * 100 + 1_000_000));
        assert_eq!(tally.calls_within(1000), 99_999);
        assert!(timed < 1000);
    }
}

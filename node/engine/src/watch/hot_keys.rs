//! A survey of the keys that take the most time or traffic.

use std::collections::{BTreeSet, HashMap};

use slotwise_proto::slot::Slot;
use slotwise_store::UnixMillis;

use super::Cost;
use crate::args::Args;
use crate::status::Usage;

/// When this many keys have a score, the lower half are forgotten.
const MOST_KEYS: usize = 8192;
/// Keys are told apart by this many of their first bytes.
const LONGEST_KEY: usize = 1024;

#[derive(Default)]
pub(crate) struct Ranking(HashMap<Box<[u8]>, u64>);

impl Ranking {
    fn add(&mut self, key: &[u8], amount: u64) {
        let key = &key[..key.len().min(LONGEST_KEY)];
        if let Some(score) = self.0.get_mut(key) {
            *score += amount;
            return;
        }
        if self.0.len() >= MOST_KEYS {
            let median = *self.0.values().copied().collect::<Vec<_>>().select_nth_unstable(MOST_KEYS / 2).1;
            self.0.retain(|_, score| *score > median);
        }
        self.0.insert(key.into(), amount);
    }

    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut scores: Vec<_> = self.0.iter().map(|(key, &score)| (&**key, score)).collect();
        scores.sort_unstable_by_key(|&(key, score)| (std::cmp::Reverse(score), key));
        scores.truncate(count);
        scores
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    pub by_time: Option<Ranking>,
    pub by_traffic: Option<Ranking>,
    /// How many keys are reported.
    pub count: usize,
    /// One command in this many is looked at.
    pub sample_ratio: u32,
    /// Empty for all.
    pub slots: BTreeSet<Slot>,
    pub deadline: Option<UnixMillis>,
    pub start: (UnixMillis, Usage),
    pub end: Option<(UnixMillis, Usage)>,
    pub all: Cost,
    pub selected: Cost,
    pub sampled: Cost,
}

impl Survey {
    pub fn is_active(&self) -> bool {
        self.end.is_none()
    }

    /// A command's cost is shared evenly among its keys.
    pub(super) fn add(&mut self, args: Args<'_>, slot: Option<Slot>, cost: Cost) {
        if !self.is_active() {
            return;
        }
        self.all += cost;
        if !slot.is_some_and(|slot| self.slots.is_empty() || self.slots.contains(&slot)) {
            return;
        }
        self.selected += cost;
        if self.sample_ratio > 1 && !rand::random_ratio(1, self.sample_ratio) {
            return;
        }
        self.sampled += cost;
        for (ranking, amount) in [(&mut self.by_time, cost.time), (&mut self.by_traffic, cost.input + cost.output)] {
            if let Some(ranking) = ranking {
                args.keys().for_each(|key| ranking.add(key.bytes, amount / args.keys().len() as u64));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_that_comes_late_stands_out_in_bounded_memory() {
        let mut ranking = Ranking::default();
        for number in 0..100_000_u32 {
            ranking.add(&number.to_le_bytes(), 1);
            if number >= 50_000 && number % 100 == 0 {
                ranking.add(b"hot", 1);
            }
        }
        assert!(matches!(ranking.top(1)[..], [(b"hot", 499..=500)]));
        assert!(ranking.0.len() <= MOST_KEYS);
    }
}

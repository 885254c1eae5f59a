//! Who owns which slots, as runs, so that the work is in proportion to the claims.

use std::collections::BTreeMap;

use crate::wire::{Claim, ShardId, SlotRange};

/// Runs of slots that do not overlap, by their first slot, each with its last slot and a value.
pub struct Runs<T>(BTreeMap<u32, (u32, T)>);

pub type Owners = Runs<ShardId>;

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy + PartialEq> Runs<T> {
    /// Gives these slots a value, or none.
    pub fn set(&mut self, SlotRange { first, last }: SlotRange, value: Option<T>) {
        [first, last + 1].into_iter().for_each(|slot| self.split_at(slot));
        self.0.extract_if(first..=last, |_, _| true).for_each(drop);
        self.0.extend(value.map(|value| (first, (last, value))));
    }

    fn split_at(&mut self, slot: u32) {
        if let Some((_, run)) = self.0.range_mut(..slot).next_back().filter(|(_, (last, _))| *last >= slot) {
            let rest = std::mem::replace(run, (slot - 1, run.1));
            self.0.insert(slot, rest);
        }
    }

    pub fn get(&self, slot: u16) -> Option<T> {
        self.run_at(slot.into()).map(|(_, value)| value)
    }

    fn run_at(&self, slot: u32) -> Option<(u32, T)> {
        self.0.range(..=slot).next_back().map(|(_, &run)| run).filter(|&(last, _)| last >= slot)
    }

    /// Whether each of these slots has a value, and one that passes the test.
    pub fn all(&self, ranges: &[SlotRange], test: impl Fn(T) -> bool) -> bool {
        ranges.iter().all(|range| {
            let mut slot = range.first;
            while let Some((last, _)) = self.run_at(slot).filter(|&(_, value)| slot <= range.last && test(value)) {
                slot = last + 1;
            }
            slot > range.last
        })
    }

    /// In order, with neighbours of one value joined.
    pub fn runs(&self) -> Vec<(SlotRange, T)> {
        let mut runs: Vec<(SlotRange, T)> = Vec::new();
        for (&first, &(last, value)) in &self.0 {
            match runs.last_mut() {
                Some((range, other)) if range.last + 1 == first && *other == value => range.last = last,
                _ => runs.push((SlotRange { first, last }, value)),
            }
        }
        runs
    }
}

impl Claim {
    pub fn range(&self) -> SlotRange {
        SlotRange { first: self.first, last: self.last }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn agrees_with_a_table_of_every_slot() {
        let (mut rng, mut runs, mut table) = (ChaCha8Rng::seed_from_u64(1), Runs::default(), [None; 40]);
        for _ in 0..2000 {
            let first = rng.random_range(0..40);
            let (last, value) = (rng.random_range(first..40), Some(rng.random_range(0..3)).filter(|&it| it > 0));
            runs.set(SlotRange { first, last }, value);
            table[first as usize..=last as usize].fill(value);
            assert!((0..40).all(|slot| runs.get(slot) == table[usize::from(slot)]));
            let range = SlotRange { first: first / 2, last };
            let is_ones = table[range.first as usize..=last as usize].iter().all(|&value| value == Some(1));
            assert_eq!(runs.all(&[range], |value| value == 1), is_ones);
            assert_eq!(runs.runs().len(), table.chunk_by(|a, b| a == b).filter(|run| run[0].is_some()).count());
        }
    }
}

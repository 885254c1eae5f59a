//! A set of hash slots.

use std::ops::RangeInclusive;

use crate::slot::{SLOT_COUNT, Slot, database_slot};

/// A bit for each slot: small enough to stay in the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotSet(Box<[u64; SLOT_COUNT / 64]>);

impl Default for SlotSet {
    fn default() -> Self {
        Self(Box::new([0; _]))
    }
}

impl SlotSet {
    pub fn of(ranges: &[RangeInclusive<Slot>]) -> Self {
        let mut set = Self::default();
        for range in ranges {
            let (first, last) = (usize::from(*range.start()), usize::from(*range.end()));
            for at in first / 64..=last / 64 {
                set.0[at] |=
                    (u64::MAX << first.saturating_sub(at * 64)) & (u64::MAX >> (at * 64 + 63).saturating_sub(last));
            }
        }
        set
    }

    pub fn all() -> Self {
        Self(Box::new([u64::MAX; _]))
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[usize::from(slot) % SLOT_COUNT / 64] >> (slot % 64) & 1 == 1
    }

    /// Whether a key of database `db` that hashes to `slot` lives in one of these slots.
    #[inline]
    pub fn holds(&self, db: usize, slot: Slot) -> bool {
        self.contains(if db == 0 { slot } else { database_slot(db) })
    }

    pub fn set(&mut self, slot: Slot, is_member: bool) {
        let (word, bit) = (&mut self.0[usize::from(slot) % SLOT_COUNT / 64], slot % 64);
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&*other.0).for_each(|(mine, theirs)| *mine |= theirs);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&*other.0).for_each(|(mine, theirs)| *mine &= !theirs);
    }

    pub fn keep_only(&mut self, other: &Self) {
        self.0.iter_mut().zip(&*other.0).for_each(|(mine, theirs)| *mine &= theirs);
    }

    /// Whether some slot is in both.
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&*other.0).any(|(mine, theirs)| mine & theirs != 0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(&*other.0).all(|(mine, theirs)| mine & !theirs == 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let words = self.0.iter().zip(0..).filter(|(word, _)| **word != 0);
        words.flat_map(|(_, at): (_, Slot)| at * 64..(at + 1) * 64).filter(|&slot| self.contains(slot))
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.set(slot, true));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_exactly_what_was_put_in() {
        let mut set = SlotSet::of(&[0..=1, 63..=65, 16383..=16383]);
        set.set(64, false);
        assert_eq!(set.iter().collect::<Vec<_>>(), [0, 1, 63, 65, 16383]);
        assert!(set.holds(0, 1) && !set.holds(1, 1));
        assert!(SlotSet::default().is_empty() && !set.is_empty());
    }
}

//! An RDB's hints of how many keys follow. A table that is made large enough at once loads several times faster, but a
//! hint is believed only as far as the data that has come justifies it.

use slotwise_proto::slot::Slot;

/// Each key that arrives earns room for this many.
const TRUST: usize = 32;
/// A table grows to its hint by steps of this factor. It is less than [`TRUST`], so each is earned before it is needed.
const STEP: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    pub db: usize,
    pub slot: Slot,
    pub keys: usize,
}

pub struct Hints {
    /// For how many more keys room may be made.
    credit: usize,
    /// The last hint, and for how many of its keys there is room.
    wanted: Option<(Hint, usize)>,
}

impl Hints {
    pub fn new(credit: usize) -> Self {
        Self { credit, wanted: None }
    }

    pub fn hear(&mut self, hint: Hint) {
        self.wanted = Some((hint, 0));
    }

    /// Notes that keys have arrived, and says what room to make now.
    #[inline]
    pub fn next_step(&mut self, arrived: usize) -> Option<Hint> {
        self.credit += TRUST * arrived;
        let (hint, granted) = self.wanted.as_mut()?;
        let steps = std::iter::successors(Some(hint.keys), |keys| Some(keys / STEP));
        let keys = steps.take_while(|keys| keys > granted).find(|&keys| keys <= self.credit)?;
        (*granted, self.credit) = (keys, self.credit - keys);
        Some(Hint { keys, ..*hint })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step's room, with how many keys had arrived by then.
    fn steps(hinted: usize, sent: usize) -> Vec<(usize, usize)> {
        let mut hints = Hints::new(0);
        hints.hear(Hint { db: 0, slot: 0, keys: hinted });
        (1..=sent / 32).filter_map(|batch| Some((hints.next_step(32)?.keys, batch * 32))).collect()
    }

    #[test]
    fn a_true_hint_rehashes_few_keys() {
        let steps = steps(50_000_000, 5_000_000);
        assert_eq!(steps.last().unwrap().0, 50_000_000);
        assert!(steps.windows(2).all(|pair| pair[1].1 <= pair[0].0), "a table filled up before its next step");
        assert!(steps.iter().map(|&(_, arrived)| arrived).sum::<usize>() < 50_000_000 / 25);
    }

    #[test]
    fn a_false_hint_gets_room_in_proportion_to_the_data() {
        for hinted in [1 << 25, 1 << 40, usize::MAX] {
            assert!(steps(hinted, 10_000).iter().map(|&(room, _)| room).sum::<usize>() <= TRUST * 10_000);
        }
    }
}

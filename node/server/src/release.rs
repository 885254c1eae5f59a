//! Works out which turns' replies may leave, from how much of the journal is safe.

use std::collections::VecDeque;

use slotwise_engine::Released;

/// Turns that wait for the journal to be safe up to an offset, oldest first.
#[derive(Default)]
struct Queue {
    waiting: VecDeque<(u64, u64)>,
    released: u64,
}

impl Queue {
    #[inline]
    fn advance(&mut self, turn: u64, head: u64, safe: Option<u64>) -> u64 {
        // A later offset belongs to a journal that a full copy has replaced.
        while self.waiting.pop_back_if(|(_, offset)| *offset >= head).is_some() {}
        self.waiting.push_back((turn, head));
        while let Some((turn, _)) = self.waiting.pop_front_if(|(_, offset)| Some(*offset) <= safe) {
            self.released = turn;
        }
        self.released
    }
}

#[derive(Default)]
pub struct Releases {
    reads: Queue,
    writes: Queue,
}

/// The offsets up to which the journal is safe enough to answer clients that read, and clients that wrote.
#[derive(Clone, Copy)]
pub struct Safe {
    pub reads: u64,
    pub writes: u64,
}

impl Releases {
    pub fn so_far(&self) -> Released {
        Released { reads: self.reads.released, writes: self.writes.released }
    }

    /// Ends `turn`, in which clients may have seen the journal up to `head`. Without `safe`, nothing is released.
    #[inline]
    pub fn advance(&mut self, turn: u64, head: u64, safe: Option<Safe>) -> Released {
        Released {
            reads: self.reads.advance(turn, head, safe.map(|safe| safe.reads)),
            writes: self.writes.advance(turn, head, safe.map(|safe| safe.writes)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_is_released_when_what_it_saw_is_safe() {
        let mut releases = Releases::default();
        let mut advance = |turn, head, reads, writes| releases.advance(turn, head, Some(Safe { reads, writes }));
        assert_eq!(advance(1, 10, 10, 0), Released { reads: 1, writes: 0 });
        assert_eq!(advance(2, 10, 10, 9), Released { reads: 2, writes: 0 });
        assert_eq!(advance(3, 20, 10, 10), Released { reads: 2, writes: 2 });
        assert_eq!(advance(4, 20, 20, 20), Released { reads: 4, writes: 4 });
        assert_eq!(releases.advance(5, 20, None), Released { reads: 4, writes: 4 });
    }

    #[test]
    fn a_replaced_journal_holds_up_no_later_turn() {
        let mut queue = Queue::default();
        assert_eq!((queue.advance(1, 900, Some(0)), queue.advance(2, 1000, Some(0))), (0, 0));
        assert_eq!(queue.advance(3, 5, Some(5)), 3);
    }
}

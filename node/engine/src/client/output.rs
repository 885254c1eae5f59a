//! A client's replies, and how many of them it may be sent yet.

use std::collections::VecDeque;

use slotwise_proto::resp::Reply;

/// The last turns whose replies are safe to send: what they saw has been logged and replicated as the settings ask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Released {
    /// For clients that changed nothing in that turn.
    pub reads: u64,
    pub writes: u64,
}

/// Replies from `start` on wait for the release of a turn.
struct Hold {
    start: usize,
    turn: u64,
    wrote: bool,
}

#[derive(Default)]
pub struct Output {
    pub reply: Reply,
    sent: usize,
    holds: VecDeque<Hold>,
}

impl Output {
    #[inline]
    pub fn unsent_len(&self) -> usize {
        self.reply.bytes.len() - self.sent
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    #[inline]
    pub(super) fn hold(&mut self, start: usize, turn: u64, wrote: bool) {
        // A killed client's buffer is gone. A reply that is still to come is held too.
        let is_covered = self.holds.back().is_some_and(|last| last.turn == turn && last.wrote >= wrote);
        if start <= self.reply.bytes.len() && !is_covered {
            self.holds.push_back(Hold { start, turn, wrote });
        }
    }

    /// The bytes that may go out now. `gap` is where a reply is still missing.
    #[inline]
    pub(super) fn sendable(&mut self, released: Released, gap: Option<usize>) -> &[u8] {
        while self
            .holds
            .pop_front_if(|hold| hold.turn <= if hold.wrote { released.writes } else { released.reads })
            .is_some()
        {}
        let end = self.holds.front().map_or(self.reply.bytes.len(), |hold| hold.start);
        &self.reply.bytes[self.sent..gap.map_or(end, |gap| gap.min(end))]
    }

    /// Notes that `count` bytes went out. With `may_move`, their room is reused, which shifts the rest.
    #[inline]
    pub(super) fn advance(&mut self, count: usize, may_move: bool) {
        self.sent += count;
        // Moving no more than was sent keeps the cost linear for a slow reader.
        if may_move && self.sent >= self.unsent_len() {
            self.reply.bytes.drain(..self.sent);
            self.holds.iter_mut().for_each(|hold| hold.start -= self.sent);
            self.sent = 0;
        }
    }

    /// Writes a late reply into its place, and returns its length.
    pub(super) fn fill(&mut self, at: usize, write: impl FnOnce(&mut Reply)) -> usize {
        let before = self.reply.bytes.len();
        self.reply.insert(at, write);
        let added = self.reply.bytes.len() - before;
        self.holds.iter_mut().filter(|hold| hold.start > at).for_each(|hold| hold.start += added);
        added
    }

    pub(super) fn discard(&mut self) {
        *self = Self::default();
    }

    /// Gives back the room that a burst of replies took.
    pub(super) fn shrink(&mut self) {
        const KEPT: usize = 1024;
        if self.unsent_len() == 0 {
            self.reply.bytes.shrink_to(KEPT);
        }
    }
}

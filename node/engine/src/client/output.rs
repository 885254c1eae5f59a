//! A client's replies, and how many of them it may be sent yet.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Write};

use slotwise_proto::resp::Reply;
use slotwise_store::SharedBytes;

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

/// Bytes that are sent from where they are, rather than copied. They belong at `at` in the reply buffer, always inside
/// a message, so that no hold or gap is ever at the same place.
pub(crate) struct Shared {
    pub(crate) at: usize,
    bytes: SharedBytes,
}

impl Shared {
    /// Ends the message that has begun in `out` with `bytes` and a line end. The result is for [`Output::share`].
    #[inline]
    pub fn ending(out: &mut Reply, bytes: SharedBytes) -> Self {
        let at = out.bytes.len();
        out.bytes.extend_from_slice(b"\r\n");
        Self { at, bytes }
    }
}

/// The outcome of sending.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub count: usize,
    /// The socket took less than it was offered.
    pub is_full: bool,
}

#[derive(Default)]
pub struct Output {
    pub reply: Reply,
    sent: usize,
    holds: VecDeque<Hold>,
    shared: VecDeque<Shared>,
    /// How much of the first of `shared` has gone, and how much of them all has not.
    shared_sent: usize,
    shared_unsent: usize,
    /// The most that `reply` has held lately.
    peak: usize,
}

impl Output {
    #[inline]
    pub fn unsent_len(&self) -> usize {
        self.reply.bytes.len() - self.sent + self.shared_unsent
    }

    pub(super) fn shared_len(&self) -> usize {
        self.shared_unsent
    }

    #[inline]
    pub(crate) fn share(&mut self, shared: Shared) {
        self.shared_unsent += shared.bytes.len();
        self.shared.push_back(shared);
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

    /// Where the replies that may go out now end. `gap` is where a reply is still missing.
    #[inline]
    pub(super) fn sendable_end(&mut self, released: Released, gap: Option<usize>) -> usize {
        while self
            .holds
            .pop_front_if(|hold| hold.turn <= if hold.wrote { released.writes } else { released.reads })
            .is_some()
        {}
        let end = self.holds.front().map_or(self.reply.bytes.len(), |hold| hold.start);
        gap.map_or(end, |gap| gap.min(end))
    }

    /// Writes at most `most` bytes of the replies before `end` to a socket that does not block.
    #[inline]
    pub(super) fn send(&mut self, end: usize, most: usize, socket: &mut impl Write) -> io::Result<Sent> {
        let mut sent = Sent::default();
        while self.sent < end && sent.count < most && !sent.is_full {
            let (offered, written) = if self.shared.is_empty() {
                let bytes = &self.reply.bytes[self.sent..end.min(self.sent + most - sent.count)];
                (bytes.len(), socket.write(bytes))
            } else {
                let pieces = self.pieces(end, most - sent.count);
                (pieces.iter().map(|piece| piece.len()).sum(), socket.write_vectored(&pieces))
            };
            let count = match written {
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                outcome => outcome?,
            };
            self.advance(count);
            sent = Sent { count: sent.count + count, is_full: count < offered };
        }
        Ok(sent)
    }

    /// The next `most` bytes before `end`, or as many as one system call takes.
    fn pieces(&self, end: usize, mut most: usize) -> Vec<IoSlice<'_>> {
        const MOST_PIECES: usize = 1024;
        let mut pieces = Vec::with_capacity(MOST_PIECES.min(2 * self.shared.len() + 1));
        let (mut shared, mut from, mut skipped) = (self.shared.iter(), self.sent, self.shared_sent);
        while from < end && most > 0 && pieces.len() + 2 <= MOST_PIECES {
            let next = shared.next().filter(|next| next.at < end);
            let (to, bytes) = next.map_or((end, &[][..]), |next| (next.at, &next.bytes[skipped..]));
            for part in [&self.reply.bytes[from..to], bytes] {
                let part = &part[..part.len().min(most)];
                pieces.extend((!part.is_empty()).then(|| IoSlice::new(part)));
                most -= part.len();
            }
            (from, skipped) = (to, 0);
        }
        pieces
    }

    #[inline]
    fn advance(&mut self, mut count: usize) {
        while let Some(next) = self.shared.front().filter(|next| self.sent + count > next.at) {
            count -= next.at - self.sent;
            let taken = count.min(next.bytes.len() - self.shared_sent);
            (self.sent, count) = (next.at, count - taken);
            self.shared_unsent -= taken;
            self.shared_sent += taken;
            if self.shared_sent == next.bytes.len() {
                self.shared.pop_front();
                self.shared_sent = 0;
            }
        }
        self.sent += count;
    }

    /// Reuses the room of what has been sent, which shifts the rest.
    #[inline]
    pub(super) fn compact(&mut self) {
        self.peak = self.peak.max(self.reply.bytes.len());
        // Moving no more than was sent keeps the cost linear for a slow reader.
        if self.sent > 0 && 2 * self.sent >= self.reply.bytes.len() {
            self.reply.bytes.drain(..self.sent);
            self.holds.iter_mut().for_each(|hold| hold.start -= self.sent);
            self.shared.iter_mut().for_each(|shared| shared.at -= self.sent);
            self.sent = 0;
        }
    }

    /// Writes a late reply into its place, and returns its length.
    pub(super) fn fill(&mut self, at: usize, write: impl FnOnce(&mut Reply)) -> usize {
        let before = self.reply.bytes.len();
        self.reply.insert(at, write);
        let added = self.reply.bytes.len() - before;
        self.holds.iter_mut().filter(|hold| hold.start > at).for_each(|hold| hold.start += added);
        self.shared.iter_mut().filter(|shared| shared.at > at).for_each(|shared| shared.at += added);
        added
    }

    pub(super) fn discard(&mut self) {
        *self = Self::default();
    }

    /// Gives back room that a busy client has not needed for a few calls of this.
    pub(super) fn relax(&mut self) {
        const KEPT: usize = 16 * 1024;
        self.peak = self.reply.bytes.len().max(self.peak / 4 * 3);
        if self.reply.bytes.capacity() > KEPT.max(8 * self.peak) {
            self.reply.bytes.shrink_to(self.peak);
        }
    }

    /// Gives back nearly all room, if nothing waits to be sent.
    pub(super) fn shrink(&mut self) {
        const KEPT: usize = 1024;
        if self.unsent_len() == 0 {
            self.reply.bytes.shrink_to(KEPT);
            self.shared.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn shared_bytes_arrive_in_their_place_however_the_socket_cuts_them() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut output, mut expected, mut received) = (Output::default(), Vec::new(), Vec::new());
        for turn in 1..3000 {
            output.hold(output.reply.bytes.len(), turn, false);
            let released_len = expected.len();
            for _ in 0..rng.random_range(0..4) {
                let (head, body): ([u8; 3], Vec<u8>) = (rng.random(), (0..rng.random_range(1..40)).collect());
                output.reply.bytes.extend(head);
                expected.extend(head);
                if rng.random() {
                    let shared = Shared::ending(&mut output.reply, body.clone().into());
                    output.share(shared);
                    expected.extend([&body[..], b"\r\n"].concat());
                }
            }
            let end = output.sendable_end(Released { reads: turn - 1, writes: 0 }, None);
            let (mut room, most) = (vec![0; rng.random_range(0..120)], rng.random_range(1..120));
            let sendable = most.min(released_len - received.len());
            let sent = output.send(end, most, &mut &mut room[..]).unwrap();
            assert_eq!((sent.count, sent.is_full), (sendable.min(room.len()), room.len() < sendable));
            received.extend(&room[..sent.count]);
            output.compact();
            assert_eq!(output.unsent_len(), expected.len() - received.len());
        }
        assert!(received.len() > 30_000 && expected.starts_with(&received));
    }
}

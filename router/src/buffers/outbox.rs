//! What waits to be written to a socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use slotwise_proto::resp::Reply;
use tokio::io::AsyncWrite;

use super::Text;

const PIECES_PER_WRITE: usize = 64;

#[derive(Default)]
pub struct Outbox {
    pub short: Reply,
    /// How much of `short` has been written.
    cursor: usize,
    /// Each with the offset in `short` at which it belongs.
    long: VecDeque<(usize, Bytes)>,
    long_bytes: usize,
    written: usize,
}

/// The end of an outbox. It holds until the next write.
#[derive(Clone, Copy)]
pub struct Mark {
    short: usize,
    long: usize,
}

impl Outbox {
    #[inline]
    pub fn push(&mut self, text: Text<'_>) {
        match text {
            Text::Short(bytes) => self.short.bytes.extend_from_slice(bytes),
            Text::Long(bytes) => {
                self.long.push_back((self.short.bytes.len(), bytes.clone()));
                self.long_bytes += bytes.len();
            }
        }
    }

    #[inline]
    pub fn unwritten(&self) -> usize {
        self.short.bytes.len() - self.cursor + self.long_bytes
    }

    /// Since the start.
    #[inline]
    pub fn written(&self) -> usize {
        self.written
    }

    pub fn mark(&self) -> Mark {
        Mark { short: self.short.bytes.len(), long: self.long.len() }
    }

    /// Takes back what was added after the mark.
    pub fn rewind(&mut self, mark: Mark) {
        self.short.bytes.truncate(mark.short);
        self.long_bytes -= self.long.drain(mark.long..).map(|(_, bytes)| bytes.len()).sum::<usize>();
    }

    /// The short text that was added after the mark.
    pub fn since(&self, mark: Mark) -> &[u8] {
        &self.short.bytes[mark.short..]
    }

    /// Ready once all is written.
    #[inline]
    pub fn poll_write(&mut self, cx: &mut Context<'_>, socket: &mut (impl AsyncWrite + Unpin)) -> Poll<io::Result<()>> {
        let outcome = self.poll_drain(cx, socket);
        if self.cursor >= self.short.bytes.len() / 2 {
            self.short.bytes.drain(..self.cursor);
            self.long.iter_mut().for_each(|(at, _)| *at -= self.cursor);
            self.cursor = 0;
        }
        outcome
    }

    /// Frees what the buffer has beyond `most` bytes, and beyond what it needs.
    #[inline]
    pub fn trim(&mut self, most: usize) {
        self.short.bytes.shrink_to(most.max(2 * self.short.bytes.len()));
    }

    #[inline]
    fn poll_drain(&mut self, cx: &mut Context<'_>, socket: &mut (impl AsyncWrite + Unpin)) -> Poll<io::Result<()>> {
        while self.unwritten() > 0 {
            let count = match self.long.is_empty() {
                true => ready!(Pin::new(&mut *socket).poll_write(cx, &self.short.bytes[self.cursor..]))?,
                false => ready!(Pin::new(&mut *socket).poll_write_vectored(cx, &self.pieces()))?,
            };
            self.advance(count);
        }
        Pin::new(socket).poll_flush(cx)
    }

    fn pieces(&self) -> Vec<IoSlice<'_>> {
        let (short, mut from) = (&self.short.bytes, self.cursor);
        let pairs = self.long.iter().flat_map(|(at, long)| [&short[std::mem::replace(&mut from, *at)..*at], long]);
        let tail = &short[self.long.back().map_or(self.cursor, |(at, _)| *at)..];
        pairs.chain([tail]).filter(|piece| !piece.is_empty()).take(PIECES_PER_WRITE).map(IoSlice::new).collect()
    }

    #[inline]
    fn advance(&mut self, mut count: usize) {
        self.written += count;
        while let Some((at, long)) = self.long.front_mut().filter(|(at, _)| self.cursor + count > *at) {
            count -= *at - std::mem::replace(&mut self.cursor, *at);
            let taken = count.min(long.len());
            long.advance(taken);
            (count, self.long_bytes) = (count - taken, self.long_bytes - taken);
            self.long.pop_front_if(|(_, long)| long.is_empty());
        }
        self.cursor += count;
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use proptest::prelude::*;

    use super::*;

    /// Takes only as many bytes as it has been given room for.
    #[derive(Default)]
    struct Narrow {
        taken: Vec<u8>,
        room: usize,
    }

    impl AsyncWrite for Narrow {
        fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
            self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
        }

        fn poll_write_vectored(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
            pieces: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            let bytes: Vec<u8> = pieces.iter().flat_map(|piece| piece.iter().copied()).take(self.room).collect();
            self.room -= bytes.len();
            self.taken.extend(&bytes);
            if bytes.is_empty() { Poll::Pending } else { Poll::Ready(Ok(bytes.len())) }
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.poll_flush(cx)
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn texts_come_out_in_order_however_the_writes_are_cut(
            steps in prop::collection::vec(("[a-z]{1,9}", any::<(bool, bool)>(), 0..7usize), 0..200),
        ) {
            let (mut outbox, mut socket, mut expected) = (Outbox::default(), Narrow::default(), Vec::new());
            let cx = &mut Context::from_waker(Waker::noop());
            for (text, (is_long, is_kept), room) in steps {
                let (text, mark) = (Bytes::from(text), outbox.mark());
                outbox.push(if is_long { Text::Long(&text) } else { Text::Short(&text) });
                if is_kept { expected.extend(text) } else { outbox.rewind(mark) }
                socket.room = room / 2;
                _ = outbox.poll_write(cx, &mut socket);
                prop_assert_eq!((outbox.written(), outbox.unwritten()), (socket.taken.len(), expected.len() - socket.taken.len()));
            }
            socket.room = usize::MAX;
            prop_assert!(outbox.poll_write(cx, &mut socket).is_ready());
            prop_assert_eq!(socket.taken, expected);
        }
    }
}

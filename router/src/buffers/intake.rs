//! What has been read from a socket.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use slotwise_net::AsyncStream;
use tokio::io::AsyncReadExt;

const FIRST_ROOM: usize = 16 * 1024;
const MOST_ROOM: usize = 256 * 1024;

/// Its front can be split off and shared. The memory is used again once nothing shares it.
pub struct Intake {
    pub bytes: BytesMut,
    /// How much to read at once. It grows while reads fill it.
    room: usize,
    /// The largest buffer so far.
    peak: usize,
}

impl Default for Intake {
    fn default() -> Self {
        Self { bytes: BytesMut::new(), room: FIRST_ROOM, peak: 0 }
    }
}

impl Intake {
    /// Reads once. `expected` bytes are known to be on their way, and get room in one piece.
    #[inline]
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut AsyncStream,
        expected: usize,
    ) -> Poll<io::Result<usize>> {
        let (least, spare) = (expected + self.room / 4, |it: &BytesMut| it.capacity() - it.len());
        let wanted = least.max(self.room);
        if !self.bytes.try_reclaim(wanted) && spare(&self.bytes) < least.min(wanted / 2).max(expected) {
            self.bytes.reserve(wanted);
            self.peak = self.peak.max(self.bytes.capacity());
        }
        let count = ready!(pin!(socket.read_buf(&mut self.bytes)).poll(cx))?;
        if spare(&self.bytes) == 0 {
            self.room = (2 * self.room).min(MOST_ROOM);
        }
        Poll::Ready(Ok(count))
    }

    /// Frees an empty buffer that has grown beyond `most` bytes.
    #[inline]
    pub fn trim(&mut self, most: usize) {
        if self.peak > most && self.bytes.is_empty() {
            *self = Self::default();
        }
    }
}

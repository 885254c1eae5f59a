//! What a client has sent that has not run yet. Most clients have none between turns.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use slotwise_net::{Received, Stream};
use slotwise_store::Excerpt;

/// The most that one client is read in a turn, unless it is in the middle of a larger request.
pub const READ_SHARE: usize = 64 * 1024;
pub const LARGE_READ_SHARE: usize = 1024 * 1024;
/// A buffer is at most this many times what has arrived, whatever a header promises.
const TRUST: usize = 16;
/// Room for the options after a long value.
const TAIL: usize = 128;

#[derive(Default)]
pub struct Unread {
    bytes: Vec<u8>,
    start: usize,
}

impl Unread {
    /// `awaited` is the word that is cut, counted from the start of `bytes`.
    pub fn holding(bytes: &[u8], awaited: &Range<usize>) -> Self {
        let capacity = fitted_capacity(bytes.len(), awaited).unwrap_or(bytes.len());
        let mut unread = Self { bytes: Vec::with_capacity(capacity), start: 0 };
        unread.bytes.extend_from_slice(bytes);
        unread
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// Reads once more. A request that is mostly one long word gets a buffer of its own size, which can be stored as it is.
    pub fn receive(&mut self, socket: &mut Stream, awaited: &Range<usize>, scratch: &mut [u8]) -> io::Result<Received> {
        let (len, capacity) = (self.len(), self.bytes.capacity());
        let most = if let Some(fitted) = fitted_capacity(len, awaited) {
            if self.start > 0 || capacity > fitted || capacity < fitted.min(len + READ_SHARE) {
                *self = Self::holding(&self.bytes[self.start..], awaited);
            }
            LARGE_READ_SHARE.min(self.bytes.capacity() - len)
        } else {
            // Moving no more than has run keeps the cost linear.
            if self.start >= len {
                self.bytes.drain(..std::mem::take(&mut self.start));
            }
            (len * 4).clamp(READ_SHARE, LARGE_READ_SHARE)
        };
        socket.receive_onto(&mut self.bytes, most, scratch)
    }

    /// `run` gets the buffer and where its input starts, and says how much it used. It may keep the buffer.
    pub fn offer(&mut self, run: impl FnOnce(&Arc<Vec<u8>>, usize) -> usize) {
        let buffer = Arc::new(std::mem::take(&mut self.bytes));
        let start = self.start + run(&buffer, self.start);
        *self = match Arc::try_unwrap(buffer) {
            Ok(bytes) if start < bytes.len() => Self { bytes, start },
            Ok(_) => Self::default(),
            Err(kept) => Self { bytes: kept[start..].to_vec(), start: 0 },
        };
    }
}

fn fitted_capacity(arrived: usize, awaited: &Range<usize>) -> Option<usize> {
    let whole = awaited.end + TAIL;
    (Excerpt::is_worthwhile(awaited.len(), whole) && arrived < whole)
        .then(|| whole.min(READ_SHARE.max(arrived * TRUST)))
}

//! A long string that stays in the buffer in which it arrived, and so is never copied.

use std::ops::{Deref, Range};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Excerpt {
    buffer: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl Excerpt {
    /// Below this, the buffer stays in the cache and copying costs little.
    pub const SHORTEST: usize = 96 * 1024;

    /// Whether a string is long enough, and would waste little enough of a buffer of `capacity` bytes.
    #[inline]
    pub fn is_worthwhile(len: usize, capacity: usize) -> bool {
        len >= Self::SHORTEST && capacity <= len + len / 128
    }

    /// `None` unless `part` lies within `buffer` and is worth keeping it for.
    pub fn of(buffer: &Arc<Vec<u8>>, part: &[u8]) -> Option<Self> {
        let start = buffer.element_offset(part.first()?)?;
        Self::is_worthwhile(part.len(), buffer.capacity())
            .then(|| Self { buffer: Arc::clone(buffer), range: start..start + part.len() })
    }

    pub fn footprint(&self) -> usize {
        self.buffer.capacity()
    }
}

impl Deref for Excerpt {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

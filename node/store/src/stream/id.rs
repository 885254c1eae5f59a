//! The name of an entry.

use std::ops::Deref;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub millis: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const ZERO: Self = Self { millis: 0, sequence: 0 };
    pub const MAX: Self = Self { millis: u64::MAX, sequence: u64::MAX };

    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// `millis-sequence`.
    #[inline]
    pub fn text(self) -> IdText {
        let (mut bytes, mut digits) = ([b'-'; 41], itoa::Buffer::new());
        let millis = digits.format(self.millis).as_bytes();
        let start = millis.len() + 1;
        bytes[..millis.len()].copy_from_slice(millis);
        let sequence = digits.format(self.sequence).as_bytes();
        bytes[start..][..sequence.len()].copy_from_slice(sequence);
        IdText { bytes, len: start + sequence.len() }
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        Self::from(id.millis) << 64 | Self::from(id.sequence)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> Self {
        Self { millis: (number >> 64) as u64, sequence: number as u64 }
    }
}

pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

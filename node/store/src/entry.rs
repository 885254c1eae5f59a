//! The layout of an entry in its cell: a 6-byte header, the deadline if any, the key, the value.
//!
//! A key or value that is too long for the cell is replaced by the 4-byte number of an object.

use std::ops::Range;

use crate::{Kind, Object, Payload, Value};

pub type UnixMillis = i64;

/// When, or how often, a key was used. The engine decides what it means; only the low [`Entry::ACCESS_BITS`] are kept.
pub type Access = u32;

const HEADER_BYTES: usize = 6;
const DEADLINE_BYTES: usize = 8;
pub(crate) const OBJECT_ID_BYTES: usize = 4;

/// A key as stored.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    pub deadline: Option<UnixMillis>,
    pub access: Access,
}

impl<'a> Entry<'a> {
    pub const ACCESS_BITS: u32 = ACCESS.bits;

    #[inline(always)]
    pub(crate) fn decode(cell: &'a [u8], object: impl Fn(u32) -> &'a Object) -> Self {
        let header = Header::read(cell);
        Self {
            key: header.key(cell, &object),
            value: header.value(cell, &object),
            deadline: header.deadline(cell),
            access: header.access(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    /// In a length field, this stands for an object.
    #[inline]
    pub const fn max(self) -> usize {
        (1 << self.bits) - 1
    }
}

pub(crate) const KIND: Field = Field { shift: 0, bits: 4 };
pub(crate) const VALUE_LEN: Field = Field { shift: 4, bits: 12 };
pub(crate) const KEY_LEN: Field = Field { shift: 16, bits: 8 };
pub(crate) const HAS_DEADLINE: Field = Field { shift: 24, bits: 1 };
/// Differs from its table's mark while a running snapshot still needs the entry.
pub(crate) const MARK: Field = Field { shift: 25, bits: 1 };
pub(crate) const ACCESS: Field = Field { shift: 26, bits: 22 };

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Header(u64);

impl Header {
    #[inline(always)]
    pub fn read(cell: &[u8]) -> Self {
        let high = u16::from_le_bytes(array_at(cell, 4));
        Self(u64::from(u32::from_le_bytes(array_at(cell, 0))) | u64::from(high) << 32)
    }

    #[inline(always)]
    pub fn write(self, cell: &mut [u8]) {
        cell[..HEADER_BYTES].copy_from_slice(&self.0.to_le_bytes()[..HEADER_BYTES]);
    }

    #[inline]
    pub fn get(self, field: Field) -> usize {
        (self.0 >> field.shift) as usize & field.max()
    }

    #[inline]
    pub fn with(self, field: Field, value: usize) -> Self {
        Self(self.0 & !((field.max() as u64) << field.shift) | ((value & field.max()) as u64) << field.shift)
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::from_code(self.get(KIND) as u8).expect("a used cell has a kind")
    }

    /// The bytes of its cell that the entry uses.
    #[inline]
    pub fn size(self) -> usize {
        self.value_range().end
    }

    #[inline(always)]
    pub fn key_range(self) -> Range<usize> {
        let start = HEADER_BYTES + DEADLINE_BYTES * self.get(HAS_DEADLINE);
        start..start + self.stored_len(KEY_LEN)
    }

    #[inline(always)]
    pub fn value_range(self) -> Range<usize> {
        let start = self.key_range().end;
        start..start + self.stored_len(VALUE_LEN)
    }

    #[inline(always)]
    pub fn deadline(self, cell: &[u8]) -> Option<UnixMillis> {
        (self.get(HAS_DEADLINE) == 1).then(|| UnixMillis::from_le_bytes(array_at(cell, HEADER_BYTES)))
    }

    #[inline]
    pub fn write_deadline(cell: &mut [u8], deadline: UnixMillis) {
        cell[HEADER_BYTES..][..DEADLINE_BYTES].copy_from_slice(&deadline.to_le_bytes());
    }

    #[inline(always)]
    pub fn key<'a>(self, cell: &'a [u8], object: impl Fn(u32) -> &'a Object) -> &'a [u8] {
        match self.key_object(cell).map(|id| object(id).into()) {
            Some(Payload::Bytes(long)) => long,
            _ => &cell[self.key_range()],
        }
    }

    #[inline(always)]
    pub fn value<'a>(self, cell: &'a [u8], object: impl Fn(u32) -> &'a Object) -> Value<'a> {
        let payload = match self.value_object(cell) {
            Some(id) => object(id).into(),
            None => Payload::Bytes(&cell[self.value_range()]),
        };
        Value { kind: self.kind(), payload }
    }

    #[inline(always)]
    pub fn key_object(self, cell: &[u8]) -> Option<u32> {
        self.is_object(KEY_LEN).then(|| u32::from_le_bytes(array_at(cell, self.key_range().start)))
    }

    #[inline(always)]
    pub fn access(self) -> Access {
        self.get(ACCESS) as Access
    }

    #[inline(always)]
    pub fn has_value_object(self) -> bool {
        self.is_object(VALUE_LEN)
    }

    #[inline(always)]
    pub fn value_object(self, cell: &[u8]) -> Option<u32> {
        self.is_object(VALUE_LEN).then(|| u32::from_le_bytes(array_at(cell, self.key_range().end)))
    }

    #[inline]
    fn is_object(self, len: Field) -> bool {
        self.get(len) == len.max()
    }

    #[inline]
    fn stored_len(self, len: Field) -> usize {
        if self.is_object(len) { OBJECT_ID_BYTES } else { self.get(len) }
    }
}

/// The longest value that is sure to fit in a cell beside this key and a deadline.
#[inline]
pub(crate) fn max_inline_value(key: &[u8]) -> usize {
    crate::slab::MAX_CELL - HEADER_BYTES - DEADLINE_BYTES - key.len().min(KEY_LEN.max())
}

#[inline(always)]
fn array_at<const N: usize>(cell: &[u8], at: usize) -> [u8; N] {
    *cell[at..].first_chunk().expect("the header describes the cell")
}

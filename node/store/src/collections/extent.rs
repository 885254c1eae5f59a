//! The size of a run of list elements as Redis counts it, and `list-max-listpack-size`, which is set in those terms.

use std::iter;
use std::ops::{Add, Range};

use slotwise_proto::number::parse_i64;

use super::chain::{self, Chain};
use super::holder::Buffer;
use super::list::End;

const EMPTY_LISTPACK_BYTES: usize = 7;
/// What Redis allows for the framing of an element that it is about to add to a node.
const FRAMING_ESTIMATE: usize = 8;
/// A limit on the number of elements comes with this limit on their size.
const COUNTED_NODE_BYTES: usize = 8192;

/// How many elements a chain has, and how many bytes they would take in a listpack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub len: u32,
    /// Wraps for an element of 4 GiB, which no request can carry.
    pub listpack_bytes: u32,
}

impl Extent {
    #[inline]
    pub fn len(self) -> usize {
        self.len as usize
    }

    /// What Redis expects `elements` to add when it decides whether a list stays a listpack.
    #[inline]
    pub fn estimate<'e>(elements: impl Iterator<Item = &'e [u8]>) -> Self {
        elements.fold(Self::default(), |sum, element| sum + Self { len: 1, listpack_bytes: element.len() as u32 })
    }

    #[inline]
    fn measure<'e>(elements: impl Iterator<Item = &'e [u8]>) -> Self {
        elements.fold(Self::default(), |sum, element| sum + Self { len: 1, listpack_bytes: listpack_size(element) })
    }

    /// [`chain::replace`] on the chain that this describes.
    #[inline]
    pub fn replace<'e>(
        &mut self,
        buffer: &mut impl Buffer,
        range: Range<usize>,
        new: impl Iterator<Item = &'e [u8]> + Clone,
        leaving: impl FnOnce(Chain<'_>),
    ) {
        let len = self.len();
        *self = *self + Self::measure(new.clone());
        chain::replace(buffer, len, range, new, |old| {
            let gone = Self::measure(old.clone());
            self.len -= gone.len;
            self.listpack_bytes = self.listpack_bytes.saturating_sub(gone.listpack_bytes);
            leaving(old);
        });
    }

    /// Removes up to `most` copies of `element`, those nearest `end` first, and returns how many.
    pub fn remove_equal(&mut self, buffer: &mut impl Buffer, end: End, most: usize, element: &[u8]) -> usize {
        let whole = Chain::new(buffer.bytes(), self.len());
        let mut numbered = whole.enumerate();
        let mut found = iter::from_fn(|| end.next(&mut numbered)).filter(|(_, other)| *other == element).take(most);
        let Some((nearest, _)) = found.next() else { return 0 };
        let (removed, furthest) = found.fold((1, nearest), |(count, _), (index, _)| (count + 1, index));

        let range = nearest.min(furthest)..nearest.max(furthest) + 1;
        let copy = if removed < range.len() { buffer.bytes().to_vec() } else { Vec::new() };
        let between =
            if copy.is_empty() { Chain::default() } else { Chain::new(&copy, self.len()).range(range.clone()) };
        self.replace(buffer, range, between.filter(|other| *other != element), |_| ());
        removed
    }
}

impl Add for Extent {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { len: self.len + other.len, listpack_bytes: self.listpack_bytes.saturating_add(other.listpack_bytes) }
    }
}

#[inline]
pub(crate) fn listpack_size(element: &[u8]) -> u32 {
    match (parse_i64(element), element.len() as u32) {
        (Some(number), _) => listpack_integer_size(number),
        (None, len @ 0..64) => len + 2,
        (None, len @ 64..126) => len + 3,
        (None, len @ 126..4096) => len + 4,
        (None, len @ 4096..16_378) => len + 7,
        (None, len) => len.saturating_add(8),
    }
}

#[inline]
pub(crate) fn listpack_integer_size(number: i64) -> u32 {
    match number {
        0..128 => 2,
        -4096..4096 => 3,
        _ => match super::narrow::width(number) {
            width @ ..=4 => width as u32 + 2,
            _ => 10,
        },
    }
}

/// What one of Redis's listpacks may hold.
#[derive(Clone, Copy, Debug)]
pub enum NodeLimit {
    Bytes(usize),
    Elements(usize),
}

impl NodeLimit {
    /// -1 to -5 stand for 4 to 64 KiB; anything else is a number of elements.
    #[inline]
    pub fn new(list_max_listpack_size: i64) -> Self {
        match list_max_listpack_size {
            ..0 => Self::Bytes(2048 << list_max_listpack_size.unsigned_abs().min(5)),
            elements => Self::Elements(elements.max(1) as usize),
        }
    }

    #[inline]
    pub fn bytes(self) -> Option<usize> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Elements(_) => None,
        }
    }

    #[inline]
    pub fn holds(self, extent: Extent) -> bool {
        let bytes = EMPTY_LISTPACK_BYTES + extent.listpack_bytes as usize;
        match self {
            Self::Bytes(most) => bytes <= most,
            Self::Elements(most) => extent.len() <= most && bytes <= COUNTED_NODE_BYTES,
        }
    }

    #[inline]
    pub fn node_admits(self, node: Extent, element: &[u8]) -> bool {
        self.holds(node + Extent { len: 1, listpack_bytes: (element.len() + FRAMING_ESTIMATE) as u32 })
    }

    pub fn needs_own_node(self, element: &[u8]) -> bool {
        element.len() > self.bytes().unwrap_or(COUNTED_NODE_BYTES)
    }

    /// Whether a list of one node is small enough to become a listpack again.
    #[inline]
    pub fn is_half_full(self, extent: Extent) -> bool {
        let bytes = EMPTY_LISTPACK_BYTES + extent.listpack_bytes as usize;
        match self {
            Self::Bytes(most) => bytes <= most / 2,
            Self::Elements(most) => extent.len() <= most / 2 && (extent.len() > 1 || bytes <= COUNTED_NODE_BYTES),
        }
    }
}

//! The packed form of list elements.
//!
//! ```text
//! link | element | link | element | link
//! ```
//!
//! A link is the XOR of the lengths on either side of it, counting zero beyond the ends. Whoever knows one length
//! learns the next, so one byte per element lets a reader walk either way, and any edit is a single splice.
//! A link too large for a byte is a longer integer with a marker at both ends.

use std::ops::Range;

use super::holder::Buffer;

const MARK_16_BITS: u8 = 254;
const MARK_64_BITS: u8 = 255;

pub const EMPTY: [u8; 1] = [0];

/// The elements of a chain that have not been read yet.
#[derive(Clone, Default)]
pub struct Chain<'a> {
    /// From the link before the first of them to the link after the last.
    bytes: &'a [u8],
    len: usize,
    length_before: usize,
    length_after: usize,
}

impl<'a> Chain<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], len: usize) -> Self {
        Self { bytes, len, length_before: 0, length_after: 0 }
    }

    /// Narrows a whole chain to `range`, and says where in the chain's bytes that starts.
    ///
    /// Of the three parts that the range makes, it does not walk the longest.
    #[inline(always)]
    fn locate(mut self, range: Range<usize>) -> (usize, Self) {
        let (before, after, size) = (range.start, self.len - range.end, self.bytes.len());
        if before > after.max(range.len()) {
            self.drop_back(after);
            let mut earlier = self.clone();
            earlier.drop_back(range.len());
            let (link, link_size) = last_link(earlier.bytes);
            let (start, length_before) = (earlier.bytes.len() - link_size, link ^ earlier.length_after);
            return (start, Self { bytes: &self.bytes[start..], len: range.len(), length_before, ..self });
        }
        self.drop_front(before);
        let start = size - self.bytes.len();
        if after <= range.len() {
            self.drop_back(after);
            return (start, self);
        }
        let mut later = self.clone();
        later.drop_front(range.len());
        let (link, link_size) = first_link(later.bytes);
        let bytes = &self.bytes[..self.bytes.len() - later.bytes.len() + link_size];
        (start, Self { bytes, len: range.len(), length_after: link ^ later.length_before, ..self })
    }

    #[inline]
    pub fn range(self, range: Range<usize>) -> Self {
        self.locate(range).1
    }

    #[inline]
    pub fn get(mut self, index: usize) -> Option<&'a [u8]> {
        let from_back = self.len.checked_sub(index + 1)?;
        if index <= from_back { self.nth(index) } else { self.nth_back(from_back) }
    }

    #[inline(always)]
    fn drop_front(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.next());
    }

    #[inline(always)]
    fn drop_back(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.next_back());
    }
}

impl<'a> Iterator for Chain<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        let (link, size) = first_link(self.bytes);
        self.length_before ^= link;
        let (element, rest) = self.bytes[size..].split_at(self.length_before);
        self.bytes = rest;
        Some(element)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<'a> DoubleEndedIterator for Chain<'a> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        let (link, size) = last_link(self.bytes);
        self.length_after ^= link;
        let end = self.bytes.len() - size;
        let (rest, element) = self.bytes[..end].split_at(end - self.length_after);
        self.bytes = rest;
        Some(element)
    }
}

impl ExactSizeIterator for Chain<'_> {}

/// In the chain of `len` elements in `buffer`, shows the elements of `range` to `leaving`
/// and puts `new` in their place.
#[inline]
pub fn replace<'e>(
    buffer: &mut impl Buffer,
    len: usize,
    range: Range<usize>,
    new: impl Iterator<Item = &'e [u8]> + Clone,
    leaving: impl FnOnce(Chain<'_>),
) {
    let (start, old) = Chain::new(buffer.bytes(), len).locate(range);
    let old_bytes = start..start + old.bytes.len();
    let (before, after) = (old.length_before, old.length_after);
    leaving(old);

    let (size, last) = new.clone().fold((0, before), |(size, previous), element| {
        (size + link_size(previous ^ element.len()) + element.len(), element.len())
    });
    let mut room = &mut buffer.splice(old_bytes, size + link_size(last ^ after))[start..];
    let mut previous = before;
    for element in new {
        let (element_room, rest) = write_link(room, previous ^ element.len()).split_at_mut(element.len());
        element_room.copy_from_slice(element);
        (room, previous) = (rest, element.len());
    }
    write_link(room, last ^ after);
}

#[inline]
fn link_size(link: usize) -> usize {
    match link {
        0..254 => 1,
        254..65_536 => 4,
        _ => 10,
    }
}

/// Returns the room that is left.
#[inline]
fn write_link(room: &mut [u8], link: usize) -> &mut [u8] {
    let (bytes, rest) = room.split_at_mut(link_size(link));
    match bytes {
        [first, number @ .., last] => {
            *first = if number.len() == 2 { MARK_16_BITS } else { MARK_64_BITS };
            *last = *first;
            number.copy_from_slice(&(link as u64).to_le_bytes()[..number.len()]);
        }
        _ => bytes[0] = link as u8,
    }
    rest
}

/// The link that `bytes` starts with, and its size.
#[inline]
fn first_link(bytes: &[u8]) -> (usize, usize) {
    match bytes[0] {
        MARK_16_BITS => (usize::from(u16::from_le_bytes([bytes[1], bytes[2]])), 4),
        MARK_64_BITS => (super::narrow::read_integer(&bytes[1..9]) as usize, 10),
        link => (usize::from(link), 1),
    }
}

#[inline]
fn last_link(bytes: &[u8]) -> (usize, usize) {
    match bytes[bytes.len() - 1] {
        MARK_16_BITS => first_link(&bytes[bytes.len() - 4..]),
        MARK_64_BITS => first_link(&bytes[bytes.len() - 10..]),
        link => (usize::from(link), 1),
    }
}

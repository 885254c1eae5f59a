//! The packed form of hashes, sets and sorted sets.
//!
//! ```text
//! flags | row count (u16) | a tag per row | a length per key and value | keys and values, end to end
//! ```
//!
//! A tag is one byte of the key's hash, so a search is a `memchr` and a sum of lengths, and it reads only the row that
//! it wants. Lengths take one byte, or two once any part needs them. Sets (`PAIRS` false) store no values.

use std::ops::Range;

use super::holder::Buffer;
use crate::memory::prefetch_whole;

const HEADER: usize = 3;
const WIDE: u8 = 1;
const PROMOTED: u8 = 2;
const EXTENDED: u8 = 4;

pub const EMPTY: [u8; HEADER] = [0; HEADER];
pub const MAX_ROWS: usize = u16::MAX as usize;
pub const MAX_PART_LEN: usize = u16::MAX as usize;

/// A key and its value, which is empty in a set.
pub type Row<'a> = (&'a [u8], &'a [u8]);

/// A place between rows: the index of the next row, and the offset of its key in the data.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub index: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
pub struct Rows<'a, const PAIRS: bool> {
    flags: u8,
    tags: &'a [u8],
    lengths: &'a [u8],
    data: &'a [u8],
}

impl<'a, const PAIRS: bool> Rows<'a, PAIRS> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_at(HEADER);
        let count = usize::from(u16::from_le_bytes([header[1], header[2]]));
        let (tags, rest) = rest.split_at(count);
        let (lengths, data) = rest.split_at(count * stride::<PAIRS>(header[0] & WIDE != 0));
        Self { flags: header[0], tags, lengths, data }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn address(&self) -> usize {
        self.tags.as_ptr().addr()
    }

    /// Whether Redis would by now have left its listpack for a hash table.
    #[inline]
    pub fn is_promoted(&self) -> bool {
        is_promoted(&[self.flags])
    }

    pub fn is_extended(&self) -> bool {
        is_extended(&[self.flags])
    }

    #[inline]
    fn is_wide(&self) -> bool {
        self.flags & WIDE != 0
    }

    #[inline]
    fn stride(&self) -> usize {
        stride::<PAIRS>(self.is_wide())
    }

    #[inline]
    fn advance(&self, from: Place, index: usize) -> Place {
        let skipped = &self.lengths[from.index * self.stride()..index * self.stride()];
        Place { index, offset: from.offset + sum(skipped, self.is_wide()) }
    }

    #[inline]
    pub fn place(&self, index: usize) -> Place {
        self.advance(Place::default(), index)
    }

    #[inline]
    pub fn end(&self) -> Place {
        Place { index: self.len(), offset: self.data.len() }
    }

    #[inline]
    pub fn row(&self, place: Place) -> Row<'a> {
        let (key_len, value_len) = read_lengths::<PAIRS>(&self.lengths[place.index * self.stride()..], self.is_wide());
        self.data[place.offset..][..key_len + value_len].split_at(key_len)
    }

    /// The place and the value of `key`.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<(Place, &'a [u8])> {
        let mut place = Place::default();
        for index in memchr::memchr_iter(tag(key), self.tags) {
            place = self.advance(place, index);
            let (candidate, value) = self.row(place);
            if candidate == key {
                return Some((place, value));
            }
        }
        None
    }

    /// Starts loading the row that probably has `key`.
    #[inline]
    pub fn prefetch(&self, key: &[u8]) {
        if let Some(index) = memchr::memchr(tag(key), self.tags) {
            let rest = &self.data[self.place(index).offset..];
            prefetch_whole(&rest[..rest.len().min(96)]);
        }
    }

    /// In sorted rows, the place of the first that is not `before`.
    #[inline]
    pub fn partition_point(&self, before: impl Fn(Row<'a>) -> bool) -> Place {
        let (mut low, mut high) = (Place::default(), self.len());
        while low.index < high {
            let middle = self.advance(low, low.index.midpoint(high));
            let (key, value) = self.row(middle);
            if before((key, value)) {
                low = Place { index: middle.index + 1, offset: middle.offset + key.len() + value.len() };
            } else {
                high = middle.index;
            }
        }
        low
    }

    #[inline]
    pub fn iter(&self) -> Iter<'a, PAIRS> {
        Iter { wide: self.is_wide(), lengths: self.lengths, data: self.data }
    }

    #[inline]
    pub fn range(&self, range: Range<usize>) -> Iter<'a, PAIRS> {
        let start = self.place(range.start);
        let end = if range.end == self.len() { self.end() } else { self.advance(start, range.end) };
        let lengths = &self.lengths[range.start * self.stride()..range.end * self.stride()];
        Iter { wide: self.is_wide(), lengths, data: &self.data[start.offset..end.offset] }
    }

    /// Where the tag, the lengths and the key at `place` lie in the whole buffer.
    #[inline]
    fn positions(&self, place: Place) -> [usize; 3] {
        let lengths = HEADER + self.len();
        let data = lengths + self.lengths.len();
        [HEADER + place.index, lengths + place.index * self.stride(), data + place.offset]
    }
}

#[derive(Clone)]
pub struct Iter<'a, const PAIRS: bool> {
    wide: bool,
    lengths: &'a [u8],
    data: &'a [u8],
}

impl<'a, const PAIRS: bool> Iterator for Iter<'a, PAIRS> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        let lengths = self.lengths.split_off(..stride::<PAIRS>(self.wide))?;
        let (key_len, value_len) = read_lengths::<PAIRS>(lengths, self.wide);
        Some(self.data.split_off(..key_len + value_len)?.split_at(key_len))
    }
}

impl<'a, const PAIRS: bool> DoubleEndedIterator for Iter<'a, PAIRS> {
    #[inline]
    fn next_back(&mut self) -> Option<Row<'a>> {
        let lengths = self.lengths.split_off(self.lengths.len().checked_sub(stride::<PAIRS>(self.wide))?..)?;
        let (key_len, value_len) = read_lengths::<PAIRS>(lengths, self.wide);
        Some(self.data.split_off(self.data.len() - key_len - value_len..)?.split_at(key_len))
    }
}

/// Packs `rows` in one go; `None` if a key comes twice. The caller keeps within `MAX_ROWS` and `MAX_PART_LEN`.
pub fn pack<'a, const PAIRS: bool>(rows: impl Iterator<Item = Row<'a>> + Clone, promoted: bool) -> Option<Vec<u8>> {
    let (count, size, longest) = rows.clone().fold((0, 0, 0), |(count, size, longest), (key, value)| {
        (count + 1, size + key.len() + value.len(), key.len().max(value.len()).max(longest))
    });
    let wide = longest > usize::from(u8::MAX);
    let directory_len = HEADER + count * (1 + stride::<PAIRS>(wide));
    let mut bytes = Vec::with_capacity(directory_len + size);
    bytes.resize(directory_len, 0);
    bytes[0] = if wide { WIDE } else { 0 } | if promoted { PROMOTED } else { 0 };
    set_count(&mut bytes, count);

    // Rows with one tag are chained, so that each key is compared with those alone.
    let (mut last_with_tag, mut earlier) = ([u16::MAX; 256], Vec::<(&[u8], u16)>::with_capacity(count));
    for (index, (key, value)) in rows.enumerate() {
        let tag = tag(key);
        let previous = std::mem::replace(&mut last_with_tag[usize::from(tag)], index as u16);
        let mut same_tag =
            std::iter::successors(earlier.get(usize::from(previous)), |(_, at)| earlier.get(usize::from(*at)));
        if same_tag.any(|(other, _)| *other == key) {
            return None;
        }
        earlier.push((key, previous));
        bytes[HEADER + index] = tag;
        write_lengths::<PAIRS>(
            &mut bytes[HEADER + count + index * stride::<PAIRS>(wide)..],
            wide,
            key.len(),
            value.len(),
        );
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value);
    }
    Some(bytes)
}

pub fn is_promoted(bytes: &[u8]) -> bool {
    bytes[0] & PROMOTED != 0
}

pub fn promote(buffer: &mut impl Buffer) {
    buffer.bytes_mut()[0] |= PROMOTED;
}

/// Whether Redis would have made room for deadlines in this hash's listpack.
pub fn is_extended(bytes: &[u8]) -> bool {
    bytes[0] & EXTENDED != 0
}

pub fn extend(buffer: &mut impl Buffer) {
    buffer.bytes_mut()[0] |= EXTENDED;
}

/// Adds a row at `place`. The caller keeps within `MAX_ROWS` and `MAX_PART_LEN`.
pub fn insert<const PAIRS: bool>(buffer: &mut impl Buffer, place: Place, key: &[u8], value: &[u8]) {
    widen_for::<PAIRS>(buffer, key.len().max(value.len()));
    let rows = Rows::<PAIRS>::new(buffer.bytes());
    let (count, wide, stride) = (rows.len(), rows.is_wide(), rows.stride());
    let [tag_at, lengths_at, key_at] = rows.positions(place);

    // One splice makes room for all three parts; what lies between them then slides up.
    let bytes = buffer.splice(key_at..key_at, 1 + stride + key.len() + value.len());
    let (key_room, value_room) = bytes[key_at + 1 + stride..][..key.len() + value.len()].split_at_mut(key.len());
    key_room.copy_from_slice(key);
    value_room.copy_from_slice(value);
    bytes.copy_within(lengths_at..key_at, lengths_at + 1 + stride);
    bytes.copy_within(tag_at..lengths_at, tag_at + 1);
    bytes[tag_at] = tag(key);
    write_lengths::<PAIRS>(&mut bytes[lengths_at + 1..], wide, key.len(), value.len());
    set_count(bytes, count + 1);
}

/// Removes `count` rows, starting at `start`.
pub fn remove<const PAIRS: bool>(buffer: &mut impl Buffer, start: Place, count: usize) {
    let rows = Rows::<PAIRS>::new(buffer.bytes());
    let remaining = rows.len() - count;
    let directory_len = count * (1 + rows.stride());
    let [tags_start, lengths_start, data_start] = rows.positions(start);
    let [tags_end, lengths_end, data_end] = rows.positions(rows.advance(start, start.index + count));

    let bytes = buffer.bytes_mut();
    bytes.copy_within(tags_end..lengths_start, tags_start);
    bytes.copy_within(lengths_end..data_start, lengths_start - count);
    set_count(bytes, remaining);
    buffer.splice(data_start - directory_len..data_end, 0);
}

/// Replaces the value of the row at `place`.
#[inline]
pub fn set_value(buffer: &mut impl Buffer, place: Place, value: &[u8]) {
    widen_for::<true>(buffer, value.len());
    let rows = Rows::<true>::new(buffer.bytes());
    let (key, old) = rows.row(place);
    let (key_len, wide) = (key.len(), rows.is_wide());
    let [_, lengths_at, key_at] = rows.positions(place);
    let old = key_at + key_len..key_at + key_len + old.len();
    if old.len() == value.len() {
        buffer.bytes_mut()[old].copy_from_slice(value);
    } else {
        let bytes = buffer.splice(old, value.len());
        bytes[key_at + key_len..][..value.len()].copy_from_slice(value);
        write_lengths::<true>(&mut bytes[lengths_at..], wide, key_len, value.len());
    }
}

/// Moves the row at `from` so that it lies just before what is now at `to`.
pub fn relocate(buffer: &mut impl Buffer, from: Place, to: Place) {
    let rows = Rows::<true>::new(buffer.bytes());
    let (start, end, target) =
        (rows.positions(from), rows.positions(rows.advance(from, from.index + 1)), rows.positions(to));
    let bytes = buffer.bytes_mut();
    for part in 0..3 {
        let len = end[part] - start[part];
        if to.index <= from.index {
            bytes[target[part]..end[part]].rotate_right(len);
        } else {
            bytes[start[part]..target[part]].rotate_left(len);
        }
    }
}

#[inline]
fn widen_for<const PAIRS: bool>(buffer: &mut impl Buffer, part_len: usize) {
    if part_len <= usize::from(u8::MAX) || buffer.bytes()[0] & WIDE != 0 {
        return;
    }
    let rows = Rows::<PAIRS>::new(buffer.bytes());
    let [_, start, end] = rows.positions(Place::default());
    let wide: Vec<u8> = rows.lengths.iter().flat_map(|&len| [len, 0]).collect();
    let bytes = buffer.splice(start..end, wide.len());
    bytes[start..][..wide.len()].copy_from_slice(&wide);
    bytes[0] |= WIDE;
}

fn set_count(bytes: &mut [u8], count: usize) {
    bytes[1..HEADER].copy_from_slice(&(count as u16).to_le_bytes());
}

/// The bytes of lengths that each row has.
#[inline]
fn stride<const PAIRS: bool>(wide: bool) -> usize {
    (1 + usize::from(PAIRS)) << usize::from(wide)
}

#[inline]
fn read_lengths<const PAIRS: bool>(lengths: &[u8], wide: bool) -> (usize, usize) {
    let part = |at: usize| match wide {
        true => usize::from(u16::from_le_bytes([lengths[2 * at], lengths[2 * at + 1]])),
        false => usize::from(lengths[at]),
    };
    (part(0), if PAIRS { part(1) } else { 0 })
}

#[inline]
fn write_lengths<const PAIRS: bool>(lengths: &mut [u8], wide: bool, key_len: usize, value_len: usize) {
    for (at, len) in [key_len, value_len].into_iter().enumerate().take(1 + usize::from(PAIRS)) {
        match wide {
            true => lengths[2 * at..][..2].copy_from_slice(&(len as u16).to_le_bytes()),
            false => lengths[at] = len as u8,
        }
    }
}

#[inline]
fn sum(lengths: &[u8], wide: bool) -> usize {
    if wide {
        return lengths.as_chunks().0.iter().map(|&len| usize::from(u16::from_le_bytes(len))).sum();
    }
    // Fixed blocks summed in 16 bits compile to one vector instruction each.
    let (blocks, rest) = lengths.as_chunks::<16>();
    let block_sum = |block: &[u8; 16]| usize::from(block.iter().map(|&len| u16::from(len)).sum::<u16>());
    blocks.iter().map(block_sum).sum::<usize>() + rest.iter().map(|&len| usize::from(len)).sum::<usize>()
}

/// Unkeyed on purpose: keys chosen to collide cost no more than the linear search that the thresholds already allow.
#[inline]
fn tag(key: &[u8]) -> u8 {
    let mix = |state: u64, word: u64| (state.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let last =
        key.last_chunk().map_or_else(|| super::narrow::read_integer(key) as u64, |word| u64::from_le_bytes(*word));
    let state = key.as_chunks().0.iter().fold(key.len() as u64, |state, &word| mix(state, u64::from_le_bytes(word)));
    (mix(state, last) >> 56) as u8
}

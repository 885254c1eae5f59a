//! A run of entries in one allocation. Every number is a varint, and every string follows its length.
//!
//! ```text
//! block: number of fields | the first entry's field names | entries
//! entry: length of the body and two flags | milliseconds after the first entry | sequence | body
//! body:  values, if the names are the first entry's; or else number of fields | names and values in turn
//! ```
//!
//! A block ends where one of Redis's nodes would, because approximate trimming shows where that is.

use super::StreamId;
use crate::collections::listpack_size;
use crate::memory::{Compaction, allocation_for, prefetch};
use crate::{Limits, varint};

const DELETED: u64 = 1;
const OWN_NAMES: u64 = 2;
const FLAG_BITS: u32 = 2;
/// Keeps offsets within 32 bits, as no entry is longer either.
pub const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Debug)]
pub struct Block {
    bytes: Vec<u8>,
    base: StreamId,
    /// The last entry that was added, even if it is deleted.
    last: StreamId,
    /// The offset of the first entry that is not deleted.
    start: u32,
    /// The offset of the last entry, which may be deleted.
    last_at: u32,
    /// The bytes of deleted entries.
    dead_bytes: u32,
    live: u32,
    added: u32,
    listpack_bytes: u32,
}

#[derive(Clone, Copy)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    /// The start of the block, unless the body has names of its own.
    names: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> StreamEntry<'a> {
    /// For two entries of one block.
    #[inline]
    pub fn has_names_of(self, other: Self) -> bool {
        let names = |entry: Self| entry.fields().map(|(name, _)| name);
        (self.names.is_some() && other.names.is_some()) || names(self).eq(names(other))
    }

    #[inline]
    pub fn fields(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let Self { mut names, mut body, .. } = self;
        let count = varint::read(names.as_mut().unwrap_or(&mut body)) as usize;
        (0..count).map(move |_| (read_string(names.as_mut().unwrap_or(&mut body)), read_string(&mut body)))
    }
}

impl Block {
    /// An empty block for an entry with these names.
    pub fn new<'f>(base: StreamId, names: impl ExactSizeIterator<Item = &'f [u8]> + Clone, capacity: usize) -> Self {
        /// A listpack's frame, two counts and a terminator.
        const LISTPACK_HEAD: u32 = 7 + 2 + 2 + 2;
        let mut bytes = Vec::with_capacity(allocation_for(capacity));
        bytes.resize(varint::size(names.len() as u64) + names.clone().map(string_size).sum::<usize>(), 0);
        names.clone().fold(varint::write(&mut bytes, names.len() as u64), write_string);
        let listpack_bytes = LISTPACK_HEAD + integer_size(names.len() as u64) + names.map(listpack_size).sum::<u32>();
        Self {
            start: bytes.len() as u32,
            bytes,
            base,
            last: base,
            last_at: 0,
            dead_bytes: 0,
            live: 0,
            added: 0,
            listpack_bytes,
        }
    }

    pub fn len(&self) -> usize {
        self.live as usize
    }

    pub fn last(&self) -> StreamId {
        self.last
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn prefetch_ends(&self) {
        [self.bytes.first(), self.bytes.get(self.start as usize), self.bytes.last()]
            .into_iter()
            .flatten()
            .for_each(prefetch);
    }

    /// Whether it has room for an entry whose names and values come to `payload` bytes.
    #[inline]
    pub fn admits(&self, id: StreamId, payload: usize, limits: &Limits) -> bool {
        let most_bytes = if limits.stream_bytes == 0 { MAX_BYTES } else { limits.stream_bytes.min(MAX_BYTES) };
        // XSETID can go back behind a deleted entry.
        id > self.last
            && self.listpack_bytes as usize + payload < most_bytes
            && (limits.stream_entries == 0 || (self.added as usize) < limits.stream_entries)
    }

    #[inline]
    pub fn push<'f>(&mut self, id: StreamId, fields: impl ExactSizeIterator<Item = (&'f [u8], &'f [u8])> + Clone) {
        let (mut names, count) = (&self.bytes[..], fields.len() as u64);
        let has_own_names =
            varint::read(&mut names) != count || fields.clone().any(|(name, _)| name != read_string(&mut names));
        let (mut body, mut in_listpack) =
            if has_own_names { (varint::size(count), integer_size(count)) } else { (0, 0) };
        for (name, value) in fields.clone() {
            body += string_size(value) + if has_own_names { string_size(name) } else { 0 };
            in_listpack += listpack_size(value) + if has_own_names { listpack_size(name) } else { 0 };
        }
        let millis = id.millis - self.base.millis;
        let sequence = if millis == 0 { id.sequence - self.base.sequence } else { id.sequence };
        let head = [(body as u64) << FLAG_BITS | if has_own_names { OWN_NAMES } else { 0 }, millis, sequence];

        let start = self.bytes.len();
        let end = start + head.into_iter().map(varint::size).sum::<usize>() + body;
        if end > self.bytes.capacity() {
            self.bytes.reserve_exact(allocation_for(end.max(start + start / 4)) - start);
        }
        self.bytes.resize(end, 0);
        let mut room = head.into_iter().fold(&mut self.bytes[start..], varint::write);
        if has_own_names {
            room = varint::write(room, count);
        }
        for (name, value) in fields {
            room = write_string(if has_own_names { write_string(room, name) } else { room }, value);
        }
        let items = if has_own_names { 2 * count + 4 } else { count + 3 };
        let numbers = [0, millis, id.sequence.wrapping_sub(self.base.sequence), items];
        self.listpack_bytes += in_listpack + numbers.into_iter().map(integer_size).sum::<u32>();
        self.last_at = start as u32;
        (self.last, self.live, self.added) = (id, self.live + 1, self.added + 1);
    }

    /// Gives back the room that no entry will take.
    pub fn seal(&mut self) {
        if self.bytes.capacity() > allocation_for(self.bytes.len()) {
            self.bytes = self.bytes.clone();
        }
    }

    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = StreamEntry<'_>> + Clone {
        let mut rest = &self.bytes[self.start as usize..];
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                if let Some(entry) = self.read_entry(&mut rest) {
                    return Some(entry);
                }
            }
            None
        })
    }

    /// The entries up to `end`, from the last to the first. Only the last one can be found without reading them all.
    pub fn entries_back(&self, end: StreamId) -> impl Iterator<Item = StreamEntry<'_>> {
        let last = self.read_entry(&mut &self.bytes[self.last_at as usize..]).filter(|last| last.id <= end);
        let others = std::iter::once_with(move || {
            let is_wanted = |entry: &StreamEntry<'_>| last.map_or(entry.id <= end, |last| entry.id < last.id);
            let mut others = Vec::with_capacity(self.len());
            others.extend(self.entries().take_while(is_wanted));
            others.into_iter().rev()
        });
        last.into_iter().chain(others.flatten())
    }

    /// Deletes every entry without reading any.
    pub fn clear(&mut self) {
        (self.start, self.live) = (self.bytes.len() as u32, 0);
    }

    /// Shows `judge` each entry until it returns `None`, and deletes those for which it says true.
    #[inline]
    pub fn delete_where(&mut self, mut judge: impl FnMut(StreamId) -> Option<bool>) {
        let mut at = self.start as usize;
        while at < self.bytes.len() {
            let mut rest = &self.bytes[at..];
            let (id, next) = (self.read_entry(&mut rest).map(|entry| entry.id), self.bytes.len() - rest.len());
            let Some(is_gone) = id.map_or(Some(true), &mut judge) else { return };
            if is_gone {
                self.bytes[at] |= DELETED as u8;
                if id.is_some() {
                    (self.live, self.dead_bytes) = (self.live - 1, self.dead_bytes + (next - at) as u32);
                }
                if at == self.start as usize {
                    self.start = next as u32;
                }
            }
            at = next;
        }
    }

    /// Closes up the entries, once a fifth of the block is deleted. A long stream that is trimmed from the front soon
    /// drops the whole block, so there only a stream that `is_short` gains by it.
    #[inline]
    pub fn drop_deleted(&mut self, is_short: bool) {
        const FEWEST_BYTES: usize = 128;
        let (dead, len) = (self.dead_bytes as usize, self.bytes.len());
        if dead < (len / 5).max(FEWEST_BYTES) {
            return;
        }
        let mut rest = &self.bytes[..];
        (0..varint::read(&mut rest)).for_each(|_| _ = read_string(&mut rest));
        let names_len = len - rest.len();
        if !is_short && self.start as usize == names_len + dead {
            return;
        }
        let mut kept = Vec::with_capacity(allocation_for(len - dead).min(self.bytes.capacity()));
        kept.extend_from_slice(&self.bytes[..names_len]);
        let (mut rest, mut last_at) = (&self.bytes[self.start as usize..], 0);
        while !rest.is_empty() {
            let entry = rest;
            if self.read_entry(&mut rest).is_some() {
                last_at = kept.len() as u32;
                kept.extend_from_slice(&entry[..entry.len() - rest.len()]);
            }
        }
        (self.bytes, self.start, self.last_at, self.dead_bytes) = (kept, names_len as u32, last_at, 0);
    }

    /// Whether the entries that are left of both would fit in one of them.
    pub fn could_absorb(&self, next: &Self) -> bool {
        const MOST_BYTES: usize = 4096;
        self.live + next.live <= self.added.max(next.added) && self.bytes.len() + next.bytes.len() <= MOST_BYTES
    }

    pub fn absorb(&mut self, next: &Self) {
        let added = self.added.max(next.added);
        next.entries().for_each(|entry| self.push(entry.id, entry.fields()));
        self.added = added;
    }

    pub fn compact(&mut self, compaction: &mut Compaction) {
        compaction.vec(&mut self.bytes);
    }

    /// `None` for a deleted one.
    #[inline(always)]
    fn read_entry<'a>(&'a self, rest: &mut &'a [u8]) -> Option<StreamEntry<'a>> {
        let (head, millis, sequence) = (varint::read(rest), varint::read(rest), varint::read(rest));
        let body;
        (body, *rest) = rest.split_at((head >> FLAG_BITS) as usize);
        let sequence = if millis == 0 { self.base.sequence + sequence } else { sequence };
        (head & DELETED == 0).then_some(StreamEntry {
            id: StreamId { millis: self.base.millis + millis, sequence },
            names: (head & OWN_NAMES == 0).then_some(&self.bytes),
            body,
        })
    }
}

#[inline]
fn string_size(string: &[u8]) -> usize {
    varint::size(string.len() as u64) + string.len()
}

#[inline]
fn write_string<'r>(room: &'r mut [u8], string: &[u8]) -> &'r mut [u8] {
    let (place, rest) = varint::write(room, string.len() as u64).split_at_mut(string.len());
    place.copy_from_slice(string);
    rest
}

#[inline]
fn read_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = varint::read(bytes) as usize;
    let (string, rest) = bytes.split_at(len);
    *bytes = rest;
    string
}

#[inline]
fn integer_size(number: u64) -> u32 {
    crate::collections::listpack_integer_size(number as i64)
}

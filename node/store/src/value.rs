//! What a key holds: a kind, and either plain bytes or an object.

use std::sync::Arc;

use crate::bloom::Bloom;
use crate::collections::{Chunks, SortedTable, Table, TimedTable, View};
use crate::excerpt::Excerpt;
use crate::memory::{Compaction, Progress};
use crate::stream::Stream;

/// A value's type, and for plain bytes their format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String = 1,
    /// A string that was edited in place, which Redis reports as `raw` at any length.
    RawString,
    Hash,
    List,
    Set,
    IntSet,
    SortedSet,
    /// A hash in which at least one field has a deadline.
    TimedHash,
    Stream,
    /// A stream with idempotent producers or released entries, which only Redis 8.8's RDB can hold.
    ExtendedStream,
    Bloom,
}

impl Kind {
    /// The kind whose discriminant is `code`. Zero marks a free slab cell.
    #[inline(always)]
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::String,
            2 => Self::RawString,
            3 => Self::Hash,
            4 => Self::List,
            5 => Self::Set,
            6 => Self::IntSet,
            7 => Self::SortedSet,
            8 => Self::TimedHash,
            9 => Self::Stream,
            10 => Self::ExtendedStream,
            11 => Self::Bloom,
            _ => return None,
        })
    }

    /// Whether a database keeps count of its keys of this kind.
    #[inline(always)]
    pub(crate) fn is_counted(self) -> bool {
        matches!(self, Self::TimedHash | Self::ExtendedStream)
    }

    /// The name that TYPE gives.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::String | Self::RawString => "string",
            Self::Hash | Self::TimedHash => "hash",
            Self::List => "list",
            Self::Set | Self::IntSet => "set",
            Self::SortedSet => "zset",
            Self::Stream | Self::ExtendedStream => "stream",
            Self::Bloom => "MBbloom--",
        }
    }
}

/// A key holds another type than the command works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// A value that lives outside its entry. It owns all its memory, so another thread can read or free it.
///
/// The larger forms are boxed, since every long string would pay for their size.
#[derive(Clone, Debug)]
pub enum Object {
    /// Plain bytes that are too long for a slab cell. Readers see them as [`Payload::Bytes`].
    Bytes(Vec<u8>),
    /// The same to readers. It becomes [`Object::Bytes`] when it is first changed.
    Excerpt(Excerpt),
    /// A big hash or set.
    Table(Box<Table>),
    SortedTable(Box<SortedTable>),
    /// A big hash with field deadlines.
    TimedTable(Box<TimedTable>),
    /// A big list.
    Chunks(Chunks),
    Stream(Box<Stream>),
    Bloom(Bloom),
}

impl Default for Object {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

impl Object {
    pub const HEAVY_BYTES: usize = 1 << 20;

    /// About how many bytes it owns, in constant time.
    pub fn footprint(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.capacity(),
            Self::Excerpt(excerpt) => excerpt.footprint(),
            Self::Table(table) => table.footprint(),
            Self::SortedTable(table) => table.footprint(),
            Self::TimedTable(table) => table.footprint(),
            Self::Chunks(chunks) => chunks.footprint(),
            Self::Stream(stream) => stream.footprint(),
            Self::Bloom(filter) => filter.footprint(),
        }
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Excerpt(excerpt) => Some(excerpt),
            _ => None,
        }
    }

    /// Moves the object itself, and the box of its form.
    pub(crate) fn relocate(object: &mut Arc<Self>, compaction: &mut Compaction) {
        compaction.shared(object);
        let Some(object) = Arc::get_mut(object) else { return };
        *object = match std::mem::take(object) {
            Self::Table(table) => Self::Table(compaction.boxed(table)),
            Self::SortedTable(table) => Self::SortedTable(compaction.boxed(table)),
            Self::TimedTable(table) => Self::TimedTable(compaction.boxed(table)),
            Self::Stream(stream) => Self::Stream(compaction.boxed(stream)),
            unboxed => unboxed,
        };
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        match self {
            Self::Bytes(bytes) => compaction.once(|compaction| compaction.vec(bytes)),
            Self::Excerpt(_) => Progress::Continue(()),
            Self::Table(table) => table.compact(compaction, |_, _| ()),
            Self::SortedTable(table) => table.compact(compaction),
            Self::TimedTable(table) => table.compact(compaction),
            Self::Chunks(chunks) => chunks.compact(compaction),
            Self::Stream(stream) => stream.compact(compaction),
            Self::Bloom(filter) => filter.compact(compaction),
        }
    }

    /// Whether freeing it, or copying it, is too slow for the engine thread.
    pub fn is_heavy(&self) -> bool {
        self.footprint() > Self::HEAVY_BYTES
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    /// Never plain bytes.
    Object(&'a Object),
}

impl<'a> From<&'a Object> for Payload<'a> {
    #[inline]
    fn from(object: &'a Object) -> Self {
        object.bytes().map_or(Self::Object(object), Self::Bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    pub kind: Kind,
    pub payload: Payload<'a>,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn string(self) -> Result<&'a [u8], WrongType> {
        match (self.kind, self.payload) {
            (Kind::String | Kind::RawString, Payload::Bytes(bytes)) => Ok(bytes),
            _ => Err(WrongType),
        }
    }

    /// The name that OBJECT ENCODING gives.
    pub fn encoding(self) -> &'static str {
        const MAX_EMBEDDED: usize = 44;
        match self.view() {
            View::String(_) if self.kind == Kind::RawString => "raw",
            View::String(bytes) if slotwise_proto::number::parse_i64(bytes).is_some() => "int",
            View::String(bytes) if bytes.len() <= MAX_EMBEDDED => "embstr",
            View::String(_) | View::Bloom(_) => "raw",
            View::Stream(_) => "stream",
            View::Hash(hash) => hash.encoding(),
            View::List(list) => list.encoding(),
            View::Set(set) => set.encoding(),
            View::SortedSet(set) => set.encoding(),
        }
    }
}

/// A value that is in no database: newly built, or on its way to another key.
#[derive(Clone, Debug)]
pub struct OwnedValue {
    pub kind: Kind,
    pub object: Arc<Object>,
}

impl OwnedValue {
    /// Short [`Object::Bytes`] move into the entry when the value is stored.
    pub fn new(kind: Kind, object: Object) -> Self {
        Self { kind, object: Arc::new(object) }
    }

    pub fn value(&self) -> Value<'_> {
        Value { kind: self.kind, payload: Payload::from(&*self.object) }
    }
}

/// A string that stays as it is while it waits to be sent, whatever becomes of its key.
#[derive(Clone, Debug)]
pub struct SharedBytes(Arc<Object>);

impl SharedBytes {
    /// `None` unless the value is plain bytes.
    pub fn of(value: OwnedValue) -> Option<Self> {
        value.object.bytes().is_some().then_some(Self(value.object))
    }
}

impl From<Vec<u8>> for SharedBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Object::Bytes(bytes)))
    }
}

impl std::ops::Deref for SharedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.bytes().expect("it is made only of plain bytes")
    }
}

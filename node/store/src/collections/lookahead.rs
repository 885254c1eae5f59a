//! Brings what a command will read of a collection into the cache, a step at a time, so that a batch of commands
//! waits for memory together.

use super::Table;
use super::rows::Rows;
use crate::bloom::Bloom;
use crate::memory::prefetch_whole;
use crate::stream::Stream;
use crate::{Kind, Object};

/// Beyond this, the processor notices by itself that a value is being read through.
const MOST_STREAMED: usize = 2048;
/// Hashing a longer member twice costs more than waiting for memory.
const MOST_HASHED: usize = 256;
const END_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(crate) enum Lookahead<'a> {
    #[default]
    Done,
    /// An object that is on its way into the cache, and the field or member that is wanted from it.
    Object(Kind, &'a Object, Option<&'a [u8]>),
    Packed(Kind, &'a [u8], Option<&'a [u8]>),
    Table(&'a Table, &'a [u8]),
    Record(&'a Table, u64),
    Stream(&'a Stream),
    Bloom(&'a Bloom, &'a [u8]),
}

impl<'a> Lookahead<'a> {
    /// No lookahead takes more.
    pub const STEPS: usize = 3;

    pub fn object(kind: Kind, object: &'a Object, member: Option<&'a [u8]>) -> Self {
        prefetch_whole(object);
        Self::Object(kind, object, member)
    }

    fn table<T>(whole: &T, table: &'a Table, member: Option<&'a [u8]>) -> Self {
        prefetch_whole(whole);
        member.filter(|member| member.len() <= MOST_HASHED).map_or(Self::Done, |member| Self::Table(table, member))
    }

    /// Reads what the last step asked for, and asks for the next thing.
    #[inline]
    pub fn step(self) -> Self {
        match self {
            Self::Done => {}
            Self::Object(kind, object, member) => match (object, member) {
                (Object::Bytes(bytes), _) => {
                    prefetch_whole(&bytes[..bytes.len().min(END_BYTES)]);
                    return Self::Packed(kind, bytes, member);
                }
                (Object::Table(table), _) => return Self::table(&**table, table, member),
                (Object::SortedTable(sorted), _) => return Self::table(&**sorted, sorted.members(), member),
                (Object::TimedTable(timed), _) => return Self::table(&**timed, timed.fields(), member),
                (Object::Stream(stream), _) => {
                    prefetch_whole(&**stream);
                    return Self::Stream(stream);
                }
                (Object::Bloom(filter), Some(item)) => {
                    filter.prefetch_layers();
                    return Self::Bloom(filter, item);
                }
                _ => {}
            },
            Self::Stream(stream) => stream.log.prefetch_tail(),
            Self::Bloom(filter, item) => filter.prefetch(item),
            Self::Packed(kind, bytes, member) => match (kind, member) {
                (Kind::Hash, Some(field)) => Rows::<true>::new(bytes).prefetch(field),
                (Kind::Set, Some(member)) => Rows::<false>::new(bytes).prefetch(member),
                (Kind::List, _) => {
                    let chain = super::packed_list::read(bytes).1;
                    prefetch_whole(&chain[..chain.len().min(END_BYTES)]);
                    prefetch_whole(&chain[chain.len().saturating_sub(END_BYTES / 2)..]);
                }
                (Kind::String | Kind::RawString, _) => {}
                _ => prefetch_whole(&bytes[..bytes.len().min(MOST_STREAMED)]),
            },
            Self::Table(table, member) => return Self::Record(table, table.prefetch_bucket(member)),
            Self::Record(table, hash) => table.prefetch_record(hash),
        }
        Self::Done
    }
}

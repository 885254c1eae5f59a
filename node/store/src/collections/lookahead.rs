//! Brings what a command will read of a collection into the cache, a step at a time, so that a batch of commands
//! waits for memory together.

use super::Table;
use super::rows::Rows;
use super::table::BATCH;
use crate::bloom::Bloom;
use crate::memory::prefetch_whole;
use crate::stream::Stream;
use crate::{Kind, Object, Payload, Value};

/// Beyond this, the processor notices by itself that a value is being read through.
const MOST_STREAMED: usize = 2048;
const END_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(crate) enum Lookahead<'a> {
    #[default]
    Done,
    /// An object that is on its way into the cache, and the field or member that is wanted from it.
    Object(Kind, &'a Object, Option<&'a [u8]>),
    Packed(Kind, &'a [u8], Option<&'a [u8]>),
    Record(&'a Table, u64),
    Stream(&'a Stream),
    Bloom(&'a Bloom, &'a [u8]),
}

impl<'a> Lookahead<'a> {
    pub fn object(kind: Kind, object: &'a Object, member: Option<&'a [u8]>) -> Self {
        prefetch_whole(object);
        Self::Object(kind, object, member)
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
                (Object::Table(table), Some(member)) => return Self::Record(table, table.prefetch_bucket(member)),
                (Object::SortedTable(sorted), Some(member)) => {
                    return Self::Record(sorted.members(), sorted.members().prefetch_bucket(member));
                }
                (Object::TimedTable(timed), Some(field)) => {
                    return Self::Record(timed.fields(), timed.fields().prefetch_bucket(field));
                }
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
            Self::Record(table, hash) => table.prefetch_record(hash),
        }
        Self::Done
    }
}

/// The same within one command: it runs ahead of a loop over many members of a big collection.
pub struct Scout<I> {
    members: I,
    /// How many members the loop has yet to reach, of those that were fetched.
    lead: usize,
}

impl<'m, I: Iterator<Item = &'m [u8]>> Scout<I> {
    #[inline]
    pub fn new(members: I) -> Self {
        // A lone member was fetched with its key.
        let lead = usize::from(members.size_hint().0 == 1);
        Self { members, lead }
    }

    /// Comes before each member's turn.
    #[inline]
    pub fn step<'v>(&mut self, collection: impl FnOnce() -> Option<Value<'v>>) {
        if self.lead == 0 {
            self.fetch(collection());
        }
        self.lead -= 1;
    }

    fn fetch(&mut self, collection: Option<Value<'_>>) {
        /// A smaller table is soon in the cache anyway.
        const FEWEST: usize = 8192;
        let table = match collection.map(|value| value.payload) {
            Some(Payload::Object(Object::Table(table))) => Some(table),
            Some(Payload::Object(Object::SortedTable(sorted))) => Some(sorted.members()),
            Some(Payload::Object(Object::TimedTable(timed))) => Some(timed.fields()),
            _ => None,
        };
        // A command that starts on a small collection goes without.
        self.lead = table.filter(|table| table.len() >= FEWEST).map_or(usize::MAX, |table| {
            table.prefetch_batch(&mut self.members);
            BATCH
        });
    }
}

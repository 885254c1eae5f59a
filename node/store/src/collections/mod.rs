//! Hashes, lists, sets and sorted sets.
//!
//! Each type has a read view (`HashRef`) and a write view (`HashMut`) that hide which form the value is in. A missing
//! key reads as an empty collection, the first insertion creates the key, and the last removal deletes it.
//!
//! | Type | Packed into the entry's bytes | As an [`Object`](crate::Object) |
//! |---|---|---|
//! | hash | `rows` | `table`, over an `arena` |
//! | hash with deadlines | `timed_hash`: `rows` and a deadline for each | `timed_table`: a `table` and a `tree` |
//! | set | `integers` or `rows` | `table` |
//! | sorted set | `rows`, in order | `sorted_table`: a `table` and a `tree` |
//! | list | `packed_list`: a `chain` | `chunks`: a deque of chains |

mod arena;
mod builder;
mod chain;
mod chunks;
mod extent;
mod hash;
mod holder;
mod integers;
mod list;
mod lookahead;
mod map;
mod narrow;
mod operand;
mod packed_list;
mod rows;
mod searches;
mod set;
mod sorted_set;
mod sorted_table;
mod table;
#[cfg(test)]
mod tests;
mod timed_hash;
mod timed_table;
mod tree;

pub use builder::{Builder, Repeated};
pub use chunks::Chunks;
pub(crate) use extent::{listpack_integer_size, listpack_size};
pub use hash::{HashMut, HashRef};
pub use holder::{Draft, Holder};
pub use list::{End, ListMut, ListRef};
pub(crate) use lookahead::Lookahead;
pub use operand::Operand;
pub use set::{Member, SetMut, SetRef};
pub use sorted_set::{Scored, SortedSetMut, SortedSetRef};
pub use sorted_table::{SortedTable, compare_scores};
pub use table::Table;
pub use timed_table::{LATEST_FIELD_DEADLINE, TimedTable};

use crate::bloom::Bloom;
use crate::stream::Stream;
use crate::{Kind, Object, Payload, Value, WrongType};

/// A value as the view for its type.
#[derive(Clone, Copy)]
pub enum View<'a> {
    String(&'a [u8]),
    Hash(HashRef<'a>),
    List(ListRef<'a>),
    Set(SetRef<'a>),
    SortedSet(SortedSetRef<'a>),
    Stream(&'a Stream),
    Bloom(&'a Bloom),
}

impl View<'_> {
    /// The bytes of a string, or the elements of a collection.
    pub fn len(self) -> usize {
        match self {
            Self::String(bytes) => bytes.len(),
            Self::Hash(hash) => hash.len(),
            Self::List(list) => list.len(),
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
            Self::Stream(stream) => stream.log.len(),
            Self::Bloom(filter) => filter.item_count() as usize,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn view(self) -> View<'a> {
        match self.kind {
            Kind::String | Kind::RawString => View::String(self.string().unwrap_or_default()),
            Kind::Hash | Kind::TimedHash => View::Hash(HashRef::new(Some(self))),
            Kind::List => View::List(ListRef::new(Some(self))),
            Kind::Set | Kind::IntSet => View::Set(SetRef::new(Some(self))),
            Kind::SortedSet => View::SortedSet(SortedSetRef::new(Some(self))),
            Kind::Stream | Kind::ExtendedStream | Kind::Bloom => match self.payload {
                Payload::Object(Object::Stream(stream)) => View::Stream(stream),
                Payload::Object(Object::Bloom(filter)) => View::Bloom(filter),
                _ => unreachable!("streams and filters are objects"),
            },
        }
    }
}

/// Passes a key that is missing or is of one of `kinds`.
#[inline]
fn check(kind: Option<Kind>, kinds: &[Kind]) -> Result<(), WrongType> {
    if kind.is_none_or(|kind| kinds.contains(&kind)) { Ok(()) } else { Err(WrongType) }
}

//! The data of a node: databases, their entries, the value types, expiry and the snapshot walk.
//!
//! A [`Db`] keeps each key, its deadline and a small value together in one slab cell, and finds it through an
//! [`Index`] per hash slot. Larger values are self-contained [`Object`]s. [`memory`] is the process's
//! allocator. Nothing here reads a clock or does I/O,
//! and every operation does a bounded amount of work on memory that it was not asked about.

pub mod bits;
pub mod bloom;
pub mod collections;
mod db;
mod entry;
pub mod excerpt;
mod hash;
mod index;
mod limits;
pub mod memory;
mod objects;
mod slab;
pub mod stream;
mod texts;
mod value;
mod varint;

pub use db::{Db, Discarded, EntryMut, Found, Guess, SnapshotChunk};
pub use entry::{Access, Entry, UnixMillis};
pub use excerpt::Excerpt;
pub use hash::Key;
pub use index::{Index, Position, Records};
pub use limits::Limits;
pub use texts::Texts;
pub use value::{Kind, Object, OwnedValue, Payload, SharedBytes, Value, WrongType};

//! Redis's snapshot format. We write version 11, which Redis 7.2 and later and Valkey all load, unless the data
//! needs a later one. We read every version through Redis 8.8's and Valkey 9's.
//!
//! To write: wrap the output in a [`ChecksumWriter`], call [`write_header`], any of the other `write_` functions,
//! and then [`ChecksumWriter::finish`]. To read: call [`Reader::next_item`] until it returns `None`.

mod bloom;
mod containers;
mod decoder;
mod lzf;
mod reader;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod timed_hash;
mod writer;

use crc_fast::{CrcAlgorithm, Digest};
pub(crate) use decoder::Decoder;
pub use reader::{Item, Loaded, Reader, Record};
pub(crate) use source::Source;
pub(crate) use stream::write_with as write_stream_with;
pub use writer::{
    ChecksumWriter, fingerprint, version_for, write_aux, write_header, write_key, write_library, write_resize_hint,
    write_select_db,
};
pub(crate) use writer::{type_code, version_of, write_value};

pub const PORTABLE_VERSION: u16 = 11;
/// Redis 7.4's.
const FIELD_DEADLINES_VERSION: u16 = 12;
/// Redis 8.8's.
pub(crate) const NEWEST_VERSION: u16 = 14;
/// Valkey 9's, which adds to version 11 a hash with deadlines, and records that we refuse.
pub(crate) const VALKEY_VERSION: u16 = 80;
/// What a server with `rdbchecksum no` writes in the checksum's place.
pub(crate) const NO_CHECKSUM: u64 = 0;

pub(crate) use code::{FUNCTION, STRING};

/// The byte that starts each record: a value's type or an opcode.
mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    /// Each later layout of a stream adds to the one before.
    pub const STREAM_FIRST: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_OF_LISTPACKS: u8 = 18;
    pub const STREAM_WITH_COUNTS: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM: u8 = 21;
    /// From Valkey. In Redis it is the first form of `TIMED_HASH`.
    pub const TIMED_HASH_EARLY: u8 = 22;
    pub const TIMED_HASH_LISTPACK_EARLY: u8 = 23;
    pub const TIMED_HASH: u8 = 24;
    pub const TIMED_HASH_LISTPACK: u8 = 25;
    pub const STREAM_WITH_PRODUCERS: u8 = 26;
    pub const STREAM_WITH_RELEASES: u8 = 27;

    /// No type reaches this, and no opcode is below it.
    pub const FIRST_OPCODE: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}

/// Why an RDB cannot be read, and how far into it that showed.
#[derive(Debug, thiserror::Error)]
#[error("{cause} at offset {offset}{}", key.as_ref().map_or(String::new(), |key| format!(", in key \"{key}\"")))]
pub struct Error {
    pub offset: u64,
    /// The start of the key whose value was being read, escaped.
    pub key: Option<String>,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("reading failed ({0})")]
    Io(#[from] std::io::Error),
    #[error("the data ends early")]
    Truncated,
    #[error("the data does not start as an RDB file does")]
    NotRdb,
    #[error("RDB version {0} is unknown")]
    Version(u16),
    #[error("the checksum does not match")]
    Checksum,
    #[error("record type {0} is unknown")]
    UnknownCode(u8),
    #[error("found {0}, which Slotwise does not support,")]
    Unsupported(&'static str),
    #[error("found {0}")]
    Damaged(&'static str),
}

impl Cause {
    /// For a type or an opcode that we do not read.
    fn unreadable(code: u8) -> Self {
        Self::Unsupported(match code {
            6 | 7 | 247 => "module data",
            28 => "an array",
            243 => "key metadata or an unfinished slot import",
            246 => "a function of a release candidate of Redis 7",
            _ => return Self::UnknownCode(code),
        })
    }
}

fn digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc64Redis)
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    crc_fast::checksum(CrcAlgorithm::Crc64Redis, bytes)
}

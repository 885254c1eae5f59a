//! Turns each RDB encoding of a collection into a value of the store.

use std::io::BufRead;

use slotwise_proto::number::parse_f64;
use slotwise_store::collections::{Builder, Member, Repeated};
use slotwise_store::{Kind, Limits, OwnedValue};

use super::containers::Container;
use super::{Cause, Source, VALKEY_VERSION, bloom, code, lzf, stream, timed_hash};

const PLAIN_NODE: usize = 1;
const PACKED_NODE: usize = 2;
const BAD_SCORE: Cause = Cause::Damaged("a score that is not a number");

/// Holds the buffers that elements pass through.
pub struct Decoder {
    /// Valkey and Redis give one type byte different meanings.
    is_valkey: bool,
    /// The most memory that a stream's entries may take.
    room: usize,
    first: Vec<u8>,
    second: Vec<u8>,
}

impl Decoder {
    pub fn new(version: u16) -> Self {
        Self { is_valkey: version == VALKEY_VERSION, room: usize::MAX, first: Vec::new(), second: Vec::new() }
    }

    /// For a client's payload of `len` bytes, which may grow to twice what compression alone could make of it.
    pub fn for_payload(version: u16, len: usize) -> Self {
        const ANY_PAYLOAD: usize = 16 << 20;
        Self { room: ANY_PAYLOAD + 2 * lzf::MAX_EXPANSION * len, ..Self::new(version) }
    }

    /// Reads the value that follows a type byte and a key. `None` if it has no elements.
    pub fn collection(
        &mut self,
        source: &mut Source<impl BufRead>,
        code: u8,
        limits: &Limits,
    ) -> Result<Option<OwnedValue>, Cause> {
        let builder = match code {
            code::LIST | code::LIST_OF_ZIPLISTS | code::LIST_OF_LISTPACKS => {
                self.plain(source, code, Kind::List, limits)
            }
            code::SET => self.plain(source, code, Kind::Set, limits),
            code::HASH => self.plain(source, code, Kind::Hash, limits),
            code::SORTED_SET | code::SORTED_SET_TEXT_SCORES => self.plain(source, code, Kind::SortedSet, limits),
            code::LIST_ZIPLIST => self.compact(source, Container::Ziplist, Kind::List, limits),
            code::SET_INTSET => self.compact(source, Container::Intset, Kind::Set, limits),
            code::SET_LISTPACK => self.compact(source, Container::Listpack, Kind::Set, limits),
            code::HASH_ZIPMAP => self.compact(source, Container::Zipmap, Kind::Hash, limits),
            code::HASH_ZIPLIST => self.compact(source, Container::Ziplist, Kind::Hash, limits),
            code::HASH_LISTPACK => self.compact(source, Container::Listpack, Kind::Hash, limits),
            code::SORTED_SET_ZIPLIST => self.compact(source, Container::Ziplist, Kind::SortedSet, limits),
            code::SORTED_SET_LISTPACK => self.compact(source, Container::Listpack, Kind::SortedSet, limits),
            code::TIMED_HASH_EARLY..=code::TIMED_HASH_LISTPACK => {
                return timed_hash::read(source, code, self.is_valkey, limits);
            }
            code::STREAM_FIRST
            | code::STREAM_WITH_COUNTS
            | code::STREAM
            | code::STREAM_WITH_PRODUCERS
            | code::STREAM_WITH_RELEASES => return stream::read(source, code, limits, self.room).map(Some),
            code::MODULE => return bloom::read(source).map(Some),
            _ => Err(Cause::unreadable(code)),
        };
        builder?.finish().map_err(|Repeated| Cause::Damaged("a repeated field or member"))
    }

    /// A count, and then that many elements or list nodes.
    fn plain<'l>(
        &mut self,
        source: &mut Source<impl BufRead>,
        code: u8,
        kind: Kind,
        limits: &'l Limits,
    ) -> Result<Builder<'l>, Cause> {
        let Self { first, second, .. } = self;
        let len = source.length()?;
        let mut builder = Builder::new(kind, limits);
        for _ in 0..len {
            let node = if code == code::LIST_OF_LISTPACKS { source.length()? } else { PLAIN_NODE };
            source.string(first)?;
            match (code, node) {
                (code::SET, _) => builder.set_member(Member::Text(first)),
                (code::HASH, _) => source.string(second).map(|()| builder.hash_field(first, second))?,
                (code::SORTED_SET, _) => builder.scored_member(first, binary_score(source)?),
                (code::SORTED_SET_TEXT_SCORES, _) => builder.scored_member(first, text_score(source, second)?),
                (code::LIST_OF_ZIPLISTS, _) => add_entries(&mut builder, kind, &Container::Ziplist.entries(first)?)?,
                (_, PACKED_NODE) => add_entries(&mut builder, kind, &Container::Listpack.entries(first)?)?,
                (_, PLAIN_NODE) => builder.list_element(first),
                _ => return Err(Cause::Damaged("a list node of an unknown kind")),
            }
        }
        Ok(builder)
    }

    /// One string that holds a container.
    fn compact<'l>(
        &mut self,
        source: &mut Source<impl BufRead>,
        container: Container,
        kind: Kind,
        limits: &'l Limits,
    ) -> Result<Builder<'l>, Cause> {
        source.string(&mut self.first)?;
        let entries = container.entries(&self.first)?;
        let mut builder = Builder::new(kind, limits);
        add_entries(&mut builder, kind, &entries)?;
        Ok(builder)
    }
}

fn add_entries(builder: &mut Builder<'_>, kind: Kind, entries: &[Member<'_>]) -> Result<(), Cause> {
    match (kind, entries.as_chunks()) {
        (Kind::List, _) => entries.iter().for_each(|entry| entry.with_text(|text| builder.list_element(text))),
        (Kind::Set, _) => entries.iter().for_each(|&entry| builder.set_member(entry)),
        (_, (_, [_, ..])) => return Err(Cause::Damaged("a field or member without its value")),
        (Kind::Hash, (pairs, _)) => {
            for [field, value] in pairs {
                field.with_text(|field| value.with_text(|value| builder.hash_field(field, value)));
            }
        }
        (_, (pairs, _)) => {
            for &[member, score] in pairs {
                let score = match score {
                    Member::Integer(number) => number as f64,
                    Member::Text(text) => parse_f64(text).ok_or(BAD_SCORE)?,
                };
                member.with_text(|member| builder.scored_member(member, score));
            }
        }
    }
    Ok(())
}

fn binary_score(source: &mut Source<impl BufRead>) -> Result<f64, Cause> {
    Some(f64::from_le_bytes(source.array()?)).filter(|score| !score.is_nan()).ok_or(BAD_SCORE)
}

fn text_score(source: &mut Source<impl BufRead>, text: &mut Vec<u8>) -> Result<f64, Cause> {
    match source.byte()? {
        253 => Err(BAD_SCORE),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        len => source.bytes(len.into(), text).and_then(|()| parse_f64(text).ok_or(BAD_SCORE)),
    }
}

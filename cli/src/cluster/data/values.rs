//! A record of an RDB as commands. A large value goes in pieces, so that it meets no limit and stalls no node.

use anyhow::Result;
use slotwise_formats::dump;
use slotwise_formats::rdb::{Loaded, Record};
use slotwise_proto::number::DoubleBuffer;
use slotwise_store::OwnedValue;
use slotwise_store::collections::View;

use super::loader::{Loader, Spot};

const PIECE_BYTES: usize = 256 * 1024;

/// Whether the value must go in one RESTORE, however large it is.
pub fn is_indivisible(value: &OwnedValue) -> bool {
    matches!(value.value().view(), View::Stream(_) | View::Bloom(_))
}

/// Replaces whatever the key holds.
#[inline]
pub fn write(loader: &mut Loader<'_>, spot: Spot, Record { key, deadline, value }: &Record<'_>) -> Result<()> {
    let mut digits = itoa::Buffer::new();
    // RESTORE reads 0 as no deadline, and SET refuses it.
    let deadline = deadline.map(|deadline| digits.format(deadline.max(1)).as_bytes());
    let string = match value {
        Loaded::String(bytes) => *bytes,
        Loaded::Owned(value) if value.object.footprint() > PIECE_BYTES && !is_indivisible(value) => {
            write_pieces(loader, spot, key, value.value().view())?;
            return deadline.map_or(Ok(()), |deadline| loader.push(spot, [b"PEXPIREAT", *key, deadline]));
        }
        Loaded::Owned(value) => match value.value().view() {
            View::String(bytes) => bytes,
            _ => {
                let payload = dump::encode(value.value());
                return loader
                    .push(spot, [b"RESTORE", *key, deadline.unwrap_or(b"0"), &payload, b"REPLACE", b"ABSTTL"]);
            }
        },
    };
    match deadline {
        None => loader.push(spot, [b"SET", *key, string]),
        Some(deadline) => loader.push(spot, [b"SET", *key, string, b"PXAT", deadline]),
    }
}

fn write_pieces(loader: &mut Loader<'_>, spot: Spot, key: &[u8], view: View<'_>) -> Result<()> {
    loader.push(spot, [b"UNLINK", key])?;
    let mut pieces = Pieces { loader, spot, key, bytes: Vec::new(), ends: Vec::new() };
    let command = match view {
        View::String(bytes) => {
            return bytes.chunks(4 * PIECE_BYTES).try_for_each(|piece| loader.push(spot, [b"APPEND", key, piece]));
        }
        View::List(list) => list.iter().try_for_each(|element| pieces.add("RPUSH", &[element])).map(|()| "RPUSH"),
        View::Set(set) => set.iter().try_for_each(|it| it.with_text(|it| pieces.add("SADD", &[it]))).map(|()| "SADD"),
        View::Hash(hash) => hash.iter().try_for_each(|(field, it)| pieces.add("HSET", &[field, it])).map(|()| "HSET"),
        View::SortedSet(set) => {
            let (mut outcome, mut digits) = (Ok(()), DoubleBuffer::default());
            set.for_each(0..set.len(), false, |member, score| {
                if outcome.is_ok() {
                    outcome = pieces.add("ZADD", &[digits.format(score), member]);
                }
            });
            outcome.map(|()| "ZADD")
        }
        View::Stream(_) | View::Bloom(_) => unreachable!("they are indivisible"),
    };
    pieces.flush(command?)?;
    if let View::Hash(hash) = view {
        for ((field, _), deadline) in hash.iter_timed() {
            let Some(deadline) = deadline.map(|deadline| deadline.to_string()) else { continue };
            loader.push(spot, [b"HPEXPIREAT", key, deadline.as_bytes(), b"FIELDS", b"1", field])?;
        }
    }
    Ok(())
}

/// The elements that have been gathered for the next command.
struct Pieces<'a, 'l> {
    loader: &'a mut Loader<'l>,
    spot: Spot,
    key: &'a [u8],
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Pieces<'_, '_> {
    /// At about a microsecond for each, a node is soon done with this many.
    const WORDS: usize = 2048;

    fn add(&mut self, command: &str, words: &[&[u8]]) -> Result<()> {
        for word in words {
            self.bytes.extend_from_slice(word);
            self.ends.push(self.bytes.len());
        }
        if self.bytes.len() >= PIECE_BYTES || self.ends.len() >= Self::WORDS { self.flush(command) } else { Ok(()) }
    }

    fn flush(&mut self, command: &str) -> Result<()> {
        let (mut words, mut start) = (vec![command.as_bytes(), self.key], 0);
        words.extend(self.ends.drain(..).map(|end| &self.bytes[std::mem::replace(&mut start, end)..end]));
        if words.len() > 2 {
            self.loader.push(self.spot, words)?;
        }
        self.bytes.clear();
        Ok(())
    }
}

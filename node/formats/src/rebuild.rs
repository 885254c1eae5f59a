//! A key as the commands that make it, for a server that must keep serving while it takes them in.

use std::io;

use slotwise_proto::number::DoubleBuffer;
use slotwise_proto::resp::{Reply, encode_request};
use slotwise_store::bloom::Bloom;
use slotwise_store::collections::{HashRef, SortedSetRef, View};
use slotwise_store::stream::Stream;
use slotwise_store::{Payload, UnixMillis, Value};

use crate::dump;

/// About the most that one command carries of a large value, unless one element is larger.
const PIECE_BYTES: usize = 32 * 1024;
/// A value up to this size goes in one command.
const WHOLE_BYTES: usize = 4 * PIECE_BYTES;

/// Takes one whole command at a time.
pub trait Sink {
    fn put(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()>;

    fn command(&mut self, words: &[&[u8]]) -> io::Result<()> {
        self.put(|out| encode_request(out, words))
    }
}

/// The commands replace whatever the key holds. Its deadline is set last, so that it cannot expire half made.
#[inline]
pub fn write_key(out: &mut impl Sink, key: &[u8], deadline: Option<UnixMillis>, value: Value<'_>) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    let time = digits.format(deadline.map_or(0, |deadline| deadline.max(1))).as_bytes();
    let size = match value.payload {
        Payload::Bytes(bytes) => bytes.len(),
        Payload::Object(object) => object.footprint(),
    };
    match value.view() {
        View::String(bytes) if size <= WHOLE_BYTES => {
            return out.command(&[b"SET", key, bytes, b"PXAT", time][..if deadline.is_some() { 5 } else { 3 }]);
        }
        _ if size <= WHOLE_BYTES => {
            return out.command(&[b"RESTORE", key, time, &dump::encode(value), b"REPLACE", b"ABSTTL"]);
        }
        view => write_in_pieces(out, key, view)?,
    }
    deadline.map_or(Ok(()), |_| out.command(&[b"PEXPIREAT", key, time]))
}

fn write_in_pieces(out: &mut impl Sink, key: &[u8], view: View<'_>) -> io::Result<()> {
    out.command(&[b"UNLINK", key])?;
    match view {
        View::String(bytes) => bytes.chunks(WHOLE_BYTES).try_for_each(|piece| out.command(&[b"APPEND", key, piece])),
        View::List(list) => {
            let mut pieces = Pieces::new(b"RPUSH", key);
            list.iter().try_for_each(|element| pieces.add(&[element]).send_if_full(out))?;
            pieces.send(out)
        }
        View::Set(set) => {
            let mut pieces = Pieces::new(b"SADD", key);
            set.iter().try_for_each(|member| member.with_text(|text| pieces.add(&[text]).send_if_full(out)))?;
            pieces.send(out)
        }
        View::Hash(hash) => write_hash(out, key, hash),
        View::SortedSet(set) => write_sorted_set(out, key, set),
        View::Stream(stream) => write_stream(out, key, stream),
        View::Bloom(filter) => write_bloom(out, key, filter),
    }
}

fn write_hash(out: &mut impl Sink, key: &[u8], hash: HashRef<'_>) -> io::Result<()> {
    let (mut pieces, mut digits) = (Pieces::new(b"HSET", key), itoa::Buffer::new());
    hash.iter_timed().try_for_each(|((field, value), deadline)| match deadline {
        Some(time) => {
            out.command(&[b"HSETEX", key, b"PXAT", digits.format(time).as_bytes(), b"FIELDS", b"1", field, value])
        }
        None => pieces.add(&[field, value]).send_if_full(out),
    })?;
    pieces.send(out)
}

fn write_sorted_set(out: &mut impl Sink, key: &[u8], set: SortedSetRef<'_>) -> io::Result<()> {
    let (mut pieces, mut digits) = (Pieces::new(b"ZADD", key), DoubleBuffer::default());
    set.try_for_each(0..set.len(), false, |member, score| {
        pieces.add(&[digits.format(score), member]).send_if_full(out)
    })?;
    pieces.send(out)
}

/// No commands can set all that a group holds, so the groups go first, in a stream that has no entries yet.
fn write_stream(out: &mut impl Sink, key: &[u8], stream: &Stream) -> io::Result<()> {
    out.command(&[b"RESTORE", key, b"0", &dump::encode_without_entries(stream)])?;
    let log = &stream.log;
    for entry in log.blocks().flatten() {
        let id = entry.id.text();
        let fields = entry.fields().flat_map(<[_; 2]>::from);
        out.command(&[b"XADD", key, &id].into_iter().chain(fields).collect::<Vec<_>>())?;
    }
    let (last, added, deleted) = (log.last_id.text(), log.added.to_string(), log.max_deleted.text());
    out.command(&[b"XSETID", key, &last, b"ENTRIESADDED", added.as_bytes(), b"MAXDELETEDID", &deleted])
}

fn write_bloom(out: &mut impl Sink, key: &[u8], filter: &Bloom) -> io::Result<()> {
    out.command(&[b"BF.LOADCHUNK", key, b"1", &filter.header()])?;
    let mut offset = 0;
    while let Some(bits) = filter.bits_from(offset) {
        let piece = &bits[..bits.len().min(WHOLE_BYTES)];
        offset += piece.len();
        out.command(&[b"BF.LOADCHUNK", key, (offset + 1).to_string().as_bytes(), piece])?;
    }
    Ok(())
}

/// A command that takes any number of elements.
struct Pieces<'a> {
    head: [&'a [u8]; 2],
    words: Reply,
    count: usize,
}

impl<'a> Pieces<'a> {
    fn new(command: &'a [u8], key: &'a [u8]) -> Self {
        Self { head: [command, key], words: Reply::default(), count: 0 }
    }

    #[inline]
    fn add(&mut self, words: &[&[u8]]) -> &mut Self {
        words.iter().for_each(|word| self.words.bulk(word));
        self.count += words.len();
        self
    }

    #[inline]
    fn send_if_full(&mut self, out: &mut impl Sink) -> io::Result<()> {
        if self.words.bytes.len() < PIECE_BYTES { Ok(()) } else { self.send(out) }
    }

    fn send(&mut self, out: &mut impl Sink) -> io::Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let mut head = Reply::default();
        head.array(self.head.len() + std::mem::take(&mut self.count));
        self.head.iter().for_each(|word| head.bulk(word));
        out.put(|bytes| {
            bytes.extend(head.bytes);
            bytes.append(&mut self.words.bytes);
        })
    }
}

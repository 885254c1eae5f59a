//! Writes RDB records. Collections go out in the plain encodings, element by element, so none is ever buffered whole.
//! These functions make many small writes: give them a `Vec` or a `BufWriter`.

use std::io::{Result, Write};

use crc_fast::Digest;
use slotwise_store::collections::View;
use slotwise_store::{Db, Kind, UnixMillis, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{FIELD_DEADLINES_VERSION, NEWEST_VERSION, PORTABLE_VERSION, bloom, code, digest, stream, timed_hash};

/// Checksums what passes through it. It is fastest with large writes, so put any `BufWriter` in front of it.
pub struct ChecksumWriter<W> {
    inner: W,
    digest: Digest,
}

impl<W: Write> ChecksumWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, digest: digest() }
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.inner
    }

    /// Writes the end marker and the checksum.
    pub fn finish(mut self) -> Result<W> {
        self.write_all(&[code::END])?;
        self.inner.write_all(&self.digest.finalize().to_le_bytes())?;
        Ok(self.inner)
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let written = self.inner.write(bytes)?;
        self.digest.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.flush()
    }
}

/// The oldest version that can hold everything in `dbs`.
pub fn version_for(dbs: &[Db]) -> u16 {
    let needs = |db: &Db| match (db.extended_stream_count(), db.timed_hash_count()) {
        (0, 0) => PORTABLE_VERSION,
        (0, _) => FIELD_DEADLINES_VERSION,
        _ => NEWEST_VERSION,
    };
    dbs.iter().map(needs).fold(PORTABLE_VERSION, u16::max)
}

/// The oldest version that has this type byte.
pub(crate) fn version_of(code: u8) -> u16 {
    match code {
        code::TIMED_HASH => FIELD_DEADLINES_VERSION,
        code::STREAM_WITH_RELEASES => NEWEST_VERSION,
        _ => PORTABLE_VERSION,
    }
}

pub fn write_header(out: &mut impl Write, version: u16) -> Result<()> {
    write!(out, "REDIS{version:04}")
}

pub fn write_aux(out: &mut impl Write, name: &str, value: impl AsRef<[u8]>) -> Result<()> {
    out.write_all(&[code::AUX])?;
    write_string(out, name.as_bytes())?;
    write_string(out, value.as_ref())
}

pub fn write_library(out: &mut impl Write, source: &[u8]) -> Result<()> {
    out.write_all(&[code::FUNCTION])?;
    write_string(out, source)
}

pub fn write_select_db(out: &mut impl Write, db: usize) -> Result<()> {
    out.write_all(&[code::SELECT_DB])?;
    write_length(out, db)
}

/// Says how many keys the selected database has, and how many of them have a deadline.
pub fn write_resize_hint(out: &mut impl Write, keys: usize, deadlines: usize) -> Result<()> {
    out.write_all(&[code::RESIZE_DB])?;
    write_length(out, keys)?;
    write_length(out, deadlines)
}

#[inline]
pub fn write_key(out: &mut impl Write, key: &[u8], deadline: Option<UnixMillis>, value: Value<'_>) -> Result<()> {
    if let Some(deadline) = deadline {
        out.write_all(&[code::DEADLINE_MS])?;
        out.write_all(&deadline.to_le_bytes())?;
    }
    let view = value.view();
    out.write_all(&[type_code(view)])?;
    write_string(out, key)?;
    write_value(out, view)
}

#[inline]
pub(crate) fn type_code(view: View<'_>) -> u8 {
    match view {
        View::String(_) => code::STRING,
        View::List(_) => code::LIST,
        View::Set(_) => code::SET,
        View::Hash(hash) if hash.earliest_deadline().is_some() => code::TIMED_HASH,
        View::Hash(_) => code::HASH,
        View::SortedSet(_) => code::SORTED_SET,
        View::Stream(stream) if stream.kind() == Kind::ExtendedStream => code::STREAM_WITH_RELEASES,
        View::Stream(_) => code::STREAM,
        View::Bloom(_) => code::MODULE,
    }
}

#[inline]
pub(crate) fn write_value(out: &mut impl Write, view: View<'_>) -> Result<()> {
    if matches!(type_code(view), code::LIST | code::SET | code::HASH | code::SORTED_SET) {
        write_length(out, view.len())?;
    }
    match view {
        View::String(bytes) => write_string(out, bytes),
        View::Stream(stream) => stream::write(out, stream),
        View::Bloom(filter) => bloom::write(out, filter),
        View::Hash(hash) if let Some(earliest) = hash.earliest_deadline() => timed_hash::write(out, hash, earliest),
        View::List(list) => list.iter().try_for_each(|element| write_string(out, element)),
        View::Set(set) => set.iter().try_for_each(|member| member.with_text(|text| write_string(out, text))),
        View::Hash(hash) => hash.iter().try_for_each(|(field, value)| {
            write_string(out, field)?;
            write_string(out, value)
        }),
        // Highest first, which lets Redis add each member at the head of its skip list.
        View::SortedSet(set) => set.try_for_each(0..set.len(), true, |member, score| {
            write_string(out, member)?;
            out.write_all(&score.to_le_bytes())
        }),
    }
}

#[inline]
pub(super) fn write_string(out: &mut impl Write, bytes: &[u8]) -> Result<()> {
    write_length(out, bytes.len())?;
    out.write_all(bytes)
}

#[inline]
pub(super) fn write_length(out: &mut impl Write, len: usize) -> Result<()> {
    match len as u64 {
        len @ 0..0x40 => out.write_all(&[len as u8]),
        len @ 0x40..0x4000 => out.write_all(&(0x4000 | len as u16).to_be_bytes()),
        len @ 0x4000..0x1_0000_0000 => out.write_all(&(0x80 << 32 | len).to_be_bytes()[3..]),
        len => out.write_all(&[0x81]).and_then(|()| out.write_all(&len.to_be_bytes())),
    }
}

/// A number that is the same for the same key and value, in whatever order a table holds the elements.
pub fn fingerprint(key: &[u8], deadline: Option<UnixMillis>, value: Value<'_>) -> u64 {
    struct Sum(u64);
    impl Write for Sum {
        fn write(&mut self, piece: &[u8]) -> Result<usize> {
            self.0 = self.0.wrapping_add(xxh3_64(piece));
            Ok(piece.len())
        }

        fn flush(&mut self) -> Result<()> {
            Ok(())
        }
    }
    let mut sum = Sum(0);
    _ = match value.view() {
        View::Stream(stream) => stream::write_replayed_state(&mut sum, stream, deadline),
        _ => write_key(&mut sum, key, deadline, value),
    };
    xxh3_64(&[key, &sum.0.to_le_bytes()].concat())
}

//! The ways in which a request spells an entry's ID.

use std::ops::RangeInclusive;

use slotwise_proto::number::parse_i64;
use slotwise_proto::quoting::until_nul;
use slotwise_store::stream::StreamId;

use super::StreamError;
use crate::commands::prelude::*;
use crate::commands::scan::parse_cursor;

const LONGEST: usize = 127;

/// The milliseconds, and whatever follows the dash.
#[inline]
pub fn split(word: &[u8]) -> Outcome<(u64, Option<&[u8]>)> {
    let mut parts = until_nul(word).splitn(2, |&byte| byte == b'-');
    let millis = parts.next().filter(|_| word.len() <= LONGEST).ok_or(StreamError::InvalidId)?;
    Ok((number(millis)?, parts.next()))
}

#[inline]
pub fn number(digits: &[u8]) -> Outcome<u64> {
    match parse_i64(digits) {
        Some(number @ 0..) => Ok(number as u64),
        _ => parse_cursor(digits).map_err(|_| StreamError::InvalidId.into()),
    }
}

/// `millis-sequence`, or `millis` for its first sequence.
#[inline]
pub fn exact(word: &[u8]) -> Outcome<StreamId> {
    with_default(word, 0)
}

#[inline]
fn with_default(word: &[u8], sequence: u64) -> Outcome<StreamId> {
    let (millis, given) = split(word)?;
    Ok(StreamId { millis, sequence: given.map_or(Ok(sequence), number)? })
}

/// Also `-` and `+`.
pub fn bound(word: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    match until_nul(word) {
        b"-" => Ok(StreamId::ZERO),
        b"+" => Ok(StreamId::MAX),
        _ => with_default(word, default_sequence),
    }
}

/// Two bounds, each of which a leading `(` excludes.
pub fn interval(start: &[u8], end: &[u8]) -> Outcome<RangeInclusive<StreamId>> {
    let start = match start {
        [b'(', id @ ..] => exact(id)?.next().ok_or(StreamError::EmptyInterval("start"))?,
        _ => bound(start, 0)?,
    };
    let end = match end {
        [b'(', id @ ..] => with_default(id, u64::MAX)?.previous().ok_or(StreamError::EmptyInterval("end"))?,
        _ => bound(end, u64::MAX)?,
    };
    Ok(start..=end)
}

/// Checks every word before it yields the first ID.
pub fn all<'w>(words: impl Iterator<Item = &'w [u8]>) -> Outcome<Vec<StreamId>> {
    words.map(exact).collect()
}

//! What the commands on hashes, lists, sets and sorted sets share.

use std::ops::Range;

use slotwise_proto::commands::{FieldExpiryCommand, GeoCommand, HashCommand, Id, SetCommand, SortedSetCommand};
use slotwise_proto::number::parse_i64;
use slotwise_proto::resp;
use slotwise_store::collections::End;
use slotwise_store::{Key, OwnedValue};

use super::prelude::*;
use crate::args::integer_within;

/// A negative count asks for a reply of any size from a collection of any size, so it has limits of its own.
const MAX_REPEATED_PICKS: usize = 10_000_000;
const MAX_REPEATED_PICK_BYTES: usize = 512 << 20;

/// The indexes from `first` to `last` inclusive that exist among `len`. Negative ones count from the end.
#[inline]
pub fn index_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let from_start = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (from_start(first).max(0), from_start(last).min(len as i64 - 1) + 1);
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// An integer of at least `min`, with one error for every way of not being one.
#[inline]
pub fn at_least(word: &[u8], min: i64, error: impl FnOnce() -> CommandError) -> Outcome<usize> {
    parse_i64(word).filter(|&number| number >= min).map(|number| number as usize).ok_or_else(error)
}

/// An integer that can be negated.
pub fn signed_count(word: &[u8]) -> Outcome<i64> {
    integer_within(word, -i64::MAX, i64::MAX)
}

/// The optional count that ends `LPOP key`, `SPOP key` or `ZPOPMIN key`.
#[inline]
pub fn pop_count(args: Args<'_>) -> Outcome<Option<usize>> {
    if args.len() > 3 {
        return Err(CommandError::Syntax);
    }
    args.get(2).map(|word| at_least(word, 0, || CommandError::NegativeCount)).transpose()
}

/// Which of two `names`, the front's and the back's, `word` is.
pub fn named_end(word: &[u8], names: [&[u8]; 2]) -> Outcome<End> {
    let at = names.iter().position(|name| name.eq_ignore_ascii_case(word)).ok_or(CommandError::Syntax)?;
    Ok([End::Front, End::Back][at])
}

/// The count of HRANDFIELD, SRANDMEMBER or ZRANDMEMBER, and whether values come with the picks.
#[derive(Clone, Copy)]
pub struct Picks {
    count: i64,
    pub with_values: bool,
}

impl Picks {
    /// `None` if the request has no count.
    pub fn parse(args: Args<'_>, values_keyword: &[u8]) -> Outcome<Option<Self>> {
        let Some(count) = args.get(2).map(signed_count).transpose()? else { return Ok(None) };
        let with_values = args.len() > 3;
        if args.len() > 4 || (with_values && !args.at(3).eq_ignore_ascii_case(values_keyword)) {
            return Err(CommandError::Syntax);
        }
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(CommandError::CountOutOfRange);
        }
        Ok(Some(Self { count, with_values }))
    }

    /// Answers from a collection of `len`. `sample` writes that many different elements, and `pick` any one.
    pub fn reply(
        self,
        out: &mut Reply,
        len: usize,
        sample: impl FnOnce(&mut Reply, usize),
        mut pick: impl FnMut(&mut Reply),
    ) -> Outcome {
        let (wanted, start) = (self.count.unsigned_abs() as usize, out.bytes.len());
        if self.count >= 0 || len == 0 {
            begin_items(out, wanted.min(len), self.with_values);
            sample(out, wanted.min(len));
            return Ok(());
        }
        begin_items(out, wanted, self.with_values);
        for _ in 0..wanted {
            if wanted > MAX_REPEATED_PICKS || out.bytes.len() - start > MAX_REPEATED_PICK_BYTES {
                return Err(CommandError::CountOutOfRange);
            }
            pick(out);
        }
        Ok(())
    }
}

/// Starts an array of names, each perhaps with a value. RESP2 flattens the pairs.
#[inline]
pub fn begin_items(out: &mut Reply, len: usize, with_values: bool) {
    out.array(if with_values && !out.is_resp3() { len * 2 } else { len });
}

/// Writes a name in such an array. Its value, if it has one, comes next.
#[inline]
pub fn item_name(out: &mut Reply, name: &[u8], with_value: bool) {
    if with_value && out.is_resp3() {
        out.array(2);
    }
    out.bulk(name);
}

/// Ends a STORE command: the result replaces the key, whatever that held, and an empty result deletes it.
pub fn store(cx: &mut Context<'_>, key: Key<'_>, result: Option<OwnedValue>, event: Event, out: &mut Reply) {
    out.integer(result.as_ref().map_or(0, |result| result.value().view().len()));
    match result {
        Some(result) => cx.write(key, event).put(result, None),
        None => _ = cx.write(key, Event::Del).remove(),
    }
}

/// For a command on a collection, the field or member that it will look up, if any: what is worth prefetching.
#[inline]
pub fn sought_member(id: Id, words: resp::Args<'_>) -> Option<Option<&[u8]>> {
    use {HashCommand::*, SetCommand::*, SortedSetCommand::*};
    Some(match id {
        Id::Hash(HGet | HMGet | HSet | HMSet | HSetNx | HDel | HExists | HStrLen | HIncrBy | HIncrByFloat)
        | Id::Set(SAdd | SRem | SIsMember | SMIsMember)
        | Id::SortedSet(ZScore | ZMScore | ZRank | ZRevRank | ZRem)
        | Id::Geo(GeoCommand::GeoPos | GeoCommand::GeoHash | GeoCommand::GeoDist) => words.get(2),
        Id::SortedSet(ZAdd | ZIncrBy) | Id::Geo(GeoCommand::GeoAdd) => words.get(words.len() - 1),
        Id::FieldExpiry(FieldExpiryCommand::HSetEx) => words.get(words.len() - 2),
        Id::FieldExpiry(_) => words.get(words.len() - 1),
        Id::Bloom(_) => words.get(2),
        Id::Hash(_) | Id::Stream(_) | Id::List(_) | Id::Set(_) | Id::SortedSet(_) | Id::Script(_) => None,
        _ => return None,
    })
}

//! The three ways to name a range of a sorted set, each of which comes down to a range of ranks.

use std::ops::Range;

use slotwise_proto::number::parse_f64;
use slotwise_proto::quoting::until_nul;
use slotwise_store::collections::SortedSetRef;

use crate::args::integer;
use crate::commands::collection::index_range;
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

/// A place in the order.
#[derive(Clone, Copy)]
pub enum Cut<T> {
    Start,
    Before(T),
    After(T),
    End,
}

impl<T> Cut<T> {
    /// `is_low` says which bound of a range `value` is.
    fn at(value: T, inclusive: bool, is_low: bool) -> Self {
        if inclusive == is_low { Self::Before(value) } else { Self::After(value) }
    }
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    Ranks(i64, i64),
    Scores([Cut<f64>; 2]),
    Members([Cut<&'a [u8]>; 2]),
}

impl<'a> Bounds<'a> {
    #[inline]
    pub fn parse(by: By, low: &'a [u8], high: &'a [u8]) -> Outcome<Self> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(low)?, integer(high)?),
            By::Score => Self::Scores([score_cut(low, true)?, score_cut(high, false)?]),
            By::Member => Self::Members([member_cut(low, true)?, member_cut(high, false)?]),
        })
    }

    #[inline]
    pub fn ranks(self, set: SortedSetRef<'_>) -> Range<usize> {
        let [start, end] = match self {
            Self::Ranks(first, last) => return index_range(first, last, set.len()),
            Self::Scores(cuts) => cuts.map(|cut| match cut {
                Cut::Start => 0,
                Cut::Before(bound) => set.count_scores(|score| score < bound),
                Cut::After(bound) => set.count_scores(|score| score <= bound),
                Cut::End => set.len(),
            }),
            Self::Members(cuts) => cuts.map(|cut| match cut {
                Cut::Start => 0,
                Cut::Before(bound) => set.count_members(|member| member < bound),
                Cut::After(bound) => set.count_members(|member| member <= bound),
                Cut::End => set.len(),
            }),
        };
        start..end.max(start)
    }
}

/// A bound is read more loosely than a score: it may be empty, start with spaces, or be too large for a double.
fn score_cut(word: &[u8], is_low: bool) -> Outcome<Cut<f64>> {
    let (text, inclusive) = word.strip_prefix(b"(").map_or((word, true), |text| (text, false));
    let loosely = || match until_nul(text) {
        [] => Some(0.0),
        text => str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok().filter(|bound: &f64| !bound.is_nan()),
    };
    Ok(match Cut::at(parse_f64(text).or_else(loosely).ok_or(CommandError::BoundNotFloat)?, inclusive, is_low) {
        Cut::Before(f64::NEG_INFINITY) => Cut::Start,
        Cut::After(f64::INFINITY) => Cut::End,
        cut => cut,
    })
}

fn member_cut(word: &[u8], is_low: bool) -> Outcome<Cut<&[u8]>> {
    match word {
        [b'-'] | [b'-', 0, ..] => Ok(Cut::Start),
        [b'+'] | [b'+', 0, ..] => Ok(Cut::End),
        [bracket @ (b'[' | b'('), member @ ..] => Ok(Cut::at(member, *bracket == b'[', is_low)),
        _ => Err(CommandError::BoundNotMember),
    }
}

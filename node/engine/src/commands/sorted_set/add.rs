//! ZADD, and ZINCRBY, which is ZADD with INCR.

use slotwise_store::collections::SortedSetMut;

use super::score_or_null;
use crate::commands::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub only_new: bool,
    pub only_existing: bool,
    pub only_greater: bool,
    pub only_less: bool,
    pub counts_changes: bool,
    pub increments: bool,
}

impl Flags {
    /// Also returns the position of the first score.
    #[inline]
    fn parse(args: Args<'_>, increments: bool) -> Outcome<(Self, usize)> {
        let (mut flags, mut start) = (Self { increments, ..Self::default() }, 2);
        for word in args.from(2).take_while(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
            match &*keyword(word) {
                b"NX" => flags.only_new = true,
                b"XX" => flags.only_existing = true,
                b"GT" => flags.only_greater = true,
                b"LT" => flags.only_less = true,
                b"CH" => flags.counts_changes = true,
                b"INCR" => flags.increments = true,
                _ => break,
            }
            start += 1;
        }
        let words = args.len() - start;
        if words == 0 || !words.is_multiple_of(2) {
            Err(CommandError::Syntax)
        } else if flags.only_new && flags.only_existing {
            Err(CommandError::AddNxXxConflict)
        } else if u8::from(flags.only_new) + u8::from(flags.only_greater) + u8::from(flags.only_less) > 1 {
            Err(CommandError::AddGtLtNxConflict)
        } else if flags.increments && words > 2 {
            Err(CommandError::IncrementOfSeveral)
        } else {
            Ok((flags, start))
        }
    }

    /// The score that a member should get, which may be NaN; `None` leaves it alone.
    #[inline]
    fn apply(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_refused = self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!is_refused).then_some(new)
    }
}

#[inline]
pub fn add(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, increments: bool) -> Outcome {
    let (flags, start) = Flags::parse(args, increments)?;
    add_scored(cx, args, flags, (start..args.len()).step_by(2), |at| args.double(at), 1, out)
}

/// Adds the members that stand `member_offset` words after each of `positions`, once `score_at` has accepted them all.
#[inline]
pub fn add_scored(
    cx: &mut Context<'_>,
    args: Args<'_>,
    flags: Flags,
    positions: impl Iterator<Item = usize> + Clone,
    score_at: impl Fn(usize) -> Outcome<f64>,
    member_offset: usize,
    out: &mut Reply,
) -> Outcome {
    // Nearly every request has one member, and then nothing is allocated.
    let mut scores = positions.clone().map(score_at);
    let first = scores.next().ok_or(CommandError::Syntax)??;
    let mut rest = Vec::new();
    scores.try_for_each(|score| score.map(|score| rest.push(score)))?;

    let mut entry = cx.write(args.key(1), if flags.increments { Event::ZIncr } else { Event::ZAdd });
    let mut set = SortedSetMut::open(&mut *entry)?;
    let scores = std::iter::once(first).chain(rest.iter().copied());
    let pairs = positions.map(|at| args.at(at + member_offset)).zip(scores);
    if !flags.only_existing && !flags.increments && set.create(1 + rest.len(), pairs.clone()) {
        out.integer(1 + rest.len());
        return Ok(());
    }
    if !flags.only_existing || !set.view().is_empty() {
        set.expect(1 + rest.len());
    }
    let (mut counted, mut last) = (0, None);
    set.update(pairs, |old, given| {
        last = flags.apply(old, given);
        counted += usize::from(last.is_some() && (old.is_none() || (flags.counts_changes && last != old)));
        last.filter(|score| !score.is_nan())
    });
    match last {
        Some(score) if score.is_nan() => return Err(CommandError::ScoreIsNan),
        _ if flags.increments => score_or_null(out, last),
        _ => out.integer(counted),
    }
    Ok(())
}

//! Intersections and differences, for sets and sorted sets alike.

use slotwise_store::collections::{Draft, Member, Operand, SetMut};
use slotwise_store::{Limits, OwnedValue};

use super::prelude::*;

/// Visits the members of `first` that `keep` accepts for each of `others`, until `limit` have been visited, and
/// returns how many were. `keep` gets the other's index, the member's score so far, and its score in the other.
pub fn sift<'a>(
    mut first: impl Iterator<Item = (Member<'a>, f64)>,
    others: &[Operand<'_>],
    limit: usize,
    mut keep: impl FnMut(usize, &mut f64, Option<f64>) -> bool,
    mut visit: impl FnMut(Member<'a>, f64),
) -> usize {
    let (mut batch, mut visited) = (Vec::with_capacity(Operand::BATCH), 0);
    loop {
        batch.extend(first.by_ref().take(Operand::BATCH.min(limit - visited)));
        if batch.is_empty() {
            return visited;
        }
        for (index, other) in others.iter().enumerate() {
            let (scores, mut kept) = (other.scores(&batch), 0);
            // Unlike `retain`, this has no branch to guess wrong for every other member.
            for (at, &found) in scores[..batch.len()].iter().enumerate() {
                batch[kept] = batch[at];
                kept += usize::from(keep(index, &mut batch[kept].1, found));
            }
            batch.truncate(kept);
            if batch.is_empty() {
                break;
            }
        }
        visited += batch.len();
        batch.drain(..).for_each(|(member, score)| visit(member, score));
    }
}

/// Visits up to `limit` members that all `operands` have, and returns how many.
pub fn intersection<'a>(operands: &[Operand<'a>], limit: usize, mut visit: impl FnMut(Member<'a>)) -> usize {
    let Some(&smallest) = operands.iter().min_by_key(|operand| operand.len()) else { return 0 };
    let mut others: Vec<_> = operands.iter().copied().filter(|other| !other.is(smallest)).collect();
    others.sort_by_key(|other| other.len());
    sift(smallest.iter(), &others, limit, |_, _, found| found.is_some(), |member, _| visit(member))
}

/// Visits the members that only the first of `operands` has, and returns how many.
pub fn difference<'a>(operands: &[Operand<'a>], limits: &Limits, visit: impl FnMut(Member<'a>, f64)) -> Outcome<usize> {
    let first = operands[0].iter();
    if operands[1..].iter().any(|other| other.is(operands[0])) {
        return Ok(0);
    }
    if is_cheaper_to_subtract(operands) {
        let left = subtract(operands, limits)?;
        let left = Operand::open(left.as_ref().map(OwnedValue::value))?;
        return Ok(sift(first, &[left], usize::MAX, |_, _, found| found.is_some(), visit));
    }
    let others: Vec<_> = operands[1..].iter().copied().filter(|other| !other.is_empty()).collect();
    Ok(sift(first, &others, usize::MAX, |_, _, found| found.is_none(), visit))
}

/// Whether looking up each member of the first operand in all the others is more work than [`subtract`].
pub fn is_cheaper_to_subtract(operands: &[Operand<'_>]) -> bool {
    let present = operands.iter().filter(|operand| !operand.is_empty()).count();
    operands[0].len().saturating_mul(present) / 2 > operands.iter().map(|operand| operand.len()).sum()
}

/// A copy of the first operand's members, less those of the others.
pub fn subtract(operands: &[Operand<'_>], limits: &Limits) -> Outcome<Option<OwnedValue>> {
    let mut draft = add_one_by_one(operands[0].iter().map(|(member, _)| member), limits)?;
    let mut left = SetMut::open(&mut draft)?;
    for (member, _) in operands[1..].iter().flat_map(|other| other.iter()) {
        member.with_text(|text| left.remove(text));
    }
    Ok(draft.finish())
}

/// A set with the encoding that adding `members` in this order gives.
pub fn add_one_by_one<'a, 'l>(members: impl Iterator<Item = Member<'a>>, limits: &'l Limits) -> Outcome<Draft<'l>> {
    let mut draft = Draft::new(limits);
    let mut set = SetMut::open(&mut draft)?;
    members.for_each(|member| _ = set.insert(member));
    Ok(draft)
}

/// The LIMIT of SINTERCARD or ZINTERCARD, where zero means none.
pub fn cardinality_limit(word: &[u8]) -> Outcome<usize> {
    let limit = super::collection::at_least(word, 0, || CommandError::Negative("LIMIT"))?;
    Ok(if limit == 0 { usize::MAX } else { limit })
}

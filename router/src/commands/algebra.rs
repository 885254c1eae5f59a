//! Unions, intersections, differences and PFCOUNT of keys in several slots. The router fetches each key whole.

use std::collections::HashMap;

use slotwise_proto::commands::{Id, SetCommand, SortedSetCommand};
use slotwise_proto::hyperloglog;
use slotwise_proto::number::{parse_f64, parse_i64};
use slotwise_proto::slot::key_slot;

use super::is_word;
use super::prelude::*;
use crate::client::order_for;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

type Scores<'a> = HashMap<&'a [u8], f64>;

pub async fn run(session: &Session, spec: &Spec, args: Args<'_>, out: &mut Reply) -> Outcome {
    use {SetCommand as S, SortedSetCommand as Z};
    let (positions, mut exchange): (Vec<_>, _) = (spec.keys(args).collect(), Exchange::default());
    let first_key = args.at(positions[0]);
    let fetch: &[&[u8]] = match spec.id {
        Id::Set(_) => &[b"SMEMBERS"],
        // This reads a plain set too.
        Id::SortedSet(_) => &[b"ZUNION", b"1"],
        _ => &[b"GET"],
    };
    let tail: &[&[u8]] = if let Id::SortedSet(_) = spec.id { &[b"WITHSCORES"] } else { &[] };
    for key in positions.iter().map(|&at| args.at(at)) {
        let order = Order { is_read: true, ..order_for(session, spec, Some(key_slot(key))) };
        exchange.send(
            &session.lane,
            order,
            &[session.prelude.clone(), encode(&[fetch, &[key], tail].concat())].concat(),
        );
    }
    // With one key in every place, a node checks the options and the user's right to the command.
    let keys = positions[0]..=positions[positions.len() - 1];
    let trial: Vec<_> = (0..args.len()).map(|at| if keys.contains(&at) { first_key } else { args.at(at) }).collect();
    exchange.send(&session.lane, Order::read(Target::Slot(key_slot(first_key))), &encode(&trial));
    exchange.finish(&session.lane).await;
    let replies = exchange.replies();
    if replies.has_overflowed() {
        return Err(Error::RepliesTooLarge);
    }
    // Sorted sets report a wrong type before a wrong option, and sets the other way round.
    if let Id::Set(_) = spec.id {
        checked(replies.get(positions.len()))?;
    }
    let mut values = replies.all().map(checked).collect::<Outcome<Vec<_>>>()?;
    values.pop();

    let operation = match spec.id {
        Id::Set(S::SUnion) | Id::SortedSet(Z::ZUnion) => Operation::Union,
        Id::Set(S::SDiff) | Id::SortedSet(Z::ZDiff) => Operation::Difference,
        Id::Set(_) | Id::SortedSet(_) => Operation::Intersection,
        _ => return count_distinct(&values, out),
    };
    let options = Options::parse(args.from(keys.end() + 1), values.len());
    let result = options.combine(operation, values.into_iter().map(|value| scores(value, !tail.is_empty())).collect());
    match spec.id {
        Id::Set(S::SInterCard) | Id::SortedSet(Z::ZInterCard) => out.integer(result.len().min(options.limit)),
        Id::Set(_) => {
            out.set(result.len());
            result.keys().for_each(|member| out.bulk(member));
        }
        _ => write_sorted(result, options.with_scores, out),
    }
    Ok(())
}

fn scores(reply: &[u8], has_scores: bool) -> Scores<'_> {
    if !has_scores {
        return frame::members(reply).map(|member| (frame::text(member), 1.0)).collect();
    }
    // RESP3 nests each pair.
    let mut words =
        frame::members(reply).flat_map(|it| frame::sequence(if it[0] == b'*' { frame::body(it).1 } else { it }));
    std::iter::from_fn(|| Some((frame::text(words.next()?), parse_f64(frame::text(words.next()?))?))).collect()
}

fn write_sorted(result: Scores<'_>, with_scores: bool, out: &mut Reply) {
    let mut result: Vec<_> = result.into_iter().collect();
    result.sort_unstable_by(|(a, a_score), (b, b_score)| (a_score + 0.0).total_cmp(&(b_score + 0.0)).then(a.cmp(b)));
    out.array(if with_scores && !out.is_resp3() { 2 * result.len() } else { result.len() });
    for (member, score) in result {
        if with_scores && out.is_resp3() {
            out.array(2);
        }
        out.bulk(member);
        if with_scores {
            out.double(score);
        }
    }
}

struct Options {
    weights: Vec<f64>,
    aggregate: Vec<u8>,
    with_scores: bool,
    limit: usize,
}

impl Options {
    /// A node has accepted these words.
    fn parse<'a>(mut words: impl Iterator<Item = &'a [u8]>, inputs: usize) -> Self {
        let mut options =
            Self { weights: vec![1.0; inputs], aggregate: Vec::new(), with_scores: false, limit: usize::MAX };
        while let Some(word) = words.next() {
            if is_word(word, "WEIGHTS") {
                options.weights = words.by_ref().take(inputs).filter_map(parse_f64).collect();
            } else if is_word(word, "AGGREGATE") {
                options.aggregate = words.next().unwrap_or_default().to_ascii_uppercase();
            } else if is_word(word, "LIMIT") {
                options.limit =
                    words.next().and_then(parse_i64).filter(|&it| it > 0).map_or(usize::MAX, |it| it as usize);
            }
            options.with_scores |= is_word(word, "WITHSCORES");
        }
        options
    }

    fn combine<'a>(&self, operation: Operation, mut inputs: Vec<Scores<'a>>) -> Scores<'a> {
        if operation == Operation::Difference {
            let mut result = inputs.remove(0);
            result.retain(|member, _| !inputs.iter().any(|other| other.contains_key(member)));
            return result;
        }
        let zero_if_nan = |score: f64| if score.is_nan() { 0.0 } else { score };
        let weigh = |score, weight| if self.aggregate == b"COUNT" { weight } else { score * weight };
        let merge = |total: f64, next: f64| match &self.aggregate[..] {
            b"MIN" => total.min(next),
            b"MAX" => total.max(next),
            _ => zero_if_nan(total + next),
        };
        // Nodes take the smallest input first, and the order shows in how sums round.
        let mut inputs: Vec<_> = inputs.into_iter().zip(self.weights.iter().copied()).collect();
        inputs.sort_by_key(|(input, _)| input.len());
        let mut result = Scores::new();
        for (number, (input, weight)) in inputs.into_iter().enumerate() {
            if number > 0 && operation == Operation::Intersection {
                result.retain(|member, total| {
                    input.get(member).map(|&it| *total = merge(*total, weigh(it, weight))).is_some()
                });
                continue;
            }
            for (member, score) in input {
                let score = zero_if_nan(weigh(score, weight));
                result.entry(member).and_modify(|total| *total = merge(*total, score)).or_insert(score);
            }
        }
        result
    }
}

fn count_distinct(values: &[&[u8]], out: &mut Reply) -> Outcome {
    let mut registers = [0; _];
    for value in values.iter().filter(|value| !frame::is_null(value)) {
        hyperloglog::merge_into(&mut registers, hyperloglog::check(frame::text(value))?)?;
    }
    out.integer(hyperloglog::estimate(&registers));
    Ok(())
}

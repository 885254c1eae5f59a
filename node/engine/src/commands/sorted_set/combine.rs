//! ZUNION, ZINTER and ZDIFF, with their STORE and CARD forms.

use foldhash::{HashMap, HashMapExt};
use slotwise_proto::number::parse_f64;
use slotwise_store::Kind;
use slotwise_store::collections::{Builder, Member, Operand, compare_scores};

use super::write_item;
use crate::commands::algebra::{self, cardinality_limit};
use crate::commands::collection::{begin_items, store};
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Reply,
    Store(Event),
    Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights of the inputs that have the member.
    Count,
}

impl Aggregate {
    /// NaN for infinity times zero.
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn merge(self, total: &mut f64, next: f64) {
        match self {
            Self::Sum | Self::Count => *total = zero_if_nan(*total + next),
            Self::Min if next < *total => *total = next,
            Self::Max if next > *total => *total = next,
            Self::Min | Self::Max => {}
        }
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Options {
    weights: Vec<f64>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl Options {
    fn parse(args: Args<'_>, start: usize, inputs: usize, operation: Operation, output: Output) -> Outcome<Self> {
        let mut parsed =
            Self { weights: vec![1.0; inputs], aggregate: Aggregate::Sum, with_scores: false, limit: usize::MAX };
        let (weighs, mut options) =
            (operation != Operation::Difference && output != Output::Count, args.options(start));
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"WEIGHTS" if weighs && options.remaining() >= inputs => {
                    for weight in &mut parsed.weights {
                        *weight = parse_f64(options.value()?).ok_or(CommandError::WeightNotFloat)?;
                    }
                }
                b"AGGREGATE" if weighs => {
                    parsed.aggregate = match &*keyword(options.value()?) {
                        b"SUM" => Aggregate::Sum,
                        b"MIN" => Aggregate::Min,
                        b"MAX" => Aggregate::Max,
                        b"COUNT" => Aggregate::Count,
                        _ => return Err(CommandError::Syntax),
                    }
                }
                b"WITHSCORES" if output == Output::Reply => parsed.with_scores = true,
                b"LIMIT" if output == Output::Count => parsed.limit = cardinality_limit(options.value()?)?,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(parsed)
    }

    /// The inputs and their weights, smallest first. The order shows in how sums round.
    fn by_size<'a>(&self, inputs: &[Operand<'a>]) -> (Vec<Operand<'a>>, Vec<f64>) {
        let mut weighted: Vec<_> = inputs.iter().copied().zip(self.weights.iter().copied()).collect();
        weighted.sort_by_key(|(input, _)| input.len());
        weighted.into_iter().unzip()
    }
}

pub fn run(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, operation: Operation, output: Output) -> Outcome {
    let first_key = if let Output::Store(_) = output { 3 } else { 2 };
    let keys = match args.integer(first_key - 1)? {
        ..1 => return Err(CommandError::NoInputKeys(args.spec.name)),
        count if count as usize > args.len() - first_key => return Err(CommandError::Syntax),
        count => first_key..first_key + count as usize,
    };
    let limits = cx.limits();
    let values = cx.read_many(keys.clone().map(|position| args.key(position)));
    let inputs = values.into_iter().map(Operand::open).collect::<Result<Vec<_>, _>>()?;
    let options = Options::parse(args, keys.end, inputs.len(), operation, output)?;
    if output == Output::Count {
        out.integer(algebra::intersection(&inputs, options.limit, |_| ()));
        return Ok(());
    }

    let mut result = Vec::new();
    match operation {
        Operation::Union => result = union(&inputs, &options),
        Operation::Intersection => result = intersection(&inputs, &options),
        Operation::Difference => {
            _ = algebra::difference(&inputs, &limits, |member, score| result.push((member, score)))?
        }
    }
    result.sort_unstable_by(|(a, a_score), (b, b_score)| {
        compare_scores(*a_score, *b_score).then_with(|| a.with_text(|a| b.with_text(|b| a.cmp(b))))
    });
    if let Output::Store(event) = output {
        let mut builder = Builder::new(Kind::SortedSet, &limits);
        result.into_iter().for_each(|(member, score)| member.with_text(|text| builder.scored_member(text, score)));
        store(cx, args.key(1), builder.finish().expect("each member is there once"), event, out);
    } else {
        begin_items(out, result.len(), options.with_scores);
        for (member, score) in result {
            member.with_text(|text| write_item(out, (text, score), options.with_scores));
        }
    }
    Ok(())
}

fn union<'a>(inputs: &[Operand<'a>], options: &Options) -> Vec<(Member<'a>, f64)> {
    let ((inputs, weights), aggregate) = (options.by_size(inputs), options.aggregate);
    let mut totals = HashMap::with_capacity(inputs[inputs.len() - 1].len());
    for (input, weight) in inputs.into_iter().zip(weights) {
        input.iter().for_each(|(member, score)| {
            let score = zero_if_nan(aggregate.weigh(score, weight));
            totals.entry(member.canonical()).and_modify(|total| aggregate.merge(total, score)).or_insert(score);
        });
    }
    totals.into_iter().collect()
}

fn intersection<'a>(inputs: &[Operand<'a>], options: &Options) -> Vec<(Member<'a>, f64)> {
    let ((inputs, weights), aggregate, mut result) = (options.by_size(inputs), options.aggregate, Vec::new());
    let first = inputs[0].iter().map(|(member, score)| (member, zero_if_nan(aggregate.weigh(score, weights[0]))));
    let merge = |other: usize, total: &mut f64, found: Option<f64>| {
        found.inspect(|&score| aggregate.merge(total, aggregate.weigh(score, weights[1 + other]))).is_some()
    };
    algebra::sift(first, &inputs[1..], usize::MAX, merge, |member, score| result.push((member, score)));
    result
}

//! Strings as numbers.

use slotwise_proto::number::parse_i64;
use slotwise_store::Kind;

use super::current;
use super::set::{Deadline, store};
use crate::args::integer;
use crate::commands::key::expire::TimeForm;
use crate::commands::prelude::*;
use crate::long_double::LongDouble;

#[inline]
pub fn incr_by(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, step: i64) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::IncrBy);
    let old = match current(&entry)? {
        Some(text) => integer(text)?,
        None => 0,
    };
    let Some(sum) = old.checked_add(step) else { return Err(CommandError::Overflow) };
    entry.set_bytes(Kind::String, itoa::Buffer::new().format(sum).as_bytes());
    out.integer(sum);
    Ok(())
}

fn float(word: &[u8]) -> Outcome<LongDouble> {
    LongDouble::parse(word).ok_or(CommandError::NotFloat)
}

#[inline(never)]
pub fn incr_by_float(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let old = current(&cx.write(args.key(1), Event::IncrByFloat))?.map_or(Ok(LongDouble::ZERO), float)?;
    let sum = Some(old + float(args.at(2))?).filter(|sum| sum.is_finite());
    let text = sum.ok_or(CommandError::IncrementNotFinite)?.to_string();
    store(cx, args.key(1), text.as_bytes(), Deadline::Keep, Event::IncrByFloat);
    out.bulk(text);
    Ok(())
}

#[derive(Clone, Copy)]
enum Step {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct BoundedOptions<'a> {
    step: Option<Step>,
    saturates: bool,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    time: Option<(TimeForm, &'a [u8])>,
    persists: bool,
    /// ENX: the time applies only to a key without a deadline.
    keeps_deadline: bool,
}

impl<'a> BoundedOptions<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let (mut parsed, mut options) = (Self::default(), args.options(2));
        while let Some(option) = options.next_keyword() {
            let has_lifetime = parsed.time.is_some() || parsed.persists;
            match &*option {
                b"BYINT" if parsed.step.is_none() => {
                    let step = parse_i64(options.value()?).ok_or(CommandError::NamedNotInteger("Increment"))?;
                    parsed.step = Some(Step::Integer(step));
                }
                b"BYFLOAT" if parsed.step.is_none() => {
                    let step = LongDouble::parse(options.value()?).ok_or(CommandError::NamedNotFloat("Increment"))?;
                    if !step.is_finite() {
                        return Err(CommandError::Infinite("BYFLOAT increment"));
                    }
                    parsed.step = Some(Step::Float(step));
                }
                b"SATURATE" if !parsed.saturates => parsed.saturates = true,
                b"LBOUND" if parsed.lower.is_none() => parsed.lower = Some(options.value()?),
                b"UBOUND" if parsed.upper.is_none() => parsed.upper = Some(options.value()?),
                b"PERSIST" if !has_lifetime && !parsed.keeps_deadline => parsed.persists = true,
                b"ENX" if !parsed.persists && !parsed.keeps_deadline => parsed.keeps_deadline = true,
                word if let Some(form) = TimeForm::of_option(word).filter(|_| !has_lifetime) => {
                    parsed.time = Some((form, options.value()?));
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(parsed)
    }

    fn bounds<T: PartialOrd + Copy>(
        &self,
        [lowest, highest]: [T; 2],
        parse: impl Fn(&[u8], &'static str) -> Outcome<T>,
    ) -> Outcome<[T; 2]> {
        let lower = self.lower.map_or(Ok(lowest), |word| parse(word, "LBOUND"))?;
        let upper = self.upper.map_or(Ok(highest), |word| parse(word, "UBOUND"))?;
        if lower > upper { Err(CommandError::BoundsCrossed) } else { Ok([lower, upper]) }
    }

    /// The sum if it is within the bounds, or else the nearer bound if that was asked for.
    fn confine<T: PartialOrd>(&self, sum: T, [lower, upper]: [T; 2]) -> Option<T> {
        match (sum < lower, sum > upper) {
            (true, _) => self.saturates.then_some(lower),
            (_, true) => self.saturates.then_some(upper),
            _ => Some(sum),
        }
    }

    /// The key's string, and what a write does to its deadline.
    fn open<T>(
        &self,
        cx: &mut Context<'_>,
        args: Args<'_>,
        parse: impl Fn(&[u8]) -> Outcome<T>,
    ) -> Outcome<(Option<T>, Deadline)> {
        if self.keeps_deadline && self.time.is_none() {
            return Err(CommandError::EnxWithoutExpiry);
        }
        let time = self.time.map(|(form, word)| form.positive_deadline(word, cx.now(), args)).transpose()?;
        let entry = cx.write(args.key(1), Event::IncrBy);
        let deadline = match time {
            Some(time) if !self.keeps_deadline || entry.deadline().is_none() => Deadline::At(time),
            _ if self.persists => Deadline::Clear,
            _ => Deadline::Keep,
        };
        Ok((current(&entry)?.map(parse).transpose()?, deadline))
    }
}

/// INCREX replies with the new value, and with how much of the step was applied.
#[inline(never)]
pub fn incr_ex(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let options = BoundedOptions::parse(args)?;
    out.array(2);
    match options.step.unwrap_or(Step::Integer(1)) {
        Step::Integer(step) => bounded_integer(cx, args, out, &options, step),
        Step::Float(step) => bounded_float(cx, args, out, &options, step),
    }
}

fn bounded_integer(
    cx: &mut Context<'_>,
    args: Args<'_>,
    out: &mut Reply,
    options: &BoundedOptions<'_>,
    step: i64,
) -> Outcome {
    let bounds = options
        .bounds([i64::MIN, i64::MAX], |word, name| parse_i64(word).ok_or(CommandError::NamedNotInteger(name)))?;
    let (old, deadline) = options.open(cx, args, integer)?;
    let old = old.unwrap_or(0);
    let new = options.confine(i128::from(old) + i128::from(step), bounds.map(i128::from)).map(|new| new as i64);
    let applied = new.unwrap_or(old).checked_sub(old).ok_or(CommandError::WouldOverflow("applied increment"))?;
    if let Some(new) = new {
        store(cx, args.key(1), itoa::Buffer::new().format(new).as_bytes(), deadline, Event::IncrBy);
    }
    out.integer(new.unwrap_or(old));
    out.integer(applied);
    Ok(())
}

fn bounded_float(
    cx: &mut Context<'_>,
    args: Args<'_>,
    out: &mut Reply,
    options: &BoundedOptions<'_>,
    step: LongDouble,
) -> Outcome {
    let bounds = options.bounds([-LongDouble::largest(), LongDouble::largest()], |word, name| {
        LongDouble::parse(word).ok_or(CommandError::NamedNotFloat(name))
    })?;
    let (old, deadline) = options.open(cx, args, float)?;
    let old =
        Some(old.unwrap_or(LongDouble::ZERO)).filter(|old| old.is_finite()).ok_or(CommandError::Infinite("value"))?;
    let new = options.confine(old + step, bounds).filter(|new| new.is_finite() || options.saturates);
    let applied = new.unwrap_or(old) + -old;
    if !applied.is_finite() {
        return Err(CommandError::AppliedIncrementInfinite);
    }
    let text = new.unwrap_or(old).to_string();
    if new.is_some() {
        store(cx, args.key(1), text.as_bytes(), deadline, Event::IncrByFloat);
    }
    out.decimal(text.as_bytes());
    out.decimal(applied.to_string().as_bytes());
    Ok(())
}

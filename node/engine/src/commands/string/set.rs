//! SET and its relatives, which replace a whole value.

use slotwise_proto::commands::{Id, StringCommand};
use slotwise_store::{Excerpt, Key, Kind, Object, OwnedValue, UnixMillis};

use super::condition::Comparison;
use super::{current, read};
use crate::commands::key::expire::{self, TimeForm};
use crate::commands::prelude::*;

/// What an option says of the deadline, before its time is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifetime {
    Keep,
    Persist,
    Until(TimeForm),
}

/// What a write does to a key's deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadline {
    Keep,
    Clear,
    At(UnixMillis),
}

/// The options of SET, MSETEX and GETEX.
#[derive(Default)]
struct SetOptions<'a> {
    /// NX is false, XX true.
    must_exist: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
    returns_old: bool,
    lifetime: Option<(Lifetime, &'a [u8])>,
}

impl<'a> SetOptions<'a> {
    /// An option may be repeated, but not contradicted.
    #[inline]
    fn parse(args: Args<'a>, start: usize) -> Outcome<Self> {
        let is_set = args.spec.id == Id::String(StringCommand::Set);
        let is_get = args.spec.id == Id::String(StringCommand::GetEx);
        let (mut parsed, mut options) = (Self::default(), args.options(start));
        while let Some(option) = options.next_keyword() {
            let agrees = match &*option {
                word @ (b"NX" | b"XX") if !is_get => parsed.must_exist.replace(word == b"XX") != Some(word != b"XX"),
                b"GET" if is_set => {
                    parsed.returns_old = true;
                    true
                }
                b"KEEPTTL" if !is_get => settle(&mut parsed.lifetime, Lifetime::Keep, b""),
                b"PERSIST" if is_get => settle(&mut parsed.lifetime, Lifetime::Persist, b""),
                word if let Some(form) = TimeForm::of_option(word) => {
                    settle(&mut parsed.lifetime, Lifetime::Until(form), options.value()?)
                }
                word if let Some(comparison) = Comparison::of_option(word) => {
                    is_set
                        && parsed.must_exist.is_none()
                        && settle(&mut parsed.comparison, comparison, options.value()?)
                }
                _ => false,
            };
            if !agrees {
                return Err(CommandError::Syntax);
            }
        }
        Ok(parsed)
    }

    #[inline]
    fn deadline(&self, default: Deadline, now: UnixMillis, args: Args<'_>) -> Outcome<Deadline> {
        Ok(match self.lifetime {
            None => default,
            Some((Lifetime::Keep, _)) => Deadline::Keep,
            Some((Lifetime::Persist, _)) => Deadline::Clear,
            Some((Lifetime::Until(form), time)) => Deadline::At(form.positive_deadline(time, now, args)?),
        })
    }
}

/// Records an option, and says whether it agrees with an earlier one of its group.
fn settle<'a, T: PartialEq + Copy>(group: &mut Option<(T, &'a [u8])>, option: T, operand: &'a [u8]) -> bool {
    group.replace((option, operand)).is_none_or(|(earlier, _)| earlier == option)
}

#[inline]
pub fn set(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (key, value) = (args.key(1), args.at(2));
    if args.len() == 3 {
        replace(cx, key, value);
        out.ok();
        return Ok(());
    }
    let options = SetOptions::parse(args, 3)?;
    let deadline = options.deadline(Deadline::Clear, cx.now(), args)?;
    let mut is_allowed = true;
    if options.returns_old || options.must_exist.is_some() || options.comparison.is_some() {
        let entry = cx.write(key, Event::Set);
        if options.returns_old {
            out.bulk_or_null(current(&entry)?);
        }
        is_allowed = options.must_exist.is_none_or(|wanted| wanted == entry.exists());
        if is_allowed && let Some((comparison, operand)) = options.comparison {
            is_allowed = comparison.holds(current(&entry)?, operand)?;
        }
    }
    if is_allowed {
        store(cx, key, value, deadline, Event::Set);
    }
    match (options.returns_old, is_allowed) {
        (true, _) => {}
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    Ok(())
}

#[inline]
fn replace(cx: &mut Context<'_>, key: Key<'_>, value: &[u8]) {
    put(cx, key, value, None, Event::Set);
}

#[inline(always)]
fn put(cx: &mut Context<'_>, key: Key<'_>, value: &[u8], deadline: Option<UnixMillis>, event: Event) {
    let buffer = cx.engine.input_buffer.as_ref().filter(|_| value.len() >= Excerpt::SHORTEST);
    let excerpt = buffer.and_then(|buffer| Excerpt::of(buffer, value));
    let mut entry = cx.write(key, event);
    // SET drops a deadline as a matter of course; a counter only when it is told to.
    let is_persisted = event != Event::Set && entry.deadline().is_some();
    entry.next_event = deadline.map(|_| Event::Expire).or(is_persisted.then_some(Event::Persist));
    match excerpt {
        Some(excerpt) => entry.put(OwnedValue::new(Kind::String, Object::Excerpt(excerpt)), deadline),
        None => entry.put_bytes(Kind::String, value, deadline),
    }
}

/// Sets a value and its deadline, and journals that in a form that needs no condition and no clock.
pub fn store(cx: &mut Context<'_>, key: Key<'_>, value: &[u8], deadline: Deadline, event: Event) {
    match deadline {
        Deadline::Keep => {
            cx.write(key, event).set_bytes(Kind::String, value);
            cx.journal(&[b"SET", key.bytes, value, b"KEEPTTL"]);
        }
        Deadline::Clear => {
            put(cx, key, value, None, event);
            cx.journal(&[b"SET", key.bytes, value]);
        }
        Deadline::At(time) if cx.engine.keyspace.is_already_due(time) => {
            expire::set_deadline_if(cx, key, time, |_| true);
        }
        Deadline::At(time) => {
            put(cx, key, value, Some(time), event);
            cx.journal(&[b"SET", key.bytes, value, b"PXAT", itoa::Buffer::new().format(time).as_bytes()]);
        }
    }
}

pub fn set_nx(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    let mut entry = cx.write(args.key(1), Event::Set);
    out.integer(!entry.exists());
    if !entry.exists() {
        entry.put_bytes(Kind::String, args.at(2), None);
    }
}

pub fn set_ex(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, form: TimeForm) -> Outcome {
    let deadline = form.positive_deadline(args.at(2), cx.now(), args)?;
    store(cx, args.key(1), args.at(3), Deadline::At(deadline), Event::Set);
    out.ok();
    Ok(())
}

pub fn get_set(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    out.bulk_or_null(read(cx, args.key(1))?);
    replace(cx, args.key(1), args.at(2));
    Ok(())
}

pub fn get_ex(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (key, options) = (args.key(1), SetOptions::parse(args, 2)?);
    let value = read(cx, key)?;
    out.bulk_or_null(value);
    if value.is_some() {
        match options.deadline(Deadline::Keep, cx.now(), args)? {
            Deadline::At(time) => _ = expire::set_deadline_if(cx, key, time, |_| true),
            Deadline::Clear if expire::persist(cx, key) => cx.journal(&[b"PERSIST", key.bytes]),
            Deadline::Clear | Deadline::Keep => {}
        }
    }
    Ok(())
}

/// Whether every key exists, or every key is absent, as asked.
fn all_exist(cx: &mut Context<'_>, args: Args<'_>, wanted: bool) -> bool {
    args.keys().all(|key| cx.engine.keyspace.find(cx.session.db, key).is_some() == wanted)
}

pub fn mset(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, only_if_absent: bool) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let is_allowed = !only_if_absent || all_exist(cx, args, false);
    if is_allowed {
        args.keys().zip(args.from(2).step_by(2)).for_each(|(key, value)| replace(cx, key, value));
    }
    if only_if_absent {
        out.integer(is_allowed)
    } else {
        out.ok()
    }
    Ok(())
}

pub fn mset_ex(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let count =
        crate::args::integer_within(args.at(1), 1, i32::MAX.into()).map_err(|_| CommandError::InvalidPairCount)?;
    let end = 2 + 2 * count as usize;
    if end > args.len() {
        return Err(CommandError::MissingPairs);
    }
    let options = SetOptions::parse(args, end)?;
    let deadline = options.deadline(Deadline::Clear, cx.now(), args)?;
    let is_allowed = options.must_exist.is_none_or(|wanted| all_exist(cx, args, wanted));
    if is_allowed {
        args.keys().zip(args.from(3).step_by(2)).for_each(|(key, value)| store(cx, key, value, deadline, Event::Set));
    }
    out.integer(is_allowed);
    Ok(())
}

//! Deadlines of keys.

use slotwise_store::{Key, UnixMillis};

use crate::commands::prelude::*;

/// How a command spells a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeForm {
    unit_ms: i64,
    is_relative: bool,
}

impl TimeForm {
    pub const SECONDS: Self = Self { unit_ms: 1000, is_relative: true };
    pub const MILLIS: Self = Self { unit_ms: 1, is_relative: true };
    pub const UNIX_SECONDS: Self = Self { unit_ms: 1000, is_relative: false };
    pub const UNIX_MILLIS: Self = Self { unit_ms: 1, is_relative: false };

    /// The form that an option such as `PXAT` names.
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"EX" => Some(Self::SECONDS),
            b"PX" => Some(Self::MILLIS),
            b"EXAT" => Some(Self::UNIX_SECONDS),
            b"PXAT" => Some(Self::UNIX_MILLIS),
            _ => None,
        }
    }

    /// `None` if it overflows.
    pub fn deadline(self, amount: i64, now: UnixMillis) -> Option<UnixMillis> {
        amount.checked_mul(self.unit_ms)?.checked_add(if self.is_relative { now } else { 0 })
    }

    /// The deadline that an option of SET or its kin gives, which must be positive.
    pub fn positive_deadline(self, word: &[u8], now: UnixMillis, args: Args<'_>) -> Outcome<UnixMillis> {
        let amount = crate::args::integer(word)?;
        match self.deadline(amount, now) {
            Some(deadline) if amount > 0 => Ok(deadline),
            _ => Err(CommandError::InvalidExpireTime(args.spec.name)),
        }
    }

    /// As a field's deadline is reported: any part of a unit counts as a whole one.
    pub fn express_rounding_up(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        (deadline - if self.is_relative { now } else { 0 } + self.unit_ms - 1) / self.unit_ms
    }

    fn express(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        let millis = deadline.saturating_sub(if self.is_relative { now } else { 0 }).max(0);
        millis / self.unit_ms + i64::from(millis % self.unit_ms * 2 >= self.unit_ms)
    }
}

#[derive(Default)]
struct Conditions {
    if_none: bool,
    if_any: bool,
    if_later: bool,
    if_earlier: bool,
}

impl Conditions {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let mut parsed = Self::default();
        for word in args.from(3) {
            *match &*keyword(word) {
                b"NX" => &mut parsed.if_none,
                b"XX" => &mut parsed.if_any,
                b"GT" => &mut parsed.if_later,
                b"LT" => &mut parsed.if_earlier,
                _ => return Err(CommandError::quoting("ERR Unsupported option ", word, "")),
            } = true;
        }
        if parsed.if_none && (parsed.if_any || parsed.if_later || parsed.if_earlier) {
            return Err(CommandError::ExpireNxConflict);
        }
        if parsed.if_later && parsed.if_earlier { Err(CommandError::ExpireGtLtConflict) } else { Ok(parsed) }
    }

    /// No deadline counts as the latest of all.
    fn allow(&self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match old {
            None => !self.if_any && !self.if_later,
            Some(old) => !(self.if_none || (self.if_later && new <= old) || (self.if_earlier && new >= old)),
        }
    }
}

pub fn expire(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, form: TimeForm) -> Outcome {
    let conditions = Conditions::parse(args)?;
    let Some(deadline) = form.deadline(args.integer(2)?, cx.now()) else {
        return Err(CommandError::InvalidExpireTime(args.spec.name));
    };
    out.integer(set_deadline_if(cx, args.key(1), deadline, |old| conditions.allow(old, deadline)));
    Ok(())
}

/// Gives a key a deadline, or deletes it if that has passed, and journals which. Says whether it did either.
pub fn set_deadline_if(
    cx: &mut Context<'_>,
    key: Key<'_>,
    deadline: UnixMillis,
    allow: impl FnOnce(Option<UnixMillis>) -> bool,
) -> bool {
    let is_due = cx.engine.keyspace.is_already_due(deadline);
    let mut entry = cx.write(key, if is_due { Event::Del } else { Event::Expire });
    if !entry.exists() || !allow(entry.deadline()) {
        return false;
    }
    if is_due {
        entry.remove();
        drop(entry);
        cx.journal(&[b"DEL", key.bytes]);
    } else {
        entry.set_deadline(Some(deadline));
        drop(entry);
        cx.journal(&[b"PEXPIREAT", key.bytes, itoa::Buffer::new().format(deadline).as_bytes()]);
    }
    true
}

/// Takes a key's deadline away, and says whether it had one.
pub fn persist(cx: &mut Context<'_>, key: Key<'_>) -> bool {
    let mut entry = cx.write(key, Event::Persist);
    let had_deadline = entry.deadline().is_some();
    if had_deadline {
        entry.set_deadline(None);
    }
    had_deadline
}

pub fn time_to_live(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, form: TimeForm) -> Outcome {
    let now = cx.now();
    out.integer(match cx.inspect(args.key(1)).map(|entry| entry.deadline) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => form.express(deadline, now),
    });
    Ok(())
}

//! The arguments of the commands that set field deadlines. Options may stand before or after the fields.

use std::ops::Range;

use slotwise_store::UnixMillis;
use slotwise_store::collections::LATEST_FIELD_DEADLINE;

use crate::args::{integer, integer_within};
use crate::commands::key::expire::TimeForm;
use crate::commands::prelude::*;

/// What a field's present deadline must be for it to get a new one. None counts as the latest of all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Unset,
    Set,
    Later,
    Earlier,
}

impl Condition {
    pub fn allows(self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match self {
            Self::Unset => old.is_none(),
            Self::Set => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// HEXPIRE and its kin.
pub struct Expire {
    pub deadline: UnixMillis,
    /// With its position.
    pub condition: Option<(Condition, usize)>,
    /// The positions of the fields.
    pub fields: Range<usize>,
}

impl Expire {
    pub fn parse(cx: &Context<'_>, args: Args<'_>, form: TimeForm) -> Outcome<Self> {
        let deadline = deadline(cx, args, 2, form)?;
        let (mut condition, mut fields, mut is_ambiguous, mut at) = (None, None, false, 3);
        while at < args.len() {
            let named = match &*keyword(args.at(at)) {
                b"FIELDS" if fields.is_some() => return Err(CommandError::FieldsTwice),
                b"FIELDS" if at + 2 >= args.len() => return Err(CommandError::FieldsCutShort),
                b"FIELDS" => {
                    at = fields.insert(field_block(args, at, 1, CommandError::NumFieldsNotPositive)?).end;
                    continue;
                }
                b"NX" => Condition::Unset,
                b"XX" => Condition::Set,
                b"GT" => Condition::Later,
                b"LT" => Condition::Earlier,
                _ => return Err(unknown(args.at(at))),
            };
            is_ambiguous |= condition.replace((named, at)).is_some_and(|(other, _)| other != named);
            at += 1;
        }
        let fields = fields.ok_or(CommandError::NoFieldsArgument)?;
        if is_ambiguous { Err(CommandError::SeveralConditions) } else { Ok(Self { deadline, condition, fields }) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Until(UnixMillis),
    /// HGETEX's PERSIST, or HSETEX's KEEPTTL.
    Keyword,
}

impl Lifetime {
    pub fn deadline(self) -> Option<UnixMillis> {
        if let Self::Until(deadline) = self { Some(deadline) } else { None }
    }
}

/// HGETEX and HSETEX.
pub struct Access {
    pub lifetime: Option<Lifetime>,
    /// Whether all the fields must exist, or none.
    pub must_exist: Option<bool>,
    /// The positions of the fields, and of their values if they are being set.
    pub fields: Range<usize>,
}

impl Access {
    pub fn parse(cx: &Context<'_>, args: Args<'_>, sets: bool) -> Outcome<Self> {
        let (own_keyword, choices): (&[u8], _) = match sets {
            true => (b"KEEPTTL", "EX, PX, EXAT, PXAT or KEEPTTL"),
            false => (b"PERSIST", "EX, PX, EXAT, PXAT or PERSIST"),
        };
        let (mut lifetime, mut must_exist, mut fields, mut at) = (None, None, None, 2);
        // Valkey lets an option be repeated, with the last one counting, and its records keep the repeats.
        let is_strict = !cx.session.relays_a_journal();
        while at < args.len() {
            let word = keyword(args.at(at));
            match (&*word, TimeForm::of_option(&word)) {
                (b"FIELDS", _) if fields.is_some() => return Err(CommandError::FieldsTwice),
                (b"FIELDS", _) if at + 1 == args.len() => return Err(args.wrong_arity()),
                (b"FIELDS", _) => {
                    let block = field_block(args, at, 1 + usize::from(sets), CommandError::InvalidFieldCount)?;
                    at = fields.insert(block).end - 1;
                }
                (b"FNX" | b"FXX", _) if sets && must_exist.is_some() && is_strict => {
                    return Err(CommandError::OnlyOneOf("FXX or FNX"));
                }
                (word @ (b"FNX" | b"FXX"), _) if sets => must_exist = Some(word == b"FXX"),
                (word, None) if word != own_keyword => return Err(unknown(args.at(at))),
                _ if lifetime.is_some() && is_strict => return Err(CommandError::OnlyOneOf(choices)),
                (_, None) => lifetime = Some(Lifetime::Keyword),
                (_, Some(_)) if at + 1 == args.len() => return Err(CommandError::ExpireTimeMissing),
                (_, Some(form)) => {
                    at += 1;
                    lifetime = Some(Lifetime::Until(deadline(cx, args, at, form)?));
                }
            }
            at += 1;
        }
        Ok(Self { lifetime, must_exist, fields: fields.ok_or(CommandError::NoFieldsArgument)? })
    }
}

fn deadline(cx: &Context<'_>, args: Args<'_>, at: usize, form: TimeForm) -> Outcome<UnixMillis> {
    let amount @ 0.. = integer(args.at(at))? else { return Err(CommandError::NegativeExpireTime) };
    match form.deadline(amount, cx.now()) {
        Some(deadline @ ..=LATEST_FIELD_DEADLINE) => Ok(deadline),
        // Valkey's records may hold later deadlines than this one, which lies in the year 4199.
        Some(_) if cx.session.relays_a_journal() => Ok(LATEST_FIELD_DEADLINE),
        _ => Err(CommandError::InvalidExpireTime(args.spec.name)),
    }
}

/// The words after `FIELDS numfields`, which starts at `at`.
fn field_block(args: Args<'_>, at: usize, words_each: usize, bad_count: CommandError) -> Outcome<Range<usize>> {
    let count = integer_within(args.at(at + 1), 1, i32::MAX.into()).or(Err(bad_count))?;
    let end = at + 2 + count as usize * words_each;
    if end > args.len() { Err(CommandError::TooFewFields) } else { Ok(at + 2..end) }
}

fn unknown(word: &[u8]) -> CommandError {
    CommandError::quoting("ERR unknown argument: ", word, "")
}

//! Tests of a string's current value, for compare-and-set and compare-and-delete.

use super::current;
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    wants_equal: bool,
}

impl Comparison {
    pub fn of_option(option: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match option {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    /// A missing key equals nothing.
    pub fn holds(self, value: Option<&[u8]>, operand: &[u8]) -> Outcome<bool> {
        let is_equal = match value {
            None => false,
            Some(_) if self.by_digest && operand.len() != 16 => return Err(CommandError::DigestLength),
            Some(value) if self.by_digest => digest(value).as_bytes().eq_ignore_ascii_case(operand),
            Some(value) => value == operand,
        };
        Ok(is_equal == self.wants_equal)
    }
}

#[inline(never)]
pub fn digest(value: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(value))
}

pub fn del_ex(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(args.wrong_arity());
    }
    let mut entry = cx.write(args.key(1), Event::Del);
    let mut is_doomed = entry.exists();
    if is_doomed && let Some(option) = args.get(2) {
        let value = current(&entry).map_err(|_| CommandError::ConditionOnNonString)?;
        let comparison = Comparison::of_option(&keyword(option)).ok_or(CommandError::InvalidCondition)?;
        is_doomed = comparison.holds(value, args.at(3))?;
    }
    if is_doomed {
        entry.remove();
        drop(entry);
        cx.journal(&[b"DEL", args.at(1)]);
    }
    out.integer(is_doomed);
    Ok(())
}

pub fn del_if_eq(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::Del);
    let is_deleted = current(&entry)? == Some(args.at(2)) && entry.remove();
    drop(entry);
    if is_deleted {
        cx.journal(&[b"DEL", args.at(1)]);
    }
    out.integer(is_deleted);
    Ok(())
}

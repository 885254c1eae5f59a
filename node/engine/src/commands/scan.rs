//! What SCAN, HSCAN, SSCAN and ZSCAN share.

use slotwise_proto::commands::{HashCommand, Id, KeyCommand};
use slotwise_proto::glob::Matcher;

use super::prelude::*;

pub struct ScanOptions<'a> {
    pub count: usize,
    pattern: Option<Matcher<'a>>,
    /// SCAN only.
    pub type_name: Option<&'a [u8]>,
    /// False for HSCAN's NOVALUES.
    pub with_values: bool,
}

pub fn parse_cursor(word: &[u8]) -> Outcome<u64> {
    // Redis refuses a plain negative integer, but lets any other spelling of one, such as `-0`, wrap round.
    let is_negative = slotwise_proto::number::parse_i64(word).is_some_and(i64::is_negative);
    match str::from_utf8(word.trim_ascii_start()).ok().and_then(|text| text.parse::<i128>().ok()) {
        Some(number) if !is_negative && number.unsigned_abs() <= u64::MAX.into() => Ok(number as u64),
        _ => Err(CommandError::InvalidCursor),
    }
}

impl<'a> ScanOptions<'a> {
    /// Reads the options from `start` on.
    pub fn parse(args: Args<'a>, start: usize) -> Outcome<Self> {
        let mut parsed = Self { count: 10, pattern: None, type_name: None, with_values: true };
        let mut options = args.options(start);
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"COUNT" => match options.integer()? {
                    count @ 1.. => parsed.count = count as usize,
                    _ => return Err(CommandError::Syntax),
                },
                b"MATCH" => {
                    parsed.pattern = Some(options.value()?).filter(|&pattern| pattern != b"*").map(Matcher::new)
                }
                b"TYPE" if args.spec.id == Id::Key(KeyCommand::Scan) => parsed.type_name = Some(options.value()?),
                b"NOVALUES" if args.spec.id == Id::Hash(HashCommand::HScan) => parsed.with_values = false,
                b"NOVALUES" => return Err(CommandError::NoValuesOutsideHash),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(parsed)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
    }

    /// For after the walk.
    pub fn verdict(&self) -> Outcome {
        self.pattern.as_ref().map_or(Ok(()), verdict)
    }
}

/// Fails if some names went untried.
pub fn verdict(pattern: &Matcher<'_>) -> Outcome {
    if pattern.has_given_up() { Err(CommandError::CostlyPattern) } else { Ok(()) }
}

/// Writes one page of a scan. `items` writes bulk strings, and returns the next cursor and how many it wrote.
pub fn reply_page(out: &mut Reply, items: impl FnOnce(&mut Reply) -> (u64, usize)) {
    let start = out.bytes.len();
    let (cursor, count) = items(out);
    out.insert(start, |out| {
        out.array(2);
        out.bulk_integer(cursor);
        out.array(count);
    });
}

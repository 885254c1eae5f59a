//! Strings as arrays of bits. Bit 0 is the highest of the first byte.

mod field;

use std::ops::Range;

use slotwise_proto::commands::BitmapCommand;
use slotwise_proto::number::parse_i64;
use slotwise_store::bits::{self, Operation};
use slotwise_store::{EntryMut, Kind, Object, OwnedValue, Value};

use super::prelude::*;
use super::string::{current, extend, read};

pub fn handle(command: BitmapCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use BitmapCommand::*;
    match command {
        GetBit => {
            let offset = bit_offset(cx, parse_i64(args.at(2)))?;
            out.integer(bit(read(cx, args.key(1))?.unwrap_or_default(), offset));
        }
        SetBit => out.integer(set_bit(cx, args)?),
        BitCount => out.integer(count(cx, args)?),
        BitPos => out.integer(position(cx, args)?),
        BitOp => out.integer(combine(cx, args)?),
        BitField | BitFieldRo => field::run(cx, args, out, command == BitField)?,
    }
    Ok(())
}

fn bit_offset(cx: &Context<'_>, offset: Option<i64>) -> Outcome<usize> {
    let is_in_range = |offset: &usize| (*offset as u64 / 8) < cx.session.max_string_len(&cx.engine.settings);
    offset
        .and_then(|offset| offset.try_into().ok())
        .filter(is_in_range)
        .ok_or(CommandError::NamedNotInteger("bit offset"))
}

fn bit(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte << (offset % 8) >= 0x80)
}

/// As in Redis, a string that was opened for editing reports `raw` even if no bit changed.
fn mark_raw(entry: &mut EntryMut<'_>) {
    entry.reencode(|entry| entry.set_kind(Kind::RawString));
}

fn set_bit(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<bool> {
    let offset = bit_offset(cx, parse_i64(args.at(2)))?;
    cx.afford_string(args.key(1), offset / 8 + 1)?;
    let ([new @ (b'0' | b'1')], mut entry) = (args.at(3), cx.write(args.key(1), Event::SetBit)) else {
        return Err(CommandError::NamedNotInteger("bit"));
    };
    let bytes = current(&entry)?.unwrap_or_default();
    let (old, new) = (bit(bytes, offset), *new == b'1');
    if old != new || offset / 8 >= bytes.len() {
        extend(&mut entry, offset / 8 + 1, u64::MAX)?[offset / 8] ^= u8::from(old != new) << (7 - offset % 8);
    } else {
        mark_raw(&mut entry);
    }
    Ok(old)
}

/// `start end [BYTE | BIT]`: inclusive, and counted from the end if negative.
#[derive(Clone, Copy)]
struct Span {
    first: i64,
    last: i64,
    unit_bits: i64,
}

impl Span {
    const ALL: Self = Self { first: 0, last: -1, unit_bits: 8 };

    fn unit(word: Option<&[u8]>) -> Outcome<i64> {
        match word.map(keyword).as_deref() {
            None | Some(b"BYTE") => Ok(8),
            Some(b"BIT") => Ok(1),
            _ => Err(CommandError::Syntax),
        }
    }

    fn bits(self, bytes: &[u8]) -> Range<usize> {
        let units = bytes.len() as i64 * 8 / self.unit_bits;
        let resolve = |index: i64| if index < 0 { (units + index).max(0) } else { index.min(units) };
        let (start, end) = (resolve(self.first), (resolve(self.last) + 1).min(units));
        (start.min(end) * self.unit_bits) as usize..(end * self.unit_bits) as usize
    }
}

/// Splits bits into those before the first whole byte, the whole bytes, and those after.
fn split(bits: Range<usize>) -> (Range<usize>, Range<usize>, Range<usize>) {
    let first = bits.start.next_multiple_of(8).min(bits.end);
    let last = (bits.end / 8 * 8).max(first);
    (bits.start..first, first / 8..last / 8, last..bits.end)
}

fn count(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<usize> {
    let span = match args.len() {
        2 => Span::ALL,
        4 | 5 => Span { first: args.integer(2)?, last: args.integer(3)?, unit_bits: Span::unit(args.get(4))? },
        _ => return Err(CommandError::Syntax),
    };
    let bytes = read(cx, args.key(1))?.unwrap_or_default();
    if span.first < 0 && span.first > span.last {
        return Ok(0);
    }
    let (before, whole, after) = split(span.bits(bytes));
    Ok(before.chain(after).filter(|&offset| bit(bytes, offset)).count() + bits::count_ones(&bytes[whole]))
}

fn position(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<i64> {
    let wanted = match args.integer(2)? {
        value @ (0 | 1) => value == 1,
        _ => return Err(CommandError::BitNotBinary),
    };
    let span = match args.len() {
        3 => Span::ALL,
        4 => Span { first: args.integer(3)?, ..Span::ALL },
        5 | 6 => Span { first: args.integer(3)?, unit_bits: Span::unit(args.get(5))?, last: args.integer(4)? },
        _ => return Err(CommandError::Syntax),
    };
    let Some(bytes) = read(cx, args.key(1))? else { return Ok(-i64::from(wanted)) };
    let bits = span.bits(bytes);
    let (before, whole, after) = split(bits.clone());
    let filler = if wanted { 0 } else { 0xff };
    // Folding a block without stopping early lets it be compared a vector at a time.
    let is_filler = |block: &&[u8]| block.iter().fold(0, |seen, byte| seen | (byte ^ filler)) == 0;
    let skipped: usize = bytes[whole.clone()].chunks(128).take_while(is_filler).map(<[u8]>::len).sum();
    let first_byte =
        (whole.start + skipped..whole.end).find(|&at| bytes[at] != filler).map_or(0..0, |at| at * 8..at * 8 + 8);
    let found = before.chain(first_byte).chain(after).find(|&offset| bit(bytes, offset) == wanted);
    // Without an end, the string counts as followed by zeros.
    let beyond = (!wanted && args.len() < 5 && !bits.is_empty()).then_some(bits.end);
    Ok(found.or(beyond).map_or(-1, |offset| offset as i64))
}

fn combine(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<usize> {
    let operation = match (&*keyword(args.at(1)), args.len() - 3) {
        (b"AND", _) => Operation::And,
        (b"OR", _) => Operation::Or,
        (b"XOR", _) => Operation::Xor,
        (b"ONE", _) => Operation::One,
        (b"NOT", 1) => Operation::Not,
        (b"NOT", _) => return Err(CommandError::BitOpSources("NOT", "a single source key")),
        (b"DIFF", 2..) => Operation::FirstOnly,
        (b"DIFF1", 2..) => Operation::OthersOnly,
        (b"ANDOR", 2..) => Operation::FirstAndOthers,
        (b"DIFF", _) => return Err(CommandError::BitOpSources("DIFF", "at least two source keys")),
        (b"DIFF1", _) => return Err(CommandError::BitOpSources("DIFF1", "at least two source keys")),
        (b"ANDOR", _) => return Err(CommandError::BitOpSources("ANDOR", "at least two source keys")),
        _ => return Err(CommandError::Syntax),
    };
    let values = cx.read_many(args.keys().skip(1));
    let sources: Vec<_> =
        values.into_iter().map(|value| value.map_or(Ok(&[][..]), Value::string)).collect::<Result<_, _>>()?;
    let result = bits::combine(operation, &sources);
    let len = result.len();
    match len {
        0 => _ = cx.write(args.key(2), Event::Del).remove(),
        _ => cx.write(args.key(2), Event::Set).put(OwnedValue::new(Kind::RawString, Object::Bytes(result)), None),
    }
    Ok(len)
}

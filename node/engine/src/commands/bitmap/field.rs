//! BITFIELD: integers of any width at any bit offset.

use slotwise_proto::number::parse_i64;

use super::bit_offset;
use crate::commands::prelude::*;
use crate::commands::string::{current, extend, read};

#[derive(Clone, Copy)]
struct Field {
    is_signed: bool,
    width: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

impl Field {
    fn parse(cx: &Context<'_>, kind: &[u8], offset: &[u8]) -> Outcome<Self> {
        let (is_signed, width) = match kind.split_first().map(|(sign, width)| (sign, parse_i64(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width),
            Some((b'u', Some(width @ 1..=63))) => (false, width),
            _ => return Err(CommandError::BitFieldType),
        };
        let offset =
            offset.strip_prefix(b"#").map_or_else(|| parse_i64(offset), |index| parse_i64(index)?.checked_mul(width));
        Ok(Self { is_signed, width: width as usize, offset: bit_offset(cx, offset)? })
    }

    fn end(self) -> usize {
        (self.offset + self.width).div_ceil(8)
    }

    /// The sixteen bytes from the field's first on, and how many of their bits follow it.
    fn window(self, bytes: &[u8]) -> (u128, usize) {
        let mut window = [0; 16];
        window.iter_mut().zip(bytes.iter().skip(self.offset / 8).take(9)).for_each(|(to, from)| *to = *from);
        (u128::from_be_bytes(window), 128 - self.offset % 8 - self.width)
    }

    fn wrap(self, value: i128) -> i128 {
        let high = value << (128 - self.width);
        if self.is_signed { high >> (128 - self.width) } else { (high as u128 >> (128 - self.width)) as i128 }
    }

    fn get(self, bytes: &[u8]) -> i128 {
        let (window, shift) = self.window(bytes);
        self.wrap((window >> shift) as i128)
    }

    fn set(self, bytes: &mut [u8], value: i128) {
        let (window, shift) = self.window(bytes);
        let mask = ((1 << self.width) - 1) << shift;
        let window = (window & !mask | (value as u128) << shift & mask).to_be_bytes();
        bytes[self.offset / 8..self.end()].iter_mut().zip(window).for_each(|(to, from)| *to = from);
    }

    fn fit(self, value: i128, overflow: Overflow) -> Option<i128> {
        let limit = 1 << (self.width - usize::from(self.is_signed));
        let saturated = value.clamp(if self.is_signed { -limit } else { 0 }, limit - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(saturated),
            Overflow::Fail => (saturated == value).then_some(value),
        }
    }
}

fn parse(cx: &Context<'_>, args: Args<'_>) -> Outcome<Vec<(Field, Action)>> {
    let (mut steps, mut overflow, mut options) = (Vec::new(), Overflow::Wrap, args.options(2));
    while let Some(option) = options.next_keyword() {
        match (&*option, options.remaining()) {
            (b"OVERFLOW", 1..) => {
                overflow = match &*keyword(options.value()?) {
                    b"WRAP" => Overflow::Wrap,
                    b"SAT" => Overflow::Saturate,
                    b"FAIL" => Overflow::Fail,
                    _ => return Err(CommandError::OverflowType),
                }
            }
            (b"GET", 2..) => steps.push((Field::parse(cx, options.value()?, options.value()?)?, Action::Get)),
            (verb @ (b"SET" | b"INCRBY"), 3..) => {
                let (field, operand) = (Field::parse(cx, options.value()?, options.value()?)?, options.integer()?);
                steps.push((
                    field,
                    if verb == b"SET" { Action::Set(operand, overflow) } else { Action::Add(operand, overflow) },
                ));
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(steps)
}

pub fn run(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, may_write: bool) -> Outcome {
    let steps = parse(cx, args)?;
    out.array(steps.len());
    let Some(len) =
        steps.iter().filter(|(_, action)| !matches!(action, Action::Get)).map(|(field, _)| field.end()).max()
    else {
        let bytes = read(cx, args.key(1))?.unwrap_or_default();
        steps.iter().for_each(|(field, _)| out.integer(field.get(bytes)));
        return Ok(());
    };
    if !may_write {
        return Err(CommandError::BitFieldReadOnly);
    }
    cx.afford_string(args.key(1), len)?;
    // If every write overflows, the string still grows, but Redis announces nothing.
    let mut entry = cx.write(args.key(1), Event::Unannounced);
    if current(&entry)?.is_none_or(|bytes| bytes.len() < len) {
        extend(&mut entry, len, u64::MAX)?;
    }
    super::mark_raw(&mut entry);
    for (field, action) in steps {
        let old = field.get(entry.bytes());
        let new = match action {
            Action::Get => Some(old),
            // An unsigned field reads a negative operand as a very large one.
            Action::Set(value, overflow) if !field.is_signed => field.fit((value as u64).into(), overflow),
            Action::Set(value, overflow) => field.fit(value.into(), overflow),
            Action::Add(step, overflow) => field.fit(old + i128::from(step), overflow),
        };
        let Some(new) = new else {
            out.null();
            continue;
        };
        if !matches!(action, Action::Get) {
            entry.event = Event::SetBit;
        }
        if new != old {
            field.set(entry.bytes_mut(), new);
        }
        out.integer(if let Action::Set(..) = action { old } else { new });
    }
    Ok(())
}

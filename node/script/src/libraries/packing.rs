//! `struct`: values as the bytes of C structures.

use slotwise_proto::quoting::until_nul;

use super::{define, give};
use crate::lua::{Lua, Outcome, Results};

const LARGEST_INTEGER: usize = 32;
const LARGEST_ALIGNMENT: usize = 8;

/// Most are short, and need no allocation.
type Text = smallvec::SmallVec<[u8; 64]>;

pub fn open(lua: Lua) {
    define(lua, &[("pack", native!(pack)), ("unpack", native!(unpack)), ("size", native!(size))]);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// With a size of 0, as long as the value when packing, and as the number before it when unpacking.
    Characters,
    Terminated,
}

struct Format<'a> {
    lua: Lua,
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl Format<'_> {
    #[inline]
    fn new(lua: Lua) -> Outcome<Self> {
        let rest = until_nul(lua.bytes_argument(1)?);
        lua.spend(rest.len())?;
        Ok(Self { lua, rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    #[inline(always)]
    fn count_or(&mut self, default: usize) -> Outcome<usize> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let count = digits.iter().try_fold(0i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        let count = count.ok_or_else(|| self.lua.fail("integral size overflow"))?;
        Ok(if digits.is_empty() { default } else { count as usize })
    }

    /// The next field's kind, its size, and the offset at which it starts if the last one ended at `end`.
    #[inline(always)]
    fn next(&mut self, end: usize) -> Outcome<Option<(Kind, usize, usize)>> {
        let lua = self.lua;
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.count_or(4)? {
                    size @ ..=LARGEST_INTEGER => (integer, size),
                    size => {
                        return Err(lua.fail(format!("integral size {size} is larger than limit of {LARGEST_INTEGER}")));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => return Ok(Some((Kind::Characters, self.count_or(1)?, end))),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.set_option(letter)?;
                    continue;
                }
            };
            let mask = size.clamp(1, self.alignment) - 1;
            return Ok(Some((kind, size, end + ((mask + 1 - (end & mask)) & mask))));
        }
        Ok(None)
    }

    #[inline]
    fn set_option(&mut self, letter: u8) -> Outcome {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => match self.count_or(LARGEST_ALIGNMENT)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                alignment => return Err(self.lua.fail(format_args!("alignment {alignment} is not a power of 2"))),
            },
            _ => return Err(self.lua.bad_argument(1, format_args!("invalid format option '{}'", char::from(letter)))),
        }
        Ok(())
    }

    #[inline(always)]
    fn write(&self, bits: u64, size: usize, out: &mut Text) {
        let (kept, padding) = (size.min(8), std::iter::repeat_n(0, size.saturating_sub(8)));
        if self.is_big_endian {
            padding.for_each(|zero| out.push(zero));
            out.extend_from_slice(&bits.to_be_bytes()[8 - kept..]);
        } else {
            out.extend_from_slice(&bits.to_le_bytes()[..kept]);
            padding.for_each(|zero| out.push(zero));
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

fn pack(lua: Lua) -> Results {
    let (mut format, mut out, mut at) = (Format::new(lua)?, Text::new(), 1);
    while let Some((kind, size, start)) = format.next(out.len())? {
        lua.check_size(start)?;
        (out.len()..start).for_each(|_| out.push(0));
        at += i32::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => out.push(0),
            Kind::Float if size == 4 => format.write((lua.number_argument(at)? as f32).to_bits().into(), 4, &mut out),
            Kind::Float => format.write(lua.number_argument(at)?.to_bits(), 8, &mut out),
            Kind::Signed | Kind::Unsigned => {
                let number = lua.number_argument(at)?;
                format.write(if number < 0.0 { number as i64 as u64 } else { number as u64 }, size, &mut out);
            }
            Kind::Characters | Kind::Terminated => {
                let text = lua.bytes_argument(at)?;
                let wanted = text.get(..if size == 0 { text.len() } else { size });
                out.extend_from_slice(wanted.ok_or_else(|| lua.bad_argument(at + 1, "string too short"))?);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
    }
    give(lua, out)
}

fn unpack(lua: Lua) -> Results {
    let (mut format, data) = (Format::new(lua)?, lua.bytes_argument(2)?);
    let offset = usize::try_from(lua.integer_argument_or(3, 1)?).ok().and_then(|position| position.checked_sub(1));
    let mut end = offset.ok_or_else(|| lua.bad_argument(3, "offset must be 1 or greater"))?;
    lua.set_top(2);
    while let Some((kind, mut size, start)) = format.next(end)? {
        lua.reserve()?;
        if kind == Kind::Characters && size == 0 {
            let previous = (lua.top() > 2).then(|| lua.number(-1)).flatten();
            size = previous.ok_or_else(|| lua.fail("format 'c0' needs a previous size"))? as i64 as usize;
            lua.pop(1);
        }
        let rest = data.get(start..).filter(|rest| size <= rest.len());
        let rest = rest.ok_or_else(|| lua.bad_argument(2, "data string too short"))?;
        let field = &rest[..size];
        match kind {
            Kind::Padding => {}
            Kind::Characters => lua.push_bytes(field),
            Kind::Float if size == 4 => lua.push_number(f32::from_bits(format.read(field) as u32)),
            Kind::Float => lua.push_number(f64::from_bits(format.read(field))),
            Kind::Unsigned => lua.push_number(format.read(field) as f64),
            Kind::Signed => {
                let unused = 64 - 8 * size.clamp(1, 8);
                lua.push_number(((format.read(field) << unused) as i64 >> unused) as f64);
            }
            Kind::Terminated => {
                size = 1 + memchr::memchr(0, rest).ok_or_else(|| lua.fail("unfinished string in data"))?;
                lua.push_bytes(&rest[..size - 1]);
            }
        }
        end = start + size;
    }
    lua.push_number(end as f64 + 1.0);
    Ok(lua.top() as usize - 2)
}

fn size(lua: Lua) -> Results {
    let (mut format, mut end) = (Format::new(lua)?, 0);
    while let Some(field) = format.next(end)? {
        end = match field {
            (Kind::Terminated, ..) => return Err(lua.bad_argument(1, "option 's' has no fixed size")),
            (Kind::Characters, 0, _) => return Err(lua.bad_argument(1, "option 'c0' has no fixed size")),
            (_, size, start) => start + size,
        };
    }
    lua.push_number(end as f64);
    Ok(1)
}

//! `cmsgpack`: MessagePack, without its binary and extension types.

use super::{MAX_DEPTH, array_shape, define, give};
use crate::lua::{Lua, Outcome, Results, Type};

/// Tables below this depth are packed as nil, which is what makes a cycle end.
const MAX_PACKED_DEPTH: usize = 16;

pub fn open(lua: Lua) {
    define(
        lua,
        &[
            ("pack", native!(pack)),
            ("unpack", native!(|lua| unpack(lua, 0, 0))),
            ("unpack_one", native!(|lua| unpack(lua, 1, lua.integer_argument_or(2, 0)?))),
            (
                "unpack_limit",
                native!(|lua| unpack(lua, lua.number_argument(2)? as i64, lua.integer_argument_or(3, 0)?)),
            ),
        ],
    );
    for (name, text) in [("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")] {
        lua.push_bytes(text);
        lua.set_field(name);
    }
}

fn pack(lua: Lua) -> Results {
    if lua.top() == 0 {
        return Err(lua.bad_argument(0, "MessagePack pack needs input."));
    }
    let mut out = Vec::with_capacity(256);
    (1..=lua.top()).try_for_each(|at| pack_value(lua, at, 0, &mut out))?;
    give(lua, out)
}

/// A type byte, and the last `width` bytes of a number.
fn push_tagged(out: &mut Vec<u8>, tag: u8, number: u64, width: usize) {
    out.push(tag);
    out.extend_from_slice(&number.to_be_bytes()[8 - width..]);
}

/// `short` is the type byte that holds lengths below `short_limit`; `wide` that of 16-bit lengths.
fn push_length(out: &mut Vec<u8>, len: usize, short: u8, short_limit: usize, wide: u8) {
    match len {
        _ if len < short_limit => out.push(short | len as u8),
        ..=0xffff => push_tagged(out, wide, len as u64, 2),
        _ => push_tagged(out, wide + 1, len as u64, 4),
    }
}

fn pack_value(lua: Lua, at: i32, depth: usize, out: &mut Vec<u8>) -> Outcome {
    lua.spend(4)?;
    lua.check_size(out.len())?;
    match lua.type_of(at) {
        Type::Boolean => out.push(0xc2 + u8::from(lua.is_true(at))),
        Type::Number => pack_number(lua.number(at).unwrap_or_default(), out),
        Type::String => {
            let bytes = lua.bytes(at).unwrap_or_default();
            match bytes.len() {
                len @ 32..=0xff => push_tagged(out, 0xd9, len as u64, 1),
                len => push_length(out, len, 0xa0, 32, 0xda),
            }
            out.extend_from_slice(bytes);
        }
        Type::Table if depth < MAX_PACKED_DEPTH => pack_table(lua, at, depth + 1, out)?,
        _ => out.push(0xc0),
    }
    Ok(())
}

fn pack_number(number: f64, out: &mut Vec<u8>) {
    let whole = number as i64;
    if whole as f64 != number || whole == i64::MAX {
        return match number as f32 {
            single if f64::from(single) == number => push_tagged(out, 0xca, single.to_bits().into(), 4),
            _ => push_tagged(out, 0xcb, number.to_bits(), 8),
        };
    }
    let (first_tag, bits) = match whole {
        -32..=127 => return out.push(whole as u8),
        128.. => (0xcc, 64 - whole.leading_zeros()),
        _ => (0xd0, 65 - whole.leading_ones()),
    };
    let width = bits.div_ceil(8).next_power_of_two();
    push_tagged(out, first_tag + width.ilog2() as u8, whole as u64, width as usize);
}

fn pack_table(lua: Lua, table: i32, depth: usize, out: &mut Vec<u8>) -> Outcome {
    lua.reserve()?;
    if let Some((len, _)) = array_shape(lua, table)?.filter(|(largest, count)| largest == count) {
        push_length(out, len, 0x90, 16, 0xdc);
        return (1..=len as i32).try_for_each(|index| {
            lua.get_item(table, index);
            pack_value(lua, lua.top(), depth, out).map(|()| lua.pop(1))
        });
    }
    let mut len = 0;
    lua.for_each_pair(table, |_, _| {
        len += 1;
        Ok(())
    })?;
    push_length(out, len, 0x80, 16, 0xde);
    lua.for_each_pair(table, |key, value| [key, value].into_iter().try_for_each(|at| pack_value(lua, at, depth, out)))
}

/// With a limit or an offset, the first result is the offset of what is left, or -1.
fn unpack(lua: Lua, limit: i64, offset: i64) -> Results {
    let (whole, takes_all) = (lua.bytes_argument(1)?, limit == 0 && offset == 0);
    if offset < 0 || limit < 0 {
        let len = whole.len();
        return Err(lua.fail(format_args!("Invalid request to unpack with offset of {offset} and limit of {len}.")));
    }
    let too_far = || lua.fail(format_args!("Start offset {offset} greater than input length {}.", whole.len()));
    let mut reader = Reader { lua, rest: whole.get(offset as usize..).ok_or_else(too_far)? };
    lua.set_top(1);
    while !reader.rest.is_empty() && (takes_all || i64::from(lua.top()) <= limit) {
        reader.value(0)?;
    }
    if !takes_all {
        lua.push_number(if reader.rest.is_empty() { -1.0 } else { (whole.len() - reader.rest.len()) as f64 });
        lua.insert(2);
    }
    Ok(lua.top() as usize - 1)
}

struct Reader<'a> {
    lua: Lua,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn take(&mut self, len: u64) -> Outcome<&'a [u8]> {
        self.rest.split_off(..len as usize).ok_or_else(|| self.lua.fail("Missing bytes in input."))
    }

    /// Reads a number of `1 << log_width` bytes.
    fn unsigned(&mut self, log_width: u8) -> Outcome<u64> {
        Ok(self.take(1 << log_width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    fn value(&mut self, depth: usize) -> Outcome {
        let lua = self.lua;
        lua.spend(4)?;
        lua.reserve()?;
        match self.take(1)?[0] {
            tag @ (..0x80 | 0xe0..) => lua.push_number(tag as i8),
            0xc0 => lua.push_nil(),
            tag @ (0xc2 | 0xc3) => lua.push_bool(tag == 0xc3),
            0xca => lua.push_number(f32::from_bits(self.unsigned(2)? as u32)),
            0xcb => lua.push_number(f64::from_bits(self.unsigned(3)?)),
            // As on Redis, a number of 2^63 or more comes out negative.
            tag @ 0xcc..=0xcf => lua.push_number(self.unsigned(tag - 0xcc)? as i64 as f64),
            tag @ 0xd0..=0xd3 => {
                let unused = 64 - (8 << (tag - 0xd0));
                lua.push_number(((self.unsigned(tag - 0xd0)? << unused) as i64 >> unused) as f64);
            }
            tag @ 0xa0..=0xbf => lua.push_bytes(self.take((tag & 0x1f).into())?),
            tag @ 0xd9..=0xdb => lua.push_bytes(self.unsigned(tag - 0xd9).and_then(|len| self.take(len))?),
            tag @ 0x80..=0x9f => self.table((tag & 0xf).into(), tag < 0x90, depth + 1)?,
            tag @ 0xdc..=0xdf => {
                self.unsigned(1 + (tag & 1)).and_then(|len| self.table(len, tag >= 0xde, depth + 1))?
            }
            _ => return Err(lua.fail("Bad data format in input.")),
        }
        Ok(())
    }

    fn table(&mut self, len: u64, is_map: bool, depth: usize) -> Outcome {
        if depth > MAX_DEPTH {
            return Err(self.lua.fail("stack overflow"));
        }
        self.lua.push_table(0, 0);
        (1..=len as usize).try_for_each(|index| {
            self.value(depth)?;
            if is_map {
                return self.value(depth).and_then(|()| self.lua.set());
            }
            self.lua.set_item(index);
            Ok(())
        })
    }
}

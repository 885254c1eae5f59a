//! `bit`: operations on 32-bit integers.

use super::{define, give};
use crate::lua::{Lua, Outcome, Results};

pub fn open(lua: Lua) {
    define(
        lua,
        &[
            ("tobit", native!(|lua| result(lua, bits(lua, 1)?))),
            ("bnot", native!(|lua| result(lua, !bits(lua, 1)?))),
            ("bswap", native!(|lua| result(lua, bits(lua, 1)?.swap_bytes()))),
            ("band", native!(|lua| fold(lua, |a, b| a & b))),
            ("bor", native!(|lua| fold(lua, |a, b| a | b))),
            ("bxor", native!(|lua| fold(lua, |a, b| a ^ b))),
            ("lshift", native!(|lua| shift(lua, u32::wrapping_shl))),
            ("rshift", native!(|lua| shift(lua, u32::wrapping_shr))),
            ("arshift", native!(|lua| shift(lua, |value, by| (value as i32).wrapping_shr(by) as u32))),
            ("rol", native!(|lua| shift(lua, u32::rotate_left))),
            ("ror", native!(|lua| shift(lua, u32::rotate_right))),
            ("tohex", native!(to_hex)),
        ],
    );
}

/// Adding 2^52 + 2^51 rounds to a whole number, and leaves it in the low bits of the double.
#[inline(always)]
fn bits(lua: Lua, at: i32) -> Outcome<u32> {
    Ok((lua.number_argument(at)? + (3u64 << 51) as f64).to_bits() as u32)
}

#[inline(always)]
fn result(lua: Lua, bits: u32) -> Results {
    lua.push_number(bits as i32);
    Ok(1)
}

fn fold(lua: Lua, combine: impl Fn(u32, u32) -> u32) -> Results {
    result(lua, (2..=lua.top()).try_fold(bits(lua, 1)?, |sum, at| Ok(combine(sum, bits(lua, at)?)))?)
}

fn shift(lua: Lua, shift: impl Fn(u32, u32) -> u32) -> Results {
    result(lua, shift(bits(lua, 1)?, bits(lua, 2)?))
}

/// A negative count of digits asks for capitals.
fn to_hex(lua: Lua) -> Results {
    let (value, digits) = (bits(lua, 1)?, if lua.top() < 2 { 8 } else { bits(lua, 2)? as i32 });
    let alphabet = if digits < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let text: [u8; 8] = std::array::from_fn(|at| alphabet[(value >> (28 - 4 * at)) as usize % 16]);
    give(lua, &text[8 - digits.unsigned_abs().min(8) as usize..])
}

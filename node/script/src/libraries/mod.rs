//! The libraries that scripts see: ours, and replacements for the stock functions that could break the sandbox.

mod base;
mod bit;
mod json;
mod msgpack;
mod packing;
mod pattern;
mod redis;

pub use redis::{COUNTED, Run, refuse};

use slotwise_proto::number::parse_i64;

use crate::lua::{Lua, Native, Outcome};

/// The deepest that values may nest when they are encoded, decoded or returned.
pub const MAX_DEPTH: usize = 1000;

/// Replaces the stock globals, on top of the stack, with the results of `sandbox.lua`.
pub fn open(lua: Lua) -> Outcome {
    let globals = lua.top();
    base::open(lua, globals);
    define(lua, &[("register_function", native!(crate::functions::register))]);
    extend(lua, globals, "string", || pattern::open(lua));
    let ours = [
        ("bit", bit::open as fn(Lua)),
        ("cjson", json::open),
        ("cmsgpack", msgpack::open),
        ("redis", redis::open),
        ("struct", packing::open),
    ];
    for (name, open) in ours {
        lua.push_table(0, 0);
        open(lua);
        lua.set_field(name);
    }
    lua.pop(1);
    lua.compile(include_bytes!("sandbox.lua"), c"=sandbox")?;
    lua.push_native(native!(crate::script::note_position), 0);
    lua.call(1, None, 0)
}

/// Adds functions to the table on top of the stack.
fn define(lua: Lua, functions: &[(&str, Native)]) {
    for &(name, function) in functions {
        lua.push_native(function, 0);
        lua.set_field(name);
    }
}

/// Runs `change` with a stock library on top of the stack.
fn extend(lua: Lua, globals: i32, library: &str, change: impl FnOnce()) {
    lua.get_field(globals, library);
    change();
    lua.pop(1);
}

/// Pushes one string, as a native function's result.
fn give(lua: Lua, bytes: impl AsRef<[u8]>) -> crate::lua::Results {
    lua.push_bytes(bytes);
    Ok(1)
}

/// A decimal number, to the value that C's `strtod` gives it.
#[inline]
fn parse_decimal(text: &[u8]) -> Option<f64> {
    parse_i64(text).map(|whole| whole as f64).or_else(|| str::from_utf8(text).ok()?.parse().ok())
}

/// The largest key of a table, and how many keys it has, if all are whole numbers from 1 up.
fn array_shape(lua: Lua, table: i32) -> Outcome<Option<(usize, usize)>> {
    let (mut shape, mut visited) = (Some((0, 0)), 0);
    lua.for_each_pair(table, |key, _| {
        let index = (lua.type_of(key) == crate::lua::Type::Number).then(|| lua.number(key)).flatten();
        let index = index.filter(|index| (1.0..=i32::MAX.into()).contains(index) && f64::from(*index as i32) == *index);
        shape = shape.zip(index).map(|((largest, count), index)| ((index as usize).max(largest), count + 1));
        visited += 1;
        Ok(())
    })?;
    lua.spend(visited).map(|()| shape)
}

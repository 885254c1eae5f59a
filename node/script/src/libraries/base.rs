//! Guards and replacements for stock functions: those that see through read-only tables, accept bytecode, could
//! keep a script from being stopped, or are slow.

use std::ffi::CString;

use slotwise_proto::number::DoubleBuffer;
use slotwise_proto::quoting::until_nul;

use super::{define, extend, give, parse_decimal};
use crate::lua::{Lua, Name, Native, Outcome, Results, Type};

pub fn open(lua: Lua, globals: i32) {
    let guard = |guards: &[(&str, Native)]| {
        for &(name, guard) in guards {
            lua.get_field(lua.top(), name);
            lua.push_native(guard, 1);
            lua.set_field(name);
        }
    };
    define(lua, &[("loadstring", native!(load_string)), ("pcall", native!(pcall)), ("unpack", native!(unpack))]);
    lua.get_field(globals, "next");
    lua.push_copy(globals);
    guard(&[
        ("rawset", guard!(refuse_read_only)),
        ("setmetatable", guard!(refuse_read_only)),
        ("rawget", guard!(open_read_only)),
        ("next", guard!(open_read_only)),
        ("xpcall", guard!(wrap_handler)),
        ("collectgarbage", guard!(Lua::poll)),
        ("tonumber", guard!(read_number)),
        ("tostring", guard!(print_number)),
    ]);
    lua.pop(1);
    lua.get_field(globals, "next");
    lua.push_native(native!(pairs), 2);
    lua.set_field("pairs");
    // A new coroutine counts its instructions from zero, so a tree of short ones would never reach the hook.
    extend(lua, globals, "coroutine", || guard(&[("create", guard!(Lua::poll)), ("wrap", guard!(Lua::poll))]));
    extend(lua, globals, "table", || guard(&[("insert", guard!(check_insert)), ("sort", guard!(charge_sort))]));
    extend(lua, globals, "string", || define(lua, &[("rep", native!(repeat))]));
    extend(lua, globals, "math", || define(lua, &[("random", native!(random)), ("randomseed", native!(seed))]));
    lua.shared().run.random.set(rand::random());
}

/// Pushes the contents of the first argument, if that is a read-only table.
#[inline]
fn push_contents(lua: Lua) -> bool {
    if !lua.push_metatable(1) {
        return false;
    }
    lua.push_named(Name::Contents);
    lua.push_copy(1);
    lua.get(-2);
    lua.replace(-3);
    let is_read_only = lua.is_true(-2);
    lua.pop(if is_read_only { 1 } else { 2 });
    is_read_only
}

fn refuse_read_only(lua: Lua) -> Outcome {
    if push_contents(lua) { Err(lua.raise("Attempt to modify a readonly table")) } else { Ok(()) }
}

fn open_read_only(lua: Lua) -> Outcome {
    if push_contents(lua) {
        lua.replace(1);
    }
    Ok(())
}

/// The upvalues are the stock `next`, which will do for a table without a metatable, and the guarded one.
fn pairs(lua: Lua) -> Results {
    lua.table_argument(1)?;
    lua.push_copy(Lua::upvalue(if lua.push_metatable(1) { 2 } else { 1 }));
    lua.push_copy(1);
    lua.push_nil();
    Ok(3)
}

/// The stock function shifts every index from the position up, even those that hold nothing.
fn check_insert(lua: Lua) -> Outcome {
    const LOWEST: f64 = -1e6;
    if lua.top() == 3 && lua.number(2).is_some_and(|position| !(LOWEST..=i32::MAX.into()).contains(&position)) {
        return Err(lua.bad_argument(2, "position out of bounds"));
    }
    refuse_read_only(lua)
}

/// Spares the stock function its two calls of `strtod`.
fn read_number(lua: Lua) -> Outcome {
    if (lua.top(), lua.type_of(1)) == (1, Type::String)
        && let Some(number) = lua.bytes(1).and_then(parse_decimal)
    {
        lua.set_top(0);
        lua.push_number(number);
    }
    Ok(())
}

/// Spares the stock function its `sprintf`.
fn print_number(lua: Lua) -> Outcome {
    const PRECISION: u32 = 14;
    if lua.type_of(1) == Type::Number
        && let Some(number) = lua.number(1).filter(|number| number.is_finite())
    {
        lua.set_top(0);
        lua.push_bytes(DoubleBuffer::default().format_general(number, PRECISION));
    }
    Ok(())
}

fn charge_sort(lua: Lua) -> Outcome {
    lua.table_argument(1)?;
    lua.spend(lua.length(1))
}

fn load_string(lua: Lua) -> Results {
    let source = lua.bytes_argument(1)?;
    let name = if lua.type_of(2) == Type::Nil { source } else { lua.bytes_argument(2)? };
    lua.spend(source.len())?;
    if lua.compile(source, &CString::new(until_nul(name)).unwrap_or_default()).is_ok() {
        return Ok(1);
    }
    lua.push_nil();
    lua.insert(-2);
    Ok(2)
}

/// As the stock function, except that a command's error is given as its text.
fn pcall(lua: Lua) -> Results {
    let count = lua.top();
    if count == 0 {
        return Err(lua.bad_argument(1, "value expected"));
    }
    lua.push_bool(true);
    lua.insert(1);
    if lua.call(count - 1, None, 0).is_err() {
        lua.push_bool(false);
        lua.replace(1);
        if lua.type_of(2) == Type::Table && lua.find(2, Name::Err, Type::String) {
            lua.replace(2);
        }
    }
    Ok(lua.top() as usize)
}

/// A handler of an error that the hook raised runs without the hook, so it must not run at all.
fn wrap_handler(lua: Lua) -> Outcome {
    fn handle(lua: Lua) -> Results {
        if !lua.is_stopping() {
            lua.push_copy(Lua::upvalue(1));
            lua.insert(1);
            // If the handler fails, its error stands in for the first.
            _ = lua.call(1, Some(1), 0);
        }
        Ok(1)
    }
    if lua.top() >= 2 {
        lua.set_top(2);
        lua.push_native(native!(handle), 1);
    }
    Ok(())
}

fn unpack(lua: Lua) -> Results {
    lua.table_argument(1)?;
    let (first, last) = match (lua.top(), lua.length(1) as i64) {
        (1, len) => (1, len),
        (_, len) => (lua.integer_argument_or(2, 1)?, lua.integer_argument_or(3, len)?),
    };
    let (first, last) = (first as i32, last as i32);
    let count = (i64::from(last) - i64::from(first) + 1).max(0) as usize;
    if !lua.has_room(count) {
        return Err(lua.fail("too many results to unpack"));
    }
    (first..=last).for_each(|index| lua.get_item(1, index));
    Ok(count)
}

fn repeat(lua: Lua) -> Results {
    let (piece, count) = (lua.bytes_argument(1)?, lua.number_argument(2)? as usize);
    let len = piece.len().saturating_mul(count);
    lua.check_size(len)?;
    lua.spend(len / 16)?;
    give(lua, piece.repeat(count))
}

/// POSIX's `lrand48`, so that a seed gives the numbers that it gives on Redis.
fn random(lua: Lua) -> Results {
    let state = &lua.shared().run.random;
    state.set(state.get().wrapping_mul(0x5_DEEC_E66D).wrapping_add(11) & ((1 << 48) - 1));
    let fraction = f64::from((state.get() >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
    let bound = |at| lua.number_argument(at).map(|number| f64::from(number as i64 as i32));
    let range = match lua.top() {
        0 => None,
        1 => Some((1.0, bound(1)?)),
        2 => Some((bound(1)?, bound(2)?)),
        _ => return Err(lua.fail("wrong number of arguments")),
    };
    if range.is_some_and(|(low, high)| low > high) {
        return Err(lua.bad_argument(lua.top(), "interval is empty"));
    }
    lua.push_number(range.map_or(fraction, |(low, high)| (fraction * (high - low + 1.0)).floor() + low));
    Ok(1)
}

fn seed(lua: Lua) -> Results {
    lua.shared().run.random.set(u64::from(lua.number_argument(1)? as i64 as u32) << 16 | 0x330E);
    Ok(0)
}

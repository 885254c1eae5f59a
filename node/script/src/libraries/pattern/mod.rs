//! `string.find`, `match`, `gmatch` and `gsub`. The stock ones can backtrack for years without reaching the hook,
//! and overflow the C stack.

mod class;
mod matcher;

use std::ops::Range;

use self::matcher::{Capture, Matcher};
use super::define;
use crate::lua::{Lua, Outcome, Results, Type};

pub fn open(lua: Lua) {
    define(
        lua,
        &[
            ("find", native!(|lua| search(lua, true))),
            ("match", native!(|lua| search(lua, false))),
            ("gmatch", native!(gmatch)),
            ("gfind", native!(gmatch)),
            ("gsub", native!(gsub)),
        ],
    );
}

/// A pattern without captures has the whole match as its first.
fn push_capture(lua: Lua, matcher: &Matcher<'_>, index: usize, whole: Range<usize>) -> Outcome {
    match matcher.capture(index) {
        Some(Capture::Text(start, end)) => lua.push_bytes(&matcher.text[start..end]),
        Some(Capture::Position(at)) => lua.push_number(at as f64 + 1.0),
        None if index < matcher.capture_count() => return Err(lua.fail("unfinished capture")),
        None if index == 0 => lua.push_bytes(&matcher.text[whole]),
        None => return Err(lua.fail("invalid capture index")),
    }
    Ok(())
}

fn push_captures(lua: Lua, matcher: &Matcher<'_>, whole: Range<usize>, at_least: usize) -> Results {
    let count = matcher.capture_count().max(at_least);
    for index in 0..count {
        // A frame's own free slots take the first few.
        if index >= 8 {
            lua.reserve()?;
        }
        lua.check_size(0)?;
        push_capture(lua, matcher, index, whole.clone())?;
    }
    Ok(count)
}

fn is_special(byte: &u8) -> bool {
    matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-')
}

fn search(lua: Lua, gives_positions: bool) -> Results {
    let (text, pattern, first) = (lua.bytes_argument(1)?, lua.bytes_argument(2)?, lua.integer_argument_or(3, 1)?);
    let len = text.len() as i64;
    let from = if first < 0 { len + first } else { first - 1 }.clamp(0, len) as usize;
    let is_plain = || !pattern.iter().take_while(|&&byte| byte != 0).any(is_special) || lua.is_true(4);
    if gives_positions && is_plain() {
        let found = find_plain(&text[from..], pattern).map(|at| from + at..from + at + pattern.len());
        return Ok(push_positions(lua, found));
    }
    let mut matcher = Matcher::new(lua, text, pattern);
    let is_anchored = matcher.take_anchor();
    match matcher.first_match(from, is_anchored)? {
        None => Ok(push_positions(lua, None)),
        Some(whole) if gives_positions => {
            Ok(push_positions(lua, Some(whole.clone())) + push_captures(lua, &matcher, whole, 0)?)
        }
        Some(whole) => push_captures(lua, &matcher, whole, 1),
    }
}

/// Pushes the first and the last, or nil, and returns how many values that is.
#[inline]
fn push_positions(lua: Lua, found: Option<Range<usize>>) -> usize {
    let Some(found) = found else {
        lua.push_nil();
        return 1;
    };
    [found.start + 1, found.end].map(|position| lua.push_number(position as f64)).len()
}

#[inline]
fn find_plain(text: &[u8], wanted: &[u8]) -> Option<usize> {
    /// Setting up a search in linear time takes longer than trying each place in so short a text.
    const SHORT: usize = 128;
    match wanted {
        [first, ..] if text.len() <= SHORT => {
            memchr::memchr_iter(*first, text).find(|&at| text[at..].starts_with(wanted))
        }
        _ => memchr::memmem::find(text, wanted),
    }
}

fn gmatch(lua: Lua) -> Results {
    fn step(lua: Lua) -> Results {
        let [text, pattern] = [1, 2].map(|number| lua.bytes(Lua::upvalue(number)).unwrap_or_default());
        let (mut matcher, from) = (Matcher::new(lua, text, pattern), lua.number(Lua::upvalue(3)).unwrap_or_default());
        let Some(whole) = matcher.first_match(from as usize, false)? else { return Ok(0) };
        lua.push_number(whole.end.max(whole.start + 1) as f64);
        lua.replace(Lua::upvalue(3));
        push_captures(lua, &matcher, whole, 1)
    }
    lua.bytes_argument(1)?;
    lua.bytes_argument(2)?;
    lua.set_top(2);
    lua.push_number(0);
    lua.push_native(native!(step), 3);
    Ok(1)
}

const REPLACEMENT: i32 = 3;

fn gsub(lua: Lua) -> Results {
    let (text, pattern) = (lua.bytes_argument(1)?, lua.bytes_argument(2)?);
    let most = lua.integer_argument_or(4, i64::MAX)?;
    if !matches!(lua.type_of(REPLACEMENT), Type::String | Type::Number | Type::Function | Type::Table) {
        return Err(lua.bad_argument(REPLACEMENT, "string/function/table expected"));
    }
    let (mut matcher, mut out) = (Matcher::new(lua, text, pattern), Vec::with_capacity(text.len()));
    let (is_anchored, mut copied, mut from, mut count) = (matcher.take_anchor(), 0, 0, 0);
    while count < if is_anchored { most.min(1) } else { most }
        && let Some(whole) = matcher.first_match(from, is_anchored)?
    {
        out.extend_from_slice(&text[copied..whole.start]);
        (copied, from, count) = (whole.end, whole.end.max(whole.start + 1), count + 1);
        lua.set_top(REPLACEMENT);
        match lua.bytes(REPLACEMENT) {
            Some(template) => expand(lua, &matcher, whole, template, &mut out)?,
            None => out.extend_from_slice(look_up(lua, &matcher, whole)?),
        }
        lua.check_size(out.len())?;
    }
    out.extend_from_slice(&text[copied..]);
    lua.push_bytes(out);
    lua.push_number(count as f64);
    Ok(2)
}

fn expand(lua: Lua, matcher: &Matcher<'_>, whole: Range<usize>, template: &[u8], out: &mut Vec<u8>) -> Outcome {
    lua.spend(template.len())?;
    let mut bytes = template.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next().unwrap_or(0)) {
            None => out.push(byte),
            Some(b'0') => out.extend_from_slice(&matcher.text[whole.clone()]),
            Some(digit @ b'1'..=b'9') => {
                push_capture(lua, matcher, usize::from(digit - b'1'), whole.clone())?;
                out.extend_from_slice(lua.bytes(-1).unwrap_or_default());
                lua.pop(1);
            }
            Some(escaped) => out.push(escaped),
        }
        lua.check_size(out.len())?;
    }
    Ok(())
}

/// What a function or a table puts in the place of a match. It stays on the stack.
fn look_up<'a>(lua: Lua, matcher: &Matcher<'a>, whole: Range<usize>) -> Outcome<&'a [u8]> {
    let count = if lua.type_of(REPLACEMENT) == Type::Function {
        lua.push_copy(REPLACEMENT);
        push_captures(lua, matcher, whole.clone(), 1)?
    } else {
        // The table may have an `__index`, which only Lua code can safely follow.
        lua.push_named(crate::lua::Name::Index);
        lua.push_copy(REPLACEMENT);
        push_capture(lua, matcher, 0, whole.clone()).map(|()| 2)?
    };
    lua.call(count as i32, Some(1), 0)?;
    if !lua.is_true(-1) {
        return Ok(&matcher.text[whole]);
    }
    lua.bytes(-1).ok_or_else(|| lua.fail(format_args!("invalid replacement value (a {})", lua.type_name(-1))))
}

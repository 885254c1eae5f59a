//! Replies as Lua values, and Lua values as replies.

use slotwise_proto::number::{parse_f64, parse_i64};
use slotwise_proto::quoting::until_nul;
use slotwise_proto::resp::{Protocol, Reply};

use crate::libraries::{COUNTED, MAX_DEPTH};
use crate::lua::{Lua, Name, Outcome, Type};

/// Pushes the first reply of `input`, which the node wrote, and moves past it.
pub fn push_reply(lua: Lua, input: &mut &[u8]) -> Outcome {
    let end = input.iter().position(|&byte| byte == b'\r').expect("a command writes one reply");
    let (kind, line) = (input[0], &input[1..end]);
    *input = &input[end + 2..];
    let number = || parse_i64(line).unwrap_or_default();
    let mut take_string = || {
        let (string, rest) = input.split_at(number() as usize);
        *input = &rest[2..];
        string
    };
    match kind {
        b':' => lua.push_number(number() as f64),
        b'$' | b'*' if line == b"-1" => lua.push_bool(false),
        b'$' => lua.push_bytes(take_string()),
        b'_' => lua.push_nil(),
        b'#' => lua.push_bool(line == b"t"),
        b'+' | b'(' => {
            lua.push_bytes(line);
            lua.wrap(if kind == b'+' { Name::Ok } else { Name::BigNumber });
        }
        b'-' => {
            lua.push_bytes(line);
            lua.wrap(Name::Err);
            lua.push_bool(true);
            lua.set_field(COUNTED);
        }
        b',' => {
            lua.push_number(parse_f64(line).unwrap_or(f64::NAN));
            lua.wrap(Name::Double);
        }
        b'=' => {
            let text = take_string();
            lua.push_table(0, 2);
            for (name, part) in [("string", &text[4..]), ("format", &text[..3])] {
                lua.push_bytes(part);
                lua.set_field(name);
            }
            lua.wrap(Name::VerbatimString);
        }
        _ => return push_aggregate(lua, kind, number() as usize, input),
    }
    Ok(())
}

fn push_aggregate(lua: Lua, kind: u8, len: usize, input: &mut &[u8]) -> Outcome {
    lua.reserve()?;
    let is_array = matches!(kind, b'*' | b'>');
    lua.push_table(if is_array { len } else { 0 }, if is_array { 0 } else { len });
    for index in 1..=len {
        lua.spend(1)?;
        push_reply(lua, input)?;
        match kind {
            b'%' => push_reply(lua, input).and_then(|()| lua.set())?,
            b'~' => {
                lua.push_bool(true);
                lua.set()?;
            }
            _ => lua.set_item(index),
        }
    }
    if !is_array {
        lua.wrap(if kind == b'%' { Name::Map } else { Name::Set });
    }
    Ok(())
}

/// Writes a script's result.
pub struct Writer<'a> {
    pub lua: Lua,
    pub out: &'a mut Reply,
    /// Where the result starts in `out`.
    pub start: usize,
}

impl Writer<'_> {
    /// Writes the value at a positive index, and may leave others above it.
    pub fn write(&mut self, at: i32, depth: usize) -> Outcome {
        let (lua, out) = (self.lua, &mut *self.out);
        match lua.type_of(at) {
            Type::String => out.bulk(lua.bytes(at).unwrap_or_default()),
            Type::Number => {
                // What x86 makes of a double that is no 64-bit integer.
                let number = lua.number(at).filter(|number| number.abs() < -(i64::MIN as f64));
                out.integer(number.map_or(i64::MIN, |number| number as i64));
            }
            Type::Boolean => match (lua.is_true(at), lua.shared().run.protocol.get(), out.protocol) {
                (false, Protocol::Resp2, _) => out.null(),
                (value, Protocol::Resp3, Protocol::Resp3) => {
                    out.bytes.extend_from_slice(if value { b"#t\r\n" } else { b"#f\r\n" })
                }
                (value, ..) => out.integer(value),
            },
            Type::Table if depth == MAX_DEPTH || !lua.has_room(8) => out.error("ERR reached lua stack limit"),
            Type::Table => return self.write_table(at, depth + 1),
            _ => out.null(),
        }
        Ok(())
    }

    /// A table that refers to others many times over can stand for a reply of any size.
    fn write_member(&mut self, at: i32, depth: usize) -> Outcome {
        self.lua.spend(1)?;
        self.lua.check_size(self.out.bytes.len() - self.start)?;
        self.write(at, depth)
    }

    fn write_table(&mut self, table: i32, depth: usize) -> Outcome {
        let (lua, start) = (self.lua, self.out.bytes.len());
        if self.write_scalar(table) {
            return Ok(());
        }
        let (is_map, mut count) = (lua.find(table, Name::Map, Type::Table), 0);
        if is_map || lua.find(table, Name::Set, Type::Table) {
            lua.for_each_pair(lua.top(), |key, value| {
                count += 1;
                self.write_member(key, depth)?;
                if is_map { self.write_member(value, depth) } else { Ok(()) }
            })?;
            self.out.insert(start, |out| if is_map { out.map(count) } else { out.set(count) });
            return Ok(());
        }
        let (top, border) = (lua.top(), lua.length(table));
        self.out.array(border);
        let header = start..self.out.bytes.len();
        loop {
            lua.get_item(table, count as i32 + 1);
            if lua.type_of(-1) == Type::Nil {
                break;
            }
            self.write_member(top + 1, depth)?;
            lua.set_top(top);
            count += 1;
        }
        // The length of a table with holes can lie beyond its first nil.
        if count != border {
            self.out.bytes.drain(header);
            self.out.insert(start, |out| out.array(count));
        }
        Ok(())
    }

    /// Writes a table that stands for a single value, and says whether it was one.
    fn write_scalar(&mut self, table: i32) -> bool {
        let (lua, out) = (self.lua, &mut *self.out);
        let text = || lua.bytes(-1).unwrap_or_default();
        if lua.find(table, Name::Err, Type::String) {
            out.line_bytes(b'-', until_nul(text()));
        } else if lua.find(table, Name::Ok, Type::String) {
            out.line_bytes(b'+', until_nul(text()));
        } else if lua.find(table, Name::Double, Type::Number) {
            out.double(lua.number(-1).unwrap_or_default());
        } else if lua.find(table, Name::BigNumber, Type::String) {
            let digits: Vec<_> = text().iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }).collect();
            if out.is_resp3() { out.line_bytes(b'(', &digits) } else { out.bulk(digits) }
        } else if lua.find(table, Name::VerbatimString, Type::Table) {
            let fields = lua.top();
            if ["format", "string"].map(|name| lua.get_field(fields, name)) != [Type::String; 2] {
                return false;
            }
            let format = until_nul(lua.bytes(-2).unwrap_or_default());
            out.verbatim_as([0, 1, 2].map(|at| format.get(at).copied().unwrap_or(b' ')), text());
        } else {
            return false;
        }
        true
    }
}

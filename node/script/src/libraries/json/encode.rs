//! Lua values as JSON.

use std::io::Write;

use slotwise_proto::number::DoubleBuffer;

use super::{ARRAY_MARK, Setting, Settings, expect_one_argument};
use crate::libraries::{array_shape, give};
use crate::lua::{Lua, Outcome, Raised, Results, Type};

pub fn encode(lua: Lua) -> Results {
    expect_one_argument(lua)?;
    let mut encoder = Encoder { lua, settings: Settings::of(lua), out: Vec::with_capacity(256) };
    encoder.value(1, 1)?;
    give(lua, encoder.out)
}

struct Encoder<'a> {
    lua: Lua,
    settings: Settings<'a>,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, at: i32, depth: usize) -> Outcome {
        let lua = self.lua;
        lua.spend(4)?;
        lua.check_size(self.out.len())?;
        match lua.type_of(at) {
            Type::String => self.string(at),
            Type::Number => self.number(at)?,
            Type::Boolean => self.out.extend(if lua.is_true(at) { "true" } else { "false" }.bytes()),
            Type::Nil | Type::Null => self.out.extend(b"null"),
            Type::Table => self.table(at, depth)?,
            Type::Function | Type::Other => return Err(self.refuse(at, "type not supported")),
        }
        Ok(())
    }

    fn refuse(&self, at: i32, why: &str) -> Raised {
        self.lua.fail(format_args!("Cannot serialise {}: {why}", self.lua.type_name(at)))
    }

    fn string(&mut self, at: i32) {
        let needs_escape = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | b'/' | 0x7f);
        self.out.push(b'"');
        for piece in self.lua.bytes(at).unwrap_or_default().split_inclusive(needs_escape) {
            let Some((last, plain)) = piece.split_last().filter(|(last, _)| needs_escape(last)) else {
                self.out.extend_from_slice(piece);
                break;
            };
            self.out.extend_from_slice(plain);
            match b"\"\\/\x08\x0c\n\r\t".iter().position(|special| special == last) {
                Some(at) => self.out.extend([b'\\', b"\"\\/bfnrt"[at]]),
                None => _ = write!(self.out, "\\u{last:04x}"),
            }
        }
        self.out.push(b'"');
    }

    fn number(&mut self, at: i32) -> Outcome {
        let number = self.lua.number(at).unwrap_or_default();
        match self.settings.get(Setting::EncodeInvalid) {
            _ if number.is_finite() => {
                let precision = self.settings.get(Setting::Precision) as u32;
                self.out.extend_from_slice(DoubleBuffer::default().format_general(number, precision));
            }
            0 => return Err(self.refuse(at, "must not be NaN or Inf")),
            1 => self.out.extend(number.to_string().to_lowercase().bytes()),
            _ => self.out.extend(b"null"),
        }
        Ok(())
    }

    fn table(&mut self, table: i32, depth: usize) -> Outcome {
        let lua = self.lua;
        if depth > self.settings.depth(Setting::EncodeDepth) {
            return Err(lua.fail(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        lua.reserve()?;
        let (len, top) = (self.array_len(table)?, lua.top());
        let [open, close] = *if len.is_some() { b"[]" } else { b"{}" };
        self.out.push(open);
        match len {
            Some(len) => (1..=len as i32).try_for_each(|index| {
                lua.get_item(table, index);
                self.value(top + 1, depth + 1)?;
                lua.set_top(top);
                self.out.push(b',');
                Ok(())
            })?,
            None => lua.for_each_pair(table, |key, value| {
                self.key(key)?;
                self.value(value, depth + 1).map(|()| self.out.push(b','))
            })?,
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(close);
        Ok(())
    }

    fn key(&mut self, at: i32) -> Outcome {
        match self.lua.type_of(at) {
            Type::String => self.string(at),
            Type::Number => {
                self.out.push(b'"');
                self.number(at)?;
                self.out.push(b'"');
            }
            _ => return Err(self.refuse(at, "table key must be a number or string")),
        }
        self.out.push(b':');
        Ok(())
    }

    /// `None` for a table that is written as an object.
    fn array_len(&self, table: i32) -> Outcome<Option<usize>> {
        let lua = self.lua;
        if lua.push_metatable(table) {
            lua.get_field(lua.top(), ARRAY_MARK);
            let is_marked = lua.is_true(-1);
            lua.pop(2);
            if is_marked {
                return Ok(Some(lua.length(table)));
            }
        }
        let Some((len @ 1.., count)) = array_shape(lua, table)? else { return Ok(None) };
        let [converts, ratio, safe] =
            [Setting::ConvertSparse, Setting::SparseRatio, Setting::SparseSafe].map(|it| self.settings.get(it));
        match ratio > 0 && len > count * ratio && len > safe {
            true if converts == 0 => Err(self.refuse(table, "excessively sparse array")),
            is_sparse => Ok((!is_sparse).then_some(len)),
        }
    }
}

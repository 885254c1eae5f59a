//! `cjson`: JSON, with the options and the quirks that scripts rely on.

mod decode;
mod encode;

use std::cell::Cell;
use std::ops::RangeInclusive;

use super::MAX_DEPTH;
use crate::lua::{Lua, Native, Outcome, Results, Type};

/// The field of a metatable that makes a table an array, even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
enum Setting {
    ConvertSparse,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepBuffer,
    /// 0 refuses NaN and infinity, 1 prints them, and 2 prints `null`.
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

const DEFAULTS: [i32; 10] = [0, 2, 10, 1000, 1000, 14, 1, 0, 1, 0];
const SWITCH: &[&str] = &["off", "on"];

/// The settings of one instance of the library, which its functions share.
#[derive(Clone, Copy)]
struct Settings<'a>(&'a [Cell<i32>]);

impl Settings<'_> {
    fn of(lua: Lua) -> Self {
        Self(lua.cells(Lua::upvalue(1)))
    }

    fn get(self, setting: Setting) -> usize {
        self.0[setting as usize].get() as usize
    }

    fn depth(self, setting: Setting) -> usize {
        self.get(setting).min(MAX_DEPTH)
    }
}

enum Form {
    Choice(&'static [&'static str]),
    Integer(RangeInclusive<i32>),
}

pub fn open(lua: Lua) {
    use Form::*;
    use Setting::*;
    const COUNT: Form = Integer(0..=i32::MAX);
    const DEPTH: Form = Integer(1..=i32::MAX);
    let functions: [(&str, Native); 11] = [
        ("encode", native!(encode::encode)),
        ("decode", native!(decode::decode)),
        ("new", native!(new)),
        (
            "encode_sparse_array",
            native!(|lua| configure(
                lua,
                &[(ConvertSparse, Choice(SWITCH)), (SparseRatio, COUNT), (SparseSafe, COUNT)]
            )),
        ),
        ("encode_max_depth", native!(|lua| configure(lua, &[(EncodeDepth, DEPTH)]))),
        ("decode_max_depth", native!(|lua| configure(lua, &[(DecodeDepth, DEPTH)]))),
        ("encode_number_precision", native!(|lua| configure(lua, &[(Precision, Integer(1..=14))]))),
        ("encode_keep_buffer", native!(|lua| configure(lua, &[(KeepBuffer, Choice(SWITCH))]))),
        ("encode_invalid_numbers", native!(|lua| configure(lua, &[(EncodeInvalid, Choice(&["off", "on", "null"]))]))),
        ("decode_invalid_numbers", native!(|lua| configure(lua, &[(DecodeInvalid, Choice(SWITCH))]))),
        ("decode_array_with_array_mt", native!(|lua| configure(lua, &[(MarkArrays, Choice(SWITCH))]))),
    ];
    lua.push_cells(&DEFAULTS);
    lua.push_copy(-2);
    for (name, function) in functions {
        lua.push_copy(-2);
        lua.push_native(function, 1);
        lua.set_field(name);
    }
    lua.pop(2);
    lua.push_null();
    lua.set_field("null");
    for (name, text) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_bytes(text);
        lua.set_field(name);
    }
}

fn new(lua: Lua) -> Results {
    lua.push_table(0, 0);
    open(lua);
    Ok(1)
}

/// Sets the settings whose arguments are given, and returns all of their values.
fn configure(lua: Lua, settings: &[(Setting, Form)]) -> Results {
    let count = settings.len() as i32;
    if lua.top() > count {
        return Err(lua.bad_argument(count + 1, "found too many arguments"));
    }
    lua.set_top(count);
    for (at, (setting, form)) in (1..).zip(settings) {
        let cell = &Settings::of(lua).0[*setting as usize];
        if lua.type_of(at) != Type::Nil {
            cell.set(read_setting(lua, at, form)?);
        }
        match (form, cell.get()) {
            (Form::Integer(_), value) => lua.push_number(value),
            (Form::Choice(_), value @ (0 | 1)) => lua.push_bool(value == 1),
            (Form::Choice(names), value) => lua.push_bytes(names[value as usize]),
        }
    }
    Ok(settings.len())
}

fn read_setting(lua: Lua, at: i32, form: &Form) -> Outcome<i32> {
    match form {
        Form::Choice(_) if lua.type_of(at) == Type::Boolean => Ok(lua.is_true(at).into()),
        Form::Choice(names) => {
            let given = lua.bytes_argument(at)?;
            let found = (0..).zip(*names).find(|(_, name)| name.as_bytes() == given).map(|(value, _)| value);
            found.ok_or_else(|| lua.bad_argument(at, format_args!("invalid option '{}'", given.escape_ascii())))
        }
        Form::Integer(range) => {
            Some(lua.number_argument(at)? as i32).filter(|value| range.contains(value)).ok_or_else(|| {
                lua.bad_argument(1, format_args!("expected integer between {} and {}", range.start(), range.end()))
            })
        }
    }
}

fn expect_one_argument(lua: Lua) -> Outcome {
    if lua.top() == 1 { Ok(()) } else { Err(lua.bad_argument(1, "expected 1 argument")) }
}

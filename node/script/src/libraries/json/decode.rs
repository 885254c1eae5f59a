//! JSON as Lua values.

use slotwise_proto::number::parse_f64;

use super::{ARRAY_MARK, Setting, Settings, expect_one_argument};
use crate::libraries::parse_decimal;
use crate::lua::{Lua, Outcome, Raised, Results};

pub fn decode(lua: Lua) -> Results {
    expect_one_argument(lua)?;
    let text = lua.bytes_argument(1)?;
    if let [0, _, ..] | [_, 0, ..] = text {
        return Err(lua.fail("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder { lua, settings: Settings::of(lua), text, at: 0, start: 0, unescaped: Vec::new() };
    let first = decoder.token();
    decoder.value(first, 1)?;
    match decoder.token() {
        Token::End => Ok(1),
        token => Err(decoder.expected("the end", token)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    Mark(u8),
    /// A value that has been pushed, by the name that errors give it.
    Scalar(&'static str),
    End,
    Invalid(&'static str),
}

const STRING: Token = Token::Scalar("T_STRING");

struct Decoder<'a> {
    lua: Lua,
    settings: Settings<'a>,
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or went wrong.
    start: usize,
    unescaped: Vec<u8>,
}

impl Decoder<'_> {
    fn expected(&self, wanted: &str, token: Token) -> Raised {
        let found = match token {
            Token::Scalar(name) | Token::Invalid(name) => name,
            Token::End => "T_END",
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
        };
        self.lua.fail(format_args!("Expected {wanted} but found {found} at character {}", self.start + 1))
    }

    /// Pushes the value that starts with `first`.
    fn value(&mut self, first: Token, depth: usize) -> Outcome {
        self.lua.spend(4)?;
        match first {
            Token::Scalar(_) => Ok(()),
            Token::Mark(b'{' | b'[') if depth > self.settings.depth(Setting::DecodeDepth) => Err(self
                .lua
                .fail(format_args!("Found too many nested data structures ({depth}) at character {}", self.at))),
            Token::Mark(open @ (b'{' | b'[')) => self.members(open == b'{', depth + 1),
            _ => Err(self.expected("value", first)),
        }
    }

    fn members(&mut self, is_object: bool, depth: usize) -> Outcome {
        let lua = self.lua;
        lua.reserve()?;
        lua.push_table(0, 0);
        if !is_object && self.settings.get(Setting::MarkArrays) == 1 {
            lua.push_table(0, 1);
            lua.push_bool(true);
            lua.set_field(ARRAY_MARK);
            lua.set_metatable();
        }
        let (close, mut token) = (Token::Mark(if is_object { b'}' } else { b']' }), self.token());
        if token == close {
            return Ok(());
        }
        for index in 1.. {
            if is_object {
                self.field(token, depth)?;
            } else {
                self.value(token, depth)?;
                lua.set_item(index);
            }
            match self.token() {
                Token::Mark(b',') => token = self.token(),
                token if token == close => break,
                token if is_object => return Err(self.expected("comma or object end", token)),
                token => return Err(self.expected("comma or array end", token)),
            }
        }
        Ok(())
    }

    fn field(&mut self, key: Token, depth: usize) -> Outcome {
        if key != STRING {
            return Err(self.expected("object key string", key));
        }
        let first = match self.token() {
            Token::Mark(b':') => self.token(),
            token => return Err(self.expected("colon", token)),
        };
        self.value(first, depth)?;
        self.lua.set()
    }

    fn token(&mut self) -> Token {
        self.at += self.text[self.at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
        self.start = self.at;
        let (len, token) = match self.text[self.at..] {
            [] | [0, ..] => (0, Token::End),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (1, Token::Mark(mark)),
            [b'"', ..] => return self.string().unwrap_or_else(Token::Invalid),
            [b't', b'r', b'u', b'e', ..] => (4, self.boolean(true)),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, self.boolean(false)),
            [b'n', b'u', b'l', b'l', ..] => {
                self.lua.push_null();
                (4, Token::Scalar("T_NULL"))
            }
            _ => self.number(),
        };
        self.at += len;
        token
    }

    fn boolean(&self, value: bool) -> Token {
        self.lua.push_bool(value);
        Token::Scalar("T_BOOLEAN")
    }

    /// Reads the longest number that C's `strtod` would.
    fn number(&self) -> (usize, Token) {
        const LONGEST_SUFFIX: usize = 8;
        let rest = &self.text[self.at..];
        let word = &rest[..rest
            .iter()
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'+' | b'-' | b'.'))
            .count()];
        let is_plain = matches!(
            word.strip_prefix(b"-").unwrap_or(word),
            [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9', ..]
        );
        let parse = |text: &[u8]| parse_decimal(text).or_else(|| parse_f64(text));
        let is_allowed = is_plain || (self.settings.get(Setting::DecodeInvalid) == 1 && !word.starts_with(b"."));
        let mut lengths = (1..=word.len()).rev().take(LONGEST_SUFFIX).filter(|_| is_allowed);
        match (lengths.find_map(|len| Some((len, parse(&word[..len])?))), word) {
            (Some((len, number)), _) => {
                self.lua.push_number(number);
                (len, Token::Scalar("T_NUMBER"))
            }
            (None, [b'+' | b'-' | b'0'..=b'9', ..]) => (0, Token::Invalid("invalid number")),
            (None, _) => (0, Token::Invalid("invalid token")),
        }
    }

    fn string(&mut self) -> Result<Token, &'static str> {
        let (text, opening) = (self.text, self.at);
        self.at += 1;
        self.unescaped.clear();
        loop {
            let rest = &text[self.at..];
            let plain = &rest[..memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len())];
            self.at += plain.len();
            self.start = self.at;
            match text[self.at..] {
                [b'"', ..] => {
                    if !self.unescaped.is_empty() {
                        self.unescaped.extend_from_slice(plain);
                    }
                    self.lua.push_bytes(if self.unescaped.is_empty() { plain } else { &self.unescaped });
                    (self.start, self.at) = (opening, self.at + 1);
                    return Ok(STRING);
                }
                [b'\\', b'u', ..] => {
                    let character = unicode_escape(&text[self.at..]).ok_or("invalid unicode escape code")?;
                    self.unescaped.extend(plain.iter().chain(character.encode_utf8(&mut [0; 4]).as_bytes()));
                    self.at += 6 * character.len_utf16();
                }
                [b'\\', ref after @ ..] => {
                    let known = b"\"\\/bfnrt".iter().position(|letter| Some(letter) == after.first());
                    self.unescaped.extend_from_slice(plain);
                    self.unescaped.push(b"\"\\/\x08\x0c\n\r\t"[known.ok_or("invalid escape code")?]);
                    self.at += 2;
                }
                _ => return Err("unexpected end of string"),
            }
        }
    }
}

/// Reads `\uXXXX`, or two of them that make a surrogate pair.
fn unicode_escape(text: &[u8]) -> Option<char> {
    let units = text.chunks_exact(6).map_while(|escape| {
        let mut bytes = [0; 2];
        hex::decode_to_slice(escape.strip_prefix(b"\\u")?, &mut bytes).ok().map(|()| u16::from_be_bytes(bytes))
    });
    char::decode_utf16(units).next()?.ok()
}

//! Lua 5.1's pattern language, by backtracking.

use slotwise_proto::quoting::until_nul;

use crate::lua::{Lua, Outcome};

const MAX_CAPTURES: usize = 32;
/// Each repetition or capture in a pattern takes a level.
const MAX_NESTING: usize = 1000;

#[derive(Clone, Copy)]
pub enum Capture {
    Open(usize),
    Closed(usize, usize),
    Position(usize),
}

pub struct Matcher<'a> {
    lua: Lua,
    pub text: &'a [u8],
    pattern: &'a [u8],
    pub captures: Vec<Capture>,
}

impl<'a> Matcher<'a> {
    pub fn new(lua: Lua, text: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { lua, text, pattern: until_nul(pattern), captures: Vec::new() }
    }

    /// Takes a leading `^` off the pattern, and says whether there was one.
    pub fn take_anchor(&mut self) -> bool {
        self.pattern.strip_prefix(b"^").map(|rest| self.pattern = rest).is_some()
    }

    /// Where a match that starts at `start` ends.
    pub fn match_at(&mut self, start: usize) -> Outcome<Option<usize>> {
        self.captures.clear();
        self.rest(start, self.pattern, 0)
    }

    fn rest(&mut self, mut at: usize, mut pattern: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        if depth > MAX_NESTING {
            return Err(self.lua.fail("pattern too complex"));
        }
        loop {
            self.lua.spend(1)?;
            let (end, after) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', after @ ..] => return self.open(Capture::Position(at), at, after, depth),
                [b'(', after @ ..] => return self.open(Capture::Open(at), at, after, depth),
                [b')', after @ ..] => return self.close(at, after, depth),
                [b'%', b'b', open, close, after @ ..] => (self.balanced(at, *open, *close)?, after),
                [b'%', b'b', ..] => return Err(self.lua.fail("unbalanced pattern")),
                [b'%', b'f', set @ ..] => self.frontier(at, set)?,
                [b'%', digit @ b'0'..=b'9', after @ ..] => (self.repeat_of(at, *digit)?, after),
                _ => {
                    let (class, after) = self.split_class(pattern)?;
                    let matches = self.text.get(at).is_some_and(|&byte| is_in(class, byte));
                    match after {
                        [b'?', after @ ..] => match if matches { self.rest(at + 1, after, depth + 1)? } else { None } {
                            None => (Some(at), after),
                            found => return Ok(found),
                        },
                        [b'*', after @ ..] => return self.longest(at, 0, class, after, depth),
                        [b'+', after @ ..] => return self.longest(at, 1, class, after, depth),
                        [b'-', after @ ..] => return self.shortest(at, class, after, depth),
                        _ => (matches.then_some(at + 1), after),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    fn longest(
        &mut self,
        at: usize,
        least: usize,
        class: &[u8],
        after: &'a [u8],
        depth: usize,
    ) -> Outcome<Option<usize>> {
        let mut most = 0;
        while self.text.get(at + most).is_some_and(|&byte| is_in(class, byte)) {
            self.lua.spend(class.len())?;
            most += 1;
        }
        for count in (least..=most).rev() {
            if let Some(end) = self.rest(at + count, after, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        loop {
            match self.rest(at, after, depth + 1)? {
                None if self.text.get(at).is_some_and(|&byte| is_in(class, byte)) => at += 1,
                outcome => return Ok(outcome),
            }
        }
    }

    fn open(&mut self, capture: Capture, at: usize, after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(self.lua.fail("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, after, depth + 1)?;
        self.captures.pop_if(|_| end.is_none());
        Ok(end)
    }

    fn close(&mut self, at: usize, after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| self.lua.fail("invalid pattern capture"))?;
        self.captures[index] = Capture::Closed(start, at);
        let end = self.rest(at, after, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    fn balanced(&self, at: usize, open: u8, close: u8) -> Outcome<Option<usize>> {
        let Some(inside) = self.text[at..].strip_prefix(&[open]) else { return Ok(None) };
        let mut unclosed = 1;
        let len = inside.iter().position(|&byte| {
            unclosed += if byte == close { -1 } else { i64::from(byte == open) };
            unclosed == 0
        });
        self.lua.spend(len.unwrap_or(inside.len()))?;
        Ok(len.map(|len| at + len + 2))
    }

    fn frontier(&self, at: usize, pattern: &'a [u8]) -> Outcome<(Option<usize>, &'a [u8])> {
        if !pattern.starts_with(b"[") {
            return Err(self.lua.fail("missing '[' after '%f' in pattern"));
        }
        let (set, after) = self.split_class(pattern)?;
        let holds = |at: usize| is_in(set, self.text.get(at).copied().unwrap_or(0));
        Ok(((!holds(at.wrapping_sub(1)) && holds(at)).then_some(at), after))
    }

    fn repeat_of(&self, at: usize, digit: u8) -> Outcome<Option<usize>> {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(&Capture::Closed(start, end)) => {
                self.lua.spend((end - start) / 16)?;
                Ok(self.text[at..].starts_with(&self.text[start..end]).then_some(at + end - start))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(self.lua.fail("invalid capture index")),
        }
    }

    /// Splits off what stands for one byte: itself, `.`, a `%` class or a set.
    fn split_class(&self, pattern: &'a [u8]) -> Outcome<(&'a [u8], &'a [u8])> {
        let len = match pattern {
            [b'%'] => return Err(self.lua.fail("malformed pattern (ends with '%')")),
            [b'%', ..] => 2,
            [b'[', ..] => {
                // The first member may be `]`.
                let mut end = if pattern.starts_with(b"[^") { 2 } else { 1 };
                loop {
                    let member = pattern.get(end).ok_or_else(|| self.lua.fail("malformed pattern (missing ']')"))?;
                    end += if *member == b'%' { 2 } else { 1 };
                    if pattern.get(end) == Some(&b']') {
                        self.lua.spend(end)?;
                        break end + 1;
                    }
                }
            }
            _ => 1,
        };
        Ok(pattern.split_at(len))
    }
}

#[inline]
fn is_in(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_in_named(*letter, byte),
        [b'[', b'^', members @ .., b']'] => !is_in_set(members, byte),
        [b'[', members @ .., b']'] => is_in_set(members, byte),
        _ => class == [byte],
    }
}

fn is_in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let is_found;
        (is_found, members) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_in_named(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_found {
            return true;
        }
    }
}

fn is_in_named(letter: u8, byte: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_member == letter.is_ascii_lowercase()
}

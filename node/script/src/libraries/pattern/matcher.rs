//! Lua 5.1's pattern language, by backtracking.

use std::ops::Range;

use slotwise_proto::quoting::until_nul;
use smallvec::SmallVec;

use super::class::Class;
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
    pub captures: SmallVec<[Capture; 4]>,
}

impl<'a> Matcher<'a> {
    pub fn new(lua: Lua, text: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { lua, text, pattern: until_nul(pattern), captures: SmallVec::new() }
    }

    /// Takes a leading `^` off the pattern, and says whether there was one.
    pub fn take_anchor(&mut self) -> bool {
        self.pattern.strip_prefix(b"^").map(|rest| self.pattern = rest).is_some()
    }

    /// The first match that starts at `from` or, unless it is anchored, later.
    pub fn first_match(&mut self, from: usize, is_anchored: bool) -> Outcome<Option<Range<usize>>> {
        self.captures.clear();
        let last = if is_anchored { from } else { self.text.len() };
        if from > self.text.len() {
            return Ok(None);
        }
        self.seek(from, |place| (place < last).then_some(place + 1), self.pattern, 0)
    }

    /// Tries a pattern at one place and then at each `next`, and gives the first match.
    #[inline(always)]
    fn seek(
        &mut self,
        mut at: usize,
        next: impl Fn(usize) -> Option<usize>,
        pattern: &'a [u8],
        depth: usize,
    ) -> Outcome<Option<Range<usize>>> {
        // The first try is always made, since it finds the faults in the pattern that a skipped one would.
        let mut end = self.rest(at, pattern, depth)?;
        let lead = if end.is_none() { self.lead(pattern)? } else { None };
        while end.is_none()
            && let Some(place) = next(at)
        {
            at = place;
            match lead {
                Some(lead) if !self.has(at, lead) => self.lua.spend(lead.cost())?,
                _ => end = self.rest(at, pattern, depth)?,
            }
        }
        Ok(end.map(|end| at..end))
    }

    /// What the first byte of any match of this pattern must be, if that is plain to see.
    fn lead(&self, mut pattern: &'a [u8]) -> Outcome<Option<Class<'a>>> {
        while let [b'(' | b')', after @ ..] = pattern {
            pattern = after;
        }
        if matches!(pattern, [] | [b'$'] | [b'%', b'b' | b'f' | b'0'..=b'9', ..]) {
            return Ok(None);
        }
        let (class, after) = self.split_class(pattern)?;
        Ok((!matches!(after, [b'?' | b'*' | b'-', ..])).then_some(class))
    }

    #[inline]
    fn has(&self, at: usize, class: Class<'_>) -> bool {
        self.text.get(at).is_some_and(|&byte| class.holds(byte))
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
                    let matches = self.has(at, class);
                    match after {
                        [b'?', after @ ..] => match if matches { self.rest(at + 1, after, depth + 1)? } else { None } {
                            None => (Some(at), after),
                            found => return Ok(found),
                        },
                        [b'*', after @ ..] => return self.longest(at, class, after, depth),
                        [b'+', after @ ..] if matches => return self.longest(at + 1, class, after, depth),
                        [b'-', after @ ..] => return self.shortest(at, class, after, depth),
                        _ => (matches.then_some(at + 1), after),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    fn longest(&mut self, at: usize, class: Class<'a>, after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        let mut end = at;
        while self.has(end, class) {
            self.lua.spend(class.cost())?;
            end += 1;
        }
        Ok(self.seek(end, |place| (place > at).then(|| place - 1), after, depth + 1)?.map(|found| found.end))
    }

    fn shortest(&mut self, at: usize, class: Class<'a>, after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        let (lua, text) = (self.lua, self.text);
        let next = move |place: usize| {
            lua.charge(class.cost());
            text.get(place).is_some_and(|&byte| class.holds(byte)).then_some(place + 1)
        };
        Ok(self.seek(at, next, after, depth + 1)?.map(|found| found.end))
    }

    fn open(&mut self, capture: Capture, at: usize, after: &'a [u8], depth: usize) -> Outcome<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(self.lua.fail("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, after, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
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
        let holds = |at: usize| set.holds(self.text.get(at).copied().unwrap_or(0));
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
    #[inline(always)]
    fn split_class(&self, pattern: &'a [u8]) -> Outcome<(Class<'a>, &'a [u8])> {
        Ok(match pattern {
            [] | [b'%'] => return Err(self.lua.fail("malformed pattern (ends with '%')")),
            [b'%', letter, after @ ..] => (Class::named(*letter), after),
            [b'.', after @ ..] => (Class::ANY, after),
            [b'[', ..] => {
                // The first member may be `]`.
                let start = if pattern.starts_with(b"[^") { 2 } else { 1 };
                let mut end = start;
                loop {
                    let member = pattern.get(end).ok_or_else(|| self.lua.fail("malformed pattern (missing ']')"))?;
                    end += if *member == b'%' { 2 } else { 1 };
                    if pattern.get(end) == Some(&b']') {
                        self.lua.spend(end)?;
                        break (
                            Class::Set { members: &pattern[start..end], is_negated: start == 2 },
                            &pattern[end + 1..],
                        );
                    }
                }
            }
            [byte, after @ ..] => (Class::Byte(*byte), after),
        })
    }
}

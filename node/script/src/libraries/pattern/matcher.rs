//! Lua 5.1's pattern language, by backtracking.

use std::ops::Range;

use slotwise_proto::quoting::until_nul;
use smallvec::SmallVec;

use super::class::Class;
use crate::lua::{Lua, Outcome};

const MAX_CAPTURES: usize = 32;
/// Each repetition in a pattern takes a level.
const MAX_NESTING: u16 = 1000;

#[derive(Clone, Copy)]
pub enum Capture {
    Text(usize, usize),
    Position(usize),
}

/// How far an attempt has come. It is passed by value, so backtracking has nothing to undo.
#[derive(Clone, Copy, Default)]
struct Trail {
    depth: u16,
    /// How many of the matcher's captures belong to this attempt.
    captures: u16,
    /// A bit for each of them that is still open.
    open: u32,
}

impl Trail {
    fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    fn is_closed(self, index: usize) -> bool {
        index < self.captures.into() && self.open >> index & 1 == 0
    }
}

pub struct Matcher<'a> {
    lua: Lua,
    pub text: &'a [u8],
    pattern: &'a [u8],
    captures: SmallVec<[Capture; 4]>,
    /// That of the last match.
    found: Trail,
}

impl<'a> Matcher<'a> {
    #[inline]
    pub fn new(lua: Lua, text: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { lua, text, pattern: until_nul(pattern), captures: SmallVec::new(), found: Trail::default() }
    }

    pub fn capture_count(&self) -> usize {
        self.found.captures.into()
    }

    /// `None` if the match has no such capture, or left it open.
    #[inline]
    pub fn capture(&self, index: usize) -> Option<Capture> {
        self.found.is_closed(index).then(|| self.captures[index])
    }

    /// Takes a leading `^` off the pattern, and says whether there was one.
    pub fn take_anchor(&mut self) -> bool {
        self.pattern.strip_prefix(b"^").map(|rest| self.pattern = rest).is_some()
    }

    /// The first match that starts at `from` or, unless it is anchored, later.
    pub fn first_match(&mut self, from: usize, is_anchored: bool) -> Outcome<Option<Range<usize>>> {
        let last = if is_anchored { from } else { self.text.len() };
        if from > self.text.len() {
            return Ok(None);
        }
        self.seek(from, |place| (place < last).then_some(place + 1), self.pattern, Trail::default())
    }

    /// Tries a pattern at one place and then at each `next`, and gives the first match.
    #[inline(always)]
    fn seek(
        &mut self,
        mut at: usize,
        next: impl Fn(usize) -> Option<usize>,
        pattern: &'a [u8],
        trail: Trail,
    ) -> Outcome<Option<Range<usize>>> {
        // The first try is always made, since it finds the faults in the pattern that a skipped one would.
        let mut end = self.rest(at, pattern, trail)?;
        let lead = if end.is_none() { self.lead(pattern)? } else { None };
        while end.is_none()
            && let Some(place) = next(at)
        {
            at = place;
            match lead {
                Some(lead) if !self.has(at, lead) => self.lua.spend(lead.cost())?,
                _ => end = self.rest(at, pattern, trail)?,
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

    fn rest(&mut self, mut at: usize, mut pattern: &'a [u8], mut trail: Trail) -> Outcome<Option<usize>> {
        if trail.depth > MAX_NESTING {
            return Err(self.lua.fail("pattern too complex"));
        }
        loop {
            self.lua.spend(1)?;
            let (end, after) = match pattern {
                [] => {
                    self.found = trail;
                    return Ok(Some(at));
                }
                [b'$'] => ((at == self.text.len()).then_some(at), &[][..]),
                [b'(', b')', after @ ..] => (self.open(Capture::Position(at), &mut trail).map(|()| Some(at))?, after),
                [b'(', after @ ..] => (self.open(Capture::Text(at, at), &mut trail).map(|()| Some(at))?, after),
                [b')', after @ ..] => (self.close(at, &mut trail).map(|()| Some(at))?, after),
                [b'%', b'b', open, close, after @ ..] => (self.balanced(at, *open, *close)?, after),
                [b'%', b'b', ..] => return Err(self.lua.fail("unbalanced pattern")),
                [b'%', b'f', set @ ..] => self.frontier(at, set)?,
                [b'%', digit @ b'0'..=b'9', after @ ..] => (self.repeat_of(at, *digit, trail)?, after),
                _ => {
                    let (class, after) = self.split_class(pattern)?;
                    let matches = self.has(at, class);
                    match after {
                        [b'?', after @ ..] => {
                            match if matches { self.rest(at + 1, after, trail.deeper())? } else { None } {
                                None => (Some(at), after),
                                found => return Ok(found),
                            }
                        }
                        [b'*', after @ ..] => return self.longest(at, class, after, trail),
                        [b'+', after @ ..] if matches => return self.longest(at + 1, class, after, trail),
                        [b'-', after @ ..] => return self.shortest(at, class, after, trail),
                        _ => (matches.then_some(at + 1), after),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    fn longest(&mut self, at: usize, class: Class<'a>, after: &'a [u8], trail: Trail) -> Outcome<Option<usize>> {
        const BYTES_PER_SPEND: usize = 64;
        let mut end = at;
        for block in self.text[at..].chunks(BYTES_PER_SPEND) {
            let len = class.run_len(block);
            self.lua.spend(len * class.cost())?;
            end += len;
            if len < block.len() {
                break;
            }
        }
        Ok(self.seek(end, |place| (place > at).then(|| place - 1), after, trail.deeper())?.map(|found| found.end))
    }

    fn shortest(&mut self, at: usize, class: Class<'a>, after: &'a [u8], trail: Trail) -> Outcome<Option<usize>> {
        let (lua, text) = (self.lua, self.text);
        let next = move |place: usize| {
            lua.charge(class.cost());
            text.get(place).is_some_and(|&byte| class.holds(byte)).then_some(place + 1)
        };
        Ok(self.seek(at, next, after, trail.deeper())?.map(|found| found.end))
    }

    #[inline]
    fn open(&mut self, capture: Capture, trail: &mut Trail) -> Outcome {
        match self.captures.get_mut(usize::from(trail.captures)) {
            Some(abandoned) => *abandoned = capture,
            None if usize::from(trail.captures) == MAX_CAPTURES => return Err(self.lua.fail("too many captures")),
            None => self.captures.push(capture),
        }
        trail.open |= u32::from(matches!(capture, Capture::Text(..))) << trail.captures;
        trail.captures += 1;
        Ok(())
    }

    #[inline]
    fn close(&mut self, at: usize, trail: &mut Trail) -> Outcome {
        let innermost = trail.open.checked_ilog2().ok_or_else(|| self.lua.fail("invalid pattern capture"))?;
        trail.open ^= 1 << innermost;
        if let Capture::Text(_, end) = &mut self.captures[innermost as usize] {
            *end = at;
        }
        Ok(())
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

    fn repeat_of(&self, at: usize, digit: u8, trail: Trail) -> Outcome<Option<usize>> {
        let index = usize::from(digit.wrapping_sub(b'1'));
        match self.captures.get(index).filter(|_| trail.is_closed(index)) {
            Some(&Capture::Text(start, end)) => {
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
            [b'[', b'^', other, b']', after @ ..] if *other != b'%' => (Class::AllBut(*other), after),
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

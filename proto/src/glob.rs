//! Redis's glob patterns, on bytes.
//!
//! `*` matches any run of bytes, `?` one byte, `[a-c]` one of a class and `[^a-c]` one outside it, and `\` takes the
//! next byte literally. No pattern is malformed: a class that is never closed ends with the pattern.
//! The work could be the product of the two lengths, so it is rationed.

use std::cell::Cell;

/// As in Redis, a pattern with more runs of stars than this before its end matches nothing.
const MOST_STARS: usize = 1000;

/// A pattern may take this many steps for each byte of text, and for one use this many more.
const STEPS_PER_BYTE: isize = 64;
const SPARE_STEPS: isize = 10_000_000;

/// A pattern that is tried on many texts, with one ration of work for them all.
pub struct Matcher<'a> {
    pattern: &'a [u8],
    /// How many bytes at its start stand for themselves.
    plain_len: usize,
    steps_left: Cell<isize>,
}

impl<'a> Matcher<'a> {
    pub fn new(pattern: &'a [u8]) -> Self {
        let plain_len = pattern.iter().take_while(|&&byte| is_plain(byte)).count();
        Self { plain_len, ..Self::for_one_text(pattern) }
    }

    fn for_one_text(pattern: &'a [u8]) -> Self {
        Self { pattern, plain_len: 0, steps_left: SPARE_STEPS.into() }
    }

    /// Once the ration is spent, nothing matches.
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        self.matches_folded(text, |byte| byte)
    }

    pub fn has_given_up(&self) -> bool {
        self.steps_left.get() < 0
    }

    #[inline]
    fn matches_folded(&self, text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
        // In Redis a run of stars matches an empty text only where the caller treats a lone `*` as "everything".
        if text.is_empty() {
            return matches!(self.pattern, b"" | b"*");
        }
        let (start, pattern) = self.pattern.split_at(self.plain_len);
        let Some(rest) = text.strip_prefix(start).filter(|_| !self.has_given_up()) else { return false };
        let mut steps_left = self.steps_left.get() + STEPS_PER_BYTE * text.len() as isize;
        let is_match = search(pattern, rest, fold, &mut steps_left);
        self.steps_left.set(steps_left);
        is_match
    }
}

/// Whether `pattern` matches the whole of `text`, and that can be found within the ration.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    Matcher::for_one_text(pattern).matches(text)
}

/// As [`matches`], with ASCII letters of either case being equal.
pub fn matches_ignore_case(pattern: &[u8], text: &[u8]) -> bool {
    Matcher::for_one_text(pattern).matches_folded(text, |byte| byte.to_ascii_lowercase())
}

#[inline]
fn is_plain(byte: u8) -> bool {
    !matches!(byte, b'*' | b'?' | b'[' | b'\\')
}

fn search(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy, steps_left: &mut isize) -> bool {
    // Only the latest star need ever take more: whatever an earlier one could take, this one can too.
    let (mut after_star, mut stars) = (None, 0);
    while let [byte, rest_of_text @ ..] = text {
        *steps_left -= 1;
        if *steps_left < 0 {
            return false;
        }
        if let [b'*', rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            stars += usize::from(rest[0] != b'*');
            if stars > MOST_STARS {
                return false;
            }
            pattern = rest;
            after_star = Some((pattern, text));
        } else if let Some(rest) = match_one(pattern, *byte, fold, steps_left) {
            (pattern, text) = (rest, rest_of_text);
        } else if let Some((star_pattern, [_, star_text @ ..])) = after_star {
            (pattern, text) = (star_pattern, star_text);
            if let Some(&next) = pattern.first().filter(|&&next| is_plain(next)) {
                text = &text[text.iter().take_while(|&&byte| fold(byte) != fold(next)).count()..];
            }
            after_star = Some((pattern, text));
        } else {
            return false;
        }
    }
    let stars = pattern.iter().take_while(|&&byte| byte == b'*').count();
    *steps_left -= stars as isize;
    stars == pattern.len()
}

/// The rest of the pattern, if its first element matches `byte`.
fn match_one<'a>(pattern: &'a [u8], byte: u8, fold: impl Fn(u8) -> u8, steps_left: &mut isize) -> Option<&'a [u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (inside, rest) = match_class(class, byte, fold);
            (!inside, rest)
        }
        [b'[', class @ ..] => match_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    *steps_left -= (pattern.len() - rest.len() - 1) as isize;
    matched.then_some(rest)
}

/// Whether the class holds `byte`, and the pattern after the class.
fn match_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut inside = false;
    loop {
        let (holds, rest) = match class {
            [b'\\', literal, rest @ ..] => (*literal == byte, rest),
            [] => return (inside, class),
            [b']', rest @ ..] => return (inside, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis orders the bytes of a range as signed.
                let [from, to, byte] = [*from, *to, byte].map(|byte| fold(byte).cast_signed());
                ((from.min(to)..=from.max(to)).contains(&byte), rest)
            }
            [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
        };
        inside |= holds;
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_redis_rules() {
        for (pattern, matching, others) in [
            ("*", &["", "a"][..], &[][..]),
            ("", &[""], &["a"]),
            ("**", &["a"], &[""]),
            ("h?llo", &["hello"], &["hllo", "Hello"]),
            ("a*b*c", &["abc", "abbcbc"], &["abcb", "ac"]),
            ("a**", &["a", "ab"], &["b"]),
            ("[a-c]", &["b"], &["d", "-", "ab"]),
            ("[c-a]", &["b"], &["d"]),
            ("[^ab]x", &["cx"], &["ax", "x"]),
            ("[]a", &[], &["a", "]a"]),
            ("[ab", &["a"], &["[ab"]),
            ("[a-]", &["]", "_", "a"], &["-"]),
            (r"[\]]", &["]"], &["\\"]),
            (r"\*", &["*"], &["a"]),
            (r"a\", &[r"a\"], &["a"]),
        ] {
            for text in matching {
                assert!(matches(pattern.as_bytes(), text.as_bytes()), "{pattern} should match {text}");
            }
            for text in others {
                assert!(!matches(pattern.as_bytes(), text.as_bytes()), "{pattern} should not match {text}");
            }
        }
    }

    #[test]
    fn agrees_with_trying_every_split() {
        fn expected(pattern: &[u8], text: &[u8]) -> bool {
            match pattern {
                [] => text.is_empty(),
                [b'*', rest @ ..] => (0..=text.len()).any(|taken| expected(rest, &text[taken..])),
                [first, rest @ ..] => {
                    text.split_first().is_some_and(|(byte, text)| [b'?', *byte].contains(first) && expected(rest, text))
                }
            }
        }
        let words = |letters: &'static [u8]| {
            let word = move |len, code: usize| {
                (0..len).map(|at| letters[code / letters.len().pow(at) % letters.len()]).collect()
            };
            (1..=5).flat_map(move |len| (0..letters.len().pow(len)).map(move |code| -> Vec<u8> { word(len, code) }))
        };
        for pattern in words(b"ab*?") {
            for text in words(b"ab") {
                let outcomes = [matches(&pattern, &text), Matcher::new(&pattern).matches(&text)];
                assert_eq!(outcomes, [expected(&pattern, &text); 2], "{pattern:?} on {text:?}");
            }
        }
    }

    #[test]
    fn can_ignore_case() {
        assert!(matches_ignore_case(b"MAX[A-C]*s", b"maxclientS"));
        assert!(!matches_ignore_case(b"MAX[A-C]*", b"maxmemory"));
    }

    #[test]
    fn many_stars_do_not_backtrack_exponentially() {
        let pattern = "a*".repeat(500) + "b";
        assert!(!matches(pattern.as_bytes(), &[b'a'; 5000]));
    }

    #[test]
    fn gives_up_where_redis_does() {
        let is_match = |unit: &str, count| matches(unit.repeat(count).as_bytes(), &[b'a'; 5000]);
        assert!(is_match("**?", 1000) && is_match("?*", 1001));
        assert!(!is_match("*?", 1001) && !is_match("?*", 1002));
    }
}

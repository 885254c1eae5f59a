//! Finds where replies end without decoding them, and looks inside the few that must be merged.

use slotwise_proto::number::parse_i64;

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// A place within a reply that has not fully arrived.
pub struct Framer {
    /// Where the next element starts, which may be beyond what has arrived.
    at: usize,
    missing: usize,
}

impl Default for Framer {
    fn default() -> Self {
        Self { at: 0, missing: 1 }
    }
}

impl Framer {
    /// The length of the reply at the front of `input`, once it is whole. Until then, each call must start at the same
    /// reply.
    #[inline]
    pub fn next(&mut self, input: &[u8]) -> Result<Option<usize>, Malformed> {
        let Self { mut at, mut missing } = *self;
        while missing > 0
            && let Some((len, members)) = element(input.get(at..).unwrap_or_default())?
        {
            (at, missing) = (at + len, (missing - 1).saturating_add(members));
        }
        let is_whole = missing == 0 && at <= input.len();
        *self = if is_whole { Self::default() } else { Self { at, missing } };
        Ok(is_whole.then_some(at))
    }

    /// The least that the reply's length can be.
    pub fn known_len(&self) -> usize {
        self.at
    }

    /// Forgets as much as it can of the `arrived` bytes, and says how many. The next call starts after those.
    pub fn forget(&mut self, arrived: usize) -> usize {
        let count = self.at.min(arrived);
        self.at -= count;
        count
    }
}

/// The length of a scalar or of an aggregate's header, and how many elements belong to it, once its first line is whole.
#[inline(always)]
fn element(input: &[u8]) -> Result<Option<(usize, usize)>, Malformed> {
    let digit = |byte: u8| usize::from(byte - b'0');
    // Long replies are mostly short strings.
    match *input {
        [b'$', ones @ b'0'..=b'9', b'\r', b'\n', ..] => return Ok(Some((digit(ones) + 6, 0))),
        [b'$', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            return Ok(Some((10 * digit(tens) + digit(ones) + 7, 0)));
        }
        _ => {}
    }
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let [kind, text @ .., b'\r'] = &input[..end] else { return Err(Malformed) };
    let count = || parse_i64(text).and_then(|count| u32::try_from(count).ok()).map(|it| it as usize).ok_or(Malformed);
    let (len, members) = match kind {
        b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => (end + 1, 0),
        b'$' | b'*' if text == b"-1" => (end + 1, 0),
        b'$' | b'=' | b'!' => (end + 3 + count()?, 0),
        b'*' | b'~' | b'>' => (end + 1, count()?),
        b'%' => (end + 1, 2 * count()?),
        // Attributes come before the reply that they describe.
        b'|' => (end + 1, 2 * count()? + 1),
        _ => return Err(Malformed),
    };
    Ok(Some((len, members)))
}

/// How many members a whole aggregate has, and their bytes. A scalar has none.
#[inline]
pub fn body(frame: &[u8]) -> (usize, &[u8]) {
    element(frame).ok().flatten().and_then(|(len, members)| Some((members, frame.get(len..)?))).unwrap_or_default()
}

/// The whole replies that `bytes` holds end to end.
pub fn sequence(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || bytes.split_off(..Framer::default().next(bytes).ok()??))
}

pub fn members(frame: &[u8]) -> impl Iterator<Item = &[u8]> {
    sequence(body(frame).1)
}

pub fn member(frame: &[u8], index: usize) -> &[u8] {
    members(frame).nth(index).unwrap_or_default()
}

/// The text of a scalar.
pub fn text(frame: &[u8]) -> &[u8] {
    let after_line = || frame.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let start = match frame.first() {
        Some(b'$') => after_line(),
        Some(b'=') => after_line() + "txt:".len(),
        _ => 1,
    };
    frame.get(start..frame.len().saturating_sub(2)).unwrap_or_default()
}

pub fn integer(frame: &[u8]) -> i64 {
    parse_i64(text(frame)).unwrap_or_default()
}

pub fn is_null(frame: &[u8]) -> bool {
    matches!(frame, b"_\r\n" | b"$-1\r\n" | b"*-1\r\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reply() -> impl Strategy<Value = String> {
        let scalar = prop_oneof![
            "(\\+OK|-ERR x|:-12|_|,1\\.5|#t|\\$-1|\\*-1)\r\n",
            "[a\r\n$*]{0,12}".prop_map(|text| format!("${}\r\n{text}\r\n", text.len())),
        ];
        scalar.prop_recursive(3, 20, 4, |inner| {
            (prop::collection::vec(inner, 0..4), any::<bool>()).prop_map(|(members, is_map)| match is_map {
                true => format!("%{}\r\n{}", members.len(), members.concat().repeat(2)),
                false => format!("*{}\r\n{}", members.len(), members.concat()),
            })
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_reply_ends_with_its_last_byte(first in reply(), second in reply()) {
            let (input, mut framer) = (format!("{first}{second}").into_bytes(), Framer::default());
            for len in 0..first.len() {
                prop_assert_eq!(framer.next(&input[..len]), Ok(None));
            }
            prop_assert_eq!(framer.next(&input), Ok(Some(first.len())));
            prop_assert_eq!(framer.next(second.as_bytes()), Ok(Some(second.len())));
        }

        #[test]
        fn a_reply_that_is_forgotten_as_it_comes_ends_at_the_same_byte(reply in reply()) {
            let (mut framer, mut start) = (Framer::default(), 0);
            for end in 0..reply.len() {
                prop_assert_eq!(framer.next(&reply.as_bytes()[start..end]), Ok(None));
                start += framer.forget(end - start);
            }
            prop_assert_eq!(framer.next(&reply.as_bytes()[start..]), Ok(Some(reply.len() - start)));
        }

        #[test]
        fn garbage_is_never_read_past_its_end(input in "([*$%=|][-0-9]{0,11}\r\n|[a\r\n+]){0,8}") {
            let input = input.as_bytes();
            prop_assert!(sequence(input).map(|frame| text(frame).len()).sum::<usize>() <= input.len());
        }
    }
}

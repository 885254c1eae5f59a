//! The quoting of redis-cli, which inline requests and redis.conf share.

/// A word as far as C would read it, which is how much of it Redis quotes or parses in some places.
pub fn until_nul(word: &[u8]) -> &[u8] {
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

/// Splits a line into words. `None` means an unclosed quote, or text straight after a closing one.
pub fn split(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    loop {
        line = &line[line.iter().take_while(|&&byte| is_space(byte)).count()..];
        if line.is_empty() {
            return Some(words);
        }
        let bare = line.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut word = line[..bare].to_vec();
        line = &line[bare..];
        if let [quote @ (b'"' | b'\''), rest @ ..] = line {
            line = unquote(*quote, rest, &mut word)?;
            if line.first().is_some_and(|&byte| !is_space(byte)) {
                return None;
            }
        }
        words.push(word);
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Appends the text before the closing `quote` to `word`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, length) = match (quote, text) {
            (b'"', &[b'\\', b'x', high, low, ..]) if let (Some(high), Some(low)) = (hex(high), hex(low)) => {
                (high << 4 | low, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', [b'\\', b'b', ..]) => (8, 2),
            (b'"', [b'\\', b'a', ..]) => (7, 2),
            (b'"', &[b'\\', escaped, ..]) => (escaped, 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (_, &[byte, ..]) => (byte, 1),
            (_, []) => return None,
        };
        word.push(byte);
        text = &text[length..];
    }
}

/// Appends a word in double quotes, as printable ASCII that [`split`] reads back.
pub fn push_quoted(line: &mut Vec<u8>, word: &[u8]) {
    line.push(b'"');
    for &byte in word {
        match byte {
            b'\'' => line.push(byte),
            7 => line.extend(b"\\a"),
            8 => line.extend(b"\\b"),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_and_escapes() {
        let words = split(br#"  set a"b c" "\x41\n\q" 'it\'s\n' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ab c", b"A\nq", br"it's\n", b""]);
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [&br#"a "b"#[..], br#""a"b"#, b"'a", br#""a\"#] {
            assert_eq!(split(line), None);
        }
    }
}

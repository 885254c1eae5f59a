//! The command that a request names.

use super::{Id, Spec, lookup};
use crate::resp::Args;

/// The command or subcommand of a request, if there is one and it takes that many arguments.
#[inline(always)]
pub fn resolve(words: Args<'_>) -> Option<&'static Spec> {
    find(words).filter(|spec| spec.accepts(words.len()) && !matches!(spec.id, Id::Container))
}

#[inline(always)]
pub fn find(words: Args<'_>) -> Option<&'static Spec> {
    let spec = lookup(words.at(0))?;
    if spec.subcommands.is_empty() || words.len() == 1 { Some(spec) } else { spec.subcommand(words.at(1)) }
}

/// Whether it is a line of HTTP. A web page can make a browser send commands in the body of a request.
pub fn is_http(words: Args<'_>) -> bool {
    [&b"POST"[..], b"Host:"].iter().any(|word| word.eq_ignore_ascii_case(words.at(0)))
}

const QUOTED: usize = 128;

fn clip(word: &[u8], most: usize) -> Vec<u8> {
    word.iter().copied().take_while(|&byte| byte != 0).take(most).collect()
}

/// The error line for a request that [`resolve`] makes nothing of.
pub fn why_malformed(words: Args<'_>) -> Vec<u8> {
    if let Some(spec) = find(words) {
        return format!("ERR wrong number of arguments for '{}' command", spec.name).into();
    }
    if let Some(container) = lookup(words.at(0)) {
        let advice = format!("'. Try {} HELP.", container.name.to_uppercase());
        return [b"ERR unknown subcommand '", &clip(words.at(1), QUOTED)[..], advice.as_bytes()].concat();
    }
    why_unknown(words)
}

/// The error line for a request that names no command.
pub fn why_unknown(words: Args<'_>) -> Vec<u8> {
    let mut quoted = Vec::new();
    for word in words.from(1) {
        let Some(room @ 1..) = QUOTED.checked_sub(quoted.len()) else { break };
        quoted.extend([&b"'"[..], &clip(word, room), b"' "].concat());
    }
    let lead: &[u8] = if quoted.is_empty() { b"'" } else { b"', with args beginning with: " };
    [b"ERR unknown command '", &clip(words.at(0), QUOTED)[..], lead, &quoted].concat()
}

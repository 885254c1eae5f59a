//! The records of the append-only log.
//!
//! A log file is what Redis's is: commands in RESP, and annotation lines that start with `#`, which Redis and Valkey
//! skip. Ours put a checksum and a journal offset before each batch of commands. `docs/formats.md` has the layout.

use std::io::Write;

use xxhash_rust::xxh3::xxh3_64;

/// Every annotation of ours starts with this and the format's version.
const PREFIX: &str = "#SW";
const VERSION: u32 = 1;
/// Redis reads no longer line.
const MAX_LINE: usize = 1023;

/// Names a journal. Two nodes with the same id have the same bytes at the same offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    pub id: String,
    /// The journal that this one continues, and the offset up to which they are the same.
    pub parent: Option<(String, u64)>,
}

impl History {
    /// An id is forty hexadecimal digits.
    pub fn parse_id(text: &[u8]) -> Option<String> {
        String::from_utf8(text.to_vec()).ok().filter(|_| text.len() == 40 && text.iter().all(u8::is_ascii_hexdigit))
    }
}

/// A place in a journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub history: History,
    pub offset: u64,
    /// The database that the journal has selected there.
    pub db: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// Whole commands and transactions, and the journal's offset after them.
    Batch { commands: &'a [u8], offset: u64 },
    /// The journal's history from this offset on.
    History { history: History, offset: u64 },
    /// One of Redis's own annotations.
    Timestamp,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("an annotation line is damaged")]
    Annotation,
    #[error("a batch of commands does not match its checksum")]
    Checksum,
    #[error("the log has format version {0}, which a later Slotwise wrote")]
    Version(u32),
}

/// Appends the line that goes before `commands`, after which the journal stands at `offset`.
pub fn write_batch_header(out: &mut Vec<u8>, commands: &[u8], offset: u64) {
    write_line(out, format_args!("B {:x} {offset:x} {:x}", commands.len(), xxh3_64(commands)));
}

pub fn write_history(out: &mut Vec<u8>, history: &History, offset: u64) {
    match &history.parent {
        Some((parent, end)) => write_line(out, format_args!("H {} {offset:x} {parent} {end:x}", history.id)),
        None => write_line(out, format_args!("H {} {offset:x}", history.id)),
    }
}

/// A line checks itself, so that a damaged length is not taken for a file that ends early.
fn write_line(out: &mut Vec<u8>, fields: std::fmt::Arguments<'_>) {
    let start = out.len();
    _ = write!(out, "{PREFIX}{VERSION} {fields}");
    let check = xxh3_64(&out[start..]) as u32;
    _ = write!(out, " {check:x}\r\n");
}

/// Reads the record at the front of `input`, which starts with `#`, and gives its length. `None` if it is not whole.
pub fn read_record(input: &[u8]) -> Result<Option<(Record<'_>, usize)>, Damage> {
    let Some(end) = input.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
        return if input.len() < MAX_LINE { Ok(None) } else { Err(Damage::Annotation) };
    };
    let (line, rest) = input.split_at(end + 1);
    if line.starts_with(b"#TS:") {
        return Ok(Some((Record::Timestamp, line.len())));
    }
    let hex = |text: &str| u64::from_str_radix(text, 16).map_err(|_| Damage::Annotation);
    let id = |text: &str| History::parse_id(text.as_bytes()).ok_or(Damage::Annotation);
    let (offset, history) = match checked_fields(line)?[..] {
        ["B", len, offset, checksum] => {
            let Some(commands) = rest.get(..hex(len)? as usize) else { return Ok(None) };
            if xxh3_64(commands) != hex(checksum)? {
                return Err(Damage::Checksum);
            }
            return Ok(Some((Record::Batch { commands, offset: hex(offset)? }, line.len() + commands.len())));
        }
        ["H", own, offset] => (offset, History { id: id(own)?, parent: None }),
        ["H", own, offset, parent, end] => (offset, History { id: id(own)?, parent: Some((id(parent)?, hex(end)?)) }),
        _ => return Err(Damage::Annotation),
    };
    Ok(Some((Record::History { history, offset: hex(offset)? }, line.len())))
}

fn checked_fields(line: &[u8]) -> Result<Vec<&str>, Damage> {
    let parts = || {
        let (text, check) = str::from_utf8(line).ok()?.strip_suffix("\r\n")?.rsplit_once(' ')?;
        let (version, fields) = text.strip_prefix(PREFIX)?.split_once(' ')?;
        (u32::from_str_radix(check, 16).ok()? == xxh3_64(text.as_bytes()) as u32)
            .then_some((version.parse().ok()?, fields))
    };
    match parts().ok_or(Damage::Annotation)? {
        (VERSION, fields) => Ok(fields.split(' ').collect()),
        (version, _) => Err(Damage::Version(version)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMANDS: &[u8] = b"*1\r\n$4\r\nPING\r\n";

    fn samples() -> [(Vec<u8>, Record<'static>); 2] {
        let (mut batch, mut line) = (Vec::new(), Vec::new());
        let history = History { id: "1".repeat(40), parent: Some(("2".repeat(40), 7)) };
        write_batch_header(&mut batch, COMMANDS, 99);
        batch.extend(COMMANDS);
        write_history(&mut line, &history, 99);
        [(batch, Record::Batch { commands: COMMANDS, offset: 99 }), (line, Record::History { history, offset: 99 })]
    }

    #[test]
    fn records_read_back_and_any_cut_is_incomplete() {
        for (bytes, record) in samples() {
            assert_eq!(read_record(&bytes), Ok(Some((record, bytes.len()))));
            assert!((1..bytes.len()).all(|len| read_record(&bytes[..len]) == Ok(None)));
        }
    }

    #[test]
    fn no_changed_byte_passes_for_a_cut_or_for_other_data() {
        for (bytes, record) in samples() {
            for (at, byte) in (0..bytes.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut changed = [&bytes[..], COMMANDS].concat();
                changed[at] = byte;
                assert!(read_record(&changed).map_or(true, |read| read.is_some_and(|(read, _)| read == record)));
            }
        }
    }
}

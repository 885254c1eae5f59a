//! Secrets that are kept in files.

use std::io;
use std::path::Path;

/// A file's content, without the byte order mark and the last line end or blank lines that an editor adds.
pub fn read_secret(path: &Path) -> io::Result<Vec<u8>> {
    let text = std::fs::read(path)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let secret = text.trim_ascii_end();
    let problem = match text.get(secret.len()) {
        _ if secret.is_empty() => "it is empty",
        _ if text.starts_with(b"\xff\xfe") && text.ends_with(b"\0") => "it is UTF-16; save it as UTF-8 text",
        Some(b' ' | b'\t') => "it ends in white space, which may or may not be part of the secret; remove that",
        _ => return Ok(secret.into()),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, problem))
}

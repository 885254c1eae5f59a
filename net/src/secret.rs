//! Secrets that are kept in files.

use std::io;
use std::path::Path;

/// A file's content, without the byte order mark and the line ends that an editor adds.
pub fn read_secret(path: &Path) -> io::Result<Vec<u8>> {
    let text = std::fs::read(path)?;
    let mut secret = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec();
    while secret.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {}
    if secret.is_empty() { Err(io::Error::new(io::ErrorKind::InvalidData, "it is empty")) } else { Ok(secret) }
}

//! The Redis wire protocol: requests in, replies out, and the client's side of both.

mod args;
mod client;
mod parser;
mod reply;

pub use args::{Args, OwnedArgs, encode_request};
pub use client::{Connection, Value};
pub use parser::{Batch, Parser, ProtocolError, RequestLimits};
pub use reply::{Protocol, Reply};

/// For each short length: a byte for the type, its digits and CRLF. The last byte is the length of that line.
static HEADERS: [[u8; 8]; 1000] = {
    let (mut lines, mut len) = ([[0; 8]; 1000], 0);
    while len < lines.len() {
        let [hundreds, tens, ones] = [b'0' + (len / 100) as u8, b'0' + (len / 10 % 10) as u8, b'0' + (len % 10) as u8];
        lines[len] = match len {
            0..10 => [0, ones, b'\r', b'\n', 0, 0, 0, 4],
            10..100 => [0, tens, ones, b'\r', b'\n', 0, 0, 5],
            _ => [0, hundreds, tens, ones, b'\r', b'\n', 0, 6],
        };
        len += 1;
    }
    lines
};

/// A line that is padded to eight bytes, which one move copies, and its true length.
#[inline(always)]
fn short_header(kind: u8, len: usize) -> Option<([u8; 8], usize)> {
    let line = u64::from_le_bytes(*HEADERS.get(len)?);
    Some(((line | u64::from(kind)).to_le_bytes(), (line >> 56) as usize % 8))
}

/// Appends a type byte, a length and CRLF.
#[inline(always)]
fn push_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    let Some((line, line_len)) = short_header(kind, len) else { return push_long_header(out, kind, len) };
    let end = out.len() + line_len;
    out.extend_from_slice(&line);
    out.truncate(end);
}

#[inline(never)]
fn push_long_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    push_line(out, kind, itoa::Buffer::new().format(len).as_bytes());
}

#[inline]
fn push_line(out: &mut Vec<u8>, kind: u8, text: &[u8]) {
    out.push(kind);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

#[inline(always)]
fn push_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    // One reservation, so that the closing CRLF does not double a buffer that a large value just filled.
    let (most, start) = (bytes.len() + 24, out.len());
    out.reserve(most);
    let Some((line, line_len)) = short_header(b'$', bytes.len()) else { return push_long_bulk(out, bytes) };
    let room = &mut out.spare_capacity_mut()[..most];
    room[..8].write_copy_of_slice(&line);
    room[line_len..][..bytes.len()].write_copy_of_slice(bytes);
    room[line_len + bytes.len()..][..2].write_copy_of_slice(b"\r\n");
    #[allow(unsafe_code)]
    // SAFETY: the three writes have filled that many bytes of the spare capacity, with no gap.
    unsafe {
        out.set_len(start + line_len + bytes.len() + 2);
    }
}

#[inline(never)]
fn push_long_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    push_long_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    #[test]
    fn bulks_of_every_length_are_framed() {
        let (mut out, mut expected) = (Vec::new(), String::new());
        for len in 0..1100 {
            super::push_header(&mut out, b'*', len);
            super::push_bulk(&mut out, &vec![b'x'; len]);
            expected += &format!("*{len}\r\n${len}\r\n{}\r\n", "x".repeat(len));
        }
        assert!(out == expected.as_bytes());
    }
}

//! The Redis wire protocol: requests in, replies out, and the client's side of both.

mod args;
mod client;
mod parser;
mod reply;

pub use args::{Args, OwnedArgs, encode_request};
pub use client::{Connection, Value};
pub use parser::{Batch, Parser, ProtocolError, RequestLimits};
pub use reply::{Protocol, Reply};

/// Appends a type byte, a length and CRLF.
#[inline(always)]
fn push_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    let digit = |value: usize| b'0' + (value % 10) as u8;
    match len {
        0..10 => out.extend_from_slice(&[kind, digit(len), b'\r', b'\n']),
        10..100 => out.extend_from_slice(&[kind, digit(len / 10), digit(len), b'\r', b'\n']),
        100..1000 => out.extend_from_slice(&[kind, digit(len / 100), digit(len / 10), digit(len), b'\r', b'\n']),
        _ => push_line(out, kind, itoa::Buffer::new().format(len).as_bytes()),
    }
}

#[inline]
fn push_line(out: &mut Vec<u8>, kind: u8, text: &[u8]) {
    out.push(kind);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

#[inline]
fn push_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    // One reservation, so that the closing CRLF does not double a buffer that a large value just filled.
    out.reserve(bytes.len() + 16);
    push_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

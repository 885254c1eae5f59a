//! Writes replies straight into a client's output buffer, in RESP2 or RESP3.

use std::fmt::Display;
use std::io::Write;

use super::{push_bulk, push_header, push_line};
use crate::number::DoubleBuffer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// An output buffer. An aggregate's method writes only its header; the caller then writes the items.
#[derive(Debug)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
    /// Once `bytes` is longer, strings are left out, and the owner must not use it. A short request can ask for one
    /// long value any number of times.
    pub ceiling: usize,
}

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::default())
    }
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), protocol, ceiling: usize::MAX }
    }

    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.bytes.len() > self.ceiling
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    /// A status line. Line breaks in `text` become spaces.
    pub fn simple(&mut self, text: impl Display) {
        self.line(b'+', text);
    }

    /// An error line that starts with its code, such as `ERR`. Line breaks in `text` become spaces.
    pub fn error(&mut self, text: impl Display) {
        self.line(b'-', text);
    }

    /// As [`Reply::error`], for text that quotes a client's bytes.
    pub fn error_bytes(&mut self, text: &[u8]) {
        self.line_bytes(b'-', text);
    }

    /// A line of any type. Line breaks in `text` become spaces.
    pub fn line_bytes(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text);
        self.end_line(start);
    }

    /// Values beyond `i64` saturate.
    #[inline]
    pub fn integer(&mut self, value: impl TryInto<i64>) {
        match value.try_into().unwrap_or(i64::MAX) {
            small @ 0..1000 => push_header(&mut self.bytes, b':', small as usize),
            value => push_line(&mut self.bytes, b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        if !self.has_overflowed() {
            push_bulk(&mut self.bytes, bytes.as_ref());
        }
    }

    /// The caller supplies the bytes and the line end.
    pub fn bulk_header(&mut self, len: usize) {
        push_header(&mut self.bytes, b'$', len);
    }

    /// An integer's digits as a bulk string.
    #[inline]
    pub fn bulk_integer(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    #[inline(always)]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// 1 or 0 in RESP2.
    #[inline]
    pub fn boolean(&mut self, value: bool) {
        if value { self.either(b":1\r\n", b"#t\r\n") } else { self.either(b":0\r\n", b"#f\r\n") }
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        self.either(b"$-1\r\n", b"_\r\n");
    }

    /// A missing array.
    pub fn null_array(&mut self) {
        self.either(b"*-1\r\n", b"_\r\n");
    }

    #[inline]
    pub fn double(&mut self, value: f64) {
        self.decimal(DoubleBuffer::default().format(value));
    }

    /// A double that is already text.
    #[inline]
    pub fn decimal(&mut self, text: &[u8]) {
        if self.is_resp3() { push_line(&mut self.bytes, b',', text) } else { self.bulk(text) }
    }

    /// Plain text for people, such as INFO's.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text.as_ref());
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        push_header(&mut self.bytes, b'=', text.len() + 4);
        [&format[..], b":", text, b"\r\n"].iter().for_each(|part| self.bytes.extend_from_slice(part));
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        push_header(&mut self.bytes, b'*', len);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { push_header(&mut self.bytes, b'%', pairs) } else { self.array(pairs * 2) }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'~' } else { b'*' };
        push_header(&mut self.bytes, kind, len);
    }

    /// A message that no request asked for.
    #[inline]
    pub fn push(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'>' } else { b'*' };
        push_header(&mut self.bytes, kind, len);
    }

    /// A whole array of bulk strings.
    pub fn bulks(&mut self, items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) {
        super::encode_request(&mut self.bytes, items);
    }

    /// An aggregate whose length is known only afterwards: `items` writes them and returns the count for `header`,
    /// which is [`Reply::array`], [`Reply::set`] or [`Reply::map`].
    pub fn counted(&mut self, header: impl FnOnce(&mut Self, usize), items: impl FnOnce(&mut Self) -> usize) {
        let start = self.bytes.len();
        let count = items(self);
        self.insert(start, |out| header(out, count));
    }

    /// Puts the few bytes that `write` produces at offset `at`, before what was written since.
    pub fn insert(&mut self, at: usize, write: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write(self);
        let added = self.bytes.len() - end;
        self.bytes[at..].rotate_right(added);
    }

    #[inline]
    fn either(&mut self, resp2: &[u8], resp3: &[u8]) {
        self.bytes.extend_from_slice(if self.is_resp3() { resp3 } else { resp2 });
    }

    fn line(&mut self, kind: u8, text: impl Display) {
        self.bytes.push(kind);
        let start = self.bytes.len();
        write!(self.bytes, "{text}").expect("writing to memory cannot fail");
        self.end_line(start);
    }

    fn end_line(&mut self, start: usize) {
        self.bytes[start..].iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        self.bytes.extend_from_slice(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol) -> String {
        let mut out = Reply::new(protocol);
        out.counted(Reply::map, |out| {
            out.bulk("k");
            out.double(1.5);
            1
        });
        out.null();
        out.integer(-1);
        out.integer(120);
        out.error("ERR a\r\n+b");
        String::from_utf8(out.bytes).unwrap()
    }

    #[test]
    fn each_protocol_has_its_shapes() {
        assert_eq!(written(Protocol::Resp2), "*2\r\n$1\r\nk\r\n$3\r\n1.5\r\n$-1\r\n:-1\r\n:120\r\n-ERR a  +b\r\n");
        assert_eq!(written(Protocol::Resp3), "%1\r\n$1\r\nk\r\n,1.5\r\n_\r\n:-1\r\n:120\r\n-ERR a  +b\r\n");
    }
}

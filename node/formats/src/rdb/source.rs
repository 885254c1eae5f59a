//! The primitives of RDB input: bytes, lengths and strings. No length allocates before its bytes have arrived.

use std::io::{BufRead, ErrorKind};

use crc_fast::Digest;

use super::{Cause, Error, digest, lzf};

const INT_8: u8 = 0xc0;
const INT_16: u8 = 0xc1;
const INT_32: u8 = 0xc2;
const COMPRESSED: u8 = 0xc3;

pub struct Source<R> {
    input: R,
    /// How much of the input's buffer has been read. That part is checksummed and consumed in one go.
    used: usize,
    consumed: u64,
    digest: Digest,
    compressed: Vec<u8>,
}

impl<R: BufRead> Source<R> {
    pub fn new(input: R) -> Self {
        Self { input, used: 0, consumed: 0, digest: digest(), compressed: Vec::new() }
    }

    pub fn offset(&self) -> u64 {
        self.consumed + self.used as u64
    }

    pub fn error(&self, cause: Cause) -> Error {
        Error { offset: self.offset(), key: None, cause }
    }

    /// Consumes from the input exactly what has been read, and returns the checksum of all of it.
    pub fn settle(&mut self) -> Result<u64, Cause> {
        if self.used > 0 {
            self.digest.update(&self.input.fill_buf()?[..self.used]);
            self.input.consume(self.used);
            self.consumed += std::mem::take(&mut self.used) as u64;
        }
        Ok(self.digest.finalize())
    }

    pub fn into_inner(self) -> R {
        self.input
    }

    /// Hands the next `len` bytes to `take`, in one piece or several.
    #[inline]
    fn read(&mut self, len: usize, mut take: impl FnMut(&[u8])) -> Result<(), Cause> {
        // With nothing used the buffer may be empty, and filling it can be interrupted.
        if self.used > 0
            && let Some(bytes) = self.input.fill_buf()?[self.used..].get(..len)
        {
            take(bytes);
            self.used += len;
            return Ok(());
        }
        self.read_pieces(len, &mut take)
    }

    #[cold]
    fn read_pieces(&mut self, mut len: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), Cause> {
        while len > 0 {
            self.settle()?;
            let buffer = match self.input.fill_buf() {
                Ok([]) => return Err(Cause::Truncated),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                buffer => buffer?,
            };
            self.used = len.min(buffer.len());
            take(&buffer[..self.used]);
            len -= self.used;
        }
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        let (mut array, mut filled) = ([0; N], 0);
        self.read(N, |bytes| {
            array[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        })?;
        Ok(array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Cause> {
        self.array().map(|[byte]| byte)
    }

    /// Replaces the contents of `out` by the next `len` bytes.
    #[inline]
    pub fn bytes(&mut self, len: usize, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.clear();
        self.read(len, |bytes| {
            if out.capacity() - out.len() < bytes.len() {
                // Doubles, but stops at `len`: a long value keeps this allocation.
                out.reserve_exact(bytes.len().max(out.len()).min(len - out.len()));
            }
            out.extend_from_slice(bytes);
        })
    }

    #[inline]
    pub fn length(&mut self) -> Result<usize, Cause> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<usize, Cause> {
        Ok(match first {
            0x00..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            0x80 => u32::from_be_bytes(self.array()?) as usize,
            0x81 => usize::try_from(u64::from_be_bytes(self.array()?)).unwrap_or(usize::MAX),
            _ => return Err(Cause::Damaged("a malformed length")),
        })
    }

    /// Replaces the contents of `out` by the next string.
    #[inline]
    pub fn string(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let number = match self.byte()? {
            INT_8 => i8::from_le_bytes(self.array()?).into(),
            INT_16 => i16::from_le_bytes(self.array()?).into(),
            INT_32 => i32::from_le_bytes(self.array()?),
            COMPRESSED => return self.compressed_string(out),
            first => return self.length_from(first).and_then(|len| self.bytes(len, out)),
        };
        out.clear();
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        Ok(())
    }

    fn compressed_string(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let (compressed_len, len) = (self.length()?, self.length()?);
        let mut compressed = std::mem::take(&mut self.compressed);
        self.bytes(compressed_len, &mut compressed)?;
        lzf::decompress(&compressed, len, out).ok_or(Cause::Damaged("malformed compressed data"))?;
        self.compressed = compressed;
        Ok(())
    }
}

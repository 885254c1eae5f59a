//! The packed form of a list.
//!
//! ```text
//! elements (u16) | listpack bytes (u24) | front gap (u16) | back gap (u16) | gap | chain | gap
//! ```
//!
//! The gaps let most pushes and pops leave the entry where it is and the other elements untouched.

use std::ops::Range;

use super::chain;
use super::extent::Extent;
use super::holder::Buffer;
use crate::memory::allocation_for;

const HEADER: usize = 9;
/// A gap is opened at this fraction of the chain, and closed when the two come to twice that.
const BYTES_PER_SPARE_BYTE: usize = 6;
/// A longer value has an allocation of its own, and the gap is whatever that has left over.
const MAX_SLAB_BYTES: usize = 3800;

pub const MAX_LEN: usize = u16::MAX as usize;
pub const EMPTY: [u8; HEADER + chain::EMPTY.len()] = [0; _];

#[derive(Clone, Copy)]
struct Header {
    extent: Extent,
    /// At the front and at the back.
    gaps: [usize; 2],
}

impl Header {
    #[inline]
    fn read(bytes: &[u8]) -> Self {
        let header = &bytes[..HEADER];
        let short = |at: usize| u16::from_le_bytes([header[at], header[at + 1]]);
        let listpack_bytes = u32::from_le_bytes([header[2], header[3], header[4], 0]);
        Self { extent: Extent { len: short(0).into(), listpack_bytes }, gaps: [short(5).into(), short(7).into()] }
    }

    #[inline]
    fn write(self, bytes: &mut [u8]) {
        let header = &mut bytes[..HEADER];
        header[..2].copy_from_slice(&(self.extent.len as u16).to_le_bytes());
        header[2..5].copy_from_slice(&self.extent.listpack_bytes.to_le_bytes()[..3]);
        header[5..7].copy_from_slice(&(self.gaps[0] as u16).to_le_bytes());
        header[7..].copy_from_slice(&(self.gaps[1] as u16).to_le_bytes());
    }
}

/// The extent and the chain.
#[inline]
pub fn read(bytes: &[u8]) -> (Extent, &[u8]) {
    let Header { extent, gaps } = Header::read(bytes);
    (extent, &bytes[HEADER + gaps[0]..bytes.len() - gaps[1]])
}

pub fn pack(extent: Extent, chain: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; HEADER], chain].concat();
    Header { extent, gaps: [0; 2] }.write(&mut bytes);
    bytes
}

/// Lends `edit` the extent and the chain. Nothing is written unless it splices the chain.
#[inline]
pub fn edit<B: Buffer, T>(buffer: &mut B, edit: impl FnOnce(&mut Extent, &mut Gapped<'_, B>) -> T) -> T {
    let Header { mut extent, gaps } = Header::read(buffer.bytes());
    let mut chain = Gapped { size: buffer.bytes().len(), buffer, gaps, is_spliced: false };
    let result = edit(&mut extent, &mut chain);
    if chain.is_spliced {
        while chain.gaps[0] + chain.gaps[1] > 2 * chain.span().len() / BYTES_PER_SPARE_BYTE + 32 {
            chain.resize_gap(usize::from(chain.gaps[1] > chain.gaps[0]), 0);
        }
        Header { extent, gaps: chain.gaps }.write(chain.buffer.bytes_mut());
    }
    result
}

/// The chain between the gaps.
pub struct Gapped<'b, B> {
    buffer: &'b mut B,
    size: usize,
    gaps: [usize; 2],
    is_spliced: bool,
}

impl<B: Buffer> Gapped<'_, B> {
    #[inline]
    fn span(&self) -> Range<usize> {
        HEADER + self.gaps[0]..self.size - self.gaps[1]
    }

    fn resize_gap(&mut self, side: usize, len: usize) {
        let gap = if side == 0 { HEADER..self.span().start } else { self.span().end..self.size };
        self.size = self.buffer.splice(gap, len).len();
        self.gaps[side] = len;
    }

    #[cold]
    fn widen_gap(&mut self, side: usize, needed: usize) {
        let len = self.span().len();
        let spare = if len + needed > MAX_SLAB_BYTES {
            if self.gaps[1 - side] > 0 {
                self.resize_gap(1 - side, 0);
            }
            allocation_for(HEADER + len + needed) - (HEADER + len + needed)
        } else {
            // Room for whole further edits of this size, since less than one is of no use.
            len / BYTES_PER_SPARE_BYTE / needed * needed
        };
        self.resize_gap(side, needed + spare);
    }
}

impl<B: Buffer> Buffer for Gapped<'_, B> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[self.span()]
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        let span = self.span();
        &mut self.buffer.bytes_mut()[span]
    }

    /// Moves the shorter side.
    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        self.is_spliced = true;
        let (before, after) = (range.start, self.span().len() - range.end);
        let side = usize::from(after <= before);
        if self.gaps[side] + range.len() < new_len {
            self.widen_gap(side, new_len - range.len());
        }
        let old = self.span();
        self.gaps[side] = self.gaps[side] + range.len() - new_len;
        let new = self.span();
        let bytes = self.buffer.bytes_mut();
        let (moved, to) = if side == 0 {
            (old.start..old.start + before, new.start)
        } else {
            (old.end - after..old.end, new.end - after)
        };
        if !moved.is_empty() {
            bytes.copy_within(moved, to);
        }
        &mut bytes[new]
    }
}

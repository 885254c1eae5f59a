//! The memory under a slab: numbered 64 KiB pages, taken from the system and given back to it.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use memmap2::MmapRaw;

use crate::memory;

pub(super) const PAGE_BYTES: usize = 64 << 10;
const CHUNK_PAGES: usize = 512;
const CHUNK_BYTES: usize = CHUNK_PAGES * PAGE_BYTES;
/// Empty pages kept resident, so that a database that breathes makes no system calls.
const SPARE_PAGES: usize = 16;

#[derive(Default)]
pub(super) struct Pages {
    chunks: Vec<MmapRaw>,
    /// Every page that was ever handed out. Each lies within a chunk, overlaps no other, and stays mapped for as
    /// long as this lives. Nothing else reaches the chunks' bytes.
    starts: Vec<Start>,
    spare: Vec<u32>,
    released: Vec<u32>,
}

/// All that finding a cell needs, in one load.
struct Start {
    bytes: NonNull<[u8; PAGE_BYTES]>,
    cell_size: u16,
}

// SAFETY: the pointers lead only into memory that `Pages` owns.
unsafe impl Send for Pages {}

impl Pages {
    #[inline(always)]
    pub fn cell_size(&self, page: usize) -> usize {
        self.starts[page].cell_size.into()
    }

    #[inline(always)]
    pub fn bytes(&self, page: usize) -> &[u8; PAGE_BYTES] {
        // SAFETY: see `starts`; borrowing `self` keeps writers away.
        unsafe { self.starts[page].bytes.as_ref() }
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, page: usize) -> &mut [u8; PAGE_BYTES] {
        // SAFETY: see `starts`; borrowing `self` mutably keeps everyone else away.
        unsafe { self.starts[page].bytes.as_mut() }
    }

    /// Two different pages at once.
    #[inline]
    pub fn pair_mut(&mut self, pages: [usize; 2]) -> [&mut [u8; PAGE_BYTES]; 2] {
        // SAFETY: as in `bytes_mut`, and the two pages differ.
        self.starts.get_disjoint_mut(pages).expect("two different pages").map(|start| unsafe { start.bytes.as_mut() })
    }

    pub fn in_use(&self) -> usize {
        self.starts.len() - self.spare.len() - self.released.len()
    }

    /// A page with unspecified content.
    pub fn take(&mut self, cell_size: u16) -> usize {
        if let Some(page) = self.spare.pop().or_else(|| self.released.pop()) {
            self.starts[page as usize].cell_size = cell_size;
            return page as usize;
        }
        let page = self.starts.len();
        if page == self.chunks.len() * CHUNK_PAGES {
            // Small databases stay on small pages.
            let huge_from = if page == 0 { CHUNK_BYTES / 4 } else { 0 };
            self.chunks.push(memory::map(CHUNK_BYTES, huge_from).expect("out of memory"));
        }
        let chunk = self.chunks[page / CHUNK_PAGES].as_mut_ptr();
        let bytes = NonNull::new(chunk.wrapping_add(page % CHUNK_PAGES * PAGE_BYTES).cast());
        self.starts.push(Start { bytes: bytes.expect("a mapping is not null"), cell_size });
        page
    }

    pub fn put_back(&mut self, page: usize) {
        self.spare.push(page as u32);
    }

    /// Gives one empty page back to the system, if there are too many.
    pub fn release_one(&mut self) -> bool {
        if self.spare.len() <= SPARE_PAGES {
            return false;
        }
        let page = self.spare.swap_remove(SPARE_PAGES) as usize;
        // SAFETY: as in `bytes_mut`, and a page is handed out with unspecified content.
        unsafe { memory::discard(self.starts[page].bytes.as_ptr().cast(), PAGE_BYTES) };
        self.released.push(page as u32);
        true
    }
}

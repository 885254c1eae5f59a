//! The memory under a slab: numbered 64 KiB pages, taken from the system and given back to it.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use memmap2::MmapMut;

use crate::memory;

pub(super) const PAGE_BYTES: usize = 64 << 10;
const CHUNK_PAGES: usize = 512;
const CHUNK_BYTES: usize = CHUNK_PAGES * PAGE_BYTES;
/// Empty pages kept resident, so that a database that breathes makes no system calls.
const SPARE_PAGES: usize = 16;

#[derive(Default)]
pub(super) struct Pages {
    chunks: Vec<Chunk>,
    /// Every page that was ever handed out. Each lies within a chunk, overlaps no other, and stays mapped for as
    /// long as this lives. Nothing else reaches the chunks' bytes.
    starts: Vec<NonNull<[u8; PAGE_BYTES]>>,
    spare: Vec<u32>,
    released: Vec<u32>,
}

// SAFETY: the pointers lead only into memory that `Pages` owns.
unsafe impl Send for Pages {}

struct Chunk {
    map: MmapMut,
    released: usize,
}

impl Pages {
    #[inline(always)]
    pub fn bytes(&self, page: usize) -> &[u8; PAGE_BYTES] {
        // SAFETY: see `starts`; borrowing `self` keeps writers away.
        unsafe { self.starts[page].as_ref() }
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, page: usize) -> &mut [u8; PAGE_BYTES] {
        // SAFETY: see `starts`; borrowing `self` mutably keeps everyone else away.
        unsafe { self.starts[page].as_mut() }
    }

    /// Two different pages at once.
    #[inline]
    pub fn pair_mut(&mut self, pages: [usize; 2]) -> [&mut [u8; PAGE_BYTES]; 2] {
        // SAFETY: as in `bytes_mut`, and the two pages differ.
        self.starts.get_disjoint_mut(pages).expect("two different pages").map(|start| unsafe { start.as_mut() })
    }

    pub fn in_use(&self) -> usize {
        self.starts.len() - self.spare.len() - self.released.len()
    }

    /// A page with unspecified content.
    pub fn take(&mut self) -> usize {
        if let Some(page) = self.spare.pop() {
            return page as usize;
        }
        if let Some(page) = self.released.pop() {
            self.count_released(page as usize / CHUNK_PAGES, -1);
            return page as usize;
        }
        let page = self.starts.len();
        if page == self.chunks.len() * CHUNK_PAGES {
            let map = MmapMut::map_anon(CHUNK_BYTES).expect("out of memory");
            self.chunks.push(Chunk { map, released: 0 });
            self.count_released(self.chunks.len() - 1, 0);
        }
        let chunk = self.chunks[page / CHUNK_PAGES].map.as_mut_ptr();
        self.starts.push(
            NonNull::new(chunk.wrapping_add(page % CHUNK_PAGES * PAGE_BYTES).cast()).expect("a mapping is not null"),
        );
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
        let (chunk, start) = (page / CHUNK_PAGES, page % CHUNK_PAGES * PAGE_BYTES);
        self.count_released(chunk, 1);
        // If the system declines, the page only stays resident.
        _ = memory::discard(&mut self.chunks[chunk].map, start..start + PAGE_BYTES);
        self.released.push(page as u32);
        true
    }

    /// Asks for huge pages, which spare random reads most of their TLB misses, while a chunk has no holes:
    /// the kernel would fill those in again.
    fn count_released(&mut self, number: usize, change: isize) {
        let chunk = &mut self.chunks[number];
        let was_whole = chunk.released == 0;
        chunk.released = chunk.released.strict_add_signed(change);
        #[cfg(target_os = "linux")]
        if was_whole || chunk.released == 0 {
            use memmap2::Advice::{HugePage, NoHugePage};
            // Small databases stay on small pages.
            let start = if number == 0 { CHUNK_BYTES / 4 } else { 0 };
            let advice = if chunk.released == 0 { HugePage } else { NoHugePage };
            _ = chunk.map.advise_range(advice, start, CHUNK_BYTES - start);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = was_whole;
    }
}

//! The process's memory: its allocator, the counts of bytes in use, compaction, and cache hints.
//!
//! Entries are in their database's slab. Everything else is on the heap, which has two parts in a node. Blocks of up to
//! 4 KiB, and those over 16 MiB, come from mimalloc. Those between are cut to size from `extents`, because mimalloc's
//! classes would waste a tenth of them. Either part gets holes as values are deleted: a [`Compaction`] moves the blocks
//! that are stranded among holes, and [`release`] gives the holes back to the system.

mod allocator;
mod compaction;
mod extents;
mod holes;
mod prefetch;
mod system;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use allocator::{
    CountingAllocator, heap_bytes, move_long_blocks_in_pieces, prepare_for_data, release, surrender_pages,
};
pub use compaction::Compaction;
pub(crate) use compaction::Progress;
pub use prefetch::{prefetch, prefetch_whole};
pub use system::allow_huge_pages;
pub(crate) use system::{discard, map};

/// The largest block that comes in size classes.
const MAX_SMALL_BYTES: usize = 4 << 10;

static PASSING_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The part of [`heap_bytes`] that snapshots and flushed databases hold on its way out. Evicting a key can only add to it.
pub fn passing_bytes() -> usize {
    PASSING_BYTES.load(Relaxed)
}

/// Some of [`passing_bytes`], for as long as this lives.
#[derive(Default)]
pub(crate) struct Passing(usize);

impl Passing {
    #[inline]
    pub fn add(&mut self, bytes: usize) {
        if bytes > 0 {
            PASSING_BYTES.fetch_add(bytes, Relaxed);
            self.0 += bytes;
        }
    }

    pub fn remove(&mut self, bytes: usize) {
        let bytes = bytes.min(self.0);
        PASSING_BYTES.fetch_sub(bytes, Relaxed);
        self.0 -= bytes;
    }
}

impl Drop for Passing {
    fn drop(&mut self) {
        self.remove(self.0);
    }
}

/// The capacity for a block that grows to `size`. Small blocks fill mimalloc's classes, four to each doubling. The next
/// are cheap to copy and take finer steps.
#[inline]
pub(crate) fn allocation_for(size: usize) -> usize {
    let steps = if (MAX_SMALL_BYTES..64 << 10).contains(&size) { 16 } else { 4 };
    let step_mask = (1 << (size | 64).ilog2()) / steps - 1;
    (size + step_mask) & !step_mask
}

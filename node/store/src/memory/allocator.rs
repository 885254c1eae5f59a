//! The global allocator. It chooses between mimalloc and `extents`, and keeps count.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};

use mimalloc::{MiMalloc, sys};

use super::{MAX_SMALL_BYTES, allocation_for, extents, system};

/// mimalloc keeps the small blocks of each class in aligned pages of this size, and frees a page when it is empty.
const PAGE_BYTES: usize = 64 << 10;
/// A huge page, on most systems.
const PIECE_BYTES: usize = 2 << 20;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
static HOLDS_DATA: AtomicBool = AtomicBool::new(false);
static MOVES_IN_PIECES: AtomicBool = AtomicBool::new(false);
/// The bytes of small blocks in each page. They only guide compaction, so it does no harm that pages 64 GiB apart
/// share a count, or that blocks from before [`prepare_for_data`] are left out.
static PAGE_FILLS: [AtomicI32; 1 << 20] = [const { AtomicI32::new(0) }; _];

/// Heap bytes in use, if [`CountingAllocator`] is the global allocator. Slabs are counted by their [`crate::Db`].
pub fn heap_bytes() -> usize {
    HEAP_BYTES.load(Relaxed)
}

/// Makes the heap fit for long-lived data, at the price of a lock that a process of many busy threads would feel.
pub fn prepare_for_data() {
    // By default it returns only whole huge pages, and a compacted heap has few that are empty.
    mimalloc::option_set(sys::mi_option_arena_purge_min_size, (PAGE_BYTES >> 10) as _);
    // It would also return them on whichever thread allocates next, which stalls clients. `release` comes sooner.
    mimalloc::option_set(sys::mi_option_purge_delay, 600_000);
    HOLDS_DATA.store(true, Relaxed);
}

/// Keeps a long block that grows from being resident twice, at the price of more page faults.
pub fn move_long_blocks_in_pieces() {
    MOVES_IN_PIECES.store(true, Relaxed);
}

/// Lets go of the empty pages that this thread keeps for itself, ahead of a [`release`].
pub fn surrender_pages() {
    mimalloc::collect(false);
}

/// Gives the heap's empty pages back to the system. It is slow, and holds up no other thread.
pub fn release() {
    extents::release();
    mimalloc::collect(true);
}

/// Whether a block keeps memory resident that moving it would help to free.
pub(super) fn is_stranded(block: *const u8, size: usize) -> bool {
    match size {
        _ if !HOLDS_DATA.load(Relaxed) => false,
        0 => false,
        1..=MAX_SMALL_BYTES => page_fill(block).load(Relaxed) < (PAGE_BYTES * 5 / 6) as i32,
        _ => extents::is_stranded(block, size),
    }
}

#[inline]
fn page_fill(block: *const u8) -> &'static AtomicI32 {
    &PAGE_FILLS[block.addr() / PAGE_BYTES % PAGE_FILLS.len()]
}

/// `sign` is 1 for a block that has come, and -1 for one that goes.
#[inline]
fn count(block: *mut u8, size: usize, sign: isize) -> *mut u8 {
    if !block.is_null() {
        HEAP_BYTES.fetch_add((sign * size as isize) as usize, Relaxed);
        if size <= MAX_SMALL_BYTES && HOLDS_DATA.load(Relaxed) {
            page_fill(block).fetch_add(sign as i32 * allocation_for(size) as i32, Relaxed);
        }
    }
    block
}

#[inline]
fn is_for_extents(layout: Layout) -> bool {
    extents::suit(layout) && HOLDS_DATA.load(Relaxed)
}

#[inline]
fn is_long_move(size: usize, new_size: usize) -> bool {
    (2 * PIECE_BYTES..new_size).contains(&size) && MOVES_IN_PIECES.load(Relaxed)
}

/// Copies a block, and gives its pages back to the system on the way.
///
/// # Safety
///
/// Both are the caller's own blocks of at least `len` bytes, and the content of `from` is not needed again.
#[cold]
unsafe fn move_in_pieces(from: *mut u8, to: *mut u8, len: usize) {
    let mut at = 0;
    while at < len {
        let piece = (PIECE_BYTES - (from.addr() + at) % PIECE_BYTES).min(len - at);
        // SAFETY: the caller's promise. Both parts of the heap are private mappings.
        unsafe {
            to.add(at).copy_from_nonoverlapping(from.add(at), piece);
            system::discard(from.add(at), piece);
        }
        at += piece;
    }
}

pub struct CountingAllocator;

// SAFETY: a block goes back to the part that it came from, with the layout that the caller vouches for. `HOLDS_DATA`
// is set before any extent is made and is never cleared, and `extents` declines a block that is not its own.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = match is_for_extents(layout) {
            true => extents::allocate(layout.size()).unwrap_or_default(),
            // SAFETY: as above.
            false => unsafe { MiMalloc.alloc(layout) },
        };
        count(block, layout.size(), 1)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = match is_for_extents(layout) {
            true => extents::allocate(layout.size())
                // SAFETY: the block is new, and this long.
                .inspect(|block| unsafe { block.write_bytes(0, layout.size()) })
                .unwrap_or_default(),
            // SAFETY: as above.
            false => unsafe { MiMalloc.alloc_zeroed(layout) },
        };
        count(block, layout.size(), 1)
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller vouches for the new layout too, and a new block overlaps no other.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(size, layout.align());
            let resized = match (is_for_extents(layout), is_for_extents(new_layout)) {
                (false, false) if !is_long_move(layout.size(), size) => MiMalloc.realloc(block, layout, size),
                (true, true) if extents::resize(block, layout.size(), size) => block,
                _ => {
                    let moved = self.alloc(new_layout);
                    if !moved.is_null() {
                        match is_long_move(layout.size(), size) {
                            true => move_in_pieces(block, moved, layout.size()),
                            false => moved.copy_from_nonoverlapping(block, size.min(layout.size())),
                        }
                        self.dealloc(block, layout);
                    }
                    return moved;
                }
            };
            if !resized.is_null() {
                count(block, layout.size(), -1);
            }
            count(resized, size, 1)
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(block, layout.size(), -1);
        // SAFETY: as above.
        unsafe {
            if !(is_for_extents(layout) && extents::free(block, layout.size())) {
                MiMalloc.dealloc(block, layout);
            }
        }
    }
}

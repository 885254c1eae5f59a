//! The process's allocator, its count of bytes in use, and cache hints.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Heap bytes in use, if [`CountingAllocator`] is the global allocator. Slabs are counted by their [`crate::Db`].
pub fn heap_bytes() -> usize {
    HEAP_BYTES.load(Relaxed)
}

static PASSING_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The part of [`heap_bytes`] that snapshots hold on its way out. Evicting a key can only add to it.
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
}

impl Drop for Passing {
    fn drop(&mut self) {
        PASSING_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// mimalloc, with a count of the bytes in use.
pub struct CountingAllocator;

fn counted(block: *mut u8, added: usize) -> *mut u8 {
    if !block.is_null() {
        HEAP_BYTES.fetch_add(added, Relaxed);
    }
    block
}

// SAFETY: every method passes its arguments, and so the caller's promises, to mimalloc unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { MiMalloc.realloc(block, layout, size) }, size.wrapping_sub(layout.size()))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// Starts loading the cache line at `target`, without waiting for it.
#[inline(always)]
pub fn prefetch<T>(target: &T) {
    prefetch_address(std::ptr::from_ref(target).cast());
}

/// Starts loading every cache line of `target`.
#[inline]
pub fn prefetch_whole<T: ?Sized>(target: &T) {
    let (start, len, mut at) = (std::ptr::from_ref(target).cast::<i8>(), size_of_val(target), 0);
    while at < len {
        prefetch_address(start.wrapping_add(at));
        at += 64;
    }
    prefetch_address(start.wrapping_add(len.saturating_sub(1)));
}

#[inline(always)]
fn prefetch_address(address: *const i8) {
    // SAFETY: a prefetch changes no memory and cannot fault; SSE is part of every x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    // SAFETY: a prefetch changes no memory and cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Rounds up to a size that the allocator serves without waste: it has four classes to each doubling.
pub(crate) fn allocation_for(size: usize) -> usize {
    size.next_multiple_of((1 << (size | 64).ilog2()) / 4)
}

/// Rounds down to seven times a power of two. The allocator's own pages have a header, so these sizes fill them
/// to within 2%, where a power of two can waste 12%.
pub(crate) fn snug_allocation(most: usize) -> usize {
    7 << (most / 7).ilog2()
}

/// Gives the memory under `range` back to the system. Its content is then unspecified.
pub(crate) fn discard(map: &mut memmap2::MmapMut, range: std::ops::Range<usize>) -> std::io::Result<()> {
    assert!(range.end <= map.len());
    // SAFETY: the map is borrowed mutably, so no reference can see its bytes change.
    unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len()) }
}

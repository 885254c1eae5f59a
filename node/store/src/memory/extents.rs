//! Blocks that are cut to size from large mappings, with no header and no size classes.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapRaw;

use super::holes::Holes;
use super::{MAX_SMALL_BYTES, system};

/// Blocks start at multiples of this.
const GRAIN: usize = 32;
const MAX_BYTES: usize = 16 << 20;
const REGION_BYTES: usize = 128 << 20;

static EXTENTS: Mutex<Extents> = Mutex::new(Extents { regions: BTreeMap::new(), holes: Holes::new() });

/// Its own trees have only small nodes, so the allocator never comes back here while the lock is held.
struct Extents {
    /// By address. They stay mapped, and their bytes are reached only through blocks.
    regions: BTreeMap<usize, MmapRaw>,
    holes: Holes,
}

fn lock() -> MutexGuard<'static, Extents> {
    EXTENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lock and the block's addresses, unless the block came from elsewhere.
fn lock_for(block: *const u8, size: usize) -> Option<(MutexGuard<'static, Extents>, Range<usize>)> {
    let (extents, start) = (lock(), block.addr());
    let is_ours = extents.regions.range(..=start).next_back().is_some_and(|(first, _)| start - first < REGION_BYTES);
    is_ours.then(|| (extents, start..start + size.next_multiple_of(GRAIN)))
}

#[inline]
pub(super) fn suit(layout: Layout) -> bool {
    (MAX_SMALL_BYTES + 1..=MAX_BYTES).contains(&layout.size()) && layout.align() <= GRAIN
}

/// `None` if the system has no more.
pub(super) fn allocate(size: usize) -> Option<*mut u8> {
    let (mut extents, len) = (lock(), size.next_multiple_of(GRAIN));
    let start = extents.holes.take(len).or_else(|| {
        // The half-used huge page at the end would be too large a part of less.
        let map = system::map(REGION_BYTES, if extents.regions.is_empty() { REGION_BYTES / 2 } else { 0 })?;
        let first = map.as_mut_ptr().expose_provenance();
        extents.regions.insert(first, map);
        // The last grain is never free, so that no block spans two regions.
        extents.holes.give_released(first..first + REGION_BYTES - GRAIN);
        extents.holes.take(len)
    })?;
    Some(std::ptr::with_exposed_provenance_mut(start))
}

/// False if the block came from elsewhere.
///
/// # Safety
///
/// The block was allocated with this size, and is not used again.
pub(super) unsafe fn free(block: *mut u8, size: usize) -> bool {
    lock_for(block, size).map(|(mut extents, range)| extents.holes.give(range)).is_some()
}

/// Says whether the block could take its new size where it is.
///
/// # Safety
///
/// The block was allocated with `size`. If this succeeds, it counts as allocated with `new_size`.
pub(super) unsafe fn resize(block: *mut u8, size: usize, new_size: usize) -> bool {
    let Some((mut extents, old)) = lock_for(block, size) else { return false };
    let end = old.start + new_size.next_multiple_of(GRAIN);
    if end < old.end {
        extents.holes.give(end..old.end);
    }
    end <= old.end || extents.holes.take_at(old.end, end - old.end)
}

pub(super) fn is_stranded(block: *const u8, size: usize) -> bool {
    lock_for(block, size).is_some_and(|(extents, range)| extents.holes.is_worth_moving(range))
}

/// Gives the pages of the holes back to the system, without holding the lock while that is done.
pub(super) fn release() {
    const BYTES_AT_ONCE: usize = 8 << 20;
    let (page, mut from) = (system::page_bytes(), 0);
    loop {
        let Some(pages) = lock().holes.take_resident(from, page, BYTES_AT_ONCE) else { return };
        from = pages.end;
        if !pages.is_empty() {
            // SAFETY: they are whole pages of a hole, and cannot be allocated until they are given back.
            unsafe { system::discard(std::ptr::with_exposed_provenance_mut(pages.start), pages.len()) };
            lock().holes.give_released(pages);
        }
    }
}

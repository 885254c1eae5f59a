//! What is asked of the operating system about pages.
#![allow(unsafe_code)]

use std::ops::Range;

use memmap2::MmapMut;

pub(super) fn page_bytes() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Gives the memory under `range`, which is whole pages, back to the system. Its content is then unspecified.
pub(crate) fn discard(map: &mut MmapMut, range: Range<usize>) {
    assert!(range.end <= map.len() && (range.start | range.end).is_multiple_of(page_bytes()));
    // SAFETY: the map is borrowed mutably, so no reference can see its bytes change.
    _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len()) };
}

/// If the system declines, the pages only stay resident.
///
/// # Safety
///
/// The range is whole pages of a private mapping, and nothing is using them.
pub(super) unsafe fn discard_pages(start: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_DONTNEED) };
}

/// Huge pages spare random reads most of their TLB misses. The map gets them from offset `from` on, while they are
/// [allowed](allow_huge_pages).
pub(crate) fn prefer_huge_pages(map: &MmapMut, from: usize) {
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::HugePage, from, map.len() - from);
    #[cfg(not(target_os = "linux"))]
    let _ = (map, from);
}

/// Decides whether the process may get more huge pages. It keeps those that it has.
pub fn allow_huge_pages(are_allowed: bool) {
    #[cfg(target_os = "linux")]
    {
        let (are_refused, unused): (libc::c_ulong, libc::c_ulong) = ((!are_allowed).into(), 0);
        // SAFETY: it sets a flag of the process, and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, are_refused, unused, unused, unused) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = are_allowed;
}

//! What is asked of the operating system about pages.
#![allow(unsafe_code)]

use memmap2::{MmapMut, MmapRaw};

pub(super) fn page_bytes() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// New memory, to which no reference is ever made as a whole. Huge pages spare random reads most of their TLB misses,
/// and it gets them from offset `huge_from` on, while they are [allowed](allow_huge_pages).
pub(crate) fn map(len: usize, huge_from: usize) -> Option<MmapRaw> {
    let map = MmapRaw::from(MmapMut::map_anon(len).ok()?);
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::HugePage, huge_from, len - huge_from);
    #[cfg(not(target_os = "linux"))]
    let _ = huge_from;
    Some(map)
}

/// Gives the whole pages among these bytes back to the system. If it declines, they only stay resident.
///
/// # Safety
///
/// The bytes are in a private mapping, nothing else is using them, and their content is not needed.
pub(crate) unsafe fn discard(start: *mut u8, len: usize) {
    let page = page_bytes();
    let (first, end) = (start.addr().next_multiple_of(page), (start.addr() + len) / page * page);
    if first < end {
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(start.with_addr(first).cast(), end - first, libc::MADV_DONTNEED) };
    }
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

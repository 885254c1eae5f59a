//! Cache hints.
#![allow(unsafe_code)]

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

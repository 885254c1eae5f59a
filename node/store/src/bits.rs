//! Counting bits with the best instructions that the processor has.
#![allow(unsafe_code)]

pub fn count_ones(bytes: &[u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512vpopcntdq,popcnt")]
        fn with_avx512(bytes: &[u8]) -> usize {
            count(bytes)
        }
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2(bytes: &[u8]) -> usize {
            count(bytes)
        }
        if is_x86_feature_detected!("avx512vpopcntdq") && is_x86_feature_detected!("popcnt") {
            // SAFETY: the processor has the features.
            return unsafe { with_avx512(bytes) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            // SAFETY: the processor has the features.
            return unsafe { with_avx2(bytes) };
        }
    }
    count(bytes)
}

#[inline(always)]
fn count(bytes: &[u8]) -> usize {
    let ((words, rest), mut ones) = (bytes.as_chunks(), 0);
    for word in words {
        ones += u64::from_ne_bytes(*word).count_ones() as usize;
    }
    ones + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

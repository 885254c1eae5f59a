//! Hash slots: CRC16/XMODEM of a key, or of its hash tag, modulo 16384.

pub use crate::slot_set::SlotSet;

/// A hash slot, below [`SLOT_COUNT`].
pub type Slot = u16;

pub const SLOT_COUNT: usize = 16384;

/// The slot in which the whole of a database other than 0 lives.
#[inline]
pub fn database_slot(db: usize) -> Slot {
    /// The slot count over the golden ratio: the first few databases land far apart, and no two share a slot.
    const STRIDE: usize = 10_125;
    (db % SLOT_COUNT * STRIDE % SLOT_COUNT) as Slot
}

#[cfg(target_arch = "x86_64")]
const POLYNOMIAL: u16 = 0x1021;

/// The quotient of x^80 and the polynomial, without its top bit.
#[cfg(target_arch = "x86_64")]
const RECIPROCAL: u64 = {
    let (mut remainder, mut quotient, mut bit) = (POLYNOMIAL, 0, 0);
    while bit < 64 {
        quotient = quotient << 1 | (remainder >> 15) as u64;
        remainder = (remainder << 1) ^ (POLYNOMIAL * (remainder >> 15));
        bit += 1;
    }
    quotient
};

#[inline(always)]
pub fn key_slot(key: &[u8]) -> Slot {
    // Most keys have no tag, so look for one in the same pass as the checksum.
    let (crc, has_brace) = crc_and_brace(key);
    let crc = match has_brace.then(|| hash_tag(key)).flatten() {
        Some(tag) => crc_and_brace(tag).0,
        None => crc,
    };
    crc % SLOT_COUNT as u16
}

/// The text between the first `{` and the next `}`, unless it is empty.
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
    Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
}

#[inline]
fn crc_and_brace(bytes: &[u8]) -> (u16, bool) {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 8 && is_x86_feature_detected!("pclmulqdq") {
        #[allow(unsafe_code)]
        // SAFETY: the processor has the feature.
        return unsafe { by_multiplying(bytes) };
    }
    (crc16::State::<crc16::XMODEM>::calculate(bytes), bytes.contains(&b'{'))
}

/// Takes eight bytes in two carry-less multiplications (Barrett reduction). There must be at least eight.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "pclmulqdq")]
fn by_multiplying(bytes: &[u8]) -> (u16, bool) {
    use std::arch::x86_64::*;
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let constants = _mm_set_epi64x(POLYNOMIAL.into(), RECIPROCAL as i64);
    let (mut crc, mut braces) = (0, 0);
    let mut step = |word: u64| {
        let zero_at_braces = word ^ (ONES * u64::from(b'{'));
        braces |= zero_at_braces.wrapping_sub(ONES) & !zero_at_braces;
        let dividend = _mm_cvtsi64_si128((word ^ crc << 48) as i64);
        let quotient = _mm_xor_si128(_mm_srli_si128::<8>(_mm_clmulepi64_si128::<0x00>(dividend, constants)), dividend);
        crc = _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0x10>(quotient, constants)) as u64;
    };
    let (head, words) = bytes.as_rchunks::<8>();
    if let Some(first) = bytes.first_chunk().filter(|_| !head.is_empty()) {
        // Zeros in front change no checksum.
        step(u64::from_be_bytes(*first) >> (64 - 8 * head.len()));
    }
    words.iter().for_each(|word| step(u64::from_be_bytes(*word)));
    (crc as u16, braces & (ONES << 7) != 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_first_non_empty_tag_counts() {
        assert_eq!(key_slot(b"123456789"), 12739);
        assert_eq!(key_slot(b"a long prefix {123456789}{x}"), 12739);
        assert_eq!(hash_tag(b"a{}{b}"), None);
        assert_eq!(hash_tag(b"a{{b}}"), Some(&b"{b"[..]));
        assert_eq!(hash_tag(b"a}b{"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn matches_the_reference_crc(key in prop::collection::vec(prop_oneof![any::<u8>(), b'z'..=b'}'], 0..40)) {
            let hashed = hash_tag(&key).unwrap_or(&key);
            prop_assert_eq!(key_slot(&key), crc16::State::<crc16::XMODEM>::calculate(hashed) % 16384);
        }
    }
}

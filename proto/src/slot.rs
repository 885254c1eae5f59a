//! Hash slots: CRC16/XMODEM of a key, or of its hash tag, modulo 16384.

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

const POLYNOMIAL: u16 = 0x1021;

/// `TABLES[n][b]` is the CRC of byte `b` followed by `n` zero bytes, so eight bytes take one step.
static TABLES: [[u16; 256]; 8] = {
    let mut tables = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 256 {
        let mut crc = (byte as u16) << 8;
        let mut bit = 0;
        while bit < 64 {
            crc = (crc << 1) ^ (POLYNOMIAL * (crc >> 15));
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

#[inline]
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
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks::<8>();
    let (mut crc, mut has_brace) = (0u16, false);
    for word in words {
        let word = u64::from_be_bytes(*word);
        let zero_at_braces = word ^ (ONES * u64::from(b'{'));
        has_brace |= zero_at_braces.wrapping_sub(ONES) & !zero_at_braces & (ONES << 7) != 0;
        let mixed = (word ^ (u64::from(crc) << 48)).to_le_bytes();
        crc = mixed.iter().zip(&TABLES).fold(0, |crc, (&byte, table)| crc ^ table[usize::from(byte)]);
    }
    for &byte in tail {
        has_brace |= byte == b'{';
        crc = (crc << 8) ^ TABLES[0][usize::from((crc >> 8) as u8 ^ byte)];
    }
    (crc, has_brace)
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

//! Numbers in as few bytes as they need. The length is kept by whoever holds the bytes.

/// The bytes that `value` needs as a signed little-endian integer; none for zero.
pub fn width(value: i64) -> usize {
    if value == 0 {
        return 0;
    }
    let spare_bits = (value ^ (value >> 63)).leading_zeros() - 1;
    8 - spare_bits as usize / 8
}

/// Reads a signed little-endian integer of at most eight bytes.
#[inline]
pub fn read_integer(bytes: &[u8]) -> i64 {
    let len = bytes.len();
    // Overlapping loads cover every length without a loop.
    let bits = if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4))
    } else if len == 0 {
        return 0;
    } else {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        byte(0) | byte(len / 2) | byte(len - 1)
    };
    let unused = 64 - 8 * len;
    (bits << unused) as i64 >> unused
}

/// A sorted-set score: a whole number in under eight bytes, or the eight bytes of the double.
pub struct Score {
    bytes: [u8; 8],
    len: usize,
}

impl Score {
    #[inline]
    pub fn encode(score: f64) -> Self {
        let whole = score as i64;
        let len = width(whole);
        if len < 8 && (whole as f64).to_bits() == score.to_bits() {
            Self { bytes: whole.to_le_bytes(), len }
        } else {
            Self { bytes: score.to_le_bytes(), len: 8 }
        }
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> f64 {
        match bytes.first_chunk() {
            Some(double) => f64::from_le_bytes(*double),
            None => read_integer(bytes) as f64,
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_survive_at_the_edges_of_every_width() {
        for shift in 0..64 {
            for value in [i64::MAX >> shift, i64::MIN >> shift, (i64::MAX >> shift).wrapping_add(1)] {
                let bytes = value.to_le_bytes();
                let len = width(value);
                assert_eq!(read_integer(&bytes[..len]), value);
                assert!(len == 0 || read_integer(&bytes[..len - 1]) != value, "{value} fits in fewer bytes");
            }
        }
    }

    #[test]
    fn scores_keep_every_bit() {
        for score in [0.0, -0.0, 1.0, -129.0, 0.1, 1.7e12, 3.6e16, -9.3e18, 1e300, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(Score::decode(Score::encode(score).bytes()).to_bits(), score.to_bits());
        }
    }
}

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

/// What a short score counts: units, hundredths, thousandths or millionths.
const SCALES: [f64; 4] = [1.0, 1e2, 1e3, 1e6];

/// A sorted-set score: in under eight bytes an integer whose low two bits pick its scale, or else the double.
pub struct Score {
    bytes: [u8; 8],
    len: usize,
}

impl Score {
    #[inline]
    pub fn encode(score: f64) -> Self {
        for (code, scale) in SCALES.into_iter().enumerate() {
            let scaled = score * scale;
            let short = ((scaled + 0.5f64.copysign(scaled)) as i64) << 2 | code as i64;
            if width(short) < 8 && Self::expand(short).to_bits() == score.to_bits() {
                return Self { bytes: short.to_le_bytes(), len: width(short) };
            }
        }
        Self { bytes: score.to_le_bytes(), len: 8 }
    }

    #[inline]
    fn expand(short: i64) -> f64 {
        let (count, code) = ((short >> 2) as f64, short as usize % SCALES.len());
        if code == 0 { count } else { count / SCALES[code] }
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> f64 {
        match bytes.first_chunk() {
            Some(double) => f64::from_le_bytes(*double),
            None => Self::expand(read_integer(bytes)),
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
    fn everyday_scores_are_short() {
        for (score, len) in [(0.0, 0), (-7.0, 1), (19.99, 2), (1_712_345_678_123.0, 6), (1_712_345_678.123, 6)] {
            let encoded = Score::encode(score);
            assert_eq!((Score::decode(encoded.bytes()), encoded.bytes().len()), (score, len));
        }
    }

    #[test]
    fn scores_keep_every_bit() {
        for score in [0.0, -0.0, 1.0, -129.0, 0.1, 1.7e12, 3.6e16, -9.3e18, 1e300, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(Score::decode(Score::encode(score).bytes()).to_bits(), score.to_bits());
        }
    }
}

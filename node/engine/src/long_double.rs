//! The 80-bit arithmetic and 17-decimal text of INCRBYFLOAT, as Redis has them on x86-64.

use std::fmt;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round};
use slotwise_proto::number::parse_f64;

const MAX_TEXT: usize = 5 * 1024;
const DECIMALS: u32 = 17;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Infinity is accepted by name; NaN and values beyond the range are not.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() < MAX_TEXT)?;
        if let Some(value) = Self::parse_short(text) {
            return Some(value);
        }
        if text.parse::<f64>().is_err() || !text.contains(|letter: char| letter.is_ascii_digit()) {
            // Hexadecimal or a name.
            return Some(Self(Double::from_bits(parse_f64(bytes)?.to_bits().into()).convert(&mut false).value));
        }
        let value = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let was_rounded = value.status.contains(rustc_apfloat::Status::INEXACT);
        (value.value.is_finite() && !(value.value.is_zero() && was_rounded)).then_some(Self(value.value))
    }

    /// Reads the sums that it has written with one division of integers, which is many times quicker.
    fn parse_short(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        // So the digits fit in 127 bits and the divisor in 61, which leaves the quotient two bits to round by.
        if !(1..=38).contains(&(whole.len() + fraction.len())) || fraction.len() > 26 {
            return None;
        }
        let mut digits = whole.bytes().chain(fraction.bytes()).map(char::from);
        let digits = digits.try_fold(0, |sum, digit| Some(sum * 10 + u128::from(digit.to_digit(10)?)))?;
        let (shift, decimals) = (digits.leading_zeros() % 128, fraction.len() as u32);
        let (scaled, divisor) = (digits << shift, u128::from(5u64.pow(decimals)));
        let quotient = (scaled / divisor) | u128::from(!scaled.is_multiple_of(divisor));
        let value = X87DoubleExtended::from_u128(quotient).value.scalbn(-((shift + decimals) as i32));
        Some(Self(if text.starts_with('-') { -value } else { value }))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }
}

impl std::ops::Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl std::ops::Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// C's `%.17Lf` without trailing zeros. The value must be finite.
impl fmt::Display for LongDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SCALE: u128 = 10u128.pow(DECIMALS);
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, ((bits >> 64) & 0x7fff) as i32 - 16383 - 63);
        let sign = if self.0.is_negative() { "-" } else { "" };
        if exponent >= 0 {
            f.write_str(sign)?;
            return write_shifted(f, mantissa, exponent as u32);
        }
        let (scaled, shift) = (u128::from(mantissa) * SCALE, exponent.unsigned_abs().min(127));
        let (units, rest, half) = (scaled >> shift, scaled % (1 << shift), 1 << (shift - 1));
        let units = units + u128::from(rest > half || (rest == half && units % 2 == 1));
        write!(f, "{}{}", if units == 0 { "" } else { sign }, (units / SCALE) as u64)?;
        let (mut fraction, mut width) = ((units % SCALE) as u64, DECIMALS as usize);
        if fraction == 0 {
            return Ok(());
        }
        while fraction % 10 == 0 {
            (fraction, width) = (fraction / 10, width - 1);
        }
        write!(f, ".{fraction:0width$}")
    }
}

/// Prints `mantissa << shift` exactly.
fn write_shifted(f: &mut fmt::Formatter<'_>, mantissa: u64, mut shift: u32) -> fmt::Result {
    const BASE: u128 = 10u128.pow(18);
    let mut limbs = vec![u128::from(mantissa) % BASE, u128::from(mantissa) / BASE];
    while shift > 0 {
        let (step, mut carry) = (shift.min(50), 0);
        for limb in &mut limbs {
            let value = (*limb << step) + carry;
            (*limb, carry) = (value % BASE, value / BASE);
        }
        limbs.extend((carry > 0).then_some(carry));
        shift -= step;
    }
    write!(f, "{}", limbs.pop().unwrap_or(0))?;
    limbs.iter().rev().try_for_each(|limb| write!(f, "{limb:018}"))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn sum(a: &str, b: &str) -> String {
        (LongDouble::parse(a.as_bytes()).unwrap() + LongDouble::parse(b.as_bytes()).unwrap()).to_string()
    }

    #[test]
    fn sums_print_as_in_redis() {
        assert_eq!(sum("0.1", "0.2"), "0.3");
        assert_eq!(sum("512", "0.3"), "512.29999999999999999");
        assert_eq!(sum("-1e-20", "0"), "0");
        assert_eq!(sum("-2.5e2", "0x10"), "-234");
        assert_eq!(sum("1e25", "0"), "10000000000000000000000000");
    }

    #[test]
    fn short_numbers_round_as_long_ones_do() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let (len, few) =
                (rng.random_range(1..=38), [b"0123456789".as_slice(), b"0005", b"09"][rng.random_range(0..3)]);
            let mut text: String = (0..len).map(|_| char::from(few[rng.random_range(0..few.len())])).collect();
            text.insert(len - rng.random_range(0..=len.min(26)), '.');
            let expected = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).unwrap().value;
            assert_eq!(LongDouble::parse_short(&text).unwrap().0.to_bits(), expected.to_bits(), "{text}");
        }
    }

    #[test]
    fn only_numbers_in_range_parse() {
        for text in ["", ".", "-", "nan", " 1", "1e5000", "1e-5000", "1e99999999999", "1x"] {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text}");
        }
        assert!(LongDouble::parse(b"-Infinity").is_some_and(|value| !value.is_finite()));
    }
}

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

    /// Up to 19 digits and their power of ten are exact, so one division rounds correctly, and is much quicker.
    fn parse_short(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if !(1..=19).contains(&(whole.len() + fraction.len())) {
            return None;
        }
        let mut digits = whole.chars().chain(fraction.chars());
        let digits = digits.try_fold(0, |sum, digit| Some(sum * 10 + u128::from(digit.to_digit(10)?)))?;
        let exact = |integer| X87DoubleExtended::from_u128(integer).value;
        let value = if fraction.is_empty() {
            exact(digits)
        } else {
            (exact(digits) / exact(10u128.pow(fraction.len() as u32))).value
        };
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
    use super::LongDouble;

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
    fn only_numbers_in_range_parse() {
        for text in ["", ".", "-", "nan", " 1", "1e5000", "1e-5000", "1e99999999999", "1x"] {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text}");
        }
        assert!(LongDouble::parse(b"-Infinity").is_some_and(|value| !value.is_finite()));
    }
}

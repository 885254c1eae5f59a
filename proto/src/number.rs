//! Numbers as Redis reads and prints them.

/// Parses a canonical 64-bit integer: no `+`, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.len() > 19 || !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    let mut magnitude = 0u64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Parses a score. Infinity is accepted by name; NaN and values beyond a double's range are not.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_i64(text) {
        return Some(integer as f64);
    }
    let number = str::from_utf8(text).ok()?;
    let Ok(value) = number.parse::<f64>() else { return parse_hex_f64(number) };
    let out_of_range = (value == 0.0 || value.is_infinite())
        && text.iter().take_while(|byte| !matches!(byte, b'e' | b'E')).any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan() && !out_of_range).then_some(value)
}

/// C's hexadecimal form, such as `0x1.8p3`.
#[cold]
fn parse_hex_f64(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let number = unsigned.strip_prefix('0')?.strip_prefix(['x', 'X'])?;
    let (mantissa, exponent) = number.split_once(['p', 'P']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(16).map(f64::from));
    let first = digits.next()??;
    let mantissa = digits.try_fold(first, |sum, digit| Some(sum * 16.0 + digit?))?;
    let value = mantissa * (f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64).exp2();
    (value.is_finite() && (value != 0.0 || mantissa == 0.0)).then_some(sign * value)
}

/// Prints doubles without allocating, as `itoa::Buffer` does integers.
#[derive(Default)]
pub struct DoubleBuffer {
    integer: itoa::Buffer,
    shortest: zmij::Buffer,
    text: Text,
}

impl DoubleBuffer {
    /// The shortest digits that read back as `value`, in Redis's layout.
    #[inline]
    pub fn format(&mut self, value: f64) -> &[u8] {
        let integer = value as i64;
        if integer as f64 == value && integer.unsigned_abs() <= 1 << 62 {
            return if integer == 0 && value.is_sign_negative() {
                b"-0"
            } else {
                self.integer.format(integer).as_bytes()
            };
        }
        if !value.is_finite() {
            return if value.is_nan() {
                b"nan"
            } else if value > 0.0 {
                b"inf"
            } else {
                b"-inf"
            };
        }
        let shortest = self.shortest.format_finite(value);
        let has_few_decimals = || shortest.bytes().rev().take(7).any(|byte| byte == b'.');
        if (0.001..1e15).contains(&value.abs()) && (value.abs() < 10_000.0 || has_few_decimals()) {
            return shortest.as_bytes();
        }
        self.text = lay_out(shortest);
        self.text.bytes()
    }

    /// C's `%.*g`, for a finite `value` and a `precision` from 1 to 17.
    pub fn format_general(&mut self, value: f64, precision: u32) -> &[u8] {
        let integer = value as i64;
        if integer as f64 == value && integer.unsigned_abs() < 10u64.pow(precision) {
            return if integer == 0 { self.format(value) } else { self.integer.format(integer).as_bytes() };
        }
        let (digits, exponent) = round_to_digits(value.abs(), precision);
        let digits = self.integer.format(digits).as_bytes();
        let is_plain = (-4..precision as i32).contains(&exponent);
        let point = if is_plain { exponent + 1 } else { 1 };
        let (whole, mut fraction) = digits.split_at(point.max(0) as usize);
        while let [kept @ .., b'0'] = fraction {
            fraction = kept;
        }
        self.text.len = 0;
        self.text.push(&[&b"-"[..usize::from(value < 0.0)]]);
        match (whole, fraction) {
            ([], _) => self.text.push(&[b"0.", &ZEROS[..-point as usize], fraction]),
            (_, []) => self.text.push(&[whole]),
            _ => self.text.push(&[whole, b".", fraction]),
        }
        if !is_plain {
            self.text.push(&[format!("e{exponent:+03}").as_bytes()]);
        }
        self.text.bytes()
    }
}

/// The first `precision` digits of a positive number, and the power of ten of the very first.
fn round_to_digits(value: f64, precision: u32) -> (u64, i32) {
    let (mantissa, binary_exponent) = (value.to_bits() % (1 << 52) + (1 << 52), (value.to_bits() >> 52) as i32 - 1023);
    // Numbers of everyday sizes can be scaled exactly in 128 bits.
    let scaled = |exponent: i32| {
        let tens = u32::try_from(precision as i32 - 1 - exponent).ok().filter(|&tens| tens <= 27)?;
        let shift = u32::try_from(52 - binary_exponent - tens as i32).ok().filter(|shift| (1..128).contains(shift))?;
        let exact = u128::from(mantissa) * u128::from(5u64.pow(tens));
        let is_odd = (exact >> shift) % 2;
        Some((((exact + (1 << (shift - 1)) - 1 + is_odd) >> shift) as u64, exponent))
    };
    let lowest = (f64::from(binary_exponent) * std::f64::consts::LOG10_2).floor() as i32;
    let rounded = scaled(lowest).and_then(|it| if it.0 < 10u64.pow(precision) { Some(it) } else { scaled(lowest + 1) });
    rounded.unwrap_or_else(|| {
        let text = format!("{value:.*e}", precision as usize - 1).replace('.', "");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        (digits.parse().unwrap_or_default(), exponent.parse().unwrap_or_default())
    })
}

const ZEROS: &[u8] = b"00000000";

#[derive(Default)]
struct Text {
    bytes: [u8; 32],
    len: usize,
}

impl Text {
    #[inline(always)]
    fn push(&mut self, parts: &[&[u8]]) {
        for part in parts {
            self.bytes[self.len..][..part.len()].copy_from_slice(part);
            self.len += part.len();
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Chooses between plain and scientific notation for a finite, non-zero number.
fn lay_out(number: &str) -> Text {
    let (sign, number) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = number.split_once('e').map_or((number, 0), |(m, e)| (m, e.parse().unwrap_or(0)));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut all = Text::default();
    all.push(&[whole.as_bytes(), fraction.as_bytes()]);
    let leading = all.bytes().iter().take_while(|&&digit| digit == b'0').count();
    let trailing = all.bytes().iter().rev().take_while(|&&digit| digit == b'0').count();
    let digits = &all.bytes()[leading..all.len - trailing];
    // The number is `digits` times ten to the `scale`; `point` digits stand before the decimal point.
    let scale = exponent - fraction.len() as i32 + trailing as i32;
    let point = scale + digits.len() as i32;
    let magnitude = (point - 1).unsigned_abs();

    let mut text = Text::default();
    text.push(&[sign.as_bytes()]);
    if (0..8).contains(&scale) {
        text.push(&[digits, &ZEROS[..scale as usize]]);
    } else if scale < 0 && (scale > -7 || magnitude < 4) {
        match digits.split_at(point.max(0) as usize) {
            ([], _) => text.push(&[b"0.", &ZEROS[..-point as usize], digits]),
            (before, after) => text.push(&[before, b".", after]),
        }
    } else {
        let dot: &[u8] = if digits.len() > 1 { b"." } else { b"" };
        let marker = if point > 0 { b"e+" } else { b"e-" };
        text.push(&[&digits[..1], dot, &digits[1..], marker, itoa::Buffer::new().format(magnitude).as_bytes()]);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn integers_must_be_canonical() {
        assert_eq!(parse_i64(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(parse_i64(b"9223372036854775807"), Some(i64::MAX));
        for text in ["", "-", "+1", "01", "-0", " 1", "1 ", "1.0", "9223372036854775808", "99999999999999999999"] {
            assert_eq!(parse_i64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn scores_must_be_in_range() {
        assert_eq!(parse_f64(b"-Infinity"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_f64(b"0.0e99"), Some(0.0));
        assert_eq!(parse_f64(b"-0x1.8p3"), Some(-12.0));
        for text in ["", "nan", "1e999", "1e-999", " 1", "1x"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_print_in_redis_layout() {
        for text in [
            "0.1",
            "3",
            "-0",
            "1000000000000000",
            "1e+21",
            "0.00001",
            "1.5e-9",
            "1712345678.123456",
            "1.23451234567e+4",
        ] {
            assert_eq!(DoubleBuffer::default().format(text.parse().unwrap()), text.as_bytes());
        }
    }

    #[test]
    fn doubles_print_as_printf_does() {
        for (value, precision, text) in [
            (-0.0, 14, "-0"),
            (1.0 / 3.0, 14, "0.33333333333333"),
            (-0.1, 17, "-0.10000000000000001"),
            (0.125, 2, "0.12"),
            (0.375, 2, "0.38"),
            (99.96, 3, "100"),
            (999.6, 3, "1e+03"),
            (0.000_123, 14, "0.000123"),
            (0.000_012_3, 14, "1.23e-05"),
            (123_456_789_012_345.0, 14, "1.2345678901234e+14"),
            (5e-324, 14, "4.9406564584125e-324"),
            (f64::MIN, 17, "-1.7976931348623157e+308"),
        ] {
            assert_eq!(DoubleBuffer::default().format_general(value, precision), text.as_bytes(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn digits_are_rounded_exactly(digits in 1.0..10.0, tens in -30..20, precision in 1..=17u32) {
            let value = digits * 10f64.powi(tens);
            let rounded: f64 = format!("{value:.*e}", precision as usize - 1).parse().unwrap();
            prop_assert_eq!(parse_f64(DoubleBuffer::default().format_general(value, precision)), Some(rounded));
        }

        #[test]
        fn printed_doubles_read_back(value in prop_oneof![any::<f64>(), -1e25..1e25, -1e6..1e6, -0.01..0.01]) {
            prop_assert_eq!(parse_f64(DoubleBuffer::default().format(value)), Some(value));
        }
    }
}

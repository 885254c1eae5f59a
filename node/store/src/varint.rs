//! Numbers of seven bits a byte, low bits first.

#[inline]
pub fn size(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Returns the rest of `room`.
#[inline]
pub fn write(room: &mut [u8], mut number: u64) -> &mut [u8] {
    let mut at = 0;
    while number >= 0x80 {
        room[at] = number as u8 | 0x80;
        (at, number) = (at + 1, number >> 7);
    }
    room[at] = number as u8;
    &mut room[at + 1..]
}

#[inline]
pub fn read(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes[0];
        *bytes = &bytes[1..];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

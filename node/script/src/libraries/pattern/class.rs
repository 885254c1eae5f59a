//! The part of a pattern that stands for one byte.

#[derive(Clone, Copy)]
pub enum Class<'a> {
    Byte(u8),
    /// As in `[^,]`, the usual way to split a string.
    AllBut(u8),
    /// The bytes that have, or lack, one of these bits in [`TRAITS`].
    Named {
        traits: u16,
        is_negated: bool,
    },
    /// What stands between the brackets.
    Set {
        members: &'a [u8],
        is_negated: bool,
    },
}

/// The letters of the `%` classes.
const NAMES: &[u8; 10] = b"acdlpsuwxz";

/// For each byte, a bit for each of [`NAMES`] that holds it.
const TRAITS: [u16; 256] = {
    let (mut traits, mut at) = ([0; 256], 0);
    while at < 128 * NAMES.len() {
        let (byte, name) = ((at / NAMES.len()) as u8, at % NAMES.len());
        let is_member = match NAMES[name] {
            b'a' => byte.is_ascii_alphabetic(),
            b'c' => byte.is_ascii_control(),
            b'd' => byte.is_ascii_digit(),
            b'l' => byte.is_ascii_lowercase(),
            b'p' => byte.is_ascii_punctuation(),
            b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
            b'u' => byte.is_ascii_uppercase(),
            b'w' => byte.is_ascii_alphanumeric(),
            b'x' => byte.is_ascii_hexdigit(),
            _ => byte == 0,
        };
        traits[byte as usize] |= (is_member as u16) << name;
        at += 1;
    }
    traits
};

/// For each small letter, the bit of the class that it names.
const BITS: [u16; 256] = {
    let (mut bits, mut name) = ([0; 256], 0);
    while name < NAMES.len() {
        bits[NAMES[name] as usize] = 1 << name;
        name += 1;
    }
    bits
};

impl Class<'_> {
    pub const ANY: Self = Self::Named { traits: 0, is_negated: true };

    /// What `%` and this letter stand for.
    #[inline]
    pub fn named(letter: u8) -> Self {
        match BITS[usize::from(letter.to_ascii_lowercase())] {
            0 => Self::Byte(letter),
            traits => Self::Named { traits, is_negated: letter.is_ascii_uppercase() },
        }
    }

    #[inline(always)]
    pub fn holds(self, byte: u8) -> bool {
        match self {
            Self::Byte(own) => own == byte,
            Self::AllBut(other) => other != byte,
            Self::Named { traits, is_negated } => (TRAITS[usize::from(byte)] & traits != 0) != is_negated,
            Self::Set { members, is_negated } => is_in_set(members, byte) != is_negated,
        }
    }

    /// How many bytes at the start of `text` it holds.
    #[inline(always)]
    pub fn run_len(self, text: &[u8]) -> usize {
        match self {
            Self::Named { traits: 0, is_negated: true } => text.len(),
            _ => text.iter().position(|&byte| !self.holds(byte)).unwrap_or(text.len()),
        }
    }

    /// The work of one [`Class::holds`].
    #[inline]
    pub fn cost(self) -> usize {
        if let Self::Set { members, .. } = self { members.len() } else { 1 }
    }
}

#[inline]
fn is_in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let is_found;
        (is_found, members) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (Class::named(*letter).holds(byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_found {
            return true;
        }
    }
}

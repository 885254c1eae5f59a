//! Redis's compact containers, which an RDB holds as strings. Each parser returns `None` for a malformed one.
//! Only a stream is written in one.

use slotwise_store::collections::Member;

const END: u8 = 0xff;
/// In place of a count that did not fit.
const UNCOUNTED: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub enum Container {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

impl Container {
    pub fn entries(self, bytes: &[u8]) -> Result<Vec<Member<'_>>, super::Cause> {
        let (entries, fault) = match self {
            Self::Listpack => (listpack(bytes), "a malformed listpack"),
            Self::Ziplist => (ziplist(bytes), "a malformed ziplist"),
            Self::Zipmap => (zipmap(bytes), "a malformed zipmap"),
            Self::Intset => (intset(bytes), "a malformed intset"),
        };
        entries.ok_or(super::Cause::Damaged(fault))
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn byte(bytes: &mut &[u8]) -> Option<u8> {
    bytes.split_off_first().copied()
}

fn size(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes).map(|size| u32::from_le_bytes(size) as usize)
}

fn text<'a>(len: impl Into<usize>, bytes: &mut &'a [u8]) -> Option<Member<'a>> {
    bytes.split_off(..len.into()).map(Member::Text)
}

fn signed(width: usize, bytes: &mut &[u8]) -> Option<i64> {
    let bits = bytes.split_off(..width)?.iter().fold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56);
    Some(bits as i64 >> (64 - 8 * width))
}

/// Reads entries up to the end marker, which must be the last byte.
fn counted<'a>(
    mut bytes: &'a [u8],
    count: u16,
    mut entry: impl FnMut(&mut &'a [u8]) -> Option<Member<'a>>,
) -> Option<Vec<Member<'a>>> {
    let mut entries = Vec::with_capacity(usize::from(count).min(bytes.len() / 2));
    while bytes != [END] {
        entries.push(entry(&mut bytes)?);
    }
    (count == UNCOUNTED || usize::from(count) == entries.len()).then_some(entries)
}

fn listpack(whole: &[u8]) -> Option<Vec<Member<'_>>> {
    let mut bytes = whole;
    size(&mut bytes).filter(|&size| size == whole.len())?;
    let count = u16::from_le_bytes(take(&mut bytes)?);
    counted(bytes, count, |bytes| {
        let before = bytes.len();
        let entry = match byte(bytes)? {
            first @ 0x00..0x80 => Member::Integer(first.into()),
            first @ 0x80..0xc0 => text(first & 0x3f, bytes)?,
            first @ 0xc0..0xe0 => Member::Integer((i16::from_be_bytes([first, byte(bytes)?]) << 3 >> 3).into()),
            first @ 0xe0..0xf0 => text(u16::from_be_bytes([first & 0x0f, byte(bytes)?]), bytes)?,
            0xf0 => text(size(bytes)?, bytes)?,
            first @ 0xf1..=0xf3 => Member::Integer(signed(usize::from(first - 0xef), bytes)?),
            0xf4 => Member::Integer(signed(8, bytes)?),
            _ => return None,
        };
        skip_back_length(before - bytes.len(), bytes).map(|()| entry)
    })
}

/// A listpack entry ends with its own length, seven bits a byte, for reading backwards. Servers disagree on how many
/// bytes a length such as 16,383 takes, so a leading zero is allowed.
fn skip_back_length(len: usize, bytes: &mut &[u8]) -> Option<()> {
    let mut stated = usize::from(byte(bytes).filter(|&first| first < 0x80)?);
    while stated < len {
        stated = stated << 7 | usize::from(byte(bytes)?.checked_sub(0x80)?);
    }
    (stated == len).then_some(())
}

fn ziplist(whole: &[u8]) -> Option<Vec<Member<'_>>> {
    let mut bytes = whole;
    size(&mut bytes).filter(|&size| size == whole.len())?;
    let _last_entry_offset = size(&mut bytes)?;
    let count = u16::from_le_bytes(take(&mut bytes)?);
    let mut previous_len = 0;
    counted(bytes, count, |bytes| {
        let before = bytes.len();
        short_or_long(bytes).filter(|&stated| stated == previous_len)?;
        let entry = match byte(bytes)? {
            first @ 0x00..0x40 => text(first, bytes)?,
            first @ 0x40..0x80 => text(u16::from_be_bytes([first & 0x3f, byte(bytes)?]), bytes)?,
            0x80..0xc0 => text(u32::from_be_bytes(take(bytes)?) as usize, bytes)?,
            0xc0 => Member::Integer(signed(2, bytes)?),
            0xd0 => Member::Integer(signed(4, bytes)?),
            0xe0 => Member::Integer(signed(8, bytes)?),
            0xf0 => Member::Integer(signed(3, bytes)?),
            first @ 0xf1..=0xfd => Member::Integer((first - 0xf1).into()),
            0xfe => Member::Integer(signed(1, bytes)?),
            _ => return None,
        };
        previous_len = before - bytes.len();
        Some(entry)
    })
}

/// A length in a ziplist or a zipmap.
fn short_or_long(bytes: &mut &[u8]) -> Option<usize> {
    match byte(bytes)? {
        END => None,
        0xfe => size(bytes),
        len => Some(len.into()),
    }
}

fn zipmap(mut bytes: &[u8]) -> Option<Vec<Member<'_>>> {
    let count = byte(&mut bytes).map(|pairs| if pairs < 0xfe { u16::from(pairs) * 2 } else { UNCOUNTED })?;
    let mut is_value = true;
    counted(bytes, count, |bytes| {
        is_value = !is_value;
        let len = short_or_long(bytes)?;
        let padding = if is_value { byte(bytes)? } else { 0 };
        let entry = text(len, bytes)?;
        text(padding, bytes).map(|_| entry)
    })
}

fn intset(mut bytes: &[u8]) -> Option<Vec<Member<'_>>> {
    let width = size(&mut bytes).filter(|width| matches!(width, 2 | 4 | 8))?;
    let count = size(&mut bytes).filter(|count| count.checked_mul(width) == Some(bytes.len()))?;
    let (mut entries, mut previous) = (Vec::with_capacity(count), None);
    while let Some(number) = signed(width, &mut bytes) {
        if previous.replace(number) >= Some(number) {
            return None;
        }
        entries.push(Member::Integer(number));
    }
    Some(entries)
}

/// Makes a listpack.
#[derive(Default)]
pub struct ListpackWriter {
    bytes: Vec<u8>,
    count: usize,
}

impl ListpackWriter {
    const HEADER: usize = 4 + 2;

    pub fn begin(&mut self) {
        self.bytes.clear();
        self.bytes.resize(Self::HEADER, 0);
        self.count = 0;
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.entry(&bytes[..1], &[]),
            -0x1000..0x1000 => self.entry(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.entry(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.entry(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.entry(&[0xf3], &bytes[..4]),
            _ => self.entry(&[0xf4], &bytes),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        let [a, b, c, d] = (text.len() as u32).to_le_bytes();
        match (slotwise_proto::number::parse_i64(text), text.len()) {
            (Some(number), _) => self.integer(number),
            (_, 0..0x40) => self.entry(&[0x80 | a], text),
            (_, 0x40..0x1000) => self.entry(&[0xe0 | b, a], text),
            _ => self.entry(&[0xf0, a, b, c, d], text),
        }
    }

    #[inline(always)]
    fn entry(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let len = head.len() + body.len();
        let width = len.ilog2() as usize / 7 + 1;
        self.bytes.push((len >> (7 * (width - 1))) as u8);
        (0..width - 1).rev().for_each(|place| self.bytes.push((len >> (7 * place)) as u8 | 0x80));
        self.count += 1;
    }

    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let (size, count) = (self.bytes.len() as u32, u16::try_from(self.count).unwrap_or(UNCOUNTED));
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..Self::HEADER].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }
}

//! A Bloom filter, framed as a module's value so that any RDB tool can skip it: the header, then each layer's bits.

use std::io::{self, BufRead, Write};

use slotwise_store::bloom::{Bloom, MAX_LAYERS};
use slotwise_store::{Kind, Object, OwnedValue};

use super::writer::{write_length, write_string};
use super::{Cause, Source, code};

/// The name `SlotBloom` in base 64, and version 1 in ten bits.
const TYPE_ID: usize = 0x4a5a_2d06_5a28_9801;
const STRING: usize = 5;
const END: usize = 0;
const DAMAGED: Cause = Cause::Damaged("a malformed Bloom filter");

pub fn write(out: &mut impl Write, filter: &Bloom) -> io::Result<()> {
    write_length(out, TYPE_ID)?;
    let (header, mut offset) = (filter.header(), 0);
    let layers = std::iter::from_fn(|| filter.bits_from(offset).inspect(|bits| offset += bits.len()));
    for part in std::iter::once(&header[..]).chain(layers) {
        write_length(out, STRING)?;
        write_string(out, part)?;
    }
    write_length(out, END)
}

pub fn read(source: &mut Source<impl BufRead>) -> Result<OwnedValue, Cause> {
    if source.length()? != TYPE_ID {
        return Err(Cause::unreadable(code::MODULE));
    }
    let mut parts = Vec::new();
    loop {
        match source.length()? {
            STRING if parts.len() <= MAX_LAYERS => source.string(parts.push_mut(Vec::new()))?,
            END => break,
            _ => return Err(DAMAGED),
        }
    }
    let mut parts = parts.into_iter();
    let filter = parts.next().and_then(|header| Bloom::from_parts(&header, |_| parts.next().map(Into::into)));
    filter.filter(|_| parts.len() == 0).map(|it| OwnedValue::new(Kind::Bloom, Object::Bloom(it))).ok_or(DAMAGED)
}

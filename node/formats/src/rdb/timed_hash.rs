//! Hashes with field deadlines, in Redis's four layouts and Valkey's one.

use std::io::{self, BufRead, Write};

use slotwise_store::collections::{Draft, HashMut, HashRef, LATEST_FIELD_DEADLINE};
use slotwise_store::{Limits, OwnedValue, UnixMillis};

use super::containers::Container;
use super::writer::{write_length, write_string};
use super::{Cause, Source, code};

const BAD_DEADLINE: Cause = Cause::Damaged("a field deadline that is out of range");

/// Writes the layout of `code::TIMED_HASH`: deadlines count from just before the earliest, and zero stands for none.
pub fn write(out: &mut impl Write, hash: HashRef<'_>, earliest: UnixMillis) -> io::Result<()> {
    out.write_all(&earliest.to_le_bytes())?;
    write_length(out, hash.len())?;
    hash.iter_timed().try_for_each(|((field, value), deadline)| {
        write_length(out, deadline.map_or(0, |deadline| deadline - earliest + 1) as usize)?;
        write_string(out, field)?;
        write_string(out, value)
    })
}

pub fn read(
    source: &mut Source<impl BufRead>,
    code: u8,
    is_valkey: bool,
    limits: &Limits,
) -> Result<Option<OwnedValue>, Cause> {
    let (mut draft, mut field, mut value) = (Draft::new(limits), Vec::new(), Vec::new());
    let mut hash = HashMut::open(&mut draft).expect("a new draft has no type");
    let mut add = |field: &[u8], value: &[u8], deadline: Option<UnixMillis>| {
        if deadline.is_some_and(i64::is_negative) {
            return Err(BAD_DEADLINE);
        }
        // Valkey allows later deadlines than Redis does. Zero would read as none.
        let deadline = deadline.map(|deadline| deadline.clamp(1, LATEST_FIELD_DEADLINE));
        hash.set_until(field, value, deadline).then_some(()).ok_or(Cause::Damaged("a repeated field or member"))
    };
    let earliest = match code {
        code::TIMED_HASH | code::TIMED_HASH_LISTPACK => i64::from_le_bytes(source.array()?),
        _ => 1,
    };
    if matches!(code, code::TIMED_HASH_LISTPACK | code::TIMED_HASH_LISTPACK_EARLY) {
        source.string(&mut value)?;
        let entries = Container::Listpack.entries(&value)?;
        let (triples, []) = entries.as_chunks() else { return Err(Cause::Damaged("a field without its deadline")) };
        for &[field, value, deadline] in triples {
            let deadline = Some(deadline.integer().ok_or(BAD_DEADLINE)?).filter(|&deadline| deadline != 0);
            field.with_text(|field| value.with_text(|value| add(field, value, deadline)))?;
        }
        return Ok(draft.finish());
    }
    let is_deadline_last = is_valkey && code == code::TIMED_HASH_EARLY;
    for _ in 0..source.length()? {
        let offset = if is_deadline_last { 0 } else { source.length()? as u64 };
        source.string(&mut field)?;
        source.string(&mut value)?;
        let deadline = match offset {
            _ if is_deadline_last => Some(i64::from_le_bytes(source.array()?)).filter(|&deadline| deadline != -1),
            0 => None,
            _ => Some(earliest.checked_add_unsigned(offset - 1).ok_or(BAD_DEADLINE)?),
        };
        add(&field, &value, deadline)?;
    }
    Ok(draft.finish())
}

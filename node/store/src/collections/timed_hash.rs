//! Hashes with field deadlines. A hash becomes one with its first deadline, and plain again with the loss of its last.
//!
//! The packed form is a plain hash's rows, then a [`Stamp`] for each row, then the earliest of those.

use super::holder::Holder;
use super::map::{self, Either};
use super::rows::{self, Rows};
use super::table::Table;
use super::timed_table::{Stamp, TimedTable};
use crate::{Kind, Object, Payload, UnixMillis, Value};

type Stamps = [[u8; Stamp::BYTES]];

#[derive(Clone, Copy)]
pub enum Timed<'a> {
    Packed(&'a [u8]),
    Table(&'a TimedTable),
}

impl<'a> Timed<'a> {
    #[inline]
    pub fn of(value: Option<Value<'a>>) -> Option<Self> {
        match value.filter(|value| value.kind == Kind::TimedHash)?.payload {
            Payload::Bytes(bytes) => Some(Self::Packed(bytes)),
            Payload::Object(Object::TimedTable(table)) => Some(Self::Table(table)),
            Payload::Object(_) => None,
        }
    }

    pub fn get(self, field: &[u8]) -> Option<(&'a [u8], Option<UnixMillis>)> {
        match self {
            Self::Packed(bytes) => {
                let (place, value) = Rows::<true>::new(bytes).find(field)?;
                Some((value, Stamp::decode(stamps(bytes)[place.index])))
            }
            Self::Table(table) => table.get(field),
        }
    }

    #[inline]
    pub fn earliest(self) -> Option<UnixMillis> {
        match self {
            Self::Packed(bytes) => Stamp::decode(*bytes.last_chunk()?),
            Self::Table(table) => table.earliest(),
        }
    }

    /// The deadline of each field, in the order of iteration.
    pub fn deadlines(self) -> impl Iterator<Item = Option<UnixMillis>> {
        match self {
            Self::Packed(bytes) => Either::Left(stamps(bytes).iter().map(|&stamp| Stamp::decode(stamp))),
            Self::Table(table) => Either::Right(table.fields().deadlines()),
        }
    }

    pub fn count_before(self, time: UnixMillis) -> usize {
        match self {
            Self::Packed(_) => self.deadlines().flatten().filter(|&deadline| deadline < time).count(),
            Self::Table(table) => table.count_before(time),
        }
    }

    /// Up to `most` fields whose deadline is before `time`.
    pub fn due_before(self, time: UnixMillis, most: usize) -> impl Iterator<Item = &'a [u8]> {
        match self {
            Self::Packed(bytes) => {
                let rows = Rows::<true>::new(bytes).iter().zip(self.deadlines());
                Either::Left(rows.filter_map(move |((field, _), at)| (at? < time).then_some(field)).take(most))
            }
            Self::Table(table) => Either::Right(table.first_due(table.count_before(time).min(most))),
        }
    }
}

fn trailer_len(bytes: &[u8]) -> usize {
    (Rows::<true>::new(bytes).len() + 1) * Stamp::BYTES
}

fn stamps(bytes: &[u8]) -> &Stamps {
    bytes[bytes.len() - trailer_len(bytes)..bytes.len() - Stamp::BYTES].as_chunks().0
}

/// Stores a field with a deadline or none, and says whether it is new. The hash may be plain or missing.
pub fn put(holder: &mut impl Holder, field: &[u8], value: &[u8], deadline: Option<UnixMillis>) -> bool {
    make_timed(holder);
    let is_new = match put_packed(holder, field, value, deadline) {
        Some(is_new) => is_new,
        None => table_mut(holder).put(field, value, deadline),
    };
    settle(holder);
    is_new
}

/// Changes the deadline of a field that exists.
pub fn set_deadline(holder: &mut impl Holder, field: &[u8], deadline: Option<UnixMillis>) {
    make_timed(holder);
    match Timed::of(holder.value()) {
        Some(Timed::Packed(bytes)) => {
            if let Some((place, _)) = Rows::<true>::new(bytes).find(field) {
                set_stamp(holder, place.index, deadline);
            }
        }
        _ => table_mut(holder).set_deadline(field, deadline),
    }
    settle(holder);
}

/// Shows the field's value to `leaving`, and says whether it was there.
pub fn remove(holder: &mut impl Holder, field: &[u8], leaving: impl FnOnce(&[u8])) -> bool {
    if let Some(Timed::Packed(bytes)) = Timed::of(holder.value()) {
        let Some((place, value)) = Rows::<true>::new(bytes).find(field) else { return false };
        leaving(value);
        let at = bytes.len() - trailer_len(bytes) + place.index * Stamp::BYTES;
        set_stamp(holder, place.index, None);
        holder.splice(at..at + Stamp::BYTES, 0);
        rows::remove::<true>(holder, place, 1);
    } else if !table_mut(holder).remove(field, leaving) {
        return false;
    }
    settle(holder);
    true
}

/// `None` if the hash is a table, or has just become one.
fn put_packed(holder: &mut impl Holder, field: &[u8], value: &[u8], deadline: Option<UnixMillis>) -> Option<bool> {
    let Timed::Packed(bytes) = Timed::of(holder.value())? else { return None };
    let trailer_len = trailer_len(bytes);
    let Some((index, is_new)) = map::put_packed::<true>(holder, field, value, trailer_len) else {
        let mut table = TimedTable::new(Table::from_distinct(Kind::Hash, std::iter::empty(), |_, _| ()));
        for ((field, value), &stamp) in Rows::<true>::new(holder.bytes()).iter().zip(stamps(holder.bytes())) {
            table.put(field, value, Stamp::decode(stamp));
        }
        holder.set_object(Kind::TimedHash, Object::TimedTable(table.into()));
        return None;
    };
    if is_new {
        let at = holder.bytes().len() - Stamp::BYTES;
        holder.splice(at..at, Stamp::BYTES)[at..][..Stamp::BYTES].copy_from_slice(&Stamp::encode(None));
    }
    set_stamp(holder, index, deadline);
    Some(is_new)
}

fn set_stamp(holder: &mut impl Holder, index: usize, deadline: Option<UnixMillis>) {
    let bytes = holder.bytes_mut();
    let start = bytes.len() - trailer_len(bytes);
    let Some((earliest, stamps)) = bytes[start..].as_chunks_mut().0.split_last_mut() else { return };
    let old = std::mem::replace(&mut stamps[index], Stamp::encode(deadline));
    *earliest = Stamp::encode(match old == *earliest {
        true => stamps.iter().filter_map(|&stamp| Stamp::decode(stamp)).min(),
        false => Stamp::decode(*earliest).into_iter().chain(deadline).min(),
    });
}

fn make_timed(holder: &mut impl Holder) {
    if holder.kind() == Some(Kind::TimedHash) {
        return;
    }
    holder.create_if_missing(Kind::Hash, &rows::EMPTY);
    if !convert_object(holder) {
        rows::extend(holder);
        let (end, len) = (holder.bytes().len(), trailer_len(holder.bytes()));
        holder.splice(end..end, len)[end..].as_chunks_mut().0.fill(Stamp::encode(None));
    }
    holder.set_kind(Kind::TimedHash);
}

/// Ends every change.
fn settle(holder: &mut impl Holder) {
    holder.mark_changed();
    if Timed::of(holder.value()).and_then(Timed::earliest).is_some() {
        return holder.note_field_deadlines();
    }
    if map::Map::<true>::new(holder.value()).len() == 0 {
        return holder.remove();
    }
    holder.set_kind(Kind::Hash);
    if !convert_object(holder) {
        let end = holder.bytes().len();
        holder.splice(end - trailer_len(holder.bytes())..end, 0);
    }
}

/// Turns a plain table into a timed one or back, in constant time. False if the hash is packed.
fn convert_object(holder: &mut impl Holder) -> bool {
    let Some(object) = holder.object_mut() else { return false };
    *object = match std::mem::take(object) {
        Object::Table(table) => Object::TimedTable(TimedTable::new(*table).into()),
        Object::TimedTable(timed) => Object::Table(timed.into_fields().into()),
        other => other,
    };
    true
}

fn table_mut(holder: &mut impl Holder) -> &mut TimedTable {
    match holder.object_mut() {
        Some(Object::TimedTable(table)) => table,
        _ => unreachable!("a hash with deadlines that is not packed is a timed table"),
    }
}

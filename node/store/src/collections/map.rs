//! What hashes, sets and sorted sets share: unique keys, held in packed rows or in a table.
//!
//! Rows stay packed as long as Redis would keep a listpack. Past that they are *promoted*: `OBJECT ENCODING` names
//! Redis's big form, but they move to a table only once there is enough of them for a table to pay.

use std::collections::HashSet;

use rand::{Rng, RngExt};

use super::holder::Holder;
use super::rows::{self, Row, Rows};
use super::table::{self, Table};
use crate::{Kind, Limits, Object, Payload, Value};

const MAX_PROMOTED_ROWS: usize = 128;
const MAX_PROMOTED_BYTES: usize = 3800;
/// A table that shrinks to this is packed again.
const TINY_TABLE_ROWS: usize = 32;

/// Redis's `*-max-listpack-entries` and `*-max-listpack-value` for one type.
#[derive(Clone, Copy)]
pub struct Thresholds {
    entries: usize,
    value: usize,
}

impl Thresholds {
    #[inline]
    pub fn of(kind: Kind, limits: &Limits) -> Self {
        match kind {
            Kind::Hash => Self { entries: limits.hash_entries, value: limits.hash_value },
            Kind::SortedSet => Self { entries: limits.zset_entries, value: limits.zset_value },
            _ => Self { entries: limits.set_entries, value: limits.set_value },
        }
    }
}

#[derive(Clone, Copy)]
pub enum Map<'a, const PAIRS: bool> {
    Packed(Rows<'a, PAIRS>),
    Table(&'a Table),
}

impl<'a, const PAIRS: bool> Map<'a, PAIRS> {
    #[inline]
    pub fn new(value: Option<Value<'a>>) -> Self {
        match value.map(|value| value.payload) {
            Some(Payload::Bytes(bytes)) => Self::Packed(Rows::new(bytes)),
            Some(Payload::Object(Object::Table(table))) => Self::Table(table),
            Some(Payload::Object(Object::TimedTable(timed))) => Self::Table(timed.fields()),
            _ => Self::Packed(Rows::new(&rows::EMPTY)),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(rows) => rows.len(),
            Self::Table(table) => table.len(),
        }
    }

    pub fn is_listpack(self) -> bool {
        matches!(self, Self::Packed(rows) if !rows.is_promoted())
    }

    #[inline]
    pub fn get(self, key: &[u8]) -> Option<&'a [u8]> {
        match self {
            Self::Packed(rows) => rows.find(key).map(|(_, value)| value),
            Self::Table(table) => table.get(key),
        }
    }

    #[inline]
    pub fn iter(self) -> Either<rows::Iter<'a, PAIRS>, table::Iter<'a>> {
        match self {
            Self::Packed(rows) => Either::Left(rows.iter()),
            Self::Table(table) => Either::Right(table.iter()),
        }
    }

    pub fn random(self, rng: &mut impl Rng) -> Row<'a> {
        match self {
            Self::Packed(rows) => rows.row(rows.place(rng.random_range(0..rows.len()))),
            Self::Table(table) => table.records().row(table.random(rng)),
        }
    }

    /// Visits `count` different rows, or all of them in order if there are no more than that.
    pub fn sample(self, count: usize, rng: &mut impl Rng, mut visit: impl FnMut(Row<'a>)) {
        match self {
            _ if count >= self.len() => self.iter().for_each(visit),
            Self::Packed(rows) => {
                rand::seq::index::sample(rng, rows.len(), count).iter().for_each(|at| visit(rows.row(rows.place(at))));
            }
            Self::Table(table) if count < table.len() / 16 => {
                let mut seen = HashSet::with_capacity_and_hasher(count, foldhash::fast::RandomState::default());
                let handles = std::iter::repeat_with(|| table.random(rng)).filter(|&handle| seen.insert(handle));
                let handles: Vec<_> = handles.take(count).inspect(|&handle| table.records().prefetch(handle)).collect();
                handles.into_iter().for_each(|handle| visit(table.records().row(handle)));
            }
            Self::Table(table) => {
                let mut wanted = count;
                for (row, left) in table.iter().zip((1..=table.len()).rev()) {
                    if rng.random_range(0..left) < wanted {
                        wanted -= 1;
                        visit(row);
                    }
                }
            }
        }
    }

    /// Visits about `count` rows from `cursor` on, and returns the next cursor. Packed rows all come at once.
    pub fn scan(self, mut cursor: u64, count: usize, mut visit: impl FnMut(Row<'a>)) -> u64 {
        let Self::Table(table) = self else {
            self.iter().for_each(visit);
            return 0;
        };
        let mut visited = 0;
        for _ in 0..count.saturating_mul(10) {
            cursor = table.scan(cursor, |row| {
                visited += 1;
                visit(row);
            });
            if cursor == 0 || visited >= count {
                break;
            }
        }
        cursor
    }
}

/// One of two iterators with the same items.
#[derive(Clone)]
pub enum Either<L, R> {
    Left(L),
    Right(R),
}

impl<L: Iterator, R: Iterator<Item = L::Item>> Iterator for Either<L, R> {
    type Item = L::Item;

    #[inline]
    fn next(&mut self) -> Option<L::Item> {
        match self {
            Self::Left(left) => left.next(),
            Self::Right(right) => right.next(),
        }
    }

    #[inline]
    fn fold<B, F: FnMut(B, L::Item) -> B>(self, init: B, f: F) -> B {
        match self {
            Self::Left(left) => left.fold(init, f),
            Self::Right(right) => right.fold(init, f),
        }
    }
}

/// What must happen to packed rows before they take a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    None,
    Promote,
    Unpack,
}

impl Growth {
    /// For rows that will number `len` and take `bytes`, and are getting a key or value of `part_len` bytes.
    #[inline]
    pub fn of(is_promoted: bool, len: usize, bytes: usize, part_len: usize, limit: Thresholds) -> Self {
        if !is_promoted && len <= limit.entries.min(rows::MAX_ROWS) && part_len <= limit.value.min(rows::MAX_PART_LEN) {
            Self::None
        } else if len <= MAX_PROMOTED_ROWS && bytes <= MAX_PROMOTED_BYTES {
            Self::Promote
        } else {
            Self::Unpack
        }
    }
}

/// Applies Redis's rule that a command with more rows than a listpack may hold converts it before adding any.
#[inline]
pub fn expect(holder: &mut impl Holder, kind: Kind, count: usize) {
    if count > Thresholds::of(kind, holder.limits()).entries {
        holder.create_if_missing(kind, &rows::EMPTY);
        if !holder.bytes().is_empty() && !rows::is_promoted(holder.bytes()) {
            holder.reencode(rows::promote);
        }
    }
}

/// Stores a row of a hash or a set, and says whether its key is new.
#[inline]
pub fn put<const PAIRS: bool>(holder: &mut impl Holder, key: &[u8], value: &[u8]) -> bool {
    holder.create_if_missing(kind::<PAIRS>(), &rows::EMPTY);
    if let Some(Value { payload: Payload::Bytes(_), .. }) = holder.value() {
        if let Some((_, is_new)) = put_packed::<PAIRS>(holder, key, value, 0) {
            return is_new;
        }
        let table = Table::from_distinct(kind::<PAIRS>(), Rows::<PAIRS>::new(holder.bytes()).iter(), |_, _| ());
        holder.set_object(kind::<PAIRS>(), Object::Table(table));
    }
    let table = table_mut(holder);
    let lookup = table.lookup(key);
    if PAIRS || lookup.handle().is_none() {
        table.put(lookup, key, value);
        table.pack(|_, _| ());
        holder.mark_changed();
    }
    lookup.handle().is_none()
}

/// Stores a row among packed ones, which `trailer` other bytes follow. Returns its index and whether it is new, or
/// `None` if the rows must move to a table first.
#[inline(always)]
pub fn put_packed<const PAIRS: bool>(
    holder: &mut impl Holder,
    key: &[u8],
    value: &[u8],
    trailer: usize,
) -> Option<(usize, bool)> {
    let bytes = holder.bytes();
    let bytes = &bytes[..bytes.len() - trailer];
    let rows = Rows::<PAIRS>::new(bytes);
    let (found, end) = (rows.find(key), rows.end());
    if !PAIRS && let Some((place, _)) = found {
        return Some((place.index, false));
    }
    let bytes = bytes.len() + value.len();
    let (len, bytes) = found.map_or((rows.len() + 1, bytes + key.len()), |(_, old)| (rows.len(), bytes - old.len()));
    let found = found.map(|(place, _)| place);
    let limit = Thresholds::of(kind::<PAIRS>(), holder.limits());
    match Growth::of(rows.is_promoted(), len, bytes, key.len().max(value.len()), limit) {
        Growth::Unpack => return None,
        Growth::Promote => rows::promote(holder),
        Growth::None => {}
    }
    match found {
        Some(place) => rows::set_value(holder, place, value),
        None => rows::insert::<PAIRS>(holder, end, key, value),
    }
    Some((found.unwrap_or(end).index, found.is_none()))
}

/// Removes a row that is packed or in a plain table, shows its value to `leaving`, and says whether it was there.
#[inline]
pub fn remove<const PAIRS: bool>(holder: &mut impl Holder, key: &[u8], leaving: impl FnOnce(&[u8])) -> bool {
    match Map::<PAIRS>::new(holder.value()) {
        Map::Packed(rows) => {
            let Some((place, value)) = rows.find(key) else { return false };
            leaving(value);
            if rows.len() == 1 {
                holder.remove();
            } else {
                rows::remove::<PAIRS>(holder, place, 1);
            }
        }
        Map::Table(table) => {
            let lookup = table.lookup(key);
            let Some(handle) = lookup.handle() else { return false };
            leaving(table.records().row(handle).1);
            if table.len() == 1 {
                holder.remove();
                return true;
            }
            holder.mark_changed();
            let table = table_mut(holder);
            table.remove(lookup);
            table.pack(|_, _| ());
            if let Some(packed) = repacked::<PAIRS, _>(table.len(), || table.iter()) {
                holder.set_bytes(kind::<PAIRS>(), &packed);
            }
        }
    }
    true
}

/// The rows of a table that has become tiny, packed and promoted.
#[inline]
pub fn repacked<'a, const PAIRS: bool, I>(len: usize, table_rows: impl Fn() -> I) -> Option<Vec<u8>>
where
    I: Iterator<Item = Row<'a>>,
{
    let bytes = || table_rows().map(|(key, value)| key.len() + value.len()).sum::<usize>();
    if len > TINY_TABLE_ROWS || bytes() > MAX_PROMOTED_BYTES / 2 {
        return None;
    }
    rows::pack::<PAIRS>(table_rows().collect::<Vec<_>>().into_iter(), true)
}

fn kind<const PAIRS: bool>() -> Kind {
    if PAIRS { Kind::Hash } else { Kind::Set }
}

#[inline]
fn table_mut(holder: &mut impl Holder) -> &mut Table {
    match holder.object_mut() {
        Some(Object::Table(table)) => table,
        _ => unreachable!("a hash or set that is not packed is a table"),
    }
}

//! What hashes, sets and sorted sets share: unique keys, held in packed rows or in a table.
//!
//! Rows stay packed as long as Redis would keep a listpack. Past that they are *promoted*: `OBJECT ENCODING` names
//! Redis's big form, but they move to a table only once there is enough of them for a table to pay.

use std::collections::HashSet;

use rand::{Rng, RngExt};

use super::holder::Holder;
use super::rows::{self, Row, Rows};
use super::searches::Searches;
use super::table::{self, Table};
use crate::{Kind, Limits, Object, Payload, Value};

const MAX_PROMOTED_ROWS: usize = 128;
const MAX_PROMOTED_BYTES: usize = 3800;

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

    /// Tells one map from another.
    pub fn address(self) -> usize {
        match self {
            Self::Packed(rows) => rows.address(),
            Self::Table(table) => std::ptr::from_ref(table).addr(),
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

    /// Shows `visit` the value of each key, or that there is none.
    #[inline]
    pub fn get_all<'k>(self, keys: impl Iterator<Item = &'k [u8]> + Clone, mut visit: impl FnMut(Option<&'a [u8]>)) {
        let Self::Table(table) = self else { return keys.for_each(|key| visit(self.get(key))) };
        let mut searches = Searches::new(keys.map(|key| (key, ())));
        while let Some((lookup, ..)) = searches.next(table) {
            visit(lookup.handle().map(|handle| table.records().row(handle).1));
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
            Self::Table(table) if count < table.len() / 4 => {
                let mut seen = HashSet::with_capacity_and_hasher(count, foldhash::fast::RandomState::default());
                let handles = table.randoms(rng).filter(|&handle| seen.insert(handle));
                handles.take(count).for_each(|handle| visit(table.records().row(handle)));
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

/// Stores rows of a hash or a set, and returns how many keys are new. A missing key must get at least one.
#[inline]
pub fn put<'r, const PAIRS: bool>(holder: &mut impl Holder, mut rows: impl Iterator<Item = Row<'r>> + Clone) -> usize {
    holder.create_if_missing(kind::<PAIRS>(), &rows::EMPTY);
    let mut added = 0;
    if holder.is_packed() {
        loop {
            let mut later = rows.clone();
            let Some((key, value)) = later.next() else { return added };
            let Some((_, is_new)) = put_packed::<PAIRS>(holder, key, value, 0) else { break };
            (rows, added) = (later, added + usize::from(is_new));
        }
        let table = Table::from_distinct(kind::<PAIRS>(), Rows::<PAIRS>::new(holder.bytes()).iter(), |_, _| ());
        holder.set_object(kind::<PAIRS>(), Object::Table(table.into()));
    }
    let (table, mut searches) = (table_mut(holder), Searches::new(rows));
    while let Some((lookup, key, value)) = searches.next(table) {
        if PAIRS || lookup.handle().is_none() {
            table.put(lookup, key, value);
            table.pack(|_, _| ());
        }
        added += usize::from(lookup.handle().is_none());
    }
    if PAIRS || added > 0 {
        holder.mark_changed();
    }
    added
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

/// Removes rows that are packed or in a plain table, shows their values to `leaving`, and returns how many there were.
#[inline]
pub fn remove<'k, const PAIRS: bool>(
    holder: &mut impl Holder,
    keys: impl Iterator<Item = &'k [u8]> + Clone,
    mut leaving: impl FnMut(&[u8]),
) -> usize {
    let Map::Table(table) = Map::<PAIRS>::new(holder.value()) else {
        return keys.filter(|key| remove_packed::<PAIRS>(holder, key, &mut leaving)).count();
    };
    // Opening a table for changes copies it if it is shared, so that waits until a key is found.
    let (old_len, mut searches) = (table.len(), Searches::new(keys.map(|key| (key, ()))));
    let mut found = std::iter::from_fn(|| searches.next(table)).find(|(lookup, ..)| lookup.handle().is_some());
    if found.is_none() {
        return 0;
    }
    holder.mark_changed();
    let table = table_mut(holder);
    while let Some((lookup, ..)) = found {
        if let Some(handle) = lookup.handle() {
            leaving(table.records().row(handle).1);
            table.remove(lookup);
            table.pack(|_, _| ());
        }
        found = searches.next(table);
    }
    let len = table.len();
    if len == 0 {
        holder.remove();
    } else if let Some(packed) = repacked::<PAIRS, _>(table, || table.iter()) {
        holder.set_bytes(kind::<PAIRS>(), &packed);
    }
    old_len - len
}

/// Says whether the row was there.
#[inline]
pub fn remove_packed<const PAIRS: bool>(holder: &mut impl Holder, key: &[u8], leaving: impl FnOnce(&[u8])) -> bool {
    let Map::Packed(rows) = Map::<PAIRS>::new(holder.value()) else { return false };
    let Some((place, value)) = rows.find(key) else { return false };
    leaving(value);
    if rows.len() == 1 {
        holder.remove();
    } else {
        rows::remove::<PAIRS>(holder, place, 1);
    }
    true
}

/// The rows of a table that has become small, packed and promoted.
#[inline]
pub fn repacked<'a, const PAIRS: bool, I>(table: &Table, table_rows: impl FnOnce() -> I) -> Option<Vec<u8>>
where
    I: Iterator<Item = Row<'a>>,
{
    // Short of the limits, so that a collection near them does not move back and forth.
    if table.len() > MAX_PROMOTED_ROWS * 7 / 8 || table.record_bytes() > MAX_PROMOTED_BYTES * 7 / 8 {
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

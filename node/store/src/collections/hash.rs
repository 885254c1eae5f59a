//! Hashes. A packed one keeps its fields in the order in which they were added.

use std::iter;

use rand::seq::IteratorRandom;
use rand::{Rng, RngExt};

use super::builder::{self, Builder};
use super::check;
use super::holder::Holder;
use super::map::{self, Either, Map};
use super::rows::{self, Row};
use super::timed_hash::{self, Timed};
use crate::{Kind, UnixMillis, Value, WrongType};

const KINDS: &[Kind] = &[Kind::Hash, Kind::TimedHash];

#[derive(Clone, Copy)]
pub struct HashRef<'a> {
    map: Map<'a, true>,
    timed: Option<Timed<'a>>,
    /// Set only if a field's deadline is before it. Such fields are left out.
    hidden_before: Option<UnixMillis>,
}

impl<'a> HashRef<'a> {
    #[inline]
    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        check(value.map(|value| value.kind), KINDS).map(|()| Self::new(value))
    }

    #[inline]
    pub(super) fn new(value: Option<Value<'a>>) -> Self {
        Self { map: Map::new(value), timed: Timed::of(value), hidden_before: None }
    }

    /// The same hash without the fields whose deadline is before `time`.
    #[inline]
    pub fn as_of(self, time: UnixMillis) -> Self {
        Self { hidden_before: self.earliest_deadline().filter(|&earliest| earliest < time).map(|_| time), ..self }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.map.len() - self.hidden_before.zip(self.timed).map_or(0, |(time, timed)| timed.count_before(time))
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self.map {
            Map::Packed(rows) if self.map.is_listpack() && rows.is_extended() => "listpackex",
            _ if self.map.is_listpack() => "listpack",
            _ => "hashtable",
        }
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<&'a [u8]> {
        match self.hidden_before {
            None => self.map.get(field),
            Some(_) => self.get_timed(field).map(|(value, _)| value),
        }
    }

    /// Shows `visit` the value of each field, or that there is none.
    #[inline]
    pub fn get_all<'f>(self, fields: impl Iterator<Item = &'f [u8]> + Clone, mut visit: impl FnMut(Option<&'a [u8]>)) {
        match self.hidden_before {
            None => self.map.get_all(fields, visit),
            Some(_) => fields.for_each(|field| visit(self.get(field))),
        }
    }

    /// A field's value, and its deadline if it has one.
    #[inline]
    pub fn get_timed(self, field: &[u8]) -> Option<(&'a [u8], Option<UnixMillis>)> {
        let Some(timed) = self.timed else { return self.map.get(field).map(|value| (value, None)) };
        timed.get(field).filter(|&(_, deadline)| self.shows(deadline))
    }

    #[inline]
    pub fn earliest_deadline(self) -> Option<UnixMillis> {
        self.timed?.earliest()
    }

    /// Up to `most` fields whose deadline is before `time`.
    pub fn due_before(self, time: UnixMillis, most: usize) -> impl Iterator<Item = &'a [u8]> {
        self.timed.into_iter().flat_map(move |timed| timed.due_before(time, most))
    }

    /// Every field with its value.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Row<'a>> {
        match self.hidden_before {
            None => Either::Left(self.map.iter()),
            Some(_) => Either::Right(self.iter_timed().map(|(row, _)| row)),
        }
    }

    /// Every field with its value and its deadline.
    pub fn iter_timed(self) -> impl Iterator<Item = (Row<'a>, Option<UnixMillis>)> {
        let deadlines = self.timed.into_iter().flat_map(Timed::deadlines).chain(iter::repeat(None));
        self.map.iter().zip(deadlines).filter(move |&(_, deadline)| self.shows(deadline))
    }

    /// The hash is not empty.
    pub fn random(self, rng: &mut impl Rng) -> Row<'a> {
        const DRAWS: usize = 64;
        let drawn = (0..DRAWS).map(|_| self.map.random(rng)).find(|&row| self.has(row));
        drawn.or_else(|| self.iter().nth(rng.random_range(0..self.len()))).expect("a field is shown")
    }

    /// Visits `count` different fields, or all if there are fewer.
    pub fn sample(self, count: usize, rng: &mut impl Rng, visit: impl FnMut(Row<'a>)) {
        match self.hidden_before {
            None => self.map.sample(count, rng, visit),
            Some(_) => self.iter().sample(rng, count.min(self.len())).into_iter().for_each(visit),
        }
    }

    /// Visits about `count` fields from `cursor` on, and returns the next cursor.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Row<'a>)) -> u64 {
        self.map.scan(cursor, count, |row| {
            if self.has(row) {
                visit(row);
            }
        })
    }

    #[inline]
    fn has(self, (field, _): Row<'_>) -> bool {
        self.hidden_before.is_none() || self.get_timed(field).is_some()
    }

    #[inline]
    fn shows(self, deadline: Option<UnixMillis>) -> bool {
        deadline.zip(self.hidden_before).is_none_or(|(deadline, time)| deadline >= time)
    }
}

/// It hides nothing: the caller first removes the expired fields that it names.
/// Deadlines lie between zero and [`LATEST_FIELD_DEADLINE`](super::LATEST_FIELD_DEADLINE).
pub struct HashMut<'h, H>(pub(super) &'h mut H);

impl<'h, H: Holder> HashMut<'h, H> {
    #[inline]
    pub fn open(holder: &'h mut H) -> Result<Self, WrongType> {
        check(holder.kind(), KINDS).map(|()| Self(holder))
    }

    #[inline]
    pub fn view(&self) -> HashRef<'_> {
        HashRef::new(self.0.value())
    }

    /// Sets the fields of one command, whose number can decide the encoding, and returns how many are new.
    #[inline]
    pub fn set_all<'r>(&mut self, rows: impl ExactSizeIterator<Item = Row<'r>> + Clone) -> usize {
        let fill = |builder: &mut Builder<'_>| rows.clone().for_each(|(field, value)| builder.hash_field(field, value));
        if builder::create(self.0, Kind::Hash, rows.len(), fill) {
            return rows.len();
        }
        self.expect(rows.len());
        if self.is_timed() {
            return rows.filter(|(field, value)| self.set(field, value)).count();
        }
        map::put::<true>(self.0, rows)
    }

    /// Announces that one command is about to set `count` fields. If the key is missing, an insertion must follow.
    #[inline]
    pub fn expect(&mut self, count: usize) {
        map::expect(self.0, Kind::Hash, count);
    }

    /// Announces a command that sets deadlines. Redis changes the encoding then, even if no field gets one.
    pub fn expect_deadlines(&mut self) {
        if !self.0.bytes().is_empty() && !rows::is_extended(self.0.bytes()) {
            self.0.reencode(rows::extend);
        }
    }

    /// Leaves the field without a deadline, and says whether it is new.
    #[inline]
    pub fn set(&mut self, field: &[u8], value: &[u8]) -> bool {
        self.set_until(field, value, None)
    }

    /// Says whether the field is new.
    #[inline]
    pub fn set_until(&mut self, field: &[u8], value: &[u8], deadline: Option<UnixMillis>) -> bool {
        if deadline.is_some() || self.is_timed() {
            return timed_hash::put(self.0, field, value, deadline);
        }
        map::put::<true>(self.0, iter::once((field, value))) > 0
    }

    /// Sets a field and keeps its deadline, which it returns.
    #[inline]
    pub fn update(&mut self, field: &[u8], value: &[u8]) -> Option<UnixMillis> {
        let deadline = Timed::of(self.0.value()).and_then(|timed| timed.get(field)?.1);
        self.set_until(field, value, deadline);
        deadline
    }

    /// For a field that exists.
    pub fn set_deadline(&mut self, field: &[u8], deadline: Option<UnixMillis>) {
        timed_hash::set_deadline(self.0, field, deadline);
    }

    /// Shows the field's value to `leaving`, and says whether it was there.
    #[inline]
    pub fn remove(&mut self, field: &[u8], leaving: impl FnMut(&[u8])) -> bool {
        if self.is_timed() {
            return timed_hash::remove(self.0, field, leaving);
        }
        map::remove::<true>(self.0, iter::once(field), leaving) > 0
    }

    /// Returns how many of the fields were there.
    #[inline]
    pub fn remove_all<'f>(&mut self, fields: impl Iterator<Item = &'f [u8]> + Clone) -> usize {
        if self.is_timed() {
            return fields.filter(|field| self.remove(field, |_| ())).count();
        }
        map::remove::<true>(self.0, fields, |_| ())
    }

    #[inline]
    fn is_timed(&self) -> bool {
        self.0.kind() == Some(Kind::TimedHash)
    }
}

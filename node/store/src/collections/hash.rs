//! Hashes. A packed one keeps its fields in the order in which they were added.

use rand::Rng;

use super::builder::{self, Builder};
use super::check;
use super::holder::Holder;
use super::map::{self, Map};
use super::rows::Row;
use crate::{Kind, Value, WrongType};

#[derive(Clone, Copy)]
pub struct HashRef<'a>(Map<'a, true>);

impl<'a> HashRef<'a> {
    #[inline]
    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        check(value.map(|value| value.kind), &[Kind::Hash]).map(|()| Self::new(value))
    }

    #[inline]
    pub(super) fn new(value: Option<Value<'a>>) -> Self {
        Self(Map::new(value))
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        if self.0.is_listpack() { "listpack" } else { "hashtable" }
    }

    #[inline]
    pub fn get(self, field: &[u8]) -> Option<&'a [u8]> {
        self.0.get(field)
    }

    /// Every field with its value.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Row<'a>> {
        self.0.iter()
    }

    pub fn random(self, rng: &mut impl Rng) -> Row<'a> {
        self.0.random(rng)
    }

    /// Visits `count` different fields, or all if there are fewer.
    pub fn sample(self, count: usize, rng: &mut impl Rng, visit: impl FnMut(Row<'a>)) {
        self.0.sample(count, rng, visit);
    }

    /// Visits about `count` fields from `cursor` on, and returns the next cursor.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Row<'a>)) -> u64 {
        self.0.scan(cursor, count, visit)
    }
}

pub struct HashMut<'h, H>(pub(super) &'h mut H);

impl<'h, H: Holder> HashMut<'h, H> {
    #[inline]
    pub fn open(holder: &'h mut H) -> Result<Self, WrongType> {
        check(holder.kind(), &[Kind::Hash]).map(|()| Self(holder))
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
        map::expect(self.0, Kind::Hash, rows.len());
        rows.filter(|(field, value)| self.set(field, value)).count()
    }

    /// Says whether the field is new.
    #[inline]
    pub fn set(&mut self, field: &[u8], value: &[u8]) -> bool {
        map::put::<true>(self.0, field, value)
    }

    /// Shows the field's value to `leaving`, and says whether it was there.
    #[inline]
    pub fn remove(&mut self, field: &[u8], leaving: impl FnOnce(&[u8])) -> bool {
        map::remove::<true>(self.0, field, leaving)
    }
}

//! Sets. A small set of integers is kept in numeric order, and any other packed set in the order of arrival.

use std::iter;

use rand::{Rng, RngExt};
use slotwise_proto::number::parse_i64;

use super::builder::{self, Builder};
use super::check;
use super::holder::{Draft, Holder};
use super::integers::{self, Integers};
use super::map::{self, Either, Map};
use super::rows;
use crate::{Kind, Limits, Object, Payload, Value, WrongType};

/// A member as its set holds it, so that sets of integers meet without going through text.
/// Two compare equal only in the same form; see [`Member::canonical`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Member<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl Member<'_> {
    #[inline]
    pub fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = itoa::Buffer::new();
        read(match self {
            Self::Text(text) => text,
            Self::Integer(number) => digits.format(number).as_bytes(),
        })
    }

    /// As an integer if it is one.
    #[inline]
    pub fn canonical(self) -> Self {
        self.integer().map_or(self, Self::Integer)
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Text(text) => parse_i64(text),
            Self::Integer(number) => Some(number),
        }
    }
}

#[derive(Clone, Copy)]
pub struct SetRef<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Integers(Integers<'a>),
    Texts(Map<'a, false>),
}

impl<'a> SetRef<'a> {
    #[inline]
    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        check(value.map(|value| value.kind), &[Kind::Set, Kind::IntSet]).map(|()| Self::new(value))
    }

    #[inline]
    pub(super) fn new(value: Option<Value<'a>>) -> Self {
        Self(match value {
            Some(Value { kind: Kind::IntSet, payload: Payload::Bytes(bytes) }) => Form::Integers(Integers::new(bytes)),
            _ => Form::Texts(Map::new(value)),
        })
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Texts(map) => map.len(),
        }
    }

    pub(super) fn map(self) -> Option<Map<'a, false>> {
        if let Form::Texts(map) = self.0 { Some(map) } else { None }
    }

    pub(super) fn address(self) -> usize {
        match self.0 {
            Form::Integers(integers) => integers.address(),
            Form::Texts(map) => map.address(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self.0 {
            Form::Integers(_) => "intset",
            Form::Texts(map) if map.is_listpack() => "listpack",
            Form::Texts(_) => "hashtable",
        }
    }

    #[inline]
    pub fn contains(self, member: Member<'_>) -> bool {
        match self.0 {
            Form::Integers(integers) => member.integer().is_some_and(|number| integers.search(number).is_ok()),
            Form::Texts(map) => member.with_text(|text| map.get(text).is_some()),
        }
    }

    /// Shows `visit` whether it has each of the members.
    #[inline]
    pub fn contains_all<'m>(self, members: impl Iterator<Item = &'m [u8]> + Clone, mut visit: impl FnMut(bool)) {
        match self.0 {
            Form::Integers(_) => members.for_each(|member| visit(self.contains(Member::Text(member)))),
            Form::Texts(map) => map.get_all(members, |found| visit(found.is_some())),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> {
        match self.0 {
            Form::Integers(integers) => Either::Left(integers.iter().map(Member::Integer)),
            Form::Texts(map) => Either::Right(map.iter().map(|(text, _)| Member::Text(text))),
        }
    }

    pub fn random(self, rng: &mut impl Rng) -> Member<'a> {
        match self.0 {
            Form::Integers(integers) => Member::Integer(integers.get(rng.random_range(0..integers.len()))),
            Form::Texts(map) => Member::Text(map.random(rng).0),
        }
    }

    /// Visits `count` different members, or all if there are fewer.
    pub fn sample(self, count: usize, rng: &mut impl Rng, mut visit: impl FnMut(Member<'a>)) {
        match self.0 {
            Form::Integers(integers) if count < integers.len() => {
                let chosen = rand::seq::index::sample(rng, integers.len(), count);
                chosen.iter().for_each(|at| visit(Member::Integer(integers.get(at))));
            }
            Form::Integers(_) => self.iter().for_each(visit),
            Form::Texts(map) => map.sample(count, rng, |(text, _)| visit(Member::Text(text))),
        }
    }

    /// A copy to add to, if this set is too big for a listpack or an intset, as every union with it then is.
    pub fn copy_if_big(self, limits: &Limits) -> Option<Draft<'_>> {
        let Form::Texts(Map::Table(table)) = self.0 else { return None };
        (table.len() > limits.set_entries.max(limits.intset_entries)).then(|| {
            let mut draft = Draft::new(limits);
            draft.set_object(Kind::Set, Object::Table(table.clone().into()));
            draft
        })
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        if let Form::Texts(map) = self.0 {
            return map.scan(cursor, count, |(text, _)| visit(Member::Text(text)));
        }
        self.iter().for_each(visit);
        0
    }
}

pub struct SetMut<'h, H>(pub(super) &'h mut H);

impl<'h, H: Holder> SetMut<'h, H> {
    #[inline]
    pub fn open(holder: &'h mut H) -> Result<Self, WrongType> {
        check(holder.kind(), &[Kind::Set, Kind::IntSet]).map(|()| Self(holder))
    }

    #[inline]
    pub fn view(&self) -> SetRef<'_> {
        SetRef::new(self.0.value())
    }

    /// Adds the members of one command, and returns how many are new.
    #[inline]
    pub fn insert_all<'m>(&mut self, mut members: impl ExactSizeIterator<Item = &'m [u8]> + Clone) -> usize {
        let (count, limits) = (members.len(), self.0.limits());
        // Such a command makes a listpack in the order of arrival, where a builder would sort leading integers.
        let skips_integers = count > limits.intset_entries && count <= limits.set_entries;
        let fill =
            |builder: &mut Builder<'_>| members.clone().for_each(|member| builder.set_member(Member::Text(member)));
        if !skips_integers && builder::create(self.0, Kind::Set, count, fill) {
            return count;
        }
        members.clone().take(1).for_each(|first| self.expect(count, first));
        let mut added = 0;
        while self.0.kind() != Some(Kind::Set) {
            let Some(member) = members.next() else { return added };
            added += usize::from(self.insert(Member::Text(member)));
        }
        added + map::put::<false>(self.0, members.map(|member| (member, &[][..])))
    }

    /// Adds the members of another set to one that is not an intset.
    pub fn absorb(&mut self, other: SetRef<'_>) {
        match other.0 {
            Form::Integers(_) => other.iter().for_each(|member| _ = self.insert(member)),
            Form::Texts(map) => _ = map::put::<false>(self.0, map.iter()),
        }
    }

    /// Announces that one command is about to add `count` members, starting with `first`, which can decide the encoding.
    #[inline]
    pub fn expect(&mut self, count: usize, first: &[u8]) {
        let fits_integers = count <= self.0.limits().intset_entries;
        match self.0.kind() {
            None if fits_integers && parse_i64(first).is_some() => return,
            None => self.0.set_bytes(Kind::Set, &rows::EMPTY),
            Some(Kind::IntSet) if fits_integers => return,
            Some(Kind::IntSet) => self.0.reencode(|holder| SetMut(holder).leave_integers(false)),
            Some(_) => {}
        }
        map::expect(self.0, Kind::Set, count);
    }

    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Member<'_>) -> bool {
        if self.0.kind().is_none() && member.integer().is_some() {
            self.0.set_bytes(Kind::IntSet, &integers::EMPTY);
        }
        if let Form::Integers(integers) = self.view().0 {
            let Some(number) = member.integer() else {
                self.leave_integers(true);
                return self.insert_text(member);
            };
            let Err(index) = integers.search(number) else { return false };
            if integers.len() < self.0.limits().intset_entries {
                integers::insert(self.0, index, number);
                return true;
            }
            self.leave_integers(false);
        }
        self.insert_text(member)
    }

    #[inline]
    fn insert_text(&mut self, member: Member<'_>) -> bool {
        member.with_text(|text| map::put::<false>(self.0, iter::once((text, &[][..])))) > 0
    }

    /// Returns how many of the members were there.
    #[inline]
    pub fn remove_all<'m>(&mut self, members: impl Iterator<Item = &'m [u8]> + Clone) -> usize {
        if self.0.kind() == Some(Kind::IntSet) {
            return members.filter_map(parse_i64).filter(|&number| self.remove_integer(number)).count();
        }
        map::remove::<false>(self.0, members, |_| ())
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.remove_all(iter::once(member)) > 0
    }

    fn remove_integer(&mut self, number: i64) -> bool {
        let Form::Integers(integers) = self.view().0 else { return false };
        let Ok(index) = integers.search(number) else { return false };
        if integers.len() == 1 {
            self.0.remove();
        } else {
            integers::remove(self.0, index);
        }
        true
    }

    #[cold]
    fn leave_integers(&mut self, may_be_listpack: bool) {
        let numbers: Vec<i64> = Integers::new(self.0.bytes()).iter().collect();
        self.0.set_bytes(Kind::Set, &rows::EMPTY);
        if !may_be_listpack {
            rows::promote(self.0);
        }
        for number in numbers {
            self.insert_text(Member::Integer(number));
        }
    }
}

//! Sorted sets: members in order of score, then of their bytes. No score is NaN.

use std::convert::Infallible;
use std::ops::Range;

use rand::Rng;

use super::builder;
use super::check;
use super::holder::Holder;
use super::map::{self, Growth, Map, Thresholds};
use super::narrow::Score;
use super::rows::{self, Place, Row, Rows};
use super::sorted_table::SortedTable;
use crate::{Kind, Object, Payload, Value, WrongType};

/// A member and its score.
pub type Scored<'a> = (&'a [u8], f64);

#[inline]
fn scored((member, score): Row<'_>) -> Scored<'_> {
    (member, Score::decode(score))
}

#[derive(Clone, Copy)]
pub struct SortedSetRef<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed(Rows<'a, true>),
    Table(&'a SortedTable),
}

impl<'a> SortedSetRef<'a> {
    #[inline]
    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        check(value.map(|value| value.kind), &[Kind::SortedSet]).map(|()| Self::new(value))
    }

    #[inline]
    pub(super) fn new(value: Option<Value<'a>>) -> Self {
        Self(match value.map(|value| value.payload) {
            Some(Payload::Bytes(bytes)) => Form::Packed(Rows::new(bytes)),
            Some(Payload::Object(Object::SortedTable(table))) => Form::Table(table),
            _ => Form::Packed(Rows::new(&rows::EMPTY)),
        })
    }

    #[inline]
    pub(super) fn map(self) -> Map<'a, true> {
        match self.0 {
            Form::Packed(rows) => Map::Packed(rows),
            Form::Table(table) => Map::Table(table.members()),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.map().len()
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn is_listpack(self) -> bool {
        self.map().is_listpack()
    }

    pub fn encoding(self) -> &'static str {
        if self.is_listpack() { "listpack" } else { "skiplist" }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        self.map().get(member).map(Score::decode)
    }

    /// Shows `visit` the score of each member, or that there is none.
    pub fn scores<'m>(self, members: impl Iterator<Item = &'m [u8]> + Clone, mut visit: impl FnMut(Option<f64>)) {
        self.map().get_all(members, |found| visit(found.map(Score::decode)));
    }

    /// The member's rank from the lowest, and its score.
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self.0 {
            Form::Packed(rows) => rows.find(member).map(|(place, score)| (place.index, Score::decode(score))),
            Form::Table(table) => table.rank(member),
        }
    }

    /// How many members, from the lowest up, have a score that is `before`.
    #[inline]
    pub fn count_scores(self, before: impl Fn(f64) -> bool) -> usize {
        match self.0 {
            Form::Packed(rows) => rows.partition_point(|(_, score)| before(Score::decode(score))).index,
            Form::Table(table) => table.order().partition_point(|item| before(item.score)),
        }
    }

    /// How many members, from the lowest up, are `before`. It has a meaning when all scores are equal.
    pub fn count_members(self, before: impl Fn(&[u8]) -> bool) -> usize {
        match self.0 {
            Form::Packed(rows) => rows.partition_point(|(member, _)| before(member)).index,
            Form::Table(table) => {
                table.order().partition_point(|item| before(table.members().records().row(item.handle).0))
            }
        }
    }

    /// Visits the members of `ranks`, from the highest if `reverse`.
    #[inline]
    pub fn for_each(self, ranks: Range<usize>, reverse: bool, mut visit: impl FnMut(&'a [u8], f64)) {
        let Ok(()) = self.try_for_each::<Infallible>(ranks, reverse, |member, score| {
            visit(member, score);
            Ok(())
        });
    }

    /// The same, until `visit` fails.
    #[inline]
    pub fn try_for_each<E>(
        self,
        ranks: Range<usize>,
        reverse: bool,
        mut visit: impl FnMut(&'a [u8], f64) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.0 {
            Form::Packed(rows) => {
                let mut rows = rows.range(ranks);
                while let Some((member, score)) = if reverse { rows.next_back() } else { rows.next() } {
                    visit(member, Score::decode(score))?;
                }
                Ok(())
            }
            Form::Table(table) => table.try_for_each(ranks, reverse, visit),
        }
    }

    /// Every member, in whatever order is fastest.
    pub(super) fn unordered(self) -> impl Iterator<Item = Scored<'a>> {
        self.map().iter().map(scored)
    }

    pub fn random(self, rng: &mut impl Rng) -> Scored<'a> {
        scored(self.map().random(rng))
    }

    /// Visits `count` different members, or all from the highest down if there are no more than that.
    pub fn sample(self, count: usize, rng: &mut impl Rng, mut visit: impl FnMut(Scored<'a>)) {
        if count >= self.len() {
            return self.for_each(0..self.len(), true, |member, score| visit((member, score)));
        }
        self.map().sample(count, rng, |row| visit(scored(row)));
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Scored<'a>)) -> u64 {
        self.map().scan(cursor, count, |row| visit(scored(row)))
    }
}

pub struct SortedSetMut<'h, H>(pub(super) &'h mut H);

impl<'h, H: Holder> SortedSetMut<'h, H> {
    #[inline]
    pub fn open(holder: &'h mut H) -> Result<Self, WrongType> {
        check(holder.kind(), &[Kind::SortedSet]).map(|()| Self(holder))
    }

    #[inline]
    pub fn view(&self) -> SortedSetRef<'_> {
        SortedSetRef::new(self.0.value())
    }

    /// Gives a missing key many different members at once. If it says no, the caller adds them one by one.
    #[inline]
    pub fn create<'m>(&mut self, count: usize, members: impl Iterator<Item = Scored<'m>> + Clone) -> bool {
        // Whether -0 keeps its sign depends on the encoding at the moment when it is added.
        self.0.kind().is_none()
            && members.clone().all(|(_, score)| score != 0.0 || score.is_sign_positive())
            && builder::create(self.0, Kind::SortedSet, count, |builder| {
                members.for_each(|(member, score)| builder.scored_member(member, score));
            })
    }

    /// Announces that one command is about to add `count` members, which can decide the encoding.
    /// If the key is missing, an insertion must follow.
    #[inline]
    pub fn expect(&mut self, count: usize) {
        map::expect(self.0, Kind::SortedSet, count);
    }

    /// Gives each member the score that `decide` makes of its current one, if any, and the one that comes with it.
    #[inline]
    pub fn update<'m>(
        &mut self,
        mut members: impl Iterator<Item = Scored<'m>> + Clone,
        mut decide: impl FnMut(Option<f64>, f64) -> Option<f64>,
    ) {
        while let Form::Packed(_) = self.view().0 {
            let Some((member, given)) = members.next() else { return };
            self.update_packed(member, |old| decide(old, given));
        }
        if self.table().update(members, decide) {
            self.0.mark_changed();
        }
    }

    #[inline]
    fn update_packed(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let Form::Packed(rows) = self.view().0 else { return };
        let found = rows.find(member).map(|(place, score)| (place, Score::decode(score)));
        let old = found.map(|(_, score)| score);
        let Some(score) = decide(old).filter(|&score| Some(score) != old) else { return };
        let to = place_of(rows, member, score);

        if let Some((from, _)) = found {
            let score = packed_score(score, rows.is_promoted());
            rows::relocate(self.0, from, to);
            let place = if to.index <= from.index { to } else { Rows::<true>::new(self.0.bytes()).place(to.index - 1) };
            return rows::set_value(self.0, place, score.bytes());
        }
        let limit = Thresholds::of(Kind::SortedSet, self.0.limits());
        match Growth::of(rows.is_promoted(), rows.len() + 1, self.0.bytes().len() + member.len(), member.len(), limit) {
            growth @ (Growth::None | Growth::Promote) => {
                self.0.create_if_missing(Kind::SortedSet, &rows::EMPTY);
                if growth == Growth::Promote {
                    rows::promote(self.0);
                }
                rows::insert::<true>(self.0, to, member, packed_score(score, growth == Growth::Promote).bytes());
            }
            Growth::Unpack => {
                let mut table = SortedTable::from_sorted(rows.iter());
                table.update(std::iter::once((member, score)), |_, score| Some(score));
                self.0.set_object(Kind::SortedSet, Object::SortedTable(table.into()));
            }
        }
    }

    /// Returns how many of the members were there.
    pub fn remove_all<'m>(&mut self, members: impl Iterator<Item = &'m [u8]> + Clone) -> usize {
        if let Form::Packed(_) = self.view().0 {
            return members.filter(|member| map::remove_packed::<true>(self.0, member, |_| ())).count();
        }
        let removed = self.table().remove(members);
        if removed > 0 {
            self.settle();
        }
        removed
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let len = self.view().len();
        match self.view().0 {
            _ if ranks.is_empty() => return,
            _ if ranks.len() == len => return self.0.remove(),
            Form::Packed(rows) => return rows::remove::<true>(self.0, rows.place(ranks.start), ranks.len()),
            // Copying the survivors is then less work, and the old table is freed in the background.
            Form::Table(table) if ranks.len() >= len / 2 => {
                let survivors = SortedTable::from_sorted(table.rows(0..ranks.start).chain(table.rows(ranks.end..len)));
                self.0.set_object(Kind::SortedSet, Object::SortedTable(survivors.into()));
            }
            Form::Table(_) => self.table().remove_ranks(ranks),
        }
        self.settle();
    }

    /// Follows a removal from the table.
    fn settle(&mut self) {
        self.0.mark_changed();
        let len = self.view().len();
        if len == 0 {
            self.0.remove();
        } else if let Form::Table(table) = self.view().0
            && let Some(packed) = map::repacked::<true, _>(table.members(), || table.rows(0..len))
        {
            self.0.set_bytes(Kind::SortedSet, &packed);
        }
    }

    #[inline]
    fn table(&mut self) -> &mut SortedTable {
        match self.0.object_mut() {
            Some(Object::SortedTable(table)) => table,
            _ => unreachable!("a sorted set that is not packed is a sorted table"),
        }
    }
}

#[inline]
fn place_of(rows: Rows<'_, true>, member: &[u8], score: f64) -> Place {
    rows.partition_point(|row| {
        let (other, other_score) = scored(row);
        if other_score == score { other < member } else { other_score < score }
    })
}

/// A listpack keeps whole scores as integers, so it forgets the sign of zero.
#[inline]
fn packed_score(score: f64, promoted: bool) -> Score {
    Score::encode(if promoted { score } else { score + 0.0 })
}

//! Sets and sorted sets as inputs of unions, intersections and differences.

use super::map::{Either, Map};
use super::narrow::Score;
use super::{Member, SetRef, SortedSetRef};
use crate::{Kind, Value, WrongType};

/// The score of every member of a plain set.
const SET_SCORE: f64 = 1.0;

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Set(SetRef<'a>),
    SortedSet(SortedSetRef<'a>),
}

impl<'a> Operand<'a> {
    /// How many members can be looked up together.
    pub const BATCH: usize = 64;

    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        match value {
            Some(Value { kind: Kind::SortedSet, .. }) => SortedSetRef::open(value).map(Self::SortedSet),
            _ => SetRef::open(value).map(Self::Set),
        }
    }

    pub fn plain(self) -> Option<SetRef<'a>> {
        if let Self::Set(set) = self { Some(set) } else { None }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether both are the value of one key, or are both missing.
    pub fn is(self, other: Self) -> bool {
        let address = |operand| match operand {
            Self::Set(set) => set.address(),
            Self::SortedSet(set) => set.map().address(),
        };
        address(self) == address(other)
    }

    /// Every member with its score, in no particular order.
    pub fn iter(self) -> impl Iterator<Item = (Member<'a>, f64)> {
        match self {
            Self::Set(set) => Either::Left(set.iter().map(|member| (member, SET_SCORE))),
            Self::SortedSet(set) => Either::Right(set.unordered().map(|(member, score)| (Member::Text(member), score))),
        }
    }

    /// The score that each member of a batch has here. The lookups overlap, since none waits for another's outcome.
    #[inline]
    pub fn scores(self, batch: &[(Member<'_>, f64)]) -> [Option<f64>; Operand::BATCH] {
        let mut scores = [None; _];
        let places = scores.iter_mut().zip(batch.iter().map(|&(member, _)| member));
        match self {
            Self::Set(set) => match set.map() {
                Some(Map::Table(table)) => table.find_all(batch, |at, _| scores[at] = Some(SET_SCORE)),
                _ => places.for_each(|(score, member)| *score = set.contains(member).then_some(SET_SCORE)),
            },
            Self::SortedSet(set) => match set.map() {
                Map::Table(table) => table.find_all(batch, |at, score| scores[at] = Some(Score::decode(score))),
                Map::Packed(_) => places.for_each(|(score, member)| *score = member.with_text(|text| set.score(text))),
            },
        }
        scores
    }
}

//! Makes whole collections away from any keyspace, for STORE commands and for loading.

use std::ops::Range;

use super::holder::{Draft, Holder};
use super::map::{Growth, Thresholds};
use super::narrow::Score;
use super::rows::{self, Row};
use super::sorted_table::{SortedTable, compare_scores};
use super::table::Unindexed;
use super::tree::Item;
use super::{End, ListMut, Member, integers};
use crate::{Kind, Limits, Object, OwnedValue};

/// A field or member came twice.
#[derive(Debug)]
pub struct Repeated;

/// Below this many elements, adding them one by one is as fast as building the collection.
const FEW: usize = 4;

/// Gives a missing key a whole collection of `count` elements at once, and says whether it did. It does not if they
/// are few or if one comes twice; the caller then adds them one by one.
#[inline]
pub(super) fn create(holder: &mut impl Holder, kind: Kind, count: usize, fill: impl FnOnce(&mut Builder<'_>)) -> bool {
    if count < FEW || holder.kind().is_some() {
        return false;
    }
    let mut builder = Builder::new(kind, holder.limits());
    fill(&mut builder);
    builder
        .finish_unshared()
        .ok()
        .flatten()
        .map(|(kind, object)| match object {
            Object::Bytes(bytes) => holder.set_bytes(kind, &bytes),
            object => holder.set_object(kind, object),
        })
        .is_some()
}

/// Takes the elements of one collection, in any order, through the method for its kind.
pub struct Builder<'l> {
    kind: Kind,
    limits: &'l Limits,
    stage: Stage<'l>,
}

enum Stage<'l> {
    List(Draft<'l>),
    Integers(Vec<i64>),
    Small(Staged),
    /// With an item for each record, in a sorted set.
    Big(Unindexed, Vec<Item>),
}

/// Rows that may yet be packed.
struct Staged {
    data: Vec<u8>,
    /// Each row's place in `data`, and the length of its key.
    rows: Vec<(Range<usize>, usize)>,
    longest: usize,
}

impl Staged {
    fn new() -> Self {
        Self { data: Vec::with_capacity(512), rows: Vec::with_capacity(32), longest: 0 }
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.rows.iter().map(|(span, key_len)| self.data[span.clone()].split_at(*key_len))
    }
}

impl<'l> Builder<'l> {
    pub fn new(kind: Kind, limits: &'l Limits) -> Self {
        let stage = match kind {
            Kind::List => Stage::List(Draft::new(limits)),
            Kind::Set => Stage::Integers(Vec::new()),
            _ => Stage::Small(Staged::new()),
        };
        Self { kind, limits, stage }
    }

    #[inline]
    pub fn list_element(&mut self, element: &[u8]) {
        let Stage::List(draft) = &mut self.stage else { unreachable!("only a list has elements") };
        ListMut(draft).push(End::Back, std::iter::once(element));
    }

    #[inline]
    pub fn hash_field(&mut self, field: &[u8], value: &[u8]) {
        self.push(field, value, field.len().max(value.len()));
    }

    #[inline]
    pub fn set_member(&mut self, member: Member<'_>) {
        if let Stage::Integers(numbers) = &mut self.stage {
            if let Some(number) = member.integer().filter(|_| numbers.len() < self.limits.intset_entries) {
                return numbers.push(number);
            }
            let mut numbers = std::mem::take(numbers);
            numbers.sort_unstable();
            self.stage = Stage::Small(Staged::new());
            numbers.into_iter().for_each(|number| self.set_member(Member::Integer(number)));
        }
        member.with_text(|text| self.push(text, &[], text.len()));
    }

    /// `score` is not NaN.
    #[inline]
    pub fn scored_member(&mut self, member: &[u8], score: f64) {
        self.push(member, Score::encode(score).bytes(), member.len());
    }

    /// `part_len` is what the thresholds limit.
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8], part_len: usize) {
        if let Stage::Small(staged) = &mut self.stage {
            staged.longest = staged.longest.max(part_len);
            let (start, end) = (staged.data.len(), staged.data.len() + key.len() + value.len());
            if Growth::of(false, staged.rows.len() + 1, end, staged.longest, Thresholds::of(self.kind, self.limits))
                != Growth::Unpack
            {
                staged.data.extend_from_slice(key);
                staged.data.extend_from_slice(value);
                return staged.rows.push((start..end, key.len()));
            }
            let big = Stage::Big(Unindexed::new(self.kind), Vec::new());
            if let Stage::Small(staged) = std::mem::replace(&mut self.stage, big) {
                staged.iter().for_each(|(key, value)| self.push(key, value, 0));
            }
        }
        let Stage::Big(records, items) = &mut self.stage else { unreachable!("a list has no rows") };
        let handle = records.push(key, value);
        if self.kind == Kind::SortedSet {
            items.push(Item { score: Score::decode(value), handle });
        }
    }

    /// `None` if it is empty.
    pub fn finish(self) -> Result<Option<OwnedValue>, Repeated> {
        Ok(self.finish_unshared()?.map(|(kind, object)| OwnedValue::new(kind, object)))
    }

    fn finish_unshared(self) -> Result<Option<(Kind, Object)>, Repeated> {
        let (kind, object) = match self.stage {
            Stage::List(mut draft) => {
                ListMut(&mut draft).shrink_to_fit();
                return Ok(draft.into_parts());
            }
            Stage::Integers(numbers) if numbers.is_empty() => return Ok(None),
            Stage::Small(staged) if staged.rows.is_empty() => return Ok(None),
            Stage::Integers(numbers) => (Kind::IntSet, integers::pack(numbers).map(Object::Bytes)),
            Stage::Small(staged) => (self.kind, pack(staged, self.kind, self.limits).map(Object::Bytes)),
            Stage::Big(records, items) if self.kind == Kind::SortedSet => (
                self.kind,
                records.index().map(|table| Object::SortedTable(SortedTable::from_items(table, items).into())),
            ),
            Stage::Big(records, _) => (self.kind, records.index().map(|table| Object::Table(table.into()))),
        };
        Ok(Some((kind, object.ok_or(Repeated)?)))
    }
}

/// `None` if a key came twice.
fn pack(staged: Staged, kind: Kind, limits: &Limits) -> Option<Vec<u8>> {
    let promoted =
        Growth::of(false, staged.rows.len(), 0, staged.longest, Thresholds::of(kind, limits)) != Growth::None;
    match kind {
        Kind::Set => rows::pack::<false>(staged.iter(), promoted),
        Kind::Hash => rows::pack::<true>(staged.iter(), promoted),
        _ => {
            let mut sorted: Vec<_> =
                staged.iter().map(|(member, score)| (member, Score::decode(score), score)).collect();
            sorted.sort_unstable_by(|a, b| compare_scores(a.1, b.1).then_with(|| a.0.cmp(b.0)));
            // A listpack forgets the sign of zero, and zero takes no bytes.
            let rows = sorted
                .iter()
                .map(|&(member, score, bytes)| (member, if score == 0.0 && !promoted { &[][..] } else { bytes }));
            rows::pack::<true>(rows, promoted)
        }
    }
}

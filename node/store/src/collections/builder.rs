//! Makes whole collections away from any keyspace, for STORE commands and for loading.

use super::holder::Draft;
use super::map::MAX_PROMOTED_ROWS;
use super::narrow::Score;
use super::sorted_table::SortedTable;
use super::table::Unindexed;
use super::tree::Item;
use super::{End, HashMut, ListMut, Member, SetMut, SortedSetMut};
use crate::{Kind, Limits, Object, OwnedValue};

/// A field or member came twice.
#[derive(Debug)]
pub struct Repeated;

/// Takes the elements of one collection through the method for its kind.
pub struct Builder<'l> {
    kind: Kind,
    /// A small collection is made by the code that commands use.
    draft: Draft<'l>,
    /// A big one is indexed and sorted at the end.
    big: Option<(Unindexed, Vec<Item>)>,
    repeated: bool,
}

impl<'l> Builder<'l> {
    /// `expected_len` chooses the form, and nothing is allocated on its word.
    pub fn new(kind: Kind, expected_len: usize, limits: &'l Limits) -> Self {
        let most_packed = match kind {
            Kind::Hash => limits.hash_entries,
            Kind::SortedSet => limits.zset_entries,
            Kind::Set => limits.intset_entries.max(limits.set_entries),
            _ => usize::MAX,
        };
        let is_big = expected_len > most_packed.max(MAX_PROMOTED_ROWS);
        let big = is_big.then(|| (Unindexed::new(kind != Kind::Set), Vec::new()));
        Self { kind, draft: Draft::new(limits), big, repeated: false }
    }

    #[inline]
    pub fn list_element(&mut self, element: &[u8]) {
        ListMut(&mut self.draft).push(End::Back, std::iter::once(element));
    }

    #[inline]
    pub fn hash_field(&mut self, field: &[u8], value: &[u8]) {
        match &mut self.big {
            Some((records, _)) => _ = records.push(field, value),
            None => self.repeated |= !HashMut(&mut self.draft).set(field, value),
        }
    }

    #[inline]
    pub fn set_member(&mut self, member: Member<'_>) {
        match &mut self.big {
            Some((records, _)) => _ = member.with_text(|text| records.push(text, &[])),
            None => self.repeated |= !SetMut(&mut self.draft).insert(member),
        }
    }

    /// `score` is not NaN.
    #[inline]
    pub fn scored_member(&mut self, member: &[u8], score: f64) {
        match &mut self.big {
            Some((records, items)) => {
                items.push(Item { score, handle: records.push(member, Score::encode(score).bytes()) })
            }
            None => SortedSetMut(&mut self.draft).update(member, |old| {
                self.repeated |= old.is_some();
                Some(score)
            }),
        }
    }

    /// `None` if it is empty.
    pub fn finish(self) -> Result<Option<OwnedValue>, Repeated> {
        let Some((records, items)) = self.big else {
            return if self.repeated { Err(Repeated) } else { Ok(self.draft.finish()) };
        };
        let table = records.index().ok_or(Repeated)?;
        if table.len() == 0 {
            return Ok(None);
        }
        let object = match self.kind {
            Kind::SortedSet => Object::SortedTable(SortedTable::from_items(table, items)),
            _ => Object::Table(table),
        };
        Ok(Some(OwnedValue::new(self.kind, object)))
    }
}

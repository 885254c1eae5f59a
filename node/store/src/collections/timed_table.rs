//! The big form of a hash with field deadlines: the table of a plain hash, and a tree of the records that have one.

use super::arena::Moves;
use super::table::{Records, Table};
use super::tree::{Item, Tree};
use crate::UnixMillis;
use crate::memory::{Compaction, Progress};

/// The last deadline that Redis lets a field have, in the year 4199.
pub const LATEST_FIELD_DEADLINE: UnixMillis = (1 << 46) - 1;

/// A deadline, or the lack of one, in six bytes.
pub struct Stamp;

impl Stamp {
    pub const BYTES: usize = 6;
    const NONE: UnixMillis = (1 << 48) - 1;

    #[inline]
    pub fn encode(deadline: Option<UnixMillis>) -> [u8; Self::BYTES] {
        let [bytes @ .., _, _] = deadline.unwrap_or(Self::NONE).to_le_bytes();
        bytes
    }

    #[inline]
    pub fn decode([a, b, c, d, e, f]: [u8; Self::BYTES]) -> Option<UnixMillis> {
        Some(UnixMillis::from_le_bytes([a, b, c, d, e, f, 0, 0])).filter(|&deadline| deadline != Self::NONE)
    }
}

#[derive(Clone, Debug)]
pub struct TimedTable {
    fields: Table,
    /// By deadline and then by handle, so that no comparison reads a record. A deadline is exact as a score.
    order: Tree,
}

impl TimedTable {
    /// From a table in which no field has a deadline.
    pub(super) fn new(fields: Table) -> Self {
        Self { fields, order: Tree::from_sorted(&[]) }
    }

    pub(super) fn into_fields(self) -> Table {
        self.fields
    }

    pub(crate) fn footprint(&self) -> usize {
        self.fields.footprint() + self.order.len() * size_of::<Item>() * 5 / 4
    }

    #[inline]
    pub(super) fn fields(&self) -> &Table {
        &self.fields
    }

    #[inline]
    pub(super) fn get(&self, field: &[u8]) -> Option<(&[u8], Option<UnixMillis>)> {
        let records = self.fields.records();
        self.fields.lookup(field).handle().map(|handle| (records.row(handle).1, records.deadline(handle)))
    }

    #[inline]
    pub(super) fn earliest(&self) -> Option<UnixMillis> {
        (self.order.len() > 0).then(|| self.order.leaf(0).0[0].score as UnixMillis)
    }

    pub(super) fn count_before(&self, time: UnixMillis) -> usize {
        self.order.partition_point(|item| item.score < time as f64)
    }

    /// The `count` fields with the earliest deadlines.
    pub(super) fn first_due(&self, count: usize) -> impl Iterator<Item = &[u8]> {
        let records = self.fields.records();
        let runs = self.order.runs(0..count).inspect(move |run| run.iter().for_each(|it| records.prefetch(it.handle)));
        runs.flatten().map(move |item| records.row(item.handle).0)
    }

    /// Says whether the field is new.
    pub(super) fn put(&mut self, field: &[u8], value: &[u8], deadline: Option<UnixMillis>) -> bool {
        let lookup = self.fields.lookup(field);
        let old = lookup.handle().and_then(|handle| Some((self.fields.records().deadline(handle)?, handle)));
        let handle = self.fields.put_until(lookup, field, value, deadline);
        reorder(&mut self.order, old, deadline.map(|deadline| (deadline, handle)));
        self.pack();
        lookup.handle().is_none()
    }

    pub(super) fn set_deadline(&mut self, field: &[u8], deadline: Option<UnixMillis>) {
        let (Some(handle), records) = (self.fields.lookup(field).handle(), self.fields.records()) else { return };
        match (records.deadline(handle), deadline) {
            (Some(old), Some(new)) => {
                self.fields.move_deadline(handle, new);
                reorder(&mut self.order, Some((old, handle)), Some((new, handle)));
            }
            _ => {
                let value = records.row(handle).1.to_vec();
                self.put(field, &value, deadline);
            }
        }
    }

    pub(super) fn remove(&mut self, field: &[u8], leaving: impl FnOnce(&[u8])) -> bool {
        let (lookup, records) = (self.fields.lookup(field), self.fields.records());
        let Some(handle) = lookup.handle() else { return false };
        leaving(records.row(handle).1);
        reorder(&mut self.order, records.deadline(handle).map(|deadline| (deadline, handle)), None);
        self.fields.remove(lookup);
        self.pack();
        true
    }

    fn pack(&mut self) {
        self.fields.pack(|records, moves| follow(&mut self.order, records, moves));
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        self.fields.compact(compaction, |records, moves| follow(&mut self.order, records, moves))?;
        self.order.compact(compaction)
    }
}

/// Gives the items of records that have moved their new places.
fn follow(order: &mut Tree, records: Records<'_>, moves: &Moves) {
    for &(old, new) in moves {
        let deadline = records.deadline(old);
        reorder(order, deadline.map(|at| (at, old)), deadline.map(|at| (at, new)));
    }
}

fn reorder(order: &mut Tree, old: Option<(UnixMillis, u32)>, new: Option<(UnixMillis, u32)>) {
    let is_before = |(deadline, handle)| move |item: Item| (item.score, item.handle) < (deadline as f64, handle);
    if old == new {
        return;
    }
    if let Some(old @ (_, handle)) = old {
        order.remove_item(handle, is_before(old));
    }
    if let Some(new @ (deadline, handle)) = new {
        order.insert(Item { score: deadline as f64, handle }, is_before(new));
    }
}

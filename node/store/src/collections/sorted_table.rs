//! The big form of a sorted set: a table from member to score, and a tree of scores and the table's handles.

use std::cmp::Ordering;
use std::ops::Range;

use super::Scored;
use super::arena::Moves;
use super::narrow::Score;
use super::rows::Row;
use super::searches::Searches;
use super::table::{BATCH, Lookup, Records, Table};
use super::tree::{Item, Path, Tree};
use crate::Kind;
use crate::memory::{Compaction, Progress};

#[derive(Clone, Debug)]
pub struct SortedTable {
    members: Table,
    order: Tree,
}

impl SortedTable {
    /// From rows that are in order.
    pub(super) fn from_sorted<'a>(rows: impl Iterator<Item = Row<'a>>) -> Self {
        let mut items = Vec::new();
        let members = Table::from_distinct(Kind::SortedSet, rows, |handle, score| {
            items.push(Item { score: Score::decode(score), handle });
        });
        Self { members, order: Tree::from_sorted(&items) }
    }

    /// From a table and an item for each of its records, in any order.
    pub(super) fn from_items(members: Table, mut items: Vec<Item>) -> Self {
        let member = |item: &Item| members.records().row(item.handle).0;
        items.sort_unstable_by(|a, b| compare_scores(a.score, b.score).then_with(|| member(a).cmp(member(b))));
        Self { order: Tree::from_sorted(&items), members }
    }

    pub(crate) fn footprint(&self) -> usize {
        self.members.footprint() + self.members.len() * size_of::<Item>() * 5 / 4
    }

    #[inline]
    pub(super) fn members(&self) -> &Table {
        &self.members
    }

    #[inline]
    pub(super) fn order(&self) -> &Tree {
        &self.order
    }

    /// The member's rank and score.
    #[inline]
    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let Item { score, handle } = self.item(self.members.lookup(member))?;
        Some((self.order.rank(handle, is_before(self.members.records(), member, score)), score))
    }

    /// Visits the members of `ranks` and their scores, until `visit` fails.
    #[inline]
    pub(super) fn try_for_each<'a, E>(
        &'a self,
        ranks: Range<usize>,
        reverse: bool,
        mut visit: impl FnMut(&'a [u8], f64) -> Result<(), E>,
    ) -> Result<(), E> {
        let records = self.members.records();
        let mut runs = self.order.runs(ranks);
        while let Some(run) = if reverse { runs.next_back() } else { runs.next() } {
            run.iter().for_each(|item| records.prefetch(item.handle));
            for at in 0..run.len() {
                let item = run[if reverse { run.len() - 1 - at } else { at }];
                visit(records.row(item.handle).0, item.score)?;
            }
        }
        Ok(())
    }

    pub(super) fn rows(&self, ranks: Range<usize>) -> impl Iterator<Item = Row<'_>> {
        let records = self.members.records();
        let runs = self.order.runs(ranks).inspect(move |run| run.iter().for_each(|item| records.prefetch(item.handle)));
        runs.flatten().map(move |item| records.row(item.handle))
    }

    /// See [`SortedSetMut::update`](super::SortedSetMut::update). Says whether anything changed.
    #[inline]
    pub(super) fn update<'m>(
        &mut self,
        members: impl Iterator<Item = Scored<'m>> + Clone,
        mut decide: impl FnMut(Option<f64>, f64) -> Option<f64>,
    ) -> bool {
        let (mut searches, mut is_changed) = (Searches::new(members), false);
        while let Some((lookup, member, given)) = searches.next(&self.members) {
            let item = self.item(lookup);
            let old = item.map(|item| item.score);
            let Some(score) = decide(old, given).filter(|&score| Some(score) != old) else { continue };
            item.inspect(|&item| self.remove_item(member, item));
            let handle = self.members.put(lookup, member, Score::encode(score).bytes());
            self.order.insert(Item { score, handle }, is_before(self.members.records(), member, score));
            self.pack();
            is_changed = true;
        }
        is_changed
    }

    /// Returns how many of the members were there.
    pub(super) fn remove<'m>(&mut self, members: impl Iterator<Item = &'m [u8]> + Clone) -> usize {
        let (mut searches, old_len) = (Searches::new(members.map(|member| (member, ()))), self.members.len());
        while let Some((lookup, member, ())) = searches.next(&self.members) {
            if let Some(item) = self.item(lookup) {
                self.remove_item(member, item);
                self.members.remove(lookup);
                self.pack();
            }
        }
        old_len - self.members.len()
    }

    #[inline]
    fn item(&self, lookup: Lookup) -> Option<Item> {
        lookup.handle().map(|handle| Item { score: Score::decode(self.members.records().row(handle).1), handle })
    }

    #[inline]
    fn remove_item(&mut self, member: &[u8], Item { score, handle }: Item) {
        self.order.remove_item(handle, is_before(self.members.records(), member, score));
    }

    pub(super) fn remove_ranks(&mut self, ranks: Range<usize>) {
        for run in self.order.runs(ranks.clone()) {
            self.members.remove_handles(run.iter().map(|item| item.handle));
        }
        self.order.remove(ranks.clone());
        self.pack();
        if ranks.len() == 1 && self.members.len() > 0 {
            self.prefetch_next_pops(ranks.start);
        }
    }

    /// One pop is usually followed by more. The next member's record was fetched last time, so its bucket can be now.
    fn prefetch_next_pops(&self, popped_rank: usize) {
        let (records, len) = (self.members.records(), self.members.len());
        let (next, after) = match popped_rank {
            0 => (self.order.leaf(0).0.first(), self.order.leaf(0).0.get(1)),
            _ if popped_rank == len => {
                let mut items = self.order.leaf(len - 1).0.iter();
                (items.next_back(), items.next_back())
            }
            _ => return,
        };
        after.inspect(|item| records.prefetch(item.handle));
        next.inspect(|item| _ = self.members.prefetch_bucket(records.row(item.handle).0));
    }

    #[inline]
    fn pack(&mut self) {
        self.members.pack(|records, moves| follow(&mut self.order, records, moves));
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        self.members.compact(compaction, |records, moves| follow(&mut self.order, records, moves))?;
        self.order.compact(compaction)
    }
}

/// Gives the items of a batch of records that have moved their new handles.
fn follow(order: &mut Tree, records: Records<'_>, moves: &Moves) {
    let mut paths = [Path::default(); BATCH];
    for (path, &(old, _)) in paths.iter_mut().zip(moves) {
        let (member, score) = records.row(old);
        *path = order.approach(is_before(records, member, Score::decode(score)));
    }
    paths.into_iter().zip(moves).for_each(|(path, &(old, new))| order.replace_handle(path, old, new));
}

#[inline]
pub fn compare_scores(a: f64, b: f64) -> Ordering {
    // Adding zero makes -0 equal to 0.
    (a + 0.0).total_cmp(&(b + 0.0))
}

#[inline]
fn is_before(records: Records<'_>, member: &[u8], score: f64) -> impl Fn(Item) -> bool {
    move |item| if item.score == score { records.row(item.handle).0 < member } else { item.score < score }
}

//! The order of a big sorted set: a B+tree whose branches count the items below them.
//!
//! The tree does not compare items. A search or an edit is given a rank, or a predicate that holds for the items before
//! its place.

use std::ops::Range;

use crate::memory::{Compaction, Progress, prefetch_whole};

const MAX_LEAF: usize = if cfg!(test) { 8 } else { 64 };
const MAX_BRANCH: usize = if cfg!(test) { 4 } else { 32 };
/// Nodes grow and shrink by this many places, so one that is half full does not hold a whole node's memory.
const STEP: usize = 8;

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Item {
    pub score: f64,
    pub handle: u32,
}

#[derive(Clone, Debug)]
enum Node {
    Leaf(Vec<Item>),
    Branch(Vec<Child>),
}

/// A node that is not empty, with what its parent needs to know of it.
#[derive(Clone, Debug)]
struct Child {
    last: Item,
    len: u32,
    node: Node,
}

impl Child {
    fn new(node: Node) -> Self {
        Self { last: node.last(), len: node.len() as u32, node }
    }
}

/// Where a full node splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Split {
    Evenly,
    /// Items that arrive in order leave full nodes behind them.
    AfterFirst,
    BeforeLast,
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => count(children),
        }
    }

    fn last(&self) -> Item {
        match self {
            Self::Leaf(items) => items[items.len() - 1],
            Self::Branch(children) => children[children.len() - 1].last,
        }
    }

    /// The index of the first item, or of the first child with an item, that is not `before`.
    #[inline(always)]
    fn search(&self, before: &impl Fn(Item) -> bool) -> usize {
        match self {
            Self::Leaf(items) => {
                // The search would otherwise wait for one cache line after another.
                prefetch_whole(&items[..]);
                items.partition_point(|&item| before(item))
            }
            Self::Branch(children) => children.partition_point(|child| before(child.last)),
        }
    }

    /// As `search`, where that item is known to have `handle`. Among equal scores, comparisons are costly.
    #[inline(always)]
    fn find(&self, handle: u32, before: &impl Fn(Item) -> bool) -> usize {
        let Self::Leaf(items) = self else { return self.search(before) };
        prefetch_whole(&items[..]);
        items.iter().position(|item| item.handle == handle).expect("every record has an item")
    }

    /// Returns the upper part of this node if it had to split. `split` stays `AfterFirst` only for a new first item.
    fn insert(&mut self, item: Item, before: &impl Fn(Item) -> bool, split: &mut Split) -> Option<Node> {
        let at = self.search(before);
        if at > 0 && *split == Split::AfterFirst {
            *split = Split::Evenly;
        }
        let children = match self {
            Self::Leaf(items) => return insert_or_split(items, at, item, MAX_LEAF, *split).map(Self::Leaf),
            Self::Branch(children) => children,
        };
        let (at, is_last) = (at.min(children.len() - 1), at == children.len());
        let child = &mut children[at];
        if is_last {
            child.last = item;
        }
        child.len += 1;
        let upper = Child::new(child.node.insert(item, before, split)?);
        child.len -= upper.len;
        child.last = child.node.last();
        insert_or_split(children, at + 1, upper, MAX_BRANCH, *split).map(Self::Branch)
    }

    /// Removes an item that is not this node's only one.
    fn remove_item(&mut self, handle: u32, before: &impl Fn(Item) -> bool) {
        let at = self.find(handle, before);
        let Self::Branch(children) = self else { return self.remove(at..at + 1) };
        let is_kept = take_from_child(children, at, 1, |node| node.remove_item(handle, before));
        tidy(children, at..at + usize::from(is_kept));
    }

    /// Removes some of this node's items, but not all.
    fn remove(&mut self, ranks: Range<usize>) {
        let children = match self {
            Self::Leaf(items) => {
                items.drain(ranks);
                return release_spare(items);
            }
            Self::Branch(children) => children,
        };
        let (first, start) = child_holding(children, ranks.start);
        let (mut at, mut skip, mut remaining) = (first, ranks.start - start, ranks.len());
        while remaining > 0 {
            let taken = remaining.min(children[at].len as usize - skip);
            at += usize::from(take_from_child(children, at, taken, |node| node.remove(skip..skip + taken)));
            (skip, remaining) = (0, remaining - taken);
        }
        tidy(children, first..at);
    }
}

/// Takes `count` items from a child by `remove`, or drops the child if it has no more. Says whether it is still there.
#[inline]
fn take_from_child(children: &mut Vec<Child>, at: usize, count: usize, remove: impl FnOnce(&mut Node)) -> bool {
    let child = &mut children[at];
    if count == child.len as usize {
        children.remove(at);
        return false;
    }
    remove(&mut child.node);
    child.len -= count as u32;
    child.last = child.node.last();
    true
}

/// Follows a removal from the children of `changed`, or between its neighbours.
#[inline]
fn tidy(children: &mut Vec<Child>, changed: Range<usize>) {
    for lower in (changed.start.saturating_sub(1)..changed.end).rev() {
        merge_if_small(children, lower);
    }
    release_spare(children);
}

#[inline]
fn count(children: &[Child]) -> usize {
    children.iter().map(|child| child.len as usize).sum()
}

/// The index of the child that holds `rank`, and the rank at which it starts.
#[inline]
fn child_holding(children: &[Child], rank: usize) -> (usize, usize) {
    let (mut at, mut start) = (0, 0);
    while start + children[at].len as usize <= rank {
        start += children[at].len as usize;
        at += 1;
    }
    (at, start)
}

fn insert_or_split<T>(places: &mut Vec<T>, at: usize, new: T, max: usize, split: Split) -> Option<Vec<T>> {
    if places.len() < max {
        if places.len() == places.capacity() {
            places.reserve_exact(STEP - places.len() % STEP);
        }
        places.insert(at, new);
        return None;
    }
    let lower_len = match split {
        Split::Evenly => max / 2,
        Split::AfterFirst => 1,
        Split::BeforeLast => max,
    };
    let goes_low = at < lower_len;
    let mut upper = places.split_off(lower_len - usize::from(goes_low));
    if goes_low {
        insert_or_split(places, at, new, max, split);
    } else {
        insert_or_split(&mut upper, at - lower_len, new, max, split);
    }
    release_spare(places);
    Some(upper)
}

fn release_spare<T>(places: &mut Vec<T>) {
    if places.capacity() - places.len() > 2 * STEP {
        // A fresh allocation, because the allocator keeps a block that is asked to shrink by less than half.
        let mut smaller = Vec::with_capacity((places.len() + 1).next_multiple_of(STEP));
        smaller.append(places);
        *places = smaller;
    }
}

fn merge_if_small(children: &mut Vec<Child>, lower_at: usize) {
    fn merge<T>(lower: &mut Vec<T>, upper: &mut Vec<T>, max: usize) -> bool {
        let fits = lower.len() + upper.len() <= max * 3 / 4;
        if fits {
            lower.reserve_exact(upper.len());
            lower.append(upper);
        }
        fits
    }
    let Some([lower, upper]) = children.get_mut(lower_at..lower_at + 2) else { return };
    let merged = match (&mut lower.node, &mut upper.node) {
        (Node::Leaf(lower), Node::Leaf(upper)) => merge(lower, upper, MAX_LEAF),
        (Node::Branch(lower), Node::Branch(upper)) => merge(lower, upper, MAX_BRANCH),
        _ => unreachable!("all leaves are at one depth"),
    };
    if merged {
        lower.len += upper.len;
        lower.last = upper.last;
        children.remove(lower_at + 1);
    }
}

#[derive(Clone, Debug)]
pub struct Tree {
    root: Node,
    len: usize,
}

impl Tree {
    pub fn from_sorted(items: &[Item]) -> Self {
        let mut level: Vec<Node> = items.chunks(MAX_LEAF).map(|leaf| Node::Leaf(leaf.to_vec())).collect();
        while level.len() > 1 {
            let parents = level.len().div_ceil(MAX_BRANCH);
            let mut children = level.into_iter().map(Child::new);
            level = (0..parents).map(|_| Node::Branch(children.by_ref().take(MAX_BRANCH).collect())).collect();
        }
        Self { root: level.pop().unwrap_or(Node::Leaf(Vec::new())), len: items.len() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The rank of the first item that is not `before`.
    #[inline]
    pub fn partition_point(&self, before: impl Fn(Item) -> bool) -> usize {
        self.rank_by(|node| node.search(&before))
    }

    /// The same, where that item is known to have `handle`.
    #[inline]
    pub fn rank(&self, handle: u32, before: impl Fn(Item) -> bool) -> usize {
        self.rank_by(|node| node.find(handle, &before))
    }

    #[inline]
    fn rank_by(&self, choose: impl Fn(&Node) -> usize) -> usize {
        let (mut node, mut rank) = (&self.root, 0);
        loop {
            let at = choose(node);
            let Node::Branch(children) = node else { return rank + at };
            rank += count(&children[..at]);
            let Some(child) = children.get(at) else { return rank };
            node = &child.node;
        }
    }

    /// The leaf that holds `rank`, and the rank at which it starts.
    #[inline]
    pub fn leaf(&self, rank: usize) -> (&[Item], usize) {
        let (mut node, mut start) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(items) => return (items, start),
                Node::Branch(children) => {
                    let (at, skipped) = child_holding(children, rank - start);
                    (node, start) = (&children[at].node, start + skipped);
                }
            }
        }
    }

    /// The items of `ranks`, a leaf's worth at a time.
    pub fn runs(&self, ranks: Range<usize>) -> Runs<'_> {
        Runs { tree: self, ranks }
    }

    /// Adds an item after those that are `before`.
    pub fn insert(&mut self, item: Item, before: impl Fn(Item) -> bool) {
        let mut split = if self.len > 0 && before(self.root.last()) { Split::BeforeLast } else { Split::AfterFirst };
        self.len += 1;
        if let Some(upper) = self.root.insert(item, &before, &mut split) {
            let lower = std::mem::replace(&mut self.root, Node::Leaf(Vec::new()));
            self.root = Node::Branch(vec![Child::new(lower), Child::new(upper)]);
        }
    }

    pub fn remove(&mut self, ranks: Range<usize>) {
        self.take(ranks.len(), |root| root.remove(ranks));
    }

    /// Removes the first item that is not `before`, which has `handle`.
    pub fn remove_item(&mut self, handle: u32, before: impl Fn(Item) -> bool) {
        self.take(1, |root| root.remove_item(handle, &before));
    }

    fn take(&mut self, count: usize, remove: impl FnOnce(&mut Node)) {
        self.len -= count;
        if self.len == 0 {
            self.root = Node::Leaf(Vec::new());
            return;
        }
        remove(&mut self.root);
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = children.remove(0).node;
        }
    }

    pub fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        compaction.stage(|compaction, rank: usize| {
            let (mut node, mut start) = ((rank < self.len).then_some(&mut self.root)?, 0);
            loop {
                match node {
                    Node::Leaf(items) => {
                        compaction.vec(items);
                        return Some(start + items.len());
                    }
                    Node::Branch(children) => {
                        if rank == start {
                            compaction.vec(children);
                        }
                        let (at, skipped) = child_holding(children, rank - start);
                        (node, start) = (&mut children[at].node, start + skipped);
                    }
                }
            }
        })
    }

    /// The way to the leaf of the first item that is not `before`, which there is. It starts loading that leaf.
    pub fn approach(&self, before: impl Fn(Item) -> bool) -> Path {
        let (mut node, mut path, mut shift) = (&self.root, 0, 0);
        loop {
            match node {
                Node::Leaf(items) => {
                    prefetch_whole(&items[..]);
                    return Path(path);
                }
                Node::Branch(children) => {
                    let at = children.partition_point(|child| before(child.last));
                    (node, path, shift) = (&children[at].node, path | (at as u128) << shift, shift + Path::BITS);
                }
            }
        }
    }

    /// Changes the handle of an item at the end of `path`, from `old` to `new`.
    pub fn replace_handle(&mut self, Path(mut path): Path, old: u32, new: u32) {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(items) => {
                    let item = items.iter_mut().find(|item| item.handle == old);
                    return item.expect("every record has an item").handle = new;
                }
                Node::Branch(children) => {
                    let child = &mut children[path as usize % MAX_BRANCH];
                    if child.last.handle == old {
                        child.last.handle = new;
                    }
                    (node, path) = (&mut child.node, path >> Path::BITS);
                }
            }
        }
    }
}

/// Which child to take at each level, from the root's in the lowest bits.
#[derive(Clone, Copy, Default)]
pub struct Path(u128);

impl Path {
    const BITS: u32 = MAX_BRANCH.ilog2();
}

#[derive(Clone, Debug)]
pub struct Runs<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a [Item];

    fn next(&mut self) -> Option<&'a [Item]> {
        let (leaf, start) = self.tree.leaf(self.ranks.clone().next()?);
        let run = &leaf[self.ranks.start - start..leaf.len().min(self.ranks.end - start)];
        self.ranks.start += run.len();
        Some(run)
    }
}

impl<'a> DoubleEndedIterator for Runs<'a> {
    fn next_back(&mut self) -> Option<&'a [Item]> {
        let (leaf, start) = self.tree.leaf(self.ranks.clone().next_back()?);
        let run = &leaf[self.ranks.start.saturating_sub(start)..self.ranks.end - start];
        self.ranks.end -= run.len();
        Some(run)
    }
}

//! Compacting a structure a little at a time: trimming its blocks, and moving those that are stranded among holes.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::allocation_for;
use super::allocator::is_stranded;

/// Work is counted in bytes copied, and this much takes about a tenth of a millisecond.
const WORK_PER_STEP: usize = if cfg!(test) { 2 << 10 } else { 256 << 10 };
/// Looking at a block, or hashing a record, costs about a cache miss.
const WORK_PER_VISIT: usize = 256;
/// The most that is copied in one go. A larger block or structure has nearly all its pages to itself.
const MAX_COPIED_BYTES: usize = 128 << 10;

/// Breaks when the step has done enough.
pub(crate) type Progress = ControlFlow<()>;

/// How far the compaction of one structure has come.
///
/// Each step calls the structure's `compact` afresh, and that runs its stages in order; those that are done return at
/// once. The structure may change between steps, so a position in a stage is only a hint.
#[derive(Default)]
pub struct Compaction {
    work: usize,
    stages_met: usize,
    stages_done: usize,
    position: u128,
}

impl Compaction {
    pub(crate) fn begin_step(&mut self) {
        (self.work, self.stages_met) = (0, 0);
    }

    /// Follows the last stage of a structure.
    pub(crate) fn end_structure(&mut self) -> Progress {
        *self = Self { work: self.work, ..Self::default() };
        self.count_visits(1);
        self.may_go_on()
    }

    /// `part` compacts what is at a position, from zero on, and returns the next one.
    pub(crate) fn stage<P>(&mut self, mut part: impl FnMut(&mut Self, P) -> Option<P>) -> Progress
    where
        P: TryFrom<u128> + TryInto<u128>,
    {
        self.stages_met += 1;
        while self.stages_met > self.stages_done {
            self.may_go_on()?;
            self.count_visits(1);
            match P::try_from(self.position).ok().and_then(|position| part(self, position)?.try_into().ok()) {
                Some(next) => self.position = next,
                None => (self.stages_done, self.position) = (self.stages_met, 0),
            }
        }
        Continue(())
    }

    /// A stage of one part.
    pub(crate) fn once(&mut self, mut part: impl FnMut(&mut Self)) -> Progress {
        self.stage(|compaction, _: usize| {
            part(compaction);
            None
        })
    }

    /// A stage with a part for each of `items`.
    pub(crate) fn each<T>(&mut self, items: &mut [T], mut part: impl FnMut(&mut Self, &mut T)) -> Progress {
        self.stage(|compaction, at: usize| items.get_mut(at).map(|item| part(compaction, item)).map(|()| at + 1))
    }

    fn may_go_on(&self) -> Progress {
        if self.work < WORK_PER_STEP { Continue(()) } else { Break(()) }
    }

    pub(crate) fn count_visits(&mut self, count: usize) {
        self.work += count * WORK_PER_VISIT;
    }

    /// Counts the copy, if it says yes.
    fn should_move<T: ?Sized>(&mut self, block: &T, size: usize) -> bool {
        let moves = size <= MAX_COPIED_BYTES && is_stranded(std::ptr::from_ref(block).cast(), size);
        self.work += WORK_PER_VISIT + if moves { size } else { 0 };
        moves
    }

    /// Also drops any spare capacity that is worth the copy.
    pub(crate) fn vec<T>(&mut self, items: &mut Vec<T>) {
        let (len, capacity) = (size_of_val(&items[..]), items.capacity() * size_of::<T>());
        if len > MAX_COPIED_BYTES {
            return;
        }
        let is_loose = capacity > allocation_for(len + len / 16);
        self.work += if is_loose { len } else { 0 };
        if is_loose || self.should_move(&items[..], capacity) {
            let mut moved = Vec::with_capacity(items.len());
            moved.append(items);
            *items = moved;
        }
    }

    pub(crate) fn deque<T>(&mut self, items: &mut VecDeque<T>) {
        if items.len() * size_of::<T>() <= MAX_COPIED_BYTES {
            let mut in_order = std::mem::take(items).into();
            self.vec(&mut in_order);
            *items = in_order.into();
        }
    }

    pub(crate) fn slice<T: Clone>(&mut self, items: &mut Box<[T]>) {
        if self.should_move(&items[..], size_of_val(&items[..])) {
            *items = items.clone();
        }
    }

    pub(crate) fn boxed<T>(&mut self, item: Box<T>) -> Box<T> {
        if !self.should_move(&*item, size_of::<T>()) {
            return item;
        }
        // The compiler must not see that the old box would do.
        Box::write(std::hint::black_box(Box::new_uninit()), *item)
    }

    /// Leaves a shared one where it is.
    pub(crate) fn shared<T: Default>(&mut self, item: &mut Arc<T>) {
        if self.should_move(&**item, size_of::<T>())
            && let Some(inner) = Arc::get_mut(item)
        {
            *item = Arc::new(std::mem::take(inner));
        }
    }

    /// Moves the tree's own nodes.
    pub(crate) fn tree<K: Ord, V>(&mut self, tree: &mut BTreeMap<K, V>) {
        let size = size_of::<(K, V)>();
        if tree.len() * size <= MAX_COPIED_BYTES && tree.keys().any(|key| self.should_move(key, size)) {
            self.work += 2 * tree.len() * size;
            *tree = std::mem::take(tree).into_iter().collect();
        }
    }

    /// For a structure of about `footprint` bytes, whose blocks cannot be looked at.
    pub(crate) fn whole<T: Clone>(&mut self, structure: &mut T, footprint: usize) {
        if footprint <= MAX_COPIED_BYTES {
            self.work += 4 * footprint;
            *structure = structure.clone();
        }
    }
}

//! The free ranges of an address space. Neighbours merge, and a block goes into the smallest hole that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

struct Hole {
    start: usize,
    /// Covers every byte of the hole that was in use since it was last released.
    resident: Range<usize>,
}

pub(super) struct Holes {
    by_end: BTreeMap<usize, Hole>,
    /// The length and the end of each.
    by_size: BTreeSet<(usize, usize)>,
}

impl Holes {
    pub const fn new() -> Self {
        Self { by_end: BTreeMap::new(), by_size: BTreeSet::new() }
    }

    /// The start of `len` bytes that are no longer free.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let start = self.best_fit(len)?.start;
        self.take_at(start, len).then_some(start)
    }

    /// Takes the first `len` bytes of the hole at `start`, if there is one that long.
    pub fn take_at(&mut self, start: usize, len: usize) -> bool {
        let Some((&end, hole)) = self.by_end.range_mut(start + len..).next().filter(|(_, hole)| hole.start == start)
        else {
            return false;
        };
        self.by_size.remove(&(end - start, end));
        hole.start += len;
        hole.resident.start = hole.resident.start.max(hole.start);
        match end - hole.start {
            0 => _ = self.by_end.remove(&end),
            left => _ = self.by_size.insert((left, end)),
        }
        true
    }

    /// Frees a range that was in use.
    pub fn give(&mut self, range: Range<usize>) {
        self.add(range.clone(), range);
    }

    /// Frees a range that has no memory under it.
    pub fn give_released(&mut self, range: Range<usize>) {
        self.add(range, 0..0);
    }

    fn add(&mut self, range: Range<usize>, resident: Range<usize>) {
        let mut hole = Hole { start: range.start, resident };
        if let Some(before) = self.remove(range.start) {
            hole = Hole { start: before.start, resident: hull(before.resident, hole.resident) };
        }
        let end = match self.by_end.range_mut(range.end..).next().filter(|(_, after)| after.start == range.end) {
            Some((&end, after)) => {
                self.by_size.remove(&(end - after.start, end));
                *after = Hole { start: hole.start, resident: hull(hole.resident, after.resident.clone()) };
                end
            }
            None => {
                self.by_end.insert(range.end, Hole { resident: hole.resident, ..hole });
                range.end
            }
        };
        self.by_size.insert((end - hole.start, end));
    }

    fn remove(&mut self, end: usize) -> Option<Hole> {
        self.by_end.remove(&end).inspect(|hole| _ = self.by_size.remove(&(end - hole.start, end)))
    }

    fn best_fit(&self, len: usize) -> Option<Range<usize>> {
        self.by_size.range((len, 0)..).next().map(|&(len, end)| end - len..end)
    }

    /// Looks at the first hole that ends after `from`, and takes out up to `most` bytes of its pages that may be
    /// resident. The range is empty if there are none. Either way, the next search starts at its end.
    pub fn take_resident(&mut self, from: usize, page: usize, most: usize) -> Option<Range<usize>> {
        let (&end, Hole { start, resident }) = self.by_end.range(from + 1..).next()?;
        let first = (resident.start / page * page).max(start.next_multiple_of(page));
        let last = resident.end.next_multiple_of(page).min(end / page * page).min(first + most);
        if resident.is_empty() || first >= last {
            return Some(end..end);
        }
        let Hole { start, resident } = self.remove(end)?;
        // What is left of a page at either end is found again when its neighbour is freed.
        let later = if last == first + most { last..resident.end } else { 0..0 };
        for (part, resident) in [(start..first, 0..0), (last..end, later)] {
            if !part.is_empty() {
                self.add(part, resident);
            }
        }
        Some(first..last)
    }

    /// Whether a block would leave a larger hole than the one that it would move to, or join holes that are too small
    /// for its like. Such moves gather the blocks in runs, and so free whole pages.
    pub fn is_worth_moving(&self, block: Range<usize>) -> bool {
        let before = self.by_end.get(&block.start).map_or(0, |hole| block.start - hole.start);
        let after = self.by_end.range(block.end..).next().filter(|(_, hole)| hole.start == block.end);
        let after = after.map_or(0, |(end, hole)| end - hole.start);
        self.best_fit(block.len()).is_some_and(|target| {
            let is_shuffle = target.start == block.end || (target.end == block.start && after == 0);
            let gains = target.len() < before + block.len() + after || before.max(after) < block.len();
            before + after >= block.len() / 8 && gains && !is_shuffle
        })
    }
}

fn hull(lower: Range<usize>, upper: Range<usize>) -> Range<usize> {
    match (lower.is_empty(), upper.is_empty()) {
        (false, false) => lower.start..upper.end,
        (false, true) => lower,
        (true, _) => upper,
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const PAGE: usize = 16;
    const SPACE: usize = 20_000;

    /// Blocks, with a flag for each byte that is in use and for each page that is resident.
    struct Model {
        holes: Holes,
        blocks: Vec<Range<usize>>,
        used: Vec<bool>,
        resident: Vec<bool>,
    }

    impl Model {
        fn new() -> Self {
            let mut holes = Holes::new();
            holes.give_released(0..SPACE);
            Self { holes, blocks: Vec::new(), used: vec![false; SPACE], resident: vec![false; SPACE / PAGE] }
        }

        fn occupy(&mut self, range: Range<usize>) {
            for byte in range {
                assert!(!std::mem::replace(&mut self.used[byte], true), "two blocks overlap");
                self.resident[byte / PAGE] = true;
            }
        }

        fn allocate(&mut self, len: usize) {
            if let Some(start) = self.holes.take(len) {
                self.occupy(start..start + len);
                self.blocks.push(start..start + len);
            }
        }

        fn free(&mut self, at: usize) {
            let block = self.blocks.swap_remove(at);
            self.used[block.clone()].fill(false);
            self.holes.give(block);
        }

        fn release(&mut self) {
            let mut from = 0;
            while let Some(pages) = self.holes.take_resident(from, PAGE, 3 * PAGE) {
                from = pages.end;
                if !pages.is_empty() {
                    assert!(pages.start % PAGE == 0 && pages.end % PAGE == 0);
                    assert!(!self.used[pages.clone()].contains(&true), "a page in use was released");
                    self.resident[pages.start / PAGE..pages.end / PAGE].fill(false);
                    self.holes.give_released(pages);
                }
            }
        }
    }

    #[test]
    fn blocks_never_overlap_and_every_empty_page_is_released() {
        let (mut model, mut rng) = (Model::new(), StdRng::seed_from_u64(1));
        for step in 0..20_000 {
            let (at, len) = (rng.random_range(0..model.blocks.len().max(1)), rng.random_range(1..100));
            match (model.blocks.get(at).cloned(), rng.random_range(0..10)) {
                (Some(_), 0..4) => model.free(at),
                (Some(_), 4..7) if step / 2000 % 2 == 1 => model.free(at),
                (Some(block), 7) if model.holes.take_at(block.end, len) => {
                    model.occupy(block.end..block.end + len);
                    model.blocks[at].end += len;
                }
                _ => model.allocate(len),
            }
            if step % 50 == 0 {
                model.release();
                assert!(model.used.chunks(PAGE).map(|page| page.contains(&true)).eq(model.resident.iter().copied()));
            }
        }
        (0..model.blocks.len()).for_each(|_| model.free(0));
        assert_eq!(model.holes.take(SPACE), Some(0));
    }

    #[test]
    fn moving_the_blocks_that_are_worth_it_frees_the_pages_between_them() {
        let (mut model, mut rng) = (Model::new(), StdRng::seed_from_u64(2));
        (0..800).for_each(|_| model.allocate(20));
        (81..=800).rev().for_each(|len| model.free(rng.random_range(0..len)));
        for at in (0..80).rev() {
            if model.holes.is_worth_moving(model.blocks[at].clone()) {
                model.allocate(20);
                model.free(at);
            }
        }
        model.release();
        assert!(model.resident.iter().filter(|&&is| is).count() * PAGE < 80 * 20 * 13 / 10);
    }
}

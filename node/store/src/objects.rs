//! The objects of one database, numbered so that an entry can name one in four bytes.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Object;
use crate::memory::{Compaction, Progress};

const BLOCK: usize = 1024;
const LIVE: &str = "an entry names a live object";

/// Blocks of fixed size, so that growing never copies the whole table.
#[derive(Default)]
pub(crate) struct Objects {
    blocks: Vec<Block>,
    /// The blocks that have a vacant place. The first is filled first.
    open: BTreeSet<u32>,
}

#[derive(Default)]
struct Block {
    /// Empty, or [`BLOCK`] long.
    places: Box<[Option<Arc<Object>>]>,
    /// A bit for each place that is taken.
    taken: [u64; BLOCK / 64],
}

/// About what dropping this reference would free, if the others were dropped too and each took its part.
pub(crate) fn share_of(object: &Arc<Object>) -> usize {
    (size_of::<Object>() + object.footprint()) / Arc::strong_count(object)
}

impl Objects {
    /// About how many bytes they own, from a sample if there are many.
    pub fn footprint(&self) -> usize {
        const SAMPLES: usize = 4096;
        let stride = (self.blocks.len() * BLOCK / SAMPLES).max(1);
        let places = (0..self.blocks.len() * BLOCK).step_by(stride);
        let objects = places.filter_map(|id| self.blocks[id / BLOCK].places.get(id % BLOCK)?.as_ref());
        stride * objects.map(share_of).sum::<usize>()
    }

    /// Drops them all, and says as it goes about how many bytes have gone.
    pub fn free(self, mut report: impl FnMut(usize)) {
        const REPORTED_BYTES: usize = 64 << 10;
        let mut freed = 0;
        for object in self.blocks.into_iter().flat_map(|block| block.places).flatten() {
            freed += share_of(&object);
            drop(object);
            if freed >= REPORTED_BYTES {
                report(std::mem::take(&mut freed));
            }
        }
    }

    pub fn insert(&mut self, object: Arc<Object>) -> u32 {
        let number = self.open.first().copied().unwrap_or_else(|| {
            self.open.insert(self.blocks.len() as u32);
            self.blocks.push(Block::default());
            self.blocks.len() as u32 - 1
        });
        let Block { places, taken } = &mut self.blocks[number as usize];
        if places.is_empty() {
            *places = vec![None; BLOCK].into();
        }
        let word = taken.iter().position(|&word| word != u64::MAX).expect("an open block has room");
        let at = word * 64 + taken[word].trailing_ones() as usize;
        (places[at], taken[word]) = (Some(object), taken[word] | 1 << (at % 64));
        if taken[word..].iter().all(|&word| word == u64::MAX) {
            self.open.pop_first();
        }
        number * BLOCK as u32 + at as u32
    }

    #[inline]
    pub fn get(&self, id: u32) -> &Arc<Object> {
        self.blocks[id as usize / BLOCK].places[id as usize % BLOCK].as_ref().expect(LIVE)
    }

    #[inline]
    pub fn get_mut(&mut self, id: u32) -> &mut Arc<Object> {
        self.blocks[id as usize / BLOCK].places[id as usize % BLOCK].as_mut().expect(LIVE)
    }

    pub fn remove(&mut self, id: u32) -> Arc<Object> {
        let (block, at) = (&mut self.blocks[id as usize / BLOCK], id as usize % BLOCK);
        if block.taken.iter().all(|&word| word == u64::MAX) {
            self.open.insert(id / BLOCK as u32);
        }
        block.taken[at / 64] ^= 1 << (at % 64);
        block.places[at].take().expect(LIVE)
    }

    /// Compacts the objects from number `next` on. Those that are shared stay as they are.
    pub fn compact(&mut self, next: &mut usize, compaction: &mut Compaction) -> Progress {
        while let Some(block) = self.blocks.get_mut(*next / BLOCK) {
            let mut rest = block.places.iter_mut().enumerate().skip(*next % BLOCK);
            let start = *next / BLOCK * BLOCK;
            if let Some((at, object)) = rest.find_map(|(at, place)| Some((at, place.as_mut()?))) {
                *next = start + at;
                compaction.once(|compaction| Object::relocate(object, compaction))?;
                Arc::get_mut(object).into_iter().try_for_each(|object| object.compact(compaction))?;
                *next += 1;
            } else {
                if block.taken == [0; _] {
                    block.places = Box::default();
                }
                compaction.count_visits(4);
                *next = start + BLOCK;
            }
            compaction.end_structure()?;
        }
        Progress::Continue(())
    }
}

//! Prefetching what a batch of commands will use.
//!
//! Each step loads what the next reads. Taking a step for the whole batch overlaps its cache misses.

use super::Db;
use crate::collections::Lookahead;
use crate::entry::Header;
use crate::memory::{prefetch, prefetch_whole};
use crate::{Key, Records};

const BATCH: usize = 32;
/// How much of an entry is fetched ahead of its command.
const PREFETCHED_BYTES: usize = 512;

/// The entry that most likely has a key, going by its hash. It is good until the database next changes.
#[derive(Clone, Copy)]
pub struct Guess(u32);

impl Db {
    #[inline]
    pub fn prefetch_table(&self, key: Key<'_>) {
        prefetch(&self.tables[self.table_of(key.slot)]);
    }

    #[inline]
    pub fn prefetch_segment(&self, key: Key<'_>) {
        self.index(key.slot).prefetch_segment(key.hash);
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, key: Key<'_>) {
        self.index(key.slot).prefetch(key.hash);
    }

    /// Every entry's first line is asked for before any other line: the processor then looks up their pages together,
    /// where a run of requests for one page would hold up those behind it.
    #[inline(always)]
    pub fn prefetch_entries<'k>(&self, keys: impl Iterator<Item = Key<'k>> + Clone, guesses: &mut Vec<Option<Guess>>) {
        let (mut has_long, mut has_missed) = (false, false);
        let mut fetch = |handle| {
            self.cells.prefetch(handle);
            has_long |= self.cells.slab.cell(handle).len() > 64;
            Guess(handle)
        };
        guesses.clear();
        guesses.extend(keys.clone().map(|key| {
            let handle = self.index(key.slot).guess(key.hash);
            has_missed |= handle.is_none();
            handle.map(&mut fetch)
        }));
        if has_missed {
            // These keys may be in the buckets after their own, which have been asked for by now.
            for (key, guess) in keys.zip(&mut *guesses).filter(|(_, guess)| guess.is_none()) {
                let index = self.index(key.slot);
                *guess = index.find(key.hash, |_| true).map(|position| fetch(index.handle(position)));
            }
        }
        if has_long {
            let cells = guesses.iter().flatten().map(|guess| self.cells.slab.cell(guess.0));
            cells.filter_map(|cell| cell.get(64..cell.len().min(PREFETCHED_BYTES))).for_each(prefetch_whole);
        }
    }

    /// Whether the entry's collection has more to fetch than [`Db::prefetch_entries`] asked for.
    #[inline(always)]
    pub fn has_more_to_fetch(&self, guess: Guess) -> bool {
        let cell = self.cells.slab.cell(guess.0);
        cell.len() > PREFETCHED_BYTES || Header::read(cell).has_value_object()
    }

    /// Follows [`Db::prefetch_entries`], for entries that come with the field or member that is wanted, if any.
    #[inline]
    pub fn prefetch_collections<'a>(&'a self, wanted: impl Iterator<Item = (Guess, Option<&'a [u8]>)>) {
        let mut started = wanted.map(|(guess, member)| self.look_ahead(guess, member));
        while let Some(first) = started.next() {
            let (mut batch, mut len) = ([first; BATCH], 1);
            for (place, next) in batch[1..].iter_mut().zip(&mut started) {
                (*place, len) = (next, len + 1);
            }
            for _ in 0..Lookahead::STEPS {
                batch[..len].iter_mut().for_each(|lookahead| *lookahead = lookahead.step());
            }
        }
    }

    #[inline]
    fn look_ahead<'a>(&'a self, guess: Guess, member: Option<&'a [u8]>) -> Lookahead<'a> {
        let cell = self.cells.slab.cell(guess.0);
        let header = Header::read(cell);
        match header.value_object(cell) {
            Some(id) => Lookahead::object(header.kind(), self.cells.objects.get(id), member),
            None => Lookahead::Packed(header.kind(), &cell[header.value_range()], member),
        }
    }
}

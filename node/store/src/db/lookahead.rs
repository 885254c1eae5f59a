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

impl Db {
    #[inline]
    pub fn prefetch_table(&self, key: Key<'_>) {
        prefetch(&self.tables[self.table_of(key.slot)]);
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, key: Key<'_>) {
        self.index(key.slot).prefetch(key.hash);
    }

    /// Every entry's first line is asked for before any other line: the processor then looks up their pages together,
    /// where a run of requests for one page would hold up those behind it.
    #[inline(always)]
    pub fn prefetch_entries<'k>(&self, keys: impl Iterator<Item = Key<'k>>) {
        let (mut long, mut count): ([&[u8]; BATCH], _) = ([&[]; BATCH], 0);
        for key in keys {
            let Some(handle) = self.index(key.slot).guess(key.hash) else { continue };
            self.cells.prefetch(handle);
            let cell = self.cells.slab.cell(handle);
            if cell.len() <= 64 {
                continue;
            }
            long[count] = &cell[64..cell.len().min(PREFETCHED_BYTES)];
            count = (count + 1) % BATCH;
            if count == 0 {
                long.into_iter().for_each(prefetch_whole);
            }
        }
        long[..count].iter().copied().for_each(prefetch_whole);
    }

    /// Follows [`Db::prefetch_entries`], for keys that come with the field or member that is wanted, if any.
    #[inline]
    pub fn prefetch_collections<'a>(&'a self, wanted: impl Iterator<Item = (Key<'a>, Option<&'a [u8]>)>) {
        let mut started = wanted.filter_map(|(key, member)| self.look_ahead(key, member));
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

    /// `None` if the entry is all there is to fetch. Like `prefetch_entries`, it trusts the hash and may pick another key.
    #[inline]
    fn look_ahead<'a>(&'a self, key: Key<'_>, member: Option<&'a [u8]>) -> Option<Lookahead<'a>> {
        let index = self.index(key.slot);
        let cell = self.cells.slab.cell(index.handle(index.find(key.hash, |_| true)?));
        let header = Header::read(cell);
        match header.value_object(cell) {
            Some(id) => Some(Lookahead::object(header.kind(), self.cells.objects.get(id), member)),
            None => (cell.len() > PREFETCHED_BYTES)
                .then(|| Lookahead::Packed(header.kind(), &cell[header.value_range()], member)),
        }
    }
}

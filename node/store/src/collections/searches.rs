//! Searching one table for many keys, a batch of which wait for memory together.

use std::ops::Range;

use super::table::{BATCH, Lookup, Table};

/// Over items that start with a key. The table may change between one item and the next.
pub struct Searches<I> {
    items: I,
    hashes: [u64; BATCH],
    /// The part of `hashes` whose items have yet to come.
    ahead: Range<usize>,
}

impl<'k, T, I: Iterator<Item = (&'k [u8], T)> + Clone> Searches<I> {
    #[inline]
    pub fn new(items: I) -> Self {
        Self { items, hashes: [0; BATCH], ahead: 0..0 }
    }

    #[inline]
    pub fn next(&mut self, table: &Table) -> Option<(Lookup, &'k [u8], T)> {
        let (key, rest) = self.items.next()?;
        let Some(at) = self.ahead.next() else {
            let hash = table.prefetch_bucket(key);
            self.fetch(table);
            return Some((table.lookup_hashed(hash, key), key, rest));
        };
        Some((table.lookup_hashed(self.hashes[at], key), key, rest))
    }

    #[inline]
    fn fetch(&mut self, table: &Table) {
        self.ahead = 0..0;
        for (hash, (key, _)) in self.hashes.iter_mut().zip(self.items.clone()) {
            (*hash, self.ahead.end) = (table.prefetch_bucket(key), self.ahead.end + 1);
        }
        self.hashes[self.ahead.clone()].iter().for_each(|&hash| table.prefetch_record(hash));
    }
}

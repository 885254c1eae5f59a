//! Prefetching inside the collections that a batch of commands will use.

use super::{Db, PREFETCHED_BYTES};
use crate::Key;
use crate::collections::Lookahead;
use crate::entry::Header;

const BATCH: usize = 32;

impl Db {
    /// Follows [`Db::prefetch_entry`], for keys that come with the field or member that is wanted, if any.
    #[inline]
    pub fn prefetch_collections<'a>(&'a self, wanted: impl Iterator<Item = (Key<'a>, Option<&'a [u8]>)>) {
        let mut started = wanted.filter_map(|(key, member)| self.look_ahead(key, member));
        while let Some(first) = started.next() {
            let (mut batch, mut len) = ([first; BATCH], 1);
            for (place, next) in batch[1..].iter_mut().zip(&mut started) {
                (*place, len) = (next, len + 1);
            }
            for _ in 0..2 {
                batch[..len].iter_mut().for_each(|lookahead| *lookahead = lookahead.step());
            }
        }
    }

    /// `None` if the entry is all there is to fetch. Like `prefetch_entry`, it trusts the hash and may pick another key.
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

//! Finds the hashes whose fields have expired. As with keys, each page knows a bound on its deadlines, so a hash needs
//! no place in an index, and only pages that hold a due field are read.

use super::Db;
use crate::Texts;
use crate::collections::HashRef;
use crate::entry::Header;
use crate::{Kind, UnixMillis};

#[derive(Default)]
pub(super) struct Bounds {
    /// By page, up to the last that ever held a hash with deadlines. No field on a page is due earlier.
    earliest: Vec<UnixMillis>,
    next_page: usize,
}

impl Db {
    /// The hashes of the next page that may have fields with a deadline before `now`. `None` ends a lap.
    pub fn next_with_expired_fields(&mut self, now: UnixMillis) -> Option<Texts> {
        let from = std::mem::take(&mut self.field_deadlines.next_page);
        let page = from + self.field_deadlines.earliest[from..].iter().position(|&earliest| earliest < now)?;
        let (mut due, mut earliest) = (Texts::default(), UnixMillis::MAX);
        for (handle, _) in self.cells.slab.cells_from(page, 0) {
            let deadline = self.earliest_field_deadline(handle).unwrap_or(UnixMillis::MAX);
            if deadline < now {
                due.add(self.cells.key(handle));
            }
            // Due hashes count too, so that one that the caller had to skip comes up again.
            earliest = earliest.min(deadline);
        }
        (self.field_deadlines.earliest[page], self.field_deadlines.next_page) = (earliest, page + 1);
        Some(due)
    }

    /// Follows any change that moves an entry to another cell, or that may bring a field's deadline forward.
    #[inline]
    pub(super) fn note_field_deadlines(&mut self, handle: u32) {
        let Some(deadline) = self.earliest_field_deadline(handle) else { return };
        let (page, bounds) = (self.cells.slab.page_of(handle), &mut self.field_deadlines.earliest);
        bounds.resize(bounds.len().max(page + 1), UnixMillis::MAX);
        bounds[page] = bounds[page].min(deadline);
    }

    #[inline]
    fn earliest_field_deadline(&self, handle: u32) -> Option<UnixMillis> {
        if Header::read(self.cells.slab.cell(handle)).kind() != Kind::TimedHash {
            return None;
        }
        HashRef::open(Some(self.cells.entry(handle).value)).ok()?.earliest_deadline()
    }
}

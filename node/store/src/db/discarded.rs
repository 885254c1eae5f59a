//! A database that has been flushed or replaced, and has yet to be freed.

use super::Db;
use crate::memory::Passing;
use crate::objects::share_of;

/// What is left of its part of the heap counts as [passing](crate::memory::passing_bytes).
pub struct Discarded {
    pub db: Db,
    passing: Passing,
}

impl Discarded {
    pub fn new(db: Db) -> Self {
        let tables: usize = db.tables.iter().map(|table| size_of_val(table) + table.index.footprint()).sum();
        let mut passing = Passing::default();
        passing.add(tables + db.cells.objects.footprint() + db.garbage.iter().map(share_of).sum::<usize>());
        Self { db, passing }
    }
}

impl Drop for Discarded {
    fn drop(&mut self) {
        std::mem::take(&mut self.db.cells.objects).free(|bytes| self.passing.remove(bytes));
    }
}

//! The memory behind the records of a big hash, set or sorted set.
//!
//! Records of about one size share pages of up to 256 equal cells, and a handle is a page number and a cell number.
//! Freed cells are reused. Once a size class has too many of them, the owner moves the records out of a sparse page,
//! which is then returned. A very large record has a page to itself.

use std::collections::BTreeSet;
use std::{iter, slice};

use crate::memory::{Compaction, Progress, allocation_for, prefetch, prefetch_whole};

const CELL_BITS: u32 = 8;
const MAX_CELLS: usize = 1 << CELL_BITS;
/// Blocks of this size fill the allocator's own pages, as those of 4 KiB do not.
const MIN_PAGE_BYTES: usize = 3584;
const MAX_PAGE_BYTES: usize = 64 << 10;
const MAX_CELL_BYTES: usize = 8 << 10;
/// The page table grows by blocks, so that growing it never copies much.
const BLOCK_PAGES: usize = if cfg!(test) { 4 } else { 1024 };
const NOT_OPEN: u32 = u32::MAX;

/// The old and the new handle of each record that has moved.
pub type Moves = [(u32, u32)];

#[derive(Clone, Debug, Default)]
struct Page {
    bytes: Vec<u8>,
    live: Cells,
    /// Zero for a page that holds one very large record.
    cell_bytes: u16,
    capacity: u16,
    /// This page's index in its class's `open`.
    open_at: u32,
}

/// A set of cell numbers.
#[derive(Clone, Copy, Debug, Default)]
struct Cells([u64; MAX_CELLS / 64]);

impl Cells {
    fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn is_empty(&self) -> bool {
        self.0 == [0; _]
    }

    fn first_absent(&self) -> usize {
        let word = self.0.iter().position(|&word| word != u64::MAX);
        word.map_or(MAX_CELLS, |word| word * 64 + self.0[word].trailing_ones() as usize)
    }

    fn flip(&mut self, cell: usize) {
        self.0[cell / 64] ^= 1 << (cell % 64);
    }
}

impl Iterator for Cells {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let (at, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let cell = at * 64 + word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(cell)
    }
}

#[derive(Clone, Debug, Default)]
struct Class {
    cell_bytes: usize,
    /// The capacity of the largest page so far.
    cells_per_page: usize,
    cells: usize,
    used_cells: usize,
    /// The pages that have a free cell.
    open: Vec<u32>,
}

impl Class {
    /// Pages start small and get larger with their class, so that the room in the last is little of the whole.
    fn add_page(&mut self, pages: &mut Pages) -> u32 {
        let wanted = (self.used_cells / 8 * self.cell_bytes).max(MIN_PAGE_BYTES).max(8 * self.cell_bytes);
        let capacity = (wanted.min(MAX_PAGE_BYTES) / self.cell_bytes).min(MAX_CELLS);
        self.cells_per_page = self.cells_per_page.max(capacity);
        self.cells += capacity;
        let number =
            pages.add(Page { cell_bytes: self.cell_bytes as u16, capacity: capacity as u16, ..Page::default() });
        self.open(pages, number);
        number
    }

    fn is_sparse(&self, free_percent: u16) -> bool {
        self.cells - self.used_cells > self.cells_per_page + self.used_cells * usize::from(free_percent) / 100
    }

    fn open(&mut self, pages: &mut Pages, number: u32) {
        pages.get_mut(number).open_at = self.open.len() as u32;
        self.open.push(number);
    }

    fn close(&mut self, pages: &mut Pages, number: u32) {
        let at = std::mem::replace(&mut pages.get_mut(number).open_at, NOT_OPEN);
        self.open.swap_remove(at as usize);
        if let Some(&moved) = self.open.get(at as usize) {
            pages.get_mut(moved).open_at = at;
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Pages {
    /// Most collections need only this block, and reach it with one cache miss less.
    first: Vec<Page>,
    later: Vec<Vec<Page>>,
    /// The lowest is filled first, so that the table can shrink.
    vacant: BTreeSet<u32>,
    /// The memory of all the pages.
    bytes: usize,
}

impl Pages {
    #[inline]
    fn get(&self, number: u32) -> &Page {
        let later = (number as usize / BLOCK_PAGES).checked_sub(1);
        &later.map_or(&self.first, |block| &self.later[block])[number as usize % BLOCK_PAGES]
    }

    #[inline]
    fn get_mut(&mut self, number: u32) -> &mut Page {
        let later = (number as usize / BLOCK_PAGES).checked_sub(1);
        &mut later.map_or(&mut self.first, |block| &mut self.later[block])[number as usize % BLOCK_PAGES]
    }

    fn add(&mut self, page: Page) -> u32 {
        self.bytes += page.bytes.len();
        if let Some(number) = self.vacant.pop_first() {
            *self.get_mut(number) = page;
            return number;
        }
        if self.later.last().unwrap_or(&self.first).len() == BLOCK_PAGES {
            self.later.push(Vec::new());
        }
        let (number, block) = (self.len(), self.later.last_mut().unwrap_or(&mut self.first));
        assert!(number < 1 << (32 - CELL_BITS), "a collection outgrew its handles");
        if block.len() == block.capacity() {
            block.reserve_exact(block.len().max(1));
        }
        block.push(page);
        number as u32
    }

    fn release(&mut self, number: u32) {
        self.bytes -= std::mem::take(self.get_mut(number)).bytes.len();
        self.vacant.insert(number);
    }

    /// Counts the vacant ones too.
    fn len(&self) -> usize {
        self.later.len() * BLOCK_PAGES + self.later.last().unwrap_or(&self.first).len()
    }

    /// Drops the last page if it is vacant, and says whether it was.
    fn pop_vacant(&mut self) -> bool {
        if self.vacant.last().is_none_or(|&last| last as usize + 1 < self.len()) {
            return false;
        }
        self.vacant.pop_last();
        self.later.last_mut().unwrap_or(&mut self.first).pop();
        self.later.pop_if(|block| block.is_empty());
        true
    }
}

#[derive(Clone, Debug)]
pub struct Arena {
    pages: Pages,
    /// In order of cell size.
    classes: Vec<Class>,
    /// The size of all the cells that are in use, and of the very large records.
    used_bytes: usize,
    free_percent: u16,
    may_be_sparse: bool,
}

impl Arena {
    /// A class is packed once it has a page of free cells, and `free_percent` more for every hundred in use.
    pub fn new(free_percent: u16) -> Self {
        Self { pages: Pages::default(), classes: Vec::new(), used_bytes: 0, free_percent, may_be_sparse: false }
    }

    pub fn footprint(&self) -> usize {
        self.pages.bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// The bytes from the start of a record; they run on past its end.
    #[inline]
    pub fn get(&self, handle: u32) -> &[u8] {
        let page = self.pages.get(handle >> CELL_BITS);
        &page.bytes[cell_of(handle) * page.cell_bytes as usize..]
    }

    pub fn get_mut(&mut self, handle: u32) -> &mut [u8] {
        let page = self.pages.get_mut(handle >> CELL_BITS);
        &mut page.bytes[cell_of(handle) * page.cell_bytes as usize..]
    }

    /// Starts loading the page table, if it is small and so is probably not in the cache.
    #[inline]
    pub fn prefetch_page_table(&self) {
        if self.pages.first.len() <= 8 {
            prefetch_whole(&self.pages.first[..]);
        }
    }

    /// Starts loading the first lines of a record.
    #[inline]
    pub fn prefetch(&self, handle: u32) {
        let page = self.pages.get(handle >> CELL_BITS);
        let (cell_bytes, start) = (page.cell_bytes as usize, cell_of(handle) * page.cell_bytes as usize);
        prefetch(&page.bytes[start]);
        prefetch(&page.bytes[start + cell_bytes.wrapping_sub(1).min(64)]);
    }

    /// The room of a record that is about to become `size` bytes, if it would keep its class.
    #[inline]
    pub fn reuse(&mut self, handle: u32, size: usize) -> Option<&mut [u8]> {
        let page = self.pages.get_mut(handle >> CELL_BITS);
        let cell_bytes = page.cell_bytes as usize;
        let fits = if cell_bytes == 0 { size == page.bytes.len() } else { cell_bytes == cell_bytes_for(size) };
        fits.then(|| &mut page.bytes[cell_of(handle) * cell_bytes..][..size])
    }

    pub fn allocate(&mut self, size: usize) -> (u32, &mut [u8]) {
        if size > MAX_CELL_BYTES {
            let mut page = Page { bytes: vec![0; size], ..Page::default() };
            page.live.flip(0);
            self.used_bytes += size;
            let number = self.pages.add(page);
            return (number << CELL_BITS, &mut self.pages.get_mut(number).bytes);
        }
        let cell_bytes = cell_bytes_for(size);
        let at = self.find_class(cell_bytes).unwrap_or_else(|at| {
            self.classes.reserve_exact(1);
            self.classes.insert(at, Class { cell_bytes, ..Class::default() });
            at
        });
        let class = &mut self.classes[at];
        let number = class.open.last().copied().unwrap_or_else(|| class.add_page(&mut self.pages));
        class.used_cells += 1;
        self.used_bytes += cell_bytes;

        let page = self.pages.get_mut(number);
        let (cell, old_len) = (page.live.first_absent(), page.bytes.len());
        page.live.flip(cell);
        if page.bytes.len() <= cell * cell_bytes {
            // Spare room stays near an eighth of the class, however small that is.
            let wanted = allocation_for((cell + 1 + class.used_cells / 8) * cell_bytes) / cell_bytes;
            let len = wanted.min(page.capacity.into()) * cell_bytes;
            page.bytes.reserve_exact(len - page.bytes.len());
            page.bytes.resize(len, 0);
        }
        let (is_full, added) = (page.live.first_absent() == usize::from(page.capacity), page.bytes.len() - old_len);
        self.pages.bytes += added;
        if is_full {
            class.close(&mut self.pages, number);
        }
        (number << CELL_BITS | cell as u32, &mut self.pages.get_mut(number).bytes[cell * cell_bytes..][..size])
    }

    pub fn free(&mut self, handle: u32) {
        let number = handle >> CELL_BITS;
        let page = self.pages.get(number);
        let Ok(at) = self.find_class(page.cell_bytes as usize) else {
            self.used_bytes -= page.bytes.len();
            return self.pages.release(number);
        };
        let class = &mut self.classes[at];
        if page.open_at == NOT_OPEN {
            class.open(&mut self.pages, number);
        }
        class.used_cells -= 1;
        self.used_bytes -= class.cell_bytes;
        let page = self.pages.get_mut(number);
        page.live.flip(cell_of(handle));
        if page.live.is_empty() {
            class.cells -= usize::from(page.capacity);
            class.close(&mut self.pages, number);
            self.pages.release(number);
        }
        self.may_be_sparse |= class.is_sparse(self.free_percent);
    }

    /// Empties sparse pages. `moved` hears of batches of old and new handles, while both can be read.
    #[inline]
    pub fn pack(&mut self, mut moved: impl FnMut(&Self, &Moves)) {
        if !std::mem::take(&mut self.may_be_sparse) {
            return;
        }
        for at in 0..self.classes.len() {
            while self.classes[at].is_sparse(self.free_percent) {
                let open = &self.classes[at].open;
                let candidates = open.iter().step_by(open.len().div_ceil(32)).copied();
                let sparsest = candidates.min_by_key(|&number| self.pages.get(number).live.len());
                self.evacuate(at, sparsest.expect("a sparse class has room"), &mut moved);
            }
        }
    }

    /// Packs far tighter than `pack`, and shortens the page table.
    pub fn compact(&mut self, compaction: &mut Compaction, mut moved: impl FnMut(&Self, &Moves)) -> Progress {
        compaction.stage(|compaction, number: u32| {
            let page = (number < self.pages.len() as u32).then(|| self.pages.get(number))?;
            let (live, pages_in_use) = (page.live.len(), self.pages.len() - self.pages.vacant.len());
            let reach = page.live.last().map_or(0, |last| last + 1);
            match self.find_class(page.cell_bytes.into()) {
                Ok(at) if live < reach - reach / 8 || number as usize >= 2 * pages_in_use => {
                    compaction.count_visits(2 * live);
                    self.evacuate(at, number, &mut moved);
                }
                Ok(_) => {
                    let (old_len, len) = (page.bytes.len(), reach * usize::from(page.cell_bytes));
                    self.pages.bytes -= old_len - len;
                    let bytes = &mut self.pages.get_mut(number).bytes;
                    bytes.truncate(len);
                    compaction.vec(bytes);
                }
                Err(_) => compaction.vec(&mut self.pages.get_mut(number).bytes),
            }
            Some(number + 1)
        })?;
        compaction.stage(|_, _: usize| self.pages.pop_vacant().then_some(0))?;
        compaction.each(&mut self.classes, |compaction, class| compaction.vec(&mut class.open))?;
        compaction.once(|compaction| {
            compaction.vec(&mut self.classes);
            compaction.vec(&mut self.pages.first);
            let vacant_bytes = self.pages.vacant.len() * size_of::<u32>();
            compaction.whole(&mut self.pages.vacant, vacant_bytes);
        })
    }

    fn evacuate(&mut self, class_at: usize, number: u32, moved: &mut impl FnMut(&Self, &Moves)) {
        let class = &mut self.classes[class_at];
        if self.pages.get(number).open_at != NOT_OPEN {
            class.close(&mut self.pages, number);
        }
        let page = self.pages.get(number).clone();
        let cell_bytes = class.cell_bytes;
        class.cells -= usize::from(page.capacity);
        class.used_cells -= page.live.len();
        self.used_bytes -= page.live.len() * cell_bytes;
        let mut moves = Vec::with_capacity(page.live.len());
        for cell in page.live {
            let (handle, room) = self.allocate(cell_bytes);
            room.copy_from_slice(&page.bytes[cell * cell_bytes..][..cell_bytes]);
            moves.push((number << CELL_BITS | cell as u32, handle));
        }
        moved(self, &moves);
        self.pages.release(number);
    }

    /// Every record, as from `get`, in the order of memory.
    pub fn iter(&self) -> Iter<'_> {
        Iter {
            pages: self.pages.first.iter().chain(self.pages.later.iter().flatten()),
            bytes: &[],
            cell_bytes: 0,
            cells: Cells::default(),
        }
    }

    #[inline]
    fn find_class(&self, cell_bytes: usize) -> Result<usize, usize> {
        self.classes.binary_search_by_key(&cell_bytes, |class| class.cell_bytes)
    }
}

#[derive(Clone, Debug)]
pub struct Iter<'a> {
    pages: iter::Chain<slice::Iter<'a, Page>, iter::Flatten<slice::Iter<'a, Vec<Page>>>>,
    bytes: &'a [u8],
    cell_bytes: usize,
    cells: Cells,
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            if let Some(cell) = self.cells.next() {
                return Some(&self.bytes[cell * self.cell_bytes..]);
            }
            let page = self.pages.next()?;
            (self.bytes, self.cell_bytes, self.cells) = (&page.bytes, page.cell_bytes as usize, page.live);
        }
    }
}

#[inline]
fn cell_of(handle: u32) -> usize {
    handle as usize % MAX_CELLS
}

/// Sixteen classes to each doubling, four bytes apart at the least.
#[inline]
fn cell_bytes_for(size: usize) -> usize {
    let step_mask = (1 << (size | 64).ilog2()) / 16 - 1;
    (size + step_mask) & !step_mask
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn memory_returns_when_nine_records_in_ten_go() {
        let mut arena = Arena::new(20);
        let mut handles = HashMap::new();
        let id_of = |arena: &Arena, handle| u32::from_le_bytes(*arena.get(handle).first_chunk().unwrap());
        for id in 0..50_000_u32 {
            let (handle, room) = arena.allocate(20);
            room[..4].copy_from_slice(&id.to_le_bytes());
            handles.insert(id, handle);
        }
        assert!(arena.footprint() < 50_000 * 20 * 101 / 100);

        for id in (0..50_000).filter(|id| id % 10 != 0) {
            arena.free(handles.remove(&id).unwrap());
            arena.pack(|arena, moves| {
                moves.iter().for_each(|&(old, new)| assert_eq!(handles.insert(id_of(arena, new), new), Some(old)));
            });
        }
        assert!(arena.footprint() < 5_000 * 20 * 13 / 10);
        assert_eq!((arena.iter().count(), arena.used_bytes()), (5_000, 5_000 * 20));
        assert!(handles.iter().all(|(&id, &handle)| id_of(&arena, handle) == id));
    }
}

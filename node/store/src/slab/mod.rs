//! Cells of 16 to 4096 bytes in fine size classes, named by 32-bit handles.
//!
//! A page holds cells of one class. A handle is a page number and a cell number. The first byte of a free cell is
//! zero, and that of a used one must not be, so the cells of a page can be walked without an index.

mod pages;

use pages::{PAGE_BYTES, Pages};
use rand::{Rng, RngExt};

use crate::UnixMillis;

pub(crate) const MAX_CELL: usize = 4096;
const MIN_CELL: usize = 16;
const CELL_BITS: u32 = (PAGE_BYTES / MIN_CELL).ilog2();
const MAX_PAGES: usize = 1 << (32 - CELL_BITS);
const NO_CELL: u16 = u16::MAX;
const CLASS_COUNT: usize = 201;

/// The size of each class, and the class for each size in steps of two. Rounding wastes at most 1/32 of a cell up to
/// 1 KiB. Above that, sizes are those that divide a page best.
static CLASSES: ([u16; CLASS_COUNT], [u8; MAX_CELL / 2 + 1]) = {
    let (mut sizes, mut by_size) = ([0; CLASS_COUNT], [0; MAX_CELL / 2 + 1]);
    let (mut class, mut size, mut half) = (0, MIN_CELL, 0);
    while class < CLASS_COUNT {
        sizes[class] = size as u16;
        while half * 2 <= size {
            by_size[half] = class as u8;
            half += 1;
        }
        size = match size {
            ..128 => size + 2,
            128..1024 => size + (1 << (size.ilog2() - 5)),
            _ => (PAGE_BYTES / (PAGE_BYTES / size - 1)) & !1,
        };
        class += 1;
    }
    assert!(sizes[CLASS_COUNT - 1] as usize == MAX_CELL);
    (sizes, by_size)
};

#[inline]
fn class_of(size: usize) -> usize {
    CLASSES.1[size.div_ceil(2)].into()
}

#[inline]
fn split(handle: u32) -> (usize, usize) {
    ((handle >> CELL_BITS) as usize, (handle % (1 << CELL_BITS)) as usize)
}

#[derive(Clone, Copy, Default)]
struct Page {
    capacity: u16,
    live: u16,
    /// Cells from here on have never been used.
    fresh: u16,
    /// The first of a list of free cells, each of which names the next.
    free: u16,
    /// Where the page stands in its class's `open` list, if it is there.
    open_at: u32,
}

#[derive(Clone, Default)]
struct Class {
    /// Pages with a free cell. The last is filled first.
    open: Vec<u32>,
    free_cells: usize,
}

#[derive(Default)]
pub(crate) struct Slab {
    memory: Pages,
    pages: Vec<Page>,
    /// Per page, a time before which none of its entries expires.
    earliest: Vec<UnixMillis>,
    classes: Vec<Class>,
    live_bytes: usize,
}

impl Slab {
    #[inline(always)]
    pub fn cell(&self, handle: u32) -> &[u8] {
        let (page, cell) = split(handle);
        let size = self.memory.cell_size(page);
        &self.memory.bytes(page)[cell * size..cell * size + size]
    }

    #[inline(always)]
    pub fn cell_mut(&mut self, handle: u32) -> &mut [u8] {
        let (page, cell) = split(handle);
        let size = self.memory.cell_size(page);
        &mut self.memory.bytes_mut(page)[cell * size..cell * size + size]
    }

    /// Two cells on different pages, as cells of different classes are.
    #[inline]
    pub fn pair_mut(&mut self, handles: [u32; 2]) -> [&mut [u8]; 2] {
        let [(page_a, a), (page_b, b)] = handles.map(split);
        let [size_a, size_b] = [page_a, page_b].map(|page| self.memory.cell_size(page));
        let [bytes_a, bytes_b] = self.memory.pair_mut([page_a, page_b]);
        [&mut bytes_a[a * size_a..][..size_a], &mut bytes_b[b * size_b..][..size_b]]
    }

    /// Whether [`Slab::allocate`] would give `size` bytes a cell like this one.
    #[inline(always)]
    pub fn suits(&self, handle: u32, size: usize) -> bool {
        self.memory.cell_size(split(handle).0) == CLASSES.0[class_of(size)].into()
    }

    /// Bytes in used cells.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// Bytes in pages that have a used cell.
    pub fn held_bytes(&self) -> usize {
        self.memory.in_use() * PAGE_BYTES
    }

    /// Whether handles are running out. The margin is more than any one request can fill.
    #[inline]
    pub fn is_nearly_full(&self) -> bool {
        self.memory.in_use() > MAX_PAGES - MAX_PAGES / 16
    }

    #[inline]
    pub fn allocate(&mut self, size: usize) -> u32 {
        let class = class_of(size);
        let number = match self.classes.get(class).and_then(|class| class.open.last()) {
            Some(&number) => number as usize,
            None => self.add_page(class),
        };
        let (page, class) = (&mut self.pages[number], &mut self.classes[class]);
        let cell = if page.free == NO_CELL {
            page.fresh += 1;
            page.fresh - 1
        } else {
            let link = &self.memory.bytes(number)[usize::from(page.free) * self.memory.cell_size(number) + 2..];
            std::mem::replace(&mut page.free, u16::from_le_bytes([link[0], link[1]]))
        };
        page.live += 1;
        class.free_cells -= 1;
        if page.live == page.capacity {
            class.open.pop();
        }
        self.live_bytes += self.memory.cell_size(number);
        (number as u32) << CELL_BITS | u32::from(cell)
    }

    #[inline]
    pub fn free(&mut self, handle: u32) {
        let (number, cell) = split(handle);
        let [low, high] = std::mem::replace(&mut self.pages[number].free, cell as u16).to_le_bytes();
        self.cell_mut(handle)[..4].copy_from_slice(&[0, 0, low, high]);
        let page = &mut self.pages[number];
        let class = &mut self.classes[class_of(self.memory.cell_size(number))];
        if page.live == page.capacity {
            page.open_at = class.open.len() as u32;
            class.open.push(number as u32);
        }
        page.live -= 1;
        class.free_cells += 1;
        self.live_bytes -= self.memory.cell_size(number);
        if page.live == 0 {
            self.retire_page(number);
        }
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The used cells of a page, from cell number `first` on.
    pub fn cells_from(&self, number: usize, first: usize) -> impl Iterator<Item = (u32, &[u8])> {
        let page = &self.pages[number];
        let cells = self.memory.bytes(number).chunks_exact(self.memory.cell_size(number)).take(page.fresh.into());
        (((number << CELL_BITS) + first) as u32..).zip(cells.skip(first)).filter(|(_, cell)| cell[0] != 0)
    }

    /// A random cell of a page, which may be free. Its memory is not read.
    pub fn any_cell(&self, number: usize, rng: &mut impl Rng) -> Option<u32> {
        let touched = u32::from(self.pages[number].fresh);
        (touched > 0).then(|| (number as u32) << CELL_BITS | rng.random_range(0..touched))
    }

    pub fn is_used(&self, handle: u32) -> bool {
        self.cell(handle)[0] != 0
    }

    pub fn cell_number(&self, handle: u32) -> usize {
        split(handle).1
    }

    pub fn page_of(&self, handle: u32) -> usize {
        split(handle).0
    }

    #[inline]
    pub fn note_deadline(&mut self, handle: u32, deadline: UnixMillis) {
        let earliest = &mut self.earliest[split(handle).0];
        *earliest = deadline.min(*earliest);
    }

    pub fn earliest_deadlines(&mut self) -> &mut [UnixMillis] {
        &mut self.earliest
    }

    /// Prepares to empty a sparse page into others of its class, if they have room: no new cell will come from it
    /// until they are full.
    pub fn begin_emptying(&mut self, number: usize) -> bool {
        let page = self.pages[number];
        let class = &mut self.classes[class_of(self.memory.cell_size(number))];
        let is_sparse = page.live > 0 && usize::from(page.live) * 11 < usize::from(page.capacity) * 10;
        if !is_sparse || class.free_cells < page.capacity.into() {
            return false;
        }
        class.open.swap(0, page.open_at as usize);
        self.pages[class.open[page.open_at as usize] as usize].open_at = page.open_at;
        self.pages[number].open_at = 0;
        true
    }

    /// Gives one empty page back to the system; false when there is none to give.
    pub fn release_page(&mut self) -> bool {
        self.memory.release_one()
    }

    #[cold]
    fn add_page(&mut self, class: usize) -> usize {
        let number = self.memory.take(CLASSES.0[class]);
        assert!(number < MAX_PAGES, "a database's entries exceed 64 GiB");
        if number == self.pages.len() {
            self.classes.resize(CLASS_COUNT, Class::default());
            self.pages.push(Page::default());
            self.earliest.push(UnixMillis::MAX);
        }
        let (cell_size, class) = (CLASSES.0[class], &mut self.classes[class]);
        let capacity = (PAGE_BYTES / usize::from(cell_size)) as u16;
        self.pages[number] = Page { capacity, free: NO_CELL, ..Page::default() };
        class.open.push(number as u32);
        class.free_cells += usize::from(capacity);
        number
    }

    fn retire_page(&mut self, number: usize) {
        let page = &mut self.pages[number];
        let (class, at) = (&mut self.classes[class_of(self.memory.cell_size(number))], page.open_at);
        page.fresh = 0;
        class.free_cells -= usize::from(page.capacity);
        class.open.swap_remove(at as usize);
        if let Some(&moved) = class.open.get(at as usize) {
            self.pages[moved as usize].open_at = at;
        }
        self.earliest[number] = UnixMillis::MAX;
        self.memory.put_back(number);
    }
}

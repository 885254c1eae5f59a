//! The node's allocator under several threads. The counts are the process's, so this file has one test.

use std::sync::Mutex;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slotwise_store::memory::{self, CountingAllocator};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// The sizes at which a block changes its part of the heap, or the way in which it moves.
const BORDERS: [usize; 5] = [4 << 10, 4 << 10, 64 << 10, 4 << 20, 16 << 20];

/// Bytes that are all `fill`, and a block beside them that needs more alignment than extents give.
struct Block {
    bytes: Vec<u8>,
    fill: u8,
    lines: Vec<Line>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(u8);

impl Block {
    fn new(rng: &mut StdRng) -> Self {
        // Zeros come from `alloc_zeroed`, mostly in memory that has been used.
        let fill = if rng.random() { 0 } else { rng.random() };
        Self { bytes: vec![fill; size(rng)], fill, lines: vec![Line(fill); rng.random_range(1..200)] }
    }

    fn check(&self) {
        let page = [self.fill; 4096];
        assert!(self.bytes.chunks(page.len()).all(|part| part == &page[..part.len()]), "a block has changed");
        assert!(self.lines.as_ptr().is_aligned() && self.lines.iter().all(|line| line.0 == self.fill));
    }

    fn resize(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.bytes.shrink_to_fit();
        self.bytes.reserve_exact(len - self.bytes.len());
        self.bytes.extend_from_slice(&vec![self.fill; len - self.bytes.len()]);
        self.lines.resize(len % 200, Line(self.fill));
    }
}

fn size(rng: &mut StdRng) -> usize {
    let borders = if rng.random_ratio(1, 25) { &BORDERS[..] } else { &BORDERS[..3] };
    let border = borders[rng.random_range(0..borders.len())];
    if rng.random() { border - 40 + rng.random_range(0..80) } else { rng.random_range(1..border + border / 2) }
}

/// Takes blocks that any thread has made, and resizes or replaces them.
fn churn(pool: &[Mutex<Block>], seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    const STEPS: usize = 4000;
    for step in 0..STEPS {
        let mut block = pool[rng.random_range(0..pool.len())].lock().unwrap();
        block.check();
        match rng.random_range(0..100) {
            0 if step > STEPS / 2 && rng.random() => memory::move_long_blocks_in_pieces(),
            0 => memory::release(),
            1..50 => block.resize(size(&mut rng)),
            _ => *block = Block::new(&mut rng),
        }
        block.check();
    }
}

#[test]
fn blocks_keep_their_bytes_and_are_counted_once() {
    let (before, mut rng) = (memory::heap_bytes(), StdRng::seed_from_u64(0));
    // These come from mimalloc whatever their size, and must go back to it.
    let pool: Vec<_> = (0..200).map(|_| Mutex::new(Block::new(&mut rng))).collect();
    memory::prepare_for_data();
    std::thread::scope(|scope| {
        for seed in 1..=4 {
            let pool = &pool;
            scope.spawn(move || churn(pool, seed));
        }
    });
    pool.into_iter().for_each(|block| block.into_inner().unwrap().check());
    // The threads, and the trees of holes, leave a little.
    assert!(memory::heap_bytes().abs_diff(before) < 16 << 10);
}

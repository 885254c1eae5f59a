//! Memory that takes too long to free on the engine thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Something to drop on another thread. Until then it is counted, so that nothing is evicted to make up for it.
pub struct Garbage {
    content: Option<Box<dyn Send>>,
    bytes: usize,
    outstanding: Arc<AtomicUsize>,
}

impl Drop for Garbage {
    fn drop(&mut self) {
        self.content = None;
        self.outstanding.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Bin {
    pub waiting: Vec<Garbage>,
    outstanding: Arc<AtomicUsize>,
}

impl Bin {
    pub fn add(&mut self, content: impl Send + 'static, bytes: usize) {
        self.outstanding.fetch_add(bytes, Relaxed);
        self.waiting.push(Garbage {
            content: Some(Box::new(content)),
            bytes,
            outstanding: Arc::clone(&self.outstanding),
        });
    }

    /// A database does not know its share of the heap, so for the moment that freeing takes, all of it counts.
    pub fn add_db(&mut self, db: Box<slotwise_store::Db>) {
        self.add(db, slotwise_store::memory::heap_bytes());
    }

    pub fn outstanding_bytes(&self) -> usize {
        self.outstanding.load(Relaxed)
    }
}

//! Memory that takes too long to free on the engine thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
struct Outstanding {
    bytes: AtomicUsize,
    objects: AtomicUsize,
}

/// Something to drop on another thread. Until then it is counted, so that nothing is evicted to make up for it.
pub struct Garbage {
    content: Option<Box<dyn Send>>,
    bytes: usize,
    outstanding: Arc<Outstanding>,
}

impl Drop for Garbage {
    fn drop(&mut self) {
        self.content = None;
        self.outstanding.bytes.fetch_sub(self.bytes, Relaxed);
        self.outstanding.objects.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Bin {
    pub(super) waiting: Vec<Garbage>,
    outstanding: Arc<Outstanding>,
    /// How many objects have come since the statistics were reset.
    pub added: usize,
}

impl Bin {
    pub fn add(&mut self, content: impl Send + 'static, bytes: usize) {
        self.outstanding.bytes.fetch_add(bytes, Relaxed);
        self.outstanding.objects.fetch_add(1, Relaxed);
        self.added += 1;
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
        self.outstanding.bytes.load(Relaxed)
    }

    pub fn outstanding_objects(&self) -> usize {
        self.outstanding.objects.load(Relaxed)
    }
}

//! Memory that takes too long to free on the engine thread.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use slotwise_store::{Discarded, Object};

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
    waiting: Vec<Garbage>,
    /// Objects that a snapshot may still hold, so that dropping them would free nothing yet.
    shared: Vec<(Weak<Object>, Garbage)>,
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

    pub fn add_object(&mut self, object: Arc<Object>, is_in_snapshot: bool) {
        let (bytes, shared) = (object.footprint(), is_in_snapshot.then(|| Arc::downgrade(&object)));
        self.add(object, bytes);
        self.shared.extend(shared.and_then(|shared| Some((shared, self.waiting.pop()?))));
    }

    pub fn take(&mut self, is_in_snapshot: bool) -> Vec<Garbage> {
        let released = self.shared.extract_if(.., |(object, _)| !is_in_snapshot || object.strong_count() == 1);
        self.waiting.extend(released.map(|(_, garbage)| garbage));
        std::mem::take(&mut self.waiting)
    }

    /// It counts its own bytes.
    pub fn add_db(&mut self, db: Box<Discarded>) {
        self.add(db, 0);
    }

    pub fn outstanding_bytes(&self) -> usize {
        self.outstanding.bytes.load(Relaxed)
    }

    pub fn outstanding_objects(&self) -> usize {
        self.outstanding.objects.load(Relaxed)
    }
}

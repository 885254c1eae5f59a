//! Threads that work together, and stop together when one of them fails.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, ensure};

#[derive(Default)]
pub struct Crew {
    is_stopped: AtomicBool,
    failure: Mutex<Option<Error>>,
}

impl Crew {
    /// Workers call this often.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_stopped.load(Ordering::Relaxed), "stopped");
        Ok(())
    }

    /// Gives each item a thread, and meanwhile calls `watch` on this one. The error is the first that any of them met.
    pub fn run<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
        mut watch: impl FnMut() -> Result<()>,
    ) -> Result<Vec<R>> {
        let work = |item| work(item).map_err(|error| self.fail(error)).ok();
        let outcomes: Option<Vec<R>> = thread::scope(|scope| {
            let work = &work;
            let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(move || work(item))).collect();
            while self.check().is_ok() && !threads.iter().all(|thread| thread.is_finished()) {
                watch().unwrap_or_else(|error| self.fail(error));
                thread::sleep(Duration::from_millis(10));
            }
            threads.into_iter().map(|thread| thread.join().expect("a worker does not panic")).collect()
        });
        let failure = self.failure.lock().expect("a worker does not panic").take();
        failure.map_or_else(|| Ok(outcomes.expect("none has failed")), Err)
    }

    fn fail(&self, error: Error) {
        self.failure.lock().expect("a worker does not panic").get_or_insert(error);
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

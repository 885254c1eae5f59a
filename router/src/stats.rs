//! Counts of what clients have asked and been told. Each thread has its own, and a reader adds them up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Errors are counted by these codes, and all others under the last. A script can make up any code.
pub const ERROR_CODES: [&str; 10] =
    ["UNCERTAIN", "CLUSTERDOWN", "TRYAGAIN", "CROSSSLOT", "NOAUTH", "WRONGPASS", "NOPERM", "OOM", "ERR", "other"];
/// The upper bounds of the histogram of times.
pub const BUCKET_MICROS: [u64; 10] = [100, 250, 500, 1000, 2500, 10_000, 50_000, 250_000, 1_000_000, 10_000_000];

/// Only one thread may add to it, which makes that as cheap as for a plain number.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, count: usize) {
        self.0.store(self.get() + count as u64, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Aligned, so that no two threads write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Stats {
    pub requests: Counter,
    pub retries: Counter,
    pub rejected_connections: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub errors: [Counter; ERROR_CODES.len()],
    /// The last is for times beyond every bound.
    pub buckets: [Counter; BUCKET_MICROS.len() + 1],
    pub micros: Counter,
}

impl Stats {
    #[inline]
    pub fn note_reply(&self, reply: &[u8]) {
        if let [b'-', line @ ..] = reply {
            let code = line.split(u8::is_ascii_whitespace).next();
            let known = ERROR_CODES.iter().position(|known| Some(known.as_bytes()) == code);
            self.errors[known.unwrap_or(ERROR_CODES.len() - 1)].add(1);
        }
    }

    /// For requests that were answered together.
    #[inline]
    pub fn note_time(&self, requests: usize, time: Duration) {
        let micros = time.as_micros() as u64;
        self.buckets[BUCKET_MICROS.iter().take_while(|&&bound| bound < micros).count()].add(requests);
        self.micros.add(requests * micros as usize);
    }
}

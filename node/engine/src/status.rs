//! Facts and counters that INFO reports.

use std::path::PathBuf;
use std::time::Duration;

use slotwise_store::UnixMillis;

/// What the server knows of the process that it runs in.
pub struct Process {
    pub id: u32,
    pub executable: PathBuf,
    pub started: UnixMillis,
    /// Measures the process now.
    pub usage: fn() -> Usage,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub resident_bytes: u64,
    pub user_cpu: Duration,
    pub system_cpu: Duration,
}

/// Counters since the start, or since `CONFIG RESETSTAT`.
#[derive(Debug, Default)]
pub struct Stats {
    pub connections: u64,
    pub rejected_connections: u64,
    pub commands: u64,
    pub error_replies: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub query_limit_disconnections: u64,
    pub output_limit_disconnections: u64,
    pub(crate) peak_memory: usize,
    pub(crate) command_rate: Rate,
}

/// How fast a counter grew over the last whole second.
#[derive(Debug, Default)]
pub(crate) struct Rate {
    pub per_second: u64,
    sampled: (UnixMillis, u64),
}

impl Rate {
    pub fn sample(&mut self, now: UnixMillis, total: u64) {
        let (then, earlier_total) = self.sampled;
        let elapsed = now.abs_diff(then);
        if elapsed >= 1000 {
            self.per_second = (total - earlier_total) * 1000 / elapsed;
            self.sampled = (now, total);
        }
    }
}

//! Facts and counters that the engine and the server share, and that INFO reports.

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

/// The state of the node's files. Commands ask for work here, and the server says how it goes.
#[derive(Debug, Default)]
pub struct Persistence {
    /// The files are still being read, so commands on the data are refused.
    pub is_loading: bool,
    pub save: Task,
    pub rewrite: Task,
    /// When the last snapshot file was written, and the keyspace's count of changes when it was taken.
    pub saved_at: UnixMillis,
    pub saved_changes: u64,
    /// The journal offset up to which the log is on disk, if there is a whole log.
    pub log_on_disk: Option<u64>,
    pub log_bytes: u64,
    pub log_base_bytes: u64,
    /// Why the log cannot be written. Writes are refused meanwhile.
    pub log_failure: Option<String>,
    /// The data holds changes that the journal does not, so the log must start afresh.
    pub is_log_outdated: bool,
}

/// Work that needs a snapshot.
#[derive(Debug, Default)]
pub struct Task {
    pub is_wanted: bool,
    pub started: Option<UnixMillis>,
    pub last_took: Option<UnixMillis>,
    pub successes: u64,
    /// Since the last success.
    pub failures: u32,
}

impl Task {
    pub fn is_under_way(&self) -> bool {
        self.is_wanted || self.started.is_some()
    }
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
    /// By the reason in `ACL LOG`.
    pub(crate) refusals: std::collections::BTreeMap<&'static str, u64>,
    pub(crate) full_syncs: u64,
    pub(crate) partial_syncs: u64,
    pub(crate) refused_partial_syncs: u64,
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

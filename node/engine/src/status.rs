//! Facts and counters that the engine and the server share, and that INFO reports.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use slotwise_store::UnixMillis;

use crate::watch::Nanos;

/// What the server knows of the process that it runs in.
pub struct Process {
    pub id: u32,
    pub executable: PathBuf,
    pub started: UnixMillis,
    /// The bytes that the machine has, or the container if that is less; 0 if it is not known.
    pub available_memory: usize,
    /// The bytes beyond which the kernel would kill it.
    pub memory_limit: Option<usize>,
    /// As measured at the last tick.
    pub resident_bytes: usize,
    /// The time since the Unix epoch.
    pub clock: fn() -> Duration,
    /// Measures the time that the process has used.
    pub usage: fn() -> Usage,
    /// Measures the resident bytes that no file stands behind, which the kernel cannot take back.
    pub private_memory: fn() -> usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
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
    pub(crate) error_replies: u64,
    /// By their first word.
    pub errors: BTreeMap<String, u64>,
    /// System calls on clients' sockets.
    pub reads: u64,
    pub writes: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub query_limit_disconnections: u64,
    pub output_limit_disconnections: u64,
    /// By the reason in `ACL LOG`.
    pub(crate) refusals: BTreeMap<&'static str, u64>,
    pub(crate) full_syncs: u64,
    pub(crate) partial_syncs: u64,
    pub(crate) refused_partial_syncs: u64,
    pub(crate) peak_memory: usize,
    pub evicted_clients: u64,
    pub(crate) turns: u64,
    pub(crate) turn_time: Nanos,
    pub(crate) longest_turn: Nanos,
    /// Requests in the present turn, and in the turn that had the most.
    pub(crate) turn_requests: u64,
    pub(crate) most_turn_requests: u64,
    /// The time spent on each [`crate::Chore`].
    pub(crate) chore_times: [Nanos; 2],
    pub(crate) rates: Rates,
}

impl Stats {
    /// Counts a reply, if it is an error.
    #[cold]
    pub(crate) fn count_error(&mut self, reply: &[u8]) {
        /// Scripts can make up codes without end.
        const MOST_CODES: usize = 128;
        let Some(line) = reply.strip_prefix(b"-") else { return };
        // That is a step of a node's login.
        if line.starts_with(b"CHALLENGE") {
            return;
        }
        self.error_replies += 1;
        let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        let is_code = (1..=32).contains(&word.len()) && word.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_');
        let code = str::from_utf8(word).ok().filter(|_| is_code).unwrap_or("ERR");
        if let Some(count) = self.errors.get_mut(code) {
            *count += 1;
        } else if self.errors.len() < MOST_CODES {
            self.errors.insert(code.into(), 1);
        }
    }

    pub(crate) fn sample_rates(&mut self, now: UnixMillis, commands: u64) {
        self.rates.commands.sample(now, commands);
        self.rates.input.sample(now, self.input_bytes);
        self.rates.output.sample(now, self.output_bytes);
        self.rates.turns.sample(now, self.turns);
        self.rates.turn_time.sample(now, self.turn_time);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rates {
    pub commands: Rate,
    pub input: Rate,
    pub output: Rate,
    pub turns: Rate,
    pub turn_time: Rate,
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

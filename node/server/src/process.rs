//! What the operating system says of this process.

use std::time::{Duration, SystemTime};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use slotwise_engine::{Process, Usage};

pub fn describe() -> Process {
    let executable = std::env::current_exe().unwrap_or_default();
    let (id, started) = (std::process::id(), unix_time().as_millis() as i64);
    let available_memory = available_memory().unwrap_or(0);
    Process {
        id,
        executable,
        started,
        available_memory,
        memory_limit: memory_limit(),
        resident_bytes: resident_bytes(),
        clock: unix_time,
        usage,
        private_memory,
    }
}

/// The bytes that the machine has, or the container if that is less.
pub fn available_memory() -> Option<usize> {
    memory_limit().into_iter().chain(size_in("/proc/meminfo", "MemTotal:")).min()
}

fn private_memory() -> usize {
    size_in("/proc/self/status", "RssAnon:").unwrap_or(0)
}

fn size_in(path: &str, label: &str) -> Option<usize> {
    let facts = std::fs::read_to_string(path).ok()?;
    let size = facts.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(size.trim().parse::<usize>().ok()? * 1024)
}

#[inline]
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The tightest memory limit among the control groups that hold this process, as a container or systemd sets it.
pub fn memory_limit() -> Option<usize> {
    /// Version 1 writes "no limit" as a number near the largest.
    const UNLIMITED: usize = 1 << 60;
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("/sys/fs/cgroup", group, "memory.max")),
        [_, "memory", group] => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = files.flat_map(|(root, group, file)| {
        std::path::Path::new(group).ancestors().map(move |group| format!("{root}{}/{file}", group.display()))
    });
    paths
        .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
        .filter(|&limit| limit < UNLIMITED)
        .min()
}

fn usage() -> Usage {
    let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) else { return Usage::default() };
    let [user_cpu, system_cpu] =
        [usage.user_time(), usage.system_time()].map(|time| Duration::from_micros(time.num_microseconds() as u64));
    Usage { user_cpu, system_cpu }
}

pub fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem)
}

//! Ctrl-C during work that should stop at a safe point. A second one ends the process at once.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

/// What a shell reports for a process that SIGINT ended.
pub const EXIT_CODE: u8 = 130;
const POLL: Duration = Duration::from_millis(20);

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
static ENDS_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Until this is called, Ctrl-C simply ends the process.
pub fn catch() -> Result<()> {
    if !IS_INSTALLED.swap(true, Ordering::Relaxed) {
        [SIGINT, SIGTERM].into_iter().try_for_each(treat_as_ctrl_c)?;
    }
    ENDS_AT_ONCE.store(false, Ordering::Relaxed);
    Ok(())
}

fn treat_as_ctrl_c(signal: c_int) -> Result<()> {
    signal_hook::flag::register_conditional_shutdown(signal, EXIT_CODE.into(), ENDS_AT_ONCE.clone())?;
    signal_hook::flag::register(signal, ENDS_AT_ONCE.clone())?;
    signal_hook::flag::register(signal, RAISED.clone())?;
    Ok(())
}

/// Undoes [`catch`], and fails if Ctrl-C came meanwhile.
pub fn release() -> Result<()> {
    ENDS_AT_ONCE.store(true, Ordering::Relaxed);
    check()
}

pub fn is_raised() -> bool {
    RAISED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    if is_raised() { Err(Interrupted.into()) } else { Ok(()) }
}

/// Sleeps for `time`, or until Ctrl-C.
pub fn sleep(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time && !is_raised() {
        thread::sleep(POLL.min(time));
    }
}

/// Repeats `attempt` until it succeeds. After `patience` it gives the last failure.
pub fn retry<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        check()?;
        match attempt() {
            // Slow work is polled more gently.
            Err(_) if start.elapsed() < patience => sleep((start.elapsed() / 10).clamp(POLL, 25 * POLL)),
            outcome => return outcome,
        }
    }
}

/// As [`retry`], for as long as the failure is a node's passing refusal with these words.
pub fn retry_while<T>(refusal: &str, patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    retry(patience, || match attempt() {
        Err(error) if error.to_string().contains(refusal) => Err(error),
        outcome => Ok(outcome),
    })?
}

//! Keeps a node under the memory limit of its container, past which the kernel would kill it.
//!
//! `maxmemory` counts what is in use. The kernel also counts half-empty pages, and data that has been deleted but that a
//! snapshot still needs. So near the limit the node compacts, evicts, refuses writes, and at last closes
//! the clients with the largest buffers.

use std::time::{Duration, Instant};

use slotwise_engine::Engine;
use slotwise_settings::Settings;
use slotwise_store::memory;

use crate::process;

/// Shares of the limit.
const MAXMEMORY_PERCENT: usize = 75;
const COMPACTING_PERCENT: usize = 84;
const EVICTING_PERCENT: usize = 88;
const REFUSING_PERCENT: usize = 92;
const CLOSING_PERCENT: usize = 94;
const SCRIPTS_PERCENT: usize = 12;
/// Memory is measured on each tick, and whenever clients have sent this fraction of the limit.
const MEASUREMENTS_PER_LIMIT: usize = 256;
/// Holding up the clients is what keeps their writes from outrunning the compaction.
const LONGEST_RELIEF: Duration = Duration::from_millis(50);

/// Gives the settings that have no limit of their own one that fits.
pub fn fit(settings: &mut Settings) {
    let Some(limit) = process::memory_limit() else { return };
    if settings.maxmemory == 0 {
        settings.maxmemory = limit * MAXMEMORY_PERCENT / 100;
        settings.supplied.push(("maxmemory", settings.maxmemory.to_string().into()));
        tracing::info!("the process may use {limit} bytes of memory, so maxmemory is {}", settings.maxmemory);
    }
    if settings.lua_memory_limit == Settings::default().lua_memory_limit {
        settings.lua_memory_limit = (limit * SCRIPTS_PERCENT / 100).clamp(1 << 20, settings.lua_memory_limit);
        settings.supplied.push(("lua-memory-limit", settings.lua_memory_limit.to_string().into()));
    }
}

pub struct Ceiling {
    limit: usize,
    /// The count of bytes from clients at the last measurement.
    input_bytes: u64,
    last_warning: Option<Instant>,
}

impl Ceiling {
    pub fn find() -> Option<Self> {
        Some(Self { limit: process::memory_limit()?, input_bytes: 0, last_warning: None })
    }

    pub fn review(&mut self, engine: &mut Engine, is_tick: bool) {
        let step = self.limit / MEASUREMENTS_PER_LIMIT;
        if !is_tick && engine.stats.input_bytes.abs_diff(self.input_bytes) < step as u64 {
            return;
        }
        self.input_bytes = engine.stats.input_bytes;
        let percent = self.relieve(engine, step);
        if percent >= CLOSING_PERCENT {
            engine.stats.evicted_clients += engine.clients.evict_down_to(4 * step);
        }
        engine.is_at_ceiling = percent >= REFUSING_PERCENT;
        if engine.is_at_ceiling && self.last_warning.is_none_or(|then| then.elapsed() > Duration::from_secs(60)) {
            self.last_warning = Some(Instant::now());
            tracing::warn!("the process has {percent}% of the memory that it may use, so writes are refused for now");
        }
    }

    /// Does what the present share of the limit calls for, and returns the share after that.
    fn relieve(&self, engine: &mut Engine, step: usize) -> usize {
        let (until, percent) = (Instant::now() + LONGEST_RELIEF, self.percent());
        if percent < COMPACTING_PERCENT {
            return percent;
        }
        loop {
            while Instant::now() < until && engine.keyspace.compact_step() {}
            if self.percent() >= EVICTING_PERCENT {
                drop(engine.keyspace.take_garbage());
                memory::surrender_pages();
                memory::release();
            }
            // Evicting small keys frees nothing until their pages are empty enough to be worth compacting.
            let percent = self.percent();
            if percent < EVICTING_PERCENT || Instant::now() >= until || !engine.shed(step) {
                return percent;
            }
        }
    }

    fn percent(&self) -> usize {
        process::private_memory().unwrap_or(0) * 100 / self.limit.max(1)
    }
}

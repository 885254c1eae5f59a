//! The default limits of a node in a container. The engine's `ceiling` keeps it under the container's own.

use slotwise_settings::Settings;

use crate::process;

/// Shares of the container's limit.
const MAXMEMORY_PERCENT: usize = 75;
const SCRIPTS_PERCENT: usize = 12;

/// Makes the heap frugal, and gives the settings that have no limit of their own one that fits.
pub fn fit(settings: &mut Settings) {
    let Some(limit) = process::memory_limit() else { return };
    slotwise_store::memory::move_long_blocks_in_pieces();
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

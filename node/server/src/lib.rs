//! A node's sockets, files and clock, and the turn loop that joins them to the engine.

mod cluster;
mod config_file;
mod connection;
mod durability;
mod files;
mod freeing;
mod listener;
mod logging;
mod long_script;
mod moves;
mod process;
mod release;
mod replica;
mod server;
mod shutdown;
mod signals;
mod snapshot;
mod users;

use anyhow::Context;
use slotwise_settings::Settings;

/// Runs a node on this thread until it is shut down.
pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    std::env::set_current_dir(&settings.dir).with_context(|| format!("cannot use dir {:?}", settings.dir))?;
    logging::start(&settings)?;
    if let Some(warning) = settings.warning() {
        tracing::warn!("{warning}");
    }
    if let Some(limit) = process::memory_limit().filter(|_| settings.maxmemory == 0) {
        // The rest is for half-empty pages, replicas' buffers and the file cache.
        settings.maxmemory = limit / 4 * 3;
        settings.supplied.push(("maxmemory", settings.maxmemory.to_string().into()));
        tracing::info!("the process may use {limit} bytes of memory, so maxmemory is {}", settings.maxmemory);
    }
    server::run(settings)
}

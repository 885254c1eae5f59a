//! A node's sockets, files and clock, and the turn loop that joins them to the engine.

mod ceiling;
mod cluster;
mod config_file;
mod connection;
mod dial;
mod durability;
mod files;
mod freeing;
mod gathering;
mod listener;
pub mod logging;
mod long_script;
mod monitoring;
mod moves;
mod oom_score;
mod policy;
mod process;
mod release;
mod replica;
mod server;
mod shutdown;
mod signals;
mod snapshot;
mod tls;
mod unread;
mod users;

use anyhow::Context;
use nix::sys::stat::{Mode, umask};
use slotwise_settings::Settings;

pub use crate::process::available_memory;

/// Runs a node on this thread until it is shut down.
pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    slotwise_store::memory::prepare_for_data();
    std::env::set_current_dir(&settings.dir).with_context(|| format!("cannot use dir {:?}", settings.dir))?;
    logging::start(settings.loglevel, settings.log_format, settings.logfile.as_deref())?;
    // From here on, every file is for its owner alone.
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    tls::configure(&settings).context("cannot set up TLS")?;
    if let Some(warning) = settings.warning() {
        tracing::warn!("{warning}");
    }
    for name in slotwise_settings::unknown_variables() {
        tracing::warn!("the variable {name:?} names no setting, and has no effect");
    }
    ceiling::fit(&mut settings);
    server::run(settings)
}

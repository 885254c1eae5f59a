//! The settings of a Slotwise node, in redis.conf's dialect.
//!
//! One table, in `table.rs`, declares every setting. It gives the fields of [`Settings`], the directives of the config
//! file and the command line, `CONFIG GET` and `CONFIG SET`, and the docs page.

#[macro_use]
mod declare;
mod access;
mod cluster;
mod environment;
mod events;
mod foreign;
mod forms;
mod include;
mod live;
mod load;
mod network;
mod oom_score;
mod rewrite;
mod secrets;
mod shutdown;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod watching;

pub use access::{ClientMemory, Permission, Renaming};
pub use cluster::{EndpointType, ReplicationMode, Seed};
pub use environment::{VARIABLE_PREFIX, unknown_variables};
pub use events::EventClasses;
pub use live::{SetError, is_protected, proper_name};
pub use load::{LoadError, lines};
pub use rewrite::directive;
pub use secrets::is_secret;
pub use shutdown::Shutdown;
pub use table::Settings;
pub use values::{
    AppendFsync, BindAddress, BufferLimit, EvictionOrder, EvictionPolicy, EvictionScope, LogLevel, OutputBufferLimits,
    Primary, SavePoint,
};
pub use watching::{LogFormat, SlotMetrics};

/// How far above the clients' port the cluster bus listens, unless `cluster-port` is given.
pub const BUS_PORT_OFFSET: u16 = 10_000;

impl Settings {
    /// The one warning to log at start, if Redis directives that have no effect here were given.
    pub fn warning(&self) -> Option<String> {
        let names = &self.ignored_directives;
        (!names.is_empty()).then(|| format!("these Redis directives have no effect here: {}", names.join(", ")))
    }
}

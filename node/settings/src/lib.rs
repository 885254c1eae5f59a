//! The settings of a Slotwise node, in redis.conf's dialect.
//!
//! One table, in `table.rs`, declares every setting. It gives the fields of [`Settings`], the directives of the config
//! file and the command line, `CONFIG GET` and `CONFIG SET`, and the docs page.

#[macro_use]
mod declare;
mod access;
mod cluster;
mod events;
mod foreign;
mod forms;
mod include;
mod live;
mod load;
mod rewrite;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod watching;

pub use access::{ClientMemory, Permission, Renaming};
pub use cluster::{EndpointType, ReplicationMode, Seed};
pub use events::EventClasses;
pub use live::SetError;
pub use load::LoadError;
pub use rewrite::directive;
pub use table::Settings;
pub use values::{
    AppendFsync, BindAddress, BufferLimit, EvictionOrder, EvictionPolicy, EvictionScope, LogLevel, OutputBufferLimits,
    Primary, SavePoint,
};
pub use watching::SlotMetrics;

/// How far above the clients' port the cluster bus listens, unless `cluster-port` is given.
pub const BUS_PORT_OFFSET: u16 = 10_000;

impl Settings {
    /// The port of the cluster bus, or `None` if `port` is too high to leave room for the default.
    pub fn bus_port(&self) -> Option<u16> {
        if self.cluster_port == 0 { self.port.checked_add(BUS_PORT_OFFSET) } else { Some(self.cluster_port) }
    }

    /// The one warning to log at start, if Redis directives that have no effect here were given.
    pub fn warning(&self) -> Option<String> {
        let names = &self.ignored_directives;
        (!names.is_empty()).then(|| format!("these Redis directives have no effect here: {}", names.join(", ")))
    }
}

/// Whether the value of a setting must be kept out of what others can see.
pub fn is_secret(name: &[u8]) -> bool {
    const SECRETS: &[&str] =
        &["requirepass", "masterauth", "masteruser", "cluster-secret", "tls-key-file-pass", "tls-client-key-file-pass"];
    let name = declare::find(name).map_or(name, |(_, setting)| setting.names[0].as_bytes());
    SECRETS.iter().any(|secret| secret.as_bytes().eq_ignore_ascii_case(name))
}

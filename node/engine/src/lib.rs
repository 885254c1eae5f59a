//! The engine of a node: clients' state, command execution and the journal of changes.
//!
//! It has no sockets, files or clock. The server gives it the time and each client's bytes through [`Engine::run`],
//! and takes replies, the journal and [`Request`]s back. A request passes through `pipeline` and `prepared` (parse
//! and prefetch), `dispatch` and `admission` (checks), a handler in `commands`, and `keyspace` (the one write path).

mod acl;
mod admission;
mod args;
mod blocking;
mod ceiling;
mod client;
mod cluster;
mod commands;
mod context;
mod dispatch;
mod engine;
mod error;
mod eviction;
mod keyspace;
mod long_double;
mod moves;
mod news;
mod pipeline;
mod prepared;
mod pubsub;
mod renaming;
mod replay;
pub mod replication;
mod request;
mod scripts;
mod status;
mod tracking;
mod watch;

pub use acl::NODE_LOGIN;
pub use client::{Client, ClientId, Clients, Output, Peer, Released, Sent};
pub use cluster::{Cluster, Service, host_to_dial};
pub use engine::Engine;
pub use error::CommandError;
pub use keyspace::{Garbage, Journal, Keyspace, Sweep};
pub use moves::{Cargo, Delivery, Destination, PARCEL_BYTES};
pub use pipeline::Progress;
pub use replay::{Replay, ReplayError};
pub use request::{Request, Share, Shutdown};
pub use scripts::{Attendant, Scripts};
pub use slotwise_script::{Error as ScriptError, Functions};
pub use status::{Persistence, Process, Stats, Task, Usage};
pub use watch::stalls::Chore;
pub use watch::{Tally, Watch};

/// The version of Redis whose behaviour we have. Clients choose features by it.
pub const REDIS_VERSION: &str = "8.8.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

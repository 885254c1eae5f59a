//! What the node, the router and the CLI share below RESP: listening, dialling, TLS, and the monitoring endpoints.

mod async_stream;
mod descriptors;
mod listener;
pub mod monitoring;
mod secret;
mod stream;
mod tls;
mod trust;

pub use async_stream::AsyncStream;
pub use descriptors::allow_descriptors;
pub use listener::{Listener, ends_of, listen_tcp};
pub use secret::read_secret;
pub use stream::{Received, Stream, dial};
pub use tls::{ClientAuth, Identity, Tls, TlsError, TlsSettings, TlsVersions};

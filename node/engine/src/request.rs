//! What commands ask of the server, which has the files and sockets.

pub use slotwise_settings::Shutdown;

/// The server answers each with [`crate::Engine::answer`]. The client waits until then; others are served.
#[derive(Debug)]
pub enum Request {
    Shutdown(Shutdown),
    Cluster(slotwise_gossip::Request),
    Migrate(Box<crate::moves::Cargo>),
    AbortShutdown,
    AbortHandover,
    /// Read or write the `aclfile`.
    LoadUsers,
    SaveUsers,
    RewriteConfig,
    Share(Share),
    /// A `CONFIG SET` that may fail on a socket or a file.
    Configure(Vec<(Vec<u8>, Vec<u8>)>),
    /// Write a snapshot file.
    Save,
    /// Become a replica, or with `None` a primary. Roles change only between turns, when the journal has been taken.
    Follow(Option<slotwise_settings::Primary>),
}

/// A change to the users and settings of the whole cluster, or a question about them.
#[derive(Debug)]
pub enum Share {
    /// A name, and a line of `ACL LIST` unless the user is to be deleted.
    User(Vec<u8>, Option<Vec<u8>>),
    Settings(Vec<(Vec<u8>, Vec<u8>)>),
    Release(Vec<u8>),
    List,
}

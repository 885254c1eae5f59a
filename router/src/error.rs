//! The errors that the router itself answers with.

use slotwise_proto::StockError;
use slotwise_proto::resp::Reply;

pub type Outcome<T = ()> = Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A node's error, as its whole frame.
    #[error("{}", .0.escape_ascii())]
    Relayed(Vec<u8>),
    #[error(transparent)]
    Stock(#[from] StockError),
    #[error(
        "{}. Give them one hash tag, as in {{user1}}:a and {{user1}}:b, or use a whole database (SELECT 1 to 15)",
        StockError::CrossSlot
    )]
    CrossSlot,
    #[error("UNCERTAIN The connection to the shard was lost, and this write may or may not have been applied")]
    Uncertain,
    #[error("CLUSTERDOWN The shard did not become available in time, and this request was not applied")]
    Unavailable,
    #[error("TRYAGAIN The shard changed, and a later request for the same key may have run; this one was not applied")]
    Overtaken,
    #[error("ERR '{0}' is about one node; send it to that node, not to the router")]
    AboutOneNode(&'static str),
    #[error("ERR '{0}' cannot be part of a transaction through the router")]
    NotInTransaction(&'static str),
    #[error(
        "DENIED The router is in protected mode: while the cluster has no password, it serves only clients on \
         loopback. Set a password, or start it with --protected-mode no"
    )]
    ProtectedMode,
    #[error(transparent)]
    HyperLogLog(#[from] slotwise_proto::hyperloglog::Error),
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(String),
    #[error("ERR The transaction has passed the router's buffer limit")]
    TransactionTooLarge,
    #[error("ERR The shards' replies have passed the router's buffer limit")]
    RepliesTooLarge,
}

impl Error {
    pub fn write_to(&self, out: &mut Reply) {
        match self {
            Self::Relayed(frame) => out.bytes.extend_from_slice(frame),
            _ => out.error(self),
        }
    }

    pub fn frame(&self) -> Vec<u8> {
        let mut out = Reply::default();
        self.write_to(&mut out);
        out.bytes
    }
}

/// A reply, unless it is an error.
pub fn checked<T: AsRef<[u8]>>(frame: T) -> Outcome<T> {
    if frame.as_ref().starts_with(b"-") { Err(Error::Relayed(frame.as_ref().to_vec())) } else { Ok(frame) }
}

//! The errors that the router itself answers with. Where Redis has the same error, the text is Redis's.

use slotwise_proto::resp::Reply;

pub type Outcome<T = ()> = Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A node's error, as its whole frame.
    #[error("{}", .0.escape_ascii())]
    Relayed(Vec<u8>),
    #[error(
        "CROSSSLOT Keys in request don't hash to the same slot. Give them one hash tag, as in {{user1}}:a and \
         {{user1}}:b, or use a whole database (SELECT 1 to 15)"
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
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error("ERR This instance has cluster support disabled")]
    NoCluster,
    #[error(transparent)]
    HyperLogLog(#[from] slotwise_proto::hyperloglog::Error),
    #[error("ERR invalid cursor")]
    InvalidCursor,
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolNotInteger,
    #[error("NOPROTO unsupported protocol version")]
    UnsupportedProtocol,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(String),
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> \
         <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
    )]
    HelloNoAuth,
    #[error("ERR Client names cannot contain spaces, newlines or special characters.")]
    BadClientName,
    #[error("ERR No such client")]
    NoSuchClient,
    #[error("ERR The client ID you want redirect to does not exist")]
    NoRedirectTarget,
    #[error("ERR The transaction has passed the router's buffer limit")]
    TransactionTooLarge,
    #[error("ERR The shards' replies have passed the router's buffer limit")]
    RepliesTooLarge,
    #[error("ERR MULTI calls can not be nested")]
    NestedMulti,
    #[error("ERR WATCH inside MULTI is not allowed")]
    WatchInMulti,
    #[error("ERR {0} without MULTI")]
    WithoutMulti(&'static str),
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    ExecAborted,
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
    )]
    OnlyPubSub(&'static str),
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

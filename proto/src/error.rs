//! The errors that both a node and a router answer with. Clients match on these texts, so they are Redis's.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StockError {
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR invalid cursor")]
    InvalidCursor,
    #[error("ERR This instance has cluster support disabled")]
    ClusterDisabled,
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,

    // Connections.
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolNotInteger,
    #[error("NOPROTO unsupported protocol version")]
    UnsupportedProtocol,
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
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
    )]
    OnlyPubSub(&'static str),

    // Transactions.
    #[error("ERR MULTI calls can not be nested")]
    NestedMulti,
    #[error("ERR WATCH inside MULTI is not allowed")]
    WatchInMulti,
    #[error("ERR {0} without MULTI")]
    WithoutMulti(&'static str),
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    ExecAborted,
}

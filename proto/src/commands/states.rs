//! What a connection's state means for a command, on a node and in a router alike.

use super::{ClientCommand, ConnectionCommand, Id, PubSubCommand, TransactionCommand};

impl Id {
    /// Whether an open transaction queues it, rather than run it at once.
    #[inline]
    pub fn is_queued(self) -> bool {
        use ConnectionCommand::{Quit, Reset};
        self == Self::Transaction(TransactionCommand::Unwatch)
            || !matches!(self, Self::Transaction(_) | Self::Connection(Quit | Reset))
    }

    /// Whether a RESP2 connection may send it while it is subscribed.
    pub fn suits_listener(self) -> bool {
        use ConnectionCommand::{Ping, Quit, Reset};
        use PubSubCommand::*;
        matches!(
            self,
            Self::Connection(Ping | Quit | Reset)
                | Self::PubSub(Subscribe | PSubscribe | SSubscribe | Unsubscribe | PUnsubscribe | SUnsubscribe)
        )
    }

    /// Whether it is the "next command" for which a `CLIENT CACHING` holds.
    pub fn spends_caching(self) -> bool {
        !matches!(self, Self::Client(ClientCommand::Caching | ClientCommand::TrackingInfo))
    }
}

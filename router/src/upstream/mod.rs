//! The way to the nodes. A `Link` is one connection, a `Lane` holds the links of one kind of client, and an `Exchange`
//! sees a set of requests through to their replies.

mod exchange;
mod gathering;
mod inbox;
mod lane;
mod link;
mod reader;
mod retry;

pub use exchange::{Exchange, Order, Target};
pub use inbox::Answer;
pub use lane::{Lane, Profile, Tracking};
pub use link::{Link, Sink, Watchdog};
pub use retry::{Patience, is_refusal, is_unanswered};
use slotwise_proto::resp::encode_request;

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_request(&mut request, words);
    request
}

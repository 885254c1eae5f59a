//! The way to the nodes. A `Link` is one connection, a `Lane` holds the links of one kind of client, and an `Exchange`
//! sees a set of requests through to their replies.

mod exchange;
mod inbox;
mod lane;
mod link;
mod retry;

use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

pub use exchange::{Exchange, Order, Target};
pub use inbox::Answer;
pub use lane::{Lane, Profile, Tracking};
pub use link::{Link, Sink, Watchdog};
pub use retry::{Patience, is_refusal, is_unanswered};
use slotwise_net::AsyncStream;
use slotwise_proto::resp::encode_request;
use tokio::io::AsyncReadExt;

/// Reads once, onto the end of `buffer`.
#[inline]
pub fn poll_fill(cx: &mut Context<'_>, socket: &mut AsyncStream, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>> {
    buffer.reserve(16 * 1024);
    pin!(socket.read_buf(buffer)).poll(cx)
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_request(&mut request, words);
    request
}

//! When a link writes. A write costs far more than a look at the clients' sockets, so a few small requests wait while
//! each look brings more.

use std::pin::pin;
use std::task::Context;

const MOST_LOOKS: u8 = 8;
const ENOUGH_BYTES: usize = 2048;

#[derive(Default)]
pub struct Gathering {
    bytes: usize,
    looks: u8,
}

impl Gathering {
    /// If so, the task runs again once the runtime has polled its sockets.
    #[inline]
    pub fn goes_on(&mut self, cx: &mut Context<'_>, unsent: usize) -> bool {
        let goes_on = (self.bytes + 1..ENOUGH_BYTES).contains(&unsent)
            && self.looks < MOST_LOOKS
            && pin!(tokio::task::yield_now()).poll(cx).is_pending();
        *self = if goes_on { Self { bytes: unsent, looks: self.looks + 1 } } else { Self::default() };
        goes_on
    }
}

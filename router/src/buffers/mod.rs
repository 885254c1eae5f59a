//! How bytes pass through the router. A short request or reply is copied at each step, which packs many into one write.
//! A long one stays where it was read, and is shared.

mod intake;
mod outbox;
mod shelf;

use bytes::Bytes;
pub use intake::Intake;
pub use outbox::Outbox;
pub use shelf::{Place, Shelf};

/// From this length on, sharing costs less than copying.
pub const LONG: usize = 8 * 1024;
/// What a buffer may keep while it is not in use.
pub const KEPT: usize = 64 * 1024;

/// One request or reply.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Short(&'a [u8]),
    Long(&'a Bytes),
}

impl<'a> Text<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}

//! Cuts what a node sends into replies.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use slotwise_net::AsyncStream;

use crate::buffers::{Intake, LONG, Text};
use crate::frame::Framer;

const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Reader {
    input: Intake,
    framer: Framer,
    /// The reply is dropped as it arrives. Closing the connection instead would fail other clients' requests.
    is_too_long: bool,
}

impl Reader {
    /// Reads once, and gives `receive` each reply that is then whole, or `None` for one of over `limit` bytes.
    #[inline]
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut AsyncStream,
        limit: usize,
        mut receive: impl FnMut(Option<Text<'_>>) -> io::Result<()>,
    ) -> Poll<io::Result<()>> {
        let expected =
            if self.is_too_long { 0 } else { self.framer.known_len().saturating_sub(self.input.bytes.len()) };
        if ready!(self.input.poll_fill(cx, socket, expected))? == 0 {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        let (input, mut start) = (&mut self.input.bytes, 0);
        while let Some(len) = self.framer.next(&input[start..]).map_err(|_| io::ErrorKind::InvalidData)? {
            let is_too_long = std::mem::take(&mut self.is_too_long);
            if len < LONG || is_too_long {
                receive((!is_too_long).then(|| Text::Short(&input[start..start + len])))?;
                start += len;
            } else {
                input.advance(std::mem::take(&mut start));
                receive(Some(Text::Long(&input.split_to(len).freeze())))?;
            }
        }
        self.is_too_long |= self.framer.known_len() > limit;
        input.advance(start + if self.is_too_long { self.framer.forget(input.len() - start) } else { 0 });
        if input.len() > 2 * limit {
            // A line without an end.
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        self.input.trim(KEPT_BYTES);
        Poll::Ready(Ok(()))
    }
}

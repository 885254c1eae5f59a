//! A client's socket.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_net::{AsyncStream, Tls};
use socket2::{Socket, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{Session, closed};
use crate::buffers::{Intake, Outbox};
use crate::registry::{Handle, News};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub struct Wire {
    socket: AsyncStream,
    pub is_input_over: bool,
}

impl Wire {
    pub async fn accept(socket: Socket, tls: Option<&Tls>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // A Unix socket lacks these options, and is read and written as any other.
        _ = socket.set_tcp_nodelay(true);
        _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(300)));
        let handshake = AsyncStream::accept_client(TcpStream::from_std(socket.into())?, tls);
        Ok(Self { socket: tokio::time::timeout(HANDSHAKE_TIME, handshake).await??, is_input_over: false })
    }

    pub async fn refuse(mut self, error: &[u8]) -> io::Result<()> {
        self.socket.write_all(error).await?;
        self.socket.shutdown().await
    }

    /// Waits for input or news.
    pub async fn wait(&self, handle: &Handle) {
        poll_fn(|cx| if handle.has_news() { Poll::Ready(()) } else { self.socket.poll_read_ready(cx).map(drop) }).await
    }

    /// Reads once, if there is anything to read. A header has said that the input will reach the length `announced`.
    pub async fn read(&mut self, input: &mut Intake, announced: usize, limit: usize) -> io::Result<()> {
        // A client's word is good for little more memory than it has filled.
        let len = input.bytes.len();
        let expected = announced.min(16 * len).saturating_sub(len);
        poll_fn(|cx| Poll::Ready(self.try_read(cx, input, expected, limit).map(drop))).await
    }

    /// Says whether it read something.
    fn try_read(
        &mut self,
        cx: &mut Context<'_>,
        input: &mut Intake,
        expected: usize,
        limit: usize,
    ) -> io::Result<bool> {
        if input.bytes.len() > limit {
            tracing::warn!("closing a client: its requests passed the buffer limit");
            return Err(closed());
        }
        if self.is_input_over {
            return Ok(false);
        }
        let Poll::Ready(count) = input.poll_fill(cx, &mut self.socket, expected) else { return Ok(false) };
        self.is_input_over = count? == 0;
        Ok(!self.is_input_over)
    }

    /// Many clients send a whole pipeline before they read, so input is taken in while the output is stuck.
    pub fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        output: &mut Outbox,
        input: &mut Intake,
        session: &Session,
    ) -> Poll<io::Result<()>> {
        let before = output.written();
        let outcome = output.poll_write(cx, &mut self.socket)?;
        session.worker().stats().output_bytes.add(output.written() - before);
        if outcome.is_pending() {
            while self.try_read(cx, input, 0, session.input_limit())? {}
            return if session.handle.has(News::Close) { Poll::Ready(Err(closed())) } else { Poll::Pending };
        }
        Poll::Ready(Ok(()))
    }

    /// Looks after a client whose command is blocked. It is ready only when the client has gone.
    pub fn poll_attend(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Outbox,
        input: &mut Intake,
        session: &Session,
    ) -> Poll<io::Error> {
        let mut attend = || {
            while self.poll_flush(cx, out, input, session)?.is_ready() && session.handle.has(News::Mail) {
                session.deliver_mail(&mut out.short);
            }
            while self.try_read(cx, input, 0, session.input_limit())? {}
            if self.is_input_over || session.handle.has(News::Close) { Err(closed()) } else { Ok(()) }
        };
        attend().err().map_or(Poll::Pending, Poll::Ready)
    }
}

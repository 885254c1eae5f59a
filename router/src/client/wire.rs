//! A client's socket.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use slotwise_net::{AsyncStream, Tls};
use slotwise_proto::resp::Reply;
use socket2::{Socket, TcpKeepalive};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Session, closed};
use crate::registry::{Handle, News};
use crate::upstream::poll_fill;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub struct Wire {
    socket: AsyncStream,
    /// How much of the output has been written.
    written: usize,
    pub is_input_over: bool,
}

impl Wire {
    pub async fn accept(socket: Socket, tls: Option<&Tls>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // A Unix socket lacks these options, and is read and written as any other.
        _ = socket.set_tcp_nodelay(true);
        _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(300)));
        let handshake = AsyncStream::accept_client(TcpStream::from_std(socket.into())?, tls);
        Ok(Self { socket: tokio::time::timeout(HANDSHAKE_TIME, handshake).await??, written: 0, is_input_over: false })
    }

    pub async fn refuse(mut self, error: &[u8]) -> io::Result<()> {
        self.socket.write_all(error).await?;
        self.socket.shutdown().await
    }

    /// Waits for input or news.
    pub async fn wait(&self, handle: &Handle) {
        poll_fn(|cx| if handle.has_news() { Poll::Ready(()) } else { self.socket.poll_read_ready(cx).map(drop) }).await
    }

    /// Reads once, if there is anything to read.
    pub async fn read(&mut self, input: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        poll_fn(|cx| Poll::Ready(self.try_read(cx, input, limit).map(drop))).await
    }

    /// Says whether it read something.
    fn try_read(&mut self, cx: &mut Context<'_>, input: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        if input.len() > limit {
            tracing::warn!("closing a client: its requests passed the buffer limit");
            return Err(closed());
        }
        if self.is_input_over {
            return Ok(false);
        }
        let Poll::Ready(count) = poll_fill(cx, &mut self.socket, input) else { return Ok(false) };
        self.is_input_over = count? == 0;
        Ok(!self.is_input_over)
    }

    /// Many clients send a whole pipeline before they read, so input is taken in while the output is stuck.
    pub fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        output: &mut Vec<u8>,
        input: &mut Vec<u8>,
        session: &Session,
    ) -> Poll<io::Result<()>> {
        if self.poll_write_all(cx, output)?.is_pending() {
            while self.try_read(cx, input, session.input_limit())? {}
            return if session.handle.has(News::Close) { Poll::Ready(Err(closed())) } else { Poll::Pending };
        }
        self.written = 0;
        output.clear();
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn poll_write_all(&mut self, cx: &mut Context<'_>, output: &[u8]) -> Poll<io::Result<()>> {
        while self.written < output.len() {
            self.written += ready!(Pin::new(&mut self.socket).poll_write(cx, &output[self.written..]))?;
        }
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// Looks after a client whose command is blocked. It is ready only when the client has gone.
    pub fn poll_attend(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Reply,
        input: &mut Vec<u8>,
        session: &Session,
    ) -> Poll<io::Error> {
        let mut attend = || {
            while self.poll_flush(cx, &mut out.bytes, input, session)?.is_ready() && session.handle.has(News::Mail) {
                session.deliver_mail(out);
            }
            while self.try_read(cx, input, session.input_limit())? {}
            if self.is_input_over || session.handle.has(News::Close) { Err(closed()) } else { Ok(()) }
        };
        attend().err().map_or(Poll::Pending, Poll::Ready)
    }
}

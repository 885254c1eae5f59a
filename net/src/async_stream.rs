//! A connection with or without TLS, for tokio.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::Tls;

/// With TLS, what has been written is not all on its way until it has been flushed.
pub enum AsyncStream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl AsyncStream {
    pub async fn dial(host: &str, port: u16, tls: Option<&Tls>) -> io::Result<Self> {
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Self::Plain(socket)) };
        let (config, name) = tls.for_dialling(host)?;
        Ok(Self::Tls(Box::new(Box::pin(TlsConnector::from(config).connect(name, socket)).await?.into())))
    }

    pub async fn accept_client(socket: TcpStream, tls: Option<&Tls>) -> io::Result<Self> {
        Self::accept(socket, tls.map(Tls::for_clients).transpose()?.map(TlsAcceptor::from)).await
    }

    /// As [`AsyncStream::accept_client`], but a certificate is always required.
    pub async fn accept_peer(socket: TcpStream, tls: Option<&Tls>) -> io::Result<Self> {
        Self::accept(socket, tls.map(Tls::for_peers).transpose()?.map(TlsAcceptor::from)).await
    }

    async fn accept(socket: TcpStream, acceptor: Option<TlsAcceptor>) -> io::Result<Self> {
        let Some(acceptor) = acceptor else { return Ok(Self::Plain(socket)) };
        Ok(Self::Tls(Box::new(Box::pin(acceptor.accept(socket)).await?.into())))
    }

    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref().0,
        }
    }

    /// Ready when a read may bring something.
    #[inline]
    pub fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Tls(stream) if !stream.get_ref().1.wants_read() => Poll::Ready(Ok(())),
            _ => self.socket().poll_read_ready(cx),
        }
    }
}

macro_rules! either {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match $stream.get_mut() {
            AsyncStream::Plain(socket) => Pin::new(socket).$method($($argument),*),
            AsyncStream::Tls(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for AsyncStream {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, room: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_read(cx, room))
    }
}

impl AsyncWrite for AsyncStream {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        either!(self.poll_write_vectored(cx, pieces))
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_shutdown(cx))
    }
}

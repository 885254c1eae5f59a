//! A connection with or without TLS, for a thread that blocks or for one that polls.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::time::Duration;

use rustix::io::Errno;
// The C library's are cancellation points, which would add four atomic operations to each request.
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustls::{ClientConnection, ServerConnection};
use slotwise_proto::resp::Connection;
use socket2::Socket;

use crate::Tls;

/// More than the text of a TLS record.
const RECORD_BYTES: usize = 17 * 1024;

pub struct Stream {
    socket: Socket,
    tls: Option<Box<Session>>,
}

struct Session {
    state: rustls::Connection,
    /// Text that has been encrypted, and counts as written once the socket has taken all of it.
    unconfirmed: usize,
}

/// The outcome of one read from a socket that does not block.
#[derive(Clone, Copy, Default)]
pub struct Received {
    pub count: usize,
    /// The socket filled the room that it was given, so it may have more.
    pub may_have_more: bool,
    pub is_over: bool,
}

/// Connects to a server, with TLS if that is given. `timeout` also bounds every later read and write.
pub fn dial(host: &str, port: u16, tls: Option<&Tls>, timeout: Duration) -> io::Result<Connection<Stream>> {
    let mut socket = Socket::from(Connection::open((host, port), timeout)?.stream.into_inner());
    let state = tls.map(|tls| {
        let (config, name) = tls.for_dialling(host)?;
        let mut state = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let failed = |error: io::Error| io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"));
        state.complete_io(&mut socket).map_err(failed).map(|_| state.into())
    });
    Ok(Connection { stream: io::BufReader::new(Stream::new(socket, state.transpose()?)) })
}

impl Stream {
    fn new(socket: Socket, state: Option<rustls::Connection>) -> Self {
        Self { socket, tls: state.map(|state| Box::new(Session { state, unconfirmed: 0 })) }
    }

    /// A client's connection. Its handshake happens as it is read.
    pub fn accepted(socket: Socket, tls: Option<&Tls>) -> io::Result<Self> {
        let state = tls.map(|tls| ServerConnection::new(tls.for_clients()?).map_err(io::Error::other));
        Ok(Self::new(socket, state.transpose()?.map(Into::into)))
    }

    #[inline]
    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Bounds each later read and write of a socket that blocks.
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_read_timeout(Some(timeout)).and(self.socket.set_write_timeout(Some(timeout)))
    }

    /// Readies a dialled connection for [`Stream::receive`], and adds to `input` what TLS has read ahead.
    pub fn stop_blocking(&mut self, input: &mut Vec<u8>) -> io::Result<()> {
        self.tls.iter_mut().for_each(|tls| _ = tls.state.reader().read_to_end(input));
        self.socket.set_nonblocking(true)
    }

    /// Reads the socket once, and leaves no text behind in TLS. `room` must be at least 32 KB.
    #[inline]
    pub fn receive(&mut self, room: &mut [u8]) -> io::Result<Received> {
        // Records are read in behind a margin, and their text is put at the front. It cannot catch up with them.
        let start = if self.tls.is_some() { RECORD_BYTES } else { 0 };
        let count = match recv(&self.socket, &mut room[start..], RecvFlags::empty()) {
            Err(Errno::WOULDBLOCK) => return Ok(Received::default()),
            outcome => outcome?.0,
        };
        let received = Received { count, may_have_more: start + count == room.len(), is_over: count == 0 };
        match &mut self.tls {
            None => Ok(received),
            Some(tls) => {
                let outcome = tls.decrypt(room, start..start + count);
                // The handshake's next step, or the alert that says why it failed.
                let sent = tls
                    .send_records(&mut self.socket)
                    .or_else(|it| (it.kind() == ErrorKind::WouldBlock).then_some(()).ok_or(it));
                let (count, is_closed) = outcome?;
                sent.map(|()| Received { count, is_over: received.is_over || is_closed, ..received })
            }
        }
    }

    /// As [`Stream::receive`], onto the end of `input`: up to `most` bytes, or with TLS what fits in `scratch`.
    pub fn receive_onto(&mut self, input: &mut Vec<u8>, most: usize, scratch: &mut [u8]) -> io::Result<Received> {
        if self.tls.is_some() {
            return self.receive(scratch).inspect(|received| input.extend_from_slice(&scratch[..received.count]));
        }
        input.reserve(most);
        let count = match self.socket.recv(&mut input.spare_capacity_mut()[..most]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Received::default()),
            outcome => outcome?,
        };
        #[allow(unsafe_code)]
        // SAFETY: `recv` has filled that many bytes of the spare capacity. Zeroing them first would cost as much again.
        unsafe {
            input.set_len(input.len() + count);
        }
        Ok(Received { count, may_have_more: count == most, is_over: count == 0 })
    }

    /// Tells a TLS peer that nothing was cut off, if the socket has room for that.
    pub fn close(mut self) {
        if let Some(tls) = &mut self.tls {
            tls.state.send_close_notify();
            _ = tls.send_records(&mut self.socket);
        }
    }
}

impl Session {
    /// Returns the length of the text, and whether the peer has said that it ends there.
    fn decrypt(&mut self, room: &mut [u8], mut records: std::ops::Range<usize>) -> io::Result<(usize, bool)> {
        let mut len = 0;
        while !records.is_empty() {
            records.start += self.state.read_tls(&mut &room[records.clone()])?;
            let news =
                self.state.process_new_packets().map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            let text = room[..records.start].get_mut(len..len + news.plaintext_bytes_to_read());
            self.state.reader().read_exact(text.ok_or(ErrorKind::InvalidData)?)?;
            len += news.plaintext_bytes_to_read();
            if news.peer_has_closed() {
                return Ok((len, true));
            }
        }
        Ok((len, false))
    }

    fn send_records(&mut self, socket: &mut Socket) -> io::Result<()> {
        while self.state.wants_write() {
            self.state.write_tls(socket)?;
        }
        Ok(())
    }

    /// After a short write, the next must start with the bytes that were left.
    fn write(&mut self, socket: &mut Socket, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let total: usize = pieces.iter().map(|piece| piece.len()).sum();
        let (mut written, mut copy) = (0, Vec::new());
        loop {
            match self.send_records(socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && written > 0 => return Ok(written),
                outcome => outcome?,
            }
            let confirmed = self.unconfirmed.min(total - written);
            (written, self.unconfirmed) = (written + confirmed, self.unconfirmed - confirmed);
            if written == total {
                return Ok(total);
            }
            if self.state.is_handshaking() {
                return Err(io::Error::other("the TLS handshake is not over"));
            }
            let mut rest = pieces;
            if written > 0 {
                pieces.clone_into(&mut copy);
                let mut tail = &mut copy[..];
                IoSlice::advance_slices(&mut tail, written);
                rest = tail;
            }
            self.unconfirmed = self.state.writer().write_vectored(rest)?;
        }
    }
}

/// For a socket that blocks.
impl Read for Stream {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(room) };
        while tls.state.wants_read() && tls.state.read_tls(&mut self.socket)? > 0 {
            tls.state.process_new_packets().map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        }
        tls.state.reader().read(room)
    }
}

impl Write for Stream {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            None => Ok(send(&self.socket, bytes, SendFlags::empty())?),
            Some(tls) => tls.write(&mut self.socket, &[IoSlice::new(bytes)]),
        }
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.tls {
            None => self.socket.write_vectored(pieces),
            Some(tls) => tls.write(&mut self.socket, pieces),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

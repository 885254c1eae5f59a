//! A small blocking client, for tools, tests and a replica's handshake.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::encode_request;

const MAX_DEPTH: usize = 32;
const MAX_LINE: u64 = 64 * 1024;
/// How a TLS server's answer to plain text starts.
const TLS_ALERT: &[u8] = b"\x15\x03";

/// A decoded reply. RESP3's sets, pushes and maps become flat arrays, as in RESP2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Simple(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Array(Vec<Value>),
}

impl Value {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        Self::read_nested(input, MAX_DEPTH)
    }

    /// The text of a status or a bulk string.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Simple(text) => Some(text),
            Self::Bulk(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(*value) } else { None }
    }

    pub fn items(&self) -> Option<&[Value]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    fn read_nested(input: &mut impl BufRead, depth: usize) -> io::Result<Self> {
        let mut line = Vec::new();
        // A primary sends bare newlines to keep a waiting replica's connection alive.
        while line.trim_ascii().is_empty() {
            line.clear();
            if input.take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection"));
            }
        }
        let malformed = || io::Error::new(io::ErrorKind::InvalidData, format!("not RESP: {}", line.escape_ascii()));
        if line.starts_with(TLS_ALERT) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it expects TLS on this port"));
        }
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else { return Err(malformed()) };
        let text = String::from_utf8_lossy(text);
        let len = || text.parse::<u32>().map(u64::from).map_err(|_| malformed());
        Ok(match kind {
            b'+' => Self::Simple(text.into()),
            b'-' => Self::Error(text.into()),
            b':' => Self::Integer(text.parse().map_err(|_| malformed())?),
            b'#' => Self::Integer((text == "t").into()),
            b',' | b'(' => Self::Bulk(text.as_bytes().to_vec()),
            b'_' => Self::Null,
            b'$' | b'*' if text == "-1" => Self::Null,
            b'$' | b'=' => {
                let mut bytes = Vec::new();
                input.take(len()?).read_to_end(&mut bytes)?;
                input.read_exact(&mut [0; 2])?;
                bytes.drain(..if *kind == b'=' { bytes.len().min("txt:".len()) } else { 0 });
                Self::Bulk(bytes)
            }
            b'*' | b'~' | b'>' | b'%' if depth > 0 => {
                let count = len()? * if *kind == b'%' { 2 } else { 1 };
                Self::Array((0..count).map(|_| Self::read_nested(input, depth - 1)).collect::<io::Result<_>>()?)
            }
            _ => return Err(malformed()),
        })
    }
}

pub struct Connection<S = TcpStream> {
    pub stream: BufReader<S>,
}

impl Connection {
    /// Connects to the first address that answers. `timeout` also bounds every later read and write.
    pub fn open(address: impl ToSocketAddrs, timeout: Duration) -> io::Result<Self> {
        let mut outcome = Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
        for address in address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        let connection = Self { stream: BufReader::new(stream) };
        connection.set_timeout(timeout).map(|()| connection)
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.stream.get_ref().set_read_timeout(Some(timeout))?;
        self.stream.get_ref().set_write_timeout(Some(timeout))
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.stream.get_mut().write_all(&request)
    }

    pub fn receive(&mut self) -> io::Result<Value> {
        Value::read(&mut self.stream)
    }

    /// Sends one request and waits for its reply, which may be a [`Value::Error`].
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.send(words)?;
        self.receive()
    }
}

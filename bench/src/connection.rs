//! One connection, with at most one batch of requests in flight.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slotwise_net::{Stream, Tls};

const SILENCE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Tally {
    pub nils: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    /// One for each batch.
    pub round_trips_us: Vec<u32>,
}

pub struct Connection {
    socket: Stream,
    output: Vec<u8>,
    sent: usize,
    input: Vec<u8>,
    filled: usize,
    awaited: u64,
    batch_started: Instant,
}

impl Connection {
    pub fn open(port: u16, tls: Option<&Tls>, db: u8) -> Result<Self> {
        let mut dialled =
            slotwise_net::dial("127.0.0.1", port, tls, SILENCE_LIMIT).with_context(|| format!("port {port}"))?;
        ensure!(db == 0 || dialled.call(&["SELECT", &db.to_string()])?.text() == Some("OK"), "cannot select {db}");
        let mut socket = dialled.stream.into_inner();
        socket.stop_blocking(&mut Vec::new())?;
        let input = vec![0; 1 << 16];
        Ok(Self { socket, output: Vec::new(), sent: 0, input, filled: 0, awaited: 0, batch_started: Instant::now() })
    }

    /// `append_request` says how many replies its request will get. The wait for them counts from `due`.
    pub fn start_batch(
        &mut self,
        count: u64,
        due: Option<Instant>,
        mut append_request: impl FnMut(&mut Vec<u8>) -> u64,
    ) -> Result<()> {
        self.output.clear();
        self.awaited = (0..count).map(|_| append_request(&mut self.output)).sum();
        (self.sent, self.batch_started) = (0, due.unwrap_or_else(Instant::now));
        self.send()
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited > 0
    }

    /// Does what can be done without blocking, and tells whether the last batch has been answered.
    pub fn poll(&mut self, tally: &mut Tally) -> Result<bool> {
        if self.awaited > 0 {
            self.send()?;
            self.receive(tally)?;
            let waited = self.batch_started.elapsed();
            ensure!(waited < SILENCE_LIMIT, "no reply in {SILENCE_LIMIT:?}");
            if self.awaited == 0 {
                tally.round_trips_us.push(waited.as_micros() as u32);
            }
        }
        Ok(self.awaited == 0)
    }

    fn send(&mut self) -> Result<()> {
        if self.sent < self.output.len() {
            match self.socket.write(&self.output[self.sent..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => self.sent += written?,
            }
        }
        Ok(())
    }

    fn receive(&mut self, tally: &mut Tally) -> Result<()> {
        if self.filled > self.input.len() / 2 {
            self.input.resize(self.input.len() * 2, 0);
        }
        let received = self.socket.receive(&mut self.input[self.filled..])?;
        ensure!(!received.is_over, "the server closed a connection");
        if received.count == 0 {
            return Ok(());
        }
        self.filled += received.count;
        let (bytes, mut at) = (&self.input[..self.filled], 0);
        while let Some(end) = reply_end(bytes, at) {
            match &bytes[at..end] {
                [b'-', error @ ..] => {
                    tally.errors += 1;
                    tally.first_error.get_or_insert_with(|| String::from_utf8_lossy(error.trim_ascii()).into());
                }
                [b'$' | b'*', b'-', ..] => tally.nils += 1,
                _ => {}
            }
            self.awaited = self.awaited.checked_sub(1).context("more replies than requests")?;
            at = end;
        }
        self.input.copy_within(at..self.filled, 0);
        self.filled -= at;
        Ok(())
    }
}

/// The offset just past the RESP2 reply that starts at `at`, or `None` while it is incomplete.
fn reply_end(bytes: &[u8], at: usize) -> Option<usize> {
    let line_end = at + bytes.get(at..)?.iter().position(|&byte| byte == b'\n')? + 1;
    let kind = bytes[at];
    if !matches!(kind, b'$' | b'*') || bytes[at + 1] == b'-' {
        return Some(line_end);
    }
    let length = bytes[at + 1..line_end - 2].iter().fold(0, |length, digit| length * 10 + usize::from(digit - b'0'));
    if kind == b'$' {
        return Some(line_end + length + 2).filter(|&end| end <= bytes.len());
    }
    (0..length).try_fold(line_end, |next, _| reply_end(bytes, next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_only_when_it_is_whole() {
        let reply = b"*3\r\n$2\r\n\r\n\r\n$-1\r\n*1\r\n:5\r\n";
        assert!((0..reply.len()).all(|cut| reply_end(&reply[..cut], 0).is_none()));
        assert_eq!(reply_end(reply, 0), Some(reply.len()));
    }
}

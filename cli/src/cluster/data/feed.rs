//! A replica's end of a link: a copy of a server's data as an RDB, and then its journal.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use slotwise_proto::resp::Value;

use super::crew::Crew;
use crate::remote::{Address, Remote};
use crate::replies::printable;

/// A server that is preparing a copy, or has nothing to say, still shows that it lives more often than this.
pub const SILENCE: Duration = Duration::from_secs(60);
/// How often a reader looks whether it should stop.
const POLL: Duration = Duration::from_millis(50);
const BUFFER: usize = 1 << 20;

/// A place in a server's journal.
#[derive(Clone)]
pub struct Position {
    pub history: String,
    pub offset: u64,
}

/// How the end of a copy is known.
pub enum Ending {
    /// These bytes follow it.
    Mark(Vec<u8>),
    Length(u64),
}

pub struct Feed<'a> {
    pub input: BufReader<Link<'a>>,
}

pub struct Link<'a> {
    remote: Remote,
    crew: &'a Crew,
    /// After this much silence, a read fails with [`ErrorKind::TimedOut`].
    patience: Duration,
}

impl Read for Link<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            self.crew.check().map_err(io::Error::other)?;
            match self.remote.read(into) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
            if start.elapsed() >= self.patience {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl<'a> Feed<'a> {
    /// With `is_copy_only`, the server keeps no journal for us.
    pub fn open(mut remote: Remote, is_copy_only: bool, crew: &'a Crew) -> Result<Self> {
        let greeting = remote.call(&["REPLCONF", "capa", "eof", "capa", "psync2"]);
        greeting.context("the data is read as a replica reads it, with REPLCONF and PSYNC")?;
        // Valkey sends its newest RDB only to a replica that claims to read it. Other servers refuse the option.
        remote.try_call(&["REPLCONF", "version", "9.0.0"])?;
        if is_copy_only {
            remote.call(&["REPLCONF", "rdb-only", "1"])?;
        }
        remote.set_timeout(POLL)?;
        Ok(Self { input: BufReader::with_capacity(BUFFER, Link { remote, crew, patience: SILENCE }) })
    }

    pub fn address(&self) -> &Address {
        &self.input.get_ref().remote.address
    }

    pub fn set_patience(&mut self, patience: Duration) {
        self.input.get_mut().patience = patience;
    }

    fn psync(&mut self, history: &str, next: &str) -> Result<String> {
        self.input.get_mut().remote.send(&["PSYNC", history, next])?;
        match Value::read(&mut self.input).with_context(|| format!("{} did not begin a copy", self.address()))? {
            Value::Simple(answer) => Ok(answer),
            Value::Error(error) => bail!("{} refuses PSYNC: {}", self.address(), printable(&error)),
            _ => bail!("{} does not answer PSYNC as a primary does", self.address()),
        }
    }

    /// Returns at the moment of which the copy is.
    pub fn ask_for_copy(&mut self) -> Result<Position> {
        let answer = self.psync("?", "-1")?;
        let position = answer.strip_prefix("FULLRESYNC ").and_then(|rest| {
            let (history, offset) = rest.split_once(' ')?;
            Some(Position { history: history.into(), offset: offset.parse().ok()? })
        });
        position.with_context(|| format!("{} answers PSYNC with {answer:?}", self.address()))
    }

    /// Asks for the journal after `position`, and says whether the server still has it.
    pub fn resume(&mut self, position: &mut Position) -> Result<bool> {
        let answer = self.psync(&position.history, &(position.offset + 1).to_string())?;
        if let Some(history) = answer.strip_prefix("CONTINUE ") {
            position.history = history.into();
        }
        Ok(answer.starts_with("CONTINUE"))
    }

    /// Reads up to the first byte of the RDB.
    pub fn begin_copy(&mut self) -> Result<Ending> {
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            let len = (&mut self.input).take(128).read_line(&mut line)?;
            ensure!(len > 0, "{} closed the connection before the copy", self.address());
        }
        match (line.trim().strip_prefix("$EOF:"), line.trim().strip_prefix('$').and_then(|len| len.parse().ok())) {
            (Some(mark), _) if !mark.is_empty() => Ok(Ending::Mark(mark.into())),
            (_, Some(len)) => Ok(Ending::Length(len)),
            _ => bail!("the copy of {} starts with {line:?}", self.address()),
        }
    }

    /// Reads what follows an RDB of `len` bytes.
    pub fn end_copy(&mut self, ending: &Ending, len: u64) -> Result<()> {
        let is_whole = match ending {
            Ending::Length(stated) => *stated == len,
            Ending::Mark(mark) => {
                let mut end = vec![0; mark.len()];
                self.input.read_exact(&mut end)?;
                end == *mark
            }
        };
        ensure!(is_whole, "the copy of {} does not end where it should", self.address());
        Ok(())
    }

    pub fn acknowledge(&mut self, offset: u64) -> Result<()> {
        self.input.get_mut().remote.send(&["REPLCONF", "ACK", &offset.to_string()])
    }
}

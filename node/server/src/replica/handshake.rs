//! One attempt to link to a primary, on a thread of its own: connect, log in, PSYNC, and load a full copy if one comes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_engine::replication::Dataset;
use slotwise_formats::log::{History, Position};
use slotwise_net::Stream;
use slotwise_proto::resp::{Connection, Value};
use slotwise_settings::{Primary, Settings};

use crate::dial;
use crate::files::image::Loader;
use crate::files::{Folder, TempFile};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Handshake {
    pub primary: Primary,
    pub ticket: Option<String>,
    pub position: Option<Position>,
    /// Asks the other node to take over as primary.
    pub hands_over: bool,
    pub settings: Settings,
    pub loader: Loader,
    pub folder: Arc<Folder>,
}

pub enum Step {
    /// A second handle on the socket, by which the attempt can be cut short.
    Connected(TcpStream),
    Copying,
    Ended(anyhow::Result<Box<Linked>>),
}

/// A socket that stands at the start of the primary's journal.
pub struct Linked {
    pub socket: Stream,
    /// What was read from it too early.
    pub input: Vec<u8>,
    pub id: Option<String>,
    /// A full copy, and the same as a file for the log's base.
    pub copy: Option<(Dataset, Option<TempFile>)>,
}

impl Handshake {
    /// `tell` fails once nobody wants the link any more.
    pub fn run(self, tell: &impl Fn(Step) -> io::Result<()>) -> anyhow::Result<Box<Linked>> {
        let (Primary { host, port }, timeout) = (&self.primary, self.settings.repl_timeout);
        let mut primary = dial::node(&self.settings, host, *port, CONNECT_TIMEOUT.min(timeout))?;
        let socket = primary.stream.get_ref().socket();
        socket.set_read_timeout(Some(timeout))?;
        tell(Step::Connected(socket.try_clone()?.into()))?;
        self.greet(&mut primary)?;

        let (id, next) = self.position.as_ref().map_or(("?", -1), |at| (&*at.history.id, at.offset as i64 + 1));
        let answer =
            ask(&mut primary, &["PSYNC", id, &next.to_string(), "FAILOVER"][..3 + usize::from(self.hands_over)])?;
        let words: Vec<_> = answer.split(' ').collect();
        let id = words.get(1).and_then(|id| History::parse_id(id.as_bytes()));
        match (words[0], id, words.get(2).and_then(|offset| offset.parse::<i64>().ok()?.try_into().ok())) {
            ("CONTINUE", id, _) if self.position.is_some() => {
                let input = primary.stream.buffer().to_vec();
                Ok(Box::new(Linked { socket: primary.stream.into_inner(), input, id, copy: None }))
            }
            ("FULLRESYNC", Some(id), Some(offset)) => {
                tell(Step::Copying)?;
                self.take_copy(primary, History { id, parent: None }, offset)
            }
            _ => bail!("PSYNC was answered with {answer:?}"),
        }
    }

    fn greet(&self, primary: &mut Connection<Stream>) -> anyhow::Result<()> {
        let settings = &self.settings;
        let port =
            if settings.replica_announce_port == 0 { settings.node_port() } else { settings.replica_announce_port }
                .to_string();
        let mut words = vec!["REPLCONF", "listening-port", &port, "capa", "eof", "capa", "psync2"];
        words.extend(settings.replica_announce_ip.iter().flat_map(|address| ["ip-address", address]));
        words.extend(self.ticket.iter().flat_map(|ticket| ["slotwise-ticket", ticket]));
        ask(primary, &words)?;
        // Valkey sends its newest RDB only to a replica that claims to read it. Other servers refuse the option.
        _ = ask(primary, &["REPLCONF", "version", "9.0.0"]);
        Ok(())
    }

    fn take_copy(self, mut primary: Connection<Stream>, history: History, offset: u64) -> anyhow::Result<Box<Linked>> {
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            ensure!((&mut primary.stream).take(128).read_line(&mut line)? > 0, "the connection closed before the copy");
        }
        let mark = line.trim().strip_prefix("$EOF:");
        let stated_len = line.trim().strip_prefix('$').and_then(|len| len.parse::<u64>().ok());
        ensure!(mark.is_some() || stated_len.is_some(), "the copy starts with {line:?}");

        let file = self.settings.appendonly.then(|| self.folder.temp_file()).transpose()?;
        let mut tee = Tee { input: BufReader::with_capacity(256 * 1024, primary.stream), file, outcome: Ok(()) };
        let image = self.loader.load(&mut tee, 0)?;
        let Tee { mut input, mut file, outcome } = tee;
        outcome.and_then(|()| file.as_mut().map_or(Ok(()), Write::flush)).context("cannot store the copy")?;

        let mut end = vec![0; mark.map_or(0, str::len)];
        input.read_exact(&mut end)?;
        ensure!(
            mark.map_or(stated_len == Some(image.len), |mark| mark.as_bytes() == end),
            "the copy does not end where it should"
        );
        let db = image.dataset.position.as_ref().map_or(0, |position| position.db);
        let dataset = Dataset { position: Some(Position { history, offset, db }), ..image.dataset };
        let early = [input.buffer(), input.get_ref().buffer()].concat();
        Ok(Box::new(Linked {
            socket: input.into_inner().into_inner(),
            input: early,
            id: None,
            copy: Some((dataset, file)),
        }))
    }
}

fn ask(primary: &mut Connection<Stream>, words: &[impl AsRef<[u8]>]) -> anyhow::Result<String> {
    match primary.call(words)? {
        Value::Simple(text) => Ok(text),
        Value::Error(text) => bail!("the primary said {text:?}"),
        other => bail!("the primary said {other:?}"),
    }
}

/// Copies to a file exactly what its reader consumes.
struct Tee<R> {
    input: BufReader<R>,
    file: Option<TempFile>,
    outcome: io::Result<()>,
}

impl<R: Read> BufRead for Tee<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        if let (Some(file), Ok(())) = (&mut self.file, &self.outcome) {
            self.outcome = file.write_all(&self.input.buffer()[..len]);
        }
        self.input.consume(len);
    }
}

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(into)?;
        self.consume(len);
        Ok(len)
    }
}

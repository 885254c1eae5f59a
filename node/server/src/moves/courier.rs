//! MIGRATE's connections to other servers. Each has a thread, so a slow server holds up nobody else.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use mio::Waker;
use slotwise_engine::{Cargo, ClientId, Delivery, Destination, Engine};
use slotwise_formats::dump;
use slotwise_net::{Stream, Tls};
use slotwise_proto::resp::{self, Value, encode_request};

use crate::tls;

const KEPT_FOR: Duration = Duration::from_secs(10);
const MOST_KEPT: usize = 64;

type Connection = resp::Connection<Stream>;

/// The way to a thread that keeps one connection, logged in and with its database selected. Dropping it ends both.
type Line = Sender<Call>;
/// With the line, if its connection is still good.
type Outcome = (ClientId, Delivery, Option<(Destination, Line)>);

struct Call {
    client: ClientId,
    cargo: Cargo,
    command: &'static str,
    tls: Option<&'static Tls>,
    line: Line,
}

pub struct Courier {
    /// With the time of their last use.
    idle: HashMap<Destination, (Line, Instant)>,
    outcomes: (Sender<Outcome>, Receiver<Outcome>),
    under_way: usize,
    waker: Arc<Waker>,
}

impl Courier {
    pub fn new(waker: Arc<Waker>) -> Self {
        Self { idle: HashMap::new(), outcomes: channel(), under_way: 0, waker }
    }

    pub fn send(&mut self, engine: &mut Engine, client: ClientId, cargo: Cargo) {
        let command = if engine.settings.cluster_enabled { "RESTORE-ASKING" } else { "RESTORE" };
        let tls = tls::when(engine.settings.tls_cluster);
        match self.idle.remove(&cargo.to).map_or_else(|| self.open_line(), |(line, _)| Ok(line)) {
            Ok(line) => {
                let call = Call { client, cargo, command, tls, line: line.clone() };
                line.send(call).expect("a thread lasts as long as its line");
                self.under_way += 1;
            }
            Err(error) => {
                engine.finish_migrate(client, Delivery { taken: Vec::new(), error: Some(format!("IOERR {error}")) })
            }
        }
    }

    fn open_line(&self) -> io::Result<Line> {
        let ((line, calls), outcomes, waker) = (channel(), self.outcomes.0.clone(), Arc::clone(&self.waker));
        std::thread::Builder::new().name("migrate".into()).spawn(move || {
            let mut connection = None;
            for Call { client, cargo, command, tls, line } in calls {
                let mut delivery = Delivery::default();
                let outcome = deliver(&cargo, command, tls, connection, &mut delivery);
                connection = outcome.map_err(|error| delivery.error.get_or_insert(error)).ok();
                // A write to one of the keys would copy its value while it is shared.
                drop(cargo.keys);
                _ = outcomes.send((client, delivery, connection.is_some().then_some((cargo.to, line))));
                _ = waker.wake();
            }
        })?;
        Ok(line)
    }

    /// Finishes the calls that have ended, and closes connections that are no longer used.
    #[inline]
    pub fn collect(&mut self, engine: &mut Engine) {
        while self.under_way > 0
            && let Ok((client, delivery, kept)) = self.outcomes.1.try_recv()
        {
            self.under_way -= 1;
            engine.finish_migrate(client, delivery);
            let kept = kept.filter(|_| self.idle.len() < MOST_KEPT);
            self.idle.extend(kept.map(|(to, line)| (to, (line, Instant::now()))));
        }
        if !self.idle.is_empty() {
            self.idle.retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
        }
        engine.moves.idle_migrate_connections = self.idle.len();
    }
}

/// The error is the line to reply with.
fn deliver(
    cargo: &Cargo,
    command: &str,
    tls: Option<&Tls>,
    kept: Option<Connection>,
    delivery: &mut Delivery,
) -> Result<Connection, String> {
    if let Some(mut connection) = kept {
        // The other server may have closed it since.
        match restore(&mut connection, cargo, command, delivery) {
            Ok(()) => return Ok(connection),
            Err((doing, error)) if !delivery.taken.is_empty() || is_timeout(&error) => return Err(io_error(doing)),
            Err(_) => {}
        }
    }
    let mut connection = connect(cargo, tls)?;
    restore(&mut connection, cargo, command, delivery).map_err(|(doing, _)| io_error(doing))?;
    Ok(connection)
}

fn connect(Cargo { to, timeout, .. }: &Cargo, tls: Option<&Tls>) -> Result<Connection, String> {
    let mut connection = slotwise_net::dial(&to.host, to.port, tls, *timeout).map_err(|_| io_error("writing"))?;
    let login: Vec<_> = [&b"AUTH"[..]].into_iter().chain(to.login.iter().map(|word| &word[..])).collect();
    let db = to.db.to_string();
    for words in [&login[..], &[b"SELECT", db.as_bytes()]].into_iter().filter(|words| words.len() > 1) {
        if let Value::Error(line) = connection.call(words).map_err(|_| io_error("reading"))? {
            return Err(refusal(&line));
        }
    }
    Ok(connection)
}

fn restore(
    connection: &mut Connection,
    cargo: &Cargo,
    command: &str,
    delivery: &mut Delivery,
) -> Result<(), (&'static str, io::Error)> {
    const BATCH_BYTES: usize = 64 * 1024;
    let (mut bytes, writing) = (Vec::new(), |error| ("writing", error));
    connection.stream.get_ref().set_timeout(cargo.timeout).map_err(writing)?;
    for (at, (key, value, time_left)) in cargo.keys.iter().enumerate() {
        let (time_left, payload) = (time_left.to_string(), dump::encode(value.value()));
        let words = [command.as_bytes(), key, time_left.as_bytes(), &payload, b"REPLACE"];
        encode_request(&mut bytes, &words[..4 + usize::from(cargo.replaces)]);
        if bytes.len() >= BATCH_BYTES || at + 1 == cargo.keys.len() {
            connection.stream.get_mut().write_all(&std::mem::take(&mut bytes)).map_err(writing)?;
        }
    }
    for _ in &cargo.keys {
        let reply = connection.receive().map_err(|error| ("reading", error))?;
        delivery.taken.push(!matches!(reply, Value::Error(_)));
        if let Value::Error(line) = reply {
            delivery.error.get_or_insert(refusal(&line));
        }
    }
    Ok(())
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
}

fn io_error(doing: &str) -> String {
    format!("IOERR error or timeout {doing} to target instance")
}

fn refusal(line: &str) -> String {
    format!("ERR Target instance replied with error: {line}")
}

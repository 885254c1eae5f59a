//! The source's connection to the target of a move, on a thread of its own.
//!
//! The target confirms each parcel once its in-sync replicas have it, and few are under way at a time. So the move
//! never runs ahead of those replicas, for which the target's clients wait too.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use mio::Waker;
use slotwise_engine::{Engine, PARCEL_BYTES, host_to_dial};
use slotwise_formats::rebuild::{self, Sink};
use slotwise_gossip::{MoveId, Node};
use slotwise_net::Stream;
use slotwise_proto::resp::{Connection, Value, encode_request};
use slotwise_settings::Settings;
use slotwise_store::SnapshotChunk;

use crate::dial;

const UNCONFIRMED_PARCELS: usize = 6;
const QUEUED_PARCELS: usize = 2;
/// How long the target may take to connect or to confirm. Its disk may have much to flush.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the slots stay paused for a target that does not confirm the end.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const BEGIN_RETRY: Duration = Duration::from_millis(2);

enum Parcel {
    /// Whole commands, and how many of the snapshot's keys they finish.
    Commands(Vec<u8>, u64),
    /// The snapshot has ended. What the source had on disk must be on the target's before the source deletes it.
    Flush,
    End,
}

enum News {
    /// A second handle on the socket, by which the thread can be cut short.
    Connected(TcpStream),
    Sent {
        keys: u64,
        bytes: u64,
    },
    Flushed,
    Ended(anyhow::Result<()>),
}

enum Phase {
    Copying,
    CatchingUp,
    Paused(Instant),
    Over,
}

/// The engine thread's end.
pub struct Sender {
    parcels: Option<SyncSender<Parcel>>,
    /// It did not fit in the channel.
    unsent: Option<Parcel>,
    is_end_queued: bool,
    news: Receiver<News>,
    socket: Option<TcpStream>,
    phase: Phase,
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl Sender {
    /// For the engine's outgoing move. The snapshot goes into the outbox.
    pub fn start(engine: &Engine, target: Option<&Node>, key: u64, waker: Arc<Waker>) -> (Self, Outbox) {
        let ((parcels, queue), (teller, news)) = (sync_channel(QUEUED_PARCELS), channel());
        let outgoing = engine.moves.outgoing.as_ref().expect("the move has begun");
        let link = Link {
            address: target.map(|node| (host_to_dial(&engine.settings, node).into(), node.profile.port as u16)),
            settings: engine.settings.clone(),
            id: outgoing.id,
            key,
            key_count: outgoing.key_count,
            news: teller.clone(),
            waker,
        };
        let run = move || _ = link.tell(News::Ended(link.run(&queue)));
        if let Err(error) = std::thread::Builder::new().name("move".into()).spawn(run) {
            _ = teller.send(News::Ended(Err(error.into())));
        }
        let outbox = Outbox { parcels: parcels.clone(), bytes: Vec::new(), keys: 0 };
        (
            Self {
                parcels: Some(parcels),
                unsent: None,
                is_end_queued: false,
                news,
                socket: None,
                phase: Phase::Copying,
            },
            outbox,
        )
    }

    /// The journal must have been taken.
    pub fn advance(&mut self, engine: &mut Engine) {
        if matches!(self.phase, Phase::Over) {
            return;
        }
        self.take_news(engine);
        if matches!(self.phase, Phase::CatchingUp) && self.forward(engine) {
            engine.pause_for_move();
            self.phase = Phase::Paused(Instant::now());
        }
        if matches!(self.phase, Phase::Paused(_)) && self.forward(engine) && !self.is_end_queued {
            (self.unsent, self.is_end_queued) = (Some(Parcel::End), true);
            self.forward(engine);
        }
        let most_waiting = engine.settings.client_output_buffer_limit.replica.hard;
        let Some(outgoing) = engine.moves.outgoing.as_mut().filter(|outgoing| !outgoing.is_sent) else { return };
        if most_waiting != 0 && outgoing.waiting_bytes() as u64 > most_waiting {
            outgoing.failure.get_or_insert("the writes made during the move passed client-output-buffer-limit".into());
        }
        if matches!(self.phase, Phase::Paused(since) if since.elapsed() > LONGEST_PAUSE) {
            outgoing.failure.get_or_insert("the target did not confirm the end in time".into());
        }
        let id = outgoing.id;
        if engine.moves.failure(id).is_some() {
            self.phase = Phase::Over;
            self.hang_up();
            engine.stop_sending();
        }
    }

    fn take_news(&mut self, engine: &mut Engine) {
        let Some(outgoing) = &mut engine.moves.outgoing else { return };
        for news in self.news.try_iter() {
            match news {
                News::Connected(socket) => self.socket = Some(socket),
                News::Sent { keys, bytes } => {
                    (outgoing.keys_sent, outgoing.bytes_sent) = (outgoing.keys_sent + keys, outgoing.bytes_sent + bytes)
                }
                News::Flushed => self.phase = Phase::CatchingUp,
                News::Ended(Ok(())) if outgoing.failure.is_none() => {
                    (outgoing.is_sent, self.phase) = (true, Phase::Over)
                }
                News::Ended(Ok(())) => {}
                News::Ended(Err(error)) => _ = outgoing.failure.get_or_insert(format!("{error:#}")),
            }
        }
    }

    /// Passes on the engine's parcels, and says whether none is left.
    fn forward(&mut self, engine: &mut Engine) -> bool {
        let (Some(outgoing), Some(parcels)) = (&mut engine.moves.outgoing, &self.parcels) else { return false };
        while let Some(parcel) = self.unsent.take().or_else(|| Some(Parcel::Commands(outgoing.next_parcel()?, 0))) {
            if let Err(TrySendError::Full(parcel) | TrySendError::Disconnected(parcel)) = parcels.try_send(parcel) {
                self.unsent = Some(parcel);
                return false;
            }
        }
        true
    }

    fn hang_up(&mut self) {
        self.parcels = None;
        // Without a reader of its news, the thread stops at its next step.
        self.news = channel().1;
        self.socket.take().into_iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

/// The snapshot thread's end.
pub struct Outbox {
    parcels: SyncSender<Parcel>,
    bytes: Vec<u8>,
    keys: u64,
}

impl Outbox {
    pub fn write(mut self, chunks: impl Iterator<Item = io::Result<(usize, SnapshotChunk)>>) -> io::Result<()> {
        let mut selected = None;
        for next in chunks {
            let (db, mut chunk) = next?;
            chunk.unshare();
            if selected.replace(db) != Some(db) {
                self.command(&[b"SELECT", db.to_string().as_bytes()])?;
            }
            for entry in chunk.entries() {
                rebuild::write_key(&mut self, entry.key, entry.deadline, entry.value)?;
                self.keys += 1;
            }
        }
        self.post()?;
        self.send(Parcel::Flush)
    }

    fn post(&mut self) -> io::Result<()> {
        let bytes = std::mem::replace(&mut self.bytes, Vec::with_capacity(PARCEL_BYTES + PARCEL_BYTES / 2));
        let keys = std::mem::take(&mut self.keys);
        self.send(Parcel::Commands(bytes, keys))
    }

    fn send(&self, parcel: Parcel) -> io::Result<()> {
        self.parcels.send(parcel).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Sink for Outbox {
    #[inline]
    fn put(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        write(&mut self.bytes);
        if self.bytes.len() < PARCEL_BYTES { Ok(()) } else { self.post() }
    }
}

struct Link {
    address: Option<(String, u16)>,
    settings: Settings,
    id: MoveId,
    key: u64,
    key_count: u64,
    news: std::sync::mpsc::Sender<News>,
    waker: Arc<Waker>,
}

impl Link {
    fn run(&self, parcels: &Receiver<Parcel>) -> anyhow::Result<()> {
        let mut target = self.begin()?;
        let mut unconfirmed = 0;
        loop {
            let parcel = parcels.recv()?;
            let (mut bytes, word, allowed, news) = match parcel {
                Parcel::Commands(bytes, keys) => {
                    let news = News::Sent { keys, bytes: bytes.len() as u64 };
                    (bytes, "ACK", UNCONFIRMED_PARCELS - 1, Some(news))
                }
                Parcel::Flush => (Vec::new(), "FLUSH", 0, Some(News::Flushed)),
                Parcel::End => (Vec::new(), "END", 0, None),
            };
            encode_request(&mut bytes, ["CLUSTER", "SYNCSLOTS", word]);
            target.stream.get_mut().write_all(&bytes).context("cannot send to the target")?;
            unconfirmed += 1;
            while unconfirmed > allowed {
                unconfirmed -= 1;
                if let Value::Error(line) = target.receive().context("the target did not confirm")? {
                    bail!("{}", line.trim_start_matches("ERR "));
                }
            }
            let Some(news) = news else { return Ok(()) };
            self.tell(news)?;
        }
    }

    fn begin(&self) -> anyhow::Result<Connection<Stream>> {
        let (host, port) = self.address.as_ref().context("the target's address is not known")?;
        let mut target = dial::node(&self.settings, host, *port, TIMEOUT).context("cannot connect to the target")?;
        self.tell(News::Connected(target.stream.get_ref().socket().try_clone()?.into()))?;
        let [id, key, count] = [self.id.to_string(), self.key.to_string(), self.key_count.to_string()];
        // The target may still be deleting what it had in these slots. If it never gets ready, its record says so.
        loop {
            match target
                .call(&["CLUSTER", "SYNCSLOTS", "BEGIN", &id, &key, &count])
                .context("the target did not answer")?
            {
                Value::Error(line) if line.starts_with("TRYAGAIN") => std::thread::sleep(BEGIN_RETRY),
                Value::Error(line) => bail!("{}", line.trim_start_matches("ERR ")),
                _ => return Ok(target),
            }
        }
    }

    fn tell(&self, news: News) -> anyhow::Result<()> {
        self.news.send(news).ok().context("the move has ended")?;
        Ok(self.waker.wake()?)
    }
}

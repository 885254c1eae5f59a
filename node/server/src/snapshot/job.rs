//! One snapshot, from the engine thread's side: walk a little, hand the chunks over, take the news.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};

use mio::Waker;
use slotwise_engine::Engine;

use super::writer::{News, Piece, Purpose, Writer};
use crate::files::image::Heading;
use crate::files::{Folder, Increment, Log};
use crate::moves::Outbox;

/// About a tenth of a millisecond of walking.
const CHUNK_BYTES: usize = 256 * 1024;
const CHUNKS_PER_TURN: usize = 4;
/// Chunks in each channel: enough to keep both threads busy, and all the memory that a snapshot needs.
const IN_FLIGHT: usize = 8;

pub struct Job {
    pub purpose: Purpose,
    /// The keyspace's count of changes at the snapshot's moment.
    pub changes: u64,
    /// `None` once the writer needs or takes no more. The walk must still reach its end.
    pieces: Option<SyncSender<Piece>>,
    unsent: VecDeque<Piece>,
    news: Receiver<News>,
    increment: Option<Increment>,
    is_walking: bool,
    /// News is left unread until the replicas have taken more of their copy.
    awaits_room: bool,
    is_cancelled: bool,
    outcome: Option<io::Result<u64>>,
}

impl Job {
    /// The journal must have been taken.
    pub fn start(
        purpose: Purpose,
        outbox: Option<Outbox>,
        engine: &mut Engine,
        folder: Arc<Folder>,
        waker: Arc<Waker>,
    ) -> Self {
        let ((pieces, piece_receiver), (news_sender, news)) = (sync_channel(IN_FLIGHT), sync_channel(IN_FLIGHT));
        let writer = Writer { folder, pieces: piece_receiver, news: news_sender, waker, outbox };
        let thread = std::thread::Builder::new().name("snapshot".into()).spawn(move || writer.run(purpose));
        let mut job = Self {
            purpose,
            changes: 0,
            pieces: Some(pieces),
            unsent: VecDeque::new(),
            news,
            increment: None,
            is_walking: false,
            awaits_room: false,
            is_cancelled: false,
            outcome: thread.err().map(Err),
        };
        if !matches!(purpose, Purpose::Rewrite { .. }) {
            job.begin_walk(engine);
        }
        job
    }

    pub fn cancel(&mut self) {
        (self.pieces, self.increment, self.is_cancelled) = (None, None, true);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// Whether there is work to do without waiting for the writer.
    pub fn is_busy(&self, engine: &mut Engine) -> bool {
        self.can_walk() || (self.awaits_room && engine.has_room_for_copy() != Some(false))
    }

    fn can_walk(&self) -> bool {
        self.is_walking && self.unsent.is_empty()
    }

    /// Does a turn's share of the work, and gives the outcome at the end. The journal must have been taken.
    pub fn advance(&mut self, engine: &mut Engine, log: &mut Log) -> Option<io::Result<u64>> {
        self.take_news(engine);
        if let Some((increment, position)) = self.increment.take_if(|_| log.can_switch()).zip(engine.position()) {
            // With the log off, BGREWRITEAOF still leaves a whole log of this moment.
            if engine.settings.appendonly {
                log.switch_to(increment.file, &position);
            }
            self.begin_walk(engine);
        }
        for _ in 0..CHUNKS_PER_TURN {
            self.hand_over();
            if !self.can_walk() {
                break;
            }
            let unsent = &mut self.unsent;
            self.is_walking =
                engine.keyspace.continue_snapshot(CHUNK_BYTES, |db, chunk| unsent.push_back(Piece::Chunk(db, chunk)));
            unsent.extend((!self.is_walking).then_some(Piece::End));
        }
        self.hand_over();
        let outcome = self.outcome.take_if(|_| !self.is_walking && !engine.is_save_held())?;
        engine.keyspace.end_snapshot();
        Some(outcome)
    }

    fn begin_walk(&mut self, engine: &mut Engine) {
        if self.purpose == Purpose::Move {
            engine.begin_move_snapshot();
        } else {
            self.unsent.push_back(Piece::Start(Heading::of(engine).into()));
            engine.keyspace.begin_snapshot(None);
        }
        (self.is_walking, self.changes) = (true, engine.keyspace.changes());
    }

    fn hand_over(&mut self) {
        while let Some(piece) = self.unsent.pop_front() {
            if let Some(Err(TrySendError::Full(piece))) = self.pieces.as_ref().map(|pieces| pieces.try_send(piece)) {
                return self.unsent.push_front(piece);
            }
        }
    }

    fn take_news(&mut self, engine: &mut Engine) {
        loop {
            if matches!(self.purpose, Purpose::Copy { .. }) {
                let has_room = engine.has_room_for_copy();
                self.awaits_room = has_room == Some(false);
                match has_room {
                    Some(true) => {}
                    Some(false) => return,
                    None => self.cancel(),
                }
            }
            match self.news.try_recv() {
                Ok(News::Prepared(increment)) => self.increment = Some(increment).filter(|_| !self.is_cancelled),
                Ok(News::Bytes(bytes)) => engine.send_copy(&bytes),
                Ok(News::Done(outcome)) => self.outcome = Some(outcome),
                Err(_) => return,
            }
        }
    }
}

//! Runs the commands of a log, on an engine that has no clients yet.

use std::net::Ipv4Addr;

use slotwise_formats::log::Position;

use crate::client::{ClientId, Origin, Peer, ReplyMode};
use crate::engine::Engine;
use crate::replication::{Backlog, Dataset};

pub struct Replay {
    engine: Engine,
    reader: ClientId,
    backlog: Backlog,
}

/// A command that cannot be replayed.
#[derive(Debug)]
pub struct ReplayError {
    /// Where it starts in the bytes that were given.
    pub at: usize,
    pub cause: String,
}

impl Replay {
    pub fn new(mut engine: Engine, base: Dataset) -> Self {
        engine.keyspace.replace_all(base.dbs);
        engine.adopt_libraries(&base.libraries);
        let nowhere = (Ipv4Addr::UNSPECIFIED, 0).into();
        let reader = engine.clients.add(Peer { address: nowhere, local_address: nowhere, descriptor: -1 }, true, 0);
        let mut replay = Self { engine, reader, backlog: base.backlog };
        replay.begin_file();
        replay
    }

    /// Each file starts in database 0.
    pub fn begin_file(&mut self) {
        if let Some(client) = self.engine.clients.get_mut(self.reader) {
            (client.session.origin, client.session.reply_mode, client.session.db) = (Origin::Log, ReplyMode::Off, 0);
        }
    }

    /// Runs the whole commands at the front of `bytes`, and returns their length. The next call must start with the
    /// rest.
    pub fn run(&mut self, bytes: &[u8]) -> Result<usize, ReplayError> {
        let consumed = self.engine.run(self.reader, bytes, &mut ()).consumed;
        drop(self.engine.keyspace.take_garbage());
        self.engine.replay_failure.take().map_or(Ok(consumed), |cause| Err(ReplayError { at: consumed, cause }))
    }

    /// Keeps journal bytes for replicas that come back. `None` marks a break in the journal.
    pub fn remember(&mut self, journal: Option<&[u8]>) {
        match journal {
            Some(bytes) => self.backlog.append(bytes, self.engine.settings.repl_backlog_size),
            None => self.backlog.clear(),
        }
    }

    /// How many of the last bytes belong to a transaction that has not ended, and so has not run.
    pub fn open_transaction_len(&self) -> usize {
        self.engine.keyspace.journal.open_transaction_len()
    }

    /// `position` is where the log said that it ends, apart from its database.
    pub fn finish(mut self, position: Option<Position>) -> Dataset {
        let db = self.engine.clients.get_mut(self.reader).map_or(0, |client| client.session.db);
        let position = position.map(|position| Position { db, ..position });
        let libraries = self.engine.scripts.functions.sources();
        Dataset { dbs: self.engine.keyspace.into_dbs(), libraries, position, backlog: self.backlog }
    }
}

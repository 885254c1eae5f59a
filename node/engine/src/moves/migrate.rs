//! MIGRATE's keys while they are under way. They can be read meanwhile; writes to them wait.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use slotwise_store::{Key, OwnedValue, UnixMillis};

use crate::args::Args;
use crate::client::ClientId;
use crate::engine::Engine;
use crate::error::CommandError;
use crate::keyspace::{Event, Watch};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub db: i64,
    /// The arguments of AUTH, if there are any.
    pub login: Vec<Box<[u8]>>,
}

/// What the server is to send.
pub struct Cargo {
    pub to: Destination,
    pub timeout: Duration,
    pub replaces: bool,
    /// With the time that each has left to live, or 0.
    pub keys: Vec<(Box<[u8]>, OwnedValue, UnixMillis)>,
}

/// It holds a password.
impl std::fmt::Debug for Cargo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} keys", self.keys.len())
    }
}

/// What came of it.
#[derive(Default)]
pub struct Delivery {
    /// For the keys from the first on, whether the other server took each.
    pub taken: Vec<bool>,
    /// The first error, as the line to reply with.
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Migrations {
    /// By database and hash.
    locked: HashSet<(usize, u64)>,
    /// The keys to delete once they have arrived.
    leaving: HashMap<ClientId, Vec<Watch>>,
}

impl Migrations {
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !self.locked.is_empty()
    }

    #[inline(always)]
    pub fn holds_back(&self, db: usize, args: Args<'_>) -> bool {
        self.is_active() && self.locks_any(db, args)
    }

    #[cold]
    fn locks_any(&self, db: usize, args: Args<'_>) -> bool {
        args.keys().any(|key| self.locked.contains(&(db, key.hash)))
    }
}

impl Engine {
    pub(crate) fn lock_for_migrate(&mut self, client: ClientId, db: usize, keys: &[Key<'_>]) {
        let migrations = &mut self.moves.migrations;
        migrations.locked.extend(keys.iter().map(|key| (db, key.hash)));
        migrations.leaving.insert(client, keys.iter().map(|&key| self.keyspace.watch(db, key)).collect());
    }

    /// Deletes the keys that have arrived, and answers the client, which may have left.
    pub fn finish_migrate(&mut self, client: ClientId, Delivery { taken, mut error }: Delivery) {
        let mut watches = self.moves.migrations.leaving.remove(&client).unwrap_or_default();
        for (at, watch) in watches.iter().enumerate() {
            let (db, key) = (watch.db, Key::new(&watch.key));
            self.moves.migrations.locked.remove(&(db, key.hash));
            if taken.get(at) != Some(&true) || self.keyspace.find(db, key).is_none() {
                continue;
            }
            // A script that names no keys, or a new role, can get past the lock.
            let is_paused = self.moves.outgoing.as_ref().is_some_and(|it| it.slots.holds(db, key.slot));
            if self.replication.is_primary() && !is_paused && !self.keyspace.has_changed(watch) {
                self.keyspace.discard(db, key, Event::Del);
            } else {
                error.get_or_insert("ERR A key was copied, but changed meanwhile and was not deleted".into());
            }
        }
        self.keyspace.unwatch(&mut watches);
        self.spread_news(Some(client));
        self.clients.hold_answer(client);
        let outcome = error.map_or(Ok(()), |line| Err(CommandError::quoting(line, b"", "")));
        self.answer(client, |out| outcome.map(|()| out.ok()));
        self.clients.unpark_all();
        self.review_blocked();
    }
}

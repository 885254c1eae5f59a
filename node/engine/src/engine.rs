//! The engine's state, and the calls by which the server drives it. Running requests is in `pipeline`.

use std::sync::Arc;
use std::time::Duration;

use slotwise_proto::resp::Reply;
use slotwise_settings::{EventClasses, Settings};
use slotwise_store::{Limits, UnixMillis, memory};

use crate::acl::Acl;
use crate::ceiling::Ceiling;
use crate::client::{ClientId, Clients, Peer};
use crate::cluster::Cluster;
use crate::commands::Transaction;
use crate::error::{CommandError, Outcome};
use crate::eviction::Victim;
use crate::keyspace::Keyspace;
use crate::moves::Moves;
use crate::prepared::Prepared;
use crate::pubsub::PubSub;
use crate::replication::Replication;
use crate::request::Request;
use crate::scripts::Scripts;
use crate::status::{Persistence, Process, Stats};
use crate::tracking::Tracking;
use crate::watch::{Nanos, Watch};

/// `CLIENT PAUSE`.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub until: UnixMillis,
    pub includes_reads: bool,
}

pub struct Engine {
    pub settings: Settings,
    pub keyspace: Keyspace,
    pub clients: Clients,
    /// Set by the server, if the node is a member of a cluster.
    pub cluster: Option<Cluster>,
    pub moves: Moves,
    pub stats: Stats,
    pub watch: Watch,
    pub persistence: Persistence,
    pub replication: Replication,
    /// The node is about to stop, so writes wait.
    pub is_stopping: bool,
    pub pubsub: PubSub,
    pub scripts: Scripts,
    pub(crate) acl: Acl,
    pub(crate) ceiling: Ceiling,
    pub(crate) tracking: Tracking,
    pub(crate) pause: Option<Pause>,
    /// Keys that are next to be evicted, first last.
    pub(crate) victims: Vec<Victim>,
    /// A blocked client's key changed while its command was not allowed to run.
    pub(crate) has_stalled_waits: bool,
    pub process: Process,
    pub(crate) startup_memory: usize,
    /// Differs from every other run of every node.
    pub(crate) run_id: String,
    /// Since the Unix epoch.
    pub(crate) time: Duration,
    /// Buffers that all clients share.
    pub(crate) scratch: Option<Box<Prepared>>,
    pub(crate) spare_transaction: Option<Box<Transaction>>,
    /// The buffer of the requests that are running, if it is their client's own.
    pub(crate) input_buffer: Option<Arc<Vec<u8>>>,
    /// Why a command from the log or the primary could not run.
    pub(crate) replay_failure: Option<String>,
    settings_are_new: bool,
}

impl Engine {
    pub fn new(settings: Settings, process: Process) -> Self {
        let mut engine = Self {
            keyspace: Keyspace::new(settings.databases, settings.cluster_enabled),
            settings,
            clients: Clients::default(),
            cluster: None,
            moves: Moves::default(),
            stats: Stats::default(),
            persistence: Persistence { saved_at: process.started, ..Persistence::default() },
            replication: Replication::default(),
            is_stopping: false,
            ceiling: Ceiling::new(process.memory_limit),
            pubsub: PubSub::default(),
            scripts: Scripts::default(),
            acl: Acl::default(),
            tracking: Tracking::default(),
            pause: None,
            victims: Vec::new(),
            has_stalled_waits: false,
            watch: Watch::new(process.clock),
            process,
            startup_memory: 0,
            run_id: random_id(),
            time: Duration::ZERO,
            scratch: None,
            spare_transaction: None,
            input_buffer: None,
            replay_failure: None,
            settings_are_new: false,
        };
        engine.apply_settings();
        engine.startup_memory = engine.used_memory();
        engine
    }

    /// Sets the time since the Unix epoch. It stands still until the next call.
    #[inline]
    pub fn set_time(&mut self, time: Duration) {
        self.time = time;
        self.watch.mark = time.as_nanos() as Nanos;
        self.keyspace.set_time(time.as_millis() as UnixMillis);
    }

    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.keyspace.now()
    }

    /// Admits a new connection, or says what to tell it before closing it.
    pub fn connect(&mut self, peer: Peer) -> Result<ClientId, CommandError> {
        let is_open = self.acl.is_open();
        let refusal = if self.clients.len() >= self.settings.maxclients {
            CommandError::TooManyClients
        } else if self.settings.protected_mode && is_open && !peer.is_local() {
            CommandError::ProtectedMode
        } else {
            self.stats.connections += 1;
            return Ok(self.clients.add(peer, is_open, self.now()));
        };
        self.stats.rejected_connections += 1;
        Err(refusal)
    }

    /// Notes that a client will send no more. What it has sent still runs and it gets the replies, unless it is blocked.
    /// It is closed by the first [`Engine::run`] that leaves it nothing to run.
    pub fn end_of_input(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(id) {
            client.session.is_input_over = true;
        }
    }

    /// Forgets a client whose connection has closed.
    pub fn disconnect(&mut self, id: ClientId) {
        if let Some(mut client) = self.clients.remove(id) {
            self.keyspace.unwatch(&mut client.session.watches);
            client.session.wait.iter().for_each(|wait| self.keyspace.observers.awaited.remove(client.session.db, wait));
            self.pubsub.forget(id);
            self.stop_tracking(id);
            self.forget_link(id);
            if client.session.is_monitor {
                self.set_monitor(id, false);
            }
            self.fail_import(id, "the connection from the source closed");
        }
    }

    /// The next thing that a command has asked of the server.
    pub fn next_request(&mut self) -> Option<(ClientId, Request)> {
        self.clients.next_request()
    }

    /// Gives a client the reply to its [`Request`], and lets it go on. It may have left meanwhile.
    pub fn answer(&mut self, id: ClientId, write: impl FnOnce(&mut Reply) -> Outcome) {
        self.clients.answer(id, |out| {
            let start = out.bytes.len();
            if let Err(error) = write(out) {
                error.write_to(out);
                self.stats.count_error(&out.bytes[start..]);
            }
        });
    }

    pub fn answer_ok(&mut self, id: ClientId) {
        self.clients.answer(id, Reply::ok);
    }

    /// Counts a turn that has ended, and that began at this time.
    #[inline]
    pub fn count_turn(&mut self, began: Duration) {
        let took = self.watch.read_clock().saturating_sub(began.as_nanos() as Nanos);
        self.stats.turns += 1;
        self.stats.most_turn_requests =
            self.stats.most_turn_requests.max(std::mem::take(&mut self.stats.turn_requests));
        self.stats.turn_time += took;
        self.stats.longest_turn = self.stats.longest_turn.max(took);
    }

    /// Work for a few times a second.
    pub fn tick(&mut self) {
        self.watch.settle();
        self.end_survey_if_due();
        self.stats.sample_rates(self.now(), self.watch.total_calls());
        self.stats.peak_memory = self.stats.peak_memory.max(self.used_memory());
        self.stats.output_limit_disconnections += self.clients.review(&self.settings, self.now());
        self.stats.evicted_clients += self.clients.evict();
        self.review_links();
        // One long request makes these large.
        (self.scratch, self.spare_transaction) = (None, None);
        self.keyspace.journal.shrink();
        if self.moves.is_active() {
            // Commands wait for a move only for so long.
            self.clients.unpark_all();
        }
        if std::mem::take(&mut self.has_stalled_waits) {
            self.review_blocked();
        }
        if !self.is_stopping && !self.persistence.is_loading {
            self.keyspace.schedule_upkeep();
        }
    }

    /// Puts changed settings into effect. The server learns of them from [`Engine::take_new_settings`].
    pub fn apply_settings(&mut self) {
        let settings = &self.settings;
        self.keyspace.limits = Limits {
            hash_entries: settings.hash_max_listpack_entries,
            hash_value: settings.hash_max_listpack_value,
            set_entries: settings.set_max_listpack_entries,
            set_value: settings.set_max_listpack_value,
            intset_entries: settings.set_max_intset_entries,
            zset_entries: settings.zset_max_listpack_entries,
            zset_value: settings.zset_max_listpack_value,
            stream_entries: settings.stream_node_max_entries,
            stream_bytes: settings.stream_node_max_bytes,
            list_size: settings.list_max_listpack_size.into(),
        };
        self.keyspace.usage.configure(settings);
        self.acl.apply_settings(settings);
        let (classes, channels) = (settings.notify_keyspace_events, EventClasses::KEYSPACE | EventClasses::KEYEVENT);
        self.keyspace.observers.classes = if classes.intersects(channels) { classes } else { EventClasses::empty() };
        self.clients
            .set_memory_limit(settings.maxmemory_clients.bytes(settings.maxmemory, self.process.available_memory));
        self.review_watch();
        self.victims.clear();
        self.trim_tracking();
        self.settings_are_new = true;
    }

    pub(crate) fn set_pause(&mut self, pause: Option<Pause>) {
        self.pause = pause;
        self.apply_expiry();
        self.clients.unpark_all();
        self.review_blocked();
    }

    #[inline]
    pub fn is_pausing_writes(&self) -> bool {
        self.is_stopping || self.pause.is_some() || self.replication.handover.is_some()
    }

    /// Only a primary whose writes are not paused, and that is not being imported into, deletes expired keys.
    pub(crate) fn apply_expiry(&mut self) {
        let is_held =
            self.pause.is_some() || self.replication.handover.is_some() || !self.replication.importers.is_empty();
        self.keyspace.serve_as(self.replication.is_primary() && !is_held);
    }

    /// Whether the settings have changed since the last call.
    pub fn take_new_settings(&mut self) -> bool {
        std::mem::take(&mut self.settings_are_new)
    }

    /// Whether a client must log in.
    pub fn has_passwords(&self) -> bool {
        !self.acl.is_open()
    }

    /// Whether `rdb-key-save-delay` keeps the running save from ending yet.
    pub fn is_save_held(&self) -> bool {
        let keys: usize = self.keyspace.dbs().iter().map(|db| db.len()).sum();
        let least = (keys as i64).saturating_mul(self.settings.rdb_key_save_delay.into()) / 1000;
        least > 0 && self.persistence.save.started.is_some_and(|started| self.now() - started < least)
    }

    pub fn reset_stats(&mut self) {
        self.stats = Stats::default();
        self.ceiling.call_for_review();
        self.watch.reset();
        self.keyspace.counters = Default::default();
        self.keyspace.garbage.added = 0;
    }

    #[inline]
    pub fn used_memory(&self) -> usize {
        memory::heap_bytes() + self.keyspace.dbs().iter().map(|db| db.slab_bytes()).sum::<usize>()
    }
}

/// Forty hexadecimal digits.
pub(crate) fn random_id() -> String {
    hex::encode(rand::random::<[u8; 20]>())
}

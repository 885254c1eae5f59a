//! A node's part in replication: whose journal it carries, who follows it, and who waits for them.
//!
//! Both ends of a link are ordinary clients. Connecting to a primary and taking a full copy need sockets and files,
//! so the server does those when this state asks for them.

mod backlog;
mod feeds;
mod handover;
mod wait;

pub use backlog::Backlog;
pub use feeds::{Feed, Greeting, Phase};
pub(crate) use handover::Handover;
use slotwise_formats::log::{History, Position};
use slotwise_proto::resp::encode_request;
use slotwise_settings::Primary;
use slotwise_store::{Db, UnixMillis};
pub(crate) use wait::Waiter;

use crate::client::{ClientId, Origin, Peer, ReplyMode};
use crate::engine::{Engine, random_id};
use crate::keyspace::JournalMode;

#[derive(Debug)]
pub enum Role {
    Primary,
    Replica(Upstream),
    /// A member of a cluster that neither serves its data nor follows anyone.
    Idle,
}

/// A replica's link to its primary.
#[derive(Debug)]
pub struct Upstream {
    pub primary: Primary,
    /// In a cluster, what names this replica to its primary. Such a replica acknowledges every turn.
    pub ticket: Option<String>,
    /// Differs after each [`Engine::follow`], so that the server can tell an outdated attempt to connect.
    pub serial: u64,
    pub link: Link,
    /// When the link last went down, or `None` if it was never up.
    pub(crate) down_since: Option<UnixMillis>,
    /// The offsets last sent, logged and on disk, and when.
    acknowledged: Option<([u64; 2], UnixMillis)>,
    pub(crate) was_asked_to_acknowledge: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Down,
    Connecting,
    /// A full copy is arriving. The old data is served until it is whole.
    Copying,
    Up(ClientId),
    /// The primary sent something that we cannot hold, and would again. Only REPLICAOF ends this.
    Halted(String),
}

pub struct Replication {
    pub role: Role,
    pub(crate) history: History,
    pub(crate) backlog: Backlog,
    pub(crate) feeds: Vec<Feed>,
    pub(crate) waiters: Vec<Waiter>,
    pub(crate) handover: Option<Handover>,
    /// Clients that relay another server's journal. That server says when a key has expired.
    pub(crate) importers: Vec<ClientId>,
    /// Clients have written to this replica, so its data is not what its journal leads to.
    pub(crate) has_local_writes: bool,
    follow_count: u64,
    last_ping: UnixMillis,
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            role: Role::Primary,
            history: History { id: random_id(), parent: None },
            backlog: Backlog::default(),
            feeds: Vec::new(),
            waiters: Vec::new(),
            handover: None,
            importers: Vec::new(),
            has_local_writes: false,
            follow_count: 0,
            last_ping: 0,
        }
    }
}

impl Replication {
    #[inline]
    pub fn is_primary(&self) -> bool {
        matches!(self.role, Role::Primary)
    }

    #[inline]
    pub fn upstream(&mut self) -> Option<&mut Upstream> {
        if let Role::Replica(upstream) = &mut self.role { Some(upstream) } else { None }
    }

    /// Whether the node's data is a primary's, or is being kept up with one.
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        matches!(self.role, Role::Primary | Role::Replica(Upstream { link: Link::Up(_), .. }))
    }

    #[inline]
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The replicas of this node.
    #[inline]
    pub fn feeds(&self) -> &[Feed] {
        &self.feeds
    }
}

/// A whole dataset that was read away from the engine.
pub struct Dataset {
    pub dbs: Vec<Db>,
    /// The sources of function libraries, which are known to load.
    pub libraries: Vec<std::sync::Arc<[u8]>>,
    /// Where in a journal the data stands, if that is known.
    pub position: Option<Position>,
    pub backlog: Backlog,
}

impl Engine {
    /// Where the journal stands once what is pending has been taken, unless it is not being kept.
    pub fn position(&self) -> Option<Position> {
        let journal = &self.keyspace.journal;
        let position =
            Position { history: self.replication.history.clone(), offset: journal.head(), db: journal.selected() };
        (journal.mode != JournalMode::Off).then_some(position)
    }

    /// Starts keeping the journal, for a log or a replica. It is then kept for good.
    pub fn keep_journal(&mut self) {
        if self.keyspace.journal.mode == JournalMode::Off {
            let is_primary = self.replication.is_primary();
            self.keyspace.journal.mode = if is_primary { JournalMode::Record } else { JournalMode::Relay };
        }
    }

    /// Replaces all data, by what was read at the start or copied from a primary. The journal must have been taken.
    pub fn adopt(&mut self, dataset: Dataset) {
        self.close_feeds();
        self.keyspace.replace_all(dataset.dbs);
        self.adopt_libraries(&dataset.libraries);
        self.replication.backlog = dataset.backlog;
        self.replication.has_local_writes = false;
        if let Some(position) = dataset.position {
            self.keep_journal();
            self.keyspace.journal.move_to(position.offset, position.db);
            self.replication.history = position.history;
        }
    }

    /// Makes the node a replica of `primary`.
    pub fn follow(&mut self, primary: Primary, ticket: Option<String>) {
        tracing::info!("following {}:{}", primary.host.escape_debug(), primary.port);
        self.replication.follow_count += 1;
        self.change_role(Role::Replica(Upstream {
            primary,
            ticket,
            serial: self.replication.follow_count,
            link: Link::Down,
            down_since: None,
            acknowledged: None,
            was_asked_to_acknowledge: false,
        }));
    }

    /// Makes the node a primary. Its journal goes on under a new id, so that nobody mistakes what it writes from now
    /// on for what another primary wrote at the same offsets.
    pub fn promote(&mut self) {
        if let Some(Upstream { primary, .. }) = self.replication.upstream() {
            tracing::info!("no longer following {}:{}: now a primary", primary.host.escape_debug(), primary.port);
        }
        let has_local_writes = std::mem::take(&mut self.replication.has_local_writes);
        self.branch_history(random_id());
        if has_local_writes {
            // The journal does not lead to this data.
            self.replication.history.parent = None;
            self.persistence.is_log_outdated = true;
        }
        self.change_role(Role::Primary);
    }

    /// Stops following and serving replicas. The data stays as it is: nothing expires.
    pub fn stand_idle(&mut self) {
        self.change_role(Role::Idle);
    }

    fn change_role(&mut self, role: Role) {
        if let Some(&mut Upstream { link: Link::Up(link), .. }) = self.replication.upstream() {
            self.clients.kill(link);
        }
        self.close_feeds();
        self.replication.role = role;
        let journal = &mut self.keyspace.journal;
        journal.abandon_transaction();
        journal.mode = match (&self.replication.role, journal.mode) {
            (Role::Primary | Role::Idle, JournalMode::Off) => JournalMode::Off,
            (Role::Primary, _) => JournalMode::Record,
            (Role::Replica(_) | Role::Idle, _) => JournalMode::Relay,
        };
        if !self.replication.is_primary() {
            self.unblock_waiters();
        }
        self.apply_expiry();
        self.review_blocked();
    }

    fn branch_history(&mut self, id: String) {
        let (history, journal) = (&mut self.replication.history, &self.keyspace.journal);
        let parent = std::mem::replace(&mut history.id, id);
        history.parent = (journal.mode != JournalMode::Off).then(|| (parent, journal.head()));
    }

    /// Takes the connection on which the primary sends its journal, under the id that it gave, from where ours ends.
    pub fn attach_primary(&mut self, peer: Peer, id: Option<String>) -> ClientId {
        if let Some(id) = id.filter(|id| *id != self.replication.history.id) {
            self.branch_history(id);
            self.close_feeds();
        }
        let link = self.clients.add(peer, true, self.now());
        if let (Some(client), Some(upstream)) = (self.clients.get_mut(link), self.replication.upstream()) {
            (client.session.origin, client.session.reply_mode) = (Origin::Primary, ReplyMode::Off);
            client.session.db = self.keyspace.journal.selected().min(self.keyspace.dbs().len() - 1);
            (upstream.link, upstream.acknowledged) = (Link::Up(link), None);
        }
        link
    }

    /// Stops following a primary whose data we cannot keep up with, rather than drift from it.
    pub fn halt_replication(&mut self, cause: String) {
        tracing::error!("replication has stopped, until the next REPLICAOF or restart: {}", cause.escape_debug());
        let now = self.now();
        if let Some(upstream) = self.replication.upstream() {
            (upstream.link, upstream.down_since) = (Link::Halted(cause), Some(now));
        }
    }

    /// Tells the primary how much of its journal is in our log, and how much of that is on disk, if it is time to.
    pub fn acknowledge(&mut self, logged: u64, on_disk: Option<u64>) {
        const PERIOD: UnixMillis = 1000;
        let (now, offsets) = (self.now(), [logged, on_disk.unwrap_or(0)]);
        let Some(upstream @ &mut Upstream { link: Link::Up(link), .. }) = self.replication.upstream() else { return };
        let is_due = upstream.acknowledged.is_none_or(|(sent, at)| {
            now.abs_diff(at) >= PERIOD as u64 || sent[1] != offsets[1] || (upstream.ticket.is_some() && sent != offsets)
        });
        if is_due | std::mem::take(&mut upstream.was_asked_to_acknowledge) {
            upstream.acknowledged = Some((offsets, now));
            let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
            let words = ["REPLCONF", "ACK", first.format(offsets[0]), "FACK", second.format(offsets[1])];
            self.clients
                .push(link, |out| encode_request(&mut out.bytes, &words[..if on_disk.is_some() { 5 } else { 3 }]));
        }
    }

    pub(crate) fn forget_link(&mut self, id: ClientId) {
        let now = self.now();
        self.replication.feeds.retain(|feed| feed.client != id);
        self.replication.waiters.retain(|waiter| waiter.client != id);
        if self.replication.importers.extract_if(.., |importer| *importer == id).count() > 0 {
            self.apply_expiry();
        }
        if let Some(upstream) = self.replication.upstream().filter(|upstream| upstream.link == Link::Up(id)) {
            tracing::warn!("lost the link to the primary");
            (upstream.link, upstream.down_since) = (Link::Down, Some(now));
            self.keyspace.journal.abandon_transaction();
        }
    }

    pub(crate) fn review_links(&mut self) {
        let (now, timeout) = (self.now(), self.settings.repl_timeout.as_millis() as UnixMillis);
        if let Some(&mut Upstream { link: Link::Up(link), .. }) = self.replication.upstream()
            && self
                .clients
                .get_mut(link)
                .is_some_and(|link| link.is_runnable() && now - link.session.last_active > timeout)
        {
            tracing::warn!("the primary has been silent for longer than repl-timeout");
            self.clients.kill(link);
        }
        let period = self.settings.repl_ping_replica_period.as_millis() as UnixMillis;
        if self.replication.feeds.is_empty() || self.replication.handover.is_some() {
            self.replication.last_ping = now;
        } else if now - self.replication.last_ping >= period {
            self.replication.last_ping = now;
            self.keyspace.journal.signal(&["PING"]);
        }
        self.review_feeds(timeout);
    }
}

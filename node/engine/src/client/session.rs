//! What the engine remembers of one client between commands.

use std::collections::VecDeque;
use std::net::SocketAddr;

use slotwise_proto::commands::Spec;
use slotwise_proto::resp::{Reply, RequestLimits};
use slotwise_settings::Settings;
use slotwise_store::UnixMillis;

use super::ClientId;
use crate::acl::{self, Acl};
use crate::blocking::Wait;
use crate::commands::Transaction;
use crate::keyspace::Watch;
use crate::replication::Greeting;
use crate::request::Request;

/// The two ends of a client's connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub descriptor: i32,
}

impl Peer {
    /// The port of a client of the Unix socket, whose address is taken to be loopback.
    pub const UNIX_PORT: u16 = 0;

    pub fn is_local(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }
}

/// What a client has sent and been sent.
#[derive(Default)]
pub struct Traffic {
    pub input: u64,
    pub output: u64,
    pub commands: u64,
}

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Replica,
    Primary,
    /// The node's own log, at the start.
    Log,
    /// The source of a move of slots to this node.
    Source,
}

impl Origin {
    /// Whether its commands have already run elsewhere, and so pass no checks.
    #[inline]
    pub fn is_journal(self) -> bool {
        self.is_own_journal() || self == Self::Source
    }

    /// Whether its commands are this shard's journal, which is passed on as it is. A source's are journalled anew.
    #[inline]
    pub fn is_own_journal(self) -> bool {
        matches!(self, Self::Primary | Self::Log)
    }
}

/// Whether a client's next command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Its last command awaits the server's answer.
    Waiting,
    /// Its last command waits for something that may never happen.
    Blocked,
    /// Its next command cannot run yet.
    Parked,
    /// It is disconnected once its replies are sent.
    Closing,
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    SkipNext,
}

impl ReplyMode {
    /// Whether the command that is about to run gets no reply.
    #[inline]
    pub fn take_skip(&mut self) -> bool {
        let is_skipped = *self == Self::SkipNext;
        if is_skipped {
            *self = Self::On;
        }
        is_skipped
    }

    pub fn restore_skip(&mut self, was_skipped: bool) {
        if was_skipped {
            *self = Self::SkipNext;
        }
    }
}

/// A reply that the server has yet to give.
pub(super) struct Deferred {
    /// Where it goes in the output buffer; `None` if the client wants no reply.
    pub at: Option<usize>,
    /// Until the server has been handed it.
    pub request: Option<Request>,
}

pub struct Session {
    pub id: ClientId,
    pub peer: Peer,
    pub origin: Origin,
    pub db: usize,
    pub state: State,
    pub user: usize,
    pub is_authenticated: bool,
    /// `READONLY`.
    pub reads_from_replica: bool,
    /// `ASKING`.
    pub is_asking: bool,
    /// Another shard's slots that it has just deleted, and may now add here.
    pub disowned_slots: Vec<u16>,
    pub reply_mode: ReplyMode,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub connected: UnixMillis,
    pub last_active: UnixMillis,
    pub last_command: Option<&'static Spec>,
    /// Bytes that have arrived and not yet run.
    pub unread_bytes: usize,
    pub transaction: Option<Box<Transaction>>,
    pub watches: Vec<Watch>,
    /// The command with which it waits for keys.
    pub wait: Option<Box<Wait>>,
    /// How many channels, patterns and shard channels it listens to.
    pub subscriptions: [usize; 3],
    pub is_tracking: bool,
    pub is_monitor: bool,
    /// It passes on the journal of a server that is being imported.
    pub(crate) is_importer: bool,
    pub traffic: Traffic,
    /// `CLIENT NO-TOUCH` and `CLIENT NO-EVICT`.
    pub leaves_no_trace: bool,
    pub is_eviction_exempt: bool,
    /// The journal's offset after the client's last write.
    pub written_offset: u64,
    pub greeting: Option<Box<Greeting>>,
    /// The client will send no more.
    pub is_input_over: bool,
    /// More than one only within a transaction.
    pub(super) deferred: VecDeque<Deferred>,
}

impl Session {
    pub(super) fn new(id: ClientId, peer: Peer, is_authenticated: bool, now: UnixMillis) -> Self {
        Self {
            id,
            peer,
            origin: Origin::Client,
            db: 0,
            state: State::Ready,
            user: acl::DEFAULT,
            is_authenticated,
            reads_from_replica: false,
            is_asking: false,
            disowned_slots: Vec::new(),
            reply_mode: ReplyMode::On,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            connected: now,
            last_active: now,
            last_command: None,
            unread_bytes: 0,
            transaction: None,
            watches: Vec::new(),
            wait: None,
            subscriptions: [0; 3],
            is_tracking: false,
            is_monitor: false,
            is_importer: false,
            traffic: Traffic::default(),
            leaves_no_trace: false,
            is_eviction_exempt: false,
            written_offset: 0,
            greeting: None,
            is_input_over: false,
            deferred: VecDeque::new(),
        }
    }

    /// Whether its commands have run elsewhere already, and come in the forms that a journal has.
    #[inline]
    pub(crate) fn relays_a_journal(&self) -> bool {
        self.origin.is_journal() || self.is_importer
    }

    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.state == State::Ready
    }

    #[inline]
    pub fn is_subscribed(&self) -> bool {
        self.subscriptions.iter().any(|&count| count > 0)
    }

    /// The client's address, as people are shown it.
    pub fn address(&self, settings: &Settings) -> String {
        match settings.unixsocket.as_ref().filter(|_| self.peer.address.port() == Peer::UNIX_PORT) {
            Some(path) => format!("{}:0", path.display()),
            None => self.peer.address.to_string(),
        }
    }

    /// The memory that the client's connection takes, given its replies.
    #[inline]
    pub fn footprint(&self, output: &Reply) -> usize {
        /// A rough figure for what a watch or a subscription takes here and in the engine's tables.
        const EACH_INTEREST: usize = 128;
        let interests = self.watches.len() + self.subscriptions.iter().sum::<usize>();
        let queued = self.transaction.as_deref().map_or(0, Transaction::queued_bytes);
        size_of::<Self>() + self.unread_bytes + queued + interests * EACH_INTEREST + output.bytes.capacity()
    }

    pub fn close_after_replies(&mut self) {
        self.state = State::Closing;
    }

    #[inline]
    pub(crate) fn needs_auth(&self, acl: &Acl) -> bool {
        !self.is_authenticated && !acl.is_open()
    }

    pub fn log_out(&mut self) {
        (self.user, self.is_authenticated) = (acl::DEFAULT, false);
    }

    #[inline]
    pub(crate) fn request_limits(&self, settings: &Settings, acl: &Acl) -> RequestLimits {
        RequestLimits {
            max_bulk_len: self.max_string_len(settings),
            authenticated: !self.needs_auth(acl),
            inline: self.origin != Origin::Log,
        }
    }

    #[inline]
    pub fn max_string_len(&self, settings: &Settings) -> u64 {
        if self.origin.is_journal() {
            settings.proto_max_bulk_len.max(u32::MAX.into())
        } else {
            settings.proto_max_bulk_len
        }
    }

    /// Whether more input is waiting or queued than the client is allowed.
    #[inline]
    pub(crate) fn is_over_query_limit(&self, settings: &Settings, acl: &Acl) -> bool {
        const BEFORE_AUTH: usize = 1 << 20;
        let limit = if self.needs_auth(acl) { BEFORE_AUTH } else { settings.client_query_buffer_limit };
        let queued = self.transaction.as_deref().map_or(0, Transaction::queued_bytes);
        self.unread_bytes + queued > limit && !self.origin.is_journal()
    }

    /// Takes back the reply that starts at `start`, and any part of it that is still to come.
    pub fn drop_reply(&mut self, out: &mut Reply, start: usize) {
        out.bytes.truncate(start);
        self.deferred.iter_mut().for_each(|deferred| deferred.at = None);
    }
}

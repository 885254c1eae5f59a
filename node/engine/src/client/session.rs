//! What the engine remembers of one client between commands.

use std::collections::VecDeque;
use std::net::SocketAddr;

use slotwise_proto::commands::Spec;
use slotwise_proto::resp::{Reply, RequestLimits};
use slotwise_settings::Settings;
use slotwise_store::UnixMillis;

use super::ClientId;
use crate::request::Request;

/// The two ends of a client's connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub descriptor: i32,
}

/// Whether a client's next command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Its last command awaits the server's answer.
    Waiting,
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
    pub db: usize,
    pub state: State,
    pub is_authenticated: bool,
    /// `READONLY`.
    pub reads_from_replica: bool,
    pub reply_mode: ReplyMode,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub connected: UnixMillis,
    pub last_active: UnixMillis,
    pub last_command: Option<&'static Spec>,
    /// Bytes that have arrived and not yet run.
    pub unread_bytes: usize,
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
            db: 0,
            state: State::Ready,
            is_authenticated,
            reads_from_replica: false,
            reply_mode: ReplyMode::On,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            connected: now,
            last_active: now,
            last_command: None,
            unread_bytes: 0,
            is_input_over: false,
            deferred: VecDeque::new(),
        }
    }

    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.state == State::Ready
    }

    pub fn close_after_replies(&mut self) {
        self.state = State::Closing;
    }

    #[inline]
    pub fn needs_auth(&self, settings: &Settings) -> bool {
        !self.is_authenticated && settings.requirepass.is_some()
    }

    #[inline]
    pub fn request_limits(&self, settings: &Settings) -> RequestLimits {
        RequestLimits { max_bulk_len: settings.proto_max_bulk_len, authenticated: !self.needs_auth(settings) }
    }

    #[inline]
    pub fn query_limit(&self, settings: &Settings) -> usize {
        const BEFORE_AUTH: usize = 1 << 20;
        if self.needs_auth(settings) { BEFORE_AUTH } else { settings.client_query_buffer_limit }
    }

    /// Takes back the reply that starts at `start`, and any part of it that is still to come.
    pub fn drop_reply(&mut self, out: &mut Reply, start: usize) {
        out.bytes.truncate(start);
        self.deferred.iter_mut().for_each(|deferred| deferred.at = None);
    }
}

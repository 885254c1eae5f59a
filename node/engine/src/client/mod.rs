//! The connected clients, and the queues that tell the server which of them need attention.

mod budget;
mod output;
mod session;

use std::collections::VecDeque;
use std::io;

pub(crate) use output::Shared;
pub use output::{Output, Released, Sent};
use session::Deferred;
pub use session::{Origin, Peer, ReplyMode, Session, State};
use slab::Slab;
use slotwise_proto::resp::{Parser, Protocol, Reply};
use slotwise_settings::Settings;
use slotwise_store::UnixMillis;

use crate::request::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId {
    /// Small and reused, for indexing tables of connections.
    pub index: usize,
    /// Never reused; what `CLIENT ID` says.
    pub number: u64,
}

pub struct Client {
    pub session: Session,
    pub output: Output,
    pub(crate) parser: Parser,
    is_queued_to_send: bool,
    over_soft_limit_since: Option<UnixMillis>,
    /// Its part of the budget, when it was last weighed.
    weight: usize,
}

impl Client {
    #[inline]
    pub fn id(&self) -> ClientId {
        self.session.id
    }

    /// Writes at most `most` bytes of the replies that may go out now, to a socket that does not block.
    #[inline]
    pub fn send(&mut self, released: Released, most: usize, socket: &mut impl io::Write) -> io::Result<Sent> {
        let end = self.output.sendable_end(released, self.session.deferred.front().and_then(|deferred| deferred.at));
        let sent = self.output.send(end, most, socket);
        self.session.traffic.output += sent.as_ref().map_or(0, |sent| sent.count as u64);
        if self.session.deferred.is_empty() {
            self.output.compact();
        }
        sent
    }

    /// Whether nothing is left but to close the connection.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.session.state == State::Closing && self.output.unsent_len() == 0
    }

    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.session.is_runnable()
    }

    /// Ends the connection once the replies that it has are sent. A wait gets none.
    pub(crate) fn close_after_replies(&mut self) {
        self.session.deferred.clear();
        self.session.close_after_replies();
    }

    /// Closes the connection without sending more.
    pub(crate) fn kill(&mut self) {
        self.output.discard();
        self.close_after_replies();
    }

    /// Kills the client if it is too far behind in reading its replies, and says whether it did.
    #[inline]
    pub(crate) fn enforce_output_limit(&mut self, settings: &Settings, now: UnixMillis) -> bool {
        let (limits, unsent) = (&settings.client_output_buffer_limit, self.output.unsent_len() as u64);
        let (limit, unsent) = match self.session.origin {
            // A replica that resumes is sent up to the whole backlog at once.
            Origin::Replica => (&limits.replica, unsent.saturating_sub(settings.repl_backlog_size as u64)),
            _ if self.session.is_subscribed() => (&limits.pubsub, unsent),
            _ => (&limits.normal, unsent),
        };
        let is_over = |bound: u64| bound != 0 && unsent >= bound;
        self.over_soft_limit_since = is_over(limit.soft).then(|| self.over_soft_limit_since.unwrap_or(now));
        let overstayed = |since| now - since > limit.soft_period.as_millis() as UnixMillis;
        let is_too_slow = is_over(limit.hard) || self.over_soft_limit_since.is_some_and(overstayed);
        if is_too_slow {
            tracing::warn!("closing client {}: its replies passed the output buffer limit", self.session.peer.address);
            self.kill();
        }
        is_too_slow
    }
}

pub struct Clients {
    /// A client's place is empty while its command runs.
    table: Slab<Option<Box<Client>>>,
    last_number: u64,
    turn: u64,
    to_send: Vec<ClientId>,
    woken: Vec<ClientId>,
    parked: Vec<ClientId>,
    requests: VecDeque<(ClientId, Request)>,
    /// The clients whose commands are running, outermost first, with the pushes that wait for those to end,
    /// in RESP2 and in RESP3.
    running: Vec<(ClientId, [Reply; 2])>,
    budget: budget::Budget,
}

impl Default for Clients {
    fn default() -> Self {
        let (to_send, woken, parked, running, requests, budget) = Default::default();
        Self { table: Slab::new(), last_number: 0, turn: 1, to_send, woken, parked, requests, running, budget }
    }
}

impl Clients {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.table.get(id.index)?.as_deref().filter(|client| client.session.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.table.get_mut(id.index)?.as_deref_mut().filter(|client| client.session.id == id)
    }

    /// Every client but the one whose command is running.
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.table.iter().filter_map(|(_, client)| client.as_deref())
    }

    /// Ends a turn and returns its number, by which its replies are [`Released`].
    pub fn end_turn(&mut self) -> u64 {
        self.turn += 1;
        self.turn - 1
    }

    /// Calls `send` for each client that has new replies, held replies, or is to be closed.
    #[inline]
    pub fn for_each_to_send(&mut self, mut send: impl FnMut(&mut Client)) {
        let mut queue = std::mem::take(&mut self.to_send);
        queue.retain(|&id| {
            // A client whose long script is running keeps its place.
            let Some(client) = self.get_mut(id) else { return self.exists(id) };
            send(client);
            client.is_queued_to_send = client.output.is_held();
            client.is_queued_to_send
        });
        self.to_send = queue;
    }

    /// Puts a client among those for [`Clients::for_each_to_send`].
    #[inline]
    pub fn queue_to_send(&mut self, id: ClientId) {
        if self.get_mut(id).is_some_and(|client| !std::mem::replace(&mut client.is_queued_to_send, true)) {
            self.to_send.push(id);
        }
    }

    /// Clients that have stopped waiting, whose unread input should be offered again.
    pub fn drain_woken(&mut self) -> impl Iterator<Item = ClientId> {
        self.woken.drain(..)
    }

    /// Lets every parked client try its command again.
    pub fn unpark_all(&mut self) {
        for id in std::mem::take(&mut self.parked) {
            self.wake(id, |state| state == State::Parked);
        }
    }

    /// Sends a client something that is no reply to its commands.
    #[inline]
    pub(crate) fn push(&mut self, id: ClientId, write: impl FnOnce(&mut Reply)) {
        if let Some(client) = self.get_mut(id).filter(|client| client.session.state != State::Closing) {
            write(&mut client.output.reply);
            self.queue_to_send(id);
        }
    }

    pub(crate) fn close_after_replies(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            client.close_after_replies();
            self.queue_to_send(id);
        }
    }

    /// Closes a connection without sending more.
    pub fn kill(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            client.kill();
            self.queue_to_send(id);
        }
    }

    /// Closes every connection whose replies await a release that will never come.
    pub fn kill_held(&mut self) {
        let held: Vec<_> =
            self.iter().filter(|client| client.output.is_held()).map(|client| client.session.id).collect();
        held.into_iter().for_each(|id| self.kill(id));
    }

    pub(crate) fn add(&mut self, peer: Peer, is_authenticated: bool, now: UnixMillis) -> ClientId {
        self.last_number += 1;
        let id = ClientId { index: self.table.vacant_key(), number: self.last_number };
        self.table.insert(Some(Box::new(Client {
            session: Session::new(id, peer, is_authenticated, now),
            output: Output::default(),
            parser: Parser::default(),
            is_queued_to_send: false,
            over_soft_limit_since: None,
            weight: 0,
        })));
        id
    }

    pub(crate) fn remove(&mut self, id: ClientId) -> Option<Box<Client>> {
        self.budget.used -= self.get_mut(id)?.weight;
        self.table.remove(id.index)
    }

    /// Takes a client out while its commands run, so that they can borrow both it and the others.
    #[inline]
    pub(crate) fn check_out(&mut self, id: ClientId) -> Option<Box<Client>> {
        self.get_mut(id)?;
        self.running.push((id, [Protocol::Resp2, Protocol::Resp3].map(Reply::new)));
        self.table[id.index].take()
    }

    #[inline]
    pub(crate) fn check_in(&mut self, mut client: Box<Client>) {
        let id = client.session.id;
        self.take_own_pushes(&mut client.output.reply);
        self.running.pop();
        self.table[id.index] = Some(client);
        self.queue_to_send(id);
    }

    /// Appends what was pushed to the running client during its command.
    #[inline]
    pub(crate) fn take_own_pushes(&mut self, out: &mut Reply) {
        if let Some((_, pushes)) = self.running.last_mut().filter(|(_, pushes)| !pushes[1].bytes.is_empty()) {
            out.bytes.extend_from_slice(&pushes[usize::from(out.is_resp3())].bytes);
            pushes.iter_mut().for_each(|push| push.bytes.clear());
        }
    }

    /// Sends a message to a client, which may be the running one. With `reveals_data` it is held as a reply is.
    #[inline]
    pub(crate) fn notify(&mut self, id: ClientId, reveals_data: bool, write: impl Fn(&mut Reply)) {
        match self.output_to_notify(id, reveals_data) {
            Some(output) => write(&mut output.reply),
            None => {
                self.running.iter_mut().filter(|(other, _)| *other == id).flat_map(|(_, pushes)| pushes).for_each(write)
            }
        }
    }

    /// Where [`Clients::notify`] writes, unless the client is running, closing or gone.
    #[inline]
    pub(crate) fn output_to_notify(&mut self, id: ClientId, reveals_data: bool) -> Option<&mut Output> {
        let client = self.table.get_mut(id.index)?.as_deref_mut();
        let client = client.filter(|client| client.session.id == id && client.session.state != State::Closing)?;
        if !std::mem::replace(&mut client.is_queued_to_send, true) {
            self.to_send.push(id);
        }
        if reveals_data {
            client.output.hold(client.output.reply.bytes.len(), self.turn, false);
        }
        Some(&mut client.output)
    }

    pub(crate) fn exists(&mut self, id: ClientId) -> bool {
        self.get_mut(id).is_some() || self.running.iter().any(|(other, _)| *other == id)
    }

    /// The client with this `CLIENT ID`, which may be the running one, `own`.
    pub(crate) fn find_number(&self, number: i64, own: ClientId) -> Option<ClientId> {
        self.iter().map(Client::id).chain([own]).find(|id| id.number as i64 == number)
    }

    /// Holds the replies from `start` on until this turn is released.
    #[inline]
    pub(crate) fn hold(&self, client: &mut Client, start: usize, wrote: bool) {
        client.output.hold(start, self.turn, wrote);
    }

    /// The same for the answer that a client is about to get, to a request that has changed data.
    pub(crate) fn hold_answer(&mut self, id: ClientId) {
        let turn = self.turn;
        if let Some(client) = self.get_mut(id)
            && let Some(start) = client.session.deferred.front().and_then(|deferred| deferred.at)
        {
            client.output.hold(start, turn, true);
        }
    }

    pub(crate) fn park(&mut self, session: &mut Session) {
        session.state = State::Parked;
        self.parked.push(session.id);
    }

    /// A client's requests reach the server one at a time, so that answers come in order.
    pub(crate) fn defer(&mut self, session: &mut Session, out: &Reply, request: Request) {
        let mut request = Some(request);
        if session.deferred.is_empty() {
            self.requests.extend(request.take().map(|request| (session.id, request)));
        }
        session.deferred.push_back(Deferred { at: Some(out.bytes.len()), request });
        session.state = State::Waiting;
    }

    /// Leaves a gap for the command's reply, which [`Clients::answer`] fills.
    pub(crate) fn block(&mut self, session: &mut Session, out: &Reply) {
        session.deferred.push_back(Deferred { at: Some(out.bytes.len()), request: None });
        session.state = State::Blocked;
    }

    pub(crate) fn next_request(&mut self) -> Option<(ClientId, Request)> {
        self.requests.pop_front()
    }

    pub(crate) fn answer(&mut self, id: ClientId, write: impl FnOnce(&mut Reply)) {
        let Some(client) = self.get_mut(id) else { return };
        let Some(answered) = client.session.deferred.pop_front() else { return };
        let added = answered.at.map_or(0, |at| client.output.fill(at, write));
        client.session.deferred.iter_mut().flat_map(|later| &mut later.at).for_each(|at| *at += added);
        match client.session.deferred.front_mut().and_then(|next| next.request.take()) {
            Some(request) => self.requests.push_back((id, request)),
            None => self.wake(id, |state| matches!(state, State::Waiting | State::Blocked)),
        }
        self.queue_to_send(id);
    }

    pub(crate) fn wake(&mut self, id: ClientId, is_asleep: impl FnOnce(State) -> bool) {
        if let Some(client) = self.get_mut(id).filter(|client| is_asleep(client.session.state)) {
            client.session.state = State::Ready;
            self.woken.push(id);
        }
    }

    /// Closes clients that are idle or slow for too long, and returns how many were slow.
    pub(crate) fn review(&mut self, settings: &Settings, now: UnixMillis) -> u64 {
        const SHRINK_AFTER: UnixMillis = 2000;
        let (timeout, mut slow, mut closed) = (settings.timeout.as_millis() as UnixMillis, 0, Vec::new());
        for client in self.table.iter_mut().filter_map(|(_, client)| client.as_deref_mut()) {
            let idle = now - client.session.last_active;
            let is_slow = client.enforce_output_limit(settings, now);
            slow += u64::from(is_slow);
            let is_resting = client.session.origin == Origin::Client
                && !client.session.is_subscribed()
                && !client.session.is_monitor
                && !client.session.is_importer
                && client.is_runnable()
                && client.output.unsent_len() == 0;
            if is_slow || (timeout > 0 && idle > timeout && is_resting) {
                closed.push(client.session.id);
            } else if idle > SHRINK_AFTER {
                client.output.shrink();
            } else {
                client.output.relax();
            }
            self.budget.weigh(client);
        }
        closed.into_iter().for_each(|id| self.kill(id));
        slow
    }
}

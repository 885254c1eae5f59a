//! A model of a node's data: a log, its replication, and replies held behind the real [`Gate`].

use std::collections::VecDeque;

use super::checker::Entry;
use crate::context::Millis;
use crate::duty::{Duty, Report, Role, Ticket};
use crate::gate::Gate;
use crate::wire::MoveId;

/// A replication link that is silent for this long is given up.
const LINK_TIMEOUT: Millis = 600;

/// Replication traffic. A session stands for one TCP connection.
#[derive(Clone, Debug)]
pub enum Packet {
    Open(Ticket),
    /// The log from this offset on.
    Log(usize, Vec<Entry>),
    Ack(usize),
    Reset,
}

pub type Outbox = Vec<(usize, u64, Packet)>;

struct Feed {
    host: usize,
    session: u64,
    ticket: Ticket,
    acked: Option<usize>,
    heard_at: Millis,
}

struct Upstream {
    host: usize,
    session: u64,
    synced: bool,
    heard_at: Millis,
}

#[derive(Default)]
pub struct Data {
    pub log: Vec<Entry>,
    /// How much of the log would survive a power cut.
    pub flushed: usize,
    /// While the disk fails, how much of `log` it had taken. The rest is only in memory.
    failed_at: Option<usize>,
    pub duty: Duty,
    pub outbox: Outbox,
    /// The end of the log that the last turn could release.
    pub released: Option<usize>,
    /// For the next report.
    pub task_outcomes: Vec<(MoveId, Result<(), String>)>,
    gate: Gate,
    feeds: Vec<Feed>,
    upstream: Option<Upstream>,
    /// For each reply, the writes that its command saw and those that it had to.
    held: VecDeque<(usize, usize)>,
    reported: Report,
}

impl Data {
    pub fn adopt(&mut self, duty: Duty) {
        let same_reign = matches!((&self.duty.role, &duty.role),
            (Role::Lead { reign: old, .. }, Role::Lead { reign: new, .. }) if old == new);
        if !same_reign {
            self.hang_up();
        }
        if let Role::Lead { awaited, .. } = &duty.role {
            self.gate.await_replicas(awaited, self.log.len() as u64);
        }
        self.duty = duty;
        self.flush_if_bound();
    }

    pub fn flush(&mut self) {
        if self.failed_at.is_none() {
            self.flushed = self.log.len();
        }
    }

    fn is_bound_to_flush(&self) -> bool {
        matches!(self.duty.role, Role::Idle | Role::Lead { fsync: true, .. })
    }

    fn flush_if_bound(&mut self) {
        if self.is_bound_to_flush() {
            self.flush();
        }
    }

    pub fn fail_disk(&mut self) {
        self.failed_at.get_or_insert(self.log.len());
    }

    pub fn mend_disk(&mut self) {
        if self.failed_at.take().is_some() {
            self.flush_if_bound();
        }
    }

    /// How much is logged as well as the duty asks.
    fn logged(&self) -> usize {
        if self.is_bound_to_flush() { self.flushed } else { self.failed_at.unwrap_or(self.log.len()) }
    }

    fn hang_up(&mut self) {
        self.outbox.extend(self.feeds.drain(..).map(|feed| (feed.host, feed.session, Packet::Reset)));
        self.outbox.extend(self.upstream.take().map(|link| (link.host, link.session, Packet::Reset)));
        self.gate = Gate::default();
        self.held.clear();
        self.released = None;
    }

    /// The process ends; only the log outlives it.
    pub fn crash(&mut self) {
        self.hang_up();
        self.log.truncate(self.failed_at.take().unwrap_or(usize::MAX));
        (self.duty, self.reported) = Default::default();
    }

    pub fn execute(&mut self, write: Option<Entry>, required: usize) {
        self.log.extend(write);
        self.flush_if_bound();
        self.held.push_back((self.log.len(), required));
    }

    /// Feeds the replicas, or keeps up the link to the primary at `primary_host`.
    pub fn tick(&mut self, now: Millis, primary_host: Option<usize>, new_session: u64) {
        self.feeds.retain(|feed| now < feed.heard_at + LINK_TIMEOUT);
        for feed in &self.feeds {
            let from = feed.acked.unwrap_or(0);
            self.outbox.push((feed.host, feed.session, Packet::Log(from, self.log[from..].to_vec())));
        }
        self.upstream.take_if(|link| now >= link.heard_at + LINK_TIMEOUT);
        if let (Role::Follow { ticket, .. }, Some(host), None) = (&self.duty.role, primary_host, &self.upstream) {
            self.upstream = Some(Upstream { host, session: new_session, synced: false, heard_at: now });
            self.outbox.push((host, new_session, Packet::Open(*ticket)));
        }
    }

    pub fn receive(&mut self, now: Millis, host: usize, session: u64, packet: Packet) {
        let upstream = self.upstream.as_mut().filter(|link| link.session == session);
        let feed = self.feeds.iter_mut().find(|feed| feed.session == session);
        match (packet, upstream, feed) {
            (Packet::Open(ticket), _, None) if matches!(self.duty.role, Role::Lead { reign, .. } if reign == ticket.reign) =>
            {
                self.feeds.push(Feed { host, session, ticket, acked: None, heard_at: now });
            }
            (Packet::Log(from, entries), Some(link), _) => {
                if !link.synced && !entries.starts_with(&self.log) {
                    // A full sync is on disk before it is adopted.
                    if self.failed_at.is_some() {
                        self.upstream = None;
                        return self.outbox.push((host, session, Packet::Reset));
                    }
                    self.flushed = entries.len();
                    self.log = entries;
                } else {
                    self.log.extend(entries.iter().skip(self.log.len() - from));
                }
                (link.synced, link.heard_at) = (true, now);
                self.outbox.push((host, session, Packet::Ack(self.logged())));
            }
            (Packet::Ack(offset), _, Some(feed)) => (feed.acked, feed.heard_at) = (feed.acked.max(Some(offset)), now),
            (Packet::Reset, ..) => {
                self.feeds.retain(|feed| feed.session != session);
                self.upstream.take_if(|link| link.session == session);
            }
            (_, None, None) => self.outbox.push((host, session, Packet::Reset)),
            _ => {}
        }
    }

    /// Ends a turn. Passes the replies that may leave to `release`, and returns a report if there is news.
    pub fn end_turn(&mut self, now: Millis, leased: bool, mut release: impl FnMut(&[Entry], usize)) -> Option<Report> {
        let mut report =
            Report { serial: self.duty.serial, is_log_failing: self.failed_at.is_some(), ..Report::default() };
        match self.duty.role {
            Role::Lead { paused, .. } => {
                let links = self.feeds.iter().filter_map(|feed| Some((feed.ticket, feed.acked? as u64)));
                let safe = (self.gate.observe(now, self.log.len() as u64, links) as usize).min(self.logged());
                while let Some((seen, required)) = self.held.pop_front_if(|(seen, _)| leased && *seen <= safe) {
                    release(&self.log[..seen], required);
                }
                self.released = leased.then_some(safe);
                report.tasks = std::mem::take(&mut self.task_outcomes);
                report.replicas.extend(self.gate.replicas());
                report.drained = paused && safe == self.log.len() && self.held.is_empty();
            }
            Role::Idle => report.offset = self.log.len() as u64,
            Role::Follow { .. } => {}
        }
        (report != self.reported).then(|| {
            self.reported = report.clone();
            report
        })
    }
}

//! The primary's end of its links: each replica is fed the journal, after a full copy if it needs one.

use std::net::IpAddr;

use slotwise_gossip::Ticket;
use slotwise_proto::resp::Reply;
use slotwise_store::UnixMillis;

use crate::client::{ClientId, Origin, Session};
use crate::engine::Engine;

/// What a replica says of itself before PSYNC.
#[derive(Clone, Debug, Default)]
pub struct Greeting {
    pub port: u16,
    pub address: Option<String>,
    /// It can take a copy whose length is not known beforehand.
    pub reads_marked_end: bool,
    /// It wants a copy and no journal, as `redis-cli --rdb` does.
    pub wants_copy_only: bool,
    /// See [`super::Upstream::ticket`].
    pub ticket: Option<Ticket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitingCopy,
    Copying,
    /// A replica finds the end of a copy by the mark that ends a read, so nothing may follow until it answers.
    Copied,
    Streaming,
}

pub struct Feed {
    pub client: ClientId,
    pub greeting: Greeting,
    pub phase: Phase,
    /// The offset up to which it has the journal, once it has said.
    pub acknowledged: Option<u64>,
    pub(crate) on_disk: u64,
    pub(crate) heard_at: UnixMillis,
    pub(crate) ip: IpAddr,
    /// It used SYNC, which has no offsets and no acknowledgements.
    is_legacy: bool,
    /// The journal since its copy began.
    waiting: Vec<u8>,
}

impl Feed {
    pub(crate) fn address(&self) -> String {
        self.greeting.address.clone().unwrap_or_else(|| self.ip.to_string())
    }

    /// Appends what has waited, in its own buffer, since there may be no room for a second one.
    fn send_waiting(&mut self, out: &mut Reply) {
        self.waiting.splice(..0, out.bytes.drain(..));
        out.bytes = std::mem::take(&mut self.waiting);
    }

    pub(crate) fn lag_seconds(&self, now: UnixMillis) -> u64 {
        (now - self.heard_at).max(0) as u64 / 1000
    }
}

impl Engine {
    /// Makes a client a replica. `from` is the history that it has and the offset of the first byte that it lacks,
    /// counted from 1, or `None` for SYNC.
    pub(crate) fn add_feed(&mut self, session: &mut Session, from: Option<(&[u8], i64)>, out: &mut Reply) {
        let (history, is_kept) = (&self.replication.history, self.position().is_some());
        let missed = from.and_then(|(id, next)| {
            let has = u64::try_from(next).ok()?.checked_sub(1)?;
            let is_ours = id == history.id.as_bytes()
                || history.parent.as_ref().is_some_and(|(parent, end)| id == parent.as_bytes() && has <= *end);
            let behind = self.keyspace.journal.taken().checked_sub(has).filter(|_| is_ours && is_kept)?;
            self.replication.backlog.tail(behind as usize)
        });
        if let Some(missed) = missed {
            out.simple(format_args!("CONTINUE {}", history.id));
            missed.iter().for_each(|bytes| out.bytes.extend_from_slice(bytes));
            self.stats.partial_syncs += 1;
        } else {
            self.stats.full_syncs += 1;
            self.stats.refused_partial_syncs += u64::from(from.is_some_and(|(id, _)| id != b"?"));
        }
        let phase = if missed.is_some() { Phase::Streaming } else { Phase::AwaitingCopy };
        tracing::info!(
            "replica {} {}",
            session.peer.address,
            if missed.is_some() { "resumes" } else { "needs a full copy" }
        );
        session.origin = Origin::Replica;
        self.replication.feeds.push(Feed {
            client: session.id,
            greeting: session.greeting.take().map_or_else(Greeting::default, |greeting| *greeting),
            phase,
            acknowledged: None,
            on_disk: 0,
            heard_at: self.now(),
            ip: session.peer.address.ip(),
            is_legacy: from.is_none(),
            waiting: Vec::new(),
        });
        self.keep_journal();
    }

    pub(crate) fn note_acknowledgement(&mut self, client: ClientId, offset: u64, on_disk: u64, out: &mut Reply) {
        let (now, end) = (self.now(), self.keyspace.journal.taken());
        let Some(feed) = self.replication.feeds.iter_mut().find(|feed| feed.client == client) else { return };
        if feed.phase == Phase::Copied {
            feed.phase = Phase::Streaming;
            feed.send_waiting(out);
        }
        if feed.phase == Phase::Streaming {
            feed.acknowledged = feed.acknowledged.max(Some(offset.min(end)));
            (feed.on_disk, feed.heard_at) = (feed.on_disk.max(on_disk.min(end)), now);
        }
    }

    /// Passes the pending journal to the backlog and the replicas. The server has logged it.
    pub fn publish_journal(&mut self) {
        let (journal, replication) = (&mut self.keyspace.journal, &mut self.replication);
        if journal.pending().is_empty() {
            return;
        }
        replication.backlog.append(journal.pending(), self.settings.repl_backlog_size);
        for feed in replication.feeds.iter_mut().filter(|feed| !feed.greeting.wants_copy_only) {
            match feed.phase {
                Phase::AwaitingCopy => {}
                Phase::Copying | Phase::Copied => feed.waiting.extend_from_slice(journal.pending()),
                Phase::Streaming => {
                    self.clients.push(feed.client, |out| out.bytes.extend_from_slice(journal.pending()))
                }
            }
        }
        self.moves.outgoing.iter_mut().for_each(|outgoing| outgoing.overhear(journal.pending()));
        journal.mark_taken();
    }

    #[inline]
    pub fn is_copy_wanted(&self) -> bool {
        self.replication.feeds.iter().any(|feed| feed.phase == Phase::AwaitingCopy)
    }

    /// Tells the waiting replicas that a copy of this moment follows, and says whether all can read a marked end.
    pub fn begin_copy(&mut self) -> bool {
        let (now, offset, mut marked_end) = (self.now(), self.keyspace.journal.head(), true);
        for feed in self.replication.feeds.iter_mut().filter(|feed| feed.phase == Phase::AwaitingCopy) {
            (feed.phase, feed.heard_at) = (Phase::Copying, now);
            marked_end &= feed.greeting.reads_marked_end;
            if !feed.is_legacy {
                let id = &self.replication.history.id;
                self.clients.push(feed.client, |out| out.simple(format_args!("FULLRESYNC {id} {offset}")));
            }
        }
        marked_end
    }

    /// Whether the replicas that are being copied to have read enough to be given more; `None` if none is left.
    pub fn has_room_for_copy(&mut self) -> Option<bool> {
        const WINDOW: usize = 512 * 1024;
        let (now, mut has_room) = (self.now(), None);
        for feed in self.replication.feeds.iter_mut().filter(|feed| feed.phase == Phase::Copying) {
            let is_keeping_up =
                self.clients.get_mut(feed.client).is_none_or(|client| client.output.unsent_len() < WINDOW);
            if is_keeping_up {
                feed.heard_at = now;
            }
            has_room = Some(has_room.unwrap_or(true) && is_keeping_up);
        }
        has_room
    }

    pub fn send_copy(&mut self, bytes: &[u8]) {
        for feed in self.replication.feeds.iter().filter(|feed| feed.phase == Phase::Copying) {
            self.clients.push(feed.client, |out| out.bytes.extend_from_slice(bytes));
        }
    }

    pub fn end_copy(&mut self, is_whole: bool) {
        for feed in self.replication.feeds.iter_mut().filter(|feed| feed.phase == Phase::Copying) {
            feed.phase = if feed.is_legacy { Phase::Streaming } else { Phase::Copied };
            if !is_whole {
                self.clients.kill(feed.client);
            } else if feed.greeting.wants_copy_only {
                self.clients.close_after_replies(feed.client);
            } else if feed.is_legacy {
                self.clients.push(feed.client, |out| feed.send_waiting(out));
            }
        }
    }

    pub fn ask_replicas_to_acknowledge(&mut self) {
        // A cluster's replicas acknowledge unasked.
        if self.replication.feeds.iter().any(|feed| feed.greeting.ticket.is_none()) {
            self.keyspace.journal.signal(&["REPLCONF", "GETACK", "*"]);
        }
    }

    /// Disconnects every replica. They come back, and learn what has changed.
    pub fn close_feeds(&mut self) {
        self.replication.feeds.drain(..).for_each(|feed| self.clients.kill(feed.client));
    }

    /// The memory that holds the journal for replicas, beyond the backlog.
    pub(crate) fn feed_bytes(&self) -> usize {
        let unsent = |client| self.clients.get(client).map_or(0, |client| client.output.reply.bytes.capacity());
        self.replication.feeds.iter().map(|feed| feed.waiting.capacity() + unsent(feed.client)).sum()
    }

    /// How many replicas count towards `min-replicas-to-write`.
    pub(crate) fn good_replicas(&self) -> usize {
        let is_recent = |feed: &&Feed| feed.lag_seconds(self.now()) <= self.settings.min_replicas_max_lag.as_secs();
        self.replication.feeds.iter().filter(|feed| feed.phase == Phase::Streaming).filter(is_recent).count()
    }

    pub(super) fn review_feeds(&mut self, timeout: UnixMillis) {
        let (now, most_waiting) = (self.now(), self.settings.client_output_buffer_limit.replica.hard);
        for feed in &mut self.replication.feeds {
            let complaint = match feed.phase {
                Phase::AwaitingCopy if feed.lag_seconds(now) > 0 => {
                    // A blank line keeps the replica from timing out.
                    feed.heard_at = now;
                    self.clients.push(feed.client, |out| out.bytes.push(b'\n'));
                    continue;
                }
                _ if most_waiting != 0 && feed.waiting.len() as u64 > most_waiting => {
                    "the writes made during its copy passed client-output-buffer-limit"
                }
                Phase::Streaming if feed.is_legacy => continue,
                _ if now - feed.heard_at > timeout => "it has been silent for longer than repl-timeout",
                _ => continue,
            };
            tracing::warn!("closing replica {}: {complaint}", feed.ip);
            self.clients.kill(feed.client);
        }
    }
}

//! A primary's account of what its replicas hold, and so of which replies may leave.

use crate::context::Millis;
use crate::duty::{Replica, Ticket};
use crate::wire::NodeId;

/// A replica that takes longer than this to acknowledge is not keeping up.
const STALL: Millis = 350;

/// Lives for one reign, on the thread that owns the data.
#[derive(Default)]
pub struct Gate {
    awaited: Vec<NodeId>,
    feeds: Vec<Feed>,
    releasable: u64,
    observed_at: Millis,
}

struct Feed {
    ticket: Ticket,
    acked: u64,
    linked: bool,
    /// The replica has caught up once it acknowledges this.
    mark: u64,
    /// The offset whose acknowledgement is being timed, and since when.
    probe: (u64, Millis),
    keeping_up: bool,
}

impl Gate {
    /// While anything is unacknowledged, call [`Gate::observe`] at least this often.
    pub const POLL: Millis = 50;

    pub fn await_replicas(&mut self, awaited: &[NodeId], head: u64) {
        for feed in &mut self.feeds {
            if awaited.contains(&feed.ticket.node) && !self.awaited.contains(&feed.ticket.node) {
                feed.mark = head;
            }
        }
        awaited.clone_into(&mut self.awaited);
    }

    /// Takes the end of the journal and each link's acknowledged offset. Returns the offset up to which replies may
    /// leave, given a lease.
    pub fn observe(&mut self, now: Millis, head: u64, links: impl Iterator<Item = (Ticket, u64)>) -> u64 {
        // After a slow command, acknowledgements wait unread: that time is not the replica's.
        let excused = now.saturating_sub(self.observed_at + 2 * Self::POLL);
        self.observed_at = now;
        self.feeds.iter_mut().for_each(|feed| feed.linked = false);
        for (ticket, acked) in links {
            match self.feeds.iter_mut().find(|feed| feed.ticket == ticket) {
                Some(feed) => (feed.acked, feed.linked) = (feed.acked.max(acked), true),
                None => self.feeds.push(Feed {
                    ticket,
                    acked,
                    linked: true,
                    mark: head,
                    probe: (head, now),
                    keeping_up: false,
                }),
            }
        }
        self.feeds.retain(|feed| feed.linked);
        for feed in &mut self.feeds {
            feed.probe.1 = now.min(feed.probe.1 + excused);
            let late = now - feed.probe.1 > STALL;
            if feed.acked >= feed.probe.0 {
                feed.keeping_up = !late || feed.acked >= head;
                feed.probe = (head, now);
            } else if late {
                feed.keeping_up = false;
            }
        }
        let held_by = |node: &NodeId| {
            self.feeds.iter().filter(|feed| feed.ticket.node == *node).map(|feed| feed.acked).max().unwrap_or(0)
        };
        self.releasable = self.releasable.max(self.awaited.iter().map(held_by).fold(head, u64::min));
        self.releasable
    }

    /// For [`crate::Report::replicas`].
    pub fn replicas(&self) -> impl Iterator<Item = Replica> {
        let keeping_up = self.feeds.iter().filter(|feed| feed.keeping_up);
        keeping_up.map(|feed| Replica { ticket: feed.ticket, caught_up: feed.acked >= feed.mark })
    }
}

//! FAILOVER: a standalone primary changes places with a replica, and loses no write.

use slotwise_settings::Primary;
use slotwise_store::UnixMillis;

use super::{Feed, Link, Phase};
use crate::engine::Engine;

/// Writes are paused for as long as one exists.
pub(crate) struct Handover {
    /// Any replica will do if none is named.
    pub heir: Option<Primary>,
    pub deadline: UnixMillis,
    /// At the deadline, go ahead although the heir has not caught up.
    pub is_forced: bool,
    /// This node has turned to its heir, and asks it to take over.
    pub has_turned: bool,
}

impl Feed {
    pub(crate) fn listening_address(&self) -> Primary {
        Primary { host: self.address(), port: self.greeting.port }
    }
}

impl Engine {
    /// Whether the next PSYNC should ask its receiver to become the primary.
    pub fn is_handing_over(&self) -> bool {
        self.replication.handover.as_ref().is_some_and(|handover| handover.has_turned)
    }

    /// The journal must have been taken.
    #[inline]
    pub fn continue_handover(&mut self) {
        let (now, head) = (self.now(), self.keyspace.journal.head());
        let Some(handover) = &mut self.replication.handover else { return };
        if handover.has_turned {
            match self.replication.upstream().map(|upstream| &upstream.link) {
                Some(Link::Connecting | Link::Copying) => {}
                link => {
                    let has_failed = !matches!(link, Some(Link::Up(_)));
                    self.end_handover(has_failed);
                }
            }
            return;
        }
        let caught_up = self
            .replication
            .feeds
            .iter()
            .filter(|feed| feed.phase == Phase::Streaming && feed.acknowledged == Some(head));
        let ready = caught_up
            .map(Feed::listening_address)
            .find(|address| handover.heir.as_ref().is_none_or(|heir| heir == address));
        match ready.or_else(|| handover.heir.clone().filter(|_| handover.is_forced && now >= handover.deadline)) {
            Some(heir) => {
                handover.has_turned = true;
                self.settings.replicaof = Some(heir.clone());
                self.follow(heir, None);
            }
            None if now >= handover.deadline => self.end_handover(true),
            None => {}
        }
    }

    /// After a failure the node is the primary again.
    pub fn end_handover(&mut self, has_failed: bool) {
        if self.replication.handover.take().is_some_and(|handover| handover.has_turned && has_failed) {
            self.settings.replicaof = None;
            self.promote();
        }
        self.set_pause(self.pause);
    }
}

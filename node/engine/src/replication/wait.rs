//! WAIT and WAITAOF: clients that wait until their writes have reached replicas or disks.

use slotwise_proto::resp::Reply;
use slotwise_store::UnixMillis;

use super::Feed;
use crate::client::ClientId;
use crate::engine::Engine;
use crate::error::CommandError;

pub(crate) struct Waiter {
    pub client: ClientId,
    /// The end of the client's last write.
    pub offset: u64,
    pub replicas: i64,
    /// For WAITAOF, whether our own disk is wanted too.
    pub on_disk: Option<bool>,
    pub deadline: UnixMillis,
}

impl Waiter {
    /// Whether our disk has the writes, and how many replicas do.
    fn progress(&self, engine: &Engine) -> (bool, usize) {
        let has_writes = |feed: &&Feed| match self.on_disk {
            Some(_) => feed.on_disk >= self.offset.max(1),
            None => feed.acknowledged.is_some_and(|offset| offset >= self.offset),
        };
        let is_local = engine.persistence.log_on_disk.is_some_and(|offset| offset >= self.offset);
        (is_local, engine.replication.feeds.iter().filter(has_writes).count())
    }

    /// Gives the reply if the client need wait no longer.
    pub fn outcome(&self, engine: &Engine) -> Option<impl FnOnce(&mut Reply) + use<>> {
        let ((is_local, replicas), is_for_disks) = (self.progress(engine), self.on_disk.is_some());
        let is_met = replicas as i64 >= self.replicas && (is_local || self.on_disk != Some(true));
        (is_met || engine.now() >= self.deadline).then_some(move |out: &mut Reply| {
            if is_for_disks {
                out.array(2);
                out.integer(is_local);
            }
            out.integer(replicas);
        })
    }
}

impl Engine {
    /// Answers the clients whose wait is over, and returns the next of the others' deadlines.
    pub(crate) fn review_waiters(&mut self) -> Option<UnixMillis> {
        let mut waiters = std::mem::take(&mut self.replication.waiters);
        waiters.retain(|waiter| waiter.outcome(self).map(|reply| self.clients.answer(waiter.client, reply)).is_none());
        self.replication.waiters = waiters;
        self.replication.waiters.iter().map(|waiter| waiter.deadline).min()
    }

    /// Whether a client waits for our log to reach the disk.
    pub fn is_disk_awaited(&self) -> bool {
        self.replication.waiters.iter().any(|waiter| waiter.on_disk == Some(true))
    }

    /// Ends a client's WAIT as a timeout would, or with an error. Says whether it was waiting.
    pub(crate) fn end_wait(&mut self, client: ClientId, error: Option<CommandError>) -> bool {
        let Some(at) = self.replication.waiters.iter().position(|waiter| waiter.client == client) else { return false };
        match error {
            None => self.replication.waiters[at].deadline = 0,
            Some(error) => {
                self.replication.waiters.remove(at);
                self.answer(client, |_| Err(error));
            }
        }
        true
    }

    pub(super) fn unblock_waiters(&mut self) {
        for waiter in std::mem::take(&mut self.replication.waiters) {
            self.answer(waiter.client, |_| Err(CommandError::Demoted));
        }
    }
}

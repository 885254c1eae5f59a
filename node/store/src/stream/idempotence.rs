//! What each producer has lately sent, so that a message that is sent again adds no second entry.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::StreamId;
use crate::UnixMillis;

/// A message is remembered until its entry's ID is this old, or its producer has sent this many more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u64,
    pub messages: usize,
}

impl Retention {
    pub const DEFAULT: Self = Self { seconds: 100, messages: 100 };
    pub const MAX: Self = Self { seconds: 86_400, messages: 10_000 };

    fn keeps(self, id: StreamId, now: UnixMillis) -> bool {
        id.millis.saturating_add(self.seconds * 1000) > now as u64
    }
}

#[derive(Clone, Debug)]
pub struct Idempotence {
    retention: Retention,
    producers: BTreeMap<Arc<[u8]>, Producer>,
    /// The producer that was last cleared of old messages.
    swept: Option<Arc<[u8]>>,
    bytes: usize,
    pub added: u64,
    pub duplicates: u64,
}

#[derive(Clone, Debug, Default)]
struct Producer {
    entries: BTreeMap<Arc<[u8]>, StreamId>,
    oldest_first: VecDeque<Arc<[u8]>>,
}

impl Producer {
    /// Forgets messages from the oldest on while `is_stale` says so, and returns their footprint.
    fn prune(&mut self, is_stale: impl Fn(usize, StreamId) -> bool) -> usize {
        let mut bytes = 0;
        while let Some(message) = self.oldest_first.pop_front_if(|it| is_stale(self.entries.len(), self.entries[it])) {
            self.entries.remove(&message);
            bytes += footprint(&message);
        }
        bytes
    }
}

fn footprint(message: &[u8]) -> usize {
    const BOOKKEEPING: usize = 96;
    BOOKKEEPING + message.len()
}

impl Idempotence {
    pub fn new(retention: Retention) -> Self {
        Self { retention, producers: BTreeMap::new(), swept: None, bytes: 0, added: 0, duplicates: 0 }
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Forgets every message.
    pub fn set_retention(&mut self, retention: Retention) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::new(retention) };
    }

    pub fn find(&self, producer: &[u8], message: &[u8], now: UnixMillis) -> Option<StreamId> {
        self.producers.get(producer)?.entries.get(message).copied().filter(|&id| self.retention.keeps(id, now))
    }

    pub fn record(&mut self, producer: &[u8], message: &[u8], id: StreamId, now: UnixMillis) {
        // Two for each one that can be new, so that producers that have left do not pile up.
        (0..2).for_each(|_| self.sweep_one(now));
        let (sent, message) = (self.producers.entry(producer.into()).or_default(), Arc::<[u8]>::from(message));
        match sent.entries.insert(Arc::clone(&message), id) {
            Some(_) => sent.oldest_first.retain(|other| *other != message),
            None => self.bytes += footprint(&message),
        }
        sent.oldest_first.push_back(message);
        self.bytes -= sent.prune(|count, _| count > self.retention.messages);
        self.added = self.added.wrapping_add(1);
    }

    /// Each producer, with the messages that are remembered at `now` from the oldest on.
    pub fn producers(&self, now: UnixMillis) -> impl ExactSizeIterator<Item = (&[u8], Vec<(&[u8], StreamId)>)> {
        self.producers.iter().map(move |(name, sent)| {
            let messages = sent.oldest_first.iter().map(|message| (&**message, sent.entries[message]));
            (&**name, messages.filter(|&(_, id)| self.retention.keeps(id, now)).collect())
        })
    }

    fn sweep_one(&mut self, now: UnixMillis) {
        let after = self.swept.take().map_or(Unbounded, Excluded);
        let Some((name, sent)) = self.producers.range_mut((after, Unbounded)).next() else { return };
        self.bytes -= sent.prune(|_, id| !self.retention.keeps(id, now));
        let name = self.swept.insert(Arc::clone(name));
        if sent.entries.is_empty() {
            self.producers.remove(name);
        }
    }
}

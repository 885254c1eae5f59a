//! Client-side caching: telling clients when keys that they may have cached change.

mod readers;

use std::collections::BTreeMap;

use slotwise_proto::resp::Reply;

use self::readers::Readers;
use crate::client::ClientId;
use crate::engine::Engine;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Every key that the client reads.
    #[default]
    Reads,
    /// The keys of commands that follow `CLIENT CACHING YES`.
    OptIn,
    /// The keys of commands that do not follow `CLIENT CACHING NO`.
    OptOut,
    /// Every key with one of the client's prefixes, read or not.
    Broadcast,
}

#[derive(Default)]
pub(crate) struct Tracker {
    pub scope: Scope,
    pub redirect: Option<ClientId>,
    pub is_redirect_broken: bool,
    pub skips_own_writes: bool,
    pub prefixes: Vec<Box<[u8]>>,
    /// `CLIENT CACHING` has asked for the opposite of the default, for one command or transaction.
    pub is_inverted: bool,
}

#[derive(Default)]
pub(crate) struct Tracking {
    pub trackers: foldhash::HashMap<ClientId, Tracker>,
    readers: Readers,
    broadcasts: BTreeMap<Box<[u8]>, Vec<ClientId>>,
}

impl Tracking {
    pub fn key_count(&self) -> usize {
        self.readers.key_count
    }

    pub fn read_count(&self) -> usize {
        self.readers.read_count
    }

    pub fn prefix_count(&self) -> usize {
        self.broadcasts.len()
    }

    pub fn note_read(&mut self, client: ClientId, key: &[u8]) {
        let is_wanted = |tracker: &Tracker| match tracker.scope {
            Scope::Reads => true,
            Scope::OptIn => tracker.is_inverted,
            Scope::OptOut => !tracker.is_inverted,
            Scope::Broadcast => false,
        };
        if self.trackers.get(&client).is_some_and(is_wanted) {
            self.readers.add(key, client, |reader| self.trackers.contains_key(reader));
        }
    }

    /// A client that has since turned to broadcasts hears of the key through those alone.
    fn take_readers(&mut self, key: &[u8]) -> Vec<ClientId> {
        let mut readers = self.readers.take(key).unwrap_or_default();
        readers.retain(|reader| self.trackers.get(reader).is_some_and(|tracker| tracker.scope != Scope::Broadcast));
        readers
    }

    pub fn add_prefix(&mut self, client: ClientId, prefix: &[u8]) {
        let prefixes = &mut self.trackers.entry(client).or_default().prefixes;
        if !prefixes.iter().any(|known| **known == *prefix) {
            prefixes.push(prefix.into());
            self.broadcasts.entry(prefix.into()).or_default().push(client);
        }
    }

    pub fn stop(&mut self, client: ClientId) {
        for prefix in self.trackers.remove(&client).into_iter().flat_map(|tracker| tracker.prefixes) {
            self.broadcasts.entry(prefix).or_default().retain(|&other| other != client);
        }
        self.broadcasts.retain(|_, clients| !clients.is_empty());
    }
}

impl Engine {
    pub(crate) fn stop_tracking(&mut self, client: ClientId) {
        if self.tracking.trackers.contains_key(&client) {
            self.tracking.stop(client);
            self.keyspace.observers.is_tracked = !self.tracking.trackers.is_empty();
            if self.tracking.trackers.is_empty() {
                self.forget_readers();
            }
        }
    }

    fn forget_readers(&mut self) {
        let readers = std::mem::take(&mut self.tracking.readers);
        let bytes = readers.footprint();
        self.keyspace.free(readers, bytes);
    }

    /// Tells the clients that track these keys that `writer` has changed them.
    pub(crate) fn invalidate(&mut self, keys: &[Box<[u8]>], writer: Option<ClientId>) {
        for key in keys {
            for client in self.tracking.take_readers(key) {
                self.send_invalidation(client, writer, Some(&[key]));
            }
        }
        let mut messages = Vec::new();
        for (prefix, clients) in &self.tracking.broadcasts {
            let mut matching: Vec<&[u8]> =
                keys.iter().map(|key| &**key).filter(|key| key.starts_with(prefix)).collect();
            matching.sort_unstable();
            matching.dedup();
            messages.extend((!matching.is_empty()).then(|| (clients.clone(), matching)));
        }
        for (clients, keys) in messages {
            clients.into_iter().for_each(|client| self.send_invalidation(client, writer, Some(&keys)));
        }
    }

    pub(crate) fn invalidate_everything(&mut self) {
        self.forget_readers();
        for client in self.tracking.trackers.keys().copied().collect::<Vec<_>>() {
            self.send_invalidation(client, None, None);
        }
    }

    /// Keeps the table within `tracking-table-max-keys`, by telling clients that keys have changed.
    pub(crate) fn trim_tracking(&mut self) {
        let limit = self.settings.tracking_table_max_keys;
        let excess = self.tracking.readers.key_count.saturating_sub(limit);
        if limit > 0 && excess > 0 {
            // Finding a table's first key gets slower as its front empties, so take a fair number each time.
            for key in self.tracking.readers.some_keys(excess + limit / 1024) {
                for client in self.tracking.take_readers(&key) {
                    self.send_invalidation(client, None, Some(&[&key]));
                }
            }
        }
    }

    /// `None` for the keys means all of them.
    fn send_invalidation(&mut self, client: ClientId, writer: Option<ClientId>, keys: Option<&[&[u8]]>) {
        let Some(tracker) = self.tracking.trackers.get_mut(&client) else { return };
        if tracker.skips_own_writes && writer == Some(client) {
            return;
        }
        let target = tracker.redirect.unwrap_or(client);
        if !self.clients.exists(target) {
            tracker.is_redirect_broken = true;
            return self.clients.notify(client, false, |out| {
                if out.is_resp3() {
                    out.push(2);
                    out.bulk("tracking-redir-broken");
                    out.integer(target.number);
                }
            });
        }
        let can_take_message = tracker.redirect.is_some() && self.pubsub.counts(target) != [0; 3];
        self.clients.notify(target, true, |out: &mut Reply| {
            if out.is_resp3() {
                out.push(2);
                out.bulk("invalidate");
            } else if can_take_message {
                out.push(3);
                out.bulk("message");
                out.bulk("__redis__:invalidate");
            } else {
                return;
            }
            match keys {
                Some(keys) => out.bulks(keys),
                None => out.null(),
            }
        });
    }
}

//! `maxmemory-clients`: the limit on all clients' buffers together.

use super::{Client, Clients, Origin};

pub(super) struct Budget {
    /// The sum of the clients' weights.
    pub used: usize,
    limit: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { used: 0, limit: usize::MAX }
    }
}

impl Budget {
    #[inline]
    pub fn weigh(&mut self, client: &mut Client) {
        let weight = if client.is_evictable() { client.footprint() } else { 0 };
        self.used = self.used - std::mem::replace(&mut client.weight, weight) + weight;
    }
}

impl Client {
    #[inline]
    fn is_evictable(&self) -> bool {
        self.session.origin == Origin::Client && !self.session.is_eviction_exempt
    }

    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        self.session.footprint(&self.output.reply) + self.output.shared_len()
    }
}

impl Clients {
    pub(crate) fn set_memory_limit(&mut self, limit: Option<usize>) {
        self.budget.limit = limit.unwrap_or(usize::MAX);
    }

    pub(crate) fn weight(&self) -> usize {
        self.budget.used
    }

    #[inline]
    pub(crate) fn weigh(&mut self, client: &mut Client) {
        self.budget.weigh(client);
    }

    /// The most replies that a client could have and stay connected, if the process has `room` for more.
    #[inline]
    pub(crate) fn ceiling_for(&self, client: &Client, room: usize) -> usize {
        let most = self.budget.limit.min(client.output.reply.bytes.len().saturating_add(room));
        if client.is_evictable() { most } else { usize::MAX }
    }

    /// Gives back the room in buffers that hold nothing.
    pub(crate) fn shrink_all(&mut self) {
        for client in self.table.iter_mut().filter_map(|(_, client)| client.as_deref_mut()) {
            client.output.shrink();
            self.budget.weigh(client);
        }
    }

    /// Closes the heaviest clients until the rest fit, and returns how many.
    #[inline]
    pub(crate) fn evict(&mut self) -> u64 {
        if self.budget.used > self.budget.limit { self.evict_down_to(self.budget.limit) } else { 0 }
    }

    /// Closes the heaviest clients until they have given up `bytes`, or the rest have only `spared`.
    pub(crate) fn evict_about(&mut self, bytes: usize, spared: usize) -> u64 {
        self.evict_down_to(self.budget.used.saturating_sub(bytes).max(spared))
    }

    #[cold]
    fn evict_down_to(&mut self, limit: usize) -> u64 {
        self.shrink_all();
        let mut clients: Vec<_> = self.iter().map(|client| (client.weight, client.id())).collect();
        clients.sort_unstable_by_key(|&(weight, _)| weight);
        let mut count = 0;
        while self.budget.used > limit
            && let Some((weight @ 1.., id)) = clients.pop()
            && let Some(client) = self.get_mut(id)
        {
            tracing::warn!(
                "closing client {}: it has {weight} bytes, and clients passed maxmemory-clients",
                client.session.peer.address
            );
            // What is left of it goes when the connection closes.
            (client.weight, client.session.is_eviction_exempt) = (0, true);
            self.budget.used -= weight;
            self.kill(id);
            count += 1;
        }
        count
    }
}

//! ACL LOG: the latest refusals, with repeats counted together.

use std::collections::VecDeque;

use slotwise_proto::resp::Reply;
use slotwise_store::UnixMillis;

/// What a client can make us remember of a name.
const MAX_NAME: usize = 1024;
/// A refusal joins an equal one that is among this many, and no older than a minute.
const LOOK_BACK: usize = 10;

#[derive(PartialEq, Eq)]
pub struct Refusal {
    pub reason: &'static str,
    pub context: &'static str,
    pub object: Vec<u8>,
    pub user: Vec<u8>,
}

struct Entry {
    refusal: Refusal,
    id: u64,
    count: u64,
    client: String,
    created: UnixMillis,
    updated: UnixMillis,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
}

impl Log {
    pub fn add(&mut self, mut refusal: Refusal, client: String, now: UnixMillis, capacity: usize) {
        [&mut refusal.object, &mut refusal.user]
            .into_iter()
            .for_each(|name| *name = name[..name.len().min(MAX_NAME)].to_vec());
        let repeat = self
            .entries
            .iter()
            .take(LOOK_BACK)
            .position(|entry| entry.refusal == refusal && now - entry.updated < 60_000);
        let entry = repeat.and_then(|at| self.entries.remove(at)).unwrap_or_else(|| {
            self.next_id += 1;
            Entry { refusal, id: self.next_id - 1, count: 0, client: String::new(), created: now, updated: now }
        });
        self.entries.push_front(Entry { count: entry.count + 1, client, updated: now, ..entry });
        self.entries.truncate(capacity);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn write(&self, count: usize, now: UnixMillis, out: &mut Reply) {
        out.array(count.min(self.entries.len()));
        for entry in self.entries.iter().take(count) {
            let Refusal { reason, context, object, user } = &entry.refusal;
            out.map(10);
            out.bulk("count");
            out.integer(entry.count);
            for (name, text) in
                [("reason", reason.as_bytes()), ("context", context.as_bytes()), ("object", object), ("username", user)]
            {
                out.bulk(name);
                out.bulk(text);
            }
            out.bulk("age-seconds");
            out.double((now - entry.updated) as f64 / 1000.0);
            out.bulk("client-info");
            out.bulk(entry.client.trim_end());
            for (name, number) in [
                ("entry-id", entry.id as i64),
                ("timestamp-created", entry.created),
                ("timestamp-last-updated", entry.updated),
            ] {
                out.bulk(name);
                out.integer(number);
            }
        }
    }
}

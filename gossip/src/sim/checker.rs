//! The promises, checked from outside the nodes.

use std::collections::{BTreeMap, BTreeSet};

use crate::wire::{NodeId, Record, ShardId, Stamp};

/// A write. Each is unique, so two logs that agree on an entry agree on all before it.
pub type Entry = u64;

#[derive(Default)]
pub struct Checker {
    pub violation: Option<String>,
    pub replies: u64,
    /// For each shard, the writes that some reply has acknowledged or revealed.
    histories: BTreeMap<ShardId, Vec<Entry>>,
    /// Writes of which no in-sync copy survived.
    written_off: BTreeSet<Entry>,
    chosen: BTreeMap<ShardId, BTreeMap<Stamp, Record>>,
    proposed: Vec<Record>,
    /// For a shard whose only in-sync node has lost its log, the record at that time.
    emptied: BTreeMap<ShardId, Record>,
}

impl Checker {
    pub fn fail(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    /// Notes a record that a node holds. Returns whether it is the first to.
    pub fn observe(&mut self, record: &Record) -> bool {
        let known = self.chosen.entry(record.shard).or_default();
        match known.get(&record.stamp) {
            None => return known.insert(record.stamp, record.clone()).is_none(),
            Some(other) if other != record => {
                let violation = format!("two records were chosen: {record:?} and {other:?}");
                self.fail(violation);
            }
            Some(_) => {}
        }
        false
    }

    pub fn latest(&self, shard: ShardId) -> &Record {
        self.chosen[&shard].values().next_back().unwrap()
    }

    pub fn propose(&mut self, record: &Record) {
        if self.proposed.last() != Some(record) {
            self.proposed.push(record.clone());
        }
    }

    /// The proposals that may yet turn out to be chosen.
    pub fn undecided(&self, shard: ShardId) -> impl Iterator<Item = &Record> {
        self.proposed.iter().filter(move |record| record.shard == shard && record.stamp > self.latest(shard).stamp)
    }

    pub fn lose_log(&mut self, shard: ShardId, node: NodeId) {
        if self.chosen.contains_key(&shard) && self.latest(shard).in_sync == [node] {
            self.emptied.insert(shard, self.latest(shard).clone());
        }
    }

    /// A node runs a command. After it has lost the only in-sync log, that takes an operator or another node's copy.
    pub fn serve(&mut self, shard: ShardId, node: NodeId) {
        let Some(then) = self.emptied.get(&shard).filter(|then| !then.claims.is_empty()) else { return };
        let mut since = self.chosen[&shard].range(then.stamp..).map(|(_, record)| record);
        if since.all(|record| record.in_sync == [node] && record.stamp.generation == then.stamp.generation) {
            self.fail(format!("shard {shard:?} went on without its data"));
        }
    }

    /// How many writes a command that starts now must see.
    pub fn acknowledged(&self, shard: ShardId) -> usize {
        self.histories.get(&shard).map_or(0, Vec::len)
    }

    /// A reply leaves that shows `seen`, for a command that had to see `required` writes.
    pub fn reply(&mut self, shard: ShardId, seen: &[Entry], required: usize) {
        self.replies += 1;
        let history = self.histories.entry(shard).or_default();
        let common = seen.len().min(history.len());
        if seen[..common].last() != history[..common].last() {
            self.fail(format!("shard {shard:?} lost an acknowledged write"));
        } else if seen.len() < required.min(history.len()) {
            self.fail(format!("shard {shard:?} served a stale read"));
        } else {
            history.extend(&seen[common..]);
            seen[common..].iter().for_each(|entry| _ = self.written_off.remove(entry));
        }
    }

    /// A replaced primary may answer until its lease ends. That does not bring back writes whose last in-sync copy has
    /// been destroyed meanwhile.
    pub fn without_written_off<'a>(&self, seen: &'a [Entry]) -> &'a [Entry] {
        &seen[..seen.iter().take_while(|entry| !self.written_off.contains(entry)).count()]
    }

    /// Drops the writes that none of these copies holds. Returns whether there were any.
    pub fn write_off<'a>(&mut self, shard: ShardId, copies: impl Iterator<Item = &'a [Entry]>) -> bool {
        let history = self.histories.entry(shard).or_default();
        let kept = copies.map(|copy| copy.iter().zip(&*history).take_while(|(a, b)| a == b).count()).max();
        let lost = history.split_off(kept.unwrap_or(0));
        self.written_off.extend(&lost);
        !lost.is_empty()
    }
}

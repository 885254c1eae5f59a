//! Every member and shard record that a node knows. Entries merge in any order to the same result.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use crate::owners::Owners;
use crate::wire::{Claim, Member, NodeId, Record, ShardId, SlotRange, Update};

/// Two directories find their differences by comparing this many digests; one bit of a `u64` names each.
const BUCKETS: usize = 64;
const ENTRIES_PER_UPDATE: usize = 256;

pub struct Directory {
    members: BTreeMap<NodeId, Member>,
    records: BTreeMap<ShardId, Record>,
    /// The members that are not forgotten, by the shard that they say they belong to.
    by_shard: BTreeMap<ShardId, BTreeSet<NodeId>>,
    buckets: [u64; BUCKETS],
    news: (BTreeSet<NodeId>, BTreeSet<ShardId>),
    member_count: usize,
    member_changes: u64,
    record_changes: u64,
}

impl Directory {
    pub fn new() -> Self {
        Self {
            members: BTreeMap::new(),
            records: BTreeMap::new(),
            by_shard: BTreeMap::new(),
            buckets: [0; BUCKETS],
            news: Default::default(),
            member_count: 0,
            member_changes: 0,
            record_changes: 0,
        }
    }

    /// A node's entry, even if it only says that the node is forgotten.
    pub fn entry(&self, id: NodeId) -> Option<&Member> {
        self.members.get(&id)
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.entry(id).filter(|member| !member.forgotten)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.entries().filter(|member| !member.forgotten)
    }

    pub fn member_count(&self) -> usize {
        self.member_count
    }

    /// The other members in the order of their ids, starting after `id` and wrapping round.
    pub fn ring_after(&self, id: NodeId) -> impl Iterator<Item = &Member> {
        let ring = self.members.range(id..).chain(self.members.range(..id)).map(|(_, member)| member);
        ring.filter(move |member| !member.forgotten && member.id != id)
    }

    pub fn members_of(&self, shard: ShardId) -> impl Iterator<Item = NodeId> {
        self.by_shard.get(&shard).into_iter().flatten().copied()
    }

    pub fn belongs_to(&self, id: NodeId, shard: ShardId) -> bool {
        self.member(id).is_some_and(|member| member.shard == shard)
    }

    pub fn is_offline(&self, id: NodeId) -> bool {
        self.member(id).is_none_or(|member| member.offline)
    }

    pub fn record(&self, shard: ShardId) -> Option<&Record> {
        self.records.get(&shard)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values()
    }

    /// The records that are not tombstones: some member still belongs to the shard.
    pub fn live_records(&self) -> impl Iterator<Item = &Record> {
        self.records().filter(|record| self.by_shard.contains_key(&record.shard))
    }

    pub fn highest_epoch(&self) -> u64 {
        let of_export = |record: &Record| record.export.as_ref().map_or(0, |export| export.epoch);
        self.records().map(|record| record.epoch.max(of_export(record))).max().unwrap_or(0)
    }

    /// The claims of live shards, those that a move has just given them included.
    fn claims(&self) -> impl Iterator<Item = (Claim, ShardId)> {
        let own = self.live_records().flat_map(|record| record.claims.iter().map(|&claim| (claim, record.shard)));
        let is_live = |shard| self.by_shard.contains_key(&shard) && self.records.contains_key(&shard);
        let exports = self.records().filter_map(|record| record.export.as_ref());
        let given = exports.filter(move |export| is_live(export.target) && export.stands_for_claim(self));
        own.chain(given.flat_map(|export| {
            let claim = |range: &SlotRange| Claim { first: range.first, last: range.last, epoch: export.epoch };
            export.slots.iter().map(move |range| (claim(range), export.target))
        }))
    }

    /// A slot's owner is the shard with the highest (epoch, id) that claims it.
    pub fn owners(&self) -> Owners {
        let (mut claims, mut owners): (Vec<_>, _) = (self.claims().collect(), Owners::default());
        claims.sort_unstable_by_key(|&(claim, shard)| (claim.epoch, shard));
        claims.into_iter().for_each(|(claim, shard)| owners.set(claim.range(), Some(shard)));
        owners
    }

    /// Goes up whenever a member changes.
    pub fn member_changes(&self) -> u64 {
        self.member_changes
    }

    /// Goes up whenever anything changes.
    pub fn changes(&self) -> u64 {
        self.member_changes + self.record_changes
    }

    pub fn merge_member(&mut self, new: &Member) {
        let old = self.members.get(&new.id);
        if old.is_some_and(|old| !supersedes(new, old)) || !new.profile.is_valid() {
            return;
        }
        self.buckets[bucket(new.id.high)] ^= old.map_or(0, digest) ^ digest(new);
        self.member_count += usize::from(!new.forgotten);
        self.member_count -= usize::from(old.is_some_and(|old| !old.forgotten));
        if let Some(old) = self.members.insert(new.id, new.clone())
            && let Some(mates) = self.by_shard.get_mut(&old.shard)
            && mates.remove(&old.id)
            && mates.is_empty()
        {
            self.by_shard.remove(&old.shard);
        }
        if !new.forgotten {
            self.by_shard.entry(new.shard).or_default().insert(new.id);
        }
        self.news.0.insert(new.id);
        self.member_changes += 1;
    }

    pub fn merge_record(&mut self, new: &Record) {
        let old = self.records.get(&new.shard);
        if old.is_some_and(|old| new.stamp <= old.stamp) || !new.is_valid() {
            return;
        }
        self.buckets[bucket(new.shard.high)] ^= old.map_or(0, digest) ^ digest(new);
        self.records.insert(new.shard, new.clone());
        self.news.1.insert(new.shard);
        self.record_changes += 1;
    }

    /// Empties the directory, which counts as a change.
    pub fn clear(&mut self) {
        *self = Self { member_changes: self.member_changes + 1, record_changes: self.record_changes, ..Self::new() };
    }

    pub fn digest(&self) -> u64 {
        self.buckets.iter().fold(0, |all, bucket| all ^ bucket)
    }

    pub fn bucket_digests(&self) -> Vec<u64> {
        self.buckets.to_vec()
    }

    /// A bit for each bucket that differs from a peer's.
    pub fn differing(&self, theirs: &[u64]) -> u64 {
        let pairs = self.buckets.iter().zip(theirs).enumerate();
        pairs.fold(0, |mask, (index, (mine, theirs))| mask | u64::from(mine != theirs) << index)
    }

    /// The entries of the buckets in `mask`, as at least one update.
    pub fn contents(&self, mask: u64) -> Vec<Update> {
        let chosen = |high| mask >> bucket(high) & 1 == 1;
        updates(
            self.entries().filter(|member| chosen(member.id.high)),
            self.records().filter(|record| chosen(record.shard.high)),
        )
    }

    pub fn has_news(&self) -> bool {
        !self.news.0.is_empty() || !self.news.1.is_empty()
    }

    /// The entries that changed since the last call.
    pub fn take_news(&mut self) -> Vec<Update> {
        let (members, records) = mem::take(&mut self.news);
        updates(members.iter().map(|id| &self.members[id]), records.iter().map(|id| &self.records[id]))
    }
}

/// Equal precedence is possible after a crash lost a version; the digest then picks the same winner everywhere.
fn supersedes(new: &Member, old: &Member) -> bool {
    match new.precedence().cmp(&old.precedence()) {
        Ordering::Equal => new != old && digest(new) > digest(old),
        order => order.is_gt(),
    }
}

fn digest(entry: &impl prost::Message) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&entry.encode_to_vec())
}

/// The bit of the bucket that holds a shard's record.
pub fn mask_of(shard: ShardId) -> u64 {
    1 << bucket(shard.high)
}

fn bucket(id_bits: u64) -> usize {
    id_bits as usize % BUCKETS
}

fn updates<'a>(
    mut members: impl Iterator<Item = &'a Member>,
    mut records: impl Iterator<Item = &'a Record>,
) -> Vec<Update> {
    let mut updates = Vec::new();
    loop {
        let members: Vec<_> = members.by_ref().take(ENTRIES_PER_UPDATE).cloned().collect();
        let records: Vec<_> = records.by_ref().take(ENTRIES_PER_UPDATE).cloned().collect();
        let last = members.len().max(records.len()) < ENTRIES_PER_UPDATE;
        updates.push(Update { members, records, ..Update::default() });
        if last {
            return updates;
        }
    }
}

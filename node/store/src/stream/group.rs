//! A consumer group: how far it has read, and which entries each consumer has yet to acknowledge.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::{Log, StreamId};
use crate::UnixMillis;

const LIVE: &str = "a consumer's number is used only while it exists";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConsumerId(u32);

#[derive(Clone, Debug)]
pub struct Consumer {
    name: Box<[u8]>,
    /// When it last tried to read or claim.
    pub seen: UnixMillis,
    /// When it last got an entry.
    pub active: Option<UnixMillis>,
    pending: BTreeSet<StreamId>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending(&self) -> &BTreeSet<StreamId> {
        &self.pending
    }
}

/// An entry that was delivered and is not acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    /// Zero for a released entry.
    pub delivered: UnixMillis,
    pub deliveries: u64,
    /// Orders the entries that were delivered in one millisecond, and the released ones.
    turn: u32,
    owner: u32,
}

impl Pending {
    const NOBODY: u32 = u32::MAX;

    /// `None` for an entry that XNACK has released, which anyone may claim at once.
    pub fn owner(&self) -> Option<ConsumerId> {
        (self.owner != Self::NOBODY).then_some(ConsumerId(self.owner))
    }

    pub fn is_idle_for(&self, millis: i64, now: UnixMillis) -> bool {
        self.owner().is_none() || millis <= 0 || now.saturating_sub(self.delivered) >= millis
    }

    /// The count after one more delivery. The greatest, which marks an entry as fatal, stays.
    pub fn next_delivery(&self) -> u64 {
        self.deliveries.saturating_add(1).min(i64::MAX as u64)
    }

    fn place_in_line(&self, id: StreamId) -> (UnixMillis, u32, StreamId) {
        (self.owner().map_or(UnixMillis::MIN, |_| self.delivered), self.turn, id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many entries were ever added up to that one, if it is known.
    pub entries_read: Option<u64>,
    pending: BTreeMap<StreamId, Pending>,
    /// The pending entries from the longest idle on. Only a group that is read with CLAIM keeps it.
    line: Option<BTreeSet<(UnixMillis, u32, StreamId)>>,
    last_turn: u32,
    released: usize,
    numbers: BTreeMap<Box<[u8]>, ConsumerId>,
    consumers: Vec<Option<Consumer>>,
    vacant: Vec<ConsumerId>,
}

impl Group {
    pub fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Self {
        Self { last_delivered, entries_read, ..Self::default() }
    }

    /// About how many bytes it owns.
    pub fn footprint(&self) -> usize {
        // Trees that grow at one end are half full.
        let in_line = self.line.as_ref().map_or(0, |_| size_of::<(UnixMillis, u32, StreamId)>());
        let each_pending = 2 * (size_of::<(StreamId, Pending)>() + size_of::<StreamId>() + in_line);
        size_of::<Self>() + self.pending.len() * each_pending + self.consumers.len() * 2 * size_of::<Consumer>()
    }

    pub(super) fn awaits(&self, id: StreamId) -> bool {
        id > self.last_delivered || self.pending.contains_key(&id)
    }

    /// Notes that the next entry of the log has been read.
    pub fn advance(&mut self, id: StreamId, log: &Log, first_id: StreamId) {
        let can_count = self.last_delivered >= first_id && !log.has_gaps_from(self.last_delivered);
        self.entries_read = match self.entries_read {
            Some(read) if can_count => Some(read.saturating_add(1)),
            _ => log.added_through(id),
        };
        self.last_delivered = id;
    }

    /// How many entries it has yet to read, where that can be known.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        if log.is_empty() || self.last_delivered.max(log.max_deleted) < log.first_id() {
            return Some(log.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !log.has_gaps_from(self.last_delivered));
        counted.or_else(|| log.added_through(self.last_delivered)).map(|read| log.added.wrapping_sub(read) as i64)
    }

    pub fn find_consumer(&self, name: &[u8]) -> Option<ConsumerId> {
        self.numbers.get(name).copied()
    }

    pub fn consumer(&self, id: ConsumerId) -> &Consumer {
        self.consumers[id.0 as usize].as_ref().expect(LIVE)
    }

    pub fn consumer_mut(&mut self, id: ConsumerId) -> &mut Consumer {
        self.consumers[id.0 as usize].as_mut().expect(LIVE)
    }

    /// In order of name.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> + Clone {
        self.numbers.values().map(|&id| self.consumer(id))
    }

    /// The name is not taken.
    pub fn add_consumer(&mut self, name: &[u8], now: UnixMillis) -> ConsumerId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.consumers.push(None);
            ConsumerId(self.consumers.len() as u32 - 1)
        });
        let consumer = Consumer { name: name.into(), seen: now, active: None, pending: BTreeSet::new() };
        self.consumers[id.0 as usize] = Some(consumer);
        self.numbers.insert(name.into(), id);
        id
    }

    /// Returns how many entries were pending for it, and no longer are.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let id = self.numbers.remove(name)?;
        let pending = std::mem::take(&mut self.consumer_mut(id).pending);
        pending.iter().for_each(|&entry| _ = self.acknowledge(entry));
        self.consumers[id.0 as usize] = None;
        self.vacant.push(id);
        Some(pending.len())
    }

    pub fn pending(&self) -> &BTreeMap<StreamId, Pending> {
        &self.pending
    }

    /// The pending entries within `ids`, of one consumer or of all.
    pub fn pending_within(
        &self,
        ids: RangeInclusive<StreamId>,
        owner: Option<ConsumerId>,
    ) -> impl Iterator<Item = (StreamId, Pending)> {
        let (start, end) = ids.into_inner();
        let of_one = owner.into_iter().flat_map(move |owner| self.consumer(owner).pending.range(start..));
        let of_all = owner.is_none().then(|| self.pending.range(start..)).into_iter().flatten();
        let entries = of_one.map(|id| (id, &self.pending[id])).chain(of_all);
        entries.map(|(&id, &pending)| (id, pending)).take_while(move |&(id, _)| id <= end)
    }

    pub fn released_count(&self) -> usize {
        self.released
    }

    /// In the order in which they were released.
    pub fn released(&self) -> Vec<StreamId> {
        let released = self.pending.iter().filter(|(_, pending)| pending.owner().is_none()).take(self.released);
        let mut places: Vec<_> = released.map(|(&id, pending)| pending.place_in_line(id)).collect();
        places.sort_unstable();
        places.into_iter().map(|(.., id)| id).collect()
    }

    /// The pending entries: the released ones, and then the others from the longest idle on.
    pub fn by_idleness(&mut self) -> impl Iterator<Item = (StreamId, Pending)> {
        let Self { line, pending, .. } = self;
        let line = line.get_or_insert_with(|| pending.iter().map(|(&id, it)| it.place_in_line(id)).collect());
        line.iter().map(|(.., id)| (*id, pending[id]))
    }

    /// Makes an entry pending for `owner`, or released, whatever it was before.
    pub fn assign(&mut self, id: StreamId, owner: Option<ConsumerId>, delivered: UnixMillis, deliveries: u64) {
        self.last_turn = self.last_turn.wrapping_add(1);
        let new =
            Pending { delivered, deliveries, turn: self.last_turn, owner: owner.map_or(Pending::NOBODY, |it| it.0) };
        if let Some(old) = self.pending.insert(id, new) {
            self.unlink(id, old);
        }
        if let Some(line) = &mut self.line {
            line.insert(new.place_in_line(id));
        }
        match owner {
            Some(owner) => _ = self.consumer_mut(owner).pending.insert(id),
            None => self.released += 1,
        }
    }

    /// Says whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).map(|old| self.unlink(id, old)).is_some()
    }

    fn unlink(&mut self, id: StreamId, old: Pending) {
        if let Some(line) = &mut self.line {
            line.remove(&old.place_in_line(id));
        }
        match old.owner() {
            Some(owner) => _ = self.consumer_mut(owner).pending.remove(&id),
            None => self.released -= 1,
        }
    }
}

//! A model of the data of two slots that keep moving, with clients that follow them.

use std::collections::{BTreeMap, VecDeque};

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::checker::Entry;
use super::world::World;
use crate::admin::Request;
use crate::context::Millis;
use crate::duty::{Role, Step, Task};
use crate::wire::{MoveId, ShardId};

const WATCHED: [u16; 2] = [0, 16_383];
/// A source gives up on a target that does not confirm in this time.
const PATIENCE: Millis = 700;

/// What an entry of a log does to the watched slots.
enum Change {
    Write(u16),
    Load(Vec<(u16, Vec<Entry>)>),
    Clear(Vec<u16>),
}

#[derive(Clone, Debug)]
pub enum Parcel {
    Keys { id: MoveId, key: u64, slots: Vec<(u16, Vec<Entry>)> },
    Confirmed(MoveId),
}

#[derive(Default)]
pub struct Moves {
    changes: BTreeMap<Entry, Change>,
    /// Writes were lost in a way that no promise covers.
    pub is_excused: bool,
    pub completed: u64,
}

/// One host's part.
#[derive(Default)]
pub struct Carrier {
    reign: Option<u64>,
    /// The watched slots that its data's thread believes to be the shard's.
    owned: Vec<u16>,
    tasks: Vec<(Task, State)>,
    /// Replies: the end of the log that each saw, its slot, and how many writes it had to see.
    held: VecDeque<(usize, u16, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Fresh,
    Paused(Millis),
    /// It has logged the keys up to this offset, and tells that host once they are safe.
    Loaded(usize, usize),
    Swept(usize),
    Spent,
    Done,
    Failed,
}

fn watched_in(task: &Task) -> Vec<u16> {
    WATCHED.into_iter().filter(|slot| task.slots.iter().any(|range| range.contains(slot))).collect()
}

/// The checker keeps a history for each shard, and so for each watched slot under a name like a shard's.
fn history_of(slot: u16) -> ShardId {
    ShardId { high: 1, middle: 0, low: slot.into() }
}

impl Moves {
    fn contents(&self, log: &[Entry], slot: u16) -> Vec<Entry> {
        let mut writes = Vec::new();
        for entry in log {
            match self.changes.get(entry) {
                Some(Change::Write(written)) if *written == slot => writes.push(*entry),
                Some(Change::Load(slots)) => writes.extend(slots.iter().filter(|it| it.0 == slot).flat_map(|it| &it.1)),
                Some(Change::Clear(slots)) if slots.contains(&slot) => writes.clear(),
                _ => {}
            }
        }
        writes
    }
}

impl World {
    pub fn request_move(&mut self, host: usize) {
        // Slots without keys go by the votes of a key-by-key move meanwhile.
        if self.rng.random_bool(0.3) {
            let (id, slot) = (MoveId::random(&mut self.rng), *[1, 16_382].choose(&mut self.rng).unwrap());
            self.request(host, Request::TakeSlots(id, vec![slot]));
        }
        let slots = WATCHED.into_iter().filter(|_| self.rng.random_bool(0.6)).collect();
        let id = MoveId::random(&mut self.rng);
        self.request(host, Request::Import(id, slots));
    }

    /// The data's thread takes in the latest topology, and its duty.
    pub(super) fn brief_carrier(&mut self, index: usize) {
        let cx = self.gossip(index).context();
        let owned =
            WATCHED.into_iter().filter(|&slot| cx.directory.owners().get(slot) == Some(cx.myself().shard)).collect();
        let host = &mut self.hosts[index];
        let (reign, tasks) = match &host.data.duty.role {
            Role::Lead { reign, tasks, .. } => (Some(*reign), &tasks[..]),
            _ => (None, &[][..]),
        };
        if host.carrier.reign != reign {
            host.carrier = Carrier { reign, ..Carrier::default() };
        }
        let carrier = &mut host.carrier;
        carrier.owned = owned;
        let state = |task| carrier.tasks.iter().find(|(old, _)| old == task).map_or(State::Fresh, |&(_, state)| state);
        carrier.tasks = tasks.iter().map(|task| (task.clone(), state(task))).collect();
        for at in 0..self.hosts[index].carrier.tasks.len() {
            let (task, state) = self.hosts[index].carrier.tasks[at].clone();
            if state == State::Fresh && matches!(task.step, Step::Receive { .. } | Step::Discard) {
                let end = self.log_change(index, Change::Clear(watched_in(&task)));
                self.hosts[index].carrier.tasks[at].1 = State::Swept(end);
            }
        }
    }

    /// Serves a client, and lets the tasks take a step.
    pub(super) fn tick_carrier(&mut self, index: usize) {
        for slot in self.served_slots(index) {
            let required = self.checker.acknowledged(history_of(slot));
            let end = match self.clients_active && self.rng.random_bool(0.6) {
                true => self.log_change(index, Change::Write(slot)),
                false => self.hosts[index].data.log.len(),
            };
            self.hosts[index].carrier.held.push_back((end, slot, required));
        }
        for at in 0..self.hosts[index].carrier.tasks.len() {
            let (task, state) = self.hosts[index].carrier.tasks[at].clone();
            self.hosts[index].carrier.tasks[at].1 = match (task.step, state) {
                (Step::Send { to, key }, State::Fresh) if self.rng.random_bool(0.3) => {
                    let copy = |slot| (slot, self.moves.contents(&self.hosts[index].data.log, slot));
                    let slots = watched_in(&task).into_iter().map(copy).collect();
                    self.send_parcel(index, self.host_of[&to], Parcel::Keys { id: task.id, key, slots });
                    State::Paused(self.now)
                }
                (Step::Pause, _) => State::Done,
                (_, State::Paused(since)) if self.now > since + PATIENCE => State::Failed,
                // As CLUSTER MIGRATION CANCEL does, at any moment.
                (Step::Receive { .. } | Step::Await, _) if self.rng.random_ratio(1, 60) => State::Failed,
                _ => state,
            };
        }
    }

    pub(super) fn receive_parcel(&mut self, index: usize, from: usize, parcel: Parcel) {
        for at in 0..self.hosts[index].carrier.tasks.len() {
            let (task, state) = self.hosts[index].carrier.tasks[at].clone();
            self.hosts[index].carrier.tasks[at].1 = match (parcel.clone(), state) {
                (Parcel::Keys { id, key, slots }, State::Swept(_))
                    if id == task.id && task.step == Step::Receive { key } =>
                {
                    State::Loaded(self.log_change(index, Change::Load(slots)), from)
                }
                (Parcel::Confirmed(id), State::Paused(_)) if id == task.id => {
                    self.moves.completed += 1;
                    State::Done
                }
                _ => state,
            };
        }
    }

    /// Acts on how much of the log was last found safe, and returns the tasks that are done or have failed.
    pub(super) fn settle_carrier(&mut self, index: usize) -> Vec<(MoveId, Result<(), String>)> {
        let safe = self.hosts[index].data.released;
        while let Some((end, slot, required)) = self.hosts[index].carrier.held.pop_front_if(|held| Some(held.0) <= safe)
        {
            if !self.moves.is_excused {
                let seen = self.moves.contents(&self.hosts[index].data.log[..end], slot);
                self.checker.reply(history_of(slot), &seen, required);
            }
        }
        let mut outcomes = Vec::new();
        for at in 0..self.hosts[index].carrier.tasks.len() {
            let (task, state) = self.hosts[index].carrier.tasks[at].clone();
            match state {
                State::Loaded(end, source) if Some(end) <= safe => {
                    self.hosts[index].carrier.tasks[at].1 = State::Spent;
                    self.send_parcel(index, source, Parcel::Confirmed(task.id));
                }
                State::Swept(end) if task.step == Step::Discard && Some(end) <= safe => {
                    outcomes.push((task.id, Ok(())))
                }
                State::Done => outcomes.push((task.id, Ok(()))),
                State::Failed => outcomes.push((task.id, Err("it failed".into()))),
                _ => {}
            }
        }
        outcomes
    }

    /// Whether each watched slot is served by one node, which has every acknowledged write, and no other primary has
    /// any of its keys.
    pub fn has_tidy_slots(&self) -> bool {
        let primaries: Vec<_> = (0..self.hosts.len()).filter(|&host| self.is_serving(host)).collect();
        self.moves.is_excused
            || WATCHED.into_iter().all(|slot| {
                let (owners, others): (Vec<usize>, Vec<usize>) =
                    primaries.iter().partition(|&&host| self.served_slots(host).contains(&slot));
                let count = |host: usize| self.moves.contents(&self.hosts[host].data.log, slot).len();
                matches!(owners[..], [owner] if count(owner) >= self.checker.acknowledged(history_of(slot)))
                    && others.into_iter().all(|host| count(host) == 0)
            })
    }

    fn served_slots(&self, index: usize) -> Vec<u16> {
        let carrier = &self.hosts[index].carrier;
        let paused = carrier.tasks.iter().filter(|(_, state)| matches!(state, State::Paused(_) | State::Done));
        let paused: Vec<_> = paused.flat_map(|(task, _)| watched_in(task)).collect();
        carrier.owned.iter().copied().filter(|slot| self.is_serving(index) && !paused.contains(slot)).collect()
    }

    /// Returns the new end of the log.
    fn log_change(&mut self, index: usize, change: Change) -> usize {
        let (entry, shard) = (self.next_serial(), self.hosts[index].shard);
        self.moves.changes.insert(entry, change);
        // Without a lease, the shard's other writes need not be here yet or any more.
        let required = if self.is_serving(index) { self.checker.acknowledged(shard) } else { 0 };
        let data = &mut self.hosts[index].data;
        // Clients are stopped before an operator's takeover, after which the shard's history is no longer promised.
        if self.clients_active {
            data.execute(Some(entry), required)
        } else {
            data.log.push(entry)
        }
        data.log.len()
    }
}

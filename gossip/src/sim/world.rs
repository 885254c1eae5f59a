//! Hosts, clocks, disks and the network between them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::{env, fmt};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::checker::Checker;
use super::data::{Data, Packet};
use super::moves::{Carrier, Moves, Parcel};
use crate::admin::{Refusal, Request};
use crate::context::{BusAddress, Config, Effect, Millis, Rule, TICK};
use crate::duty::{Duty, Recovery, Report, Role};
use crate::node::{Gossip, Input};
use crate::wire::{Message, NodeId, Profile, Record, Shape, ShardId, State};

#[derive(Clone)]
pub struct Setup {
    pub node_timeout: Millis,
    pub asynchronous: bool,
    pub broken_rule: Option<Rule>,
    /// Breaks rule 5, which acts through what a node is told when it starts.
    pub trusts_every_log: bool,
    /// Without restarts, nothing needs the states that are saved.
    pub restarts: bool,
    /// Slots move between the shards.
    pub reshards: bool,
    /// The nodes form this by themselves, with the first `seeds` hosts as their seeds.
    pub shape: Option<Shape>,
    pub seeds: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            node_timeout: 2000,
            asynchronous: false,
            broken_rule: None,
            trusts_every_log: false,
            restarts: true,
            reshards: false,
            shape: None,
            seeds: 0,
        }
    }
}

/// How badly the network and the disks behave.
#[derive(Clone, Copy, Default)]
pub struct Weather {
    pub loss: f64,
    /// The chance that a message, a save or a word between threads takes up to `LONG_DELAY`.
    pub lateness: f64,
}

const LONG_DELAY: Millis = 500;

#[derive(Default)]
pub struct Host {
    pub gossip: Option<Gossip>,
    pub data: Data,
    pub carrier: Carrier,
    pub disk: Option<State>,
    /// What its last crash did to its log.
    pub recovery: Recovery,
    /// The machine is off, so its ports do not even refuse.
    pub silent: bool,
    pub frozen_until: Millis,
    /// A slow command holds up the data's thread.
    pub busy_until: Millis,
    pub bytes_sent: u64,
    /// The shard that the data's duty belongs to.
    pub shard: ShardId,
    /// Counts starts, so that one run's events do not reach the next.
    run: u64,
    /// Thousandths of true time.
    clock_rate: u64,
    clock_base: Millis,
    duties: VecDeque<(Duty, ShardId)>,
    reports: VecDeque<Report>,
}

enum Event {
    Tick,
    Bus { from: usize, sender: NodeId, addressee: Option<NodeId>, message: Rc<Message> },
    Refused(NodeId),
    LinkLost(NodeId),
    Saved(Option<Box<State>>),
    Report,
    Duty,
    Topology,
    DataTick,
    Parcel(usize, Parcel),
    Replication(usize, u64, Packet),
}

pub struct World {
    pub now: Millis,
    pub rng: ChaCha8Rng,
    pub setup: Setup,
    pub hosts: Vec<Host>,
    pub host_of: BTreeMap<NodeId, usize>,
    pub weather: Weather,
    /// Directed pairs of hosts between which nothing passes.
    pub cuts: BTreeSet<(usize, usize)>,
    /// Hosts that get no replication traffic, though the bus reaches them.
    pub starved: BTreeSet<usize>,
    pub clients_active: bool,
    pub checker: Checker,
    pub moves: Moves,
    pub answers: BTreeMap<u64, Result<(), Refusal>>,
    /// Shards whose only copy need not be on disk: they have been without a replica, lost a disk or been taken over.
    pub unflushed_shards: BTreeSet<ShardId>,
    /// The host that last learned a record before any other.
    pub last_to_choose: Option<usize>,
    /// When set, collects every message with its sender.
    pub overheard: Option<Vec<(NodeId, Rc<Message>)>>,
    queue: BTreeMap<(Millis, u64), (usize, u64, Event)>,
    serial: u64,
    tracing: bool,
}

impl World {
    pub fn new(seed: u64, setup: Setup) -> Self {
        Self {
            now: 0,
            rng: ChaCha8Rng::seed_from_u64(seed),
            setup,
            hosts: Vec::new(),
            host_of: BTreeMap::new(),
            weather: Weather::default(),
            cuts: BTreeSet::new(),
            starved: BTreeSet::new(),
            clients_active: false,
            checker: Checker::default(),
            moves: Moves::default(),
            answers: BTreeMap::new(),
            unflushed_shards: BTreeSet::new(),
            last_to_choose: None,
            overheard: None,
            queue: BTreeMap::new(),
            serial: 0,
            tracing: env::var_os("SIM_TRACE").is_some(),
        }
    }

    pub fn trace(&self, host: usize, what: fmt::Arguments) {
        if self.tracing {
            let Host { gossip, data, .. } = &self.hosts[host];
            println!(
                "{:6} host {host} {:?} log {}/{}: {what}",
                self.now,
                gossip.as_ref().map(Gossip::id),
                data.flushed,
                data.log.len()
            );
        }
    }

    pub fn add_host(&mut self) -> usize {
        self.hosts.push(Host::default());
        self.start(self.hosts.len() - 1);
        self.hosts.len() - 1
    }

    pub fn gossip(&mut self, host: usize) -> &mut Gossip {
        self.hosts[host].gossip.as_mut().expect("the host is running")
    }

    pub fn record(&mut self, host: usize) -> &Record {
        self.gossip(host).context().my_record()
    }

    pub fn start(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        (host.clock_rate, host.clock_base) = (self.rng.random_range(970..=1030), self.rng.random_range(1..1 << 20));
        host.silent = false;
        let config = Config {
            profile: Profile {
                ip: format!("host{index}"),
                bus_port: index as u32,
                priority: 100,
                ..Profile::default()
            },
            node_timeout: self.setup.node_timeout,
            asynchronous: self.setup.asynchronous,
            seeds: (0..self.setup.seeds).map(|it| BusAddress { host: format!("host{it}"), port: it as u16 }).collect(),
            shape: self.setup.shape,
        };
        let (now, seed) = (host.clock(self.now), self.rng.random());
        let recovery = if self.setup.trusts_every_log { Recovery::Whole } else { host.recovery };
        let mut gossip = match host.disk.clone() {
            Some(state) => Gossip::restore(now, config, seed, state, recovery).unwrap(),
            None => Gossip::fresh(now, config, seed),
        };
        gossip.context().broken_rule = self.setup.broken_rule;
        self.host_of.insert(gossip.id(), index);
        (host.disk, host.recovery) = (Some(gossip.state()), Recovery::Whole);
        host.gossip = Some(gossip);
        self.step(index, Input::Tick);
        for event in [Event::Tick, Event::DataTick] {
            let delay = self.rng.random_range(0..TICK);
            self.schedule(index, delay, event);
        }
    }

    /// Ends the process. Unless the machine went `silent`, its peers see their connections reset.
    pub fn kill(&mut self, index: usize, silent: bool) {
        let host = &mut self.hosts[index];
        let Some(gossip) = host.gossip.take() else { return };
        host.data.crash();
        host.carrier = Carrier::default();
        host.duties.clear();
        host.reports.clear();
        (host.run, host.silent, host.frozen_until, host.busy_until) = (host.run + 1, silent, 0, 0);
        if silent {
            return host.data.outbox.clear();
        }
        self.send_replication(index);
        for peer in 0..self.hosts.len() {
            self.transmit(index, peer, Event::LinkLost(gossip.id()));
        }
    }

    /// The process ends, and its log is gone when it starts again.
    pub fn lose_log(&mut self, index: usize) {
        let id = self.gossip(index).id();
        self.kill(index, false);
        let host = &mut self.hosts[index];
        (host.data.log, host.data.flushed, host.recovery) = (Vec::new(), 0, Recovery::LogLost);
        self.checker.lose_log(host.shard, id);
    }

    pub fn request(&mut self, host: usize, request: Request) -> u64 {
        let token = self.next_serial();
        self.step(host, Input::Request(token, request));
        token
    }

    /// Whether the host would run a client's command now.
    pub fn is_serving(&self, index: usize) -> bool {
        matches!(self.hosts[index].data.duty.role, Role::Lead { paused: false, .. }) && self.has_lease(index)
    }

    fn has_lease(&self, index: usize) -> bool {
        let host = &self.hosts[index];
        host.gossip.as_ref().is_some_and(|gossip| host.clock(self.now) < gossip.lease())
    }

    pub fn run_for(&mut self, duration: Millis) {
        let end = self.now + duration;
        while let Some(entry) = self.queue.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((time, _), (host, run, event)) = entry.remove_entry();
            self.now = time;
            if run == self.hosts[host].run {
                self.deliver(host, event);
            }
        }
        self.now = end;
    }

    /// Runs until the condition holds, for at most `patience`. Returns whether it does.
    pub fn run_until(&mut self, patience: Millis, every: Millis, mut condition: impl FnMut(&mut Self) -> bool) -> bool {
        let deadline = self.now + patience;
        while !condition(self) {
            if self.now >= deadline {
                return false;
            }
            self.run_for(every);
        }
        true
    }

    fn deliver(&mut self, index: usize, event: Event) {
        let host = &mut self.hosts[index];
        let for_data = matches!(
            event,
            Event::Duty | Event::Topology | Event::DataTick | Event::Replication(..) | Event::Parcel(..)
        );
        let resumes = host.frozen_until.max(if for_data { host.busy_until } else { 0 });
        if resumes > self.now {
            return self.schedule(index, resumes - self.now, event);
        }
        let (me, clock) = (host.gossip.as_ref().map(Gossip::id), host.clock(self.now));
        match event {
            Event::Bus { from, addressee: Some(addressee), .. } if me != Some(addressee) && !host.silent => {
                self.transmit(index, from, Event::Refused(addressee));
            }
            Event::Replication(.., Packet::Reset) if me.is_none() => {}
            Event::Replication(from, session, _) if me.is_none() && !host.silent => {
                self.transmit(index, from, Event::Replication(index, session, Packet::Reset));
            }
            _ if me.is_none() => {}
            Event::Tick => {
                self.step(index, Input::Tick);
                self.schedule(index, TICK, Event::Tick);
            }
            Event::Bus { sender, message, .. } => {
                self.step(index, Input::Message(sender, &message));
                self.overheard.iter_mut().for_each(|all| all.push((sender, message.clone())));
            }
            Event::Refused(node) => self.step(index, Input::Refused(node)),
            Event::LinkLost(node) => self.step(index, Input::LinkLost(node)),
            Event::Saved(state) => {
                host.disk = state.map(|state| *state);
                self.step(index, Input::Saved);
            }
            Event::Report => {
                let report = host.reports.pop_front().unwrap();
                self.step(index, Input::Report(report));
            }
            Event::Duty => {
                let (duty, shard) = host.duties.pop_front().unwrap();
                if self.clients_active
                    && matches!(&duty.role, Role::Lead { fsync: false, awaited, .. } if awaited.is_empty())
                {
                    self.unflushed_shards.insert(shard);
                }
                host.shard = shard;
                host.data.adopt(duty);
                self.trace(index, format_args!("{:?}", self.hosts[index].data.duty));
                let pledge = self.gossip(index).pledge();
                self.trace(index, format_args!("{pledge:?}"));
                if self.setup.reshards {
                    self.brief_carrier(index);
                }
                self.end_turn(index);
            }
            Event::Topology => self.brief_carrier(index),
            Event::Parcel(from, parcel) => {
                self.receive_parcel(index, from, parcel);
                self.end_turn(index);
            }
            Event::DataTick => {
                self.data_tick(index, clock);
                self.schedule(index, TICK, Event::DataTick);
            }
            Event::Replication(from, session, packet) => {
                host.data.receive(clock, from, session, packet);
                self.end_turn(index);
            }
        }
    }

    fn data_tick(&mut self, index: usize, clock: Millis) {
        let (serial, shard) = (self.next_serial(), self.hosts[index].shard);
        if self.clients_active && self.is_serving(index) && !self.checker.latest(shard).claims.is_empty() {
            let rival = |other: usize| other != index && self.hosts[other].shard == shard && self.is_serving(other);
            if !self.setup.asynchronous && (0..self.hosts.len()).any(rival) {
                self.checker.fail(format!("shard {shard:?} has two writers"));
            }
            let me = self.gossip(index).id();
            self.checker.serve(shard, me);
            let write = self.rng.random_bool(0.6).then_some(serial);
            self.hosts[index].data.execute(write, self.checker.acknowledged(shard));
        }
        self.tick_carrier(index);
        let data = &mut self.hosts[index].data;
        if self.rng.random_ratio(1, 25) {
            data.flush();
        }
        let primary =
            if let Role::Follow { primary, .. } = data.duty.role { Some(self.host_of[&primary]) } else { None };
        data.tick(clock, primary, serial);
        self.end_turn(index);
    }

    fn end_turn(&mut self, index: usize) {
        let leased = self.has_lease(index);
        self.hosts[index].data.task_outcomes = self.settle_carrier(index);
        let host = &mut self.hosts[index];
        let (shard, clock) = (host.shard, host.clock(self.now));
        let report = host.data.end_turn(clock, leased, |seen, required| {
            let is_replaced = self.host_of[&self.checker.latest(shard).primary] != index;
            let seen = if is_replaced { self.checker.without_written_off(seen) } else { seen };
            // A cache promises nothing of what its replies show.
            self.checker.reply(shard, if self.setup.asynchronous { &[] } else { seen }, required);
        });
        if let Some(report) = report {
            host.reports.push_back(report);
            let delay = self.delay(0);
            self.schedule(index, delay, Event::Report);
        }
        self.send_replication(index);
    }

    pub(super) fn send_parcel(&mut self, from: usize, to: usize, parcel: Parcel) {
        self.transmit(from, to, Event::Parcel(from, parcel));
    }

    fn send_replication(&mut self, from: usize) {
        for (to, session, packet) in std::mem::take(&mut self.hosts[from].data.outbox) {
            if !self.starved.contains(&to) {
                self.transmit(from, to, Event::Replication(from, session, packet));
            }
        }
    }

    pub fn step(&mut self, index: usize, input: Input) {
        let host = &mut self.hosts[index];
        let clock = host.clock(self.now);
        let Some(gossip) = &mut host.gossip else { return };
        let (mut effects, before) = (Vec::new(), gossip.context().my_record().stamp);
        let started = gossip.context().my_record().shard != host.shard;
        gossip.handle(clock, input, &mut effects);
        let has_new_view = self.setup.reshards && gossip.take_view_change();
        if self.clients_active && gossip.context().mates().next().is_none() {
            self.unflushed_shards.insert(gossip.context().myself().shard);
        }
        let (sender, record) = (gossip.id(), gossip.context().my_record());
        let shard = record.shard;
        if (started || record.stamp != before) && self.checker.observe(record) {
            self.last_to_choose = Some(index);
            self.check_only_copy(shard);
            self.trace(index, format_args!("{:?}", self.checker.latest(shard)));
        }
        if has_new_view {
            let delay = self.delay(0);
            self.schedule(index, delay, Event::Topology);
        }
        for effect in effects {
            match effect {
                Effect::Send(peers, message) => {
                    self.hosts[index].bytes_sent += (message.encoded_len() * peers.len()) as u64;
                    if let Message::Accept(accept) = &message {
                        self.checker.propose(&accept.proposal.record);
                    }
                    let message = Rc::new(message);
                    for peer in peers {
                        let Some(&to) = self.host_of.get(&peer) else { continue };
                        let message = message.clone();
                        self.transmit(index, to, Event::Bus { from: index, sender, addressee: Some(peer), message });
                    }
                }
                Effect::Introduce(address, message) => {
                    let event = Event::Bus { from: index, sender, addressee: None, message: message.into() };
                    self.transmit(index, address.port.into(), event);
                }
                Effect::Disconnect(_) => {}
                Effect::Save => {
                    let state = self.setup.restarts.then(|| self.gossip(index).state().into());
                    let delay = self.delay(2);
                    self.schedule(index, delay, Event::Saved(state));
                }
                Effect::Assign(duty) => {
                    self.hosts[index].duties.push_back((duty, shard));
                    let delay = self.delay(0);
                    self.schedule(index, delay, Event::Duty);
                }
                Effect::Answer(token, outcome) => drop(self.answers.insert(token, outcome)),
            }
        }
    }

    /// A node that becomes the only in-sync copy could lose its power the next moment.
    fn check_only_copy(&mut self, shard: ShardId) {
        if let [only] = self.checker.latest(shard).in_sync[..]
            && !self.unflushed_shards.contains(&shard)
            && self.hosts[self.host_of[&only]].data.flushed < self.checker.acknowledged(shard)
        {
            self.checker.fail(format!("the only in-sync copy of shard {shard:?} is not on disk"));
        }
    }

    fn transmit(&mut self, from: usize, to: usize, event: Event) {
        if !self.cuts.contains(&(from, to)) && !self.rng.random_bool(self.weather.loss) {
            let delay = self.delay(1);
            self.schedule(to, delay, event);
        }
    }

    fn delay(&mut self, least: Millis) -> Millis {
        let spread = if self.rng.random_bool(self.weather.lateness) { LONG_DELAY } else { 2 };
        least + self.rng.random_range(0..spread)
    }

    fn schedule(&mut self, host: usize, delay: Millis, event: Event) {
        let key = (self.now + delay, self.next_serial());
        self.queue.insert(key, (host, self.hosts[host].run, event));
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl Host {
    fn clock(&self, true_time: Millis) -> Millis {
        self.clock_base + true_time * self.clock_rate / 1000
    }
}

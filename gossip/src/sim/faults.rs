//! One seed's run: a storm of faults under load, then calm and recovery.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::world::{Setup, Weather, World};
use crate::admin::{Failover, Request};
use crate::context::Millis;
use crate::duty::Recovery;
use crate::shard::Wait;
use crate::wire::{NodeId, ShardId};

const STORM: Millis = 6000;
const RECOVERY: Millis = 8000;
/// Shards, and replicas of each.
const SHAPES: [(usize, usize); 8] = [(1, 1), (1, 2), (1, 2), (1, 3), (2, 1), (2, 2), (3, 0), (3, 1)];
const FIRST_SHARDED: usize = 4;

/// Returns the promise that was broken, if one was.
pub fn run(seed: u64, setup: &Setup) -> Result<World, String> {
    let mut rng = ChaCha8Rng::seed_from_u64(!seed);
    let &(shards, replicas) = SHAPES[if setup.reshards { FIRST_SHARDED } else { 0 }..].choose(&mut rng).unwrap();
    let setup =
        Setup { node_timeout: rng.random_range(300..900), asynchronous: rng.random_ratio(1, 12), ..setup.clone() };
    let mut storm = Storm {
        world: World::cluster(seed, setup, shards, replicas),
        rng,
        wiped: None,
        joined: false,
        lost_disks: Vec::new(),
    };
    if replicas == 0 {
        storm.world.unflushed_shards = storm.world.hosts.iter().map(|host| host.shard).collect();
    }
    storm.world.clients_active = true;
    storm.world.moves.is_excused = storm.world.setup.asynchronous;
    storm.rage();
    let recovered = storm.recover();
    match storm.world.checker.violation.take() {
        Some(violation) => Err(violation),
        None if recovered => Ok(storm.world),
        None => Err(format!("the cluster did not recover:\n{}", storm.world.describe())),
    }
}

struct Storm {
    world: World,
    rng: ChaCha8Rng,
    /// The host that lost its disk, and who it was.
    wiped: Option<(usize, NodeId)>,
    joined: bool,
    lost_disks: Vec<ShardId>,
}

impl Storm {
    fn rage(&mut self) {
        let end = self.world.now + STORM;
        let pace = *[100, 300, 900].choose(&mut self.rng).unwrap();
        while self.world.now < end && self.world.checker.violation.is_none() {
            if self.world.setup.reshards {
                let serving = self.world.running().into_iter().filter(|&host| self.world.is_serving(host));
                let target = serving.collect::<Vec<_>>().choose(&mut self.rng).copied();
                target.into_iter().for_each(|host| self.world.request_move(host));
                // Without this, the fault would always follow the move's first vote.
                self.world.run_for(self.rng.random_range(0..200));
            }
            // The moment just after a vote is the most delicate, so faults favour it.
            let (pause, eager) = (self.rng.random_range(0..pace), self.rng.random_bool(0.5));
            self.world.last_to_choose = None;
            self.world.run_until(pause, 4, |world| eager && world.last_to_choose.is_some());
            let anyone = self.rng.random_range(0..self.world.hosts.len());
            let host = self.world.last_to_choose.filter(|_| eager).unwrap_or(anyone);
            self.strike(host);
        }
    }

    fn strike(&mut self, host: usize) {
        let Self { world, rng, .. } = self;
        let (size, running) = (world.hosts.len(), world.hosts[host].gossip.is_some());
        let other = rng.random_range(0..size);
        let kind = rng.random_range(0..32);
        world.trace(host, format_args!("fault {kind}, with host {other}"));
        match kind {
            0..6 => self.restart_all(),
            6..9 => {
                world.cuts.clear();
                world.starved.clear();
                world.hosts.iter_mut().for_each(|host| host.data.mend_disk());
            }
            9..11 => {
                let [loss, lateness] = [(); 2].map(|()| *[0.0, 0.0, 0.02, 0.2].choose(rng).unwrap());
                world.weather = Weather { loss, lateness };
            }
            11 => world.cuts.extend((0..size).flat_map(|peer| [(host, peer), (peer, host)])),
            12 => world.cuts.extend((0..size).filter(|_| rng.random()).map(|peer| (host, peer))),
            13 => world.cuts.extend((0..size).filter(|_| rng.random()).map(|peer| (peer, host))),
            14 => world.starved.extend([other]),
            _ if !running => world.start(host),
            15 => world.hosts[host].frozen_until = world.now + rng.random_range(0..1500),
            16 => world.hosts[host].busy_until = world.now + rng.random_range(0..1000),
            17..20 => world.kill(host, false),
            20..23 => self.cut_power(host),
            23 => {
                let shard = world.hosts[host].shard;
                let mates: Vec<_> = (0..size).filter(|&mate| world.hosts[mate].shard == shard).collect();
                mates.into_iter().for_each(|mate| self.cut_power(mate));
            }
            24 => drop(world.request(host, Request::HandOver)),
            25 => drop(world.request(host, Request::Failover(Failover::Planned))),
            26 | 27 => drop(world.request(host, Request::Failover(Failover::Force))),
            28 if rng.random_bool(0.3) => self.lose_disk(host),
            28 if !self.joined => {
                self.joined = true;
                let newcomer = world.add_host();
                world.meet(newcomer, host);
            }
            30 | 31 => world.hosts[host].data.fail_disk(),
            _ if world.hosts[other].gossip.is_some() => {
                let primary = world.record(other).primary;
                world.request(host, Request::Replicate(primary));
            }
            _ => {}
        }
    }

    fn restart_all(&mut self) {
        for host in 0..self.world.hosts.len() {
            if self.world.hosts[host].gossip.is_none() {
                self.world.start(host);
            }
        }
    }

    fn cut_power(&mut self, index: usize) {
        self.world.kill(index, self.rng.random());
        let host = &mut self.world.hosts[index];
        host.data.log.truncate(self.rng.random_range(host.data.flushed..=host.data.log.len()));
        host.data.flush();
        if host.recovery == Recovery::Whole {
            host.recovery = Recovery::Incomplete;
        }
        let shard = host.shard;
        if shard != ShardId::default() && self.write_off(shard) {
            let world = &mut self.world;
            if world.checker.latest(shard).in_sync.len() == 1 && !world.unflushed_shards.contains(&shard) {
                world.checker.fail(format!("the only in-sync copy of shard {shard:?} was not on disk"));
            }
        }
    }

    /// The log is lost, and once a run the state file too, so that the host comes back as a stranger.
    fn lose_disk(&mut self, index: usize) {
        let id = self.world.gossip(index).id();
        self.world.lose_log(index);
        let host = &mut self.world.hosts[index];
        if self.wiped.is_none() && self.rng.random() {
            host.disk = None;
            self.wiped = Some((index, id));
        }
        let shard = host.shard;
        if shard != ShardId::default() {
            self.lost_disks.push(shard);
            self.world.moves.is_excused = true;
            self.world.unflushed_shards.insert(shard);
            self.write_off(shard);
        }
    }

    /// The promise ends where no in-sync copy survives. A flushed log outlasts a vote, but not the loss of its disk:
    /// after that, the in-sync sets of undecided proposals count too.
    fn write_off(&mut self, shard: ShardId) -> bool {
        let World { checker, hosts, host_of, .. } = &mut self.world;
        let undecided = checker.undecided(shard).filter(|_| self.lost_disks.contains(&shard));
        let sets: Vec<_> = undecided.chain([checker.latest(shard)]).map(|record| record.in_sync.clone()).collect();
        let mut lost = false;
        for set in sets {
            let holders = set.iter().map(|node| &hosts[host_of[node]]).filter(|host| host.shard == shard);
            lost |= checker.write_off(shard, holders.map(|host| &host.data.log[..]));
        }
        self.world.moves.is_excused |= lost;
        lost
    }

    fn recover(&mut self) -> bool {
        self.restart_all();
        let world = &mut self.world;
        world.weather = Weather::default();
        world.cuts.clear();
        world.starved.clear();
        world.hosts.iter_mut().for_each(|host| host.data.mend_disk());
        self.reunite();
        if self.world.run_until(RECOVERY, 50, World::is_settled) {
            let replies = self.world.checker.replies;
            // Slots are lost for good when a shard's only node loses its disk.
            let has_slots = (0..self.world.hosts.len()).any(|host| !self.world.record(host).claims.is_empty());
            let is_well = |world: &mut World| {
                world.checker.replies > replies && (!world.setup.reshards || world.has_tidy_slots())
            };
            return !has_slots || self.world.run_until(RECOVERY, 50, is_well);
        }
        self.take_over_stranded_shards();
        self.world.run_until(RECOVERY, 50, World::is_settled)
    }

    /// Introduces the strangers, and forgets the node that one of them used to be.
    fn reunite(&mut self) {
        let world = &mut self.world;
        if self.wiped.is_some() || self.joined {
            world.run_for(1500);
            (1..world.hosts.len()).for_each(|host| world.meet(host, 0));
            world.run_until(RECOVERY, 50, World::agrees);
        }
        if let Some((_, old)) = self.wiped {
            for host in 0..world.hosts.len() {
                world.request(host, Request::Forget(old));
            }
        }
    }

    /// A shard may wait for an in-sync node that will never come back, or have lost every in-sync log. Only then may
    /// it need the operator.
    fn take_over_stranded_shards(&mut self) {
        let world = &mut self.world;
        let wiped = self.wiped.map(|(_, id)| id);
        world.clients_active = false;
        for host in 0..world.hosts.len() {
            let record = world.record(host).clone();
            let directory = &world.gossip(host).context().directory;
            let gone = |&node: &NodeId| Some(node) == wiped || !directory.belongs_to(node, record.shard);
            let is_bereft = record.in_sync.iter().any(gone);
            let has_lost_disk = self.lost_disks.contains(&record.shard);
            if world.gossip(host).topology().wait.is_some_and(|it| is_bereft || it == Wait::LostLog && has_lost_disk) {
                world.unflushed_shards.insert(record.shard);
                world.request(host, Request::Failover(Failover::Takeover));
                world.run_for(1000);
            }
        }
    }
}

//! What an operator does to a simulated cluster, and sees of it.

use super::world::{Setup, World};
use crate::SLOTS;
use crate::admin::{Refusal, Request};
use crate::context::{BusAddress, Millis};
use crate::record::MAX_VOTERS;
use crate::wire::Record;

impl World {
    /// A settled cluster. Host `i` is the primary of shard `i`, and the later hosts are replicas in turn.
    pub fn cluster(seed: u64, setup: Setup, shards: usize, replicas: usize) -> Self {
        let mut world = Self::new(seed, setup);
        let size = shards * (1 + replicas);
        for host in 0..size {
            world.add_host();
            if host < shards {
                let slots = host * SLOTS / shards..(host + 1) * SLOTS / shards;
                world.request(host, Request::AddSlots(slots.map(|slot| slot as u16).collect()));
            }
        }
        (1..size).for_each(|host| world.meet(host, 0));
        let acquainted =
            |world: &mut Self| world.agrees() && world.gossip(0).context().directory.member_count() == size;
        assert!(world.run_until(30_000, 50, acquainted), "seed {seed}: the nodes did not meet");
        for host in shards..size {
            let primary = world.gossip(host % shards).id();
            world.request(host, Request::Replicate(primary));
        }
        assert!(world.run_until(30_000, 50, Self::is_settled), "seed {seed}: the cluster did not form");
        assert!(world.answers.values().all(Result::is_ok), "seed {seed}: {:?}", world.answers);
        world
    }

    pub fn meet(&mut self, host: usize, other: usize) {
        self.request(host, Request::Meet(BusAddress { host: format!("host{other}"), port: other as u16 }));
    }

    /// Sends a request and waits for its answer.
    pub fn call(&mut self, host: usize, request: Request) -> Result<(), Refusal> {
        let token = self.request(host, request);
        assert!(self.run_until(20_000, 1, |world| world.answers.contains_key(&token)), "no answer");
        self.answers[&token].clone()
    }

    pub fn running(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|&host| self.hosts[host].gossip.is_some()).collect()
    }

    /// Whether every running node has the same directory.
    pub fn agrees(&mut self) -> bool {
        let digests: Vec<_> =
            self.running().into_iter().map(|it| self.gossip(it).context().directory.digest()).collect();
        digests.is_sorted_by(|a, b| a == b)
    }

    /// All agree, every running node is online and in sync, and every shard serves and has its voters.
    pub fn is_settled(&mut self) -> bool {
        let running = self.running();
        self.agrees()
            && running.iter().all(|&host| {
                let (me, record) = (self.gossip(host).id(), self.record(host).clone());
                let gossip = self.gossip(host);
                let incomplete = gossip.pledge().incomplete;
                let directory = &gossip.context().directory;
                let voters = if record.claims.is_empty() { 1 } else { running.len().min(MAX_VOTERS) };
                !directory.is_offline(me)
                    && !incomplete
                    && !record.is_moving()
                    && record.in_sync.contains(&me)
                    && record.in_sync.iter().all(|&node| directory.belongs_to(node, record.shard))
                    && record.voters.iter().filter(|&&voter| !directory.is_offline(voter)).count() >= voters
                    && self.is_serving(self.host_of[&record.primary])
            })
    }

    /// A line for each running node, to start the study of a failed run.
    pub fn describe(&mut self) -> String {
        let lines = self.running().into_iter().map(|host| {
            let (Record { shard, stamp, primary, in_sync, voters, import, export, .. }, gossip) =
                (self.record(host).clone(), self.gossip(host));
            let (me, pledge, topology) = (gossip.id(), gossip.pledge(), gossip.topology());
            let known: Vec<_> = topology.nodes.iter().map(|node| (node.id, node.health)).collect();
            format!(
                "{me:?} in {shard:?} at {stamp:?}: primary {primary:?}, in sync {in_sync:?}, voters {voters:?}\n  \
                 {pledge:?}, {:?}, waits for {:?}\n  knows {known:?}\n  {import:?}\n  {export:?}\n",
                self.hosts[host].data.duty.role, topology.wait
            )
        });
        lines.collect()
    }

    /// How long until one of these hosts serves.
    pub fn time_until_served_by(&mut self, hosts: &[usize]) -> Millis {
        let start = self.now;
        assert!(self.run_until(20_000, 1, |world| hosts.iter().any(|&host| world.is_serving(host))), "none serves");
        self.now - start
    }
}

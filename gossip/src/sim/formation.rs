//! Nodes that form a cluster by themselves, in any order and through faults.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::world::{Host, Setup, Weather, World};
use crate::SLOTS;
use crate::admin::Request;
use crate::topology::Shard;
use crate::wire::Shape;

const SHAPE: Shape = Shape { shards: 3, replicas: 1 };
const SIZE: usize = 6;

/// No host has started yet.
fn world(seed: u64, hosts: usize, seeds: usize) -> World {
    let mut world = World::new(seed, Setup { shape: Some(SHAPE), seeds, ..Setup::default() });
    world.hosts.resize_with(hosts, Host::default);
    world
}

/// The shards that any running node knows to claim slots, and their members.
fn shard_sizes(world: &mut World) -> Vec<usize> {
    let mut sizes = std::collections::BTreeMap::new();
    for host in world.running() {
        let directory = &world.gossip(host).context().directory;
        let claimants = directory.records().filter(|record| !record.claims.is_empty());
        sizes.extend(claimants.map(|record| (record.shard, directory.members_of(record.shard).count())));
    }
    sizes.into_values().collect()
}

fn is_formed(world: &mut World) -> bool {
    let host = world.running()[0];
    let is_covered = world.gossip(host).topology().shards.iter().map(Shard::slot_count).sum::<usize>() == SLOTS;
    is_covered && !world.gossip(host).topology().is_forming && world.is_settled() && shard_sizes(world) == [2; 3]
}

fn formed(seed: u64) -> World {
    let mut world = world(seed, SIZE, SIZE);
    (0..SIZE).for_each(|host| world.start(host));
    assert!(world.run_until(10_000, 50, is_formed), "{}", world.describe());
    world
}

fn wipe(world: &mut World, host: usize) {
    world.kill(host, false);
    (world.hosts[host].disk, world.hosts[host].data) = (None, Default::default());
}

fn part(world: &mut World, side: &[usize]) {
    let others = (0..world.hosts.len()).filter(|host| !side.contains(host));
    world.cuts = others.flat_map(|a| side.iter().flat_map(move |&b| [(a, b), (b, a)])).collect();
}

#[test]
fn any_start_order_with_restarts_and_partitions_gives_one_cluster() {
    for seed in 0..120 {
        // With twice the nodes that are wanted, each side of a partition would have enough.
        let (hosts, seeds) = [(SIZE, SIZE), (SIZE, 1), (2 * SIZE, 3)][seed as usize % 3];
        let (mut world, mut order) = (world(seed, hosts, seeds), (0..hosts).collect::<Vec<_>>());
        world.weather = Weather { loss: 0.05, lateness: 0.1 };
        order.shuffle(&mut world.rng);
        for step in 0..hosts + 12 {
            let host = order.get(step).copied().unwrap_or_else(|| world.rng.random_range(0..hosts));
            world.kill(host, false);
            world.start(host);
            let side: Vec<_> = (0..hosts).filter(|_| world.rng.random_bool(0.5)).collect();
            let is_parted = world.rng.random_bool(0.3);
            part(&mut world, if is_parted { &side } else { &[] });
            let pause = world.rng.random_range(0..700);
            world.run_for(pause);
            assert!(shard_sizes(&mut world).len() <= 3, "seed {seed}: {}", world.describe());
        }
        (world.weather, world.cuts) = Default::default();
        assert!(world.run_until(30_000, 100, is_formed), "seed {seed}: {}", world.describe());
    }
}

#[test]
fn neither_side_of_a_partition_forms_a_cluster_without_every_seed() {
    let mut world = world(1, 2 * SIZE, 2);
    part(&mut world, &[0, 2, 3, 4, 5, 6]);
    (0..2 * SIZE).for_each(|host| world.start(host));
    world.run_for(20_000);
    assert_eq!(shard_sizes(&mut world), []);
    part(&mut world, &[]);
    assert!(world.run_until(10_000, 50, is_formed));
}

#[test]
fn nodes_that_lose_their_disks_form_no_second_cluster_while_one_copy_is_left() {
    for survivor in 0..SIZE {
        let mut world = formed(survivor as u64);
        part(&mut world, &[survivor]);
        for host in (0..SIZE).filter(|&host| host != survivor) {
            wipe(&mut world, host);
            world.start(host);
        }
        world.run_for(10_000);
        part(&mut world, &[]);
        world.run_for(10_000);
        assert_eq!(shard_sizes(&mut world).len(), 3);
        assert!((0..SIZE).all(|host| host == survivor || world.record(host).claims.is_empty()));
        assert!(!world.gossip(survivor).topology().is_forming);
    }
}

#[test]
fn a_role_is_taken_once() {
    let mut world = formed(1);
    assert_eq!(world.call(1, Request::FlushSlots), Ok(()));
    assert_eq!(world.call(5, Request::Reset { hard: false }), Ok(()));
    world.run_for(10_000);
    let id = world.gossip(5).id();
    assert!(world.record(1).claims.is_empty() && world.record(5).primary == id);
}

use std::env;

use rand::RngExt;

use super::faults;
use super::world::{Setup, World};
use crate::admin::{Failover, Refusal, Request};
use crate::context::Rule;
use crate::node::Input;
use crate::topology::Health;
use crate::wire::Frame;
use crate::{Config, Wait};

fn three_shards(seed: u64) -> World {
    let mut world = World::cluster(seed, Setup::default(), 3, 1);
    world.clients_active = true;
    world.run_for(1000);
    world
}

fn assert_kept_its_promises(world: &World) {
    assert_eq!(world.checker.violation, None);
}

#[test]
fn storms_break_no_promise() {
    weather_storms(&Setup::default());
}

#[test]
fn storms_during_moves_break_no_promise() {
    let completed = weather_storms(&Setup { reshards: true, ..Setup::default() });
    println!("{completed} moves reached their last vote");
    assert!(completed > 0);
}

#[test]
fn a_source_must_not_give_slots_up_before_the_target_has_them() {
    assert_caught(Setup { reshards: true, broken_rule: Some(Rule::CommitWhenSent), ..Setup::default() }, 0);
}

/// Returns how many moves were sent whole.
fn weather_storms(setup: &Setup) -> u64 {
    let seeds = env::var("SIM_SEEDS").unwrap_or("0..150".into());
    let (first, end) = seeds.split_once("..").expect("SIM_SEEDS is FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let mut completed = 0;
    let failures = seeds
        .filter_map(|seed| Some((seed, faults::run(seed, setup).map(|it| completed += it.moves.completed).err()?)));
    let failures: Vec<_> = failures.take(10).map(|(seed, violation)| format!("seed {seed}: {violation}")).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    completed
}

#[test]
fn a_primary_elected_before_it_was_a_voter_outlives_a_wiped_voter() {
    let mut world = faults::run(19_183, &Setup::default()).unwrap();
    assert!((0..world.hosts.len()).all(|host| {
        let record = world.record(host);
        record.voters.contains(&record.primary)
    }));
}

#[test]
fn a_seed_replays_its_run() {
    let outcome = || {
        let mut world = faults::run(7, &Setup::default()).unwrap();
        (world.now, world.checker.replies, world.gossip(0).state())
    };
    assert_eq!(outcome(), outcome());
}

/// Starts from `hint`, which only saves time: it is a seed that has caught the fault before.
fn assert_caught(setup: Setup, hint: u64) {
    let unsafe_run = |seed: &u64| faults::run(*seed, &setup).is_err_and(|violation| !violation.contains("recover"));
    let seed = (hint..hint + 5000).find(unsafe_run).expect("no storm noticed the broken rule");
    println!("caught by seed {seed}");
}

macro_rules! each_rule_is_needed {
    ($($test:ident: $rule:ident from $hint:literal,)*) => {$(
        #[test]
        fn $test() {
            assert_caught(Setup { broken_rule: Some(Rule::$rule), ..Setup::default() }, $hint);
        }
    )*};
}

each_rule_is_needed! {
    rule_1_is_needed_to_await_replicas: AwaitReplicas from 33,
    rule_2_is_needed_to_drop_by_vote: DropByVote from 223,
    rule_2_is_needed_to_join_when_caught_up: JoinWhenCaughtUp from 3284,
    rule_3_is_needed_to_stand_from_the_in_sync_set: OnlyInSyncStands from 25,
    rule_3_is_needed_to_stop_acknowledging: StopAcknowledging from 348,
    rule_4_is_needed_to_read_under_a_lease: ReadUnderLease from 33,
    rule_4_is_needed_to_wait_out_a_lease: WaitOutLease from 512,
    rule_5_is_needed_to_wait_for_a_lost_log: WaitForLostLog from 21,
}

#[test]
fn rule_5_is_needed_to_distrust_a_log() {
    assert_caught(Setup { trusts_every_log: true, ..Setup::default() }, 18);
}

#[test]
fn killed_primaries_are_replaced_within_half_a_second_and_marked_offline() {
    for seed in 0..10 {
        let mut world = three_shards(seed);
        let dead = world.gossip(0).id();
        world.kill(0, false);
        world.kill(1, false);
        assert!(world.time_until_served_by(&[3]) + world.time_until_served_by(&[4]) < 400);
        world.run_for(200);
        assert_eq!(world.gossip(2).topology().node(dead).unwrap().health, Health::Offline);
        world.start(0);
        world.start(1);
        assert!(world.run_until(2000, 10, World::is_settled));
        assert_kept_its_promises(&world);
    }
}

#[test]
fn a_frozen_primary_is_replaced_after_the_timeout() {
    for seed in 0..10 {
        let mut world = three_shards(seed);
        world.hosts[0].frozen_until = world.now + 4000;
        assert!((1400..2200).contains(&world.time_until_served_by(&[3])));
        assert!(world.run_until(4000, 10, World::is_settled));
        assert_kept_its_promises(&world);
    }
}

#[test]
fn a_slow_command_changes_no_record() {
    let mut world = three_shards(1);
    let before = world.record(0).clone();
    world.hosts[0].busy_until = world.now + 500;
    world.run_for(3000);
    assert_eq!(*world.record(0), before);
}

#[test]
fn a_dead_replica_stalls_its_shard_briefly() {
    for (silent, limit) in [(false, 40), (true, 480)] {
        let mut world = three_shards(2);
        world.kill(3, silent);
        assert!(world.run_until(limit, 1, |world| world.record(0).in_sync.len() == 1));
        assert!(world.is_serving(0));
    }
}

#[test]
fn a_newcomer_is_not_in_sync_until_its_disk_says_that_it_has_caught_up() {
    for seed in 0..30 {
        let mut world = World::cluster(seed, Setup::default(), 1, 0);
        let (primary, newcomer) = (world.gossip(0).id(), world.add_host());
        world.meet(newcomer, 0);
        assert!(world.run_until(2000, 10, World::is_settled));
        world.weather.lateness = 0.1;
        world.request(newcomer, Request::Replicate(primary));
        assert!(world.run_until(20_000, 1, |world| world.record(0).in_sync.len() == 2));
        assert!(!world.hosts[newcomer].disk.as_ref().unwrap().pledge.foreign);
    }
}

#[test]
fn a_replica_keeps_its_copy_while_it_may_be_in_sync_without_knowing() {
    let mut world = three_shards(10);
    world.kill(3, false);
    world.run_for(1000);
    world.start(3);
    assert!(world.run_until(3000, 1, |world| world.record(0).in_sync.len() == 2));
    world.cuts.extend((0..6).map(|peer| (peer, 3)));
    world.hosts[3].frozen_until = world.now + 10_000;
    world.kill(0, false);
    assert_eq!(world.record(3).in_sync.len(), 1);
    let (shard, other) = (world.record(3).shard, world.gossip(1).id());
    world.request(3, Request::Replicate(other));
    assert_eq!(world.record(3).shard, shard);
}

#[test]
fn a_hand_over_waits_for_no_lease() {
    let mut world = three_shards(3);
    let start = world.now;
    assert_eq!(world.call(0, Request::HandOver), Ok(()));
    world.time_until_served_by(&[3]);
    assert!(world.now - start < 60);
    assert!(world.run_until(2000, 10, World::is_settled));
    assert_eq!(world.call(0, Request::Failover(Failover::Planned)), Ok(()));
    assert!(world.is_serving(0));
    assert_kept_its_promises(&world);
}

#[test]
fn priority_decides_who_stands() {
    for (priorities, winner) in [([0, 100], 2), ([10, 20], 1), ([20, 10], 2)] {
        let mut world = World::cluster(4, Setup::default(), 1, 2);
        for (host, priority) in (1..).zip(priorities) {
            let mut config: Config = world.gossip(host).config().clone();
            config.profile.priority = priority;
            world.step(host, Input::Configure(config));
        }
        world.run_for(1000);
        world.kill(0, false);
        assert!(world.time_until_served_by(&[winner]) < 400);
    }
}

#[test]
fn two_nodes_wait_until_the_operator_takes_over() {
    let mut world = World::cluster(5, Setup::default(), 1, 1);
    world.kill(0, false);
    world.run_for(4000);
    assert!(!world.is_serving(1));
    assert!(matches!(world.gossip(1).topology().wait, Some(Wait::Quorum(_))));
    assert_eq!(world.call(1, Request::Failover(Failover::Takeover)), Ok(()));
    assert_eq!(world.call(1, Request::DelSlots(vec![7])), Ok(()));
    world.start(0);
    assert!(world.run_until(3000, 10, World::is_settled));
    assert!(world.is_serving(1));
}

#[test]
fn a_shard_whose_only_in_sync_log_is_lost_waits_for_the_operator() {
    for heir in [0, 3] {
        let mut world = three_shards(11);
        world.kill(3, false);
        world.run_for(1000);
        let kept = world.hosts[3].data.log.clone();
        world.lose_log(0);
        world.start(3);
        // The second start finds the empty log that the first one began.
        for _ in 0..2 {
            world.kill(0, false);
            world.start(0);
            world.run_for(4000);
            assert_eq!(world.gossip(0).topology().wait, Some(Wait::LostLog));
            assert!(!kept.is_empty() && world.hosts[3].data.log == kept);
        }
        world.clients_active = false;
        assert_eq!(world.call(heir, Request::Failover(Failover::Takeover)), Ok(()));
        assert!(world.run_until(3000, 10, World::is_settled));
        assert_eq!(world.hosts[0].data.log, if heir == 3 { kept } else { Vec::new() });
    }
}

#[test]
fn a_primary_whose_disk_fails_hands_over_even_beside_a_dead_replica() {
    for asynchronous in [false, true] {
        let mut world = World::cluster(12, Setup { asynchronous, ..Setup::default() }, 1, 2);
        world.clients_active = true;
        world.run_for(1000);
        world.hosts[0].data.fail_disk();
        world.kill(1, true);
        assert!(world.time_until_served_by(&[2]) < 3000);
        world.hosts[0].data.mend_disk();
        world.start(1);
        assert!(world.run_until(5000, 10, World::is_settled));
        assert_kept_its_promises(&world);
    }
}

#[test]
fn the_highest_epoch_wins_a_contested_slot() {
    let mut world = World::new(6, Setup::default());
    for epoch in [2, 1] {
        let host = world.add_host();
        assert_eq!(world.call(host, Request::AddSlots(vec![5, 6 + host as u16])), Ok(()));
        assert_eq!(world.call(host, Request::SetConfigEpoch(epoch)), Ok(()));
    }
    world.meet(0, 1);
    assert!(world.run_until(2000, 10, World::is_settled));
    assert_eq!(world.gossip(0).topology().my_shard().slots, [5..=6]);
    assert_eq!(world.call(1, Request::AddSlots(vec![6])), Err(Refusal::SlotBusy(6)));
    assert_eq!(world.call(1, Request::BumpEpoch), Ok(()));
    assert_eq!(world.gossip(1).topology().my_shard().slots, [5..=5, 7..=7]);
}

#[test]
fn a_forgotten_node_loses_its_votes_and_can_be_met_again() {
    let mut world = three_shards(8);
    let leaver = world.gossip(5).id();
    assert_eq!(world.call(0, Request::Forget(leaver)), Ok(()));
    assert!((0..3).all(|host| !world.record(host).voters.contains(&leaver)));
    world.run_for(5000);
    assert!(world.gossip(1).topology().node(leaver).is_none());
    assert_eq!(world.call(5, Request::Reset { hard: false }), Ok(()));
    world.meet(5, 1);
    assert!(world.run_until(3000, 10, World::is_settled));
    assert!(world.gossip(0).topology().node(leaver).is_some());
}

#[test]
fn no_message_from_a_peer_panics_a_node() {
    use prost::Message;
    let mut world = three_shards(9);
    world.overheard = Some(Vec::new());
    world.kill(0, false);
    world.run_for(600);
    world.start(0);
    world.meet(0, 1);
    world.request(4, Request::Failover(Failover::Planned));
    world.run_for(1500);
    world.clients_active = false;
    let samples = world.overheard.take().unwrap();
    for round in 0..20_000 {
        let (sender, message) = &samples[world.rng.random_range(0..samples.len())];
        let mut bytes = Frame { message: Some((**message).clone()), ..Frame::default() }.encode_to_vec();
        let at = world.rng.random_range(0..bytes.len());
        bytes[at] = world.rng.random();
        if let Some(message) = Frame::decode(&bytes[..]).ok().and_then(|frame| frame.message) {
            world.step(round % 6, Input::Message(*sender, &message));
        }
        if round % 500 == 0 {
            world.run_for(50);
            assert!(!world.gossip(round / 500 % 6).topology().nodes.is_empty());
        }
    }
}

/// Bytes that each node sends in an idle second: the mean, and the most.
fn idle_traffic(world: &mut World) -> (u64, u64) {
    world.run_for(2 * world.setup.node_timeout);
    world.hosts.iter_mut().for_each(|host| host.bytes_sent = 0);
    world.run_for(2000);
    let rates = world.hosts.iter().map(|host| host.bytes_sent / 2);
    (rates.clone().sum::<u64>() / world.hosts.len() as u64, rates.max().unwrap())
}

#[test]
fn a_large_cluster_gossips_like_a_small_one_and_fails_over_a_third_at_once() {
    let shards = env::var("SIM_NODES").map_or(90, |nodes| nodes.parse().unwrap()) / 2;
    let setup = Setup { restarts: false, ..Setup::default() };
    let (small, _) = idle_traffic(&mut World::cluster(1, setup.clone(), 15, 1));
    let mut world = World::cluster(1, setup, shards, 1);
    let formed = world.now;
    let (mean, most) = idle_traffic(&mut world);
    assert!(mean < small * 5 / 4 && most < 2 * small, "{mean} and {most} bytes a second, against {small}");

    let victims = 0..shards / 3;
    let start = world.now;
    victims.clone().for_each(|host| world.kill(host, false));
    assert!(world.run_until(500, 10, |world| victims.clone().all(|host| world.is_serving(shards + host))));
    let (nodes, outage) = (2 * shards, world.now - start);
    println!("{nodes} nodes formed in {formed} ms and failed over in {outage} ms");
    println!("idle, a node sends {mean} bytes a second (at most {most}); one of 30 sends {small}");
    assert!(world.run_until(10_000, 100, |world| {
        let topology = world.gossip(shards).topology();
        world.agrees() && topology.nodes.iter().filter(|node| node.health == Health::Offline).count() == victims.len()
    }));
    assert_kept_its_promises(&world);
}

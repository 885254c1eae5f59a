//! Shards come and go, and slots move, while clients work.

use serde_json::{Value as Json, json};
use slotwise_proto::slot::key_slot;
use slotwise_tests::{Node, Router, cluster_node, form_cluster, key_in_shard, wait_until};
use tempfile::TempDir;

use crate::contents::{assert_same, contents, fill, write};
use crate::load::Load;
use crate::{addresses, assert_refused, attempt, run, slot_counts, spawn};

#[test]
fn a_cluster_grows_rebalances_shrinks_and_is_restored_elsewhere_under_load() {
    let mut nodes = form_cluster(3, 1, &[]);
    nodes.extend((0..4).map(|_| cluster_node(&[])));
    let (entry, router) = (&nodes[0], Router::start(&nodes[..1], &[]));
    fill(&mut router.client());
    let (before, load) = (contents(&mut router.client()), Load::start(entry, &router));
    let step = |line: String| {
        let report = run(entry, &line);
        load.wait_for_progress();
        report
    };

    assert_eq!(slot_counts(&step(format!("add-node {} --replicas 1", addresses(&nodes[6..8])))), [4096; 4]);
    assert_eq!(slot_counts(&step(format!("add-node {} --replicas 1 --no-slots", addresses(&nodes[8..]))))[0], 0);
    assert_eq!(slot_counts(&step("rebalance".into())), [3276, 3277, 3277, 3277, 3277]);
    assert_eq!(step("rebalance".into())["changed"], false);
    assert_eq!(step("rebalance --by memory".into())["changed"], true);
    let leavers = [1, 2, 8].map(|at| nodes[at].id()).join(" ");
    assert_eq!(slot_counts(&step(format!("remove-node {leavers} --shard"))).len(), 2);
    assert_eq!(step("check".into())["problems"], json!([]));
    let dir = TempDir::new().unwrap();
    step(format!("backup {}/busy", dir.path().display()));
    load.finish();

    let after = contents(&mut router.client());
    assert!(before.iter().all(|(key, value)| after.get(key) == Some(value)), "a key has changed");
    assert_eq!(after.len(), before.len() + 3 * 64);
    run(entry, &format!("backup {}/idle", dir.path().display()));
    let copy = form_cluster(4, 0, &[]);
    let copy_router = Router::start(&copy, &[]);
    assert_eq!(run(&copy[0], &format!("restore {}/busy", dir.path().display()))["keys"], after.len());
    run(&copy[0], &format!("restore {}/idle --replace", dir.path().display()));
    assert_same(&mut router.client(), &mut copy_router.client());
    [&nodes[6], &copy[3]].iter().for_each(|node| assert_eq!(node.client().integer("FCALL one 0"), 1));
}

#[test]
fn move_takes_ranges_or_a_count_and_refuses_mistakes() {
    let nodes = form_cluster(3, 0, &[]);
    let [a, b, c] = [0, 1, 2].map(|at| nodes[at].address());
    for (options, cause) in [
        (format!("--to {b} --slots 0-9,5-20"), "overlap"),
        (format!("--to {b} --slots 16384"), "up to 16383"),
        (format!("--to {b} --slots 0-9 --from {c}"), "does not name"),
        (format!("--to {b} --count 6000 --from {a}"), "have 5461"),
        (format!("--to {b} --count 1 --from {b}"), "the same shard"),
        (format!("--to {b}"), "--count"),
    ] {
        assert_refused(&nodes[0], &format!("move {options}"), cause);
    }
    let line = format!("move --to {:.7} --slots 0-9,16000-16383,6000", nodes[1].id());
    assert_eq!(run(&nodes[0], &format!("{line} --dry-run"))["plan"][1]["slots"], json!([[16000, 16383]]));
    assert_eq!(slot_counts(&run(&nodes[0], "status")), [5461, 5461, 5462]);
    assert_eq!(slot_counts(&run(&nodes[0], &line)), [5077, 5451, 5856]);
    assert_eq!(run(&nodes[0], &line)["changed"], false);
    assert_eq!(slot_counts(&run(&nodes[0], &format!("move --to {c} --count 77 --from {a}"))), [5154, 5374, 5856]);
    assert_eq!(slot_counts(&run(&nodes[0], &format!("rebalance --weight {a}=0 --weight {b}=3"))), [0, 4096, 12288]);

    write(&mut nodes[1].client(), [format!("SETRANGE {} 9000000 x", key_in_shard(1, 3))]);
    nodes[0].client().ok("CONFIG SET maxmemory 6mb");
    assert_refused(&nodes[0], &format!("move --to {a} --slots 8000-8400"), "each slot has one owner");
    run(&nodes[0], "check");
}

#[test]
fn an_interrupted_or_killed_add_node_needs_no_repair_and_continues() {
    let (nodes, new) = (form_cluster(1, 0, &[]), cluster_node(&[]));
    let router = Router::start(&nodes, &[]);
    fill(&mut router.client());
    let (load, add) = (Load::start(&nodes[0], &router), format!("add-node {}", new.address()));
    let tasks = || new.client().call("CLUSTER MIGRATION STATUS ALL").items().unwrap().len();
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        let (earlier, mut adding) = (tasks(), spawn(&nodes[0], &add));
        wait_until("a move is under way", || tasks() > earlier);
        adding.signal(signal);
        assert_eq!(adding.wait().code(), code, "{}", adding.output());
        run(&nodes[0], "check");
    }
    assert_eq!(slot_counts(&run(&nodes[0], &add)), [8192, 8192]);
    load.finish();
}

#[test]
fn rebalance_by_load_parts_two_hot_keys_and_moves_nothing_else() {
    let nodes = form_cluster(2, 0, &[]);
    let (keys, mut client) = ([key_in_shard(0, 4), key_in_shard(1, 4)], nodes[0].client());
    let mut planning = spawn(&nodes[0], "rebalance --by load --sample 1 --dry-run --json");
    wait_until("the sample ends", || {
        write(&mut client, keys.iter().cycle().take(200).map(|key| format!("INCR {key}")));
        planning.status().is_some()
    });
    let plan = &serde_json::from_str::<Json>(&planning.output()).unwrap()["plan"];
    let slots = keys.map(|key| json!([[key_slot(key.as_bytes()), key_slot(key.as_bytes())]]));
    assert!(slots.contains(&plan[0]["slots"]) && plan[1]["action"] == "outcome", "{plan:#}");
    assert_eq!(client.texts("CONFIG GET cluster-slot-stats-enabled")[1], "no");
}

#[test]
fn rebalance_by_memory_sees_one_large_key_among_many() {
    let nodes = form_cluster(2, 0, &[]);
    let tag = key_in_shard(0, 2);
    write(&mut nodes[0].client(), (0..2000).map(|n| format!("SET {{{tag}}}{n} {n}")));
    write(
        &mut nodes[0].client(),
        [format!("SETRANGE {tag} 900000 x"), format!("SETRANGE {} 500000 x", key_in_shard(0, 4))],
    );
    let plan = &run(&nodes[0], "rebalance --by memory --dry-run")["plan"];
    assert!((1_400_000..1_700_000).contains(&plan[1]["before"].as_u64().unwrap()), "{plan:#}");
}

#[test]
fn fix_finishes_a_slot_that_redis_cli_left_half_moved() {
    let nodes = form_cluster(2, 0, &[]);
    let tag = key_in_shard(0, 2);
    let (slot, [mut source, mut target]) = (key_slot(tag.as_bytes()), [&nodes[0], &nodes[1]].map(Node::client));
    write(&mut source, (0..250).map(|n| format!("SET {{{tag}}}{n} {n}")));
    target.ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", nodes[0].id()));
    source.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", nodes[1].id()));
    source.ok(&format!("MIGRATE 127.0.0.1 {} {{{tag}}}7 0 5000", nodes[1].port()));
    assert_eq!(attempt(&nodes[0], "check").0, Some(1));
    assert_refused(&nodes[0], "rebalance", "half moved");
    assert_eq!(run(&nodes[0], "fix")["ok"], true);
    assert_eq!((source.integer("DBSIZE"), target.integer("DBSIZE")), (0, 250));
}

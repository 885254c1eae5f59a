//! Atomic moves of slots, on real nodes. `tests/faults` strikes them at random moments, and cuts the network.

use std::ops::RangeInclusive;

use slotwise_proto::slot::database_slot;
use slotwise_tests::{Client, Node, Router, Value, cluster_node, form_cluster, key_in_shard, wait_for, wait_until};

/// The slot of the tag `{b}`, which the first of two or three shards owns.
const SLOT: u16 = 3300;
const MOVING: RangeInclusive<u16> = 3000..=4000;

fn keys_in_slot(node: &Node) -> i64 {
    node.client().integer(&format!("CLUSTER COUNTKEYSINSLOT {SLOT}"))
}

fn repeat(client: &mut Client, count: usize, body: &str) {
    client.call(&format!(r#"EVAL "for i = 1, {count} do {body} end" 1 {{b}}"#));
}

fn fill(node: &Node, count: usize) {
    repeat(&mut node.client(), count, "redis.call('SET', '{b}' .. i, string.rep('x', 1000))");
    assert_eq!(keys_in_slot(node), count as i64);
}

/// Starts a move that cannot go on until the target is unpaused.
fn begin_held_move(target: &Node) -> String {
    target.client().ok("CLIENT PAUSE 600000 WRITE");
    let id = target.begin_import(MOVING);
    wait_until("the move waits", || target.move_field(&id, "state").as_deref() == Some("connecting"));
    id
}

fn moved_to(node: &Node) -> String {
    format!("MOVED {SLOT} {}", node.address())
}

#[test]
fn large_values_of_every_type_arrive_whole_on_the_target_its_replica_and_its_log() {
    let mut nodes = form_cluster(2, 1, &[]);
    let mut source = nodes[0].client();
    let calls = [
        "'APPEND', '{b}string', string.rep(i, 9)",
        "'RPUSH', '{b}list', 'element-of-the-list-' .. i",
        "'SADD', '{b}set', 'member-of-the-set-' .. i",
        "'HSET', '{b}hash', 'field-of-the-hash-' .. i, i",
        "'HSETEX', '{b}timed', 'PXAT', 4102444800000 + i, 'FIELDS', 1, 'field-of-the-hash-' .. i, i",
        "'ZADD', '{b}zset', i / 7, 'member-of-the-set-' .. i",
        "'XADD', '{b}stream', i .. '-1', 'name', 'value-of-the-entry-' .. i",
    ];
    calls.iter().for_each(|call| repeat(&mut source, 10_000, &format!("redis.call({call})")));
    for command in [
        "HSET {b}timed lasting 1",
        "XGROUP CREATE {b}stream group 0",
        "XREADGROUP GROUP group reader COUNT 5 STREAMS {b}stream >",
        "XDEL {b}stream 2-1 10000-1",
        "BF.INSERT {b}bloom CAPACITY 500000 ITEMS in",
        "SET {b}small value PXAT 4102444800000",
        "PEXPIREAT {b}zset 4102444800001",
    ] {
        assert!(!matches!(source.call(command), Value::Error(_)), "{command}");
    }
    let describe = |node: &Node| {
        let mut client = node.client();
        client.ok("READONLY");
        [
            "GET {b}string",
            "LRANGE {b}list 0 -1",
            "SORT_RO {b}set ALPHA",
            "HLEN {b}hash",
            "HMGET {b}hash field-of-the-hash-1 field-of-the-hash-10000",
            "HPEXPIRETIME {b}timed FIELDS 3 lasting field-of-the-hash-1 field-of-the-hash-10000",
            "ZRANGE {b}zset 0 -1 WITHSCORES",
            "XRANGE {b}stream - +",
            "XINFO GROUPS {b}stream",
            "XPENDING {b}stream group",
            "DUMP {b}bloom",
            "PEXPIRETIME {b}small",
            "PEXPIRETIME {b}zset",
            "DBSIZE",
        ]
        .map(|command| client.call(command))
    };
    let before = describe(&nodes[0]);
    nodes[1].import(MOVING);
    assert_eq!(source.error("GET {b}small"), moved_to(&nodes[1]));
    assert!(describe(&nodes[1]) == before);
    assert!(nodes[1].client().error("XADD {b}stream 10000-1 a b").contains("equal or smaller"));
    wait_until("the replica serves the slot", || nodes[3].client().integer("DBSIZE") > 0);
    assert!(describe(&nodes[3]) == before);

    nodes[0].wait_until_moves_end();
    assert_eq!(keys_in_slot(&nodes[0]), 0);
    wait_until("the source's replica has deleted its copy", || keys_in_slot(&nodes[2]) == 0);
    nodes[3].kill();
    nodes[1].wait_for_cluster("cluster_shard_in_sync", "1");
    nodes[1].restart();
    assert!(describe(&nodes[1]) == before);
}

#[test]
fn databases_scripts_and_waiting_clients_follow_their_slot() {
    let nodes = form_cluster(2, 0, &[]);
    assert!(MOVING.contains(&database_slot(2)));
    let [mut client, mut blocked, mut listener, mut caching] = [(); 4].map(|()| nodes[0].client());
    client.text(r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('seven', function() return 7 end)""##);
    let script = client.text("SCRIPT LOAD 'return 8'");
    client.ok("SELECT 2");
    client.ok("MSET any 1 other 2");
    blocked.send_raw(b"BLPOP {b}queue 0\r\n");
    listener.call("SSUBSCRIBE {b}news");
    caching.call("HELLO 3");
    caching.ok("CLIENT TRACKING ON");
    caching.call("GET {b}cached");
    wait_until("the client is blocked", || client.field("INFO clients", "blocked_clients") == "1");

    nodes[1].import(MOVING);
    assert_eq!(blocked.connection.receive().unwrap(), Value::Error(moved_to(&nodes[1])));
    assert_eq!(listener.connection.receive().unwrap().items().unwrap()[0].text(), Some("sunsubscribe"));
    assert_eq!(caching.connection.receive().unwrap().items().unwrap()[0].text(), Some("invalidate"));
    let mut target = nodes[1].client();
    target.ok("SELECT 2");
    assert_eq!(target.texts("MGET any other"), ["1", "2"]);
    assert_eq!([target.integer("FCALL seven 0"), target.integer(&format!("EVALSHA {script} 0"))], [7, 8]);
    nodes[0].wait_until_moves_end();
    assert!(!client.text("INFO keyspace").contains("db2"));
}

#[test]
fn the_target_neither_shows_nor_expires_nor_evicts_keys_that_are_not_yet_its_own() {
    let patient = ["--cluster-node-timeout", "30000"];
    let (nodes, voters) = (form_cluster(2, 0, &patient), [(); 3].map(|()| cluster_node(&patient)));
    voters.iter().for_each(|voter| voter.client().ok(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port())));
    nodes.iter().for_each(|node| node.wait_for_cluster("cluster_shard_voters", "5"));
    let (mut source, mut target) = (nodes[0].client(), nodes[1].client());
    let router = Router::start(&nodes, &["--threads", "1", "--timeout", "600000"]);
    fill(&nodes[0], 100);
    // The pause keeps this key from expiring on the source.
    source.transaction(&["SET {b}fleeting value PX 1000", "CLIENT PAUSE 600000 WRITE"]);
    let id = begin_held_move(&nodes[1]);
    voters.iter().for_each(|voter| voter.process.signal("STOP"));
    target.ok("CLIENT UNPAUSE");
    wait_until("the target has the keys", || nodes[1].move_field(&id, "state").as_deref() == Some("takeover"));

    // The paused slots hold up no other slot of a router's shared connection.
    source.ok("CLIENT UNPAUSE");
    let mut waiting = router.client();
    waiting.send_raw(b"STRLEN {b}1\r\n");
    wait_until("the router is turned away", || source.text("INFO errorstats").contains("errorstat_TRYAGAIN"));
    assert_eq!(router.client().call(&format!("GET {}", key_in_shard(0, 4))), Value::Null);

    target.ok("SET {a}own value PX 1500");
    wait_until("keys expire", || target.field("INFO stats", "expired_keys") == "1");
    target.ok("CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
    assert!(target.error("SET {a}own value").starts_with("OOM"));
    assert_eq!((keys_in_slot(&nodes[1]), target.integer("DBSIZE")), (101, 0));
    assert_eq!((target.texts("KEYS *").len(), target.call("RANDOMKEY")), (0, Value::Null));
    assert!(source.error("GET {b}1").starts_with("CLUSTERDOWN"));

    target.ok("CONFIG SET maxmemory 0");
    voters.iter().for_each(|voter| voter.process.signal("CONT"));
    assert_eq!(nodes[1].outcome_of(&id).0, "completed");
    assert_eq!(target.texts("KEYS *").len(), 100);
    assert_eq!(waiting.connection.receive().unwrap(), Value::Integer(1000));
}

#[test]
fn a_target_without_room_refuses_the_move_and_keeps_nothing_of_it() {
    let nodes = form_cluster(2, 0, &[]);
    fill(&nodes[0], 5000);
    let mut target = nodes[1].client();
    let used: usize = target.field("INFO memory", "used_memory").parse().unwrap();
    target.ok(&format!("CONFIG SET maxmemory {}", used + 3_000_000));
    let (state, error) = nodes[1].outcome_of(&nodes[1].begin_import(MOVING));
    assert!(state == "failed" && error.contains("no room"), "{state}: {error}");
    assert_eq!([keys_in_slot(&nodes[0]), keys_in_slot(&nodes[1])], [5000, 0]);
    nodes[0].client().ok("SET {b}still served");

    target.ok("CONFIG SET maxmemory 0");
    nodes[1].import(MOVING);
    assert_eq!(target.integer("DBSIZE"), 5001);
}

#[test]
fn a_move_is_called_off_by_cancel_on_either_side_or_by_a_flush() {
    let nodes = form_cluster(2, 0, &[]);
    fill(&nodes[0], 10);
    let id = begin_held_move(&nodes[1]);
    assert!(nodes[1].client().error("CLUSTER MIGRATION IMPORT 0 0").contains("already in progress"));
    assert!(nodes[0].client().error(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", nodes[1].id())).contains("active"));
    assert_eq!(nodes[1].client().integer(&format!("CLUSTER MIGRATION CANCEL ID {id}")), 1);
    assert_eq!(nodes[0].outcome_of(&id).0, "canceled");
    nodes[1].client().ok("CLIENT UNPAUSE");
    assert_eq!(nodes[1].outcome_of(&id).0, "canceled");

    for (command, expected) in [("CLUSTER MIGRATION CANCEL ALL", "canceled"), ("FLUSHALL", "failed")] {
        let id = begin_held_move(&nodes[1]);
        wait_until("the source sends", || nodes[0].move_field(&id, "state").as_deref() == Some("send-stream"));
        assert!(!matches!(nodes[0].client().call(command), Value::Error(_)));
        nodes[1].client().ok("CLIENT UNPAUSE");
        assert_eq!(nodes[1].outcome_of(&id).0, expected);
    }
    nodes[0].client().ok("SET {b}still served");
    assert_eq!([keys_in_slot(&nodes[0]), keys_in_slot(&nodes[1])], [1, 0]);
}

#[test]
fn a_failover_on_either_side_calls_the_move_off_and_the_next_succeeds() {
    for side in 0..2 {
        let mut nodes = form_cluster(2, 1, &[]);
        fill(&nodes[0], 100);
        let id = begin_held_move(&nodes[1]);
        nodes[side].kill();
        nodes[side + 2].wait_for_cluster("cluster_my_slots_served", "1");
        let target = &nodes[1 + 2 * side];
        target.client().ok("CLIENT UNPAUSE");
        assert_eq!(target.outcome_of(&id).0, "failed");
        target.import(MOVING);
        assert_eq!(target.client().integer("DBSIZE"), 100);
    }
}

#[test]
fn a_source_that_dies_after_its_vote_leaves_the_deleting_to_its_replica() {
    let mut nodes = form_cluster(2, 1, &[]);
    fill(&nodes[0], 100);
    nodes[0].client().ok("CLIENT PAUSE 600000 WRITE");
    nodes[1].import(MOVING);
    let mut source = nodes[0].client();
    assert_eq!((keys_in_slot(&nodes[0]), source.integer("DBSIZE")), (100, 0));
    assert_eq!((source.texts("KEYS *").len(), source.call("RANDOMKEY")), (0, Value::Null));
    nodes[0].kill();
    nodes[2].wait_for_cluster("cluster_my_slots_served", "1");
    nodes[2].wait_until_moves_end();
    assert_eq!(keys_in_slot(&nodes[2]), 0);
    nodes[2].import(MOVING);
    assert_eq!(nodes[2].client().integer("DBSIZE"), 100);
}

#[test]
fn nodes_with_a_password_move_slots_and_only_the_source_can_send_them() {
    let nodes = form_cluster(2, 0, &[]);
    fill(&nodes[0], 10);
    let mut clients = [nodes[0].client(), nodes[1].client()];
    let id = begin_held_move(&nodes[1]);
    assert!(clients[1].error(&format!("CLUSTER SYNCSLOTS BEGIN {id} 1 0")).starts_with("TRYAGAIN"));
    assert!(clients[1].error("CLUSTER SYNCSLOTS END").starts_with("TRYAGAIN"));
    clients[1].ok("CLIENT UNPAUSE");
    assert_eq!(nodes[1].outcome_of(&id).0, "completed");

    clients.iter_mut().for_each(|client| client.ok("CONFIG SET requirepass secret"));
    clients.iter_mut().for_each(|client| client.ok("AUTH secret"));
    clients[0].text(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    wait_for("the keys are back", || clients[0].call("STRLEN {b}1").integer().filter(|&len| len == 1000));
}

#[test]
fn bad_requests_are_refused_as_redis_refuses_them() {
    let nodes = form_cluster(3, 0, &[]);
    let mut client = nodes[1].client();
    for (words, error) in [
        ("IMPORT 6000 6001", "ERR this node is already the owner of the slot range"),
        ("IMPORT 100 50", "ERR start slot number 100 is greater than end slot number 50"),
        ("IMPORT 100 200 150 160", "ERR Slot 150 specified multiple times"),
        ("IMPORT 100 200 16000 16001", "ERR slots belong to different source nodes"),
        ("IMPORT 100 20000", "ERR Invalid or out of range slot"),
        ("IMPORT 100 200 300", "ERR wrong number of arguments for 'cluster|migration' command"),
        ("STATUS ID", "ERR wrong number of arguments for 'cluster|migration' command"),
        ("STATUS other", "ERR unknown argument"),
    ] {
        assert_eq!(client.error(&format!("CLUSTER MIGRATION {words}")), error);
    }
    assert_eq!(client.error("TRIMSLOTS RANGES 1 0 6000"), "ERR the slot 5461 is served by this node");
}

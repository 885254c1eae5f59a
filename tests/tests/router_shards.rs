//! However stale the router's map is, commands for every shard reach each shard once, and pipelines keep their order.

use std::collections::BTreeSet;
use std::thread;

use slotwise_proto::slot::database_slot;
use slotwise_tests::{Client, Node, Router, Value, cluster_node, form_cluster, run_cli, wait_until};

const KEYS: usize = 200;
const LIBRARY: &str = r##""#!lua name=lib\nredis.register_function('one', function() return 1 end)""##;

fn fill(client: &mut Client) {
    client.ok(&format!("MSET{}", (0..KEYS).map(|number| format!(" k{number} v")).collect::<String>()));
}

/// A router that keeps its first map for good, because its login loses the right to read another.
fn stale_router(nodes: &[Node]) -> Router {
    nodes.iter().for_each(|node| node.client().ok("ACL SETUSER router on >word +info +cluster|slots"));
    let router = Router::start(&nodes[..1], &["--user", "router", "--password", "word"]);
    fill(&mut router.client());
    nodes.iter().for_each(|node| node.client().ok("ACL SETUSER router -cluster|slots"));
    router
}

#[track_caller]
fn assert_counts(client: &mut Client) {
    let keys = client.texts("KEYS *");
    assert_eq!((keys.len(), BTreeSet::from_iter(&keys).len(), client.integer("DBSIZE")), (KEYS, KEYS, KEYS as i64));
}

/// `primaries` are those that the cluster really has.
fn assert_each_is_reached_once(router: &Router, primaries: &[&Node]) {
    primaries.iter().for_each(|node| node.wait_until_moves_end());
    let client = &mut router.client();
    assert_counts(client);
    assert!(client.field("INFO keyspace", "db0").starts_with(&format!("keys={KEYS},")));
    let mut listeners: Vec<_> = primaries.iter().map(|node| node.client()).collect();
    listeners.iter_mut().for_each(|listener| _ = listener.call("SUBSCRIBE news"));
    assert_eq!(client.call("PUBSUB NUMSUB news").items().unwrap()[1], Value::Integer(primaries.len() as i64));

    assert_eq!(client.text(&format!("FUNCTION LOAD {LIBRARY}")), "lib");
    let digest = client.text("SCRIPT LOAD 'return 2'");
    for mut node in primaries.iter().map(|node| node.client()) {
        assert_eq!((node.integer("FCALL one 0"), node.integer(&format!("EVALSHA {digest} 0"))), (1, 2));
        let own = node.texts("KEYS *");
        wait_until("one of its keys is drawn", || own.contains(&client.text("RANDOMKEY")));
    }
    client.ok("FLUSHALL");
    primaries.iter().for_each(|node| assert_eq!(node.client().integer("DBSIZE"), 0));
}

#[test]
fn a_new_shard_is_not_missed() {
    let mut nodes = form_cluster(2, 0, &[]);
    nodes.push(cluster_node(&[]));
    let router = stale_router(&nodes);
    let [first, new] = [0, 2].map(|at| nodes[at].address().to_string());
    let output = run_cli(&["cluster", "add-node", &first, &new, "--no-slots", "--yes"]);
    assert!(output.status.success(), "{output:?}");
    nodes[2].import(0..=4000);
    assert_each_is_reached_once(&router, &[&nodes[0], &nodes[1], &nodes[2]]);
}

#[test]
fn a_primary_that_became_a_replica_of_another_shard_is_not_counted() {
    let nodes = form_cluster(2, 0, &[]);
    let router = stale_router(&nodes);
    nodes[1].import(0..=8191);
    nodes.iter().for_each(Node::wait_until_moves_end);
    nodes[0].client().ok(&format!("CLUSTER REPLICATE {}", nodes[1].id()));
    nodes[1].wait_for_cluster("cluster_shard_in_sync", "2");
    assert_each_is_reached_once(&router, &[&nodes[1]]);
}

#[test]
fn requests_that_touch_no_data_do_not_overtake_a_redirected_write() {
    let nodes = form_cluster(2, 0, &[]);
    let router = stale_router(&nodes);
    let mut client = router.client();
    ["SELECT 1", "MULTI", "DISCARD"].into_iter().for_each(|command| client.ok(command));
    nodes[0].import(database_slot(1)..=database_slot(1));
    nodes.iter().for_each(Node::wait_until_moves_end);
    client.send_raw(b"INCR count\nMULTI\nEXEC\nPUBLISH news counted\nINCR count\nQUIT\n");
    assert_eq!(client.read_until_closed(), ":1\r\n+OK\r\n*0\r\n:0\r\n:2\r\n+OK\r\n");
}

#[test]
fn a_dead_primary_is_replaced() {
    let mut nodes = form_cluster(3, 1, &[]);
    nodes[0].wait_for_cluster("cluster_shard_in_sync", "2");
    let router = stale_router(&nodes);
    nodes[0].kill();
    assert_each_is_reached_once(&router, &[&nodes[3], &nodes[1], &nodes[2]]);
}

#[test]
fn counts_are_exact_while_slots_move() {
    let nodes = form_cluster(3, 0, &[]);
    let router = Router::start(&nodes, &[]);
    let client = &mut router.client();
    fill(client);
    thread::scope(|scope| {
        let mover = scope.spawn(|| [1, 2, 0].repeat(4).into_iter().for_each(|shard| nodes[shard].import(0..=5460)));
        while !mover.is_finished() {
            assert_counts(client);
        }
    });
}

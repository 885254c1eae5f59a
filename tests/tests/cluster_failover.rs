//! Replicas and failover, on real nodes. `tests/faults` measures the outages, and cuts the network.

use std::fs;
use std::thread;

use slotwise_proto::slot::key_slot;
use slotwise_tests::{Node, Value, cli_error, cluster_node, form_cluster, key_in_shard, run_cli, wait_for, wait_until};

const WRITES: i64 = 200;

fn count_up(primary: &Node) {
    let mut client = primary.client();
    (0..WRITES).for_each(|_| _ = client.integer("INCR counter"));
}

fn is_serving(node: &Node) -> bool {
    node.client().field("CLUSTER INFO", "cluster_my_slots_served") == "1"
}

#[track_caller]
fn next_primary<'a>(candidates: impl IntoIterator<Item = &'a Node> + Clone) -> &'a Node {
    wait_for("a node serves", || candidates.clone().into_iter().find(|node| is_serving(node)))
}

#[track_caller]
fn wait_until_in_sync(nodes: &[Node]) {
    let count = nodes.len().to_string();
    nodes.iter().for_each(|node| node.wait_for_cluster("cluster_shard_in_sync", &count));
}

#[track_caller]
fn assert_counted(node: &Node, rounds: i64) {
    let mut client = node.client();
    client.ok("READONLY");
    assert_eq!(client.text("GET counter"), (rounds * WRITES).to_string());
}

#[test]
fn a_replica_holds_each_acknowledged_write_and_serves_reads_on_request() {
    let nodes = form_cluster(2, 1, &[]);
    let (key, mut primary, mut replica) = (key_in_shard(0, 2), nodes[0].client(), nodes[2].client());
    let moved = format!("MOVED {} {}", key_slot(key.as_bytes()), nodes[0].address());
    assert_eq!(replica.error(&format!("GET {key}")), moved);
    replica.ok("READONLY");
    primary.ok(&format!("SET {key} value"));
    assert_eq!(replica.text(&format!("GET {key}")), "value");
    assert_eq!(replica.error(&format!("DEL {key}")), moved);
    assert!(replica.error("FLUSHALL").starts_with("READONLY"));
    replica.ok("READWRITE");
    assert_eq!(replica.error(&format!("GET {key}")), moved);
    assert!(primary.texts(&format!("CLUSTER REPLICAS {}", nodes[0].id()))[0].starts_with(&nodes[2].id()));
    assert!(primary.error(&format!("CLUSTER REPLICATE {}", nodes[1].id())).contains("must be empty"));

    replica.ok(&format!("CLUSTER REPLICATE {}", nodes[1].id()));
    assert_eq!(primary.field("CLUSTER INFO", "cluster_shard_in_sync"), "1");
    nodes[1].wait_for_cluster("cluster_shard_in_sync", "3");
    assert_eq!(replica.integer("DBSIZE"), 0);
    nodes[1].client().ok(&format!("SET {} value", key_in_shard(1, 2)));
    replica.ok("CLUSTER RESET");
    assert_eq!(replica.integer("DBSIZE"), 0);
}

#[test]
fn a_killed_primary_is_replaced_and_returns_as_a_replica() {
    let mut nodes = form_cluster(1, 2, &[]);
    nodes[1].client().ok("CONFIG SET replica-priority 0");
    nodes[1].client().ok("CLUSTER SAVECONFIG");
    count_up(&nodes[0]);
    let mut listener = nodes[1].client();
    listener.call("SUBSCRIBE +switch-master");
    nodes[0].kill();
    assert_eq!(next_primary(&nodes[1..]).port(), nodes[2].port());
    let switch = format!("mymaster 127.0.0.1 {} 127.0.0.1 {}", nodes[0].port(), nodes[2].port());
    assert_eq!(listener.connection.receive().unwrap().items().unwrap()[2].text(), Some(&*switch));
    count_up(&nodes[2]);
    nodes[0].restart();
    wait_until_in_sync(&nodes);
    nodes.iter().for_each(|node| assert_counted(node, 2));
}

#[test]
fn a_primary_that_returns_without_its_data_wipes_no_replica() {
    for is_log_lost in [true, false] {
        let mut nodes = form_cluster(1, 1, &[]);
        if !is_log_lost {
            nodes[0].client().ok("CONFIG SET appendonly no");
        }
        count_up(&nodes[0]);
        nodes[0].kill();
        if is_log_lost {
            fs::remove_dir_all(nodes[0].dir().join("appendonlydir")).unwrap();
        }
        nodes[0].restart();
        assert_eq!(next_primary(&nodes).port(), nodes[1].port());
        wait_until_in_sync(&nodes);
        nodes.iter().for_each(|node| assert_counted(node, 1));
    }
}

#[test]
fn a_shard_waits_for_its_operator_when_the_only_in_sync_log_is_lost() {
    let mut nodes = form_cluster(1, 1, &[]);
    count_up(&nodes[0]);
    nodes[1].kill();
    nodes[0].wait_for_cluster("cluster_shard_in_sync", "1");
    nodes[0].kill();
    fs::remove_dir_all(nodes[0].dir().join("appendonlydir")).unwrap();
    nodes[1].restart();
    // The second start finds the empty log that the first one began.
    for _ in 0..2 {
        nodes[0].restart();
        wait_until("the log names the way out", || {
            nodes[0].process.output().contains("has lost its log. Send CLUSTER")
        });
        assert!(nodes[0].client().error("GET counter").starts_with("CLUSTERDOWN"));
    }
    nodes[1].client().ok("CLUSTER FAILOVER TAKEOVER");
    wait_until_in_sync(&nodes);
    nodes.iter().for_each(|node| assert_counted(node, 1));
}

#[test]
fn a_lone_node_without_a_log_resumes_by_itself() {
    let mut nodes = form_cluster(1, 0, &["--appendonly", "no"]);
    count_up(&nodes[0]);
    nodes[0].restart();
    assert_eq!(next_primary(&nodes).client().integer("DBSIZE"), 0);
}

#[test]
fn a_node_without_a_log_starts_its_journal_for_its_first_replica() {
    let mut nodes = form_cluster(1, 0, &["--appendonly", "no"]);
    count_up(&nodes[0]);
    assert_eq!(nodes[0].client().field("INFO replication", "repl_backlog_histlen"), "0");
    for _ in 0..2 {
        let (first, replica) = (nodes[0].address().to_string(), cluster_node(&["--appendonly", "no"]));
        let added =
            run_cli(&["cluster", "add-node", &first, &replica.address().to_string(), "--replica-of", &first, "--yes"]);
        assert!(added.status.success(), "{added:?}");
        nodes.push(replica);
    }
    wait_until_in_sync(&nodes);
    count_up(&nodes[0]);
    nodes[0].process.signal("KILL");
    assert_eq!(next_primary(&nodes[1..]).client().integer("INCR counter"), 2 * WRITES + 1);
}

#[test]
fn a_frozen_primary_wakes_to_no_stale_read_and_no_lost_write() {
    let nodes = form_cluster(1, 2, &[]);
    let mut loyal = nodes[0].client();
    loyal.ok("SET register old");
    nodes[0].process.signal("STOP");
    next_primary(&nodes[1..]).client().ok("SET register new");
    loyal.send_raw(b"GET register\r\nSET register lost\r\n");
    nodes[0].process.signal("CONT");
    for _ in 0..2 {
        assert!(matches!(loyal.connection.receive(), Ok(Value::Error(_)) | Err(_)));
    }
    wait_until_in_sync(&nodes);
    assert_eq!(next_primary(&nodes).client().text("GET register"), "new");
}

#[test]
fn a_silent_replica_is_dropped_and_rejoins() {
    let nodes = form_cluster(1, 1, &[]);
    nodes[1].process.signal("STOP");
    count_up(&nodes[0]);
    assert_eq!(nodes[0].client().field("CLUSTER INFO", "cluster_shard_in_sync"), "1");
    nodes[1].process.signal("CONT");
    wait_until_in_sync(&nodes);
    assert_counted(&nodes[1], 1);
}

#[test]
fn sigterm_hands_over_even_with_two_nodes_and_fails_no_command() {
    let mut nodes = form_cluster(1, 1, &[]);
    let mut client = nodes[0].client();
    let mut acknowledged = client.integer("INCR counter");
    thread::scope(|scope| {
        scope.spawn(|| assert!(nodes[0].stop().success()));
        let refusal = loop {
            match client.call("INCR counter") {
                Value::Integer(count) => acknowledged = count,
                refusal => break refusal,
            }
        };
        assert!(matches!(&refusal, Value::Error(text) if text.starts_with("MOVED")), "{refusal:?}");
    });
    assert_eq!(nodes[1].client().integer("INCR counter"), acknowledged + 1);
}

#[test]
fn the_operator_moves_the_primary_and_takes_over_a_shard_that_waits() {
    let mut nodes = form_cluster(1, 1, &[]);
    let addresses = [0, 1].map(|node| nodes[node].address().to_string());
    assert!(cli_error(&["cluster", "failover", "--yes", &addresses[0]]).contains("is a primary already"));
    for (round, (node, how)) in (1..).zip([(1, None), (0, Some("--force"))]) {
        count_up(&nodes[1 - node]);
        wait_until_in_sync(&nodes);
        let args: Vec<_> = ["cluster", "failover", "--yes", &addresses[node]].into_iter().chain(how).collect();
        assert!(run_cli(&args).status.success());
        assert!(is_serving(&nodes[node]));
        assert_counted(&nodes[node], round);
    }
    wait_until_in_sync(&nodes);

    nodes[0].kill();
    wait_until("the status says what to do", || {
        let status = String::from_utf8(run_cli(&["cluster", "status", &addresses[1]]).stdout).unwrap();
        status.contains("waits for a quorum of its voters") && status.contains("TAKEOVER")
    });
    assert!(nodes[1].process.output().contains("waits for a quorum"));
    assert!(nodes[1].client().error("CLUSTER FAILOVER").contains("use CLUSTER FAILOVER FORCE"));
    assert!(run_cli(&["cluster", "failover", "--yes", "--takeover", &addresses[1]]).status.success());
    count_up(&nodes[1]);
    nodes[0].restart();
    wait_until_in_sync(&nodes);
    assert_counted(&nodes[0], 3);
}

#[test]
fn a_whole_cluster_comes_back_from_a_kill() {
    let mut nodes = form_cluster(1, 2, &[]);
    count_up(&nodes[0]);
    nodes.iter_mut().for_each(Node::kill);
    nodes.iter_mut().for_each(Node::restart);
    assert_counted(next_primary(&nodes), 1);
}

#[test]
fn an_asynchronous_shard_waits_for_no_replica_and_still_fails_over() {
    let mut nodes = form_cluster(1, 2, &["--replication-mode", "async", "--cluster-node-timeout", "60000"]);
    nodes[1].process.signal("STOP");
    count_up(&nodes[0]);
    assert_eq!(nodes[0].client().field("CLUSTER INFO", "cluster_shard_in_sync"), "3");
    nodes[1].process.signal("CONT");
    let mut primary = nodes[0].client();
    primary.ok("SET last write");
    assert_eq!(primary.integer("WAIT 2 0"), 2);
    nodes[0].kill();
    assert_counted(next_primary(&nodes[1..]), 1);
}

#[test]
fn a_transaction_is_checked_again_when_the_role_has_changed() {
    let nodes = form_cluster(1, 1, &[]);
    let queue = |commands: &[&str]| {
        let mut client = nodes[0].client();
        client.ok("MULTI");
        commands.iter().for_each(|command| assert_eq!(client.text(command), "QUEUED"));
        client
    };
    assert!(queue(&["SET a 1", "SET b 1"]).error("EXEC").contains("CROSSSLOT"));
    let mut client = queue(&["SET a 1"]);
    nodes[1].client().ok("CLUSTER FAILOVER");
    wait_until_in_sync(&nodes);
    assert!(client.error("EXEC").contains("MOVED"));
}

#[test]
fn a_stranger_at_the_primarys_address_counts_as_its_death() {
    let mut nodes = form_cluster(1, 2, &["--cluster-node-timeout", "600000"]);
    let id = nodes[0].id();
    count_up(&nodes[0]);
    nodes[1..].iter().for_each(|node| node.process.signal("STOP"));
    nodes[0].kill();
    fs::remove_dir_all(nodes[0].dir().join("appendonlydir")).unwrap();
    fs::remove_file(nodes[0].dir().join("nodes.conf")).unwrap();
    nodes[0].restart();
    nodes[1..].iter().for_each(|node| node.process.signal("CONT"));
    assert_counted(next_primary(&nodes[1..]), 1);
    assert_ne!(nodes[0].id(), id);
    assert_eq!(nodes[0].client().field("CLUSTER INFO", "cluster_known_nodes"), "1");
}

//! Standalone replication between our own nodes.

use std::time::Instant;

use slotwise_tests::{Node, PATIENCE, Value, wait_until};

fn replica_of(primary: &Node, args: &[&str]) -> Node {
    let replica = Node::start(&[args, &["--replicaof", "127.0.0.1", &primary.port().to_string()]].concat());
    wait_for_link(&replica);
    replica
}

fn wait_for_link(replica: &Node) {
    wait_until("the link is up", || replica.client().field("INFO replication", "master_link_status") == "up");
}

#[track_caller]
fn wait_for_value(node: &Node, value: &str) {
    wait_until("the write arrives", || node.client().call("GET k").text() == Some(value));
}

/// How many full and how many partial syncs a node has served.
fn syncs(node: &Node) -> [String; 2] {
    ["sync_full", "sync_partial_ok"].map(|name| node.client().field("INFO stats", name))
}

#[test]
fn a_chain_of_replicas_follows_and_refuses_writes() {
    let primary = Node::start(&[]);
    let mut client = primary.client();
    client.ok("SELECT 2");
    client.ok("SET copied 1");
    let middle = replica_of(&primary, &[]);
    client.ok("SET streamed 1");
    assert_eq!(client.integer("WAIT 1 0"), 1);
    let last = replica_of(&middle, &["--appendonly", "no"]);
    client.ok("SET relayed 1");
    let mut reader = last.client();
    reader.ok("SELECT 2");
    wait_until("all keys arrive", || reader.integer("EXISTS copied streamed relayed") == 3);
    assert!(reader.error("SET k 1").starts_with("READONLY"));
    assert_eq!(last.client().call("ROLE").items().unwrap()[3].text(), Some("connected"));
}

#[test]
fn a_broken_link_or_a_restart_of_either_end_needs_no_new_copy() {
    let mut primary = Node::start(&[]);
    let mut replica = replica_of(&primary, &[]);
    primary.client().integer("CLIENT KILL TYPE replica");
    primary.client().ok("SET k 1");
    wait_for_value(&replica, "1");

    replica.kill();
    primary.client().ok("SET k 2");
    replica.restart();
    wait_for_value(&replica, "2");
    assert_eq!(syncs(&primary), ["1", "2"]);

    replica.kill();
    primary.client().ok("SET k 3");
    primary.restart();
    replica.restart();
    wait_for_value(&replica, "3");
    assert_eq!(syncs(&primary), ["0", "1"]);
}

#[test]
fn after_a_promotion_only_a_node_that_went_further_needs_a_copy() {
    let old = Node::start(&[]);
    let (new, sibling) = (replica_of(&old, &[]), replica_of(&old, &[]));
    let mut client = old.client();
    client.ok("SET k 1");
    assert_eq!(client.integer("WAIT 2 0"), 2);
    let follow = format!("REPLICAOF 127.0.0.1 {}", new.port());
    new.client().ok("REPLICAOF NO ONE");
    wait_until("the log says so", || new.process.output().contains("now a primary"));
    sibling.client().ok(&follow);
    client.ok("SET lost 1");
    client.ok(&follow);
    new.client().ok("SET k 2");
    [&old, &sibling].into_iter().for_each(|node| wait_for_value(node, "2"));
    assert_eq!(client.integer("EXISTS lost"), 0);
    assert_eq!(syncs(&new), ["1", "1"]);
}

#[test]
fn a_replica_that_falls_out_of_the_backlog_is_copied_to() {
    let primary = Node::start(&["--repl-backlog-size", "1kb"]);
    let mut replica = replica_of(&primary, &[]);
    replica.kill();
    primary.client().ok(&format!("MSET big {} k 1", "x".repeat(5000)));
    replica.restart();
    wait_for_value(&replica, "1");
    assert_eq!(syncs(&primary), ["2", "0"]);
}

#[test]
fn a_replica_hides_expired_keys_and_leaves_deleting_to_its_primary() {
    let mut primary = Node::start(&[]);
    let replica = replica_of(&primary, &[]);
    let (mut writer, mut reader) = (primary.client(), replica.client());
    // The pause keeps the primary from deleting the key before it dies.
    writer.transaction(&["SET k 1 PX 100", "CLIENT PAUSE 600000 WRITE"]);
    wait_until("the key arrives", || reader.integer("DBSIZE") == 1);
    primary.kill();
    wait_until("the key is hidden", || reader.integer("EXISTS k") == 0);
    assert_eq!((reader.integer("DBSIZE"), reader.call("RANDOMKEY")), (1, Value::Null));
    primary.restart();
    wait_until("the deletion arrives", || reader.integer("DBSIZE") == 0);
}

#[test]
fn waits_count_replicas_and_disks() {
    let primary = Node::start(&["--min-replicas-to-write", "1", "--appendfsync", "no"]);
    let mut client = primary.client();
    assert!(client.error("SET k 1").starts_with("NOREPLICAS"));
    let replica = replica_of(&primary, &[]);
    wait_until("writes are taken", || client.call("SET k 1").text() == Some("OK"));
    assert_eq!(client.call("WAITAOF 1 1 0"), Value::Array(vec![Value::Integer(1); 2]));
    replica.process.signal("STOP");
    client.ok("SET k 2");
    assert_eq!(client.integer("WAIT 1 50"), 0);
    client.connection.send(&["WAIT", "1", "0"]).unwrap();
    replica.process.signal("CONT");
    assert_eq!(client.connection.receive().unwrap(), Value::Integer(1));
}

#[test]
fn a_replica_logs_in_with_masterauth() {
    let primary = Node::start(&["--requirepass", "sample-phrase"]);
    let port = primary.port().to_string();
    let replica = Node::start(&["--replicaof", "127.0.0.1", &port, "--replica-serve-stale-data", "no"]);
    wait_until("the refusal is logged", || replica.process.output().contains("NOAUTH"));
    assert!(replica.client().error("GET k").starts_with("MASTERDOWN"));
    replica.client().ok("CONFIG SET masterauth sample-phrase");
    wait_for_link(&replica);
}

#[test]
fn data_that_a_replica_cannot_hold_halts_it_with_its_old_data() {
    let (primary, replica) = (Node::start(&[]), Node::start(&["--databases", "2"]));
    let mut client = primary.client();
    ["SELECT 9", "SET k theirs"].iter().for_each(|command| client.ok(command));
    replica.client().ok("SET k ours");
    replica.client().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("it halts", || replica.client().text("INFO replication").contains("master_link_error"));
    assert_eq!(replica.client().text("GET k"), "ours");
}

#[test]
fn a_reader_stays_connected_while_full_copies_arrive() {
    let (primaries, replica) = ([Node::start(&[]), Node::start(&[])], Node::start(&[]));
    let (mut control, mut reader) = (replica.client(), replica.client());
    for (number, primary) in primaries.iter().cycle().take(6).enumerate() {
        primary.client().ok(&format!("SET copy {number}"));
        control.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        let deadline = Instant::now() + PATIENCE;
        // With a long pipeline and no pause, a read is likely to be in the very turn in which the copy lands.
        loop {
            reader.send_raw("GET copy\n".repeat(2000).as_bytes());
            let replies: Vec<_> = (0..2000).map(|_| reader.connection.receive().unwrap()).collect();
            if replies.last() == Some(&Value::Bulk(number.to_string().into())) {
                break;
            }
            assert!(Instant::now() < deadline, "the copy did not arrive");
        }
    }
}

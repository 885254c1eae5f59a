//! SETSLOT, ASK and MIGRATE, on real nodes. The interop tests run `redis-cli --cluster` on them.

use std::net::TcpListener;

use slotwise_proto::slot::database_slot;
use slotwise_tests::{Node, Value, form_cluster, wait_until};

/// The slot of the tag `{b}`, which the first of two shards owns.
const SLOT: u16 = 3300;

fn open_slot(source: &Node, target: &Node) {
    target.client().ok(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", source.id()));
    source.client().ok(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", target.id()));
}

fn migrate(to: &Node, rest: &str) -> String {
    format!("MIGRATE 127.0.0.1 {} '' 0 30000 {rest}", to.port())
}

#[test]
fn an_open_slot_sends_clients_to_wherever_their_keys_are() {
    let nodes = form_cluster(2, 0, &[]);
    let (mut source, mut target) = (nodes[0].client(), nodes[1].client());
    source.ok("MSET {b}gone 1 {b}left 2");
    source.integer("EXPIRE {b}gone 1000");
    open_slot(&nodes[0], &nodes[1]);
    assert_eq!(nodes[0].view_of(&nodes[0].id()).unwrap().pop(), Some(format!("[{SLOT}->-{}]", nodes[1].id())));
    source.ok(&migrate(&nodes[1], "KEYS {b}gone {b}missing"));
    assert_eq!(source.text(&migrate(&nodes[1], "KEYS {b}gone")), "NOKEY");

    assert_eq!(source.text("GET {b}left"), "2");
    assert_eq!(source.error("GET {b}gone"), format!("ASK {SLOT} {}", nodes[1].address()));
    assert!(source.error("MGET {b}gone {b}left").starts_with("TRYAGAIN"));
    target.ok("ASKING");
    assert!(target.integer("TTL {b}gone") > 900);
    assert_eq!(target.error("GET {b}gone"), format!("MOVED {SLOT} {}", nodes[0].address()));
    target.ok("ASKING");
    target.ok("MULTI");
    ["GET {b}gone", "INCR {b}left"].iter().for_each(|command| assert_eq!(target.text(command), "QUEUED"));
    assert!(target.error("EXEC").starts_with("TRYAGAIN"));

    let name_owner = format!("CLUSTER SETSLOT {SLOT} NODE {}", nodes[1].id());
    assert!(source.error(&name_owner).contains("while I still hold keys"));
    source.ok(&migrate(&nodes[1], "KEYS {b}left"));
    source.ok(&name_owner);
    target.ok(&name_owner);
    assert_eq!(target.texts("MGET {b}gone {b}left"), ["1", "2"]);
    assert_eq!(source.error("GET {b}left"), format!("MOVED {SLOT} {}", nodes[1].address()));
    assert!(nodes.iter().all(|node| !node.client().text("CLUSTER NODES").contains('[')));
}

#[test]
fn an_open_slot_stays_open_through_failovers() {
    let mut nodes = form_cluster(2, 1, &[]);
    nodes[0].client().ok("MSET {b}gone 1 {b}left 2");
    open_slot(&nodes[0], &nodes[1]);
    nodes[0].client().ok(&migrate(&nodes[1], "KEYS {b}gone"));
    nodes[3].client().ok("CLUSTER FAILOVER");
    nodes[0].kill();
    nodes[2].wait_for_cluster("cluster_my_slots_served", "1");
    let ask = Value::Error(format!("ASK {SLOT} {}", nodes[3].address()));
    wait_until("the source asks the new target", || nodes[2].client().call("GET {b}gone") == ask);
    let mut target = nodes[3].client();
    target.ok("ASKING");
    assert_eq!(target.text("GET {b}gone"), "1");
}

#[test]
fn a_slot_that_holds_a_database_does_not_move_by_key() {
    let nodes = form_cluster(2, 0, &[]);
    let (slot, mut source) = (database_slot(2), nodes[0].client());
    source.ok("SELECT 2");
    source.ok("SET key value");
    let refusal = source.error(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", nodes[1].id()));
    assert!(refusal.contains("CLUSTER MIGRATION IMPORT"), "{refusal}");
    let refusal = nodes[1].client().error(&format!("CLUSTER SETSLOT {slot} NODE {}", nodes[1].id()));
    assert!(refusal.contains("holds database 2"), "{refusal}");
    assert_eq!(source.text("GET key"), "value");
}

#[test]
fn migrate_to_a_silent_server_holds_up_only_writes_to_its_keys() {
    let (node, silent) = (Node::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let [mut migrating, mut writer, mut other] = [(); 3].map(|()| node.client());
    other.ok("SET key 1");
    migrating
        .send_raw(format!("MIGRATE 127.0.0.1 {} key 0 600000\r\n", silent.local_addr().unwrap().port()).as_bytes());
    let connection = silent.accept().unwrap();
    writer.send_raw(b"INCR key\r\n");
    other.ok("SET unrelated 1");
    assert_eq!(other.text("GET key"), "1");

    drop(connection);
    assert!(matches!(migrating.connection.receive().unwrap(), Value::Error(line) if line.starts_with("IOERR")));
    assert_eq!(writer.connection.receive().unwrap(), Value::Integer(2));
}

#[test]
fn migrate_logs_in_copies_replaces_and_keeps_what_the_target_refuses() {
    let (from, mut to) = (Node::start(&[]), Node::start(&["--requirepass", "secret"]));
    let (mut source, mut target) = (from.client(), to.client());
    source.ok("MSET a 1 b 2");
    target.ok("AUTH secret");
    assert!(source.error(&migrate(&to, "AUTH wrong KEYS a")).contains("WRONGPASS"));
    source.ok(&migrate(&to, "COPY AUTH2 default secret KEYS a"));
    assert!(source.error(&migrate(&to, "KEYS b")).contains("NOAUTH"));
    assert!(source.error(&migrate(&to, "AUTH secret KEYS a b")).contains("BUSYKEY"));
    assert_eq!(source.texts("KEYS *"), ["a"]);
    to.restart();
    source.ok(&migrate(&to, "REPLACE AUTH secret KEYS a"));
    assert_eq!(source.integer("DBSIZE"), 0);
}

//! Clients that wait: for keys, for messages, and for a pause to end.

use slotwise_tests::{Client, Node, Value, form_cluster, wait_until};

fn block(node: &Node, words: &[&str], waiting_before: usize) -> Client {
    let mut client = node.client();
    client.connection.send(words).unwrap();
    let expected = (waiting_before + 1).to_string();
    wait_until("the client waits", || node.client().field("INFO clients", "blocked_clients") == expected);
    client
}

fn texts(client: &mut Client) -> Vec<String> {
    let reply = client.connection.receive().unwrap();
    reply.items().unwrap().iter().filter_map(|item| item.text().map(String::from)).collect()
}

#[test]
fn a_client_that_leaves_takes_no_job_and_a_served_pop_is_logged() {
    let mut node = Node::start(&[]);
    drop(block(&node, &["BLPOP", "jobs", "0"], 0));
    wait_until("the wait is cancelled", || node.client().field("INFO clients", "total_blocking_keys") == "0");
    let mut worker = block(&node, &["BLPOP", "jobs", "0"], 0);
    node.client().integer("RPUSH jobs first second");
    assert_eq!(texts(&mut worker), ["jobs", "first"]);
    node.restart();
    assert_eq!(node.client().texts("LRANGE jobs 0 -1"), ["second"]);
}

#[test]
fn becoming_a_replica_releases_blocked_clients() {
    let (node, primary) = (Node::start(&[]), Node::start(&[]));
    let mut worker = block(&node, &["BZPOPMIN", "jobs", "0"], 0);
    node.client().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    assert!(matches!(worker.connection.receive().unwrap(), Value::Error(text) if text.starts_with("UNBLOCKED")));
}

#[test]
fn a_pause_holds_writes_and_expiry_but_not_reads() {
    let node = Node::start(&[]);
    let mut admin = node.client();
    admin.transaction(&["SET brief 1 PX 1", "CLIENT PAUSE 100000 WRITE"]);
    let mut writer = block(&node, &["SET", "k", "1"], 0);
    wait_until("the key is hidden", || admin.integer("EXISTS brief") == 0);
    assert_eq!(admin.integer("DBSIZE"), 1);
    admin.ok("CLIENT UNPAUSE");
    assert_eq!(writer.connection.receive().unwrap().text(), Some("OK"));
}

#[test]
fn a_message_reaches_every_node_of_a_cluster_whatever_its_size() {
    let nodes = form_cluster(3, 0, &[]);
    let mut listeners: Vec<_> = nodes.iter().map(Node::client).collect();
    listeners.iter_mut().for_each(|listener| _ = listener.call("PSUBSCRIBE news.*"));
    let (mut publisher, large) = (nodes[0].client(), "x".repeat(5 << 20));
    let payloads: Vec<_> = (0..2000).map(|number| number.to_string()).chain([large]).collect();
    payloads.iter().for_each(|payload| publisher.connection.send(&["PUBLISH", "news.today", payload]).unwrap());
    for listener in &mut listeners {
        assert!(payloads.iter().all(|payload| texts(listener)[3] == *payload));
    }
}

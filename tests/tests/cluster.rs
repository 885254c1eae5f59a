//! Slots, redirects and membership, on real nodes.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use slotwise_proto::slot::{database_slot, key_slot};
use slotwise_settings::BUS_PORT_OFFSET;
use slotwise_tests::{Node, Ports, Value, cluster_node, form_cluster, key_in_shard, wait_until};

#[test]
fn a_key_is_served_by_its_owner_and_redirected_by_the_others() {
    let nodes = form_cluster(3, 0, &[]);
    for (shard, owner) in nodes.iter().enumerate() {
        let key = key_in_shard(shard, 3);
        owner.client().ok(&format!("SET {key} value"));
        let moved = format!("MOVED {} {}", key_slot(key.as_bytes()), owner.address());
        assert_eq!(nodes[(shard + 1) % 3].client().error(&format!("GET {key}")), moved);
    }
    let (mut client, key) = (nodes[0].client(), key_in_shard(0, 3));
    assert_eq!(client.error("MGET a b"), "CROSSSLOT Keys in request don't hash to the same slot");
    client.ok(&format!("MSET {{{key}}}a 1 {{{key}}}b 2"));
    let slot = client.integer(&format!("CLUSTER KEYSLOT {key}"));
    assert_eq!(client.integer(&format!("CLUSTER COUNTKEYSINSLOT {slot}")), 3);
    assert_eq!(client.texts(&format!("CLUSTER GETKEYSINSLOT {slot} 2")).len(), 2);
}

#[test]
fn a_database_other_than_0_lives_whole_on_one_shard() {
    let nodes = form_cluster(2, 0, &[]);
    for db in [1, 2] {
        let slot = database_slot(db);
        let owner = usize::from(slot >= 8192);
        let [mut home, mut away] = [owner, 1 - owner].map(|node| nodes[node].client());
        home.ok(&format!("SELECT {db}"));
        away.ok(&format!("SELECT {db}"));
        home.ok("MSET a 1 b 2 c 3");
        assert_eq!(home.integer("DBSIZE"), 3);
        assert_eq!(home.integer(&format!("CLUSTER COUNTKEYSINSLOT {slot}")), 3);
        for command in ["GET a", "DBSIZE", "SCAN 0", "KEYS *", "RANDOMKEY", "FLUSHDB"] {
            assert_eq!(away.error(command), format!("MOVED {slot} {}", nodes[owner].address()), "{command}");
        }
        assert_eq!(away.text("PING"), "PONG");
    }
}

#[test]
fn healthy_shards_serve_while_another_is_down_and_it_resumes_after_a_restart() {
    let mut nodes = form_cluster(3, 0, &[]);
    let (id, key) = (nodes[2].id(), key_in_shard(2, 3));
    nodes[2].kill();
    nodes[0].wait_for_cluster("cluster_state", "fail");
    let line = nodes[0].view_of(&id).unwrap();
    assert_eq!([&line[2], &line[7]], ["master,fail", "disconnected"]);
    let mut client = nodes[0].client();
    assert_eq!(client.error(&format!("GET {key}")), "CLUSTERDOWN The cluster is down");
    client.ok(&format!("SET {} value", key_in_shard(0, 3)));
    client.ok("CONFIG SET cluster-require-full-coverage yes");
    assert_eq!(client.error(&format!("GET {}", key_in_shard(0, 3))), "CLUSTERDOWN The cluster is down");

    nodes[2].restart();
    assert_eq!(nodes[2].id(), id);
    nodes.iter().for_each(|node| node.wait_for_cluster("cluster_state", "ok"));
    nodes[2].client().ok(&format!("SET {key} value"));
}

#[test]
fn a_slot_change_is_in_force_when_it_is_answered_and_survives_a_kill() {
    let mut node = cluster_node(&[]);
    let mut client = node.client();
    assert_eq!(client.error("GET b"), "CLUSTERDOWN Hash slot not served");
    client.send_raw(b"CLUSTER ADDSLOTSRANGE 0 9 3000 4000\r\nSET b 1\r\nCLUSTER DELSLOTS 5\r\n");
    (0..3).for_each(|_| assert_eq!(client.connection.receive().unwrap(), Value::Simple("OK".into())));
    node.restart();
    assert_eq!(node.view_of(&node.id()).unwrap()[8..], ["0-4", "6-9", "3000-4000"]);
}

#[test]
fn announced_addresses_reach_the_other_nodes() {
    let nodes = form_cluster(2, 0, &["--cluster-preferred-endpoint-type", "hostname"]);
    nodes[1].client().ok("CONFIG SET cluster-announce-hostname second.example cluster-announce-port 7001");
    let key = key_in_shard(1, 2);
    let moved = format!("MOVED {} second.example:7001", key_slot(key.as_bytes()));
    wait_until("the redirect names the host", || nodes[0].client().error(&format!("GET {key}")) == moved);
}

#[test]
fn a_cluster_comes_back_through_a_seed_when_every_node_has_moved() {
    let mut nodes = form_cluster(3, 0, &[]);
    let ports = Ports::reserve(3);
    let seed = format!("localhost:{}", ports.first());
    nodes.iter_mut().for_each(Node::kill);
    for (node, port) in nodes.iter_mut().zip(ports.first()..) {
        node.args.extend(["--port".into(), port.to_string(), "--cluster-seeds".into(), seed.clone()]);
        node.respawn();
    }
    let last = format!("127.0.0.1:{}", ports.first() + 2);
    wait_until("the cluster serves", || slotwise_tests::run_cli(&["cluster", "status", &last]).status.success());
}

#[test]
fn a_forgotten_node_leaves_everywhere_and_can_come_back_after_a_reset() {
    let nodes = form_cluster(2, 0, &[]);
    let extra = cluster_node(&[]);
    let (id, meet) = (extra.id(), format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port()));
    extra.client().ok(&meet);
    nodes[1].wait_for_cluster("cluster_shard_voters", "3");
    nodes[0].client().ok(&format!("CLUSTER FORGET {id}"));
    nodes[1].wait_for_cluster("cluster_known_nodes", "2");
    nodes[1].wait_for_cluster("cluster_shard_voters", "2");

    extra.client().ok("CLUSTER RESET");
    assert_eq!(extra.client().field("CLUSTER INFO", "cluster_known_nodes"), "1");
    extra.client().ok(&meet);
    wait_until("the node is back", || nodes[1].view_of(&id).is_some());
    extra.client().ok("CLUSTER RESET HARD");
    assert_ne!(extra.id(), id);
}

#[test]
fn noise_on_the_bus_harms_nothing() {
    let nodes = form_cluster(2, 0, &[]);
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for noise in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 4096], &[&preface[..], &[0xff; 4096]].concat()] {
        TcpStream::connect(("127.0.0.1", nodes[0].port() + BUS_PORT_OFFSET)).unwrap().write_all(noise).unwrap();
    }
    nodes[0].client().ok("CLUSTER DELSLOTS 0");
    nodes[1].wait_for_cluster("cluster_slots_assigned", "16383");
}

#[test]
fn a_state_file_that_cannot_be_used_stops_the_start_and_is_left_alone() {
    let mut node = cluster_node(&[]);
    let (file, dir) = (node.dir().join("nodes.conf"), node.dir().display().to_string());
    let shared = Node::refusal(&["--cluster-enabled", "yes", "--cluster-config-file", &format!("{dir}/nodes.conf")]);
    assert!(shared.contains("another node is using"), "{shared}");

    node.kill();
    let mut cut = fs::read(&file).unwrap();
    cut.pop();
    for (bytes, cause) in [(cut, "it is damaged"), (b"vars currentEpoch 0 lastVoteEpoch 0\n".into(), "Redis")] {
        fs::write(&file, &bytes).unwrap();
        node.respawn();
        assert_eq!(node.process.wait().code(), Some(1));
        assert!(node.process.output().contains(cause), "{}", node.process.output());
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
}

//! Nodes that form a cluster by themselves, and are reached at two addresses.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use slotwise_tests::{Client, Node, Ports, Process, cluster_node, key_in_shard, run_cli, slotwise, wait_until};
use tempfile::TempDir;

use crate::{run, slot_counts};

fn is_ready(node: &Node) -> bool {
    run_cli(&["ready", &node.address().to_string()]).status.success()
}

/// Four stopped nodes that are set to form two shards, each with the others as its seeds.
fn shaped_nodes(external: &Ports) -> Vec<Node> {
    let mut nodes: Vec<_> = (0..4).map(|_| cluster_node(&[])).collect();
    let seeds = nodes.iter().map(|node| format!("localhost:{}", node.port())).collect::<Vec<_>>().join(",");
    for (node, port) in nodes.iter_mut().zip(external.first()..) {
        node.kill();
        let args =
            format!("--cluster-seeds {seeds} --cluster-shards 2 --cluster-replicas 1 --cluster-external-address");
        node.args.extend(args.split(' ').map(String::from).chain([format!("outside.example:{port}")]));
    }
    nodes
}

#[test]
fn nodes_form_one_cluster_once_and_tell_each_client_an_address_that_it_can_reach() {
    let external = Ports::reserve(4);
    let mut nodes = shaped_nodes(&external);
    nodes[1..].iter_mut().for_each(Node::restart);
    nodes[1].wait_for_cluster("cluster_known_nodes", "3");
    assert!(!is_ready(&nodes[1]));
    nodes[0].restart();
    wait_until("every node is ready", || nodes.iter().all(is_ready));
    assert_eq!(slot_counts(&run(&nodes[3], "status")), [8192, 8192]);
    run(&nodes[3], "check");

    let key = key_in_shard(1, 2);
    nodes[1].client().ok(&format!("SET {key} kept"));
    let mut outside = Client::connect((Ipv4Addr::LOCALHOST, external.first()).into());
    let second = format!("outside.example:{}", external.first() + 1);
    assert!(outside.error(&format!("GET {key}")).ends_with(&second) && outside.text("CLUSTER NODES").contains(&second));
    assert!(nodes[0].client().error(&format!("GET {key}")).ends_with(&nodes[1].address().to_string()));

    // Without their state files they are strangers, but two of them hold a key.
    nodes.iter_mut().for_each(Node::kill);
    for node in &mut nodes {
        fs::remove_file(node.dir().join("nodes.conf")).unwrap();
        node.restart();
    }
    wait_until("the first seed says why it waits", || nodes[0].process.output().contains("as an empty node"));
    assert_eq!(nodes[0].client().field("CLUSTER INFO", "cluster_slots_assigned"), "0");
    assert_eq!(nodes[1].client().integer("DBSIZE"), 1);
}

#[test]
fn settings_come_from_the_environment_unless_a_directive_gives_them() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(1));
    let node = |variables: &[(&str, &str)]| {
        let mut command = slotwise();
        command.args(["node", "--maxclients", "70"]).current_dir(dir.path()).envs(variables.iter().copied());
        Process::spawn(command.env("SLOTWISE_PORT", ports.first().to_string()))
    };
    let mut refused = node(&[("SLOTWISE_MAXMEMORY", "1.5gb")]);
    assert!(!refused.wait().success() && refused.output().contains("SLOTWISE_MAXMEMORY"));

    let variables = [
        ("SLOTWISE_CLUSTER_ENABLED", "yes"),
        ("SLOTWISE_CLUSTER_SHARDS", "1"),
        ("SLOTWISE_DIR", ""),
        ("SLOTWISE_REQUIREPASS", "p"),
    ];
    let running = node(&[&variables[..], &[("SLOTWISE_MAXCLIENTS", "50"), ("SLOTWISE_MAXMEMROY", "1gb")]].concat());
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, ports.first()));
    wait_until("it is a cluster by itself", || {
        let mut ready = slotwise();
        ready.args(["ready", &address.to_string()]).env("SLOTWISE_REQUIREPASS", "p").output().unwrap().status.success()
    });
    let mut client = Client::connect(address);
    client.ok("AUTH p");
    assert_eq!(client.texts("CONFIG GET maxclients")[1], "70");
    assert!(running.output().contains("SLOTWISE_MAXMEMROY"));
}

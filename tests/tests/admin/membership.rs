//! Replicas come and go, and nodes restart, while clients work.

use slotwise_tests::{Router, cluster_node, form_cluster, wait_until};

use crate::load::Load;
use crate::{addresses, assert_refused, attempt, run, slot_counts, spawn};

#[test]
fn replicas_join_take_over_and_leave_without_a_client_error() {
    let (old, new) = (form_cluster(2, 0, &[]), [cluster_node(&[]), cluster_node(&[])]);
    let router = Router::start(&old, &[]);
    let load = Load::start(&old[0], &router);
    assert_refused(&old[0], "upgrade", "no replica to stand in");
    let add = format!("add-node {} --replica", addresses(&new));
    let status = run(&old[0], &add);
    assert!((0..2).all(|shard| status["shards"][shard]["nodes"][1]["state"] == "in sync"), "{status:#}");
    assert_eq!(run(&old[0], &add)["changed"], false);
    assert_refused(&old[0], &format!("add-node {}", new[0].address()), "as a replica");

    assert_refused(&old[0], "failover", "is a primary already");
    assert_refused(&old[0], "failover zz", "no node of this cluster");
    let status = run(&old[0], &format!("failover {:.6}", new[1].id()));
    assert_eq!(status["shards"][1]["nodes"][0]["id"], new[1].id());

    // A primary, which is also the node that is asked, and a replica.
    let remove = format!("remove-node {}", addresses(&old));
    assert_eq!(slot_counts(&run(&old[0], &remove)), [8192, 8192]);
    assert_eq!(run(&new[0], &remove)["changed"], false);
    for node in &old {
        assert_eq!(node.client().field("CLUSTER INFO", "cluster_known_nodes"), "1");
        assert_eq!(node.client().integer("DBSIZE"), 0);
    }
    run(&new[0], &format!("add-node {} --replica-of {}", old[0].address(), new[1].address()));
    load.finish();
}

#[test]
fn the_last_copy_is_kept_unless_the_operator_gives_it_up() {
    let mut nodes = form_cluster(3, 0, &[]);
    assert_refused(&nodes[0], &format!("remove-node {}", addresses(&nodes)), "last copy");
    let stranger = form_cluster(1, 0, &[]);
    assert_refused(&nodes[0], &format!("add-node {}", stranger[0].address()), "already has slots");
    let remove = format!("remove-node {:.8}", nodes[2].id());
    nodes[2].kill();
    nodes[0].wait_for_cluster("cluster_state", "fail");
    assert_refused(&nodes[0], &remove, "last copy");
    assert_refused(&nodes[0], "rebalance", "out of reach");
    let (code, verdict) = attempt(&nodes[0], "check");
    assert!(code == Some(1) && verdict["problems"][0]["remedy"].as_str().unwrap().contains("--lose-data"));
    run(&nodes[0], &format!("{remove} --lose-data"));
    run(&nodes[0], "fix");
    assert_eq!(slot_counts(&run(&nodes[0], "status")), [8192, 8192]);
}

#[test]
fn upgrade_restarts_every_node_without_a_client_error() {
    let mut nodes = form_cluster(2, 1, &[]);
    let router = Router::start(&nodes, &[]);
    let load = Load::through(&router);
    let (mut upgrade, mut restarted) = (spawn(&nodes[0], "upgrade"), Vec::new());
    while upgrade.status().is_none() {
        // What systemd would do.
        wait_until("a node stops, or the upgrade ends", || {
            let stopped = nodes.iter_mut().position(|node| node.process.status().is_some());
            stopped.inspect(|&at| nodes[at].restart());
            restarted.extend(stopped);
            stopped.is_some() || upgrade.status().is_some()
        });
    }
    assert!(upgrade.wait().success(), "{}", upgrade.output());
    assert_eq!(restarted, [2, 3, 0, 1]);
    assert!(upgrade.output().contains(&format!("Restarted {} (4 of 4)", nodes[1].address())));
    assert_eq!(nodes[0].client().field("INFO", "role"), "master");
    load.finish();
}

#[test]
fn an_interrupted_upgrade_names_the_node_that_it_left_down() {
    let mut nodes = form_cluster(1, 1, &[]);
    let mut upgrade = spawn(&nodes[0], "upgrade");
    nodes[1].process.wait();
    upgrade.signal("INT");
    assert_eq!(upgrade.wait().code(), Some(130));
    let (output, absence) = (upgrade.output(), format!("{} is not back", nodes[1].address()));
    assert!(output.contains("must start it again") && output.contains(&absence) && !output.contains("Restarted"));
}

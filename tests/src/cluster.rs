//! Clusters of real nodes, and the admin CLI that forms them.

use std::process::Output;

use slotwise_proto::slot::key_slot;

use crate::{Node, slotwise, wait_for};

/// Runs the binary to its end.
pub fn run_cli(args: &[&str]) -> Output {
    slotwise().args(args).env_remove("SLOTWISE_PASSWORD").output().expect("the binary runs")
}

/// Runs a command that must fail, and gives its message.
#[track_caller]
pub fn cli_error(args: &[&str]) -> String {
    let output = run_cli(args);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{args:?}: {output:?}");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A cluster node that has met no other.
#[track_caller]
pub fn cluster_node(args: &[&str]) -> Node {
    Node::start(&[&["--cluster-enabled", "yes"], args].concat())
}

/// Starts and forms a cluster. Node `i` begins as the primary of shard `i`; the later nodes are replicas in turn.
#[track_caller]
pub fn form_cluster(shards: usize, replicas: usize, args: &[&str]) -> Vec<Node> {
    let nodes: Vec<_> = (0..shards * (1 + replicas)).map(|_| cluster_node(args)).collect();
    let mut create = slotwise();
    create.args(["cluster", "create", "--yes", "--replicas", &replicas.to_string()]);
    let output = create.args(nodes.iter().map(|node| node.address().to_string())).output().expect("the binary runs");
    assert!(output.status.success(), "{output:?}");
    nodes
}

/// A key that shard `shard` of an even split into `shards` owns.
pub fn key_in_shard(shard: usize, shards: usize) -> String {
    let middle = (2 * shard + 1) * 8192 / shards;
    (0..).map(|n| format!("key{n}")).find(|key| usize::from(key_slot(key.as_bytes())).abs_diff(middle) < 100).unwrap()
}

impl Node {
    #[track_caller]
    pub fn id(&self) -> String {
        self.client().text("CLUSTER MYID")
    }

    /// The columns of the CLUSTER NODES line for the node with this id.
    #[track_caller]
    pub fn view_of(&self, id: &str) -> Option<Vec<String>> {
        let lines = self.client().text("CLUSTER NODES");
        lines.lines().find(|line| line.starts_with(id)).map(|line| line.split(' ').map(str::to_owned).collect())
    }

    /// Waits until a field of CLUSTER INFO has this value.
    #[track_caller]
    pub fn wait_for_cluster(&self, field: &str, value: &str) {
        let what = format!("{field} is {value}");
        wait_for(&what, || (self.client().field("CLUSTER INFO", field) == value).then_some(()));
    }
}

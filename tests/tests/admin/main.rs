//! The verbs of `slotwise cluster` that an operator uses after `create`.

mod backup;
mod contents;
mod formation;
mod load;
mod looking;
mod membership;
mod resharding;

use std::process::Command;

use serde_json::Value as Json;
use slotwise_tests::{Node, Process, slotwise};

/// `line` is a verb and what follows the node's address.
fn command(node: &Node, line: &str) -> Command {
    let (mut command, mut words) = (slotwise(), line.split(' '));
    command.env_remove("SLOTWISE_PASSWORD").args(["cluster", "--yes"]).args(words.next());
    command.arg(node.address().to_string()).args(words);
    command
}

/// Runs a verb, and gives its exit code and its JSON.
#[track_caller]
fn attempt(node: &Node, line: &str) -> (Option<i32>, Json) {
    let output = command(node, line).arg("--json").output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}")))
}

#[track_caller]
fn run(node: &Node, line: &str) -> Json {
    let (code, report) = attempt(node, line);
    assert_eq!(code, Some(0), "{line}: {report:#}");
    report
}

#[track_caller]
fn assert_refused(node: &Node, line: &str, cause: &str) {
    let output = command(node, line).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)) && message.contains(cause), "{line}: {message}");
}

fn spawn(node: &Node, line: &str) -> Process {
    Process::spawn(&mut command(node, line))
}

fn addresses(nodes: &[Node]) -> String {
    nodes.iter().map(|node| node.address().to_string()).collect::<Vec<_>>().join(" ")
}

/// How many slots each shard has, fewest first.
fn slot_counts(status: &Json) -> Vec<u64> {
    let len = |range: &Json| range[1].as_u64().unwrap() - range[0].as_u64().unwrap() + 1;
    let shards = status["shards"].as_array().unwrap().iter();
    let mut counts: Vec<_> = shards.map(|shard| shard["slots"].as_array().unwrap().iter().map(len).sum()).collect();
    counts.sort_unstable();
    counts
}

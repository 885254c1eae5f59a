//! A harness for testing Slotwise as real processes. The tests themselves are in `tests/tests/`.
//!
//! ```no_run
//! use slotwise_tests::Node;
//!
//! let mut node = Node::start(&["--maxclients", "100"]);
//! node.client().ok("SET greeting hello");
//! node.kill();
//! node.restart();
//! assert_eq!(node.client().text("PING"), "PONG");
//! ```

mod binary;
mod client;
mod cluster;
mod moves;
mod node;
mod ports;
mod process;
mod router;

use std::thread;
use std::time::{Duration, Instant};

pub use binary::slotwise;
pub use client::Client;
pub use cluster::{cli_error, cluster_node, form_cluster, key_in_shard, run_cli};
pub use node::Node;
pub use ports::Ports;
pub use process::Process;
pub use router::Router;
pub use slotwise_proto::resp::Value;

/// How long anything may take before a test fails: ample for a debug build on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `condition` holds. `what` completes "gave up waiting until ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Polls until `attempt` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

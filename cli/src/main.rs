//! The `slotwise` binary.

mod cluster;
mod remote;
mod router;
mod up;

use std::ffi::OsString;

use clap::Parser;
use slotwise_settings::Settings;

#[global_allocator]
static ALLOCATOR: slotwise_store::memory::CountingAllocator = slotwise_store::memory::CountingAllocator;

/// A Redis-compatible sharded cluster.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs a whole cluster on this machine. Ctrl-C stops it; run again, it resumes with its data
    Up(up::Up),
    /// Runs one node, with redis-server's command line: [redis.conf] [--directive value ...]
    Node {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Runs the router, which makes a cluster look like one plain Redis
    Router(router::Options),
    /// Forms, inspects and steers a cluster of running nodes
    Cluster(cluster::Cluster),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Up(up) => up.run(),
        Command::Node { args } => {
            up::stop_with_parent();
            slotwise_server::run(Settings::from_command_line(args)?)
        }
        Command::Router(router) => router.run(),
        Command::Cluster(cluster) => cluster.run(),
    }
}

//! The `slotwise` binary.

use std::ffi::OsString;

use clap::Parser;
use slotwise_settings::Settings;

#[global_allocator]
static ALLOCATOR: slotwise_store::memory::CountingAllocator = slotwise_store::memory::CountingAllocator;

/// A Redis-compatible sharded cluster.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs one node, with redis-server's command line: [redis.conf] [--directive value ...]
    Node {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Node { args } => slotwise_server::run(Settings::from_command_line(args)?),
    }
}

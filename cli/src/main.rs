//! The `slotwise` binary.

mod cluster;
mod interrupt;
mod parallel;
mod password;
mod ready;
mod remote;
mod replies;
mod router;
mod slots;
mod text;
mod up;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use slotwise_settings::Settings;

#[global_allocator]
static ALLOCATOR: slotwise_store::memory::CountingAllocator = slotwise_store::memory::CountingAllocator;

/// A Redis-compatible sharded cluster.
#[derive(Parser)]
#[command(name = "slotwise", version)]
enum Command {
    /// Runs a whole cluster on this machine. Ctrl-C stops it; run again, it resumes with its data
    Up(up::Up),
    /// Runs one node, with redis-server's command line: [redis.conf] [--directive value ...]
    Node {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Runs the router, which makes a cluster look like one plain Redis
    Router(Box<router::Options>),
    /// Forms, inspects and steers a cluster of running nodes
    Cluster(Box<cluster::Cluster>),
    /// Exits with 0 if a node or a router is fit to serve: a health check for containers and scripts
    Ready(ready::Ready),
    /// Prints a script that makes a shell complete this program's verbs and options
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    // They would double the size of a small process. A node allows them once it has grown.
    slotwise_store::memory::allow_huge_pages(false);
    let args = cluster::acl::shield_rules(std::env::args_os().collect());
    let Err(error) = run(Command::parse_from(args)) else { return ExitCode::SUCCESS };
    if error.is::<interrupt::Interrupted>() {
        eprintln!("Interrupted.");
        return interrupt::EXIT_CODE.into();
    }
    // It may quote a file's name or content, or a server.
    eprintln!("Error: {}", replies::printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Up(up) => up.run(),
        Command::Node { args } => {
            up::stop_with_parent();
            slotwise_server::run(Settings::from_command_line(args)?)
        }
        Command::Router(router) => router.run(),
        Command::Cluster(cluster) => cluster.run(),
        Command::Ready(ready) => ready.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "slotwise", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

//! `slotwise cluster`: the admin verbs.
//!
//! A verb takes a [`Survey`] of the nodes, refuses what it can see to be a mistake, has the [`Console`] approve its
//! plan, carries it out, and reports.

pub mod acl;
mod add_node;
mod balance;
mod bigkeys;
mod call;
mod check;
mod config;
mod console;
pub mod create;
mod data;
mod failover;
mod fix;
mod functions;
mod hotkeys;
mod moves;
mod newcomer;
mod policy;
mod remove_node;
mod reshard;
mod slot_stats;
pub mod status;
pub mod survey;
mod top;
mod upgrade;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use self::console::Console;
use self::status::Status;
use self::survey::Survey;
use crate::interrupt::Interrupted;
use crate::remote::{Access, AccessOptions, Address};

#[derive(Args)]
#[command(after_help = "A NODE is its HOST:PORT, or the start of its id.")]
pub struct Cluster {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten, next_help_heading = "Options of every verb")]
    console: Console,
    #[command(flatten)]
    access: AccessOptions,
}

#[derive(Args)]
pub struct Entry {
    /// Any node of the cluster
    #[arg(value_name = "HOST:PORT")]
    node: Address,
}

/// The arguments of a verb that has verbs of its own.
#[derive(Args)]
struct WithAction<A: Subcommand> {
    #[command(flatten)]
    entry: Entry,
    #[command(subcommand)]
    action: A,
}

#[derive(Subcommand)]
enum Verb {
    /// Joins empty nodes into a cluster, and shares the slots among them
    Create(create::Create),
    /// Shows each shard and node. Exits with 1 unless every slot is served
    Status(Entry),
    /// Names each problem and its remedy. Exits with 1 if there is more than a warning
    Check(Entry),
    /// Gives unowned slots an owner, finishes half-moved ones, and copies missing functions
    Fix(Entry),
    /// Adds nodes as new shards, which take a fair share of the slots, or as replicas
    AddNode(add_node::AddNode),
    /// Takes nodes out of the cluster, after handing over or moving their slots
    RemoveNode(remove_node::RemoveNode),
    /// Moves slots to a shard, by range or by count
    Move(reshard::MoveSlots),
    /// Evens out slots, memory or load, moving as little as possible
    Rebalance(reshard::Rebalance),
    /// Makes a replica the primary of its shard, losing no write
    Failover(failover::Failover),
    /// Restarts the nodes one by one, while the cluster serves
    Upgrade(upgrade::Upgrade),
    /// Writes the whole cluster, as it is at one moment, to RDB files
    Backup(data::backup::Backup),
    /// Fills an empty cluster from a backup, or from Redis's RDB files
    Restore(data::restore::Restore),
    /// Copies a live Redis or Valkey into an empty cluster, and follows it until the cut-over
    Import(data::import::Import),
    /// Lists the keys and prefixes that take most memory, and flags the risky ones
    Bigkeys(bigkeys::BigKeys),
    /// Lists the keys that take most CPU time and network
    Hotkeys(hotkeys::HotKeys),
    /// Sets, deletes or lists the users of the whole cluster, for nodes that are down or join later too
    Acl(WithAction<acl::Action>),
    /// Sets or lists the settings of the whole cluster, for nodes that are down or join later too
    Config(WithAction<config::Action>),
    /// Runs one command on every node
    Call(call::Call),
    /// Shows load, memory, lag, moves and slot heat, live
    Top(top::Top),
}

impl Cluster {
    pub fn run(self) -> Result<()> {
        let Self { verb, mut console, access } = self;
        // The others say for themselves how to continue.
        let is_repeatable = matches!(
            verb,
            Verb::Create(_) | Verb::Fix(_) | Verb::AddNode(_) | Verb::RemoveNode(_) | Verb::Rebalance(_)
        );
        access.load().and_then(|access| verb.run(&mut console, &access)).inspect_err(|error| {
            if is_repeatable && error.is::<Interrupted>() {
                eprintln!("Run this again to continue.");
            }
            console.report_failure(error);
        })
    }
}

impl Verb {
    fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        match self {
            Self::Status(entry) => {
                let status = Status::of(&Survey::take_settled(&entry.node, access)?);
                console.report(&status)?;
                ensure!(status.serving, "some slots are not served");
                Ok(())
            }
            Self::Check(entry) => check::run(console, &Survey::take_settled(&entry.node, access)?),
            Self::Fix(entry) => fix::run(console, &Survey::take_settled(&entry.node, access)?),
            Self::Create(verb) => verb.run(console, access),
            Self::AddNode(verb) => verb.run(console, access),
            Self::RemoveNode(verb) => verb.run(console, access),
            Self::Move(verb) => verb.run(console, access),
            Self::Rebalance(verb) => verb.run(console, access),
            Self::Failover(verb) => verb.run(console, access),
            Self::Upgrade(verb) => verb.run(console, access),
            Self::Backup(verb) => verb.run(console, access),
            Self::Restore(verb) => verb.run(console, access),
            Self::Import(verb) => verb.run(console, access),
            Self::Bigkeys(verb) => verb.run(console, access),
            Self::Hotkeys(verb) => verb.run(console, access),
            Self::Acl(verb) => verb.action.run(&verb.entry.node, console, access),
            Self::Config(verb) => verb.action.run(&verb.entry.node, console, access),
            Self::Call(verb) => verb.run(console, access),
            Self::Top(verb) => verb.run(console, access),
        }
    }
}

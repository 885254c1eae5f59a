//! `slotwise cluster`: the admin verbs.

pub mod create;
pub mod status;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use self::create::Plan;
use self::status::Status;
use crate::remote::{Address, Remote};

#[derive(Args)]
pub struct Cluster {
    #[command(subcommand)]
    verb: Verb,
    /// Do not ask for confirmation
    #[arg(long, short, global = true)]
    yes: bool,
    /// Print the cluster's status as JSON, and nothing else on standard output
    #[arg(long, global = true)]
    json: bool,
    /// The nodes' requirepass
    #[arg(long, global = true, env = "SLOTWISE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

#[derive(Subcommand)]
enum Verb {
    /// Joins empty nodes into a cluster, and shares the slots among them
    Create {
        #[arg(value_name = "HOST:PORT", required = true)]
        nodes: Vec<Address>,
        /// Replicas of each primary
        #[arg(long, default_value_t = 0)]
        replicas: u16,
    },
    /// Shows each shard and node, and what is wrong. Exits with 1 unless every slot is served
    Status {
        /// Any node of the cluster
        #[arg(value_name = "HOST:PORT")]
        node: Address,
    },
    /// Makes a replica the primary of its shard, losing no write
    Failover {
        #[arg(value_name = "HOST:PORT")]
        replica: Address,
        /// Hold the vote without the primary
        #[arg(long, conflicts_with = "takeover")]
        force: bool,
        /// Hold no vote. This is the way past a lost quorum, and may lose acknowledged writes
        #[arg(long)]
        takeover: bool,
    },
}

impl Cluster {
    pub fn run(self) -> Result<()> {
        let password = self.password.as_deref();
        let asked = match &self.verb {
            Verb::Create { nodes, replicas } => {
                let remotes = nodes.iter().map(|node| Remote::connect(node, password)).collect::<Result<_>>()?;
                let mut plan = Plan::new(remotes, usize::from(*replicas))?;
                plan.check_nodes_are_new()?;
                eprint!("{plan}");
                self.confirm("Create this cluster?")?;
                plan.carry_out(&mut || Ok(()))?;
                &nodes[0]
            }
            Verb::Status { node } => node,
            Verb::Failover { replica, force, takeover } => {
                let mut remote = Remote::connect(replica, password)?;
                ensure!(remote.myself()?.is("slave"), "{replica} is a primary already: name the replica to promote");
                let (option, risk) = match (force, takeover) {
                    (_, true) => (Some("TAKEOVER"), " without a vote, which may lose acknowledged writes"),
                    _ => (force.then_some("FORCE"), ""),
                };
                self.confirm(&format!("Make {replica} the primary of its shard{risk}?"))?;
                remote.call(&["CLUSTER", "FAILOVER"].into_iter().chain(option).collect::<Vec<_>>())?;
                replica
            }
        };
        let status = Status::gather(asked, password)?;
        let text = if self.json { serde_json::to_string_pretty(&status)? + "\n" } else { status.to_string() };
        io::stdout().write_all(text.as_bytes())?;
        ensure!(status.serving || !matches!(self.verb, Verb::Status { .. }), "some slots are not served");
        Ok(())
    }

    fn confirm(&self, question: &str) -> Result<()> {
        if !self.yes {
            eprint!("{question} [y/N] ");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase();
            ensure!(answer == "y" || answer == "yes", "nothing was changed: answer yes, or pass --yes");
        }
        Ok(())
    }
}

//! `upgrade`: restarts the nodes one by one, each as a replica.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use clap::{Args, value_parser};
use serde_json::json;
use slotwise_proto::resp::Value;

use super::console::{Console, Plan, spinner};
use super::status::Status;
use super::survey::{Node, Survey};
use super::{Entry, failover};
use crate::remote::Access;
use crate::replies::printable;

#[derive(Args)]
pub struct Upgrade {
    #[command(flatten)]
    entry: Entry,
    /// A shell command that restarts the node at $NODE_HOST and $NODE_PORT, whose id is $NODE_ID [default: send it
    /// SHUTDOWN, and leave the start to systemd or Docker]
    #[arg(long, value_name = "COMMAND")]
    restart: Option<String>,
    /// Leave out the nodes that have started since this Unix time
    #[arg(long, value_name = "SECONDS")]
    since: Option<u64>,
    /// Also restart primaries that have no replica. Their slots are not served meanwhile
    #[arg(long)]
    allow_outage: bool,
    /// How long a node may take to be back and in sync
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Upgrade {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let survey = Survey::take_at_rest(&self.entry.node, access)?;
        require_health(&survey)?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        // Uptimes are rounded down, so a node that started just before the time may seem to have started at it.
        let is_due = |node: &&Node| {
            self.since.is_none_or(|it| now - node.figure("uptime_in_seconds").unwrap_or(0).min(now) <= it)
        };
        let (mut due, mut plan) = (survey.nodes.iter().filter(is_due).collect::<Vec<_>>(), Plan::default());
        due.sort_by_key(|node| node.is_primary());
        for node in &due {
            let (address, shard) = (node.address(), survey.shard_of(node));
            let manner = match (node.is_primary(), shard.replicas.is_empty()) {
                (false, _) => "",
                (true, false) => ", while a replica stands in for it",
                (true, true) if shard.slots().is_empty() => "",
                (true, true) => {
                    ensure!(
                        self.allow_outage,
                        "{address} has no replica to stand in for it: add one, or pass --allow-outage"
                    );
                    ", with an outage of its slots"
                }
            };
            plan.step("restart", format_args!("Restart {address}{manner}"), json!({ "node": address }));
        }
        if plan.is_empty() {
            return console.nothing_to_do("every node has started since then");
        }
        if self.restart.is_none() {
            plan.note(
                "Each is sent SHUTDOWN, and systemd or Docker must start it again. Without them, pass --restart.",
            );
        }
        if !console.approve(plan, "Restart them, one at a time?")? {
            return Ok(());
        }
        let outcome = (1..).zip(&due).try_for_each(|(number, node)| {
            let (name, start) = (format!("{} ({number} of {})", node.address(), due.len()), Instant::now());
            self.cycle(&survey, node.id(), &format!("Restarting {name}"))?;
            eprintln!("Restarted {name} in {:.1} s.", start.elapsed().as_secs_f64());
            anyhow::Ok(())
        });
        outcome.inspect_err(|_| eprintln!("To continue, run this again with --since {}", self.since.unwrap_or(now)))?;
        console.report(&Status::of(&survey.again()?))
    }

    /// Restarts a node, and gives it back its role.
    fn cycle(&self, survey: &Survey, id: &str, label: &str) -> Result<()> {
        let (patience, waiting) = (Duration::from_secs(self.timeout.into()), spinner(label));
        let show = |error: &anyhow::Error| waiting.set_message(format!(": {error:#}"));
        let before = survey.when(patience, |now| require_health(now).inspect_err(show))?;
        let node = before.known(id)?;
        let stand_in = before.shard_of(node).replicas.into_iter().next().filter(|_| node.is_primary());
        if let Some(replica) = stand_in {
            waiting.set_message(format!(": handing over to {}", replica.address()));
            failover::promote(&before, replica, None)?;
            failover::let_clients_leave(&mut [before.connect(node)?])?;
        }
        // The command writes to the same terminal.
        waiting.suspend(|| self.restart(&before, node))?;
        let run_id = |node: &Node| anyhow::Ok(node.visited()?.info.get("run_id").map(str::to_owned));
        let is_back = |now: &Survey| {
            ensure!(run_id(now.known(id)?)? != run_id(node)?, "it has not restarted");
            require_health(now)
        };
        let after = before.when(patience, |now| is_back(now).inspect_err(show));
        let after = after.inspect_err(|_| waiting.suspend(|| eprintln!("{} is not back yet.", node.address())))?;
        if stand_in.is_some() && !after.known(id)?.is_primary() {
            waiting.set_message(": taking its role back");
            failover::promote(&after, after.known(id)?, None)?;
        }
        Ok(())
    }

    fn restart(&self, survey: &Survey, node: &Node) -> Result<()> {
        let address = node.address();
        let Some(command) = &self.restart else {
            let mut remote = survey.connect(node)?;
            remote.send(&["SHUTDOWN"])?;
            // A node that stops gives no reply.
            if let Ok(Value::Error(error)) = remote.receive() {
                bail!("{address} refuses to stop: {}", printable(&error));
            }
            return Ok(());
        };
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env_remove("SLOTWISE_PASSWORD").stdin(Stdio::null()).stdout(std::io::stderr());
        shell.env("NODE_HOST", node.member.hostname.as_ref().unwrap_or(&address.host));
        let status = shell.env("NODE_PORT", address.port.to_string()).env("NODE_ID", node.id()).status()?;
        ensure!(status.success(), "the command that restarts {address} failed ({status})");
        Ok(())
    }
}

/// A restart takes a copy and a vote away, so none may be missing already.
fn require_health(survey: &Survey) -> Result<()> {
    for node in &survey.nodes {
        let is_linked = node.visited()?.info.get("master_link_status").is_none_or(|status| status == "up");
        ensure!(is_linked, "{} is not linked to its primary", node.address());
        ensure!(matches!(node.state(), "serving" | "in sync"), "{} is {}", node.address(), node.state());
    }
    survey.require_agreement()
}

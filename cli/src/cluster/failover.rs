//! `failover`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;

use super::Entry;
use super::console::{Console, Plan};
use super::status::Status;
use super::survey::{AGREEMENT, Node, Survey};
use crate::remote::{Access, Remote};
use crate::{interrupt, text};

#[derive(Args)]
pub struct Failover {
    #[command(flatten)]
    entry: Entry,
    /// The replica to promote [default: the node at HOST:PORT]
    #[arg(value_name = "NODE")]
    replica: Option<String>,
    /// Hold the vote without the primary
    #[arg(long, conflicts_with = "takeover")]
    force: bool,
    /// Hold no vote. This is the way past a lost quorum, and may lose acknowledged writes
    #[arg(long)]
    takeover: bool,
}

impl Failover {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let survey = Survey::take_settled(&self.entry.node, access)?;
        let heir = self.replica.as_ref().map_or(Ok(survey.entry()), |name| survey.find(name))?;
        let (shard, address) = (survey.shard_of(heir), heir.address());
        // A restarted primary that cannot win its vote is listed as the primary still.
        if heir.is_primary() && (heir.is_serving() || !self.takeover) {
            let replicas = text::list(shard.replicas.iter().map(|node| node.address()));
            let hint = if replicas.is_empty() { "it has no replica".into() } else { format!("name one of {replicas}") };
            bail!("{address} is a primary already: {hint}");
        }
        heir.visited()?;
        ensure!(heir.is_in_sync || self.takeover, "{address} is not in sync, and may lack acknowledged writes");
        let (option, manner) = match (self.force, self.takeover) {
            (_, true) => (Some("TAKEOVER"), ", without a vote, which may lose acknowledged writes"),
            (true, _) => (Some("FORCE"), ", by a vote without it"),
            _ => (None, ""),
        };
        let (old, mut plan) = (shard.primary.address(), Plan::default());
        let text = format!("Make {address} the primary in place of {old}{manner}");
        plan.step("failover", text, json!({ "from": old, "to": address }));
        if !console.approve(plan, "Fail over?")? {
            return Ok(());
        }
        console.report(&Status::of(&promote(&survey, heir, option)?))
    }
}

/// Gives the cluster once every node knows the new primary. After a planned failover, the shard's copies that were in
/// sync are so again.
pub fn promote(survey: &Survey, heir: &Node, option: Option<&str>) -> Result<Survey> {
    let (mut remote, request) = (survey.connect(heir)?, ["CLUSTER", "FAILOVER"].into_iter().chain(option));
    let request: Vec<_> = request.collect();
    // A replica that has just restarted is listed as in sync a moment before it may stand.
    interrupt::retry_while("Wait until it is in sync", AGREEMENT, || remote.call(&request))?;
    let shard = survey.shard_of(heir);
    let copies: Vec<_> =
        shard.nodes().filter(|node| option.is_none() && node.is_in_sync && node.visit.is_ok()).collect();
    survey.when(AGREEMENT, |now| {
        let heir = now.known(heir.id())?;
        ensure!(heir.is_primary() && heir.is_serving(), "{} is not serving as the primary", heir.address());
        for copy in &copies {
            ensure!(
                now.known(copy.id())?.is_in_sync,
                "{} is the primary, but {} is not in sync",
                heir.address(),
                copy.address()
            );
        }
        // A primary that is replaced by force may be one that hears no news.
        if option.is_none() { now.require_agreement() } else { Ok(()) }
    })
}

/// A node that is reset or stopped can no longer tell clients where to go, so this waits a little for redirects to cease.
pub fn let_clients_leave(remotes: &mut [Remote]) -> Result<()> {
    const QUIET: Duration = Duration::from_millis(500);
    const PATIENCE: Duration = Duration::from_secs(5);
    let mut errors = || -> Result<u64> {
        remotes.iter_mut().map(|remote| Ok(remote.fields(&["INFO", "stats"])?.number("total_error_replies"))).sum()
    };
    let (start, mut before) = (Instant::now(), errors()?);
    loop {
        interrupt::sleep(QUIET);
        interrupt::check()?;
        if std::mem::replace(&mut before, errors()?) == before || start.elapsed() > PATIENCE {
            return Ok(());
        }
    }
}

//! `check`: what is wrong with a cluster, and the remedy for each thing.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use slotwise_gossip::placement::Place;

use super::console::Console;
use super::functions::Libraries;
use super::survey::{Node, Survey};
use crate::replies::printable;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    /// Something is broken now.
    Error,
    /// It works, but is at risk.
    Warning,
}

#[derive(Serialize)]
pub struct Problem {
    severity: Severity,
    what: String,
    remedy: String,
}

impl Problem {
    pub fn headline(&self) -> String {
        format!("{}: {}", if self.severity == Severity::Error { "Problem" } else { "Warning" }, self.what)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  Remedy: {}", self.headline(), self.remedy)
    }
}

#[derive(Serialize)]
struct Verdict {
    /// There is nothing worse than a warning.
    ok: bool,
    nodes: usize,
    problems: Vec<Problem>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems.iter().try_for_each(|problem| writeln!(f, "{problem}"))?;
        if self.ok {
            let nodes = text::count(self.nodes, "node");
            writeln!(f, "OK: {nodes} in agreement, every slot served, and every replica in sync.")?;
        }
        Ok(())
    }
}

/// Reports the problems, and fails if any is more than a warning.
pub fn run(console: &mut Console, survey: &Survey) -> Result<()> {
    let mut findings = Findings::of(survey);
    findings.functions()?;
    let problems = findings.finish();
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    console.report(&Verdict { ok: errors == 0, nodes: survey.nodes.len(), problems })?;
    ensure!(errors == 0, "found {}", text::count(errors, "problem"));
    Ok(())
}

/// The problems that show in a survey, the worst first.
pub fn problems(survey: &Survey) -> Vec<Problem> {
    Findings::of(survey).finish()
}

struct Findings<'a> {
    survey: &'a Survey,
    problems: Vec<Problem>,
}

impl<'a> Findings<'a> {
    fn of(survey: &'a Survey) -> Self {
        let mut findings = Self { survey, problems: Vec::new() };
        findings.slots();
        survey.nodes.iter().for_each(|node| findings.node(node));
        findings.shards();
        findings
    }

    fn finish(mut self) -> Vec<Problem> {
        self.problems.sort_by_key(|problem| problem.severity);
        self.problems
    }

    fn error(&mut self, what: String, remedy: impl Into<String>) {
        self.problems.push(Problem { severity: Severity::Error, what, remedy: remedy.into() });
    }

    fn warning(&mut self, what: String, remedy: impl Into<String>) {
        self.problems.push(Problem { severity: Severity::Warning, what, remedy: remedy.into() });
    }

    fn command(&self, verb: &str, rest: &str) -> String {
        format!("`{}`", format!("slotwise cluster {verb} {} {rest}", self.survey.entry().route).trim_end())
    }

    fn slots(&mut self) {
        let (unassigned, open, fix) = (self.survey.unassigned(), self.survey.open_slots(), self.command("fix", ""));
        if !unassigned.is_empty() {
            self.error(format!("slots {} have no owner", unassigned.brief()), format!("{fix} gives them one."));
        }
        if !open.is_empty() {
            let remedy = format!("unless redis-cli is still resharding, {fix} finishes the move.");
            self.error(format!("slots {} are half moved, key by key", open.brief()), remedy);
        }
        if let Err(error) = self.survey.require_agreement() {
            self.error(
                error.to_string(),
                "news takes a moment; if this lasts, let the nodes reach each other's bus ports.",
            );
        }
    }

    fn node(&mut self, node: &Node) {
        let (address, id) = (node.address(), format!("{:.8}", node.id()));
        let shard = self.survey.shard_of(node);
        let heir = shard.replicas.iter().find(|replica| replica.visit.is_ok()).map(|it| format!("{:.8}", it.id()));
        let takeover = heir.map(|heir| self.command("failover", &format!("{heir} --takeover")));
        let visit = match &node.visit {
            Ok(visit) => visit,
            Err(error) => {
                let remedy = match takeover {
                    _ if !node.is_primary() || shard.slots().is_empty() => {
                        self.command("remove-node", &id) + " forgets it"
                    }
                    Some(takeover) => {
                        format!("and no replica takes over, {takeover} forces one to, and may lose writes")
                    }
                    None => format!(
                        "restore a backup, or give its keys up with {}",
                        self.command("remove-node", &format!("{id} --lose-data"))
                    ),
                };
                let what = format!("the {} {id} is {}: {error:#}", node.role(), node.state());
                return self.error(what, format!("start it again. If it is gone for good, {remedy}."));
            }
        };
        if node.member.is("fail") || node.member.is("fail?") {
            let remedy = format!("let them reach its bus port, {}.", node.member.bus_port);
            self.error(format!("{address} answers clients, but other nodes cannot reach it"), remedy);
        } else if let Some(wait) = visit.cluster.get("cluster_shard_waits_for") {
            let otherwise = takeover.map_or(String::new(), |it| {
                format!(" If they are gone, {it} goes on without them, and may lose writes.")
            });
            self.error(
                format!("{address} waits for {}", printable(wait)),
                format!("bring those nodes back.{otherwise}"),
            );
        } else if node.is_primary() && !node.is_serving() {
            self.error(
                format!("the primary {address} is not serving"),
                "a vote takes a moment; if this lasts, read its log.",
            );
        } else if !node.is_primary() && !node.is_in_sync {
            let cause = visit.info.get("master_link_error").map_or(String::new(), |it| format!(": {}", printable(it)));
            let remedy = "it joins by itself once it has copied its primary; if this lasts, read its log.";
            self.error(format!("the replica {address} is not in sync{cause}"), remedy);
        }
        let statuses = ["aof_last_write_status", "aof_last_bgrewrite_status", "rdb_last_bgsave_status"];
        if statuses.iter().any(|name| visit.info.get(name) == Some("err")) {
            self.error(format!("{address} cannot write its files"), "free or repair its disk; its log has the cause.");
        }
        let (used, most) = (visit.info.number("used_memory"), visit.info.number("maxmemory"));
        if most > 0 && used > most / 10 * 9 && visit.info.get("maxmemory_policy") == Some("noeviction") {
            let remedy = format!("raise maxmemory, add a shard, or run {}.", self.command("rebalance", "--by memory"));
            self.warning(
                format!("{address} uses {} of {}, and refuses writes when full", text::size(used), text::size(most)),
                remedy,
            );
        }
    }

    fn shards(&mut self) {
        let survey = self.survey;
        let has_replicas = survey.nodes.iter().any(|node| !node.is_primary());
        let places: Vec<_> = survey.visits().map(|(node, _)| node.place()).collect();
        for shard in survey.shards().filter(|shard| shard.nodes().all(|node| node.visit.is_ok())) {
            let (address, place) = (shard.primary.address(), shard.primary.place());
            let add = self.command("add-node", &format!("NEW_HOST:PORT --replica-of {:.8}", shard.primary.id()));
            let is_on_other_host = |other: &Place| other.host != place.host;
            let is_in_other_zone = |other: &Place| other.zone != place.zone;
            let mates: Vec<_> = shard.replicas.iter().map(|replica| replica.place()).collect();
            if shard.slots().is_empty() {
                self.warning(format!("{address} has no slots"), self.command("rebalance", "") + " gives it a share.");
            } else if mates.is_empty() {
                if has_replicas {
                    self.warning(format!("{address} has no replica"), add + " gives it one.");
                }
            } else if places.iter().any(is_on_other_host) && !mates.iter().any(is_on_other_host) {
                self.warning(format!("{address} and its replicas are on one host"), add + " with a node elsewhere.");
            } else if place.zone.is_some() && places.iter().any(is_in_other_zone) && !mates.iter().any(is_in_other_zone)
            {
                self.warning(format!("{address} and its replicas are in one zone"), add + " with a node elsewhere.");
            }
        }
        let mut versions: Vec<_> = survey.visits().filter_map(|(_, it)| it.info.get("slotwise_version")).collect();
        versions.sort_unstable();
        versions.dedup();
        if versions.len() > 1 {
            let what = format!("the nodes run versions {}", printable(&text::list(versions)));
            self.warning(what, format!("install one version everywhere, and run {}.", self.command("upgrade", "")));
        }
    }

    fn functions(&mut self) -> Result<()> {
        let libraries = Libraries::gather(self.survey)?;
        for gap in libraries.gaps() {
            let what = format!("{} lacks the function library {}", gap.node.address(), gap.name);
            self.error(what, self.command("fix", "") + " copies it.");
        }
        for name in libraries.conflicts() {
            let remedy = self.command("call", "FUNCTION LOAD REPLACE CODE") + " gives them all the same.";
            self.error(format!("primaries have different code for the function library {name}"), remedy);
        }
        Ok(())
    }
}

//! What `acl` and `config` share: one node is told, and the others are watched until they know.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use slotwise_proto::resp::Value;

use super::console::{Console, Plan};
use super::survey::{AGREEMENT, Survey, VISITS};
use crate::remote::{Address, Remote};
use crate::replies::{bytes, escaped, items};
use crate::{interrupt, parallel, text};

/// A line of CONFIG SHARED.
#[derive(Serialize)]
pub struct Rule {
    #[serde(skip)]
    pub is_user: bool,
    pub name: String,
    /// `None` once it has been deleted.
    pub value: Option<String>,
    #[serde(skip)]
    stamp: i64,
}

pub fn rules(remote: &mut Remote) -> Result<Vec<Rule>> {
    let parse = |line: &Value| {
        let [kind, name, value, stamp] = items(line) else { return None };
        let value = (*value != Value::Null).then(|| escaped(bytes(value)));
        Some(Rule { is_user: bytes(kind) == b"user", name: escaped(bytes(name)), value, stamp: stamp.integer()? })
    };
    Ok(items(&remote.call(&["CONFIG", "SHARED"])?).iter().filter_map(parse).collect())
}

#[derive(Serialize)]
struct Report {
    reached: Vec<Address>,
    pending: Vec<Address>,
}

/// Has the user approve `description`, sends the command to the entry node, and waits until it has spread.
pub fn change(console: &mut Console, survey: &Survey, action: &str, description: &str, command: &[&str]) -> Result<()> {
    let mut plan = Plan::default();
    plan.step(action, format!("{description} on every node, now and later"), json!({}));
    if !console.approve(plan, "Go ahead?")? {
        return Ok(());
    }
    // Each is connected first, since the change may be to the password.
    let mut remotes =
        parallel::map(VISITS, &survey.nodes, |node| (node, node.visited().and_then(|_| survey.connect(node))));
    remotes.sort_by_key(|(node, _)| !node.member.is("myself"));
    let entry = remotes[0].1.as_mut().map_err(|error| anyhow::anyhow!("{error:#}"))?;
    entry.call(command)?;
    // The change may have taken away our own right to ask.
    let latest = rules(entry).ok().and_then(|rules| rules.into_iter().max_by_key(|rule| rule.stamp));
    let has_latest = |known: Vec<Rule>| {
        let covers =
            |rule: &Rule, it: &Rule| (rule.is_user, &rule.name) == (it.is_user, &it.name) && rule.stamp >= it.stamp;
        latest.as_ref().is_some_and(|latest| known.iter().any(|rule| covers(rule, latest)))
    };
    let outcomes = parallel::map(VISITS, remotes, |(node, remote)| {
        let knows = |remote: &mut Remote| {
            ensure!(has_latest(rules(remote)?));
            Ok(())
        };
        let remote = remote.ok().filter(|_| latest.is_some());
        (node.address().clone(), remote.is_some_and(|mut it| interrupt::retry(AGREEMENT, || knows(&mut it)).is_ok()))
    });
    let nodes = |wanted| outcomes.iter().filter(|(_, has_it)| *has_it == wanted).map(|it| it.0.clone()).collect();
    console.report(&Report { reached: nodes(true), pending: nodes(false) })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The change has reached {}.", text::count(self.reached.len(), "node"))?;
        if !self.pending.is_empty() {
            writeln!(f, "Not confirmed on {}. A node gets it as soon as it is in touch.", text::list(&self.pending))?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
pub struct Listing {
    pub shared: Vec<Rule>,
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shared.is_empty() {
            return writeln!(f, "Nothing is set for the whole cluster.");
        }
        self.shared
            .iter()
            .try_for_each(|rule| writeln!(f, "{} {}", rule.name, rule.value.as_deref().unwrap_or_default()))
    }
}

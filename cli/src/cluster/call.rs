//! `call`: one command on every node.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::{Value as Json, json};
use slotwise_proto::commands::{self, Flags, Spec};
use slotwise_proto::resp::{OwnedArgs, Value};

use super::Entry;
use super::console::{Console, Plan};
use super::survey::{Node, Survey, VISITS};
use crate::remote::{Access, Address};
use crate::replies::{escaped, printable};
use crate::{parallel, text};

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    entry: Entry,
    /// Put -- before the command if one of its words starts with a dash
    #[arg(value_name = "COMMAND", required = true, allow_negative_numbers = true)]
    words: Vec<OsString>,
    /// Only on primaries, as is the default for a command that writes
    #[arg(long, conflicts_with = "replicas")]
    primaries: bool,
    /// Only on replicas
    #[arg(long)]
    replicas: bool,
}

#[derive(Serialize)]
struct Report {
    replies: Vec<Reply>,
}

#[derive(Serialize)]
struct Reply {
    node: Address,
    id: String,
    role: &'static str,
    reply: Json,
    error: Option<String>,
    #[serde(skip)]
    lines: Vec<String>,
}

impl Call {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let words: Vec<_> = self.words.iter().map(|word| word.as_bytes()).collect();
        let spec = commands::find(OwnedArgs::new(&words).args());
        let is_for_primaries =
            self.primaries || (!self.replicas && spec.is_some_and(|it| it.flags.contains(Flags::WRITE)));
        let survey = Survey::take(&self.entry.node, access)?;
        let is_chosen = |node: &&Node| if node.is_primary() { !self.replicas } else { !is_for_primaries };
        let nodes: Vec<_> = survey.nodes.iter().filter(is_chosen).collect();
        ensure!(!nodes.is_empty(), "the cluster has no replicas");
        if console.is_dry_run() || !spec.is_some_and(only_reads) {
            // The arguments may hold a password.
            let name = spec.map_or_else(|| escaped(words[0]), |spec| spec.name.replace('|', " ").to_uppercase());
            let (addresses, mut plan) = (nodes.iter().map(|node| node.address()).collect::<Vec<_>>(), Plan::default());
            nodes.iter().try_for_each(|node| node.visited().map(drop))?;
            let text = format!("Run {name} on {}", text::list(&addresses));
            plan.step("call", text, json!({ "command": name, "nodes": addresses }));
            if !console.approve(plan, "Go ahead?")? {
                return Ok(());
            }
        }
        let replies = parallel::map(VISITS, nodes, |node| {
            let outcome = node.visited().and_then(|_| survey.connect(node)?.try_call(&words));
            let value = outcome.unwrap_or_else(|error| Value::Error(format!("{error:#}")));
            let error = if let Value::Error(error) = &value { Some(error.clone()) } else { None };
            let reply = if error.is_some() { Json::Null } else { to_json(&value) };
            Reply {
                node: node.address().clone(),
                id: node.id().into(),
                role: node.role(),
                reply,
                error,
                lines: lines(&value),
            }
        });
        let (failed, count) = (replies.iter().filter(|it| it.error.is_some()).count(), replies.len());
        console.report(&Report { replies })?;
        ensure!(failed == 0, "it failed on {failed} of {}", text::count(count, "node"));
        Ok(())
    }
}

/// Whether a command needs no confirmation. The table's flags do not tell looking from changing among the others.
fn only_reads(spec: &Spec) -> bool {
    const LOOKS: &str = "ping echo time info role lastsave command get list len nodes slots shards links myid \
        myshardid keyslot countkeysinslot slot-stats stats usage doctor latest history histogram users whoami getuser cat \
        exists channels numsub numpat help";
    let last = spec.name.rsplit('|').next().unwrap_or_default();
    spec.flags.contains(Flags::READ_ONLY) || LOOKS.split_whitespace().any(|word| word == last)
}

/// Bytes that are not UTF-8 are given in hexadecimal.
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Simple(text) => json!(text),
        Value::Error(text) => json!({ "error": text }),
        Value::Integer(number) => json!(number),
        Value::Bulk(bytes) => value.text().map_or_else(|| json!({ "hex": hex::encode(bytes) }), Json::from),
        Value::Array(items) => items.iter().map(to_json).collect(),
    }
}

fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Null => vec!["(nil)".into()],
        Value::Simple(text) => vec![printable(text)],
        Value::Error(text) => vec![format!("(error) {}", printable(text))],
        Value::Integer(number) => vec![number.to_string()],
        Value::Bulk(bytes) => {
            let lines = bytes.trim_ascii_end().split(|&byte| byte == b'\n');
            lines.map(|line| escaped(line.strip_suffix(b"\r").unwrap_or(line))).collect()
        }
        Value::Array(items) if items.is_empty() => vec!["(empty)".into()],
        Value::Array(items) => {
            let width = items.len().to_string().len();
            let numbered = |(number, item)| {
                let leads = [format!("{number:width$}) ")].into_iter().chain(std::iter::repeat(" ".repeat(width + 2)));
                leads.zip(lines(item)).map(|(lead, line)| lead + &line)
            };
            (1..).zip(items).flat_map(numbered).collect()
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.replies.iter().map(|it| it.node.to_string().len()).max().unwrap_or(0);
        for Reply { node, role, lines, .. } in &self.replies {
            let name = format!("{:width$}  {role}  ", node.to_string());
            let leads = [name.clone()].into_iter().chain(std::iter::repeat(" ".repeat(name.len())));
            leads.zip(lines).try_for_each(|(lead, line)| writeln!(f, "{}", (lead + line).trim_end()))?;
        }
        Ok(())
    }
}

//! `acl`: the users of the whole cluster.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::Subcommand;

use super::Verb;
use super::console::Console;
use super::policy::{self, Listing};
use super::survey::Survey;
use crate::remote::{Access, Address};
use crate::replies::{bytes, escaped, items, printable};

#[derive(Subcommand)]
pub enum Action {
    /// Makes or changes a user, with the rules of ACL SETUSER
    #[command(visible_alias = "setuser", alias = "SETUSER")]
    Set {
        name: String,
        #[arg(value_name = "RULE")]
        rules: Vec<String>,
    },
    /// Deletes a user, and closes its connections
    #[command(visible_alias = "deluser", alias = "DELUSER")]
    Delete { name: String },
    /// Shows the users that were set for the whole cluster
    #[command(alias = "LIST")]
    List,
}

/// Puts a space before each rule such as `-@dangerous`, which would otherwise be taken for a run of short options.
pub fn shield_rules(mut args: Vec<OsString>) -> Vec<OsString> {
    let is_rule = |arg: &&mut OsString| matches!(arg.as_encoded_bytes(), [b'-', second, _, ..] if *second != b'-');
    let verb = args.iter().filter_map(|arg| arg.to_str()).find(|arg| Verb::has_subcommand(arg));
    if args.get(1).is_some_and(|arg| arg == "cluster") && verb == Some("acl") {
        let after_action =
            args.iter_mut().skip_while(|arg| !["set", "setuser"].iter().any(|it| arg.eq_ignore_ascii_case(it)));
        after_action
            .filter(is_rule)
            .for_each(|arg| *arg = [" ".as_ref(), arg.as_os_str()].into_iter().collect::<OsString>());
    }
    args
}

impl Action {
    pub fn run(&self, entry: &Address, console: &mut Console, access: &Access) -> Result<()> {
        match self {
            Self::Set { name, rules } => {
                let rules = rules.iter().map(|rule| rule.trim_start());
                let command: Vec<_> = ["ACL", "SHARE", name].into_iter().chain(rules).collect();
                policy::change(
                    console,
                    &Survey::take(entry, access)?,
                    "set-user",
                    &format!("Set the user {}", printable(name)),
                    &command,
                )
            }
            Self::Delete { name } => {
                ensure!(name != access.user(), "log in as another user to delete this one");
                let description = format!("Delete the user {}", printable(name));
                policy::change(
                    console,
                    &Survey::take(entry, access)?,
                    "delete-user",
                    &description,
                    &["ACL", "UNSHARE", name],
                )
            }
            Self::List => {
                let mut remote = access.connect(entry)?;
                let lines: Vec<_> =
                    items(&remote.call(&["ACL", "LIST"])?).iter().map(|it| escaped(bytes(it))).collect();
                let mut shared = policy::rules(&mut remote)?;
                shared.retain(|rule| rule.is_user && rule.value.is_some());
                for rule in &mut shared {
                    let lead = format!("user {} ", rule.name);
                    rule.value = lines.iter().find_map(|line| line.strip_prefix(&lead)).map(String::from);
                }
                console.report(&Listing { shared })
            }
        }
    }
}

//! `config`: the settings of the whole cluster.

use anyhow::{Result, ensure};
use clap::Subcommand;
use slotwise_settings::{is_secret, proper_name};

use super::console::Console;
use super::policy::{self, Listing};
use super::survey::Survey;
use crate::remote::{Access, Address};
use crate::replies::printable;
use crate::text;

#[derive(Subcommand)]
pub enum Action {
    /// Changes settings as CONFIG SET does. They override each node's config file
    #[command(alias = "SET")]
    Set {
        #[arg(value_names = ["NAME", "VALUE"], required = true, num_args = 2.., allow_negative_numbers = true)]
        pairs: Vec<String>,
    },
    /// Lets each node go back to its own value when it next starts
    Unset { name: String },
    /// Shows the settings that were set for the whole cluster
    List,
}

impl Action {
    pub fn run(&self, entry: &Address, console: &mut Console, access: &Access) -> Result<()> {
        match self {
            Self::Set { pairs } => {
                let (survey, (settings, odd)) = (Survey::take(entry, access)?, pairs.as_chunks());
                ensure!(odd.is_empty(), "each name needs one value: quote a value of several words");
                Self::keep_nobody_out(&survey, settings)?;
                let describe = |[name, value]: &[String; 2]| match is_secret(name.as_bytes()) {
                    true => printable(name),
                    false => format!("{} to {value:?}", printable(name)),
                };
                let description = format!("Set {}", text::list(settings.iter().map(describe)));
                let command: Vec<_> = ["CONFIG", "SHARE"].into_iter().chain(pairs.iter().map(String::as_str)).collect();
                policy::change(console, &survey, "set", &description, &command)
            }
            Self::Unset { name } => {
                let description = format!("Stop overriding {}", printable(name));
                policy::change(
                    console,
                    &Survey::take(entry, access)?,
                    "unset",
                    &description,
                    &["CONFIG", "UNSHARE", name],
                )
            }
            Self::List => {
                let mut shared = policy::rules(&mut access.connect(entry)?)?;
                shared.retain(|rule| !rule.is_user && rule.value.is_some());
                console.report(&Listing { shared })
            }
        }
    }

    /// A node that misses a change of the bus's secret could not come back to hear of it.
    fn keep_nobody_out(survey: &Survey, settings: &[[String; 2]]) -> Result<()> {
        let absent: Vec<_> = survey.nodes.iter().filter(|node| node.visit.is_err()).map(|it| it.address()).collect();
        let mut remote = survey.connect(survey.entry())?;
        // The first of these that has a value is the secret.
        for source in ["cluster-secret", "masterauth", "requirepass"] {
            let is_changed = settings.iter().any(|[name, _]| proper_name(name.as_bytes()) == Some(source));
            ensure!(
                !is_changed || absent.is_empty(),
                "{source} is the secret of the bus, and changing it would lock out {}",
                text::list(&absent)
            );
            if remote.setting(source)?.is_some_and(|value| !value.is_empty()) {
                break;
            }
        }
        Ok(())
    }
}

//! The users and settings that hold for the whole cluster: this node's copy, its file, and putting it in force.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Context;
use slotwise_engine::{ClientId, CommandError, Engine, Share};
use slotwise_gossip::{Policy, Rule};
use slotwise_proto::resp::Reply;
use slotwise_settings::{is_secret, proper_name};

use crate::cluster::Membership;
use crate::config_file;
use crate::listener::Listeners;

#[derive(Default)]
pub struct Keeper {
    policy: Policy,
    file: PathBuf,
}

impl Keeper {
    /// It overrides the config file and the `aclfile`, before any client is served.
    pub fn load(engine: &mut Engine, listeners: &mut Listeners) -> anyhow::Result<Self> {
        let file = engine.settings.cluster_config_file.with_added_extension("policy");
        let policy = match std::fs::read(&file) {
            _ if !engine.settings.cluster_enabled => Policy::default(),
            Err(error) if error.kind() == ErrorKind::NotFound => Policy::default(),
            outcome => {
                Policy::from_file(&outcome.with_context(|| format!("cannot read {file:?}"))?).with_context(|| {
                    format!(
                        "{file:?} is damaged or of a later version; without it, the node asks the others for theirs"
                    )
                })?
            }
        };
        apply_settings(&policy.rules, engine, listeners);
        apply_users(&policy.rules, engine);
        Ok(Self { policy, file })
    }

    pub fn tell(&self, cluster: &Membership) {
        cluster.set_policy(self.policy.clone(), false);
    }

    /// For after `ACL LOAD`.
    pub fn restore_users(&self, engine: &mut Engine) {
        apply_users(&self.policy.rules, engine);
    }

    /// Takes in what other nodes have sent.
    #[inline]
    pub fn review(&mut self, engine: &mut Engine, listeners: &mut Listeners, cluster: &mut Membership) {
        // What one cluster decided must not be carried into the next.
        let was_reset = std::mem::take(&mut cluster.was_reset);
        if was_reset {
            self.policy = Policy::default();
        }
        let news = cluster.heard_policy.take().map(|theirs| self.policy.merge(theirs)).unwrap_or_default();
        if was_reset || !news.is_empty() {
            news.iter().for_each(announce);
            apply_settings(&news, engine, listeners);
            apply_users(&news, engine);
            _ = self.save().inspect_err(|error| tracing::error!("{error}"));
            self.tell(cluster);
        }
    }

    pub fn answer(
        &mut self,
        client: ClientId,
        share: Share,
        engine: &mut Engine,
        listeners: &mut Listeners,
        cluster: &Membership,
    ) {
        if let Share::List = share {
            return engine.answer(client, |out| {
                self.list(out);
                Ok(())
            });
        }
        let outcome = self.change(share, engine, listeners).and_then(|()| {
            cluster.set_policy(self.policy.clone(), true);
            self.save()
        });
        engine.answer(client, |out| outcome.map(|()| out.ok()));
    }

    fn change(&mut self, share: Share, engine: &mut Engine, listeners: &mut Listeners) -> Result<(), CommandError> {
        let (mut policy, now) = (self.policy.clone(), engine.now() as u64);
        let name_of = |name: &[u8]| {
            proper_name(name)
                .map(str::as_bytes)
                .ok_or_else(|| CommandError::quoting("ERR Unknown setting '", name, "'"))
        };
        match &share {
            Share::User(name, line) => policy.decree(true, name, line.clone(), now),
            Share::Release(name) => policy.decree(false, name_of(name)?, None, now),
            Share::Settings(pairs) => {
                let verdict = engine.settings.check_sharing(pairs.iter().map(|(name, value)| (&name[..], &value[..])));
                verdict.map_err(|error| CommandError::Setting(error.into()))?;
                for (name, value) in pairs {
                    policy.decree(false, name_of(name)?, Some(value.clone()), now);
                }
            }
            Share::List => {}
        }
        if policy.is_too_large() && policy.to_file().len() > self.policy.to_file().len() {
            return Err(CommandError::Sharing(
                "the cluster's users and settings would pass their limit of 1 MB".into(),
            ));
        }
        match share {
            Share::User(name, line) => engine.adopt_user(&name, line.as_deref())?,
            Share::Settings(pairs) => listeners.configure(engine, &pairs)?,
            Share::Release(_) | Share::List => {}
        }
        self.policy.merge(policy).iter().for_each(announce);
        Ok(())
    }

    fn save(&self) -> Result<(), CommandError> {
        config_file::replace(&self.file, &self.policy.to_file()).map_err(|error| {
            CommandError::Sharing(
                format!("the change is in force, but {:?} cannot be written: {error}", self.file).into(),
            )
        })
    }

    fn list(&self, out: &mut Reply) {
        out.array(self.policy.rules.len());
        for Rule { is_user, name, value, stamp } in &self.policy.rules {
            let is_hidden = *is_user || is_secret(name);
            out.array(4);
            out.bulk(if *is_user { "user" } else { "setting" });
            out.bulk(name);
            out.bulk_or_null(value.as_deref().map(|value| if is_hidden { b"(redacted)" } else { value }));
            out.integer(*stamp);
        }
    }
}

fn announce(rule: &Rule) {
    let change = match (rule.is_user, rule.value.is_some()) {
        (true, true) => "sets the user",
        (true, false) => "deletes the user",
        (false, true) => "sets",
        (false, false) => "leaves to each node",
    };
    tracing::info!("The cluster {change} {}", rule.name.escape_ascii());
}

fn apply_settings(rules: &[Rule], engine: &mut Engine, listeners: &mut Listeners) {
    let settings = rules.iter().filter(|rule| !rule.is_user);
    let pairs: Vec<_> = settings.filter_map(|rule| Some((rule.name.clone(), rule.value.clone()?))).collect();
    // Some, such as a certificate and its key, can only change together.
    if !pairs.is_empty() && listeners.configure(engine, &pairs).is_err() {
        for pair in pairs {
            _ = listeners
                .configure(engine, &[pair])
                .inspect_err(|error| tracing::warn!("cannot follow the cluster: {error}"));
        }
    }
}

fn apply_users(rules: &[Rule], engine: &mut Engine) {
    for Rule { name, value, .. } in rules.iter().filter(|rule| rule.is_user) {
        if engine.adopt_user(name, value.as_deref()).is_err() {
            tracing::warn!(
                "cannot follow the cluster: user {} has a rule that this version lacks",
                name.escape_ascii()
            );
        }
    }
}

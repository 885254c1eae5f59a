//! CONFIG.

use slotwise_proto::commands::{ConfigCommand, lookup_full_name};
use slotwise_settings::is_protected;

use super::prelude::*;
use crate::request::{Request, Share};

pub fn handle(command: ConfigCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        ConfigCommand::Get => {
            let found = cx.engine.settings.get(args.from(2));
            out.map(found.len());
            for (name, value) in found {
                out.bulk(name);
                out.bulk(value);
            }
        }
        ConfigCommand::Set => {
            if !args.len().is_multiple_of(2) {
                return Err(CommandError::Syntax);
            }
            let pairs = args.from(2).step_by(2).zip(args.from(3).step_by(2));
            let (old, mut new) = (&cx.engine.settings, cx.engine.settings.clone());
            if cx.engine.persistence.is_loading && pairs.clone().any(|(name, _)| is_protected(name)) {
                return Err(CommandError::Loading);
            }
            let is_trusted = old.enable_protected_configs.admits(cx.session.peer.is_local());
            new.set_as(is_trusted, pairs.clone()).map_err(|error| CommandError::Setting(error.into()))?;
            // Naming a TLS setting has its files read again, even if it stays as it is.
            let names_tls = pairs.clone().any(|(name, _)| name.to_ascii_lowercase().starts_with(b"tls-"));
            if !new.listens_like(old) || (names_tls && new.tls().is_some()) {
                cx.defer(out, Request::Configure(pairs.map(|(name, value)| (name.into(), value.into())).collect()));
                return Ok(());
            }
            cx.engine.settings = new;
            cx.engine.apply_settings();
            out.ok();
        }
        ConfigCommand::Share if !args.len().is_multiple_of(2) => return Err(CommandError::Syntax),
        ConfigCommand::Share => {
            let pairs = (2..args.len()).step_by(2).map(|at| (args.at(at).into(), args.at(at + 1).into()));
            cx.share(b"config|set", args, out, Share::Settings(pairs.collect()))?;
        }
        ConfigCommand::Unshare => cx.share(b"config|set", args, out, Share::Release(args.at(2).into()))?,
        ConfigCommand::Shared => cx.share(b"config|get", args, out, Share::List)?,
        ConfigCommand::ResetStat => {
            cx.engine.reset_stats();
            out.ok();
        }
        ConfigCommand::Rewrite if cx.engine.settings.config_file.is_none() => return Err(CommandError::NoConfigFile),
        ConfigCommand::Rewrite => cx.defer(out, Request::RewriteConfig),
        ConfigCommand::Help => super::help::help(args, out)?,
    }
    Ok(())
}

impl Context<'_> {
    /// Whoever may not do a thing on one node, with the command `local_form`, may not do it on all.
    pub(super) fn share(&mut self, local_form: &[u8], args: Args<'_>, out: &Reply, share: Share) -> Outcome {
        self.authorize(args.with_spec(lookup_full_name(local_form).expect("the command exists")))?;
        self.engine.cluster.as_ref().ok_or(CommandError::ClusterDisabled)?;
        self.defer(out, Request::Share(share));
        Ok(())
    }
}

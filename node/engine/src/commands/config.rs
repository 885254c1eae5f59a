//! CONFIG.

use slotwise_proto::commands::ConfigCommand;

use super::prelude::*;
use crate::request::Request;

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
            new.set(pairs.clone()).map_err(|error| CommandError::Setting(error.into()))?;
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

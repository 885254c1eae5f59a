//! Reads users from `user` directives or the `aclfile`, and writes that file.

use anyhow::{Context, anyhow, ensure};
use slotwise_engine::Engine;
use slotwise_net::ClientAuth;

pub fn load(engine: &mut Engine) -> anyhow::Result<()> {
    let Some(path) = engine.settings.aclfile.clone() else {
        let lines: Vec<_> =
            engine.settings.users.iter().map(|words| [&[b"user".to_vec()], &words[..]].concat()).collect();
        return engine.load_users(&lines).map_err(|(line, cause)| anyhow!("user directive number {line}: {cause}"));
    };
    ensure!(engine.settings.users.is_empty(), "users are declared both by `user` directives and in aclfile; keep one");
    let text = std::fs::read(&path).with_context(|| format!("cannot read aclfile {path:?}"))?;
    let words = |line: &[u8]| -> Vec<_> {
        line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
    };
    let lines = slotwise_settings::lines(&text)
        .map(|line| if line.trim_ascii_start().starts_with(b"#") { Vec::new() } else { words(line) });
    let lines: Vec<_> = lines.collect();
    engine.load_users(&lines).map_err(|(line, cause)| {
        let is_odd = lines.get(line - 1).is_some_and(|words| !words.concat().iter().all(u8::is_ascii_graphic));
        let hint = if is_odd { " (the line holds a control character or one beyond ASCII)" } else { "" };
        anyhow!("{}:{line}: {cause}{hint}", path.display())
    })?;
    if lines.iter().all(Vec::is_empty) && !engine.has_passwords() {
        tracing::warn!("aclfile {path:?} declares no user, so any client may do anything without a password");
    }
    Ok(())
}

pub fn save(engine: &Engine) -> anyhow::Result<()> {
    let path = engine.settings.aclfile.as_ref().context("there is no aclfile")?;
    let text: Vec<_> = engine.describe_users().into_iter().flat_map(|line| line.into_iter().chain(*b"\n")).collect();
    crate::config_file::replace(path, &text).with_context(|| format!("cannot write aclfile {path:?}"))
}

/// The bus gives all that a client could have and more, so it must be closed to strangers unless nothing is.
pub fn check_bus(engine: &Engine) -> anyhow::Result<()> {
    let settings = &engine.settings;
    let wants_certificates = settings.port == 0 && settings.tls_auth_clients == ClientAuth::Required;
    ensure!(
        !settings.is_bus_exposed() || !(settings.protected_mode || engine.has_passwords() || wants_certificates),
        "other machines can reach the cluster bus, and it has no secret: set cluster-secret (or requirepass) alike on \
         every node, or, for a cluster that is meant to have no authentication at all, protected-mode no"
    );
    Ok(())
}

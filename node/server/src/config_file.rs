//! Writes the files that configure the node.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use slotwise_engine::Engine;
use slotwise_settings::directive;

/// `CONFIG REWRITE`.
pub fn rewrite(engine: &Engine) -> anyhow::Result<()> {
    let settings = &engine.settings;
    let path = settings.config_file.as_ref().context("there is no config file")?;
    let text = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
    let users = settings.aclfile.is_none().then(|| {
        engine.describe_declared_users().iter().map(|line| directive(line.split(|&byte| byte == b' '))).collect()
    });
    replace(path, &settings.rewrite(&text, users)?).with_context(|| format!("cannot write {path:?}"))
}

/// Replaces a file whole or not at all, with one that only its owner can read. A link is followed.
pub fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(std::io::ErrorKind::IsADirectory)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    fs::File::open(folder)?.sync_all()
}

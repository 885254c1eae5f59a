//! Where the router and the admin verbs get their password.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

#[derive(Args, Clone, Default)]
pub struct Password {
    /// The nodes' requirepass, or the password of --user [env: SLOTWISE_PASSWORD]
    #[arg(long, global = true)]
    password: Option<String>,
    /// A file that holds the password [env: SLOTWISE_PASSWORD_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Password {
    /// Unless one has been given, takes it from this variable or the same with `_FILE`. An empty one counts as unset.
    pub fn or_from(self, name: &str) -> Self {
        if self.password.is_some() || self.password_file.is_some() {
            return self;
        }
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        Self { password: variable(name), password_file: variable(&format!("{name}_FILE")).map(PathBuf::from) }
    }

    pub fn or_from_environment(self) -> Self {
        self.or_from("SLOTWISE_PASSWORD")
    }

    pub fn read(self) -> Result<Option<String>> {
        let Some(path) = self.password_file else { return Ok(self.password) };
        let secret =
            slotwise_net::read_secret(&path).with_context(|| format!("cannot read a password from {path:?}"))?;
        String::from_utf8(secret).ok().with_context(|| format!("the password in {path:?} is not UTF-8 text")).map(Some)
    }
}

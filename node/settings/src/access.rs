//! The values of the settings that say what clients may do and take.

use slotwise_proto::commands::lookup;

use crate::forms::{Form, Input, WRONG_COUNT, Words, parse_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    No,
    Yes,
    Local,
}

impl Permission {
    pub(crate) const NAMES: &[(&str, Self)] = &[("no", Self::No), ("yes", Self::Yes), ("local", Self::Local)];

    pub fn admits(self, is_local: bool) -> bool {
        self == Self::Yes || self == Self::Local && is_local
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Renaming {
    pub command: &'static str,
    /// Empty if the command is taken away.
    pub alias: Vec<u8>,
}

/// The form of `rename-command`. An alias serves as a password, so it is never shown.
pub(crate) struct Renamings;

impl Form<Vec<Renaming>> for Renamings {
    fn read(&self, input: Input<'_>, field: &mut Vec<Renaming>) -> Result<(), String> {
        let [name, alias] = input.words else { return Err(WRONG_COUNT.into()) };
        let is_renamed = |command| field.iter().any(|earlier| earlier.command == command);
        // Hardening guides name commands that we lack. Nobody can run those, which is what was asked for.
        let Some(spec) = lookup(name) else {
            let is_lacking = ["pfdebug", "pfselftest"].iter().any(|it| it.as_bytes().eq_ignore_ascii_case(name));
            return if is_lacking { Ok(()) } else { Err("No such command in rename-command".into()) };
        };
        if is_renamed(spec.name) {
            return Err("the command has been renamed already".into());
        }
        let is_taken = lookup(alias).is_some_and(|other| other.name != spec.name && !is_renamed(other.name))
            || field.iter().any(|earlier| earlier.alias.eq_ignore_ascii_case(alias));
        if is_taken && !alias.is_empty() {
            return Err("Target command name already exists".into());
        }
        field.push(Renaming { command: spec.name, alias: alias.clone() });
        Ok(())
    }

    fn show(&self, _: &Vec<Renaming>) -> Vec<u8> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemory {
    Auto,
    Bytes(u64),
    Percent(u8),
}

impl ClientMemory {
    /// The limit, or `None` if there is none.
    pub fn bytes(self, maxmemory: usize, available: usize) -> Option<usize> {
        /// With less, nobody could stay connected for long enough to raise it.
        const LEAST: usize = 128 * 1024;
        let bytes = match self {
            Self::Auto => available / 4,
            Self::Bytes(bytes) => bytes as usize,
            Self::Percent(share) => (maxmemory as u128 * u128::from(share) / 100) as usize,
        };
        (bytes > 0).then(|| bytes.max(LEAST))
    }
}

impl Words for ClientMemory {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        const INVALID: &str = "argument must be a memory or percent value";
        let [word] = words else { return Err(INVALID.into()) };
        *self = match word.strip_suffix('%').map(str::parse::<u64>) {
            Some(Ok(share @ ..=100)) => Self::Percent(share as u8),
            Some(Ok(_)) => return Err("percentage argument must be less or equal to 100".into()),
            None if word.eq_ignore_ascii_case("auto") => Self::Auto,
            _ => Self::Bytes(parse_size(word.as_bytes()).ok_or(INVALID)?),
        };
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        vec![match self {
            Self::Auto => "auto".into(),
            Self::Bytes(bytes) => bytes.to_string(),
            Self::Percent(share) => format!("{share}%"),
        }]
    }
}

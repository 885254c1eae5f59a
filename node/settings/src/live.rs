//! `CONFIG GET` and `CONFIG SET`.

use slotwise_proto::glob;

use crate::Settings;
use crate::declare::{self, Change, Setting};
use crate::foreign;
use crate::forms::Input;

const WITHOUT_EFFECT: &str = "can't set immutable config: it has no effect in Slotwise";

/// Why `CONFIG SET` changed nothing. It prints as Redis's whole error line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl Settings {
    /// The names and values of the settings that match any of the patterns, each name once.
    pub fn get<'a>(&self, patterns: impl IntoIterator<Item = &'a [u8]>) -> Vec<(Vec<u8>, Vec<u8>)> {
        let show = |setting: &Setting| match setting.names {
            // Its default depends on another setting.
            ["save"] => (setting.show)(&Self { save: Some(self.save_points().into()), ..self.clone() }),
            _ => (setting.show)(self),
        };
        let mut found: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
        let mut add = |name: &[u8], value| {
            if !found.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
                found.push((name.into(), value));
            }
        };
        for pattern in patterns {
            foreign::fixed_value(pattern).into_iter().for_each(|value| add(pattern, value.into()));
            if let Some((_, setting)) = declare::find(pattern) {
                // A name given in full comes back as the client spelled it.
                add(pattern, show(setting));
                continue;
            }
            let matching = declare::every_name().filter(|(name, setting)| {
                !matches!(setting.change, Change::Unlisted | Change::LiveUnlisted)
                    && glob::matches_ignore_case(pattern, name.as_bytes())
            });
            matching.for_each(|(name, setting)| add(name.as_bytes(), show(setting)));
        }
        found
    }

    /// Applies pairs of a name and a value: all of them, or none.
    pub fn set<'a>(&mut self, pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Result<(), SetError> {
        self.set_as(false, pairs)
    }

    /// As [`Settings::set`], for a client that may be trusted with protected settings.
    pub fn set_as<'a>(
        &mut self,
        is_trusted: bool,
        pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<(), SetError> {
        let mut changes = Vec::new();
        for (given, value) in pairs.into_iter().filter(|(name, value)| !foreign::is_in_force(name, value)) {
            let given_text = || String::from_utf8_lossy(given).into_owned();
            let (name, setting) = declare::find(given).ok_or_else(|| match foreign::find(given) {
                Some(_) => SetError::Refused { name: given_text(), reason: WITHOUT_EFFECT.into() },
                None => SetError::Unknown(given_text()),
            })?;
            let reason = match setting.change {
                change if change.is_protected() && !is_trusted => "can't set protected config",
                change if !change.is_live() && change != Change::Protected => "can't set immutable config",
                _ if changes.iter().any(|(earlier, _, _)| *earlier == name) => "duplicate parameter",
                _ => {
                    changes.push((name, setting, value));
                    continue;
                }
            };
            return Err(SetError::Refused { name: given_text(), reason: reason.into() });
        }
        let mut changed = self.clone();
        for (name, setting, value) in changes {
            (setting.read)(&mut changed, Input { words: &[value.into()], at_start: false })
                .map_err(|reason| SetError::Refused { name: name.into(), reason })?;
        }
        let problem = changed.check().and_then(|()| self.check_change(&changed));
        problem.map_err(|(name, reason)| SetError::Refused { name: name.into(), reason: reason.into() })?;
        *self = changed;
        Ok(())
    }
}

/// The current name of a setting.
pub fn proper_name(name: &[u8]) -> Option<&'static str> {
    declare::find(name).map(|(_, setting)| setting.names[0])
}

pub fn is_protected(name: &[u8]) -> bool {
    declare::find(name).is_some_and(|(_, setting)| setting.change.is_protected())
}

impl Settings {
    /// Whether these values may go to every node of the cluster.
    pub fn check_sharing<'a>(&self, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone) -> Result<(), SetError> {
        const OWN: &[&str] = &["port", "tls-port", "bind", "availability-zone", "cluster-external-address"];
        let mut changed = self.clone();
        changed.set(pairs.clone())?;
        let is_overheard = !self.tls_cluster && self.is_bound_beyond_loopback();
        for (name, value) in pairs.filter_map(|(name, value)| Some((proper_name(name)?, value))) {
            let reason = if OWN.contains(&name) || name.contains("-announce-") {
                "each node needs its own value"
            } else if is_overheard && crate::is_secret(name.as_bytes()) && changed.bus_secret() == Some(value) {
                "it is the secret of the bus, and would cross that in the clear. Use tls-cluster, or set it on each node"
            } else {
                continue;
            };
            return Err(SetError::Refused { name: name.into(), reason: reason.into() });
        }
        Ok(())
    }
}

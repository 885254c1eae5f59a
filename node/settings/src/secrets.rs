//! Passwords: where they come from, and which stands in for which.

use crate::{LoadError, Settings, declare};

/// The settings whose variables are read here, where their files can come first.
pub(crate) const FETCHED: [&str; 3] = ["requirepass", "masterauth", "cluster-secret"];

/// Whether the value of a setting must be kept out of what others can see.
pub fn is_secret(name: &[u8]) -> bool {
    const SECRETS: &[&str] =
        &["requirepass", "masterauth", "masteruser", "cluster-secret", "tls-key-file-pass", "tls-client-key-file-pass"];
    let name = declare::find(name).map_or(name, |(_, setting)| setting.names[0].as_bytes());
    SECRETS.iter().any(|secret| secret.as_bytes().eq_ignore_ascii_case(name))
}

impl Settings {
    /// What the nodes of a cluster prove to each other that they know.
    pub fn bus_secret(&self) -> Option<&[u8]> {
        self.cluster_secret.as_ref().or(self.masterauth.as_ref()).or(self.requirepass.as_ref()).map(Vec::as_slice)
    }

    /// Takes each secret that no directive gives from its file, or else from the environment.
    pub(crate) fn fetch_secrets(&mut self) -> Result<(), LoadError> {
        let secrets = [
            ("requirepass", &mut self.requirepass, &self.requirepass_file, "SLOTWISE_REQUIREPASS"),
            ("masterauth", &mut self.masterauth, &self.masterauth_file, "SLOTWISE_MASTERAUTH"),
            ("cluster-secret", &mut self.cluster_secret, &self.cluster_secret_file, "SLOTWISE_CLUSTER_SECRET"),
        ];
        for (name, secret, file, variable) in secrets.into_iter().filter(|(_, secret, ..)| secret.is_none()) {
            *secret = match file.as_ref().map(|file| self.dir.join(file)) {
                Some(path) => Some(slotwise_net::read_secret(&path).map_err(|error| {
                    LoadError::new(format!("'{name}-file'"), format!("cannot read {}: {error}", path.display()))
                })?),
                None => std::env::var_os(variable).map(|it| it.into_encoded_bytes()).filter(|it| !it.is_empty()),
            };
            self.supplied.extend(secret.clone().map(|secret| (name, secret)));
        }
        Ok(())
    }
}

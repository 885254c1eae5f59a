//! Ports and TLS: what follows from several settings together, and what they may not say together.

use std::path::PathBuf;

use slotwise_net::{ClientAuth, Identity, TlsSettings, TlsVersions};

use crate::forms::{Form, Input, Words};
use crate::{BUS_PORT_OFFSET, Settings};

pub(crate) const CLIENT_AUTH_NAMES: &[(&str, ClientAuth)] =
    &[("no", ClientAuth::None), ("yes", ClientAuth::Required), ("optional", ClientAuth::Optional)];

/// The setting to blame, and what is wrong.
type Problem = (&'static str, &'static str);

fn first_problem<const N: usize>(rules: [(bool, &'static str, &'static str); N]) -> Result<(), Problem> {
    rules.into_iter().find(|(is_broken, ..)| *is_broken).map_or(Ok(()), |(_, name, problem)| Err((name, problem)))
}

impl Settings {
    /// Whether other nodes are dialled with TLS.
    pub fn dials_with_tls(&self) -> bool {
        if self.cluster_enabled { self.tls_cluster } else { self.tls_replication }
    }

    /// The port on which other nodes reach this one as its clients.
    pub fn node_port(&self) -> u16 {
        if (self.dials_with_tls() && self.tls_port != 0) || self.port == 0 { self.tls_port } else { self.port }
    }

    /// The port that a cluster tells its clients to use.
    pub fn announced_port(&self) -> u16 {
        let for_tls = if self.tls_cluster { self.cluster_announce_tls_port } else { 0 };
        [for_tls, self.cluster_announce_port].into_iter().find(|&port| port != 0).unwrap_or(self.node_port())
    }

    pub fn external_port(&self) -> Option<u16> {
        self.cluster_external_address.as_ref().map(|address| address.port)
    }

    /// The port of the cluster bus, or `None` if the clients' port is too high to leave room for the default.
    pub fn bus_port(&self) -> Option<u16> {
        if self.cluster_port == 0 { self.node_port().checked_add(BUS_PORT_OFFSET) } else { Some(self.cluster_port) }
    }

    /// Whether other machines can reach a cluster bus that has no secret.
    pub fn is_bus_exposed(&self) -> bool {
        self.cluster_enabled && self.is_bound_beyond_loopback() && self.bus_secret().is_none()
    }

    pub(crate) fn is_bound_beyond_loopback(&self) -> bool {
        self.bind.iter().any(|bind| !bind.ip.to_canonical().is_loopback())
    }

    /// `None` if nothing uses TLS.
    pub fn tls(&self) -> Option<TlsSettings> {
        let identity = |certificate: &Option<PathBuf>, key: &Option<PathBuf>| {
            certificate.clone().zip(key.clone()).map(|(certificate, key)| Identity { certificate, key })
        };
        (self.tls_port != 0 || self.tls_replication || self.tls_cluster).then(|| TlsSettings {
            identity: identity(&self.tls_cert_file, &self.tls_key_file),
            client_identity: identity(&self.tls_client_cert_file, &self.tls_client_key_file),
            authorities: self.tls_ca_cert_file.iter().chain(&self.tls_ca_cert_dir).cloned().collect(),
            client_auth: self.tls_auth_clients,
            versions: self.tls_protocols,
        })
    }

    /// Whether clients connect at the same places under both.
    pub fn listens_like(&self, other: &Self) -> bool {
        (self.port, self.tls_port, &self.bind) == (other.port, other.tls_port, &other.bind)
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let (has_tls_port, is_clustered) = (self.tls_port != 0, self.cluster_enabled);
        let (founders, external_port) = (self.cluster_shards * (1 + self.cluster_replicas), self.external_port());
        let lacks_identity = self.tls_cert_file.is_none() || self.tls_key_file.is_none();
        let lacks_authority = self.tls_ca_cert_file.is_none() && self.tls_ca_cert_dir.is_none();
        let is_lopsided = self.tls_client_cert_file.is_some() != self.tls_client_key_file.is_some();
        first_problem([
            (self.port == 0 && !has_tls_port && self.unixsocket.is_none(), "port", "0 needs tls-port or unixsocket"),
            (has_tls_port && lacks_identity, "tls-port", "needs tls-cert-file and tls-key-file"),
            (self.tls_replication && lacks_authority, "tls-replication", "needs tls-ca-cert-file or tls-ca-cert-dir"),
            (self.tls_cluster && lacks_authority, "tls-cluster", "needs tls-ca-cert-file or tls-ca-cert-dir"),
            (is_lopsided && self.tls().is_some(), "tls-client-cert-file", "goes together with tls-client-key-file"),
            (is_clustered && self.tls_cluster && !has_tls_port, "tls-cluster", "needs tls-port"),
            (
                is_clustered && !self.tls_cluster && self.tls_replication,
                "tls-replication",
                "needs tls-cluster in a cluster",
            ),
            (is_clustered && founders > 1 && self.cluster_seeds.is_empty(), "cluster-shards", "needs cluster-seeds"),
            (founders == 1 && !self.cluster_seeds.is_empty(), "cluster-seeds", "a cluster of one node has no seeds"),
            (founders > 0 && !is_clustered, "cluster-shards", "needs cluster-enabled yes"),
            (founders == 0 && self.cluster_replicas > 0, "cluster-replicas", "needs cluster-shards"),
            (external_port.is_some() && !is_clustered, "cluster-external-address", "needs cluster-enabled yes"),
            (
                external_port.is_some_and(|port| port == self.port || port == self.tls_port),
                "cluster-external-address",
                "needs a port of its own, by which the node tells outside clients from the others",
            ),
            (is_clustered && !self.tls_cluster && self.port == 0, "port", "0 needs tls-cluster in a cluster"),
            (
                is_clustered && self.bus_port().is_none(),
                "port",
                "the bus needs the port 10000 above; lower it, or set cluster-port",
            ),
        ])
    }

    pub(crate) fn check_change(&self, new: &Self) -> Result<(), Problem> {
        let is_fixed = self.cluster_enabled;
        first_problem([
            (is_fixed && !self.listens_like(new), "port", "a cluster node's ports and addresses change only at start"),
            (is_fixed && self.tls_cluster != new.tls_cluster, "tls-cluster", "it changes only at start"),
            (
                new.is_bus_exposed() && !self.is_bus_exposed(),
                "cluster-secret",
                "the bus would be left without a secret",
            ),
        ])
    }
}

impl Words for TlsVersions {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        let has = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
        *self = match (has("TLSv1.2"), has("TLSv1.3")) {
            (true, false) => Self::Only12,
            (false, true) => Self::Only13,
            (false, false) if !words.is_empty() => return Err("only TLSv1.2 and TLSv1.3 are supported".into()),
            _ => Self::Both,
        };
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        match self {
            Self::Both => Vec::new(),
            Self::Only12 => vec!["TLSv1.2".into()],
            Self::Only13 => vec!["TLSv1.3".into()],
        }
    }
}

/// The permissions of a file.
pub(crate) struct Octal;

impl Form<u32> for Octal {
    fn read(&self, input: Input<'_>, field: &mut u32) -> Result<(), String> {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(input.word()?), 8).ok().filter(|&mode| mode <= 0o777);
        mode.map(|mode| *field = mode).ok_or_else(|| "argument must be an octal number up to 777".into())
    }

    fn show(&self, field: &u32) -> Vec<u8> {
        format!("{field:o}").into()
    }
}

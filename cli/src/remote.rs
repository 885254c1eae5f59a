//! Connections to servers, with errors that name them. Every connection of the CLI is opened by [`Access::connect`].

use std::fmt;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use slotwise_net::{Identity, Stream, Tls, TlsSettings};
use slotwise_proto::resp::{Connection, Value};

use crate::password::Password;
use crate::replies::{Fields, Member, bytes, items, printable};

/// Longer than a node waits for a vote.
const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty()).ok_or("expected HOST:PORT")?;
        if host.contains(['/', '@']) {
            return Err("expected HOST:PORT, not a URL");
        }
        let port = port.parse().ok().filter(|&port| port != 0).ok_or("the port must be from 1 to 65535")?;
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host.escape_debug(), self.port)
    }
}

impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How to log in to the nodes.
#[derive(Args)]
pub struct AccessOptions {
    /// The ACL user to log in as
    #[arg(long, global = true)]
    user: Option<String>,
    #[command(flatten)]
    password: Password,
    /// Connect with TLS
    #[arg(long, global = true)]
    tls: bool,
    /// The certificate that signs the nodes' (PEM)
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The certificate to show the nodes (PEM)
    #[arg(long, global = true, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, global = true, value_name = "FILE")]
    key: Option<PathBuf>,
}

/// How to log in to the servers that `import` copies. They are never sent the cluster's password.
#[derive(Args)]
pub struct SourceAccess {
    /// The source's password
    #[arg(long, env = "SLOTWISE_SOURCE_PASSWORD", hide_env_values = true, value_name = "PASSWORD")]
    source_password: Option<String>,
    /// The ACL user of --source-password
    #[arg(long, requires = "source_password", value_name = "USER")]
    source_user: Option<String>,
    /// Connect to the source with TLS, trusting this certificate (PEM)
    #[arg(long, value_name = "FILE")]
    source_cacert: Option<PathBuf>,
    /// The certificate to show the source (PEM)
    #[arg(long, value_name = "FILE", requires_all = ["source_cacert", "source_key"])]
    source_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, value_name = "FILE", requires = "source_cert")]
    source_key: Option<PathBuf>,
}

/// The same, once its files have been read.
#[derive(Clone, Default)]
pub struct Access {
    user: Option<String>,
    password: Option<String>,
    tls: Option<Tls>,
    is_for_source: bool,
}

impl AccessOptions {
    /// Without a password of its own, takes the one that a node with this environment requires.
    pub fn or_that_of_a_node(self) -> Self {
        Self { password: self.password.or_from_environment().or_from("SLOTWISE_REQUIREPASS"), ..self }
    }

    pub fn load(self) -> Result<Access> {
        ensure!(self.cert.is_some() == self.key.is_some(), "--cert and --key go together");
        ensure!(self.cacert.is_some() || !(self.tls || self.cert.is_some()), "TLS needs --cacert");
        let (password, tls) =
            (self.password.or_from_environment().read()?, load_tls(&self.cacert, &self.cert, &self.key)?);
        Ok(Access { user: self.user, password, tls, is_for_source: false })
    }
}

impl SourceAccess {
    pub fn load(&self) -> Result<Access> {
        let password = self.source_password.clone().filter(|password| !password.is_empty());
        let tls = load_tls(&self.source_cacert, &self.source_cert, &self.source_key)?;
        Ok(Access { user: self.source_user.clone(), password, tls, is_for_source: true })
    }
}

fn load_tls(authority: &Option<PathBuf>, certificate: &Option<PathBuf>, key: &Option<PathBuf>) -> Result<Option<Tls>> {
    let (Some(authority), tls) = (authority.clone(), Tls::default()) else { return Ok(None) };
    let client_identity = certificate.clone().zip(key.clone()).map(|(certificate, key)| Identity { certificate, key });
    tls.configure(&TlsSettings { client_identity, authorities: vec![authority], ..TlsSettings::default() })?;
    Ok(Some(tls))
}

impl Access {
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or("default")
    }

    /// The words by which MIGRATE logs in to its target.
    pub fn for_migrate(&self) -> Vec<&str> {
        self.password.iter().flat_map(|password| ["AUTH2", self.user(), password]).collect()
    }

    pub fn connect(&self, address: &Address) -> Result<Remote> {
        self.connect_within(address, TIMEOUT)
    }

    /// `timeout` also bounds each later read and write.
    pub fn connect_within(&self, address: &Address, timeout: Duration) -> Result<Remote> {
        let connection = slotwise_net::dial(&address.host, address.port, self.tls.as_ref(), timeout)
            .with_context(|| format!("cannot connect to {address}"))?;
        let mut remote = Remote { address: address.clone(), connection, is_source: self.is_for_source };
        match (&self.user, &self.password) {
            (Some(user), password) => _ = remote.call(&["AUTH", user, password.as_deref().unwrap_or_default()])?,
            (None, Some(password)) => _ = remote.call(&["AUTH", password])?,
            (None, None) => {}
        }
        Ok(remote)
    }
}

/// One connection, used by one thread at a time. As a reader it gives the server's raw bytes.
pub struct Remote {
    pub address: Address,
    connection: Connection<Stream>,
    is_source: bool,
}

impl Read for Remote {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.connection.stream.read(into)
    }
}

impl Remote {
    /// The address that the host's name resolved to.
    pub fn socket_address(&self) -> Result<SocketAddr> {
        Ok(slotwise_net::ends_of(self.connection.stream.get_ref().socket())?[0])
    }

    /// Bounds each later read and write.
    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        Ok(self.connection.stream.get_ref().set_timeout(timeout)?)
    }

    /// Sends encoded requests, and does not wait for their replies.
    pub fn send_raw(&mut self, requests: &[u8]) -> Result<()> {
        self.connection.stream.get_mut().write_all(requests).with_context(|| format!("cannot send to {}", self.address))
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> Result<()> {
        self.connection.send(words).with_context(|| format!("cannot send to {}", self.address))
    }

    /// The next reply, which may be a [`Value::Error`].
    pub fn receive(&mut self) -> Result<Value> {
        let reply = self.connection.receive().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        });
        reply.with_context(|| format!("{} did not answer", self.address))
    }

    /// The next reply, unless it is an error.
    pub fn receive_ok(&mut self) -> Result<Value> {
        let reply = self.receive()?;
        let (address, Value::Error(error)) = (&self.address, &reply) else { return Ok(reply) };
        if error.starts_with("NOAUTH") && self.is_source {
            bail!("{address} wants a password: set SLOTWISE_SOURCE_PASSWORD, or pass --source-password")
        } else if error.starts_with("NOAUTH") {
            bail!("{address} wants a password: set SLOTWISE_PASSWORD, or pass --password")
        } else if error.contains("cluster support disabled") {
            bail!(
                "{address} is not a cluster node: name a node and not the router, or start it with --cluster-enabled yes"
            )
        }
        bail!("{address} says: {}", printable(error))
    }

    /// Gives any reply, an error too.
    pub fn try_call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value> {
        self.send(words)?;
        self.receive()
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value> {
        self.send(words)?;
        self.receive_ok()
    }

    pub fn text(&mut self, words: &[impl AsRef<[u8]>]) -> Result<String> {
        let reply = self.call(words)?;
        Ok(reply.text().with_context(|| format!("{} does not answer like a node", self.address))?.into())
    }

    pub fn fields(&mut self, words: &[&str]) -> Result<Fields> {
        self.text(words).map(Fields::new)
    }

    /// A setting's value, unless the server lacks it or keeps it from this user.
    pub fn setting(&mut self, name: &str) -> Result<Option<String>> {
        let reply = self.try_call(&["CONFIG", "GET", name])?;
        Ok(reply.items().and_then(|pair| pair.get(1)?.text()).filter(|value| !value.is_empty()).map(printable))
    }

    pub fn members(&mut self) -> Result<Vec<Member>> {
        let members: Option<_> = self.text(&["CLUSTER", "NODES"])?.lines().map(Member::parse).collect();
        let members = members.filter(|members: &Vec<_>| !members.is_empty());
        members.with_context(|| format!("cannot read the CLUSTER NODES of {}", self.address))
    }

    pub fn myself(&mut self) -> Result<Member> {
        let myself = self.members()?.into_iter().find(|member| member.is("myself"));
        myself.with_context(|| format!("{} does not list itself", self.address))
    }

    /// Visits the keys of the selected database, a page at a time.
    pub fn scan(&mut self, mut visit: impl FnMut(&mut Self, Vec<&[u8]>) -> Result<()>) -> Result<()> {
        let mut cursor = b"0".to_vec();
        loop {
            let reply = self.call(&[&b"SCAN"[..], &cursor, b"COUNT", b"1000"])?;
            let [next, keys] = items(&reply) else { bail!("{} does not answer SCAN like a node", self.address) };
            visit(self, items(keys).iter().map(bytes).collect())?;
            cursor = bytes(next).to_vec();
            if cursor == b"0" {
                return Ok(());
            }
        }
    }

    /// The number of keys in all databases.
    pub fn key_count(&mut self) -> Result<u64> {
        Ok(self.fields(&["INFO", "keyspace"])?.key_count())
    }
}

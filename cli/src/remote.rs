//! Connections to servers, with errors that name them. Every connection of the CLI is opened by [`Access::connect`].

use std::fmt;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use slotwise_net::{Identity, Stream, Tls, TlsSettings};
use slotwise_proto::resp::{Connection, Value};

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
#[derive(Args, Clone, Default)]
pub struct Access {
    /// The nodes' requirepass, or the password of --user
    #[arg(long, global = true, env = "SLOTWISE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The ACL user to log in as
    #[arg(long, global = true)]
    user: Option<String>,
    /// A file that holds the password
    #[arg(long, global = true, env = "SLOTWISE_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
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
    #[arg(skip)]
    loaded_tls: Option<Tls>,
    /// These are the options of [`SourceAccess`].
    #[arg(skip)]
    is_for_source: bool,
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

impl SourceAccess {
    pub fn access(&self) -> Result<Access> {
        let access = Access {
            password: self.source_password.clone(),
            user: self.source_user.clone(),
            cacert: self.source_cacert.clone(),
            cert: self.source_cert.clone(),
            key: self.source_key.clone(),
            is_for_source: true,
            ..Access::default()
        };
        access.load()
    }
}

pub fn read_password(path: &Path) -> Result<String> {
    let secret = slotwise_net::read_secret(path).with_context(|| format!("cannot read a password from {path:?}"))?;
    String::from_utf8(secret).ok().with_context(|| format!("the password in {path:?} is not UTF-8 text"))
}

impl Access {
    /// Without a password of its own, takes the one that a node with this environment requires.
    pub fn or_that_of_a_node(mut self) -> Self {
        if self.password.is_none() && self.password_file.is_none() {
            let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
            self.password = variable("SLOTWISE_REQUIREPASS");
            self.password_file = variable("SLOTWISE_REQUIREPASS_FILE").map(PathBuf::from);
        }
        self
    }

    /// Reads the files that the options name.
    pub fn load(mut self) -> Result<Self> {
        self.password = self.password_file.as_deref().map(read_password).transpose()?.or(self.password);
        ensure!(self.cert.is_some() == self.key.is_some(), "--cert and --key go together");
        if self.tls || self.cacert.is_some() || self.cert.is_some() {
            let authorities = vec![self.cacert.clone().context("TLS needs --cacert")?];
            let client_identity =
                self.cert.clone().zip(self.key.clone()).map(|(certificate, key)| Identity { certificate, key });
            self.loaded_tls.insert(Tls::default()).configure(&TlsSettings {
                client_identity,
                authorities,
                ..TlsSettings::default()
            })?;
        }
        Ok(self)
    }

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
        let connection = slotwise_net::dial(&address.host, address.port, self.loaded_tls.as_ref(), timeout)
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

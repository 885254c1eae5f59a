//! A connection to one node, with errors that name it.

use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use slotwise_proto::resp::{Connection, Value};

/// Longer than a node waits for a vote.
const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty()).ok_or("expected HOST:PORT")?;
        let port = port.parse().ok().filter(|&port| port != 0).ok_or("the port must be from 1 to 65535")?;
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host.escape_debug(), self.port)
    }
}

/// A line of CLUSTER NODES.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub address: Address,
    pub bus_port: u16,
    flags: Vec<String>,
    pub primary: Option<String>,
    pub slots: Vec<RangeInclusive<u16>>,
}

impl Member {
    pub fn is(&self, flag: &str) -> bool {
        self.flags.iter().any(|it| it == flag)
    }

    fn parse(line: &str) -> Option<Self> {
        let columns: Vec<_> = line.split(' ').collect();
        let [id, addresses, flags, primary, _ping, _pong, _epoch, _link, ref slots @ ..] = columns[..] else {
            return None;
        };
        let (address, bus) = addresses.split_once('@')?;
        let (host, port) = address.rsplit_once(':')?;
        let range = |text: &&str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Some(Self {
            id: id.escape_debug().to_string(),
            address: Address { host: host.into(), port: port.parse().ok()? },
            bus_port: bus.split(',').next()?.parse().ok()?,
            flags: flags.split(',').map(str::to_owned).collect(),
            primary: (primary != "-").then(|| primary.escape_debug().to_string()),
            slots: slots.iter().filter(|text| !text.starts_with('[')).map(range).collect::<Option<_>>()?,
        })
    }
}

/// The `name:value` lines of INFO or CLUSTER INFO.
pub struct Fields(String);

impl Fields {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(field, value)| (field == name).then_some(value))
    }
}

pub struct Remote {
    pub address: Address,
    connection: Connection,
}

impl Remote {
    pub fn connect(address: &Address, password: Option<&str>) -> Result<Self> {
        let connection = Connection::open((&*address.host, address.port), TIMEOUT)
            .with_context(|| format!("cannot connect to {address}"))?;
        let mut remote = Self { address: address.clone(), connection };
        if let Some(password) = password {
            remote.call(&["AUTH", password])?;
        }
        Ok(remote)
    }

    /// The address that the host's name resolved to.
    pub fn socket_address(&self) -> Result<SocketAddr> {
        Ok(self.connection.stream.get_ref().peer_addr()?)
    }

    pub fn call(&mut self, words: &[&str]) -> Result<Value> {
        let address = &self.address;
        match self.connection.call(words).with_context(|| format!("{address} did not answer"))? {
            Value::Error(error) if error.starts_with("NOAUTH") => {
                bail!("{address} wants a password: set SLOTWISE_PASSWORD, or pass --password")
            }
            Value::Error(error) if error.contains("cluster support disabled") => {
                bail!("{address} is not a cluster node: start it with --cluster-enabled yes")
            }
            Value::Error(error) => bail!("{address} says: {}", printable(&error)),
            value => Ok(value),
        }
    }

    fn text(&mut self, words: &[&str]) -> Result<String> {
        let reply = self.call(words)?;
        Ok(reply.text().with_context(|| format!("{} does not answer like a node", self.address))?.into())
    }

    pub fn fields(&mut self, words: &[&str]) -> Result<Fields> {
        self.text(words).map(Fields)
    }

    pub fn members(&mut self) -> Result<Vec<Member>> {
        let members: Option<_> = self.text(&["CLUSTER", "NODES"])?.lines().map(Member::parse).collect();
        members.with_context(|| format!("cannot read the CLUSTER NODES of {}", self.address))
    }

    pub fn myself(&mut self) -> Result<Member> {
        let myself = self.members()?.into_iter().find(|member| member.is("myself"));
        myself.with_context(|| format!("{} does not list itself", self.address))
    }

    /// The number of keys in all databases.
    pub fn key_count(&mut self) -> Result<u64> {
        let keys = |line: &str| line.strip_prefix("keys=")?.split(',').next()?.parse::<u64>().ok();
        Ok(self.fields(&["INFO", "keyspace"])?.iter().filter_map(|(_, line)| keys(line)).sum())
    }
}

/// A node's text, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

//! The values of the cluster's settings.

use crate::BUS_PORT_OFFSET;
use crate::forms::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointType {
    Ip,
    Hostname,
    Unknown,
}

impl EndpointType {
    pub(crate) const NAMES: &[(&str, Self)] =
        &[("ip", Self::Ip), ("hostname", Self::Hostname), ("unknown-endpoint", Self::Unknown)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicationMode {
    Sync,
    Async,
}

impl ReplicationMode {
    pub(crate) const NAMES: &[(&str, Self)] = &[("sync", Self::Sync), ("async", Self::Async)];
}

/// A node by its clients' port. The bus of one in `cluster-seeds` must be on the default port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub host: String,
    pub port: u16,
}

impl Seed {
    fn parse(word: &str, highest_port: u16) -> Option<Self> {
        let (host, port) = word.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
        let port = port.parse().ok().filter(|port| (1..=highest_port).contains(port))?;
        let is_plain = host.len() < 256 && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it));
        is_plain.then(|| Self { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl Words for Option<Seed> {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        *self = match words {
            [] | [""] => None,
            [word] if let Some(address) = Seed::parse(word, u16::MAX) => Some(address),
            _ => return Err("expected host:port".into()),
        };
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        Vec::from_iter(self.clone()).words()
    }
}

impl Words for Vec<Seed> {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        let seed = |word| Seed::parse(word, u16::MAX - BUS_PORT_OFFSET);
        let seeds = words.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty());
        *self = seeds.map(seed).collect::<Option<_>>().ok_or("each seed must be host:port, with a port up to 55535")?;
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        self.iter().map(|seed| format!("{}:{}", seed.host, seed.port)).collect()
    }
}

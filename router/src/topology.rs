//! Which node serves each slot, and the thread that keeps asking.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use slotwise_net::{Stream, Tls};
use slotwise_proto::resp::{Connection, Value};
use slotwise_proto::slot::{SLOT_COUNT, Slot};
use tokio::sync::watch;

use crate::registry::lock;
use crate::{Config, StartError};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const ANSWER_TIME: Duration = Duration::from_millis(700);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    /// Small and never reused, for indexing tables of connections.
    pub number: usize,
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host.escape_debug(), self.port)
    }
}

/// An address is kept for good once it has been seen.
pub type Node = &'static Address;

pub fn node_at(host: &str, port: u16) -> Node {
    static KNOWN: Mutex<Vec<Node>> = Mutex::new(Vec::new());
    let mut known = lock(&KNOWN);
    known.iter().copied().find(|node| node.host == host && node.port == port).unwrap_or_else(|| {
        let node = &*Box::leak(Box::new(Address { number: known.len(), host: host.into(), port }));
        known.push(node);
        node
    })
}

#[derive(Clone, PartialEq, Eq)]
pub struct Shard {
    pub primary: Node,
    pub replicas: Vec<Node>,
    /// In order, and never empty.
    pub slots: Vec<RangeInclusive<Slot>>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Map {
    /// In the order of their first slots.
    pub shards: Vec<Shard>,
    /// For each slot, an index of `shards`, or one beyond them.
    owners: Vec<u16>,
    pub redis_version: String,
    /// Whether the nodes are ours, whose SCAN cursors the router understands.
    pub is_slotwise: bool,
}

impl Map {
    /// Reads the reply to CLUSTER SLOTS. A node without a host is on that of the node that was `asked`.
    pub fn parse(reply: &Value, asked: Node) -> Option<Self> {
        let node = |entry: &Value| {
            let [host, port, ..] = entry.items()? else { return None };
            let host = host.text().filter(|host| !host.is_empty()).unwrap_or(&asked.host);
            Some(node_at(host, port.integer()?.try_into().ok()?))
        };
        let slot = |value: &Value| Slot::try_from(value.integer()?).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT);
        let mut rows: Vec<_> = reply.items()?.iter().map(Value::items).collect::<Option<_>>()?;
        rows.sort_by_key(|row| row.first().and_then(Value::integer));
        let mut map = Self { owners: vec![u16::MAX; SLOT_COUNT], ..Self::default() };
        for row in rows {
            let [first, last, primary, replicas @ ..] = row else { return None };
            let (primary, slots) = (node(primary)?, slot(first)?..=slot(last)?);
            let index = map.shards.iter().position(|shard| shard.primary == primary).unwrap_or_else(|| {
                let mut replicas: Vec<_> = replicas.iter().filter_map(node).collect();
                replicas.sort();
                map.shards.push(Shard { primary, replicas, slots: Vec::new() });
                map.shards.len() - 1
            });
            slots.clone().for_each(|slot| map.owners[usize::from(slot)] = index as u16);
            map.shards[index].slots.push(slots);
        }
        Some(map)
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> Option<&Shard> {
        self.shards.get(usize::from(*self.owners.get(usize::from(slot))?))
    }

    pub fn primaries(&self) -> impl Iterator<Item = Node> {
        self.shards.iter().map(|shard| shard.primary)
    }

    pub fn replicas(&self) -> impl Iterator<Item = Node> {
        self.shards.iter().flat_map(|shard| shard.replicas.iter().copied())
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.primaries().chain(self.replicas())
    }

    /// Whether every slot has the same primary in both.
    pub fn serves_like(&self, other: &Self) -> bool {
        self.owners == other.owners && self.primaries().eq(other.primaries())
    }
}

pub struct Topology {
    pub maps: watch::Receiver<Arc<Map>>,
    nudges: mpsc::SyncSender<()>,
}

impl Topology {
    /// Fails if a seed answers, but with a refusal that waiting will not mend.
    pub fn watch(config: &Config) -> Result<Self, StartError> {
        let seeds = config.seeds.iter().map(|(host, port)| node_at(host, *port)).collect();
        let mut surveyor = Surveyor {
            seeds,
            login: config.login.clone(),
            tls: config.node_tls().cloned(),
            connections: HashMap::new(),
            turn: 0,
        };
        let first = surveyor.survey(&Map::default()).or_else(|failures| {
            let is_refusal =
                |error: &io::Error| matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidData);
            if let Some((seed, error)) = failures.iter().find(|(_, error)| is_refusal(error)) {
                return Err(StartError::Seed { seed: seed.to_string(), reply: error.to_string() });
            }
            failures.iter().for_each(|(seed, error)| tracing::warn!("waiting for a slot map from {seed}: {error}"));
            Ok(Map::default())
        })?;
        let ((publisher, maps), (nudges, nudged)) = (watch::channel(Arc::new(first)), mpsc::sync_channel(1));
        std::thread::Builder::new().name("topology".into()).spawn(move || {
            while nudged.recv_timeout(REFRESH_INTERVAL) != Err(mpsc::RecvTimeoutError::Disconnected) {
                let old = Arc::clone(&publisher.borrow());
                if let Some(new) = surveyor.survey(&old).ok().filter(|new| *new != *old) {
                    tracing::info!("the cluster has {} shards and {} nodes", new.shards.len(), new.nodes().count());
                    publisher.send_replace(Arc::new(new));
                }
                std::thread::sleep(SHORTEST_INTERVAL);
            }
        })?;
        Ok(Self { maps, nudges })
    }

    /// Says that the map seems to be out of date.
    pub fn nudge(&self) {
        _ = self.nudges.try_send(());
    }
}

struct Surveyor {
    seeds: Vec<Node>,
    login: Vec<String>,
    /// With each node's answer to INFO.
    connections: HashMap<Node, (Connection<Stream>, String)>,
    tls: Option<Tls>,
    turn: usize,
}

impl Surveyor {
    /// Asks the nodes in turn, so that one with a stale view cannot mislead for long. The error is what each said.
    fn survey(&mut self, old: &Map) -> Result<Map, Vec<(Node, io::Error)>> {
        let (mut nodes, mut failures): (Vec<_>, _) = (old.nodes().collect(), Vec::new());
        self.turn = (self.turn + 1) % nodes.len().max(1);
        nodes.rotate_left(self.turn);
        nodes.extend(&self.seeds);
        self.connections.retain(|node, _| nodes.contains(node));
        for node in nodes {
            match self.ask(node) {
                Ok(map) if !map.shards.is_empty() => return Ok(map),
                Ok(_) => failures.push((node, io::Error::other("its cluster has no slots yet"))),
                Err(error) => failures.push((node, error)),
            }
            self.connections.remove(node);
        }
        Err(failures)
    }

    fn ask(&mut self, node: Node) -> io::Result<Map> {
        let (connection, info) = match self.connections.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut connection = slotwise_net::dial(&node.host, node.port, self.tls.as_ref(), ANSWER_TIME)?;
                if !self.login.is_empty() {
                    accepted(connection.call(&[&["AUTH".into()], &self.login[..]].concat())?)?;
                }
                let info = accepted(connection.call(&["INFO", "server"])?)?.text().unwrap_or_default().to_owned();
                entry.insert((connection, info))
            }
        };
        let map =
            Map::parse(&accepted(connection.call(&["CLUSTER", "SLOTS"])?)?, node).ok_or(ErrorKind::InvalidData)?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let redis_version = field("redis_version:").unwrap_or_default().into();
        Ok(Map { redis_version, is_slotwise: field("slotwise_version:").is_some(), ..map })
    }
}

fn accepted(reply: Value) -> io::Result<Value> {
    let Value::Error(line) = reply else { return Ok(reply) };
    let will_pass = line.starts_with("LOADING") || line.starts_with("BUSY");
    Err(io::Error::new(
        if will_pass { ErrorKind::Other } else { ErrorKind::Unsupported },
        line.escape_debug().to_string(),
    ))
}

//! A node that is about to join a cluster, new or old.

use anyhow::{Result, bail, ensure};
use slotwise_gossip::placement::{Place, arrange};

use crate::remote::{Address, Remote};
use crate::replies::Member;
use crate::text;

pub struct Newcomer {
    pub remote: Remote,
    pub member: Member,
    pub place: Place,
}

impl Newcomer {
    pub fn inspect(remotes: Vec<Remote>) -> Result<Vec<Self>> {
        let mut nodes: Vec<Self> = Vec::new();
        for mut remote in remotes {
            let member = remote.myself()?;
            if let Some(twin) = nodes.iter().find(|node| node.member.id == member.id) {
                bail!("{} and {} are the same node", twin.address(), remote.address);
            }
            let host = remote.socket_address()?.ip().to_string();
            nodes.push(Self { place: Place { host, zone: remote.setting("availability-zone")? }, remote, member });
        }
        Ok(nodes)
    }

    /// Divides nodes into shards, each of which starts with its primary.
    pub fn into_shards(nodes: Vec<Self>, replicas: usize) -> Result<Vec<Vec<Self>>> {
        let count = nodes.len();
        ensure!(
            count.is_multiple_of(replicas + 1),
            "{} cannot be divided into shards of a primary and {}",
            text::count(count, "node"),
            text::count(replicas, "replica")
        );
        let shards = arrange(&nodes.iter().map(|node| node.place.clone()).collect::<Vec<_>>(), count / (replicas + 1));
        let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
        Ok(shards.into_iter().map(|shard| shard.into_iter().filter_map(|at| nodes[at].take()).collect()).collect())
    }

    pub fn address(&self) -> &Address {
        &self.remote.address
    }

    /// Fails if it knows a node that `is_expected` does not name.
    pub fn require_no_strangers(&mut self, is_expected: impl Fn(&str) -> bool) -> Result<()> {
        let has_strangers = self.remote.members()?.iter().any(|it| !it.is("myself") && !is_expected(&it.id));
        ensure!(!has_strangers, "{} is already in a cluster; CLUSTER RESET takes it out", self.address());
        Ok(())
    }

    pub fn require_no_slots(&self) -> Result<()> {
        ensure!(self.member.slots.is_empty(), "{} already has slots; CLUSTER RESET clears them", self.address());
        Ok(())
    }

    pub fn require_no_keys(&mut self) -> Result<()> {
        ensure!(self.remote.key_count()? == 0, "{} holds keys, and only an empty node can join", self.address());
        Ok(())
    }

    /// Has it meet a node that is at `ip`.
    pub fn meet(&mut self, ip: &str, other: &Member) -> Result<()> {
        self.remote
            .call(&["CLUSTER", "MEET", ip, &other.address.port.to_string(), &other.bus_port.to_string()])
            .map(drop)
    }

    /// Unless it has taken a role already.
    pub fn replicate(&mut self, primary: &str) -> Result<()> {
        if self.member.slots.is_empty() && self.member.is("master") {
            self.remote.call(&["CLUSTER", "REPLICATE", primary])?;
        }
        Ok(())
    }
}

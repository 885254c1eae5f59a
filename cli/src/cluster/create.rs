//! Forming a cluster. Each step first looks whether it is done, so an interrupted formation can be run again.

use std::collections::HashMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, bail, ensure};
use slotwise_proto::slot::SLOT_COUNT;

use crate::remote::{Member, Remote};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_VOTERS: usize = 7;

/// Called while waiting; an error ends the wait.
pub type Watch<'a> = &'a mut dyn FnMut() -> Result<()>;

pub struct Plan {
    /// The primaries come first.
    nodes: Vec<Node>,
    shards: usize,
}

struct Node {
    remote: Remote,
    member: Member,
    ip: IpAddr,
    shard: usize,
}

impl Plan {
    /// Spreads the primaries over the hosts, and keeps each shard's nodes on different hosts where it can.
    pub fn new(remotes: Vec<Remote>, replicas: usize) -> Result<Self> {
        let (count, per_shard) = (remotes.len(), replicas + 1);
        ensure!(count % per_shard == 0, "{count} nodes do not divide into shards of a primary and {replicas} replicas");
        let shards = count / per_shard;
        ensure!(shards <= SLOT_COUNT, "a cluster has at most {SLOT_COUNT} shards");
        let mut nodes: Vec<Node> = Vec::new();
        for mut remote in remotes {
            let member = remote.myself()?;
            if let Some(twin) = nodes.iter().find(|node| node.member.id == member.id) {
                bail!("{} and {} are the same node", twin.remote.address, remote.address);
            }
            nodes.push(Node { ip: remote.socket_address()?.ip(), remote, member, shard: 0 });
        }
        let order = arrange(&nodes.iter().map(|node| node.ip).collect::<Vec<_>>(), shards);
        let mut placed: Vec<_> = nodes.into_iter().zip(order).collect();
        placed.sort_by_key(|&(_, place)| place);
        let nodes = placed.into_iter().map(|(node, place)| Node { shard: place % shards, ..node }).collect();
        Ok(Self { nodes, shards })
    }

    pub fn check_nodes_are_new(&mut self) -> Result<()> {
        for Node { remote, member, .. } in &mut self.nodes {
            let address = remote.address.clone();
            ensure!(remote.members()?.len() == 1, "{address} is already in a cluster; CLUSTER RESET takes it out");
            ensure!(member.slots.is_empty(), "{address} already has slots; CLUSTER RESET clears them");
            ensure!(remote.key_count()? == 0, "{address} holds keys; a new cluster needs empty nodes");
        }
        Ok(())
    }

    fn slots(&self, shard: usize) -> RangeInclusive<usize> {
        let start = |shard| (shard * SLOT_COUNT + self.shards / 2) / self.shards;
        start(shard)..=start(shard + 1) - 1
    }

    pub fn carry_out(&mut self, watch: Watch) -> Result<()> {
        for shard in 0..self.shards {
            let (slots, Node { remote, member, .. }) = (self.slots(shard), &mut self.nodes[shard]);
            if member.slots.is_empty() && member.is("master") {
                remote.call(&["CLUSTER", "ADDSLOTSRANGE", &slots.start().to_string(), &slots.end().to_string()])?;
            }
        }
        self.introduce()?;
        let count = self.nodes.len();
        self.wait_for_each("meet the others", watch, |node| Ok(node.members()?.len() >= count))?;
        for index in self.shards..count {
            let primary = self.nodes[self.nodes[index].shard].member.id.clone();
            let Node { remote, member, .. } = &mut self.nodes[index];
            if member.slots.is_empty() && member.is("master") {
                remote.call(&["CLUSTER", "REPLICATE", &primary])?;
            }
        }
        let (per_shard, voters) = (count / self.shards, count.min(MAX_VOTERS));
        self.wait_for_each("get in sync", watch, |node| {
            let info = node.fields(&["CLUSTER", "INFO"])?;
            let at_least = |name, least| info.get(name).and_then(|it| it.parse::<usize>().ok()) >= Some(least);
            Ok(at_least("cluster_shard_in_sync", per_shard) && at_least("cluster_shard_voters", voters))
        })?;
        self.wait_until_serving(watch)
    }

    /// Also tells nodes that know each other where they are now.
    pub fn introduce(&mut self) -> Result<()> {
        let Some((first, others)) = self.nodes.split_first_mut() else { return Ok(()) };
        let [ip, port, bus_port] =
            [first.ip.to_string(), first.remote.address.port.to_string(), first.member.bus_port.to_string()];
        others.iter_mut().try_for_each(|node| node.remote.call(&["CLUSTER", "MEET", &ip, &port, &bus_port]).map(drop))
    }

    /// Waits until every node reports a whole cluster, and all give the same addresses and roles.
    pub fn wait_until_serving(&mut self, watch: Watch) -> Result<()> {
        let mut first_view = None;
        let first = self.nodes[0].remote.address.clone();
        self.wait_for_each("agree that every slot is served", watch, |node| {
            let roles = node.members()?.into_iter().map(|it| (it.id, it.address, it.primary, it.slots));
            let mut view: Vec<_> = roles.collect();
            view.sort_by(|a, b| a.0.cmp(&b.0));
            if node.address == first {
                first_view = Some(view.clone());
            }
            Ok(first_view == Some(view) && node.fields(&["CLUSTER", "INFO"])?.get("cluster_state") == Some("ok"))
        })
    }

    /// Waits for a round in which every node passes the test.
    fn wait_for_each(
        &mut self,
        goal: &str,
        watch: Watch,
        mut test: impl FnMut(&mut Remote) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        'round: loop {
            watch()?;
            for Node { remote, member, .. } in &mut self.nodes {
                if !test(remote)? {
                    let (address, bus_port) = (&remote.address, member.bus_port);
                    ensure!(
                        Instant::now() < deadline,
                        "{address} did not {goal} in time. Can the nodes reach each other's bus ports, such as \
                         {bus_port}? `slotwise cluster status {address}` shows more"
                    );
                    thread::sleep(Duration::from_millis(20));
                    continue 'round;
                }
            }
            return Ok(());
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for shard in 0..self.shards {
            let (slots, primary) = (self.slots(shard), &self.nodes[shard].remote.address);
            write!(f, "slots {}-{}: primary {primary}", slots.start(), slots.end())?;
            for replica in self.nodes[self.shards..].iter().filter(|node| node.shard == shard) {
                write!(f, ", replica {}", replica.remote.address)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Gives each node a place. Place `p` belongs to shard `p % shards`, and the first `shards` places are primaries.
fn arrange(hosts: &[IpAddr], shards: usize) -> Vec<usize> {
    let mut places: Vec<Option<usize>> = vec![None; hosts.len()];
    let mut on_host: HashMap<IpAddr, usize> = HashMap::new();
    let mut in_shard_on_host: HashMap<(usize, IpAddr), usize> = HashMap::new();
    for place in 0..hosts.len() {
        let crowding = |&node: &usize| {
            (in_shard_on_host.get(&(place % shards, hosts[node])).copied(), on_host.get(&hosts[node]).copied())
        };
        let node = (0..hosts.len()).filter(|&node| places[node].is_none()).min_by_key(crowding).expect("one is left");
        places[node] = Some(place);
        *on_host.entry(hosts[node]).or_default() += 1;
        *in_shard_on_host.entry((place % shards, hosts[node])).or_default() += 1;
    }
    let mut places: Vec<_> = places.into_iter().flatten().collect();
    // The last replicas got whatever was left, so trade places wherever that parts two nodes of one shard.
    let clashes = |places: &[usize], node: usize| {
        let together = |&other: &usize| hosts[other] == hosts[node] && places[other] % shards == places[node] % shards;
        (0..hosts.len()).filter(together).count() - 1
    };
    let replicas: Vec<_> = (0..hosts.len()).filter(|&node| places[node] >= shards).collect();
    for &node in &replicas {
        for &other in replicas.iter().filter(|&&other| hosts[other] != hosts[node]) {
            let before = clashes(&places, node) + clashes(&places, other);
            places.swap(node, other);
            if clashes(&places, node) + clashes(&places, other) >= before {
                places.swap(node, other);
            }
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_has_each_node_on_another_host() {
        for (host_count, per_shard) in [(2, 2), (3, 2), (3, 3), (4, 2), (5, 3)] {
            let hosts: Vec<_> =
                (0..host_count * per_shard).map(|it| IpAddr::from([10, 0, 0, it / per_shard])).collect();
            let shards = usize::from(host_count);
            let places = arrange(&hosts, shards);
            let distinct = |keep: &dyn Fn(usize) -> bool| {
                let chosen = hosts.iter().zip(&places).filter(|&(_, &place)| keep(place));
                chosen.map(|(host, _)| host).collect::<std::collections::HashSet<_>>().len()
            };
            assert_eq!(distinct(&|place| place < shards), shards);
            (0..shards)
                .for_each(|shard| assert_eq!(distinct(&|place| place % shards == shard), usize::from(per_shard)));
        }
    }

    #[test]
    fn one_host_keeps_the_order_given() {
        assert_eq!(arrange(&[IpAddr::from([127, 0, 0, 1]); 4], 2), [0, 1, 2, 3]);
    }
}

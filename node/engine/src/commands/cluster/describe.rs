//! The topology, in the formats that Redis's clients parse.

use std::fmt::Write;

use slotwise_gossip::{Health, Move, Node, Shard, SlotState, Topology};
use slotwise_settings::{EndpointType, Settings};

use crate::client::Session;
use crate::cluster::Cluster;
use crate::commands::info::Report;
use crate::commands::prelude::*;

/// The cluster as one client is shown it.
pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub topology: &'a Topology,
    pub settings: &'a Settings,
    pub session: &'a Session,
}

impl<'a> View<'a> {
    pub fn new(cx: &'a Context<'_>) -> Outcome<Self> {
        let cluster = cx.engine.cluster.as_ref().ok_or(CommandError::ClusterDisabled)?;
        Ok(Self { cluster, topology: cluster.topology(), settings: &cx.engine.settings, session: cx.session })
    }

    pub fn info(&self) -> String {
        let topology = self.topology;
        let slots = |health| {
            topology.shards.iter().filter(|shard| topology.health(shard) == health).map(Shard::slot_count).sum()
        };
        let [ok, suspected, offline]: [usize; 3] = [Health::Online, Health::Suspected, Health::Offline].map(slots);
        let shard = topology.my_shard();
        let mut report = Report::default();
        report.field("cluster_state", if self.cluster.is_ok() { "ok" } else { "fail" });
        report.field("cluster_slots_assigned", ok + suspected + offline);
        report.field("cluster_slots_ok", ok);
        report.field("cluster_slots_pfail", suspected);
        report.field("cluster_slots_fail", offline);
        report.field("cluster_known_nodes", topology.nodes.len());
        report.field("cluster_size", topology.shards.iter().filter(|shard| !shard.slots.is_empty()).count());
        report.field("cluster_current_epoch", topology.current_epoch);
        report.field("cluster_my_epoch", shard.epoch);
        report.field("cluster_stats_messages_sent", topology.traffic.messages_sent);
        report.field("cluster_stats_messages_received", topology.traffic.messages_received);
        let is_active = |it: &&Move| !it.is_by_key && (it.outcome.is_none() || it.holds_copy);
        report.field("cluster_slot_migration_active_tasks", topology.moves.iter().filter(is_active).count());
        report.field("cluster_my_slots_served", u8::from(self.cluster.is_serving()));
        report.field("cluster_shard_voters", shard.voters);
        report.field("cluster_shard_in_sync", self.members(shard).filter(|node| node.in_sync).count());
        if topology.is_forming {
            report.field("cluster_forming", 1);
        }
        if let Some(wait) = &topology.wait {
            report.field("cluster_shard_waits_for", wait);
        }
        report.0
    }

    pub fn node_line(&self, node: &Node) -> String {
        let (topology, profile) = (self.topology, &node.profile);
        let (shard, is_primary) = (topology.shard_of(node), topology.is_primary(node));
        let mut line =
            format!("{} {}:{}@{}", node.id, self.cluster.ip(self.session, node), self.port(node), profile.bus_port);
        if !profile.hostname.is_empty() {
            _ = write!(line, ",{}", profile.hostname);
        }
        let myself = if node.id == topology.myself().id { "myself," } else { "" };
        let role = if is_primary { "master" } else { "slave" };
        let (failure, link) = match node.health {
            Health::Online => ("", "connected"),
            Health::Suspected => (",fail?", "disconnected"),
            Health::Offline => (",fail", "disconnected"),
        };
        let no_failover = if profile.priority == 0 { ",nofailover" } else { "" };
        let primary = topology.primary(shard).filter(|_| !is_primary).map_or("-".into(), |it| it.id.to_string());
        let [ping, pong] = [node.ping_sent, node.pong_received].map(|at| at.map_or(0, |at| self.cluster.unix_time(at)));
        _ = write!(line, " {myself}{role}{failure}{no_failover} {primary} {ping} {pong} {} {link}", shard.epoch);
        for range in shard.slots.iter().filter(|_| is_primary) {
            _ = match range.len() {
                1 => write!(line, " {}", range.start()),
                _ => write!(line, " {}-{}", range.start(), range.end()),
            };
        }
        for (slot, state) in topology.open_slots.iter().filter(|_| is_primary && !myself.is_empty()) {
            _ = match state {
                SlotState::MigratingTo(target) => write!(line, " [{slot}->-{target}]"),
                SlotState::ImportingFrom(source) => write!(line, " [{slot}-<-{source}]"),
                SlotState::Stable => Ok(()),
            };
        }
        line
    }

    pub fn replicas(&self, primary: &Node, out: &mut Reply) -> Outcome {
        if !self.topology.is_primary(primary) {
            return Err(CommandError::NotAPrimary);
        }
        let replicas = self.topology.replicas(self.topology.shard_of(primary));
        out.bulks(replicas.map(|node| self.node_line(node)).collect::<Vec<_>>());
        Ok(())
    }

    pub fn slots(&self, out: &mut Reply) {
        let topology = self.topology;
        let led = topology.shards.iter().filter_map(|shard| Some((shard, topology.primary(shard)?)));
        let mut rows: Vec<_> =
            led.flat_map(|(shard, primary)| shard.slots.iter().map(move |range| (range, shard, primary))).collect();
        rows.sort_unstable_by_key(|(range, ..)| range.start());
        out.array(rows.len());
        for (range, shard, primary) in rows {
            let replicas: Vec<_> = topology.replicas(shard).filter(|node| health(node) == "online").collect();
            out.array(3 + replicas.len());
            out.integer(*range.start());
            out.integer(*range.end());
            [primary].into_iter().chain(replicas).for_each(|node| self.slots_node(node, out));
        }
    }

    fn slots_node(&self, node: &Node, out: &mut Reply) {
        out.array(4);
        out.bulk_or_null(self.endpoint(node));
        out.integer(self.port(node));
        out.bulk(node.id.to_string());
        let (ip, hostname) = (self.cluster.ip(self.session, node), &node.profile.hostname);
        let preferred = self.settings.cluster_preferred_endpoint_type;
        let others = [
            (preferred != EndpointType::Ip).then_some(["ip", &ip]),
            (preferred != EndpointType::Hostname && !hostname.is_empty()).then_some(["hostname", hostname]),
        ];
        out.map(others.iter().flatten().count());
        others.into_iter().flatten().flatten().for_each(|text| out.bulk(text));
    }

    pub fn shards(&self, out: &mut Reply) {
        out.array(self.topology.shards.len());
        for shard in &self.topology.shards {
            out.map(2);
            out.bulk("slots");
            out.array(2 * shard.slots.len());
            shard.slots.iter().flat_map(|range| [*range.start(), *range.end()]).for_each(|slot| out.integer(slot));
            out.bulk("nodes");
            out.array(self.members(shard).count());
            self.members(shard).for_each(|node| self.shards_node(node, out));
        }
    }

    fn shards_node(&self, node: &Node, out: &mut Reply) {
        let hostname = &node.profile.hostname;
        out.map(7 + usize::from(!hostname.is_empty()));
        text_field(out, "id", &node.id.to_string());
        integer_field(out, "port", self.port(node));
        text_field(out, "ip", &self.cluster.ip(self.session, node));
        text_field(out, "endpoint", &self.endpoint(node).unwrap_or_default());
        if !hostname.is_empty() {
            text_field(out, "hostname", hostname);
        }
        text_field(out, "role", if self.topology.is_primary(node) { "master" } else { "replica" });
        integer_field(out, "replication-offset", node.offset);
        text_field(out, "health", health(node));
    }

    pub fn links(&self, out: &mut Reply) {
        let links = &self.topology.traffic.links;
        out.array(links.len());
        for link in links {
            out.map(6);
            text_field(out, "direction", if link.outbound { "to" } else { "from" });
            text_field(out, "node", &link.peer.to_string());
            integer_field(out, "create-time", self.cluster.unix_time(link.opened));
            text_field(out, "events", if link.queued_bytes > 0 { "rw" } else { "r" });
            integer_field(out, "send-buffer-allocated", link.queue_memory);
            integer_field(out, "send-buffer-used", link.queued_bytes);
        }
    }

    pub fn port(&self, node: &Node) -> u32 {
        self.cluster.port(self.session, node)
    }

    fn endpoint(&self, node: &Node) -> Option<String> {
        self.cluster.endpoint(self.settings, self.session, node)
    }

    fn members(&self, shard: &'a Shard) -> impl Iterator<Item = &'a Node> {
        self.topology.primary(shard).into_iter().chain(self.topology.replicas(shard))
    }
}

fn health(node: &Node) -> &'static str {
    match (node.health, node.in_sync) {
        (Health::Offline, _) => "fail",
        (_, false) => "loading",
        (_, true) => "online",
    }
}

fn text_field(out: &mut Reply, name: &str, value: &str) {
    out.bulk(name);
    out.bulk(value);
}

fn integer_field(out: &mut Reply, name: &str, value: impl TryInto<i64>) {
    out.bulk(name);
    out.integer(value);
}

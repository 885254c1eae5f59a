//! The node's settings, as gossip wants them.

use slotwise_gossip::{BusAddress, Config, ExternalAddress, Millis, Profile, Shape};
use slotwise_settings::{BUS_PORT_OFFSET, ReplicationMode, Settings};

/// Below this, pings would be due more often than the bus wakes.
const SHORTEST_TIMEOUT: Millis = 100;

pub fn node_timeout(settings: &Settings) -> Millis {
    settings.cluster_node_timeout.as_millis().clamp(SHORTEST_TIMEOUT.into(), u32::MAX.into()) as Millis
}

/// A node that started with keys forms no cluster: they may be of one whose state file has been lost.
pub fn gossip_config(settings: &Settings, bus_port: u16, started_empty: bool) -> Config {
    let announced = |port: u16, real: u16| if port == 0 { real } else { port }.into();
    let (seeds, external) = (settings.cluster_seeds.iter(), settings.cluster_external_address.as_ref());
    let shape = Shape { shards: settings.cluster_shards.into(), replicas: settings.cluster_replicas.into() };
    Config {
        profile: Profile {
            ip: settings.cluster_announce_ip.clone().or_else(|| bound_ip(settings)).unwrap_or_default(),
            hostname: settings.cluster_announce_hostname.clone().unwrap_or_default(),
            port: settings.announced_port().into(),
            bus_port: announced(settings.cluster_announce_bus_port, bus_port),
            priority: if settings.cluster_replica_no_failover { 0 } else { settings.replica_priority },
            zone: settings.availability_zone.clone().unwrap_or_default(),
            external: external.map(|it| ExternalAddress { host: it.host.clone(), port: it.port.into() }),
        },
        shape: (shape.shards > 0 && started_empty).then_some(shape),
        node_timeout: node_timeout(settings),
        asynchronous: settings.replication_mode == ReplicationMode::Async,
        seeds: seeds
            .map(|seed| BusAddress { host: seed.host.clone(), port: seed.port.saturating_add(BUS_PORT_OFFSET) })
            .collect(),
    }
}

/// The address that `bind` names, preferring one that other machines can reach. With a wildcard, links tell.
fn bound_ip(settings: &Settings) -> Option<String> {
    let best =
        settings.bind.iter().min_by_key(|bind| (!bind.ip.is_unspecified(), bind.ip.is_loopback(), bind.optional))?;
    (!best.ip.is_unspecified()).then(|| best.ip.to_string())
}

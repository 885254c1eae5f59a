//! The router's metrics and readiness.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_net::monitoring::{Metrics, Subject};

use crate::Common;

impl Subject for Common {
    async fn metrics(&self) -> Metrics {
        let (mut metrics, map) = (Metrics::default(), Arc::clone(&self.topology.maps.borrow()));
        let slots = map.shards.iter().flat_map(|shard| &shard.slots).map(ExactSizeIterator::len).sum();
        for (name, help, value) in [
            ("ready", "Whether /readyz succeeds.", usize::from(self.readiness().is_ok())),
            ("uptime_seconds", "Time since the start.", self.started.elapsed().as_secs() as usize),
            ("connected_clients", "Clients that are connected.", self.registry.count()),
            ("max_clients", "The option --maxclients.", self.config.max_clients),
            ("connections_total", "Connections that were accepted.", self.connections.load(Relaxed) as usize),
            ("shards", "Shards in the slot map.", map.shards.len()),
            ("nodes", "Nodes in the slot map.", map.nodes().count()),
            ("slots_served", "Slots that have a primary in the slot map.", slots),
        ] {
            metrics.family(format_args!("router_{name}"), help).value(value);
        }
        metrics
    }

    fn readiness(&self) -> Result<(), &'static str> {
        if self.is_stopping.load(Relaxed) {
            Err("the router is stopping")
        } else if self.topology.maps.borrow().shards.is_empty() {
            Err("no seed has given a slot map yet")
        } else {
            Ok(())
        }
    }
}

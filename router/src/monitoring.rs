//! What the router says of itself: its metrics, its section of INFO, and its readiness.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_net::monitoring::{Metrics, Subject};

use crate::Common;
use crate::stats::{BUCKET_MICROS, Counter, ERROR_CODES, Stats};

impl Common {
    fn total(&self, counter: impl Fn(&Stats) -> &Counter) -> u64 {
        self.stats.iter().map(|stats| counter(stats).get()).sum()
    }

    /// Each with its name and its meaning.
    fn figures(&self) -> [(&'static str, &'static str, u64); 14] {
        let map = Arc::clone(&self.topology.maps.borrow());
        let slots: usize = map.shards.iter().flat_map(|shard| &shard.slots).map(ExactSizeIterator::len).sum();
        [
            ("ready", "Whether /readyz succeeds.", self.readiness().is_ok().into()),
            ("uptime_seconds", "Time since the start.", self.started.elapsed().as_secs()),
            ("memory_used_bytes", "Memory that is allocated.", (self.config.used_memory)() as u64),
            ("connected_clients", "Clients that are connected.", self.registry.count() as u64),
            ("max_clients", "The option --maxclients.", self.config.max_clients as u64),
            ("connections_total", "Connections that were accepted.", self.connections.load(Relaxed)),
            ("rejected_connections_total", "Those beyond --maxclients.", self.total(|it| &it.rejected_connections)),
            ("requests_total", "Requests of clients.", self.total(|it| &it.requests)),
            ("retries_total", "Requests that were redirected or sent again.", self.total(|it| &it.retries)),
            ("net_input_bytes_total", "Bytes of clients' requests.", self.total(|it| &it.input_bytes)),
            ("net_output_bytes_total", "Bytes written to clients.", self.total(|it| &it.output_bytes)),
            ("shards", "Shards in the slot map.", map.shards.len() as u64),
            ("nodes", "Nodes in the slot map.", map.nodes().count() as u64),
            ("slots_served", "Slots that have a primary in the slot map.", slots as u64),
        ]
    }

    fn errors(&self) -> impl Iterator<Item = (&'static str, u64)> {
        ERROR_CODES.into_iter().enumerate().map(|(at, code)| (code, self.total(|stats| &stats.errors[at])))
    }

    /// How many requests took no longer than each bound, and then how many were timed in all.
    fn timed_within(&self) -> [u64; BUCKET_MICROS.len() + 1] {
        let mut sum = 0;
        std::array::from_fn(|at| {
            sum += self.total(|stats| &stats.buckets[at]);
            sum
        })
    }

    pub fn info_section(&self) -> String {
        let mut text = String::from("# Router\r\n");
        self.figures().iter().for_each(|(name, _, value)| _ = write!(text, "router_{name}:{value}\r\n"));
        self.errors().for_each(|(code, count)| _ = write!(text, "router_errors_{code}:{count}\r\n"));
        let ([.., timed], micros) = (self.timed_within(), self.total(|stats| &stats.micros));
        _ = write!(text, "router_timed_requests:{timed}\r\nrouter_timed_usec:{micros}\r\n");
        text
    }
}

impl Subject for Common {
    async fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        for (name, help, value) in self.figures() {
            metrics.family(format_args!("router_{name}"), help).value(value);
        }
        metrics.family("router_errors_total", "Error replies to clients, the router's own and the nodes'.");
        self.errors().for_each(|(code, count)| metrics.sample("", &[("code", code)], count));

        metrics.family("router_request_duration_seconds", "From reading a request to its reply, unless it blocks.");
        let counts @ [.., timed] = self.timed_within();
        let bounds = BUCKET_MICROS.iter().map(|&micros| (micros as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        bounds.zip(counts).for_each(|(bound, count)| metrics.sample("_bucket", &[("le", &bound)], count));
        metrics.sample("_sum", &[], self.total(|stats| &stats.micros) as f64 / 1e6);
        metrics.sample("_count", &[], timed);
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

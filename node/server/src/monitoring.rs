//! The node's metrics and readiness. The engine's thread works them out, and another serves them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use slotwise_engine::Engine;
use slotwise_engine::replication::Link;
use slotwise_gossip::Health;
use slotwise_net::monitoring::{self, Metrics, Subject};
use slotwise_settings::Settings;
use tokio::sync::watch;

use crate::listener;

/// How long a scrape waits for the engine, before it gets the figures of the last.
const SCRAPE_PATIENCE: Duration = Duration::from_millis(500);
/// An engine that has been silent for this long is not ready.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const BUCKET_MICROS: [u64; 9] = [1, 10, 100, 1000, 5000, 25_000, 100_000, 1_000_000, 10_000_000];

/// A field of INFO, the metric that it becomes, and what that means.
const FROM_INFO: &[(&str, &str, &str)] = &[
    ("uptime_in_seconds", "uptime_seconds", "Time since the start."),
    ("connected_clients", "connected_clients", "Clients that are connected."),
    ("blocked_clients", "blocked_clients", "Clients that wait for a key, a replica or a pause."),
    ("maxclients", "max_clients", "The setting maxclients."),
    ("total_connections_received", "connections_total", "Connections that were accepted."),
    ("rejected_connections", "rejected_connections_total", "Connections that were refused."),
    ("evicted_clients", "evicted_clients_total", "Clients that were closed for maxmemory-clients."),
    ("used_memory", "memory_used_bytes", "Memory that holds data and buffers."),
    ("used_memory_rss", "memory_rss_bytes", "Memory that is resident."),
    ("maxmemory", "memory_max_bytes", "The setting maxmemory; 0 is no limit."),
    ("mem_clients_normal", "memory_clients_bytes", "Memory in clients' buffers."),
    ("keyspace_hits", "keyspace_hits_total", "Reads that found their key."),
    ("keyspace_misses", "keyspace_misses_total", "Reads that did not find their key."),
    ("expired_keys", "expired_keys_total", "Keys that reached their deadline."),
    ("evicted_keys", "evicted_keys_total", "Keys that were deleted for maxmemory."),
    ("total_net_input_bytes", "net_input_bytes_total", "Bytes read from clients and the primary."),
    ("total_net_output_bytes", "net_output_bytes_total", "Bytes written to clients and replicas."),
    ("slowlog_commands_count", "slow_commands_total", "Commands that entered the slow log."),
    ("acl_access_denied_auth", "failed_logins_total", "Logins that were refused."),
    ("connected_slaves", "connected_replicas", "Replicas that are linked to this node."),
    ("master_repl_offset", "replication_offset_bytes", "The end of the journal."),
    ("sync_full", "full_syncs_total", "Full copies that were given to replicas."),
    ("aof_current_size", "log_size_bytes", "The size of the log on disk."),
    ("rdb_last_save_time", "last_save_timestamp_seconds", "When the last snapshot file was written."),
];

pub struct Monitoring(Arc<Board>);

struct Board {
    /// When the engine last ticked, and whether it was ready then.
    pulse: watch::Sender<(Instant, Result<(), &'static str>)>,
    is_scraped: AtomicBool,
    metrics: watch::Sender<Metrics>,
}

impl Monitoring {
    pub fn start(settings: &Settings) -> anyhow::Result<Option<Self>> {
        if settings.metrics_port == 0 {
            return Ok(None);
        }
        let (pulse, metrics) = (watch::Sender::new((Instant::now(), Err(LOADING))), watch::Sender::default());
        let board = Arc::new(Board { pulse, is_scraped: false.into(), metrics });
        let listeners = listener::listen(settings, settings.metrics_port).context("cannot open metrics-port")?;
        monitoring::serve(listeners, Arc::clone(&board))?;
        Ok(Some(Self(board)))
    }

    /// For each tick.
    pub fn attend(&self, engine: &mut Engine) {
        _ = self.0.pulse.send_replace((Instant::now(), readiness(engine)));
        if self.0.is_scraped.swap(false, Relaxed) {
            self.0.metrics.send_replace(measure(engine));
        }
    }
}

impl Subject for Board {
    async fn metrics(&self) -> Metrics {
        let mut latest = self.metrics.subscribe();
        self.is_scraped.store(true, Relaxed);
        _ = tokio::time::timeout(SCRAPE_PATIENCE, latest.changed()).await;
        let (mut metrics, silence) = (latest.borrow().clone(), self.pulse.borrow().0.elapsed());
        metrics.family("ready", "Whether /readyz succeeds.").value(u8::from(self.readiness().is_ok()));
        metrics.family("engine_silence_seconds", "Time since the engine last ticked.").value(silence.as_secs_f64());
        metrics
    }

    fn readiness(&self) -> Result<(), &'static str> {
        let (ticked, readiness) = *self.pulse.borrow();
        readiness.and(if ticked.elapsed() < LONGEST_SILENCE {
            Ok(())
        } else {
            Err("a command or script is running long")
        })
    }
}

const LOADING: &str = "the data is loading";

fn is_linked(engine: &mut Engine) -> bool {
    engine.replication.upstream().is_some_and(|upstream| matches!(upstream.link, Link::Up(_)))
}

fn readiness(engine: &mut Engine) -> Result<(), &'static str> {
    if engine.persistence.is_loading {
        Err(LOADING)
    } else if engine.is_stopping {
        Err("the node is stopping")
    } else if !engine.replication.is_primary() && !is_linked(engine) {
        Err("the node has no link to a primary")
    } else {
        Ok(())
    }
}

fn measure(engine: &mut Engine) -> Metrics {
    let (mut metrics, info) = (Metrics::default(), engine.info(std::iter::empty()));
    let info: HashMap<_, _> = info.lines().filter_map(|line| line.split_once(':')).collect();
    for (field, name, help) in FROM_INFO {
        info.get(field).into_iter().for_each(|value| metrics.family(name, help).value(value));
    }
    let cpu = ["used_cpu_user", "used_cpu_sys"].iter().filter_map(|field| info.get(field)?.parse::<f64>().ok());
    metrics.family("cpu_seconds_total", "CPU time of all threads.").value(cpu.sum::<f64>());
    let is_primary = engine.replication.is_primary();
    metrics.family("is_primary", "Whether the node is a primary.").value(u8::from(is_primary));
    if !is_primary {
        metrics
            .family("primary_link_up", "Whether this replica is linked to its primary.")
            .value(u8::from(is_linked(engine)));
    }
    metrics
        .family("log_write_ok", "Whether the log can be written.")
        .value(u8::from(engine.persistence.log_failure.is_none()));
    metrics.family("keys", "Keys in each database.");
    for (number, db) in engine.keyspace.dbs().iter().enumerate().filter(|(number, db)| *number == 0 || !db.is_empty()) {
        metrics.sample("", &[("db", &number.to_string())], db.len());
    }
    metrics.family("errors_total", "Error replies, by their first word.");
    engine.stats.errors.iter().for_each(|(code, count)| metrics.sample("", &[("code", code)], count));
    measure_commands(engine, &mut metrics);
    measure_cluster(engine, &mut metrics);
    metrics
}

fn measure_commands(engine: &Engine, metrics: &mut Metrics) {
    metrics.family("commands_total", "Calls of each command.");
    engine.watch.tallies().for_each(|(spec, tally)| metrics.sample("", &[("cmd", spec.name)], tally.calls));
    metrics.family("command_duration_seconds", "The time that calls took in the engine.");
    for (spec, tally) in engine.watch.tallies() {
        let (Some(times), command) = (&tally.distribution, ("cmd", spec.name)) else { continue };
        for micros in BUCKET_MICROS {
            let bound = (micros as f64 / 1e6).to_string();
            metrics.sample("_bucket", &[command, ("le", &bound)], tally.calls_within(micros * 1000));
        }
        metrics.sample("_bucket", &[command, ("le", "+Inf")], times.len());
        metrics.sample("_sum", &[command], tally.time as f64 / 1e9);
        metrics.sample("_count", &[command], times.len());
    }
}

fn measure_cluster(engine: &Engine, metrics: &mut Metrics) {
    let Some(cluster) = &engine.cluster else { return };
    let (topology, shard) = (cluster.topology(), cluster.topology().my_shard());
    let slots =
        |health| topology.shards.iter().filter(|it| topology.health(it) == health).map(|it| it.slot_count()).sum();
    let in_sync = topology.primary(shard).into_iter().chain(topology.replicas(shard)).filter(|node| node.in_sync);
    for (name, help, value) in [
        ("cluster_ok", "Whether cluster_state is ok.", usize::from(cluster.is_ok())),
        ("cluster_known_nodes", "Nodes that this one knows.", topology.nodes.len()),
        ("cluster_slots_ok", "Slots whose primary is online.", slots(Health::Online)),
        ("cluster_slots_fail", "Slots whose primary is offline.", slots(Health::Offline)),
        ("cluster_shard_slots", "Slots of this node's shard.", shard.slot_count()),
        ("cluster_shard_in_sync", "Nodes of this shard that hold every acknowledged write.", in_sync.count()),
    ] {
        metrics.family(name, help).value(value);
    }
}

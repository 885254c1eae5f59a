//! INFO: the node's state and counters, under Redis's names.

mod durability;

use std::fmt::{Display, Write};

use crate::args::Args;
use crate::client::State;
use crate::engine::Engine;
use crate::pubsub::Topic;

/// The text of INFO, or of any reply in its format.
#[derive(Default)]
pub struct Report(pub String);

impl Report {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let value = value.to_string().replace(['\r', '\n'], " ");
        _ = write!(self.0, "{name}:{value}\r\n");
    }

    /// A size, and beside it the same for people.
    fn size(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        let power = (bytes.max(1).ilog2() / 10).min(5) as usize;
        let scaled = bytes as f64 / (1u64 << (10 * power)) as f64;
        let (unit, decimals) = (["B", "K", "M", "G", "T", "P"][power], if power == 0 { 0 } else { 2 });
        self.field(format_args!("{name}_human"), format_args!("{scaled:.decimals$}{unit}"));
    }
}

type Section = (&'static str, fn(&Engine, &mut Report));

const SECTIONS: &[Section] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", durability::persistence),
    ("Stats", stats),
    ("Replication", durability::replication),
    ("CPU", cpu),
    ("Cluster", |engine, report| report.field("cluster_enabled", u8::from(shows_cluster(engine)))),
    ("Keyspace", keyspace),
];

pub fn report(engine: &Engine, args: Args<'_>) -> String {
    let is_named = |name: &str| args.from(1).any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all = args.len() == 1 || ["default", "all", "everything"].into_iter().any(is_named);
    let mut report = Report::default();
    for (name, write) in SECTIONS.iter().filter(|(name, _)| wants_all || is_named(name)) {
        _ = write!(report.0, "{}# {name}\r\n", if report.0.is_empty() { "" } else { "\r\n" });
        write(engine, &mut report);
    }
    report.0
}

fn shows_cluster(engine: &Engine) -> bool {
    engine.cluster.as_ref().is_some_and(|cluster| !cluster.is_plain(&engine.settings))
}

pub fn mode(engine: &Engine) -> &'static str {
    if shows_cluster(engine) { "cluster" } else { "standalone" }
}

fn role(engine: &Engine) -> &'static str {
    if engine.replication.is_primary() { "master" } else { "slave" }
}

fn server(engine: &Engine, report: &mut Report) {
    let uptime = (engine.now() - engine.process.started) / 1000;
    report.field("redis_version", crate::REDIS_VERSION);
    report.field("slotwise_version", crate::VERSION);
    report.field("redis_mode", mode(engine));
    report.field("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", engine.process.id);
    report.field("run_id", &engine.run_id);
    report.field("tcp_port", engine.settings.port);
    report.field("server_time_usec", engine.time.as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.field("executable", engine.process.executable.display());
}

fn clients(engine: &Engine, report: &mut Report) {
    let is_blocked = |state| matches!(state, State::Waiting | State::Blocked | State::Parked);
    report.field("connected_clients", engine.clients.len() - engine.replication.feeds().len());
    report.field("maxclients", engine.settings.maxclients);
    report.field("tracking_clients", engine.tracking.trackers.len());
    report.field("pubsub_clients", engine.pubsub.client_count());
    report.field("total_blocking_keys", engine.keyspace.observers.awaited.key_count());
    report.field("total_blocking_keys_on_nokey", engine.keyspace.observers.awaited.absence_key_count());
    report.field("blocked_clients", engine.clients.iter().filter(|client| is_blocked(client.session.state)).count());
}

fn memory(engine: &Engine, report: &mut Report) {
    let (used, resident) = (engine.used_memory() as u64, (engine.process.usage)().resident_bytes);
    report.size("used_memory", used);
    report.size("used_memory_rss", resident);
    report.size("used_memory_peak", used.max(engine.stats.peak_memory as u64));
    let (cache, functions) = (&engine.scripts.cache, &engine.scripts.functions);
    report.size("used_memory_lua", cache.used_memory() as u64);
    report.field("used_memory_vm_eval", cache.used_memory());
    report.field("number_of_cached_scripts", cache.script_count());
    report.field("number_of_functions", functions.function_count());
    report.field("number_of_libraries", functions.libraries().len());
    report.field("used_memory_vm_functions", functions.used_memory());
    report.size("used_memory_vm_total", (cache.used_memory() + functions.used_memory()) as u64);
    report.size("maxmemory", engine.settings.maxmemory as u64);
    report.field("maxmemory_policy", engine.settings.maxmemory_policy.name());
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", resident as f64 / used.max(1) as f64));
    report.field("mem_allocator", "mimalloc");
    report.field("mem_not_counted_for_evict", engine.passing_memory());
    let garbage = &engine.keyspace.garbage;
    report.field("lazyfree_pending_objects", garbage.outstanding_objects());
    report.field("lazyfreed_objects", garbage.added.saturating_sub(garbage.outstanding_objects()));
}

fn stats(engine: &Engine, report: &mut Report) {
    let (stats, keys) = (&engine.stats, &engine.keyspace.counters);
    report.field("total_connections_received", stats.connections);
    report.field("total_commands_processed", stats.commands);
    report.field("instantaneous_ops_per_sec", stats.command_rate.per_second);
    report.field("total_net_input_bytes", stats.input_bytes);
    report.field("total_net_output_bytes", stats.output_bytes);
    report.field("rejected_connections", stats.rejected_connections);
    report.field("sync_full", stats.full_syncs);
    report.field("sync_partial_ok", stats.partial_syncs);
    report.field("sync_partial_err", stats.refused_partial_syncs);
    report.field("expired_subkeys", keys.expired_fields);
    report.field("expired_keys", keys.expired);
    report.field("evicted_keys", keys.evicted);
    for (topic, name) in Topic::ALL.into_iter().zip(["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"]) {
        report.field(name, engine.pubsub.active_names(topic).len());
    }
    report.field("tracking_total_keys", engine.tracking.key_count());
    report.field("tracking_total_items", engine.tracking.read_count());
    report.field("tracking_total_prefixes", engine.tracking.prefix_count());
    report.field("keyspace_hits", keys.hits);
    report.field("keyspace_misses", keys.misses);
    for (name, reason) in [("auth", "auth"), ("cmd", "command"), ("key", "key"), ("channel", "channel")] {
        report.field(format_args!("acl_access_denied_{name}"), stats.refusals.get(reason).unwrap_or(&0));
    }
    report.field("total_error_replies", stats.error_replies);
    report.field("client_query_buffer_limit_disconnections", stats.query_limit_disconnections);
    report.field("client_output_buffer_limit_disconnections", stats.output_limit_disconnections);
}

fn cpu(engine: &Engine, report: &mut Report) {
    let usage = (engine.process.usage)();
    report.field("used_cpu_sys", format_args!("{:.6}", usage.system_cpu.as_secs_f64()));
    report.field("used_cpu_user", format_args!("{:.6}", usage.user_cpu.as_secs_f64()));
}

fn keyspace(engine: &Engine, report: &mut Report) {
    for (number, db) in engine.keyspace.dbs().iter().enumerate().filter(|(_, db)| !db.is_empty()) {
        let mean_ttl = db.mean_deadline().map_or(0, |deadline| deadline.saturating_sub(engine.now()).max(0));
        let (keys, expires) = (db.len(), db.deadline_count());
        report.field(
            format_args!("db{number}"),
            format_args!("keys={keys},expires={expires},avg_ttl={mean_ttl},subexpiry={}", db.timed_hash_count()),
        );
    }
}

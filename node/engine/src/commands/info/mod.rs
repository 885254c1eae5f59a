//! INFO: the node's state and counters, under Redis's names.

mod calls;
mod durability;

use std::fmt::{Display, Write};

use super::memory::Breakdown;
use crate::client::State;
use crate::engine::Engine;
use crate::pubsub::Topic;

/// The text of INFO, or of any reply in its format.
#[derive(Default)]
pub struct Report(pub String);

impl Report {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.0.len();
        _ = write!(self.0, "{name}:{value}");
        if self.0[start..].bytes().any(|byte| matches!(byte, b'\r' | b'\n')) {
            let line = self.0.split_off(start);
            self.0 += &line.replace(['\r', '\n'], " ");
        }
        self.0 += "\r\n";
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
    ("Hotkeys", calls::hot_keys),
    ("Modules", |_, _| {}),
    ("Commandstats", calls::commands),
    ("Errorstats", calls::errors),
    ("Latencystats", calls::latencies),
    ("Cluster", |engine, report| report.field("cluster_enabled", u8::from(shows_cluster(engine)))),
    ("Keyspace", keyspace),
    ("Debug", turns),
];

impl Engine {
    /// The reply to INFO with these arguments.
    pub fn info<'a>(&mut self, words: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> String {
        self.watch.settle();
        let is_named = |name: &str| words.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        let wants_all = is_named("all") || is_named("everything");
        let is_wanted = |name| match name {
            "Debug" => is_named(name),
            "Commandstats" | "Latencystats" => wants_all || is_named(name),
            _ => wants_all || words.len() == 0 || is_named("default") || is_named(name),
        };
        let mut report = Report(String::with_capacity(4000));
        for (name, write) in SECTIONS.iter().filter(|(name, _)| is_wanted(name)) {
            _ = write!(report.0, "{}# {name}\r\n", if report.0.is_empty() { "" } else { "\r\n" });
            write(self, &mut report);
        }
        report.0
    }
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
    report.field("tcp_port", if engine.settings.port == 0 { engine.settings.tls_port } else { engine.settings.port });
    report.field("server_time_usec", engine.time.as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.field("hz", 10);
    report.field("executable", engine.process.executable.display());
    report.field("config_file", engine.settings.config_file.clone().unwrap_or_default().display());
}

fn clients(engine: &Engine, report: &mut Report) {
    let is_blocked = |state| matches!(state, State::Waiting | State::Blocked | State::Parked);
    report.field("connected_clients", engine.clients.len() - engine.replication.feeds().len());
    report.field("maxclients", engine.settings.maxclients);
    let sessions = || engine.clients.iter().map(|client| &client.session);
    report.field("cluster_connections", engine.cluster.as_ref().map_or(0, |it| it.topology().traffic.links.len()));
    report.field("client_recent_max_input_buffer", sessions().map(|it| it.unread_bytes).max().unwrap_or(0));
    let unsent = engine.clients.iter().map(|client| client.output.unsent_len());
    report.field("client_recent_max_output_buffer", unsent.max().unwrap_or(0));
    report.field("watching_clients", sessions().filter(|it| !it.watches.is_empty()).count());
    report.field("tracking_clients", engine.tracking.trackers.len());
    report.field("pubsub_clients", engine.pubsub.client_count());
    report.field("total_blocking_keys", engine.keyspace.observers.awaited.key_count());
    report.field("total_blocking_keys_on_nokey", engine.keyspace.observers.awaited.absence_key_count());
    report.field("blocked_clients", engine.clients.iter().filter(|client| is_blocked(client.session.state)).count());
}

fn memory(engine: &Engine, report: &mut Report) {
    let memory = Breakdown::of(engine);
    report.size("used_memory", memory.used as u64);
    report.size("used_memory_rss", memory.resident as u64);
    report.size("used_memory_peak", memory.peak as u64);
    report.field("used_memory_peak_perc", format_args!("{:.2}%", memory.peak_percentage()));
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_startup", memory.startup);
    report.field("used_memory_dataset", memory.dataset());
    report.field("used_memory_dataset_perc", format_args!("{:.2}%", memory.dataset_percentage()));
    report.size("total_system_memory", engine.process.available_memory as u64);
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
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", memory.fragmentation()));
    report.field("mem_fragmentation_bytes", memory.resident as i64 - memory.used as i64);
    report.field("mem_not_counted_for_evict", engine.passing_memory());
    report.field("mem_replication_backlog", memory.backlog);
    report.field("mem_total_replication_buffers", memory.backlog + memory.replicas);
    report.field("mem_clients_slaves", memory.replicas);
    report.field("mem_clients_normal", memory.clients);
    report.field("mem_aof_buffer", memory.journal);
    report.field("mem_allocator", "mimalloc");
    let garbage = &engine.keyspace.garbage;
    report.field("lazyfree_pending_objects", garbage.outstanding_objects());
    report.field("lazyfreed_objects", garbage.added.saturating_sub(garbage.outstanding_objects()));
}

fn stats(engine: &Engine, report: &mut Report) {
    let (stats, keys) = (&engine.stats, &engine.keyspace.counters);
    report.field("total_connections_received", stats.connections);
    report.field("total_commands_processed", engine.watch.total_calls());
    report.field("instantaneous_ops_per_sec", stats.rates.commands.per_second);
    report.field("total_net_input_bytes", stats.input_bytes);
    report.field("total_net_output_bytes", stats.output_bytes);
    for (name, rate) in [("input", &stats.rates.input), ("output", &stats.rates.output)] {
        report.field(format_args!("instantaneous_{name}_kbps"), format_args!("{:.2}", rate.per_second as f64 / 1024.0));
    }
    report.field("rejected_connections", stats.rejected_connections);
    report.field("migrate_cached_sockets", engine.moves.idle_migrate_connections);
    report.field("sync_full", stats.full_syncs);
    report.field("sync_partial_ok", stats.partial_syncs);
    report.field("sync_partial_err", stats.refused_partial_syncs);
    report.field("expired_subkeys", keys.expired_fields);
    report.field("expired_keys", keys.expired);
    report.field("evicted_keys", keys.evicted);
    report.field("evicted_clients", stats.evicted_clients);
    // A snapshot needs no fork.
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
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
    report.field("total_reads_processed", stats.reads);
    report.field("total_writes_processed", stats.writes);
    report.field("eventloop_cycles", stats.turns);
    report.field("eventloop_duration_sum", stats.turn_time / 1000);
    let (turns, turn_time) = (stats.rates.turns.per_second, stats.rates.turn_time.per_second);
    report.field("instantaneous_eventloop_cycles_per_sec", turns);
    report.field("instantaneous_eventloop_duration_usec", turn_time / turns.max(1) / 1000);
    calls::totals(engine, report);
}

fn turns(engine: &Engine, report: &mut Report) {
    let [logging, upkeep] = engine.stats.chore_times;
    report.field("eventloop_duration_aof_sum", logging / 1000);
    report.field("eventloop_duration_cron_sum", upkeep / 1000);
    report.field("eventloop_cmd_per_cycle_max", engine.stats.most_turn_requests);
    report.field("eventloop_duration_max", engine.stats.longest_turn / 1000);
}

fn cpu(engine: &Engine, report: &mut Report) {
    let usage = (engine.process.usage)();
    report.field("used_cpu_sys", format_args!("{:.6}", usage.system_cpu.as_secs_f64()));
    report.field("used_cpu_user", format_args!("{:.6}", usage.user_cpu.as_secs_f64()));
    // A node starts no other process.
    report.field("used_cpu_sys_children", "0.000000");
    report.field("used_cpu_user_children", "0.000000");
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

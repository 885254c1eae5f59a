//! The Persistence and Replication sections.

use super::Report;
use crate::engine::Engine;
use crate::replication::{Link, Phase, Role, Upstream};
use crate::status::Task;

fn status(is_failing: bool) -> &'static str {
    if is_failing { "err" } else { "ok" }
}

pub fn persistence(engine: &Engine, report: &mut Report) {
    let (state, now) = (&engine.persistence, engine.now());
    let last_seconds = |task: &Task| task.last_took.map_or(-1, |millis| millis / 1000);
    let current_seconds = |task: &Task| task.started.map_or(-1, |started| (now - started) / 1000);
    report.field("loading", u8::from(state.is_loading));
    report.field("async_loading", 0);
    report.field("rdb_changes_since_last_save", engine.keyspace.changes() - state.saved_changes);
    report.field("rdb_bgsave_in_progress", u8::from(state.save.is_under_way()));
    report.field("rdb_last_save_time", state.saved_at / 1000);
    report.field("rdb_last_bgsave_status", status(state.save.failures > 0));
    report.field("rdb_last_bgsave_time_sec", last_seconds(&state.save));
    report.field("rdb_current_bgsave_time_sec", current_seconds(&state.save));
    report.field("rdb_saves", state.save.successes);
    report.field("aof_enabled", u8::from(engine.settings.appendonly));
    report.field("aof_rewrite_in_progress", u8::from(state.rewrite.started.is_some()));
    report.field("aof_rewrite_scheduled", u8::from(state.rewrite.is_wanted));
    report.field("aof_last_rewrite_time_sec", last_seconds(&state.rewrite));
    report.field("aof_current_rewrite_time_sec", current_seconds(&state.rewrite));
    report.field("aof_last_bgrewrite_status", status(state.rewrite.failures > 0));
    report.field("aof_rewrites", state.rewrite.successes);
    report.field("aof_rewrites_consecutive_failures", state.rewrite.failures);
    report.field("aof_last_write_status", status(state.log_failure.is_some()));
    if engine.settings.appendonly {
        report.field("aof_current_size", state.log_bytes);
        report.field("aof_base_size", state.log_base_bytes);
    }
}

pub fn replication(engine: &Engine, report: &mut Report) {
    let (replication, offset) = (&engine.replication, engine.keyspace.journal.head());
    report.field("role", super::role(engine));
    match &replication.role {
        Role::Replica(upstream) => link_to_primary(engine, upstream, report),
        Role::Idle => report.field("master_link_status", "down"),
        Role::Primary => {}
    }
    report.field("connected_slaves", replication.feeds.len());
    if engine.settings.min_replicas_to_write > 0 {
        report.field("min_slaves_good_slaves", engine.good_replicas());
    }
    for (number, feed) in replication.feeds.iter().enumerate() {
        let state = match feed.phase {
            Phase::AwaitingCopy => "wait_bgsave",
            Phase::Copying | Phase::Copied => "send_bulk",
            Phase::Streaming => "online",
        };
        let (ip, port, lag) = (feed.address(), feed.greeting.port, feed.lag_seconds(engine.now()));
        let line = format!("ip={ip},port={port},state={state},offset={},lag={lag}", feed.acknowledged.unwrap_or(0));
        report.field(format_args!("slave{number}"), line);
    }
    let (parent, backlog) = (replication.history.parent.as_ref(), replication.backlog.len() as u64);
    let handover = match replication.handover.as_ref().map(|handover| handover.has_turned) {
        None => "no-failover",
        Some(false) => "waiting-for-sync",
        Some(true) => "failover-in-progress",
    };
    report.field("master_failover_state", handover);
    report.field("master_replid", &replication.history.id);
    report.field("master_replid2", parent.map_or("0".repeat(40), |(id, _)| id.clone()));
    report.field("master_repl_offset", offset);
    report.field("second_repl_offset", parent.map_or(-1, |(_, end)| *end as i64 + 1));
    report.field("repl_backlog_active", u8::from(engine.position().is_some()));
    report.field("repl_backlog_size", engine.settings.repl_backlog_size);
    report.field("repl_backlog_first_byte_offset", engine.keyspace.journal.taken().saturating_sub(backlog) + 1);
    report.field("repl_backlog_histlen", backlog);
}

fn link_to_primary(engine: &Engine, upstream: &Upstream, report: &mut Report) {
    let link = engine.clients.iter().find(|client| upstream.link == Link::Up(client.id()));
    let seconds_since = |time: Option<i64>| time.map_or(-1, |time| (engine.now() - time) / 1000);
    report.field("master_host", &upstream.primary.host);
    report.field("master_port", upstream.primary.port);
    report.field("master_link_status", if link.is_some() { "up" } else { "down" });
    report.field("master_last_io_seconds_ago", seconds_since(link.map(|link| link.session.last_active)));
    report.field("master_sync_in_progress", u8::from(upstream.link == Link::Copying));
    report.field("slave_read_repl_offset", engine.keyspace.journal.head());
    report.field("slave_repl_offset", engine.keyspace.journal.head());
    if link.is_none() {
        report.field("master_link_down_since_seconds", seconds_since(upstream.down_since));
    }
    if let Link::Halted(cause) = &upstream.link {
        report.field("master_link_error", cause);
    }
    report.field("slave_priority", engine.settings.replica_priority);
    report.field("slave_read_only", u8::from(engine.settings.replica_read_only));
    report.field("replica_announced", 1);
}

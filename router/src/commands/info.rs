//! INFO and ROLE, as one standalone primary would give them.

use std::collections::BTreeMap;
use std::fmt::Write;

use slotwise_proto::slot::SlotSet;

use super::prelude::*;
use super::{is_word, shards};

pub fn role(out: &mut Reply) {
    out.array(3);
    out.bulk("master");
    out.integer(0);
    out.array(0);
}

/// Counters and sizes are summed over the primaries that answer. The rest is from the first of them.
pub async fn info(session: &Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (lane, mut primaries) = (session.neutral_lane(), Vec::new());
    let is_among = |section: &[u8], names: &[&str]| names.iter().any(|name| is_word(section, name));
    if args.len() == 1 || !args.from(1).all(|section| is_among(section, &["server", "router"])) {
        primaries.extend(shards::census(&lane, &SlotSet::all()).await?.0.iter().map(|claim| claim.node));
    }
    let replies = shards::send_to(&lane, &primaries, args.wire(), true).await?;
    let text = |reply: &Vec<u8>| String::from_utf8_lossy(frame::text(reply)).into_owned();
    let mut reports: Vec<_> = replies.iter().filter(|reply| !reply.starts_with(b"-")).map(text).collect();
    if reports.is_empty() {
        reports.push(text(&lane.ask(Target::Any, args.wire()).await?));
    }
    let mut text = combine(session, &reports);
    if args.len() == 1 || args.from(1).any(|section| is_among(section, &["router", "default", "all", "everything"])) {
        text += if text.is_empty() { "" } else { "\r\n" };
        text += &session.worker().common.info_section();
    }
    out.verbatim(text);
    Ok(())
}

fn combine(session: &Session, reports: &[String]) -> String {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in reports.iter().flat_map(|report| report.lines()).filter_map(|line| line.split_once(':')) {
        values.entry(name).or_default().push(value);
    }
    let (mut text, mut section, common) = (String::new(), "", &session.worker().common);
    let uptime = common.started.elapsed().as_secs();
    for line in reports[0].lines() {
        let Some((name, first)) = line.split_once(':') else {
            section = line.strip_prefix("# ").unwrap_or_default();
            _ = write!(text, "{line}\r\n");
            // These sections have lines that only some nodes give.
            let prefix = [("Keyspace", "db"), ("Commandstats", "cmdstat_"), ("Errorstats", "errorstat_")];
            if let Some((_, prefix)) = prefix.iter().find(|(title, _)| *title == section) {
                for (name, values) in values.iter().filter(|(name, _)| name.starts_with(prefix)) {
                    _ = write!(text, "{name}:{}\r\n", sum_fields(values));
                }
            }
            continue;
        };
        let is_summed = matches!(section, "Stats" | "CPU" | "Clients")
            || name.starts_with("used_memory")
            || name.starts_with("maxmemory");
        let value = match name {
            _ if matches!(section, "Keyspace" | "Commandstats" | "Errorstats") => continue,
            _ if name.starts_with("slave") || name.starts_with("master_link") => continue,
            "redis_mode" | "server_mode" => "standalone".into(),
            "cluster_enabled" | "connected_slaves" => "0".into(),
            "role" => "master".into(),
            "process_id" => std::process::id().to_string(),
            "tcp_port" => session.handle.local_address.port().to_string(),
            "uptime_in_seconds" => uptime.to_string(),
            "uptime_in_days" => (uptime / 86_400).to_string(),
            "connected_clients" => common.registry.count().to_string(),
            "maxclients" => common.config.max_clients.to_string(),
            _ if !is_summed => first.into(),
            _ => match name.strip_suffix("_human").and_then(|size| sum(values.get(size)?)) {
                Some(bytes) => format!("{:.2}M", bytes / f64::from(1 << 20)),
                None => sum(&values[name]).map_or(first.into(), |total| total.to_string()),
            },
        };
        _ = write!(text, "{name}:{value}\r\n");
    }
    text
}

fn sum(values: &[&str]) -> Option<f64> {
    values.iter().map(|value| value.parse::<f64>().ok()).sum()
}

/// Adds up lines such as `keys=1,expires=0,avg_ttl=0`. Means are averaged.
fn sum_fields(lines: &[&str]) -> String {
    let fields = |line| str::split(line, ',').filter_map(|field| field.split_once('='));
    let total = |(name, first): (&str, &str)| {
        let values: Vec<_> =
            lines.iter().flat_map(|line| fields(line)).filter(|it| it.0 == name).map(|it| it.1).collect();
        let total = sum(&values).map(|total| match name {
            "avg_ttl" => (total / values.len() as f64).round(),
            "usec_per_call" => (total / values.len() as f64 * 100.0).round() / 100.0,
            _ => total,
        });
        format!("{name}={}", total.map_or(first.into(), |total| total.to_string()))
    };
    fields(lines[0]).map(total).collect::<Vec<_>>().join(",")
}

//! The rates that two surveys give.

use std::cmp::Reverse;
use std::fmt;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use crate::cluster::check::{Problem, problems};
use crate::cluster::slot_stats;
use crate::cluster::status::Move;
use crate::cluster::survey::{self, Survey};
use crate::remote::{Access, Address};
use crate::text;

const HOTTEST: usize = 5;

pub struct Sampler {
    survey: Survey,
    slot_cpu: Option<Vec<u64>>,
    taken: Instant,
}

#[derive(Serialize)]
pub struct Sample {
    pub shards: Vec<Shard>,
    pub moves: Vec<Move>,
    pub problems: Vec<Problem>,
    /// What the heat is: CPU time since the last sample, or keys where the nodes do not count that.
    pub heat_unit: &'static str,
    /// Slots and their heat.
    pub hottest_slots: Vec<(usize, u64)>,
    #[serde(skip)]
    pub heat: Vec<u64>,
}

/// The figures are those of the primary.
#[derive(Serialize)]
pub struct Shard {
    pub primary: Address,
    pub state: &'static str,
    pub slots: usize,
    pub keys: u64,
    pub ops_per_second: u64,
    pub cpu_percent: f64,
    pub network_bytes_per_second: u64,
    pub memory_bytes: u64,
    pub max_memory_bytes: u64,
    pub clients: u64,
    pub replicas: usize,
    pub replicas_in_sync: usize,
    /// The most journal that a replica has yet to acknowledge.
    pub lag_bytes: u64,
}

impl Sampler {
    pub fn start(entry: &Address, access: &Access) -> Result<Self> {
        Ok(Self::of(Survey::take(entry, access)?))
    }

    fn of(survey: Survey) -> Self {
        Self { taken: Instant::now(), slot_cpu: slot_stats::gather(&survey, slot_stats::CPU).ok(), survey }
    }

    pub fn next(&mut self) -> Result<Sample> {
        let earlier = std::mem::replace(self, Self::of(self.survey.again()?));
        let seconds = (self.taken - earlier.taken).as_secs_f64();
        let (heat_unit, heat) = match (&earlier.slot_cpu, &self.slot_cpu) {
            (Some(before), Some(after)) => (slot_stats::CPU, slot_stats::growth(before, after)),
            _ => (slot_stats::KEYS, slot_stats::gather(&self.survey, slot_stats::KEYS).unwrap_or_default()),
        };
        let mut hottest_slots: Vec<_> = heat.iter().copied().enumerate().filter(|&(_, heat)| heat > 0).collect();
        hottest_slots.sort_by_key(|&(_, heat)| Reverse(heat));
        hottest_slots.truncate(HOTTEST);
        let shards = self.survey.shards().map(|shard| Shard::of(&shard, &earlier.survey, seconds)).collect();
        Ok(Sample {
            shards,
            moves: Move::all(&self.survey),
            problems: problems(&self.survey),
            heat_unit,
            hottest_slots,
            heat,
        })
    }
}

impl Shard {
    pub const HEADINGS: [&str; 11] =
        ["PRIMARY", "STATE", ">SLOTS", ">KEYS", ">OPS/S", ">CPU", ">NET/S", ">MEMORY", ">CLIENTS", ">IN SYNC", ">LAG"];

    fn of(shard: &survey::Shard<'_>, earlier: &Survey, seconds: f64) -> Self {
        let primary = shard.primary;
        let read = |node: &survey::Node, name: &str| node.visit.as_ref().ok()?.info.get(name)?.parse::<f64>().ok();
        let growth = |name: &&str| Some((read(primary, name)? - read(earlier.by_id(primary.id())?, name)?).max(0.0));
        let rate = |names: &[&str]| names.iter().filter_map(growth).sum::<f64>() / seconds;
        let figure = |name| primary.figure(name).unwrap_or(0);
        let feeds =
            primary.visit.iter().flat_map(|visit| visit.info.iter()).filter(|(name, _)| name.starts_with("slave"));
        let online = feeds.filter(|(_, line)| line.contains("state=online"));
        let offsets =
            online.filter_map(|(_, line)| line.split(',').find_map(|it| it.strip_prefix("offset=")?.parse().ok()));
        Self {
            primary: primary.address().clone(),
            state: primary.state(),
            slots: shard.slots().len(),
            keys: primary.keys().unwrap_or(0),
            ops_per_second: rate(&["total_commands_processed"]) as u64,
            cpu_percent: (1000.0 * rate(&["used_cpu_sys", "used_cpu_user"])).round().abs() / 10.0,
            network_bytes_per_second: rate(&["total_net_input_bytes", "total_net_output_bytes"]) as u64,
            memory_bytes: figure("used_memory"),
            max_memory_bytes: figure("maxmemory"),
            clients: figure("connected_clients"),
            replicas: shard.replicas.len(),
            replicas_in_sync: shard.replicas.iter().filter(|node| node.is_ready_replica()).count(),
            lag_bytes: offsets.min().map_or(0, |offset| figure("master_repl_offset").saturating_sub(offset)),
        }
    }

    pub fn cells(&self) -> [String; 11] {
        let share = (100 * self.memory_bytes).checked_div(self.max_memory_bytes);
        [
            self.primary.to_string(),
            self.state.into(),
            text::number(self.slots),
            text::number(self.keys),
            text::number(self.ops_per_second),
            format!("{:.0}%", self.cpu_percent),
            text::size(self.network_bytes_per_second),
            text::size(self.memory_bytes) + &share.map_or(String::new(), |percent| format!(" {percent}%")),
            text::number(self.clients),
            format!("{}/{}", self.replicas_in_sync, self.replicas),
            text::size(self.lag_bytes),
        ]
    }
}

impl Sample {
    pub fn hottest(&self) -> String {
        let total = self.heat.iter().sum::<u64>() as f64;
        let slots =
            self.hottest_slots.iter().map(|&(slot, heat)| format!("{slot} ({:.1}%)", 100.0 * heat as f64 / total));
        if self.hottest_slots.is_empty() { "none".into() } else { text::list(slots) }
    }

    pub fn heat_name(&self) -> &'static str {
        if self.heat_unit == slot_stats::CPU { "CPU time" } else { "keys" }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::table(Shard::HEADINGS, self.shards.iter().map(Shard::cells)))?;
        writeln!(f, "Hottest slots by {}: {}", self.heat_name(), self.hottest())?;
        self.moves.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "{problem}"))
    }
}

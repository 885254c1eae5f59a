//! `hotkeys`: has every primary track its busiest keys for a while, and merges what they found.

use std::cmp::Reverse;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use serde::Serialize;
use slotwise_proto::resp::Value;
use slotwise_proto::slot::{Slot, key_slot};

use super::Entry;
use super::console::{Console, spinner};
use super::survey::Survey;
use crate::remote::{Access, Address, Remote};
use crate::replies::{Pairs, bytes, escaped, items};
use crate::{interrupt, text};

#[derive(Args)]
pub struct HotKeys {
    #[command(flatten)]
    entry: Entry,
    /// For how long to watch. Ctrl-C ends it early
    #[arg(long, default_value_t = 5, value_name = "SECONDS", value_parser = value_parser!(u16).range(1..))]
    sample: u16,
    /// How many keys to list
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    top: u8,
}

#[derive(Serialize)]
struct Report {
    seconds: f64,
    /// In microseconds.
    by_cpu: Vec<HotKey>,
    /// In bytes, in and out.
    by_network: Vec<HotKey>,
}

#[derive(Serialize)]
struct HotKey {
    key: String,
    /// Where it lies if it is in database 0.
    slot: Slot,
    node: Address,
    amount: u64,
    /// Of all that its node's commands took.
    percent_of_node: f64,
}

/// A node that is tracking for us. It stops when this is dropped, or by itself soon after the sample should have ended.
struct Tracker(Remote);

impl Drop for Tracker {
    fn drop(&mut self) {
        _ = self.0.call(&["HOTKEYS", "STOP"]).and_then(|_| self.0.call(&["HOTKEYS", "RESET"]));
    }
}

impl HotKeys {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let (survey, mut trackers) = (Survey::take(&self.entry.node, access)?, Vec::new());
        let (top, limit) = (self.top.to_string(), (u32::from(self.sample) + 5).to_string());
        interrupt::catch()?;
        for owner in survey.owners() {
            let mut remote = survey.connect(owner)?;
            remote.call(&["HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "COUNT", &top, "DURATION", &limit])?;
            trackers.push(Tracker(remote));
        }
        let (waiting, start) = (spinner(&format!("Watching for {} s", self.sample)), Instant::now());
        interrupt::sleep(Duration::from_secs(self.sample.into()));
        drop(waiting);
        let mut report = Report { seconds: start.elapsed().as_secs_f64(), by_cpu: Vec::new(), by_network: Vec::new() };
        for Tracker(remote) in &mut trackers {
            let reply = remote.call(&["HOTKEYS", "GET"])?;
            let found = Pairs::of(items(&reply).first().unwrap_or(&Value::Null));
            report.by_cpu.extend(keys(found, "by-cpu-time-us", "all-commands-all-slots-us", &remote.address));
            report.by_network.extend(keys(found, "by-net-bytes", "net-bytes-all-commands-all-slots", &remote.address));
        }
        for keys in [&mut report.by_cpu, &mut report.by_network] {
            keys.sort_by_key(|key| Reverse(key.amount));
            keys.truncate(self.top.into());
        }
        console.report(&report)
    }
}

fn keys(found: Pairs<'_>, list: &str, total: &str, node: &Address) -> Vec<HotKey> {
    let total = found.number(total).unwrap_or(0).max(1) as f64;
    let describe = |(key, amount): (&Value, &Value)| {
        let (key, amount) = (bytes(key), amount.integer().unwrap_or(0) as u64);
        let percent_of_node = (100.0 * amount as f64 / total).min(100.0);
        HotKey { key: escaped(key), slot: key_slot(key), node: node.clone(), amount, percent_of_node }
    };
    found.get(list).map(Pairs::of).into_iter().flat_map(Pairs::iter).map(describe).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.by_cpu.is_empty() && self.by_network.is_empty() {
            return writeln!(f, "No key was used in {:.1} s.", self.seconds);
        }
        let table = |heading, keys: &[HotKey], rate: &dyn Fn(f64) -> String| {
            let rows = keys.iter().map(|it| {
                let (rate, share) = (rate(it.amount as f64 / self.seconds), format!("{:.1}%", it.percent_of_node));
                [text::shortened(&it.key), rate, share, it.slot.to_string(), it.node.to_string()]
            });
            text::table(["KEY", heading, ">OF ITS NODE", ">SLOT", "NODE"], rows)
        };
        writeln!(f, "{}", table(">CPU", &self.by_cpu, &|micros| format!("{:.2} ms/s", micros / 1000.0)))?;
        f.write_str(&table(">NETWORK", &self.by_network, &|bytes| text::size(bytes as u64) + "/s"))
    }
}

//! `bigkeys`: scans every primary for the keys and the prefixes that take most memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::{Result, bail};
use clap::{Args, value_parser};
use indicatif::ProgressBar;
use serde::Serialize;
use slotwise_proto::resp::{Value, encode_request};

use super::Entry;
use super::console::{Console, Unit, progress};
use super::survey::{Node, Survey, VISITS};
use crate::remote::{Access, Address, Remote};
use crate::replies::{escaped, printable};
use crate::{parallel, text};

const BIG_STRING: u64 = 10 * 1024;
const BIG_COLLECTION: u64 = 5000;
/// Each node's scan counts any further prefixes as one.
const MAX_PREFIXES: usize = 10_000;
const OTHER_PREFIXES: &[u8] = b"(others)";

#[derive(Args)]
pub struct BigKeys {
    #[command(flatten)]
    entry: Entry,
    /// How many keys, and how many prefixes, to list
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    top: u16,
}

#[derive(Serialize)]
struct Key {
    key: String,
    db: usize,
    r#type: String,
    memory_bytes: u64,
    /// The bytes of a string, or the elements of a collection.
    length: u64,
    expires: bool,
    flagged: bool,
    node: Address,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Tally {
    keys: u64,
    memory_bytes: u64,
    expiring_keys: u64,
    flagged_keys: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.memory_bytes += other.memory_bytes;
        self.expiring_keys += other.expiring_keys;
        self.flagged_keys += other.flagged_keys;
    }
}

#[derive(Serialize)]
struct Prefix {
    prefix: String,
    db: usize,
    #[serde(flatten)]
    tally: Tally,
    never_expires: bool,
}

#[derive(Serialize)]
struct Report {
    types: BTreeMap<String, Tally>,
    /// The largest, and then the largest of the other flagged ones.
    keys: Vec<Key>,
    prefixes: Vec<Prefix>,
}

#[derive(Default)]
struct Findings {
    types: BTreeMap<String, Tally>,
    keys: Vec<Key>,
    /// By database.
    prefixes: BTreeMap<usize, HashMap<Vec<u8>, Tally>>,
    /// A key that takes no more than this is not among the largest.
    floor: u64,
}

impl BigKeys {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let (survey, top) = (Survey::take(&self.entry.node, access)?, usize::from(self.top));
        let bar = progress("Scanning", survey.owners().filter_map(Node::keys).sum(), Unit::Count("key"));
        let scans = parallel::map(VISITS, survey.owners(), |node| {
            let (mut findings, mut remote) = (Findings::default(), survey.connect(node)?);
            node.visited()?.info.databases().try_for_each(|(db, _)| findings.scan(&mut remote, db, top, &bar))?;
            anyhow::Ok(findings)
        });
        drop(bar);
        let mut all = Findings::default();
        for scan in scans {
            all.merge(scan?);
        }
        console.report(&all.into_report(top))
    }
}

impl Findings {
    fn scan(&mut self, remote: &mut Remote, db: usize, top: usize, bar: &ProgressBar) -> Result<()> {
        remote.call(&["SELECT", &db.to_string()])?;
        remote.scan(|remote, keys| {
            let mut requests = Vec::new();
            for &key in &keys {
                encode_request(&mut requests, [b"TYPE", key]);
                encode_request(&mut requests, [b"PTTL", key]);
                encode_request(&mut requests, [b"MEMORY", &b"USAGE"[..], key]);
            }
            remote.send_raw(&requests)?;
            let mut candidates = Vec::new();
            for &key in &keys {
                let (kind, ttl, memory) = (remote.receive()?, remote.receive()?, remote.receive()?);
                for reply in [&kind, &ttl, &memory] {
                    // A key may have moved since the scan found it.
                    if let Value::Error(error) = reply
                        && !error.starts_with("MOVED")
                        && !error.starts_with("ASK")
                    {
                        bail!("{} says: {}", remote.address, printable(error));
                    }
                }
                let (Some(kind), Some(memory_bytes)) = (kind.text(), memory.integer().map(|it| it as u64)) else {
                    continue;
                };
                let expires = ttl.integer() != Some(-1);
                self.count(
                    db,
                    key,
                    kind,
                    Tally { keys: 1, memory_bytes, expiring_keys: expires.into(), flagged_keys: 0 },
                );
                // Each element takes a byte at least, so a smaller key cannot be flagged.
                if memory_bytes > self.floor.min(BIG_COLLECTION) {
                    let (r#type, node) = (printable(kind), remote.address.clone());
                    let found =
                        Key { key: escaped(key), db, r#type, memory_bytes, length: 0, expires, flagged: false, node };
                    candidates.push((key, found));
                }
            }
            bar.inc(keys.len() as u64);
            self.measure(remote, candidates, top)
        })
    }

    fn count(&mut self, db: usize, key: &[u8], kind: &str, tally: Tally) {
        match self.types.get_mut(kind) {
            Some(sum) => sum.add(tally),
            None => _ = self.types.insert(printable(kind), tally),
        }
        let (prefixes, prefix) = (self.prefixes.entry(db).or_default(), prefix(key));
        if let Some(sum) = prefixes.get_mut(prefix) {
            return sum.add(tally);
        }
        prefixes
            .entry(if prefixes.len() < MAX_PREFIXES { prefix } else { OTHER_PREFIXES }.into())
            .or_default()
            .add(tally);
    }

    /// Asks for the lengths of the keys that may be listed or flagged.
    fn measure(&mut self, remote: &mut Remote, candidates: Vec<(&[u8], Key)>, top: usize) -> Result<()> {
        let mut requests = Vec::new();
        for (key, found) in &candidates {
            let command = match &*found.r#type {
                "string" => "STRLEN",
                "list" => "LLEN",
                "set" => "SCARD",
                "hash" => "HLEN",
                "zset" => "ZCARD",
                "stream" => "XLEN",
                _ => "BF.CARD",
            };
            encode_request(&mut requests, [command.as_bytes(), key]);
        }
        remote.send_raw(&requests)?;
        for (key, mut found) in candidates {
            found.length = remote.receive()?.integer().unwrap_or(0) as u64;
            found.flagged = match &*found.r#type {
                "string" => found.length > BIG_STRING,
                // It is never read whole.
                "MBbloom--" => false,
                _ => found.length > BIG_COLLECTION,
            };
            self.count(found.db, key, &found.r#type, Tally { flagged_keys: found.flagged.into(), ..Tally::default() });
            self.keys.push(found);
        }
        self.trim(top);
        Ok(())
    }

    fn trim(&mut self, top: usize) {
        self.keys.sort_by_key(|key| Reverse(key.memory_bytes));
        let mut others = self.keys.split_off(top.min(self.keys.len()));
        self.floor = self.keys.get(top - 1).map_or(0, |key| key.memory_bytes);
        let flagged = self.keys.iter().filter(|key| key.flagged).count();
        others.retain(|key| key.flagged);
        self.keys.extend(others.into_iter().take(top - flagged));
    }

    fn merge(&mut self, other: Self) {
        other.types.into_iter().for_each(|(kind, tally)| self.types.entry(kind).or_default().add(tally));
        self.keys.extend(other.keys);
        for (db, prefixes) in other.prefixes {
            let sums = self.prefixes.entry(db).or_default();
            prefixes.into_iter().for_each(|(prefix, tally)| sums.entry(prefix).or_default().add(tally));
        }
    }

    fn into_report(mut self, top: usize) -> Report {
        self.trim(top);
        let describe = |db, (prefix, tally): (Vec<u8>, Tally)| Prefix {
            prefix: if prefix == OTHER_PREFIXES { escaped(&prefix) } else { escaped(&prefix) + "*" },
            db,
            never_expires: tally.expiring_keys == 0,
            tally,
        };
        let prefixes =
            self.prefixes.into_iter().flat_map(|(db, sums)| sums.into_iter().map(move |it| describe(db, it)));
        let mut prefixes: Vec<_> = prefixes.filter(|it| it.tally.keys > 1).collect();
        prefixes.sort_by(|a, b| (b.tally.memory_bytes, &a.prefix).cmp(&(a.tally.memory_bytes, &b.prefix)));
        prefixes.truncate(top);
        Report { types: self.types, keys: self.keys, prefixes }
    }
}

/// What the keys of a family share: their segments before the last one, and before any that has a digit.
fn prefix(key: &[u8]) -> &[u8] {
    const MAX_LEN: usize = 64;
    let head = &key[..key.iter().take(MAX_LEN).take_while(|byte| !byte.is_ascii_digit()).count()];
    let after = |separators: &[u8]| head.iter().rposition(|byte| separators.contains(byte)).map(|at| at + 1);
    &head[..after(b":/|").or_else(|| after(b"._-")).unwrap_or(head.len())]
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.types.is_empty() {
            return writeln!(f, "The cluster holds no keys.");
        }
        let types = self.types.iter().map(|(kind, it)| {
            [kind.clone(), text::number(it.keys), text::size(it.memory_bytes), text::number(it.flagged_keys)]
        });
        writeln!(f, "{}", text::table(["TYPE", ">KEYS", ">MEMORY", ">FLAGGED"], types))?;
        let keys = self.keys.iter().map(|it| {
            let (unit, flag) =
                if it.r#type == "string" { ("byte", "over 10 KB") } else { ("element", "over 5,000 elements") };
            let (length, flag) = (text::count(it.length, unit), if it.flagged { flag } else { "" }.into());
            let (key, memory) = (text::shortened(&it.key), text::size(it.memory_bytes));
            [key, it.db.to_string(), it.r#type.clone(), memory, length, it.node.to_string(), flag]
        });
        writeln!(f, "{}", text::table(["KEY", ">DB", "TYPE", ">MEMORY", ">LENGTH", "NODE", "FLAG"], keys))?;
        let prefixes = self.prefixes.iter().map(|Prefix { prefix, db, tally, never_expires }| {
            let (keys, memory, expiring) =
                (text::number(tally.keys), text::size(tally.memory_bytes), text::number(tally.expiring_keys));
            [
                text::shortened(prefix),
                db.to_string(),
                keys,
                memory,
                expiring,
                if *never_expires { "never expires" } else { "" }.into(),
            ]
        });
        f.write_str(&text::table(["PREFIX", ">DB", ">KEYS", ">MEMORY", ">WITH A TTL", "FLAG"], prefixes))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_ends_before_what_tells_keys_apart() {
        let cases = [
            ("app:user:42:cart", "app:user:"),
            ("user:ann", "user:"),
            ("job_a9f", "job_"),
            ("key17", "key"),
            ("7", ""),
        ];
        for (key, expected) in cases {
            assert_eq!(super::prefix(key.as_bytes()), expected.as_bytes());
        }
    }
}

//! The cluster that `restore` or `import` fills.
//!
//! While it lacks part of the data it holds a marker key, by which a second run tells its own unfinished work from
//! somebody's data.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use slotwise_proto::slot::SLOT_COUNT;

use super::loader::{Loader, Spot};
use crate::cluster::console::Plan;
use crate::cluster::survey::Survey;
use crate::remote::{Access, Address};
use crate::replies::{Pairs, printable};
use crate::text;

pub const MARKER: &[u8] = b"slotwise:unfinished";

#[derive(Args, Default)]
pub struct Options {
    /// First delete every key and function that the cluster holds
    #[arg(long)]
    pub replace: bool,
    /// Put a database's keys in another. In databases from 1 up, any keys can share a command
    #[arg(long, value_name = "FROM:TO", value_parser = parse_mapping)]
    pub map_db: Vec<(usize, usize)>,
}

fn parse_mapping(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once(':').and_then(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?)));
    numbers.ok_or("expected two database numbers, such as 0:1")
}

pub struct Target {
    pub survey: Survey,
    pub options: Options,
    /// That every primary takes.
    pub longest_string: u64,
    /// Keys need not share a slot.
    pub is_plain: bool,
    databases: usize,
    /// The marker's fields.
    marker: HashMap<String, String>,
}

impl Target {
    pub fn open(entry: &Address, access: &Access, options: Options) -> Result<Self> {
        let survey = Survey::take_at_rest(entry, access)?;
        let (mut databases, mut longest_string) = (SLOT_COUNT as u64, u64::MAX);
        for owner in survey.owners() {
            let mut remote = survey.connect(owner)?;
            let mut limit = |name| anyhow::Ok(remote.setting(name)?.and_then(|it| it.parse().ok()).unwrap_or(u64::MAX));
            databases = databases.min(limit("databases")?);
            longest_string = longest_string.min(limit("proto-max-bulk-len")?);
        }
        for (at, (from, to)) in options.map_db.iter().enumerate() {
            let is_repeated = options.map_db[..at].iter().any(|earlier| earlier.0 == *from || earlier.1 == *to);
            ensure!(!is_repeated, "--map-db {from}:{to} names a database that another --map-db does");
        }
        let marker = Loader::open(&survey, false)?.call(Spot::of(0, MARKER), &[b"HGETALL", MARKER])?;
        let marker = Pairs::of(&marker).iter().filter_map(|(name, it)| Some((name.text()?.into(), it.text()?.into())));
        let is_plain = survey.owners().all(|node| node.figure("cluster_enabled") == Some(0));
        Ok(Self { marker: marker.collect(), survey, options, longest_string, is_plain, databases: databases as usize })
    }

    /// Where the keys of a source's database go.
    pub fn database(&self, source: usize) -> Result<usize> {
        let map = &self.options.map_db;
        let db = match (map.iter().find(|(from, _)| *from == source), map.iter().find(|(_, to)| *to == source)) {
            (Some(&(_, to)), _) => to,
            (None, Some((from, _))) => {
                bail!("databases {from} and {source} would be mixed: give {source} a --map-db too")
            }
            (None, None) => source,
        };
        let count = self.databases;
        ensure!(
            db < count,
            "there are keys for database {db}, and the nodes have {count}: raise `databases`, or use --map-db"
        );
        Ok(db)
    }

    /// The source's database whose keys go to this one.
    pub fn origin(&self, db: usize) -> usize {
        self.options.map_db.iter().find(|(_, to)| *to == db).map_or(db, |&(from, _)| from)
    }

    pub fn keys(&self) -> u64 {
        self.survey.owners().filter_map(|node| node.keys()).sum()
    }

    /// Whether the cluster holds what an earlier run of this job left unfinished.
    pub fn is_unfinished(&self, job: &str) -> bool {
        self.marker.get("job").is_some_and(|it| it == job)
    }

    /// What an earlier run noted with [`note_progress`].
    pub fn progress(&self, part: usize) -> u64 {
        self.marker.get(&part.to_string()).and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// Plans to empty the cluster if `--replace` says so, and otherwise fails unless it is empty.
    pub fn plan_fresh_start(&self, plan: &mut Plan) -> Result<()> {
        let keys = text::count(self.keys(), "key");
        if self.options.replace {
            let text = format!("Delete the {keys} and any functions that the cluster holds");
            plan.step("delete", text, json!({ "keys": self.keys() }));
        } else if self.keys() > 0 {
            let origin =
                self.marker.get("job").map_or(String::new(), |job| format!(" of an unfinished {}", printable(job)));
            bail!("the cluster is not empty: it holds {keys}{origin}. --replace deletes them first");
        }
        Ok(())
    }

    pub fn begin(&self, loader: &mut Loader<'_>, job: &str) -> Result<()> {
        if self.options.replace {
            loader.on_each_primary(|primary| {
                primary.call(&["FLUSHALL", "ASYNC"])?;
                primary.call(&["FUNCTION", "FLUSH"]).map(drop)
            })?;
        }
        loader.call(Spot::of(0, MARKER), &[b"HSET", MARKER, b"job", job.as_bytes()]).map(drop)
    }

    /// Fails if a node has evicted keys to make room for others.
    pub fn require_no_eviction(&self) -> Result<()> {
        let now = self.survey.again()?;
        for (node, visit) in now.visits() {
            let before = self.survey.by_id(node.id()).and_then(|it| it.figure("evicted_keys")).unwrap_or(0);
            let evicted = visit.info.number("evicted_keys").saturating_sub(before);
            ensure!(
                evicted == 0,
                "{} has evicted {} for lack of memory: raise maxmemory or add a shard, and run this again with --replace",
                node.address(),
                text::count(evicted, "key")
            );
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        self.require_no_eviction()?;
        Loader::open(&self.survey.again()?, false)?.call(Spot::of(0, MARKER), &[b"DEL", MARKER]).map(drop)
    }
}

/// Records how far a part of the job has got, once all that is queued has been written.
pub fn note_progress(loader: &mut Loader<'_>, part: usize, progress: u64) -> Result<()> {
    loader.drain()?;
    loader.push(Spot::of(0, MARKER), [b"HSET", MARKER, part.to_string().as_bytes(), progress.to_string().as_bytes()])
}

pub fn load_library(loader: &mut Loader<'_>, code: &[u8]) -> Result<()> {
    let load = loader.on_each_primary(|primary| primary.call(&[b"FUNCTION", &b"LOAD"[..], b"REPLACE", code]).map(drop));
    load.context("cannot load a function library")
}

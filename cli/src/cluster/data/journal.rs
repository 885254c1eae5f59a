//! Applies a source's journal to the cluster.
//!
//! Transactions are not kept whole, since nothing should read the cluster before the cut-over. A command of a
//! standalone source whose keys lie in several slots is turned into steps that each lie in one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use slotwise_proto::commands::{self, KeyFlags, Spec};
use slotwise_proto::number::parse_i64;
use slotwise_proto::resp::{Args, Value, encode_request};
use slotwise_proto::slot::key_slot;

use super::loader::{Loader, Spot};
use super::source::{Resharded, Shard};
use super::target::{MARKER, Target};
use crate::replies::{bytes, escaped};
use crate::text;

/// A database and a key of the cluster.
type Named<'a> = (usize, &'a [u8]);

pub struct Applier<'a> {
    pub loader: Loader<'a>,
    target: &'a Target,
    shard: &'a Shard,
    /// As the source numbers it.
    pub db: usize,
    pub is_in_transaction: bool,
    /// The commands that clients will be refused, as the source's ran them.
    pub cross_slot: BTreeSet<&'static str>,
}

impl<'a> Applier<'a> {
    pub fn new(target: &'a Target, shard: &'a Shard) -> Result<Self> {
        let loader = Loader::open(&target.survey, true)?;
        Ok(Self { loader, target, shard, db: 0, is_in_transaction: false, cross_slot: BTreeSet::new() })
    }

    /// Says whether the command changed data.
    pub fn apply(&mut self, args: Args<'_>) -> Result<bool> {
        let Some(spec) = commands::resolve(args) else {
            bail!("the source ran {}, which Slotwise does not have", text::shortened(&escaped(args.at(0))));
        };
        match spec.name {
            "ping" | "replconf" | "publish" | "spublish" => return Ok(false),
            "multi" | "exec" => {
                self.is_in_transaction = spec.name == "multi";
                return Ok(false);
            }
            "select" => {
                self.db = database(args.at(1))?;
                return Ok(false);
            }
            "cluster|syncslots" | "trimslots" | "restore-asking" if self.shard.slots.is_some() => bail!(Resharded),
            "flushall" => self.erase(None)?,
            "flushdb" => self.erase(Some(self.target.database(self.db)?))?,
            name if name.starts_with("function|") || name.starts_with("script|") => self.broadcast(name, args)?,
            _ => self.write(spec, args)?,
        }
        Ok(true)
    }

    fn write(&mut self, spec: &'static Spec, args: Args<'_>) -> Result<()> {
        let Some(key) = spec.keys(args).next().map(|at| args.at(at)) else {
            bail!("the source ran {}, which an import cannot follow", spec.name.to_uppercase());
        };
        ensure!(self.shard.holds(self.db, key), Resharded);
        let db = self.target.database(self.db)?;
        let (spot, second) = (Spot::of(db, key), args.get(2).unwrap_or_default());
        let is_together =
            db != 0 || self.target.is_plain || spec.keys(args).skip(1).all(|at| key_slot(args.at(at)) == spot.slot);
        let option = |name: &[u8]| args.from(3).skip_while(|word| !word.eq_ignore_ascii_case(name)).nth(1);
        match spec.name {
            "move" => {
                self.copy((db, key), (self.target.database(database(second)?)?, key))?;
                self.loader.push(spot, [b"UNLINK", key])
            }
            "copy" if let Some(to) = option(b"DB") => {
                self.copy((db, key), (self.target.database(database(to)?)?, second))
            }
            "restore-asking" => {
                self.loader.push(spot, [&b"RESTORE"[..]].into_iter().chain(args.from(1)).collect::<Vec<_>>())
            }
            _ if is_together => self.loader.push(spot, args.from(0)),
            // The router splits these for clients too.
            "del" | "unlink" => args.from(1).try_for_each(|key| self.loader.push(Spot::of(0, key), [b"UNLINK", key])),
            "mset" => self.set_each(spec, args, &[]),
            _ => {
                self.cross_slot.insert(spec.name);
                self.write_across_slots(spec, args)
            }
        }
    }

    /// A command is journalled only if it had its effect, so its conditions need not be tested again.
    fn write_across_slots(&mut self, spec: &Spec, args: Args<'_>) -> Result<()> {
        let (first, second) = (args.at(1), args.at(2));
        let (from, to) = (Spot::of(0, first), Spot::of(0, second));
        match spec.name {
            "msetnx" => self.set_each(spec, args, &[]),
            "msetex" => {
                let options = args.from(spec.keys(args).last().map_or(0, |at| at + 2));
                let is_condition = |word: &[u8]| word.eq_ignore_ascii_case(b"NX") || word.eq_ignore_ascii_case(b"XX");
                self.set_each(spec, args, &options.filter(|word| !is_condition(word)).collect::<Vec<_>>())
            }
            "copy" => self.copy((0, first), (0, second)),
            "rename" | "renamenx" => {
                self.copy((0, first), (0, second))?;
                self.loader.push(from, [b"UNLINK", first])
            }
            "smove" => {
                self.loader.push(from, [b"SREM", first, args.at(3)])?;
                self.loader.push(to, [b"SADD", second, args.at(3)])
            }
            "lmove" | "blmove" | "rpoplpush" | "brpoplpush" => {
                let is_left = |at, otherwise| match spec.name {
                    "lmove" | "blmove" => args.at(at).eq_ignore_ascii_case(b"LEFT"),
                    _ => otherwise,
                };
                let element = self.loader.call(from, &[if is_left(3, false) { b"LPOP" } else { b"RPOP" }, first])?;
                self.loader.push(to, [if is_left(4, true) { b"LPUSH" } else { b"RPUSH" }, second, bytes(&element)])
            }
            _ => self.run_on_copies(spec, args),
        }
    }

    fn set_each(&mut self, spec: &Spec, args: Args<'_>, options: &[&[u8]]) -> Result<()> {
        let set = |at| {
            self.loader.push(Spot::of(0, args.at(at)), [&[b"SET", args.at(at), args.at(at + 1)], options].concat())
        };
        spec.keys(args).try_for_each(set)
    }

    /// Copies the keys into one slot, runs the command there, and copies back those that it writes.
    fn run_on_copies(&mut self, spec: &Spec, args: Args<'_>) -> Result<()> {
        let stand_in = |key: &[u8]| [b"{slotwise:import}", key].concat();
        let mut words: Vec<_> = args.from(0).map(<[u8]>::to_vec).collect();
        let keys: BTreeSet<_> = spec.keys(args).map(|at| args.at(at)).collect();
        keys.iter().try_for_each(|key| self.copy((0, key), (0, &stand_in(key))))?;
        spec.keys(args).for_each(|at| words[at] = stand_in(args.at(at)));
        let spot = Spot::of(0, &stand_in(b""));
        self.loader.push(spot, words)?;
        for (at, _) in spec.keys_and_flags(args).filter(|(_, flags)| !flags.contains(KeyFlags::RO)) {
            self.copy((0, &stand_in(args.at(at))), (0, args.at(at)))?;
        }
        keys.iter().try_for_each(|key| self.loader.push(spot, [&b"UNLINK"[..], &stand_in(key)]))
    }

    /// Makes one key what another is, or is not.
    fn copy(&mut self, (from_db, from): Named<'_>, (to_db, to): Named<'_>) -> Result<()> {
        let (source, destination) = (Spot::of(from_db, from), Spot::of(to_db, to));
        let Value::Bulk(payload) = self.loader.call(source, &[b"DUMP", from])? else {
            return self.loader.push(destination, [b"UNLINK", to]);
        };
        let deadline = self.loader.call(source, &[b"PEXPIRETIME", from])?.integer().unwrap_or(0).max(0).to_string();
        self.loader.push(destination, [b"RESTORE", to, deadline.as_bytes(), &payload, b"REPLACE", b"ABSTTL"])
    }

    /// Deletes the keys that came from this source, in one database or in all.
    fn erase(&mut self, only: Option<usize>) -> Result<()> {
        let (shard, target) = (self.shard, self.target);
        self.loader.on_each_primary(|primary| {
            let databases: Vec<_> = primary.fields(&["INFO", "keyspace"])?.databases().map(|(db, _)| db).collect();
            for db in databases.into_iter().filter(|&db| only.is_none_or(|only| only == db)) {
                primary.call(&["SELECT", &db.to_string()])?;
                if shard.slots.is_none() {
                    primary.call(&["FLUSHDB", "ASYNC"])?;
                    continue;
                }
                primary.scan(|primary, mut keys| {
                    keys.retain(|key| *key != MARKER && shard.holds(target.origin(db), key));
                    let mut requests = Vec::new();
                    keys.iter().for_each(|key| encode_request(&mut requests, [b"UNLINK", *key]));
                    primary.send_raw(&requests)?;
                    keys.iter().try_for_each(|_| primary.receive_ok().map(drop))
                })?;
            }
            primary.call(&["SELECT", "0"]).map(drop)
        })
    }

    /// Each shard of a source sends the same change of its functions, so one that has been made already is no fault.
    fn broadcast(&mut self, name: &str, args: Args<'_>) -> Result<()> {
        let mut words: Vec<_> = args.from(0).collect();
        match name {
            "function|load" if words.len() == 3 => words.insert(2, b"REPLACE"),
            "function|restore" if !words[words.len() - 1].eq_ignore_ascii_case(b"FLUSH") => {
                words.truncate(3);
                words.push(b"REPLACE");
            }
            _ => {}
        }
        self.loader.on_each_primary(|primary| match name {
            "function|delete" => primary.try_call(&words).map(drop),
            _ => primary.call(&words).map(drop),
        })
    }
}

fn database(word: &[u8]) -> Result<usize> {
    parse_i64(word).and_then(|number| number.try_into().ok()).context("the source's journal names no database")
}

//! `import`: copies each shard of a live source as a replica would, and follows its journal until the cut-over.

use std::collections::BTreeSet;
use std::io::{BufRead, ErrorKind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use slotwise_formats::rdb::{Item, Reader};
use slotwise_proto::number::parse_i64;
use slotwise_proto::resp::{Batch, Parser, RequestLimits};
use slotwise_store::Limits;

use super::crew::Crew;
use super::feed::{Feed, Position, SILENCE};
use super::journal::Applier;
use super::loader::{Loader, Spot};
use super::source::{Resharded, Shard, Source};
use super::target::{self, Target};
use crate::cluster::Entry;
use crate::cluster::console::{Console, Plan, Unit, progress, spinner};
use crate::remote::{Access, Address, SourceAccess};
use crate::{interrupt, text};

const ACKNOWLEDGE_EVERY: Duration = Duration::from_millis(200);
/// How long the source is watched after the cut-over, for clients that still write to it.
const LAST_LOOK: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    entry: Entry,
    /// A Redis, Valkey or Slotwise server, or any node of a cluster of them
    #[arg(long, value_name = "HOST:PORT")]
    from: Address,
    /// Cut over as soon as the copy has caught up, and do not wait for Ctrl-C
    #[arg(long)]
    once: bool,
    /// At the cut-over, pause the source's writes for this long, while you point clients at the cluster
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pause_source: Option<u32>,
    #[command(flatten)]
    source: SourceAccess,
    #[command(flatten)]
    options: target::Options,
}

#[derive(Serialize)]
struct Report {
    keys_copied: u64,
    writes_followed: u64,
    /// The source took writes after the cut-over, so later ones are missing from the cluster.
    source_still_written: bool,
    cross_slot_commands: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, writes) = (text::count(self.keys_copied, "key"), text::count(self.writes_followed, "write"));
        writeln!(
            f,
            "Imported {keys} and {writes} after them. The cluster has all that the source had at the cut-over."
        )?;
        if self.source_still_written {
            writeln!(f, "Warning: the source is still changing, by writes or by expiry, and is no longer followed.")?;
        }
        if !self.cross_slot_commands.is_empty() {
            let names = text::list(&self.cross_slot_commands);
            writeln!(
                f,
                "Warning: the source's clients ran {names} on keys of several slots, which database 0 refuses."
            )?;
            writeln!(f, "Give those keys a hash tag, or import with --map-db 0:1 and use database 1.")?;
        }
        Ok(())
    }
}

/// What the threads of an import share.
struct Job<'a> {
    source: &'a Source,
    target: &'a Target,
    crew: Crew,
    bar: ProgressBar,
    followers: Vec<Follower>,
    /// Every shard sends the same.
    libraries: Mutex<BTreeSet<Vec<u8>>>,
    writes: AtomicU64,
    is_over: AtomicBool,
}

/// How far one shard of the source has been followed.
#[derive(Default)]
struct Follower {
    has_copied: AtomicBool,
    /// The cluster has acknowledged the journal up to here.
    applied: AtomicU64,
    last_write: AtomicU64,
}

impl Import {
    pub fn run(mut self, console: &mut Console, access: &Access) -> Result<()> {
        let source = Source::discover(&self.from, self.source.load()?).context("cannot read the source")?;
        let options = std::mem::take(&mut self.options);
        let (mut target, name) =
            (Target::open(&self.entry.node, access, options)?, format!("import from {}", self.from));
        // A copy is of one moment, so an unfinished one cannot be added to.
        target.options.replace |= target.is_unfinished(&name);
        let plan = self.plan(&source, &target)?;
        if !console.approve(plan, "Import?")? {
            return Ok(());
        }
        target.begin(&mut Loader::open(&target.survey, false)?, &name)?;
        let job = Job {
            source: &source,
            target: &target,
            crew: Crew::default(),
            bar: progress("Copying", source.shards.iter().map(|it| it.info.key_count()).sum(), Unit::Count("key")),
            followers: source.shards.iter().map(|_| Follower::default()).collect(),
            libraries: Mutex::default(),
            writes: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
        };
        let (mut has_copied, mut source_still_written) = (false, false);
        let lead = || {
            if !job.is_over.load(Relaxed) {
                job.wait_for_copies()?;
                has_copied = true;
                source_still_written = job.follow_until_cut_over(self.once, self.pause_source)?;
                job.is_over.store(true, Relaxed);
            }
            Ok(())
        };
        let work = |(shard, follower): (&Shard, _)| {
            job.import(shard, follower).with_context(|| format!("cannot import from {}", shard.address))
        };
        let outcome = job.crew.run(source.shards.iter().zip(&job.followers), work, lead);
        job.bar.finish_and_clear();
        let outcomes = outcome.inspect_err(|_| match has_copied {
            true => eprintln!("The cluster no longer follows the source. To copy it afresh, run this with --replace."),
            false => eprintln!("The cluster holds part of the data. Run this again to start the copy over."),
        })?;
        target.require_no_eviction()?;
        let cross_slot: BTreeSet<_> = outcomes.iter().flat_map(|(_, names)| names).collect();
        console.report(&Report {
            keys_copied: outcomes.iter().map(|(keys, _)| keys).sum(),
            writes_followed: job.writes.load(Relaxed),
            source_still_written,
            cross_slot_commands: cross_slot.into_iter().map(|name| name.to_uppercase()).collect(),
        })
    }

    fn plan(&self, source: &Source, target: &Target) -> Result<Plan> {
        let mut plan = Plan::default();
        for Shard { address, info, .. } in &source.shards {
            let is_ours = target.survey.visits().any(|(_, visit)| visit.info.get("run_id") == info.get("run_id"));
            ensure!(!is_ours, "{address} is a node of the cluster that would be filled");
            info.databases().try_for_each(|(db, _)| target.database(db).map(drop))?;
        }
        target.plan_fresh_start(&mut plan)?;
        for Shard { address, info, .. } in &source.shards {
            let text = format!("Copy {} from {address}, as its replica", text::count(info.key_count(), "key"));
            plan.step("copy", text, json!({ "from": address, "keys": info.key_count() }));
        }
        let until = if self.once { "the copy has caught up" } else { "Ctrl-C" };
        plan.step("follow", format_args!("Follow its writes until {until}, which is the cut-over"), json!({}));
        if let Some(seconds) = self.pause_source {
            plan.step(
                "pause",
                format_args!("Then pause the source's writes for {seconds} s"),
                json!({ "seconds": seconds }),
            );
        }
        Ok(plan)
    }
}

/// The thread that talks to the user.
impl Job<'_> {
    fn wait_for_copies(&self) -> Result<()> {
        while !self.followers.iter().all(|it| it.has_copied.load(Relaxed)) {
            self.crew.check()?;
            interrupt::check()?;
            thread::sleep(Duration::from_millis(10));
        }
        self.bar.finish_and_clear();
        self.target.finish()
    }

    /// Says whether the source was written to after the cut-over.
    fn follow_until_cut_over(&self, is_once: bool, pause_seconds: Option<u32>) -> Result<bool> {
        let waiting = spinner("Catching up");
        self.catch_up(&waiting)?;
        if !is_once {
            waiting.suspend(|| eprintln!("In sync. To cut over, stop writing to the source and press Ctrl-C."));
            waiting.set_prefix("Following");
            while !interrupt::is_raised() {
                self.crew.check()?;
                match self.ends() {
                    Ok(ends) => _ = self.show_lag(&ends, &waiting),
                    Err(error) if error.is::<Resharded>() => return Err(error),
                    Err(error) => waiting.set_message(format!(": {error}")),
                }
                interrupt::sleep(Duration::from_secs(1));
            }
        }
        waiting.set_prefix("Cutting over");
        if let Some(millis) = pause_seconds.map(|seconds| (u64::from(seconds) * 1000).to_string()) {
            for shard in &self.source.shards {
                self.source.primary(shard)?.call(&["CLIENT", "PAUSE", &millis, "WRITE"])?;
            }
        }
        let ends = self.catch_up(&waiting)?;
        thread::sleep(LAST_LOOK);
        Ok(self.followers.iter().zip(ends).any(|(follower, end)| follower.last_write.load(Relaxed) > end))
    }

    /// Waits until the cluster has all that the source has now, and gives where that ends.
    fn catch_up(&self, waiting: &ProgressBar) -> Result<Vec<u64>> {
        let ends = self.patiently(|| self.ends()).context("cannot learn where the source's journal ends")?;
        while self.show_lag(&ends, waiting) > 0 {
            self.crew.check()?;
            thread::sleep(Duration::from_millis(5));
        }
        Ok(ends)
    }

    fn ends(&self) -> Result<Vec<u64>> {
        let end =
            |shard| Ok(self.source.primary(shard)?.fields(&["INFO", "replication"])?.number("master_repl_offset"));
        self.source.shards.iter().map(end).collect()
    }

    fn show_lag(&self, ends: &[u64], waiting: &ProgressBar) -> u64 {
        let lag = self.followers.iter().zip(ends).map(|(it, end)| end.saturating_sub(it.applied.load(Relaxed))).sum();
        let writes = text::count(self.writes.load(Relaxed), "write");
        waiting.set_message(format!(": {} behind, {writes} so far", text::size(lag)));
        lag
    }

    /// Tries for as long as a failover of the source may take.
    fn patiently<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            self.crew.check()?;
            match attempt() {
                Err(error) if !error.is::<Resharded>() && start.elapsed() < SILENCE => thread::sleep(ACKNOWLEDGE_EVERY),
                outcome => return outcome,
            }
        }
    }
}

/// The thread of one shard of the source.
impl Job<'_> {
    /// Gives how many keys were copied, and the commands that spanned slots.
    fn import(&self, shard: &Shard, follower: &Follower) -> Result<(u64, BTreeSet<&'static str>)> {
        let mut applier = Applier::new(self.target, shard)?;
        let mut feed = Feed::open(self.source.primary(shard)?, false, &self.crew)?;
        let mut position = feed.ask_for_copy()?;
        let keys = self.copy(shard, &mut feed, &mut applier)?;
        follower.applied.store(position.offset, Relaxed);
        follower.has_copied.store(true, Relaxed);
        while !self.follow(&mut feed, &mut position, &mut applier, follower)? {
            let has_resumed;
            (has_resumed, feed) = self.patiently(|| {
                let mut feed = Feed::open(self.source.primary(shard)?, false, &self.crew)?;
                Ok((feed.resume(&mut position)?, feed))
            })?;
            ensure!(
                has_resumed,
                "the link broke, and the source no longer has the writes since. On the source, raise repl-backlog-size \
                 and the client-output-buffer-limit of replicas"
            );
        }
        Ok((keys, applier.cross_slot))
    }

    fn copy(&self, shard: &Shard, feed: &mut Feed<'_>, applier: &mut Applier<'_>) -> Result<u64> {
        const SHOWN_EVERY: u64 = 256;
        let (ending, loader) = (feed.begin_copy()?, &mut applier.loader);
        let (mut reader, mut db, mut keys) = (Reader::new(&mut feed.input, Limits::default())?, 0, 0_u64);
        while let Some(item) = reader.next_item()? {
            match item {
                Item::SelectDb(number) => db = number,
                Item::Aux { name: b"repl-stream-db", value } => {
                    applier.db = parse_i64(value).and_then(|it| it.try_into().ok()).unwrap_or(0);
                }
                Item::Library(code) if self.libraries.lock().expect("a worker does not panic").insert(code.into()) => {
                    target::load_library(loader, code)?;
                }
                // Even if it is overdue: the journal may yet give it more time.
                Item::Key(record) if shard.holds(db, record.key) => {
                    loader.push_key(Spot::of(self.target.database(db)?, record.key), &record)?;
                    keys += 1;
                    if keys.is_multiple_of(SHOWN_EVERY) {
                        self.bar.inc(SHOWN_EVERY);
                    }
                }
                _ => {}
            }
        }
        let len = reader.offset();
        feed.end_copy(&ending, len)?;
        loader.drain().map(|()| keys)
    }

    /// Applies the journal until the import is over, which gives true, or the link breaks.
    fn follow(
        &self,
        feed: &mut Feed<'_>,
        at: &mut Position,
        applier: &mut Applier<'_>,
        follower: &Follower,
    ) -> Result<bool> {
        let (mut parser, mut batch, mut input) = (Parser::default(), Batch::default(), Vec::new());
        let (mut heard, mut acknowledged) = (Instant::now(), None::<Instant>);
        feed.set_patience(Duration::ZERO);
        while !self.is_over.load(Relaxed) || applier.is_in_transaction {
            self.crew.check()?;
            if acknowledged.is_none_or(|it| it.elapsed() >= ACKNOWLEDGE_EVERY) {
                acknowledged = Some(Instant::now());
                if feed.acknowledge(at.offset).is_err() {
                    return Ok(false);
                }
            }
            let arrived = match feed.input.fill_buf() {
                Err(error) if error.kind() == ErrorKind::TimedOut && heard.elapsed() < SILENCE => continue,
                Ok([]) | Err(_) => return Ok(false),
                Ok(bytes) => bytes,
            };
            input.extend_from_slice(arrived);
            let len = arrived.len();
            feed.input.consume(len);
            if let Err(error) = parser.parse(&input, RequestLimits::TRUSTED, usize::MAX, &mut batch) {
                bail!("its journal is not RESP: {error}");
            }
            let mut writes = 0;
            for index in 0..batch.len() {
                if applier.apply(batch.args(&input, index))? {
                    writes += 1;
                    follower.last_write.store(at.offset + batch.consumed_by(index + 1) as u64, Relaxed);
                }
            }
            applier.loader.drain()?;
            at.offset += input.drain(..batch.consumed_by(batch.len())).len() as u64;
            follower.applied.store(at.offset, Relaxed);
            self.writes.fetch_add(writes, Relaxed);
            heard = Instant::now();
        }
        Ok(true)
    }
}

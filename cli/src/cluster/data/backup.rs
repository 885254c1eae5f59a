//! `backup`: every shard at one moment, as RDB files and a manifest.
//!
//! Writes are paused on all primaries, and each goes on as soon as it has begun its snapshot. There is thus an instant
//! at which every shard held exactly what its file does.

use std::fs::{self, DirBuilder, File};
use std::io::{BufRead, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use slotwise_formats::rdb::ChecksumWriter;

use super::crew::Crew;
use super::feed::{Ending, Feed, SILENCE};
use super::loader::{Loader, Spot};
use super::manifest::{self, Manifest, Part};
use super::target::MARKER;
use crate::cluster::Entry;
use crate::cluster::console::{Console, Plan, Unit, progress, spinner};
use crate::cluster::moves::Task;
use crate::cluster::survey::{Node, Survey, is_serving};
use crate::remote::{Access, Remote};
use crate::slots::Slots;
use crate::{interrupt, parallel, text};

/// The nodes end the pause by themselves after this long, so that it cannot outlast us.
const MAX_PAUSE: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 5;

#[derive(Args)]
pub struct Backup {
    #[command(flatten)]
    entry: Entry,
    /// A new or empty folder
    folder: PathBuf,
}

#[derive(Serialize)]
struct Report {
    folder: PathBuf,
    keys: u64,
    bytes: u64,
    write_pause_ms: f64,
    seconds: f64,
    manifest: Manifest,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { folder, keys, bytes, write_pause_ms, seconds, manifest } = self;
        let (keys, files) = (text::count(*keys, "key"), text::count(manifest.shards.len(), "file"));
        writeln!(f, "Backed up {keys} to {}: {} in {files}, in {seconds:.1} s.", folder.display(), text::size(*bytes))?;
        writeln!(f, "Writes were paused for {write_pause_ms:.1} ms.")
    }
}

/// A primary that has begun to send its snapshot.
struct Snapshot<'a> {
    feed: Feed<'a>,
    slots: Slots,
    keys: u64,
}

impl Backup {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let (folder, survey) = (&self.folder, Survey::take_at_rest(&self.entry.node, access)?);
        let (leftovers, mut plan) = (leftovers(folder)?, Plan::default());
        let is_half_filled = Loader::open(&survey, false)?.call(Spot::of(0, MARKER), &[b"EXISTS", MARKER])?;
        ensure!(is_half_filled.integer() == Some(0), "the cluster holds an unfinished restore or import");
        plan.step("pause", "Pause writes for the moment that it takes every primary to begin a snapshot", json!({}));
        for (position, owner) in survey.owners().enumerate() {
            let (path, keys) = (folder.join(file_name(position)), owner.keys().unwrap_or(0));
            let text = format!("Copy {} of {} to {}", text::count(keys, "key"), owner.address(), path.display());
            plan.step("copy", text, json!({ "from": owner.address(), "file": path.to_string_lossy(), "keys": keys }));
        }
        if !console.approve(plan, "Back up?")? {
            return Ok(());
        }
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            leftovers.iter().try_for_each(fs::remove_file)?;
            create(&folder.join(manifest::DRAFT_NAME))
        };
        let mut draft = prepare().with_context(|| format!("cannot write in {}", folder.display()))?;

        let (start, crew) = (Instant::now(), Crew::default());
        let (snapshots, pause) = begin(&survey, &crew)?;
        let taken_at_unix_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        // The files' size is not known beforehand, but is near that of the memory.
        let bar = progress("Copying", survey.owners().filter_map(|it| it.figure("used_memory")).sum(), Unit::Bytes);
        let save = |(position, snapshot): (usize, Snapshot)| {
            let (file, source) = (file_name(position), snapshot.feed.address().clone());
            let failure = format!("cannot copy {source} to {}", folder.join(&file).display());
            snapshot.save(folder, file, &bar).context(failure)
        };
        let shards = crew.run(snapshots.into_iter().enumerate(), save, interrupt::check);
        drop(bar);
        let shards = shards.inspect_err(|_| eprintln!("The backup is unfinished. Run this again to replace it."))?;

        let manifest = Manifest { version: manifest::VERSION, taken_at_unix_ms, shards };
        let mut finish = || {
            draft.write_all((serde_json::to_string_pretty(&manifest)? + "\n").as_bytes())?;
            draft.sync_all()?;
            fs::rename(folder.join(manifest::DRAFT_NAME), folder.join(manifest::NAME))?;
            File::open(folder)?.sync_all()
        };
        finish().with_context(|| format!("cannot write the manifest in {}", folder.display()))?;
        console.report(&Report {
            folder: folder.to_string_lossy().into_owned().into(),
            keys: manifest.shards.iter().map(|part| part.keys).sum(),
            bytes: manifest.shards.iter().map(|part| part.bytes).sum(),
            write_pause_ms: pause.as_micros() as f64 / 1000.0,
            seconds: start.elapsed().as_secs_f64(),
            manifest,
        })
    }
}

fn file_name(position: usize) -> String {
    format!("shard-{}.rdb", position + 1)
}

fn create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// The RDB files of an unfinished backup. Fails if the folder holds anything else.
fn leftovers(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = match fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        names => names.with_context(|| format!("cannot use {} as a folder", folder.display()))?,
    };
    let is_unfinished = names.iter().any(|name| name == manifest::DRAFT_NAME);
    let others = names.iter().filter(|name| *name != manifest::DRAFT_NAME && *name != "lost+found");
    let is_ours = |name: &str| is_unfinished && name.starts_with("shard-") && name.ends_with(".rdb");
    let path = |name: &std::ffi::OsString| {
        ensure!(
            name.to_str().is_some_and(is_ours),
            "{} is not empty: each backup needs a folder of its own",
            folder.display()
        );
        Ok(folder.join(name))
    };
    others.map(path).collect()
}

/// Starts a snapshot on every primary at one moment, and says for how long writes were paused.
fn begin<'a>(survey: &Survey, crew: &'a Crew) -> Result<(Vec<Snapshot<'a>>, Duration)> {
    let _waiting = spinner("Waiting for a moment without moves or other snapshots");
    let mut attempts = 1..;
    loop {
        let survey = survey.after(|now| !now.moves().is_empty() || now.owners().any(is_taking_a_snapshot))?;
        let attempt = survey.require_coverage().and_then(|()| begin_together(&survey, crew));
        if attempt.is_ok() || attempts.next() == Some(ATTEMPTS) {
            return attempt;
        }
        interrupt::sleep(MAX_PAUSE);
    }
}

/// A node takes one snapshot at a time, and writes should not be paused while ours waits its turn.
fn is_taking_a_snapshot(node: &Node) -> bool {
    let is_busy = |(name, value): (&str, &str)| match name {
        "rdb_bgsave_in_progress" | "aof_rewrite_in_progress" => value == "1",
        _ => name.starts_with("slave") && (value.contains("state=wait_bgsave") || value.contains("state=send_bulk")),
    };
    node.visit.as_ref().is_ok_and(|visit| visit.info.iter().any(is_busy))
}

fn begin_together<'a>(survey: &Survey, crew: &'a Crew) -> Result<(Vec<Snapshot<'a>>, Duration)> {
    let open = |node: &Node| {
        let mut feed = Feed::open(survey.connect(node)?, true, crew)?;
        feed.set_patience(MAX_PAUSE / 2);
        Ok((survey.connect(node)?, Snapshot { feed, slots: node.member.slots.clone(), keys: 0 }))
    };
    let mut primaries = parallel::all(survey.owners(), open).into_iter().collect::<Result<Vec<(Remote, _)>>>()?;

    let (start, millis) = (Instant::now(), MAX_PAUSE.as_millis().to_string());
    let paused = parallel::all(&mut primaries, |(control, snapshot)| {
        control.call(&["CLIENT", "PAUSE", &millis, "WRITE"])?;
        control.key_count().map(|keys| snapshot.keys = keys)
    });
    let are_all_paused = paused.iter().all(Result::is_ok);
    let begun = parallel::all(&mut primaries, |(control, snapshot)| {
        let begun = if are_all_paused { snapshot.feed.ask_for_copy().map(drop) } else { Ok(()) };
        let is_in_time = start.elapsed() < MAX_PAUSE;
        control.call(&["CLIENT", "UNPAUSE"]).and(begun)?;
        ensure!(is_in_time, "{} took too long to begin a snapshot", control.address);
        Ok(())
    });
    let pause = start.elapsed();
    paused.into_iter().chain(begun).collect::<Result<()>>()?;

    for (control, snapshot) in &mut primaries {
        let (myself, is_moving) = (control.myself()?, !Task::unfinished(control)?.is_empty());
        let is_unchanged = myself.slots == snapshot.slots && myself.open_slots.is_empty() && !is_moving;
        ensure!(
            is_unchanged && is_serving(&control.fields(&["CLUSTER", "INFO"])?),
            "the shard of {} keeps changing",
            control.address
        );
        snapshot.feed.set_patience(SILENCE);
    }
    Ok((primaries.into_iter().map(|(_, snapshot)| snapshot).collect(), pause))
}

impl Snapshot<'_> {
    fn save(mut self, folder: &Path, name: String, bar: &ProgressBar) -> Result<Part> {
        /// The end code and the checksum.
        const TRAILER: usize = 9;
        let Ending::Mark(mark) = self.feed.begin_copy()? else { bail!("the node does not stream its snapshot") };
        let (mut file, mut unwritten) = (ChecksumWriter::new(create(&folder.join(&name))?), Vec::new());
        while !unwritten.ends_with(&mark) {
            let bytes = self.feed.input.fill_buf()?;
            ensure!(!bytes.is_empty(), "the connection closed early");
            unwritten.extend_from_slice(bytes);
            let (read, body) = (bytes.len(), unwritten.len().saturating_sub(TRAILER + mark.len()));
            self.feed.input.consume(read);
            file.write_all(&unwritten[..body])?;
            unwritten.drain(..body);
            bar.inc(read as u64);
        }
        let file = file.finish()?;
        file.sync_all()?;
        let (bytes, checksum) = manifest::seal(&file)?;
        let stated = unwritten.get(1..TRAILER).and_then(|it| it.try_into().ok()).map(u64::from_le_bytes);
        ensure!(stated == u64::from_str_radix(&checksum, 16).ok(), "the snapshot arrived damaged");
        Ok(Part { file: name, slots: self.slots, keys: self.keys, bytes, checksum })
    }
}

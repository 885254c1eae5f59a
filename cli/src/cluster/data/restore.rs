//! `restore`: RDB files onto any number of shards. Every file is read to its end before anything is written.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use slotwise_formats::rdb::{Item, Loaded, Reader, Record};
use slotwise_proto::slot::SLOT_COUNT;
use slotwise_store::{Limits, UnixMillis};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::crew::Crew;
use super::loader::{Loader, Spot};
use super::manifest::{self, Manifest};
use super::target::{self, Target};
use crate::cluster::Entry;
use crate::cluster::console::{Console, Plan, Unit, progress};
use crate::remote::Access;
use crate::replies::escaped;
use crate::slots::Slots;
use crate::{interrupt, text};

/// How many files are read at once.
const WORKERS: usize = 8;
/// How much of a file is written between notes of progress.
const CHECKPOINT_BYTES: u64 = 8 << 20;

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    entry: Entry,
    /// A backup's folder; or RDB files of Slotwise, Redis or Valkey, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: target::Options,
}

#[derive(Serialize)]
struct Report {
    keys: u64,
    /// Their deadline passed after the files were written.
    expired_keys: u64,
    function_libraries: usize,
    seconds: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, libraries) =
            (text::count(self.keys, "key"), text::count(self.function_libraries, "function library"));
        writeln!(f, "Restored {keys} and {libraries} in {:.1} s.", self.seconds)?;
        if self.expired_keys > 0 {
            writeln!(f, "Left out {} whose time to live had run out.", text::count(self.expired_keys, "key"))?;
        }
        Ok(())
    }
}

struct Input {
    path: PathBuf,
    /// The slots that a manifest gives it.
    slots: Option<Slots>,
    bytes: u64,
    checksum: String,
}

/// What a file turned out to hold.
struct Contents {
    keys: u64,
    expired_keys: u64,
    libraries: Vec<Vec<u8>>,
    /// By the slot that they go to.
    bytes: Vec<u64>,
    /// Sorted, and kept only where another file may have the same keys.
    key_hashes: Vec<u64>,
}

/// One run over all the files.
struct Pass<'a> {
    target: &'a Target,
    crew: Crew,
    bar: ProgressBar,
    now: UnixMillis,
}

impl Restore {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let inputs = find_inputs(&self.paths)?;
        let target = Target::open(&self.entry.node, access, self.options)?;
        let seals: Vec<_> = inputs.iter().map(|input| (input.bytes, &input.checksum, &input.slots)).collect();
        let job = format!("restore {:016x}", xxh3_64(json!([seals, target.options.map_db]).to_string().as_bytes()));
        let (continues, mut plan) = (target.is_unfinished(&job) && !target.options.replace, Plan::default());
        if continues {
            plan.step("continue", "Continue the unfinished restore of these files", json!({}));
        } else {
            target.plan_fresh_start(&mut plan)?;
        }

        let may_overlap = inputs.len() > 1 && inputs.iter().any(|input| input.slots.is_none());
        let contents = Pass::run("Checking", &target, &inputs, |pass, _, input| pass.inspect(input, may_overlap))?;
        require_distinct_keys(&inputs, &contents)?;
        require_room(&target, &contents)?;
        let libraries = libraries(&contents)?;
        for (input, contents) in inputs.iter().zip(&contents) {
            let text = format!("Load {} from {}", text::count(contents.keys, "key"), input.path.display());
            plan.step("load", text, json!({ "file": input.path.to_string_lossy(), "keys": contents.keys }));
        }
        if !console.approve(plan, &format!("Restore onto {}?", text::count(target.survey.owners().count(), "shard")))? {
            return Ok(());
        }

        let (start, mut loader) = (Instant::now(), Loader::open(&target.survey, false)?);
        target.begin(&mut loader, &job)?;
        libraries.iter().try_for_each(|code| target::load_library(&mut loader, code))?;
        let load = |pass: &Pass, part, input: &Input| {
            pass.load(input, part, if continues { target.progress(part) } else { 0 })
        };
        Pass::run("Restoring", &target, &inputs, load).inspect_err(|_| {
            eprintln!("The cluster holds part of the data. Run this again, without --replace, to continue.")
        })?;
        target.finish()?;
        console.report(&Report {
            keys: contents.iter().map(|it| it.keys).sum(),
            expired_keys: contents.iter().map(|it| it.expired_keys).sum(),
            function_libraries: libraries.len(),
            seconds: start.elapsed().as_secs_f64(),
        })
    }
}

fn find_inputs(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let is_manifest = path.file_name() == Some(manifest::NAME.as_ref());
        let folder = if is_manifest { path.parent().unwrap_or(path) } else { path };
        if is_manifest || folder.join(manifest::NAME).exists() {
            ensure!(paths.len() == 1, "{} is a whole backup, and is restored by itself", folder.display());
            for part in Manifest::read(&folder.join(manifest::NAME))?.shards {
                let input = Input::open(&folder.join(&part.file), Some(part.slots))?;
                let is_same = (input.bytes, &input.checksum) == (part.bytes, &part.checksum);
                ensure!(is_same, "{} is cut short, damaged or of another backup", input.path.display());
                inputs.push(input);
            }
        } else if folder.join(manifest::DRAFT_NAME).exists() {
            bail!("{} holds a backup that was never finished", folder.display());
        } else if folder.is_dir() {
            let files = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let mut files: BTreeSet<_> = files.with_context(|| format!("cannot read {}", folder.display()))?;
            files.retain(|file| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("rdb")));
            ensure!(!files.is_empty(), "{} holds no {} and no .rdb file", folder.display(), manifest::NAME);
            inputs.extend(files.iter().map(|file| Input::open(file, None)).collect::<Result<Vec<_>>>()?);
        } else {
            inputs.push(Input::open(path, None)?);
        }
    }
    Ok(inputs)
}

impl Input {
    fn open(path: &Path, slots: Option<Slots>) -> Result<Self> {
        let seal = File::open(path).and_then(|file| manifest::seal(&file));
        let (bytes, checksum) = seal.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.into(), slots, bytes, checksum })
    }
}

enum Found<'a> {
    Library(&'a [u8]),
    Key(Spot, &'a Record<'a>),
}

impl<'a> Pass<'a> {
    fn run<R: Send>(
        label: &str,
        target: &'a Target,
        inputs: &[Input],
        work: impl Fn(&Self, usize, &Input) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let bar = progress(label, inputs.iter().map(|input| input.bytes).sum(), Unit::Bytes);
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as UnixMillis;
        let pass = Self { target, crew: Crew::default(), bar, now };
        let parts: Vec<_> = inputs.iter().enumerate().collect();
        let each = |&(part, input): &(usize, &Input)| {
            work(&pass, part, input).with_context(|| format!("cannot restore {}", input.path.display()))
        };
        let share = |parts: &[_]| parts.iter().map(each).collect::<Result<Vec<_>>>();
        let shares = pass.crew.run(parts.chunks(parts.len().div_ceil(WORKERS)), share, interrupt::check)?;
        Ok(shares.into_iter().flatten().collect())
    }

    /// Visits what the file contributes, each thing with the offset at which it starts.
    fn walk(&self, input: &Input, mut visit: impl FnMut(u64, Found<'_>) -> Result<()>) -> Result<()> {
        let mut reader = Reader::new(BufReader::with_capacity(1 << 18, File::open(&input.path)?), Limits::default())?;
        let (mut source_db, mut shown) = (0, 0);
        loop {
            let offset = reader.offset();
            if offset - shown > 1 << 16 {
                self.bar.inc(offset - std::mem::replace(&mut shown, offset));
                self.crew.check()?;
            }
            match reader.next_item()? {
                None => break,
                Some(Item::SelectDb(db)) => source_db = db,
                Some(Item::Library(code)) => visit(offset, Found::Library(code))?,
                Some(Item::Key(record)) => {
                    let spot = Spot::of(source_db, record.key);
                    if input.slots.as_ref().is_none_or(|slots| slots.contains(spot.slot)) {
                        let db = self.target.database(source_db)?;
                        visit(
                            offset,
                            Found::Key(if db == source_db { spot } else { Spot::of(db, record.key) }, &record),
                        )?;
                    }
                }
                Some(_) => {}
            }
        }
        // What follows the RDB in an old append-only file is later writes.
        ensure!(reader.offset() == input.bytes, "more follows its RDB; start a node on it, and use import");
        Ok(())
    }

    fn has_expired(&self, record: &Record<'_>) -> bool {
        record.deadline.is_some_and(|deadline| deadline <= self.now)
    }

    fn inspect(&self, input: &Input, keeps_hashes: bool) -> Result<Contents> {
        let (bytes, key_hashes) = (vec![0; SLOT_COUNT], Vec::new());
        let mut contents = Contents { keys: 0, expired_keys: 0, libraries: Vec::new(), bytes, key_hashes };
        self.walk(input, |_, found| {
            match found {
                Found::Library(code) => contents.libraries.push(code.into()),
                Found::Key(_, record) if self.has_expired(record) => contents.expired_keys += 1,
                Found::Key(spot, record) => {
                    contents.keys += 1;
                    contents.bytes[usize::from(spot.slot)] += (record.key.len() + self.measure(record)?) as u64;
                    contents.key_hashes.extend(keeps_hashes.then(|| xxh3_64_with_seed(record.key, spot.db as u64)));
                }
            }
            Ok(())
        })?;
        contents.key_hashes.sort_unstable();
        Ok(contents)
    }

    /// The memory that the value takes. Fails if no node would accept it.
    fn measure(&self, record: &Record<'_>) -> Result<usize> {
        let value = match &record.value {
            Loaded::String(bytes) => return Ok(bytes.len()),
            Loaded::Owned(value) => value,
        };
        let (bytes, most) = (value.object.footprint(), self.target.longest_string);
        ensure!(
            value.value().string().is_err() || bytes as u64 <= most,
            "key \"{}\" has {}: raise proto-max-bulk-len on the nodes from {}",
            text::shortened(&escaped(record.key)),
            text::size(bytes as u64),
            text::size(most)
        );
        Ok(bytes)
    }

    /// Writes the keys from offset `start` on.
    fn load(&self, input: &Input, part: usize, start: u64) -> Result<()> {
        if start >= input.bytes {
            self.bar.inc(input.bytes);
            return Ok(());
        }
        let (mut loader, mut noted) = (Loader::open(&self.target.survey, false)?, start);
        self.walk(input, |offset, found| match found {
            Found::Key(spot, record) if offset >= start && !self.has_expired(record) => {
                if offset - noted >= CHECKPOINT_BYTES {
                    target::note_progress(&mut loader, part, offset)?;
                    noted = offset;
                }
                loader.push_key(spot, record)
            }
            _ => Ok(()),
        })?;
        target::note_progress(&mut loader, part, input.bytes)?;
        loader.drain()
    }
}

fn require_distinct_keys(inputs: &[Input], contents: &[Contents]) -> Result<()> {
    for (later, b) in contents.iter().enumerate() {
        // The files of one cluster share no slot.
        let shares_a_slot = |a: &Contents| a.bytes.iter().zip(&b.bytes).any(|(&a, &b)| a > 0 && b > 0);
        for (earlier, a) in contents[..later].iter().enumerate().filter(|(_, a)| shares_a_slot(a)) {
            let shared = a.key_hashes.iter().filter(|hash| b.key_hashes.binary_search(hash).is_ok()).count();
            let (a, b) = (inputs[earlier].path.display(), inputs[later].path.display());
            ensure!(
                shared == 0,
                "{a} and {b} have {} in common; give one file for each shard",
                text::count(shared, "key")
            );
        }
    }
    Ok(())
}

fn require_room(target: &Target, contents: &[Contents]) -> Result<()> {
    for owner in target.survey.owners() {
        let of_slot = |slot| contents.iter().map(|it| it.bytes[usize::from(slot)]).sum::<u64>();
        let (needed, most) =
            (owner.member.slots.iter().map(of_slot).sum::<u64>(), owner.figure("maxmemory").unwrap_or(0));
        ensure!(
            most == 0 || needed <= most,
            "{} would get over {}, and its maxmemory is {}: raise that, or add a shard",
            owner.address(),
            text::size(needed),
            text::size(most)
        );
    }
    Ok(())
}

/// Each library once. A library's first line has its name.
fn libraries(contents: &[Contents]) -> Result<Vec<&[u8]>> {
    let distinct: BTreeSet<&[u8]> = contents.iter().flat_map(|it| &it.libraries).map(Vec::as_slice).collect();
    let mut headings = BTreeSet::new();
    for heading in distinct.iter().filter_map(|code| code.split(|&byte| byte == b'\n').next()) {
        ensure!(
            headings.insert(heading),
            "the files have different code for the function library \"{}\"",
            escaped(heading)
        );
    }
    Ok(distinct.into_iter().collect())
}

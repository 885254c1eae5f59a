//! Which files there are, and every change to that. Each change is on disk, in an order that survives a crash, by
//! the time its method returns, so the engine thread calls these only at the start and the end of a full copy.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, bail};
use slotwise_formats::manifest::{Manifest, Part};
use slotwise_settings::Settings;
use tempfile::NamedTempFile;

const TEMP_PREFIX: &str = "temp-slotwise-";
const NOTES_NAME: &str = "slotwise.notes";
const NOTES_HEADER: &str = "slotwise log notes 1";

pub struct Folder {
    pub dir: PathBuf,
    /// The snapshot file as the node found it named, and as it is named now.
    pub dump_path: PathBuf,
    save_path: Mutex<PathBuf>,
    pub log_dir: PathBuf,
    log_name: String,
    state: Mutex<State>,
    _lock: File,
}

struct State {
    /// What is on disk; empty if there is no log.
    manifest: Manifest,
    last_sequence: u64,
}

/// A new, empty file of the log.
pub struct Increment {
    pub file: File,
    pub sequence: u64,
}

impl Folder {
    /// Takes the folder for this process, and changes nothing in it.
    pub fn open(settings: &Settings) -> anyhow::Result<Self> {
        let dir = settings.dir.clone();
        let lock = File::open(&dir).with_context(|| format!("cannot open dir {dir:?}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another node is using dir {dir:?}; give each node a dir of its own")
            }
            outcome => outcome.with_context(|| format!("cannot lock dir {dir:?}"))?,
        }
        let (log_dir, log_name) = (dir.join(&settings.appenddirname), settings.appendfilename.clone());
        let path = log_dir.join(format!("{log_name}.manifest"));
        let manifest = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Manifest::default(),
            text => Manifest::parse(&text.with_context(|| format!("cannot read {path:?}"))?)
                .with_context(|| format!("cannot load {path:?}"))?,
        };
        let last_sequence = manifest.parts().map(|part| part.sequence).max().unwrap_or(0);
        let state = Mutex::new(State { manifest, last_sequence });
        let dump_path = dir.join(&settings.dbfilename);
        Ok(Self { save_path: Mutex::new(dump_path.clone()), dump_path, dir, log_dir, log_name, state, _lock: lock })
    }

    /// Names the snapshot files that are saved from now on.
    pub fn save_as(&self, name: &str) {
        *self.save_path() = self.dir.join(name);
    }

    fn save_path(&self) -> MutexGuard<'_, PathBuf> {
        self.save_path.lock().expect("a panic ends the process")
    }

    /// The marks of the snapshot files that the next start may find under either name.
    fn dump_marks(&self) -> Vec<String> {
        let mut paths = vec![self.dump_path.clone(), self.save_path().clone()];
        paths.dedup();
        paths.iter().filter_map(|path| mark_of(path).ok()).collect()
    }

    pub fn manifest(&self) -> Manifest {
        self.state().manifest.clone()
    }

    /// Where Redis 6 and earlier kept their log, as one file.
    pub fn single_log_path(&self) -> PathBuf {
        self.dir.join(&self.log_name)
    }

    pub fn temp_file(&self) -> io::Result<TempFile> {
        let file = tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(&self.dir)?;
        Ok(TempFile(BufWriter::with_capacity(256 * 1024, Paced { file, unsynced: 0 })))
    }

    /// Deletes what a crash in the middle of a save or a rewrite left behind.
    pub fn remove_leftovers(&self) {
        remove_files(&self.dir, |name| name.starts_with(TEMP_PREFIX));
        remove_files(&self.log_dir, |name| name.starts_with(TEMP_PREFIX));
    }

    /// Makes a snapshot the folder's snapshot file. `is_logged` says that the log holds all that it does.
    pub fn install_dump(&self, dump: TempFile, is_logged: bool) -> io::Result<()> {
        let dump = dump.finish()?;
        if is_logged {
            let (mut marks, present) = (self.superseded_dumps().unwrap_or_default(), self.dump_marks());
            marks.retain(|mark| present.contains(mark));
            marks.push(mark_of(dump.path())?);
            self.write_notes(&marks)?;
        }
        let path = self.save_path().clone();
        dump.persist(path)?;
        File::open(&self.dir)?.sync_all()
    }

    /// Creates the log's next file. With `is_listed` it continues the present log; without, it counts only once
    /// [`Folder::install_base`] has given it a base.
    pub fn add_increment(&self, is_listed: bool) -> io::Result<Increment> {
        let mut state = self.state();
        if self.superseded_dumps().is_none() {
            // The notes come first: they tell a start after a crash that files without a manifest are only ours.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.log_dir)?;
            self.write_notes(&[])?;
            File::open(&self.dir)?.sync_all()?;
        }
        state.last_sequence += 1;
        let part = self.part(state.last_sequence, "incr.aof");
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.log_dir.join(&part.name))?;
        if is_listed {
            let mut manifest = state.manifest.clone();
            manifest.increments.push(part);
            self.write_manifest(&mut state, manifest)?;
        }
        Ok(Increment { file, sequence: state.last_sequence })
    }

    /// Makes the log start with a snapshot of the moment at which increment `sequence` began, and returns its size.
    /// Nothing happens if a later base has been installed meanwhile.
    pub fn install_base(&self, base: TempFile, sequence: u64) -> io::Result<u64> {
        let (base, mut state) = (base.finish()?, self.state());
        if state.manifest.increments.first().is_some_and(|first| first.sequence > sequence) {
            return Err(io::Error::other("a newer base has been installed"));
        }
        let (part, size) = (self.part(sequence, "base.rdb"), base.as_file().metadata()?.len());
        let is_first = state.manifest.base.is_none();
        base.persist(self.log_dir.join(&part.name))?;
        File::open(&self.log_dir)?.sync_all()?;
        let later = state.manifest.increments.iter().filter(|later| later.sequence > sequence).cloned();
        let increments = [self.part(sequence, "incr.aof")].into_iter().chain(later).collect();
        // A new base is a snapshot of the present, so it is newer than the snapshot file.
        let marks = self.dump_marks();
        self.write_manifest(&mut state, Manifest { base: Some(part), increments })?;
        if is_first || self.superseded_dumps().as_ref() != Some(&marks) {
            self.write_notes(&marks)?;
        }
        Ok(size)
    }

    /// Deletes the log's files from before its base. With large files this takes a while.
    pub fn remove_old_parts(&self) {
        let manifest = self.manifest();
        let Some(first) = manifest.increments.first() else { return };
        remove_files(&self.log_dir, |name| {
            let rest = name.strip_prefix(&self.log_name).and_then(|rest| rest.strip_prefix('.'));
            let sequence = rest.and_then(|rest| rest.split('.').next()?.parse::<u64>().ok());
            sequence.is_some_and(|sequence| sequence < first.sequence) && manifest.parts().all(|part| part.name != name)
        });
    }

    /// The marks of the snapshot files that are known to be no newer than the log; `None` if the log is not ours yet.
    pub fn superseded_dumps(&self) -> Option<Vec<String>> {
        let notes = fs::read_to_string(self.log_dir.join(NOTES_NAME)).ok()?;
        let marks = notes.lines().filter_map(|line| line.strip_prefix("supersedes ")).map(String::from);
        (notes.lines().next() == Some(NOTES_HEADER)).then(|| marks.collect())
    }

    /// Whether a crash came between the notes and the first manifest, so that the log's folder holds nothing of worth.
    pub fn is_log_unborn(&self) -> bool {
        fs::read_to_string(self.log_dir.join(NOTES_NAME)).is_ok_and(|notes| notes.lines().any(|line| line == "unborn"))
    }

    /// Records that the log exists, and is at least as new as the present snapshot file.
    pub fn supersede_dump(&self) -> io::Result<()> {
        let marks = self.dump_marks();
        let is_noted = self.superseded_dumps().is_some_and(|noted| noted == marks) && !self.is_log_unborn();
        if is_noted { Ok(()) } else { self.write_notes(&marks) }
    }

    fn write_notes(&self, marks: &[String]) -> io::Result<()> {
        let unborn = if self.manifest_path().exists() { "" } else { "unborn\n" };
        let lines: String = marks.iter().map(|mark| format!("supersedes {mark}\n")).collect();
        self.replace_in_log_dir(&self.log_dir.join(NOTES_NAME), &format!("{NOTES_HEADER}\n{unborn}{lines}"))
    }

    fn write_manifest(&self, state: &mut State, manifest: Manifest) -> io::Result<()> {
        self.replace_in_log_dir(&self.manifest_path(), &manifest.to_string())?;
        state.manifest = manifest;
        Ok(())
    }

    fn replace_in_log_dir(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(&self.log_dir)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(&self.log_dir)?.sync_all()
    }

    fn manifest_path(&self) -> PathBuf {
        self.log_dir.join(format!("{}.manifest", self.log_name))
    }

    fn part(&self, sequence: u64, ending: &str) -> Part {
        Part { name: format!("{}.{sequence}.{ending}", self.log_name), sequence }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

/// Tells one snapshot file from another by its size and its two ends, which hold its time and its checksum.
pub fn mark_of(dump: &Path) -> io::Result<String> {
    const END: u64 = 256;
    let (mut file, mut ends) = (File::open(dump)?, Vec::new());
    let size = file.metadata()?.len();
    (&file).take(END).read_to_end(&mut ends)?;
    file.seek(SeekFrom::Start(size.saturating_sub(END)))?;
    file.read_to_end(&mut ends)?;
    Ok(format!("{size}-{:x}", xxhash_rust::xxh3::xxh3_64(&ends)))
}

pub fn file_names(dir: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(dir).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

fn remove_files(dir: &Path, is_unwanted: impl Fn(&str) -> bool) {
    for path in file_names(dir).filter(|name| is_unwanted(name)).map(|name| dir.join(name)) {
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot delete {path:?}: {error}");
        }
    }
}

/// A large file on its way into the folder. It is deleted if it is dropped.
pub struct TempFile(BufWriter<Paced>);

/// Flushes as it goes, so that the disk never has so much to do at once that writes to the log wait for it.
struct Paced {
    file: NamedTempFile,
    unsynced: usize,
}

impl Write for Paced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const STEP: usize = 32 << 20;
        if self.unsynced >= STEP {
            self.file.as_file().sync_data()?;
            self.unsynced = 0;
        }
        self.file.as_file().write(bytes).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file().sync_all()
    }
}

impl TempFile {
    fn finish(mut self) -> io::Result<NamedTempFile> {
        self.flush()?;
        Ok(self.0.into_inner()?.file)
    }
}

/// Flushing puts the file on disk.
impl Write for TempFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

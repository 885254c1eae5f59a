//! Chooses what to load at the start. It never settles for no data, or for older data than the folder holds.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use slotwise_engine::Engine;
use slotwise_engine::replication::Dataset;
use slotwise_formats::rdb;
use slotwise_settings::Settings;
use slotwise_store::{Kind, Payload, Value};

use super::Folder;
use super::folder::{file_names, mark_of};
use super::image::{Image, Loader};
use super::replay::{TornTail, load_rdb, replay};
use crate::process;

pub struct Recovered {
    pub dataset: Dataset,
    /// The folder holds a log of any kind, used or not.
    pub has_log: bool,
    /// The data came from a multi-part log, which can be continued.
    pub is_from_log: bool,
}

/// Reads the folder's data. If that fails, no file has been changed.
pub fn recover(folder: &Folder, settings: &Settings) -> anyhow::Result<Recovered> {
    let files = Files::find(folder, settings)?;
    let (dataset, torn) = match (settings.appendonly && !files.log.is_empty(), files.has_dump) {
        (true, _) => files.load_log_unless_older()?,
        (false, true) => (files.load_dump_unless_older()?, None),
        (false, false) => (files.start_empty()?, None),
    };
    if let Some(TornTail { path, keep }) = torn {
        let file = File::options().write(true).open(&path).with_context(|| format!("cannot repair {path:?}"))?;
        let lost = file.metadata()?.len() - keep;
        tracing::warn!("{path:?} ends in a write that a crash cut short; dropping its last {lost} bytes");
        file.set_len(keep).and_then(|()| file.sync_all()).with_context(|| format!("cannot repair {path:?}"))?;
    }
    folder.remove_leftovers();
    let is_from_log = settings.appendonly && folder.manifest().parts().next().is_some();
    Ok(Recovered { dataset, has_log: !files.log.is_empty(), is_from_log })
}

struct Files<'a> {
    folder: &'a Folder,
    settings: &'a Settings,
    /// The log's files in order; none if there is no log.
    log: Vec<PathBuf>,
    has_dump: bool,
}

impl<'a> Files<'a> {
    fn find(folder: &'a Folder, settings: &'a Settings) -> anyhow::Result<Self> {
        let mut log: Vec<_> = folder.manifest().parts().map(|part| folder.log_dir.join(&part.name)).collect();
        if log.is_empty() {
            let is_log_file = |name: &String| [".aof", ".rdb", ".manifest"].iter().any(|ending| name.ends_with(ending));
            if let Some(name) = file_names(&folder.log_dir).find(is_log_file).filter(|_| !folder.is_log_unborn()) {
                bail!(
                    "{:?} holds {name:?}, but no {}.manifest; set appendfilename to match, restore the manifest, or \
                     move the folder away",
                    folder.log_dir,
                    settings.appendfilename
                );
            }
            log.extend(folder.single_log_path().try_exists()?.then(|| folder.single_log_path()));
        }
        let has_dump =
            folder.dump_path.try_exists().with_context(|| format!("cannot look for {:?}", folder.dump_path))?;
        Ok(Self { folder, settings, log, has_dump })
    }

    fn load_log_unless_older(&self) -> anyhow::Result<(Dataset, Option<TornTail>)> {
        let (dataset, torn) = replay(self.engine(), &self.log)?;
        let superseded = self.folder.superseded_dumps();
        if self.has_dump
            && !superseded.iter().flatten().any(|mark| mark_of(&self.folder.dump_path).is_ok_and(|it| it == *mark))
        {
            let dump = self.load_dump()?;
            // Redis keeps no notes, so in a folder of its own the times decide.
            let is_older = superseded.is_none() && dump.unix_seconds.is_some_and(|taken| taken < self.log_written());
            if !is_older && fingerprint(&dump.dataset) != fingerprint(&dataset) {
                bail!(
                    "{:?} holds other data than the log in {:?}, and may be newer; move away the one that you do not want",
                    self.folder.dump_path,
                    self.log_place()
                );
            }
        }
        Ok((dataset, torn))
    }

    fn load_dump_unless_older(&self) -> anyhow::Result<Dataset> {
        let dump = self.load_dump()?;
        let is_newer = || {
            let was_saved_later = self.log.iter().all(|part| modified(part) <= modified(&self.folder.dump_path));
            let is_superseded = mark_of(&self.folder.dump_path)
                .is_ok_and(|mark| self.folder.superseded_dumps().is_some_and(|marks| marks.contains(&mark)));
            was_saved_later && !is_superseded && dump.unix_seconds.is_some_and(|taken| taken >= self.log_written())
        };
        if !self.log.is_empty() && !is_newer() {
            self.insist_that_log_equals(&dump.dataset)?;
        }
        Ok(dump.dataset)
    }

    fn start_empty(&self) -> anyhow::Result<Dataset> {
        let empty = Loader::new(&self.engine()).into_empty();
        if !self.log.is_empty() {
            self.insist_that_log_equals(&empty)?;
        }
        let (dir, own_log) = (&self.folder.dir, &self.folder.log_dir);
        let holds_data = |name: &String| {
            let path = dir.join(name);
            let is_other_log = path != *own_log && file_names(&path).any(|name| name.ends_with(".aof.manifest"));
            is_other_log
                || (path.is_file() && !self.log.contains(&path) && (name.ends_with(".rdb") || name.ends_with(".aof")))
        };
        if let Some(name) = file_names(dir).find(holds_data) {
            bail!(
                "the node would start empty, but {:?} looks like its data; name it with dbfilename, appendfilename or \
                 appenddirname, or move it away",
                dir.join(name)
            );
        }
        Ok(empty)
    }

    fn insist_that_log_equals(&self, dataset: &Dataset) -> anyhow::Result<()> {
        if fingerprint(&replay(self.engine(), &self.log)?.0) != fingerprint(dataset) {
            bail!(
                "appendonly is off, but the log in {:?} holds data that {:?} does not; start with appendonly yes and \
                 turn it off with CONFIG SET after a SAVE, or move the log away",
                self.log_place(),
                self.folder.dump_path
            );
        }
        Ok(())
    }

    fn load_dump(&self) -> anyhow::Result<Image> {
        let (path, loader) = (&self.folder.dump_path, Loader::new(&self.engine()));
        File::open(path)
            .map_err(Into::into)
            .and_then(|file| load_rdb(loader, &file))
            .with_context(|| format!("cannot load {path:?}"))
    }

    /// When the log was last written, in Unix seconds.
    fn log_written(&self) -> i64 {
        let last = self.log.iter().filter_map(|part| modified(part)?.duration_since(SystemTime::UNIX_EPOCH).ok()).max();
        last.map_or(0, |time| time.as_secs() as i64)
    }

    fn log_place(&self) -> &Path {
        if self.log[0] == self.folder.single_log_path() { &self.log[0] } else { &self.folder.log_dir }
    }

    fn engine(&self) -> Engine {
        let mut engine = Engine::new(self.settings.clone(), process::describe());
        engine.set_time(process::unix_time());
        engine
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Equal for datasets whose live keys and libraries are equal.
fn fingerprint(dataset: &Dataset) -> Vec<u64> {
    // Both sides of a comparison must agree on what has expired, however long the first one takes.
    static NOW: std::sync::LazyLock<i64> = std::sync::LazyLock::new(|| process::unix_time().as_millis() as i64);
    let of_db = |db: &slotwise_store::Db| {
        let mut sum = 0u64;
        db.scan(0, usize::MAX, |entry| {
            if entry.deadline.is_none_or(|deadline| deadline >= *NOW) {
                sum = sum.wrapping_add(rdb::fingerprint(entry.key, entry.deadline, entry.value));
            }
        });
        sum
    };
    let nothing = Value { kind: Kind::String, payload: Payload::Bytes(&[]) };
    let libraries = dataset.libraries.iter().map(|source| rdb::fingerprint(source, None, nothing));
    dataset.dbs.iter().map(of_db).chain([libraries.fold(0, u64::wrapping_add)]).collect()
}

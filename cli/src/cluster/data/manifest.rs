//! `manifest.json`, which makes a folder of RDB files a backup.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::slots::Slots;

pub const NAME: &str = "manifest.json";
/// The manifest's name from before the first file is written until after the last.
pub const DRAFT_NAME: &str = "manifest.json.unfinished";
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub taken_at_unix_ms: u64,
    pub shards: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    /// Keys of other slots in the file are not part of the backup.
    pub slots: Slots,
    pub keys: u64,
    pub bytes: u64,
    /// See [`seal`].
    pub checksum: String,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let (name, bytes) = (path.display(), fs::read(path));
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Versioned { version } = serde_json::from_slice(json).with_context(|| format!("{name} is damaged"))?;
        ensure!(version == VERSION, "{name} is in format {version}, which this version does not know");
        let manifest: Self = serde_json::from_slice(json).with_context(|| format!("{name} is damaged"))?;
        let slots = || manifest.shards.iter().flat_map(|part| part.slots.iter());
        let is_whole = slots().count() == Slots::all().len() && slots().collect::<Slots>() == Slots::all();
        ensure!(is_whole, "{name} is damaged: its shards do not have each slot once");
        let is_plain = |part: &Part| Path::new(&part.file).file_name() == Some(part.file.as_ref());
        ensure!(manifest.shards.iter().all(is_plain), "{name} names a file outside its folder");
        Ok(manifest)
    }
}

/// An RDB file's length, and the CRC-64 that it ends with.
pub fn seal(file: &File) -> std::io::Result<(u64, String)> {
    let (len, mut checksum) = (file.metadata()?.len(), [0; 8]);
    if let Some(start) = len.checked_sub(8) {
        file.read_exact_at(&mut checksum, start)?;
    }
    Ok((len, format!("{:016x}", u64::from_le_bytes(checksum))))
}

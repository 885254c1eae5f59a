//! The file in which a node keeps its id, its directory and its votes.
//!
//! It is a header line that names the format's version, a protobuf `State`, and a checksum of both.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::StartError;
use crate::wire::State;

const MAGIC: &[u8] = b"slotwise cluster state ";
const HEADER: &[u8] = b"slotwise cluster state 1\n";

pub struct StateFile {
    path: PathBuf,
    /// Two nodes with one id could each vote, so the lock is held for as long as the node runs.
    _lock: File,
}

impl StateFile {
    pub fn open(path: &Path) -> Result<(Self, Option<State>), StartError> {
        let failed = |cause| StartError::File { path: path.into(), cause };
        let lock = File::create(path.with_added_extension("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StartError::InUse(path.into())),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        let state = match fs::read(path) {
            Ok(bytes) => Some(decode(&bytes).map_err(|cause| StartError::Unreadable { path: path.into(), cause })?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
        };
        Ok((Self { path: path.into(), _lock: lock }, state))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file in one step, and returns once that is on disk.
    pub fn write(&self, state: &State) -> io::Result<()> {
        let draft = self.path.with_added_extension("tmp");
        let mut file = File::create(&draft)?;
        file.write_all(&encode(state))?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        File::open(self.path.with_file_name("."))?.sync_all()
    }
}

fn encode(state: &State) -> Vec<u8> {
    let mut bytes = [HEADER, &state.encode_to_vec()].concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

fn decode(bytes: &[u8]) -> Result<State, &'static str> {
    if !bytes.starts_with(MAGIC) {
        return Err("it is not Slotwise's. A Redis nodes.conf cannot be used: move it away and form the cluster anew");
    }
    if !bytes.starts_with(HEADER) {
        return Err("it is in a format that this version does not know");
    }
    let checked = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum));
    let state = checked.and_then(|(body, _)| State::decode(body.strip_prefix(HEADER)?).ok());
    state.ok_or("it is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_state_and_admits_one_node() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("nodes.conf");
        let (file, state) = StateFile::open(&path).unwrap();
        assert_eq!(state, None);
        let state = State { logging_boot: Some("boot".into()), ..State::default() };
        file.write(&state).unwrap();
        assert!(matches!(StateFile::open(&path), Err(StartError::InUse(_))));
        drop(file);
        assert_eq!(StateFile::open(&path).unwrap().1, Some(state));
    }

    #[test]
    fn refuses_every_cut_and_every_changed_byte() {
        let bytes = encode(&State::default());
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err());
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(decode(&changed).is_err());
        }
    }
}

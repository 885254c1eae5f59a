//! The file in which a node keeps its id, its directory and its votes.
//!
//! After a header that names the format's version, it has two halves that each hold the state. A save overwrites one,
//! flushes it, and then overwrites the other. So a vote costs one flush and no change of the folder, a power cut spoils
//! at most one half, and either half makes up for later damage to the other.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::StartError;
use crate::wire::State;

const MAGIC: &[u8] = b"slotwise cluster state ";
const HEADER: &[u8] = b"slotwise cluster state 1\n";
/// The header and each half fill whole blocks, so that writing one never touches another.
const BLOCK: usize = 4096;

pub struct StateFile {
    path: PathBuf,
    saves: Mutex<Saves>,
    /// Two nodes with one id could each vote, so the lock is held for as long as the node runs.
    _lock: File,
}

#[derive(Default)]
struct Saves {
    /// Of the last save. The next goes first to half `number % 2`, which the last did not flush.
    number: u64,
    /// The file that this run has made, and the length of each half.
    open: Option<(File, usize)>,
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
        Ok((Self { path: path.into(), saves: Mutex::default(), _lock: lock }, state))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns once the state is on disk.
    pub fn write(&self, state: &State) -> io::Result<()> {
        let saves = &mut *self.saves.lock().expect("no save panics");
        let first = saves.number as usize % 2;
        saves.number += 1;
        let half = encode_half(saves.number, state);
        // After a failure nothing is known of the old file, so the next save makes a new one.
        let is_usable =
            |(file, room): &(File, usize)| half.len() <= *room && file.metadata().is_ok_and(|it| it.nlink() > 0);
        saves.open = Some(match saves.open.take().filter(is_usable) {
            Some((file, room)) => {
                file.write_all_at(&half, (BLOCK + first * room) as u64)?;
                file.sync_data()?;
                file.write_all_at(&half, (BLOCK + (1 - first) * room) as u64)?;
                (file, room)
            }
            None => self.replace(&half)?,
        });
        Ok(())
    }

    fn replace(&self, half: &[u8]) -> io::Result<(File, usize)> {
        let (draft, bytes) = (self.path.with_added_extension("tmp"), lay_out(half));
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        File::open(self.path.with_file_name("."))?.sync_all()?;
        Ok((file, (bytes.len() - BLOCK) / 2))
    }
}

/// A checksum of the rest, the save's number, and the state after its length.
fn encode_half(number: u64, state: &State) -> Vec<u8> {
    let body = [&number.to_le_bytes()[..], &state.encode_length_delimited_to_vec()].concat();
    [&xxh3_64(&body).to_le_bytes()[..], &body].concat()
}

fn decode_half(half: &[u8]) -> Option<(u64, State)> {
    let (sum, body) = half.split_first_chunk()?;
    let (number, mut rest) = body.split_first_chunk()?;
    let state = State::decode_length_delimited(&mut rest).ok()?;
    (xxh3_64(&body[..body.len() - rest.len()]) == u64::from_le_bytes(*sum))
        .then_some((u64::from_le_bytes(*number), state))
}

/// A whole file, with room to grow.
fn lay_out(half: &[u8]) -> Vec<u8> {
    let (mut bytes, room) = (HEADER.to_vec(), (2 * half.len()).next_multiple_of(BLOCK));
    bytes.resize(BLOCK + 2 * room, 0);
    bytes[BLOCK..].chunks_mut(room).for_each(|place| place[..half.len()].copy_from_slice(half));
    bytes
}

fn decode(bytes: &[u8]) -> Result<State, &'static str> {
    if !bytes.starts_with(MAGIC) {
        return Err("it is not Slotwise's. A Redis nodes.conf cannot be used: move it away and form the cluster anew");
    }
    if !bytes.starts_with(HEADER) {
        return Err("it is in a format that this version does not know");
    }
    let halves = bytes.get(BLOCK..).filter(|halves| halves.len().is_multiple_of(2 * BLOCK)).unwrap_or_default();
    let (first, second) = halves.split_at(halves.len() / 2);
    let latest = [first, second].into_iter().filter_map(decode_half).max_by_key(|&(number, _)| number);
    latest.map(|(_, state)| state).ok_or("it is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(boot_len: usize) -> State {
        State { logging_boot: Some("b".repeat(boot_len)), ..State::default() }
    }

    #[test]
    fn keeps_the_latest_state_at_any_size_and_admits_one_node() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("nodes.conf");
        let (file, saved) = StateFile::open(&path).unwrap();
        assert_eq!(saved, None);
        for len in [10, 20, 5, 9000, 30, 50_000] {
            file.write(&state(len)).unwrap();
            assert_eq!(decode(&fs::read(&path).unwrap()), Ok(state(len)));
        }
        fs::remove_file(&path).unwrap();
        file.write(&state(1)).unwrap();
        assert!(matches!(StateFile::open(&path), Err(StartError::InUse(_))));
        drop(file);
        assert_eq!(StateFile::open(&path).unwrap().1, Some(state(1)));
    }

    #[test]
    fn takes_the_later_half_that_is_whole() {
        let (old, new) = (encode_half(1, &state(3)), encode_half(2, &state(4)));
        for start in [BLOCK, 2 * BLOCK] {
            let mut bytes = lay_out(&old);
            bytes[start..][..new.len()].copy_from_slice(&new);
            assert_eq!(decode(&bytes), Ok(state(4)));
            for at in 0..new.len() {
                let mut torn = bytes.clone();
                torn[start + at] ^= 1;
                assert_eq!(decode(&torn), Ok(state(3)));
                torn[3 * BLOCK - start] ^= 1;
                assert!(decode(&torn).is_err());
            }
        }
    }

    #[test]
    fn refuses_every_cut() {
        let bytes = lay_out(&encode_half(1, &state(3)));
        assert!((0..bytes.len()).all(|at| decode(&bytes[..at]).is_err()));
    }
}

//! Reads the log's files back, and tells a tail that a crash tore from damage.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use slotwise_engine::replication::Dataset;
use slotwise_engine::{Engine, Replay};
use slotwise_formats::log::{self, Position, Record};

use super::image::{Image, Loader};

const READ_BYTES: usize = 256 * 1024;

/// The end of a file that holds part of a write that was never acknowledged.
pub struct TornTail {
    pub path: PathBuf,
    /// The length of what is whole.
    pub keep: u64,
}

pub fn load_rdb(loader: Loader, file: &File) -> anyhow::Result<Image> {
    // A key takes at least three bytes.
    let most_keys = file.metadata()?.len() as usize / 3;
    Ok(loader.load(BufReader::with_capacity(READ_BYTES, file), most_keys)?)
}

/// Runs the files in order. The first may start with an RDB. No file is changed.
pub fn replay(engine: Engine, paths: &[PathBuf]) -> anyhow::Result<(Dataset, Option<TornTail>)> {
    let in_file = |path: &Path| format!("cannot load {path:?}");
    let mut files = Vec::new();
    for path in paths {
        files.push((path, File::open(path).with_context(|| in_file(path))?));
    }
    let (base, mut start) = read_base(Loader::new(&engine), &files[0].1).with_context(|| in_file(&paths[0]))?;
    let mut reader = Reader { position: base.position.clone(), replay: Replay::new(engine, base) };
    let mut torn: Option<TornTail> = None;
    for (path, file) in files {
        let len = file.metadata()?.len();
        match &torn {
            // The next file is listed before the node turns to it, so empty ones may follow the last write.
            Some(_) if len == 0 => {}
            Some(TornTail { path, keep }) => {
                bail!("{}: it ends in the middle of a record at offset {keep}, and later files go on", in_file(path))
            }
            None if len > start => {
                let keep = reader.read_commands(&file, start).with_context(|| in_file(path))?;
                torn = (keep < len).then(|| TornTail { path: path.clone(), keep });
            }
            None => {}
        }
        start = 0;
    }
    Ok((reader.replay.finish(reader.position), torn))
}

/// The RDB at the start of a file, if there is one, and its length.
fn read_base(loader: Loader, mut file: &File) -> anyhow::Result<(Dataset, u64)> {
    let starts_with_commands = BufReader::new(file).fill_buf()?.first().is_none_or(|first| b"*#".contains(first));
    file.rewind()?;
    if starts_with_commands {
        Ok((loader.into_empty(), 0))
    } else {
        load_rdb(loader, file).map(|it| (it.dataset, it.len))
    }
}

struct Reader {
    replay: Replay,
    /// Unknown after commands that Redis appended.
    position: Option<Position>,
}

impl Reader {
    /// Runs a file from `start`, and returns the offset up to which it is whole.
    fn read_commands(&mut self, mut file: &File, start: u64) -> anyhow::Result<u64> {
        self.replay.begin_file();
        file.seek(SeekFrom::Start(start))?;
        let mut input = file.take(len_without_zeros(file)?.saturating_sub(start));
        let (mut buffer, mut offset) = (Vec::new(), start);
        while (&mut input).take(READ_BYTES as u64).read_to_end(&mut buffer)? > 0 {
            let mut used = 0;
            while let step @ 1.. = self.step(&buffer[used..], offset + used as u64)? {
                used += step;
            }
            buffer.drain(..used);
            offset += used as u64;
        }
        Ok(offset.saturating_sub(self.replay.open_transaction_len() as u64))
    }

    /// Runs what is whole at the front of `input`, and returns its length.
    fn step(&mut self, input: &[u8], offset: u64) -> anyhow::Result<usize> {
        match input.first() {
            None => Ok(0),
            Some(b'*') => {
                let len = self.run(input, offset)?;
                if len > 0 {
                    self.position = None;
                    self.replay.remember(None);
                }
                Ok(len)
            }
            Some(b'#') => match log::read_record(input).map_err(|damage| anyhow!("{damage} at offset {offset}"))? {
                Some((record, len)) => self.apply(record, offset, offset + len as u64).map(|()| len),
                None => Ok(0),
            },
            Some(_) => bail!("found neither a command nor an annotation at offset {offset}"),
        }
    }

    fn apply(&mut self, record: Record<'_>, start: u64, end: u64) -> anyhow::Result<()> {
        let missing = || anyhow!("writes are missing before offset {start}");
        match record {
            Record::Timestamp => {}
            Record::History { history, offset } => {
                match &self.position {
                    Some(known) if known.offset == offset => {}
                    Some(known) if known.history.id == history.id => return Err(missing()),
                    _ => self.replay.remember(None),
                }
                self.position = Some(Position { history, offset, db: 0 });
            }
            Record::Batch { commands, offset } => {
                let is_whole = self.run(commands, end - commands.len() as u64)? == commands.len();
                ensure!(is_whole && self.replay.open_transaction_len() == 0, "a batch is not whole at offset {start}");
                // The SELECT that opens a file is not part of the journal, and leaves the offset as it is.
                if let Some(known) = self.position.as_mut().filter(|known| known.offset != offset) {
                    known.offset = known
                        .offset
                        .checked_add(commands.len() as u64)
                        .filter(|&it| it == offset)
                        .ok_or_else(missing)?;
                    self.replay.remember(Some(commands));
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, commands: &[u8], offset: u64) -> anyhow::Result<usize> {
        self.replay.run(commands).map_err(|error| anyhow!("{} at offset {}", error.cause, offset + error.at as u64))
    }
}

/// After a power cut, a file can end in zeros where its last writes should be. Every record ends in a line break.
fn len_without_zeros(file: &File) -> std::io::Result<u64> {
    let (mut end, mut block) = (file.metadata()?.len(), [0; 4096]);
    while end > 0 {
        let block = &mut block[..end.min(4096) as usize];
        end -= block.len() as u64;
        file.read_exact_at(block, end)?;
        if let Some(last) = block.iter().rposition(|&byte| byte != 0) {
            return Ok(end + last as u64 + 1);
        }
    }
    Ok(0)
}

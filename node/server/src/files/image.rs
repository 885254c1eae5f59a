//! A whole dataset as an RDB: writing one from a snapshot's chunks, and loading one into databases.

use std::io::{self, BufRead, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use slotwise_engine::replication::{Backlog, Dataset};
use slotwise_engine::{Engine, Functions, ScriptError};
use slotwise_formats::log::{History, Position};
use slotwise_formats::rdb::{self, Cause, ChecksumWriter, Item, Loaded};
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::{SLOT_COUNT, Slot};
use slotwise_store::{Access, Db, Key, Kind, Limits, OwnedValue, SnapshotChunk, UnixMillis};

use super::hints::{Hint, Hints};

/// The moment of a snapshot.
pub struct Heading {
    version: u16,
    unix_seconds: i64,
    position: Option<Position>,
    /// Per database: how many keys, and how many of them have a deadline.
    sizes: Vec<(usize, usize)>,
    libraries: Vec<Arc<[u8]>>,
}

impl Heading {
    pub fn of(engine: &Engine) -> Self {
        let sizes = engine.keyspace.dbs().iter().map(|db| (db.len(), db.deadline_count())).collect();
        Self {
            version: rdb::version_for(engine.keyspace.dbs()),
            unix_seconds: engine.now() / 1000,
            position: engine.position(),
            sizes,
            libraries: engine.scripts.functions.sources(),
        }
    }
}

/// Writes an RDB in large pieces, and returns `out`.
pub fn write<W: Write>(
    out: W,
    mut heading: Heading,
    chunks: impl Iterator<Item = io::Result<(usize, SnapshotChunk)>>,
) -> io::Result<W> {
    let mut out = BufWriter::with_capacity(256 * 1024, ChecksumWriter::new(out));
    rdb::write_header(&mut out, heading.version)?;
    rdb::write_aux(&mut out, "redis-ver", slotwise_engine::REDIS_VERSION)?;
    rdb::write_aux(&mut out, "slotwise-ver", slotwise_engine::VERSION)?;
    rdb::write_aux(&mut out, "ctime", heading.unix_seconds.to_string())?;
    if let Some(Position { history, offset, db }) = &heading.position {
        rdb::write_aux(&mut out, "repl-stream-db", db.to_string())?;
        rdb::write_aux(&mut out, "repl-id", &history.id)?;
        rdb::write_aux(&mut out, "repl-offset", offset.to_string())?;
    }
    heading.libraries.iter().try_for_each(|source| rdb::write_library(&mut out, source))?;
    let mut selected = None;
    for next in chunks {
        let (db, chunk) = next?;
        if selected.replace(db) != Some(db) {
            rdb::write_select_db(&mut out, db)?;
            if let (keys @ 1.., deadlines) = std::mem::take(&mut heading.sizes[db]) {
                rdb::write_resize_hint(&mut out, keys, deadlines)?;
            }
        }
        chunk.entries().try_for_each(|entry| rdb::write_key(&mut out, entry.key, entry.deadline, entry.value))?;
    }
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

/// Empty databases, and what it takes to fill them on another thread.
pub struct Loader {
    dbs: Vec<Db>,
    limits: Limits,
    access: Access,
}

/// A loaded RDB.
pub struct Image {
    pub dataset: Dataset,
    /// When it was taken, if it says.
    pub unix_seconds: Option<i64>,
    /// Its length in bytes.
    pub len: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Rdb(#[from] rdb::Error),
    #[error("found database {db} at offset {offset}, and the setting `databases` allows only {count}")]
    TooFewDatabases { db: usize, count: usize, offset: u64 },
    #[error("found key \"{key}\" twice, before offset {offset}")]
    Duplicate { key: String, offset: u64 },
    #[error("found a function library that does not load ({0})")]
    Library(#[from] ScriptError),
}

impl LoadError {
    /// Whether the data itself is at fault, so that reading it again would not help.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::Rdb(rdb::Error { cause: Cause::Io(_) | Cause::Truncated | Cause::Checksum, .. }))
    }
}

impl Loader {
    pub fn new(engine: &Engine) -> Self {
        Self {
            dbs: engine.keyspace.blank_dbs(),
            limits: engine.keyspace.limits,
            access: engine.keyspace.fresh_access(),
        }
    }

    pub fn into_empty(self) -> Dataset {
        Dataset { dbs: self.dbs, libraries: Vec::new(), position: None, backlog: Backlog::default() }
    }

    /// Reads exactly one RDB. Its size hints are believed up to `trusted_keys` in all, and further as keys arrive.
    pub fn load(mut self, input: impl BufRead, trusted_keys: usize) -> Result<Image, LoadError> {
        let (mut reader, mut batch, mut db) = (rdb::Reader::new(input, self.limits)?, Batch::default(), 0);
        let (mut id, mut offset, mut stream_db, mut unix_seconds) = (None, None, None, None);
        let mut libraries = Vec::new();
        let mut hints = Hints::new(trusted_keys);
        loop {
            let at = reader.offset();
            let item = reader.next_item()?;
            if batch.keys.len() == Batch::LEN || !matches!(item, Some(Item::Key(_))) {
                if let Some(Hint { db, slot, keys }) = hints.next_step(batch.keys.len()) {
                    self.dbs[db].reserve(slot, keys);
                }
                self.store(&mut batch, db).map_err(|key| LoadError::Duplicate { key, offset: at })?;
            }
            match item {
                None => break,
                Some(Item::Key(record)) => batch.push(record),
                Some(Item::Library(source)) => libraries.push(source.into()),
                Some(Item::SelectDb(number)) if number < self.dbs.len() => db = number,
                Some(Item::SelectDb(db)) => {
                    return Err(LoadError::TooFewDatabases { db, count: self.dbs.len(), offset: at });
                }
                Some(Item::ResizeHint { keys, .. }) if !self.dbs[db].is_sharded() => {
                    hints.hear(Hint { db, slot: 0, keys })
                }
                Some(Item::SlotHint { slot: slot @ ..SLOT_COUNT, keys }) if self.dbs[db].is_sharded() => {
                    hints.hear(Hint { db, slot: slot as Slot, keys });
                }
                Some(Item::Aux { name: b"repl-id", value }) => id = History::parse_id(value),
                Some(Item::Aux { name: b"repl-offset", value }) => {
                    offset = parse_i64(value).and_then(|it| it.try_into().ok())
                }
                Some(Item::Aux { name: b"repl-stream-db", value }) => {
                    stream_db = parse_i64(value).and_then(|it| it.try_into().ok())
                }
                Some(Item::Aux { name: b"ctime", value }) => unix_seconds = parse_i64(value),
                Some(Item::EmptyKey(key)) => {
                    tracing::warn!("skipped \"{}\", which is an empty collection", key.escape_ascii())
                }
                Some(Item::Aux { .. } | Item::ResizeHint { .. } | Item::SlotHint { .. }) => {}
            }
        }
        Functions::from_sources(&libraries)?;
        let position = id.zip(offset).map(|(id, offset)| Position {
            history: History { id, parent: None },
            offset,
            db: stream_db.unwrap_or(0),
        });
        Ok(Image { dataset: Dataset { position, libraries, ..self.into_empty() }, unix_seconds, len: reader.offset() })
    }

    /// Stores a batch with its cache misses overlapped. The error is a key that was there already.
    fn store(&mut self, batch: &mut Batch, db: usize) -> Result<(), String> {
        let db = &mut self.dbs[db];
        let keys: Vec<_> = batch.keys.iter().map(|pending| Key::new(&batch.bytes[pending.key.clone()])).collect();
        keys.iter().for_each(|&key| db.prefetch_segment(key));
        keys.iter().for_each(|&key| db.prefetch_bucket(key));
        for (key, pending) in keys.into_iter().zip(batch.keys.drain(..)) {
            if db.find(key).is_some() {
                return Err(key.bytes.escape_ascii().to_string());
            }
            let mut entry = db.edit(key, None, &self.limits, |_| self.access);
            match pending.value {
                PendingValue::String(string) => entry.put_bytes(Kind::String, &batch.bytes[string], pending.deadline),
                PendingValue::Owned(value) => entry.put(value, pending.deadline),
            }
        }
        batch.bytes.clear();
        Ok(())
    }
}

/// Keys that have been read and not yet stored.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    keys: Vec<Pending>,
}

struct Pending {
    key: Range<usize>,
    deadline: Option<UnixMillis>,
    value: PendingValue,
}

enum PendingValue {
    /// In the batch's bytes.
    String(Range<usize>),
    Owned(OwnedValue),
}

impl Batch {
    const LEN: usize = 32;

    #[inline]
    fn push(&mut self, record: rdb::Record<'_>) {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let key = keep(record.key);
        let value = match record.value {
            Loaded::String(string) => PendingValue::String(keep(string)),
            Loaded::Owned(value) => PendingValue::Owned(value),
        };
        self.keys.push(Pending { key, deadline: record.deadline, value });
    }
}

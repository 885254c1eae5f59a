//! A point-in-time image of every database, handed out in chunks while commands go on.

use slotwise_proto::commands::{Id, KeyFlags, StreamCommand};
use slotwise_proto::slot::{SlotSet, database_slot};
use slotwise_store::{Discarded, Key, SnapshotChunk};

use super::Keyspace;
use crate::args::Args;

/// The databases that the running snapshot has yet to finish.
#[derive(Default)]
pub(super) struct Snapshot {
    sources: Vec<Source>,
    /// Until the server has written out the last chunk, which may hold heavy objects.
    pub is_running: bool,
}

struct Source {
    /// The database's number when the snapshot began.
    number: usize,
    place: Place,
}

enum Place {
    Live(usize),
    /// Flushed since, and kept for the snapshot alone.
    Flushed(Box<Discarded>),
}

impl Snapshot {
    /// Keeps a flushed database if the snapshot still needs it, and otherwise returns it.
    pub fn keep(&mut self, number: usize, db: Box<Discarded>) -> Option<Box<Discarded>> {
        let Some(source) =
            self.sources.iter_mut().find(|source| matches!(source.place, Place::Live(at) if at == number))
        else {
            return Some(db);
        };
        source.place = Place::Flushed(db);
        None
    }

    pub fn follow_swap(&mut self, first: usize, second: usize) {
        for source in &mut self.sources {
            match &mut source.place {
                Place::Live(at) if *at == first => *at = second,
                Place::Live(at) if *at == second => *at = first,
                _ => {}
            }
        }
    }
}

impl Keyspace {
    /// Starts a snapshot of this moment, of some slots or of everything. The one before must have ended.
    pub fn begin_snapshot(&mut self, slots: Option<&SlotSet>) {
        assert!(!self.snapshot.is_running, "one snapshot at a time");
        self.snapshot.is_running = true;
        self.journal.forget_selection();
        for (number, db) in self.dbs.iter_mut().enumerate().rev().filter(|(_, db)| !db.is_empty()) {
            if number == 0 || slots.is_none_or(|slots| slots.contains(database_slot(number))) {
                db.begin_snapshot(slots.filter(|_| db.is_sharded()));
                self.snapshot.sources.push(Source { number, place: Place::Live(number) });
            }
        }
    }

    /// About `bytes` more of the snapshot, by database number. `false` comes with the last of it.
    pub fn continue_snapshot(&mut self, bytes: usize, mut emit: impl FnMut(usize, SnapshotChunk)) -> bool {
        let last = self.snapshot.sources.len().saturating_sub(1);
        for (at, source) in self.snapshot.sources.iter_mut().enumerate() {
            let db = match &mut source.place {
                Place::Live(number) => &mut self.dbs[*number],
                Place::Flushed(flushed) => &mut flushed.db,
            };
            // One database is walked at a time; the others only hand over what writes have made them copy.
            let chunk = db.continue_snapshot(if at == last { bytes } else { 0 });
            if !chunk.is_empty() {
                emit(source.number, chunk);
            }
            if !db.is_in_snapshot() {
                if let Some(Source { place: Place::Flushed(db), .. }) = self.snapshot.sources.pop() {
                    self.garbage.add_db(db);
                }
                break;
            }
        }
        !self.snapshot.sources.is_empty()
    }

    /// Notes that every chunk has been dropped.
    pub fn end_snapshot(&mut self) {
        self.snapshot.is_running = false;
    }

    pub(super) fn is_held_by_snapshot(&mut self, db: usize, key: Key<'_>) -> bool {
        self.snapshot.is_running && self.dbs[db].is_held_by_snapshot(key)
    }

    /// Whether the command would change a heavy value that the snapshot is writing out. Running it now would still
    /// be right, but would copy the value while every client waits.
    #[inline(always)]
    pub(crate) fn must_wait_for_snapshot(&mut self, db: usize, args: Args<'_>) -> bool {
        self.snapshot.is_running
            && args.spec.keys_and_flags(*args).any(|(position, flags)| {
                (flags.contains(KeyFlags::RW) || args.spec.id == Id::Stream(StreamCommand::XReadGroup))
                    && self.dbs[db].is_held_by_snapshot(args.key(position))
            })
    }
}

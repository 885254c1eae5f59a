//! The source of a move: it picks the moving slots' records out of the journal, and pauses those slots at the end.

use std::collections::VecDeque;

use slotwise_formats::dump;
use slotwise_gossip::MoveId;
use slotwise_proto::commands::{self, ConnectionCommand, Flags, Id, ServerCommand};
use slotwise_proto::number::parse_i64;
use slotwise_proto::resp::{self, Batch, Parser, RequestLimits, encode_request};
use slotwise_proto::slot::{SlotSet, key_slot};
use slotwise_store::UnixMillis;

use super::history::Progress;
use crate::engine::Engine;

/// The target confirms commands in parcels of about this size.
pub const PARCEL_BYTES: usize = 128 * 1024;

pub struct Outgoing {
    pub id: MoveId,
    pub slots: SlotSet,
    pub failure: Option<String>,
    /// The target has everything, so only the vote can end the pause.
    pub is_sent: bool,
    pub keys_sent: u64,
    pub bytes_sent: u64,
    /// How many keys the snapshot has.
    pub key_count: u64,
    pub(crate) paused_at: Option<UnixMillis>,
    /// Set from the snapshot's moment until the pause.
    filter: Option<Filter>,
    /// Whole commands that follow the snapshot.
    parcels: VecDeque<Vec<u8>>,
    /// The size of all but the last of them, which may still grow.
    full_parcel_bytes: usize,
    /// The database that the last of them is for.
    parcel_db: Option<usize>,
}

struct Filter {
    /// The database that the journal has selected.
    db: usize,
    batch: Batch,
}

impl Outgoing {
    pub fn next_parcel(&mut self) -> Option<Vec<u8>> {
        let parcel = self.parcels.pop_front()?;
        self.full_parcel_bytes -= if self.parcels.is_empty() { 0 } else { parcel.len() };
        Some(parcel)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.full_parcel_bytes + self.parcels.back().map_or(0, Vec::len)
    }

    pub(crate) fn progress(&self, now: UnixMillis) -> Progress {
        let pause = self.paused_at.map_or(0, |since| now - since);
        Progress { keys_total: self.key_count, keys_moved: self.keys_sent, bytes_moved: self.bytes_sent, pause }
    }

    /// Takes the next part of the journal.
    pub(crate) fn overhear(&mut self, journal: &[u8]) {
        let Some(mut filter) = self.filter.take() else { return };
        _ = Parser::default().parse(journal, RequestLimits::TRUSTED, usize::MAX, &mut filter.batch);
        for words in (0..filter.batch.len()).map(|index| filter.batch.args(journal, index)) {
            if self.concerns(&mut filter.db, words) {
                if self.parcel_db.replace(filter.db) != Some(filter.db) {
                    encode_request(self.parcel(), ["SELECT", itoa::Buffer::new().format(filter.db)]);
                }
                self.parcel().extend_from_slice(words.wire());
            }
        }
        self.filter = Some(filter);
    }

    /// MULTI and EXEC are left out: nobody sees the target's keys before the end.
    fn concerns(&mut self, db: &mut usize, words: resp::Args<'_>) -> bool {
        let Some(spec) = commands::resolve(words).filter(|spec| !spec.flags.contains(Flags::PUBSUB)) else {
            return false;
        };
        match spec.id {
            Id::Connection(ConnectionCommand::Select) => *db = parse_i64(words.at(1)).unwrap_or(0) as usize,
            Id::Server(ServerCommand::FlushDb) => return *db != 0 && self.slots.holds(*db, 0),
            _ => {}
        }
        let mut keys = spec.keys(words).map(|position| self.slots.holds(*db, key_slot(words.at(position))));
        let Some(is_moving) = keys.next() else { return false };
        if keys.any(|other| other != is_moving) {
            self.failure.get_or_insert_with(|| format!("{} used keys that move with keys that stay", spec.name));
        }
        is_moving
    }

    fn parcel(&mut self) -> &mut Vec<u8> {
        if self.parcels.back().is_none_or(|parcel| parcel.len() >= PARCEL_BYTES) {
            self.full_parcel_bytes = self.waiting_bytes();
            self.parcels.push_back(Vec::new());
        }
        self.parcels.back_mut().expect("one was just added")
    }
}

impl Engine {
    pub fn begin_sending(&mut self, id: MoveId, slots: SlotSet) {
        self.keep_journal();
        self.moves.outgoing = Some(Outgoing {
            id,
            key_count: self.keyspace.count_keys(&slots) as u64,
            slots,
            failure: None,
            is_sent: false,
            keys_sent: 0,
            bytes_sent: 0,
            paused_at: None,
            filter: None,
            parcels: VecDeque::new(),
            full_parcel_bytes: 0,
            parcel_db: None,
        });
    }

    /// Starts the snapshot of the moving slots, and the journal that follows it. The journal must have been taken.
    pub fn begin_move_snapshot(&mut self) {
        let Some(outgoing) = &mut self.moves.outgoing else { unreachable!("a move that ends withdraws its snapshot") };
        outgoing.filter = Some(Filter { db: self.keyspace.journal.selected(), batch: Batch::default() });
        outgoing.key_count = self.keyspace.count_keys(&outgoing.slots) as u64;
        self.keyspace.begin_snapshot(Some(&outgoing.slots));
        // A client that loaded a script everywhere counts on it wherever its keys go.
        for source in self.scripts.cache.pinned_sources() {
            encode_request(outgoing.parcel(), [&b"SCRIPT"[..], b"LOAD", source]);
        }
    }

    /// Makes commands on the moving slots wait, and adds the last parcel. The journal must have been taken.
    pub fn pause_for_move(&mut self) {
        let (now, libraries) = (self.now(), self.scripts.functions.sources());
        let Some(outgoing) = &mut self.moves.outgoing else { return };
        outgoing.paused_at = Some(now);
        if outgoing.filter.take().is_some() && !libraries.is_empty() {
            let payload = dump::encode_libraries(&libraries);
            encode_request(outgoing.parcel(), [&b"FUNCTION"[..], b"RESTORE", &payload, b"REPLACE"]);
        }
        self.review_open_slots();
    }

    /// Pauses slots whose keys have gone by MIGRATE, which sees only database 0.
    pub fn pause_for_handover(&mut self, id: MoveId, slots: SlotSet) {
        let whole = slots.iter().find_map(|slot| Some((slot, self.keyspace.database_in(slot)?)));
        self.begin_sending(id, slots);
        self.pause_for_move();
        if let Some(outgoing) = &mut self.moves.outgoing {
            outgoing.failure = whole.map(|(slot, db)| format!("slot {slot} holds database {db}"));
            outgoing.is_sent = whole.is_none();
        }
    }

    /// Gives up a move that the target has not confirmed, so that its slots are served again at once.
    pub fn stop_sending(&mut self) {
        if let Some(outgoing) = self.moves.outgoing.as_mut().filter(|outgoing| !outgoing.is_sent) {
            (outgoing.filter, outgoing.paused_at, outgoing.parcels, outgoing.full_parcel_bytes) = Default::default();
            self.review_open_slots();
        }
    }
}

//! The journal: every change, as commands that have the same effect whenever and wherever they are replayed.

use slotwise_proto::resp::encode_request;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum JournalMode {
    /// There has been neither a log nor a replica.
    #[default]
    Off,
    /// A primary records the effects of its commands.
    Record,
    /// A replica passes on its primary's bytes unchanged, so that offsets mean the same on both.
    Relay,
}

/// The part of the journal that the server has yet to take, in the RESP form of Redis's log and replication stream.
/// An offset counts the bytes of the journal since its history began.
#[derive(Default)]
pub struct Journal {
    pub(crate) mode: JournalMode,
    pending: Vec<u8>,
    /// The offset at which `pending` starts.
    taken: u64,
    /// The database that a reader has selected by now.
    selected: usize,
    /// Whether even a reader that starts here knows that.
    is_selection_known: bool,
    /// Where the running command's records start, and how many there are.
    step: (usize, usize),
    /// A relayed transaction whose EXEC has not come.
    open_transaction: Vec<u8>,
}

impl Journal {
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// The offset at which the journal ends.
    #[inline]
    pub fn head(&self) -> u64 {
        self.taken + self.pending.len() as u64
    }

    #[inline]
    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    pub(crate) fn mark_taken(&mut self) {
        self.taken = self.head();
        self.pending.clear();
    }

    /// Gives back the room that a burst of writes took.
    pub(crate) fn shrink(&mut self) {
        const KEPT: usize = 256 * 1024;
        self.pending.shrink_to(KEPT);
        self.open_transaction.shrink_to(KEPT);
    }

    pub(crate) fn capacity(&self) -> usize {
        self.pending.capacity()
    }

    pub(crate) fn selected(&self) -> usize {
        self.selected
    }

    /// Makes the next record name its database, for a reader that starts there.
    pub(crate) fn forget_selection(&mut self) {
        self.is_selection_known = false;
    }

    pub(crate) fn move_to(&mut self, offset: u64, selected: usize) {
        *self = Self { mode: self.mode, taken: offset, selected, ..Self::default() };
    }

    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        self.mode == JournalMode::Record
    }

    #[inline]
    pub(crate) fn record(&mut self, db: usize, words: &[&[u8]]) {
        if self.is_recording() {
            encode_request(self.next_record(db), words);
        }
    }

    #[inline(always)]
    pub(crate) fn record_wire(&mut self, db: usize, request: &[u8]) {
        if self.is_recording() {
            self.next_record(db).extend_from_slice(request);
        }
    }

    /// Adds a message to the replicas, which changes no data.
    pub(crate) fn signal(&mut self, words: &[&str]) {
        const LONGEST: usize = 64;
        let mut message = Vec::with_capacity(LONGEST);
        encode_request(&mut message, words);
        if self.is_recording() && !self.pending.ends_with(&message) {
            self.pending.extend(message);
        }
    }

    /// Passes on a request of the primary's that has run, or has been queued `in_transaction`. A transaction is
    /// kept back until it is whole.
    #[inline]
    pub(crate) fn relay(&mut self, request: &[u8], in_transaction: bool, selected: usize) {
        if in_transaction {
            return self.open_transaction.extend_from_slice(request);
        }
        if self.mode == JournalMode::Relay {
            self.pending.append(&mut self.open_transaction);
            self.pending.extend_from_slice(request);
            self.selected = selected;
        }
        self.open_transaction.clear();
    }

    pub(crate) fn open_transaction_len(&self) -> usize {
        self.open_transaction.len()
    }

    pub(crate) fn abandon_transaction(&mut self) {
        self.open_transaction = Vec::new();
        self.forget_selection();
    }

    #[inline]
    pub(crate) fn begin_step(&mut self) {
        self.step = (self.pending.len(), 0);
    }

    /// Makes the records since [`Journal::begin_step`] one transaction, if there are several.
    #[inline]
    pub(crate) fn end_step(&mut self) {
        if let (start, 2..) = self.step {
            self.wrap(start);
        }
    }

    #[inline(never)]
    fn wrap(&mut self, start: usize) {
        let end = self.pending.len();
        self.pending.extend_from_slice(MULTI);
        self.pending.copy_within(start..end, start + MULTI.len());
        self.pending[start..][..MULTI.len()].copy_from_slice(MULTI);
        self.pending.extend_from_slice(EXEC);
    }

    #[inline]
    fn next_record(&mut self, db: usize) -> &mut Vec<u8> {
        if self.selected != db || !self.is_selection_known {
            (self.selected, self.is_selection_known) = (db, true);
            encode_request(&mut self.pending, ["SELECT", itoa::Buffer::new().format(db)]);
        }
        self.step.1 += 1;
        &mut self.pending
    }
}

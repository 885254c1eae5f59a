//! The journal: every change, as commands that have the same effect whenever and wherever they are replayed.

use slotwise_proto::resp::encode_request;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

/// The changes that the server has yet to take, in the RESP form that Redis's log and replication stream use.
#[derive(Default)]
pub struct Journal {
    /// Off while there is neither a log nor a replica.
    pub is_on: bool,
    pending: Vec<u8>,
    /// The database that a reader has selected by now.
    selected: Option<usize>,
    /// Where the running command's records start, and how many there are.
    step: (usize, usize),
}

impl Journal {
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    pub fn clear(&mut self) {
        const KEPT: usize = 4 << 20;
        self.pending.clear();
        self.pending.shrink_to(KEPT);
    }

    /// Makes the next record name its database, for a reader that starts there.
    pub fn forget_selection(&mut self) {
        self.selected = None;
    }

    #[inline]
    pub(crate) fn record(&mut self, db: usize, words: &[&[u8]]) {
        if self.is_on {
            encode_request(self.next_record(db), words);
        }
    }

    #[inline]
    pub(crate) fn record_wire(&mut self, db: usize, request: &[u8]) {
        if self.is_on {
            self.next_record(db).extend_from_slice(request);
        }
    }

    #[inline]
    pub(crate) fn begin_step(&mut self) {
        self.step = (self.pending.len(), 0);
    }

    /// Makes the records since [`Journal::begin_step`] one transaction, if there are several.
    #[inline]
    pub(crate) fn end_step(&mut self) {
        if let (start, 2..) = self.step {
            self.pending.splice(start..start, MULTI.iter().copied());
            self.pending.extend_from_slice(EXEC);
        }
    }

    #[inline]
    fn next_record(&mut self, db: usize) -> &mut Vec<u8> {
        if self.selected != Some(db) {
            self.selected = Some(db);
            encode_request(&mut self.pending, ["SELECT", itoa::Buffer::new().format(db)]);
        }
        self.step.1 += 1;
        &mut self.pending
    }
}

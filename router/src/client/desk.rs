//! The buffers of a client that is at work. An idle client has none.

use std::cell::{Cell, RefCell};

use slotwise_proto::resp::{Batch, Parser};

use super::Round;
use crate::buffers::{Intake, Outbox};

const MAX_SPARE: usize = 128;
/// The largest buffer of a spare desk. Under a stream of long values, it is soon needed again.
const LARGEST_SPARE: usize = 4 << 20;

#[derive(Default)]
pub struct Desk {
    pub input: Intake,
    pub parser: Parser,
    pub batch: Batch,
    pub round: Round,
    pub out: Outbox,
}

/// A worker's spare desks.
#[derive(Default)]
pub struct Desks {
    #[expect(clippy::vec_box, reason = "a desk is large, and changes hands for each request")]
    spare: RefCell<Vec<Box<Desk>>>,
    /// How many nobody has taken since the last sweep.
    unused: Cell<usize>,
    is_crowded: Cell<bool>,
}

impl Desks {
    #[inline]
    pub fn take(&self) -> Box<Desk> {
        let mut spare = self.spare.borrow_mut();
        let desk = spare.pop();
        self.unused.set(self.unused.get().min(spare.len()));
        desk.unwrap_or_default()
    }

    #[inline]
    pub fn give_back(&self, mut desk: Box<Desk>) {
        let mut spare = self.spare.borrow_mut();
        self.is_crowded.set(self.is_crowded.get() || !spare.is_empty());
        if spare.len() < MAX_SPARE {
            desk.input.trim(LARGEST_SPARE);
            desk.out.trim(LARGEST_SPARE);
            spare.push(desk);
        }
    }

    /// Whether several clients have lately been at work at once.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded.get()
    }

    /// Frees those that have not been needed since the last call.
    pub fn sweep(&self) {
        let mut spare = self.spare.borrow_mut();
        spare.drain(..self.unused.get());
        self.unused.set(spare.len());
        self.is_crowded.set(spare.len() > 1);
    }
}

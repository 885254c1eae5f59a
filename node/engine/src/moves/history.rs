//! The moves that this node has seen, for `CLUSTER MIGRATION STATUS`.

use std::collections::VecDeque;

use slotwise_gossip::{Move, MoveId};
use slotwise_store::UnixMillis;

const KEPT: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub keys_total: u64,
    pub keys_moved: u64,
    pub bytes_moved: u64,
    pub pause: UnixMillis,
}

pub struct Seen {
    pub facts: Move,
    pub began: UnixMillis,
    pub ended: Option<UnixMillis>,
    pub progress: Progress,
}

/// Newest first.
#[derive(Default)]
pub struct History(VecDeque<Seen>);

impl History {
    pub fn iter(&self) -> impl Iterator<Item = &Seen> {
        self.0.iter()
    }

    pub fn observe(&mut self, moves: &[Move], now: UnixMillis) {
        for facts in moves.iter().filter(|facts| !facts.is_by_key) {
            match self.0.iter_mut().find(|seen| seen.facts.id == facts.id) {
                Some(Seen { ended: Some(_), .. }) => {}
                Some(seen) => (seen.facts.outcome, seen.ended) = (facts.outcome.clone(), end(facts, now)),
                None => {
                    let progress = Progress::default();
                    self.0.push_front(Seen { facts: facts.clone(), began: now, ended: end(facts, now), progress });
                }
            }
        }
        let is_current = |seen: &Seen| moves.iter().any(|facts| facts.id == seen.facts.id);
        for seen in self.0.iter_mut().filter(|seen| seen.ended.is_none() && !is_current(seen)) {
            (seen.facts.outcome, seen.ended) = (Some(Err("its outcome did not reach this node".into())), Some(now));
        }
        while self.0.len() > KEPT
            && let Some(oldest) = self.0.iter().rposition(|seen| !is_current(seen))
        {
            self.0.remove(oldest);
        }
    }

    pub fn note_progress(&mut self, id: MoveId, progress: Progress) {
        self.0.iter_mut().filter(|seen| seen.facts.id == id).for_each(|seen| seen.progress = progress);
    }
}

fn end(facts: &Move, now: UnixMillis) -> Option<UnixMillis> {
    facts.outcome.as_ref().map(|_| now)
}

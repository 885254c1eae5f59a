//! Single-decree Paxos: a record's voters choose the record that follows it.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;

use crate::context::{Context, Millis};
use crate::wire::{
    Accept, Accepted, Ballot, Message, NodeId, Outbid, Prepare, Promise, Proposal, Record, ShardId, Vote,
};

const FIRST_RETRY: Millis = 150;
const LONGEST_RETRY: Millis = 600;

/// This node's promises and votes, for every shard that has asked for one. They are never forgotten.
#[derive(Default)]
pub struct Voter {
    votes: BTreeMap<ShardId, Vote>,
}

impl Voter {
    pub fn restore(votes: Vec<Vote>) -> Self {
        Self { votes: votes.into_iter().map(|vote| (vote.shard, vote)).collect() }
    }

    pub fn votes(&self) -> Vec<Vote> {
        self.votes.values().cloned().collect()
    }

    pub fn prepare(&mut self, cx: &mut Context, from: NodeId, &Prepare { ref base, ballot }: &Prepare) {
        if let Some(vote) = self.promise(cx, from, base, ballot) {
            cx.save_then_send(from, Message::Promise(Promise { ballot, accepted: vote.accepted.clone() }));
        }
    }

    pub fn accept(&mut self, cx: &mut Context, from: NodeId, Accept { base, proposal }: &Accept) {
        if follows(&proposal.record, base)
            && let Some(vote) = self.promise(cx, from, base, proposal.ballot)
        {
            vote.accepted = Some(proposal.clone());
            cx.save_then_send(from, Message::Accepted(Accepted { ballot: proposal.ballot }));
        }
    }

    /// Promises to heed no lower ballot, or tells the proposer why not.
    fn promise(&mut self, cx: &mut Context, from: NodeId, base: &Record, ballot: Ballot) -> Option<&mut Vote> {
        // The base is saved with the vote, because the vote that chose it is about to be overwritten.
        cx.directory.merge_record(base);
        let latest = cx.directory.record(base.shard)?;
        if latest != base {
            cx.send_record(vec![from], latest.clone());
            return None;
        }
        let fresh = Vote { shard: base.shard, base: base.stamp, promised: ballot, accepted: None };
        let vote = self.votes.entry(base.shard).or_insert_with(|| fresh.clone());
        if vote.base < base.stamp {
            *vote = fresh;
        } else if vote.base > base.stamp {
            return None;
        } else if vote.promised > ballot {
            cx.send(from, Message::Outbid(Outbid { ballot, promised: vote.promised }));
            return None;
        }
        vote.promised = ballot;
        Some(vote)
    }
}

fn follows(record: &Record, base: &Record) -> bool {
    record.shard == base.shard && record.stamp == base.stamp.next() && record.is_valid()
}

/// Tries until some record follows `base`. Its owner drops it on learning that record.
pub struct Proposer {
    base: Record,
    wish: Record,
    ballot: Ballot,
    highest_round: u64,
    phase: Phase,
    agreed: BTreeSet<NodeId>,
    patience: Millis,
    retry_at: Millis,
}

enum Phase {
    /// Holds the highest proposal that a voter has already accepted.
    Preparing(Option<Proposal>),
    Accepting(Record),
}

impl Proposer {
    pub fn start(cx: &mut Context, wish: Record) -> Self {
        let mut proposer = Self::new(cx, wish);
        proposer.retry_if_due(cx);
        proposer
    }

    /// Round 0 belongs to the record's leader, which uses it once: a restart ends its reign. Nothing can have been
    /// accepted below that round, so it needs no promises.
    pub fn start_as_leader(cx: &mut Context, wish: Record) -> Self {
        let mut proposer = Self::new(cx, wish.clone());
        (proposer.ballot.nonce, proposer.phase) = (cx.rng.random(), Phase::Accepting(wish));
        proposer.retry_at = cx.now + FIRST_RETRY;
        let mut voters = proposer.base.voters.clone();
        if proposer.wish.is_step_by_key(&proposer.base) {
            // Each voter flushes its disk, so no more are asked than it takes. The next try asks them all.
            voters.sort_by_key(|&voter| (voter != cx.me, cx.directory.is_offline(voter)));
            let enough = (1..voters.len()).find(|&count| proposer.base.is_quorum(|it| voters[..count].contains(&it)));
            voters.truncate(enough.unwrap_or(voters.len()));
        }
        proposer.ask(cx, voters);
        proposer
    }

    fn new(cx: &Context, wish: Record) -> Self {
        Self {
            base: cx.my_record().clone(),
            wish,
            ballot: Ballot::default(),
            highest_round: 0,
            phase: Phase::Preparing(None),
            agreed: BTreeSet::new(),
            patience: FIRST_RETRY,
            retry_at: 0,
        }
    }

    pub fn retry_if_due(&mut self, cx: &mut Context) {
        if cx.now < self.retry_at {
            return;
        }
        // A slow disk needs longer rounds, and rivals need unequal ones.
        self.retry_at = cx.now + self.patience + cx.rng.random_range(0..self.patience);
        self.patience = (2 * self.patience).min(LONGEST_RETRY);
        if self.highest_round >= self.ballot.round {
            self.ballot = Ballot { round: self.highest_round.saturating_add(1), nonce: cx.rng.random() };
            self.phase = Phase::Preparing(None);
            self.agreed.clear();
        }
        self.ask(cx, self.base.voters.clone());
    }

    /// Sends the current phase's request to the voters that have not answered it.
    fn ask(&self, cx: &mut Context, mut voters: Vec<NodeId>) {
        let (base, ballot) = (self.base.clone(), self.ballot);
        let message = match &self.phase {
            Phase::Preparing(_) => Message::Prepare(Prepare { base, ballot }),
            Phase::Accepting(record) => {
                Message::Accept(Accept { base, proposal: Proposal { ballot, record: record.clone() } })
            }
        };
        voters.retain(|voter| !self.agreed.contains(voter));
        cx.send_all(voters, message);
    }

    pub fn promised(&mut self, cx: &mut Context, from: NodeId, promise: &Promise) {
        let Phase::Preparing(highest) = &mut self.phase else { return };
        if promise.ballot != self.ballot {
            return;
        }
        if let Some(accepted) = &promise.accepted {
            if !follows(&accepted.record, &self.base) {
                return;
            }
            if highest.as_ref().is_none_or(|highest| accepted.ballot > highest.ballot) {
                *highest = Some(accepted.clone());
            }
        }
        self.agreed.insert(from);
        if self.base.is_quorum(|voter| self.agreed.contains(&voter)) {
            self.phase = Phase::Accepting(highest.take().map_or_else(|| self.wish.clone(), |earlier| earlier.record));
            self.agreed.clear();
            self.ask(cx, self.base.voters.clone());
        }
    }

    pub fn accepted(&mut self, cx: &mut Context, from: NodeId, accepted: &Accepted) {
        let Phase::Accepting(record) = &self.phase else { return };
        if accepted.ballot != self.ballot {
            return;
        }
        self.agreed.insert(from);
        if self.base.is_quorum(|voter| self.agreed.contains(&voter)) {
            cx.directory.merge_record(record);
            // The other side of a move waits for this record too.
            let peers = record.open_import().map(|import| import.source).into_iter();
            let unread = record.export.as_ref().filter(|export| !export.is_read(&cx.directory));
            let peers = peers.chain(unread.map(|export| export.target)).filter_map(|it| cx.directory.record(it));
            // The flood tells replicas of a resharding's many steps soon enough, and several at once.
            let mates = cx.mates().filter(|_| !record.is_step_by_key(&self.base));
            cx.send_record(mates.chain(peers.map(|peer| peer.primary)).collect(), record.clone());
        }
    }

    pub fn outbid(&mut self, outbid: &Outbid) {
        if outbid.ballot == self.ballot {
            self.highest_round = self.highest_round.max(outbid.promised.round);
        }
    }
}

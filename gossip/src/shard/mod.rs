//! This node's place in its own shard: it leads, or it is a member that follows and may stand.

mod follower;
mod leader;
mod mover;
mod voters;

use std::fmt;

use rand::RngExt;
use tracing::{info, warn};

use self::follower::Follower;
use self::leader::Leader;
use crate::context::{Context, Effect, Millis, SaveId};
use crate::detector::Detector;
use crate::duty::{Duty, Report, Role};
use crate::paxos::Proposer;
use crate::wire::{Message, NodeId, Pledge, Record, ShardId, Stamp};

/// How long a primary relies on a lease, from when it asked for it.
const LEASE: Millis = 240;
/// How long the replica honours it: longer, by a margin for clocks that run at different rates.
const LEASE_HONOURED: Millis = LEASE + LEASE / 10;
/// A wait shorter than this is the ordinary course of a vote, and is not announced.
const NOTABLE_WAIT: Millis = 1000;

/// Why a shard is not serving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// A vote finds no quorum among these voters.
    Quorum(Vec<NodeId>),
    /// This node may not stand; these in-sync nodes could, or hold a copy that must be compared.
    InSyncNode(Vec<NodeId>),
    /// This node has lost its log, and so has any other in-sync node.
    LostLog,
    /// This node may not stand until its log can be written.
    FailingLog,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, nodes) = match self {
            Self::Quorum(nodes) => ("a quorum of its voters", nodes),
            Self::InSyncNode(nodes) => ("a node that holds every acknowledged write and may be primary", nodes),
            Self::LostLog => {
                return f.write_str(
                    "its operator, because every in-sync node has lost its log. Send CLUSTER FAILOVER TAKEOVER to the \
                     replica with the most data or, to go on with what is left here, to this node",
                );
            }
            Self::FailingLog => {
                return f.write_str("a log that can be written. Make room on this node's disk, or mend it");
            }
        };
        let nodes: Vec<_> = nodes.iter().map(NodeId::to_string).collect();
        write!(
            f,
            "{what} ({}). Bring those nodes back, or send CLUSTER FAILOVER TAKEOVER to the shard's best node, \
             which may lose writes",
            nodes.join(" ")
        )
    }
}

/// The link between the state machine and the node's data.
#[derive(Default)]
struct Data {
    duty: Duty,
    report: Report,
}

impl Data {
    fn assign(&mut self, cx: &mut Context, role: Role) {
        if role != self.duty.role || self.duty.serial == 0 {
            self.duty = Duty { serial: self.duty.serial + 1, role };
            cx.effects.push(Effect::Assign(self.duty.clone()));
        }
    }

    fn is_log_failing(&self) -> bool {
        self.report.is_log_failing
    }

    /// The latest report, if it shows that the latest duty is in force.
    fn confirmed(&self) -> Option<&Report> {
        (self.report.serial == self.duty.serial).then_some(&self.report)
    }
}

/// What outlasts a change of role.
struct Seat {
    /// Drawn at each start and change of shard, so that what was said of an earlier copy is not taken for this one.
    run: u64,
    started_at: Millis,
    record: Record,
    pledge: Pledge,
    /// The save that holds the pledge and the record's reign. Until it is done, the node neither follows nor stands.
    pledged: SaveId,
    /// The save that holds the end of the node's being incomplete.
    completed: SaveId,
    /// The reign that this run of the node last stood for.
    my_reign: Option<u64>,
    /// This node must not serve before then.
    lease_honoured_until: Millis,
    /// The node wants to be voted out of the in-sync set, and has since this record.
    leaving: Option<Stamp>,
    proposer: Option<Proposer>,
    data: Data,
}

enum Part {
    Leader(Leader),
    Follower(Follower),
}

pub struct Shard {
    seat: Seat,
    part: Part,
    /// What the shard waits for, since when, and whether that has been announced.
    wait: Option<(Wait, Millis, bool)>,
}

impl Shard {
    /// For a node that restarts: whatever it was, it is only a member now, and may just have granted a lease.
    pub fn resume(cx: &mut Context, pledge: Pledge) -> Self {
        let seat = Seat {
            run: cx.rng.random(),
            started_at: cx.now,
            record: cx.my_record().clone(),
            pledge,
            pledged: cx.save(),
            completed: SaveId::default(),
            my_reign: None,
            lease_honoured_until: cx.now + LEASE_HONOURED,
            leaving: None,
            proposer: None,
            data: Data::default(),
        };
        Self { seat, part: Part::Follower(Follower::default()), wait: None }
    }

    /// Leaves the current shard for a new and empty one, as its primary.
    pub fn found(&mut self, cx: &mut Context, epoch: u64) {
        let record = Record { epoch, ..Record::founding(ShardId::random(&mut cx.rng), cx.me, cx.rng.random()) };
        cx.directory.merge_record(&record);
        self.join(cx, record.shard);
        self.lead_new_shard(cx);
    }

    /// The founder of a shard needs no election, and owes nobody a lease.
    pub fn lead_new_shard(&mut self, cx: &mut Context) {
        self.seat.my_reign = Some(self.seat.record.reign);
        self.seat.lease_honoured_until = 0;
        self.learn(cx);
    }

    /// Leaves the current shard for another, as a replica.
    pub fn join(&mut self, cx: &mut Context, shard: ShardId) {
        cx.revise_myself(|member| member.shard = shard);
        self.seat.pledge = Pledge { incomplete: true, foreign: true, ..Pledge::default() };
        (self.seat.run, self.seat.my_reign, self.seat.leaving) = (cx.rng.random(), None, None);
        self.learn(cx);
    }

    /// Makes this node the primary without a vote.
    pub fn take_over(&mut self, cx: &mut Context, detector: &Detector) {
        warn!("Taking over shard {} without a vote", self.seat.record.shard);
        let mut record = self.seat.candidacy(cx);
        // The random half keeps two takeovers from sharing a stamp.
        let count = (record.stamp.generation >> 32).saturating_add(1);
        record.stamp = Stamp { generation: count << 32 | u64::from(cx.rng.random::<u32>()), ..record.stamp };
        record.voters = voters::choose(cx, &record, |member| member.id == cx.me || detector.vouches_for(member.id));
        cx.directory.merge_record(&record);
        self.learn(cx);
    }

    pub fn pledge(&self) -> Pledge {
        self.seat.pledge
    }

    pub fn is_leading(&self) -> bool {
        matches!(self.part, Part::Leader(_))
    }

    /// Whether this node's copy is known to hold every acknowledged write.
    pub fn is_current(&self, cx: &Context) -> bool {
        self.seat.record.in_sync.contains(&cx.me) && !self.seat.pledge.incomplete
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.wait.as_ref().filter(|(.., announced)| *announced).map(|(wait, ..)| wait)
    }

    /// The node may run commands and release replies before this time.
    pub fn lease(&self, cx: &Context) -> Millis {
        match &self.part {
            Part::Leader(leader) => leader.lease(cx, &self.seat),
            Part::Follower(_) => 0,
        }
    }

    /// Works towards leaving as a replica. Returns true once the shard cannot be counting on this node's copy.
    ///
    /// A vote to add the node may be under way without its knowledge. That can only be the vote on the very next
    /// record, so it sees that one decided too.
    pub fn leave(&mut self, cx: &mut Context) -> bool {
        let seat = &mut self.seat;
        let is_settled = *seat.leaving.get_or_insert(seat.record.stamp) < seat.record.stamp || seat.pledge.foreign;
        let is_member = seat.record.in_sync.contains(&cx.me);
        if !is_member && !is_settled && seat.proposer.is_none() {
            seat.proposer = Some(Proposer::start(cx, seat.record.successor()));
        }
        !is_member && is_settled
    }

    pub fn stay(&mut self) {
        self.seat.leaving = None;
    }

    /// Whether the primary can take a proposal from an operator now.
    pub fn can_propose(&self) -> bool {
        self.is_leading() && self.seat.proposer.is_none()
    }

    pub fn propose(&mut self, cx: &mut Context, next: Record) {
        self.seat.propose(cx, |record| *record = next);
    }

    /// Starts a hand-over to `successor`, or to the best in-sync replica. Returns whether one is under way.
    pub fn hand_over(&mut self, cx: &Context, detector: &Detector, successor: Option<NodeId>) -> bool {
        let Part::Leader(leader) = &mut self.part else { return false };
        leader.hand_over(cx, &self.seat, detector, successor)
    }

    /// Stands now, whatever the primary's health.
    pub fn force_election(&mut self) {
        if let Part::Follower(follower) = &mut self.part {
            follower.force();
        }
    }

    pub fn excuse(&mut self, pause: Millis) {
        if let Part::Leader(leader) = &mut self.part {
            leader.excuse(pause);
        }
    }

    pub fn reported(&mut self, report: Report) {
        self.seat.data.report = report;
    }

    pub fn receive(&mut self, cx: &mut Context, detector: &Detector, from: NodeId, message: &Message) {
        let seat = &mut self.seat;
        match (message, &mut self.part, &mut seat.proposer) {
            (Message::Promise(promise), _, Some(proposer)) => proposer.promised(cx, from, promise),
            (Message::Accepted(accepted), _, Some(proposer)) => proposer.accepted(cx, from, accepted),
            (Message::Outbid(outbid), _, Some(proposer)) => proposer.outbid(outbid),
            (Message::LeaseRequest(request), Part::Follower(_), _) => follower::grant_lease(cx, seat, from, request),
            (Message::LeaseGrant(grant), Part::Leader(leader), _) => leader.granted(cx, seat, from, grant),
            (Message::Standing(standing), ..) if standing.shard != seat.record.shard => {}
            (Message::Standing(standing), ..) if standing.stamp < seat.record.stamp => {
                cx.send_record(vec![from], seat.record.clone());
            }
            (Message::Standing(standing), Part::Follower(follower), _) => follower.heard(seat, from, standing),
            (Message::HandOver(request), Part::Leader(leader), _) if request.reign == seat.record.reign => {
                leader.hand_over(cx, seat, detector, Some(from));
            }
            _ => {}
        }
    }

    /// Does whatever the present state calls for. Runs after every input.
    pub fn advance(&mut self, cx: &mut Context, detector: &mut Detector) {
        if cx.my_record().stamp != self.seat.record.stamp {
            self.learn(cx);
        }
        if let Part::Leader(leader) = &mut self.part
            && let Some(successor) = leader.advance(cx, &mut self.seat, detector)
        {
            info!("Handing shard {} over to {successor}", self.seat.record.shard);
            self.seat.my_reign = None;
            self.part = Part::Follower(Follower::resigned(successor));
        }
        let mut wait = None;
        if let Part::Follower(follower) = &mut self.part {
            wait = follower.advance(cx, &mut self.seat, detector);
        }
        if let Some(proposer) = &mut self.seat.proposer {
            proposer.retry_if_due(cx);
            if self.lease(cx) <= cx.now {
                wait = Some(Wait::Quorum(self.seat.record.voters.clone()));
            }
        }
        self.note_wait(cx, wait);
    }

    fn note_wait(&mut self, cx: &mut Context, wait: Option<Wait>) {
        match (&mut self.wait, wait) {
            (Some((old, since, announced)), Some(new)) if *old == new => {
                if !*announced && cx.now >= *since + NOTABLE_WAIT {
                    warn!("Shard {} waits for {new}", self.seat.record.shard);
                    (*announced, cx.view_changed) = (true, true);
                }
            }
            (_, new) => {
                cx.view_changed |= self.wait().is_some();
                self.wait = new.map(|wait| (wait, cx.now, false));
            }
        }
    }

    /// Takes in the directory's record, which ends any vote on the one before it.
    fn learn(&mut self, cx: &mut Context) {
        let seat = &mut self.seat;
        let old = std::mem::replace(&mut seat.record, cx.my_record().clone());
        let record = &seat.record;
        if seat.pledge.stood.is_some() || !record.is_step_by_key(&old) {
            cx.save();
        }
        (seat.proposer, seat.pledge.stood) = (None, None);
        if (old.shard, old.reign) != (record.shard, record.reign) {
            seat.pledged = cx.save();
            info!("Node {} is the primary of shard {}", record.primary, record.shard);
        }
        if old.in_sync != record.in_sync {
            info!("The in-sync set of shard {} is {:?}", record.shard, record.in_sync);
        }
        let leading = record.primary == cx.me && seat.my_reign == Some(record.reign);
        match &mut self.part {
            Part::Leader(leader) if leading && old.reign == record.reign => leader.learned(record),
            _ if leading => {
                seat.pledge = Pledge::default();
                seat.data.report.replicas.clear();
                self.part = Part::Leader(Leader::default());
            }
            _ => self.part = Part::Follower(Follower::default()),
        }
    }
}

impl Seat {
    /// The next record, with this node as the primary of a new reign and alone in sync.
    fn candidacy(&mut self, cx: &mut Context) -> Record {
        let reign = *self.my_reign.insert(cx.rng.random());
        let voters = voters::including(&self.record.voters, cx.me);
        Record { primary: cx.me, reign, in_sync: vec![cx.me], voters, ..self.record.successor() }
    }

    /// For the leader, when it has no proposal under way.
    fn propose(&mut self, cx: &mut Context, edit: impl FnOnce(&mut Record)) {
        let mut record = self.record.successor();
        edit(&mut record);
        self.proposer = Some(Proposer::start_as_leader(cx, record));
    }
}

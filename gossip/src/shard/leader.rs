//! The primary's side: leases, the in-sync set, the voters and hand-overs.

use std::collections::BTreeMap;

use tracing::warn;

use super::mover::Mover;
use super::{LEASE, Seat, voters};
use crate::context::{Context, Millis, Rule};
use crate::detector::Detector;
use crate::duty::{Replica, Role};
use crate::wire::{LeaseGrant, LeaseRequest, Member, Message, NodeId, Record, Stamp};

const RENEWAL: Millis = LEASE / 3;
/// A replica that grants no lease for this long is dropped.
const SILENCE: Millis = 280;
/// A replica that was dropped waits this long, so that a sick one cannot stall the shard again and again.
const REJOIN_DELAY: Millis = 500;
const VOTER_REVIEW: Millis = 100;
/// A hand-over that cannot drain its replies in this time is called off.
const DRAIN_PATIENCE: Millis = 2000;

#[derive(Default)]
pub struct Leader {
    mates: BTreeMap<NodeId, Mate>,
    joiner: Option<Joiner>,
    /// In-sync replicas that are being voted out. They are awaited until the vote is won.
    dropping: Vec<NodeId>,
    /// The successor, and when to give up.
    hand_over: Option<(NodeId, Millis)>,
    /// The directory's count of member changes when the voters were last found to be the best.
    voters_settled_at: Option<u64>,
    next_voter_review: Millis,
    mover: Mover,
}

#[derive(Default)]
struct Mate {
    lease_until: Millis,
    unanswered_since: Option<Millis>,
    next_renewal: Millis,
    /// What the last lease request said of it.
    whole_run: Option<u64>,
    /// From its last grant: the run that is whole, and the record that it knew.
    confirmed: Option<(u64, Stamp)>,
    leaving: bool,
    barred_until: Millis,
}

#[derive(Clone, Copy)]
struct Joiner {
    node: NodeId,
    /// From now until the next record, it counts as in-sync: it may be so already.
    proposed: bool,
}

impl Leader {
    pub fn learned(&mut self, record: &Record) {
        self.joiner = None;
        self.dropping.clear();
        self.voters_settled_at = None;
        // A replica can join only after a grant that names this record.
        let outsiders = self.mates.iter_mut().filter(|(node, _)| !record.in_sync.contains(node));
        outsiders.for_each(|(_, mate)| mate.next_renewal = 0);
    }

    pub fn excuse(&mut self, pause: Millis) {
        self.mates.values_mut().filter_map(|mate| mate.unanswered_since.as_mut()).for_each(|since| *since += pause);
    }

    pub fn lease(&self, cx: &Context, seat: &Seat) -> Millis {
        if cx.now < seat.lease_honoured_until && cx.obeys(Rule::WaitOutLease) {
            return 0;
        }
        if seat.record.asynchronous || !cx.obeys(Rule::ReadUnderLease) {
            return Millis::MAX;
        }
        let joiner = self.joiner.filter(|joiner| joiner.proposed).map(|joiner| joiner.node);
        let grantors = seat.record.in_sync_replicas().chain(joiner);
        grantors.map(|node| self.mates.get(&node).map_or(0, |mate| mate.lease_until)).min().unwrap_or(Millis::MAX)
    }

    pub fn granted(&mut self, cx: &Context, seat: &Seat, from: NodeId, grant: &LeaseGrant) {
        if let Some(mate) = self.mates.get_mut(&from)
            && grant.reign == seat.record.reign
            && grant.sent <= cx.now
        {
            mate.lease_until = mate.lease_until.max(grant.sent + LEASE);
            (mate.unanswered_since, mate.leaving) = (None, grant.leaving);
            mate.confirmed = grant.whole_run.map(|run| (run, grant.stamp));
        }
    }

    pub fn hand_over(&mut self, cx: &Context, seat: &Seat, detector: &Detector, wanted: Option<NodeId>) -> bool {
        let fit = seat.record.in_sync_replicas().filter(|&node| !self.is_lost(cx, seat, detector, node));
        // Without a log, the node tries again and again, so it pauses only for a replica that keeps up.
        let fit = fit.filter(|&node| !seat.data.is_log_failing() || replica(seat, node).is_some());
        let fit = fit.filter_map(|node| cx.directory.member(node));
        let successor = fit
            .filter(|member| wanted.map_or(member.profile.priority > 0, |wanted| wanted == member.id))
            .min_by_key(|member| member.profile.priority);
        self.hand_over = self.hand_over.or(successor.map(|member| (member.id, cx.now + DRAIN_PATIENCE)));
        self.hand_over.is_some()
    }

    /// Returns the successor once a hand-over is ready, which ends the reign.
    pub fn advance(&mut self, cx: &mut Context, seat: &mut Seat, detector: &mut Detector) -> Option<NodeId> {
        self.renew_leases(cx, seat, detector);
        if seat.proposer.is_none() {
            self.review_replicas(cx, seat, detector);
        }
        self.hand_over.take_if(|&mut (node, deadline)| cx.now >= deadline || !seat.record.in_sync.contains(&node));
        if seat.data.is_log_failing() {
            self.hand_over(cx, seat, detector, None);
        }
        self.mover.review(cx, &seat.record);
        let role = self.role(cx, seat);
        seat.data.assign(cx, role);
        if seat.proposer.is_some() {
            return None;
        }
        let report = seat.data.confirmed()?;
        if !self.dropping.is_empty() && !report.is_log_failing {
            seat.propose(cx, |record| record.in_sync.retain(|node| !self.dropping.contains(node)));
        } else if let Some((successor, _)) = self.hand_over {
            // Replies that wait for a failing log would never drain. Their connections are closed.
            let drained = report.drained || report.is_log_failing;
            let caught_up = replica(seat, successor).is_some_and(|replica| replica.caught_up);
            return (drained && caught_up).then_some(successor);
        } else if let Some(next) = self.mover.next_record(cx, &seat.record, report) {
            seat.propose(cx, |record| *record = next);
        } else if let Some(Joiner { node, .. }) = self.joiner
            && (self.is_whole(seat, node) || !cx.obeys(Rule::JoinWhenCaughtUp))
        {
            self.joiner = Some(Joiner { node, proposed: true });
            seat.propose(cx, |record| record.in_sync.push(node));
        } else if seat.record.asynchronous != cx.config.asynchronous && !report.is_log_failing {
            let (me, asynchronous) = (cx.me, cx.config.asynchronous);
            seat.propose(cx, |record| (record.asynchronous, record.in_sync) = (asynchronous, vec![me]));
        } else {
            self.review_voters(cx, seat, detector);
        }
        None
    }

    fn role(&self, cx: &Context, seat: &Seat) -> Role {
        let record = &seat.record;
        let mut awaited = Vec::new();
        if !record.asynchronous && cx.obeys(Rule::AwaitReplicas) {
            awaited.extend(record.in_sync_replicas().chain(self.joiner.map(|joiner| joiner.node)));
            awaited.retain(|node| cx.obeys(Rule::DropByVote) || !self.dropping.contains(node));
        } else {
            // A planned hand-over loses nothing, even in a cache.
            awaited.extend(self.hand_over.map(|(successor, _)| successor));
        }
        let only_copy = record.in_sync.len() == 1 && !self.mates.is_empty();
        let fsync = !record.asynchronous && (only_copy || !self.dropping.is_empty());
        Role::Lead { reign: record.reign, awaited, fsync, paused: self.hand_over.is_some(), tasks: self.mover.tasks() }
    }

    fn renew_leases(&mut self, cx: &mut Context, seat: &Seat, detector: &Detector) {
        self.mates.retain(|&node, _| cx.directory.belongs_to(node, seat.record.shard));
        for node in cx.mates() {
            self.mates.entry(node).or_default();
        }
        for (&node, mate) in &mut self.mates {
            let whole_run = replica(seat, node).filter(|it| it.caught_up).map(|it| it.ticket.run);
            if (cx.now >= mate.next_renewal || whole_run != mate.whole_run) && !detector.suspects(node) {
                (mate.next_renewal, mate.whole_run) = (cx.now + RENEWAL, whole_run);
                mate.unanswered_since.get_or_insert(cx.now);
                let request = LeaseRequest { reign: seat.record.reign, sent: cx.now, whole_run };
                cx.send(node, Message::LeaseRequest(request));
            }
        }
    }

    /// Decides who must leave the in-sync set and, failing that, who may join it.
    fn review_replicas(&mut self, cx: &Context, seat: &Seat, detector: &Detector) {
        let lost = seat.record.in_sync_replicas().filter(|&node| self.is_lost(cx, seat, detector, node));
        for node in lost.collect::<Vec<_>>() {
            if !self.dropping.contains(&node) {
                warn!("Replica {node} is not keeping up; voting it out of the in-sync set");
                self.dropping.push(node);
                self.bar(cx, node);
            }
        }
        if let Some(Joiner { node, .. }) = self.joiner
            && self.is_lost(cx, seat, detector, node)
        {
            self.joiner = None;
            self.bar(cx, node);
        }
        // A joiner could be elected at once, and it would not know to wait out a lease that this node gave.
        if self.joiner.is_none() && self.dropping.is_empty() && self.lease(cx, seat) > cx.now {
            let ready = self.mates.iter().find(|&(&node, mate)| {
                !seat.record.in_sync.contains(&node)
                    && (mate.barred_until..mate.lease_until).contains(&cx.now)
                    && replica(seat, node).is_some()
                    && !self.is_lost(cx, seat, detector, node)
            });
            self.joiner = ready.map(|(&node, _)| Joiner { node, proposed: false });
        }
    }

    /// A joiner must know on disk that it has caught up. Otherwise, after a restart, it would disown writes that it
    /// alone holds.
    fn is_whole(&self, seat: &Seat, node: NodeId) -> bool {
        let confirmed = self.mates.get(&node).and_then(|mate| mate.confirmed);
        replica(seat, node).is_some_and(|it| it.caught_up && confirmed == Some((it.ticket.run, seat.record.stamp)))
    }

    fn bar(&mut self, cx: &Context, node: NodeId) {
        if let Some(mate) = self.mates.get_mut(&node) {
            mate.barred_until = cx.now + REJOIN_DELAY;
        }
    }

    fn is_lost(&self, cx: &Context, seat: &Seat, detector: &Detector, node: NodeId) -> bool {
        let Some(mate) = self.mates.get(&node) else { return true };
        let silent = mate.unanswered_since.is_some_and(|since| cx.now >= since + SILENCE);
        let stalling = !seat.record.asynchronous && (silent || replica(seat, node).is_none());
        mate.leaving || stalling || detector.suspects(node)
    }

    /// Moves towards the best voters, seating a node only once it has answered: a dead one would cost the quorum.
    fn review_voters(&mut self, cx: &mut Context, seat: &mut Seat, detector: &mut Detector) {
        let changes = Some(cx.directory.member_changes());
        if self.voters_settled_at == changes || cx.now < self.next_voter_review {
            return;
        }
        self.next_voter_review = cx.now + VOTER_REVIEW;
        let (me, record) = (cx.me, &seat.record);
        let seated = |member: &Member| member.id == me || record.voters.contains(&member.id);
        let best = voters::choose(cx, record, |member| seated(member) || !member.offline);
        if best == record.voters {
            self.voters_settled_at = changes;
            return;
        }
        best.iter().for_each(|&node| detector.inquired(cx, me, node));
        let proven = |member: &Member| seated(member) || best.contains(&member.id) && detector.vouches_for(member.id);
        let next = voters::choose(cx, record, proven);
        if next != record.voters {
            seat.propose(cx, |record| record.voters = next);
        }
    }
}

/// What the data last reported of a replica that is keeping up.
fn replica(seat: &Seat, node: NodeId) -> Option<&Replica> {
    seat.data.report.replicas.iter().rfind(|it| it.ticket.node == node && it.ticket.reign == seat.record.reign)
}

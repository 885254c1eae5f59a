//! A member that does not lead: it follows the primary and grants it leases, or stands to replace it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tracing::info;

use super::{LEASE_HONOURED, Seat, Wait};
use crate::context::{Context, Millis, Rule};
use crate::detector::Detector;
use crate::duty::{Role, Ticket};
use crate::paxos::Proposer;
use crate::wire::{LeaseGrant, LeaseRequest, Message, NodeId, Pledge, Standing};

/// Each better candidate gets this head start.
const HEAD_START: Millis = 250;
/// Asynchronous replicas differ, so they first hear how far the others are.
const COMPARISON: Millis = 80;
const ANNOUNCEMENT: Millis = 120;
/// When a whole cluster restarts, its primaries get this long to come back before they are replaced.
const START_GRACE: Millis = 1000;

/// Lasts for one record.
#[derive(Default)]
pub struct Follower {
    standings: BTreeMap<NodeId, Standing>,
    /// Whom this node handed over to.
    successor: Option<NodeId>,
    forced: bool,
    contending_since: Option<Millis>,
    announced: Option<(Standing, Millis)>,
}

impl Follower {
    pub fn resigned(successor: NodeId) -> Self {
        Self { successor: Some(successor), ..Self::default() }
    }

    pub fn force(&mut self) {
        self.forced = true;
    }

    pub fn heard(&mut self, seat: &mut Seat, from: NodeId, standing: &Standing) {
        if standing.stamp == seat.record.stamp && seat.record.in_sync.contains(&from) {
            self.standings.insert(from, *standing);
            if from == seat.record.primary {
                // It has stopped serving for good, so no lease is in use.
                seat.lease_honoured_until = 0;
            }
        }
    }

    /// Follows the primary while there is one, and otherwise contends for its place.
    pub fn advance(&mut self, cx: &mut Context, seat: &mut Seat, detector: &Detector) -> Option<Wait> {
        let primary = seat.record.primary;
        let vacant = self.is_vacant(cx, seat);
        let deserted = vacant || is_deserted(cx, seat, detector);
        let member = seat.record.in_sync.contains(&cx.me) || !cx.obeys(Rule::OnlyInSyncStands);
        let able = self.is_willing(cx, seat) && !seat.pledge.incomplete;
        let contending = member && (vacant || seat.pledge.stood.is_some() || able && (deserted || self.forced));

        let fenced = contending && (cx.obeys(Rule::StopAcknowledging) || seat.proposer.is_none() || vacant);
        let role = if cx.is_saved(seat.pledged) && !fenced {
            Role::Follow { primary, ticket: Ticket { node: cx.me, run: seat.run, reign: seat.record.reign } }
        } else {
            Role::Idle
        };
        seat.data.assign(cx, role);
        self.contending_since.take_if(|_| !contending);
        if contending && self.contend(cx, seat, detector) || !(deserted || detector.suspects(primary)) {
            return None;
        }
        Some(match member {
            true if able => Wait::Quorum(seat.record.voters.clone()),
            true if self.is_every_log_lost(cx, seat) => Wait::LostLog,
            true if seat.data.is_log_failing() => Wait::FailingLog,
            _ => Wait::InSyncNode(others_in_sync(cx, seat)),
        })
    }

    /// The steps of a candidacy: the data goes idle, the node tells the others of its copy, waits for its turn, pledges
    /// on disk, and proposes itself. Returns false if it may not stand.
    fn contend(&mut self, cx: &mut Context, seat: &mut Seat, detector: &Detector) -> bool {
        let since = *self.contending_since.get_or_insert(cx.now);
        let Some(report) = seat.data.confirmed().filter(|_| cx.is_saved(seat.pledged)) else { return true };
        let mine = Standing {
            shard: seat.record.shard,
            stamp: seat.record.stamp,
            incomplete: seat.pledge.incomplete,
            log_lost: seat.pledge.log_lost,
            offset: if seat.pledge.foreign { 0 } else { report.offset },
            vacant: self.is_vacant(cx, seat),
            successor: self.successor,
        };
        self.announce(cx, seat, mine);
        if seat.proposer.is_some() {
            return true;
        }
        let is_best = !mine.incomplete || self.is_furthest_of_incomplete(cx, seat, &mine);
        let eligible = is_best && self.is_willing(cx, seat) && !self.is_every_log_lost(cx, seat);
        if seat.pledge.stood.is_some() {
            // A node that stood before a restart, and no longer may, still needs some next record to release it.
            let wish = if eligible { seat.candidacy(cx) } else { seat.record.successor() };
            seat.proposer = Some(Proposer::start(cx, wish));
            return true;
        }
        if eligible && cx.now >= since + self.delay(cx, seat, detector, &mine) {
            info!("Standing for primary of shard {}", seat.record.shard);
            seat.pledge.stood = Some(seat.record.stamp);
            seat.pledged = cx.save();
        }
        eligible
    }

    /// Whether the record's primary is known to have stopped for good.
    fn is_vacant(&self, cx: &Context, seat: &Seat) -> bool {
        seat.record.primary == cx.me || self.standings.contains_key(&seat.record.primary)
    }

    /// The winner is the only in-sync copy, so a node that cannot flush its log must not stand.
    fn is_willing(&self, cx: &Context, seat: &Seat) -> bool {
        let is_called = self.forced || self.successor_named(seat) == Some(cx.me) || seat.record.primary == cx.me;
        (is_called || cx.myself().profile.priority > 0) && !seat.data.is_log_failing()
    }

    /// Then the winner would serve a shard that has been emptied, and wipe the replicas that still hold most of it.
    fn is_every_log_lost(&self, cx: &Context, seat: &Seat) -> bool {
        let has_lost = |node: &NodeId| self.standings.get(node).is_some_and(|standing| standing.log_lost);
        seat.pledge.log_lost
            && (!seat.record.claims.is_empty() || seat.record.is_moving())
            && others_in_sync(cx, seat).iter().all(has_lost)
            && cx.obeys(Rule::WaitForLostLog)
    }

    fn successor_named(&self, seat: &Seat) -> Option<NodeId> {
        self.successor.or(self.standings.get(&seat.record.primary).and_then(|standing| standing.successor))
    }

    fn announce(&mut self, cx: &mut Context, seat: &Seat, mine: Standing) {
        if self.announced.is_none_or(|(last, at)| last != mine || cx.now >= at + ANNOUNCEMENT) {
            self.announced = Some((mine, cx.now));
            cx.send_all(others_in_sync(cx, seat), Message::Standing(mine));
        }
    }

    /// Logs are compared by offset alone. A node joins the in-sync set only after it has made the primary's history
    /// its own on disk, so the members' logs are all prefixes of one history.
    fn is_furthest_of_incomplete(&self, cx: &Context, seat: &Seat, mine: &Standing) -> bool {
        let behind = |other: &Standing| other.incomplete && other.vacant && other.offset <= mine.offset;
        mine.vacant && others_in_sync(cx, seat).iter().all(|node| self.standings.get(node).is_some_and(behind))
    }

    /// How long to leave the election to better candidates. Only an economy: the vote is safe against rivals.
    fn delay(&self, cx: &Context, seat: &Seat, detector: &Detector, mine: &Standing) -> Millis {
        let record = &seat.record;
        let successor = self.successor_named(seat);
        if self.forced || successor == Some(cx.me) {
            return 0;
        }
        let precedence = |node: NodeId, standing: Option<&Standing>| {
            let priority = cx.directory.member(node)?.profile.priority;
            let stands = if node == record.primary { standing.is_some() } else { priority > 0 };
            let offset = standing.filter(|_| record.asynchronous).map_or(0, |standing| standing.offset);
            let fit =
                standing.is_none_or(|standing| standing.incomplete == mine.incomplete) && !detector.suspects(node);
            let heir = successor.unwrap_or(record.primary);
            (stands && fit || successor == Some(node)).then_some((node != heir, Reverse(offset), priority, node))
        };
        let me = precedence(cx.me, Some(mine));
        let rivals: Vec<_> = others_in_sync(cx, seat)
            .into_iter()
            .filter_map(|node| precedence(node, self.standings.get(&node)))
            .collect();
        let better = rivals.iter().filter(|&&rival| Some(rival) < me).count() as Millis;
        better * HEAD_START + if record.asynchronous && !rivals.is_empty() { COMPARISON } else { 0 }
    }
}

fn others_in_sync(cx: &Context, seat: &Seat) -> Vec<NodeId> {
    seat.record.in_sync.iter().copied().filter(|&node| node != cx.me).collect()
}

/// Whether the primary has left, is marked offline, or is suspected by this node and a quorum of the voters.
fn is_deserted(cx: &Context, seat: &Seat, detector: &Detector) -> bool {
    let (record, primary) = (&seat.record, seat.record.primary);
    let outvoted =
        detector.suspects(primary) && record.is_quorum(|voter| voter == cx.me || detector.has_reported(voter, primary));
    let gone = !cx.directory.belongs_to(primary, record.shard) || cx.directory.is_offline(primary) || outvoted;
    gone && cx.now >= seat.started_at + START_GRACE
}

pub fn grant_lease(cx: &mut Context, seat: &mut Seat, from: NodeId, request: &LeaseRequest) {
    let following = matches!(seat.data.duty.role, Role::Follow { primary, ticket }
        if primary == from && ticket.reign == request.reign);
    if !following {
        return;
    }
    seat.lease_honoured_until = cx.now + LEASE_HONOURED;
    let LeaseRequest { reign, sent, whole_run } = *request;
    let leaving = seat.leaving.is_some();
    let grant =
        LeaseGrant { reign, sent, leaving, whole_run: (!leaving).then_some(seat.run), stamp: seat.record.stamp };
    let is_whole = !seat.pledge.incomplete && cx.is_saved(seat.completed);
    cx.send(from, Message::LeaseGrant(LeaseGrant { whole_run: grant.whole_run.filter(|_| is_whole), ..grant }));
    if seat.pledge.incomplete && whole_run == Some(seat.run) {
        seat.pledge = Pledge::default();
        seat.completed = cx.save();
        cx.save_then_send(from, Message::LeaseGrant(grant));
    }
}

//! An operator's requests. They run one at a time, and each is answered once its vote is won.

use std::collections::VecDeque;
use std::task::Poll;

use crate::SLOTS;
use crate::context::{BusAddress, Context, Effect, Millis, SaveId};
use crate::detector::Detector;
use crate::directory;
use crate::membership::Membership;
use crate::moves::ranges_of;
use crate::resharding::{self, SlotState};
use crate::shard::Shard;
use crate::wire::{HandOver, Member, Message, MoveId, NodeId, Record, Roster, ShardId, Update};

const PATIENCE: Millis = 5000;
const REMINDER: Millis = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Meet(BusAddress),
    AddSlots(Vec<u16>),
    DelSlots(Vec<u16>),
    /// Records the first nodes of a cluster, and claims the first shard's slots.
    Found(Roster),
    FlushSlots,
    SetConfigEpoch(u64),
    /// Raises the shard's epoch above all others, unless it is there already.
    BumpEpoch,
    /// Asks the slots' owner for them and their keys. It is answered when the move has begun.
    Import(MoveId, Vec<u16>),
    /// Asks the slots' owner for them alone. It is answered when they have been given.
    TakeSlots(MoveId, Vec<u16>),
    SetSlotState(u16, SlotState),
    /// Waits until this node has heard that the slot is that node's, or is about to be.
    ConfirmOwner(u16, NodeId),
    Replicate(NodeId),
    /// Makes this replica the primary.
    Failover(Failover),
    /// Makes an in-sync replica the primary in this node's place, if there is one.
    HandOver,
    Forget(NodeId),
    /// Forgets every other node and all slots. A hard reset also takes a new id.
    Reset {
        hard: bool,
    },
    SaveConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failover {
    /// The primary hands over.
    Planned,
    /// By vote, without the primary.
    Force,
    /// Without a vote. Acknowledged writes may be lost.
    Takeover,
}

/// Why a request failed. Where Redis has the same refusal, this is its text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Invalid or out of range slot")]
    InvalidSlot,
    #[error("Slot {0} is already busy")]
    SlotBusy(u16),
    #[error("Slot {0} is already unassigned")]
    SlotUnassigned(u16),
    #[error("Slot {0} belongs to another shard: send the command to its primary")]
    SlotElsewhere(u16),
    #[error("Only a primary can change its shard: send the command to it")]
    NotPrimary,
    #[error("The user can assign a config epoch only when the node does not know any other node.")]
    NotAlone,
    #[error("Node config epoch is already non-zero")]
    EpochSet,
    #[error("Unknown node {0}")]
    UnknownNode(NodeId),
    #[error("Can't replicate myself")]
    ReplicateMyself,
    #[error("I can only replicate a master, not a replica.")]
    ReplicateReplica,
    #[error("To set a master the node must be empty and without assigned slots.")]
    NotEmpty,
    #[error("You should send CLUSTER FAILOVER to a replica")]
    NotReplica,
    #[error("Master is down or failed, please use CLUSTER FAILOVER FORCE")]
    PrimaryDown,
    #[error("This replica may lack acknowledged writes. Wait until it is in sync, or use CLUSTER FAILOVER TAKEOVER")]
    NotInSync,
    #[error("I tried hard but I can't forget myself...")]
    ForgetMyself,
    #[error("Can't forget my master!")]
    ForgetPrimary,
    #[error("slot has no owner: {0}")]
    NoOwner(u16),
    #[error("slots belong to different source nodes")]
    SeveralSources,
    #[error("this node is already the owner of the slot range")]
    OwnedAlready,
    #[error("all slot states must be STABLE to start a slot migration task.")]
    NotStable,
    #[error("the slots' owner does not answer")]
    SourceDown,
    #[error("another ASM task is already in progress: this shard is importing in task {0}")]
    Importing(MoveId),
    #[error("another ASM task is already in progress: the source is migrating in task {0}")]
    Exporting(MoveId),
    #[error("Slot {0} is currently in an active atomic slot migration, task {1}")]
    SlotMoving(u16, MoveId),
    #[error("Slot {0} has just left this shard, which is still deleting its copy")]
    SlotClearing(u16),
    #[error("The slot was not handed over: {0}")]
    NotHandedOver(String),
    #[error("Slot {0} does not belong to that node: send the command to that node first")]
    NotTheOwner(u16),
    #[error("The cluster did not agree in time; the change may still take effect. See CLUSTER INFO")]
    Undecided,
}

struct Pending {
    token: u64,
    request: Request,
    deadline: Millis,
    /// Whether the request has passed its checks and taken its first step.
    begun: bool,
    /// The record that was proposed for it.
    proposed: Option<Record>,
    /// It is done, and is answered when this save is.
    saving: Option<SaveId>,
    next_reminder: Millis,
    /// The node that was last asked for its directory, and whether it has sent it.
    consulted: Option<(NodeId, bool)>,
}

/// The machines that a request may act on.
pub struct Parts<'a> {
    pub cx: &'a mut Context,
    pub shard: &'a mut Shard,
    pub membership: &'a mut Membership,
    pub detector: &'a mut Detector,
}

#[derive(Default)]
pub struct Admin {
    queue: VecDeque<Pending>,
}

impl Admin {
    pub fn submit(&mut self, cx: &Context, token: u64, request: Request) {
        let deadline = cx.now + PATIENCE;
        self.queue.push_back(Pending {
            token,
            request,
            deadline,
            begun: false,
            proposed: None,
            saving: None,
            next_reminder: 0,
            consulted: None,
        });
    }

    pub fn updated(&mut self, from: NodeId, update: &Update) {
        if let Some((node, has_answered)) = self.queue.front_mut().and_then(|pending| pending.consulted.as_mut()) {
            *has_answered |= *node == from && update.is_last;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn advance(&mut self, parts: &mut Parts) {
        while let Some(pending) = self.queue.front_mut() {
            let outcome = match pending.poll(parts) {
                Poll::Ready(outcome) => outcome,
                Poll::Pending if parts.cx.now >= pending.deadline => Err(match pending.request {
                    Request::ConfirmOwner(slot, _) if pending.proposed.is_none() => Refusal::NotTheOwner(slot),
                    Request::Import(..)
                        if pending.proposed.is_none() && matches!(pending.consulted, Some((_, false))) =>
                    {
                        Refusal::SourceDown
                    }
                    _ => Refusal::Undecided,
                }),
                Poll::Pending => return,
            };
            parts.shard.stay();
            parts.cx.effects.push(Effect::Answer(pending.token, outcome));
            self.queue.pop_front();
        }
    }
}

type Progress = Poll<Result<(), Refusal>>;

const DONE: Progress = Poll::Ready(Ok(()));

fn refuse(refusal: Refusal) -> Progress {
    Poll::Ready(Err(refusal))
}

fn done_when(condition: bool) -> Progress {
    if condition { DONE } else { Poll::Pending }
}

impl Pending {
    fn poll(&mut self, parts: &mut Parts) -> Progress {
        if self.saving.is_none() && self.step(parts)?.is_ready() {
            // Resharding sends these for every slot, and the voters' disks have what they change.
            if let Request::SetSlotState(..) | Request::TakeSlots(..) | Request::ConfirmOwner(..) = self.request {
                return DONE;
            }
            self.saving = Some(parts.cx.save());
        }
        done_when(self.saving.is_some_and(|save| parts.cx.is_saved(save)))
    }

    fn step(&mut self, parts: &mut Parts) -> Progress {
        match self.request {
            Request::Meet(ref address) => parts.membership.meet(parts.cx, address.clone()),
            Request::Replicate(primary) => return replicate(parts, primary),
            Request::Failover(kind) => return self.fail_over(parts, kind),
            Request::HandOver => return self.hand_over(parts),
            Request::Forget(node) => return forget(parts.cx, node),
            Request::Reset { hard } => reset(parts, hard),
            Request::SaveConfig => {}
            Request::Import(id, _) if parts.cx.my_record().import.as_ref().is_some_and(|it| it.id == id) => {}
            Request::Import(_, ref slots) if let Some(&slot) = slots.first() => {
                return if self.has_consulted_owner(parts.cx, slot) { self.edit_record(parts) } else { Poll::Pending };
            }
            Request::TakeSlots(id, _)
                if let Some(import) = parts.cx.my_record().import.as_ref().filter(|it| it.id == id) =>
            {
                return match (import.has_ended, &import.failure) {
                    (true, Some(failure)) => refuse(Refusal::NotHandedOver(failure.clone())),
                    (has_ended, _) => done_when(has_ended || parts.cx.directory.epoch_given(import).is_some()),
                };
            }
            Request::ConfirmOwner(slot, node) => return self.confirm_owner(parts, slot, node),
            _ => return self.edit_record(parts),
        }
        DONE
    }

    fn edit_record(&mut self, Parts { cx, shard, .. }: &mut Parts) -> Progress {
        let record = cx.my_record();
        if self.proposed.as_ref() == Some(record) {
            return DONE;
        }
        if record.primary != cx.me {
            return refuse(Refusal::NotPrimary);
        }
        if !shard.can_propose() {
            return Poll::Pending;
        }
        let mut edited = record.successor();
        edited.adopt_slots(&cx.directory);
        match &self.request {
            Request::AddSlots(slots) => {
                check_slots(cx, slots, |slot, owner| owner.map(|_| Refusal::SlotBusy(slot)))?;
                edited.set_claims(&ranges_of(slots), Some(record.epoch));
                edited.close_slots(&ranges_of(slots));
            }
            Request::Found(roster) => {
                check_slots(cx, &roster.slots(0), |slot, owner| owner.map(|_| Refusal::SlotBusy(slot)))?;
                edited.set_claims(&ranges_of(&roster.slots(0)), Some(record.epoch));
                edited.roster = Some(roster.clone().into());
            }
            Request::DelSlots(slots) => {
                check_slots(cx, slots, |slot, owner| match owner {
                    None => Some(Refusal::SlotUnassigned(slot)),
                    Some(owner) => (owner != record.shard).then_some(Refusal::SlotElsewhere(slot)),
                })?;
                edited.set_claims(&ranges_of(slots), None);
            }
            Request::SetConfigEpoch(_) if cx.directory.member_count() > 1 => return refuse(Refusal::NotAlone),
            Request::SetConfigEpoch(_) if record.epoch != 0 => return refuse(Refusal::EpochSet),
            Request::SetConfigEpoch(epoch) => edited.set_epoch(*epoch),
            Request::BumpEpoch => {
                let rivals = cx.directory.records().filter(|other| other.shard != record.shard);
                let above_all = rivals.map(|other| other.epoch).max().unwrap_or(0).saturating_add(1);
                edited.set_epoch(above_all.max(edited.epoch));
            }
            Request::Import(id, slots) | Request::TakeSlots(id, slots) => {
                let is_by_key = matches!(self.request, Request::TakeSlots(..));
                let Some(import) = resharding::import(cx, &edited, *id, slots, is_by_key)? else {
                    return Poll::Pending;
                };
                edited.import = Some(import.into());
            }
            Request::SetSlotState(slot, state) => resharding::set_state(cx, &mut edited, *slot, *state)?,
            Request::ConfirmOwner(slot, _) => resharding::set_state(cx, &mut edited, *slot, SlotState::Stable)?,
            _ => edited.claims.clear(),
        }
        self.proposed = Some(edited.clone());
        shard.propose(cx, edited);
        Poll::Pending
    }

    /// A move may have ended a moment ago. A request that did not know of it would be refused.
    fn has_consulted_owner(&mut self, cx: &mut Context, slot: u16) -> bool {
        let owner = cx.directory.owners().get(slot).map(|shard| cx.directory.primary_of(shard));
        let Some(owner) = owner.filter(|&owner| owner != cx.me && !cx.directory.is_offline(owner)) else { return true };
        let has_answered = self.consulted == Some((owner, true));
        if !has_answered && (self.consulted != Some((owner, false)) || cx.now >= self.next_reminder) {
            (self.consulted, self.next_reminder) = (Some((owner, false)), cx.now + REMINDER);
            cx.send(owner, Message::Update(Update { wanted: u64::MAX, ..Update::default() }));
        }
        has_answered
    }

    fn confirm_owner(&mut self, parts: &mut Parts, slot: u16, node: NodeId) -> Progress {
        let cx = &mut *parts.cx;
        let Some(&Member { shard, .. }) = cx.directory.member(node) else { return refuse(Refusal::UnknownNode(node)) };
        if cx.directory.owners().get(slot) == Some(shard) {
            return if cx.my_record().open_slot(slot).is_some() { self.edit_record(parts) } else { DONE };
        }
        // A tool may tell the new owner last. Until then, ASK leads clients there.
        let is_importing =
            cx.directory.record(shard).and_then(|it| it.open_slot(slot)).is_some_and(|it| it.is_importing);
        if !is_importing && cx.now >= self.next_reminder {
            self.next_reminder = cx.now + REMINDER;
            cx.send(node, Message::Update(Update { wanted: directory::mask_of(shard), ..Update::default() }));
        }
        done_when(is_importing)
    }

    fn fail_over(&mut self, Parts { cx, shard, detector, .. }: &mut Parts, kind: Failover) -> Progress {
        let &Record { primary, reign, .. } = cx.my_record();
        if shard.is_leading() {
            return if self.begun { done_when(shard.lease(cx) > cx.now) } else { refuse(Refusal::NotReplica) };
        }
        match kind {
            Failover::Takeover => shard.take_over(cx, detector),
            _ if self.begun => {}
            _ if primary == cx.me => return refuse(Refusal::NotReplica),
            _ if !shard.is_current(cx) => return refuse(Refusal::NotInSync),
            Failover::Planned if detector.suspects(primary) || cx.directory.is_offline(primary) => {
                return refuse(Refusal::PrimaryDown);
            }
            _ => {}
        }
        self.begun = true;
        if kind == Failover::Force {
            shard.force_election();
        } else if kind == Failover::Planned && cx.now >= self.next_reminder {
            self.next_reminder = cx.now + REMINDER;
            cx.send(primary, Message::HandOver(HandOver { reign }));
        }
        Poll::Pending
    }

    fn hand_over(&mut self, Parts { cx, shard, detector, .. }: &mut Parts) -> Progress {
        if shard.is_leading() {
            self.begun = shard.hand_over(cx, detector, None);
        }
        done_when(!self.begun || cx.my_record().primary != cx.me)
    }
}

fn check_slots(
    cx: &Context,
    slots: &[u16],
    objection: impl Fn(u16, Option<ShardId>) -> Option<Refusal>,
) -> Result<(), Refusal> {
    if slots.iter().any(|&slot| usize::from(slot) >= SLOTS) {
        return Err(Refusal::InvalidSlot);
    }
    let owners = cx.directory.owners();
    slots.iter().find_map(|&slot| objection(slot, owners.get(slot))).map_or(Ok(()), Err)
}

fn replicate(Parts { cx, shard, .. }: &mut Parts, primary: NodeId) -> Progress {
    let Some(member) = cx.directory.member(primary) else { return refuse(Refusal::UnknownNode(primary)) };
    let Some(target) = cx.directory.record(member.shard) else { return Poll::Pending };
    let record = cx.my_record();
    if primary == cx.me {
        return refuse(Refusal::ReplicateMyself);
    } else if target.primary != primary {
        return refuse(Refusal::ReplicateReplica);
    } else if target.shard == record.shard {
        return DONE;
    } else if record.primary == cx.me && cx.directory.owners().runs().iter().any(|run| run.1 == record.shard) {
        return refuse(Refusal::NotEmpty);
    } else if record.is_moving() {
        return Poll::Pending;
    }
    // The old shard may be counting on this copy, which is about to be discarded.
    let target = target.shard;
    if !record.claims.is_empty() && record.primary != cx.me && !shard.leave(cx) {
        return Poll::Pending;
    }
    shard.join(cx, target);
    DONE
}

fn forget(cx: &mut Context, node: NodeId) -> Progress {
    let Some(member) = cx.directory.entry(node) else { return refuse(Refusal::UnknownNode(node)) };
    if node == cx.me {
        return refuse(Refusal::ForgetMyself);
    } else if !member.forgotten && node == cx.my_record().primary {
        return refuse(Refusal::ForgetPrimary);
    }
    cx.directory.merge_member(&Member { forgotten: true, ..member.clone() });
    // A shard without a live primary can change nothing, and gives the seat away once it has one.
    let mut led = cx.directory.live_records().filter(|record| !cx.directory.is_offline(record.primary));
    done_when(led.all(|record| !record.voters.contains(&node)))
}

/// Promises and votes stay: other shards may rely on them if this node comes back under its id.
fn reset(Parts { cx, shard, detector, membership }: &mut Parts, hard: bool) {
    let mut myself = cx.myself().clone();
    let epoch = if hard { 0 } else { cx.my_record().epoch };
    if hard {
        myself.id = NodeId::random(&mut cx.rng);
        cx.me = myself.id;
    }
    cx.directory.clear();
    cx.directory.merge_member(&myself);
    **detector = Detector::default();
    **membership = Membership::new(cx);
    shard.found(cx, epoch);
}

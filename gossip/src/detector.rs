//! Failure detection. A node pings a handful of peers, however large the cluster is.
//!
//! It watches its successors on the ring of ids, a few peers picked by hash, its shard's other nodes, and the
//! primaries that it votes for. A voter tells a primary's replicas of its suspicion at once, which is all that a
//! failover needs. Marking a node offline takes more than half of all nodes: its nearest live predecessor on the
//! ring asks everyone to try it, and counts the answers.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{info, warn};

use crate::context::{Context, Effect, Millis, TICK};
use crate::wire::{Inquiry, Member, Message, NodeId, Ping, Suspect};

const LIVE_SUCCESSORS: usize = 2;
/// Bounds the walk along a ring of dead nodes.
const MAX_SUCCESSORS: usize = 16;
const HASHED_PEERS: usize = 2;
const PINGS_PER_TIMEOUT: Millis = 4;

#[derive(Default)]
pub struct Detector {
    watches: BTreeMap<NodeId, Watch>,
    /// For each suspect, who reported it and when.
    reports: BTreeMap<NodeId, BTreeMap<NodeId, Millis>>,
    /// The directory's change count when the watches were chosen; `None` when they need choosing again.
    chosen_at: Option<u64>,
    next_inquiry: Millis,
}

#[derive(Default)]
pub struct Watch {
    pub suspected: bool,
    /// The oldest ping that has no answer.
    pub unanswered_since: Option<Millis>,
    pub answered_at: Option<Millis>,
    /// From its last answer.
    pub offset: u64,
    /// The timeout runs from here.
    silent_since: Millis,
    pinged_at: Millis,
    next_ping: Millis,
    /// Watched for its own sake, not only for an inquiry.
    neighbour: bool,
    /// Who asked about it, and when.
    inquirer: Option<(NodeId, Millis)>,
}

impl Watch {
    fn new(now: Millis) -> Self {
        Self { silent_since: now, ..Self::default() }
    }
}

impl Detector {
    pub fn watch(&self, node: NodeId) -> Option<&Watch> {
        self.watches.get(&node)
    }

    pub fn suspects(&self, node: NodeId) -> bool {
        self.watch(node).is_some_and(|watch| watch.suspected)
    }

    /// Whether a peer is known to be alive, which is more than not being suspected.
    pub fn vouches_for(&self, node: NodeId) -> bool {
        self.watch(node).is_some_and(|watch| !watch.suspected && watch.answered_at.is_some())
    }

    pub fn misses_a_neighbour(&self) -> bool {
        self.watches.values().any(|watch| watch.neighbour && watch.suspected)
    }

    /// Where news is sent.
    pub fn live_neighbours(&self) -> Vec<NodeId> {
        self.watches.iter().filter(|(_, watch)| watch.neighbour && !watch.suspected).map(|(&node, _)| node).collect()
    }

    pub fn has_reported(&self, reporter: NodeId, suspect: NodeId) -> bool {
        self.reports.get(&suspect).is_some_and(|reports| reports.contains_key(&reporter))
    }

    pub fn report_count(&self, suspect: NodeId) -> usize {
        self.reports.get(&suspect).map_or(0, BTreeMap::len)
    }

    /// This node did not run for a while, so its peers' silence in that time says nothing.
    pub fn excuse(&mut self, pause: Millis) {
        self.watches.values_mut().for_each(|watch| watch.silent_since += pause);
    }

    pub fn tick(&mut self, cx: &mut Context) {
        let (now, timeout) = (cx.now, cx.config.node_timeout);
        self.expire(cx);
        if self.chosen_at != Some(cx.directory.changes()) {
            self.choose_neighbours(cx);
        }
        let due = self.watches.iter().filter(|(_, watch)| now >= watch.next_ping.min(watch.silent_since + timeout));
        for node in due.map(|(&node, _)| node).collect::<Vec<_>>() {
            if now >= self.watches[&node].silent_since + timeout {
                // A link that died in a partition would otherwise wait for TCP's ever longer retries.
                cx.effects.push(Effect::Disconnect(node));
                self.suspect(cx, node, "it does not answer");
            }
            self.ping(cx, node);
            self.report(cx, node);
        }
        if now >= self.next_inquiry {
            self.inquire(cx);
        }
    }

    fn expire(&mut self, cx: &mut Context) {
        let now = cx.now;
        let fresh = |since: Millis| now < since + 2 * cx.config.node_timeout;
        self.reports.retain(|_, reports| {
            reports.retain(|_, since| {
                cx.view_changed |= !fresh(*since);
                fresh(*since)
            });
            !reports.is_empty()
        });
        self.watches.retain(|_, watch| {
            watch.inquirer.take_if(|(_, since)| !fresh(*since));
            let keep = watch.neighbour || watch.inquirer.is_some();
            cx.view_changed |= !keep && watch.suspected;
            keep
        });
    }

    fn choose_neighbours(&mut self, cx: &Context) {
        self.chosen_at = Some(cx.directory.changes());
        let directory = &cx.directory;
        let mut chosen: BTreeSet<NodeId> = cx.mates().collect();
        let mut live = 0;
        for member in directory.ring_after(cx.me).take(MAX_SUCCESSORS) {
            chosen.insert(member.id);
            live += usize::from(!self.is_down(member));
            if live == LIVE_SUCCESSORS {
                break;
            }
        }
        let others = directory.ring_after(cx.me).filter(|member| !member.offline);
        let mut ranked: Vec<_> = others.map(|member| (member.id.rank(cx.me.high), member.id)).collect();
        if ranked.len() > HASHED_PEERS {
            ranked.select_nth_unstable(HASHED_PEERS);
        }
        chosen.extend(ranked.iter().take(HASHED_PEERS).map(|&(_, node)| node));
        let voted_for = directory.records().filter(|record| record.voters.contains(&cx.me) && record.primary != cx.me);
        chosen.extend(voted_for.filter(|r| directory.belongs_to(r.primary, r.shard)).map(|record| record.primary));

        self.watches.retain(|&node, watch| {
            watch.neighbour = false;
            !directory.is_offline(node) || chosen.contains(&node)
        });
        for node in chosen {
            self.watches.entry(node).or_insert_with(|| Watch::new(cx.now)).neighbour = true;
        }
    }

    fn is_down(&self, member: &Member) -> bool {
        member.offline || self.suspects(member.id)
    }

    fn ping(&mut self, cx: &mut Context, node: NodeId) {
        let Some(watch) = self.watches.get_mut(&node) else { return };
        watch.pinged_at = cx.now;
        watch.next_ping = cx.now + cx.config.node_timeout / PINGS_PER_TIMEOUT;
        watch.unanswered_since.get_or_insert(cx.now);
        cx.send(node, Message::Ping(Ping { digest: cx.directory.digest() }));
    }

    /// Tries a peer out of turn: its link broke, or it has shown a sign of life.
    pub fn probe(&mut self, cx: &mut Context, node: NodeId) {
        match self.watches.get_mut(&node) {
            Some(watch) if cx.now < watch.pinged_at + TICK => watch.next_ping = cx.now,
            _ => self.ping(cx, node),
        }
    }

    pub fn answered(&mut self, cx: &mut Context, node: NodeId, offset: u64) {
        let Some(watch) = self.watches.get_mut(&node) else { return };
        if watch.suspected {
            info!("Node {node} answers again");
            self.chosen_at = None;
        }
        cx.view_changed |= watch.suspected | watch.answered_at.is_none() | self.reports.remove(&node).is_some();
        (watch.suspected, watch.silent_since, watch.offset) = (false, cx.now, offset);
        (watch.unanswered_since, watch.answered_at) = (None, Some(cx.now));
    }

    pub fn suspect(&mut self, cx: &mut Context, node: NodeId, cause: &str) {
        let Some(watch) = self.watches.get_mut(&node) else { return };
        watch.silent_since = cx.now;
        if !watch.suspected {
            watch.suspected = true;
            info!("Node {node} is suspected: {cause}");
            cx.view_changed = true;
            self.chosen_at = None;
            self.report(cx, node);
            self.inquire(cx);
        }
    }

    /// Tells those who can act on a suspicion.
    fn report(&self, cx: &mut Context, node: NodeId) {
        let (Some(watch), Some(member)) = (self.watch(node), cx.directory.member(node)) else { return };
        if !watch.suspected || member.offline {
            return;
        }
        let mut told: BTreeSet<NodeId> = watch.inquirer.iter().map(|&(inquirer, _)| inquirer).collect();
        if let Some(record) = cx.directory.record(member.shard)
            && record.primary == node
            && record.voters.contains(&cx.me)
        {
            told.extend(record.in_sync_replicas());
        }
        told.remove(&cx.me);
        cx.send_all(told.into_iter().collect(), Message::Suspect(Suspect { node }));
    }

    /// The suspects whose reports this node counts: those with no live node between it and them on the ring.
    fn charges(&self, cx: &Context) -> Vec<NodeId> {
        let down = cx.directory.ring_after(cx.me).take_while(|member| self.is_down(member));
        down.filter(|member| !member.offline).map(|member| member.id).collect()
    }

    fn inquire(&mut self, cx: &mut Context) {
        self.next_inquiry = cx.now + cx.config.node_timeout;
        for node in self.charges(cx) {
            let others = cx.directory.ring_after(cx.me).filter(|member| !self.is_down(member));
            cx.send_all(others.map(|member| member.id).collect(), Message::Inquiry(Inquiry { node }));
            self.mark_offline_by_majority(cx, node);
        }
    }

    /// Watches a node for a while, for a peer or for this node itself.
    pub fn inquired(&mut self, cx: &mut Context, from: NodeId, node: NodeId) {
        if node != cx.me && !cx.directory.is_offline(node) {
            self.watches.entry(node).or_insert_with(|| Watch::new(cx.now)).inquirer = Some((from, cx.now));
            self.report(cx, node);
        }
    }

    pub fn reported(&mut self, cx: &mut Context, from: NodeId, node: NodeId) {
        if node != cx.me && !cx.directory.is_offline(node) {
            cx.view_changed |= self.reports.entry(node).or_default().insert(from, cx.now).is_none();
            self.mark_offline_by_majority(cx, node);
        }
    }

    fn mark_offline_by_majority(&self, cx: &mut Context, node: NodeId) {
        if self.suspects(node)
            && 2 * (self.report_count(node) + 1) > cx.directory.member_count()
            && let Some(member) = cx.directory.member(node)
        {
            warn!("Node {node} is marked offline: more than half of the nodes suspect it");
            cx.directory.merge_member(&Member { offline: true, ..member.clone() });
        }
    }
}

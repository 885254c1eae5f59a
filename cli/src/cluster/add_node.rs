//! `add-node`. Each step first looks whether it is done, so it can be run again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use slotwise_gossip::placement::Place;
use slotwise_proto::slot::SLOT_COUNT;

use super::console::{Console, Plan, spinner};
use super::moves::{self, Move};
use super::newcomer::Newcomer;
use super::status::Status;
use super::survey::{AGREEMENT, Node, Survey};
use super::{Entry, balance};
use crate::interrupt;
use crate::remote::{Access, Address};
use crate::replies::printable;
use crate::slots::Slots;

#[derive(Args)]
pub struct AddNode {
    #[command(flatten)]
    entry: Entry,
    /// Running nodes that are empty
    #[arg(value_name = "NEW_HOST:PORT", required = true)]
    nodes: Vec<Address>,
    /// Make the new nodes into shards with this many replicas each
    #[arg(long, default_value_t = 0, value_name = "N", conflicts_with_all = ["replica", "replica_of"])]
    replicas: u16,
    /// Give the new shards no slots
    #[arg(long, conflicts_with_all = ["replica", "replica_of"])]
    no_slots: bool,
    /// Join as replicas of the shards that have fewest, away from their hosts and zones
    #[arg(long, conflicts_with = "replica_of")]
    replica: bool,
    /// Join as replicas in this node's shard
    #[arg(long, value_name = "NODE")]
    replica_of: Option<String>,
}

/// A new node and its role.
struct Joiner {
    node: Newcomer,
    /// The id and address of the node whose shard it joins, unless it starts one.
    mate: Option<(String, Address)>,
}

impl AddNode {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let takes_slots = !(self.no_slots || self.replica || self.replica_of.is_some());
        let survey = if takes_slots { Survey::take_at_rest } else { Survey::take_settled }(&self.entry.node, access)?;
        let mut nodes = Newcomer::inspect(self.nodes.iter().map(|node| access.connect(node)).collect::<Result<_>>()?)?;
        for node in nodes.iter_mut().filter(|node| survey.by_id(&node.member.id).is_none()) {
            node.require_no_strangers(|id| survey.by_id(id).is_some())?;
            node.require_no_slots()?;
            node.require_no_keys()?;
        }
        let mut joiners = self.cast(&survey, nodes)?;
        let founders = joiners.iter().filter(|it| takes_slots && it.mate.is_none());
        let founders: Vec<_> = founders.map(|it| (it.node.member.id.clone(), it.node.address().clone())).collect();

        let mut plan = Plan::default();
        for Joiner { node, mate } in joiners.iter().filter(|it| !it.has_joined(&survey)) {
            let primary = mate.as_ref().map(|(_, address)| address);
            let role = primary.map_or("the primary of a new shard".into(), |it| format!("a replica of {it}"));
            let details = json!({ "node": node.address(), "replica_of": primary });
            plan.step("add", format_args!("Add {} as {role}", node.address()), details);
        }
        for (from, to, slots) in fair_shares(&survey, &founders) {
            moves::describe_one(&mut plan, from.address(), &founders[to].1, &slots);
        }
        if plan.is_empty() {
            return console.nothing_to_do("those nodes are in the cluster, in that role");
        }
        if !console.approve(plan, "Go ahead?")? {
            return Ok(());
        }

        let survey = join(&survey, &mut joiners)?;
        let moves = fair_shares(&survey, &founders).into_iter().map(|(from, to, slots)| {
            Ok(Move { from, to: survey.shard_of(survey.known(&founders[to].0)?).primary, slots })
        });
        console.report(&Status::of(&moves::carry_out(&survey, &moves.collect::<Result<Vec<_>>>()?)?))
    }

    fn cast(&self, survey: &Survey, nodes: Vec<Newcomer>) -> Result<Vec<Joiner>> {
        let name = |node: &Node| (node.id().to_owned(), node.address().clone());
        let mut joiners: Vec<Joiner> = Vec::new();
        if self.replica || self.replica_of.is_some() {
            for node in nodes {
                let primary = match (&self.replica_of, &node.member.primary) {
                    (Some(name), _) => survey.find_primary(name)?,
                    (None, Some(id)) => survey.known(id)?,
                    (None, None) => neediest(survey, &joiners, &node.place)?,
                };
                primary.visited()?;
                joiners.push(Joiner { node, mate: Some(name(primary)) });
            }
        } else {
            for shard in Newcomer::into_shards(nodes, self.replicas.into())? {
                let founder = (shard[0].member.id.clone(), shard[0].address().clone());
                let mates = [None].into_iter().chain(std::iter::repeat(Some(founder)));
                joiners.extend(shard.into_iter().zip(mates).map(|(node, mate)| Joiner { node, mate }));
            }
        }
        for joiner in joiners.iter().filter(|it| !it.has_joined(survey)) {
            let Newcomer { member, remote, .. } = &joiner.node;
            let has_replicas = survey.by_id(&member.id).is_some_and(|node| !survey.shard_of(node).replicas.is_empty());
            ensure!(
                member.slots.is_empty() && member.is("master") && !has_replicas,
                "{} is in the cluster in another role; take it out with remove-node first",
                remote.address
            );
        }
        // A founder that is a replica has lost a failover to a node that joined with it, or else was never new.
        for founder in joiners.iter().filter(|it| it.mate.is_none()) {
            let is_new = |id: &String| joiners.iter().any(|it| it.node.member.id == *id);
            let address = founder.node.address();
            ensure!(
                founder.node.member.primary.as_ref().is_none_or(is_new),
                "{address} is in the cluster as a replica"
            );
        }
        Ok(joiners)
    }
}

impl Joiner {
    fn has_joined(&self, survey: &Survey) -> bool {
        let shard = |id: &str| survey.by_id(id).map(|node| survey.shard_of(node).primary.id());
        let own = shard(&self.node.member.id);
        own.is_some() && self.mate.as_ref().is_none_or(|(mate, _)| shard(mate) == own)
    }
}

/// The primary whose shard gains most from a replica at `place`.
fn neediest<'a>(survey: &'a Survey, earlier: &[Joiner], place: &Place) -> Result<&'a Node> {
    let need = |primary: &&Node| {
        let joining = earlier.iter().filter(|it| it.mate.as_ref().is_some_and(|(id, _)| id == primary.id()));
        let shard = survey.shard_of(primary);
        let members = shard.nodes().filter(|node| node.visit.is_ok()).map(Node::place);
        let places: Vec<_> = members.chain(joining.map(|it| it.node.place.clone())).collect();
        (places.len(), place.crowding(&places))
    };
    survey.owners().filter(|node| node.visit.is_ok()).min_by_key(need).context("no primary with slots answers")
}

/// What the founders' shards, by position, still need from the others. They may not have joined yet.
fn fair_shares<'a>(survey: &'a Survey, founders: &[(String, Address)]) -> Vec<(&'a Node, usize, Slots)> {
    let heads: Vec<_> = founders.iter().map(|(id, _)| survey.by_id(id).map(|it| survey.shard_of(it).primary)).collect();
    let givers: Vec<_> = survey.owners().filter(|node| heads.iter().flatten().all(|it| it.id() != node.id())).collect();
    let mut layout = moves::layout(&givers);
    layout.extend(heads.iter().map(|head| head.map(|node| node.member.slots.clone()).unwrap_or_default()));
    let need = |at: usize| (at, (SLOT_COUNT / layout.len()).saturating_sub(layout[at].len()));
    let takers: Vec<_> = (givers.len()..layout.len()).map(need).collect();
    let transfers = balance::fill(&layout, &takers, |at| at < givers.len());
    transfers.into_iter().map(|it| (givers[it.from], it.to - givers.len(), it.slots)).collect()
}

/// Gives the cluster once the joiners have their roles, and the replicas among them are in sync.
fn join(survey: &Survey, joiners: &mut [Joiner]) -> Result<Survey> {
    let (_waiting, entry) = (spinner("Joining"), survey.entry());
    let ip = match entry.address().host.parse::<std::net::IpAddr>() {
        Ok(ip) => ip,
        Err(_) => survey.connect(entry)?.socket_address()?.ip(),
    };
    for Joiner { node, .. } in joiners.iter_mut().filter(|it| survey.by_id(&it.node.member.id).is_none()) {
        node.meet(&ip.to_string(), &entry.member)?;
    }
    let met = survey.when(AGREEMENT, |now| {
        for Joiner { node, .. } in joiners.iter() {
            let (address, port) = (node.address(), entry.member.bus_port);
            let hint = format!(
                "{address} has not joined. Can it reach {ip} on bus port {port}, and has it the cluster's secret?"
            );
            now.by_id(&node.member.id).context(hint)?.visited()?;
        }
        now.require_agreement()
    })?;
    for joiner in joiners.iter_mut().filter(|it| !it.has_joined(&met)) {
        let Some((mate, _)) = &joiner.mate else { continue };
        joiner.node.replicate(met.shard_of(met.known(mate)?).primary.id())?;
    }
    // A copy takes as long as there is data, so this waits for as long as one is being made.
    loop {
        let mut is_copying = false;
        let synced = met.when(AGREEMENT, |now| {
            is_copying = false;
            for joiner in joiners.iter() {
                let node = now.known(&joiner.node.member.id)?;
                let info = &node.visited()?.info;
                is_copying |= info.number("master_sync_in_progress") == 1;
                let cause = info.get("master_link_error").map_or("read its log".into(), printable);
                ensure!(joiner.has_joined(now) && node.is_in_sync, "{} is not in sync: {cause}", node.address());
            }
            now.require_agreement()
        });
        if synced.is_ok() || !is_copying || interrupt::is_raised() {
            return synced;
        }
        interrupt::sleep(Duration::from_secs(1));
    }
}

//! `remove-node`: drain, hand over, forget and reset. It can be run again after any of those.

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use super::console::{Console, Plan};
use super::moves::{self, Move};
use super::status::Status;
use super::survey::{AGREEMENT, Node, Shard, Survey};
use super::{Entry, balance, failover};
use crate::remote::{Access, Address, Remote};

#[derive(Args)]
pub struct RemoveNode {
    #[command(flatten)]
    entry: Entry,
    /// A primary hands over to a replica that stays. If none stays, its slots move to the other shards
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    /// Remove the nodes' whole shards
    #[arg(long)]
    shard: bool,
    /// Forget a shard of which no node answers, and with it its keys. `fix` then gives its slots to the others
    #[arg(long)]
    lose_data: bool,
}

/// Who leaves, and how.
struct Removal<'a> {
    survey: &'a Survey,
    /// Replicas first.
    leavers: Vec<&'a Node>,
    /// Replicas that stay, and replace a primary that leaves.
    heirs: Vec<&'a Node>,
    moves: Vec<Move<'a>>,
}

impl RemoveNode {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let mut survey = Survey::take_settled(&self.entry.node, access)?;
        if !survey.moves().is_empty() {
            survey = Survey::take_at_rest(&self.entry.node, access)?;
        }
        let (mut named, mut forgotten) = (Vec::new(), Vec::new());
        for name in &self.nodes {
            match (survey.try_find(name)?, name.parse::<Address>().ok().and_then(|it| access.connect(&it).ok())) {
                (Some(node), _) if self.shard => named.extend(survey.shard_of(node).nodes()),
                (Some(node), _) => named.push(node),
                (None, Some(remote)) => forgotten.extend(left_over(&survey, remote)?),
                (None, None) => _ = survey.find(name)?,
            }
        }
        let mut leavers: Vec<_> =
            survey.nodes.iter().filter(|it| named.iter().any(|node| node.id() == it.id())).collect();
        leavers.sort_by_key(|node| node.is_primary());
        let mut removal = Removal { survey: &survey, leavers, heirs: Vec::new(), moves: Vec::new() };
        let mut plan = removal.plan(self.lose_data)?;
        for Remote { address, .. } in &forgotten {
            plan.step(
                "reset",
                format_args!("Reset {address}, which the cluster has forgotten"),
                json!({ "node": address }),
            );
        }
        if plan.is_empty() {
            return console.nothing_to_do("those nodes are not in the cluster");
        }
        if !console.approve(plan, "Go ahead?")? {
            return Ok(());
        }
        forgotten.iter_mut().try_for_each(reset)?;
        console.report(&Status::of(&removal.carry_out()?))
    }
}

/// A node that an earlier run had the cluster forget, and did not get to reset.
fn left_over(survey: &Survey, mut remote: Remote) -> Result<Option<Remote>> {
    let members = remote.members()?;
    let was_ours = members.iter().any(|member| survey.by_id(&member.id).is_some());
    ensure!(was_ours || members.len() == 1, "{} is in another cluster", remote.address);
    Ok(was_ours.then_some(remote))
}

fn reset(remote: &mut Remote) -> Result<()> {
    remote.call(&["CLUSTER", "RESET", "SOFT"]).map(drop)
}

impl<'a> Removal<'a> {
    fn is_leaving(&self, node: &Node) -> bool {
        self.leavers.iter().any(|it| it.id() == node.id())
    }

    fn plan(&mut self, may_lose_data: bool) -> Result<Plan> {
        let (survey, mut plan, mut drained) = (self.survey, Plan::default(), Vec::new());
        ensure!(
            survey.visits().any(|(node, _)| !self.is_leaving(node)),
            "no working node would be left, and the last copy of the data cannot be removed"
        );
        for shard in survey.shards() {
            let (primary, address) = (shard.primary, shard.primary.address());
            let staying: Vec<_> = shard.replicas.iter().copied().filter(|node| !self.is_leaving(node)).collect();
            if !self.is_leaving(primary) {
                self.require_a_copy_stays(&shard)?;
            } else if !staying.is_empty() {
                let heir = staying.iter().find(|node| node.is_ready_replica()).filter(|_| primary.is_serving());
                let heir = heir.with_context(|| {
                    format!("{address} cannot hand over, as it is not serving or no replica that stays is in sync")
                })?;
                let text =
                    format!("Make {} the primary in place of {address}, so that the shard stays", heir.address());
                plan.step("failover", text, json!({ "from": address, "to": heir.address() }));
                self.heirs.push(heir);
            } else if shard.slots().is_empty() {
                continue;
            } else if shard.nodes().any(|node| node.visit.is_ok()) {
                drained.push(primary.id());
            } else {
                let slots = shard.slots().brief();
                ensure!(
                    may_lose_data,
                    "{address} does not answer, and has the last copy of slots {slots}. Bring it back, or pass --lose-data"
                );
                plan.step(
                    "lose",
                    format_args!("Give up the keys of slots {slots} for good"),
                    json!({ "slots": shard.slots() }),
                );
            }
        }
        if !drained.is_empty() {
            survey.require_coverage()?;
            // Only shards that have slots take more, unless there are no others.
            let stays = |node: &&Node| survey.shard_of(node).nodes().any(|it| !self.is_leaving(it));
            let has_owners = survey.owners().any(|node| stays(&node));
            let takers = survey.primaries().filter(stays).filter(|node| !has_owners || !node.member.slots.is_empty());
            let primaries: Vec<_> = takers.chain(survey.owners().filter(|node| drained.contains(&node.id()))).collect();
            let transfers = balance::drain(&moves::layout(&primaries), |at| drained.contains(&primaries[at].id()));
            self.moves = Move::all(&primaries, transfers);
        }
        let mut whole = Plan::default();
        moves::describe(&mut whole, &self.moves)?;
        whole.append(plan);
        for node in &self.leavers {
            let rest = if node.visit.is_ok() {
                "and reset it, which leaves it running and empty"
            } else {
                "which does not answer"
            };
            let text = format!("Forget {} ({:.8}), {rest}", node.address(), node.id());
            whole.step("forget", text, json!({ "node": node.address(), "id": node.id() }));
        }
        Ok(whole)
    }

    fn require_a_copy_stays(&self, shard: &Shard<'_>) -> Result<()> {
        let leaver =
            shard.replicas.iter().find(|node| self.is_leaving(node) && (node.visit.is_ok() || node.is_in_sync));
        if let Some(leaver) = leaver.filter(|_| !shard.slots().is_empty()) {
            let (leaver, slots) = (leaver.address(), shard.slots().brief());
            ensure!(
                shard.primary.is_serving(),
                "{leaver} may have the last copy of slots {slots}, as their primary is not serving"
            );
        }
        Ok(())
    }

    fn carry_out(&self) -> Result<Survey> {
        let survey = self.survey;
        moves::carry_out(survey, &self.moves)?;
        for heir in &self.heirs {
            failover::promote(survey, heir, None)?;
        }
        let working = self.leavers.iter().filter(|node| node.visit.is_ok());
        let mut remotes = working.map(|node| survey.connect(node)).collect::<Result<Vec<_>>>()?;
        if !self.moves.is_empty() || !self.heirs.is_empty() {
            failover::let_clients_leave(&mut remotes)?;
        }
        let (stayer, _) = survey.visits().find(|(node, _)| !self.is_leaving(node)).context("no node stays")?;
        let (now, mut contact) = (Survey::take(&stayer.route, &survey.access)?, survey.connect(stayer)?);
        // From here on a node's data is dropped, so the cluster must still be as the plan left it.
        for leaver in self.leavers.iter().filter(|node| node.visit.is_ok()) {
            let is_needed = now.by_id(leaver.id()).is_some_and(|node| !node.member.slots.is_empty());
            ensure!(!is_needed, "{} has become the primary of some slots; run this again", leaver.address());
        }
        for leaver in &self.leavers {
            contact.call(&["CLUSTER", "FORGET", leaver.id()])?;
            remotes.iter_mut().filter(|remote| remote.address == leaver.route).try_for_each(reset)?;
        }
        now.when(AGREEMENT, Survey::require_agreement)
    }
}

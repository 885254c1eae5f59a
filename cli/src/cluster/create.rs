//! Forming a cluster. Each step first looks whether it is done, so an interrupted formation can be run again.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use slotwise_gossip::even_share;
use slotwise_proto::slot::SLOT_COUNT;

use super::console::{Console, Plan, spinner};
use super::newcomer::Newcomer;
use super::status::Status;
use super::survey::Survey;
use crate::interrupt;
use crate::remote::{Access, Address, Remote};
use crate::slots::Slots;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_VOTERS: usize = 7;

/// Called while waiting; an error ends the wait.
pub type Watch<'a> = &'a mut dyn FnMut() -> Result<()>;

#[derive(Args)]
pub struct Create {
    #[arg(value_name = "HOST:PORT", required = true)]
    nodes: Vec<Address>,
    /// Replicas of each primary
    #[arg(long, default_value_t = 0)]
    replicas: u16,
}

impl Create {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let remotes = self.nodes.iter().map(|node| access.connect(node)).collect::<Result<_>>()?;
        let mut formation = Formation::new(remotes, self.replicas.into())?;
        formation.check_nodes_are_new()?;
        if !console.approve(formation.plan(), "Create this cluster?")? {
            return Ok(());
        }
        let waiting = spinner("Forming the cluster");
        formation.carry_out(&mut interrupt::check)?;
        drop(waiting);
        console.report(&Status::of(&Survey::take(&self.nodes[0], access)?))
    }
}

pub struct Formation {
    /// Each starts with its primary.
    shards: Vec<Vec<Newcomer>>,
}

impl Formation {
    pub fn new(remotes: Vec<Remote>, replicas: usize) -> Result<Self> {
        ensure!(remotes.len() / (replicas + 1) <= SLOT_COUNT, "a cluster has at most {SLOT_COUNT} shards");
        Ok(Self { shards: Newcomer::into_shards(Newcomer::inspect(remotes)?, replicas)? })
    }

    /// A node may have what an earlier run of this same formation gave it, and nothing else.
    fn check_nodes_are_new(&mut self) -> Result<()> {
        let ids: Vec<_> = self.shards.iter().flatten().map(|node| node.member.id.clone()).collect();
        for shard in 0..self.shards.len() {
            let (slots, primary) = (self.slots(shard), self.shards[shard][0].member.id.clone());
            for node in &mut self.shards[shard] {
                let follows_another = node.member.primary.as_ref().is_some_and(|id| *id != primary);
                node.require_no_strangers(|id| !follows_another && ids.iter().any(|it| it == id))?;
                if node.member.id != primary || node.member.slots != slots {
                    node.require_no_slots()?;
                }
                node.require_no_keys()?;
            }
        }
        Ok(())
    }

    fn slots(&self, shard: usize) -> Slots {
        even_share(shard, self.shards.len()).collect()
    }

    fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        for (number, shard) in self.shards.iter().enumerate() {
            let (slots, primary) = (self.slots(number), shard[0].address());
            let replicas: Vec<_> = shard[1..].iter().map(Newcomer::address).collect();
            let followers: String = replicas.iter().map(|replica| format!(", replica {replica}")).collect();
            let details = json!({ "slots": slots, "primary": primary, "replicas": replicas });
            plan.step("shard", format_args!("slots {slots}: primary {primary}{followers}"), details);
        }
        plan
    }

    pub fn carry_out(&mut self, watch: Watch) -> Result<()> {
        for shard in 0..self.shards.len() {
            let (slots, Newcomer { remote, member, .. }) = (self.slots(shard), &mut self.shards[shard][0]);
            if member.slots.is_empty() && member.is("master") {
                remote.call(&slots.after(&["CLUSTER", "ADDSLOTSRANGE"]))?;
            }
        }
        self.introduce()?;
        let (per_shard, count) = (self.shards[0].len(), self.shards[0].len() * self.shards.len());
        self.wait_for_each("meet the others", watch, |node| Ok(node.members()?.len() >= count))?;
        for shard in &mut self.shards {
            let primary = shard[0].member.id.clone();
            shard[1..].iter_mut().try_for_each(|node| node.replicate(&primary))?;
        }
        self.wait_for_each("get in sync", watch, |node| {
            let info = node.fields(&["CLUSTER", "INFO"])?;
            let at_least = |name, least| info.number(name) >= least as u64;
            Ok(at_least("cluster_shard_in_sync", per_shard) && at_least("cluster_shard_voters", count.min(MAX_VOTERS)))
        })?;
        self.wait_until_serving(watch)
    }

    /// Also tells nodes that know each other where they are now.
    pub fn introduce(&mut self) -> Result<()> {
        let mut nodes = self.shards.iter_mut().flatten();
        let Some(first) = nodes.next() else { return Ok(()) };
        nodes.try_for_each(|node| node.meet(&first.place.host, &first.member))
    }

    /// Waits until every node reports a whole cluster, and all give the same addresses and roles.
    pub fn wait_until_serving(&mut self, watch: Watch) -> Result<()> {
        let mut first_view = None;
        let first = self.shards[0][0].address().clone();
        self.wait_for_each("agree that every slot is served", watch, |node| {
            let roles = node.members()?.into_iter().map(|it| (it.id, it.address, it.primary, it.slots));
            let mut view: Vec<_> = roles.collect();
            view.sort_by(|a, b| a.0.cmp(&b.0));
            if node.address == first {
                first_view = Some(view.clone());
            }
            Ok(first_view == Some(view) && node.fields(&["CLUSTER", "INFO"])?.get("cluster_state") == Some("ok"))
        })
    }

    /// Waits for a round in which every node passes the test.
    fn wait_for_each(
        &mut self,
        goal: &str,
        watch: Watch,
        mut test: impl FnMut(&mut Remote) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        'round: loop {
            watch()?;
            for Newcomer { remote, member, .. } in self.shards.iter_mut().flatten() {
                if !test(remote)? {
                    let (address, bus_port) = (&remote.address, member.bus_port);
                    ensure!(
                        Instant::now() < deadline,
                        "{address} did not {goal} in time. Can the nodes reach each other's bus ports, such as \
                         {bus_port}, and have they the same secret? `slotwise cluster status {address}` shows more"
                    );
                    thread::sleep(Duration::from_millis(20));
                    continue 'round;
                }
            }
            return Ok(());
        }
    }
}

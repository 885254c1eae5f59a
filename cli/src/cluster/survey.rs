//! The cluster as one node lists it, with what each node says of itself. Every verb plans from one of these.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use slotwise_gossip::placement::Place;

use super::moves::Task;
use crate::remote::{Access, Address, Remote};
use crate::replies::{Fields, Member, Pairs, items};
use crate::slots::Slots;
use crate::{interrupt, parallel, text};

/// How many nodes are asked at once.
pub const VISITS: usize = 64;
/// A frozen node holds a survey up for this long.
const VISIT_TIMEOUT: Duration = Duration::from_secs(3);
/// Ample for news to spread, or for a vote.
pub const AGREEMENT: Duration = Duration::from_secs(20);

pub struct Survey {
    /// Each primary by its first slot, followed by its replicas.
    pub nodes: Vec<Node>,
    pub access: Access,
}

pub struct Node {
    /// As the node that was asked first lists it.
    pub member: Member,
    /// Where we reach it.
    pub route: Address,
    pub is_in_sync: bool,
    pub visit: Result<Visit>,
}

/// What a node says when it is asked directly.
pub struct Visit {
    pub myself: Member,
    pub info: Fields,
    pub cluster: Fields,
    pub zone: Option<String>,
    /// The moves that it has not finished, as source or target.
    pub moves: Vec<Task>,
    /// A digest of the members, roles and slots that it lists.
    view: u64,
}

pub struct Shard<'a> {
    pub primary: &'a Node,
    pub replicas: Vec<&'a Node>,
}

impl<'a> Shard<'a> {
    pub fn slots(&self) -> &'a Slots {
        &self.primary.member.slots
    }

    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> {
        [self.primary].into_iter().chain(self.replicas.iter().copied())
    }
}

impl Node {
    pub fn id(&self) -> &str {
        &self.member.id
    }

    pub fn address(&self) -> &Address {
        &self.member.address
    }

    pub fn is_primary(&self) -> bool {
        self.member.primary.is_none()
    }

    /// Fails with the reason why it could not be asked.
    pub fn visited(&self) -> Result<&Visit> {
        self.visit.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub fn is_serving(&self) -> bool {
        self.visit.as_ref().is_ok_and(|visit| is_serving(&visit.cluster))
    }

    /// A replica that could take over now.
    pub fn is_ready_replica(&self) -> bool {
        !self.is_primary() && self.is_in_sync && self.visit.is_ok()
    }

    pub fn keys(&self) -> Option<u64> {
        self.visit.as_ref().ok().map(|visit| visit.info.key_count())
    }

    /// A number of INFO.
    pub fn figure(&self, name: &str) -> Option<u64> {
        self.visit.as_ref().ok().map(|visit| visit.info.number(name))
    }

    pub fn place(&self) -> Place {
        Place { host: self.address().host.clone(), zone: self.visit.as_ref().ok().and_then(|it| it.zone.clone()) }
    }

    pub fn role(&self) -> &'static str {
        if self.is_primary() { "primary" } else { "replica" }
    }

    pub fn state(&self) -> &'static str {
        match self.visit {
            _ if self.member.is("fail") => "offline",
            Err(_) => "unreachable",
            Ok(_) if self.member.is("fail?") => "suspected",
            Ok(_) if self.is_primary() => ["waiting", "serving"][usize::from(self.is_serving())],
            Ok(_) => ["not in sync", "in sync"][usize::from(self.is_in_sync)],
        }
    }
}

/// Whether a primary's CLUSTER INFO says that it serves its slots. Redis says so only of the whole cluster.
pub fn is_serving(cluster: &Fields) -> bool {
    cluster.get("cluster_my_slots_served").map_or(cluster.get("cluster_state") == Some("ok"), |it| it == "1")
}

impl Survey {
    pub fn take(entry: &Address, access: &Access) -> Result<Self> {
        Self::through(access.connect(entry)?, access)
    }

    /// Takes a survey, and gives news a moment to reach every node.
    pub fn take_settled(entry: &Address, access: &Access) -> Result<Self> {
        Self::take(entry, access)?.settled()
    }

    fn settled(self) -> Result<Self> {
        if self.dissenters().is_empty() {
            return Ok(self);
        }
        self.when(Duration::from_secs(2), Self::require_agreement).or_else(|_| self.again())
    }

    fn through(mut remote: Remote, access: &Access) -> Result<Self> {
        let mut members = remote.members()?;
        let in_sync = in_sync_ids(&mut remote)?;
        let rank = |head: &Member| (head.slots.first().unwrap_or(u16::MAX), head.address.clone());
        let ranks: std::collections::HashMap<_, _> = members.iter().map(|it| (it.id.clone(), rank(it))).collect();
        members.sort_by_cached_key(|it| {
            (ranks.get(it.primary.as_ref().unwrap_or(&it.id)).cloned(), it.primary.is_some(), it.address.clone())
        });
        let entry = &remote.address;
        let nodes = parallel::map(VISITS, members, |member| {
            let route = if member.is("myself") { entry } else { &member.address }.clone();
            Node { is_in_sync: in_sync.contains(&member.id), visit: visit(&member, &route, access), route, member }
        });
        Ok(Self { nodes, access: access.clone() })
    }

    /// A new survey, through the same node if it still answers.
    pub fn again(&self) -> Result<Self> {
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        nodes.sort_by_key(|node| (node.visit.is_err(), !node.member.is("myself")));
        let mut survey = Err(anyhow!("no node answers"));
        for node in nodes {
            let connect = || self.access.connect_within(&node.route, VISIT_TIMEOUT);
            survey = survey.or_else(|_| Self::through(connect()?, &self.access));
        }
        survey
    }

    /// Surveys until one passes the test.
    pub fn when(&self, patience: Duration, mut test: impl FnMut(&Self) -> Result<()>) -> Result<Self> {
        interrupt::retry(patience, || self.again().and_then(|survey| test(&survey).map(|()| survey)))
    }

    /// Waits for as long as work of unknown length goes on, and every primary with slots answers.
    pub fn after(&self, is_busy: impl Fn(&Self) -> bool) -> Result<Self> {
        let settled = || self.again().and_then(Self::settled);
        interrupt::retry(Duration::MAX, || match settled() {
            Ok(now) if is_busy(&now) && now.owners().all(|node| node.visit.is_ok()) => bail!("busy"),
            outcome => Ok(outcome),
        })?
    }

    pub fn connect(&self, node: &Node) -> Result<Remote> {
        self.access.connect(&node.route)
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_primary())
    }

    /// The primaries that have slots.
    pub fn owners(&self) -> impl Iterator<Item = &Node> {
        self.primaries().filter(|node| !node.member.slots.is_empty())
    }

    pub fn shards(&self) -> impl Iterator<Item = Shard<'_>> {
        self.primaries().map(|primary| self.shard_of(primary))
    }

    pub fn shard_of<'a>(&'a self, node: &'a Node) -> Shard<'a> {
        let primary = node.member.primary.as_ref().and_then(|id| self.by_id(id)).unwrap_or(node);
        let replicas = self.nodes.iter().filter(|it| it.member.primary.as_deref() == Some(primary.id()));
        Shard { primary, replicas: replicas.collect() }
    }

    pub fn by_id(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id() == id)
    }

    /// The node that had this id in an earlier survey.
    pub fn known(&self, id: &str) -> Result<&Node> {
        self.by_id(id).with_context(|| format!("node {id:.8} is not in the cluster"))
    }

    /// The node that the survey went through.
    pub fn entry(&self) -> &Node {
        self.nodes.iter().find(|node| node.member.is("myself")).unwrap_or(&self.nodes[0])
    }

    /// Finds a node by its address, or by the start of its id.
    pub fn find(&self, name: &str) -> Result<&Node> {
        self.try_find(name)?.with_context(|| {
            format!(
                "no node of this cluster is called {name:?}; `slotwise cluster status {}` lists them",
                self.entry().route
            )
        })
    }

    pub fn try_find(&self, name: &str) -> Result<Option<&Node>> {
        let (address, prefix) = (name.parse::<Address>().ok(), name.to_ascii_lowercase());
        let is_named = |node: &&Node| match &address {
            Some(address) => {
                let by_name =
                    node.member.hostname.as_ref() == Some(&address.host) && node.address().port == address.port;
                by_name || [node.address(), &node.route].contains(&address)
            }
            None => !prefix.is_empty() && node.id().starts_with(&prefix),
        };
        match (&self.nodes.iter().filter(is_named).collect::<Vec<_>>()[..], &address) {
            ([node], _) => Ok(Some(node)),
            // It may be another name for a node.
            ([], Some(address)) => {
                let id = self.access.connect(address).and_then(|mut remote| remote.text(&["CLUSTER", "MYID"]));
                Ok(id.ok().and_then(|id| self.by_id(&id)))
            }
            ([], None) => Ok(None),
            (nodes, _) => {
                let names = nodes.iter().map(|node| format!("{:.12} at {}", node.id(), node.address()));
                bail!("{name:?} fits several nodes ({}); give more of an id", text::list(names))
            }
        }
    }

    /// The primary of the named node's shard.
    pub fn find_primary(&self, name: &str) -> Result<&Node> {
        Ok(self.shard_of(self.find(name)?).primary)
    }

    pub fn unassigned(&self) -> Slots {
        let assigned: Slots = self.nodes.iter().flat_map(|node| node.member.slots.iter()).collect();
        Slots::all().filter(|slot| !assigned.contains(slot))
    }

    /// Each move that is under way, once.
    pub fn moves(&self) -> Vec<&Task> {
        let mut moves: Vec<_> = self.visits().flat_map(|(_, visit)| &visit.moves).collect();
        moves.sort_by_key(|task| (&task.id, std::cmp::Reverse(task.keys_moved)));
        moves.dedup_by_key(|task| &task.id);
        moves
    }

    /// The nodes that answered.
    pub fn visits(&self) -> impl Iterator<Item = (&Node, &Visit)> {
        self.nodes.iter().filter_map(|node| Some((node, node.visit.as_ref().ok()?)))
    }

    /// The slots that are marked for a move key by key.
    pub fn open_slots(&self) -> Slots {
        self.visits().flat_map(|(_, visit)| &visit.myself.open_slots).map(|open| open.slot).collect()
    }

    /// The nodes that list other members, roles or slots than the first one does.
    pub fn dissenters(&self) -> Vec<&Node> {
        let view = digest(self.nodes.iter().map(|node| &node.member));
        self.visits().filter(|(_, visit)| visit.view != view).map(|(node, _)| node).collect()
    }

    pub fn require_agreement(&self) -> Result<()> {
        let others = text::list(self.dissenters().into_iter().map(Node::address));
        ensure!(others.is_empty(), "{} and {others} disagree about members or slots", self.entry().address());
        Ok(())
    }

    /// Fails unless each slot is served by one primary that answers.
    pub fn require_coverage(&self) -> Result<()> {
        let remedy = format!("`slotwise cluster check {}` says what to do", self.entry().route);
        for owner in self.owners() {
            owner
                .visited()
                .with_context(|| format!("the primary of slots {} is out of reach", owner.member.slots.brief()))?;
            ensure!(owner.is_serving(), "{} is not serving its slots; {remedy}", owner.address());
        }
        let (unassigned, open) = (self.unassigned(), self.open_slots());
        ensure!(unassigned.is_empty(), "slots {} have no owner; {remedy}", unassigned.brief());
        ensure!(open.is_empty(), "slots {} are half moved; {remedy}", open.brief());
        Ok(())
    }

    /// The cluster once any moves have ended, as long as it then serves every slot.
    pub fn take_at_rest(entry: &Address, access: &Access) -> Result<Self> {
        let mut survey = Self::take_settled(entry, access)?;
        if !survey.moves().is_empty() {
            eprintln!("Waiting for {} under way to end.", text::count(survey.moves().len(), "move"));
            survey = survey.after(|now| !now.moves().is_empty())?;
        }
        survey.require_coverage()?;
        survey.require_agreement().map(|()| survey)
    }
}

fn visit(member: &Member, address: &Address, access: &Access) -> Result<Visit> {
    let mut remote = access.connect_within(address, VISIT_TIMEOUT)?;
    let members = remote.members()?;
    let myself = members.iter().find(|it| it.is("myself") && it.id == member.id);
    Ok(Visit {
        myself: myself.with_context(|| format!("another node now listens at {address}"))?.clone(),
        view: digest(members.iter()),
        info: remote.fields(&["INFO"])?,
        cluster: remote.fields(&["CLUSTER", "INFO"])?,
        zone: remote.setting("availability-zone")?,
        moves: Task::unfinished(&mut remote)?,
    })
}

fn digest<'a>(members: impl Iterator<Item = &'a Member>) -> u64 {
    members.fold(0, |sum, member| {
        let mut hasher = DefaultHasher::new();
        (&member.id, &member.primary, member.slots.to_string()).hash(&mut hasher);
        sum.wrapping_add(hasher.finish())
    })
}

/// CLUSTER SHARDS calls a replica online only while it is in sync.
pub fn in_sync_ids(remote: &mut Remote) -> Result<Vec<String>> {
    let shards = remote.call(&["CLUSTER", "SHARDS"])?;
    let nodes = items(&shards).iter().filter_map(|shard| Pairs::of(shard).get("nodes")).flat_map(items).map(Pairs::of);
    Ok(nodes.filter(|node| node.text("health") == "online").map(|node| node.text("id")).collect())
}

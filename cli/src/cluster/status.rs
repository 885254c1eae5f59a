//! The cluster as one node lists it, with what each node says of itself.

use std::{fmt, thread};

use anyhow::Result;
use serde::Serialize;
use slotwise_proto::resp::Value;
use slotwise_proto::slot::SLOT_COUNT;

use crate::remote::{Address, Member, Remote, printable};

/// How many nodes are asked at once.
const VISITS: usize = 64;

#[derive(Serialize)]
pub struct Status {
    /// Every slot has a primary that answers and serves.
    pub serving: bool,
    slots_served: usize,
    shards: Vec<Shard>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Shard {
    slots: Vec<[u16; 2]>,
    /// The primary comes first.
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    id: String,
    address: String,
    role: &'static str,
    state: &'static str,
    keys: Option<u64>,
}

/// What a node says when it is asked directly.
struct Visit {
    keys: u64,
    is_serving: bool,
    waits_for: Option<String>,
}

impl Status {
    pub fn gather(address: &Address, password: Option<&str>) -> Result<Self> {
        let mut remote = Remote::connect(address, password)?;
        let mut members = remote.members()?;
        let in_sync = in_sync_ids(&remote.call(&["CLUSTER", "SLOTS"])?);
        members.sort_by_key(|it| (it.slots.first().map_or(u16::MAX, |range| *range.start()), it.address.to_string()));
        let visits = members.chunks(VISITS).flat_map(|batch| {
            thread::scope(|scope| {
                let route =
                    |member: &Member| if member.is("myself") { address.clone() } else { member.address.clone() };
                let visits: Vec<_> =
                    batch.iter().map(|it| scope.spawn(move || visit(it, &route(it), password))).collect();
                visits.into_iter().map(|visit| visit.join().expect("a visit does not panic")).collect::<Vec<_>>()
            })
        });
        let nodes: Vec<_> = members.iter().zip(visits).collect();

        let mut status = Self { serving: false, slots_served: 0, shards: Vec::new(), problems: Vec::new() };
        for (head, visit) in nodes.iter().filter(|(member, _)| member.primary.is_none()) {
            if visit.as_ref().is_ok_and(|visit| visit.is_serving) {
                status.slots_served += head.slots.iter().map(ExactSizeIterator::len).sum::<usize>();
            }
            let mates = nodes.iter().filter(|(it, _)| it.id == head.id || it.primary.as_ref() == Some(&head.id));
            let mut nodes: Vec<_> =
                mates.map(|(it, visit)| status.describe(it, visit, in_sync.contains(&it.id))).collect();
            nodes.sort_by_key(|node| node.role);
            status.shards.push(Shard { slots: head.slots.iter().map(|it| [*it.start(), *it.end()]).collect(), nodes });
        }
        let assigned: usize = members.iter().flat_map(|member| &member.slots).map(ExactSizeIterator::len).sum();
        if assigned < SLOT_COUNT {
            let missing = SLOT_COUNT - assigned;
            status.problems.push(format!("{missing} slots have no owner: CLUSTER ADDSLOTSRANGE gives them one"));
        }
        status.serving = status.slots_served == SLOT_COUNT;
        Ok(status)
    }

    fn describe(&mut self, member: &Member, visit: &Result<Visit>, is_in_sync: bool) -> Node {
        let address = member.address.to_string();
        let state = match visit {
            _ if member.is("fail") => "offline",
            Err(_) => "unreachable",
            Ok(_) if member.is("fail?") => "suspected",
            Ok(visit) if member.is("master") => ["waiting", "serving"][usize::from(visit.is_serving)],
            Ok(_) => ["not in sync", "in sync"][usize::from(is_in_sync)],
        };
        match visit {
            Err(error) => self.problems.push(format!("{error:#}")),
            Ok(Visit { waits_for: Some(it), .. }) => {
                self.problems.push(format!("the shard of {address} waits for {it}"))
            }
            Ok(_) => {}
        }
        let role = if member.is("master") { "primary" } else { "replica" };
        Node { id: member.id.clone(), address, role, state, keys: visit.as_ref().ok().map(|visit| visit.keys) }
    }
}

fn visit(member: &Member, address: &Address, password: Option<&str>) -> Result<Visit> {
    let mut remote = Remote::connect(address, password)?;
    let id = remote.call(&["CLUSTER", "MYID"])?;
    anyhow::ensure!(id.text() == Some(&member.id), "another node now listens at {address}");
    let info = remote.fields(&["CLUSTER", "INFO"])?;
    Ok(Visit {
        keys: remote.key_count()?,
        is_serving: info.get("cluster_my_slots_served") == Some("1"),
        waits_for: info.get("cluster_shard_waits_for").map(printable),
    })
}

/// CLUSTER SLOTS lists only the replicas that are in sync.
fn in_sync_ids(slots: &Value) -> Vec<String> {
    let nodes = slots.items().into_iter().flatten().filter_map(Value::items).flatten();
    nodes.filter_map(|node| Some(node.items()?.get(2)?.text()?.to_owned())).collect()
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = || self.shards.iter().flat_map(|shard| &shard.nodes);
        let width = nodes().map(|node| node.address.len()).max().unwrap_or(0);
        writeln!(f, "{:width$}  {:8}  {:7}  {:11}  {:>9}  SLOTS", "NODE", "ID", "ROLE", "STATE", "KEYS")?;
        for shard in &self.shards {
            let range =
                |&[first, last]: &[u16; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
            let mut slots = shard.slots.iter().map(range).collect::<Vec<_>>().join(" ");
            for Node { id, address, role, state, keys } in &shard.nodes {
                let (keys, slots) = (keys.map_or("?".into(), |keys| keys.to_string()), std::mem::take(&mut slots));
                let line = format!("{address:width$}  {id:8.8}  {role:7}  {state:11}  {keys:>9}  {slots}");
                writeln!(f, "{}", line.trim_end())?;
            }
        }
        writeln!(f, "{} of {SLOT_COUNT} slots are served.", self.slots_served)?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "Problem: {problem}"))
    }
}

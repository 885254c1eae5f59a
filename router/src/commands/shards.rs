//! Reaches every shard, whatever the slot map says.
//!
//! No node redirects a command without keys: it answers for whatever it holds, even as a replica. So under a stale map
//! a shard would be missed or counted twice. Instead, each node is asked which slots it leads before the command, and
//! for commands about keys again after it. The command is done when the answers account for every slot.

use slotwise_proto::resp::Value;
use slotwise_proto::slot::SlotSet;

use super::prelude::*;
use crate::topology::{Map, Node, Shard};
use crate::upstream::{Lane, Patience, Profile, is_unanswered};

/// A primary, in its own words.
pub struct Claim {
    pub node: Node,
    pub replicas: Vec<Node>,
    slots: SlotSet,
}

impl Claim {
    fn of(node: Node, view: &Map) -> Option<Self> {
        let shard = view.shards.iter().find(|shard| shard.primary == node)?;
        Some(Self { node, replicas: shard.replicas.clone(), slots: SlotSet::of(&shard.slots) })
    }
}

/// What a command needs when slots change hands while it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It is not about keys, and no node may run it twice.
    OncePerNode,
    /// It is sent again to the new owner of a slot that has moved.
    EverySlot,
    /// It starts over.
    OncePerSlot,
}

#[derive(Default)]
pub struct Answers(pub Vec<(Claim, Vec<u8>)>);

impl Answers {
    pub fn replies(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.0.iter().map(|(_, reply)| &reply[..])
    }

    pub fn has_node(&self, node: Node) -> bool {
        self.0.iter().any(|(claim, _)| claim.node == node)
    }

    /// Whether two of the replies may speak of the same slot.
    pub fn overlap(&self) -> bool {
        let mut unseen = SlotSet::all();
        self.0.iter().any(|(claim, _)| {
            let was_seen = !claim.slots.is_subset(&unseen);
            unseen.remove_all(&claim.slots);
            was_seen
        })
    }
}

/// Sends one request to each of the nodes, and to no other.
pub async fn send_to(lane: &Lane, nodes: &[Node], request: &[u8], is_read: bool) -> Outcome<Vec<Vec<u8>>> {
    let mut exchange = Exchange::default();
    nodes.iter().for_each(|&node| exchange.send(lane, Order { is_read, ..Order::read(Target::Node(node)) }, request));
    exchange.finish(lane).await;
    let replies = exchange.replies();
    if replies.has_overflowed() { Err(Error::RepliesTooLarge) } else { Ok(replies.all().map(<[u8]>::to_vec).collect()) }
}

/// Asks nodes about themselves, with the router's login, or failing that with the client's.
pub async fn inquire(lane: &Lane, nodes: &[Node], words: &[&str]) -> Outcome<Vec<Vec<u8>>> {
    let (worker, request) = (&lane.worker, encode(words));
    let login = worker.common.config.login.iter().map(|word| word.clone().into()).collect();
    let mut replies = send_to(&worker.lane(&Profile { login, ..Profile::default() }), nodes, &request, true).await?;
    for (&node, reply) in nodes.iter().zip(&mut replies) {
        if reply.starts_with(b"-") && !is_unanswered(reply) {
            *reply = send_to(&worker.lane(&lane.profile.for_pushes()), &[node], &request, true).await?.remove(0);
        }
    }
    Ok(replies)
}

/// The map as each node sees it now, which is empty if the node is down.
pub async fn views(lane: &Lane, nodes: &[Node]) -> Outcome<Vec<Map>> {
    let mut views = Vec::new();
    for (&node, reply) in nodes.iter().zip(inquire(lane, nodes, &["CLUSTER", "SLOTS"]).await?) {
        views.push(match reply {
            _ if is_unanswered(&reply) => Map::default(),
            // It will refuse the command too, which INFO passes over and the others report.
            _ if reply.starts_with(b"-BUSY") => Map::clone(&lane.worker.map()),
            _ => Value::read(&mut checked(&reply[..])?).ok().and_then(|it| Map::parse(&it, node)).unwrap_or_default(),
        });
    }
    Ok(views)
}

/// The nodes that now lead some of the `wanted` slots, and the slots that none of them leads. It begins with the
/// router's map, and goes on to the primaries that the nodes name.
pub async fn census(lane: &Lane, wanted: &SlotSet) -> Outcome<(Vec<Claim>, SlotSet)> {
    let leaders = |view: &Map, slots: &SlotSet| -> Vec<Node> {
        let is_wanted = |shard: &&Shard| SlotSet::of(&shard.slots).meets(slots);
        view.shards.iter().filter(is_wanted).map(|shard| shard.primary).collect()
    };
    let (mut claims, mut missing, mut asked) = (Vec::new(), wanted.clone(), Vec::new());
    let mut nodes = leaders(&lane.worker.map(), wanted);
    while !nodes.is_empty() {
        let views = views(lane, &nodes).await?;
        let found = nodes.iter().zip(&views).filter_map(|(node, view)| Claim::of(node, view));
        claims.extend(found.filter(|claim| claim.slots.meets(wanted)).inspect(|it| missing.remove_all(&it.slots)));
        asked.append(&mut nodes);
        nodes.extend(views.iter().flat_map(|view| leaders(view, &missing)).filter(|node| !asked.contains(node)));
        nodes.sort();
        nodes.dedup();
    }
    claims.sort_by_key(|claim| claim.slots.iter().next());
    Ok((claims, missing))
}

/// Waits until all the `wanted` slots have primaries, and gives those in the order of their first slots.
pub async fn primaries(lane: &Lane, wanted: &SlotSet, patience: &mut Patience) -> Outcome<Vec<Claim>> {
    loop {
        match census(lane, wanted).await? {
            (claims, missing) if missing.is_empty() => return Ok(claims),
            _ => patience.wait(&lane.worker).await?,
        }
    }
}

/// Runs a request on the primaries of the `wanted` slots.
pub async fn gather(lane: &Lane, wanted: &SlotSet, request: &[u8], is_read: bool, reach: Reach) -> Outcome<Answers> {
    let (mut answers, mut left, mut patience) = (Answers::default(), wanted.clone(), Patience::new(&lane.worker));
    let passes = async {
        loop {
            let mut claims = primaries(lane, &left, &mut patience).await?;
            let has_run = |claim: &mut Claim| reach == Reach::OncePerNode && answers.has_node(claim.node);
            claims.extract_if(.., has_run).for_each(|claim| left.remove_all(&claim.slots));
            let nodes: Vec<_> = claims.iter().map(|claim| claim.node).collect();
            let replies = send_to(lane, &nodes, request, is_read).await?;
            let after = if reach == Reach::OncePerNode { Vec::new() } else { views(lane, &nodes).await? };
            let mut has_changed = false;
            for (at, (mut claim, reply)) in claims.into_iter().zip(replies).enumerate() {
                if is_unanswered(&reply) {
                    continue;
                }
                let mut kept = claim.slots.clone();
                // An error is the outcome, wherever the slots have gone.
                if let Some(view) = after.get(at).filter(|_| !reply.starts_with(b"-")) {
                    let now = Claim::of(claim.node, view).map(|claim| claim.slots).unwrap_or_default();
                    has_changed |= now != kept;
                    kept.keep_only(&now);
                    // It may have answered for slots that it gained, of whose move their old owner has yet to hear.
                    claim.slots.add_all(&now);
                }
                left.remove_all(&kept);
                answers.0.push((claim, reply));
            }
            if reach == Reach::OncePerSlot && (has_changed || !left.is_empty() || answers.overlap()) {
                (answers, left) = (Answers::default(), wanted.clone());
            }
            if left.is_empty() {
                return Ok(());
            }
            patience.wait(&lane.worker).await?;
        }
    };
    match passes.await {
        Err(Error::Unavailable) if !is_read && !answers.0.is_empty() => Err(Error::Uncertain),
        outcome => outcome.map(|()| answers),
    }
}

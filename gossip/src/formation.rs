//! How new nodes form a cluster by themselves, from their seeds and a wanted shape.
//!
//! Each new node names, in its directory entry, the node that answers at its first seed. That node is the *founder*.
//! Once enough nodes name it, every other seed is among them, and it knows of no slot with an owner, it chooses a
//! *roster*: the nodes and their roles. The roster is part of its shard's record, so it is on disk before anybody hears
//! of it. Each node then takes the role that it is given.
//!
//! There is one first seed, so a partition cannot make two clusters. A node that has taken a role, or has seen a
//! cluster, never takes part again, so a founder that has lost its disk finds nobody to form a second one with.

use std::cmp::Reverse;

use rand::RngExt;
use tracing::{info, warn};

use crate::SLOTS;
use crate::admin::Request;
use crate::context::{Context, Millis};
use crate::detector::Detector;
use crate::membership::introduce;
use crate::placement::{Place, arrange};
use crate::wire::{Candidacy, Member, NodeId, Roster, Shape, Welcome};

const SEED_RETRY: Millis = 500;
const REQUEST_RETRY: Millis = 200;
const COMPLAINT_GAP: Millis = 10_000;

#[derive(Default)]
pub struct Formation {
    /// For each seed: the nonce of our greeting, and who last answered it.
    seeds: Vec<(u64, Option<NodeId>)>,
    next_seeding: Millis,
    next_request: Millis,
    next_complaint: Option<Millis>,
}

impl Shape {
    fn size(self) -> usize {
        self.shards as usize * (self.replicas as usize + 1)
    }
}

impl Roster {
    pub(crate) fn is_valid(&self) -> bool {
        (1..=SLOTS.min(self.nodes.len())).contains(&(self.shards as usize))
    }

    pub(crate) fn slots(&self, shard: usize) -> Vec<u16> {
        even_share(shard, self.shards as usize).collect()
    }
}

/// The slots of one shard of a new cluster.
pub fn even_share(shard: usize, shards: usize) -> std::ops::Range<u16> {
    let start = |shard| ((shard * SLOTS + shards / 2) / shards) as u16;
    start(shard)..start(shard + 1)
}

impl Formation {
    pub fn welcomed(&mut self, from: NodeId, welcome: &Welcome) -> bool {
        let seed = self.seeds.iter_mut().find(|(nonce, _)| *nonce == welcome.nonce);
        seed.map(|(_, answerer)| *answerer = Some(from)).is_some()
    }

    /// Gives the next thing for this node to do to its own shard.
    pub fn tick(&mut self, cx: &mut Context, detector: &Detector) -> Option<Request> {
        let Some(shape) = cx.config.shape.filter(|_| !cx.myself().has_formed()) else {
            stand(cx, None);
            return None;
        };
        let rosters = cx.directory.records().filter_map(|record| record.roster.as_deref());
        let role = rosters.filter_map(|it| Some((it.clone(), it.nodes.iter().position(|&node| node == cx.me)?))).next();
        let record = cx.my_record();
        let has_role = record.primary != cx.me || !record.claims.is_empty();
        // Other shards' claims can arrive before the roster does, but the claim to the first slot comes with it.
        let is_too_late =
            cx.directory.owners().get(0).is_some() || cx.directory.records().any(|it| it.roster.is_some());
        if has_role || (is_too_late && role.is_none()) {
            retire(cx);
            return None;
        }
        self.greet_seeds(cx);
        stand(cx, Some(Candidacy { shape, founder: self.seeds.first().and_then(|&(_, answerer)| answerer) }));
        if cx.now < self.next_request {
            return None;
        }
        self.next_request = cx.now + REQUEST_RETRY;
        let Some((roster, place)) = role else {
            return self
                .choose(cx, detector, shape)
                .map(Request::Found)
                .map_err(|it| self.complain(cx, shape, &it))
                .ok();
        };
        let shard = place % roster.shards as usize;
        if place != shard {
            // The shard may have failed over already.
            let record = cx.directory.record(cx.directory.entry(roster.nodes[shard])?.shard)?;
            return (!record.claims.is_empty()).then_some(Request::Replicate(record.primary));
        }
        let (slots, owners) = (roster.slots(shard), cx.directory.owners());
        if slots.iter().any(|&slot| owners.get(slot).is_some()) {
            warn!("Another shard has been given this node's slots, so it stays empty");
            retire(cx);
            return None;
        }
        Some(Request::AddSlots(slots))
    }

    fn greet_seeds(&mut self, cx: &mut Context) {
        if cx.now >= self.next_seeding {
            self.next_seeding = cx.now + SEED_RETRY;
            self.seeds.resize_with(cx.config.seeds.len(), || (cx.rng.random(), None));
            for (address, &(nonce, _)) in cx.config.seeds.clone().into_iter().zip(&self.seeds) {
                introduce(cx, address, nonce, true);
            }
        }
    }

    /// Fails with what this node waits for.
    fn choose(&self, cx: &Context, detector: &Detector, shape: Shape) -> Result<Roster, String> {
        if cx.directory.records().any(|record| !record.claims.is_empty()) {
            return Err("a role, as some slots have an owner already".into());
        }
        let name = |seed: usize| format!("the seed {:?}", cx.config.seeds[seed].host);
        let is_backer = |member: &&Member| {
            member.candidacy == Some(Candidacy { shape, founder: Some(cx.me) })
                && !member.offline
                && !detector.suspects(member.id)
        };
        let mut backers: Vec<_> = cx.directory.members().filter(is_backer).collect();
        if backers.is_empty() && shape.size() > 1 {
            return Err(match self.seeds.first() {
                Some((_, Some(_))) => format!("{}, whose log says more", name(0)),
                _ => "the first seed to answer, or, if this node is it, for the others".into(),
            });
        }
        let seed_position = |id| self.seeds.iter().position(|&(_, answerer)| answerer == Some(id));
        let is_missing = |&seed: &usize| !backers.iter().any(|it| Some(it.id) == self.seeds[seed].1);
        if let Some(seed) = (1..self.seeds.len().min(cx.config.seeds.len())).find(is_missing) {
            return Err(format!("{} to answer as an empty node with the same settings", name(seed)));
        }
        if backers.len() + 1 < shape.size() {
            return Err(format!("more nodes, as it has {} of {}", backers.len() + 1, shape.size()));
        }
        backers.sort_by_key(|member| Reverse(seed_position(member.id).map(Reverse)));
        let members: Vec<_> = [cx.myself()].into_iter().chain(backers).take(shape.size()).collect();
        let place = |Member { profile, .. }: &&Member| Place {
            host: profile.ip.clone(),
            zone: (!profile.zone.is_empty()).then(|| profile.zone.clone()),
        };
        let shards = arrange(&members.iter().map(place).collect::<Vec<_>>(), shape.shards as usize);
        let nodes = (0..shape.size()).map(|place| members[shards[place % shards.len()][place / shards.len()]].id);
        info!("Forming a cluster of {} nodes", shape.size());
        Ok(Roster { shards: shape.shards, nodes: nodes.collect() })
    }

    fn complain(&mut self, cx: &Context, Shape { shards, replicas }: Shape, wait: &str) {
        if cx.now >= *self.next_complaint.get_or_insert(cx.now + COMPLAINT_GAP / 2) {
            self.next_complaint = Some(cx.now + COMPLAINT_GAP);
            warn!("To form {shards} shards with {replicas} replicas each, this node waits for {wait}");
        }
    }
}

fn stand(cx: &mut Context, candidacy: Option<Candidacy>) {
    if cx.myself().candidacy != candidacy {
        cx.revise_myself(|member| member.candidacy = candidacy);
    }
}

fn retire(cx: &mut Context) {
    cx.revise_myself(|member| (member.candidacy, member.has_formed) = (None, Some(true)));
    cx.save();
}

//! Who votes for a shard.

use crate::context::Context;
use crate::record::MAX_VOTERS;
use crate::wire::{Member, NodeId, Record};

/// The shard's own nodes and then others, spread over zones and hosts. Replicas go before primaries, which share
/// the clients' load and so tend to fail together. Ties go by a hash of shard and node, which spreads the work evenly
/// and changes few seats when a node comes or goes.
pub fn choose(cx: &Context, record: &Record, available: impl Fn(&Member) -> bool) -> Vec<NodeId> {
    // With nothing to protect, a lone node need not depend on anyone.
    if record.claims.is_empty() && cx.mates().next().is_none() {
        return vec![cx.me];
    }
    let mut candidates: Vec<_> = (cx.directory.members().filter(|member| available(member)))
        .map(|member| Candidate {
            member,
            zone_seats: 0,
            host_seats: 0,
            leads: cx.directory.record(member.shard).is_some_and(|its| its.primary == member.id),
            rank: member.id.rank(record.shard.high),
        })
        .collect();
    let mut voters = Vec::new();
    while voters.len() < MAX_VOTERS
        && let Some(best) = (0..candidates.len()).min_by_key(|&index| candidates[index].precedence(record))
    {
        let chosen = candidates.swap_remove(best).member;
        voters.push(chosen.id);
        for candidate in &mut candidates {
            candidate.zone_seats += u8::from(candidate.member.profile.zone == chosen.profile.zone);
            candidate.host_seats += u8::from(candidate.member.profile.ip == chosen.profile.ip);
        }
    }
    voters.sort();
    voters
}

/// A new primary takes a seat at once if it has none yet. Without one it could not break a tie.
pub fn including(voters: &[NodeId], primary: NodeId) -> Vec<NodeId> {
    let others = voters.iter().copied().filter(|&voter| voter != primary);
    let mut voters: Vec<_> = others.take(MAX_VOTERS - 1).chain([primary]).collect();
    voters.sort();
    voters
}

struct Candidate<'a> {
    member: &'a Member,
    zone_seats: u8,
    host_seats: u8,
    leads: bool,
    rank: u64,
}

impl Candidate<'_> {
    /// An offline node keeps its seat until a live one can take it, so a passing outage never shrinks the voters.
    fn precedence(&self, record: &Record) -> impl Ord {
        let Self { member, zone_seats, host_seats, leads, rank } = *self;
        (member.id != record.primary, member.offline, member.shard != record.shard, zone_seats, host_seats, leads, rank)
    }
}

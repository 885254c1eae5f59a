//! Rules that follow from a shard record or a member entry alone.

use std::collections::BTreeSet;

use crate::SLOTS;
use crate::owners::Runs;
use crate::wire::{Claim, Member, NodeId, Profile, Record, ShardId, SlotRange, Stamp};

pub const MAX_VOTERS: usize = 7;
const MAX_NAME_BYTES: usize = 256;

impl Record {
    /// The first record of a shard, whose only node is its only voter.
    pub fn founding(shard: ShardId, founder: NodeId, reign: u64) -> Self {
        Self { shard, primary: founder, reign, in_sync: vec![founder], voters: vec![founder], ..Self::default() }
    }

    /// A copy to edit and propose as the next record.
    pub fn successor(&self) -> Self {
        Self { stamp: self.stamp.next(), ..self.clone() }
    }

    /// More than half of the voters, or exactly half with the primary among them.
    pub fn is_quorum(&self, agrees: impl Fn(NodeId) -> bool) -> bool {
        let twice = 2 * self.voters.iter().filter(|&&voter| agrees(voter)).count();
        twice > self.voters.len()
            || twice == self.voters.len() && self.voters.contains(&self.primary) && agrees(self.primary)
    }

    pub fn in_sync_replicas(&self) -> impl Iterator<Item = NodeId> {
        self.in_sync.iter().copied().filter(|&node| node != self.primary)
    }

    /// Claims these slots at an epoch, or gives them up.
    pub fn set_claims(&mut self, slots: &[SlotRange], epoch: Option<u64>) {
        let mut epochs = Runs::default();
        self.claims.iter().for_each(|claim| epochs.set(claim.range(), Some(claim.epoch)));
        slots.iter().for_each(|&range| epochs.set(range, epoch));
        let claim = |(SlotRange { first, last }, epoch)| Claim { first, last, epoch };
        self.claims = epochs.runs().into_iter().map(claim).collect();
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        self.epoch = epoch;
        self.claims.iter_mut().for_each(|claim| claim.epoch = epoch);
    }

    /// Whether the rest of this crate may rely on a record from a peer or a file.
    pub fn is_valid(&self) -> bool {
        (1..=MAX_VOTERS).contains(&self.voters.len())
            && self.voters.iter().collect::<BTreeSet<_>>().len() == self.voters.len()
            && self.in_sync.contains(&self.primary)
            && self.claims.iter().all(|claim| claim.first <= claim.last && (claim.last as usize) < SLOTS)
            && self.claims.is_sorted_by(|a, b| a.last < b.first)
            && self.has_valid_moves()
            && self.roster.as_ref().is_none_or(|roster| roster.is_valid())
    }
}

impl Stamp {
    pub fn next(self) -> Self {
        Self { version: self.version.saturating_add(1), ..self }
    }
}

impl Member {
    pub fn precedence(&self) -> impl Ord + use<> {
        (self.admission, self.forgotten, self.version, self.offline)
    }
}

impl Profile {
    /// Names end up in reply lines and logs, so they may hold nothing that could split a field.
    pub fn is_valid(&self) -> bool {
        let plain = |name: &String| {
            name.len() <= MAX_NAME_BYTES && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',')
        };
        [&self.ip, &self.hostname, &self.zone].into_iter().all(plain)
            && self.port.max(self.bus_port) <= u16::MAX.into()
            && self.external.as_ref().is_none_or(|it| plain(&it.host) && it.port <= u16::MAX.into())
    }
}

//! Spreads the policy. A change is sent to every node at once, and whoever missed it finds out by comparing digests.

use rand::seq::IteratorRandom;

use super::Driver;
use crate::bus::Event;
use crate::wire::{NodeId, Policy};

impl Driver {
    pub(super) fn set_policy(&mut self, policy: Policy, is_new: bool) {
        self.policy = (policy.clone(), policy.digest());
        for (peer, _) in if is_new { self.audience.clone() } else { Vec::new() } {
            self.link_to(peer).into_iter().for_each(|link| link.send_policy(&policy));
        }
    }

    pub(super) fn offer_policy(&self) {
        let links = self.links.values().filter_map(|links| links.last());
        links.choose(&mut rand::rng()).into_iter().for_each(|it| it.link.send_policy_digest(self.policy.1));
    }

    pub(super) fn compare_policy(&self, peer: NodeId, digest: u64) {
        let link = self.links.get(&peer).and_then(|links| links.last()).filter(|_| digest != self.policy.1);
        link.into_iter().for_each(|it| it.link.send_policy(&self.policy.0));
    }

    /// The data's thread merges it, and gives the outcome back.
    pub(super) fn hear_policy(&mut self, peer: NodeId, theirs: Policy) {
        // Both ends must merge before either answers again, or two that each have news would never stop.
        if !theirs.clone().merge(self.policy.0.clone()).is_empty() {
            self.policy.0.merge(theirs.clone());
            self.policy.1 = self.policy.0.digest();
            self.compare_policy(peer, theirs.digest());
        }
        self.events.push(Event::Policy(theirs));
    }
}

//! Membership, failure detection and votes for a Slotwise cluster.
//!
//! Gossip gives liveness; votes give safety. A wrong suspicion may cost a needless failover, never a write.
//!
//! Everything but [`Bus`] and its state file is free of I/O, clocks and global randomness, so the simulator in the
//! tests replays a whole cluster from a seed. A server starts a [`Bus`], routes by each [`Topology`], carries out each
//! [`Duty`] with the help of a [`Gate`], and describes its data in a [`Report`].

mod admin;
mod bus;
mod context;
mod detector;
mod directory;
mod duty;
mod formation;
mod gate;
mod id;
mod membership;
mod moves;
mod node;
mod owners;
mod paxos;
pub mod placement;
mod policy;
mod record;
mod resharding;
mod shard;
#[cfg(test)]
mod sim;
mod topology;

mod wire {
    tonic::include_proto!("slotwise");
    pub use frame::Message;
}

pub use admin::{Failover, Refusal, Request};
pub use bus::{Audience, Bus, BusConfig, Event, Log, StartError, login_proof, now};
pub use context::{BusAddress, Config, Millis};
pub use duty::{Duty, Replica, Report, Role, Step, Task, Ticket};
pub use formation::even_share;
pub use gate::Gate;
pub use moves::{CANCELED, Move};
pub use resharding::SlotState;
pub use shard::Wait;
pub use topology::{Health, Link, Node, Shard, Topology, Traffic};
pub use wire::{ExternalAddress, MoveId, NodeId, Policy, Profile, Roster, Rule, Shape, ShardId};

const SLOTS: usize = 16_384;

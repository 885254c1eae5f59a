//! What gossip and the node's data tell each other.

use std::fmt;
use std::ops::RangeInclusive;

use crate::wire::{MoveId, NodeId};

/// What the node must do with its data, until the next duty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Duty {
    /// Echoed in a [`Report`] once the duty is in force.
    pub serial: u64,
    pub role: Role,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Neither serve nor follow. Apply what was received and flush the log to disk before reporting.
    #[default]
    Idle,
    /// Replicate from `primary`, presenting `ticket`.
    Follow { primary: NodeId, ticket: Ticket },
    /// Serve, while the lease lasts, and feed the replicas whose tickets name this reign.
    Lead {
        reign: u64,
        /// A reply leaves only when each of these holds the journal up to it.
        awaited: Vec<NodeId>,
        /// Flush the log to disk before reporting, and before each reply.
        fsync: bool,
        /// Run no more commands on the data: a hand-over is under way.
        paused: bool,
        /// At most one for each direction. A task that stays as it is from duty to duty goes on.
        tasks: Vec<Task>,
    },
}

/// A primary's work on the data of a move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub id: MoveId,
    pub slots: Vec<RangeInclusive<u16>>,
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Copy the slots to this node, presenting `key`, and pause them. It is done when the target's in-sync set holds
    /// everything. From then on, the pause must last as long as the task.
    Send { to: NodeId, key: u64 },
    /// The same for slots whose keys have gone by MIGRATE.
    Pause,
    /// Take one copy of the slots from whoever presents `key`. It can fail, but is never done.
    Receive { key: u64 },
    /// Keep what has been received, and take no more.
    Await,
    /// Delete the slots' keys. It is done when the in-sync set has.
    Discard,
}

/// Names a replica to its primary. A primary accepts only its own reign, so a replica never copies from a node that
/// has restarted, been replaced or taken over an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub node: NodeId,
    /// Drawn each time that the replica starts or changes shard.
    pub run: u64,
    pub reign: u64,
}

impl Ticket {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (node, rest) = str::from_utf8(text).ok()?.split_once('-')?;
        let (run, reign) = rest.split_once('-')?;
        Some(Self { node: NodeId::parse(node.as_bytes())?, run: run.parse().ok()?, reign: reign.parse().ok()? })
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.node, self.run, self.reign)
    }
}

/// What a starting node knows of the data that it has loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recovery {
    /// It is all that the node ever acknowledged.
    #[default]
    Whole,
    /// It may lack the last writes, as the settings allow.
    Incomplete,
    /// The node had a log, and that is gone.
    LogLost,
}

/// The state of the node's data. Sent when a duty comes into force, and whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub serial: u64,
    /// The log cannot be written. The duty is in force but for its flush.
    pub is_log_failing: bool,
    /// When idle, the end of the journal.
    pub offset: u64,
    /// When leading, the replicas that are linked and keeping up.
    pub replicas: Vec<Replica>,
    /// When paused, whether every reply has left.
    pub drained: bool,
    /// The duty's tasks that are done or have failed.
    pub tasks: Vec<(MoveId, Result<(), String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    pub ticket: Ticket,
    /// It holds all that was written before it linked, and before the primary began to await it.
    pub caught_up: bool,
}

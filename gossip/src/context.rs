//! What all of a node's state machines share: the time, the directory, the state file and the way out.

use std::collections::VecDeque;

use rand_chacha::ChaCha8Rng;

use crate::admin::Refusal;
use crate::directory::Directory;
use crate::duty::Duty;
use crate::wire::{Member, Message, NodeId, Profile, Record, Shape, Update};

/// A time on the node's own clock, or a duration.
pub type Millis = u64;

/// How often a node is given [`crate::node::Input::Tick`].
pub const TICK: Millis = 40;
/// How long a change that no promise depends on may wait to be saved.
const LAZY_SAVE: Millis = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BusAddress {
    pub host: String,
    pub port: u16,
}

/// The settings that gossip acts on. All may change while the node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// With an empty `ip`, the node learns its address from its links.
    pub profile: Profile,
    pub node_timeout: Millis,
    pub asynchronous: bool,
    /// Met again whenever the node is alone or misses a peer.
    pub seeds: Vec<BusAddress>,
    /// The cluster to form with other new nodes. A node that holds data must not be given one.
    pub shape: Option<Shape>,
}

/// What a step asks of the driver.
#[derive(Debug)]
pub enum Effect {
    Send(Vec<NodeId>, Message),
    /// Send to whichever node listens at this address.
    Introduce(BusAddress, Message),
    /// Drop the link, so that the next message dials afresh.
    Disconnect(NodeId),
    /// Write the node's state as it is after this step, then give it `Input::Saved`.
    Save,
    Assign(Duty),
    Answer(u64, Result<(), Refusal>),
}

/// The rules of `docs/guarantees.md`, by clause. Tests break one at a time to show that each is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    AwaitReplicas,
    DropByVote,
    JoinWhenCaughtUp,
    OnlyInSyncStands,
    StopAcknowledging,
    ReadUnderLease,
    WaitOutLease,
    WaitForLostLog,
    CommitWhenSent,
}

/// A save that has been asked for. See [`Context::is_saved`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SaveId(u64);

#[derive(Default)]
struct Saves {
    wanted: SaveId,
    started: SaveId,
    done: SaveId,
    started_at: Millis,
    directory_changes: u64,
    waiting: VecDeque<(SaveId, NodeId, Message)>,
}

pub struct Context {
    pub me: NodeId,
    pub now: Millis,
    pub config: Config,
    pub rng: ChaCha8Rng,
    pub directory: Directory,
    pub effects: Vec<Effect>,
    /// Messages from this node to itself.
    pub loopback: VecDeque<Message>,
    /// Something in the topology changed that the directory does not hold.
    pub view_changed: bool,
    /// The end of the node's journal a moment ago.
    pub offset: u64,
    saves: Saves,
    #[cfg(test)]
    pub broken_rule: Option<Rule>,
}

impl Context {
    pub fn new(me: NodeId, now: Millis, config: Config, rng: ChaCha8Rng) -> Self {
        Self {
            me,
            now,
            config,
            rng,
            directory: Directory::new(),
            effects: Vec::new(),
            loopback: VecDeque::new(),
            view_changed: true,
            offset: 0,
            saves: Saves::default(),
            #[cfg(test)]
            broken_rule: None,
        }
    }

    #[cfg(test)]
    pub fn obeys(&self, rule: Rule) -> bool {
        self.broken_rule != Some(rule)
    }

    #[cfg(not(test))]
    pub fn obeys(&self, _: Rule) -> bool {
        true
    }

    pub fn myself(&self) -> &Member {
        self.directory.entry(self.me).expect("a node is in its own directory")
    }

    pub fn my_record(&self) -> &Record {
        self.directory.record(self.myself().shard).expect("a node joins only a shard whose record it has")
    }

    /// The other members of this node's shard.
    pub fn mates(&self) -> impl Iterator<Item = NodeId> {
        self.directory.members_of(self.myself().shard).filter(|&node| node != self.me)
    }

    /// Publishes a new version of this node's own entry.
    pub fn revise_myself(&mut self, edit: impl FnOnce(&mut Member)) {
        let mut member = self.myself().clone();
        member.version = member.version.saturating_add(1);
        edit(&mut member);
        self.directory.merge_member(&member);
    }

    pub fn send(&mut self, to: NodeId, message: Message) {
        self.send_all(vec![to], message);
    }

    pub fn send_all(&mut self, mut to: Vec<NodeId>, message: Message) {
        if to.contains(&self.me) {
            to.retain(|&node| node != self.me);
            self.loopback.push_back(message.clone());
        }
        if !to.is_empty() {
            self.effects.push(Effect::Send(to, message));
        }
    }

    pub fn send_record(&mut self, to: Vec<NodeId>, record: Record) {
        self.send_all(to, Message::Update(Update { records: vec![record], ..Update::default() }));
    }

    /// Asks for the state to be saved as it is now.
    pub fn save(&mut self) -> SaveId {
        self.saves.wanted = SaveId(self.saves.started.0 + 1);
        self.saves.wanted
    }

    pub fn is_saved(&self, save: SaveId) -> bool {
        save <= self.saves.done
    }

    /// Sends a message that must not outrun the disk: a promise forgotten in a crash could elect two primaries.
    pub fn save_then_send(&mut self, to: NodeId, message: Message) {
        let save = self.save();
        self.saves.waiting.push_back((save, to, message));
    }

    pub fn saved(&mut self) {
        let done = self.saves.started;
        self.saves.done = done;
        while let Some((_, to, message)) = self.saves.waiting.pop_front_if(|(save, ..)| *save <= done) {
            self.send(to, message);
        }
    }

    /// Ends a step. One save runs at a time, and covers everything asked for before it began.
    pub fn start_due_save(&mut self) {
        let saves = &mut self.saves;
        let stale = saves.directory_changes != self.directory.changes() && self.now >= saves.started_at + LAZY_SAVE;
        if saves.started == saves.done && (saves.wanted > saves.started || stale) {
            saves.started.0 += 1;
            saves.started_at = self.now;
            saves.directory_changes = self.directory.changes();
            self.effects.push(Effect::Save);
        }
    }
}

//! Carries out the primary's tasks in moves of slots, and MIGRATE.

mod courier;
mod sender;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use courier::Courier;
use mio::Waker;
pub use sender::Outbox;
use slotwise_engine::{Engine, Sweep};
use slotwise_gossip::{MoveId, Step, Task, Topology};
use slotwise_proto::slot::SlotSet;

use self::sender::Sender;
use crate::snapshot::Snapshots;

/// How long a turn may spend on deleting a copy.
const SWEEP_SHARE: Duration = Duration::from_micros(500);
/// Deleting waits for replicas that are this far behind, because clients wait for them too.
const MOST_UNSAFE_BYTES: u64 = 256 * 1024;

pub struct Tasks {
    running: Vec<Running>,
    waker: Arc<Waker>,
}

struct Running {
    task: Task,
    slots: SlotSet,
    work: Work,
}

enum Work {
    Sending(Sender),
    Sweeping(Sweep),
    /// The deletions end at this offset of the journal.
    Swept(u64),
    /// The engine does what there is to do.
    Waiting,
}

impl Tasks {
    pub fn new(waker: Arc<Waker>) -> Self {
        Self { running: Vec::new(), waker }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Makes these the tasks. The journal must have been taken.
    pub fn assign(&mut self, tasks: &[Task], engine: &mut Engine, topology: &Topology, snapshots: &mut Snapshots) {
        for ended in self.running.extract_if(.., |running| !tasks.contains(&running.task)) {
            if matches!(ended.work, Work::Sending(_)) {
                snapshots.cancel_move();
            }
            // A target that stops receiving goes on waiting.
            if !tasks.iter().any(|task| task.id == ended.task.id && task.step == Step::Await) {
                engine.end_move(ended.task.id);
            }
        }
        for task in tasks {
            if self.running.iter().all(|running| running.task != *task) {
                let slots = SlotSet::of(&task.slots);
                let work = self.begin(task, slots.clone(), engine, topology, snapshots);
                self.running.push(Running { task: task.clone(), slots, work });
            }
        }
    }

    fn begin(
        &self,
        task: &Task,
        slots: SlotSet,
        engine: &mut Engine,
        topology: &Topology,
        snapshots: &mut Snapshots,
    ) -> Work {
        match task.step {
            Step::Send { to, key } => {
                engine.begin_sending(task.id, slots);
                let (sender, outbox) = Sender::start(engine, topology.node(to), key, Arc::clone(&self.waker));
                snapshots.copy_for_move(outbox);
                return Work::Sending(sender);
            }
            Step::Pause => engine.pause_for_handover(task.id, slots),
            Step::Receive { .. } => {
                engine.expect_slots(task.id, slots);
                // Keys that were left here would pass for the source's.
                return Work::Sweeping(Sweep::default());
            }
            Step::Await => {
                engine.expect_slots(task.id, slots);
                engine.await_slots();
            }
            Step::Discard => return Work::Sweeping(Sweep::default()),
        }
        Work::Waiting
    }

    /// Does the turn's share of the work, given how much of the journal is safe. The journal must have been
    /// taken, and may grow.
    pub fn advance(&mut self, engine: &mut Engine, safe: u64) {
        for running in &mut self.running {
            if let Work::Sending(sender) = &mut running.work {
                sender.advance(engine);
            }
        }
        if self.is_busy(engine, safe) {
            self.running.iter_mut().for_each(|running| running.sweep(engine));
        }
    }

    /// Whether there is work to do without waiting for anyone.
    #[inline]
    pub fn is_busy(&self, engine: &Engine, safe: u64) -> bool {
        self.running.iter().any(|running| matches!(running.work, Work::Sweeping(_)))
            && !engine.is_pausing_writes()
            && engine.keyspace.journal.head().saturating_sub(safe) <= MOST_UNSAFE_BYTES
    }

    /// The tasks that are done or have failed.
    pub fn outcomes(&self, engine: &Engine, safe: u64) -> impl Iterator<Item = (MoveId, Result<(), String>)> {
        self.running.iter().filter_map(move |Running { task, work, .. }| {
            let is_sent = engine.moves.outgoing.as_ref().is_some_and(|it| it.id == task.id && it.is_sent);
            let outcome = match (work, engine.moves.failure(task.id)) {
                (Work::Swept(offset), _) => (safe >= *offset).then_some(Ok(()))?,
                _ if is_sent => Ok(()),
                (_, failure) => Err(failure?.into()),
            };
            Some((task.id, outcome))
        })
    }
}

impl Running {
    fn sweep(&mut self, engine: &mut Engine) {
        let Work::Sweeping(sweep) = &mut self.work else { return };
        let began = Instant::now();
        while engine.discard_slots(&self.slots, sweep) {
            if began.elapsed() >= SWEEP_SHARE {
                return;
            }
        }
        self.work = match self.task.step {
            Step::Receive { key } => {
                engine.admit_source(key);
                Work::Waiting
            }
            _ => Work::Swept(engine.keyspace.journal.head()),
        };
    }
}

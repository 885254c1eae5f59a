//! Carries out the node's duty in its shard, and works out what to report of it.

use slotwise_engine::replication::Role as DataRole;
use slotwise_engine::{Engine, host_to_dial};
use slotwise_gossip::{Duty, Gate, Millis, Report, Role, Topology};
use slotwise_settings::Primary;

use crate::durability::Durability;
use crate::moves::Tasks;
use crate::release::Safe;

pub struct Post {
    duty: Duty,
    tasks: Tasks,
    /// How much of the journal was last found safe.
    safe: u64,
    gate: Gate,
    /// The duty is not in force until the log is on disk up to here.
    flush_to: Option<u64>,
    reported: Report,
    /// Kept for its buffer.
    draft: Report,
}

impl Post {
    pub fn new(tasks: Tasks) -> Self {
        let (duty, safe, gate, flush_to, reported, draft) = Default::default();
        Self { duty, tasks, safe, gate, flush_to, reported, draft }
    }

    /// Does the turn's share of moving slots. The journal must have been taken, and is again.
    #[inline]
    pub fn work(&mut self, engine: &mut Engine, durability: &mut Durability) {
        if !self.tasks.is_empty() {
            self.tasks.advance(engine, self.safe);
            durability.commit(engine);
        }
    }

    #[inline]
    pub fn is_busy(&self, engine: &Engine) -> bool {
        self.tasks.is_busy(engine, self.safe)
    }

    /// The reign in which the node leads.
    pub fn reign(&self) -> Option<u64> {
        if let Role::Lead { reign, .. } = self.duty.role { Some(reign) } else { None }
    }

    pub fn takes_commands(&self) -> bool {
        matches!(self.duty.role, Role::Lead { paused: false, .. })
    }

    pub fn adopt(&mut self, duty: Duty, topology: &Topology, engine: &mut Engine, durability: &mut Durability) {
        durability.commit(engine);
        let old_reign = self.reign();
        self.duty = duty;
        if self.reign() != old_reign {
            (self.gate, self.safe) = Default::default();
            self.tasks.assign(&[], engine, topology, &mut durability.snapshots);
            if old_reign.is_some() {
                // Whether their commands took effect is now for the next primary's data to say.
                engine.clients.kill_held();
            }
            if self.reign().is_some() {
                engine.promote();
            }
        }
        let head = engine.keyspace.journal.head();
        durability.is_flush_forced = matches!(self.duty.role, Role::Idle | Role::Lead { fsync: true, .. });
        self.flush_to = durability.is_flush_forced.then_some(head);
        match &self.duty.role {
            Role::Lead { awaited, tasks, .. } => {
                self.gate.await_replicas(awaited, head);
                self.tasks.assign(tasks, engine, topology, &mut durability.snapshots);
            }
            Role::Idle | Role::Follow { .. } => engine.stand_idle(),
        }
    }

    /// Points a replica at its primary, again if that has moved.
    pub fn aim(&self, topology: &Topology, engine: &mut Engine, durability: &mut Durability) {
        let Role::Follow { primary, ticket } = &self.duty.role else { return };
        let Some(node) = topology.node(*primary) else { return };
        let primary = Primary { host: host_to_dial(&engine.settings, node).into(), port: node.profile.port as u16 };
        if !matches!(&engine.replication.role, DataRole::Replica(upstream) if upstream.primary == primary) {
            durability.commit(engine);
            engine.follow(primary, Some(ticket.to_string()));
        }
    }

    /// Narrows what the log makes safe to what the replicas hold too. `None` releases nothing.
    #[inline]
    pub fn review(&mut self, now: Millis, engine: &Engine, durability: &Durability, is_leased: bool) -> Option<Safe> {
        let (head, logged) = (engine.keyspace.journal.head(), durability.safe(engine));
        self.flush_to.take_if(|&mut offset| logged.writes >= offset);
        let draft = &mut self.draft;
        draft.replicas.clear();
        draft.tasks.clear();
        draft.is_log_failing = durability.log.failure().is_some();
        // A duty that is not yet in force is reported under no serial.
        draft.serial = if self.flush_to.is_none() || draft.is_log_failing { self.duty.serial } else { 0 };
        draft.offset = if self.duty.role == Role::Idle { head } else { 0 };
        draft.drained = false;
        let Role::Lead { paused, .. } = self.duty.role else { return Some(logged) };

        let links = engine.replication.feeds().iter().filter_map(|feed| feed.greeting.ticket.zip(feed.acknowledged));
        let replicated = self.gate.observe(now, head, links);
        let safe = Safe { reads: logged.reads.min(replicated), writes: logged.writes.min(replicated) };
        draft.replicas.extend(self.gate.replicas());
        draft.drained = paused && is_leased && safe.writes >= head;
        self.safe = safe.writes;
        draft.tasks.extend(self.tasks.outcomes(engine, safe.writes));
        is_leased.then_some(safe)
    }

    /// The report, if the last review changed it.
    #[inline]
    pub fn take_news(&mut self) -> Option<Report> {
        (self.draft != self.reported).then(|| {
            self.reported.clone_from(&self.draft);
            self.draft.clone()
        })
    }
}

//! An orderly stop: writes pause, a shard's primary hands over, replicas catch up, and the data reaches the disk.

use std::time::{Duration, Instant};

use slotwise_engine::replication::Phase;
use slotwise_engine::{ClientId, CommandError, Engine, Shutdown};

use crate::cluster::Membership;
use crate::durability::Durability;

/// After a hand-over, the time that waiting clients get to be redirected.
const FAREWELL: Duration = Duration::from_millis(50);

pub struct Stopping {
    how: Shutdown,
    /// Those who asked. They are answered only if the node does not stop.
    clients: Vec<ClientId>,
    stage: Stage,
}

enum Stage {
    HandingOver {
        until: Instant,
    },
    AwaitingReplicas {
        until: Instant,
    },
    /// The counts of saves before the last one was asked for.
    Saving {
        successes: u64,
        failures: u32,
    },
}

pub enum Verdict {
    NotYet,
    Stop,
    GoOn,
}

impl Stopping {
    pub fn begin(engine: &mut Engine, cluster: Option<&mut Membership>, how: Shutdown) -> Self {
        tracing::info!("stopping");
        engine.is_stopping = true;
        engine.ask_replicas_to_acknowledge();
        let stage = match !how.now && cluster.is_some_and(Membership::hand_over) {
            true => Stage::HandingOver { until: Instant::now() + FAREWELL },
            false => Stage::AwaitingReplicas { until: Instant::now() + engine.settings.shutdown_timeout },
        };
        Self { how, clients: Vec::new(), stage }
    }

    /// Adds another request to stop, which may be more urgent.
    pub fn join(&mut self, client: Option<ClientId>, how: Shutdown) {
        self.clients.extend(client);
        self.how = Shutdown {
            save: how.save.or(self.how.save),
            now: how.now || self.how.now,
            force: how.force || self.how.force,
        };
    }

    pub fn advance(
        &mut self,
        engine: &mut Engine,
        durability: &mut Durability,
        cluster: Option<&Membership>,
    ) -> Verdict {
        let save = &engine.persistence.save;
        let is_saved = match self.stage {
            Stage::HandingOver { until } => {
                let now = Instant::now();
                if cluster.is_some_and(Membership::is_handing_over) && !self.how.now {
                    self.stage = Stage::HandingOver { until: now + FAREWELL };
                } else if now >= until {
                    self.stage = Stage::AwaitingReplicas { until: now + engine.settings.shutdown_timeout };
                }
                return Verdict::NotYet;
            }
            Stage::AwaitingReplicas { until } => {
                let head = engine.keyspace.journal.head();
                let mut feeds = engine.replication.feeds().iter().filter(|feed| feed.phase == Phase::Streaming);
                if !self.how.now
                    && Instant::now() < until
                    && feeds.any(|feed| feed.acknowledged.is_some_and(|it| it < head))
                {
                    return Verdict::NotYet;
                }
                let settings = &engine.settings;
                if !self.how.save.unwrap_or(!settings.save_points().is_empty()) {
                    true
                } else if durability.snapshots.is_running() && (durability.log.is_whole() || !settings.appendonly) {
                    durability.snapshots.cancel();
                    return Verdict::NotYet;
                } else {
                    self.stage = Stage::Saving { successes: save.successes, failures: save.failures };
                    engine.persistence.save.is_wanted = true;
                    durability.snapshots.advance(engine, &mut durability.log);
                    return Verdict::NotYet;
                }
            }
            Stage::Saving { successes, failures } if (save.successes, save.failures) == (successes, failures) => {
                return Verdict::NotYet;
            }
            Stage::Saving { successes, .. } => save.successes > successes,
        };
        let lacks_base = engine.settings.appendonly && !durability.log.is_whole();
        if lacks_base && engine.persistence.rewrite.is_under_way() && !self.how.force {
            return Verdict::NotYet;
        }
        let is_logged =
            durability.log.flush_now().inspect_err(|error| tracing::error!("cannot flush the log: {error}")).is_ok();
        if (is_saved && is_logged && !lacks_base) || self.how.force {
            return Verdict::Stop;
        }
        tracing::error!("not stopping, because the data is not on disk; SHUTDOWN NOSAVE FORCE stops all the same");
        Verdict::GoOn
    }

    pub fn abort(self, engine: &mut Engine) {
        engine.is_stopping = false;
        engine.clients.unpark_all();
        self.clients.into_iter().for_each(|client| engine.answer(client, |_| Err(CommandError::ShutdownFailed)));
    }
}

//! Snapshots, one at a time: for the snapshot file, for a new base of the log, for replicas or for a move. None forks.

mod job;
mod writer;

use std::io;
use std::sync::Arc;

use job::Job;
use mio::Waker;
use slotwise_engine::{ClientId, CommandError, Engine, Task};
use slotwise_store::UnixMillis;
use writer::Purpose;

use crate::files::{Folder, Log};
use crate::moves::Outbox;

pub struct Snapshots {
    folder: Arc<Folder>,
    waker: Arc<Waker>,
    job: Option<Job>,
    /// Of a move that waits for its snapshot.
    outbox: Option<Outbox>,
    /// Clients in SAVE, for the next save and for the running one.
    next_savers: Vec<ClientId>,
    savers: Vec<ClientId>,
    /// Before these times, no save and no rewrite starts unasked.
    save_retry: UnixMillis,
    rewrite_retry: UnixMillis,
}

impl Snapshots {
    pub fn new(folder: Arc<Folder>, waker: Arc<Waker>) -> Self {
        Self {
            folder,
            waker,
            job: None,
            outbox: None,
            next_savers: Vec::new(),
            savers: Vec::new(),
            save_retry: 0,
            rewrite_retry: 0,
        }
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.job.is_some()
    }

    #[inline]
    pub fn is_busy(&self, engine: &mut Engine) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_busy(engine))
    }

    pub fn save_for(&mut self, engine: &mut Engine, client: ClientId) {
        engine.persistence.save.is_wanted = true;
        self.next_savers.push(client);
    }

    pub fn cancel(&mut self) {
        self.job.iter_mut().for_each(Job::cancel);
    }

    pub fn copy_for_move(&mut self, outbox: Outbox) {
        self.outbox = Some(outbox);
    }

    pub fn cancel_move(&mut self) {
        self.outbox = None;
        self.job.iter_mut().filter(|job| job.purpose == Purpose::Move).for_each(Job::cancel);
    }

    pub fn cancel_rewrite(&mut self) {
        self.job.iter_mut().filter(|job| matches!(job.purpose, Purpose::Rewrite { .. })).for_each(Job::cancel);
    }

    /// Asks for a save if a save point is reached, and for a rewrite if the log has grown or lacks a base.
    pub fn schedule(&mut self, engine: &mut Engine, log: &Log) {
        let (now, settings, state) = (engine.now(), &engine.settings, &mut engine.persistence);
        let (changes, age) = (engine.keyspace.changes() - state.saved_changes, (now - state.saved_at).max(0) as u128);
        let is_save_due =
            settings.save_points().iter().any(|point| changes >= point.changes && age >= point.after.as_millis());
        // A failed save stops writes, so no save point would be reached again.
        let is_save_due = is_save_due || (state.save.failures > 0 && !settings.save_points().is_empty());
        state.save.is_wanted |= is_save_due && state.save.started.is_none() && now >= self.save_retry;

        let growth = settings.auto_aof_rewrite_percentage;
        let has_grown = growth > 0
            && log.bytes > settings.auto_aof_rewrite_min_size
            && u128::from(log.bytes) * 100 >= u128::from(log.base_bytes) * u128::from(100 + growth);
        let is_rewrite_due = settings.appendonly && (has_grown || !log.is_whole());
        state.rewrite.is_wanted |= is_rewrite_due && state.rewrite.started.is_none() && now >= self.rewrite_retry;
    }

    /// Starts, continues or finishes a snapshot. The journal must have been taken.
    #[inline]
    pub fn advance(&mut self, engine: &mut Engine, log: &mut Log) {
        loop {
            if self.job.is_none() {
                let Some(purpose) = self.choose(engine, log) else { return };
                let outbox = self.outbox.take_if(|_| purpose == Purpose::Move);
                self.job = Some(Job::start(purpose, outbox, engine, Arc::clone(&self.folder), Arc::clone(&self.waker)));
            }
            let outcome = self.job.as_mut().and_then(|job| job.advance(engine, log));
            // The value that a client waits for may have been written out.
            engine.clients.unpark_all();
            let Some((job, outcome)) = self.job.take_if(|_| outcome.is_some()).zip(outcome) else { return };
            self.finish(&job, outcome, engine, log);
        }
    }

    #[inline]
    fn choose(&mut self, engine: &mut Engine, log: &Log) -> Option<Purpose> {
        let now = engine.now();
        let start = |task: &mut Task| std::mem::take(&mut task.is_wanted).then(|| task.started = Some(now)).is_some();
        if engine.is_copy_wanted() && !engine.is_stopping {
            Some(Purpose::Copy { marked_end: engine.begin_copy() })
        } else if self.outbox.is_some() && !engine.is_stopping {
            Some(Purpose::Move)
        } else if start(&mut engine.persistence.save) {
            self.savers.append(&mut self.next_savers);
            Some(Purpose::Save { is_logged: log.is_whole() })
        } else if start(&mut engine.persistence.rewrite) {
            engine.keep_journal();
            Some(Purpose::Rewrite { continues: log.is_whole() })
        } else {
            None
        }
    }

    fn finish(&mut self, job: &Job, outcome: io::Result<u64>, engine: &mut Engine, log: &mut Log) {
        let (now, state) = (engine.now(), &mut engine.persistence);
        let failure = outcome.as_ref().err().filter(|_| !job.is_cancelled());
        match job.purpose {
            Purpose::Save { .. } => {
                self.save_retry = note_end(&mut state.save, "the snapshot file", outcome.is_ok(), failure, now);
                if outcome.is_ok() {
                    (state.saved_at, state.saved_changes) = (now, job.changes);
                }
                let reply = outcome.map_err(|error| CommandError::SaveFailed(error.to_string().into()));
                self.savers.drain(..).for_each(|client| engine.answer(client, |out| reply.clone().map(|_| out.ok())));
            }
            Purpose::Rewrite { .. } => {
                self.rewrite_retry =
                    note_end(&mut state.rewrite, "a new base of the log", outcome.is_ok(), failure, now);
                if let (Ok(base_bytes), false) = (outcome, job.is_cancelled() || !log.is_open()) {
                    log.note_base(base_bytes);
                }
            }
            Purpose::Copy { .. } => {
                failure.inspect(|error| tracing::warn!("could not make a copy for replicas: {error}"));
                engine.end_copy(outcome.is_ok());
            }
            Purpose::Move => {
                // A connection that has ended gives the better reason.
                if let Some((outgoing, error)) = engine.moves.outgoing.as_mut().zip(failure)
                    && error.kind() != io::ErrorKind::BrokenPipe
                {
                    outgoing.failure.get_or_insert(format!("the snapshot failed: {error}"));
                }
            }
        }
    }
}

/// Records how a task ended, and returns the time from which it may start unasked.
fn note_end(task: &mut Task, what: &str, is_written: bool, failure: Option<&io::Error>, now: UnixMillis) -> UnixMillis {
    let took = now - task.started.take().unwrap_or(now);
    task.last_took = Some(took);
    if is_written {
        tracing::info!("wrote {what} in {took} ms");
        (task.successes, task.failures) = (task.successes + 1, 0);
    }
    let Some(error) = failure else { return now };
    tracing::error!("could not write {what}: {error}");
    task.failures += 1;
    now + (500 << task.failures.min(7))
}

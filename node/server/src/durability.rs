//! Joins the journal to the log, snapshots and the link to a primary.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use mio::Waker;
use slotwise_engine::Engine;
use slotwise_engine::replication::Dataset;
use slotwise_settings::AppendFsync;

use crate::connection::{Connections, peer_of};
use crate::files::{Folder, Log, Recovered, TempFile};
use crate::release::Safe;
use crate::replica::{Connector, Linked};
use crate::snapshot::Snapshots;

pub struct Durability {
    pub log: Log,
    pub snapshots: Snapshots,
    /// Makes replies wait for the disk, whatever `appendfsync` says.
    pub is_flush_forced: bool,
    folder: Arc<Folder>,
    connector: Connector,
}

impl Durability {
    pub fn new(folder: Arc<Folder>, waker: &Arc<Waker>) -> std::io::Result<Self> {
        Ok(Self {
            log: Log::new(Arc::clone(waker))?,
            snapshots: Snapshots::new(Arc::clone(&folder), Arc::clone(waker)),
            is_flush_forced: false,
            connector: Connector::new(Arc::clone(&folder), Arc::clone(waker)),
            folder,
        })
    }

    /// Gives the engine its data, and goes on with the log that it came from. Otherwise the log, if it is on, is not
    /// whole until a rewrite has given it a base.
    pub fn resume(&mut self, engine: &mut Engine, recovered: Recovered) -> anyhow::Result<()> {
        engine.adopt(recovered.dataset);
        engine.persistence.saved_changes = engine.keyspace.changes();
        if engine.settings.appendonly {
            engine.keep_journal();
        }
        if let Some(position) = engine.position().filter(|_| recovered.is_from_log) {
            let (folder, manifest) = (&self.folder, self.folder.manifest());
            let path_of = |name| folder.log_dir.join(name);
            let file = match manifest.increments.last() {
                Some(last) => File::options().append(true).open(path_of(&last.name)),
                None => folder.add_increment(true).map(|increment| increment.file),
            };
            let file = file.and_then(|file| folder.supersede_dump().map(|()| file));
            self.log.switch_to(
                file.with_context(|| format!("cannot write to the log in {:?}", folder.log_dir))?,
                &position,
            );
            let mut sizes =
                manifest.parts().map(|part| path_of(&part.name).metadata().map_or(0, |metadata| metadata.len()));
            self.log.note_base(manifest.base.as_ref().and_then(|_| sizes.next()).unwrap_or(0));
            self.log.bytes += sizes.sum::<u64>();
            folder.remove_old_parts();
        }
        self.snapshots.schedule(engine, &self.log);
        Ok(())
    }

    /// Logs the turn's journal in one write, and passes it to the replicas.
    #[inline]
    pub fn commit(&mut self, engine: &mut Engine) {
        let journal = &engine.keyspace.journal;
        self.log.append(engine.replication.history(), journal.pending(), journal.head());
        engine.publish_journal();
    }

    /// Does the turn's share of everything else. The journal must have been taken.
    #[inline]
    pub fn advance(&mut self, engine: &mut Engine, connections: &mut Connections) {
        if std::mem::take(&mut engine.persistence.is_log_outdated) {
            self.close_log();
        }
        engine.continue_handover();
        if let Some(linked) = self.connector.advance(engine)
            && let Err(error) = self.link(engine, connections, *linked)
        {
            self.connector.fail(engine, &error);
        }
        self.snapshots.advance(engine, &mut self.log);

        if self.waits_for_disk(engine) || engine.is_disk_awaited() {
            self.log.flush_within(Duration::ZERO);
        }
        let (state, log) = (&mut engine.persistence, &self.log);
        (state.log_on_disk, state.log_bytes, state.log_base_bytes) = (log.on_disk(), log.bytes, log.base_bytes);
        if state.log_failure.as_deref() != log.failure() {
            state.log_failure = log.failure().map(String::from);
        }
        if !engine.replication.is_primary() && (log.is_whole() || !engine.settings.appendonly) {
            engine.acknowledge(self.safe(engine).writes.min(engine.keyspace.journal.head()), log.on_disk());
        }
    }

    /// How much of the journal is logged as well as the settings ask.
    #[inline]
    pub fn safe(&self, engine: &Engine) -> Safe {
        let log = &self.log;
        let writes = match (log.is_open(), self.waits_for_disk(engine)) {
            (false, _) => u64::MAX,
            (true, true) if log.is_whole() || log.failure().is_some() => log.on_disk().unwrap_or(0),
            (true, _) => log.written(),
        };
        // While the disk fails, readers are served what is in memory.
        Safe { reads: if log.failure().is_some() { u64::MAX } else { writes }, writes }
    }

    #[inline]
    fn waits_for_disk(&self, engine: &Engine) -> bool {
        self.is_flush_forced || engine.settings.appendfsync == AppendFsync::Always
    }

    pub fn tick(&mut self, engine: &mut Engine) {
        self.log.retry();
        let is_periodic = engine.settings.appendfsync == AppendFsync::EverySec;
        self.log.flush_within(if is_periodic { Duration::from_millis(900) } else { Duration::MAX });
        if !engine.is_stopping {
            self.snapshots.schedule(engine, &self.log);
        }
    }

    pub fn apply_settings(&mut self, engine: &mut Engine) {
        self.folder.save_as(&engine.settings.dbfilename);
        if engine.settings.appendonly && !self.log.is_open() {
            // A rewrite that began while the log was off has not opened it.
            self.snapshots.cancel_rewrite();
            engine.persistence.rewrite.is_wanted = true;
        } else if !engine.settings.appendonly && self.log.is_open() {
            self.close_log();
        }
    }

    fn close_log(&mut self) {
        self.snapshots.cancel_rewrite();
        self.log.close();
    }

    fn link(&mut self, engine: &mut Engine, connections: &mut Connections, mut linked: Linked) -> anyhow::Result<()> {
        let mut socket = linked.socket;
        socket.stop_blocking(&mut linked.input)?;
        let peer = peer_of(&socket)?;
        match linked.copy {
            Some((dataset, base)) => self.adopt_copy(engine, dataset, base).context("cannot store the copy")?,
            None => tracing::info!("linked to the primary, from where we had left off"),
        }
        let link = engine.attach_primary(peer, linked.id);
        Ok(connections.add(engine, link, socket, &linked.input)?)
    }

    /// Replaces the data, on disk first. If that fails, the old data and its log stay.
    fn adopt_copy(&mut self, engine: &mut Engine, dataset: Dataset, base: Option<TempFile>) -> std::io::Result<()> {
        self.snapshots.cancel_rewrite();
        let mut installed = None;
        if let Some(base) = base.filter(|_| engine.settings.appendonly) {
            let increment = self.folder.add_increment(false)?;
            installed = Some((self.folder.install_base(base, increment.sequence)?, increment.file));
            let folder = Arc::clone(&self.folder);
            _ = std::thread::Builder::new().spawn(move || folder.remove_old_parts());
        }
        if self.safe(engine).writes < engine.keyspace.journal.head() {
            // What these replies wait for will now never be logged.
            engine.clients.kill_held();
        }
        self.log.close();
        engine.adopt(dataset);
        if let Some(((base_bytes, file), position)) = installed.zip(engine.position()) {
            self.log.switch_to(file, &position);
            self.log.note_base(base_bytes);
        }
        let keys: usize = engine.keyspace.dbs().iter().map(|db| db.len()).sum();
        tracing::info!("linked to the primary, with a full copy of {keys} keys");
        Ok(())
    }
}

//! The turn loop: read and run every ready client, log once, feed replicas once, and release the replies that are safe.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use mio::{Events, Poll, Token, Waker};
use slotwise_engine::{Chore, ClientId, CommandError, Engine, Released, Request, Shutdown};
use slotwise_settings::Settings;

use crate::cluster::Membership;
use crate::connection::Connections;
use crate::durability::Durability;
use crate::files::{self, Folder};
use crate::freeing::Freeing;
use crate::listener::Listeners;
use crate::long_script::Standby;
use crate::monitoring::Monitoring;
use crate::moves::Courier;
use crate::oom_score::OomScore;
use crate::policy::Keeper;
use crate::release::Releases;
use crate::shutdown::{Stopping, Verdict};
use crate::signals::StopSignals;
use crate::{config_file, logging, process, users};

/// Every other token is a client's.
const LISTENERS: Token = Token(usize::MAX - 1);
const SIGNALS: Token = Token(usize::MAX - 2);
const WAKER: Token = Token(usize::MAX - 3);

/// Few enough that they are still in the cache when their replies are sent.
const SOCKETS_PER_TURN: usize = 256;
const TICK: Duration = Duration::from_millis(100);
/// The tick while replies are held or the node is stopping.
const WAITING_TICK: Duration = Duration::from_millis(20);
/// How long a turn may spend on work that no client asked for.
const UPKEEP_SHARE: Duration = Duration::from_micros(300);
/// For this long, clients wait for the data to load. After it they are told LOADING.
const QUIET_LOADING: Duration = Duration::from_millis(500);

pub struct Server {
    engine: Engine,
    poll: Poll,
    events: Events,
    /// Events that came while a script ran.
    postponed: Vec<mio::event::Event>,
    /// Other threads use this to start a turn.
    waker: Arc<Waker>,
    listeners: Listeners,
    monitoring: Option<Monitoring>,
    connections: Connections,
    signals: StopSignals,
    freeing: Freeing,
    durability: Durability,
    cluster: Option<Membership>,
    courier: Courier,
    policy: Keeper,
    oom_score: OomScore,
    releases: Releases,
    stopping: Option<Stopping>,
    started: Instant,
    turn_began: Duration,
    next_tick: Instant,
    /// The latest time for the next turn.
    next_turn: Instant,
    has_upkeep: bool,
    is_stopped: bool,
}

/// Runs a node until it is stopped.
pub fn run(settings: Settings) -> anyhow::Result<()> {
    let poll = Poll::new()?;
    let listeners = Listeners::open(&settings, poll.registry().try_clone()?, LISTENERS)?;
    let folder = Arc::new(Folder::open(&settings)?);
    let mut server = Server::new(settings, poll, listeners, Arc::clone(&folder))?;
    users::load(&mut server.engine)?;
    server.policy = Keeper::load(&mut server.engine, &mut server.listeners)?;
    users::check_bus(&server.engine)?;
    server.load(folder)?;
    while !server.is_stopped {
        server.turn()?;
    }
    server.cluster.take().into_iter().for_each(|cluster| cluster.stop(&mut server.durability));
    tracing::info!("stopped");
    // The system frees a large keyspace faster than we could.
    std::mem::forget((server.engine, server.durability, server.connections));
    Ok(())
}

impl Server {
    fn new(settings: Settings, poll: Poll, listeners: Listeners, folder: Arc<Folder>) -> anyhow::Result<Self> {
        let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
        let now = Instant::now();
        Ok(Self {
            monitoring: Monitoring::start(&settings)?,
            engine: Engine::new(settings, process::describe()),
            connections: Connections::new(poll.registry().try_clone()?),
            signals: StopSignals::register(poll.registry(), SIGNALS)?,
            durability: Durability::new(folder, &waker)?,
            courier: Courier::new(Arc::clone(&waker)),
            events: Events::with_capacity(SOCKETS_PER_TURN),
            postponed: Vec::new(),
            poll,
            waker,
            listeners,
            freeing: Freeing::start()?,
            cluster: None,
            policy: Keeper::default(),
            oom_score: OomScore::read(),
            releases: Releases::default(),
            stopping: None,
            started: now,
            turn_began: Duration::ZERO,
            next_tick: now,
            next_turn: now,
            has_upkeep: false,
            is_stopped: false,
        })
    }

    /// Reads the node's files on another thread, while clients are told to wait.
    fn load(&mut self, folder: Arc<Folder>) -> anyhow::Result<()> {
        self.engine.persistence.is_loading = true;
        let (settings, waker, (sender, outcome)) =
            (self.engine.settings.clone(), Arc::clone(&self.waker), std::sync::mpsc::channel());
        std::thread::Builder::new().name("recovery".into()).spawn(move || {
            let recovered = files::recover(&folder, &settings);
            let keys: usize = recovered.iter().flat_map(|it| &it.dataset.dbs).map(|db| db.len()).sum();
            std::thread::sleep(Duration::from_micros(keys as u64 * u64::from(settings.key_load_delay)));
            _ = sender.send(recovered);
            _ = waker.wake();
        })?;
        let recovered = loop {
            if let Ok(recovered) = outcome.try_recv() {
                break recovered?;
            }
            self.next_turn = Instant::now() + TICK;
            self.is_stopped = self.serve_clients()?.is_some();
            if self.is_stopped {
                return Ok(());
            }
            self.accept();
            self.connections.send(&mut self.engine, Released { reads: u64::MAX, writes: u64::MAX });
        };
        self.engine.set_time(process::unix_time());
        self.engine.take_new_settings();
        if self.engine.settings.cluster_enabled {
            self.cluster = Some(Membership::start(&mut self.engine, Arc::clone(&self.waker), &recovered)?);
        }
        self.cluster.iter().for_each(|cluster| self.policy.tell(cluster));
        self.durability.resume(&mut self.engine, recovered)?;
        self.next_turn = Instant::now();
        // Data that came from elsewhere than the log must be in the log before anything is added to it.
        while self.engine.settings.appendonly && !self.durability.log.is_whole() && !self.is_stopped {
            self.turn()?;
            ensure!(
                self.engine.persistence.rewrite.failures == 0,
                "cannot start the log in {:?}",
                self.engine.settings.dir
            );
        }
        self.engine.persistence.is_loading = false;
        self.take_first_role();
        let (keys, port) =
            (self.engine.keyspace.dbs().iter().map(|db| db.len()).sum::<usize>(), self.engine.settings.node_port());
        tracing::info!(
            "Slotwise {} holds {keys} keys. Ready to accept connections on port {port}",
            slotwise_engine::VERSION
        );
        self.apply_settings();
        self.accept();
        Ok(())
    }

    fn take_first_role(&mut self) {
        match self.engine.settings.replicaof.clone() {
            Some(primary) => self.engine.follow(primary, None),
            None if self.cluster.is_some() => self.engine.stand_idle(),
            None => self.engine.promote(),
        }
        self.engine.tick();
        while self.engine.upkeep_step() {}
    }

    fn turn(&mut self) -> anyhow::Result<()> {
        if let Some(how) = self.serve_clients()? {
            self.begin_stopping(None, how);
        }
        self.do_upkeep();
        self.courier.collect(&mut self.engine);
        self.engine.monitored(Chore::Logging, |engine| self.durability.commit(engine));
        self.answer_requests();
        self.cluster.iter_mut().for_each(|cluster| cluster.post.work(&mut self.engine, &mut self.durability));
        self.durability.advance(&mut self.engine, &mut self.connections);
        self.continue_stopping();
        self.next_turn = self.next_tick;
        if let Some(deadline) = self.engine.review_deadlines() {
            let wait = Duration::from_millis(deadline.saturating_sub(self.engine.now()) as u64);
            self.next_turn = self.next_tick.min(Instant::now() + wait.min(TICK));
        }

        let (turn, head) = (self.engine.clients.end_turn(), self.engine.keyspace.journal.head());
        let safe = match &mut self.cluster {
            Some(cluster) => cluster.end_turn(&mut self.engine, &self.durability),
            None => Some(self.durability.safe(&self.engine)),
        };
        let released = self.releases.advance(turn, head, safe);
        if released.writes < turn || self.stopping.is_some() {
            self.next_turn = self.next_turn.min(Instant::now() + WAITING_TICK);
        }
        self.connections.send(&mut self.engine, released);
        self.connections.resume_woken(&mut self.engine);
        self.engine.count_turn(self.turn_began);
        Ok(())
    }

    /// Waits for something to happen, and runs what clients have sent. Says how to stop, if a signal asks for that.
    fn serve_clients(&mut self) -> anyhow::Result<Option<Shutdown>> {
        let is_busy = self.connections.is_busy()
            || self.has_upkeep
            || self.cluster.as_ref().is_some_and(|cluster| cluster.post.is_busy(&self.engine))
            || !self.postponed.is_empty()
            || !self.engine.keyspace.journal.pending().is_empty()
            || self.durability.snapshots.is_busy(&mut self.engine);
        let timeout = if is_busy { Duration::ZERO } else { self.next_turn.saturating_duration_since(Instant::now()) };
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => self.events.clear(),
            outcome => outcome?,
        }
        self.turn_began = process::unix_time();
        self.engine.set_time(self.turn_began);
        let (mut has_callers, mut stop) = (self.connections.has_callers, None);
        for event in std::mem::take(&mut self.postponed).iter().chain(&self.events) {
            match event.token() {
                LISTENERS => has_callers = true,
                SIGNALS => stop = self.signals.take(&self.engine.settings).or(stop),
                WAKER => self.durability.log.collect(),
                _ => _ = self.connections.note(&mut self.engine, event),
            }
        }
        if has_callers {
            self.accept();
        }
        if let Some(cluster) = self.cluster.as_mut().filter(|_| !self.engine.persistence.is_loading) {
            cluster.begin_turn(&mut self.engine, &mut self.durability);
        }
        let mut standby = Standby {
            poll: &mut self.poll,
            listeners: &self.listeners,
            cluster: self.cluster.as_ref(),
            durability: &mut self.durability,
            released: self.releases.so_far(),
            postponed: &mut self.postponed,
        };
        self.connections.serve(&mut self.engine, Some(&mut standby));
        Ok(stop)
    }

    fn accept(&mut self) {
        if self.engine.persistence.is_loading && self.started.elapsed() < QUIET_LOADING {
            return;
        }
        self.connections.accept(&mut self.engine, &self.listeners);
    }

    fn do_upkeep(&mut self) {
        let now = Instant::now();
        self.engine.review_ceiling(now >= self.next_tick);
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.engine.tick();
            self.durability.tick(&mut self.engine);
            self.oom_score.review(&self.engine);
            self.freeing.tick(&mut self.engine);
            self.monitoring.iter().for_each(|monitoring| monitoring.attend(&mut self.engine));
            self.accept();
            self.has_upkeep = true;
        }
        while self.has_upkeep && now.elapsed() < UPKEEP_SHARE {
            self.engine.monitored(Chore::Upkeep, |engine| self.has_upkeep = engine.upkeep_step());
        }
        let garbage = self.engine.keyspace.take_garbage();
        if !garbage.is_empty() {
            self.freeing.discard(garbage);
        }
    }

    fn apply_settings(&mut self) {
        logging::set_level(self.engine.settings.loglevel);
        slotwise_net::allow_descriptors(self.engine.settings.maxclients, 1);
        self.oom_score.review(&self.engine);
        self.durability.apply_settings(&mut self.engine);
        self.cluster.iter().for_each(|cluster| cluster.apply_settings(&self.engine));
    }

    fn answer_requests(&mut self) {
        if let Some(cluster) = &mut self.cluster {
            self.policy.review(&mut self.engine, &mut self.listeners, cluster);
        }
        if self.engine.take_new_settings() {
            self.apply_settings();
        }
        while let Some((client, request)) = self.engine.next_request() {
            match request {
                Request::Cluster(request) => {
                    self.cluster.as_mut().expect("only a member asks").request(client, request)
                }
                Request::Migrate(cargo) => self.courier.send(&mut self.engine, client, *cargo),
                Request::LoadUsers | Request::SaveUsers => {
                    let is_load = matches!(request, Request::LoadUsers);
                    let outcome = if is_load { users::load(&mut self.engine) } else { users::save(&self.engine) };
                    if is_load {
                        self.policy.restore_users(&mut self.engine);
                    }
                    let outcome = outcome.map_err(|error| CommandError::AclFile(format!("{error:#}").into()));
                    self.engine.answer(client, |out| outcome.map(|()| out.ok()));
                }
                Request::Configure(pairs) => {
                    let outcome = self.listeners.configure(&mut self.engine, &pairs);
                    self.engine.answer(client, |out| outcome.map(|()| out.ok()));
                }
                Request::Share(share) => {
                    let cluster = self.cluster.as_ref().expect("only a member asks");
                    self.policy.answer(client, share, &mut self.engine, &mut self.listeners, cluster);
                }
                Request::RewriteConfig => {
                    let outcome = config_file::rewrite(&self.engine);
                    let outcome = outcome.map_err(|error| CommandError::Rewrite(format!("{error:#}").into()));
                    self.engine.answer(client, |out| outcome.map(|()| out.ok()));
                }
                Request::AbortHandover => {
                    self.engine.end_handover(true);
                    self.engine.answer_ok(client);
                }
                Request::Save => self.durability.snapshots.save_for(&mut self.engine, client),
                Request::Follow(primary) => {
                    self.engine.settings.replicaof.clone_from(&primary);
                    match primary {
                        Some(primary) => self.engine.follow(primary, None),
                        None => self.engine.promote(),
                    }
                    self.engine.answer_ok(client);
                }
                Request::Shutdown(how) => self.begin_stopping(Some(client), how),
                Request::AbortShutdown => {
                    let aborted = self.stopping.take().map(|stopping| stopping.abort(&mut self.engine));
                    self.engine.answer(client, |out| aborted.map(|()| out.ok()).ok_or(CommandError::NoShutdown));
                }
            }
            self.durability.commit(&mut self.engine);
        }
    }

    fn begin_stopping(&mut self, client: Option<ClientId>, how: Shutdown) {
        self.stopping
            .get_or_insert_with(|| Stopping::begin(&mut self.engine, self.cluster.as_mut(), how))
            .join(client, how);
    }

    fn continue_stopping(&mut self) {
        match self
            .stopping
            .as_mut()
            .map(|stopping| stopping.advance(&mut self.engine, &mut self.durability, self.cluster.as_ref()))
        {
            None | Some(Verdict::NotYet) => {}
            Some(Verdict::Stop) => self.is_stopped = true,
            Some(Verdict::GoOn) => {
                self.stopping.take().into_iter().for_each(|stopping| stopping.abort(&mut self.engine))
            }
        }
    }
}

//! The turn loop.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use slotwise_engine::{Engine, Released, Request};
use slotwise_settings::Settings;

use crate::cluster::Membership;
use crate::connection::Connections;
use crate::freeing::Freeing;
use crate::signals::StopSignals;
use crate::{listener, logging, process};

/// Every other token is a client's.
const LISTENERS: Token = Token(usize::MAX - 1);
const SIGNALS: Token = Token(usize::MAX - 2);
const WAKER: Token = Token(usize::MAX - 3);

const TICK: Duration = Duration::from_millis(100);
/// How long a turn may spend on work that no client asked for.
const UPKEEP_SHARE: Duration = Duration::from_micros(300);

pub struct Server {
    engine: Engine,
    poll: Poll,
    listeners: Vec<TcpListener>,
    connections: Connections,
    signals: StopSignals,
    freeing: Freeing,
    cluster: Option<Membership>,
    next_tick: Instant,
    has_upkeep: bool,
    is_stopped: bool,
}

impl Server {
    pub fn start(settings: Settings) -> anyhow::Result<Self> {
        let poll = Poll::new()?;
        let signals = StopSignals::register(poll.registry(), SIGNALS)?;
        let mut listeners: Vec<_> =
            listener::listen(&settings, settings.port)?.into_iter().map(TcpListener::from_std).collect();
        for listener in &mut listeners {
            poll.registry().register(listener, LISTENERS, Interest::READABLE)?;
        }
        tracing::info!(
            "Slotwise {} is ready to accept connections on port {}",
            slotwise_engine::VERSION,
            settings.port
        );
        let mut engine = Engine::new(settings, process::describe());
        let waker = std::sync::Arc::new(Waker::new(poll.registry(), WAKER)?);
        let cluster = engine
            .settings
            .cluster_enabled
            .then(|| Membership::start(&mut engine, waker, slotwise_gossip::Log::Missing));
        Ok(Self {
            engine,
            cluster: cluster.transpose()?,
            connections: Connections::new(poll.registry().try_clone()?),
            poll,
            listeners,
            signals,
            freeing: Freeing::start()?,
            next_tick: Instant::now(),
            has_upkeep: false,
            is_stopped: false,
        })
    }

    pub fn run(mut self) -> anyhow::Result<()> {
        let mut events = Events::with_capacity(1024);
        while !self.is_stopped {
            let is_busy = self.connections.is_busy() || self.has_upkeep;
            let timeout =
                if is_busy { Duration::ZERO } else { self.next_tick.saturating_duration_since(Instant::now()) };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            self.turn(&events);
        }
        self.cluster.into_iter().for_each(|cluster| cluster.stop(false));
        tracing::info!("stopped");
        // The system frees a large keyspace faster than we could.
        std::mem::forget(self.engine);
        Ok(())
    }

    fn turn(&mut self, events: &Events) {
        self.engine.set_time(process::unix_time());
        for event in events {
            match event.token() {
                LISTENERS => self.accept(),
                WAKER => {}
                SIGNALS => self.is_stopped |= self.signals.take(),
                _ => self.connections.note(&mut self.engine, event),
            }
        }
        if let Some(cluster) = &mut self.cluster {
            cluster.begin_turn(&mut self.engine);
        }
        self.connections.serve(&mut self.engine);
        self.answer_requests();
        self.do_upkeep();

        let turn = self.engine.clients.end_turn();
        self.connections.send(&mut self.engine, Released { reads: turn, writes: turn });
        self.connections.resume_woken(&mut self.engine);
    }

    fn accept(&mut self) {
        for listener in &self.listeners {
            loop {
                match listener.accept() {
                    Ok((socket, _)) => _ = self.connections.admit(&mut self.engine, socket),
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    // With no descriptors left, the connection stays queued and the next tick tries again.
                    Err(_) => break,
                }
            }
        }
    }

    fn answer_requests(&mut self) {
        if self.engine.take_new_settings() {
            logging::set_level(self.engine.settings.loglevel);
            process::allow_descriptors(self.engine.settings.maxclients);
            self.cluster.iter().for_each(|cluster| cluster.apply_settings(&self.engine));
        }
        while let Some((client, request)) = self.engine.next_request() {
            match request {
                Request::Shutdown(_) => self.is_stopped = true,
                Request::Cluster(request) => {
                    self.cluster.as_mut().expect("only a member asks").request(client, request)
                }
            }
        }
    }

    fn do_upkeep(&mut self) {
        let now = Instant::now();
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.engine.tick();
            self.connections.shrink();
            self.accept();
            self.has_upkeep = true;
        }
        while self.has_upkeep && now.elapsed() < UPKEEP_SHARE {
            self.has_upkeep = self.engine.keyspace.upkeep_step();
        }
        let garbage = self.engine.keyspace.take_garbage();
        if !garbage.is_empty() {
            self.freeing.discard(garbage);
        }
    }
}

//! One endpoint that makes a cluster look like a plain Redis.
//!
//! Each worker thread serves its own clients. A `client` takes its requests a round at a time: it sends them all,
//! through an `upstream::Exchange`, over connections that the thread's clients share, and writes the replies in order
//! once all are in. What needs more than forwarding is in `commands`. One more thread keeps the `topology` fresh.
//! Bytes pass through `buffers`, and `stats` counts them for `monitoring`.

mod buffers;
mod client;
mod commands;
mod error;
mod frame;
mod merge;
mod monitoring;
mod registry;
mod stats;
mod topology;
mod upstream;
mod worker;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use slotwise_net::{Listener, Tls, listen_tcp};

use crate::registry::{News, Registry};
use crate::stats::Stats;
use crate::topology::Topology;

pub struct Config {
    pub bind: Vec<IpAddr>,
    /// For clients without TLS, for those with it, and for metrics. 0 is none.
    pub port: u16,
    pub tls_port: u16,
    pub metrics_port: u16,
    /// With its permissions.
    pub unix_socket: Option<(PathBuf, u32)>,
    pub tls: Tls,
    pub dials_with_tls: bool,
    /// Hosts and ports of nodes to ask for the rest.
    pub seeds: Vec<(String, u16)>,
    /// The arguments of the AUTH with which the router reads the slot map, if it needs one. Clients never get its
    /// rights.
    pub login: Vec<String>,
    pub threads: usize,
    /// How long a request may wait for a shard to answer, or to come back.
    pub timeout: Duration,
    /// The most input, and the most replies, that are kept for one client.
    pub buffer_limit: usize,
    /// While `used_memory` says more than this, a client with large buffers is closed or refused.
    pub memory_limit: usize,
    pub used_memory: fn() -> usize,
    pub max_clients: usize,
    /// Closes a client that has sent nothing for this long, unless it is subscribed or blocked.
    pub idle_timeout: Option<Duration>,
    pub reads_from_replicas: bool,
    /// Refuses clients that are not on loopback while the cluster has no password.
    pub protected_mode: bool,
}

impl Config {
    fn node_tls(&self) -> Option<&Tls> {
        self.dials_with_tls.then_some(&self.tls)
    }

    fn listen(&self, port: u16) -> Result<Vec<std::net::TcpListener>, StartError> {
        let addresses = self.bind.iter().filter(|_| port != 0).map(|&ip| SocketAddr::new(ip, port));
        addresses.map(|it| listen_tcp(it, 4096).map_err(|error| StartError::Listen(it.to_string(), error))).collect()
    }

    fn listeners(&self) -> Result<Vec<Listener>, StartError> {
        let mut listeners = Vec::new();
        for (port, is_tls) in [(self.port, false), (self.tls_port, true)] {
            listeners.extend(self.listen(port)?.into_iter().map(|socket| Listener { socket: socket.into(), is_tls }));
        }
        if let Some((path, mode)) = &self.unix_socket {
            listeners
                .push(Listener::unix(path, *mode).map_err(|error| StartError::Listen(format!("{path:?}"), error))?);
        }
        Ok(listeners)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {0}: {1}")]
    Listen(String, io::Error),
    #[error("{seed} will not give its slot map: {reply}")]
    Seed { seed: String, reply: String },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}

/// What all threads share.
struct Common {
    config: Config,
    topology: Topology,
    registry: Registry,
    started: Instant,
    is_stopping: AtomicBool,
    connections: AtomicU64,
    /// One for each worker.
    stats: Vec<Stats>,
}

pub struct Router(Arc<Common>);

impl Router {
    /// Serves clients on threads of its own, until the process ends. Seeds that are down are waited for.
    pub fn start(config: Config) -> Result<Self, StartError> {
        // A client that subscribes, tracks or blocks has connections to nodes of its own.
        slotwise_net::allow_descriptors(config.max_clients, 16);
        let (listeners, monitors) = (config.listeners()?, config.listen(config.metrics_port)?);
        let (topology, registry, is_stopping) = (Topology::watch(&config)?, Registry::default(), false.into());
        let common = Arc::new(Common {
            stats: (0..config.threads).map(|_| Stats::default()).collect(),
            config,
            topology,
            registry,
            started: Instant::now(),
            is_stopping,
            connections: 0.into(),
        });
        if !monitors.is_empty() {
            slotwise_net::monitoring::serve(monitors, Arc::clone(&common))?;
        }
        let workers: Vec<_> =
            (0..common.config.threads).map(|number| worker::spawn(&common, number)).collect::<Result<_, _>>()?;
        for listener in listeners {
            let (workers, common) = (workers.clone(), Arc::clone(&common));
            thread::Builder::new().name("accept".into()).spawn(move || {
                for worker in workers.iter().cycle() {
                    match listener.socket.accept() {
                        Ok(_) if common.is_stopping.load(Relaxed) => return,
                        Ok((socket, _)) => {
                            common.connections.fetch_add(1, Relaxed);
                            _ = worker.send((socket, listener.is_tls));
                        }
                        // With no descriptors left, the connection stays queued.
                        Err(_) => thread::sleep(Duration::from_millis(10)),
                    }
                }
            })?;
        }
        Ok(Self(common))
    }

    /// Closes each client once it has the replies to the requests that have been forwarded.
    pub fn stop(self) {
        const PATIENCE: Duration = Duration::from_secs(2);
        let (Self(common), started) = (self, Instant::now());
        common.is_stopping.store(true, Relaxed);
        while common.registry.count() > 0 && started.elapsed() < PATIENCE {
            common.registry.all().iter().for_each(|client| client.tell(News::Close));
            thread::sleep(Duration::from_millis(10));
        }
        common.config.unix_socket.iter().for_each(|(path, _)| _ = std::fs::remove_file(path));
    }
}

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! One endpoint that makes a cluster look like a plain Redis.
//!
//! Each worker thread serves its own clients. A `client` takes its requests a round at a time: it sends them all,
//! through an `upstream::Exchange`, over connections that the thread's clients share, and writes the replies in order
//! once all are in. What needs more than forwarding is in `commands`. One more thread keeps the `topology` fresh.

mod client;
mod commands;
mod error;
mod frame;
mod merge;
mod registry;
mod topology;
mod upstream;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::registry::{News, Registry};
use crate::topology::Topology;

pub struct Config {
    pub addresses: Vec<SocketAddr>,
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
    pub max_clients: usize,
    pub reads_from_replicas: bool,
    /// Refuses clients that are not on loopback while the cluster has no password.
    pub protected_mode: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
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
}

pub struct Router(Arc<Common>);

impl Router {
    /// Serves clients on threads of its own, until the process ends. Seeds that are down are waited for.
    pub fn start(config: Config) -> Result<Self, StartError> {
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 20), most);
        }
        let listen = |&address| listen(address).map_err(|error| StartError::Listen(address, error));
        let listeners: Vec<_> = config.addresses.iter().map(listen).collect::<Result<_, _>>()?;
        let (topology, registry, is_stopping) = (Topology::watch(&config)?, Registry::default(), false.into());
        let common = Arc::new(Common { config, topology, registry, started: Instant::now(), is_stopping });
        let workers: Vec<_> = (0..common.config.threads).map(|_| worker::spawn(&common)).collect::<Result<_, _>>()?;
        for listener in listeners {
            let (workers, common) = (workers.clone(), Arc::clone(&common));
            thread::Builder::new().name("accept".into()).spawn(move || {
                for worker in workers.iter().cycle() {
                    match listener.accept() {
                        Ok(_) if common.is_stopping.load(Relaxed) => return,
                        Ok((socket, _)) => _ = worker.send(socket),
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
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket.into())
}

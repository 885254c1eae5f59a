//! Clients that write all the time, and know what every reply must be.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use redis::cluster::ClusterClient;
use redis::{Client, ConnectionLike};
use slotwise_tests::{Node, Router, wait_until};

/// Each client counts up this many keys in turn, so at any moment their values fall by at most one from first to last.
pub const COUNTERS: u64 = 64;

pub struct Load {
    is_over: Arc<AtomicBool>,
    /// The rounds that each client has finished.
    clients: Vec<(Arc<AtomicU64>, JoinHandle<()>)>,
}

impl Load {
    /// A cluster client, a plain client of the router, and another of those in a whole database.
    pub fn start(node: &Node, router: &Router) -> Self {
        let mut load = Self::through(router);
        load.add("direct", ClusterClient::new([("127.0.0.1", node.port())]).unwrap().get_connection().unwrap());
        load.wait_for_progress();
        load
    }

    /// Without the cluster client, which fails a command that meets its old connection to a restarted node.
    pub fn through(router: &Router) -> Self {
        let mut load = Self { is_over: Arc::default(), clients: Vec::new() };
        for (name, db) in [("routed", 0), ("whole", 1)] {
            load.add(
                name,
                Client::open(format!("redis://{}/{db}", router.address())).unwrap().get_connection().unwrap(),
            );
        }
        load.wait_for_progress();
        load
    }

    fn add(&mut self, name: &'static str, mut connection: impl ConnectionLike + Send + 'static) {
        let (is_over, rounds) = (self.is_over.clone(), Arc::new(AtomicU64::new(0)));
        let finished = rounds.clone();
        let thread = thread::spawn(move || {
            while !is_over.load(Ordering::Relaxed) {
                let round = finished.load(Ordering::Relaxed) + 1;
                for key in (0..COUNTERS).map(|n| format!("{name}:{n}")) {
                    assert_eq!(redis::cmd("INCR").arg(&key).query(&mut connection), Ok(round), "{key}");
                }
                finished.store(round, Ordering::Relaxed);
            }
        });
        self.clients.push((rounds, thread));
    }

    /// Waits until each client has used every one of its keys again.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        for (rounds, thread) in &self.clients {
            let goal = rounds.load(Ordering::Relaxed) + 2;
            wait_until("a client gets on", || {
                assert!(!thread.is_finished(), "a client met an error or a wrong value");
                rounds.load(Ordering::Relaxed) >= goal
            });
        }
    }

    #[track_caller]
    pub fn finish(mut self) {
        self.wait_for_progress();
        self.is_over.store(true, Ordering::Relaxed);
        self.clients.drain(..).for_each(|(_, thread)| thread.join().unwrap());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

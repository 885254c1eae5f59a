//! One thread's share of the router: its clients, and the connections to nodes that they share.

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use socket2::Socket;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{LocalSet, spawn_local};

use crate::Common;
use crate::client::{self, Desks};
use crate::registry::{Handle, News};
use crate::stats::Stats;
use crate::topology::Map;
use crate::upstream::{Lane, Profile, Watchdog};

pub const TICK: Duration = Duration::from_millis(100);
/// Each login in progress takes a connection to a node.
const CONCURRENT_LOGINS: usize = 8;

pub struct Worker {
    pub common: Arc<Common>,
    number: usize,
    map: RefCell<Arc<Map>>,
    lanes: RefCell<HashMap<Profile, Rc<Lane>>>,
    pub watchdog: Watchdog,
    pub desks: Desks,
    /// The clients that have subscribed or tracked, and so care when the topology changes.
    pub listeners: RefCell<HashMap<u64, Arc<Handle>>>,
    pub logins: Semaphore,
    /// Picks the shard for requests that any can answer. It changes when one of them fails.
    pub responsive: Cell<usize>,
    /// The most input, and the most replies, that one client may have now.
    pub buffer_limit: Cell<usize>,
}

/// Starts a thread that serves the sockets sent to it, each with whether it is to use TLS.
pub fn spawn(common: &Arc<Common>, number: usize) -> io::Result<mpsc::UnboundedSender<(Socket, bool)>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (common, (sender, sockets)) = (Arc::clone(common), mpsc::unbounded_channel());
    std::thread::Builder::new()
        .name("router".into())
        .spawn(move || LocalSet::new().block_on(&runtime, run(common, number, sockets)))?;
    Ok(sender)
}

async fn run(common: Arc<Common>, number: usize, mut sockets: mpsc::UnboundedReceiver<(Socket, bool)>) {
    let mut maps = common.topology.maps.clone();
    let (lanes, watchdog, desks, listeners, responsive) = Default::default();
    let (map, logins) = (Arc::clone(&maps.borrow_and_update()).into(), Semaphore::new(CONCURRENT_LOGINS));
    let buffer_limit = common.config.buffer_limit.into();
    let worker =
        Rc::new(Worker { common, number, buffer_limit, map, lanes, watchdog, desks, listeners, logins, responsive });
    // The future that `block_on` runs is polled whenever any task is, so the chores are a task of their own.
    spawn_local(async move {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some((socket, is_tls)) = sockets.recv() => drop(spawn_local(client::serve(Rc::clone(&worker), socket, is_tls))),
                Ok(()) = maps.changed() => worker.adopt(Arc::clone(&maps.borrow_and_update())),
                _ = ticks.tick() => worker.tick(),
            }
        }
    });
    std::future::pending().await
}

impl Worker {
    /// It must not be held across an `await`.
    #[inline]
    pub fn map(&self) -> Ref<'_, Arc<Map>> {
        self.map.borrow()
    }

    #[inline]
    pub fn stats(&self) -> &Stats {
        &self.common.stats[self.number]
    }

    /// The connections that all clients with this profile share.
    pub fn lane(self: &Rc<Self>, profile: &Profile) -> Rc<Lane> {
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes.entry(profile.clone()).or_insert_with(|| Lane::new(self, profile.clone(), None));
        lane.unused_ticks.set(0);
        Rc::clone(lane)
    }

    fn adopt(&self, map: Arc<Map>) {
        self.map.replace(map);
        self.listeners.borrow().values().for_each(|client| client.tell(News::Repair));
    }

    fn tick(&self) {
        const LANE_LIFE: u32 = 300;
        /// Enough for a round of replies.
        const SHARE_WHEN_SHORT: usize = 2 << 20;
        let config = &self.common.config;
        let is_short = (config.used_memory)() > config.memory_limit;
        self.buffer_limit.set(config.buffer_limit.min(if is_short { SHARE_WHEN_SHORT } else { usize::MAX }));
        self.watchdog.patrol(self);
        self.desks.sweep();
        self.lanes.borrow_mut().retain(|_, lane| {
            lane.unused_ticks.set(if Rc::strong_count(lane) > 1 { 0 } else { lane.unused_ticks.get() + 1 });
            lane.unused_ticks.get() < LANE_LIFE
        });
        let listeners = self.listeners.borrow();
        listeners.values().filter(|client| client.take(News::RepairSoon)).for_each(|client| client.tell(News::Repair));
    }
}

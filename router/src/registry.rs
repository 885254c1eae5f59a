//! The router's clients, as other clients and threads can reach them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Instant;

/// Redis's default hard limit for a subscriber.
const MAX_MAIL: usize = 32 << 20;

#[derive(Clone, Copy)]
pub enum News {
    Mail = 1,
    Close = 2,
    /// Subscriptions and tracking must be brought in line with the topology.
    Repair = 4,
    /// The same, at the worker's next tick. It wakes nobody.
    RepairSoon = 8,
}

/// What `CLIENT LIST` shows.
#[derive(Clone, Default)]
pub struct Labels {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub user: String,
    pub db: usize,
    pub is_resp3: bool,
    pub subscriptions: [usize; 3],
}

pub struct Handle {
    pub id: u64,
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub connected: Instant,
    labels: Mutex<Labels>,
    /// RESP3 pushes that the client has yet to take.
    mail: Mutex<Vec<u8>>,
    news: AtomicU8,
    waker: Waker,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread panics")
}

impl Handle {
    pub fn labels(&self) -> MutexGuard<'_, Labels> {
        lock(&self.labels)
    }

    pub fn tell(&self, news: News) {
        if self.news.fetch_or(news as u8, SeqCst) & news as u8 == 0 && !matches!(news, News::RepairSoon) {
            self.waker.wake_by_ref();
        }
    }

    #[inline]
    pub fn has(&self, news: News) -> bool {
        self.news.load(SeqCst) & news as u8 != 0
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.news.load(SeqCst) & !(News::RepairSoon as u8) != 0
    }

    #[inline]
    pub fn take(&self, news: News) -> bool {
        self.has(news) && self.news.fetch_and(!(news as u8), SeqCst) & news as u8 != 0
    }

    /// A client that is too far behind is closed, since it would miss a message.
    pub fn post(&self, push: &[u8]) {
        let mut mail = lock(&self.mail);
        if mail.len() > MAX_MAIL {
            return self.tell(News::Close);
        }
        mail.extend_from_slice(push);
        self.tell(News::Mail);
    }

    pub fn take_mail(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.mail))
    }
}

#[derive(Default)]
pub struct Registry {
    clients: Mutex<BTreeMap<u64, Arc<Handle>>>,
    last_id: AtomicU64,
}

impl Registry {
    /// `waker` wakes the client's task.
    pub fn add(&self, address: SocketAddr, local_address: SocketAddr, waker: Waker) -> Arc<Handle> {
        let (id, connected) = (self.last_id.fetch_add(1, SeqCst) + 1, Instant::now());
        let (labels, mail, news) = Default::default();
        let handle = Arc::new(Handle { id, address, local_address, connected, labels, mail, news, waker });
        lock(&self.clients).insert(id, Arc::clone(&handle));
        handle
    }

    pub fn remove(&self, id: u64) {
        lock(&self.clients).remove(&id);
    }

    pub fn get(&self, id: u64) -> Option<Arc<Handle>> {
        lock(&self.clients).get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Handle>> {
        lock(&self.clients).values().cloned().collect()
    }

    pub fn count(&self) -> usize {
        lock(&self.clients).len()
    }
}

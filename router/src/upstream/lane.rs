//! The connections that clients of one kind can share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Exchange, Link, Order, Sink, Target, encode};
use crate::error::{Outcome, checked};
use crate::topology::{Map, Node};
use crate::worker::Worker;

const MAX_SPARE_LINKS: usize = 64;

/// The state of a client's connection that a node must see.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    /// The arguments of the client's AUTH.
    pub login: Vec<Vec<u8>>,
    pub db: usize,
    pub is_resp3: bool,
    pub reads_from_replicas: bool,
    pub leaves_no_trace: bool,
    /// For connections that only check logins, and so have no settled user.
    pub is_for_logins: bool,
}

impl Profile {
    pub fn for_pushes(&self) -> Self {
        Self { login: self.login.clone(), is_resp3: true, ..Self::default() }
    }

    pub fn auth_request(&self) -> Option<Vec<u8>> {
        (!self.login.is_empty()).then(|| encode(&[&[b"AUTH".to_vec()], &self.login[..]].concat()))
    }

    /// The commands that give a new connection this state.
    pub(super) fn greeting(&self) -> Vec<Vec<u8>> {
        let commands = [
            self.auth_request(),
            self.is_resp3.then(|| encode(&["HELLO", "3"])),
            (self.db != 0).then(|| encode(&["SELECT", &self.db.to_string()])),
            self.reads_from_replicas.then(|| encode(&["READONLY"])),
            self.leaves_no_trace.then(|| encode(&["CLIENT", "NO-TOUCH", "ON"])),
        ];
        commands.into_iter().flatten().collect()
    }
}

/// One client's `CLIENT TRACKING ON`.
pub struct Tracking {
    /// The options of each such command, apart from REDIRECT.
    pub options: Vec<Vec<Vec<u8>>>,
    pub sink: Sink,
}

impl Tracking {
    pub(super) fn greeting(&self, redirect: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let lead = [&b"CLIENT"[..], b"TRACKING", b"ON", b"REDIRECT", redirect].map(<[u8]>::to_vec);
        self.options.iter().map(move |options| encode(&[&lead[..], options].concat()))
    }
}

pub struct Lane {
    pub worker: Rc<Worker>,
    pub profile: Profile,
    /// A lane that tracks belongs to one client.
    tracking: Option<Rc<Tracking>>,
    /// By the number of the node.
    shared: RefCell<Vec<Option<Link>>>,
    spare: RefCell<Vec<Link>>,
    pub unused_ticks: Cell<u32>,
    /// Whether the user is known to have the right to MULTI.
    pub may_transact: Cell<bool>,
}

impl Lane {
    pub fn new(worker: &Rc<Worker>, profile: Profile, tracking: Option<Rc<Tracking>>) -> Rc<Self> {
        let (shared, spare, unused_ticks, may_transact) = Default::default();
        Rc::new(Self { worker: Rc::clone(worker), profile, tracking, shared, spare, unused_ticks, may_transact })
    }

    /// A lane like this one, whose connections nobody shares.
    pub fn private_copy(self: &Rc<Self>) -> Rc<Self> {
        if self.tracking.is_some() { Rc::clone(self) } else { Self::new(&self.worker, self.profile.clone(), None) }
    }

    fn open(&self, node: Node) -> Link {
        Link::open(&self.worker, node, &self.profile, self.tracking.clone(), None)
    }

    #[inline]
    pub(super) fn with_shared(&self, node: Node, send: impl FnOnce(&Link)) {
        let mut links = self.shared.borrow_mut();
        if links.len() <= node.number {
            links.resize_with(node.number + 1, || None);
        }
        match &mut links[node.number] {
            Some(link) if !link.is_closed() => send(link),
            place => send(place.insert(self.open(node))),
        }
    }

    pub fn has_lost_a_link(&self, map: &Map) -> bool {
        map.primaries()
            .any(|node| matches!(self.shared.borrow().get(node.number), Some(Some(link)) if link.is_closed()))
    }

    /// A connection that nobody else uses.
    pub fn lend(&self, node: Node) -> Link {
        let mut spare = self.spare.borrow_mut();
        spare.retain(|link| !link.is_closed());
        spare.iter().rposition(|link| link.node() == node).map_or_else(|| self.open(node), |at| spare.remove(at))
    }

    /// Takes back a lent connection that awaits nothing and watches no key.
    pub fn give_back(&self, link: Link) {
        let mut spare = self.spare.borrow_mut();
        if spare.len() == MAX_SPARE_LINKS {
            spare.remove(0);
        }
        spare.push(link);
    }

    /// Sends one request that changes nothing, and gives its reply unless that is an error.
    pub async fn ask(&self, target: Target, request: &[u8]) -> Outcome<Vec<u8>> {
        let mut exchange = Exchange::default();
        exchange.send(self, Order::read(target), request);
        checked(exchange.only_reply(self).await)
    }
}

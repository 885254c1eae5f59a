//! What the router remembers of one client between requests.

use std::rc::Rc;
use std::sync::Arc;

use slotwise_proto::resp::{Protocol, Reply};
use slotwise_proto::slot::{Slot, SlotSet, database_slot};

use crate::commands::{Subscriptions, Tracker, Transaction, Watch};
use crate::frame;
use crate::registry::{Handle, News};
use crate::upstream::{Lane, Profile};
use crate::worker::Worker;

/// `CLIENT REPLY`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    SkipNext,
}

pub struct Session {
    pub handle: Arc<Handle>,
    pub lane: Rc<Lane>,
    /// Whether a node has accepted the client's login, or its lack of one.
    pub is_admitted: bool,
    pub reply_mode: ReplyMode,
    pub transaction: Option<Transaction>,
    pub watch: Option<Watch>,
    pub subscriptions: Option<Box<Subscriptions>>,
    pub tracker: Option<Tracker>,
    /// A `CLIENT CACHING` that goes before the next request.
    pub prelude: Vec<u8>,
}

impl Session {
    pub fn new(worker: &Rc<Worker>, handle: Arc<Handle>) -> Self {
        let lane = worker.lane(&Self::first_profile(worker));
        let (transaction, watch, subscriptions, tracker, prelude) = Default::default();
        Self {
            handle,
            lane,
            is_admitted: false,
            reply_mode: ReplyMode::On,
            transaction,
            watch,
            subscriptions,
            tracker,
            prelude,
        }
    }

    pub fn first_profile(worker: &Worker) -> Profile {
        Profile { reads_from_replicas: worker.common.config.reads_from_replicas, ..Profile::default() }
    }

    #[inline]
    pub fn worker(&self) -> &Rc<Worker> {
        &self.lane.worker
    }

    pub fn protocol(&self) -> Protocol {
        if self.lane.profile.is_resp3 { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    /// The slot of the selected database, if that is a whole one.
    #[inline]
    pub fn whole_slot(&self) -> Option<Slot> {
        Some(self.lane.profile.db).filter(|&db| db != 0).map(database_slot)
    }

    /// The slots that hold the selected database.
    pub fn database_slots(&self) -> SlotSet {
        self.whole_slot().map_or_else(SlotSet::all, |slot| [slot].into_iter().collect())
    }

    /// Whether it is a RESP2 client that can only manage its subscriptions.
    #[inline]
    pub fn is_listening(&self) -> bool {
        self.subscriptions.is_some() && !self.lane.profile.is_resp3
    }

    pub fn input_limit(&self) -> usize {
        const BEFORE_LOGIN: usize = 1 << 20;
        if self.is_admitted { self.worker().buffer_limit.get() } else { BEFORE_LOGIN }
    }

    /// Moves the client to the connections that suit its new state.
    pub fn change_profile(&mut self, change: impl FnOnce(&mut Profile)) {
        let mut profile = self.lane.profile.clone();
        change(&mut profile);
        if profile != self.lane.profile {
            self.enter_lane(profile);
        }
    }

    pub fn enter_lane(&mut self, profile: Profile) {
        let mut labels = self.handle.labels();
        (labels.db, labels.is_resp3) = (profile.db, profile.is_resp3);
        labels.user = if let [user, _] = &profile.login[..] { user.escape_ascii().to_string() } else { String::new() };
        self.lane = match &self.tracker {
            Some(tracker) => {
                self.handle.tell(News::Repair);
                Lane::new(self.worker(), profile, Some(Rc::clone(&tracker.tracking)))
            }
            None => self.worker().lane(&profile),
        };
    }

    /// The same user's shared connections to database 0, for commands that concern no database.
    pub fn neutral_lane(&self) -> Rc<Lane> {
        self.worker().lane(&Profile { is_resp3: self.lane.profile.is_resp3, ..self.lane.profile.for_pushes() })
    }

    /// Asks to be told when the topology changes.
    pub fn follow_topology(&self) {
        self.worker().listeners.borrow_mut().insert(self.handle.id, Arc::clone(&self.handle));
    }

    #[inline]
    pub fn deliver_mail(&self, out: &mut Reply) {
        if !self.handle.take(News::Mail) {
            return;
        }
        let mail = self.handle.take_mail();
        if out.is_resp3() {
            return out.bytes.extend(mail);
        }
        for push in frame::sequence(&mail).filter(|_| self.subscriptions.is_some()) {
            if frame::text(frame::member(push, 0)) != b"invalidate" {
                out.bytes.push(b'*');
                out.bytes.extend_from_slice(&push[1..]);
                continue;
            }
            out.array(3);
            ["message", "__redis__:invalidate"].into_iter().for_each(|text| out.bulk(text));
            match frame::member(push, 1) {
                keys if frame::is_null(keys) => out.null(),
                keys => out.bytes.extend_from_slice(keys),
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.worker().common.registry.remove(self.handle.id);
        self.worker().listeners.borrow_mut().remove(&self.handle.id);
    }
}

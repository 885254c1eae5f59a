//! How nodes meet, and how their directories come to agree.
//!
//! A change floods from neighbour to neighbour. Whatever the flood misses shows as a digest that differs in a ping,
//! and the two sides then exchange the buckets that differ.

use std::net::IpAddr;

use rand::RngExt;
use tracing::{info, warn};

use crate::context::{BusAddress, Config, Context, Effect, Millis};
use crate::detector::Detector;
use crate::wire::{Meet, Member, Message, NodeId, Ping, Pong, Profile, Update, Welcome};

/// News gathers for this long after a flood, so a burst of changes costs few messages.
const FLOOD_GAP: Millis = 20;
const REPAIR_GAP: Millis = 200;
const MEET_RETRY: Millis = 500;
const MEET_PATIENCE: Millis = 15_000;
const SEED_RETRY: Millis = 1000;

pub struct Membership {
    meetings: Vec<Meeting>,
    /// Proves that a welcome answers this node's own request.
    seed_nonce: u64,
    next_seeding: Millis,
    next_flood: Millis,
    next_repair: Millis,
    /// Whether a link has shown this node its address since it started.
    ip_confirmed: bool,
}

struct Meeting {
    address: BusAddress,
    nonce: u64,
    next_try: Millis,
    deadline: Millis,
}

impl Membership {
    pub fn new(cx: &mut Context) -> Self {
        let seed_nonce = cx.rng.random();
        Self { meetings: Vec::new(), seed_nonce, next_seeding: 0, next_flood: 0, next_repair: 0, ip_confirmed: false }
    }

    pub fn meet(&mut self, cx: &mut Context, address: BusAddress) {
        self.meetings.retain(|meeting| meeting.address != address);
        self.meetings.push(Meeting { address, nonce: cx.rng.random(), next_try: 0, deadline: cx.now + MEET_PATIENCE });
        self.pursue_meetings(cx);
    }

    pub fn tick(&mut self, cx: &mut Context, detector: &Detector) {
        self.pursue_meetings(cx);
        if cx.now >= self.next_seeding && (cx.directory.member_count() == 1 || detector.misses_a_neighbour()) {
            self.next_seeding = cx.now + SEED_RETRY;
            for seed in cx.config.seeds.clone() {
                introduce(cx, seed, self.seed_nonce, true);
            }
        }
    }

    fn pursue_meetings(&mut self, cx: &mut Context) {
        for Meeting { address, .. } in self.meetings.extract_if(.., |meeting| cx.now >= meeting.deadline) {
            warn!("Gave up meeting {:?}: no node answers on bus port {}", address.host, address.port);
        }
        for meeting in &mut self.meetings {
            if cx.now >= meeting.next_try {
                meeting.next_try = cx.now + MEET_RETRY;
                introduce(cx, meeting.address.clone(), meeting.nonce, false);
            }
        }
    }

    pub fn met(&mut self, cx: &mut Context, from: NodeId, meet: &Meet) {
        let stranger = cx.directory.member(from).is_none();
        if admit(cx, from, &meet.member, meet.automatic) {
            cx.send(from, Message::Welcome(Welcome { member: cx.myself().clone(), nonce: meet.nonce }));
            if stranger {
                send_contents(cx, from, u64::MAX, u64::MAX);
            }
        }
    }

    pub fn welcomed(&mut self, cx: &mut Context, from: NodeId, welcome: &Welcome, is_expected: bool) {
        let asked = self.meetings.extract_if(.., |meeting| meeting.nonce == welcome.nonce).count() > 0;
        if asked || is_expected || welcome.nonce == self.seed_nonce {
            admit(cx, from, &welcome.member, !asked);
        }
    }

    pub fn pinged(&mut self, cx: &mut Context, from: NodeId, ping: &Ping) {
        let repair = ping.digest != cx.directory.digest() && cx.now >= self.next_repair;
        if repair {
            self.next_repair = cx.now + REPAIR_GAP;
        }
        let buckets = if repair { cx.directory.bucket_digests() } else { Vec::new() };
        cx.send(from, Message::Pong(Pong { buckets, offset: cx.offset }));
    }

    pub fn repair(&self, cx: &mut Context, from: NodeId, pong: &Pong) {
        let differing = cx.directory.differing(&pong.buckets);
        if differing != 0 {
            send_contents(cx, from, differing, differing);
        }
    }

    pub fn updated(&self, cx: &mut Context, from: NodeId, update: &Update) {
        update.records.iter().for_each(|record| cx.directory.merge_record(record));
        for member in &update.members {
            if member.id == cx.me { correct(cx, member) } else { cx.directory.merge_member(member) }
        }
        if update.wanted != 0 {
            send_contents(cx, from, update.wanted, 0);
        }
    }

    pub fn flood(&mut self, cx: &mut Context, detector: &Detector) {
        if cx.now < self.next_flood || !cx.directory.has_news() {
            return;
        }
        let neighbours = detector.live_neighbours();
        if !neighbours.is_empty() {
            self.next_flood = cx.now + FLOOD_GAP;
            for update in cx.directory.take_news() {
                cx.send_all(neighbours.clone(), Message::Update(update));
            }
        }
    }

    /// A link showed this node's address. Loopback is kept only until something that remote clients can use shows.
    pub fn seen_at(&mut self, cx: &mut Context, ip: IpAddr) {
        let loopback = cx.myself().profile.ip.parse().is_ok_and(|known: IpAddr| known.is_loopback());
        let better = if ip.is_loopback() { cx.myself().profile.ip.is_empty() } else { loopback || !self.ip_confirmed };
        if cx.config.profile.ip.is_empty() && better {
            self.ip_confirmed = !ip.is_loopback();
            cx.revise_myself(|member| member.profile.ip = ip.to_string());
        }
    }
}

/// The configured profile, with the learned address where none is configured.
pub fn profile(config: &Config, known: &Profile) -> Profile {
    let ip = if config.profile.ip.is_empty() { &known.ip } else { &config.profile.ip };
    Profile { ip: ip.clone(), ..config.profile.clone() }
}

pub fn introduce(cx: &mut Context, address: BusAddress, nonce: u64, automatic: bool) {
    let meet = Meet { member: cx.myself().clone(), nonce, automatic };
    cx.effects.push(Effect::Introduce(address, Message::Meet(meet)));
}

/// Enters the other side of a meeting in the directory. Returns whether it is a member now.
fn admit(cx: &mut Context, from: NodeId, member: &Member, automatic: bool) -> bool {
    if member.id != from || from == cx.me {
        return false;
    }
    match cx.directory.entry(from) {
        Some(known) if known.forgotten && !automatic => {
            let admission = known.admission.saturating_add(1);
            cx.directory.merge_member(&Member { admission, ..member.clone() });
        }
        Some(_) => cx.directory.merge_member(member),
        None => {
            info!("Met node {from}");
            cx.directory.merge_member(member);
            cx.save();
        }
    }
    cx.directory.member(from).is_some()
}

/// Only a node itself says what it is: it outbids any entry about it that would win over its own.
fn correct(cx: &mut Context, rumour: &Member) {
    if rumour != cx.myself() && rumour.precedence() >= cx.myself().precedence() && !rumour.forgotten {
        cx.revise_myself(|member| {
            member.admission = rumour.admission;
            member.version = member.version.max(rumour.version.saturating_add(1));
        });
    }
}

fn send_contents(cx: &mut Context, to: NodeId, buckets: u64, mut wanted: u64) {
    let mut updates = cx.directory.contents(buckets);
    updates.last_mut().into_iter().for_each(|update| update.is_last = true);
    for update in updates {
        cx.send(to, Message::Update(Update { wanted: std::mem::take(&mut wanted), ..update }));
    }
}

//! One node's whole state machine. It reads no clock, socket or global RNG, so a seed replays any run.

use std::mem;
use std::net::IpAddr;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::admin::{Admin, Parts, Request};
use crate::context::{Config, Context, Effect, Millis, TICK};
use crate::detector::Detector;
use crate::duty::{Recovery, Report};
use crate::formation::Formation;
use crate::membership::{self, Membership};
use crate::paxos::Voter;
use crate::shard::Shard;
use crate::topology::Topology;
use crate::wire::{Member, Message, NodeId, Ping, Pledge, Record, ShardId, State};

/// The token of a request that the node makes of itself.
const NOBODY: u64 = 0;

pub enum Input<'a> {
    Tick,
    Message(NodeId, &'a Message),
    /// A link to this peer closed.
    LinkLost(NodeId),
    /// Nothing listens at the peer's address, or another node does.
    Refused(NodeId),
    /// A link shows this to be the node's own address.
    SeenAt(IpAddr),
    /// The driver has something of its own to save.
    Save,
    /// The last [`Effect::Save`] is on disk.
    Saved,
    Report(Report),
    Request(u64, Request),
    Configure(Config),
}

pub struct Gossip {
    cx: Context,
    detector: Detector,
    membership: Membership,
    formation: Formation,
    voter: Voter,
    shard: Shard,
    admin: Admin,
    /// The directory's change count when [`Gossip::take_view_change`] last looked.
    viewed_at: u64,
}

impl Gossip {
    /// A new node, which leads an empty shard of its own.
    pub fn fresh(now: Millis, config: Config, seed: [u8; 32]) -> Self {
        let mut rng = ChaCha8Rng::from_seed(seed);
        let (id, shard) = (NodeId::random(&mut rng), ShardId::random(&mut rng));
        let record = Record::founding(shard, id, rng.random());
        let member = Member { id, shard, ..Member::default() };
        let state = State { myself: id, members: vec![member], records: vec![record], ..State::default() };
        let gossip = Self::restore(now, config, rng.random(), state, Recovery::Whole);
        let mut gossip = gossip.expect("the state names this node");
        gossip.shard.lead_new_shard(&mut gossip.cx);
        gossip
    }

    /// A node that starts again. Returns `None` if the state lacks the node itself or its shard.
    pub fn restore(now: Millis, config: Config, seed: [u8; 32], state: State, recovery: Recovery) -> Option<Self> {
        let mut cx = Context::new(state.myself, now, config, ChaCha8Rng::from_seed(seed));
        state.members.iter().for_each(|member| cx.directory.merge_member(member));
        state.records.iter().for_each(|record| cx.directory.merge_record(record));
        let stamp = cx.directory.record(cx.directory.member(cx.me)?.shard)?.stamp;
        // What was saved is no news to the cluster.
        cx.directory.take_news();
        publish_profile(&mut cx);
        let pledge = Pledge {
            incomplete: state.pledge.incomplete || recovery != Recovery::Whole,
            log_lost: state.pledge.log_lost || recovery == Recovery::LogLost,
            stood: state.pledge.stood.filter(|&stood| stood == stamp),
            ..state.pledge
        };
        Some(Self {
            detector: Detector::default(),
            membership: Membership::new(&mut cx),
            formation: Formation::default(),
            voter: Voter::restore(state.votes),
            shard: Shard::resume(&mut cx, pledge),
            admin: Admin::default(),
            viewed_at: 0,
            cx,
        })
    }

    pub fn id(&self) -> NodeId {
        self.cx.me
    }

    pub fn config(&self) -> &Config {
        &self.cx.config
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.cx.directory.member(id)
    }

    /// The node may run commands and release replies before this time.
    pub fn lease(&self) -> Millis {
        self.shard.lease(&self.cx)
    }

    pub fn ping(&self) -> Message {
        Message::Ping(Ping { digest: self.cx.directory.digest() })
    }

    pub fn set_offset(&mut self, offset: u64) {
        self.cx.offset = offset;
    }

    pub fn state(&self) -> State {
        State {
            myself: self.cx.me,
            members: self.cx.directory.entries().cloned().collect(),
            records: self.cx.directory.records().cloned().collect(),
            votes: self.voter.votes(),
            pledge: self.shard.pledge(),
            ..State::default()
        }
    }

    pub fn topology(&self) -> Topology {
        Topology::new(&self.cx, &self.detector, self.shard.wait().cloned())
    }

    /// Whether the topology has changed since the last call.
    pub fn take_view_change(&mut self) -> bool {
        let changes = self.cx.directory.changes();
        mem::take(&mut self.cx.view_changed) | (mem::replace(&mut self.viewed_at, changes) != changes)
    }

    /// Takes one step, and adds what it asks for to `effects`.
    pub fn handle(&mut self, now: Millis, input: Input, effects: &mut Vec<Effect>) {
        let pause = now.saturating_sub(self.cx.now + 2 * TICK);
        if pause > 0 {
            self.detector.excuse(pause);
            self.shard.excuse(pause);
        }
        self.cx.now = self.cx.now.max(now);
        self.take(input);
        loop {
            let Self { cx, detector, membership, shard, admin, .. } = self;
            shard.advance(cx, detector);
            if !admin.is_idle() {
                admin.advance(&mut Parts { cx, shard, membership, detector });
                shard.advance(cx, detector);
            }
            let Some(message) = cx.loopback.pop_front() else { break };
            self.receive(self.cx.me, &message);
        }
        self.membership.flood(&mut self.cx, &self.detector);
        self.cx.start_due_save();
        effects.append(&mut self.cx.effects);
    }

    fn take(&mut self, input: Input) {
        let cx = &mut self.cx;
        match input {
            Input::Tick => {
                self.detector.tick(cx);
                self.membership.tick(cx, &self.detector);
                if let Some(request) = self.formation.tick(cx, &self.detector).filter(|_| self.admin.is_idle()) {
                    self.admin.submit(cx, NOBODY, request);
                }
            }
            Input::Message(from, _) if from == cx.me => {}
            Input::Message(from, message) => self.receive(from, message),
            Input::LinkLost(node) if self.detector.suspects(node) => {}
            Input::LinkLost(node) => self.detector.probe(cx, node),
            Input::Refused(node) => self.detector.suspect(cx, node, "its port refuses connections"),
            Input::SeenAt(ip) => self.membership.seen_at(cx, ip),
            Input::Save => _ = cx.save(),
            Input::Saved => cx.saved(),
            Input::Report(report) => self.shard.reported(report),
            Input::Request(token, request) => self.admin.submit(cx, token, request),
            Input::Configure(config) if config == cx.config => {}
            Input::Configure(config) => {
                cx.config = config;
                publish_profile(cx);
            }
        }
    }

    fn receive(&mut self, from: NodeId, message: &Message) {
        let Self { cx, detector, membership, formation, voter, shard, admin, .. } = self;
        match message {
            Message::Meet(meet) => membership.met(cx, from, meet),
            Message::Welcome(welcome) => membership.welcomed(cx, from, welcome, formation.welcomed(from, welcome)),
            _ if cx.directory.member(from).is_none() => {}
            Message::Ping(ping) => {
                membership.pinged(cx, from, ping);
                if detector.suspects(from) {
                    detector.probe(cx, from);
                }
            }
            Message::Pong(pong) => {
                detector.answered(cx, from, pong.offset);
                membership.repair(cx, from, pong);
            }
            Message::Update(update) => {
                membership.updated(cx, from, update);
                admin.updated(from, update);
            }
            Message::Suspect(suspect) => detector.reported(cx, from, suspect.node),
            Message::Inquiry(inquiry) => detector.inquired(cx, from, inquiry.node),
            Message::Prepare(prepare) => voter.prepare(cx, from, prepare),
            Message::Accept(accept) => voter.accept(cx, from, accept),
            _ => shard.receive(cx, detector, from, message),
        }
    }

    #[cfg(test)]
    pub fn pledge(&self) -> Pledge {
        self.shard.pledge()
    }

    #[cfg(test)]
    pub fn context(&mut self) -> &mut Context {
        &mut self.cx
    }
}

fn publish_profile(cx: &mut Context) {
    let profile = membership::profile(&cx.config, &cx.myself().profile);
    cx.revise_myself(|member| (member.profile, member.offline) = (profile, false));
}

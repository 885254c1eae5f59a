//! Feeds the state machine, and carries out what it asks for.

mod policy;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tracing::error;

use super::door::Door;
use super::link::{Link, News, Switchboard};
use super::publications::{Assembly, Audience};
use super::state_file::StateFile;
use super::{Event, Log, Shared, machine_boot, now};
use crate::admin::Request;
use crate::context::{BusAddress, Config, Effect, Millis, TICK};
use crate::duty::Report;
use crate::node::{Gossip, Input};
use crate::topology::{self, Health, Traffic};
use crate::wire::{Message, NodeId, Policy, State};

/// Links stop being read when this many of their messages are waiting.
const QUEUED_NEWS: usize = 256;
const SAVE_RETRY: Duration = Duration::from_secs(1);
/// An engine or a disk that makes no progress for this many node timeouts is as good as dead.
const STALL_TIMEOUTS: Millis = 15;
const SHORTEST_STALL: Millis = 30_000;
/// A link that brings nothing for this many node timeouts is dead, or served a passing need.
const IDLE_TIMEOUTS: Millis = 3;
/// Ping times and counters reach the topology at least this often.
const REFRESH: Millis = 1000;

pub enum Command {
    Request(u64, Request),
    Report(Report),
    Configure(Config),
    Publish(Audience),
    Log(Log),
    /// With whether it has just been changed here.
    Policy(Policy, bool),
    Stop,
}

/// The way to the thread that owns the data.
pub struct Engine {
    pub events: std::sync::mpsc::Sender<Event>,
    pub wake: Box<dyn Fn() + Send>,
    pub shared: Arc<Shared>,
}

struct Connection {
    link: Link,
    /// `None` while it is being dialled.
    opened: Option<Millis>,
    /// The link is closed when nothing has come for long after this.
    heard_at: Millis,
    /// It was pinged because it is written to but brings nothing.
    is_probed: bool,
}

impl Connection {
    fn new(link: Link) -> Self {
        Self { link, opened: None, heard_at: now(), is_probed: false }
    }
}

pub struct Driver {
    gossip: Gossip,
    engine: Engine,
    switchboard: Switchboard,
    news: mpsc::Receiver<News>,
    my_id: watch::Sender<NodeId>,
    /// Two nodes that dial each other at once have two links. The one that last brought a message comes last, and is
    /// the one written to, so the other falls idle.
    links: BTreeMap<NodeId, Vec<Connection>>,
    file: Arc<StateFile>,
    log: Log,
    machine_boot: Option<String>,
    saves: JoinSet<bool>,
    saving_since: Option<Millis>,
    effects: Vec<Effect>,
    /// Kept back until the topology that explains them has been sent.
    events: Vec<Event>,
    traffic: Traffic,
    assembly: Assembly,
    /// With its digest.
    policy: (Policy, u64),
    /// The other nodes that are online, and whether each is in this shard.
    audience: Vec<(NodeId, bool)>,
    next_refresh: Millis,
}

impl Driver {
    pub fn new(
        gossip: Gossip,
        listeners: Vec<TcpListener>,
        door: Door,
        file: StateFile,
        log: Log,
        engine: Engine,
    ) -> io::Result<Self> {
        let (sender, news) = mpsc::channel(QUEUED_NEWS);
        let (my_id, me) = watch::channel(gossip.id());
        let switchboard = Switchboard { me, news: sender, door };
        listeners.into_iter().try_for_each(|listener| switchboard.listen(listener))?;
        Ok(Self {
            gossip,
            engine,
            switchboard,
            news,
            my_id,
            links: BTreeMap::new(),
            file: Arc::new(file),
            log,
            machine_boot: machine_boot(),
            saves: JoinSet::new(),
            saving_since: None,
            effects: Vec::new(),
            events: Vec::new(),
            traffic: Traffic::default(),
            assembly: Assembly::default(),
            policy: (Policy::default(), Policy::default().digest()),
            audience: Vec::new(),
            next_refresh: 0,
        })
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let mut ticks = interval(Duration::from_millis(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => self.step(Input::Tick),
                Some(news) = self.news.recv() => self.hear(news),
                Some(saved) = self.saves.join_next() => self.save_ended(saved.unwrap_or(false)),
                command = commands.recv() => match command {
                    Some(Command::Request(token, request)) => self.step(Input::Request(token, request)),
                    Some(Command::Report(report)) => self.step(Input::Report(report)),
                    Some(Command::Configure(config)) => self.step(Input::Configure(config)),
                    Some(Command::Log(log)) => {
                        self.log = log;
                        self.step(Input::Save);
                    }
                    Some(Command::Publish(audience)) => self.forward(audience),
                    Some(Command::Policy(policy, is_new)) => self.set_policy(policy, is_new),
                    Some(Command::Stop) | None => break,
                },
            }
            // A burst of messages yields one topology.
            for _ in 0..self.news.len() {
                if let Ok(news) = self.news.try_recv() {
                    self.hear(news);
                }
            }
            self.publish();
        }
        self.saves.join_next().await;
        if let Err(cause) = self.save_now() {
            error!("Cannot write {}: {cause}", self.file.path().display());
        }
    }

    pub fn save_now(&self) -> io::Result<()> {
        self.file.write(&self.state())
    }

    fn state(&self) -> State {
        let logging_boot = self.machine_boot.clone().filter(|_| matches!(self.log, Log::Buffered | Log::Flushed));
        State {
            logging_boot,
            log_flushed: self.log == Log::Flushed,
            has_log: self.log != Log::Off,
            ..self.gossip.state()
        }
    }

    fn start_save(&mut self) {
        let (file, state) = (self.file.clone(), self.state());
        self.saving_since.get_or_insert_with(now);
        self.saves.spawn_blocking(move || {
            let written = file.write(&state).inspect_err(|cause| {
                error!("Cannot write {}, so this node casts no votes: {cause}", file.path().display());
                std::thread::sleep(SAVE_RETRY);
            });
            written.is_ok()
        });
    }

    fn save_ended(&mut self, written: bool) {
        if written {
            self.saving_since = None;
            self.step(Input::Saved);
        } else {
            self.start_save();
        }
    }

    /// Whether the data's thread or the disk has been stuck for so long that the node should be replaced.
    fn is_stalled(&self) -> bool {
        let limit = SHORTEST_STALL.max(STALL_TIMEOUTS * self.gossip.config().node_timeout);
        let pulse = Some(self.engine.shared.pulse.load(Ordering::Relaxed)).filter(|&pulse| pulse != 0);
        pulse.into_iter().chain(self.saving_since).any(|since| now() > since + limit)
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Opened(peer, link) => {
                self.links.entry(peer).or_default().push(Connection::new(link));
            }
            News::Reached { peer, link, my_ip } => {
                let mut links = self.links.get_mut(&peer).into_iter().flatten();
                links.find(|it| it.link.serial == link).into_iter().for_each(|it| it.opened = Some(now()));
                my_ip.into_iter().for_each(|ip| self.step(Input::SeenAt(ip)));
            }
            News::Message(_, _, message) if matches!(*message, Message::Ping(_)) && self.is_stalled() => {}
            News::Message(peer, link, message) => {
                if let Some(links) = self.links.get_mut(&peer)
                    && let Some(index) = links.iter().position(|it| it.link.serial == link)
                {
                    (links[index].heard_at, links[index].is_probed) = (now(), false);
                    links[index..].rotate_left(1);
                }
                self.traffic.messages_received += 1;
                self.step(Input::Message(peer, &message));
            }
            News::Publication(peer, piece) if self.gossip.member(peer).is_some() => {
                self.events
                    .extend(self.assembly.add(peer, piece).map(|(audience, batch)| Event::Published(audience, batch)));
            }
            News::Policy(peer, policy) if self.gossip.member(peer).is_some() => self.hear_policy(peer, policy),
            News::PolicyDigest(peer, digest) if self.gossip.member(peer).is_some() => self.compare_policy(peer, digest),
            News::Publication(..) | News::Policy(..) | News::PolicyDigest(..) => {}
            News::Closed { peer, link, refused } => {
                let Some(links) = self.links.get_mut(&peer) else { return };
                let closed = links.extract_if(.., |it| it.link.serial == link).count() > 0;
                if closed && links.is_empty() {
                    self.step(if refused { Input::Refused(peer) } else { Input::LinkLost(peer) });
                }
            }
        }
    }

    fn step(&mut self, input: Input) {
        let mut effects = std::mem::take(&mut self.effects);
        self.gossip.set_offset(self.engine.shared.offset.load(Ordering::Relaxed));
        self.gossip.handle(now(), input, &mut effects);
        // A shorter lease must be in force before the proposal that shortens it leaves.
        self.engine.shared.lease.store(self.gossip.lease(), Ordering::SeqCst);
        if *self.my_id.borrow() != self.gossip.id() {
            self.my_id.send_replace(self.gossip.id());
            self.links.clear();
        }
        for effect in effects.drain(..) {
            match effect {
                Effect::Send(peers, message) => peers.into_iter().for_each(|peer| self.send(peer, message.clone())),
                Effect::Introduce(address, message) => self.switchboard.introduce(address, message),
                Effect::Disconnect(peer) => drop(self.links.remove(&peer)),
                Effect::Save => self.start_save(),
                Effect::Assign(duty) => self.events.push(Event::Duty(duty)),
                Effect::Answer(token, outcome) => self.events.push(Event::Answer(token, outcome)),
            }
        }
        self.effects = effects;
    }

    fn send(&mut self, peer: NodeId, message: Message) {
        if let Some(link) = self.link_to(peer) {
            link.send(message);
            self.traffic.messages_sent += 1;
        }
    }

    fn forward(&mut self, audience: Audience) {
        let pieces = self.engine.shared.outbox.take_pieces(audience);
        for (peer, is_in_shard) in self.audience.clone() {
            if audience == Audience::Cluster || is_in_shard {
                self.link_to(peer).into_iter().for_each(|link| link.publish(&pieces));
            }
        }
    }

    /// Dials the peer if there is no link yet.
    fn link_to(&mut self, peer: NodeId) -> Option<&Link> {
        let links = self.links.entry(peer).or_default();
        if links.is_empty()
            && let Some(member) = self.gossip.member(peer)
        {
            let profile = &member.profile;
            let hosts = [&profile.ip, &profile.hostname].into_iter().filter(|host| !host.is_empty());
            let addresses = hosts.map(|host| BusAddress { host: host.clone(), port: profile.bus_port as u16 });
            let link = self.switchboard.dial(peer, addresses.collect());
            links.push(Connection::new(link));
        }
        let connection = links.last_mut()?;
        // Without an answer now and then, both ends would take a link that carries only one way for an idle one.
        if !connection.is_probed && now() > connection.heard_at + self.gossip.config().node_timeout {
            (connection.heard_at, connection.is_probed) = (now(), true);
            connection.link.send(self.gossip.ping());
        }
        Some(&connection.link)
    }

    fn publish(&mut self) {
        let now = now();
        let refresh = now >= self.next_refresh;
        if refresh {
            self.next_refresh = now + REFRESH;
            self.offer_policy();
            let idle = IDLE_TIMEOUTS * self.gossip.config().node_timeout;
            self.links.retain(|_, links| {
                links.retain(|connection| now < connection.heard_at + idle);
                !links.is_empty()
            });
        }
        if self.gossip.take_view_change() || refresh {
            let mut topology = self.gossip.topology();
            topology.traffic = Traffic { links: self.open_links(), ..self.traffic };
            let others =
                topology.nodes.iter().filter(|node| node.id != self.gossip.id() && node.health != Health::Offline);
            self.audience =
                others.map(|node| (node.id, topology.shard_of(node).id == topology.my_shard().id)).collect();
            self.events.insert(0, Event::Topology(Arc::new(topology)));
        }
        let Engine { events, wake, shared } = &self.engine;
        let leased = now < self.gossip.lease() && shared.lease_wanted.swap(false, Ordering::SeqCst);
        if leased || !self.events.is_empty() {
            self.events.drain(..).for_each(|event| drop(events.send(event)));
            wake();
        }
    }

    fn open_links(&self) -> Vec<topology::Link> {
        let all = self.links.iter().flat_map(|(&peer, links)| links.iter().map(move |it| (peer, it)));
        all.filter_map(|(peer, it)| Some(it.link.describe(peer, it.opened?))).collect()
    }
}

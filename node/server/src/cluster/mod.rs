//! Joins the bus to the engine: it passes topologies and answers one way, and requests and reports the other.

mod post;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use mio::Waker;
use slotwise_engine::{ClientId, Cluster, Engine, Service};
use slotwise_gossip::{Audience, Bus, BusConfig, Event, Log, Millis, MoveId, Policy, Refusal, Request, Topology, now};
use slotwise_settings::AppendFsync;

use self::post::Post;
use crate::durability::Durability;
use crate::files::Recovered;
use crate::listener;
use crate::moves::Tasks;
use crate::release::Safe;

/// Commands wait for a vote or a lease for the node timeout, and at least this long, before they are refused.
const SHORTEST_PAUSE: Millis = 1000;

pub struct Membership {
    bus: Bus,
    bus_port: u16,
    started_empty: bool,
    topology: Arc<Topology>,
    pub post: Post,
    /// What the bus was last told of the log.
    log: Option<Log>,
    /// The last time that the node served, or had no need to.
    served_at: Millis,
    askers: HashMap<u64, Asker>,
    last_token: u64,
    /// For the keeper of the policy.
    pub heard_policy: Option<Policy>,
    pub was_reset: bool,
}

/// Who waits for an answer from the bus.
enum Asker {
    Client(ClientId, Purpose),
    HandOver,
}

/// What is left to do when a client's request is answered.
enum Purpose {
    Bump { from: u64 },
    ResetReplica,
    ResetPrimary,
    Import(MoveId),
    Other,
}

impl Membership {
    /// This must come before the node writes a log: it records that a node without one may lack data.
    pub fn start(engine: &mut Engine, waker: Arc<Waker>, recovered: &Recovered) -> anyhow::Result<Self> {
        let bus_port = engine.settings.bus_port().context("the port leaves no room for the cluster bus")?;
        let started_empty = recovered.dataset.dbs.iter().all(|db| db.is_empty());
        let config = BusConfig {
            gossip: settings::gossip_config(&engine.settings, bus_port, started_empty),
            listeners: listener::listen(&engine.settings, bus_port).context("cannot open the cluster bus")?,
            state_file: engine.settings.cluster_config_file.clone(),
            has_log: recovered.has_log,
            is_from_log: recovered.is_from_log,
            secret: engine.settings.bus_secret().unwrap_or_default().into(),
            tls: crate::tls::when(engine.settings.tls_cluster).cloned(),
        };
        let post = Post::new(Tasks::new(Arc::clone(&waker)));
        let (bus, topology) = Bus::start(config, move || _ = waker.wake())?;
        tracing::info!("This is node {}, with its cluster bus on port {bus_port}", topology.myself().id);
        if engine.settings.cluster_shards > 0 && !started_empty && topology.my_shard().slots.is_empty() {
            tracing::warn!("This node holds keys but no slots, so it takes no part in forming a cluster");
        }
        let askers = HashMap::new();
        let membership = Self {
            bus,
            bus_port,
            started_empty,
            topology,
            post,
            log: None,
            served_at: now(),
            askers,
            last_token: 0,
            heard_policy: None,
            was_reset: false,
        };
        membership.publish(engine);
        Ok(membership)
    }

    pub fn apply_settings(&self, engine: &Engine) {
        self.bus.configure(settings::gossip_config(&engine.settings, self.bus_port, self.started_empty));
        self.bus.set_secret(engine.settings.bus_secret().unwrap_or_default());
    }

    pub fn set_policy(&self, policy: Policy, is_new: bool) {
        self.bus.set_policy(policy, is_new);
    }

    pub fn request(&mut self, client: ClientId, request: Request) {
        let topology = &self.topology;
        let purpose = match request {
            Request::BumpEpoch => Purpose::Bump { from: topology.my_shard().epoch },
            Request::Reset { .. } if !topology.is_primary(topology.myself()) => Purpose::ResetReplica,
            Request::Reset { .. } => Purpose::ResetPrimary,
            Request::Import(id, _) => Purpose::Import(id),
            _ => Purpose::Other,
        };
        self.ask(Asker::Client(client, purpose), request);
    }

    /// If the node leads, has an in-sync replica take its place. Says whether it has begun to.
    pub fn hand_over(&mut self) -> bool {
        let has_heir = self.topology.replicas(self.topology.my_shard()).any(|replica| replica.in_sync);
        let begins = has_heir && self.post.reign().is_some();
        if begins {
            self.ask(Asker::HandOver, Request::HandOver);
        }
        begins
    }

    pub fn is_handing_over(&self) -> bool {
        self.askers.values().any(|asker| matches!(asker, Asker::HandOver))
    }

    fn ask(&mut self, asker: Asker, request: Request) {
        self.last_token += 1;
        self.askers.insert(self.last_token, asker);
        self.bus.request(self.last_token, request);
    }

    /// Takes in the bus's news, before any command of the turn runs.
    #[inline]
    pub fn begin_turn(&mut self, engine: &mut Engine, durability: &mut Durability) {
        while let Some(event) = self.bus.next_event() {
            match event {
                Event::Topology(topology) => {
                    let place = |topology: &Topology| {
                        (topology.my_shard().slots.clone(), topology.is_primary(topology.myself()))
                    };
                    let has_moved = place(&topology) != place(&self.topology);
                    let old = std::mem::replace(&mut self.topology, topology);
                    self.publish(engine);
                    engine.announce_new_primary(&old);
                    if has_moved {
                        engine.review_blocked();
                        engine.review_shard_channels();
                    }
                }
                Event::Published(audience, messages) => {
                    engine.deliver_forwarded(&messages, audience == Audience::Shard)
                }
                Event::Duty(duty) => self.post.adopt(duty, &self.topology, engine, durability),
                Event::Policy(policy) => _ = self.heard_policy.get_or_insert_default().merge(policy),
                Event::Answer(token, outcome) => self.answer(engine, token, outcome),
            }
            self.post.aim(&self.topology, engine, durability);
        }
        self.set_service(engine, now());
    }

    /// Says how much of the journal is safe enough to answer clients, if any is. The turn's commands must have run:
    /// a lease proves a read fresh only if it is still good after the read.
    #[inline]
    pub fn end_turn(&mut self, engine: &mut Engine, durability: &Durability) -> Option<Safe> {
        let pubsub = &mut engine.pubsub;
        for (audience, messages) in
            [(Audience::Cluster, &mut pubsub.to_cluster), (Audience::Shard, &mut pubsub.to_shard)]
        {
            if !messages.is_empty() {
                self.bus.publish(audience, &std::mem::take(messages));
            }
        }
        let now = now();
        self.bus.pulse(now, engine.keyspace.journal.head());
        self.describe_log(engine, durability);
        let is_leased = self.post.reign().is_some() && self.bus.has_lease(now);
        let safe = self.post.review(now, engine, durability, is_leased);
        self.post.take_news().into_iter().for_each(|report| self.bus.report(report));
        safe
    }

    /// Tells the bus that the engine is at work, in the middle of a long turn.
    pub fn pulse(&self, engine: &Engine) {
        self.bus.pulse(now(), engine.keyspace.journal.head());
    }

    #[inline]
    fn describe_log(&mut self, engine: &Engine, Durability { log, .. }: &Durability) {
        // What was acknowledged before `always` was set must reach the disk too.
        let has_caught_up = self.log == Some(Log::Flushed) || log.on_disk() >= Some(log.written());
        let state = match log.is_whole() {
            _ if log.failure().is_some() => Log::Failing,
            false => Log::Off,
            true if engine.settings.appendfsync == AppendFsync::Always && has_caught_up => Log::Flushed,
            true => Log::Buffered,
        };
        if self.log.replace(state) != Some(state) {
            self.bus.set_log(state);
        }
    }

    pub fn stop(self, durability: &mut Durability) {
        if durability.log.is_whole() && durability.log.flush_now().is_ok() {
            self.bus.set_log(Log::Flushed);
        }
        self.bus.stop();
    }

    fn publish(&self, engine: &mut Engine) {
        let service = engine.cluster.as_ref().map_or(Service::Paused, |cluster| cluster.service);
        let clock_offset = crate::process::unix_time().as_millis() as i64 - now() as i64;
        engine.adopt_cluster(Cluster::new(self.topology.clone(), service, clock_offset));
    }

    fn set_service(&mut self, engine: &mut Engine, now: Millis) {
        let Some(cluster) = &mut engine.cluster else { return };
        cluster.reign = self.post.reign();
        let is_open = self.post.takes_commands() && self.bus.has_lease(now);
        if is_open || !cluster.is_primary() {
            self.served_at = now;
        }
        let service = match is_open {
            true => Service::Open,
            false if now < self.served_at + settings::node_timeout(&engine.settings).max(SHORTEST_PAUSE) => {
                Service::Paused
            }
            false => Service::Down,
        };
        if std::mem::replace(&mut cluster.service, service) != service {
            engine.clients.unpark_all();
        }
    }

    fn answer(&mut self, engine: &mut Engine, token: u64, outcome: Result<(), Refusal>) {
        let Some(Asker::Client(client, purpose)) = self.askers.remove(&token) else { return };
        if let (Purpose::ResetReplica | Purpose::ResetPrimary, Ok(_)) = (&purpose, &outcome) {
            (self.was_reset, self.heard_policy) = (true, None);
        }
        if let (Purpose::ResetReplica, Ok(())) = (&purpose, &outcome) {
            engine.discard_data();
        }
        let epoch = self.topology.my_shard().epoch;
        engine.answer(client, |out| {
            outcome?;
            match purpose {
                Purpose::Bump { from } if from == epoch => out.simple(format_args!("STILL {epoch}")),
                Purpose::Bump { .. } => out.simple(format_args!("BUMPED {epoch}")),
                Purpose::Import(id) => out.bulk(id.to_string()),
                _ => out.ok(),
            }
            Ok(())
        });
    }
}

//! Joins the bus to the engine: it passes topologies and answers one way, and requests and reports the other.

mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use mio::Waker;
use slotwise_engine::{ClientId, Cluster, Engine, Service};
use slotwise_gossip::{Bus, BusConfig, Duty, Event, Log, Millis, Refusal, Report, Request, Role, Topology, now};

use crate::listener;

pub struct Membership {
    bus: Bus,
    bus_port: u16,
    topology: Arc<Topology>,
    duty: Duty,
    /// The last time that the node served, or had no need to.
    served_at: Millis,
    askers: HashMap<u64, Asker>,
    last_token: u64,
}

/// A client that waits for the bus's answer.
struct Asker {
    client: ClientId,
    /// For BUMPEPOCH, the epoch when it asked.
    epoch: Option<u64>,
}

impl Membership {
    pub fn start(engine: &mut Engine, waker: Arc<Waker>, log: Log) -> anyhow::Result<Self> {
        let bus_port = engine.settings.bus_port().context("the port leaves no room for the cluster bus")?;
        let config = BusConfig {
            gossip: settings::gossip_config(&engine.settings, bus_port),
            listeners: listener::listen(&engine.settings, bus_port).context("cannot open the cluster bus")?,
            state_file: engine.settings.cluster_config_file.clone(),
            log,
        };
        let (bus, topology) = Bus::start(config, move || _ = waker.wake())?;
        tracing::info!("This is node {}, with its cluster bus on port {bus_port}", topology.myself().id);
        let (duty, askers) = Default::default();
        let membership = Self { bus, bus_port, topology, duty, served_at: now(), askers, last_token: 0 };
        membership.publish(engine);
        Ok(membership)
    }

    pub fn apply_settings(&self, engine: &Engine) {
        self.bus.configure(settings::gossip_config(&engine.settings, self.bus_port));
    }

    pub fn request(&mut self, client: ClientId, request: Request) {
        self.last_token += 1;
        let epoch = (request == Request::BumpEpoch).then(|| self.topology.my_shard().epoch);
        self.askers.insert(self.last_token, Asker { client, epoch });
        self.bus.request(self.last_token, request);
    }

    /// Takes in the bus's news, before any command of the turn runs.
    pub fn begin_turn(&mut self, engine: &mut Engine) {
        let now = now();
        self.bus.pulse(now, 0);
        while let Some(event) = self.bus.next_event() {
            match event {
                Event::Topology(topology) => {
                    self.topology = topology;
                    self.publish(engine);
                }
                Event::Duty(duty) => {
                    self.bus.report(Report { serial: duty.serial, ..Report::default() });
                    self.duty = duty;
                }
                Event::Answer(token, outcome) => self.answer(engine, token, outcome),
            }
        }
        self.set_service(engine, now);
    }

    pub fn stop(self, is_log_flushed: bool) {
        self.bus.stop(is_log_flushed);
    }

    fn publish(&self, engine: &mut Engine) {
        let service = engine.cluster.as_ref().map_or(Service::Paused, |cluster| cluster.service);
        let clock_offset = crate::process::unix_time().as_millis() as i64 - now() as i64;
        engine.cluster = Some(Cluster::new(self.topology.clone(), service, clock_offset));
        engine.clients.unpark_all();
    }

    fn set_service(&mut self, engine: &mut Engine, now: Millis) {
        let Some(cluster) = &mut engine.cluster else { return };
        let is_open = matches!(self.duty.role, Role::Lead { paused: false, .. }) && self.bus.has_lease(now);
        if is_open || !cluster.is_primary() {
            self.served_at = now;
        }
        let service = match is_open {
            true => Service::Open,
            false if now < self.served_at + settings::node_timeout(&engine.settings).max(1000) => Service::Paused,
            false => Service::Down,
        };
        if std::mem::replace(&mut cluster.service, service) != service {
            engine.clients.unpark_all();
        }
    }

    fn answer(&mut self, engine: &mut Engine, token: u64, outcome: Result<(), Refusal>) {
        let Some(asker) = self.askers.remove(&token) else { return };
        let epoch = self.topology.my_shard().epoch;
        engine.answer(asker.client, |out| {
            outcome?;
            match asker.epoch {
                Some(old) => out.simple(format_args!("{} {epoch}", if old == epoch { "STILL" } else { "BUMPED" })),
                None => out.ok(),
            }
            Ok(())
        });
    }
}

//! What the server does while a script holds the engine's thread.

use std::time::Duration;

use mio::event::Event;
use mio::{Events, Poll};
use slotwise_engine::{Engine, Released};

use crate::cluster::Membership;
use crate::connection::Connections;
use crate::durability::Durability;
use crate::listener::Listeners;

/// The parts of the server that the script's own connection does not use.
pub struct Standby<'a> {
    pub poll: &'a mut Poll,
    pub listeners: &'a Listeners,
    pub cluster: Option<&'a Membership>,
    pub durability: &'a mut Durability,
    pub released: Released,
    /// Events that must wait for the next turn. The poll reports each only once.
    pub postponed: &'a mut Vec<Event>,
}

impl Standby<'_> {
    pub fn attend(&mut self, engine: &mut Engine, connections: &mut Connections) {
        self.cluster.inspect(|cluster| cluster.pulse(engine));
        if !engine.scripts.is_busy() {
            return;
        }
        let mut events = Events::with_capacity(256);
        // An interrupted poll reports nothing, and the next one comes soon.
        _ = self.poll.poll(&mut events, Some(Duration::ZERO));
        self.postponed.extend(events.iter().filter(|event| !connections.note(engine, event)).cloned());
        connections.accept(engine, self.listeners);
        connections.serve(engine, None);
        connections.send(engine, self.released);
        if engine.scripts.is_shutting_down() {
            // This turn's writes, the script's among them, have been neither logged nor acknowledged.
            _ = self.durability.log.flush_now().inspect_err(|error| tracing::error!("cannot flush the log: {error}"));
            tracing::warn!("stopped in the middle of a script, whose writes are dropped");
            std::process::exit(0);
        }
    }
}

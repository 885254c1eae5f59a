//! One `slotwise router`, with a port of its own.

use std::net::{Ipv4Addr, SocketAddr};

use crate::{Client, Node, Ports, Process, slotwise, wait_until};

pub struct Router {
    pub process: Process,
    ports: Ports,
}

impl Router {
    /// Starts a router in front of `nodes`, and waits until it listens.
    #[track_caller]
    pub fn start(nodes: &[Node], args: &[&str]) -> Self {
        Self::with_seeds(&nodes.iter().map(Node::address).collect::<Vec<_>>(), args)
    }

    #[track_caller]
    pub fn with_seeds(seeds: &[SocketAddr], args: &[&str]) -> Self {
        let (ports, seeds) = (Ports::reserve(1), seeds.iter().map(SocketAddr::to_string).collect::<Vec<_>>());
        let mut command = slotwise();
        command.args(["router", "--seeds", &seeds.join(","), "--port", &ports.first().to_string()]).args(args);
        let mut process = Process::spawn(command.env_remove("SLOTWISE_PASSWORD"));
        wait_until("the router listens", || {
            assert_eq!(process.status(), None, "the router exited");
            process.output().contains("ready to accept")
        });
        Self { process, ports }
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports.first()).into()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address())
    }
}

//! Loopback ports that no other test will take, in this process or another.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use slotwise_settings::BUS_PORT_OFFSET;
use socket2::{Domain, Socket, Type};

/// These and their bus ports do not overlap, and lie below the ports that the kernel gives to outgoing connections.
const CANDIDATES: Range<u16> = 11_000..21_000;

/// A run of consecutive free TCP ports, whose bus ports are free too. They stay reserved until this is dropped.
pub struct Ports {
    first: u16,
    /// Holding a UDP port stands for a claim on the TCP port of that number, as it does in `interop/servers.py`.
    /// The claim outlasts a node's restart, and the kernel releases it if the test dies.
    _claims: Vec<UdpSocket>,
}

impl Ports {
    pub fn reserve(count: u16) -> Self {
        let attempt = |_| {
            let first = rand::random_range(CANDIDATES.start..CANDIDATES.end - count);
            Some(Self { first, _claims: (first..first + count).map(claim).collect::<Option<_>>()? })
        };
        (0..1000).find_map(attempt).expect("some loopback ports are free")
    }

    pub fn first(&self) -> u16 {
        self.first
    }
}

fn claim(port: u16) -> Option<UdpSocket> {
    let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
    // The probe binds without listening: a listener could live on in a child that another test is just forking.
    let probe = |port| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
        socket.set_reuse_address(true)
    };
    probe(port).and(probe(port + BUS_PORT_OFFSET)).ok().map(|()| claim)
}

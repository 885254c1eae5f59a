//! The sockets on which clients connect.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use slotwise_settings::Settings;
use socket2::{Domain, Socket, Type};

/// Listens on `port` at each address of `bind`. The sockets do not block.
pub fn listen(settings: &Settings, port: u16) -> anyhow::Result<Vec<std::net::TcpListener>> {
    let mut listeners = Vec::new();
    for bind in &settings.bind {
        let address = SocketAddr::new(bind.ip, port);
        match open(address, settings.tcp_backlog) {
            Err(error) if bind.optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::debug!("not listening on {address}: {error}");
            }
            opened => listeners.push(opened.with_context(|| format!("cannot listen on port {port} at {}", bind.ip))?),
        }
    }
    ensure!(!listeners.is_empty(), "this machine has none of the addresses in bind");
    Ok(listeners)
}

fn open(address: SocketAddr, backlog: i32) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}

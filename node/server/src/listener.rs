//! The sockets on which clients connect.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;

use anyhow::{Context, ensure};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use slotwise_engine::{CommandError, Engine};
use slotwise_net::{Listener, listen_tcp};
use slotwise_settings::{SetError, Settings};

use crate::tls;

/// Listens on `port` at each address of `bind`.
pub fn listen(settings: &Settings, port: u16) -> anyhow::Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for bind in &settings.bind {
        let address = SocketAddr::new(bind.ip, port);
        match listen_tcp(address, settings.tcp_backlog) {
            Err(error) if bind.optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::debug!("not listening on {address}: {error}");
            }
            opened => listeners.push(opened.with_context(|| format!("cannot listen on port {port} at {}", bind.ip))?),
        }
    }
    ensure!(!listeners.is_empty(), "this machine has none of the addresses in bind");
    Ok(listeners)
}

/// The clients' listeners. None of them blocks.
pub struct Listeners {
    tcp: Vec<Listener>,
    unix: Option<Listener>,
    registry: Registry,
    token: Token,
}

impl Listeners {
    pub fn open(settings: &Settings, registry: Registry, token: Token) -> anyhow::Result<Self> {
        let mut listeners = Self { tcp: Vec::new(), unix: None, registry, token };
        listeners.open_tcp(settings)?;
        if let Some(path) = &settings.unixsocket {
            let mode = if settings.unixsocketperm == 0 { 0o700 } else { settings.unixsocketperm };
            let listener =
                Listener::unix(path, mode).with_context(|| format!("cannot listen on unixsocket {path:?}"))?;
            listeners.unix = Some(listeners.register(listener)?);
        }
        Ok(listeners)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listener> {
        self.tcp.iter().chain(&self.unix)
    }

    /// Carries out a `CONFIG SET` that names ports, addresses or TLS files: all of it, or none.
    pub fn configure(&mut self, engine: &mut Engine, pairs: &[(Vec<u8>, Vec<u8>)]) -> Result<(), CommandError> {
        let (old, mut new) = (&engine.settings, engine.settings.clone());
        new.set(pairs.iter().map(|(name, value)| (&name[..], &value[..])))
            .map_err(|it| CommandError::Setting(it.into()))?;
        let refused =
            |name: &str, reason| CommandError::Setting(SetError::Refused { name: name.into(), reason }.into());
        let moves = !new.listens_like(old);
        let outcome = if moves { self.open_tcp(&new) } else { Ok(()) };
        let outcome = outcome.map_err(|error| {
            let changes = [(new.port != old.port, "port"), (new.tls_port != old.tls_port, "tls-port")];
            let name = changes.into_iter().find(|(is_changed, _)| *is_changed).map_or("bind", |(_, name)| name);
            refused(name, format!("Unable to listen on this port: {error:#}"))
        });
        let first_name = String::from_utf8_lossy(&pairs[0].0);
        let outcome = outcome.and_then(|()| {
            tls::configure(&new)
                .map_err(|error| refused(&first_name, format!("Unable to update TLS configuration: {error}")))
        });
        match outcome {
            Ok(()) => {
                engine.settings = new;
                engine.apply_settings();
            }
            Err(_) if moves => _ = self.open_tcp(old).inspect_err(|error| tracing::error!("{error:#}")),
            Err(_) => {}
        }
        outcome
    }

    fn open_tcp(&mut self, settings: &Settings) -> anyhow::Result<()> {
        self.tcp.clear();
        let external = (settings.external_port().unwrap_or(0), settings.tls_cluster);
        for (port, is_tls) in
            [(settings.port, false), (settings.tls_port, true), external].into_iter().filter(|it| it.0 != 0)
        {
            for socket in listen(settings, port)? {
                self.tcp.push(self.register(Listener { socket: socket.into(), is_tls })?);
            }
        }
        Ok(())
    }

    fn register(&self, listener: Listener) -> std::io::Result<Listener> {
        listener.socket.set_nonblocking(true)?;
        self.registry.register(&mut SourceFd(&listener.socket.as_raw_fd()), self.token, Interest::READABLE)?;
        Ok(listener)
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        let address = self.unix.as_ref().and_then(|listener| listener.socket.local_addr().ok());
        address.iter().filter_map(|address| address.as_pathname()).for_each(|path| _ = std::fs::remove_file(path));
    }
}

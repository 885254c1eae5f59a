//! `slotwise router`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, Parser, value_parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use slotwise_net::{ClientAuth, Identity, Tls, TlsSettings};
use slotwise_router::{Config, Router};
use slotwise_settings::{LogFormat, LogLevel};

use crate::password::Password;
use crate::remote::Address;
use crate::text;

#[derive(Parser)]
pub struct Options {
    /// Some nodes of the cluster, from which the router learns the rest
    #[arg(long, required = true, value_delimiter = ',', value_name = "HOST:PORT")]
    seeds: Vec<Address>,
    /// The port for clients without TLS; 0 for none
    #[arg(long, default_value_t = 6379)]
    port: u16,
    /// A path at which clients can connect too
    #[arg(long, value_name = "PATH")]
    unixsocket: Option<PathBuf>,
    /// Its permissions, in octal
    #[arg(long, default_value = "700", value_name = "MODE", value_parser = |text: &str| u32::from_str_radix(text, 8))]
    unixsocketperm: u32,
    /// The port for /metrics, /livez and /readyz
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// With json, each line of the log is an object
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
    /// The addresses to listen on
    #[arg(long, value_delimiter = ',', default_values_t = [IpAddr::from(Ipv4Addr::LOCALHOST)])]
    bind: Vec<IpAddr>,
    /// Worker threads [default: one for each core, up to 4]
    #[arg(long, value_parser = value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    password: Password,
    /// The ACL user as which the router reads the slot map. Clients log in as their own
    #[arg(long)]
    user: Option<String>,
    /// The milliseconds for which a request waits for a shard that is silent or failing over
    #[arg(long, default_value_t = 15_000, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// The most megabytes of requests, and of replies, that are kept for one client
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u16).range(1..=4000))]
    client_buffer_limit: u16,
    /// While the router uses more memory than this, each client's buffer limit is 2 MB [default: half of the machine's or container's]
    #[arg(long, value_name = "MEGABYTES", value_parser = value_parser!(u32).range(1..))]
    maxmemory_clients: Option<u32>,
    /// The most clients that may be connected at once
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u32).range(1..))]
    maxclients: u32,
    /// Closes a client that has been idle for this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    idle_timeout: Option<u32>,
    /// Sends reads to replicas, as READONLY does for one client. They may be stale
    #[arg(long)]
    read_from_replicas: bool,
    /// While the cluster has no password, refuses clients that are not on loopback
    #[arg(long, default_value = "yes", value_name = "yes|no", value_parser = BoolishValueParser::new(), action = ArgAction::Set)]
    protected_mode: bool,
    #[command(flatten)]
    tls: TlsOptions,
}

#[derive(Args)]
#[command(next_help_heading = "TLS (the files are PEM, and are read again when they change)")]
struct TlsOptions {
    /// The port for clients with TLS
    #[arg(long, value_name = "PORT", requires = "tls_cert_file")]
    tls_port: Option<u16>,
    /// Dials the nodes with TLS
    #[arg(long, requires = "tls_ca_cert_file", num_args = 0..=1, default_value = "no", default_missing_value = "yes")]
    #[arg(value_name = "yes|no", value_parser = BoolishValueParser::new(), action = ArgAction::Set)]
    tls_cluster: bool,
    /// The certificate that the router shows to clients and to nodes
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// The certificates that sign those of clients and of nodes
    #[arg(long, value_name = "FILE")]
    tls_ca_cert_file: Option<PathBuf>,
    /// Whether a client must show a certificate
    #[arg(long, default_value = "yes", value_parser = ["yes", "no", "optional"])]
    tls_auth_clients: String,
}

impl TlsOptions {
    fn load(&self) -> Result<Tls> {
        let (tls, files) = (Tls::default(), self.tls_cert_file.clone().zip(self.tls_key_file.clone()));
        let client_auth = match &*self.tls_auth_clients {
            "yes" => ClientAuth::Required,
            "optional" => ClientAuth::Optional,
            _ => ClientAuth::None,
        };
        let is_used = self.tls_port.is_some() || self.tls_cluster;
        let has_files = files.is_some() || self.tls_ca_cert_file.is_some();
        ensure!(is_used || !has_files, "the certificates would not be used: give --tls-port, --tls-cluster or both");
        if is_used {
            let identity = files.map(|(certificate, key)| Identity { certificate, key });
            let authorities = self.tls_ca_cert_file.iter().cloned().collect();
            tls.configure(&TlsSettings { identity, authorities, client_auth, ..TlsSettings::default() })?;
        }
        Ok(tls)
    }
}

impl Options {
    /// The defaults, for a cluster without a password.
    pub fn for_local_cluster(port: u16, seeds: &[Address]) -> Self {
        let options = Self::parse_from(["router", "--seeds", &seeds[0].to_string()]);
        Self { port, seeds: seeds.to_vec(), ..options }
    }

    pub fn start(self) -> Result<Router> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let password = self.password.read()?;
        ensure!(self.user.is_none() || password.is_some(), "--user needs a password");
        let has_door = self.port != 0 || self.tls.tls_port.is_some() || self.unixsocket.is_some();
        ensure!(has_door, "--port 0 needs --tls-port or --unixsocket");
        Ok(Router::start(Config {
            bind: self.bind,
            port: self.port,
            tls_port: self.tls.tls_port.unwrap_or(0),
            metrics_port: self.metrics_port.unwrap_or(0),
            unix_socket: self.unixsocket.map(|path| (path, self.unixsocketperm)),
            tls: self.tls.load().context("cannot set up TLS")?,
            dials_with_tls: self.tls.tls_cluster,
            seeds: self.seeds.into_iter().map(|seed| (seed.host, seed.port)).collect(),
            login: self.user.into_iter().chain(password).collect(),
            threads: self.threads.map_or(cores.min(4), usize::from),
            timeout: Duration::from_millis(self.timeout.into()),
            buffer_limit: usize::from(self.client_buffer_limit) << 20,
            memory_limit: match self.maxmemory_clients {
                Some(megabytes) => (megabytes as usize) << 20,
                None => slotwise_server::available_memory().unwrap_or(usize::MAX) / 2,
            },
            used_memory: slotwise_store::memory::heap_bytes,
            max_clients: self.maxclients as usize,
            idle_timeout: self.idle_timeout.map(|seconds| Duration::from_secs(seconds.into())),
            reads_from_replicas: self.read_from_replicas,
            protected_mode: self.protected_mode,
        })?)
    }

    pub fn run(self) -> Result<()> {
        let format = if self.log_format == "json" { LogFormat::Json } else { LogFormat::Text };
        slotwise_server::logging::start(LogLevel::Notice, format, None)?;
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let ports = [self.port].into_iter().chain(self.tls.tls_port).filter(|&port| port != 0);
        let socket = self.unixsocket.iter().map(|path| format!("{path:?}"));
        let doors = text::list(ports.map(|port| format!("port {port}")).chain(socket));
        let router = Self { password: self.password.or_from_environment(), ..self }.start()?;
        tracing::info!("the router is ready to accept connections on {doors}");
        signals.forever().next();
        router.stop();
        Ok(())
    }
}

//! `slotwise router`.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser, value_parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use slotwise_router::{Config, Router};

use crate::remote::Address;

#[derive(Parser)]
pub struct Options {
    /// Some nodes of the cluster, from which the router learns the rest
    #[arg(long, required = true, value_delimiter = ',', value_name = "HOST:PORT")]
    seeds: Vec<Address>,
    #[arg(long, default_value_t = 6379, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// The addresses to listen on
    #[arg(long, value_delimiter = ',', default_values_t = [IpAddr::from(Ipv4Addr::LOCALHOST)])]
    bind: Vec<IpAddr>,
    /// Worker threads [default: one for each core, up to 4]
    #[arg(long, value_parser = value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The password with which the router reads the slot map. Clients log in with their own
    #[arg(long, env = "SLOTWISE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The user of --password
    #[arg(long, requires = "password")]
    user: Option<String>,
    /// The milliseconds for which a request waits for a shard that is silent or failing over
    #[arg(long, default_value_t = 15_000, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// The most megabytes of requests, and of replies, that are kept for one client
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u16).range(1..=4000))]
    client_buffer_limit: u16,
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u32).range(1..))]
    maxclients: u32,
    /// Sends reads to replicas, as READONLY does for one client. They may be stale
    #[arg(long)]
    read_from_replicas: bool,
    /// While the cluster has no password, refuses clients that are not on loopback
    #[arg(long, default_value = "yes", value_name = "yes|no", value_parser = BoolishValueParser::new(), action = ArgAction::Set)]
    protected_mode: bool,
}

impl Options {
    /// The defaults, for a cluster without a password.
    pub fn for_local_cluster(port: u16, seeds: &[Address]) -> Self {
        let options = Self::parse_from(["router", "--seeds", &seeds[0].to_string()]);
        Self { port, seeds: seeds.to_vec(), password: None, ..options }
    }

    pub fn start(self) -> Result<Router> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Router::start(Config {
            addresses: self.bind.iter().map(|&ip| (ip, self.port).into()).collect(),
            seeds: self.seeds.into_iter().map(|seed| (seed.host, seed.port)).collect(),
            login: self.user.into_iter().chain(self.password).collect(),
            threads: self.threads.map_or(cores.min(4), usize::from),
            timeout: Duration::from_millis(self.timeout.into()),
            buffer_limit: usize::from(self.client_buffer_limit) << 20,
            max_clients: self.maxclients as usize,
            reads_from_replicas: self.read_from_replicas,
            protected_mode: self.protected_mode,
        })?)
    }

    pub fn run(self) -> Result<()> {
        tracing_subscriber::fmt().with_target(false).init();
        let (mut signals, port) = (Signals::new([SIGINT, SIGTERM])?, self.port);
        let router = self.start()?;
        tracing::info!("the router is ready to accept connections on port {port}");
        signals.forever().next();
        router.stop();
        Ok(())
    }
}

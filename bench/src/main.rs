//! A closed-loop RESP load generator that is cheaper per request than any server it measures.
//!
//! `redis-benchmark` saturates its own core first, which hides the difference between fast servers. This one fills
//! in pre-encoded requests and only counts replies. It polls without sleeping, so it needs a core to itself.

mod connection;
mod requests;

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use slotwise_net::{Tls, TlsSettings};

use crate::connection::{Connection, Tally};
use crate::requests::{Requests, Shape};

/// Sends a fixed number of requests to a server on loopback, and prints one line of JSON.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 6379)]
    port: u16,
    /// Uses TLS, trusting this certificate.
    #[arg(long)]
    cacert: Option<PathBuf>,
    /// The database to select.
    #[arg(long, default_value_t = 0)]
    db: u8,
    /// The server's process, for `cpu_ns_per_op` (Linux only).
    #[arg(long)]
    pid: Option<u32>,
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u64).range(1..))]
    connections: u64,
    /// Requests in flight on each connection.
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    depth: u64,
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..))]
    requests: u64,
    /// Sends this many requests a second. A batch that has to wait for a free connection counts that wait too.
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Keeps one more connection busy with PING, and reports its longest wait as `probe_max_us`.
    #[arg(long)]
    probe: bool,
    /// Keeps this many more connections listening to the channel `news`, and reads all that they are sent.
    #[arg(long, default_value_t = 0)]
    subscribers: usize,
    #[command(flatten)]
    shape: Shape,
}

/// CPU time used so far by every thread of a process.
fn cpu_time(pid: Option<u32>) -> Result<Duration> {
    let Some(pid) = pid else { return Ok(Duration::ZERO) };
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).with_context(|| format!("no process {pid}"))?;
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Ok(stats.filter_map(|line| line.split(' ').next()?.parse().ok()).map(Duration::from_nanos).sum())
}

fn subscribe(port: u16) -> Result<TcpStream> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.write_all(b"SUBSCRIBE news\r\n")?;
    socket.read_exact(&mut [0])?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn drain(socket: &mut TcpStream, buffer: &mut [u8]) -> Result<()> {
    loop {
        match socket.read(buffer) {
            Ok(count) => ensure!(count > 0, "the server closed a subscriber's connection"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut requests = Requests::new(options.shape);
    let tls = options.cacert.is_some().then(Tls::default);
    let settings = TlsSettings { authorities: options.cacert.into_iter().collect(), ..TlsSettings::default() };
    tls.iter().try_for_each(|tls| tls.configure(&settings))?;
    let mut connections = (0..options.connections)
        .map(|_| Connection::open(options.port, tls.as_ref(), options.db))
        .collect::<Result<Vec<_>>>()?;
    let mut probe = options.probe.then(|| Connection::open(options.port, tls.as_ref(), options.db)).transpose()?;
    let mut subscribers = (0..options.subscribers).map(|_| subscribe(options.port)).collect::<Result<Vec<_>>>()?;
    let mut discarded = vec![0; 1 << 18];

    let (mut tally, mut probe_tally, mut unsent) = (Tally::default(), Tally::default(), options.requests);
    let (cpu_before, started) = (cpu_time(options.pid)?, Instant::now());
    while unsent > 0 || connections.iter().any(Connection::is_waiting) {
        for connection in &mut connections {
            let due = options.rate.map(|rate| started + Duration::from_secs(options.requests - unsent) / rate);
            if connection.poll(&mut tally)? && unsent > 0 && due.is_none_or(|due| due <= Instant::now()) {
                let count = options.depth.min(unsent);
                connection.start_batch(count, due, |out| requests.append_next(out))?;
                unsent -= count;
            }
        }
        subscribers.iter_mut().try_for_each(|socket| drain(socket, &mut discarded))?;
        if let Some(probe) = &mut probe
            && probe.poll(&mut probe_tally)?
        {
            probe.start_batch(1, None, |out| {
                out.extend_from_slice(b"*1\r\n$4\r\nPING\r\n");
                1
            })?;
        }
    }
    let (elapsed, cpu) = (started.elapsed(), cpu_time(options.pid)?.saturating_sub(cpu_before));

    tally.round_trips_us.sort_unstable();
    let percentile = |percent: usize| tally.round_trips_us[(tally.round_trips_us.len() - 1) * percent / 100];
    let report = serde_json::json!({
        "ops": options.requests,
        "ops_per_s": (options.requests as f64 / elapsed.as_secs_f64()).round(),
        "cpu_ns_per_op": cpu.as_nanos() as f64 / options.requests as f64,
        "p50_us": percentile(50),
        "p99_us": percentile(99),
        "max_us": percentile(100),
        "probe_max_us": probe_tally.round_trips_us.iter().max(),
        "nils": tally.nils,
        "errors": tally.errors,
        "first_error": tally.first_error,
    });
    println!("{report}");
    Ok(())
}

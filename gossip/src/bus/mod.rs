//! Runs the state machine on a thread of its own, so that a slow command does not look like a dead node.

mod door;
mod driver;
mod link;
mod publications;
mod state_file;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use nix::time::ClockId;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::door::Door;
pub use self::door::login_proof;
use self::driver::{Command, Driver};
pub use self::publications::Audience;
use self::state_file::StateFile;
use crate::admin::{Refusal, Request};
use crate::context::{Config, Millis};
use crate::duty::{Duty, Recovery, Report};
use crate::node::Gossip;
use crate::topology::Topology;
use crate::wire::Policy;

/// The time on the clock that leases use. It goes on counting while the machine is suspended.
pub fn now() -> Millis {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::CLOCK_MONOTONIC;
    Duration::from(clock.now().expect("the system has this clock")).as_millis() as Millis
}

/// Differs after each reboot, where the system has such a thing.
fn machine_boot() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

pub struct BusConfig {
    pub gossip: Config,
    pub listeners: Vec<TcpListener>,
    pub state_file: PathBuf,
    /// Whether the node's folder holds a log, and whether the data came from it.
    pub has_log: bool,
    pub is_from_log: bool,
    /// What another node must know. Empty for nothing.
    pub secret: Vec<u8>,
    pub tls: Option<slotwise_net::Tls>,
}

/// What the node's log can be trusted to hold after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    /// There is none, or none yet.
    Off,
    /// It lacks some of the data.
    Failing,
    /// All that was acknowledged, unless the machine goes down.
    Buffered,
    /// All that was acknowledged.
    Flushed,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot use the cluster state file {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot read the cluster state file {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: &'static str },
    #[error("another node is using the cluster state file {}; give each node its own dir", .0.display())]
    InUse(PathBuf),
    #[error("an announced address or zone is too long, or holds a space, a comma or a character beyond ASCII")]
    Profile,
    #[error("cannot start the cluster bus: {0}")]
    Runtime(#[from] io::Error),
}

#[derive(Debug)]
pub enum Event {
    Topology(Arc<Topology>),
    Duty(Duty),
    /// Another node's copy.
    Policy(Policy),
    /// What another node gave to [`Bus::publish`].
    Published(Audience, Vec<u8>),
    /// Follows the topology and the duty that show the request's effect.
    Answer(u64, Result<(), Refusal>),
}

/// What the two threads read without waiting for each other.
#[derive(Default)]
struct Shared {
    lease: AtomicU64,
    /// The data's thread was refused a lease, and wants to be woken when there is one.
    lease_wanted: AtomicBool,
    /// When the data's thread last showed that it runs; zero until it first does.
    pulse: AtomicU64,
    offset: AtomicU64,
    outbox: publications::Outbox,
}

/// The handle of the thread that owns the node's data.
pub struct Bus {
    commands: UnboundedSender<Command>,
    events: mpsc::Receiver<Event>,
    shared: Arc<Shared>,
    door: Door,
    thread: thread::JoinHandle<()>,
}

impl Bus {
    /// Loads or creates the node's state, and starts gossiping. Calls `wake` whenever there is an event or a new lease.
    pub fn start(config: BusConfig, wake: impl Fn() + Send + 'static) -> Result<(Self, Arc<Topology>), StartError> {
        if !config.gossip.profile.is_valid() {
            return Err(StartError::Profile);
        }
        let path = config.state_file;
        let (file, saved) = StateFile::open(&path)?;
        let gossip = match saved {
            None => Gossip::fresh(now(), config.gossip, rand::random()),
            Some(state) => {
                let same_boot = state.logging_boot.is_some() && state.logging_boot == machine_boot();
                let recovery = match config.is_from_log && (state.log_flushed || same_boot) {
                    true => Recovery::Whole,
                    false if state.has_log && !config.has_log => Recovery::LogLost,
                    false => Recovery::Incomplete,
                };
                Gossip::restore(now(), config.gossip, rand::random(), state, recovery)
                    .ok_or(StartError::Unreadable { path: path.clone(), cause: "it does not describe this node" })?
            }
        };
        let log = if config.is_from_log { Log::Buffered } else { Log::Off };
        let topology = Arc::new(gossip.topology());
        let (commands, inbox) = unbounded_channel();
        let (outbox, events) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let door = Door::new(config.secret, config.tls);
        let driver = {
            let _inside = runtime.enter();
            let engine = driver::Engine { events: outbox, wake: Box::new(wake), shared: shared.clone() };
            Driver::new(gossip, config.listeners, door.clone(), file, log, engine)?
        };
        driver.save_now().map_err(|cause| StartError::File { path, cause })?;
        let thread = thread::Builder::new().name("bus".into()).spawn(move || {
            runtime.block_on(driver.run(inbox));
            runtime.shutdown_background();
        })?;
        Ok((Self { commands, events, shared, door, thread }, topology))
    }

    pub fn next_event(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    /// The answer comes as an [`Event::Answer`] with the same token.
    pub fn request(&self, token: u64, request: Request) {
        self.tell(Command::Request(token, request));
    }

    /// Sends whole messages to the other nodes that are online.
    pub fn publish(&self, audience: Audience, messages: &[u8]) {
        if self.shared.outbox.add(audience, messages) {
            self.tell(Command::Publish(audience));
        }
    }

    pub fn report(&self, report: Report) {
        self.tell(Command::Report(report));
    }

    /// The next start uses this to tell whether the node is incomplete.
    pub fn set_log(&self, log: Log) {
        self.tell(Command::Log(log));
    }

    /// With `is_new`, it has just been changed on this node, and every other is told.
    pub fn set_policy(&self, policy: Policy, is_new: bool) {
        self.tell(Command::Policy(policy, is_new));
    }

    /// Links that are open stay so.
    pub fn set_secret(&self, secret: &[u8]) {
        self.door.set_secret(secret);
    }

    pub fn configure(&self, config: Config) {
        self.tell(Command::Configure(config));
    }

    /// Whether the node, if it leads, may run commands and release replies. If not, it is woken once it may.
    pub fn has_lease(&self, now: Millis) -> bool {
        let valid = || now < self.shared.lease.load(Ordering::SeqCst);
        valid() || {
            self.shared.lease_wanted.store(true, Ordering::SeqCst);
            valid()
        }
    }

    /// Shows that the data's thread runs. After long without it, the node falls silent so that it is replaced.
    pub fn pulse(&self, now: Millis, journal_offset: u64) {
        self.shared.pulse.store(now, Ordering::Relaxed);
        self.shared.offset.store(journal_offset, Ordering::Relaxed);
    }

    /// Saves the state and ends the thread.
    pub fn stop(self) {
        self.tell(Command::Stop);
        self.thread.join().expect("the bus thread does not panic");
    }

    fn tell(&self, command: Command) {
        assert!(self.commands.send(command).is_ok(), "the bus thread runs until it is stopped");
    }
}

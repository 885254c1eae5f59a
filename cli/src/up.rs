//! `slotwise up`: a local cluster behind a router, each node a child process with a folder of its own.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGTERM;
use slotwise_settings::{BUS_PORT_OFFSET, VARIABLE_PREFIX};

use crate::cluster::create::Formation;
use crate::cluster::status::Status;
use crate::cluster::survey::Survey;
use crate::interrupt;
use crate::remote::{Access, Address, Remote};
use crate::replies::printable;

/// Tells a node that its standard input is a pipe from `up`. The system closes the pipe however `up` ends.
const PARENT_PIPE: &str = "SLOTWISE_STOP_WITH_STDIN";
const LAYOUT_VERSION: u32 = 1;
const POLL: Duration = Duration::from_millis(25);

#[derive(Args)]
pub struct Up {
    /// Primaries, which share the slots [default: 3, or as the folder was made]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    shards: Option<u16>,
    /// Replicas of each primary [default: 1, or as the folder was made]
    #[arg(long, value_parser = clap::value_parser!(u16).range(0..=16))]
    replicas: Option<u16>,
    /// The router's port. The nodes listen on the ports after it
    #[arg(long, default_value_t = 6379, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Holds a folder for each node
    #[arg(long, default_value = "slotwise-data")]
    dir: PathBuf,
}

/// `cluster.json`, which says what the folder holds.
#[derive(Serialize, Deserialize)]
struct Layout {
    version: u32,
    shards: u16,
    replicas: u16,
    formed: bool,
}

struct Node {
    address: Address,
    log: PathBuf,
    process: Child,
}

/// Stops its nodes when it is dropped.
struct Nodes(Vec<Node>);

/// In a node that `up` started, turns the end of `up` into a SIGTERM.
pub fn stop_with_parent() {
    if env::var_os(PARENT_PIPE).is_some() {
        thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            _ = signal_hook::low_level::raise(SIGTERM);
        });
    }
}

impl Up {
    pub fn run(self) -> Result<()> {
        interrupt::catch()?;
        let layout_file = self.dir.join("cluster.json");
        let mut layout = self.layout(&layout_file)?;
        let count = layout.shards * (1 + layout.replicas);
        let highest = u16::MAX - BUS_PORT_OFFSET - count;
        ensure!(self.port <= highest, "{count} nodes and their buses need --port to be at most {highest}");
        let ports = self.port + 1..=self.port + count;
        let _lock = self.lock()?;
        for port in ports.clone().flat_map(|port| [port, port + BUS_PORT_OFFSET]).chain([self.port]) {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .with_context(|| format!("cannot use port {port}; choose others with --port"))?;
        }
        layout.save(&layout_file)?;

        let mut nodes = Nodes(Vec::new());
        for (number, port) in (1..).zip(ports) {
            nodes.0.push(Node::start(&self.dir.join(format!("node-{number}")), port)?);
        }
        let addresses: Vec<_> = nodes.0.iter().map(|node| node.address.clone()).collect();
        let mut watch = || {
            interrupt::check()?;
            nodes.take_exit()?.map_or(Ok(()), |report| bail!(report))
        };
        let remotes = addresses.iter().map(|address| wait_until_loaded(address, &mut watch)).collect::<Result<_>>()?;
        let mut plan = Formation::new(remotes, layout.replicas.into())?;
        if layout.formed {
            plan.introduce()?;
            plan.wait_until_serving(&mut watch)?;
        } else {
            plan.carry_out(&mut watch)?;
            layout.formed = true;
            layout.save(&layout_file)?;
        }
        drop(plan);
        let router = crate::router::Options::for_local_cluster(self.port, &addresses).start()?;
        println!("{}", Status::of(&Survey::take(&addresses[0], &Access::default())?));
        println!("The cluster is up, with its data in {}. Ctrl-C stops it.", self.dir.display());
        println!("Connect any Redis client to the router: redis-cli -p {}", self.port);
        println!("Or connect a cluster client to any node: redis-cli -c -p {}", addresses[0].port);

        while !interrupt::is_raised() {
            if let Some(report) = nodes.take_exit()? {
                eprintln!("{report}");
            }
            ensure!(!nodes.0.is_empty(), "every node has exited");
            thread::sleep(4 * POLL);
        }
        router.stop();
        nodes.stop()
    }

    fn layout(&self, file: &Path) -> Result<Layout> {
        let bytes = match fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (shards, replicas) = (self.shards.unwrap_or(3), self.replicas.unwrap_or(1));
                return Ok(Layout { version: LAYOUT_VERSION, shards, replicas, formed: false });
            }
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let layout: Layout =
            serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", file.display()))?;
        let Layout { version, shards, replicas, .. } = layout;
        ensure!(version == LAYOUT_VERSION, "{} is in a format that this version does not know", file.display());
        ensure!((1..=1000).contains(&shards) && replicas <= 16, "{} is damaged", file.display());
        ensure!(
            self.shards.is_none_or(|it| it == shards) && self.replicas.is_none_or(|it| it == replicas),
            "{} holds a cluster made with --shards {shards} --replicas {replicas}; use those, or another --dir",
            self.dir.display()
        );
        Ok(layout)
    }

    fn lock(&self) -> Result<File> {
        let dir = self.dir.display();
        let lock = fs::create_dir_all(&self.dir).and_then(|()| File::open(&self.dir));
        let lock = lock.with_context(|| format!("cannot use the folder {dir}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `slotwise up` is running in {dir}"),
            locked => locked.map(|()| lock).with_context(|| format!("cannot lock {dir}")),
        }
    }
}

impl Layout {
    fn save(&self, file: &Path) -> Result<()> {
        let draft = file.with_added_extension("tmp");
        let written = fs::write(&draft, serde_json::to_string_pretty(self)? + "\n")
            .and_then(|()| File::open(&draft)?.sync_all())
            .and_then(|()| fs::rename(&draft, file));
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}

fn wait_until_loaded(address: &Address, watch: &mut dyn FnMut() -> Result<()>) -> Result<Remote> {
    loop {
        watch()?;
        if let Ok(mut remote) = Access::default().connect(address)
            && remote.call(&["PING"]).is_ok()
        {
            return Ok(remote);
        }
        thread::sleep(POLL);
    }
}

impl Node {
    fn start(dir: &Path, port: u16) -> Result<Self> {
        let log = dir.join("node.log");
        let output = fs::create_dir_all(dir).and_then(|()| File::options().create(true).append(true).open(&log));
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["node", "--cluster-enabled", "yes", "--port", &port.to_string(), "--dir"]);
        command.arg(std::path::absolute(dir)?);
        // They are meant for a node that is run by itself, and could give these a password or another shape.
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(VARIABLE_PREFIX)) {
            command.env_remove(name);
        }
        // In a group of its own, a node does not get the terminal's Ctrl-C, so the nodes can be stopped in order.
        command.env(PARENT_PIPE, "1").stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output).process_group(0);
        let process = command.spawn().context("cannot start a node")?;
        Ok(Self { address: Address { host: Ipv4Addr::LOCALHOST.to_string(), port }, log, process })
    }

    fn is_replica(&self) -> bool {
        Access::default().connect(&self.address).and_then(|mut remote| remote.myself()).is_ok_and(|it| it.is("slave"))
    }

    fn report_exit(&self, status: std::process::ExitStatus) -> String {
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let cause = log.rfind("\nError: ").map(|at| &log[at..]).or(log.strip_prefix("Error: ")).unwrap_or_default();
        let cause = if status.code() == Some(1) { printable(cause) } else { String::new() };
        format!("the node on port {} ended ({status}); its log is {}.{cause}", self.address.port, self.log.display())
    }
}

impl Nodes {
    /// Forgets one node that has exited, and says what happened to it.
    fn take_exit(&mut self) -> Result<Option<String>> {
        for index in 0..self.0.len() {
            if let Some(status) = self.0[index].process.try_wait()? {
                return Ok(Some(self.0.remove(index).report_exit(status)));
            }
        }
        Ok(None)
    }

    /// Replicas stop first, so that no primary hands over to one, and the roles are the same next time.
    fn stop(&mut self) -> Result<()> {
        let (replicas, primaries): (Vec<_>, Vec<_>) = self.0.drain(..).partition(Node::is_replica);
        let mut failures = Vec::new();
        for mut group in [replicas, primaries] {
            group.iter_mut().for_each(|node| node.process.stdin = None);
            for mut node in group {
                let status = node.process.wait()?;
                failures.extend((!status.success()).then(|| node.report_exit(status)));
            }
        }
        ensure!(failures.is_empty(), failures.join("; "));
        Ok(())
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

//! One `slotwise node`, with a port and a folder of its own.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::ExitStatus;

use tempfile::TempDir;

use crate::{Client, Ports, Process, Value, slotwise, wait_until};

pub struct Node {
    /// Declared first, so that it ends before its folder and port are released.
    pub process: Process,
    /// The arguments of the next [`restart`](Self::restart).
    pub args: Vec<String>,
    ports: Ports,
    dir: TempDir,
}

impl Node {
    /// Starts a node and waits until it answers. `args` are an optional config file and then directives.
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        let mut node = Self::spawn(args);
        node.wait_until_ready();
        node
    }

    /// Starts a node that must refuse to run, and gives what it printed.
    #[track_caller]
    pub fn refusal(args: &[&str]) -> String {
        let mut node = Self::spawn(args);
        assert_eq!(node.process.wait().code(), Some(1));
        node.process.output()
    }

    /// Starts a node without waiting for it.
    pub fn spawn(args: &[&str]) -> Self {
        let (ports, dir) = (Ports::reserve(1), TempDir::new().expect("a temporary folder can be made"));
        let args: Vec<_> = args.iter().map(|&arg| arg.to_owned()).collect();
        Self { process: launch(&args, ports.first(), dir.path()), args, ports, dir }
    }

    pub fn port(&self) -> u16 {
        self.ports.first()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.wait()
    }

    /// Kills the node if it still runs, starts it on the same port and folder, and waits until it answers.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_until_ready();
    }

    /// As [`restart`](Self::restart), without waiting.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = launch(&self.args, self.port(), self.dir());
    }

    #[track_caller]
    fn wait_until_ready(&mut self) {
        wait_until("the node answers", || {
            assert_eq!(self.process.status(), None, "the node exited");
            TcpStream::connect(self.address()).is_ok()
                && match self.client().connection.call(&["PING"]) {
                    Ok(Value::Error(error)) => !error.starts_with("LOADING"),
                    reply => reply.is_ok(),
                }
        });
    }
}

/// The port and folder come after a config file and before the test's directives, which may override them.
fn launch(args: &[String], port: u16, dir: &Path) -> Process {
    let (file, directives) = args.split_at(args.iter().take_while(|arg| !arg.starts_with("--")).count());
    let mut command = slotwise();
    command.arg("node").args(file).args(["--port", &port.to_string(), "--dir"]).arg(dir).args(directives);
    Process::spawn(command.current_dir(dir))
}

//! A child process that cannot outlive its test.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use crate::wait_for;

/// A running command. Dropping it kills it and its children, and prints its output if the test is failing.
pub struct Process {
    child: Child,
    output: NamedTempFile,
    exited: bool,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().expect("a temporary file can be made");
        let sink = || output.as_file().try_clone().expect("a file can be shared");
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).process_group(0).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), output, exited: false }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Everything written so far to standard output and standard error.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).expect("the output can be read")).into_owned()
    }

    /// Sends a signal, named as `kill` names it: `TERM`, `INT`, `STOP`, `CONT`.
    pub fn signal(&self, name: &str) {
        assert!(!self.exited && send_signal(name, self.pid().into()), "cannot send {name}");
    }

    /// The exit status, if the process has ended.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for").inspect(|_| self.exited = true)
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process exits", || self.status())
    }

    /// `kill -9` for the process and its children.
    pub fn kill(&mut self) {
        // Once the child is reaped its id may be given to a stranger.
        if !self.exited {
            send_signal("KILL", -i64::from(self.pid()));
            self.exited = self.child.wait().is_ok();
        }
    }
}

/// A negative `target` is a process group.
fn send_signal(name: &str, target: i64) -> bool {
    let kill = Command::new("sh").args(["-c", &format!("kill -s {name} -- {target}")]).output();
    kill.is_ok_and(|kill| kill.status.success())
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.pid(), self.output());
        }
    }
}

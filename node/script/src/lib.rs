//! Lua 5.1 as Redis's scripts know it: a sandbox, its libraries, the EVAL cache and function libraries.
//!
//! The crate knows nothing of keys or clients. A running [`Script`] reaches them through a [`Host`].

#[macro_use]
mod lua;

mod bytecode;
mod cache;
mod convert;
mod functions;
mod libraries;
mod script;
mod shebang;

pub use cache::Cache;
pub use functions::{Functions, Library, Policy};
pub use script::Script;
pub use shebang::{ScriptFlags, declared_flags};
use slotwise_proto::resp::{Args, Reply};

/// What a running script may ask of the node.
pub trait Host {
    /// Runs a command, and writes its one reply, which may be an error.
    fn call(&mut self, request: Args<'_>, out: &mut Reply);

    /// Whether the script's user may run a command. The error says why the request is no command.
    fn permits(&mut self, request: Args<'_>) -> Result<bool, Error>;

    /// Called every few microseconds of work. An error ends the script, and the script cannot catch it.
    fn poll(&mut self) -> Result<(), Error>;
}

/// A whole error line, starting with its code. It may quote bytes that are not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub Vec<u8>);

impl Error {
    fn join(parts: &[&[u8]]) -> Self {
        Self(parts.concat())
    }
}

impl From<&str> for Error {
    fn from(line: &str) -> Self {
        Self(line.into())
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

impl std::error::Error for Error {}

/// The release of Redis that scripts are told they run on.
const REDIS_VERSION: [u8; 3] = [8, 8, 0];

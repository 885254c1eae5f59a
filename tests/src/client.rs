//! A plain RESP client that panics on anything unexpected.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;

use slotwise_proto::quoting;
use slotwise_proto::resp::Connection;

use crate::{PATIENCE, Value};

/// Commands are written as in `redis-cli`: `client.ok(r#"SET k "two words""#)`.
pub struct Client {
    /// For binary arguments, pipelines and expected I/O errors.
    pub connection: Connection,
}

impl Client {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        Self { connection: Connection::open(address, PATIENCE).expect("the server accepts a connection") }
    }

    /// Gives any reply, an error too.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> Value {
        let words = quoting::split(command.as_bytes()).expect("the quotes balance");
        match self.connection.call(&words) {
            Ok(reply) => reply,
            Err(error) => panic!("{command}: {error}"),
        }
    }

    #[track_caller]
    pub fn ok(&mut self, command: &str) {
        assert_eq!(self.call(command), Value::Simple("OK".into()), "{command}");
    }

    #[track_caller]
    pub fn text(&mut self, command: &str) -> String {
        self.expect(command, |reply| reply.text().map(str::to_owned))
    }

    #[track_caller]
    pub fn texts(&mut self, command: &str) -> Vec<String> {
        self.expect(command, |reply| reply.items()?.iter().map(|item| item.text().map(str::to_owned)).collect())
    }

    #[track_caller]
    pub fn integer(&mut self, command: &str) -> i64 {
        self.expect(command, Value::integer)
    }

    #[track_caller]
    pub fn error(&mut self, command: &str) -> String {
        self.expect(command, |reply| if let Value::Error(text) = reply { Some(text.clone()) } else { None })
    }

    /// Runs commands with no time between them. None may fail.
    #[track_caller]
    pub fn transaction(&mut self, commands: &[&str]) {
        self.ok("MULTI");
        commands.iter().for_each(|command| assert_eq!(self.text(command), "QUEUED"));
        self.expect("EXEC", |reply| reply.items()?.iter().all(|it| !matches!(it, Value::Error(_))).then_some(()));
    }

    /// One `name:value` line of a reply such as that of `INFO` or `CLUSTER INFO`.
    #[track_caller]
    pub fn field(&mut self, command: &str, name: &str) -> String {
        self.expect(command, |reply| {
            reply.text()?.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.to_owned()))
        })
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.connection.stream.get_mut().write_all(bytes).expect("the server takes the bytes");
    }

    /// Everything that arrives until the server closes the connection.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Err(error) = self.connection.stream.read_to_end(&mut bytes) {
            // Closing with input unread resets the connection.
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stayed open");
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    fn expect<T>(&mut self, command: &str, convert: impl FnOnce(&Value) -> Option<T>) -> T {
        let reply = self.call(command);
        let Some(converted) = convert(&reply) else { panic!("{command}: unexpected reply {reply:?}") };
        converted
    }
}

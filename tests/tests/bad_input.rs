//! A bad request costs only its own connection, and a bad start says why.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use slotwise_tests::{Node, Ports, Value, wait_until};

#[test]
fn a_malformed_request_closes_only_its_own_connection() {
    let node = Node::start(&[]);
    let mut bystander = node.client();
    let endless = |start: &str| format!("{start}{}", "1".repeat(70_000));
    for (request, error) in [
        ("*x\r\n".to_owned(), "invalid multibulk length"),
        ("*2147483648\r\n".to_owned(), "invalid multibulk length"),
        ("*1\r\n+PING\r\n".to_owned(), "expected '$', got '+'"),
        ("*1\r\n$-1\r\n".to_owned(), "invalid bulk length"),
        ("*1\r\n$536870913\r\n".to_owned(), "invalid bulk length"),
        ("*1\r\n$99999999999999999999\r\n".to_owned(), "invalid bulk length"),
        ("SET k \"open\r\n".to_owned(), "unbalanced quotes in request"),
        (endless("GET "), "too big inline request"),
        (endless("*"), "too big mbulk count string"),
        (endless("*1\r\n$"), "too big bulk count string"),
    ] {
        let mut client = node.client();
        // The good request in front is still run and answered.
        client.send_raw(format!("ECHO first\r\n{request}").as_bytes());
        assert_eq!(client.read_until_closed(), format!("$5\r\nfirst\r\n-ERR Protocol error: {error}\r\n"));
        assert_eq!(bystander.text("PING"), "PONG");
    }
}

#[test]
fn a_client_that_has_not_logged_in_may_send_only_small_requests() {
    let node = Node::start(&["--requirepass", "secret"]);
    for (request, what) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = node.client();
        client.send_raw(request.as_bytes());
        assert_eq!(client.read_until_closed(), format!("-ERR Protocol error: unauthenticated {what} length\r\n"));
    }
}

#[test]
fn size_limits_follow_config_set() {
    let node = Node::start(&[]);
    let mut admin = node.client();
    admin.ok("CONFIG SET proto-max-bulk-len 1mb");
    let mut client = node.client();
    client.send_raw(b"*1\r\n$1048577\r\n");
    assert_eq!(client.read_until_closed(), "-ERR Protocol error: invalid bulk length\r\n");

    admin.ok("CONFIG SET proto-max-bulk-len 64mb client-query-buffer-limit 1mb");
    let reply = node.client().connection.call(&["SET", "k", &"x".repeat(8 << 20)]);
    assert!(reply.is_err(), "{reply:?}");
    assert_eq!(admin.call("GET k"), Value::Null);
}

/// Address space is what counts: a buffer that was reserved and not yet touched would not be resident.
#[cfg(target_os = "linux")]
#[test]
fn a_length_in_a_header_allocates_nothing() {
    const CLIENTS: usize = 40;
    let node = Node::start(&[]);
    let mapped_kb = || {
        let status = fs::read_to_string(format!("/proc/{}/status", node.process.pid())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.strip_suffix("kB"));
        size.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = mapped_kb();
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| node.client()).collect();
    for client in &mut clients {
        // The reply to PING shows that the headers, sent in the same packet, have been read.
        client.send_raw(b"PING\r\n*2000000000\r\n$500000000\r\nabc");
        assert_eq!(client.connection.receive().unwrap().text(), Some("PONG"));
    }
    let grown_mb = mapped_kb().saturating_sub(before) >> 10;
    assert!(grown_mb < 2000, "{CLIENTS} headers of 500 MB mapped {grown_mb} MB");

    drop(clients);
    let mut client = node.client();
    wait_until("the half-sent requests are dropped", || client.field("INFO clients", "connected_clients") == "1");
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    assert!(Node::refusal(&["--maxclients", "many"]).contains("'maxclients': argument couldn't be parsed"));
    assert!(Node::refusal(&["--no-such-thing", "1"]).contains("'no-such-thing': unknown directive"));
    assert!(Node::refusal(&["--tls-port", "6380"]).contains("'tls-port': needs tls-cert-file"));
    assert!(Node::refusal(&["missing.conf"]).contains("missing.conf"));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "timeout 0\r\nappendfsync sometimes\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    assert!(Node::refusal(&[path]).contains(&format!("{path}, line 2: 'appendfsync'")));
    assert!(Node::refusal(&["--dir", path]).contains(path));
}

#[test]
fn a_taken_port_stops_the_start_and_is_named() {
    let ports = Ports::reserve(1);
    let _taken = TcpListener::bind((Ipv4Addr::LOCALHOST, ports.first())).unwrap();
    let port = ports.first().to_string();
    assert!(Node::refusal(&["--port", &port]).contains(&port));
    assert!(Node::refusal(&["--cluster-enabled", "yes", "--cluster-port", &port]).contains(&port));
}

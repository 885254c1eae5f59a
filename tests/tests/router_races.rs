//! The router in front of scripted nodes, which hear of a move at moments that real nodes seldom hit.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use slotwise_proto::resp::encode_request;
use slotwise_tests::{Router, Value};

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// `script` is given a command's name, and whether its connection carries clients' requests.
fn serve(listener: TcpListener, script: impl Fn(&str, bool) -> Option<String> + Send + Sync + 'static) {
    let converse = Arc::new(move |socket: TcpStream| -> io::Result<()> {
        let (mut input, mut is_for_clients) = (BufReader::new(&socket), false);
        loop {
            // The check of a login is inline.
            let name = match input.fill_buf()? {
                [] | [b'*', ..] => Value::read(&mut input)?.items().unwrap()[0].text().unwrap().to_owned(),
                _ => input.skip_until(b'\n').map(|_| String::new())?,
            };
            is_for_clients |= name == "HELLO";
            let reply = script(&name, is_for_clients).unwrap_or_else(|| "+slotwise_version:1\r\n".into());
            (&socket).write_all(reply.as_bytes())?;
        }
    });
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let converse = Arc::clone(&converse);
            thread::spawn(move || converse(socket));
        }
    });
}

/// The reply to CLUSTER SLOTS.
fn slot_map(ranges: &[(u16, u16, SocketAddr)]) -> String {
    let row = |(first, last, owner): &(_, _, SocketAddr)| {
        format!("*3\r\n:{first}\r\n:{last}\r\n*3\r\n+{}\r\n:{port}\r\n+{port}\r\n", owner.ip(), port = owner.port())
    };
    format!("*{}\r\n{}", ranges.len(), ranges.iter().map(row).collect::<String>())
}

fn list(keys: &[&str]) -> String {
    let mut bytes = Vec::new();
    encode_request(&mut bytes, keys);
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_scan_waits_for_a_node_that_has_yet_to_hear_of_its_slots() {
    let ((node, address), has_heard) = (listen(), AtomicBool::new(false));
    serve(node, move |name, is_for_clients| {
        let is_late = || is_for_clients && !has_heard.swap(true, SeqCst);
        match name {
            "CLUSTER" if is_late() => Some(slot_map(&[])),
            "CLUSTER" => Some(slot_map(&[(0, 16383, address)])),
            "SCAN" => Some(format!("*2\r\n$1\r\n0\r\n{}", list(if is_late() { &[] } else { &["key"] }))),
            _ => None,
        }
    });
    let router = Router::with_seeds(&[address], &[]);
    assert_eq!(router.client().call("SCAN 0").items().unwrap()[1], Value::Array(vec![Value::Bulk(b"key".into())]));
}

#[test]
fn a_key_is_listed_once_when_its_new_owner_hears_of_the_move_before_the_old_one() {
    let ([(source, old), (target, new)], has_heard) = ([listen(), listen()], AtomicBool::new(false));
    let before = [(0, 8191, old), (8192, 16383, new)];
    serve(source, move |name, _| match name {
        "CLUSTER" => Some(slot_map(&before)),
        "KEYS" => Some(list(&["moved"])),
        _ => None,
    });
    serve(target, move |name, _| match name {
        "CLUSTER" if has_heard.load(SeqCst) => Some(slot_map(&[(0, 16383, new)])),
        "CLUSTER" => Some(slot_map(&before)),
        "KEYS" => {
            has_heard.store(true, SeqCst);
            Some(list(&["moved", "other"]))
        }
        _ => None,
    });
    let router = Router::with_seeds(&[old], &[]);
    assert_eq!(router.client().texts("KEYS *"), ["moved", "other"]);
}

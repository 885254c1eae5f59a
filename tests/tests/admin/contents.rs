//! Data of every kind, and all that a server or a router holds.

use std::collections::BTreeMap;

use slotwise_proto::resp::encode_request;
use slotwise_tests::{Client, Value};

pub const LIBRARY: &str = r##""#!lua name=lib\nredis.register_function('one', function() return 1 end)""##;

/// Sends requests together, and gives their replies, of which none may be an error.
pub fn pipeline(client: &mut Client, requests: impl IntoIterator<Item = Vec<Vec<u8>>>) -> Vec<Value> {
    let mut replies = Vec::new();
    for batch in requests.into_iter().collect::<Vec<_>>().chunks(500) {
        let mut bytes = Vec::new();
        batch.iter().for_each(|words| encode_request(&mut bytes, words));
        client.send_raw(&bytes);
        replies.extend(batch.iter().map(|_| client.connection.receive().unwrap()));
    }
    assert_eq!(replies.iter().find(|reply| matches!(reply, Value::Error(_))), None);
    replies
}

pub fn write(client: &mut Client, lines: impl IntoIterator<Item = String>) {
    pipeline(client, lines.into_iter().map(|line| line.split(' ').map(Vec::from).collect()));
}

/// Small and large values of every type, with and without deadlines, in a sharded database and in a whole one.
pub fn fill(client: &mut Client) {
    client.text(&format!("FUNCTION LOAD {LIBRARY}"));
    for db in [3, 0] {
        client.ok(&format!("SELECT {db}"));
        let small = |n| {
            [
                format!("SET string:{n} {n}"),
                format!("SET session:{n} {n} EX 5000"),
                format!("RPUSH list:{n} a b {n}"),
                format!("SADD set:{n} a {n}"),
                format!("ZADD zset:{n} 0.1 a -inf b"),
                format!("HSETEX hash:{n} EX 7000 FIELDS 1 a {n}"),
                format!("XADD stream:{n} 1-{n} a b"),
                format!("XGROUP CREATE stream:{n} group 0"),
                format!("BF.ADD bloom:{n} a"),
            ]
        };
        write(client, (1..if db == 0 { 300 } else { 10 }).flat_map(small));
    }
    let large = |n| {
        let filler = "x".repeat(50);
        [
            format!("RPUSH large:list {n}{filler}"),
            format!("SADD large:set {n}{filler}"),
            format!("ZADD large:zset {n}.{n} {n}{filler}"),
            format!("HSET large:hash {n} {filler}"),
        ]
    };
    write(client, (0..6000).flat_map(large));
    write(
        client,
        ["HEXPIRE large:hash 9000 FIELDS 2 7 8", "EXPIRE large:set 9000", "SETRANGE large:string 3000000 x"]
            .map(String::from),
    );
}

/// By database and key: the deadline and the value.
pub fn contents(client: &mut Client) -> BTreeMap<(u8, Vec<u8>), (Value, Vec<Value>)> {
    let mut found = BTreeMap::new();
    for db in [3, 1, 0] {
        client.ok(&format!("SELECT {db}"));
        let keys: Vec<Vec<u8>> = client.texts("KEYS *").into_iter().map(Vec::from).collect();
        let ask = |line: &str, key: &Vec<u8>| {
            line.split(' ').map(|it| if it == "K" { key.clone() } else { it.into() }).collect()
        };
        let kinds = pipeline(client, keys.iter().map(|key| ask("TYPE K", key)));
        let deadlines = pipeline(client, keys.iter().map(|key| ask("PEXPIRETIME K", key)));
        let read = |(key, kind): (&Vec<u8>, &Value)| {
            let lines = match kind.text().unwrap() {
                "set" => ["SORT_RO K ALPHA", "SCARD K"],
                "hash" => ["HGETALL K", "HPEXPIRETIME K FIELDS 3 a 7 9"],
                "stream" => ["XRANGE K - +", "XINFO GROUPS K"],
                _ => ["DUMP K", "TYPE K"],
            };
            lines.map(|line| ask(line, key))
        };
        let values = pipeline(client, keys.iter().zip(&kinds).flat_map(read));
        for (((key, kind), deadline), parts) in keys.into_iter().zip(kinds).zip(deadlines).zip(values.chunks(2)) {
            let mut parts = parts.to_vec();
            if let (Some("hash"), Value::Array(words)) = (kind.text(), &mut parts[0]) {
                words.as_chunks_mut::<2>().0.sort_by(|a, b| a[0].text().cmp(&b[0].text()));
            }
            found.insert((db, key), (deadline, parts));
        }
    }
    found
}

#[track_caller]
pub fn assert_same(a: &mut Client, b: &mut Client) {
    let (left, right) = (contents(a), contents(b));
    let differs = |key: &&(u8, Vec<u8>)| left.get(*key) != right.get(*key);
    let names = left.keys().chain(right.keys()).filter(differs).map(|(db, key)| format!("{db}/{}", key.escape_ascii()));
    assert_eq!(names.take(10).collect::<Vec<_>>(), [""; 0], "these keys differ");
    assert!(!left.is_empty());
}

//! The log and the snapshot file: what survives a crash, and what stops a start.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use slotwise_proto::resp::{Connection, encode_request};
use slotwise_tests::{Client, Node, PATIENCE, Value, wait_until};

fn last_increment(node: &Node) -> PathBuf {
    let dir = node.dir().join("appendonlydir");
    let manifest = fs::read_to_string(dir.join("appendonly.aof.manifest")).unwrap();
    dir.join(manifest.lines().last().unwrap().split(' ').nth(1).unwrap())
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

/// Restarts a node that must refuse to start and change no file, and gives what it printed.
#[track_caller]
fn refused_restart(node: &mut Node) -> String {
    node.kill();
    let before = files(node.dir());
    node.respawn();
    assert_eq!(node.process.wait().code(), Some(1));
    assert!(files(node.dir()) == before, "a file changed");
    node.process.output()
}

fn set_args(node: &mut Node, args: &[&str]) {
    node.args = args.iter().map(|&arg| arg.to_owned()).collect();
}

fn wait_for_snapshots(client: &mut Client) {
    let fields = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
    wait_until("no snapshot is under way", || fields.iter().all(|name| client.field("INFO persistence", name) == "0"));
}

/// Step `n` is one transaction over every type, so the data shows exactly how many steps have run.
fn step(n: u64, out: &mut Vec<u8>) {
    let (n, filler) = (n.to_string(), format!("filler:{}", n % 3000));
    let requests: [&[&str]; 9] = [
        &["MULTI"],
        &["INCR", "count"],
        &["RPUSH", "list", &n],
        &["LTRIM", "list", "-2000", "-1"],
        &["HINCRBYFLOAT", "hash", "count", "1"],
        &["ZINCRBY", "zset", "1", "count"],
        &["SADD", "set", &filler],
        &["SET", &filler, &n, "EX", "10000"],
        &["EXEC"],
    ];
    requests.into_iter().for_each(|words| encode_request(out, words));
}

/// Writes steps from `next` on until the node dies, and returns how many were acknowledged in all.
fn write_until_killed(mut connection: Connection, mut next: u64, acknowledged: &std::sync::atomic::AtomicU64) {
    use std::io::Write;
    loop {
        let mut requests = Vec::new();
        (next..next + 5).for_each(|n| step(n, &mut requests));
        if connection.stream.get_mut().write_all(&requests).is_err() {
            return;
        }
        for _ in 0..5 * 9 {
            match connection.receive() {
                Ok(Value::Array(_)) => next += 1,
                Ok(reply) => assert!(matches!(reply, Value::Simple(_)), "{reply:?}"),
                Err(_) => return,
            }
            acknowledged.store(next, std::sync::atomic::Ordering::SeqCst);
        }
    }
}

/// `KILL_ROUNDS` sets the number of rounds.
#[test]
fn kill_9_at_any_moment_loses_no_acknowledged_write() {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    let rounds = std::env::var("KILL_ROUNDS").map_or(25, |rounds| rounds.parse().unwrap());
    let (mut node, mut rng) = (Node::start(&["--auto-aof-rewrite-min-size", "64kb"]), ChaCha8Rng::seed_from_u64(1));
    let mut count = 0;
    for round in 0..rounds {
        let (mut control, acknowledged) = (node.client(), AtomicU64::new(count));
        control.ok(["CONFIG SET appendfsync everysec", "CONFIG SET appendfsync always", "CONFIG SET appendfsync no"]
            [round % 3]);
        let connection = Connection::open(node.address(), PATIENCE).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| write_until_killed(connection, count, &acknowledged));
            for command in ["PING", ["BGSAVE", "BGREWRITEAOF", "BGREWRITEAOF", "PING"][rng.random_range(0..4)]] {
                control.call(command);
                let target = acknowledged.load(SeqCst) + rng.random_range(0..60);
                while acknowledged.load(SeqCst) < target && !writer.is_finished() {
                    control.call("PING");
                }
            }
            node.kill();
        });
        node.restart();
        let mut client = node.client();
        count = client.call("GET count").text().map_or(0, |text| text.parse().unwrap());
        assert!(count >= acknowledged.load(SeqCst), "round {round} lost a write");
        if let Some(last) = count.checked_sub(1) {
            assert_eq!(
                [client.text("HGET hash count"), client.text("ZSCORE zset count")],
                [0; 2].map(|_| count.to_string())
            );
            let tail: Vec<_> = (count.saturating_sub(2000)..count).map(|n| n.to_string()).collect();
            assert_eq!(client.texts("LRANGE list 0 -1"), tail);
            assert_eq!(client.text(&format!("GET filler:{}", last % 3000)), last.to_string());
            assert_eq!([client.integer("SCARD set"), client.integer("DBSIZE") - 5], [count.min(3000) as i64; 2]);
        }
    }
    assert!(count > 0);
}

#[test]
fn deadlines_and_databases_survive_a_restart() {
    let mut node = Node::start(&[]);
    let mut client = node.client();
    client.ok("SELECT 3");
    client.ok("SET lasting 1 EX 1000");
    client.ok("SET brief 1 PX 1");
    wait_until("the key expires", || client.integer("DBSIZE") == 1);
    client.integer("INCR brief");
    let deadline = client.integer("PEXPIRETIME lasting");
    for command in ["PING", "BGREWRITEAOF"] {
        node.client().call(command);
        wait_for_snapshots(&mut node.client());
        node.restart();
        let mut client = node.client();
        client.ok("SELECT 3");
        assert_eq!((client.integer("PEXPIRETIME lasting"), client.integer("TTL brief")), (deadline, -1));
        assert_eq!(client.text("GET brief"), "1");
    }
    assert_eq!(files(&node.dir().join("appendonlydir")).len(), 4, "a base, an increment, the manifest and the notes");
}

#[test]
fn a_torn_tail_is_cut_off_with_a_warning() {
    let mut node = Node::start(&[]);
    node.client().ok("SET kept 1");
    for (cut, zeros) in [(1, 0), (20, 0), (60, 0), (9, 5000)] {
        node.client().ok("MSET torn 1 also-torn 2");
        node.kill();
        let mut bytes = fs::read(last_increment(&node)).unwrap();
        bytes.truncate(bytes.len() - cut);
        bytes.resize(bytes.len() + zeros, 0);
        fs::write(last_increment(&node), bytes).unwrap();
        node.restart();
        assert!(node.process.output().contains("a crash cut short"));
        assert_eq!(node.client().texts("KEYS *"), ["kept"]);
    }
}

#[test]
fn damage_stops_the_start_and_is_named() {
    let mut node = Node::start(&[]);
    ["SET first needle", "SET second 2"].iter().for_each(|command| node.client().ok(command));
    node.kill();
    let (path, whole) = (last_increment(&node), fs::read_to_string(last_increment(&node)).unwrap());
    let batch = whole[..whole.find("needle").unwrap()].rfind('#').unwrap();
    let next = batch + whole[batch + 1..].find('#').unwrap() + 1;
    for (damaged, cause) in [
        (whole.replace("needle", "noodle"), format!("does not match its checksum at offset {batch}")),
        (format!("{}f{}", &whole[..batch + 7], &whole[batch + 7..]), format!("line is damaged at offset {batch}")),
        (format!("{}{}", &whole[..batch], &whole[next..]), format!("writes are missing before offset {batch}")),
        (format!("{whole}*1\r\n$6\r\nNOSUCH\r\n"), format!("unknown command 'NOSUCH'\" at offset {}", whole.len())),
        (format!("{whole}junk"), format!("nor an annotation at offset {}", whole.len())),
    ] {
        fs::write(&path, damaged).unwrap();
        let output = refused_restart(&mut node);
        assert!(output.contains(&cause) && output.contains(path.to_str().unwrap()), "{output}");
    }
    fs::remove_file(&path).unwrap();
    assert!(refused_restart(&mut node).contains("No such file"));
    fs::remove_file(path.with_file_name("appendonly.aof.manifest")).unwrap();
    assert!(refused_restart(&mut node).contains("no appendonly.aof.manifest"));
}

#[test]
fn with_the_log_off_a_clean_stop_saves_and_the_snapshot_seeds_a_log() {
    let mut node = Node::start(&["--appendonly", "no"]);
    node.client().ok("SET a 1");
    assert!(node.stop().success());
    set_args(&mut node, &[]);
    node.restart();
    node.client().ok("SET b 2");
    node.restart();
    assert_eq!(node.client().texts("MGET a b"), ["1", "2"]);
}

#[test]
fn a_save_point_writes_the_snapshot() {
    let mut node = Node::start(&["--appendonly", "no", "--save", "1", "1"]);
    node.client().ok("SET a 1");
    wait_until("the snapshot is written", || node.client().field("INFO persistence", "rdb_saves") == "1");
    node.restart();
    assert_eq!(node.client().text("GET a"), "1");
}

#[test]
fn no_start_is_empty_or_on_older_data() {
    let mut node = Node::start(&[]);
    node.client().ok("SET k logged");
    set_args(&mut node, &["--appendonly", "no"]);
    assert!(refused_restart(&mut node).contains("appendonly is off, but the log"));
    set_args(&mut node, &["--appenddirname", "other"]);
    assert!(refused_restart(&mut node).contains("would start empty"));
    set_args(&mut node, &["--appendfilename", "other.aof"]);
    assert!(refused_restart(&mut node).contains("no other.aof.manifest"));

    set_args(&mut node, &[]);
    node.restart();
    ["SAVE", "SET k later"].iter().for_each(|command| node.client().ok(command));
    set_args(&mut node, &["--appendonly", "no"]);
    assert!(refused_restart(&mut node).contains("appendonly is off, but the log"));

    set_args(&mut node, &[]);
    node.restart();
    ["CONFIG SET appendonly no", "SET k saved", "SAVE"].iter().for_each(|command| node.client().ok(command));
    assert!(refused_restart(&mut node).contains("holds other data than the log"));
    set_args(&mut node, &["--appendonly", "no"]);
    node.restart();
    assert_eq!(node.client().text("GET k"), "saved");

    let mut client = node.client();
    ["CONFIG SET appendonly yes", "SET k relogged"].iter().for_each(|command| client.ok(command));
    wait_for_snapshots(&mut client);
    set_args(&mut node, &[]);
    node.restart();
    assert_eq!(node.client().text("GET k"), "relogged");
}

#[test]
fn a_backup_dropped_beside_an_empty_log_is_not_ignored() {
    let (source, mut node) = (Node::start(&[]), Node::start(&[]));
    ["SET k 1", "SAVE"].iter().for_each(|command| source.client().ok(command));
    fs::copy(source.dir().join("dump.rdb"), node.dir().join("dump.rdb")).unwrap();
    assert!(refused_restart(&mut node).contains("holds other data than the log"));
}

#[test]
fn two_nodes_cannot_open_one_folder() {
    let node = Node::start(&[]);
    assert!(Node::refusal(&["--dir", node.dir().to_str().unwrap()]).contains("another node is using"));
}

#[test]
fn a_failed_save_refuses_writes_and_the_stop() {
    let node = Node::start(&["--appendonly", "no"]);
    let (mut client, obstacle) = (node.client(), node.dir().join("dump.rdb"));
    fs::create_dir(&obstacle).unwrap();
    assert!(client.error("SAVE").contains("could not be written"));
    assert!(client.error("SET k 1").starts_with("MISCONF"));
    assert!(client.error("SHUTDOWN").contains("Errors trying to SHUTDOWN"));
    fs::remove_dir(&obstacle).unwrap();
    wait_until("writes are taken again", || client.call("SET k 1").text() == Some("OK"));
}

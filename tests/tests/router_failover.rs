//! The router hides a change of primary, and moves of slots.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use slotwise_tests::{Client, Node, Router, Value, form_cluster, key_in_shard, wait_until};

const WRITERS: usize = 4;
const DEPTH: usize = 8;

fn replicated() -> (Vec<Node>, Router) {
    let nodes = form_cluster(3, 1, &[]);
    nodes[0].wait_for_cluster("cluster_shard_in_sync", "2");
    let router = Router::start(&nodes, &[]);
    (nodes, router)
}

/// Runs `fault` under pipelined appends and reads, checks that no append was lost, repeated or reordered, and returns
/// the errors.
fn errors_through(router: &Router, fault: impl FnOnce()) -> Vec<String> {
    let (is_over, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let write = |writer: usize| {
        let (mut client, mut errors, mut acknowledged) = (router.client(), Vec::new(), Vec::new());
        let list = format!("{{{}}}{writer}", key_in_shard(0, 3));
        for first in (0..).step_by(DEPTH).take_while(|_| !is_over.load(SeqCst)) {
            let pipeline: String =
                (first..first + DEPTH).map(|n| format!("RPUSH {list} {n}\r\nGET k{n}\r\n")).collect();
            client.send_raw(pipeline.as_bytes());
            for number in first..first + DEPTH {
                match client.connection.receive().unwrap() {
                    Value::Error(error) => errors.push(error),
                    _ => acknowledged.push(number),
                }
                assert_eq!(client.connection.receive().unwrap(), Value::Null);
            }
            rounds.fetch_add(1, SeqCst);
        }
        let stored: Vec<usize> =
            client.texts(&format!("LRANGE {list} 0 -1")).iter().map(|n| n.parse().unwrap()).collect();
        assert!(stored.is_sorted_by(|a, b| a < b), "an append was repeated or reordered");
        assert!(acknowledged.iter().all(|number| stored.binary_search(number).is_ok()), "an append was lost");
        errors
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|writer| scope.spawn(move || write(writer))).collect();
        let progress = || {
            let goal = rounds.load(SeqCst) + 100;
            wait_until("the load goes on", || rounds.load(SeqCst) > goal || writers.iter().any(|it| it.is_finished()));
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            progress();
            fault();
            progress();
        }));
        is_over.store(true, SeqCst);
        outcome.unwrap();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    })
}

fn scan(client: &mut Client, mut before_page: impl FnMut(usize)) -> BTreeSet<String> {
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for page in 0.. {
        before_page(page);
        let reply = client.call(&format!("SCAN {cursor} COUNT 10"));
        let [next, Value::Array(keys)] = reply.items().unwrap() else { panic!("{reply:?}") };
        seen.extend(keys.iter().map(|key| key.text().unwrap().to_owned()));
        cursor = next.text().unwrap().into();
        if cursor == "0" {
            break;
        }
    }
    seen
}

#[test]
fn a_planned_failover_shows_no_error() {
    let (nodes, router) = replicated();
    let errors = errors_through(&router, || {
        nodes[3].client().ok("CLUSTER FAILOVER");
        wait_until("the replica leads", || nodes[3].client().field("INFO", "role") == "master");
    });
    assert_eq!(errors, [""; 0]);
}

/// Moves the first shard's slots round the cluster and back.
fn move_round(nodes: &[Node]) {
    [1, 2, 0].into_iter().for_each(|shard| nodes[shard].import(0..=5460));
}

#[test]
fn moves_show_no_error() {
    let (nodes, router) = replicated();
    assert_eq!(errors_through(&router, || (0..3).for_each(|_| move_round(&nodes))), [""; 0]);
}

#[test]
fn a_scan_misses_no_key_while_slots_move() {
    let (nodes, router) = replicated();
    let mut client = router.client();
    (0..500).for_each(|number| client.ok(&format!("SET k{number} v")));
    thread::scope(|scope| {
        let mover = scope.spawn(|| (0..5).for_each(|_| move_round(&nodes)));
        while !mover.is_finished() {
            assert_eq!(scan(&mut client, |_| {}).len(), 500);
        }
    });
}

#[test]
fn a_scan_misses_no_key_when_its_node_restarts() {
    let mut nodes = form_cluster(1, 0, &[]);
    let router = Router::start(&nodes, &[]);
    let mut client = router.client();
    client.ok("SELECT 1");
    (0..300).for_each(|number| client.ok(&format!("SET k{number} v")));
    let seen = scan(&mut client, |page| {
        if page == 5 {
            nodes[0].restart();
        }
    });
    assert_eq!(seen.len(), 300);
}

#[test]
fn waiting_clients_follow_a_move() {
    let (nodes, router) = replicated();
    let key = key_in_shard(0, 3);
    let [mut client, mut listener, mut blocked] = [(); 3].map(|()| router.client());
    listener.call(&format!("SSUBSCRIBE {key}"));
    blocked.send_raw(format!("BLPOP {key} 0\r\n").as_bytes());
    wait_until("the client is blocked", || nodes[0].client().field("INFO clients", "blocked_clients") == "1");
    nodes[1].import(0..=5460);
    client.integer(&format!("RPUSH {key} job"));
    assert_eq!(blocked.connection.receive().unwrap().items().unwrap()[1].text(), Some("job"));
    wait_until("the subscription is back", || client.integer(&format!("SPUBLISH {key} hello")) == 1);
    assert_eq!(listener.connection.receive().unwrap().items().unwrap()[2].text(), Some("hello"));
}

#[test]
fn a_reader_of_new_entries_misses_none_that_come_while_it_is_between_nodes() {
    let (nodes, router) = replicated();
    let (key, mut reader) = (key_in_shard(0, 3), router.client());
    nodes[0].client().text(&format!("XADD {key} 1-1 is old"));
    let mut read_through = |from: &Node, change: &dyn Fn(), to: &Node, id: &str| {
        reader.send_raw(format!("XREAD BLOCK 0 STREAMS {{{key}}}none {key} $ $\r\n").as_bytes());
        wait_until("the client is blocked", || from.client().field("INFO clients", "blocked_clients") == "1");
        router.process.signal("STOP");
        change();
        to.client().text(&format!("XADD {key} {id} is new"));
        router.process.signal("CONT");
        let expected = to.client().call(&format!("XREAD STREAMS {key} +"));
        assert_eq!(reader.connection.receive().unwrap(), expected);
    };
    read_through(&nodes[0], &|| nodes[1].import(0..=5460), &nodes[1], "2-1");
    let fail_over = || {
        nodes[1].wait_until_moves_end();
        nodes[1].process.signal("KILL");
        nodes[4].wait_for_cluster("cluster_my_slots_served", "1");
    };
    read_through(&nodes[1], &fail_over, &nodes[4], "3-1");
}

#[test]
fn a_killed_primary_fails_only_writes_in_flight() {
    let (mut nodes, router) = replicated();
    let errors = errors_through(&router, || nodes[0].kill());
    assert!(errors.len() <= WRITERS * DEPTH && errors.iter().all(|error| error.starts_with("UNCERTAIN")), "{errors:?}");
}

#[test]
fn clients_keep_their_state_through_a_failover() {
    let (mut nodes, router) = replicated();
    let key = key_in_shard(0, 3);
    let [mut client, mut listener, mut watcher, mut cacher] = [(); 4].map(|()| router.client());
    (0..300).for_each(|number| client.ok(&format!("SET k{number} v")));
    let digest = client.text("SCRIPT LOAD 'return 7'");
    assert_eq!(client.integer("WAIT 1 0"), 1);
    listener.call("SUBSCRIBE news");
    listener.call(&format!("SSUBSCRIBE {key}"));
    watcher.ok(&format!("WATCH {key}"));
    cacher.call("HELLO 3");
    cacher.ok("CLIENT TRACKING ON");
    cacher.call(&format!("GET {key}"));

    let seen = scan(&mut client, |page| {
        if page == 3 {
            nodes[0].kill()
        }
    });
    assert_eq!(seen.len(), 300);
    assert_eq!(client.integer(&format!("EVALSHA {digest} 1 {key}")), 7);
    for publish in ["PUBLISH news", &format!("SPUBLISH {key}")] {
        wait_until("the subscription is back", || client.integer(&format!("{publish} hello")) == 1);
        assert_eq!(listener.connection.receive().unwrap().items().unwrap()[2].text(), Some("hello"));
    }
    watcher.ok("MULTI");
    watcher.text(&format!("SET {key} 1"));
    assert_eq!(watcher.call("EXEC"), Value::Null);
    assert_eq!(cacher.connection.receive().unwrap(), Value::Array(vec![Value::Bulk("invalidate".into()), Value::Null]));
}

#[test]
fn only_clients_that_ask_read_from_replicas() {
    let (nodes, router) = replicated();
    let (mut client, get) = (router.client(), format!("GET {}", key_in_shard(0, 3)));
    let misses = || nodes[3].client().field("INFO stats", "keyspace_misses");
    client.call(&get);
    assert_eq!(misses(), "0");
    client.ok("READONLY");
    wait_until("the replica is read", || client.call(&get) == Value::Null && misses() != "0");
}

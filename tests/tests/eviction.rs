//! `maxmemory` and its policies.

use slotwise_tests::{Client, Node};

fn limited(policy: &str) -> (Node, Client) {
    let node = Node::start(&["--maxmemory-policy", policy, "--repl-backlog-size", "1kb"]);
    let mut client = node.client();
    client.ok(&format!("CONFIG SET maxmemory {}", used(&mut node.client()) + (2 << 20)));
    (node, client)
}

fn used(client: &mut Client) -> usize {
    client.field("INFO memory", "used_memory").parse().unwrap()
}

fn set(key: impl std::fmt::Display, options: &str) -> String {
    format!("SET {key} {} {options}", "v".repeat(2000))
}

#[test]
fn without_eviction_a_full_node_refuses_only_what_needs_memory() {
    for policy in ["noeviction", "volatile-lru"] {
        let (_node, mut client) = limited(policy);
        let stored = (0..2000).take_while(|key| client.call(&set(key, "")).text() == Some("OK")).count();
        assert!((800..1100).contains(&stored), "{stored}");
        client.ok("CONFIG SET maxmemory 1mb");
        assert!(client.error("APPEND 0 more").starts_with("OOM"));
        assert_eq!((client.integer("STRLEN 0"), client.integer("DEL 0")), (2000, 1));
    }
}

#[test]
fn every_policy_keeps_to_the_limit_and_to_its_keys_and_logs_what_it_evicts() {
    let orders = ["lru", "lfu", "lrm", "random"];
    let policies = orders.iter().flat_map(|order| ["allkeys", "volatile"].map(|scope| format!("{scope}-{order}")));
    for policy in policies.chain(["volatile-ttl".into()]) {
        let (mut node, mut client) = limited(&policy);
        (0..100).for_each(|key| client.ok(&set(format!("lasting:{key}"), "")));
        (0..2000).for_each(|key| client.ok(&set(key, &format!("EX {}", 1000 + key))));
        let limit: usize = client.field("INFO memory", "maxmemory").parse().unwrap();
        assert!(used(&mut client) < limit + 100_000, "{policy}");
        assert!(policy.starts_with("allkeys") || client.texts("KEYS lasting:*").len() == 100, "{policy}");
        assert!(policy != "volatile-ttl" || client.texts("KEYS 19??").len() == 100);
        client.ok("CONFIG SET maxmemory 0");
        let kept = client.integer("DBSIZE");
        assert!((800..1100).contains(&kept), "{policy} kept {kept}");
        node.restart();
        assert_eq!(node.client().integer("DBSIZE"), kept);
    }
}

#[test]
fn lfu_keeps_the_keys_that_are_used() {
    let (_node, mut client) = limited("allkeys-lfu");
    for key in (0..20).map(|key| format!("hot:{key}")) {
        client.ok(&set(&key, ""));
        client.integer(&format!("TOUCH{}", format!(" {key}").repeat(200)));
    }
    (0..4000).for_each(|key| client.ok(&set(key, "")));
    assert_eq!(client.texts("KEYS hot:*").len(), 20);
    assert!(client.integer("OBJECT FREQ hot:0") > 5);
}

#[test]
fn lru_ranks_keys_in_a_cache_that_turns_over_within_a_second() {
    let (_node, mut client) = limited("allkeys-lru");
    let names = |prefix: &str, count: usize| (0..count).map(|key| format!(" {prefix}:{key}")).collect::<String>();
    let fill = |prefix: &str, count| format!("MSET{}", names(prefix, count).replace(' ', " v ").split_off(2) + " v");
    // Until evictions have made the clock finer, the keys of one second are equally old.
    (0..50).for_each(|round| client.ok(&fill(&format!("{round:0>100}"), 500)));
    client.ok(&fill("hot", 1000));
    for round in 50..200 {
        client.ok(&fill(&format!("{round:0>100}"), 500));
        client.integer(&format!("TOUCH{}", names("hot", 1000)));
    }
    assert!(client.field("INFO stats", "evicted_keys").parse::<usize>().unwrap() > 50_000);
    assert!(client.integer(&format!("EXISTS{}", names("hot", 1000))) > 990);
}

#[test]
fn nothing_is_evicted_to_make_up_for_what_a_snapshot_holds() {
    for (len, count) in [(2000, 30_000), (20_000, 3000), (1_200_000, 50)] {
        let node = Node::start(&["--maxmemory-policy", "allkeys-random", "--appendonly", "no"]);
        let (mut client, mut stalled_replica) = (node.client(), node.client());
        client.call(&format!(r#"EVAL "for key = 1, {count} do redis.call('SETRANGE', key, {len}, 'x') end" 0"#));
        let limit = used(&mut client) * 8 / 10;
        stalled_replica.ok("REPLCONF capa eof");
        stalled_replica.call("PSYNC ? -1");
        client.ok(&format!("CONFIG SET maxmemory {limit}"));
        (0..500).for_each(|_| client.ok("SET small value"));
        let kept = client.integer("DBSIZE") * 100 / count;
        assert!((60..=95).contains(&kept), "{kept}% of values of {len} bytes");
    }
}

/// What a `SET` gets that runs in the same turn as the flush, before anything has been freed.
fn set_after(flush: &str, node: &Node) -> String {
    let mut client = node.client();
    client.send_raw(format!("{flush}\r\nSET after value\r\nQUIT\r\n").as_bytes());
    client.read_until_closed().lines().nth(1).unwrap().into()
}

#[test]
fn a_flush_makes_as_much_room_as_it_will_free() {
    for (len, count) in [(5000, 6000), (3_000_000, 10)] {
        let node = Node::start(&["--appendonly", "no"]);
        let mut client = node.client();
        let fill = |count| format!(r#"EVAL "for key = 1, {count} do redis.call('SETRANGE', key, {len}, 'x') end" 0"#);
        client.call(&fill(count / 5));
        client.ok("SELECT 1");
        client.call(&fill(count));
        let limit = used(&mut client) / 2;
        client.ok(&format!("CONFIG SET maxmemory {limit}"));
        assert!(set_after("FLUSHDB", &node).starts_with("-OOM"));
        assert_eq!(set_after("FLUSHALL", &node), "+OK");
        client.ok("CONFIG SET maxmemory 1");
        assert!(set_after("FLUSHALL", &node).starts_with("-OOM"));
    }
}

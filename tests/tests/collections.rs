//! What comparing replies with Redis cannot show: our own limits, and what reaches the log.

use slotwise_tests::{Client, Node, Value};

fn words(prefix: &str, count: usize) -> String {
    (0..count).map(|number| format!(" {prefix}{number}")).collect()
}

fn sorted_members(client: &mut Client, key: &str) -> Vec<String> {
    let mut members = client.texts(&format!("SMEMBERS {key}"));
    members.sort();
    members
}

#[test]
fn a_huge_negative_count_is_refused() {
    let node = Node::start(&[]);
    let mut client = node.client();
    for (fill, pick) in [("SADD s m", "SRANDMEMBER s"), ("HSET h f v", "HRANDFIELD h"), ("ZADD z 1 m", "ZRANDMEMBER z")]
    {
        assert_eq!(client.integer(fill), 1);
        assert_eq!(client.error(&format!("{pick} -{}", i64::MAX)), "ERR value is out of range");
        assert_eq!(client.texts(&format!("{pick} {}", i64::MAX)).len(), 1);
        assert_eq!(client.texts(&format!("{pick} -1000")).len(), 1000);
    }
}

#[test]
fn lset_refuses_an_index_beyond_32_bits() {
    let node = Node::start(&[]);
    let mut client = node.client();
    client.call("RPUSH l a");
    assert_eq!(client.error("LSET l 4294967296 b"), "ERR index out of range");
    assert_eq!(client.texts("LRANGE l 0 -1"), ["a"]);
}

#[test]
fn a_command_that_changes_only_the_encoding_does_not_abort_a_transaction() {
    let node = Node::start(&["--list-max-listpack-size", "2"]);
    let (mut watcher, mut other) = (node.client(), node.client());
    other.call("RPUSH l a b");
    watcher.ok("WATCH l");
    assert_eq!(other.integer("LINSERT l BEFORE missing c"), -1);
    assert_eq!(other.text("OBJECT ENCODING l"), "quicklist");
    watcher.ok("MULTI");
    assert_eq!(watcher.call("EXEC"), Value::Array(Vec::new()));
}

#[test]
fn chance_and_time_replay_from_the_log_as_they_happened() {
    let mut node = Node::start(&[]);
    let mut client = node.client();
    // One member, a few, most of a table, and all.
    let pops = [("one", ""), ("few", "20"), ("most", "2900"), ("all", "3000")];
    for (key, count) in pops {
        client.call(&format!("SADD {key}{}", words("m", 3000)));
        client.call(&format!("EXPIRE {key} 10000"));
        client.call(&format!("SPOP {key} {count}"));
    }
    client.call("HINCRBYFLOAT h f 0.1");
    client.call("RPUSH l a b c");
    client.call("LMPOP 2 missing l RIGHT COUNT 2");
    client.call("ZADD z 1 a 2 b 3 c");
    client.call("ZMPOP 2 missing z MIN COUNT 2");
    client.ok(r#"RESTORE r 10000000 "\x00\x01v\x50\x00\x00\x00\x00\x00\x00\x00\x00\x00""#);

    let state = |client: &mut Client| {
        let reads = ["HGET h f", "LRANGE l 0 -1", "ZRANGE z 0 -1", "GET r", "PEXPIRETIME r", "PEXPIRETIME most"];
        (pops.map(|(key, _)| sorted_members(client, key)), reads.map(|read| client.call(read)))
    };
    let before = state(&mut client);
    assert_eq!(before.0.each_ref().map(Vec::len), [2999, 2980, 100, 0]);
    assert!(client.integer("TTL most") > 0);
    node.kill();
    node.restart();
    assert_eq!(state(&mut node.client()), before);
}

#[test]
fn a_move_between_lists_is_one_change() {
    let node = Node::start(&[]);
    let mut client = node.client();
    client.integer("RPUSH from a");
    client.text("LMOVE from to LEFT LEFT");
    assert_eq!(client.field("INFO persistence", "rdb_changes_since_last_save"), "2");
}

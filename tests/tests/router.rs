//! The router in front of a healthy cluster, and with clients that misbehave.

use std::collections::BTreeSet;
use std::io::Write;

use slotwise_proto::resp::encode_request;
use slotwise_tests::{Client, Node, Router, Value, cli_error, form_cluster, key_in_shard, wait_until};

fn three_shards(args: &[&str]) -> (Vec<Node>, Router, [String; 3]) {
    let nodes = form_cluster(3, 0, &[]);
    let router = Router::start(&nodes, args);
    (nodes, router, [0, 1, 2].map(|shard| key_in_shard(shard, 3)))
}

fn next_push(client: &mut Client) -> Vec<Value> {
    client.connection.receive().unwrap().items().unwrap().to_vec()
}

#[test]
fn commands_span_shards_unless_they_must_be_atomic() {
    let (_nodes, router, [a, b, c]) = three_shards(&[]);
    let client = &mut router.client();
    client.ok(&format!("MSET {a} 1 {b} 2 {c} 3"));
    assert_eq!(client.texts(&format!("MGET {c} {a} {b} {a}")), ["3", "1", "2", "1"]);
    assert_eq!(client.integer(&format!("EXISTS {a} {b} none {a}")), 3);
    assert_eq!((client.integer("DBSIZE"), client.texts("KEYS *").len()), (3, 3));
    assert!(client.field("INFO", "db0").starts_with("keys=3,"));
    assert_eq!(client.field("INFO server", "redis_mode"), "standalone");
    assert_eq!((0..200).map(|_| client.text("RANDOMKEY")).collect::<BTreeSet<_>>().len(), 3);
    assert!(client.error(&format!("MSET {a} 1 {b}")).contains("wrong number of arguments"));

    for atomic in [format!("RENAME {a} {b}"), format!("MSETNX {a} 1 {b} 2"), format!("EVAL 'return 1' 2 {a} {b}")] {
        let error = client.error(&atomic);
        assert!(error.starts_with("CROSSSLOT") && error.contains("hash tag") && error.contains("SELECT 1"), "{error}");
    }
    client.ok("MULTI");
    client.text(&format!("DEL {a}"));
    assert!(client.error(&format!("DEL {b}")).starts_with("CROSSSLOT"));
    assert!(client.error("EXEC").starts_with("EXECABORT"));
    assert_eq!(client.integer(&format!("DEL {a} {b} {c}")), 3);

    client.ok("SELECT 1");
    client.ok(&format!("SET {a} 1"));
    client.ok(&format!("RENAME {a} {b}"));
    assert_eq!((client.texts("KEYS *"), router.client().integer("DBSIZE")), (vec![b], 0));
    assert!(client.error("SHUTDOWN").contains("about one node"));
}

#[test]
fn large_requests_and_pipelines_pass() {
    let (_nodes, router, [a, b, _]) = three_shards(&[]);
    let (client, large) = (&mut router.client(), "x".repeat(3 << 20));
    for request in [vec!["SET", &a, &large], vec!["MSET", &a, &large, &b, "small"]] {
        assert_eq!(client.connection.call(&request).unwrap().text(), Some("OK"));
    }
    assert_eq!(client.texts(&format!("MGET {a} {b}")), [&large, "small"]);
    let many: Vec<_> = (0..10_000).map(|number| format!("k{number}")).collect();
    let mut with_all = |command: &str, times: usize| {
        let words = many.iter().flat_map(|key| std::iter::repeat_n(key.as_str(), times));
        client.connection.call(&[command].into_iter().chain(words).collect::<Vec<_>>()).unwrap()
    };
    assert_eq!(with_all("MSET", 2).text(), Some("OK"));
    assert!(with_all("MGET", 1).items().unwrap().iter().map(|value| value.text().unwrap()).eq(&many));
    assert_eq!(with_all("DEL", 2), Value::Integer(10_000));
    // Neither side's kernel buffers hold this much, and nothing is read until all is sent.
    let echo = format!("INCR {{x}}n\r\nECHO {}\r\n", "y".repeat(4000));
    client.send_raw(echo.repeat(5000).as_bytes());
    for count in 1..=5000 {
        assert_eq!(client.connection.receive().unwrap(), Value::Integer(count));
        assert_eq!(client.connection.receive().unwrap().text().map(str::len), Some(4000));
    }
}

#[test]
fn long_values_transactions_and_the_routers_own_replies_keep_their_order_in_a_pipeline() {
    let (_nodes, router, keys) = three_shards(&["--threads", "1"]);
    let (mut requests, mut expected) = (Vec::new(), String::new());
    let lens = [3, 9000, 70_000, 8100, 300_000, 0, 1_200_000].into_iter().cycle();
    for (count, (key, len)) in keys.iter().cycle().zip(lens).take(60).enumerate() {
        let value = char::from(b'a' + count as u8 % 26).to_string().repeat(len);
        let get: &[&str] = &["GET", key];
        let commands = [&["SET", key, &value], &["PING"][..], get, &["MULTI"], get, &["DEL", key], &["EXEC"], get];
        commands.into_iter().for_each(|words| encode_request(&mut requests, words));
        let bulk = format!("${len}\r\n{value}\r\n");
        expected += &format!("+OK\r\n+PONG\r\n{bulk}+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n{bulk}:1\r\n$-1\r\n");
    }
    let mut client = router.client();
    client.send_raw(&[&requests[..], b"QUIT\r\n"].concat());
    assert!(client.read_until_closed() == expected + "+OK\r\n");
}

#[test]
fn requests_and_errors_are_counted() {
    let (_nodes, router, [a, b, _]) = three_shards(&["--threads", "2"]);
    for mut client in [router.client(), router.client()] {
        client.ok(&format!("SET {a} text"));
        client.error(&format!("LPOP {a}"));
        client.error(&format!("RENAME {a} {b}"));
        client.ok("MULTI");
        client.error(&format!("MSET {a} 1 {b} 2"));
    }
    let report = router.client().text("INFO router");
    assert!(report.starts_with("# Router\r\n"));
    for line in ["requests_total:11", "timed_requests:10", "errors_CROSSSLOT:4", "errors_other:2", "errors_ERR:0"] {
        assert!(report.contains(&format!("router_{line}\r\n")), "{line}: {report}");
    }
}

#[test]
fn a_client_that_does_not_read_is_held_back_and_then_dropped() {
    let (nodes, router, [a, ..]) = three_shards(&["--threads", "1", "--client-buffer-limit", "8"]);
    let (mut greedy, mut other) = (router.client(), router.client());
    other.ok(&format!("SET {a} {}", "x".repeat(50_000)));
    let (requests, mut sent) = (format!("GET {a}\r\n").repeat(10_000), 0);
    while greedy.connection.stream.get_mut().write_all(requests.as_bytes()).is_ok() {
        sent += requests.len();
        assert!(sent < 100 << 20, "the router takes input without limit");
        assert_eq!(other.integer(&format!("STRLEN {a}")), 50_000);
    }
    let served: usize = nodes[0].client().field("INFO stats", "total_net_output_bytes").parse().unwrap();
    assert!(served < 64 << 20, "{served} bytes were fetched for a client that reads none");
}

#[test]
fn a_reply_beyond_the_limit_closes_its_own_client_and_no_shared_connection() {
    let (nodes, router, [a, ..]) = three_shards(&["--threads", "1", "--client-buffer-limit", "2"]);
    let (mut other, mut node) = (router.client(), nodes[0].client());
    other.integer(&format!("SETRANGE {a} 5000000 x"));
    let fill = "for i = 1, 5000 do redis.call('RPUSH', KEYS[1], ('x'):rep(1000)) end";
    other.call(&format!("EVAL \"{fill}\" 1 {{{a}}}list"));
    let mut last_to_evaluate = |other: &mut Client| {
        other.integer(&format!("EVAL 'return 1' 1 {a}"));
        let listing = node.text("CLIENT LIST");
        listing.lines().find(|line| line.contains("cmd=eval")).unwrap().split(' ').next().unwrap().to_owned()
    };
    let shared = last_to_evaluate(&mut other);
    for request in [format!("GET {a}\r\n"), format!("LRANGE {{{a}}}list 0 -1\r\n")] {
        let mut greedy = router.client();
        greedy.send_raw(request.as_bytes());
        assert_eq!(greedy.read_until_closed(), "");
        assert_eq!(last_to_evaluate(&mut other), shared);
    }
    assert!(other.error(&format!("PFCOUNT {a} elsewhere")).contains("buffer limit"));
}

#[test]
fn a_silent_shard_holds_up_only_its_own_requests() {
    let (nodes, router, [a, b, _]) = three_shards(&["--threads", "1", "--timeout", "2000"]);
    let (mut stuck, mut other) = (router.client(), router.client());
    stuck.ok(&format!("SET {b} before"));
    nodes[1].process.signal("STOP");
    stuck.connection.send(&["APPEND", &b, "!"]).unwrap();
    other.ok(&format!("SET {a} 1"));
    assert!(matches!(stuck.connection.receive(), Ok(Value::Error(error)) if error.starts_with("UNCERTAIN")));
    assert!(stuck.error(&format!("MGET {a} {b}")).starts_with("CLUSTERDOWN"));
    nodes[1].process.signal("CONT");
    wait_until("the write has run once", || stuck.call(&format!("GET {b}")).text() == Some("before!"));
}

#[test]
fn a_blocked_client_that_leaves_takes_nothing() {
    let (nodes, router, [a, ..]) = three_shards(&[]);
    let blocked = |count| wait_until("the node agrees", || nodes[0].client().field("INFO", "blocked_clients") == count);
    let (mut leaver, mut other) = (router.client(), router.client());
    leaver.connection.send(&["BLPOP", &a, "0"]).unwrap();
    blocked("1");
    drop(leaver);
    blocked("0");
    assert_eq!(other.integer(&format!("RPUSH {a} job")), 1);
    assert_eq!(other.texts(&format!("BLPOP {a} 0")), [&a, "job"]);
}

#[test]
fn an_error_from_a_script_is_never_taken_for_a_redirection() {
    let (_nodes, router, [a, ..]) = three_shards(&[]);
    let client = &mut router.client();
    for (count, error) in (1..).zip(["TRYAGAIN later", "LOADING the truck", "MOVED 1 house:2", "ASK me"]) {
        let script = format!("redis.call('INCR', KEYS[1]) return redis.error_reply('{error}')");
        assert_eq!(client.error(&format!("EVAL \"{script}\" 1 {a}")), error);
        assert_eq!(client.text(&format!("GET {a}")), count.to_string());
    }
}

#[test]
fn a_script_is_killed_although_it_holds_up_the_shared_connection() {
    let (nodes, router, [_, b, _]) = three_shards(&["--threads", "1", "--timeout", "600000"]);
    let (mut runner, mut killer) = (router.client(), router.client());
    killer.ok("CONFIG SET busy-reply-threshold 10");
    assert!(killer.error("SCRIPT KILL").starts_with("NOTBUSY"));
    runner.connection.send(&["EVAL", "while true do end", "1", &b]).unwrap();
    wait_until("the node is busy", || matches!(nodes[1].client().call("PING"), Value::Error(_)));
    killer.ok("SCRIPT KILL");
    assert!(matches!(runner.connection.receive(), Ok(Value::Error(error)) if error.contains("killed")));
}

#[test]
fn each_client_has_its_own_rights() {
    let (nodes, router, [a, b, _]) = three_shards(&["--threads", "1"]);
    let mut admin = router.client();
    admin.ok(&format!("SET {a} 1"));
    admin.ok(&format!("ACL SETUSER reader on >word ~{a} +get +scan"));
    admin.ok("CONFIG SET requirepass secret");

    // The connections that anonymous clients shared are still logged in, and a new client must not get to use them.
    let mut client = router.client();
    for command in [&format!("GET {a}"), "PING", "CLIENT LIST", "SUBSCRIBE x", "HELLO 3"] {
        assert!(client.error(command).starts_with("NOAUTH"), "{command}");
    }
    assert!(client.error("AUTH wrong").starts_with("WRONGPASS"));
    client.ok("AUTH reader word");
    assert_eq!(client.text(&format!("GET {a}")), "1");
    for command in
        [&format!("GET {b}"), &format!("DEL {a}"), "CLIENT KILL TYPE normal", "SUBSCRIBE x", "FLUSHALL", "MULTI"]
    {
        assert!(client.error(command).starts_with("NOPERM"), "{command}");
    }
    client.ok("AUTH secret");
    assert_eq!(client.integer(&format!("DEL {a}")), 1);

    let (seed, ports) = (nodes[0].address().to_string(), slotwise_tests::Ports::reserve(1));
    assert!(cli_error(&["router", "--seeds", &seed, "--port", &ports.first().to_string()]).contains("NOAUTH"));
    let router = Router::start(&nodes, &["--password", "secret"]);
    let mut client = router.client();
    assert!(client.error("DBSIZE").starts_with("NOAUTH"));
    client.ok("AUTH reader word");
    assert!(client.call("SCAN 0").items().is_some());
}

#[test]
fn events_and_invalidations_come_from_every_shard() {
    let (_nodes, router, keys) = three_shards(&[]);
    let [mut writer, mut listener, mut receiver, mut reader] = [(); 4].map(|()| router.client());
    writer.ok("CONFIG SET notify-keyspace-events E$");
    listener.call("PSUBSCRIBE *");
    let id = receiver.integer("CLIENT ID");
    receiver.call("SUBSCRIBE __redis__:invalidate");
    reader.ok(&format!("CLIENT TRACKING ON REDIRECT {id}"));
    reader.call(&format!("MGET {}", keys.join(" ")));
    for key in &keys {
        writer.ok(&format!("SET {key} 1"));
        assert_eq!(next_push(&mut listener)[3].text(), Some(&**key));
        assert_eq!(next_push(&mut receiver)[2], Value::Array(vec![Value::Bulk(key.clone().into())]));
    }
    for message in ["once", "only"] {
        assert_eq!(writer.integer(&format!("PUBLISH news {message}")), 1);
        assert_eq!(next_push(&mut listener)[3].text(), Some(message));
    }
    // A name that only looks like an event's is heard on one node, and so once.
    receiver.call("SUBSCRIBE __keys");
    assert_eq!(writer.call("PUBSUB NUMSUB __keys").items().unwrap()[1], Value::Integer(1));
}

#[test]
fn a_router_says_why_it_has_no_map() {
    let mut nodes = form_cluster(1, 0, &[]);
    nodes[0].kill();
    let output = Router::start(&nodes, &[]).process.output();
    assert!(output.contains(&format!("slot map from {}: Connection refused", nodes[0].address())), "{output}");
}

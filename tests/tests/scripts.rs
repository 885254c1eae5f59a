//! Lua: the sandbox, long scripts, and what scripts and libraries leave in the log and on replicas.

use slotwise_tests::{Client, Node, Value, form_cluster, key_in_shard, wait_until};

const LIBRARY: &str =
    r##""#!lua name=lib\nredis.register_function('bump', function(k) return redis.call('INCR', k[1]) end)""##;

fn eval(client: &mut Client, script: &str) -> Value {
    client.connection.call(&["EVAL", script, "0"]).unwrap()
}

#[track_caller]
fn assert_fails(client: &mut Client, script: &str, message: &str) {
    let reply = eval(client, script);
    assert!(matches!(&reply, Value::Error(error) if error.contains(message)), "{script}: {reply:?}");
}

/// Starts a script, and returns its client once others are told BUSY.
fn start_long(node: &Node, script: &str) -> Client {
    let mut client = node.client();
    client.connection.send(&["EVAL", script, "0"]).unwrap();
    let mut other = node.client();
    wait_until("the node is busy", || matches!(other.call("PING"), Value::Error(error) if error.starts_with("BUSY")));
    client
}

#[test]
fn the_sandbox_has_no_way_out_and_cannot_be_changed() {
    let node = Node::start(&[]);
    let client = &mut node.client();
    for name in ["io", "require", "dofile", "loadfile", "load", "debug", "getfenv", "setfenv", "newproxy", "print"] {
        assert_fails(client, &format!("return {name}"), "nonexistent global variable");
        assert_fails(client, &format!("return loadstring('return {name}')()"), "nonexistent global variable");
    }
    assert_fails(client, "os.execute('true')", "a nil value");
    assert_fails(client, "loadstring(string.dump(function() end))()", "a nil value");
    assert_fails(client, "\x1bLuaQ", "Error compiling script");
    for table in ["_G", "redis", "string", "getmetatable(_G)", "getmetatable('').__index", "select(2, pairs(math))"] {
        for change in ["t.x = 1", "rawset(t, 'x', 1)", "setmetatable(t, {})", "table.insert(t, 1)"] {
            assert_fails(client, &format!("local t = {table} {change}"), "readonly table");
        }
    }
    for change in ["redis = 1", "x = 1", "redis.call = 1", "loadstring('bit.band = 1')()", "_G.math.pi = 3"] {
        assert_fails(client, change, "readonly table");
    }
    assert_eq!(eval(client, "return rawget(_G, 'redis') == redis and rawget(_G, 'x') == nil"), Value::Integer(1));
}

#[test]
fn memory_and_nesting_are_bounded() {
    let node = Node::start(&["--lua-memory-limit", "2mb"]);
    let client = &mut node.client();
    let wide = "local t = {('x'):rep(1000)} for i = 1, 15 do t = {t, t, t, t} end return";
    for script in [
        "local t = {} for i = 1, 1e9 do t[i] = {} end",
        "local s = 'x' while true do s = s .. s end",
        "return ('x'):rep(2^40)",
        "return (('x'):rep(1e5):gsub('.', ('y'):rep(1e3)))",
        "return cjson.decode('[' .. ('{},'):rep(2e5) .. '1]')",
        &format!("{wide} t"),
        &format!("{wide} cjson.encode(t)"),
        &format!("{wide} cmsgpack.pack(t)"),
    ] {
        assert_fails(client, script, "not enough memory");
    }
    for (script, message) in [
        ("cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5))", "too many nested"),
        ("local t = {} t[1] = t cjson.encode_max_depth(1e9) cjson.encode(t)", "excessive nesting"),
        ("cmsgpack.unpack(('\\145'):rep(1e5))", "stack overflow"),
        ("cmsgpack.unpack('\\129\\192\\1')", "index is nil"),
        ("(('a'):rep(1e5)):find(('a?'):rep(1e5))", "pattern too complex"),
        ("local function f() return ('a'):gsub('a', f) end f()", "stack overflow"),
        ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("table.insert({}, -2^31, 1)", "out of bounds"),
    ] {
        assert_fails(client, script, message);
    }
    assert_eq!(eval(client, "return #('x'):rep(5e5)"), Value::Integer(500_000));
}

#[test]
fn no_script_outlives_a_kill() {
    let node = Node::start(&["--busy-reply-threshold", "10"]);
    let spin = "local function spin() while true do end end";
    for script in [
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "while true do coroutine.resume(coroutine.create(spin)) redis.pcall('SET', 'k', 1) end",
        "local function f(n) for i = 1, n > 0 and 9 or 0 do coroutine.resume(coroutine.create(f), n - 1) end end f(99)",
        "pcall(string.find, ('a'):rep(99), ('a*'):rep(99) .. 'b') redis.call('SET', 'k', 1)",
    ] {
        let (mut runner, mut other) = (start_long(&node, &format!("{spin} {script}")), node.client());
        assert!(other.error("GET k").starts_with("BUSY"));
        other.ok("SCRIPT KILL");
        assert!(matches!(runner.connection.receive(), Ok(Value::Error(error)) if error.contains("killed")), "{script}");
        assert_eq!(runner.call("GET k"), Value::Null);
    }
}

#[test]
fn shutdown_drops_the_writes_of_an_unfinished_script() {
    let mut node = Node::start(&["--busy-reply-threshold", "10"]);
    node.client().ok("SET k before");
    let _runner = start_long(&node, "redis.call('SET', 'k', 'during') while true do end");
    assert!(node.client().error("SCRIPT KILL").starts_with("UNKILLABLE"));
    assert!(node.client().error("SHUTDOWN").starts_with("BUSY"));
    assert!(node.client().connection.call(&["SHUTDOWN", "NOSAVE"]).is_err());
    assert!(node.process.wait().success());
    node.restart();
    assert_eq!(node.client().text("GET k"), "before");
}

#[test]
fn libraries_and_effects_survive_restarts_and_reach_replicas() {
    let mut node = Node::start(&[]);
    node.client().text(&format!("FUNCTION LOAD {LIBRARY}"));
    let script = "redis.call('SET', 'n', 1) redis.call('SELECT', 3) redis.call('SET', 'n', 7) error('late')";
    assert_fails(&mut node.client(), script, "late");
    node.restart();
    assert_eq!(node.client().integer("FCALL bump 1 n"), 2);

    let mut replica = Node::start(&["--replicaof", "127.0.0.1", &node.port().to_string()]);
    wait_until("the copy arrives", || replica.client().call("GET n").text() == Some("2"));
    assert!(replica.client().error("FCALL bump 1 n").starts_with("READONLY"));
    assert_fails(&mut replica.client(), "redis.call('DEL', 'n')", "READONLY");
    assert_eq!(eval(&mut replica.client(), "redis.call('SELECT', 3) return redis.call('GET', 'n')").text(), Some("7"));
    node.kill();
    replica.args.clear();
    replica.restart();
    assert_eq!(replica.client().integer("FCALL bump 1 n"), 3);
    replica.client().ok("FUNCTION DELETE lib");
    replica.restart();
    assert_eq!(replica.client().error("FCALL bump 1 n"), "ERR Function not found");
}

#[test]
fn the_cache_keeps_loaded_scripts_and_only_recent_others() {
    let node = Node::start(&[]);
    let client = &mut node.client();
    let digest = client.text("SCRIPT LOAD 'return -1'");
    (0..600).for_each(|number| assert_eq!(eval(client, &format!("return {number}")), Value::Integer(number)));
    assert_eq!(client.field("INFO memory", "number_of_cached_scripts"), "501");
    assert_eq!(client.integer(&format!("EVALSHA {digest} 0")), -1);
}

#[test]
fn scripts_obey_the_slot_rules() {
    let nodes = form_cluster(2, 0, &[]);
    let (client, [near, far]) = (&mut nodes[0].client(), [0, 1].map(|shard| key_in_shard(shard, 2)));
    assert!(client.error(&format!("EVAL 'return 1' 1 {far}")).starts_with("MOVED"));
    assert_fails(client, &format!("redis.call('SET', '{far}', 1)"), "non local key");
    let two_slots = format!("redis.call('GET', '{near}') return redis.call('EXISTS', 'b')");
    assert_eq!(eval(client, &two_slots), Value::Integer(0));
    assert_fails(client, &format!("#!lua\n{two_slots}"), "do not hash to the same slot");
    assert_fails(client, "#!lua flags=no-cluster\nreturn 1", "no-cluster");
    assert_fails(client, "redis.call('CLUSTER', 'BUMPEPOCH')", "not allowed");
}

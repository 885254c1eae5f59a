//! The verbs that look at a cluster, and `fix`.

use serde_json::{Value as Json, json};
use slotwise_proto::slot::key_slot;
use slotwise_tests::{Router, form_cluster, key_in_shard, run_cli, wait_until};

use crate::contents::{LIBRARY, fill, write};
use crate::{assert_refused, attempt, command, run, spawn};

fn each<'a>(list: &'a Json, field: &str) -> Vec<&'a Json> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[test]
fn check_names_the_remedy_and_fix_applies_it() {
    let nodes = form_cluster(2, 0, &[]);
    assert_eq!(run(&nodes[0], "check")["problems"], json!([]));
    let (key, mut second) = (key_in_shard(1, 2), nodes[1].client());
    second.ok(&format!("SET {key} kept"));
    second.ok(&format!("CLUSTER DELSLOTS {}", key_slot(key.as_bytes())));
    nodes[0].client().ok("CLUSTER DELSLOTSRANGE 0 99");
    second.text(&format!("FUNCTION LOAD {LIBRARY}"));

    let (code, verdict) = attempt(&nodes[0], "check");
    assert_eq!((code, each(&verdict["problems"], "remedy").len()), (Some(1), 2), "{verdict:#}");
    assert!(each(&verdict["problems"], "remedy").iter().all(|it| it.as_str().unwrap().contains("cluster fix")));
    assert_refused(&nodes[0], "rebalance", "have no owner");
    assert_eq!(each(&run(&nodes[0], "fix --dry-run")["plan"], "action"), ["assign", "assign", "copy-library"]);
    assert_eq!(run(&nodes[0], "fix")["ok"], true);
    assert_eq!(second.text(&format!("GET {key}")), "kept");
    assert_eq!(nodes[0].client().integer("FCALL one 0"), 1);
}

#[test]
fn call_reaches_every_node_and_asks_before_a_change() {
    let nodes = form_cluster(1, 1, &[]);
    let (address, id) = (nodes[0].address().to_string(), nodes[1].id());
    assert_eq!(each(&run(&nodes[0], "call CLUSTER MYID")["replies"], "reply"), [&nodes[0].id(), &id]);
    assert_eq!(each(&run(&nodes[0], "call --replicas PING")["replies"], "id"), [&id]);
    assert_eq!(each(&run(&nodes[0], "call DECRBY n -5")["replies"], "reply"), [5]);
    assert!(run_cli(&["cluster", "call", &address, "config", "get", "port"]).status.success());
    assert!(!run_cli(&["cluster", "call", &address, "flushall"]).status.success());
    run(&nodes[0], "call FLUSHALL --dry-run");
    assert_eq!(nodes[0].client().integer("DBSIZE"), 1);
    run(&nodes[0], "call SET acl -10");
    assert_eq!(nodes[0].client().text("GET acl"), "-10");
    assert_refused(&nodes[0], "call NOSUCH", "failed on 2 of 2");
    let output = command(&nodes[0], "call ECHO \x1b[2J").output().unwrap();
    assert!(output.status.success() && !output.stdout.contains(&0x1b));
}

#[test]
fn bigkeys_flags_large_values_and_prefixes_that_never_expire() {
    let nodes = form_cluster(2, 0, &[]);
    let router = Router::start(&nodes, &[]);
    fill(&mut router.client());
    write(&mut router.client(), ["SETRANGE edge:over 10240 x", "SETRANGE edge:under 10239 x"].map(String::from));
    let report = run(&nodes[0], "bigkeys --top 30");
    let flagged = report["keys"].as_array().unwrap().iter().filter(|key| key["flagged"] == true);
    let mut flagged: Vec<_> = flagged.map(|key| key["key"].as_str().unwrap()).collect();
    flagged.sort_unstable();
    assert_eq!(flagged, ["edge:over", "large:hash", "large:list", "large:set", "large:string", "large:zset"]);
    assert_eq!(report["keys"][0]["length"], 3_000_001);
    assert_eq!(report["types"]["stream"]["keys"], 299 + 9);
    let prefix =
        |name: &str| report["prefixes"].as_array().unwrap().iter().find(|it| it["prefix"] == name && it["db"] == 0);
    assert_eq!(prefix("string:*").unwrap()["never_expires"], true);
    assert_eq!(prefix("session:*").unwrap()["never_expires"], false);
}

#[test]
fn hotkeys_and_top_find_the_busy_key_and_its_shard() {
    let nodes = form_cluster(2, 0, &["--cluster-slot-stats-enabled", "yes"]);
    let (key, mut client) = (key_in_shard(1, 2), nodes[1].client());
    let mut watch = |line: &str| {
        let mut process = spawn(&nodes[0], line);
        wait_until("the sample ends", || {
            write(&mut client, (0..100).map(|_| format!("INCR {key}")));
            process.status().is_some()
        });
        serde_json::from_str::<Json>(&process.output()).unwrap()
    };
    let hot = watch("hotkeys --sample 1 --json");
    assert_eq!([&hot["by_cpu"][0]["key"], &hot["by_network"][0]["key"]], [&key, &key]);
    let top = watch("top --interval 0.5 --json");
    assert!(top["shards"][1]["ops_per_second"].as_u64() > top["shards"][0]["ops_per_second"].as_u64(), "{top:#}");
    assert_eq!(top["hottest_slots"][0][0], key_slot(key.as_bytes()));
}

#[test]
fn completions_know_the_verbs() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(String::from_utf8(run_cli(&["completions", shell]).stdout).unwrap().contains("remove-node"));
    }
}

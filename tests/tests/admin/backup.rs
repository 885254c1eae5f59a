//! `backup`, `restore`, and `import` from our own nodes.

use std::fs;

use slotwise_tests::{Node, Router, form_cluster, wait_until};
use tempfile::TempDir;

use crate::contents::{assert_same, fill, write};
use crate::load::{COUNTERS, Load};
use crate::{assert_refused, command, run, spawn};

#[test]
fn a_backup_is_of_one_moment_and_restores_onto_another_number_of_shards() {
    let (old, new, dir) = (form_cluster(3, 0, &[]), form_cluster(2, 0, &[]), TempDir::new().unwrap());
    let (old_router, new_router, dir) = (Router::start(&old, &[]), Router::start(&new, &[]), dir.path().display());
    fill(&mut old_router.client());
    let load = Load::start(&old[0], &old_router);
    for attempt in 0..3 {
        run(&old[0], &format!("backup {dir}/{attempt}"));
        run(&new[0], &format!("restore {dir}/{attempt} --replace"));
        let mut client = new_router.client();
        let counters: Vec<u64> =
            (0..COUNTERS).map(|n| client.text(&format!("GET direct:{n}")).parse().unwrap()).collect();
        assert!(counters.is_sorted_by(|a, b| a >= b) && counters[0] - counters[63] <= 1, "{counters:?}");
    }
    load.finish();
    let keys = run(&old[0], &format!("backup {dir}/last"))["keys"].clone();
    assert_eq!(run(&new[0], &format!("restore {dir}/last --replace"))["keys"], keys);
    assert_same(&mut old_router.client(), &mut new_router.client());
    new.iter().for_each(|node| assert_eq!(node.client().integer("FCALL one 0"), 1));
}

#[test]
fn mistakes_are_refused_before_anything_changes() {
    let (old, dir) = (form_cluster(2, 0, &[]), TempDir::new().unwrap());
    let new = form_cluster(1, 0, &["--databases", "2"]);
    let (router, path) = (Router::start(&old, &[]), dir.path().join("backup"));
    let (folder, first) = (path.display(), path.join("shard-1.rdb"));
    fill(&mut router.client());
    assert_eq!(run(&old[0], &format!("backup {folder} --dry-run"))["changed"], false);
    assert!(!path.exists());
    run(&old[0], &format!("backup {folder}"));
    assert_refused(&old[0], &format!("backup {folder}"), "is not empty");
    assert_refused(&old[0], &format!("restore {folder}"), "the cluster is not empty");
    assert_refused(&new[0], &format!("restore {folder}"), "keys for database 3");
    assert_refused(&new[0], &format!("restore {folder} --map-db 3:0"), "would be mixed");
    assert_refused(&new[0], &format!("restore {0} {0} --map-db 3:1", first.display()), "in common");
    assert_refused(&new[0], &format!("restore {folder}/missing"), "cannot read");
    assert_refused(&new[0], &format!("restore {}", dir.path().display()), "no .rdb file");

    let restore = format!("restore {folder} --map-db 3:1");
    new[0].client().ok("CONFIG SET maxmemory 3mb");
    assert_refused(&new[0], &restore, "maxmemory");
    new[0].client().ok("CONFIG SET maxmemory 0 proto-max-bulk-len 2mb");
    assert_refused(&new[0], &restore, "\"large:string\" has");
    new[0].client().ok("CONFIG SET proto-max-bulk-len 4mb");
    let sound = fs::read(&first).unwrap();
    let mut damaged = sound.clone();
    damaged[sound.len() / 2] ^= 1;
    for (bytes, cause) in [(&damaged[..], "shard-1.rdb"), (&sound[..sound.len() - 1], "cut short")] {
        fs::write(&first, bytes).unwrap();
        assert_refused(&new[0], &restore, cause);
    }
    fs::write(&first, sound).unwrap();
    assert_eq!(run(&new[0], &format!("{restore} --dry-run"))["plan"].as_array().unwrap().len(), 2);
    assert_eq!(new[0].client().text("INFO keyspace").trim(), "# Keyspace");

    // As an interruption leaves it.
    fs::rename(path.join("manifest.json"), path.join("manifest.json.unfinished")).unwrap();
    assert_refused(&new[0], &restore, "never finished");
    run(&old[0], &format!("backup {folder}"));
    run(&new[0], &restore);
    assert!(new[0].client().text("INFO keyspace").contains("db1:keys=72,"));
}

#[test]
fn values_beyond_the_longest_argument_are_restored_and_a_files_name_stays_text() {
    let (server, nodes) = (Node::start(&[]), form_cluster(1, 0, &["--proto-max-bulk-len", "1mb"]));
    let (mut source, folder) = (server.client(), TempDir::new().unwrap());
    write(&mut source, (1..=3000).map(|n| format!("XADD stream {n}-0 field {}", "x".repeat(500))));
    let rest = [
        "XGROUP CREATE stream group 0",
        "XREADGROUP GROUP group reader COUNT 5 STREAMS stream >",
        "XDEL stream 3-0 3000-0",
        "BF.INSERT bloom CAPACITY 1000000 ITEMS a b",
        "EXPIRE bloom 9000",
        "SAVE",
    ];
    write(&mut source, rest.map(String::from));
    fs::copy(server.dir().join("dump.rdb"), folder.path().join("\x1b[2J.rdb")).unwrap();
    for ends_well in [true, false] {
        let output = command(&nodes[0], &format!("restore {} --replace", folder.path().display())).output().unwrap();
        assert!(output.status.success() == ends_well && !output.stderr.contains(&0x1b), "{output:?}");
        fs::write(folder.path().join("\x1b[2J.rdb"), "junk").unwrap();
    }
    assert_same(&mut source, &mut nodes[0].client());
}

#[test]
fn an_interrupted_restore_continues() {
    let (server, nodes) = (Node::start(&[]), form_cluster(2, 0, &[]));
    fill(&mut server.client());
    write(&mut server.client(), (0..200).map(|n| format!("SETRANGE padded:{n} 100000 x")));
    server.client().ok("SAVE");
    let (restore, router) =
        (format!("restore {}", server.dir().join("dump.rdb").display()), Router::start(&nodes, &[]));
    let mut first = spawn(&nodes[0], &restore);
    wait_until("some progress is noted", || router.client().integer("HLEN slotwise:unfinished") == 2);
    first.signal("INT");
    assert_eq!(first.wait().code(), Some(130), "{}", first.output());
    assert_refused(&nodes[0], &format!("backup {}", server.dir().join("backup").display()), "unfinished restore");
    assert_eq!(run(&nodes[0], &restore)["plan"][0]["action"], "continue");
    assert_same(&mut server.client(), &mut router.client());
}

#[test]
fn an_import_keeps_a_key_that_was_given_more_time_while_the_import_lagged() {
    let (server, nodes) = (Node::start(&[]), form_cluster(2, 0, &["--timeout", "1"]));
    let (mut source, router) = (server.client(), Router::start(&nodes, &[]));
    fill(&mut source);
    assert_refused(&nodes[0], &format!("import --from {}", nodes[1].address()), "is a node of the cluster");
    let mut import = spawn(&nodes[0], &format!("import --from {}", server.address()));
    wait_until("the import is in sync", || import.output().contains("In sync"));
    source.ok("SET lease a PX 5000");
    wait_until("the key arrives", || router.client().integer("EXISTS lease") == 1);
    import.signal("STOP");
    assert_eq!(source.integer("PERSIST lease"), 1);
    wait_until("the old deadline has passed", || router.client().integer("EXISTS lease") == 0);
    import.signal("CONT");
    import.signal("INT");
    assert!(import.wait().success(), "{}", import.output());
    assert_same(&mut source, &mut router.client());

    let keys = router.client().integer("DBSIZE");
    router.client().ok("SET brief a PX 1");
    wait_until("keys expire again", || router.client().integer("DBSIZE") == keys);
}

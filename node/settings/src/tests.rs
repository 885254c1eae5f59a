use std::fmt::Write;
use std::fs;
use std::time::Duration;

use crate::declare;
use crate::table::TABLE;
use crate::{Settings, foreign};

/// Loads a config file with the given text, then the options.
fn load(text: impl AsRef<[u8]>, options: &[&str]) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("redis.conf");
    fs::write(&path, text).unwrap();
    let args = [path.to_str().unwrap()].into_iter().chain(options.iter().copied());
    Settings::from_command_line(args).map_err(|error| error.to_string())
}

fn value(settings: &Settings, name: &str) -> String {
    String::from_utf8(settings.get([name.as_bytes()]).remove(0).1).unwrap()
}

fn set(settings: &mut Settings, words: &[&str]) -> Result<(), String> {
    let pairs = words.as_chunks().0.iter().map(|[name, value]: &[&str; 2]| (name.as_bytes(), value.as_bytes()));
    settings.set(pairs).map_err(|error| error.to_string())
}

#[test]
fn reads_files_as_people_write_them() {
    for (text, name, expected) in [
        ("PORT 7000\r\n\r\n  # note\r\n", "port", "7000"),
        ("\u{feff}port 7000", "port", "7000"),
        ("# note\rport 7000\r", "port", "7000"),
        ("port 1\n\tport\t2 ", "port", "2"),
        ("repl-backlog-size 1G", "repl-backlog-size", "1000000000"),
        ("repl-backlog-size 1gB", "repl-backlog-size", "1073741824"),
        (r#"requirepass "a #b\x21""#, "requirepass", "a #b!"),
        ("requirepass a\nrequirepass ''", "requirepass", ""),
        ("slave-read-only NO", "replica-read-only", "no"),
        ("save 900 1\nsave 300 10 60 5", "save", "900 1 300 10 60 5"),
        ("save 900 1\nsave \"\"\nsave 5 5", "save", "5 5"),
        ("bind * -::* 10.0.0.1", "bind", "* -::* 10.0.0.1"),
        ("slaveof db.example 6380", "replicaof", "db.example 6380"),
        (
            "client-output-buffer-limit replica 1k 2 3\nclient-output-buffer-limit pubsub 4 5 6",
            "client-output-buffer-limit",
            "normal 0 0 0 slave 1000 2 3 pubsub 4 5 6",
        ),
    ] {
        assert_eq!(value(&load(text, &[]).unwrap(), name), expected, "{text}");
    }
}

#[test]
fn a_bad_line_stops_the_start_and_is_named() {
    for (line, problem) in [
        ("prot 1", "'prot': unknown directive"),
        ("port 70000", "'port': argument must be between 0 and 65535 inclusive"),
        ("port 1 # note", "'port': wrong number of arguments (a comment needs a line of its own)"),
        ("appendonly true", "'appendonly': argument must be 'yes' or 'no'"),
        ("repl-backlog-size 1.5gb", "'repl-backlog-size': argument must be a memory value"),
        ("requirepass \"secret", "unbalanced quotes"),
        ("dbfilename ../x", "'dbfilename': argument must be a plain name, not a path"),
        ("databases 2147483647", "'databases': argument must be between 1 and 65536 inclusive"),
        ("hz", "'hz': wrong number of arguments"),
        (
            "loadmodule a.so",
            "'loadmodule': not supported, and starting without it would leave out the module's data and checks",
        ),
    ] {
        let error = load(format!("# first\r\n{line}\r\n"), &[]).err().unwrap();
        assert!(error.ends_with(&format!("redis.conf, line 2: {problem}")), "{error}");
    }
    assert!(load(b"\xff\xfep\0", &[]).err().unwrap().contains("UTF-8"));
    assert!(load("cluster-enabled yes\nport 60000", &[]).err().unwrap().contains("cluster-port"));
}

#[test]
fn options_beat_the_file() {
    let options = ["--port", "2", "--save", "--requirepass", "--x", "--timeout 3", "--replicaof", "host 4"];
    let settings = load("port 1\nsave 1 1", &options).unwrap();
    assert_eq!((settings.port, settings.timeout), (2, Duration::from_secs(3)));
    assert_eq!(settings.save, Some(Vec::new()));
    assert_eq!(value(&settings, "requirepass"), "--x");
    assert_eq!(value(&settings, "replicaof"), "host 4");
    assert!(load("", &["stray"]).is_err());
    assert!(load("", &["--daemonize", "--port", "1"]).is_err());
}

#[test]
fn redis_directives_are_ignored_with_one_warning_unless_they_protect_something() {
    let settings = load("hz 10\ntls-port 1\nlist-max-ziplist-entries 5\nHZ 20", &["--tls-port", "0"]).unwrap();
    assert!(settings.warning().unwrap().ends_with(": hz, list-max-ziplist-entries"));
    assert_eq!(load("port 1", &[]).unwrap().warning(), None);
    for line in ["tls-replication yes", "tls-port 6380", "port 0"] {
        assert!(load(line, &[]).err().unwrap().contains("needs tls-"), "{line}");
    }
}

#[test]
fn a_directive_without_effect_takes_only_the_value_that_is_true() {
    let mut settings = load("list-compress-depth 0\nactivedefrag no", &[]).unwrap();
    assert!(settings.warning().unwrap().ends_with(": activedefrag"));
    assert_eq!(value(&settings, "activedefrag"), "yes");
    assert_eq!(set(&mut settings, &["list-compress-depth", "0"]), Ok(()));
    assert!(set(&mut settings, &["list-compress-depth", "1"]).unwrap_err().ends_with("no effect in Slotwise"));
    assert!(foreign::FIXED.iter().all(|(name, _)| foreign::find(name.as_bytes()).is_some()));
}

#[test]
fn includes_are_read_in_place() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("b.conf", "port 3\ntimeout 3"), ("a.conf", "port 2"), (".c.conf", "x"), ("loop", "include lo*")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let folder = folder.path().display();
    let settings = load(format!("port 1\ninclude {folder}/*.conf\ninclude {folder}/none/*\ntimeout 4"), &[]).unwrap();
    assert_eq!((settings.port, settings.timeout), (3, Duration::from_secs(4)));
    assert!(load(format!("dir {folder}\ninclude loop"), &[]).err().unwrap().ends_with("includes itself"));
    assert!(load(format!("include {folder}/missing"), &[]).err().unwrap().contains("line 1: cannot read"));
}

#[test]
fn save_points_default_to_redis_only_without_the_log() {
    assert_eq!(load("", &[]).unwrap().save_points().len(), 0);
    assert_eq!(value(&load("appendonly no", &[]).unwrap(), "save"), "3600 1 300 100 60 10000");
    assert_eq!(load("appendonly no\nsave ''", &[]).unwrap().save_points().len(), 0);
}

#[test]
fn config_get_takes_globs_and_old_names() {
    let found = Settings::default().get([&b"TIMEOUT"[..], b"time*", b"hash-*-ENTRIES"]);
    let found: Vec<_> =
        found.iter().map(|(name, value)| format!("{}={}", name.escape_ascii(), value.escape_ascii())).collect();
    assert_eq!(found, ["TIMEOUT=0", "hash-max-listpack-entries=512", "hash-max-ziplist-entries=512"]);
}

#[test]
fn config_set_is_atomic() {
    let mut settings = Settings::default();
    for (name, value, ending) in [
        ("maxclients", "x", "'maxclients') - argument couldn't be parsed into an integer"),
        ("TIMEOUT", "1", "'TIMEOUT') - duplicate parameter"),
        ("dir", "/", "'dir') - can't set protected config"),
        ("logfile", "x", "'logfile') - can't set immutable config"),
        ("hz", "1", "it has no effect in Slotwise"),
        ("zh", "1", "for CONFIG SET - 'zh'"),
    ] {
        let error = set(&mut settings, &["timeout", "5", name, value]).unwrap_err();
        assert!(error.ends_with(ending), "{error}");
        assert!(settings == Settings::default());
    }
    set(&mut settings, &["save", "1 2"]).unwrap();
    set(&mut settings, &["save", "3 4", "timeout", "5"]).unwrap();
    assert_eq!([value(&settings, "save"), value(&settings, "timeout")], ["3 4", "5"]);
}

#[test]
fn every_name_has_one_meaning_and_reads_back_its_default() {
    let mut settings = Settings::default();
    for (name, setting) in declare::every_name() {
        assert!(foreign::find(name.as_bytes()).is_none(), "{name} is also in foreign.rs");
        assert!(std::ptr::eq(declare::find(name.as_bytes()).unwrap().1, setting), "{name} has two rows");
        if setting.change.is_live() {
            let default = value(&settings, name);
            set(&mut settings, &[name, &default]).unwrap();
            assert_eq!(value(&settings, name), default);
        }
    }
}

#[test]
fn a_rewritten_file_gives_the_settings_in_force_and_keeps_the_rest() {
    let text = "# note\r\nhz 5\r\nTimeout 1\r\nsave 1 1\r\nsave 2 2\r\nslaveof a 1\r\nmaxmemory 1gb\r\n";
    let mut settings = load(text, &["--port", "7"]).unwrap();
    set(&mut settings, &["timeout", "2", "save", "3 3", "requirepass", "a \"b\"\n\u{7}é"]).unwrap();
    settings.replicaof = None;
    let rewritten = settings.rewrite(text.as_bytes(), None).unwrap();
    assert!(rewritten.starts_with(b"# note\nhz 5\nmaxmemory 1gb\n# Generated"));
    assert!(Settings { config_file: settings.config_file.clone(), ..load(&rewritten, &[]).unwrap() } == settings);
    assert_eq!(settings.rewrite(&rewritten, None).unwrap(), rewritten);
}

#[test]
fn a_secret_from_a_file_stays_out_of_the_config_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}two words\r\n \n").unwrap();
    let mut settings =
        load("cluster-enabled yes\nbind *", &["--requirepass-file", file.path().to_str().unwrap()]).unwrap();
    assert_eq!(settings.bus_secret(), Some(&b"two words"[..]));
    assert!(!String::from_utf8(settings.rewrite(b"", None).unwrap()).unwrap().contains("words"));
    assert!(set(&mut settings, &["requirepass", ""]).unwrap_err().ends_with("without a secret"));
    assert!(load("masterauth-file /dev/null", &[]).err().unwrap().ends_with("it is empty"));
    fs::write(&file, "word \n").unwrap();
    assert!(load("", &["--masterauth-file", file.path().to_str().unwrap()]).err().unwrap().contains("white space"));
}

#[test]
fn docs_page_is_current() {
    let mut page = include_str!("page_head.md").to_owned();
    page += "\n## Settings\n\n| Name | Default | `CONFIG SET` | Meaning |\n|---|---|---|---|\n";
    for setting in TABLE {
        let names = setting.names.join("`, `");
        let default = Some(value(&Settings::default(), setting.names[0])).filter(|default| !default.is_empty());
        let default = default.map_or("none".to_owned(), |default| format!("`{default}`"));
        let live = match setting.change {
            declare::Change::Protected => "if enabled",
            change if change.is_live() => "yes",
            _ => "no",
        };
        writeln!(page, "| `{names}` | {default} | {live} |{} |", setting.doc.concat()).unwrap();
    }
    page += "\n## Redis directives that stop the start\n\n| Directive | Starting without it would |\n|---|---|\n";
    for guard in foreign::GUARDS {
        writeln!(page, "| `{}` | {} |", guard.name, guard.risk).unwrap();
    }
    page += "\n## Redis directives that have no effect\n\nA node names those that it was given in one warning.\n\n";
    for line in foreign::IGNORED.trim().lines() {
        writeln!(page, "`{}`", line.trim().replace(' ', "` `")).unwrap();
    }
    page += "\nThese values describe what a node always does. `CONFIG GET` gives them by name, and `CONFIG SET` takes \
             no other.\n\n";
    for (name, value) in foreign::FIXED {
        writeln!(page, "- `{name} {value}`").unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/configuration.md is stale: run again with UPDATE_DOCS=1");
}

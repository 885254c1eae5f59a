use std::fmt::Write;

use proptest::prelude::*;

use super::syntax::{self, Argument, Kind};
use super::*;
use crate::resp::OwnedArgs;

fn keys_of(request: &str) -> Vec<usize> {
    let words = OwnedArgs::new(request.split(' ').collect::<Vec<_>>());
    let args = words.args();
    let spec = lookup(args.at(0)).unwrap();
    args.get(1).and_then(|name| spec.subcommand(name)).unwrap_or(spec).keys(args).collect()
}

#[test]
fn every_row_is_found_by_its_name_in_either_case() {
    for (index, spec) in all_with_subcommands().enumerate() {
        assert_eq!(spec.index(), index);
        assert_eq!(spec.name, spec.name.to_lowercase());
        for name in [spec.name.to_owned(), spec.name.to_uppercase()] {
            assert_eq!(lookup_full_name(name.as_bytes()).map(Spec::index), Some(index), "{name}");
        }
    }
    assert_eq!(all_with_subcommands().count(), COUNT);
}

#[test]
fn a_name_with_one_wrong_byte_is_not_mistaken() {
    for spec in all() {
        for (position, byte) in (0..spec.name.len()).flat_map(|position| (0..=255).map(move |byte| (position, byte))) {
            let mut name = spec.name.as_bytes().to_vec();
            name[position] = byte;
            assert!(lookup(&name).is_none_or(|found| found.name.as_bytes().eq_ignore_ascii_case(&name)), "{name:?}");
        }
    }
    for name in ["", "g", "geet", "get\0", "timetime", "client|list"] {
        assert!(lookup(name.as_bytes()).is_none(), "{name}");
    }
}

#[test]
fn finds_keys() {
    assert_eq!(keys_of("set k v ex 5"), [1]);
    assert_eq!(keys_of("mset a 1 b 2"), [1, 3]);
    assert_eq!(keys_of("lcs a b len"), [1, 2]);
    assert_eq!(keys_of("msetex 2 a 1 b 2 ex 5"), [2, 4]);
    assert_eq!(keys_of("zunionstore out 2 a b weights 1 2"), [1, 3, 4]);
    assert_eq!(keys_of("migrate host 1 k 0 9 auth keys"), [3]);
    assert_eq!(keys_of("migrate host 1  0 9 auth2 keys keys keys a b"), [10, 11]);
    assert_eq!(keys_of("object encoding k"), [2]);
    for keyless in ["ping k", "get", "zunion 0 a", "zunion -1 a", "zunionstore out 3 a b", "zunionstore out x a"] {
        assert_eq!(keys_of(keyless), [], "{keyless}");
    }
}

proptest! {
    #[test]
    fn keys_lie_within_any_request(words in prop::collection::vec("-?[0-4]|x|9223372036854775807", 1..8)) {
        let request = OwnedArgs::new(&words);
        for spec in all_with_subcommands() {
            prop_assert!(spec.keys(request.args()).all(|position| (1..words.len()).contains(&position)));
        }
    }
}

/// The fewest words that the arguments can take.
fn fewest_words(argument: &Argument) -> usize {
    let members = argument.members.iter().map(fewest_words);
    let own = match argument.kind {
        Kind::Token => 0,
        Kind::OneOf => members.min().unwrap(),
        Kind::Block => members.sum(),
        _ => 1,
    };
    if argument.optional { 0 } else { own + usize::from(argument.token.is_some()) }
}

#[test]
fn every_syntax_agrees_with_its_arity() {
    for spec in all_with_subcommands().filter(|spec| spec.subcommands.is_empty()) {
        let words = spec.name.split('|').count() + syntax::parse(spec.syntax).iter().map(fewest_words).sum::<usize>();
        assert!(spec.accepts(words), "{}", spec.name);
    }
}

#[test]
fn prints_usage_as_a_manual_does() {
    assert_eq!(
        lookup(b"zadd").unwrap().usage(),
        "ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]"
    );
    assert_eq!(syntax::parse("[GET pattern]...")[0].to_string(), "[GET pattern [GET pattern ...]]");
}

const PAGE_HEAD: &str = "\
# Commands

Each command takes the arguments and gives the replies of Redis 8.8. A command that is not listed here is answered
with an `unknown command` error. In the cost column, N is the number of elements in the key's value.

Where Redis shows an accident of its implementation, the replies differ:

| Request | Slotwise | Redis 8.8 |
|---|---|---|
| `OBJECT ENCODING` of a string | Follows from the present key and value, and is `raw` after an edit in place. | Also says `embstr` for a whole number that a float increment wrote, and stays `raw` when a long key is renamed. |
| `SET ... GET` with a digest of the wrong length | One error. | Two replies. |
| `LSET` with an index beyond 32 bits | Out of range. | Uses the low 32 bits in a packed list. |
| `OBJECT ENCODING` of a sorted set after `SORT` | Unchanged. | `skiplist`. |
| A score that needs 16 or 17 digits | The shortest digits that read back as it. | Now and then one digit more. |
| `SORT ... ALPHA` | Compares all the bytes. | Without `STORE`, stops at a zero byte. |
| `XADD` with a producer, on a stream that has run out of IDs | Changes nothing. | Counts the producer in `pids-tracked`. |
| `SAVE` | Other clients are served meanwhile. | Blocks the server. |
| `MIGRATE` | Other clients are served meanwhile. Refused in a transaction or a script. | Blocks the server. |
| `FLUSHALL SYNC`, `DEL` of a large value | The memory is freed in the background. | Freed before the reply. |
| `notify-keyspace-events` with `a`, `S`, `T`, `I` or `V` | Refused: there are no arrays and no events for single fields. | Accepted. |
| `SRANDMEMBER` and its kin with a count below -10,000,000 | Refused. | Replies until memory runs out. |
| `PUBLISH` of more than 32 MiB in a cluster | Refused. | Accepted. |
| `OBJECT IDLETIME` | Wraps after 48 days, or sooner in a cache that evicts a sixteenth of its keys a second. | Wraps after 194 days. |
| A client or library name with a zero byte | Refused. | Accepted. |
| A failed `AUTH` behind other requests in a pipeline | `WRONGPASS`. | No reply. |
| `COMMAND GETKEYS` with a count of keys that is not a number, or too large | An error. | May guess at the keys. |

This page is generated from the table in `proto/src/commands/` by `UPDATE_DOCS=1 cargo test --workspace docs_page`.
";

#[test]
fn docs_page_is_current() {
    let mut specs: Vec<_> = all_with_subcommands().filter(|spec| spec.id != Id::Container).collect();
    specs.sort_by_key(|spec| (spec.group, spec.name));
    let mut page = PAGE_HEAD.to_owned();
    for section in specs.chunk_by(|a, b| a.group == b.group) {
        write!(page, "\n## {}\n\n| Command | Does | Cost |\n|---|---|---|\n", section[0].group.title()).unwrap();
        for spec in section {
            let usage = spec.usage().replace('|', "\\|");
            let note = spec.deprecated.map_or(String::new(), |old| format!(" Deprecated: prefer {}.", old.instead));
            writeln!(page, "| `{usage}` | {}{note} | {} |", spec.summary, spec.complexity).unwrap();
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "docs/commands.md is stale: run again with UPDATE_DOCS=1");
}

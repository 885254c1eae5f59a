//! One entry of COMMAND INFO.

use std::sync::OnceLock;

use foldhash::HashMap;
use slotwise_proto::commands::{Arity, KeySpec, Positions, Spec, all_with_subcommands};
use slotwise_proto::resp::Reply;

use super::{status_set, write_fields};

/// As a last key, the request's last argument.
const TO_THE_END: i64 = -1;

/// Cluster clients ask for every entry when they connect, so each is written once for each protocol.
pub fn write(spec: &Spec, out: &mut Reply) {
    type Entries = HashMap<&'static str, Box<[u8]>>;
    static ENTRIES: [OnceLock<Entries>; 2] = [const { OnceLock::new() }; 2];
    let written = |spec: &Spec| {
        let mut entry = Reply::new(out.protocol);
        describe(spec, &mut entry);
        (spec.name, entry.bytes.into())
    };
    let entries = ENTRIES[usize::from(out.is_resp3())].get_or_init(|| all_with_subcommands().map(written).collect());
    if !out.has_overflowed() {
        out.bytes.extend_from_slice(&entries[spec.name]);
    }
}

fn describe(spec: &Spec, out: &mut Reply) {
    out.array(10);
    out.bulk(spec.name);
    out.integer(match spec.arity {
        Arity::Exactly(count) => i64::from(count),
        Arity::AtLeast(count) => -i64::from(count),
    });
    status_set(spec.listed_flags().names(), out);
    first_last_step(spec).into_iter().for_each(|number| out.integer(number));
    status_set(spec.categories().names().map(|name| format!("@{name}")), out);
    out.set(spec.tips.len());
    spec.tips.iter().for_each(|tip| out.bulk(tip));
    out.set(spec.key_specs.len());
    spec.key_specs.iter().for_each(|keys| write_key_spec(keys, out));
    match spec.subcommands.len() {
        0 => out.set(0),
        count => out.array(count),
    }
    spec.subcommands.iter().for_each(|subcommand| describe(subcommand, out));
}

/// The summary that clients older than key specs read. It covers the leading keys that stand at fixed positions.
fn first_last_step(spec: &Spec) -> [i64; 3] {
    let ranges = spec.key_specs.iter().map_while(|keys| match keys.positions {
        Positions::At(at) => Some([at.into(), at.into(), 1]),
        Positions::MigrateKey => Some([3, 3, 1]),
        Positions::Span { first, last } => Some([first.into(), last.into(), 1]),
        Positions::Rest { first, step } => Some([first.into(), TO_THE_END, step.into()]),
        Positions::AllButLast { first } => Some([first.into(), TO_THE_END - 1, 1]),
        _ => None,
    });
    ranges.reduce(|[first, _, _], [_, last, step]| [first, last, step]).unwrap_or_default()
}

fn write_key_spec(keys: &KeySpec, out: &mut Reply) {
    let range = |last: i64, step: u8| ("range", [("lastkey", last), ("keystep", step.into()), ("limit", 0)]);
    let (begin, (method, find)) = match keys.positions {
        Positions::AfterWord { from, .. } => (from, range(0, 1)),
        Positions::Streams { from } => (from, ("range", [("lastkey", TO_THE_END), ("keystep", 1), ("limit", 2)])),
        Positions::SortTarget | Positions::Unknown => (0, ("unknown", Default::default())),
        Positions::At(at) => (at, range(0, 1)),
        Positions::MigrateKey => (3, range(0, 1)),
        Positions::MigrateKeys => (0, range(TO_THE_END, 1)),
        Positions::Span { first, last } => (first, range((last - first).into(), 1)),
        Positions::Rest { first, step } => (first, range(TO_THE_END, step)),
        Positions::AllButLast { first } => (first, range(TO_THE_END - 1, 1)),
        Positions::Counted { count_at, step } => {
            (count_at, ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step.into())]))
        }
    };
    write_fields(out, |fields| {
        status_set(keys.flags.names(), fields.add("flags"));
        let (is_known, search) = (method != "unknown", fields.add("begin_search"));
        match keys.positions {
            Positions::AfterWord { word, .. } => {
                write_search("keyword", Some(word), &[("startfrom", begin.into())], search)
            }
            Positions::Streams { .. } => {
                write_search("keyword", Some("STREAMS"), &[("startfrom", begin.into())], search)
            }
            Positions::MigrateKeys => write_search("keyword", Some("KEYS"), &[("startfrom", TO_THE_END - 1)], search),
            _ if is_known => write_search("index", None, &[("index", begin.into())], search),
            _ => write_search(method, None, &[], search),
        }
        write_search(method, None, if is_known { &find } else { &[] }, fields.add("find_keys"));
    });
}

fn write_search(method: &str, keyword: Option<&str>, parameters: &[(&str, i64)], out: &mut Reply) {
    write_fields(out, |fields| {
        fields.add("type").bulk(method);
        write_fields(fields.add("spec"), |spec| {
            keyword.into_iter().for_each(|word| spec.add("keyword").bulk(word));
            parameters.iter().for_each(|(name, value)| spec.add(name).integer(*value))
        });
    });
}

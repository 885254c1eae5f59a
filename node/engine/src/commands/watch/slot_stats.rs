//! CLUSTER SLOT-STATS.

use slotwise_gossip::Topology;
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::{SLOT_COUNT, Slot, database_slot};
use slotwise_store::{Db, Key};

use crate::commands::prelude::*;
use crate::engine::Engine;

/// How many keys one command weighs, over all its slots, to estimate their memory.
const KEYS_WEIGHED: usize = 4 * SLOT_COUNT;

#[derive(Clone, Copy)]
enum Metric {
    Keys,
    Memory,
    Time,
    Input,
    Output,
}

pub fn slot_number(word: &[u8]) -> Outcome<Slot> {
    let slot = parse_i64(word).filter(|slot| (0..SLOT_COUNT as i64).contains(slot));
    slot.map(|slot| slot as Slot).ok_or_else(|| refusal("Invalid or out of range slot"))
}

fn refusal(text: &str) -> CommandError {
    CommandError::quoting("ERR ", text.as_bytes(), "")
}

pub fn report(engine: &Engine, topology: &Topology, args: Args<'_>, out: &mut Reply) -> Outcome {
    let enabled = engine.settings.slot_stats;
    let metrics = [
        (true, "key-count", Metric::Keys),
        (enabled.memory, "memory-bytes", Metric::Memory),
        (enabled.cpu, "cpu-usec", Metric::Time),
        (enabled.net, "network-bytes-in", Metric::Input),
        (enabled.net, "network-bytes-out", Metric::Output),
    ];
    let metrics: Vec<_> =
        metrics.into_iter().filter_map(|(is_on, name, metric)| is_on.then_some((name, metric))).collect();
    let (range, order) = match (&*keyword(args.at(2)), args.len()) {
        (b"SLOTSRANGE", 5) => (slot_number(args.at(3))?..=slot_number(args.at(4))?, None),
        (b"ORDERBY", _) => {
            let column = metrics.iter().position(|(name, _)| name.as_bytes().eq_ignore_ascii_case(args.at(3)));
            let column = column.ok_or_else(|| refusal("Unrecognized sort metric for ORDERBY."))?;
            (0..=SLOT_COUNT as Slot - 1, Some((column, parse_order(args)?)))
        }
        _ => return Err(args.wrong_subcommand_arity()),
    };
    if range.is_empty() {
        let (start, end) = range.into_inner();
        return Err(refusal(&format!("Start slot number {start} is greater than end slot number {end}")));
    }
    let slots: Vec<_> = range.filter(|&slot| topology.is_local(slot)).collect();
    let whole_dbs: Vec<_> = engine.keyspace.dbs().iter().enumerate().skip(1).filter(|(_, db)| !db.is_empty()).collect();
    let measure = |slot: Slot, metric| {
        let wholes = whole_dbs.iter().filter(|(number, _)| database_slot(*number) == slot).map(|(_, db)| *db);
        let dbs = wholes.chain([engine.keyspace.db(0)]);
        let cost = engine.watch.slot_costs.get(usize::from(slot)).copied().unwrap_or_default();
        match metric {
            Metric::Keys => dbs.map(|db| db.slot_len(slot) as u64).sum(),
            Metric::Memory => dbs.map(|db| estimate_memory(db, slot, KEYS_WEIGHED / slots.len()) as u64).sum(),
            Metric::Time => cost.time / 1000,
            Metric::Input => cost.input,
            Metric::Output => cost.output,
        }
    };
    let row = |&slot: &Slot| (slot, metrics.iter().map(|&(_, metric)| measure(slot, metric)).collect::<Vec<u64>>());
    let mut rows: Vec<_> = slots.iter().map(row).collect();
    if let Some((column, (limit, is_ascending))) = order {
        rows.sort_by_key(|(_, figures)| if is_ascending { figures[column] } else { u64::MAX - figures[column] });
        rows.truncate(limit);
    }
    out.array(rows.len());
    for (slot, figures) in rows {
        out.array(2);
        out.integer(slot);
        out.map(figures.len());
        for ((name, _), figure) in metrics.iter().zip(figures) {
            out.bulk(name);
            out.integer(figure);
        }
    }
    Ok(())
}

/// The limit, and whether the least come first.
fn parse_order(args: Args<'_>) -> Outcome<(usize, bool)> {
    let (mut limit, mut is_ascending, mut options) = (None, None, args.options(4));
    while let Some(option) = options.next_keyword() {
        let is_repeated = match &*option {
            b"LIMIT" => {
                let count = parse_i64(options.value()?).filter(|count| (1..=SLOT_COUNT as i64).contains(count));
                let complaint = || refusal("Limit has to lie in between 1 and 16384 (maximum number of slots).");
                limit.replace(count.ok_or_else(complaint)? as usize).is_some()
            }
            word @ (b"ASC" | b"DESC") => is_ascending.replace(word == b"ASC").is_some(),
            _ => return Err(CommandError::Syntax),
        };
        if is_repeated {
            return Err(refusal("Multiple filters of the same type are disallowed."));
        }
    }
    Ok((limit.unwrap_or(SLOT_COUNT), is_ascending.unwrap_or(false)))
}

/// Keys lie in the order of their hashes, so the first are a fair sample.
fn estimate_memory(db: &Db, slot: Slot, samples: usize) -> usize {
    let found = db.slot_entries(slot).take(samples).filter_map(|entry| db.find(Key::new(entry.key)));
    let weight: usize = found.map(|found| db.footprint(found)).sum();
    (weight * db.slot_len(slot)).checked_div(samples.min(db.slot_len(slot))).unwrap_or(0)
}

//! Counting distinct elements approximately, in at most 12 KB.

use slotwise_proto::commands::HyperLogLogCommand;
use slotwise_proto::hyperloglog::{self as sketch, Registers};
use slotwise_store::{Kind, Object};

use super::prelude::*;
use super::string::{current, read};

pub fn handle(command: HyperLogLogCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        HyperLogLogCommand::PfAdd => out.integer(add(cx, args)?),
        HyperLogLogCommand::PfCount => out.integer(count(cx, args)?),
        HyperLogLogCommand::PfMerge => merge(cx, args).map(|()| out.ok())?,
    }
    Ok(())
}

fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<bool> {
    let (limit, observations) = (cx.engine.settings.hll_sparse_max_bytes, args.from(2).map(sketch::observe));
    let mut entry = cx.write(args.key(1), Event::PfAdd);
    let old = current(&entry)?.map(sketch::check).transpose()?;
    if old.is_some_and(sketch::is_dense) {
        for (index, value) in observations {
            if sketch::dense_get(entry.bytes(), index) < value {
                let bytes = entry.bytes_mut();
                sketch::dense_set(bytes, index, value);
                sketch::cache_count(bytes, None);
            }
        }
        return Ok(entry.is_changed());
    }
    // Only a counter that changes is copied.
    let mut changed = old.is_none().then(|| sketch::EMPTY.to_vec());
    for (index, value) in observations {
        let mut from = sketch::Place::FIRST;
        if let Some(old) = old.filter(|_| changed.is_none())
            && sketch::is_lower(old, &mut from, index, value)?
        {
            changed.insert(Vec::with_capacity(old.len() + 3 * args.len().min(1000))).extend_from_slice(old);
        }
        if let Some(bytes) = &mut changed {
            sketch::raise(bytes, &mut from, index, value, limit)?;
        }
    }
    if let Some(bytes) = &mut changed {
        sketch::cache_count(bytes, None);
        entry.set_bytes(Kind::RawString, bytes);
    }
    Ok(changed.is_some())
}

/// A vector that straddles two cache lines takes twice as long to load or store.
#[repr(align(64))]
struct Aligned(Registers);

/// Raises `registers` to those of all the keys, and says whether any is dense.
fn union(cx: &mut Context<'_>, args: Args<'_>, registers: &mut Registers) -> Outcome<bool> {
    let mut any_dense = false;
    for key in args.keys() {
        if let Some(bytes) = read(cx, key)? {
            sketch::merge_into(registers, sketch::check(bytes)?)?;
            any_dense |= sketch::is_dense(bytes);
        }
    }
    Ok(any_dense)
}

// Apart, so that PFADD does not pay for a frame with all the registers in it.
#[inline(never)]
fn count(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<u64> {
    let is_single = args.len() == 2;
    if is_single
        && let Some(known) =
            read(cx, args.key(1))?.map(sketch::check).transpose()?.map_or(Some(0), sketch::cached_count)
    {
        return Ok(known);
    }
    let Aligned(registers) = &mut Aligned([0; _]);
    union(cx, args, registers)?;
    let count = sketch::estimate(registers);
    // The cache is part of the value, so only a node that may write now can fill it.
    let engine = &*cx.engine;
    let may_write = engine.replication.is_primary() && engine.persistence.log_failure.is_none();
    if is_single && (may_write || cx.session.origin.is_journal()) {
        sketch::cache_count(cx.write(args.key(1), Event::CountCached).bytes_mut(), Some(count));
    }
    Ok(count)
}

#[inline(never)]
fn merge(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Aligned(registers) = &mut Aligned([0; _]);
    let (any_dense, limit) = (union(cx, args, registers)?, cx.engine.settings.hll_sparse_max_bytes);
    let mut entry = cx.write(args.key(1), Event::PfAdd);
    match current(&entry)?.unwrap_or(sketch::EMPTY) {
        old if sketch::is_dense(old) => {
            sketch::dense_set_all(entry.bytes_mut(), registers);
            entry.set_kind(Kind::RawString);
        }
        old if any_dense => {
            let bytes = sketch::to_dense(old, registers);
            entry.set_object(Kind::RawString, Object::Bytes(bytes));
        }
        old => {
            let mut bytes = old.to_vec();
            sketch::raise_all(&mut bytes, registers, limit)?;
            entry.set_object(Kind::RawString, Object::Bytes(bytes));
        }
    }
    sketch::cache_count(entry.bytes_mut(), None);
    Ok(())
}

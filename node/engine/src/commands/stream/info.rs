//! XINFO and XPENDING.

use std::ops::RangeInclusive;

use slotwise_store::UnixMillis;
use slotwise_store::stream::{Group, Log, Pending, Retention, Stream, StreamId};

use super::error::{no_group, no_key_or_group};
use super::producers::default_retention;
use super::{id, open, unless_zero, write_entries, write_entry};
use crate::commands::prelude::*;

fn number(out: &mut Reply, name: &str, value: impl TryInto<i64>) {
    out.bulk(name);
    out.integer(value);
}

fn text(out: &mut Reply, name: &str, value: &[u8]) {
    out.bulk(name);
    out.bulk(value);
}

fn since(time: UnixMillis, now: UnixMillis) -> i64 {
    now.saturating_sub(time).max(0)
}

pub fn stream(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    const USUAL_COUNT: usize = 10;
    let (now, retention) = (cx.now(), default_retention(cx));
    let stream = open(cx, args.key(2))?.ok_or(CommandError::NoSuchKey)?;
    let is = |at, word: &[u8]| &*keyword(args.at(at)) == word;
    let most = match args.len() {
        3 => None,
        4 if is(3, b"FULL") => Some(USUAL_COUNT),
        6 if is(3, b"FULL") && is(4, b"COUNT") => match args.integer(5)? {
            ..0 => Some(USUAL_COUNT),
            count => Some(unless_zero(count)),
        },
        _ => return Err(args.wrong_subcommand_arity()),
    };
    out.map(if most.is_some() { 15 } else { 16 });
    write_counts(stream, retention, now, out);
    let Some(most) = most else {
        number(out, "groups", stream.groups.len());
        for (name, entry) in [("first-entry", stream.log.first()), ("last-entry", stream.log.last())] {
            out.bulk(name);
            match entry {
                Some(entry) => write_entry(entry, 0, out),
                None => out.null(),
            }
        }
        return Ok(());
    };
    out.bulk("entries");
    write_entries(stream.log.blocks().flatten().take(most), out);
    out.bulk("groups");
    out.array(stream.groups.len());
    stream.groups.iter().for_each(|(name, group)| write_whole_group(name, group, &stream.log, most, out));
    Ok(())
}

/// Thirteen pairs.
fn write_counts(Stream { log, idempotence, .. }: &Stream, default: Retention, now: UnixMillis, out: &mut Reply) {
    number(out, "length", log.len());
    number(out, "radix-tree-keys", log.block_count());
    number(out, "radix-tree-nodes", log.block_count() + 1);
    text(out, "last-generated-id", &log.last_id.text());
    text(out, "max-deleted-entry-id", &log.max_deleted.text());
    number(out, "entries-added", log.added.cast_signed());
    text(out, "recorded-first-entry-id", &log.first_id().text());
    let known = idempotence.as_deref();
    let retention = known.map_or(default, |known| known.retention());
    let remembered = known.into_iter().flat_map(|known| known.producers(now)).map(|(_, messages)| messages.len());
    let remembered: Vec<_> = remembered.filter(|&count| count > 0).collect();
    number(out, "idmp-duration", retention.seconds);
    number(out, "idmp-maxsize", retention.messages);
    number(out, "pids-tracked", remembered.len());
    number(out, "iids-tracked", remembered.iter().sum::<usize>());
    number(out, "iids-added", known.map_or(0, |known| known.added));
    number(out, "iids-duplicates", known.map_or(0, |known| known.duplicates));
}

/// Three pairs.
fn write_progress(group: &Group, log: &Log, out: &mut Reply) {
    text(out, "last-delivered-id", &group.last_delivered.text());
    for (name, count) in [("entries-read", group.entries_read.map(|read| read as i64)), ("lag", group.lag(log))] {
        out.bulk(name);
        match count {
            Some(count) => out.integer(count),
            None => out.null(),
        }
    }
}

fn write_pending(group: &Group, id: StreamId, pending: &Pending, time: i64, out: &mut Reply) {
    out.array(4);
    out.bulk(&*id.text());
    out.bulk(pending.owner().map_or(&[][..], |owner| group.consumer(owner).name()));
    out.integer(time);
    out.integer(pending.deliveries);
}

fn write_whole_group(name: &[u8], group: &Group, log: &Log, most: usize, out: &mut Reply) {
    out.map(8);
    text(out, "name", name);
    write_progress(group, log, out);
    number(out, "pel-count", group.pending().len());
    number(out, "nacked-count", group.released_count());
    out.bulk("pending");
    out.array(group.pending().len().min(most));
    group.pending().iter().take(most).for_each(|(&id, it)| write_pending(group, id, it, it.delivered, out));
    out.bulk("consumers");
    out.array(group.consumers().len());
    for consumer in group.consumers() {
        out.map(5);
        text(out, "name", consumer.name());
        number(out, "seen-time", consumer.seen);
        number(out, "active-time", consumer.active.unwrap_or(-1));
        number(out, "pel-count", consumer.pending().len());
        out.bulk("pending");
        out.array(consumer.pending().len().min(most));
        for id in consumer.pending().iter().take(most) {
            let pending = group.pending()[id];
            out.array(3);
            out.bulk(&*id.text());
            out.integer(pending.delivered);
            out.integer(pending.deliveries);
        }
    }
}

pub fn groups(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let stream = open(cx, args.key(2))?.ok_or(CommandError::NoSuchKey)?;
    out.array(stream.groups.len());
    for (name, group) in &stream.groups {
        out.map(6);
        text(out, "name", name);
        number(out, "consumers", group.consumers().len());
        number(out, "pending", group.pending().len());
        write_progress(group, &stream.log, out);
    }
    Ok(())
}

pub fn consumers(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (now, stream) = (cx.now(), open(cx, args.key(2))?.ok_or(CommandError::NoSuchKey)?);
    let group = stream.groups.get(args.at(3)).ok_or_else(|| no_group(args.at(2), args.at(3)))?;
    out.array(group.consumers().len());
    for consumer in group.consumers() {
        out.map(4);
        text(out, "name", consumer.name());
        number(out, "pending", consumer.pending().len());
        number(out, "idle", since(consumer.seen, now));
        number(out, "inactive", consumer.active.map_or(-1, |active| since(active, now)));
    }
    Ok(())
}

/// The arguments with which XPENDING lists entries.
struct Listing<'a> {
    least_idle: i64,
    ids: RangeInclusive<StreamId>,
    most: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(args: Args<'a>) -> Outcome<Self> {
        if !(6..=9).contains(&args.len()) {
            return Err(CommandError::Syntax);
        }
        let (least_idle, at) = if &*keyword(args.at(3)) == b"IDLE" { (args.integer(4)?, 5) } else { (0, 3) };
        let most = args.options(at + 2).integer()?.max(0) as usize;
        Ok(Self { least_idle, ids: id::interval(args.at(at), args.at(at + 1))?, most, consumer: args.get(at + 3) })
    }
}

pub fn pending(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (now, listing) = (cx.now(), (args.len() > 3).then(|| Listing::parse(args)).transpose()?);
    let group = open(cx, args.key(1))?.and_then(|stream| stream.groups.get(args.at(2)));
    let group = group.ok_or_else(|| no_key_or_group(args.at(1), args.at(2), ""))?;
    match listing.map(|listing| (listing.consumer.map(|name| group.find_consumer(name)), listing)) {
        None => write_summary(group, out),
        Some((Some(None), _)) => out.array(0),
        Some((owner, Listing { least_idle, ids, most, .. })) => out.counted(Reply::array, |out| {
            let idle = group.pending_within(ids, owner.flatten()).filter(|(_, it)| it.is_idle_for(least_idle, now));
            let idle_time = |pending: &Pending| pending.owner().map_or(-1, |_| since(pending.delivered, now));
            idle.take(most).map(|(id, pending)| write_pending(group, id, &pending, idle_time(&pending), out)).count()
        }),
    }
    Ok(())
}

fn write_summary(group: &Group, out: &mut Reply) {
    out.array(4);
    out.integer(group.pending().len());
    for end in [group.pending().first_key_value(), group.pending().last_key_value()] {
        out.bulk_or_null(end.map(|(id, _)| id.text()).as_deref());
    }
    if group.pending().is_empty() {
        return out.null_array();
    }
    let owners = group.consumers().filter(|consumer| !consumer.pending().is_empty());
    out.array(owners.clone().count());
    for consumer in owners {
        out.array(2);
        out.bulk(consumer.name());
        out.bulk_integer(consumer.pending().len());
    }
}

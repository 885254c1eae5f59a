//! Commands on keys of any type.

pub(super) mod dump;
pub(super) mod expire;
pub(super) mod migrate;
pub(super) mod sort;
mod transfer;

use expire::TimeForm;
use slotwise_proto::commands::KeyCommand;
use slotwise_proto::glob;
use slotwise_store::{Entry, Key, Texts};

use super::help::help;
use super::prelude::*;
use super::scan::{ScanOptions, parse_cursor, reply_page};

pub fn handle(command: KeyCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use KeyCommand::*;
    match command {
        Del | Unlink => out.integer(args.keys().filter(|&key| cx.write(key, Event::Del).remove()).count()),
        Exists => out.integer(args.keys().filter(|&key| cx.inspect(key).is_some()).count()),
        Touch => {
            cx.engine.keyspace.usage.is_touching = true;
            out.integer(args.keys().filter(|&key| cx.read(key).is_some()).count());
            cx.engine.keyspace.usage.is_touching = !cx.session.leaves_no_trace;
        }
        Type => out.simple(cx.inspect(args.key(1)).map_or("none", |entry| entry.value.kind.type_name())),
        Keys => keys(cx, args.at(1), out)?,
        Scan => scan(cx, args, out)?,
        RandomKey => random_key(cx, out),
        Rename => transfer::rename(cx, args, out, false)?,
        RenameNx => transfer::rename(cx, args, out, true)?,
        Move => transfer::move_key(cx, args, out)?,
        Copy => transfer::copy(cx, args, out)?,
        Dump => dump::dump(cx, args, out),
        Restore => dump::restore(cx, args, out)?,
        Expire => expire::expire(cx, args, out, TimeForm::SECONDS)?,
        PExpire => expire::expire(cx, args, out, TimeForm::MILLIS)?,
        ExpireAt => expire::expire(cx, args, out, TimeForm::UNIX_SECONDS)?,
        PExpireAt => expire::expire(cx, args, out, TimeForm::UNIX_MILLIS)?,
        Ttl => expire::time_to_live(cx, args, out, TimeForm::SECONDS)?,
        PTtl => expire::time_to_live(cx, args, out, TimeForm::MILLIS)?,
        ExpireTime => expire::time_to_live(cx, args, out, TimeForm::UNIX_SECONDS)?,
        PExpireTime => expire::time_to_live(cx, args, out, TimeForm::UNIX_MILLIS)?,
        Persist => out.integer(expire::persist(cx, args.key(1))),
        ObjectEncoding => out.bulk_or_null(cx.inspect(args.key(2)).map(encoding)),
        ObjectRefCount | ObjectIdleTime | ObjectFreq => match cx.inspect(args.key(2)).map(|entry| entry.access) {
            None => out.null(),
            Some(_) if command == ObjectRefCount => out.integer(1),
            Some(access) => match (command == ObjectFreq, cx.engine.keyspace.usage.counts_frequency()) {
                (true, true) => out.integer(cx.engine.keyspace.usage.frequency(access)),
                (true, false) => return Err(CommandError::FrequencyNotTracked),
                (false, true) => return Err(CommandError::IdleTimeNotTracked),
                (false, false) => out.integer(cx.engine.keyspace.usage.idle_seconds(access)),
            },
        },
        ObjectHelp => help(args, out)?,
    }
    Ok(())
}

pub(super) fn encoding(entry: Entry<'_>) -> &'static str {
    /// Redis embeds a string only if it fits in a cache line with its key.
    const MAX_EMBEDDED: usize = 41;
    match (entry.value.encoding(), entry.value.string()) {
        ("embstr", Ok(bytes)) if entry.key.len() + bytes.len() > MAX_EMBEDDED => "raw",
        (name, _) => name,
    }
}

fn keys(cx: &mut Context<'_>, pattern: &[u8], out: &mut Reply) -> Outcome {
    let (matcher, mut count) = (glob::Matcher::new(pattern), 0);
    out.counted(Reply::array, |out| {
        walk(cx, 0, usize::MAX, |entry| {
            if pattern == b"*" || matcher.matches(entry.key) {
                out.bulk(entry.key);
                count += 1;
            }
        });
        count
    });
    super::scan::verdict(&matcher)
}

fn scan(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (cursor, options) = (parse_cursor(args.at(1))?, ScanOptions::parse(args, 2)?);
    reply_page(out, |out| {
        let mut count = 0;
        let next = walk(cx, cursor, options.count, |entry| {
            let is_of_type = |name: &[u8]| name.eq_ignore_ascii_case(entry.value.kind.type_name().as_bytes());
            if options.type_name.is_none_or(is_of_type) && options.matches(entry.key) {
                out.bulk(entry.key);
                count += 1;
            }
        });
        (next, count)
    });
    options.verdict()
}

/// Visits live keys from a cursor on. The expired ones that it meets are deleted, like any that a reply hides.
fn walk(cx: &mut Context<'_>, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'_>)) -> u64 {
    let (keyspace, db, mut expired) = (&mut cx.engine.keyspace, cx.session.db, Texts::default());
    let next = keyspace.db(db).scan(cursor, count, |entry| match keyspace.has_expired(entry.deadline) {
        _ if keyspace.foreign.holds(db, entry.key) => {}
        true => _ = expired.add(entry.key),
        false => visit(entry),
    });
    expired.keys().into_iter().for_each(|key| _ = keyspace.find(db, key));
    next
}

fn random_key(cx: &mut Context<'_>, out: &mut Reply) {
    /// A replica cannot delete the expired keys that it draws, and may have no others.
    const MOST_HIDDEN: usize = 100;
    let (keyspace, db, mut hidden) = (&mut cx.engine.keyspace, cx.session.db, 0);
    while let Some(entry) = keyspace.db(db).random(&mut rand::rng()).filter(|_| hidden < MOST_HIDDEN) {
        if keyspace.foreign.holds(db, entry.key) {
            return out.bulk_or_null(keyspace.random_own_key(db));
        }
        if !keyspace.has_expired(entry.deadline) {
            return out.bulk(entry.key);
        }
        let (key, len) = (entry.key.to_vec(), keyspace.db(db).len());
        keyspace.find(db, Key::new(&key));
        hidden += usize::from(keyspace.db(db).len() == len);
    }
    out.null();
}

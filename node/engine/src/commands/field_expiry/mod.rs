//! Commands on the deadlines of hash fields. A deadline is journalled as an instant, and one that has passed as HDEL.

mod request;

use std::ops::Range;

use request::{Access, Expire, Lifetime};
use slotwise_proto::commands::FieldExpiryCommand;
use slotwise_store::UnixMillis;
use slotwise_store::collections::HashMut;

use super::hash::{counted_fields, expire_fields, read};
use super::key::expire::TimeForm;
use super::prelude::*;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const DONE: i64 = 1;
const DELETED: i64 = 2;

pub fn handle(command: FieldExpiryCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use FieldExpiryCommand::*;
    expire_fields(cx, args);
    match command {
        HExpire => expire(cx, args, out, TimeForm::SECONDS),
        HPExpire => expire(cx, args, out, TimeForm::MILLIS),
        HExpireAt => expire(cx, args, out, TimeForm::UNIX_SECONDS),
        HPExpireAt => expire(cx, args, out, TimeForm::UNIX_MILLIS),
        HTtl => time_to_live(cx, args, out, TimeForm::SECONDS),
        HPTtl => time_to_live(cx, args, out, TimeForm::MILLIS),
        HExpireTime => time_to_live(cx, args, out, TimeForm::UNIX_SECONDS),
        HPExpireTime => time_to_live(cx, args, out, TimeForm::UNIX_MILLIS),
        HPersist => persist(cx, args, out),
        HGetEx => get(cx, args, out),
        HSetEx => set(cx, args, out),
    }
}

fn words(args: Args<'_>, positions: Range<usize>) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
    positions.map(move |at| args.at(at))
}

/// `FIELDS`, the count and the fields.
fn whole_block<'a>(args: Args<'a>, fields: &Range<usize>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    words(args, fields.start - 2..fields.end)
}

fn time_to_live(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, form: TimeForm) -> Outcome {
    let now = cx.now();
    let (hash, fields) = (read(cx, args)?, counted_fields(args)?);
    out.array(fields.len());
    for field in fields {
        out.integer(match hash.get_timed(field) {
            None => NO_FIELD,
            Some((_, None)) => NO_DEADLINE,
            Some((_, Some(deadline))) => form.express_rounding_up(deadline, now),
        });
    }
    Ok(())
}

fn persist(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::HPersist);
    let (mut hash, fields) = (HashMut::open(&mut *entry)?, counted_fields(args)?);
    out.array(fields.len());
    for field in fields {
        out.integer(match hash.view().get_timed(field) {
            None => NO_FIELD,
            Some((_, None)) => NO_DEADLINE,
            Some(_) => {
                hash.set_deadline(field, None);
                DONE
            }
        });
    }
    Ok(())
}

fn expire(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, form: TimeForm) -> Outcome {
    let request = Expire::parse(cx, args, form);
    let is_due = request.as_ref().is_ok_and(|request| cx.engine.keyspace.is_already_due(request.deadline));
    let mut entry = cx.write(args.key(1), if is_due { Event::HDel } else { Event::HExpire });
    let (mut hash, Expire { deadline, condition, fields }) = (HashMut::open(&mut *entry)?, request?);
    hash.expect_deadlines();
    let mut deleted = Vec::new();
    out.array(fields.len());
    for field in words(args, fields.clone()) {
        out.integer(match hash.view().get_timed(field) {
            None => NO_FIELD,
            Some((_, old)) if condition.is_some_and(|(condition, _)| !condition.allows(old, deadline)) => REFUSED,
            Some(_) if is_due => {
                hash.remove(field, |_| deleted.push(field));
                DELETED
            }
            Some(_) => {
                hash.set_deadline(field, Some(deadline));
                DONE
            }
        });
    }
    let is_changed = entry.is_changed();
    drop(entry);
    match (is_changed, is_due) {
        (false, _) => {}
        (true, true) => journal_deletion(cx, args, deleted.into_iter()),
        (true, false) => journal_deadline(cx, args, deadline, condition.map(|(_, at)| args.at(at)), &fields),
    }
    Ok(())
}

fn get(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let request = Access::parse(cx, args, false);
    let is_due = is_due(cx, &request);
    let mut entry = cx.write(args.key(1), Event::HDel);
    let (mut hash, Access { lifetime, fields, .. }) = (HashMut::open(&mut *entry)?, request?);
    let deadline = lifetime.and_then(Lifetime::deadline);
    if lifetime.is_some() {
        hash.expect_deadlines();
    }
    out.array(fields.len());
    for field in words(args, fields.clone()) {
        let found = hash.view().get_timed(field);
        out.bulk_or_null(found.map(|(value, _)| value));
        match found.map(|(_, old)| old.or(deadline)) {
            Some(_) if is_due => _ = hash.remove(field, |_| ()),
            Some(Some(_)) if lifetime.is_some() => hash.set_deadline(field, deadline),
            _ => {}
        }
    }
    if !entry.is_changed() {
        return Ok(());
    }
    if !is_due {
        entry.event = if deadline.is_some() { Event::HExpire } else { Event::HPersist };
    }
    drop(entry);
    match deadline {
        Some(_) if is_due => journal_deletion(cx, args, words(args, fields)),
        Some(deadline) => journal_deadline(cx, args, deadline, None, &fields),
        None => cx.journal_all([b"HPERSIST", args.at(1)].into_iter().chain(whole_block(args, &fields))),
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let request = Access::parse(cx, args, true);
    let is_due = is_due(cx, &request);
    let Access { lifetime, must_exist, fields } = request?;
    let mut entry = cx.write(args.key(1), Event::HSet);
    let mut hash = HashMut::open(&mut *entry)?;
    let rows = fields.clone().step_by(2).map(|at| (args.at(at), args.at(at + 1)));
    let is_allowed =
        must_exist.is_none_or(|must| rows.clone().all(|(name, _)| hash.view().get(name).is_some() == must));
    out.integer(is_allowed);
    if !is_allowed {
        return Ok(());
    }
    hash.expect(rows.len());
    let deadline = lifetime.and_then(Lifetime::deadline);
    for (field, value) in rows.clone() {
        match lifetime {
            Some(Lifetime::Keyword) => _ = hash.update(field, value),
            _ => _ = hash.set_until(field, value, deadline),
        }
    }
    let Some(deadline) = deadline else { return Ok(()) };
    if is_due {
        rows.clone().for_each(|(field, _)| _ = hash.remove(field, |_| ()));
    }
    entry.next_event = Some(if is_due { Event::HDel } else { Event::HExpire });
    drop(entry);
    if is_due {
        journal_deletion(cx, args, rows.map(|(field, _)| field));
    } else {
        let mut digits = itoa::Buffer::new();
        let head = [b"HSETEX", args.at(1), b"PXAT", digits.format(deadline).as_bytes()];
        cx.journal_all(head.into_iter().chain(whole_block(args, &fields)));
    }
    Ok(())
}

fn is_due(cx: &Context<'_>, request: &Outcome<Access>) -> bool {
    let deadline = request.as_ref().ok().and_then(|request| request.lifetime?.deadline());
    deadline.is_some_and(|deadline| cx.engine.keyspace.is_already_due(deadline))
}

fn journal_deletion<'a>(cx: &mut Context<'_>, args: Args<'a>, fields: impl Iterator<Item = &'a [u8]>) {
    cx.journal_all([b"HDEL", args.at(1)].into_iter().chain(fields));
}

fn journal_deadline(
    cx: &mut Context<'_>,
    args: Args<'_>,
    deadline: UnixMillis,
    condition: Option<&[u8]>,
    fields: &Range<usize>,
) {
    let mut digits = itoa::Buffer::new();
    let head = [b"HPEXPIREAT", args.at(1), digits.format(deadline).as_bytes()];
    cx.journal_all(head.into_iter().chain(condition).chain(whole_block(args, fields)));
}

//! Commands on hashes.

use slotwise_proto::commands::{Flags, HashCommand};
use slotwise_proto::number::parse_i64;
use slotwise_store::collections::{HashMut, HashRef};

use super::collection::{Picks, at_least, item_name};
use super::prelude::*;
use super::scan::{ScanOptions, parse_cursor, reply_page};
use crate::long_double::LongDouble;

pub fn handle(command: HashCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use HashCommand::*;
    expire_fields(cx, args);
    match command {
        HGet => out.bulk_or_null(read(cx, args)?.get(args.at(2))),
        HExists => out.integer(read(cx, args)?.get(args.at(2)).is_some()),
        HStrLen => out.integer(read(cx, args)?.get(args.at(2)).map_or(0, <[u8]>::len)),
        HLen => out.integer(read(cx, args)?.len()),
        HMGet => {
            let hash = read(cx, args)?;
            out.array(args.len() - 2);
            hash.get_all(args.from(2), |value| out.bulk_or_null(value));
        }
        HGetAll => {
            let hash = read(cx, args)?;
            out.map(hash.len());
            hash.iter().for_each(|(field, value)| {
                out.bulk(field);
                out.bulk(value);
            });
        }
        HKeys | HVals => {
            let hash = read(cx, args)?;
            out.array(hash.len());
            hash.iter().for_each(|(field, value)| out.bulk(if command == HKeys { field } else { value }));
        }
        HSet => out.integer(set(cx, args)?),
        HMSet => set(cx, args).map(|_| out.ok())?,
        HSetNx => {
            let mut entry = cx.write(args.key(1), Event::HSet);
            let mut hash = HashMut::open(&mut *entry)?;
            out.integer(hash.view().get(args.at(2)).is_none() && hash.set(args.at(2), args.at(3)));
        }
        HDel => out.integer(HashMut::open(&mut *cx.write(args.key(1), Event::HDel))?.remove_all(args.from(2))),
        HGetDel => get_and_delete(cx, args, out)?,
        HIncrBy => incr_by(cx, args, out)?,
        HIncrByFloat => incr_by_float(cx, args, out)?,
        HRandField => random_fields(cx, args, out)?,
        HScan => scan(cx, args, out)?,
    }
    Ok(())
}

/// Comes before every command on a hash. A word that is no field does no harm among those named.
#[inline]
pub fn expire_fields(cx: &mut Context<'_>, args: Args<'_>) {
    let is_write = args.spec.flags.contains(Flags::WRITE);
    cx.engine.keyspace.expire_fields(cx.session.db, args.key(1), args.from(2), is_write);
}

#[inline]
pub fn read<'c>(cx: &'c mut Context<'_>, args: Args<'_>) -> Outcome<HashRef<'c>> {
    let cutoff = cx.engine.keyspace.field_cutoff();
    Ok(HashRef::open(cx.read(args.key(1)))?.as_of(cutoff))
}

/// Returns how many fields are new.
#[inline]
fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<usize> {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let mut entry = cx.write(args.key(1), Event::HSet);
    let rows = (1..args.len() / 2).map(|pair| (args.at(2 * pair), args.at(2 * pair + 1)));
    Ok(HashMut::open(&mut *entry)?.set_all(rows))
}

/// The fields of `command key FIELDS numfields field...`.
pub fn counted_fields(args: Args<'_>) -> Outcome<impl ExactSizeIterator<Item = &[u8]>> {
    if &*keyword(args.at(2)) != b"FIELDS" {
        return Err(CommandError::FieldsMissing);
    }
    if at_least(args.at(3), 1, || CommandError::FieldCountNotPositive)? != args.len() - 4 {
        return Err(CommandError::FieldCountMismatch);
    }
    Ok(args.from(4))
}

fn get_and_delete(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::HDel);
    let (mut hash, fields) = (HashMut::open(&mut *entry)?, counted_fields(args)?);
    out.array(fields.len());
    for field in fields {
        if !hash.remove(field, |value| out.bulk(value)) {
            out.null();
        }
    }
    Ok(())
}

fn incr_by(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (field, step) = (args.at(2), args.integer(3)?);
    let mut entry = cx.write(args.key(1), Event::HIncrBy);
    let mut hash = HashMut::open(&mut *entry)?;
    let old = hash.view().get(field).map_or(Some(0), parse_i64).ok_or(CommandError::HashValueNotInteger)?;
    let sum = old.checked_add(step).ok_or(CommandError::Overflow)?;
    hash.update(field, itoa::Buffer::new().format(sum).as_bytes());
    out.integer(sum);
    Ok(())
}

fn incr_by_float(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (field, step) = (args.at(2), LongDouble::parse(args.at(3)).ok_or(CommandError::NotFloat)?);
    if !step.is_finite() {
        return Err(CommandError::StepNotFinite);
    }
    let mut entry = cx.write(args.key(1), Event::HIncrByFloat);
    let mut hash = HashMut::open(&mut *entry)?;
    let old = hash.view().get(field).map_or(Some(LongDouble::ZERO), LongDouble::parse);
    let sum = Some(old.ok_or(CommandError::HashValueNotFloat)? + step).filter(|sum| sum.is_finite());
    let text = sum.ok_or(CommandError::IncrementNotFinite)?.to_string();
    let deadline = hash.update(field, text.as_bytes());
    drop(entry);
    match deadline {
        None => cx.journal(&[b"HSET", args.at(1), field, text.as_bytes()]),
        Some(_) => cx.journal(&[b"HSETEX", args.at(1), b"KEEPTTL", b"FIELDS", b"1", field, text.as_bytes()]),
    }
    out.bulk(text);
    Ok(())
}

fn random_fields(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (picks, hash) = (Picks::parse(args, b"WITHVALUES")?, read(cx, args)?);
    let Some(picks) = picks else {
        out.bulk_or_null((!hash.is_empty()).then(|| hash.random(&mut rand::rng()).0));
        return Ok(());
    };
    let write = |out: &mut Reply, (field, value): (&[u8], &[u8])| {
        item_name(out, field, picks.with_values);
        if picks.with_values {
            out.bulk(value);
        }
    };
    let sample = |out: &mut Reply, count| hash.sample(count, &mut rand::rng(), |row| write(out, row));
    picks.reply(out, hash.len(), sample, |out| write(out, hash.random(&mut rand::rng())))
}

fn scan(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (cursor, hash) = (parse_cursor(args.at(2))?, read(cx, args)?);
    let options = ScanOptions::parse(args, if hash.is_empty() { args.len() } else { 3 })?;
    reply_page(out, |out| {
        let mut written = 0;
        let next = hash.scan(cursor, options.count, |(field, value)| {
            if options.matches(field) {
                out.bulk(field);
                if options.with_values {
                    out.bulk(value);
                }
                written += 1 + usize::from(options.with_values);
            }
        });
        (next, written)
    });
    options.verdict()
}

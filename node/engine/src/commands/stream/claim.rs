//! XCLAIM, XAUTOCLAIM and XNACK: pending entries change hands.

use slotwise_proto::number::parse_i64;
use slotwise_store::stream::{Group, Log, Stream, StreamEntry, StreamId};

use super::edit::{Effects, edit};
use super::error::{no_key_or_group, unknown_option};
use super::{StreamError, id, write_entry};
use crate::args::integer_within;
use crate::commands::collection::at_least;
use crate::commands::prelude::*;

fn find<'s>(stream: Option<&'s mut Stream>, args: Args<'_>) -> Outcome<(&'s Log, &'s mut Group)> {
    let found = stream.and_then(|Stream { log, groups, .. }| Some((&*log, groups.get_mut(args.at(2))?)));
    found.ok_or_else(|| no_key_or_group(args.at(1), args.at(2), ""))
}

fn number(word: &[u8], what: &'static str, command: &'static str) -> Outcome<i64> {
    Ok(parse_i64(word).ok_or(StreamError::InvalidArgument(what, command))?)
}

fn write_claimed(entry: StreamEntry<'_>, is_just_id: bool, out: &mut Reply) {
    if is_just_id { out.bulk(&*entry.id.text()) } else { write_entry(entry, 0, out) }
}

/// Takes an entry that has been deleted off the pending list.
fn drop_deleted(group: &mut Group, name: &[u8], id: StreamId, effects: &mut Effects<'_>) {
    if group.acknowledge(id) {
        effects.journal("XACK", [name, &id.text()]);
    }
}

pub fn claim(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    edit(cx, args.key(1), |stream, effects| {
        let ((log, group), names, now) = (find(stream, args)?, [args.at(2), args.at(3)], effects.now);
        let least_idle = number(args.at(4), "min-idle-time", "XCLAIM")?;
        let ids: Vec<_> = args.from(5).map_while(|word| id::exact(word).ok()).collect();
        let (mut time, mut retries, mut last_id, mut is_forced, mut is_just_id) =
            (now, -1, StreamId::ZERO, false, false);
        let mut options = args.options(5 + ids.len());
        while let Some(option) = options.next_keyword() {
            match (&*option, options.remaining()) {
                (b"FORCE", _) => is_forced = true,
                (b"JUSTID", _) => is_just_id = true,
                (b"IDLE", 1..) => time = now.wrapping_sub(number(options.value()?, "IDLE option", "XCLAIM")?),
                (b"TIME", 1..) => time = number(options.value()?, "TIME option", "XCLAIM")?,
                (b"RETRYCOUNT", 1..) => retries = number(options.value()?, "RETRYCOUNT option", "XCLAIM")?,
                (b"LASTID", 1..) => last_id = id::exact(options.value()?)?,
                _ => return Err(unknown_option("XCLAIM", options.last())),
            }
        }
        let time = if (0..now).contains(&time) { time } else { now };
        if last_id > group.last_delivered {
            group.last_delivered = last_id;
            effects.journal_progress(names[0], group);
        }
        let consumer = effects.meet(group, names);
        let mut claim = |id: StreamId| {
            let Some(entry) = log.get(id) else {
                drop_deleted(group, names[0], id, effects);
                return None;
            };
            let counted = match group.pending().get(&id) {
                Some(old) if !old.is_idle_for(least_idle, now) => return None,
                Some(old) if is_just_id => old.deliveries,
                Some(old) => old.next_delivery(),
                None if is_forced => 1 + u64::from(!is_just_id),
                None => return None,
            };
            let deliveries = u64::try_from(retries).unwrap_or(counted);
            group.assign(id, Some(consumer), time, deliveries);
            group.consumer_mut(consumer).active = Some(now);
            effects.journal_claim(names, &[id], time, deliveries);
            Some(entry)
        };
        let claimed = ids.into_iter().filter_map(&mut claim);
        out.counted(Reply::array, |out| claimed.map(|entry| write_claimed(entry, is_just_id, out)).count());
        Ok(())
    })
}

pub fn claim_next(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    /// How many pending entries are examined for each that is wanted.
    const PATIENCE: usize = 10;
    const MOST: usize = i64::MAX as usize / 16;
    let (least_idle, ids) = (number(args.at(4), "min-idle-time", "XAUTOCLAIM")?, id::interval(args.at(5), b"+")?);
    let (mut most, mut is_just_id, mut options) = (100, false, args.options(6));
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"COUNT" => match at_least(options.value()?, 1, || StreamError::CountNotPositive.into())? {
                count @ ..=MOST => most = count,
                _ => return Err(StreamError::CountNotPositive.into()),
            },
            b"JUSTID" => is_just_id = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    edit(cx, args.key(1), |stream, effects| {
        let ((log, group), names, now) = (find(stream, args)?, [args.at(2), args.at(3)], effects.now);
        let (consumer, mut claimed, mut deleted) = (effects.meet(group, names), Vec::new(), Vec::new());
        let mut pending = group.pending_within(ids, None);
        for (id, old) in pending.by_ref().take(most * PATIENCE) {
            match log.get(id) {
                None => deleted.push(id),
                Some(entry) if old.is_idle_for(least_idle, now) => claimed.push((entry, old)),
                Some(_) => {}
            }
            if claimed.len() + deleted.len() == most {
                break;
            }
        }
        out.array(3);
        out.bulk(&*pending.map(|(id, _)| id).next().unwrap_or_default().text());
        out.array(claimed.len());
        for (entry, old) in claimed {
            let deliveries = if is_just_id { old.deliveries } else { old.next_delivery() };
            group.assign(entry.id, Some(consumer), now, deliveries);
            group.consumer_mut(consumer).active = Some(now);
            effects.journal_claim(names, &[entry.id], now, deliveries);
            write_claimed(entry, is_just_id, out);
        }
        out.array(deleted.len());
        for id in deleted {
            drop_deleted(group, names[0], id, effects);
            out.bulk(&*id.text());
        }
        Ok(())
    })
}

pub fn release(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    edit(cx, args.key(1), |stream, effects| {
        let (log, group) = find(stream, args)?;
        let recount: fn(u64) -> u64 = match &*keyword(args.at(3)) {
            b"SILENT" => |deliveries| deliveries.saturating_sub(1),
            b"FAIL" => |deliveries| deliveries,
            b"FATAL" => |_| i64::MAX as u64,
            _ => return Err(StreamError::UnknownMode.into()),
        };
        let (mut words, mut retries, mut is_forced, mut options) = (None, None, false, args.options(4));
        while let Some(option) = options.next_keyword() {
            match (&*option, options.remaining()) {
                (b"IDS", 1..) => {
                    let count = integer_within(options.value()?, 1, i32::MAX.into());
                    let count = count.or(Err(StreamError::ReleaseCountNotPositive))?;
                    let listed: Outcome<Vec<_>> = (0..count).map(|_| options.value()).collect();
                    words = Some(listed.or(Err(StreamError::ReleaseCountMismatch))?);
                }
                (b"RETRYCOUNT", 1..) => {
                    retries = Some(u64::try_from(options.integer()?).or(Err(StreamError::NegativeRetryCount))?);
                }
                (b"FORCE", _) => is_forced = true,
                _ => return Err(unknown_option("XNACK", options.last())),
            }
        }
        let mut count = 0;
        for id in id::all(words.ok_or(StreamError::ReleaseIdsMissing)?.into_iter())? {
            let old = group.pending().get(&id).map(|old| old.deliveries);
            if let Some(old) = old.or_else(|| (is_forced && log.get(id).is_some()).then_some(0)) {
                group.assign(id, None, 0, retries.unwrap_or(recount(old)));
                effects.may_be_extended = true;
                effects.touch();
                count += 1;
            }
        }
        out.integer(count);
        Ok(())
    })
}

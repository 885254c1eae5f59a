//! Streams: listpacks of entries, then the counts, the groups and the producers.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use slotwise_store::collections::Member;
use slotwise_store::stream::{Group, Idempotence, Log, Retention, Stream, StreamEntry, StreamId};
use slotwise_store::{Kind, Limits, OwnedValue, UnixMillis};

use super::containers::{Container, ListpackWriter};
use super::writer::{write_length, write_string};
use super::{Cause, Source, code};

const DELETED: i64 = 1;
/// The entry has the field names that head its listpack.
const SAME_NAMES: i64 = 2;
const UNKNOWN_COUNT: u64 = u64::MAX;
const NEVER: UnixMillis = -1;
const BAD_ENTRIES: Cause = Cause::Damaged("malformed stream entries");
const BAD_GROUP: Cause = Cause::Damaged("an inconsistent consumer group");

/// Writes `code::STREAM`, or `code::STREAM_WITH_RELEASES` for an extended stream.
pub fn write(out: &mut impl Write, stream: &Stream) -> io::Result<()> {
    write_with(out, stream, &stream.log)
}

/// The same, with `log` in place of the stream's own.
pub fn write_with(out: &mut impl Write, stream: &Stream, log: &Log) -> io::Result<()> {
    let (is_extended, mut listpack) = (stream.kind() == Kind::ExtendedStream, ListpackWriter::default());
    write_length(out, log.block_count())?;
    for entries in log.blocks() {
        let base = pack(entries, &mut listpack);
        write_string(out, &u128::from(base).to_be_bytes())?;
        write_string(out, listpack.finish())?;
    }
    write_length(out, log.len())?;
    [log.last_id, log.first_id(), log.max_deleted].into_iter().try_for_each(|id| write_id(out, id))?;
    write_numbers(out, [log.added, stream.groups.len() as u64])?;
    for (name, group) in &stream.groups {
        write_string(out, name)?;
        write_group(out, group)?;
        if is_extended {
            write_raw_ids(out, group.released().iter())?;
        }
    }
    match &stream.idempotence {
        Some(idempotence) => write_idempotence(out, idempotence),
        None if is_extended => write_idempotence(out, &Idempotence::new(Retention::DEFAULT)),
        None => Ok(()),
    }
}

/// For a fingerprint: what any server's log reproduces. That leaves out where blocks end, times, and consumers.
pub fn write_replayed_state(out: &mut impl Write, stream: &Stream, deadline: Option<UnixMillis>) -> io::Result<()> {
    write_numbers(out, [deadline.unwrap_or(NEVER) as u64, stream.log.added])?;
    write_id(out, stream.log.last_id)?;
    for entry in stream.log.blocks().flatten() {
        write_id(out, entry.id)?;
        entry.fields().try_for_each(|(name, value)| write_string(out, name).and_then(|()| write_string(out, value)))?;
    }
    stream.groups.iter().try_for_each(|(name, group)| {
        write_string(out, name)?;
        write_id(out, group.last_delivered)?;
        write_raw_ids(out, group.pending().keys())
    })
}

/// Returns the ID from which the others count.
fn pack<'a>(entries: impl Iterator<Item = StreamEntry<'a>> + Clone, listpack: &mut ListpackWriter) -> StreamId {
    let first = entries.clone().next().expect("no block is empty");
    let names = |entry: StreamEntry<'a>| entry.fields().map(|(name, _)| name);
    listpack.begin();
    [entries.clone().count(), 0, names(first).len()].into_iter().for_each(|count| listpack.integer(count as i64));
    names(first).for_each(|name| listpack.text(name));
    listpack.integer(0);
    for entry in entries {
        let (has_same_names, count) = (entry.has_names_of(first), entry.fields().len() as i64);
        listpack.integer(if has_same_names { SAME_NAMES } else { 0 });
        listpack.integer(entry.id.millis.wrapping_sub(first.id.millis) as i64);
        listpack.integer(entry.id.sequence.wrapping_sub(first.id.sequence) as i64);
        if !has_same_names {
            listpack.integer(count);
        }
        for (name, value) in entry.fields() {
            if !has_same_names {
                listpack.text(name);
            }
            listpack.text(value);
        }
        listpack.integer(if has_same_names { count + 3 } else { 2 * count + 4 });
    }
    first.id
}

fn write_group(out: &mut impl Write, group: &Group) -> io::Result<()> {
    write_id(out, group.last_delivered)?;
    write_numbers(out, [group.entries_read.unwrap_or(UNKNOWN_COUNT), group.pending().len() as u64])?;
    for (&id, pending) in group.pending() {
        out.write_all(&u128::from(id).to_be_bytes())?;
        out.write_all(&pending.delivered.to_le_bytes())?;
        write_numbers(out, [pending.deliveries])?;
    }
    write_length(out, group.consumers().len())?;
    group.consumers().try_for_each(|consumer| {
        write_string(out, consumer.name())?;
        out.write_all(&consumer.seen.to_le_bytes())?;
        out.write_all(&consumer.active.unwrap_or(NEVER).to_le_bytes())?;
        write_raw_ids(out, consumer.pending().iter())
    })
}

fn write_idempotence(out: &mut impl Write, idempotence: &Idempotence) -> io::Result<()> {
    let (retention, producers) = (idempotence.retention(), idempotence.producers(0));
    write_numbers(out, [retention.seconds, retention.messages as u64, producers.len() as u64])?;
    for (name, messages) in producers {
        write_string(out, name)?;
        write_length(out, messages.len())?;
        messages
            .into_iter()
            .try_for_each(|(message, id)| write_string(out, message).and_then(|()| write_id(out, id)))?;
    }
    write_numbers(out, [idempotence.added, idempotence.duplicates])
}

fn write_numbers<const N: usize>(out: &mut impl Write, numbers: [u64; N]) -> io::Result<()> {
    numbers.into_iter().try_for_each(|number| write_length(out, number as usize))
}

fn write_id(out: &mut impl Write, id: StreamId) -> io::Result<()> {
    write_numbers(out, [id.millis, id.sequence])
}

fn write_raw_ids<'a>(out: &mut impl Write, mut ids: impl ExactSizeIterator<Item = &'a StreamId>) -> io::Result<()> {
    write_length(out, ids.len())?;
    ids.try_for_each(|&id| out.write_all(&u128::from(id).to_be_bytes()))
}

/// Entries share their field names in a listpack, but long names are repeated in memory. So a few bytes can stand for
/// very many, and the entries are refused once they take more than `room`.
pub fn read(source: &mut Source<impl BufRead>, code: u8, limits: &Limits, room: usize) -> Result<OwnedValue, Cause> {
    let (mut stream, mut bytes) = (Stream::default(), Vec::new());
    let log = &mut stream.log;
    for _ in 0..source.length()? {
        source.string(&mut bytes)?;
        let base = u128::from_be_bytes(bytes[..].try_into().map_err(|_| BAD_ENTRIES)?).into();
        source.string(&mut bytes)?;
        unpack(base, &Container::Listpack.entries(&bytes)?, log, limits, room).ok_or(BAD_ENTRIES)?;
    }
    if source.length()? != log.len() {
        return Err(BAD_ENTRIES);
    }
    log.last_id = log.last_id.max(read_id(source)?);
    if code >= code::STREAM_WITH_COUNTS {
        let _first_id = read_id(source)?;
        // No more than XSETID can set, by which a large stream is rebuilt.
        log.max_deleted = read_id(source)?.min(log.last_id);
        log.added = read_number(source)?.clamp(log.added, i64::MAX as u64);
    }
    for _ in 0..source.length()? {
        source.string(&mut bytes)?;
        if stream.groups.insert(bytes[..].into(), read_group(source, code, log)?).is_some() {
            return Err(BAD_GROUP);
        }
    }
    if code >= code::STREAM_WITH_PRODUCERS {
        stream.idempotence = read_idempotence(source)?;
    }
    Ok(stream.into_value())
}

fn unpack(base: StreamId, mut items: &[Member<'_>], log: &mut Log, limits: &Limits, room: usize) -> Option<()> {
    let integer = |items: &mut &[Member<'_>]| items.split_off_first()?.integer();
    let count = |items: &mut &[Member<'_>]| usize::try_from(integer(items)?).ok();
    let (_live, _deleted, name_count) = (count(&mut items)?, count(&mut items)?, count(&mut items)?);
    let names = items.split_off(..name_count)?;
    integer(&mut items).filter(|&end| end == 0)?;
    let (mut text, mut ends) = (Vec::new(), Vec::new());
    while !items.is_empty() {
        let flags = integer(&mut items)?;
        let id = StreamId {
            millis: base.millis.wrapping_add_signed(integer(&mut items)?),
            sequence: base.sequence.wrapping_add_signed(integer(&mut items)?),
        };
        text.clear();
        ends.clear();
        ends.push(0);
        let mut keep = |item: &Member<'_>| {
            item.with_text(|bytes| text.extend_from_slice(bytes));
            ends.push(text.len());
        };
        if flags & SAME_NAMES == 0 {
            let len = count(&mut items)?.checked_mul(2)?;
            items.split_off(..len)?.iter().for_each(keep);
        } else {
            names
                .iter()
                .zip(items.split_off(..name_count)?)
                .for_each(|pair| <[_; 2]>::from(pair).into_iter().for_each(&mut keep));
        }
        let _items_back = integer(&mut items)?;
        if flags & DELETED == 0 {
            let part = |at: usize| &text[ends[at]..ends[at + 1]];
            let is_sound = id > log.last_id && ends.len() > 1 && text.len() <= Log::MAX_ENTRY_BYTES;
            (is_sound && log.footprint() <= room).then_some(())?;
            log.push(id, (0..ends.len() / 2).map(|pair| (part(2 * pair), part(2 * pair + 1))), limits);
        }
    }
    Some(())
}

fn read_group(source: &mut Source<impl BufRead>, code: u8, log: &Log) -> Result<Group, Cause> {
    let last_delivered = read_id(source)?;
    let entries_read = match code {
        code::STREAM_FIRST => log.added_through(last_delivered),
        _ => Some(read_number(source)?).filter(|&count| count != UNKNOWN_COUNT),
    };
    let (mut group, mut unassigned, mut name) = (Group::new(last_delivered, entries_read), BTreeMap::new(), Vec::new());
    for _ in 0..source.length()? {
        if unassigned.insert(read_raw_id(source)?, (read_time(source)?, read_number(source)?)).is_some() {
            return Err(BAD_GROUP);
        }
    }
    let mut assign_listed = |source: &mut Source<_>, group: &mut Group, owner| {
        (0..source.length()?).try_for_each(|_| {
            let (id, (delivered, deliveries)) = unassigned.remove_entry(&read_raw_id(source)?).ok_or(BAD_GROUP)?;
            group.assign(id, owner, delivered, deliveries);
            Ok::<_, Cause>(())
        })
    };
    for _ in 0..source.length()? {
        source.string(&mut name)?;
        if group.find_consumer(&name).is_some() {
            return Err(BAD_GROUP);
        }
        let seen = read_time(source)?;
        let active = if code >= code::STREAM { read_time(source)? } else { seen };
        let consumer = group.add_consumer(&name, seen);
        group.consumer_mut(consumer).active = Some(active).filter(|&time| time != NEVER);
        assign_listed(source, &mut group, Some(consumer))?;
    }
    if code >= code::STREAM_WITH_RELEASES {
        assign_listed(source, &mut group, None)?;
    }
    if unassigned.is_empty() { Ok(group) } else { Err(BAD_GROUP) }
}

/// `None` if the stream has never used any of it.
fn read_idempotence(source: &mut Source<impl BufRead>) -> Result<Option<Box<Idempotence>>, Cause> {
    let retention = Retention { seconds: read_number(source)?, messages: source.length()? };
    if !(1..=Retention::MAX.seconds).contains(&retention.seconds)
        || !(1..=Retention::MAX.messages).contains(&retention.messages)
    {
        return Err(Cause::Damaged("a stream's idempotence setting that is out of range"));
    }
    let (mut idempotence, mut producer, mut message) = (Idempotence::new(retention), Vec::new(), Vec::new());
    for _ in 0..source.length()? {
        source.string(&mut producer)?;
        for _ in 0..source.length()? {
            source.string(&mut message)?;
            idempotence.record(&producer, &message, read_id(source)?, 0);
        }
    }
    (idempotence.added, idempotence.duplicates) = (read_number(source)?, read_number(source)?);
    Ok((idempotence.added > 0 || retention != Retention::DEFAULT).then(|| Box::new(idempotence)))
}

fn read_number(source: &mut Source<impl BufRead>) -> Result<u64, Cause> {
    source.length().map(|number| number as u64)
}

fn read_time(source: &mut Source<impl BufRead>) -> Result<UnixMillis, Cause> {
    source.array().map(UnixMillis::from_le_bytes)
}

fn read_id(source: &mut Source<impl BufRead>) -> Result<StreamId, Cause> {
    Ok(StreamId { millis: read_number(source)?, sequence: read_number(source)? })
}

fn read_raw_id(source: &mut Source<impl BufRead>) -> Result<StreamId, Cause> {
    Ok(u128::from_be_bytes(source.array()?).into())
}

//! XREAD and XREADGROUP.

use std::ops::Range;

use slotwise_proto::number::parse_i64;
use slotwise_proto::resp::OwnedArgs;
use slotwise_store::UnixMillis;
use slotwise_store::stream::{ConsumerId, Group, Log, Stream, StreamId};

use super::edit::{Effects, edit};
use super::error::no_key_or_group;
use super::{StreamError, id, open, unless_zero, write_entry};
use crate::blocking::Block;
use crate::commands::prelude::*;

/// What `>` asks for: the entries that no consumer of the group has had.
const UNDELIVERED: StreamId = StreamId::MAX;

#[derive(Default)]
struct Request<'a> {
    most: usize,
    deadline: Option<UnixMillis>,
    /// Of the group and the consumer.
    names: Option<[&'a [u8]; 2]>,
    is_unacknowledged: bool,
    /// With CLAIM: how long a pending entry must have been idle to be taken over.
    least_idle: Option<i64>,
    /// The positions of the keys. As many IDs follow them.
    keys: Range<usize>,
}

impl<'a> Request<'a> {
    fn parse(cx: &Context<'_>, args: Args<'a>, is_for_group: bool) -> Outcome<Self> {
        let (mut request, mut options) = (Self { most: usize::MAX, ..Self::default() }, args.options(1));
        let number = |word, what| parse_i64(word).ok_or(StreamError::NotInteger(what));
        let for_group = |option| if is_for_group { Ok(()) } else { Err(StreamError::OnlyForGroups(option)) };
        loop {
            match (&*keyword(options.value()?), options.remaining()) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", 1..) => request.most = unless_zero(options.integer()?),
                (b"BLOCK", 1..) => {
                    request.deadline = Some(cx.deadline_in_millis(number(options.value()?, "timeout")?)?)
                }
                (b"GROUP", 2..) => {
                    for_group("GROUP")?;
                    request.names = Some([options.value()?, options.value()?]);
                }
                (b"NOACK", _) => request.is_unacknowledged = for_group("NOACK").map(|()| true)?,
                (b"CLAIM", 1..) => {
                    for_group("CLAIM")?;
                    let millis = Some(number(options.value()?, "min-idle-time")?).filter(|&millis| millis >= 0);
                    request.least_idle = Some(millis.ok_or(StreamError::NegativeIdleTime)?);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        if !options.remaining().is_multiple_of(2) {
            let others = if is_for_group { " or '>'" } else { ", '+', or '$'" };
            return Err(StreamError::Unbalanced(args.spec.name, others).into());
        }
        if is_for_group && request.names.is_none() {
            return Err(StreamError::GroupMissing.into());
        }
        request.keys = args.len() - options.remaining()..args.len() - options.remaining() / 2;
        Ok(request)
    }

    /// The ID after which to read from the stream at a key's position.
    fn start(&self, cx: &mut Context<'_>, args: Args<'_>, position: usize) -> Outcome<StreamId> {
        let stream = open(cx, args.key(position))?;
        if let Some([group, _]) = self.names
            && !stream.is_some_and(|stream| stream.groups.contains_key(group))
        {
            return Err(no_key_or_group(args.at(position), group, " in XREADGROUP with GROUP option"));
        }
        match (args.at(position + self.keys.len()), self.names) {
            (&[sign @ (b'$' | b'+')], Some(_)) => Err(StreamError::MeaninglessId(sign.into()).into()),
            (b">", Some(_)) => Ok(UNDELIVERED),
            (b">", None) => Err(StreamError::NewWithoutGroup.into()),
            (b"$", None) => Ok(stream.map(|stream| stream.log.last_id).unwrap_or_default()),
            (b"+", None) => Ok(stream.and_then(|stream| stream.log.last()?.id.previous()).unwrap_or_default()),
            (word, _) => id::exact(word),
        }
    }
}

pub fn read(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, is_for_group: bool) -> Outcome {
    let mut request = Request::parse(cx, args, is_for_group)?;
    let starts: Vec<_> = request.keys.clone().map(|at| request.start(cx, args, at)).collect::<Outcome<_>>()?;
    let (reply_start, mut served, mut alarms) = (out.bytes.len(), 0, Vec::new());
    for (key, &after) in request.keys.clone().map(|at| args.key(at)).zip(&starts) {
        let before = out.bytes.len();
        if !out.is_resp3() {
            out.array(2);
        }
        out.bulk(key.bytes);
        let entries_start = out.bytes.len();
        let count = match request.names {
            None => {
                let stream = cx.engine.keyspace.peek(cx.session.db, key).and_then(|it| Stream::open(Some(it)).ok()?);
                let entries =
                    stream.zip(after.next()).into_iter().flat_map(|(it, first)| it.log.range(first..=StreamId::MAX));
                entries.take(request.most).map(|entry| write_entry(entry, 0, out)).count()
            }
            Some(names) => edit(cx, key, |stream, effects| {
                let Some(Stream { log, groups, .. }) = stream else { return Ok(0) };
                let Some(group) = groups.get_mut(names[0]) else { return Ok(0) };
                let consumer = effects.meet(group, names);
                let mut reader = Reader { request: &request, log, group, consumer, names };
                if after != UNDELIVERED {
                    return Ok(reader.history(after, effects, out));
                }
                let (claimed, next_idle) = reader.claim(effects, out);
                alarms.extend(next_idle.map(|time| (key, time)));
                Ok(claimed + reader.deliver(request.most - claimed, effects, out))
            })?,
        };
        let is_history = is_for_group && after != UNDELIVERED;
        // As in Redis, a request for history turns CLAIM off for the streams after it.
        request.least_idle.take_if(|_| is_history);
        if count > 0 || is_history {
            out.insert(entries_start, |out| out.array(count));
            served += 1;
        } else {
            out.bytes.truncate(before);
        }
    }
    if served > 0 {
        out.insert(reply_start, |out| if out.is_resp3() { out.map(served) } else { out.array(served) });
    } else if request.deadline.is_some_and(|deadline| block(cx, args, &request, &starts, deadline)) {
        alarms.into_iter().for_each(|(key, time)| cx.retry_by(key, time));
    } else {
        out.null_array();
    }
    Ok(())
}

fn block(cx: &mut Context<'_>, args: Args<'_>, request: &Request<'_>, starts: &[StreamId], until: UnixMillis) -> bool {
    let mut block = Block::on(request.keys.clone(), "stream", until);
    block.wakes_without_key = request.names.is_some();
    if !cx.is_retry && args.from(request.keys.end).any(|word| word == b"$") {
        let mut words: Vec<_> = args.from(0).map(<[u8]>::to_vec).collect();
        let ids = words[request.keys.end..].iter_mut().zip(starts);
        ids.filter(|(word, _)| *word == b"$").for_each(|(word, start)| *word = start.text().to_vec());
        block.request = Some(OwnedArgs::new(words));
    }
    cx.block(args, block)
}

/// One consumer's reading of one stream. Each method writes entries, and returns how many.
struct Reader<'r> {
    request: &'r Request<'r>,
    log: &'r Log,
    group: &'r mut Group,
    consumer: ConsumerId,
    names: [&'r [u8]; 2],
}

impl Reader<'_> {
    /// The consumer's own pending entries.
    fn history(&mut self, after: StreamId, effects: &mut Effects<'_>, out: &mut Reply) -> usize {
        let ids = after.next().unwrap_or(after)..=StreamId::MAX;
        let pending: Vec<_> = self.group.pending_within(ids, Some(self.consumer)).take(self.request.most).collect();
        for &(id, old) in &pending {
            let Some(entry) = self.log.get(id) else {
                out.array(2);
                out.bulk(&*id.text());
                out.null_array();
                continue;
            };
            write_entry(entry, 0, out);
            self.redeliver(id, old.next_delivery(), effects);
        }
        pending.len()
    }

    /// Entries that have been pending for long enough. Also returns when the next one will have been.
    fn claim(&mut self, effects: &mut Effects<'_>, out: &mut Reply) -> (usize, Option<UnixMillis>) {
        let Some(least_idle) = self.request.least_idle else { return (0, None) };
        let (now, mut next_idle, mut claimed) = (effects.now, None, Vec::new());
        for (id, old) in self.group.by_idleness() {
            if !old.is_idle_for(least_idle, now) {
                next_idle = Some(old.delivered.saturating_add(least_idle));
            } else if let Some(entry) = self.log.get(id) {
                claimed.push((entry, old));
            }
            if next_idle.is_some() || claimed.len() == self.request.most {
                break;
            }
        }
        for &(entry, old) in &claimed {
            write_entry(entry, 2, out);
            out.integer(now.saturating_sub(old.delivered).max(0));
            out.integer(old.deliveries);
            self.redeliver(entry.id, old.next_delivery(), effects);
            self.group.consumer_mut(self.consumer).active = Some(now);
        }
        (claimed.len(), next_idle)
    }

    fn redeliver(&mut self, id: StreamId, deliveries: u64, effects: &mut Effects<'_>) {
        self.group.assign(id, Some(self.consumer), effects.now, deliveries);
        effects.journal_claim(self.names, &[id], effects.now, deliveries);
    }

    /// Entries that the group has not read.
    fn deliver(&mut self, most: usize, effects: &mut Effects<'_>, out: &mut Reply) -> usize {
        let Some(start) = self.group.last_delivered.next() else { return 0 };
        let (first_id, extra) = (self.log.first_id(), if self.request.least_idle.is_some() { 2 } else { 0 });
        let (mut count, mut journalled) = (0, Vec::new());
        for entry in self.log.range(start..=StreamId::MAX).take(most) {
            write_entry(entry, extra, out);
            (0..extra).for_each(|_| out.integer(0));
            self.group.advance(entry.id, self.log, first_id);
            if !self.request.is_unacknowledged {
                self.group.assign(entry.id, Some(self.consumer), effects.now, 1);
                self.group.consumer_mut(self.consumer).active = Some(effects.now);
                journalled.extend(effects.has_journal().then_some(entry.id));
            }
            count += 1;
        }
        if count > 0 {
            effects.journal_claim(self.names, &journalled, effects.now, 1);
            effects.journal_progress(self.names[0], self.group);
        }
        count
    }
}

//! XADD, XTRIM and XSETID.

use slotwise_store::UnixMillis;
use slotwise_store::stream::{Idempotence, Log, References, Stream, StreamId, Threshold, Trim};

use super::edit::{Effects, edit};
use super::producers::{content_digest, default_retention};
use super::{StreamError, delete, id, unless_zero};
use crate::args::Options;
use crate::commands::prelude::*;

/// The ID that XADD is asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Wanted {
    #[default]
    Next,
    NextWithin(u64),
    Exactly(StreamId),
}

impl Wanted {
    fn parse(word: &[u8]) -> Outcome<Self> {
        Ok(match id::split(word)? {
            (millis, Some(b"*")) => Self::NextWithin(millis),
            (millis, sequence) => Self::Exactly(StreamId { millis, sequence: sequence.map_or(Ok(0), id::number)? }),
        })
    }

    #[inline]
    fn after(self, last: StreamId, now: UnixMillis) -> Outcome<StreamId> {
        let (next, first_of) =
            (last.next().ok_or(StreamError::IdsExhausted)?, |millis| StreamId { millis, sequence: 0 });
        let id = match self {
            Self::Next => next.max(first_of(now as u64)),
            Self::NextWithin(millis) if millis == next.millis => next,
            Self::NextWithin(millis) => first_of(millis),
            Self::Exactly(id) => id,
        };
        if id > last { Ok(id) } else { Err(StreamError::IdTooSmall.into()) }
    }
}

/// The options of XADD, of which XTRIM has some.
#[derive(Default)]
struct Request<'a> {
    trim: Option<Trim>,
    must_exist: bool,
    /// The producer, and its name for the message unless the content is that.
    sender: Option<(&'a [u8], Option<&'a [u8]>)>,
    wanted: Wanted,
    first_field: usize,
}

impl<'a> Request<'a> {
    #[inline]
    fn parse(cx: &Context<'_>, args: Args<'a>, adds: bool) -> Outcome<Self> {
        let (mut request, mut options, is_replayed) = (Self::default(), args.options(2), cx.session.relays_a_journal());
        let (mut threshold, mut limit, mut references) = (None, None, None);
        while let Some(option) = options.next_keyword() {
            match (&*option, options.remaining()) {
                (b"*", _) if adds => break,
                (b"MAXLEN" | b"MINID", 1..) if threshold.is_some() => return Err(StreamError::TwoThresholds.into()),
                (name @ (b"MAXLEN" | b"MINID"), 1..) => threshold = Some(parse_threshold(name, &mut options)?),
                (b"LIMIT", 1..) => limit = Some(not_negative(options.integer()?, "LIMIT")?),
                (b"NOMKSTREAM", _) if adds => request.must_exist = true,
                (b"IDMP", 2..) | (b"IDMPAUTO", 1..) if adds && request.sender.is_some() => {
                    return Err(StreamError::ProducerTwice.into());
                }
                (b"IDMP", 2..) if adds => {
                    let producer = operand(&mut options, "IDMP", "producer")?;
                    request.sender = Some((producer, Some(operand(&mut options, "IDMP", "idempotent")?)));
                }
                (b"IDMPAUTO", 1..) if adds => {
                    request.sender = Some((operand(&mut options, "IDMPAUTO", "producer")?, None))
                }
                (word, _) if references.is_none() && delete::policy(word).is_some() => {
                    references = delete::policy(word)
                }
                _ if adds => {
                    request.wanted = Wanted::parse(options.last())?;
                    if request.sender.is_some() && !is_replayed {
                        return Err(StreamError::ProducerWithId.into());
                    }
                    break;
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        request.first_field = args.len() - options.remaining();
        let is_approximate = threshold.is_some_and(|(_, is_approximate)| is_approximate);
        let most = match (limit, threshold) {
            (Some(1..), None) => return Err(StreamError::LimitWithoutThreshold.into()),
            (_, None) if !adds => return Err(StreamError::NoThreshold.into()),
            // Redis journals an approximate trim as an exact one, and leaves its LIMIT in.
            _ if is_replayed => usize::MAX,
            (Some(limit), _) if is_approximate => unless_zero(limit),
            (Some(_), _) => return Err(StreamError::LimitWhenExact.into()),
            (None, _) if is_approximate => default_limit(cx.engine.keyspace.limits.stream_entries),
            (None, _) => usize::MAX,
        };
        let references = references.unwrap_or_default();
        request.trim = threshold.map(|(threshold, _)| Trim { threshold, references, is_approximate, most });
        Ok(request)
    }
}

/// A hundred blocks.
fn default_limit(block_entries: usize) -> usize {
    if block_entries == 0 { 10_000 } else { block_entries.saturating_mul(100).min(1_000_000) }
}

fn not_negative(number: i64, name: &'static str) -> Outcome<i64> {
    if number < 0 { Err(StreamError::Negative(name).into()) } else { Ok(number) }
}

fn operand<'a>(options: &mut Options<'a>, option: &'static str, role: &'static str) -> Outcome<&'a [u8]> {
    Ok(Some(options.value()?).filter(|word| !word.is_empty()).ok_or(StreamError::EmptyOperand(option, role))?)
}

/// With whether it is approximate.
fn parse_threshold(name: &[u8], options: &mut Options<'_>) -> Outcome<(Threshold, bool)> {
    let first = options.value()?;
    let has_operator = matches!(first, b"~" | b"=") && options.remaining() > 0;
    let word = if has_operator { options.value()? } else { first };
    let threshold = match name {
        b"MINID" => Threshold::MinId(id::exact(word)?),
        _ => Threshold::MaxLen(not_negative(crate::args::integer(word)?, "MAXLEN")? as usize),
    };
    Ok((threshold, first == b"~"))
}

pub fn add(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let request = Request::parse(cx, args, true)?;
    let (first, word_count) = (request.first_field, args.len() - request.first_field);
    if word_count == 0 || !word_count.is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    if request.wanted == Wanted::Exactly(StreamId::ZERO) {
        return Err(StreamError::ZeroId.into());
    }
    if args.wire().len() > Log::MAX_ENTRY_BYTES {
        return Err(StreamError::EntryTooLarge.into());
    }
    let fields = (0..word_count / 2).map(|pair| (args.at(first + 2 * pair), args.at(first + 2 * pair + 1)));
    let digest = matches!(request.sender, Some((_, None))).then(|| content_digest(fields.clone())).unwrap_or_default();
    let sender = request.sender.map(|(producer, message)| (producer, message.unwrap_or(&digest)));
    let (retention, is_replayed) = (default_retention(cx), cx.session.relays_a_journal());

    let append = |stream: &mut Stream, effects: &mut Effects<'_>| -> Outcome<Option<StreamId>> {
        if let Some((producer, message)) = sender.filter(|_| request.wanted == Wanted::Next) {
            let earlier = stream.idempotence.as_ref().and_then(|known| known.find(producer, message, effects.now));
            // Redis journals a duplicate as it was sent, and anything else with its ID.
            if earlier.is_some() || is_replayed {
                stream.idempotence.iter_mut().for_each(|known| known.duplicates = known.duplicates.wrapping_add(1));
                return Ok(earlier);
            }
        }
        let id = request.wanted.after(stream.log.last_id, effects.now)?;
        stream.log.push(id, fields.clone(), &effects.limits);
        effects.announce(Event::XAdd);
        if effects.has_journal() {
            effects.journal("XADD", [&*id.text()].into_iter().chain(args.from(first).map(|word| word as &[u8])));
        }
        if let Some((producer, message)) = sender {
            let known = stream.idempotence.get_or_insert_with(|| Box::new(Idempotence::new(retention)));
            known.record(producer, message, id, effects.now);
            effects.may_be_extended = true;
            effects.journal("XIDMPRECORD", [producer, message, &id.text()]);
        }
        request.trim.iter().for_each(|trim| _ = apply(trim, stream, effects));
        Ok(Some(id))
    };
    let id = edit(cx, args.key(1), |stream, effects| match stream {
        Some(stream) => append(stream, effects),
        None if request.must_exist => Ok(None),
        None => effects.create(append),
    })?;
    out.bulk_or_null(id.map(StreamId::text).as_deref());
    Ok(())
}

pub fn trim(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let trim = Request::parse(cx, args, false)?.trim;
    edit(cx, args.key(1), |stream, effects| {
        out.integer(stream.zip(trim).map_or(0, |(stream, trim)| apply(&trim, stream, effects)));
        Ok(())
    })
}

/// Returns how many entries went.
#[inline]
fn apply(trim: &Trim, stream: &mut Stream, effects: &mut Effects<'_>) -> usize {
    let Some((count, last)) = stream.trim(trim) else { return 0 };
    effects.announce(Event::XTrim);
    if effects.has_journal() {
        let least = last.next().map(StreamId::text);
        let threshold: [&[u8]; 2] = least.as_deref().map_or([b"MAXLEN", b"0"], |least| [b"MINID", least]);
        let policy: Option<&[u8]> = match trim.references {
            References::Keep => None,
            References::Delete => Some(b"DELREF"),
            References::Wait => Some(b"ACKED"),
        };
        effects.journal("XTRIM", threshold.into_iter().chain(policy));
    }
    count
}

pub fn set_id(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (last_id, mut options) = (id::exact(args.at(2))?, args.options(3));
    let (mut added, mut max_deleted) = (None, StreamId::ZERO);
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"ENTRIESADDED" => {
                added = Some(u64::try_from(options.integer()?).or(Err(StreamError::NegativeEntriesAdded))?)
            }
            b"MAXDELETEDID" => max_deleted = id::exact(options.value()?)?,
            _ => return Err(CommandError::Syntax),
        }
        if last_id < max_deleted {
            return Err(StreamError::LastIdBelow("the provided max_deleted_entry_id").into());
        }
    }
    edit(cx, args.key(1), |stream, effects| {
        let log = &mut stream.ok_or(CommandError::NoSuchKey)?.log;
        if last_id < log.max_deleted {
            return Err(StreamError::LastIdBelow("current max_deleted_entry_id").into());
        }
        if log.last().is_some_and(|entry| last_id < entry.id) {
            return Err(StreamError::LastIdBelow("the target stream top item").into());
        }
        if added.is_some_and(|added| added < log.len() as u64) {
            return Err(StreamError::TooFewEntriesAdded.into());
        }
        (log.last_id, log.added) = (last_id, added.unwrap_or(log.added));
        if max_deleted != StreamId::ZERO {
            log.max_deleted = max_deleted;
        }
        effects.announce(Event::XSetId);
        out.ok();
        Ok(())
    })
}

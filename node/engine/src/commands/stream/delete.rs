//! Acknowledging and deleting entries by their IDs.

use slotwise_store::stream::{References, StreamId};

use super::edit::edit;
use super::{StreamError, id};
use crate::commands::collection::at_least;
use crate::commands::prelude::*;

const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const STILL_AWAITED: i64 = 2;

/// `word` is in upper case.
pub fn policy(word: &[u8]) -> Option<References> {
    match word {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Wait),
        _ => None,
    }
}

pub fn acknowledge(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let count = edit(cx, args.key(1), |stream, effects| {
        let Some(group) = stream.and_then(|stream| stream.groups.get_mut(args.at(2))) else { return Ok(0) };
        Ok(id::all(args.from(3))?.into_iter().filter(|&id| group.acknowledge(id)).map(|_| effects.touch()).count())
    })?;
    out.integer(count);
    Ok(())
}

pub fn delete(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let count = edit(cx, args.key(1), |stream, effects| {
        let Some(stream) = stream else { return Ok(0) };
        let deleted = id::all(args.from(2))?.into_iter().filter(|&id| stream.log.remove(id));
        Ok(deleted.map(|_| effects.announce(Event::XDel)).count())
    })?;
    out.integer(count);
    Ok(())
}

/// XDELEX, or XACKDEL if it `acknowledges`.
pub fn delete_with_policy(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, acknowledges: bool) -> Outcome {
    edit(cx, args.key(1), |stream, effects| {
        let (references, words) = parse(args, 2 + usize::from(acknowledges))?;
        out.array(words.len());
        let Some(stream) = stream.filter(|stream| !acknowledges || stream.groups.contains_key(args.at(2))) else {
            words.for_each(|_| out.integer(NOT_FOUND));
            return Ok(());
        };
        let mut delete = |id: StreamId| {
            if acknowledges {
                if !stream.groups.get_mut(args.at(2)).is_some_and(|group| group.acknowledge(id)) {
                    return NOT_FOUND;
                }
                effects.touch();
            }
            match references {
                References::Wait if stream.is_awaited(id) => return STILL_AWAITED,
                References::Delete if stream.forget(id) => effects.touch(),
                _ => {}
            }
            let was_there = stream.log.remove(id);
            if was_there {
                effects.announce(Event::XDel);
            }
            if was_there || acknowledges { DELETED } else { NOT_FOUND }
        };
        id::all(words)?.into_iter().for_each(|id| out.integer(delete(id)));
        Ok(())
    })
}

/// `[policy] IDS numids id...`, in either order.
fn parse(args: Args<'_>, mut at: usize) -> Outcome<(References, impl ExactSizeIterator<Item = &[u8]>)> {
    let (mut references, mut ids) = (None, None);
    while let Some(word) = args.get(at).map(keyword) {
        at += 1;
        if &*word == b"IDS" && at < args.len() {
            let end = (at + 1).saturating_add(at_least(args.at(at), 1, || StreamError::IdCountNotPositive.into())?);
            if end > args.len() {
                return Err(StreamError::IdCountMismatch.into());
            }
            at = ids.insert(at + 1..end).end;
        } else {
            references = Some(policy(&word).filter(|_| references.is_none()).ok_or(CommandError::Syntax)?);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(StreamError::IdsMissing)?.map(move |at| args.at(at))))
}

//! CLUSTER MIGRATION, and the source's words to the target.

use slotwise_gossip::{CANCELED, MoveId, Refusal};
use slotwise_proto::slot::SlotSet;

use super::change::slot_list;
use crate::client::{Origin, ReplyMode};
use crate::commands::durability::wait_for_disk;
use crate::commands::prelude::*;
use crate::keyspace::Sweep;
use crate::request::Request;

pub fn migration(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match &*keyword(args.at(2)) {
        b"IMPORT" if args.len().is_multiple_of(2) => return Err(args.wrong_arity()),
        b"IMPORT" => {
            let slots = slot_list(args.from(3), true, |_| Ok(()))?;
            cx.defer(out, Request::Cluster(slotwise_gossip::Request::Import(MoveId::random(&mut rand::rng()), slots)));
        }
        b"STATUS" => status(cx, choice(args)?, out),
        b"CANCEL" => out.integer(cx.engine.moves.cancel(choice(args)?)),
        _ => return Err(CommandError::UnknownArgument),
    }
    Ok(())
}

/// `ALL`, or `ID id`.
fn choice(args: Args<'_>) -> Outcome<impl Fn(MoveId) -> bool> {
    let named = match (&*keyword(args.at(3)), args.len()) {
        (b"ALL", 4) => None,
        (b"ID", 5) => Some(args.at(4)),
        (b"ALL" | b"ID", _) => return Err(args.wrong_arity()),
        _ => return Err(CommandError::UnknownArgument),
    };
    Ok(move |id: MoveId| named.is_none_or(|named| id.to_string().as_bytes() == named))
}

fn status(cx: &Context<'_>, is_chosen: impl Fn(MoveId) -> bool, out: &mut Reply) {
    let (moves, keyspace) = (&cx.engine.moves, &cx.engine.keyspace);
    let chosen: Vec<_> = moves.history.iter().filter(|seen| is_chosen(seen.facts.id)).collect();
    out.array(chosen.len());
    for seen in chosen {
        let facts = &seen.facts;
        let outgoing = moves.outgoing.as_ref().filter(|it| it.id == facts.id);
        let incoming = moves.incoming.as_ref().filter(|it| it.id == facts.id);
        let mut progress = outgoing.map_or(seen.progress, |it| it.progress(cx.now()));
        if let Some(incoming) = incoming {
            progress = incoming.progress;
            progress.keys_moved = keyspace.count_keys(&incoming.slots) as u64;
        }
        let (state, error) = match (&facts.outcome, outgoing, incoming) {
            (Some(Ok(())), ..) => ("completed", ""),
            (Some(Err(cause)), ..) => (if cause == CANCELED { "canceled" } else { "failed" }, &cause[..]),
            (None, Some(outgoing), _) if outgoing.paused_at.is_some() => ("handoff", ""),
            (None, Some(_), _) => ("send-stream", ""),
            (None, _, Some(incoming)) if incoming.awaited_since.is_some() => ("takeover", ""),
            (None, _, Some(incoming)) if incoming.link.is_some() => ("streaming-buffer", ""),
            (None, ..) => ("connecting", ""),
        };
        let slots: Vec<_> = facts.slots.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect();
        let texts = [
            ("id", facts.id.to_string()),
            ("slots", slots.join(" ")),
            ("source", facts.source.to_string()),
            ("dest", facts.target.to_string()),
            ("operation", if facts.is_import { "import" } else { "migrate" }.into()),
            ("state", state.into()),
            ("last_error", error.into()),
        ];
        let numbers = [
            ("retries", 0),
            ("create_time", seen.began),
            ("start_time", seen.began),
            ("end_time", seen.ended.unwrap_or(-1)),
            ("write_pause_ms", progress.pause),
            ("keys_total", progress.keys_total as i64),
            ("keys_moved", progress.keys_moved as i64),
            ("bytes_moved", progress.bytes_moved as i64),
        ];
        out.map(texts.len() + numbers.len());
        for (name, text) in texts {
            out.bulk(name);
            out.bulk(text);
        }
        for (name, number) in numbers {
            out.bulk(name);
            out.integer(number);
        }
    }
}

/// `BEGIN id key count` makes the connection the source's. Of what follows, only these are answered, and each as a
/// write would be: `ACK`; `FLUSH`, which waits for the disk too; and `END`.
pub fn sync_slots(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    (cx.has_pushed, cx.saw_data) = (true, true);
    let (now, word, client) = (cx.now(), keyword(args.at(2)), cx.session.id);
    let failure = cx.engine.moves.incoming.as_ref().and_then(|it| cx.engine.moves.failure(it.id)).map(String::from);
    let failure = failure
        .or_else(|| Some(format!("the target's log is failing: {}", cx.engine.persistence.log_failure.as_ref()?)));
    let incoming = cx.engine.moves.incoming.as_mut().ok_or(CommandError::NoSuchMove)?;
    match (&*word, incoming.link == Some(client), failure) {
        (b"BEGIN", false, None) if args.len() == 6 && !cx.is_nested => {
            let keys_total = args.integer(5)?.max(0) as u64;
            let is_meant = incoming.id.to_string().as_bytes() == args.at(3);
            let fits = |key: &mut u64| is_meant && key.to_string().as_bytes() == args.at(4);
            incoming.key.take_if(fits).ok_or(CommandError::NoSuchMove)?;
            (incoming.link, incoming.progress.keys_total) = (Some(client), keys_total);
            (cx.session.origin, cx.session.reply_mode) = (Origin::Source, ReplyMode::Off);
        }
        (.., Some(cause)) => return Err(CommandError::MoveFailed(cause.into())),
        (b"ACK", true, _) => {}
        (b"FLUSH", true, _) if cx.engine.persistence.log_on_disk.is_some() => {
            wait_for_disk(cx, out);
            return Ok(());
        }
        (b"FLUSH", true, _) => {}
        (b"END", true, _) => {
            incoming.awaited_since = Some(now);
            incoming.progress.keys_moved = cx.engine.keyspace.count_keys(&incoming.slots) as u64;
        }
        _ => return Err(CommandError::NoSuchMove),
    }
    out.ok();
    Ok(())
}

/// `TRIMSLOTS RANGES count first last ...`
pub fn trim_slots(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let topology = cx.engine.cluster.as_ref().ok_or(CommandError::ClusterDisabled)?.topology();
    if &*keyword(args.at(1)) != b"RANGES" || args.integer(2)?.checked_mul(2) != Some(args.len() as i64 - 3) {
        return Err(CommandError::Syntax);
    }
    let moving = topology.moves.iter().filter(|it| it.holds_copy).map(|it| (it.id, SlotSet::of(&it.slots)));
    let moving: Vec<_> = moving.collect();
    let slots = slot_list(args.from(3), true, |slot| match moving.iter().find(|(_, slots)| slots.contains(slot)) {
        _ if topology.is_local(slot) => Err(CommandError::SlotServedHere(slot)),
        Some(&(id, _)) => Err(Refusal::SlotMoving(slot, id).into()),
        None => Ok(()),
    })?;
    let (slots, mut sweep) = (slots.into_iter().collect(), Sweep::default());
    while cx.engine.keyspace.sweep(&slots, &mut sweep) {}
    cx.is_journalled = true;
    out.ok();
    Ok(())
}

//! Commands that wait.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use slotwise_proto::commands::{Id, StreamCommand};
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::SlotSet;

use super::prelude::*;
use super::shards::{self, Reach};
use super::{Next, is_word};
use crate::client::Request;
use crate::upstream::Lane;

/// The id by which XREAD asks for new entries only.
const NOW: &[u8] = b"$";

/// Whether this use of a blocking command can block. Reads of streams do only if they are asked to.
pub fn blocks(spec: &Spec, args: Args<'_>) -> bool {
    matches!(spec.id, Id::List(_) | Id::SortedSet(_)) || args.from(1).any(|word| is_word(word, "BLOCK"))
}

pub async fn start(session: &Session, spec: &Spec, mut order: Order, request: Request<'_>) -> Next {
    let (lane, mut exchange, args) = (Rc::clone(&session.lane), Exchange::exclusive(true), request.args);
    // A second read from "now", after a move or a failover, would skip the entries that came in between.
    let is_from_now = spec.id == Id::Stream(StreamCommand::XRead) && args.from(1).any(|word| word == NOW);
    if is_from_now && let Some(pinned) = with_last_ids(&lane, order.target, spec, args).await {
        Request::send_copy(&pinned, session, order, &mut exchange);
    } else {
        order.is_read &= !is_from_now;
        request.send(session, order, &mut exchange);
    }
    Next::Await(Box::pin(async move {
        let reply = exchange.only_reply(&lane).await;
        exchange.give_back(&lane);
        // Idle workers are always in the middle of such a command. They recover from a closed connection, which is
        // what the death of a Redis looks like, and some of them exit on an error reply.
        (reply != Error::Uncertain.frame()).then_some(reply)
    }))
}

/// An XREAD with the id of each stream's last entry in place of [`NOW`]. `None` if the user cannot be told those.
async fn with_last_ids(lane: &Lane, target: Target, spec: &Spec, args: Args<'_>) -> Option<Vec<u8>> {
    let (count, mut exchange) = (spec.keys(args).count(), Exchange::default());
    let keys: Vec<_> = spec.keys(args).filter(|at| args.get(at + count) == Some(NOW)).collect();
    for &at in &keys {
        exchange.send(lane, Order::read(target), &encode(&[b"XREVRANGE", args.at(at), b"+", b"-", b"COUNT", b"1"]));
    }
    exchange.finish(lane).await;
    let (replies, mut words) = (exchange.replies(), args.from(0).collect::<Vec<_>>());
    for (at, entries) in keys.into_iter().zip(replies.all()) {
        let last = frame::members(Some(entries).filter(|it| it.starts_with(b"*"))?).next();
        words[at + count] = last.map_or(b"0", |entry| frame::text(frame::member(entry, 0)));
    }
    Some(encode(&words))
}

/// WAIT. The client's writes went over shared connections, so it waits for all that each shard has written by now.
pub async fn wait_for_replicas(session: &Session, args: Args<'_>) -> Outcome<Next> {
    let (lane, wanted) = (session.neutral_lane(), parse_i64(args.at(1)).ok_or(StockError::NotInteger)?);
    // A wait for no replicas cannot block, so this only checks the timeout and the user's rights.
    lane.ask(Target::Any, &encode(&[args.at(0), b"0", args.at(2)])).await?;
    let millis = parse_i64(args.at(2)).unwrap_or_default();
    let deadline = Instant::now().checked_add(Duration::from_millis(millis as u64)).filter(|_| millis > 0);
    let slots = session.database_slots();
    Ok(Next::Await(Box::pin(async move {
        let mut out = Reply::default();
        match count_replicas(&lane, &slots, wanted, deadline).await {
            Ok(count) => out.integer(count),
            Err(error) => error.write_to(&mut out),
        }
        Some(out.bytes)
    })))
}

/// The fewest replicas that have caught up, in any shard of the slots.
async fn count_replicas(lane: &Lane, slots: &SlotSet, wanted: i64, deadline: Option<Instant>) -> Outcome<usize> {
    let (request, mut goals, mut pause) = (encode(&["INFO", "replication"]), HashMap::new(), Duration::from_millis(1));
    let number = |text: &str, label| text.split_once(label)?.1.split([',', '\r']).next()?.parse::<u64>().ok();
    loop {
        let mut least = usize::MAX;
        for (claim, report) in shards::gather(lane, slots, &request, true, Reach::OncePerNode).await?.0 {
            let report = String::from_utf8_lossy(frame::text(checked(&report)?));
            let goal = *goals.entry(claim.node).or_insert(number(&report, "master_repl_offset:"));
            let online = report.lines().filter(|line| line.contains("state=online"));
            least = least.min(online.filter(|line| number(line, "offset=") >= goal).count());
        }
        if least as i64 >= wanted || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(least);
        }
        tokio::time::sleep(pause).await;
        pause = (2 * pause).min(Duration::from_millis(20));
    }
}

//! SCAN and RANDOMKEY over all shards.
//!
//! A Slotwise node walks its slots in order, and its cursor is a slot above 32 bits of place within that slot. The
//! router walks all slots in order, so it misses no key that moves. A place means nothing to another node, so the
//! router's cursor also bears a mark of the node that gave it, and a slot whose primary has changed starts over.

use std::time::{Duration, Instant};

use slotwise_proto::resp::Value;
use slotwise_proto::slot::{SLOT_COUNT, Slot, key_slot};

use super::broadcast::database_targets;
use super::prelude::*;
use crate::topology::{Map, Node, Shard};
use crate::upstream::{Profile, is_refusal};

const PLACE_BITS: u32 = 32;
const MARK_SHIFT: u32 = PLACE_BITS + SLOT_COUNT.ilog2();
/// Other servers' cursors get the number of their shard in this many low bits.
const SHARD_BITS: u32 = 10;

pub async fn scan(session: &Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let Some(cursor) = str::from_utf8(args.at(1)).ok().and_then(|text| text.parse::<u64>().ok()) else {
        // Some other spellings are cursors to a node, and the rest get its error.
        let target = session.whole_slot().map_or(Target::Any, Target::Slot);
        let page = session.lane.ask(target, args.wire()).await?;
        return if session.whole_slot().is_some() { write(out, &page) } else { Err(Error::InvalidCursor) };
    };
    let targets = database_targets(session).await?;
    if !session.worker().map().is_slotwise && session.whole_slot().is_none() {
        return by_shard(session, &targets, cursor, args, out).await;
    }
    let deadline = Instant::now() + session.worker().common.config.timeout;
    while !by_slot(session, cursor, args, out).await? {
        if Instant::now() >= deadline {
            return Err(Error::Unavailable);
        }
        session.worker().common.topology.nudge();
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

fn write(out: &mut Reply, reply: &[u8]) -> Outcome {
    out.bytes.extend_from_slice(reply);
    Ok(())
}

fn request_at(cursor: u64, args: Args<'_>) -> Vec<u8> {
    let cursor = cursor.to_string();
    encode(&[args.at(0), cursor.as_bytes()].into_iter().chain(args.from(2)).collect::<Vec<_>>())
}

fn cursor_of(page: &[u8]) -> u64 {
    String::from_utf8_lossy(frame::text(frame::member(page, 0))).parse().unwrap_or_default()
}

fn write_page<'a>(out: &mut Reply, cursor: u64, keys: impl Iterator<Item = &'a [u8]>) {
    out.array(2);
    out.bulk_integer(cursor);
    out.counted(Reply::array, |out| keys.map(|key| out.bytes.extend_from_slice(key)).count());
}

/// It leaves the top bit of a cursor clear, for clients that read it as signed.
fn mark_of(shard: &Shard) -> u64 {
    xxhash_rust::xxh3::xxh3_64(shard.primary_id.as_bytes()) >> (MARK_SHIFT + 1)
}

/// A slot's primary, its mark, and the last slot that it has without a gap from there.
fn run_from(map: &Map, slot: Slot) -> Option<(Node, u64, Slot)> {
    let shard = map.owner(slot)?;
    Some((shard.primary, mark_of(shard), *shard.slots.iter().find(|run| run.contains(&slot))?.end()))
}

/// The map as one node sees it now. A client that may not read it borrows the router's login.
async fn own_view(session: &Session, node: Node) -> Option<Map> {
    let login = session.worker().common.config.login.iter().map(|word| word.clone().into()).collect();
    for profile in [session.lane.profile.for_pushes(), Profile { login, ..Profile::default() }] {
        let lane = session.worker().lane(&profile);
        if let Ok(reply) = lane.ask(Target::Node(node), &encode(&["CLUSTER", "SLOTS"])).await {
            return Map::parse(&Value::read(&mut &reply[..]).ok()?, node);
        }
    }
    None
}

/// Writes one page, unless the map has turned out to be stale.
async fn by_slot(session: &Session, cursor: u64, args: Args<'_>, out: &mut Reply) -> Outcome<bool> {
    let (whole, table) = (session.whole_slot(), (cursor >> PLACE_BITS) % SLOT_COUNT as u64);
    let slot = whole.unwrap_or(table as Slot);
    let Some((node, mark, last)) = run_from(&session.worker().map(), slot) else { return Ok(false) };
    let place = if cursor >> MARK_SHIFT == mark { cursor % (1 << PLACE_BITS) } else { 0 };
    let page = match session.lane.ask(Target::Node(node), &request_at(table << PLACE_BITS | place, args)).await {
        Err(Error::Relayed(error)) if is_refusal(&error) || error == Error::Unavailable.frame() => return Ok(false),
        page => page?,
    };
    // A node scans whatever it holds, so the page counts only for the slots that the node still has after it.
    let confirmed = own_view(session, node).await.and_then(|map| run_from(&map, slot));
    let Some((.., last_confirmed)) = confirmed.filter(|&(_, other, _)| other == mark) else { return Ok(false) };
    let (page, last) = (&page, last.min(last_confirmed));

    let next = match cursor_of(page) {
        next @ 1.. if whole.is_some() || next >> PLACE_BITS <= last.into() => mark << MARK_SHIFT | next,
        _ if whole.is_some() => 0,
        _ => ((u64::from(last) + 1) % SLOT_COUNT as u64) << PLACE_BITS,
    };
    let is_in_run = |key: &&[u8]| whole.is_some() || key_slot(frame::text(key)) <= last;
    write_page(out, next, frame::members(frame::member(page, 1)).filter(is_in_run));
    Ok(true)
}

async fn by_shard(session: &Session, targets: &[Target], cursor: u64, args: Args<'_>, out: &mut Reply) -> Outcome {
    let shard = cursor % (1 << SHARD_BITS);
    let target = targets.get(shard as usize).ok_or(Error::InvalidCursor)?;
    let page = session.lane.ask(*target, &request_at(cursor >> SHARD_BITS, args)).await?;
    let next = match cursor_of(&page) {
        0 => (shard + 1) % targets.len() as u64,
        next => next << SHARD_BITS | shard,
    };
    write_page(out, next, frame::members(frame::member(&page, 1)));
    Ok(())
}

/// Each shard draws a key, and has a chance in proportion to its size.
pub async fn random_key(session: &Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (targets, mut exchange) = (database_targets(session).await?, Exchange::default());
    for &target in &targets {
        exchange.send(&session.lane, Order::read(target), args.wire());
        exchange.send(&session.lane, Order::read(target), &encode(&["DBSIZE"]));
    }
    exchange.finish(&session.lane).await;
    let (replies, mut total, mut chosen) = (exchange.replies(), 0, 0);
    for at in (0..exchange.count()).step_by(2) {
        if !frame::is_null(checked(replies.get(at))?) {
            let size = frame::integer(replies.get(at + 1)).max(1);
            total += size;
            chosen = if rand::random_range(0..total) < size { at } else { chosen };
        }
    }
    write(out, replies.get(chosen))
}

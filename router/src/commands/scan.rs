//! SCAN over all shards.
//!
//! A Slotwise node walks its slots in order, and its cursor is a slot above 32 bits of place within that slot. The
//! router walks all slots in order, so it misses no key that moves. A place means nothing to another process, so the
//! router's cursor also bears a mark of the one that gave it, and a slot whose primary has changed or restarted starts
//! over.

use slotwise_proto::slot::{SLOT_COUNT, Slot, SlotSet, key_slot};
use xxhash_rust::xxh3::xxh3_64;

use super::prelude::*;
use super::shards;
use crate::topology::Node;
use crate::upstream::{Lane, Patience, is_unanswered};

const PLACE_BITS: u32 = 32;
const MARK_SHIFT: u32 = PLACE_BITS + SLOT_COUNT.ilog2();
/// Other servers' cursors get the number of their shard in this many low bits.
const SHARD_BITS: u32 = 10;

pub async fn scan(session: &Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let Some(cursor) = str::from_utf8(args.at(1)).ok().and_then(|text| text.parse::<u64>().ok()) else {
        // Some other spellings are cursors to a node, and the rest get its error.
        let target = session.whole_slot().map_or(Target::Any, Target::Slot);
        let page = session.lane.ask(target, args.wire()).await?;
        session.whole_slot().ok_or(StockError::InvalidCursor)?;
        out.bytes.extend(page);
        return Ok(());
    };
    let mut patience = Patience::new(session.worker());
    while session.worker().map().shards.is_empty() {
        patience.wait(session.worker()).await?;
    }
    let knows_cursors = session.worker().map().is_slotwise || session.whole_slot().is_some();
    while !match knows_cursors {
        true => by_slot(session, cursor, args, out).await?,
        false => by_shard(session, cursor, args, out, &mut patience).await?,
    } {
        patience.wait(session.worker()).await?;
    }
    Ok(())
}

/// A node's page, unless the node is not the one to ask.
async fn page_from(session: &Session, node: Node, cursor: u64, args: Args<'_>) -> Outcome<Option<Vec<u8>>> {
    let page = shards::send_to(&session.lane, &[node], &request_at(cursor, args), true).await?.pop();
    page.filter(|page| !is_unanswered(page)).map(checked).transpose()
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

/// Tells a node from others and from its own earlier runs. It leaves the top bit of a cursor clear, for clients that
/// read it as signed.
async fn mark_of(lane: &Lane, node: Node) -> Outcome<u64> {
    let info = shards::inquire(lane, &[node], &["INFO", "server"]).await?.remove(0);
    let run_id = info.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"run_id:")).unwrap_or_default();
    Ok(xxh3_64(&[node.host.as_bytes(), &node.port.to_le_bytes(), run_id].concat()) >> (MARK_SHIFT + 1))
}

/// The last slot that a node says it leads without a gap from `slot`.
async fn end_of_run(lane: &Lane, node: Node, slot: Slot) -> Outcome<Option<Slot>> {
    let view = shards::views(lane, &[node]).await?.remove(0);
    let shard = view.owner(slot).filter(|shard| shard.primary == node);
    Ok(shard.and_then(|shard| shard.slots.iter().find(|run| run.contains(&slot))).map(|run| *run.end()))
}

/// Writes one page, unless the map has turned out to be stale.
async fn by_slot(session: &Session, cursor: u64, args: Args<'_>, out: &mut Reply) -> Outcome<bool> {
    let (whole, table) = (session.whole_slot(), (cursor >> PLACE_BITS) % SLOT_COUNT as u64);
    let (lane, slot) = (&session.lane, whole.unwrap_or(table as Slot));
    let Some(node) = session.worker().map().owner(slot).map(|shard| shard.primary) else { return Ok(false) };
    // A node scans whatever it holds, so the page counts only for the slots that it has both before and after.
    let (mark, Some(before)) = tokio::try_join!(mark_of(lane, node), end_of_run(lane, node, slot))? else {
        return Ok(false);
    };
    let place = if cursor >> MARK_SHIFT == mark { cursor % (1 << PLACE_BITS) } else { 0 };
    let Some(page) = page_from(session, node, table << PLACE_BITS | place, args).await? else { return Ok(false) };
    let Some(after) = end_of_run(lane, node, slot).await? else { return Ok(false) };
    let (page, last) = (&page, before.min(after));

    let next = match cursor_of(page) {
        next @ 1.. if whole.is_some() || next >> PLACE_BITS <= last.into() => mark << MARK_SHIFT | next,
        _ if whole.is_some() => 0,
        _ => ((u64::from(last) + 1) % SLOT_COUNT as u64) << PLACE_BITS,
    };
    let is_in_run = |key: &&[u8]| whole.is_some() || key_slot(frame::text(key)) <= last;
    write_page(out, next, frame::members(frame::member(page, 1)).filter(is_in_run));
    Ok(true)
}

async fn by_shard(
    session: &Session,
    cursor: u64,
    args: Args<'_>,
    out: &mut Reply,
    patience: &mut Patience,
) -> Outcome<bool> {
    let (shard, primaries) =
        (cursor % (1 << SHARD_BITS), shards::primaries(&session.lane, &SlotSet::all(), patience).await?);
    let node = primaries.get(shard as usize).ok_or(StockError::InvalidCursor)?.node;
    let Some(page) = page_from(session, node, cursor >> SHARD_BITS, args).await? else { return Ok(false) };
    let next = match cursor_of(&page) {
        0 => (shard + 1) % primaries.len() as u64,
        next => next << SHARD_BITS | shard,
    };
    write_page(out, next, frame::members(frame::member(&page, 1)));
    Ok(true)
}

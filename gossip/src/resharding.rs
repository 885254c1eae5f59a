//! An operator's requests to move slots: their checks, and the changes that they make to the record.

use crate::admin::Refusal;
use crate::context::Context;
use crate::moves::{contains, ranges_of};
use crate::wire::{Import, MoveId, NodeId, OpenSlot, Record};

/// What `CLUSTER SETSLOT` says of a slot, apart from its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    Stable,
    MigratingTo(NodeId),
    ImportingFrom(NodeId),
}

/// The request for these slots, or `None` if this shard must first finish with another move.
pub fn import(
    cx: &Context,
    record: &Record,
    id: MoveId,
    slots: &[u16],
    is_by_key: bool,
) -> Result<Option<Import>, Refusal> {
    let (owners, ranges) = (cx.directory.owners(), ranges_of(slots));
    let owner = |&slot: &u16| owners.get(slot).ok_or(Refusal::NoOwner(slot));
    let owners: Vec<_> = slots.iter().map(owner).collect::<Result<_, _>>()?;
    let source = owners.first().and_then(|&shard| cx.directory.record(shard)).ok_or(Refusal::InvalidSlot)?;
    if owners.iter().any(|&owner| owner != source.shard) {
        return Err(Refusal::SeveralSources);
    } else if source.shard == record.shard {
        return Err(Refusal::OwnedAlready);
    } else if !is_by_key && (record.has_open_slot(&ranges) || source.has_open_slot(&ranges)) {
        return Err(Refusal::NotStable);
    } else if let Some(slot) = record.clearing_slot(&ranges).filter(|_| is_by_key) {
        return Err(Refusal::SlotClearing(slot));
    } else if cx.directory.is_offline(source.primary) {
        return Err(Refusal::SourceDown);
    }
    if let Some(running) = record.open_import() {
        let is_ending = cx.directory.record(running.source).and_then(|source| running.verdict(source)).is_some();
        return if is_ending || running.is_by_key { Ok(None) } else { Err(Refusal::Importing(running.id)) };
    }
    if let Some((_, rival)) = cx.directory.requests_to(source).next() {
        return if rival.is_by_key { Ok(None) } else { Err(Refusal::Exporting(rival.id)) };
    }
    Ok(Some(Import {
        id,
        source: source.shard,
        serial: source.next_export_serial(),
        slots: ranges,
        is_by_key,
        source_reign: source.reign,
        target_reign: record.reign,
        failure: None,
        has_ended: false,
    }))
}

pub fn set_state(cx: &Context, record: &mut Record, slot: u16, state: SlotState) -> Result<(), Refusal> {
    record.open_slots.retain(|open| open.slot != u32::from(slot));
    let (SlotState::MigratingTo(node) | SlotState::ImportingFrom(node)) = state else { return Ok(()) };
    let peer = cx.directory.member(node).ok_or(Refusal::UnknownNode(node))?.shard;
    let is_moving = |import: &Import| !import.is_by_key && contains(&import.slots, slot);
    let leaving = cx.directory.requests_to(cx.my_record()).map(|(_, import)| import);
    if let Some(import) = leaving.chain(record.open_import()).find(|import| is_moving(import)) {
        return Err(Refusal::SlotMoving(slot, import.id));
    }
    if let Some(slot) = record.clearing_slot(&ranges_of(&[slot])) {
        return Err(Refusal::SlotClearing(slot));
    }
    let is_importing = matches!(state, SlotState::ImportingFrom(_));
    record.open_slots.push(OpenSlot { slot: slot.into(), peer, is_importing });
    record.open_slots.sort_unstable_by_key(|open| open.slot);
    Ok(())
}

//! CLUSTER SETSLOT, by which tools move a slot key by key.

use slotwise_gossip::{MoveId, NodeId, Refusal, Request, SlotState, Topology};
use slotwise_proto::number::parse_i64;

use super::{named_node, slot};
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;

pub fn parse(topology: &Topology, keyspace: &Keyspace, args: Args<'_>) -> Outcome<Request> {
    if !topology.is_primary(topology.myself()) {
        return Err(CommandError::SetSlotOnReplica);
    }
    let slot = parse_i64(args.at(2)).and_then(slot).ok_or(Refusal::InvalidSlot)?;
    let (is_mine, me) = (topology.is_local(slot), topology.myself().id);
    let primary = |node| topology.is_primary(node).then_some(node.id).ok_or(CommandError::TargetNotPrimary);
    let peer = || -> Outcome<NodeId> {
        let unknown = |_| CommandError::quoting("ERR I don't know about node ", args.at(4), "");
        primary(named_node(topology, args.at(4)).map_err(unknown)?)
    };
    let state = match (&*keyword(args.at(3)), args.len()) {
        (b"STABLE", 4) => SlotState::Stable,
        (b"MIGRATING", 5) if !is_mine => return Err(CommandError::NotSlotOwner(slot)),
        (b"MIGRATING", 5) => match (peer()?, keyspace.database_in(slot)) {
            (_, Some(db)) => return Err(CommandError::SlotHoldsDatabase(slot, db)),
            (target, None) => SlotState::MigratingTo(target),
        },
        (b"IMPORTING", 5) if is_mine => return Err(CommandError::AlreadySlotOwner(slot)),
        (b"IMPORTING", 5) => SlotState::ImportingFrom(peer()?),
        (b"NODE", 5) => {
            return match primary(named_node(topology, args.at(4))?)? {
                owner if owner != me && is_mine && keyspace.db(0).slot_len(slot) > 0 => {
                    Err(CommandError::SlotStillHasKeys(slot))
                }
                owner if owner != me || is_mine => Ok(Request::ConfirmOwner(slot, owner)),
                _ if topology.owner(slot).is_none() => Ok(Request::AddSlots(vec![slot])),
                _ => Ok(Request::TakeSlots(MoveId::random(&mut rand::rng()), vec![slot])),
            };
        }
        _ => return Err(CommandError::InvalidSetSlot),
    };
    Ok(Request::SetSlotState(slot, state))
}

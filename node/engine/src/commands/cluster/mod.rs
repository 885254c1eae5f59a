//! The CLUSTER subcommands, and the connection's choice to read from a replica.

mod change;
mod describe;
pub mod migration;
pub mod sentinel;
mod set_slot;

use slotwise_gossip::{Node, NodeId, Topology};
use slotwise_proto::commands::ClusterCommand;
use slotwise_proto::slot::{SLOT_COUNT, Slot, database_slot, key_slot};
use slotwise_store::Db;

use self::describe::View;
use super::prelude::*;
use crate::request::Request;

pub fn handle(command: ClusterCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ClusterCommand::*;
    let view = View::new(cx)?;
    let topology = view.topology;
    match command {
        Help => super::help::help(args, out)?,
        Info => out.verbatim(view.info()),
        Nodes => out.verbatim(topology.nodes.iter().map(|node| view.node_line(node) + "\n").collect::<String>()),
        Replicas | Slaves => view.replicas(named_node(topology, args.at(2))?, out)?,
        Slots => view.slots(out),
        SlotStats => super::watch::slot_stats::report(cx.engine, topology, args, out)?,
        Shards => view.shards(out),
        Links => view.links(out),
        MyId => out.bulk(topology.myself().id.to_string()),
        MyShardId => out.bulk(topology.my_shard().id.to_string()),
        CountFailureReports => out.integer(named_node(topology, args.at(2))?.failure_reports),
        KeySlot => out.integer(key_slot(args.at(2))),
        CountKeysInSlot => {
            let slot = slot(args.integer(2)?).ok_or(CommandError::InvalidSlot)?;
            out.integer(db_with_slot(cx, slot).map_or(0, |db| db.slot_len(slot)));
        }
        GetKeysInSlot => {
            let (slot, most) = (slot(args.integer(2)?), usize::try_from(args.integer(3)?).ok());
            let (slot, most) = slot.zip(most).ok_or(CommandError::InvalidSlotOrCount)?;
            let entries = db_with_slot(cx, slot).into_iter().flat_map(|db| db.slot_entries(slot)).take(most);
            out.counted(Reply::array, |out| entries.map(|entry| out.bulk(entry.key)).count());
        }
        ReadOnly | ReadWrite => {
            cx.session.reads_from_replica = command == ReadOnly;
            out.ok();
        }
        Asking => {
            cx.session.is_asking = true;
            out.ok();
        }
        Migration => migration::migration(cx, args, out)?,
        SyncSlots => migration::sync_slots(cx, args, out)?,
        SetSlot => {
            let request = set_slot::parse(topology, &cx.engine.keyspace, args)?;
            cx.defer(out, Request::Cluster(request));
        }
        _ => {
            let request = change::parse(command, topology, cx, args)?;
            let is_elsewhere = |&slot: &Slot| topology.owner(slot).is_some() && !topology.is_local(slot);
            cx.session.disowned_slots = match request {
                // In Redis this only makes the node forget their owner for a moment, so that it can claim them.
                slotwise_gossip::Request::DelSlots(slots) if slots.iter().all(is_elsewhere) => {
                    out.ok();
                    slots
                }
                request => {
                    cx.defer(out, Request::Cluster(request));
                    Vec::new()
                }
            };
        }
    }
    Ok(())
}

fn slot(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

/// The client's database, unless it is a whole one that lives in another slot.
fn db_with_slot<'a>(cx: &'a Context<'_>, slot: Slot) -> Option<&'a Db> {
    let number = cx.session.db;
    (number == 0 || database_slot(number) == slot).then(|| cx.engine.keyspace.db(number))
}

fn unknown_node(word: &[u8]) -> CommandError {
    CommandError::quoting("ERR Unknown node ", word, "")
}

fn node_id(word: &[u8]) -> Outcome<NodeId> {
    NodeId::parse(word).ok_or_else(|| unknown_node(word))
}

fn named_node<'a>(topology: &'a Topology, word: &[u8]) -> Outcome<&'a Node> {
    topology.node(node_id(word)?).ok_or_else(|| unknown_node(word))
}

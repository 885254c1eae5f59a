//! The subcommands that change the cluster. Each becomes a request to the bus, which answers after the vote.

use std::net::IpAddr;

use slotwise_gossip::{BusAddress, Failover, MoveId, Refusal, Request, Topology};
use slotwise_proto::commands::ClusterCommand;
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::{SLOT_COUNT, Slot};
use slotwise_settings::BUS_PORT_OFFSET;

use super::node_id;
use crate::commands::prelude::*;

pub fn parse(command: ClusterCommand, topology: &Topology, cx: &Context<'_>, args: Args<'_>) -> Outcome<Request> {
    use ClusterCommand::*;
    let has_keys = cx.engine.keyspace.dbs().iter().any(|db| !db.is_empty());
    let would_lose_keys = has_keys && topology.is_primary(topology.myself());
    Ok(match command {
        AddSlots | AddSlotsRange => match slots(topology, cx, args, command == AddSlotsRange, true)? {
            slots if slots == cx.session.disowned_slots => Request::TakeSlots(MoveId::random(&mut rand::rng()), slots),
            slots => Request::AddSlots(slots),
        },
        DelSlots | DelSlotsRange => Request::DelSlots(slots(topology, cx, args, command == DelSlotsRange, false)?),
        FlushSlots if has_keys => return Err(CommandError::FlushSlotsWithKeys),
        FlushSlots => Request::FlushSlots,
        SetConfigEpoch => {
            let epoch = args.integer(2)?;
            Request::SetConfigEpoch(epoch.try_into().map_err(|_| CommandError::InvalidEpoch(epoch))?)
        }
        BumpEpoch => Request::BumpEpoch,
        Meet => Request::Meet(bus_address(args)?),
        Forget => Request::Forget(node_id(args.at(2))?),
        Replicate => match node_id(args.at(2))? {
            _ if would_lose_keys => return Err(Refusal::NotEmpty.into()),
            primary => Request::Replicate(primary),
        },
        Failover => Request::Failover(failover(args)?),
        Reset => match last_option(args)?.as_deref() {
            Some(mode) if mode != b"HARD" && mode != b"SOFT" => return Err(CommandError::Syntax),
            _ if would_lose_keys => return Err(CommandError::ResetWithKeys),
            mode => Request::Reset { hard: mode == Some(b"HARD") },
        },
        SaveConfig => Request::SaveConfig,
        _ => unreachable!("the other subcommands change nothing"),
    })
}

fn slots(topology: &Topology, cx: &Context<'_>, args: Args<'_>, ranges: bool, adding: bool) -> Outcome<Vec<Slot>> {
    if ranges && !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    slot_list(args.from(2), ranges, |slot| match (adding, topology.owner(slot)) {
        // An earlier command of the transaction may change the owners first. The bus checks them again.
        _ if cx.is_nested || !cx.session.disowned_slots.is_empty() => Ok(()),
        (true, Some(_)) => Err(Refusal::SlotBusy(slot).into()),
        (false, None) => Err(Refusal::SlotUnassigned(slot).into()),
        _ => Ok(()),
    })
}

/// Single slots, or pairs of bounds, with faults reported in the order that Redis finds them.
pub fn slot_list<'a>(
    words: impl Iterator<Item = &'a [u8]>,
    ranges: bool,
    check: impl Fn(Slot) -> Outcome,
) -> Outcome<Vec<Slot>> {
    let numbers: Option<Vec<_>> = words.map(|word| parse_i64(word).and_then(super::slot)).collect();
    let (mut slots, mut seen) = (Vec::new(), vec![false; SLOT_COUNT]);
    for bounds in numbers.ok_or(Refusal::InvalidSlot)?.chunks(if ranges { 2 } else { 1 }) {
        let (first, last) = (bounds[0], bounds[bounds.len() - 1]);
        if first > last {
            return Err(CommandError::SlotRangeReversed(first, last));
        }
        for slot in first..=last {
            check(slot)?;
            if std::mem::replace(&mut seen[usize::from(slot)], true) {
                return Err(CommandError::SlotRepeated(slot));
            }
            slots.push(slot);
        }
    }
    Ok(slots)
}

fn bus_address(args: Args<'_>) -> Outcome<BusAddress> {
    at_most(args, 5)?;
    let number = |at, name| {
        let invalid = || CommandError::quoting(format_args!("ERR Invalid {name} port specified: "), args.at(at), "");
        parse_i64(args.at(at)).ok_or_else(invalid)
    };
    let port = number(3, "base")?;
    let bus_port = if args.len() == 5 { number(4, "bus")? } else { port.saturating_add(BUS_PORT_OFFSET.into()) };
    let ip = str::from_utf8(args.at(2)).ok().and_then(|text| text.parse::<IpAddr>().ok());
    match (ip, u16::try_from(port), u16::try_from(bus_port)) {
        (Some(ip), Ok(1..), Ok(port @ 1..)) => Ok(BusAddress { host: ip.to_string(), port }),
        _ => Err(CommandError::quoting("ERR Invalid node address specified: ", args.at(2), format_args!(":{port}"))),
    }
}

fn failover(args: Args<'_>) -> Outcome<Failover> {
    match last_option(args)?.as_deref() {
        None => Ok(Failover::Planned),
        Some(b"FORCE") => Ok(Failover::Force),
        Some(b"TAKEOVER") => Ok(Failover::Takeover),
        Some(_) => Err(CommandError::Syntax),
    }
}

fn last_option(args: Args<'_>) -> Outcome<Option<crate::args::Keyword>> {
    at_most(args, 3)?;
    Ok(args.get(2).map(keyword))
}

fn at_most(args: Args<'_>, words: usize) -> Outcome {
    if args.len() > words { Err(args.wrong_subcommand_arity()) } else { Ok(()) }
}

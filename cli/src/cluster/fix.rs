//! `fix`: the repairs that lose nothing.

use anyhow::{Context, Result};
use serde_json::json;
use slotwise_proto::resp::encode_request;
use slotwise_proto::slot::{Slot, database_slot};

use super::console::{Console, Plan};
use super::functions::Libraries;
use super::survey::{AGREEMENT, Node, Survey};
use super::{balance, check};
use crate::interrupt;
use crate::remote::Remote;
use crate::replies::{bytes, items};
use crate::slots::Slots;

pub fn run(console: &mut Console, survey: &Survey) -> Result<()> {
    let (libraries, mut plan) = (Libraries::gather(survey)?, Plan::default());
    let adoptions = adoptions(survey)?;
    for (node, slots) in &adoptions {
        let text = format!("Give slots {}, which have no owner, to {}", slots.brief(), node.address());
        plan.step("assign", text, json!({ "slots": slots, "to": node.address() }));
    }
    let open: Vec<_> = survey.open_slots().iter().filter_map(|slot| Some((slot, home(survey, slot)?))).collect();
    for (slot, home) in &open {
        let text = format!("Gather the keys of the half-moved slot {slot} on {}, and close it", home.address());
        plan.step("close", text, json!({ "slot": slot, "to": home.address() }));
    }
    for gap in libraries.gaps() {
        let text = format!("Copy the function library {} to {}", gap.name, gap.node.address());
        plan.step("copy-library", text, json!({ "library": gap.name, "to": gap.node.address() }));
    }
    if plan.is_empty() {
        eprintln!("There is nothing that fix can repair.");
        return check::run(console, survey);
    }
    if !console.approve(plan, "Make these repairs?")? {
        return Ok(());
    }
    for (node, slots) in adoptions {
        survey.connect(node)?.call(&slots.after(&["CLUSTER", "ADDSLOTSRANGE"]))?;
    }
    open.into_iter().try_for_each(|(slot, home)| close(survey, slot, home))?;
    for gap in libraries.gaps() {
        survey.connect(gap.node)?.call(&[b"FUNCTION", &b"LOAD"[..], gap.code])?;
    }
    check::run(console, &survey.when(AGREEMENT, Survey::require_agreement)?)
}

/// A slot without an owner goes to the primary that has most of its keys, or else to one that has few slots.
fn adoptions(survey: &Survey) -> Result<Vec<(&Node, Slots)>> {
    let (unassigned, primaries) = (survey.unassigned(), survey.primaries().collect::<Vec<_>>());
    if unassigned.is_empty() {
        return Ok(Vec::new());
    }
    let keys = primaries.iter().map(|node| key_counts(survey, node, &unassigned)).collect::<Result<Vec<_>>>();
    let keys = keys.context("every primary must be asked for keys of the slots that have no owner")?;
    let (mut shares, mut empty) = (vec![Vec::new(); primaries.len()], Vec::new());
    for (position, slot) in unassigned.iter().enumerate() {
        match (0..primaries.len()).filter(|&at| keys[at][position] > 0).max_by_key(|&at| keys[at][position]) {
            Some(holder) => shares[holder].push(slot),
            None => empty.push(slot),
        }
    }
    let counts: Vec<_> =
        primaries.iter().zip(&shares).map(|(node, share)| node.member.slots.len() + share.len()).collect();
    for (share, extra) in shares.iter_mut().zip(balance::top_up(&counts, empty.len())) {
        share.extend(empty.drain(..extra));
    }
    let shares = primaries.into_iter().zip(shares).filter(|(_, share)| !share.is_empty());
    Ok(shares.map(|(node, share)| (node, share.into_iter().collect())).collect())
}

/// With the keys of whole databases.
fn key_counts(survey: &Survey, node: &Node, slots: &Slots) -> Result<Vec<u64>> {
    let (mut remote, mut requests) = (survey.connect(node)?, Vec::new());
    slots.iter().for_each(|slot| encode_request(&mut requests, ["CLUSTER", "COUNTKEYSINSLOT", &slot.to_string()]));
    remote.send_raw(&requests)?;
    let whole: Vec<_> = node.visited()?.info.databases().filter(|&(db, _)| db != 0).collect();
    let count = |slot| {
        let in_whole = whole.iter().filter(|&&(db, _)| database_slot(db) == slot).map(|(_, keys)| keys).sum::<u64>();
        Ok(in_whole + remote.receive_ok()?.integer().unwrap_or(0) as u64)
    };
    slots.iter().map(count).collect()
}

fn owner(survey: &Survey, slot: Slot) -> Option<&Node> {
    survey.owners().find(|node| node.member.slots.contains(slot))
}

/// Where a half-moved slot ends up: with the target that its owner names, since clients have been sent there.
fn home(survey: &Survey, slot: Slot) -> Option<&Node> {
    let owner = owner(survey, slot)?;
    let mark = owner.visit.as_ref().ok()?.myself.open_slots.iter().find(|open| open.slot == slot);
    let target = mark.and_then(|open| survey.by_id(open.target.as_ref()?));
    Some(target.map_or(owner, |target| survey.shard_of(target).primary))
}

fn close(survey: &Survey, slot: Slot, home: &Node) -> Result<()> {
    let (owner, number) = (owner(survey, slot).context("the slot has no owner")?, slot.to_string());
    let set_slot =
        |node, words: &[&str]| survey.connect(node)?.call(&[&["CLUSTER", "SETSLOT", &number], words].concat());
    if home.id() != owner.id() {
        set_slot(home, &["IMPORTING", owner.id()])?;
        set_slot(owner, &["MIGRATING", home.id()])?;
        // Clients use the owner's copy of a key for as long as it has one.
        send_keys(survey, &mut survey.connect(owner)?, &number, home, true)?;
        set_slot(home, &["NODE", home.id()])?;
        set_slot(owner, &["NODE", home.id()])?;
    }
    for (node, visit) in survey.visits().filter(|(node, _)| node.is_primary()) {
        if visit.myself.open_slots.iter().any(|open| open.slot == slot) {
            if ![home.id(), owner.id()].contains(&node.id()) {
                send_keys(survey, &mut survey.connect(node)?, &number, home, false)?;
            }
            set_slot(node, &["STABLE"])?;
        }
    }
    Ok(())
}

fn send_keys(survey: &Survey, from: &mut Remote, slot: &str, to: &Node, replaces: bool) -> Result<()> {
    let port = to.address().port.to_string();
    let mut head = vec!["MIGRATE", &to.address().host, &port, "", "0", "5000"];
    head.extend(replaces.then_some("REPLACE"));
    head.extend(survey.access.for_migrate());
    head.push("KEYS");
    loop {
        interrupt::check()?;
        let keys = from.call(&["CLUSTER", "GETKEYSINSLOT", slot, "100"])?;
        if items(&keys).is_empty() {
            return Ok(());
        }
        from.call(&head.iter().map(|word| word.as_bytes()).chain(items(&keys).iter().map(bytes)).collect::<Vec<_>>())?;
    }
}

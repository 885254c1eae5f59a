//! Carries out moves of slots. The nodes do the work, so a move ends one way or the other whatever happens to us.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use slotwise_proto::resp::Value;

use super::balance::Transfer;
use super::console::{Plan, Unit, progress};
use super::survey::{AGREEMENT, Node, Survey};
use crate::remote::{Address, Remote};
use crate::replies::{Pairs, items};
use crate::slots::Slots;
use crate::{interrupt, text};

/// The slots of one task. It bounds the work that an interruption loses, and the keys that are held twice.
const SLOTS_PER_TASK: usize = 1024;
const POLL: Duration = Duration::from_millis(10);

/// An entry of CLUSTER MIGRATION STATUS.
#[derive(Clone, Serialize)]
pub struct Task {
    pub id: String,
    pub slots: Slots,
    pub source: String,
    pub target: String,
    pub keys_total: u64,
    pub keys_moved: u64,
    state: String,
    #[serde(skip)]
    last_error: String,
}

impl Task {
    fn parse(reply: &Value) -> Self {
        let fields = Pairs::of(reply);
        Self {
            id: fields.text("id"),
            slots: fields.text("slots").replace(' ', ",").parse().unwrap_or_default(),
            source: fields.text("source"),
            target: fields.text("dest"),
            keys_total: fields.number("keys_total").unwrap_or(0),
            keys_moved: fields.number("keys_moved").unwrap_or(0),
            state: fields.text("state"),
            last_error: fields.text("last_error"),
        }
    }

    fn has_ended(&self) -> bool {
        matches!(&*self.state, "completed" | "failed" | "canceled")
    }

    /// None for a user who may not ask.
    pub fn unfinished(remote: &mut Remote) -> Result<Vec<Self>> {
        let reply = remote.try_call(&["CLUSTER", "MIGRATION", "STATUS", "ALL"])?;
        Ok(items(&reply).iter().map(Self::parse).filter(|task| !task.has_ended()).collect())
    }
}

/// Slots on their way between two primaries.
#[derive(Clone)]
pub struct Move<'a> {
    pub from: &'a Node,
    pub to: &'a Node,
    pub slots: Slots,
}

impl<'a> Move<'a> {
    /// `primaries` are in the order of the layout that the transfers were made for.
    pub fn all(primaries: &[&'a Node], transfers: Vec<Transfer>) -> Vec<Self> {
        let named = |Transfer { from, to, slots }| Self { from: primaries[from], to: primaries[to], slots };
        transfers.into_iter().map(named).collect()
    }
}

pub fn layout(primaries: &[&Node]) -> Vec<Slots> {
    primaries.iter().map(|node| node.member.slots.clone()).collect()
}

/// Adds the moves to a plan, unless one of their nodes is out of reach.
pub fn describe(plan: &mut Plan, moves: &[Move<'_>]) -> Result<()> {
    for Move { from, to, slots } in moves {
        [from, to].into_iter().try_for_each(|node| node.visited().map(drop))?;
        describe_one(plan, from.address(), to.address(), slots);
    }
    Ok(())
}

pub fn describe_one(plan: &mut Plan, from: &Address, to: &Address, slots: &Slots) {
    let text = format!("Move {} from {from} to {to}: {}", text::count(slots.len(), "slot"), slots.brief());
    plan.step("move", text, json!({ "from": from, "to": to, "slots": slots }));
}

struct Running<'a> {
    part: Move<'a>,
    target: Remote,
    task: Task,
}

impl<'a> Running<'a> {
    fn start(survey: &Survey, part: Move<'a>) -> Result<Self> {
        let (mut target, request) = (survey.connect(part.to)?, part.slots.after(&["CLUSTER", "MIGRATION", "IMPORT"]));
        // The target may not have heard yet that the source's last move has ended.
        let id = interrupt::retry_while("already in progress", AGREEMENT, || target.text(&request))?;
        Ok(Self { part, target, task: Task { id, ..Task::parse(&Value::Null) } })
    }

    fn poll(&mut self) -> Result<()> {
        let reply = self.target.call(&["CLUSTER", "MIGRATION", "STATUS", "ID", &self.task.id])?;
        self.task = Task::parse(items(&reply).first().context("the target no longer knows of the move")?);
        let Task { state, last_error, .. } = &self.task;
        ensure!(
            !self.task.has_ended() || state == "completed",
            "{}",
            if last_error.is_empty() { state } else { last_error }
        );
        Ok(())
    }

    /// Waits a while for the outcome, which is completion if the move is past its vote.
    fn cancel(&mut self) {
        _ = self.target.try_call(&["CLUSTER", "MIGRATION", "CANCEL", "ID", &self.task.id]);
        let start = Instant::now();
        while self.poll().is_ok() && !self.task.has_ended() && start.elapsed() < AGREEMENT {
            thread::sleep(POLL);
        }
    }

    fn slots_copied(&self) -> u64 {
        self.part.slots.len() as u64 * self.task.keys_moved.min(self.task.keys_total) / self.task.keys_total.max(1)
    }
}

/// Makes the moves, as many at once as share no shard. Gives the cluster once every node knows the outcome.
pub fn carry_out(survey: &Survey, moves: &[Move<'_>]) -> Result<Survey> {
    let mut waiting = VecDeque::new();
    for whole in moves {
        let slots: Vec<_> = whole.slots.iter().collect();
        // From the top, which is where a plan takes slots, so that the plan of a second run goes on from there.
        waiting
            .extend(slots.rchunks(SLOTS_PER_TASK).map(|part| Move { slots: part.iter().copied().collect(), ..*whole }));
    }
    let total: usize = moves.iter().map(|it| it.slots.len()).sum();
    let (bar, start) = (progress("Moving", total as u64, Unit::Count("slot")), Instant::now());
    let (mut running, mut slots, mut keys) = (Vec::<Running>::new(), 0, 0);
    let mut advance = |running: &mut Vec<_>| -> Result<bool> {
        interrupt::check()?;
        let is_free = |node: &Node, running: &[Running]| {
            running.iter().all(|it| it.part.from.id() != node.id() && it.part.to.id() != node.id())
        };
        while let Some(next) = waiting.iter().position(|it| is_free(it.from, running) && is_free(it.to, running)) {
            let part = waiting.remove(next).expect("it was found");
            running.push(Running::start(survey, part.clone()).with_context(|| failure(&part))?);
        }
        thread::sleep(POLL);
        running.iter_mut().try_for_each(|it| it.poll().with_context(|| failure(&it.part)))?;
        for done in running.extract_if(.., |it| it.task.has_ended()) {
            (slots, keys) = (slots + done.part.slots.len(), keys + done.task.keys_moved);
        }
        bar.set_position(slots as u64 + running.iter().map(Running::slots_copied).sum::<u64>());
        bar.set_message(format!(
            ", {}",
            text::count(keys + running.iter().map(|it| it.task.keys_moved).sum::<u64>(), "key")
        ));
        Ok(running.is_empty() && waiting.is_empty())
    };
    let outcome = loop {
        match advance(&mut running) {
            Ok(false) => {}
            outcome => break outcome,
        }
    };
    drop(bar);
    if let Err(error) = outcome {
        running.iter_mut().for_each(Running::cancel);
        slots += running.iter().filter(|it| it.task.state == "completed").map(|it| it.part.slots.len()).sum::<usize>();
        eprintln!("{} of {} have moved, and each slot has one owner.", text::number(slots), text::count(total, "slot"));
        return Err(error);
    }
    if total > 0 {
        let (slots, keys) = (text::count(slots, "slot"), text::count(keys, "key"));
        eprintln!("Moved {slots} with {keys} in {:.1} s.", start.elapsed().as_secs_f64());
    }
    let heard = survey.when(AGREEMENT, |now| {
        for Move { from, slots, .. } in moves {
            let is_left =
                now.by_id(from.id()).is_some_and(|from| slots.iter().any(|it| from.member.slots.contains(it)));
            ensure!(!is_left, "{} has not heard of the moves", now.entry().address());
        }
        now.require_agreement()
    })?;
    // A source deletes its copy afterwards, which takes as long as there are keys.
    let is_ours = |task: &&Task| moves.iter().any(|it| it.from.id() == task.source && it.to.id() == task.target);
    heard.after(|now| now.moves().iter().any(is_ours))
}

fn failure(part: &Move<'_>) -> String {
    format!("cannot move slots {} from {} to {}", part.slots.brief(), part.from.address(), part.to.address())
}

//! `status`: shards and nodes in a table, with a map of the slots.

use std::fmt;

use serde::Serialize;
use slotwise_proto::slot::SLOT_COUNT;

use super::check::{Problem, problems};
use super::moves::Task;
use super::survey::{Node, Survey};
use crate::remote::Address;
use crate::slots::Slots;
use crate::text;

#[derive(Serialize)]
pub struct Status {
    /// Every slot has a primary that answers and serves.
    pub serving: bool,
    slots_served: usize,
    shards: Vec<Shard>,
    moves: Vec<Move>,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Shard {
    slots: Slots,
    /// The primary comes first.
    nodes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    id: String,
    address: Address,
    role: &'static str,
    state: &'static str,
    zone: Option<String>,
    keys: Option<u64>,
    memory_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Move {
    from: String,
    to: String,
    #[serde(flatten)]
    task: Task,
}

impl Move {
    pub fn all(survey: &Survey) -> Vec<Self> {
        let name = |id: &str| survey.by_id(id).map_or(format!("{id:.8}"), |node| node.address().to_string());
        let describe = |task: &Task| Self { from: name(&task.source), to: name(&task.target), task: task.clone() };
        survey.moves().into_iter().map(describe).collect()
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, task } = self;
        let (moved, total) = (text::number(task.keys_moved), text::count(task.keys_total, "key"));
        write!(f, "Moving slots {} from {from} to {to}: {moved} of {total}", task.slots.brief())
    }
}

impl Status {
    pub fn of(survey: &Survey) -> Self {
        let row = |node: &Node| Row {
            id: node.id().into(),
            address: node.address().clone(),
            role: node.role(),
            state: node.state(),
            zone: node.place().zone,
            keys: node.keys(),
            memory_bytes: node.figure("used_memory"),
        };
        let shards =
            survey.shards().map(|it| Shard { slots: it.slots().clone(), nodes: it.nodes().map(row).collect() });
        let slots_served = survey.owners().filter(|node| node.is_serving()).map(|node| node.member.slots.len()).sum();
        Self {
            serving: slots_served == SLOT_COUNT,
            slots_served,
            shards: shards.collect(),
            moves: Move::all(survey),
            problems: problems(survey),
        }
    }
}

/// Where among all slots these lie. A cell is full, partly filled or empty.
fn map(slots: &Slots) -> String {
    const CELLS: usize = 16;
    let mut counts = [0; CELLS];
    slots.iter().for_each(|slot| counts[usize::from(slot) * CELLS / SLOT_COUNT] += 1);
    let cell = |count: usize| match count {
        0 => '·',
        _ if count == SLOT_COUNT / CELLS => '█',
        _ => ['░', '▒', '▓'][3 * count * CELLS / SLOT_COUNT],
    };
    counts.into_iter().map(cell).collect()
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.shards.iter().flat_map(|shard| {
            shard.nodes.iter().enumerate().map(|(position, node)| {
                let of_shard = |text: String| if position == 0 { text } else { String::new() };
                let zone = node.zone.as_ref().map_or(String::new(), |zone| format!(" ({zone})"));
                [
                    format!("{}{}{zone}", if position == 0 { "" } else { "└ " }, node.address),
                    format!("{:.8}", node.id),
                    node.role.into(),
                    node.state.into(),
                    node.keys.map_or("?".into(), text::number),
                    node.memory_bytes.map_or("?".into(), text::size),
                    of_shard(text::number(shard.slots.len())),
                    of_shard(format!("{} {}", map(&shard.slots), shard.slots.brief())),
                ]
            })
        });
        f.write_str(&text::table(["NODE", "ID", "ROLE", "STATE", ">KEYS", ">MEMORY", ">SLOTS", "SLOT MAP"], rows))?;
        writeln!(f, "{} of {SLOT_COUNT} slots are served.", self.slots_served)?;
        self.moves.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "{problem}"))
    }
}

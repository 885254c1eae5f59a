//! `move` and `rebalance`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, ValueEnum, value_parser};
use serde_json::json;

use super::console::{Console, Plan, spinner};
use super::moves::{self, Move};
use super::status::Status;
use super::survey::Survey;
use super::{Entry, balance, slot_stats};
use crate::remote::Access;
use crate::slots::Slots;
use crate::{interrupt, text};

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub struct MoveSlots {
    #[command(flatten)]
    entry: Entry,
    /// The node whose shard gets the slots
    #[arg(long, value_name = "NODE")]
    to: String,
    /// The slots to move, such as 0-99,200
    #[arg(long, group = "which", value_name = "RANGES")]
    slots: Option<Slots>,
    /// How many slots to move
    #[arg(long, group = "which", value_parser = value_parser!(u16).range(1..=16384))]
    count: Option<u16>,
    /// Take slots only from this node's shard [default: with --count, from those that have most]
    #[arg(long, value_name = "NODE")]
    from: Vec<String>,
}

impl MoveSlots {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let survey = Survey::take_at_rest(&self.entry.node, access)?;
        let (primaries, to) = (survey.primaries().collect::<Vec<_>>(), survey.find_primary(&self.to)?);
        let named = self.from.iter().map(|name| Ok(survey.find_primary(name)?.id())).collect::<Result<Vec<_>>>()?;
        ensure!(!named.contains(&to.id()), "--from and --to name the same shard");
        let is_giver =
            |at: usize| primaries[at].id() != to.id() && (named.is_empty() || named.contains(&primaries[at].id()));
        let moves = if let Some(slots) = &self.slots {
            let others = primaries.iter().enumerate().filter(|(_, node)| node.id() != to.id());
            let mut moves = Vec::new();
            for (at, &from) in others {
                let slots = slots.filter(|slot| from.member.slots.contains(slot));
                if !slots.is_empty() {
                    ensure!(
                        is_giver(at),
                        "slots {} belong to {}, which --from does not name",
                        slots.brief(),
                        from.address()
                    );
                    moves.push(Move { from, to, slots });
                }
            }
            moves
        } else {
            let (layout, count) = (moves::layout(&primaries), usize::from(self.count.unwrap_or(0)));
            let available: usize = (0..layout.len()).filter(|&at| is_giver(at)).map(|at| layout[at].len()).sum();
            ensure!(count <= available, "cannot move {count} slots: the shards to take them from have {available}");
            let taker = primaries.iter().position(|node| node.id() == to.id()).context("the shard has no primary")?;
            Move::all(&primaries, balance::fill(&layout, &[(taker, count)], is_giver))
        };
        if moves.is_empty() {
            return console.nothing_to_do(format_args!("{} has those slots", to.address()));
        }
        let mut plan = Plan::default();
        moves::describe(&mut plan, &moves)?;
        if !console.approve(plan, "Move these slots?")? {
            return Ok(());
        }
        let after = moves::carry_out(&survey, &moves).inspect_err(|_| {
            // The same count again would move too many.
            let slots: Slots = moves.iter().flat_map(|it| it.slots.iter()).collect();
            eprintln!("To continue: slotwise cluster move {} --to {:.8} --slots {slots}", self.entry.node, to.id());
        })?;
        console.report(&Status::of(&after))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// The number of slots
    Slots,
    /// The memory that keys take
    Memory,
    /// The CPU time of commands, over a sample
    Load,
}

#[derive(Args)]
pub struct Rebalance {
    #[command(flatten)]
    entry: Entry,
    /// What to even out
    #[arg(long, default_value = "slots")]
    by: Measure,
    /// The relative share of a node's shard, where the others have 1. With 0 it gives up every slot
    #[arg(long, value_name = "NODE=WEIGHT", value_parser = parse_weight)]
    weight: Vec<(String, f64)>,
    /// By memory or load, move nothing while each shard is this near to its share
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = value_parser!(u8).range(0..=100))]
    threshold: u8,
    /// For how long load is measured
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    sample: u16,
}

fn parse_weight(text: &str) -> Result<(String, f64), &'static str> {
    let (node, weight) = text.rsplit_once('=').ok_or("expected NODE=WEIGHT")?;
    let weight = weight.parse().ok().filter(|it| (0.0..=1e6).contains(it)).ok_or("a weight is from 0 to 1000000")?;
    Ok((node.into(), weight))
}

impl Rebalance {
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let survey = Survey::take_at_rest(&self.entry.node, access)?;
        let primaries: Vec<_> = survey.primaries().collect();
        let mut weights = vec![None; primaries.len()];
        for (name, weight) in &self.weight {
            let id = survey.find_primary(name)?.id();
            let at = primaries.iter().position(|node| node.id() == id).context("the shard has no primary")?;
            ensure!(weights[at].replace(*weight).is_none(), "the shard of {name} is given two weights");
        }
        let weights: Vec<_> = weights.into_iter().map(|weight| weight.unwrap_or(1.0)).collect();
        ensure!(weights.iter().any(|&weight| weight > 0.0), "some shard must have a weight above 0");

        let (layout, costs) = (moves::layout(&primaries), self.costs(&survey)?);
        let transfers = match self.by {
            Measure::Slots => balance::by_count(&layout, &weights),
            _ => balance::by_cost(&layout, &weights, &costs, f64::from(self.threshold) / 100.0),
        };
        if transfers.is_empty() {
            return console.nothing_to_do("the shards are as even as they need to be, or as whole slots allow");
        }
        let (after, mut plan) = (balance::outcome(&layout, &transfers), Plan::default());
        let moves = Move::all(&primaries, transfers);
        moves::describe(&mut plan, &moves)?;
        for (node, (before, after)) in primaries.iter().zip(layout.iter().zip(&after)).filter(|(_, (a, b))| a != b) {
            let [before, after] =
                [before, after].map(|slots| slots.iter().map(|it| costs[usize::from(it)]).sum::<u64>());
            let text = format!("So {} goes from {} to {}", node.address(), self.show(before), self.show(after));
            plan.step("outcome", text, json!({ "node": node.address(), "before": before, "after": after }));
        }
        if !console.approve(plan, "Move these slots?")? {
            return Ok(());
        }
        console.report(&Status::of(&moves::carry_out(&survey, &moves)?))
    }

    fn costs(&self, survey: &Survey) -> Result<Vec<u64>> {
        match self.by {
            Measure::Slots => Ok(vec![1; Slots::all().len()]),
            Measure::Memory => slot_stats::with_counting(survey, || {
                let _waiting = spinner("Weighing the slots");
                slot_stats::gather(survey, slot_stats::MEMORY)
            }),
            Measure::Load => slot_stats::with_counting(survey, || {
                let (_waiting, before) = (spinner("Measuring the load"), slot_stats::gather(survey, slot_stats::CPU)?);
                interrupt::sleep(Duration::from_secs(self.sample.into()));
                Ok(slot_stats::growth(&before, &slot_stats::gather(survey, slot_stats::CPU)?))
            }),
        }
    }

    fn show(&self, cost: u64) -> String {
        match self.by {
            Measure::Slots => text::count(cost, "slot"),
            Measure::Memory => text::size(cost),
            Measure::Load => format!("{:.1}% of a core", cost as f64 / 1e4 / f64::from(self.sample)),
        }
    }
}

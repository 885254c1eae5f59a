//! Which slots should move. Shards are known here by their positions, and a *layout* is the slots of each.

use std::cmp::Reverse;

use slotwise_proto::slot::{SLOT_COUNT, Slot};

use crate::slots::Slots;

#[derive(Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: usize,
    pub to: usize,
    pub slots: Slots,
}

/// How many of `extra` slots each shard gets, if each goes to the one that has fewest.
pub fn top_up(counts: &[usize], extra: usize) -> Vec<usize> {
    let mut shares = vec![0; counts.len()];
    for _ in 0..extra {
        (0..counts.len()).min_by_key(|&at| counts[at] + shares[at]).into_iter().for_each(|at| shares[at] += 1);
    }
    shares
}

/// Empties the shards that leave into those that stay.
pub fn drain(layout: &[Slots], is_leaving: impl Fn(usize) -> bool) -> Vec<Transfer> {
    let staying: Vec<_> = (0..layout.len()).filter(|&at| !is_leaving(at)).collect();
    let counts: Vec<_> = staying.iter().map(|&at| layout[at].len()).collect();
    let freed = layout.iter().map(Slots::len).sum::<usize>() - counts.iter().sum::<usize>();
    let mut goals = vec![0; layout.len()];
    for (&at, extra) in staying.iter().zip(top_up(&counts, freed)) {
        goals[at] = layout[at].len() + extra;
    }
    reach_counts(layout, &goals)
}

/// Gives each taker, a shard and a number, that many slots from whichever of the givers has most.
pub fn fill(layout: &[Slots], takers: &[(usize, usize)], is_giver: impl Fn(usize) -> bool) -> Vec<Transfer> {
    let mut goals: Vec<_> = layout.iter().map(Slots::len).collect();
    for &(taker, count) in takers {
        for _ in 0..count {
            let givers = (0..layout.len()).filter(|&at| is_giver(at) && goals[at] > 0);
            let Some(giver) = givers.max_by_key(|&at| goals[at]) else { break };
            goals[giver] -= 1;
            goals[taker] += 1;
        }
    }
    reach_counts(layout, &goals)
}

/// Gives each shard a number of slots in proportion to its weight.
pub fn by_count(layout: &[Slots], weights: &[f64]) -> Vec<Transfer> {
    let total: usize = layout.iter().map(Slots::len).sum();
    let exact = shares(total as f64, weights);
    let mut goals: Vec<_> = exact.iter().map(|&share| share as usize).collect();
    // The slots left by rounding go where they are already.
    let mut order: Vec<_> = (0..layout.len()).filter(|&at| weights[at] > 0.0).collect();
    order.sort_by_key(|&at| (exact[at].fract() == 0.0, layout[at].len() <= goals[at]));
    let left = total.saturating_sub(goals.iter().sum());
    order.iter().cycle().take(left).for_each(|&at| goals[at] += 1);
    reach_counts(layout, &goals)
}

fn shares(total: f64, weights: &[f64]) -> Vec<f64> {
    let sum: f64 = weights.iter().sum();
    weights.iter().map(|weight| total * weight / sum).collect()
}

/// Takes slots from the top of each shard that has too many, so that ranges stay few.
fn reach_counts(layout: &[Slots], goals: &[usize]) -> Vec<Transfer> {
    let spare = |(slots, &goal): (&Slots, &usize)| slots.iter().skip(goal).collect::<Vec<_>>();
    let mut spare = layout.iter().zip(goals).flat_map(spare);
    let mut owners = owners(layout);
    for (to, (slots, goal)) in layout.iter().zip(goals).enumerate() {
        spare.by_ref().take(goal.saturating_sub(slots.len())).for_each(|slot| owners[usize::from(slot)] = to);
    }
    changes(layout, &owners)
}

/// Evens out a cost that is known for each slot, unless every shard is within `tolerance` of its share already.
pub fn by_cost(layout: &[Slots], weights: &[f64], costs: &[u64], tolerance: f64) -> Vec<Transfer> {
    /// A slot that costs more than a share changes the others' shares when it moves.
    const PASSES: usize = 6;
    let cost = |slot: &Slot| costs[usize::from(*slot)] as f64;
    let mut held: Vec<Vec<Slot>> = layout.iter().map(|slots| slots.iter().collect()).collect();
    for pass in 0..PASSES {
        let mut loads: Vec<f64> = held.iter().map(|slots| slots.iter().map(cost).sum()).collect();
        let dearest: Vec<_> = held.iter().map(|slots| slots.iter().map(cost).fold(0.0, f64::max)).collect();
        let goals = attainable_shares(loads.iter().sum(), weights, &dearest);
        let is_near = |at: usize| (loads[at] - goals[at]).abs() <= goals[at] * tolerance;
        if (0..held.len()).all(|at| is_near(at) && (weights[at] > 0.0 || held[at].is_empty())) {
            break;
        }
        for from in 0..held.len() {
            if weights[from] > 0.0 && loads[from] - goals[from] <= goals[from] * tolerance / held.len() as f64 {
                continue;
            }
            // The few that stand out go first, as they settle most by moving least. The rest go in order, as ranges.
            let outstanding = 8.0 * loads[from] / held[from].len() as f64;
            let mut slots = std::mem::take(&mut held[from]);
            slots.sort_by_key(|slot| Reverse((if cost(slot) > outstanding { cost(slot) as u64 } else { 0 }, *slot)));
            let mut taker = None;
            for slot in slots {
                let (cost, lack) = (cost(&slot), |at: usize| goals[at] - loads[at]);
                let others = (0..held.len()).filter(|&at| at != from && weights[at] > 0.0);
                taker = taker
                    .filter(|&to| lack(to) >= cost)
                    .or_else(|| others.max_by(|&a, &b| lack(a).total_cmp(&lack(b))));
                // A slot that overfills its taker causes further moves, so it waits for a pass in which nothing else helps.
                let room = |to: usize| if pass % 2 == 0 { 2.0 * lack(to) } else { lack(to) - lack(from) };
                let helps = |to: &usize| cost > 0.0 && cost < room(*to).min(-2.0 * lack(from));
                let to = taker.filter(|to| weights[from] == 0.0 || helps(to)).unwrap_or(from);
                loads[from] -= cost;
                loads[to] += cost;
                held[to].push(slot);
            }
        }
    }
    let mut after = owners(&held.into_iter().map(Slots::from_iter).collect::<Vec<_>>());
    bridge_gaps(&owners(layout), &mut after, costs);
    changes(layout, &after)
}

/// A few slots that cost nothing go along with their neighbours, so that the slot map stays short.
fn bridge_gaps(before: &[usize], after: &mut [usize], costs: &[u64]) {
    const WIDEST: usize = 8;
    let moving: Vec<_> = (0..SLOT_COUNT).filter(|&slot| before[slot] != after[slot]).collect();
    for &[low, high] in moving.array_windows().filter(|[low, high]| high - low <= WIDEST) {
        if after[low] == after[high] && costs[low + 1..high].iter().all(|&cost| cost == 0) {
            let taker = after[low];
            after[low..high].fill(taker);
        }
    }
}

/// A shard's share is at least its dearest slot, since that cannot be split.
fn attainable_shares(mut total: f64, weights: &[f64], dearest: &[f64]) -> Vec<f64> {
    let (mut weights, mut pinned) = (weights.to_vec(), vec![None; weights.len()]);
    loop {
        let goals = shares(total, &weights);
        let open = || (0..weights.len()).filter(|&at| weights[at] > 0.0);
        match open().find(|&at| dearest[at] > goals[at]).filter(|_| open().count() > 1) {
            Some(at) => (total, weights[at], pinned[at]) = (total - dearest[at], 0.0, Some(dearest[at])),
            None => return pinned.into_iter().zip(goals).map(|(pinned, goal)| pinned.unwrap_or(goal)).collect(),
        }
    }
}

fn owners(layout: &[Slots]) -> Vec<usize> {
    let mut owners = vec![0; SLOT_COUNT];
    for (shard, slots) in layout.iter().enumerate() {
        slots.iter().for_each(|slot| owners[usize::from(slot)] = shard);
    }
    owners
}

fn changes(layout: &[Slots], owners: &[usize]) -> Vec<Transfer> {
    let mut transfers = Vec::new();
    for (from, slots) in layout.iter().enumerate() {
        let mut leaving: Vec<_> =
            slots.iter().map(|it| (owners[usize::from(it)], it)).filter(|it| it.0 != from).collect();
        leaving.sort_unstable();
        for run in leaving.chunk_by(|a, b| a.0 == b.0) {
            transfers.push(Transfer { from, to: run[0].0, slots: run.iter().map(|it| it.1).collect() });
        }
    }
    transfers
}

/// The layout after the transfers.
pub fn outcome(layout: &[Slots], transfers: &[Transfer]) -> Vec<Slots> {
    let mut layout = layout.to_vec();
    for Transfer { from, to, slots } in transfers {
        layout[*from] = layout[*from].filter(|slot| !slots.contains(slot));
        layout[*to] = layout[*to].iter().chain(slots.iter()).collect();
    }
    layout
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn layout(ends: &[Slot]) -> Vec<Slots> {
        [&[0], ends].concat().windows(2).map(|pair| (pair[0]..pair[1]).collect()).collect()
    }

    fn counts(layout: &[Slots], transfers: &[Transfer]) -> Vec<usize> {
        outcome(layout, transfers).iter().map(Slots::len).collect()
    }

    fn loads(layout: &[Slots], costs: &[u64]) -> Vec<u64> {
        layout.iter().map(|slots| slots.iter().map(|slot| costs[usize::from(slot)]).sum()).collect()
    }

    #[test]
    fn any_layout_reaches_its_shares_by_the_fewest_moves_and_then_rests() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for shards in (1..10).cycle().take(27) {
            let mut ends: Vec<Slot> = (1..shards).map(|_| rng.random_range(0..16384)).chain([16384]).collect();
            ends.sort_unstable();
            let weights: Vec<_> = (0..shards).map(|at| f64::from(rng.random_range(u8::from(at == 0)..4))).collect();
            let (before, transfers) = (layout(&ends), by_count(&layout(&ends), &weights));
            let after = outcome(&before, &transfers);
            assert!(
                after.iter().zip(shares(16384.0, &weights)).all(|(it, share)| (it.len() as f64 - share).abs() < 1.0)
            );
            assert!(transfers.iter().all(|a| transfers.iter().all(|b| a.from != b.to)), "a shard gives and takes");
            assert_eq!(by_count(&after, &weights), []);
        }
    }

    #[test]
    fn a_newcomer_takes_from_the_largest_and_a_leaver_gives_to_the_smallest() {
        let before = layout(&[10_000, 14_000, 16_384, 16_384]);
        assert_eq!(counts(&before, &fill(&before, &[(3, 4096)], |at| at != 3)), [5904, 4000, 2384, 4096]);
        assert_eq!(counts(&before, &drain(&before, |at| at == 1 || at == 3)), [10_000, 0, 6384, 0]);
    }

    #[test]
    fn uneven_costs_end_within_the_tolerance_and_then_rest() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let costs: Vec<u64> =
            (0..SLOT_COUNT).map(|slot| rng.random_range(0..if slot < 3000 { 900 } else { 100 })).collect();
        let (before, weights) = (layout(&[5000, 10_000, 16_384, 16_384]), [1.0, 2.0, 0.0, 1.0]);
        let after = outcome(&before, &by_cost(&before, &weights, &costs, 0.02));
        let goals = shares(costs.iter().sum::<u64>() as f64, &weights);
        assert!(loads(&after, &costs).iter().zip(goals).all(|(&load, goal)| (load as f64 - goal).abs() <= goal * 0.02));
        assert!(after[2].is_empty());
        assert_eq!(by_cost(&after, &weights, &costs, 0.02), []);
    }

    #[test]
    fn idle_slots_between_busy_ones_do_not_break_up_a_range() {
        let (costs, before): (Vec<_>, _) =
            ((0..16_384).map(|slot| u64::from(slot % 3 == 0)).collect(), layout(&[16_384, 16_384]));
        assert_eq!(by_cost(&before, &[1.0; 2], &costs, 0.02)[0].slots.to_string(), "8193-16383");
    }

    #[test]
    fn a_large_slot_stays_if_moving_it_would_move_more() {
        let (mut costs, before) = (vec![10; SLOT_COUNT], layout(&[3700, 7400, 11_100, 16_384]));
        costs[16_000] = 33_000;
        assert!(by_cost(&before, &[1.0; 4], &costs, 0.05).iter().all(|it| it.from == 3 && !it.slots.contains(16_000)));
    }

    #[test]
    fn slots_that_outweigh_a_share_get_a_shard_each_and_the_rest_is_shared() {
        let mut costs = vec![1; SLOT_COUNT];
        (costs[7], costs[8]) = (100_000, 100_000);
        let before = layout(&[4096, 8192, 12_288, 16_384]);
        let mut loads = loads(&outcome(&before, &by_cost(&before, &[1.0; 4], &costs, 0.02)), &costs);
        loads.sort_unstable();
        assert!(loads[0] > 8000 && loads[3] < 102_000, "{loads:?}");
    }
}

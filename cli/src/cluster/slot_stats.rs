//! CLUSTER SLOT-STATS, for the whole cluster.

use anyhow::{Context, Result};
use slotwise_proto::resp::Value;
use slotwise_proto::slot::SLOT_COUNT;

use super::survey::{Node, Survey, VISITS};
use crate::replies::{Pairs, items};
use crate::{interrupt, parallel};

const SETTING: &str = "cluster-slot-stats-enabled";
pub const KEYS: &str = "key-count";
pub const MEMORY: &str = "memory-bytes";
pub const CPU: &str = "cpu-usec";

/// One figure for each slot, from its owner. It is zero where the owner is out of reach.
pub fn gather(survey: &Survey, figure: &str) -> Result<Vec<u64>> {
    let owners = survey.owners().filter(|node| node.visit.is_ok());
    // A node weighs only so many keys for one request, and a sample would miss the few large ones that matter most.
    let slots_per_request = if figure == MEMORY { 4 } else { SLOT_COUNT };
    let ask = |owner: &Node| {
        let (mut remote, mut figures) = (survey.connect(owner)?, Vec::new());
        for run in owner.member.slots.iter().collect::<Vec<_>>().chunks(slots_per_request) {
            interrupt::check()?;
            let [first, last] = [run[0], run[run.len() - 1]].map(|slot| slot.to_string());
            for row in items(&remote.call(&["CLUSTER", "SLOT-STATS", "SLOTSRANGE", &first, &last])?) {
                let [Value::Integer(slot), fields] = items(row) else { continue };
                let amount = Pairs::of(fields).number(figure);
                let amount =
                    amount.with_context(|| format!("{} does not count {figure}: set {SETTING} yes", owner.address()));
                figures.push((*slot as usize % SLOT_COUNT, amount?));
            }
        }
        anyhow::Ok(figures)
    };
    let mut figures = vec![0; SLOT_COUNT];
    for reply in parallel::map(VISITS, owners, ask) {
        reply?.into_iter().for_each(|(slot, amount)| figures[slot] = amount);
    }
    Ok(figures)
}

/// How much each figure has grown. A slot that has moved starts from zero.
pub fn growth(before: &[u64], after: &[u64]) -> Vec<u64> {
    before.iter().zip(after).map(|(&before, &after)| after.checked_sub(before).unwrap_or(after)).collect()
}

/// Has the nodes count more than keys while `measure` runs. They do not by default, as it slows them a little.
pub fn with_counting<T>(survey: &Survey, measure: impl FnOnce() -> Result<T>) -> Result<T> {
    interrupt::catch()?;
    let mut switched = Vec::new();
    let switch_on = |owner| {
        let mut remote = survey.connect(owner)?;
        if remote.setting(SETTING)?.as_deref() == Some("no") {
            remote.call(&["CONFIG", "SET", SETTING, "yes"])?;
            switched.push(remote);
        }
        Ok(())
    };
    let mut outcome = survey.owners().try_for_each(switch_on).and_then(|()| measure());
    for remote in &mut switched {
        outcome = remote.call(&["CONFIG", "SET", SETTING, "no"]).and(outcome);
    }
    interrupt::release().and(outcome)
}

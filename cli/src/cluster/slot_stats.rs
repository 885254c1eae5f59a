//! CLUSTER SLOT-STATS, for the whole cluster.

use anyhow::{Context, Result};
use slotwise_proto::slot::SLOT_COUNT;

use super::survey::{Survey, VISITS};
use crate::replies::{Pairs, items};
use crate::{interrupt, parallel};

const SETTING: &str = "cluster-slot-stats-enabled";
pub const KEYS: &str = "key-count";
pub const MEMORY: &str = "memory-bytes";
pub const CPU: &str = "cpu-usec";

/// One figure for each slot, from its owner. It is zero where the owner is out of reach.
pub fn gather(survey: &Survey, figure: &str) -> Result<Vec<u64>> {
    let owners: Vec<_> = survey.owners().filter(|node| node.visit.is_ok()).collect();
    let request = ["CLUSTER", "SLOT-STATS", "SLOTSRANGE", "0", "16383"];
    let mut figures = vec![0; SLOT_COUNT];
    for (owner, reply) in owners.iter().zip(parallel::map(VISITS, &owners, |node| survey.connect(node)?.call(&request)))
    {
        for row in items(&reply?) {
            let [slot, fields] = items(row) else { continue };
            let Some(cell) = slot.integer().and_then(|slot| figures.get_mut(usize::try_from(slot).ok()?)) else {
                continue;
            };
            *cell = Pairs::of(fields).number(figure).with_context(|| {
                format!("{} does not count {figure} by slot: set {SETTING} yes on every node", owner.address())
            })?;
        }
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

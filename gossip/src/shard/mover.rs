//! The primary's part in moves of slots: the tasks that it gives its data, and the votes that follow from them.

use tracing::{info, warn};

use crate::context::{Context, Millis, Rule};
use crate::duty::{Report, Step, Task};
use crate::moves::{printable, spans};
use crate::wire::{Export, Import, MoveId, Record, ShardId, SlotRange};

/// A slot that came key by key is seldom the last, and the vote that opens the next can adopt it too.
const NEXT_SLOT: Millis = 40;

/// Lives for one reign.
#[derive(Default)]
pub struct Mover {
    /// The request in hand. It stays until the record answers it, because the data may have paused for it.
    sending: Option<Box<Sending>>,
    /// The directory's count of changes when the plans were made.
    planned_at: Option<u64>,
    plans: Vec<Plan>,
}

struct Sending {
    /// The answer, but for its outcome.
    export: Export,
    /// `None` if the request could never be met.
    task: Option<Task>,
}

/// A task for the data, a change to the record, or one and then the other.
struct Plan {
    task: Option<Task>,
    change: Change,
    /// Whether the change waits until the task is done.
    awaits_task: bool,
}

enum Change {
    None,
    Commit,
    Refuse(String),
    MarkCleared,
    /// Asks the source to call the move off, if the task fails.
    Withdraw,
    /// Not before this time.
    Adopt(Millis),
    EndImport(String),
}

impl Plan {
    fn now(change: Change) -> Self {
        Self { task: None, change, awaits_task: false }
    }

    fn after(id: MoveId, slots: &[SlotRange], step: Step, change: Change) -> Self {
        Self { task: Some(Task { id, slots: spans(slots), step }), change, awaits_task: true }
    }
}

impl Mover {
    pub fn review(&mut self, cx: &Context, record: &Record) {
        let changes = Some(cx.directory.changes());
        if std::mem::replace(&mut self.planned_at, changes) != changes {
            self.sending.take_if(|sending| sending.export.serial != record.next_export_serial());
            let export = self.plan_export(cx, record);
            let import = record.open_import().map(|import| plan_import(cx, record, import));
            self.plans = export.into_iter().chain(import).collect();
        }
    }

    pub fn tasks(&self) -> Vec<Task> {
        self.plans.iter().filter_map(|plan| plan.task.clone()).collect()
    }

    /// The record to propose, given a report of the present tasks.
    pub fn next_record(&self, cx: &Context, record: &Record, report: &Report) -> Option<Record> {
        self.plans.iter().find_map(|plan| {
            let outcome = match plan.task.as_ref().filter(|_| plan.awaits_task) {
                Some(task) => report.tasks.iter().find(|(id, _)| *id == task.id)?.1.as_ref(),
                None => Ok(&()),
            };
            let mut next = record.successor();
            match (&plan.change, outcome) {
                (Change::Commit, Ok(())) => commit(cx, &mut next, &self.sending.as_ref()?.export),
                (Change::Commit, Err(failure)) | (Change::Refuse(failure), _) => {
                    let export = self.sending.as_ref()?.export.clone();
                    warn!("Move {} is called off: {}", export.id, printable(failure));
                    next.export = Some(Export { failure: Some(printable(failure)), is_cleared: true, ..export }.into());
                }
                (Change::MarkCleared, _) => next.export.as_mut()?.is_cleared = true,
                (Change::Withdraw, Err(failure)) => next.import.as_mut()?.failure = Some(printable(failure)),
                (Change::Adopt(due), _) if cx.now >= *due => next.adopt_slots(&cx.directory),
                (Change::EndImport(failure), _) => {
                    let import = next.import.as_mut()?;
                    import.failure.get_or_insert_with(|| failure.clone());
                    import.has_ended = true;
                }
                (Change::None | Change::Withdraw | Change::Adopt(_), _) => return None,
            }
            Some(next)
        })
    }

    fn plan_export(&mut self, cx: &Context, record: &Record) -> Option<Plan> {
        let directory = &cx.directory;
        if let Some(last) = record.export.as_ref().filter(|last| last.failure.is_none()) {
            match (last.is_read(directory) || directory.is_abandoned(last.target), last.is_cleared) {
                (false, _) => return None,
                (true, false) if !is_owned_elsewhere(cx, record.shard, &last.slots) => {
                    return Some(Plan::now(Change::MarkCleared));
                }
                (true, false) => return Some(Plan::after(last.id, &last.slots, Step::Discard, Change::MarkCleared)),
                (true, true) => {}
            }
        }
        if self.sending.is_none() {
            self.sending =
                directory.requests_to(record).next().map(|(target, it)| take_up(cx, record, target, it).into());
        }
        let Sending { export, task } = self.sending.as_deref()?;
        let obstacle = obstacle(cx, record, export).or(task.is_none().then(|| "the cluster changed".into()));
        let awaits_task = obstacle.is_none() && cx.obeys(Rule::CommitWhenSent);
        Some(Plan { task: task.clone(), change: obstacle.map_or(Change::Commit, Change::Refuse), awaits_task })
    }
}

fn take_up(cx: &Context, record: &Record, target: &Record, import: &Import) -> Sending {
    let export = Export {
        id: import.id,
        serial: import.serial,
        target: target.shard,
        target_stamp: target.stamp,
        slots: import.slots.clone(),
        is_by_key: import.is_by_key,
        ..Export::default()
    };
    let step = if import.is_by_key { Step::Pause } else { Step::Send { to: target.primary, key: import.target_reign } };
    let task = Task { id: import.id, slots: spans(&import.slots), step };
    Sending { task: obstacle(cx, record, &export).is_none().then_some(task), export }
}

/// Why the source must not give these slots up.
fn obstacle(cx: &Context, record: &Record, export: &Export) -> Option<String> {
    let target = cx.directory.live_records().find(|target| target.shard == export.target);
    let request = target.and_then(|target| target.open_import()).filter(|import| import.id == export.id);
    let Some((target, import)) = target.zip(request) else { return Some("the target has left".into()) };
    let reason = if let Some(failure) = &import.failure {
        failure
    } else if import.source_reign != record.reign {
        "the source's primary changed"
    } else if import.target_reign != target.reign {
        "the target's primary changed"
    } else if !cx.directory.owners().all(&import.slots, |owner| owner == record.shard) {
        "the source no longer owns the slots"
    } else if !import.is_by_key && (record.has_open_slot(&import.slots) || target.has_open_slot(&import.slots)) {
        "a slot is being moved key by key"
    } else {
        return None;
    };
    Some(reason.into())
}

fn commit(cx: &Context, next: &mut Record, export: &Export) {
    if !export.is_by_key {
        info!("Giving the slots of move {} to shard {}", export.id, export.target);
    }
    next.set_claims(&export.slots, None);
    next.close_slots(&export.slots);
    let epoch = cx.directory.highest_epoch().saturating_add(1);
    // Keys that MIGRATE has left behind are the operator's to move.
    next.export = Some(Export { epoch, is_cleared: export.is_by_key, ..export.clone() }.into());
}

fn plan_import(cx: &Context, record: &Record, import: &Import) -> Plan {
    let task = |step, change| Plan::after(import.id, &import.slots, step, change);
    match cx.directory.record(import.source).and_then(|source| import.verdict(source)) {
        Some(Ok(_)) if import.is_by_key => Plan::now(Change::Adopt(cx.now + NEXT_SLOT)),
        Some(Ok(_)) => Plan::now(Change::Adopt(cx.now)),
        Some(Err(failure)) if !import.is_by_key && is_owned_elsewhere(cx, record.shard, &import.slots) => {
            task(Step::Discard, Change::EndImport(failure.into()))
        }
        Some(Err(failure)) => Plan::now(Change::EndImport(failure.into())),
        // It may have given the slots up unheard, so the keys stay.
        None if cx.directory.is_abandoned(import.source) => Plan::now(Change::EndImport("the source has left".into())),
        None if import.failure.is_some() => task(Step::Await, Change::None),
        None if import.is_by_key || import.target_reign != record.reign => task(Step::Await, Change::Withdraw),
        None if record.clearing_slot(&import.slots).is_some() => Plan::now(Change::None),
        None => task(Step::Receive { key: import.target_reign }, Change::Withdraw),
    }
}

/// If not, the copy here may be the last: the other shard has been forgotten, or a takeover has undone a record.
fn is_owned_elsewhere(cx: &Context, mine: ShardId, slots: &[SlotRange]) -> bool {
    cx.directory.owners().all(slots, |owner| owner != mine)
}

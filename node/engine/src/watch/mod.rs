//! What the node records of the commands that it runs: counts, times, and the lists that people read.
//!
//! Reading the clock twice would add a third to the cost of a GET. So a command that is called often is timed at
//! intervals, and the calls between are taken to last as long as the latest that was timed. No slow call is missed:
//! unless the command's work is bounded by its request and reply, and those are small, the clock is read after it.

pub(crate) mod hot_keys;
pub(crate) mod monitor;
mod redaction;
pub(crate) mod slow_log;
pub(crate) mod stalls;
mod tally;

use std::time::Duration;

use slotwise_proto::commands::{self, Flags, Id, Spec};
use slotwise_proto::slot::{SLOT_COUNT, Slot, database_slot};

pub use self::tally::Tally;
use crate::args::Args;
use crate::client::{ClientId, State};
use crate::context::Context;
use crate::engine::Engine;

/// Since the Unix epoch, or a length of time.
pub type Nanos = u64;

/// A call that takes this long is recorded for what it is, and stands for no other.
const NOTABLE: Nanos = 100_000;

/// What one call took.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub time: Nanos,
    pub input: u64,
    pub output: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        *self = Self { time: self.time + more.time, input: self.input + more.input, output: self.output + more.output };
    }
}

pub struct Watch {
    clock: fn() -> Duration,
    /// The clock's latest reading. Whatever runs now began soon after it.
    pub(crate) mark: Nanos,
    /// By the commands' indexes.
    tallies: Box<[Tally; commands::COUNT]>,
    /// Someone wants to know of each call.
    pub times_all: bool,
    is_in_script: bool,
    pub(crate) slow_log: slow_log::SlowLog,
    pub(crate) stalls: stalls::Stalls,
    pub(crate) monitors: Vec<ClientId>,
    pub(crate) survey: Option<hot_keys::Survey>,
    /// Empty unless the settings ask for it.
    pub(crate) slot_costs: Vec<Cost>,
}

impl Watch {
    pub(crate) fn new(clock: fn() -> Duration) -> Self {
        let (slow_log, stalls, monitors, survey, slot_costs) = Default::default();
        let (mark, tallies, times_all, is_in_script) = (0, blank_tallies(), false, false);
        Self { clock, mark, tallies, times_all, is_in_script, slow_log, stalls, monitors, survey, slot_costs }
    }

    pub fn read_clock(&mut self) -> Nanos {
        self.mark = (self.clock)().as_nanos() as Nanos;
        self.mark
    }

    /// The commands that have been called or refused, as of the last tick or [`Watch::settle`].
    pub fn tallies(&self) -> impl Iterator<Item = (&'static Spec, &Tally)> {
        commands::all_with_subcommands().zip(&*self.tallies).filter(|(_, tally)| tally.is_used())
    }

    #[inline(always)]
    pub(crate) fn tally(&mut self, spec: &Spec) -> &mut Tally {
        &mut self.tallies[spec.index()]
    }

    pub(crate) fn total_calls(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.calls).sum()
    }

    /// Brings the tallies up to date, and has the next call of each command timed.
    pub(crate) fn settle(&mut self) {
        self.tallies.iter_mut().for_each(Tally::restart);
    }

    pub(crate) fn reset(&mut self) {
        self.tallies = blank_tallies();
        self.slot_costs.fill(Cost::default());
    }
}

fn blank_tallies() -> Box<[Tally; commands::COUNT]> {
    let tallies: Vec<_> = commands::all_with_subcommands().map(Tally::new).collect();
    tallies.try_into().ok().expect("there is one for each command")
}

impl Engine {
    /// For when the settings, the monitors or the survey have changed.
    pub(crate) fn review_watch(&mut self) {
        let (watch, settings) = (&mut self.watch, &self.settings);
        let counts_slots = settings.cluster_enabled && (settings.slot_stats.cpu || settings.slot_stats.net);
        watch.slot_costs.resize(if counts_slots { SLOT_COUNT } else { 0 }, Cost::default());
        watch.times_all = counts_slots
            || !watch.monitors.is_empty()
            || watch.survey.as_ref().is_some_and(|survey| survey.is_active())
            || (0..NOTABLE as i64 / 1000).contains(&settings.slowlog_log_slower_than);
        watch.settle();
    }
}

impl Context<'_> {
    /// Says when the call begins, or a little before that.
    #[inline(always)]
    pub(crate) fn begin_call(&mut self, args: Args<'_>) -> Nanos {
        if self.engine.watch.tally(args.spec).untimed == 0 {
            self.begin_timed_call(args);
        }
        self.engine.watch.mark
    }

    #[cold]
    fn begin_timed_call(&mut self, args: Args<'_>) {
        // A script is shown before the commands that it calls.
        if matches!(args.spec.id, Id::Script(_)) && self.engine.watch.times_all {
            self.show_to_monitors(args, false);
            self.engine.watch.is_in_script = true;
        }
        self.engine.watch.read_clock();
    }

    #[inline(always)]
    pub(crate) fn end_call(&mut self, args: Args<'_>, began: Nanos, reply_len: usize) {
        let tally = self.engine.watch.tally(args.spec);
        if tally.untimed > 0 && args.wire().len() + reply_len < tally.trivial_bytes as usize {
            tally.untimed -= 1;
        } else {
            self.end_timed_call(args, began, reply_len);
        }
    }

    #[inline(never)]
    fn end_timed_call(&mut self, args: Args<'_>, began: Nanos, reply_len: usize) {
        let Engine { watch, settings, .. } = &mut *self.engine;
        let (time, times_all) = (watch.read_clock().saturating_sub(began), watch.times_all);
        let tally = watch.tally(args.spec);
        match tally.untimed {
            // It is counted when its wait for keys ends.
            _ if self.session.state == State::Blocked && (self.is_retry || self.session.wait.is_some()) => {}
            1.. if time < NOTABLE => tally.untimed -= 1,
            _ => tally.record(time, !times_all, settings.latency_tracking),
        }
        if times_all || time >= NOTABLE {
            self.report_call(args, Cost { time, input: args.wire().len() as u64, output: reply_len as u64 });
        }
    }

    /// Counts a blocked command that is answered without running again.
    pub(crate) fn count_given_up(&mut self, args: Args<'_>, has_failed: bool) {
        let tally = self.engine.watch.tally(args.spec);
        tally.record(0, false, self.engine.settings.latency_tracking);
        tally.failures += u64::from(has_failed);
    }

    #[cold]
    fn report_call(&mut self, args: Args<'_>, cost: Cost) {
        let (flags, time) = (args.spec.flags, Duration::from_nanos(cost.time));
        self.engine.note_stall(if flags.contains(Flags::FAST) { "fast-command" } else { "command" }, time);
        if !flags.contains(Flags::SKIP_SLOWLOG) && self.session.state != State::Blocked {
            self.log_if_slow(args, time);
        }
        let is_in_script = self.is_nested && self.engine.watch.is_in_script;
        if matches!(args.spec.id, Id::Script(_)) {
            self.engine.watch.is_in_script = false;
        } else if !self.is_retry {
            self.show_to_monitors(args, is_in_script);
        }
        // A script's cost includes its commands, and a transaction's is all in its commands.
        if !is_in_script && !flags.contains(Flags::SKIP_SLOWLOG) {
            let (slot, watch) = (self.slot_of(args), &mut self.engine.watch);
            if let Some(total) = slot.and_then(|slot| watch.slot_costs.get_mut(usize::from(slot))) {
                *total += cost;
            }
            watch.survey.iter_mut().for_each(|survey| survey.add(args, slot, cost));
        }
    }

    fn slot_of(&self, args: Args<'_>) -> Option<Slot> {
        let slot = args.slots().next()?;
        Some(if self.session.db == 0 { slot } else { database_slot(self.session.db) })
    }
}

//! HOTKEYS.

use std::ops::RangeInclusive;

use slotwise_proto::commands::HotKeysCommand;
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::{SLOT_COUNT, Slot};

use super::slot_stats::slot_number;
use crate::commands::prelude::*;
use crate::engine::Engine;
use crate::watch::hot_keys::{Ranking, Survey};

pub fn handle(command: HotKeysCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let engine = &mut *cx.engine;
    engine.end_survey_if_due();
    match (command, engine.watch.survey.as_ref().is_some_and(Survey::is_active)) {
        (HotKeysCommand::Help, _) => return crate::commands::help::help(args, out),
        (HotKeysCommand::Get, _) => {
            match &engine.watch.survey {
                Some(survey) => report(engine, survey, out),
                None => out.null(),
            }
            return Ok(());
        }
        (HotKeysCommand::Start, true) => return Err(refusal("hotkey tracking session already in progress")),
        (HotKeysCommand::Reset, true) => {
            return Err(refusal("hotkey tracking session in progress, stop tracking first"));
        }
        (HotKeysCommand::Stop, false) => {
            out.null();
            return Ok(());
        }
        (HotKeysCommand::Start, false) => engine.watch.survey = Some(parse(engine, args)?),
        (HotKeysCommand::Reset, false) => engine.watch.survey = None,
        (HotKeysCommand::Stop, true) => engine.end_survey(),
    }
    engine.review_watch();
    out.ok();
    Ok(())
}

impl Engine {
    pub(crate) fn end_survey_if_due(&mut self) {
        let is_due = |survey: &Survey| survey.is_active() && survey.deadline.is_some_and(|time| time <= self.now());
        if self.watch.survey.as_ref().is_some_and(is_due) {
            self.end_survey();
            self.review_watch();
        }
    }

    fn end_survey(&mut self) {
        let end = (self.now(), (self.process.usage)());
        self.watch.survey.iter_mut().for_each(|survey| survey.end = Some(end));
    }
}

fn refusal(text: &str) -> CommandError {
    CommandError::quoting("ERR ", text.as_bytes(), "")
}

fn within(word: &[u8], range: RangeInclusive<i64>, complaint: &str) -> Outcome<i64> {
    parse_i64(word).filter(|number| range.contains(number)).ok_or_else(|| refusal(complaint))
}

fn parse(engine: &Engine, args: Args<'_>) -> Outcome<Survey> {
    let start = (engine.now(), (engine.process.usage)());
    let (mut survey, mut options) =
        (Survey { count: 10, sample_ratio: 1, start, ..Survey::default() }, args.options(3));
    if args.len() < 4 || &*keyword(args.at(2)) != b"METRICS" {
        return Err(refusal("METRICS parameter is required"));
    }
    for _ in 0..within(options.value()?, 1..=2, "METRICS count must be > 0 and <= 2")? {
        let missing = || refusal("METRICS count does not match number of metric types provided");
        let (ranking, name) = match &*options.next_keyword().ok_or_else(missing)? {
            b"CPU" => (&mut survey.by_time, "CPU"),
            b"NET" => (&mut survey.by_traffic, "NET"),
            _ => continue,
        };
        if ranking.replace(Ranking::default()).is_some() {
            return Err(refusal(&format!("METRICS {name} defined more than once!")));
        }
    }
    if survey.by_time.is_none() && survey.by_traffic.is_none() {
        return Err(refusal("METRICS no valid metrics passed. Supported: CPU|NET"));
    }
    while let Some(option) = options.next_keyword() {
        let value = options.value()?;
        match &*option {
            b"COUNT" => survey.count = within(value, 1..=64, "COUNT must be between 1 and 64")? as usize,
            b"DURATION" => {
                let seconds = within(value, 1..=1_000_000, "DURATION must be between 1 and 1000000")?;
                survey.deadline = Some(engine.now() + 1000 * seconds);
            }
            b"SAMPLE" => {
                survey.sample_ratio = within(value, 1..=i32::MAX.into(), "SAMPLE ratio must be positive")? as u32
            }
            b"SLOTS" if engine.cluster.is_none() => {
                return Err(refusal("SLOTS parameter cannot be used in non-cluster mode"));
            }
            b"SLOTS" if !survey.slots.is_empty() => return Err(refusal("SLOTS parameter already specified")),
            b"SLOTS" => {
                for _ in 0..within(value, 1..=SLOT_COUNT as i64, "SLOTS count must be between 1 and 16384")? {
                    let word = options.value().map_err(|_| refusal("not enough slot numbers provided"))?;
                    if !survey.slots.insert(slot_number(word)?) {
                        return Err(refusal("duplicate slot number"));
                    }
                }
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(survey)
}

fn report(engine: &Engine, survey: &Survey, out: &mut Reply) {
    let ((started, before), (ended, after)) =
        (survey.start, survey.end.unwrap_or((engine.now(), (engine.process.usage)())));
    let (has_slots, has_time) = (!survey.slots.is_empty(), survey.by_time.is_some());
    let is_sampled = has_slots && survey.sample_ratio > 1;
    let [all, selected, sampled] = [survey.all, survey.selected, survey.sampled];
    let figures = [
        (is_sampled, "sampled-commands-selected-slots-us", sampled.time / 1000),
        (has_slots, "all-commands-selected-slots-us", selected.time / 1000),
        (true, "all-commands-all-slots-us", all.time / 1000),
        (is_sampled, "net-bytes-sampled-commands-selected-slots", sampled.input + sampled.output),
        (has_slots, "net-bytes-all-commands-selected-slots", selected.input + selected.output),
        (true, "net-bytes-all-commands-all-slots", all.input + all.output),
        (true, "collection-start-time-unix-ms", started as u64),
        (true, "collection-duration-ms", ended.abs_diff(started)),
        (has_time, "total-cpu-time-user-ms", after.user_cpu.saturating_sub(before.user_cpu).as_millis() as u64),
        (has_time, "total-cpu-time-sys-ms", after.system_cpu.saturating_sub(before.system_cpu).as_millis() as u64),
        (survey.by_traffic.is_some(), "total-net-bytes", all.input + all.output),
    ];
    let figures: Vec<_> = figures.into_iter().filter(|(applies, ..)| *applies).collect();
    out.array(1);
    out.map(3 + figures.len() + usize::from(has_time) + usize::from(survey.by_traffic.is_some()));
    out.bulk("tracking-active");
    out.integer(u8::from(survey.is_active()));
    out.bulk("sample-ratio");
    out.integer(survey.sample_ratio);
    out.bulk("selected-slots");
    write_slots(engine, survey, out);
    for (_, name, figure) in figures {
        out.bulk(name);
        out.integer(figure);
    }
    for (name, ranking, unit) in [("by-cpu-time-us", &survey.by_time, 1000), ("by-net-bytes", &survey.by_traffic, 1)] {
        let Some(top) = ranking.as_ref().map(|ranking| ranking.top(survey.count)) else { continue };
        out.bulk(name);
        out.array(2 * top.len());
        for (key, score) in top {
            out.bulk(key);
            out.integer(score.div_ceil(unit));
        }
    }
}

fn write_slots(engine: &Engine, survey: &Survey, out: &mut Reply) {
    let is_surveyed = |slot: &Slot| match survey.slots.is_empty() {
        true => engine.cluster.as_ref().is_none_or(|cluster| cluster.topology().is_local(*slot)),
        false => survey.slots.contains(slot),
    };
    let slots: Vec<_> = (0..SLOT_COUNT as Slot).filter(is_surveyed).collect();
    let runs: Vec<_> = slots.chunk_by(|slot, next| slot + 1 == *next).collect();
    out.array(runs.len());
    for run in runs {
        let ends = &[run[0], run[run.len() - 1]][..run.len().min(2)];
        out.array(ends.len());
        ends.iter().for_each(|&slot| out.integer(slot));
    }
}

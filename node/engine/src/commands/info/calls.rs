//! The sections on the commands that have run.

use std::time::Duration;

use super::Report;
use crate::engine::Engine;

fn millis(time: Duration) -> String {
    format!("{:.2}", time.as_secs_f64() * 1000.0)
}

pub fn commands(engine: &Engine, report: &mut Report) {
    for (spec, tally) in engine.watch.tallies() {
        let (calls, micros, slow) = (tally.calls, tally.time / 1000, tally.slow);
        let each = tally.time as f64 / 1000.0 / calls.max(1) as f64;
        let mut line = format!("calls={calls},usec={micros},usec_per_call={each:.2}");
        line += &format!(",rejected_calls={},failed_calls={}", tally.rejections, tally.failures);
        if slow.count > 0 {
            let (count, sum, max) = (slow.count, millis(slow.total), millis(slow.longest));
            line += &format!(",slowlog_count={count},slowlog_time_ms_sum={sum},slowlog_time_ms_max={max}");
        }
        report.field(format_args!("cmdstat_{}", spec.name), line);
    }
}

/// Part of the Stats section.
pub fn totals(engine: &Engine, report: &mut Report) {
    let tallies = || engine.watch.tallies().map(|(_, tally)| tally);
    report.field("eventloop_duration_cmd_sum", tallies().map(|tally| tally.time).sum::<u64>() / 1000);
    let slow = tallies().map(|tally| tally.slow).reduce(|sum, more| sum.and(more)).unwrap_or_default();
    report.field("slowlog_commands_count", slow.count);
    report.field("slowlog_commands_time_ms_max", millis(slow.longest));
    report.field("slowlog_commands_time_ms_sum", millis(slow.total));
}

pub fn errors(engine: &Engine, report: &mut Report) {
    for (code, count) in &engine.stats.errors {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn latencies(engine: &Engine, report: &mut Report) {
    for (spec, tally) in engine.watch.tallies().filter(|_| engine.settings.latency_tracking) {
        let Some(times) = &tally.distribution else { continue };
        let describe = |&share: &f64| format!("p{share}={:.3}", times.value_at_percentile(share) as f64 / 1000.0);
        let percentiles: Vec<_> = engine.settings.latency_percentiles.0.iter().map(describe).collect();
        report.field(format_args!("latency_percentiles_usec_{}", spec.name), percentiles.join(","));
    }
}

pub fn hot_keys(engine: &Engine, report: &mut Report) {
    if let Some(survey) = &engine.watch.survey {
        report.field("hotkeys-tracking-active", u8::from(survey.is_active()));
    }
}

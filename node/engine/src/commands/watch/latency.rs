//! LATENCY.

use std::fmt::Write;

use slotwise_proto::commands::{LatencyCommand, Spec, lookup_full_name};

use crate::commands::prelude::*;
use crate::engine::Engine;
use crate::watch::Tally;
use crate::watch::stalls::History;

pub fn handle(command: LatencyCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let stalls = &mut cx.engine.watch.stalls;
    let named = || stalls.get_key_value(str::from_utf8(args.at(2)).ok()?);
    match command {
        LatencyCommand::Latest => {
            out.array(stalls.len());
            for (kind, history) in stalls.iter() {
                let latest = history.stalls[history.stalls.len() - 1];
                out.array(4);
                out.bulk(kind);
                out.integer(latest.at_seconds);
                out.integer(latest.millis);
                out.integer(history.longest_millis);
            }
        }
        LatencyCommand::History => {
            let history = named().map(|(_, history)| history.stalls.clone()).unwrap_or_default();
            out.array(history.len());
            for stall in history {
                out.array(2);
                out.integer(stall.at_seconds);
                out.integer(stall.millis);
            }
        }
        LatencyCommand::Graph => {
            let missing = || CommandError::quoting("ERR No samples available for event '", args.at(2), "'");
            let (kind, history) = named().ok_or_else(missing)?;
            out.verbatim(graph(kind, history));
        }
        LatencyCommand::Reset => {
            let before = stalls.len();
            stalls.retain(|kind, _| args.len() > 2 && !args.from(2).any(|name| name == kind.as_bytes()));
            out.integer(before - stalls.len());
        }
        LatencyCommand::Doctor => out.verbatim(diagnosis(cx.engine)),
        LatencyCommand::Histogram => histograms(cx.engine, args, out),
        LatencyCommand::Help => crate::commands::help::help(args, out)?,
    }
    Ok(())
}

fn graph(kind: &str, history: &History) -> String {
    const HEIGHT: u64 = 6;
    let millis = || history.stalls.iter().map(|stall| stall.millis);
    let (low, high, longest) = (millis().min().unwrap_or(0), millis().max().unwrap_or(0), history.longest_millis);
    let mut text = format!("{kind} - high {high} ms, low {low} ms (all time high {longest} ms)\n");
    for level in (0..HEIGHT).rev() {
        text.extend(millis().map(|millis| if millis * HEIGHT > high * level { '#' } else { ' ' }).chain(['\n']));
    }
    text
}

fn diagnosis(engine: &Engine) -> String {
    let threshold = engine.settings.latency_monitor_threshold.as_millis();
    let mut text = String::new();
    for (&kind, History { stalls, longest_millis }) in &engine.watch.stalls {
        let advice = match kind {
            "command" => "SLOWLOG GET names the commands.",
            "aof-write" => "The disk under the log is slow, or shared with other work.",
            "expire-cycle" => "Expiring, evicting or compacting was held up. Check for swapping.",
            _ => "That work is short by nature, so check for huge values, swapping or a lack of CPU.",
        };
        let (count, total) = (stalls.len() as u64, stalls.iter().map(|stall| stall.millis).sum::<u64>());
        _ = writeln!(
            text,
            "{kind}: {count} stalls of {} ms on average, {longest_millis} ms at worst. {advice}",
            total / count
        );
    }
    match threshold {
        _ if !text.is_empty() => text,
        0 => "Stalls are not recorded. Turn that on with CONFIG SET latency-monitor-threshold <milliseconds>.\n".into(),
        _ => format!("Nothing has stalled the node for {threshold} ms.\n"),
    }
}

fn histograms(engine: &mut Engine, args: Args<'_>, out: &mut Reply) {
    engine.watch.settle();
    let tracked: Vec<_> = engine.watch.tallies().filter(|(_, tally)| tally.distribution.is_some()).collect();
    let mut chosen: Vec<(&Spec, &Tally)> = if args.len() == 2 { tracked.clone() } else { Vec::new() };
    for spec in args.from(2).filter_map(lookup_full_name).flat_map(|spec| spec.subcommands.iter().chain([spec])) {
        if !chosen.iter().any(|(other, _)| other.name == spec.name) {
            chosen.extend(tracked.iter().find(|(other, _)| other.name == spec.name));
        }
    }
    out.map(chosen.len());
    for (spec, tally) in chosen {
        // Each bound is twice the last, and one that adds no calls is left out.
        let mut buckets: Vec<_> = (0..32).map(|power| (1_u64 << power, tally.calls_within(1000 << power))).collect();
        buckets.dedup_by_key(|(_, calls)| *calls);
        buckets.retain(|&(_, calls)| calls > 0);
        out.bulk(spec.name);
        out.map(2);
        out.bulk("calls");
        out.integer(buckets.last().map_or(0, |&(_, calls)| calls));
        out.bulk("histogram_usec");
        out.map(buckets.len());
        buckets.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| out.integer(number));
    }
}

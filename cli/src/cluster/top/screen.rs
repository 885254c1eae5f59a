//! Draws a sample.

use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Sparkline, SparklineBar};

use super::sample::{Sample, Shard};
use crate::cluster::slot_stats;
use crate::text;

/// More samples than a terminal is wide.
const HISTORY: usize = 512;

#[derive(Default)]
pub struct Screen {
    sample: Option<Sample>,
    /// Why the sample is old.
    failure: Option<String>,
    /// The cluster's commands a second, the latest last.
    history: Vec<u64>,
    first_row: usize,
}

impl Screen {
    pub fn update(&mut self, sample: Result<Sample>) {
        self.failure = sample.as_ref().err().map(|error| format!("{error:#}"));
        if let Ok(sample) = sample {
            self.history.push(sample.shards.iter().map(|shard| shard.ops_per_second).sum());
            self.history.drain(..self.history.len().saturating_sub(HISTORY));
            self.sample = Some(sample);
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        let last = self.sample.as_ref().map_or(0, |sample| sample.shards.len().saturating_sub(1));
        self.first_row = self.first_row.saturating_add_signed(rows).min(last);
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let Some(sample) = &self.sample else {
            return frame.render_widget(self.failure.as_deref().unwrap_or("Asking the nodes…"), frame.area());
        };
        let failure = self.failure.iter().map(|it| Line::from(format!("These figures are old: {it}")).red());
        let moves = sample.moves.iter().map(|it| Line::from(it.to_string()).cyan());
        let problems = sample.problems.iter().map(|it| Line::from(it.headline()).yellow());
        let news: Vec<_> = failure.chain(moves).chain(problems).take(6).collect();
        let rows = Constraint::Max(sample.shards.len() as u16 + 2);
        let (news_height, chart) = (Constraint::Length(news.len() as u16), Constraint::Length(6));
        let areas = Layout::vertical([Constraint::Length(2), rows, chart, chart, news_height, Constraint::Fill(1)]);
        let [title, table, load, heat, notes, _] = areas.areas(frame.area());

        frame.render_widget(summary(sample), title);
        let shown = &sample.shards[self.first_row.min(sample.shards.len())..];
        let text = fitted_table(shown, table.width.into());
        let colours = shown.iter().map(|shard| match shard.state {
            "serving" if shard.replicas_in_sync == shard.replicas => Color::Reset,
            "serving" => Color::Yellow,
            _ => Color::Red,
        });
        let mut lines = text.lines().map(Line::from);
        let heading = lines.next().map(Stylize::bold);
        let lines = heading.into_iter().chain(lines.zip(colours).map(|(line, colour)| line.fg(colour)));
        frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()), table);

        let recent = &self.history[self.history.len().saturating_sub(load.width.into())..];
        let title = format!("Commands a second, up to {} ", text::number(recent.iter().copied().max().unwrap_or(0)));
        frame.render_widget(Sparkline::default().block(section(title)).data(recent).green(), load);
        draw_heat(frame, sample, heat);
        frame.render_widget(Paragraph::new(news), notes);
    }
}

/// Leaves out the least needed columns until the rest fit.
fn fitted_table(shards: &[Shard], width: usize) -> String {
    const SPARE: [&str; 4] = [">NET/S", ">CLIENTS", ">SLOTS", ">CPU"];
    let without = |count: usize| {
        let kept: Vec<_> =
            (0..Shard::HEADINGS.len()).filter(|&at| !SPARE[..count].contains(&Shard::HEADINGS[at])).collect();
        let rows =
            shards.iter().map(Shard::cells).map(|cells| kept.iter().map(|&at| cells[at].clone()).collect::<Vec<_>>());
        text::table(kept.iter().map(|&at| Shard::HEADINGS[at]).collect::<Vec<_>>(), rows)
    };
    let fits = |table: &String| table.lines().all(|line| line.len() <= width);
    (0..SPARE.len()).map(without).find(fits).unwrap_or_else(|| without(SPARE.len()))
}

fn section(title: String) -> Block<'static> {
    Block::new().borders(Borders::TOP).title(title).fg(Color::Reset)
}

fn summary(sample: &Sample) -> Line<'static> {
    let sum = |figure: fn(&Shard) -> u64| sample.shards.iter().map(figure).sum::<u64>();
    let figures = [
        text::count(sample.shards.len(), "shard"),
        text::count(sum(|it| it.keys), "key"),
        text::size(sum(|it| it.memory_bytes)),
        format!("{} ops/s", text::number(sum(|it| it.ops_per_second))),
        text::count(sum(|it| it.clients), "client"),
    ];
    Line::from(vec!["Slotwise  ".bold(), text::list(figures).into(), "   q quits, ↑↓ scroll".dim()])
}

/// A column for each run of slots, as high as the root of their mean heat, so that one hot slot does not flatten the rest.
fn draw_heat(frame: &mut Frame<'_>, sample: &Sample, area: Rect) {
    let (slots, width) = (sample.heat.len(), usize::from(area.width));
    let column = |at: usize| {
        let run = &sample.heat[at * slots / width..(at + 1) * slots / width];
        run.iter().sum::<u64>() * 1024 / run.len().max(1) as u64
    };
    let columns: Vec<_> = (0..width).map(column).collect();
    let mean = columns.iter().sum::<u64>() / width.max(1) as u64;
    let bar = |heat: u64| {
        let colour = [(4, Color::Red), (2, Color::Yellow)].into_iter().find(|(times, _)| heat > times * mean);
        SparklineBar::from(heat.isqrt()).style(Some(colour.map_or(Color::Blue, |(_, colour)| colour).into()))
    };
    let hint = if sample.heat_unit == slot_stats::CPU { "" } else { "(by CPU time with cluster-slot-stats-enabled) " };
    let block = section(format!("Slots 0 to 16383, by {} {hint}", sample.heat_name()));
    let block = block.title_bottom(format!("Hottest: {}", sample.hottest()));
    frame.render_widget(Sparkline::default().block(block).data(columns.into_iter().map(bar)), area);
}

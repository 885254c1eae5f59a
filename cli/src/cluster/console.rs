//! How every verb talks to its user: a plan, a question, progress, and a report as text or JSON.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::replies::printable;
use crate::{interrupt, text};

#[derive(Args)]
pub struct Console {
    /// Do not ask for confirmation
    #[arg(long, short, global = true)]
    yes: bool,
    /// Show the plan, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print one JSON object, and nothing else on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// The steps that were agreed to.
    #[arg(skip)]
    approved: Option<Vec<Json>>,
    #[arg(skip)]
    has_reported: bool,
}

/// What a verb is about to do.
#[derive(Default)]
pub struct Plan {
    steps: Vec<Json>,
    notes: Vec<&'static str>,
}

impl Plan {
    /// Scripts get `action` and the fields of `details` beside the sentence.
    pub fn step(&mut self, action: &str, text: impl Display, mut details: Json) {
        details["action"] = action.into();
        details["text"] = text.to_string().into();
        self.steps.push(details);
    }

    /// Something that a person should know before agreeing.
    pub fn note(&mut self, text: &'static str) {
        self.notes.push(text);
    }

    pub fn append(&mut self, later: Self) {
        self.steps.extend(later.steps);
        self.notes.extend(later.notes);
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }
}

impl Console {
    /// Shows the plan, and says whether to carry it out. From then on Ctrl-C is caught. If not, the verb has nothing
    /// more to print.
    pub fn approve(&mut self, plan: Plan, question: &str) -> Result<bool> {
        let lines = plan.steps.iter().filter_map(|step| step["text"].as_str()).map(printable);
        let text = lines.fold("Plan:\n".to_owned(), |text, line| format!("{text}  {line}\n"));
        let text = plan.notes.iter().fold(text, |text, note| format!("{text}{note}\n"));
        if self.dry_run {
            self.print(
                json!({ "plan": plan.steps, "changed": false }),
                text + "Nothing was changed: this is a dry run.\n",
            )?;
            return Ok(false);
        }
        eprint!("{text}");
        if !self.yes {
            eprint!("{question} [y/N] ");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase();
            if !io::stdin().is_terminal() {
                eprintln!();
            }
            ensure!(answer == "y" || answer == "yes", "nothing was changed: answer yes, or pass --yes");
        }
        self.approved = Some(plan.steps);
        interrupt::catch().map(|()| true)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// In place of a plan.
    pub fn nothing_to_do(&mut self, reason: impl Display) -> Result<()> {
        self.print(json!({ "plan": [], "changed": false }), format_args!("Nothing to do: {reason}.\n"))
    }

    /// The verb's result. In JSON, the plan goes with it.
    pub fn report(&mut self, report: &(impl Serialize + Display)) -> Result<()> {
        let mut object = serde_json::to_value(report)?;
        if let Some(steps) = self.approved.take() {
            (object["plan"], object["changed"]) = (steps.into(), true.into());
        }
        self.print(object, report)
    }

    /// Gives scripts a failure too as JSON.
    pub fn report_failure(&mut self, error: &anyhow::Error) {
        if self.json && !self.has_reported {
            _ = self.print(json!({ "error": format!("{error:#}") }), "");
        }
    }

    fn print(&mut self, object: Json, text: impl Display) -> Result<()> {
        self.has_reported = true;
        let text = if self.json { format!("{object:#}\n") } else { text.to_string() };
        match io::stdout().write_all(text.as_bytes()) {
            // As after `| head`.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    Count(&'static str),
}

/// A bar with the rate and the time left. It is drawn on standard error, if that is a terminal.
pub fn progress(work: &str, total: u64, unit: Unit) -> ProgressBar {
    let figures = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let (done, total, rate) = (state.pos(), state.len().unwrap_or(0), state.per_sec() as u64);
        _ = match unit {
            Unit::Bytes => write!(out, "{} of {}, {}/s", text::size(done), text::size(total), text::size(rate)),
            Unit::Count(noun) => {
                write!(out, "{} of {}, {}/s", text::number(done), text::count(total, noun), text::number(rate))
            }
        };
        if done > 0 {
            _ = write!(out, ", {:#} left", HumanDuration(state.eta()));
        }
    };
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {figures}{msg}");
    animate(ProgressBar::new(total), style.expect("the template is sound").with_key("figures", figures), work)
}

/// For a wait of unknown length.
pub fn spinner(work: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} ({elapsed}){wide_msg}");
    animate(ProgressBar::new_spinner(), style.expect("the template is sound"), work)
}

fn animate(bar: ProgressBar, style: ProgressStyle, work: &str) -> ProgressBar {
    let bar = bar.with_style(style).with_prefix(work.to_owned()).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

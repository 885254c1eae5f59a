//! `top`: a live view of the shards.

mod sample;
mod screen;

use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::sample::{Sample, Sampler};
use self::screen::Screen;
use super::Entry;
use super::console::Console;
use crate::interrupt;
use crate::remote::Access;

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    entry: Entry,
    /// The time between samples
    #[arg(long, default_value = "1", value_name = "SECONDS", value_parser = parse_interval)]
    interval: Duration,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected from 0.1 to 3600")
}

impl Top {
    /// Without a terminal, it prints one sample.
    pub fn run(self, console: &mut Console, access: &Access) -> Result<()> {
        let mut sampler = Sampler::start(&self.entry.node, access)?;
        if console.json || !io::stdout().is_terminal() {
            thread::sleep(self.interval);
            return console.report(&sampler.next()?);
        }
        let (sender, samples) = mpsc::sync_channel(1);
        // On a thread of its own, so that a frozen node does not freeze the keyboard.
        thread::spawn(move || {
            thread::sleep(self.interval.min(Duration::from_millis(200)));
            while sender.send(sampler.next()).is_ok() {
                thread::sleep(self.interval);
            }
        });
        interrupt::catch()?;
        let mut terminal = ratatui::try_init().context("cannot use the terminal")?;
        let outcome = show(&mut terminal, &samples);
        ratatui::restore();
        outcome
    }
}

fn show(terminal: &mut DefaultTerminal, samples: &mpsc::Receiver<Result<Sample>>) -> Result<()> {
    let mut screen = Screen::default();
    while !interrupt::is_raised() {
        samples.try_iter().for_each(|sample| screen.update(sample));
        terminal.draw(|frame| screen.draw(frame))?;
        if event::poll(Duration::from_millis(100))?
            && let Event::Key(key) = event::read()?
        {
            match key.code {
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Up | KeyCode::Char('k') => screen.scroll(-1),
                KeyCode::Down | KeyCode::Char('j') => screen.scroll(1),
                _ => {}
            }
        }
    }
    Ok(())
}

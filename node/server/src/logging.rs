//! Where messages go, and which of them.

use std::fs::OpenOptions;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use anyhow::Context;
use slotwise_settings::{LogFormat, LogLevel};
use tracing::Level;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

static THRESHOLD: AtomicU8 = AtomicU8::new(LogLevel::Notice as u8);

pub fn start(level: LogLevel, format: LogFormat, file: Option<&Path>) -> anyhow::Result<()> {
    let writer = match file {
        None => BoxMakeWriter::new(std::io::stdout),
        Some(path) => {
            let file = OpenOptions::new().create(true).append(true).open(path);
            BoxMakeWriter::new(file.with_context(|| format!("cannot open logfile {path:?}"))?)
        }
    };
    set_level(level);
    let filter = dynamic_filter_fn(|metadata, _| {
        let level = match *metadata.level() {
            Level::ERROR | Level::WARN => LogLevel::Warning,
            Level::INFO => LogLevel::Notice,
            Level::DEBUG => LogLevel::Verbose,
            Level::TRACE => LogLevel::Debug,
        };
        level as u8 >= THRESHOLD.load(Relaxed)
    })
    .with_callsite_filter(|metadata| match metadata.target().starts_with("slotwise") {
        true => tracing::subscriber::Interest::sometimes(),
        false => tracing::subscriber::Interest::never(),
    });
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(filter).with(lines).try_init()?)
}

pub fn set_level(level: LogLevel) {
    THRESHOLD.store(level as u8, Relaxed);
}

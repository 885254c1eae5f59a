//! The values of the settings that say what is measured.

use crate::forms::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// The last two are Valkey's names for its formats of text.
    pub(crate) const NAMES: &[(&str, Self)] =
        &[("text", Self::Text), ("json", Self::Json), ("legacy", Self::Text), ("logfmt", Self::Text)];
}

/// Each is from 0 to 100.
#[derive(Clone, Debug, PartialEq)]
pub struct Percentiles(pub Vec<f64>);

impl Eq for Percentiles {}

impl Words for Percentiles {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        let parse = |word: &&str| match word.parse() {
            Ok(percentile @ 0.0..=100.0) => Ok(percentile),
            Ok(_) => Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]"),
            Err(_) => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        self.0 = words.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        self.0.iter().map(f64::to_string).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotMetrics {
    pub cpu: bool,
    pub net: bool,
    pub memory: bool,
}

impl Words for SlotMetrics {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        *self = Self::default();
        for word in words {
            match &*word.to_ascii_lowercase() {
                "no" => {}
                "yes" => *self = Self { cpu: true, net: true, memory: true },
                "cpu" => self.cpu = true,
                "net" => self.net = true,
                "mem" => self.memory = true,
                _ => return Err("argument(s) must be one of the following: no, yes, cpu, net, mem".into()),
            }
        }
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        let chosen =
            [(self.cpu, "cpu"), (self.net, "net"), (self.memory, "mem")].into_iter().filter(|(is_on, _)| *is_on);
        match chosen.map(|(_, name)| name.to_owned()).collect::<Vec<_>>() {
            names if names.is_empty() => vec!["no".into()],
            names if names.len() == 3 => vec!["yes".into()],
            names => names,
        }
    }
}

//! The settings for Linux's out-of-memory killer.

use crate::Settings;
use crate::forms::{WRONG_COUNT, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomScoring {
    Off,
    Relative,
    Absolute,
}

impl OomScoring {
    pub(crate) const NAMES: &[(&str, Self)] =
        &[("no", Self::Off), ("yes", Self::Relative), ("relative", Self::Relative), ("absolute", Self::Absolute)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OomScores(pub(crate) [i32; 3]);

impl Words for OomScores {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        const INVALID: &str = "Invalid oom-score-adj-values, elements must be between -2000 and 2000.";
        let words: &[&str; 3] = words.try_into().map_err(|_| WRONG_COUNT)?;
        for (score, word) in self.0.iter_mut().zip(words) {
            *score = word.parse().ok().filter(|score| (-2000..=2000).contains(score)).ok_or(INVALID)?;
        }
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        self.0.map(|score| score.to_string()).into()
    }
}

impl Settings {
    /// The score for a process that started with `first`.
    pub fn oom_score(&self, first: i32, is_primary: bool) -> i32 {
        let score = self.oom_scores.0[usize::from(!is_primary)];
        match self.oom_score_adj {
            OomScoring::Off => first,
            OomScoring::Relative => first + score,
            OomScoring::Absolute => score,
        }
        .clamp(-1000, 1000)
    }
}

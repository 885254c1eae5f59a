//! Keeps the score for Linux's out-of-memory killer as the settings and the node's role ask.

use std::fs;

use slotwise_engine::Engine;

const PATH: &str = "/proc/self/oom_score_adj";

pub struct OomScore {
    first: i32,
    last_wanted: i32,
}

impl OomScore {
    pub fn read() -> Self {
        let first = fs::read_to_string(PATH).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        Self { first, last_wanted: first }
    }

    pub fn review(&mut self, engine: &Engine) {
        let wanted = engine.settings.oom_score(self.first, engine.replication.is_primary());
        if std::mem::replace(&mut self.last_wanted, wanted) != wanted
            && let Err(error) = fs::write(PATH, wanted.to_string())
        {
            tracing::warn!("cannot set {PATH} to {wanted}, as oom-score-adj asks: {error}");
        }
    }
}

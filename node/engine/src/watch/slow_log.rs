//! The latest slow commands.

use std::collections::VecDeque;
use std::time::Duration;

use slotwise_proto::resp::Reply;

use super::redaction::redacted;
use super::tally::SlowCalls;
use crate::args::Args;
use crate::context::Context;

pub(crate) struct Entry {
    id: u64,
    at_seconds: i64,
    took: Duration,
    words: Vec<Vec<u8>>,
    address: String,
    client_name: String,
}

#[derive(Default)]
pub(crate) struct SlowLog {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

impl Entry {
    pub fn write(&self, out: &mut Reply) {
        out.array(6);
        out.integer(self.id);
        out.integer(self.at_seconds);
        out.integer(self.took.as_micros());
        out.bulks(&self.words);
        out.bulk(&self.address);
        out.bulk(&self.client_name);
    }
}

impl Context<'_> {
    pub(super) fn log_if_slow(&mut self, args: Args<'_>, took: Duration) {
        let settings = &self.engine.settings;
        if !u128::try_from(settings.slowlog_log_slower_than).is_ok_and(|least| took.as_micros() >= least) {
            return;
        }
        let (most_words, most_bytes) = (settings.slowlog_entry_max_argc, settings.slowlog_entry_max_string_len);
        let clip = |word: &[u8]| match word.split_at_checked(most_bytes) {
            Some((head, rest @ [_, ..])) => [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat(),
            _ => word.to_vec(),
        };
        let mut words: Vec<_> = redacted(args).take(most_words).map(clip).collect();
        if args.len() > most_words {
            words[most_words - 1] = format!("... ({} more arguments)", args.len() - most_words + 1).into();
        }
        let (at_seconds, watch) = (self.now() / 1000, &mut self.engine.watch);
        let (address, client_name) = (self.session.address(settings), self.session.name.clone());
        let log = &mut watch.slow_log;
        log.entries.push_front(Entry { id: log.next_id, at_seconds, took, words, address, client_name });
        log.entries.truncate(settings.slowlog_max_len);
        log.next_id += 1;
        let slow = &mut watch.tally(args.spec).slow;
        *slow = slow.and(SlowCalls { count: 1, total: took, longest: took });
    }
}

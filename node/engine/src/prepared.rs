//! Requests that are ready to run: parsed, their commands looked up, and their keys hashed and prefetched.

use std::ops::Range;

use slotwise_proto::commands::{Id, Spec, resolve};
use slotwise_proto::resp::Batch;
use slotwise_store::{Db, Guess, Key};

use crate::args::{Args, Call, HashedKey};
use crate::commands::sought_member;

/// Hashing this many keys takes about as long as a table takes to come from memory.
const TABLE_LEAD: usize = 4;

/// It holds positions only, and is reused. Methods that take `input` need the bytes that were parsed.
#[derive(Default)]
pub(crate) struct Prepared {
    pub batch: Batch,
    /// Per request: its command if that is known and has a valid arity, and its part of `keys`.
    commands: Vec<(Option<&'static Spec>, Range<usize>)>,
    keys: Vec<HashedKey>,
    /// One for each key, while they are being prefetched.
    guesses: Vec<Option<Guess>>,
}

impl Prepared {
    pub fn clear(&mut self) {
        self.batch.clear();
        self.commands.clear();
        self.keys.clear();
    }

    /// Adds a request that was prepared elsewhere, and whose bytes are now at `start` of the input.
    #[inline]
    pub fn push(&mut self, args: Args<'_>, start: usize) {
        let first_key = self.keys.len();
        self.batch.push(*args, start);
        self.keys.extend_from_slice(args.hashed_keys());
        self.commands.push((Some(args.spec), first_key..self.keys.len()));
    }

    /// The bytes that its requests take here.
    pub fn footprint(&self) -> usize {
        self.batch.footprint() + size_of_val(&self.commands[..]) + size_of_val(&self.keys[..])
    }

    /// Makes some commands count as unknown.
    #[cold]
    pub fn forget(&mut self, is_hidden: impl Fn(&Spec) -> bool) {
        self.commands.iter_mut().for_each(|(spec, _)| *spec = spec.filter(|spec| !is_hidden(spec)));
    }

    pub fn calls<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = Call<'a>> {
        (0..self.commands.len()).filter_map(move |index| self.call(input, index))
    }

    /// `None` if the request names no command.
    #[inline(always)]
    pub fn call<'a>(&'a self, input: &'a [u8], index: usize) -> Option<Call<'a>> {
        let (spec, keys) = &self.commands[index];
        Some(Call::new((*spec)?, self.batch.args(input, index), &self.keys[keys.clone()]))
    }

    /// Looks up the batch's commands, and brings its keys' entries into the cache.
    #[inline]
    pub fn prepare(&mut self, input: &[u8], db: &Db) {
        const KEYS_KEPT: usize = 64 * 1024;
        self.commands.clear();
        self.keys.clear();
        self.keys.shrink_to(KEYS_KEPT);
        let mut has_collections = false;
        for index in 0..self.batch.len() {
            let (words, first_key) = (self.batch.args(input, index), self.keys.len());
            let spec = resolve(words);
            if let Some(spec) = spec {
                has_collections |= !matches!(spec.id, Id::String(_) | Id::Key(_));
                spec.for_each_key(
                    words,
                    #[inline(always)]
                    |position| {
                        let key = Key::new(words.at(position));
                        db.prefetch_table(key);
                        // An earlier key's table has arrived by now, and its bucket can come while the next are hashed.
                        if let Some(earlier) = self.keys.len().checked_sub(TABLE_LEAD) {
                            db.prefetch_bucket(self.keys[earlier].without_bytes());
                        }
                        self.keys.push(HashedKey::new(position, key));
                    },
                );
            }
            self.commands.push((spec, first_key..self.keys.len()));
        }
        if self.keys.len() < 2 {
            return;
        }
        let latest = &self.keys[self.keys.len().saturating_sub(TABLE_LEAD)..];
        latest.iter().for_each(|key| db.prefetch_bucket(key.without_bytes()));
        db.prefetch_entries(self.keys.iter().map(|key| key.without_bytes()), &mut self.guesses);
        if has_collections {
            db.prefetch_collections(self.commands.iter().enumerate().filter_map(|(index, (spec, keys))| {
                let guess = self.guesses[keys.clone()].first()?.filter(|&guess| db.has_more_to_fetch(guess))?;
                Some((guess, sought_member((*spec)?.id, self.batch.args(input, index))?))
            }));
        }
    }
}

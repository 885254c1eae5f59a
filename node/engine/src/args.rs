//! A request as a handler sees it: its words, its command, and its keys with their hashes.

use std::ops::Deref;

use slotwise_proto::commands::Spec;
use slotwise_proto::number::{parse_f64, parse_i64};
use slotwise_proto::resp;
use slotwise_proto::slot::Slot;
use slotwise_store::Key;

use crate::error::{CommandError, Outcome};

/// What was worked out about a key before its command ran.
#[derive(Clone, Copy)]
pub struct HashedKey {
    position: u32,
    slot: Slot,
    hash: u64,
}

impl HashedKey {
    #[inline]
    pub fn new(position: usize, key: Key<'_>) -> Self {
        Self { position: position as u32, slot: key.slot, hash: key.hash }
    }

    #[inline]
    fn of(self, words: resp::Args<'_>) -> Key<'_> {
        Key { bytes: words.at(self.position as usize), hash: self.hash, slot: self.slot }
    }

    /// Enough of the key for prefetching, which reads no key bytes.
    #[inline]
    pub fn without_bytes(self) -> Key<'static> {
        Key { bytes: &[], hash: self.hash, slot: self.slot }
    }
}

/// A request whose command is known, and whose arity has been checked.
pub struct Call<'a> {
    spec: &'static Spec,
    words: resp::Args<'a>,
    keys: &'a [HashedKey],
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(spec: &'static Spec, words: resp::Args<'a>, keys: &'a [HashedKey]) -> Self {
        Self { spec, words, keys }
    }

    /// Hashes the keys of a request that came in no batch.
    pub fn with<T>(spec: &'static Spec, words: resp::Args<'_>, run: impl FnOnce(Args<'_>) -> T) -> T {
        let keys: Vec<_> = spec.keys(words).map(|at| HashedKey::new(at, Key::new(words.at(at)))).collect();
        run(Call::new(spec, words, &keys).args())
    }

    #[inline]
    pub fn args(&self) -> Args<'_> {
        Args { spec: self.spec, call: self }
    }

    /// Every key that the command table finds in the request.
    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key<'a>> + Clone + use<'a> {
        let words = self.words;
        self.keys.iter().map(move |key| key.of(words))
    }
}

/// A [`Call`] in a form that is passed in registers. It has the methods of [`resp::Args`] too.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub spec: &'static Spec,
    call: &'a Call<'a>,
}

impl<'a> Deref for Args<'a> {
    type Target = resp::Args<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.call.words
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub fn with_spec(self, spec: &'static Spec) -> Self {
        Self { spec, ..self }
    }

    #[inline(always)]
    pub fn key(self, position: usize) -> Key<'a> {
        match self.call.keys.first() {
            Some(first) if first.position as usize == position => first.of(*self),
            _ => self.later_key(position),
        }
    }

    fn later_key(self, position: usize) -> Key<'a> {
        match self.call.keys.binary_search_by_key(&position, |key| key.position as usize) {
            Ok(at) => self.call.keys[at].of(*self),
            Err(_) => Key::new(self.at(position)),
        }
    }

    #[inline]
    pub fn hashed_keys(self) -> &'a [HashedKey] {
        self.call.keys
    }

    #[inline]
    pub fn keys(self) -> impl ExactSizeIterator<Item = Key<'a>> + Clone {
        self.call.keys()
    }

    #[inline]
    pub fn slots(self) -> impl Iterator<Item = Slot> {
        self.call.keys.iter().map(|key| key.slot)
    }

    #[inline]
    pub fn integer(self, position: usize) -> Outcome<i64> {
        integer(self.at(position))
    }

    #[inline]
    pub fn double(self, position: usize) -> Outcome<f64> {
        if let Some(number) = parse_f64(self.at(position)) { Ok(number) } else { Err(CommandError::NotFloat) }
    }

    /// The words from `start` on, read as options.
    #[inline]
    pub fn options(self, start: usize) -> Options<'a> {
        Options { words: *self, next: start }
    }

    /// For a subcommand whose row allows more arguments than it takes.
    pub fn wrong_subcommand_arity(self) -> CommandError {
        let advice = format!("'. Try {} HELP.", self.spec.name.split('|').next().unwrap_or_default().to_uppercase());
        CommandError::quoting("ERR unknown subcommand or wrong number of arguments for '", self.at(1), advice)
    }

    pub fn wrong_arity(self) -> CommandError {
        CommandError::Arity(self.spec.name)
    }
}

// Here and in other hot code, `ok_or` would make an error and drop it, which costs as much as the parsing.
#[inline]
pub fn integer(word: &[u8]) -> Outcome<i64> {
    if let Some(number) = parse_i64(word) { Ok(number) } else { Err(CommandError::NotInteger) }
}

pub fn integer_within(word: &[u8], min: i64, max: i64) -> Outcome<i64> {
    Some(integer(word)?).filter(|value| (min..=max).contains(value)).ok_or(CommandError::OutOfRange(min, max))
}

/// A word in upper case, for matching: `match &*keyword(word) { b"NX" => ... }`.
pub struct Keyword {
    bytes: [u8; Self::LONGEST],
    len: usize,
}

impl Keyword {
    const LONGEST: usize = 24;
}

/// A word that is too long to be a keyword matches none.
#[inline]
pub fn keyword(word: &[u8]) -> Keyword {
    let (mut bytes, len) = ([0; Keyword::LONGEST], word.len().min(Keyword::LONGEST));
    bytes.iter_mut().zip(word).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
    Keyword { bytes, len }
}

impl Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Walks a request's trailing options.
pub struct Options<'a> {
    words: resp::Args<'a>,
    next: usize,
}

impl<'a> Options<'a> {
    #[inline]
    pub fn next_keyword(&mut self) -> Option<Keyword> {
        let word = self.words.get(self.next)?;
        self.next += 1;
        Some(keyword(word))
    }

    /// The next word, which the last keyword needs.
    #[inline]
    pub fn value(&mut self) -> Outcome<&'a [u8]> {
        let Some(word) = self.words.get(self.next) else { return Err(CommandError::Syntax) };
        self.next += 1;
        Ok(word)
    }

    #[inline]
    pub fn integer(&mut self) -> Outcome<i64> {
        integer(self.value()?)
    }

    /// The word that was read last, as the client spelled it.
    pub fn last(&self) -> &'a [u8] {
        self.words.at(self.next - 1)
    }

    pub fn remaining(&self) -> usize {
        self.words.len().saturating_sub(self.next)
    }
}

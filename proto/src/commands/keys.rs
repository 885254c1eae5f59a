//! Where a request's keys are.

use super::KeyFlags;
use crate::number::parse_i64;
use crate::resp::Args;

/// A run of keys in a request, and how the command uses them.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub positions: Positions,
    pub flags: KeyFlags,
}

/// Which arguments are keys. The command's name is argument 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Positions {
    /// One argument.
    At(u8),
    /// Each argument from `first` to `last`, inclusive.
    Span { first: u8, last: u8 },
    /// Every `step`th argument from `first` to the end of the request.
    Rest { first: u8, step: u8 },
    /// Each argument from `first` on, except the last of the request.
    AllButLast { first: u8 },
    /// The operand of the last option `word`, among the options from `from` on.
    AfterWord { word: &'static str, from: u8 },
    /// The first half of the arguments after the option STREAMS, which is at `from` or later.
    Streams { from: u8 },
    /// The operand of SORT's last STORE.
    SortTarget,
    /// MIGRATE's one key, unless it has the option KEYS.
    MigrateKey,
    /// The arguments after MIGRATE's KEYS.
    MigrateKeys,
    /// Keys that the request does not name, such as those of SORT's patterns.
    Unknown,
    /// Every `step`th argument after `count_at`, which says how many keys there are.
    Counted { count_at: u8, step: u8 },
}

/// The positions `next`, `next + step`, ... that lie below `end`.
#[derive(Clone, Copy, Default)]
struct Run {
    next: usize,
    end: usize,
    step: usize,
}

impl Positions {
    /// `None` if the count of keys is not a number, or promises more than the request holds.
    #[inline]
    fn resolve(self, args: Args<'_>) -> Option<Run> {
        let (first, end, step) = match self {
            Self::At(at) => (at, usize::from(at) + 1, 1),
            Self::Span { first, last } => (first, usize::from(last) + 1, 1),
            Self::Rest { first, step } => (first, args.len(), step),
            Self::AllButLast { first } => (first, args.len().saturating_sub(1), 1),
            Self::AfterWord { word, from } => return Some(operand(args, word, from.into())),
            Self::Streams { .. } => return streams(args),
            Self::SortTarget => return Some(operand(args, "STORE", 2)),
            Self::MigrateKey => (3, if migrate_keys(args).is_some() { 0 } else { 4 }, 1),
            Self::MigrateKeys => return Some(migrate_keys(args).unwrap_or_default()),
            Self::Unknown => return Some(Run::default()),
            Self::Counted { count_at, step } => (count_at + 1, counted_end(args, count_at.into(), step.into())?, step),
        };
        Some(Run { next: first.into(), end: end.min(args.len()), step: step.into() })
    }
}

/// Steps over other options' operands, so that a key or a pattern that reads like `word` is not taken for it.
fn operand(args: Args<'_>, word: &str, mut at: usize) -> Run {
    let mut found = Run::default();
    while at + 1 < args.len() {
        let is = |name: &str| args.at(at).eq_ignore_ascii_case(name.as_bytes());
        if is(word) {
            found = Run { next: at + 1, end: at + 2, step: 1 };
        }
        at += if ["STORE", "STOREDIST", "BY", "GET"].into_iter().any(is) { 2 } else { 1 };
    }
    found
}

/// Steps over other options' operands, as a group or a consumer may be called STREAMS.
fn streams(args: Args<'_>) -> Option<Run> {
    let mut at = 1;
    loop {
        let word = args.get(at)?;
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        if is("STREAMS") {
            let rest = args.len() - at - 1;
            return rest.is_multiple_of(2).then_some(Run { next: at + 1, end: at + 1 + rest / 2, step: 1 });
        }
        at += if is("GROUP") { 3 } else { 1 + usize::from(["COUNT", "BLOCK", "CLAIM"].into_iter().any(is)) };
    }
}

/// Steps over passwords, which may read like KEYS.
fn migrate_keys(args: Args<'_>) -> Option<Run> {
    let mut at = 6;
    loop {
        let word = args.get(at)?;
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        if is("KEYS") {
            return args.at(3).is_empty().then_some(Run { next: at + 1, end: args.len(), step: 1 });
        }
        at += 1 + usize::from(is("AUTH")) + 2 * usize::from(is("AUTH2"));
    }
}

fn counted_end(args: Args<'_>, count_at: usize, step: usize) -> Option<usize> {
    let count = usize::try_from(parse_i64(args.get(count_at)?)?).ok()?;
    let end = count.checked_mul(step)?.checked_add(count_at + 1)?;
    (count > 0 && end <= args.len()).then_some(end)
}

/// Walks the keys of one request.
pub(super) struct KeyPositions<'a> {
    args: Args<'a>,
    specs: &'static [KeySpec],
    run: Run,
    flags: KeyFlags,
}

impl<'a> KeyPositions<'a> {
    #[inline]
    pub(super) fn new(specs: &'static [KeySpec], args: Args<'a>) -> Self {
        // A bad count voids the keys before it too. One in the first spec is caught as the walk begins.
        let well_formed = specs.iter().skip(1).all(|spec| spec.positions.resolve(args).is_some());
        Self { args, specs: if well_formed { specs } else { &[] }, run: Run::default(), flags: KeyFlags::empty() }
    }
}

impl Iterator for KeyPositions<'_> {
    type Item = (usize, KeyFlags);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.run.next >= self.run.end {
            let (spec, rest) = self.specs.split_first()?;
            self.run = spec.positions.resolve(self.args)?;
            (self.specs, self.flags) = (rest, spec.flags);
        }
        let position = self.run.next;
        self.run.next += self.run.step;
        Some((position, self.flags))
    }
}

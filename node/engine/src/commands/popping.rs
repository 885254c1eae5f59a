//! Popping from the first of several keys that has anything, for lists and sorted sets alike.

use std::ops::Range;

use slotwise_store::collections::End;
use slotwise_store::{EntryMut, Key, UnixMillis};

use super::collection::{at_least, named_end};
use super::prelude::*;
use crate::blocking::Block;

/// A type that is popped from either end. Pairs have the front's first.
pub trait Queue {
    const TYPE_NAME: &'static str;
    const END_NAMES: [&'static [u8]; 2];
    const POP_COMMANDS: [&'static [u8]; 2];
    /// The items of a reply that one element takes, unless it is nested.
    const ITEMS_EACH: usize;

    fn pop_event(end: End) -> Event;
    fn len(entry: &EntryMut<'_>) -> Outcome<usize>;
    /// Removes `count` elements, which it has, and writes them. Each of several items has an array if `is_nested`.
    fn pop(entry: &mut EntryMut<'_>, end: End, count: usize, is_nested: bool, out: &mut Reply) -> Outcome;
}

/// `numkeys key... end [COUNT count]`, as LMPOP and ZMPOP take it.
struct Request {
    /// The positions of the keys.
    keys: Range<usize>,
    end: End,
    /// `None` for the commands that take one element, and nest nothing.
    count: Option<usize>,
}

impl Request {
    fn parse<Q: Queue>(args: Args<'_>, start: usize) -> Outcome<Self> {
        let key_count = at_least(args.at(start), 1, || CommandError::MustBePositive("numkeys"))?;
        let keys = start + 1..start + 1 + key_count;
        let mut options = args.options(keys.end);
        let (end, mut count) = (named_end(options.value()?, Q::END_NAMES)?, None);
        while let Some(option) = options.next_keyword() {
            if &*option != b"COUNT" || count.is_some() {
                return Err(CommandError::Syntax);
            }
            count = Some(at_least(options.value()?, 1, || CommandError::MustBePositive("count"))?);
        }
        Ok(Self { keys, end, count: count.or(Some(1)) })
    }

    /// With a deadline, it blocks if no key has anything.
    fn run<Q: Queue>(
        self,
        cx: &mut Context<'_>,
        args: Args<'_>,
        deadline: Option<UnixMillis>,
        out: &mut Reply,
    ) -> Outcome {
        for position in self.keys.clone() {
            if self.pop::<Q>(cx, args.key(position), out)? {
                return Ok(());
            }
        }
        if !deadline.is_some_and(|deadline| cx.block(args, Block::on(self.keys, Q::TYPE_NAME, deadline))) {
            out.null_array();
        }
        Ok(())
    }

    /// Answers with the key's name and the elements, unless it has none.
    fn pop<Q: Queue>(&self, cx: &mut Context<'_>, key: Key<'_>, out: &mut Reply) -> Outcome<bool> {
        let mut entry = cx.write(key, Q::pop_event(self.end));
        let count = self.count.unwrap_or(1).min(Q::len(&entry)?);
        if count == 0 {
            return Ok(false);
        }
        out.array(if self.count.is_some() { 2 } else { 1 + Q::ITEMS_EACH });
        out.bulk(key.bytes);
        self.count.inspect(|_| out.array(count));
        Q::pop(&mut entry, self.end, count, self.count.is_some(), out)?;
        drop(entry);
        let (command, mut digits) = (Q::POP_COMMANDS[usize::from(self.end == End::Back)], itoa::Buffer::new());
        match self.count {
            Some(_) => cx.journal(&[command, key.bytes, digits.format(count).as_bytes()]),
            None => cx.journal(&[command, key.bytes]),
        }
        Ok(true)
    }
}

/// LMPOP or ZMPOP, or with `blocks` BLMPOP or BZMPOP.
pub fn pop_many<Q: Queue>(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, blocks: bool) -> Outcome {
    let request = Request::parse::<Q>(args, 1 + usize::from(blocks))?;
    let deadline = blocks.then(|| cx.deadline_in_seconds(args.at(1))).transpose()?;
    request.run::<Q>(cx, args, deadline, out)
}

/// BLPOP, BZPOPMIN and their opposites.
pub fn blocking_pop<Q: Queue>(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, end: End) -> Outcome {
    let deadline = cx.deadline_in_seconds(args.at(args.len() - 1))?;
    Request { keys: 1..args.len() - 1, end, count: None }.run::<Q>(cx, args, Some(deadline), out)
}

//! Commands on lists.

use std::iter;

use slotwise_proto::commands::ListCommand;
use slotwise_store::collections::End::{self, Back, Front};
use slotwise_store::collections::{ListMut, ListRef};
use slotwise_store::{EntryMut, Key};

use super::collection::{at_least, index_range, named_end, pop_count, signed_count};
use super::popping::{Queue, blocking_pop, pop_many};
use super::prelude::*;
use crate::blocking::Block;

const END_NAMES: [&[u8]; 2] = [b"LEFT", b"RIGHT"];

pub fn handle(command: ListCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ListCommand::*;
    match command {
        LPush | LPushX => out.integer(push(cx, args, Front, command == LPush)?),
        RPush | RPushX => out.integer(push(cx, args, Back, command == RPush)?),
        LPop => pop(cx, args, out, Front)?,
        RPop => pop(cx, args, out, Back)?,
        LMPop | BLMPop => pop_many::<List>(cx, args, out, command == BLMPop)?,
        LMove => {
            let ends = [named_end(args.at(3), END_NAMES)?, named_end(args.at(4), END_NAMES)?];
            out.bulk_or_null(move_element(cx, args.key(1), args.key(2), ends)?);
        }
        RPopLPush => out.bulk_or_null(move_element(cx, args.key(1), args.key(2), [Back, Front])?),
        BLPop => blocking_pop::<List>(cx, args, out, Front)?,
        BRPop => blocking_pop::<List>(cx, args, out, Back)?,
        BLMove => blocking_move(cx, args, out, [named_end(args.at(3), END_NAMES)?, named_end(args.at(4), END_NAMES)?])?,
        BRPopLPush => blocking_move(cx, args, out, [Back, Front])?,
        LLen => out.integer(read(cx, args)?.len()),
        LIndex => match read(cx, args)? {
            list if list.is_empty() => out.null(),
            list => out.bulk_or_null(index(args.integer(2)?, list.len()).and_then(|index| list.get(index))),
        },
        LRange => {
            let (first, last, list) = (args.integer(2)?, args.integer(3)?, read(cx, args)?);
            let range = index_range(first, last, list.len());
            out.array(range.len());
            list.range(range).for_each(|element| out.bulk(element));
        }
        LTrim => {
            let (first, last) = (args.integer(2)?, args.integer(3)?);
            let mut entry = cx.write(args.key(1), Event::LTrim);
            let mut list = ListMut::open(&mut *entry)?;
            list.trim(index_range(first, last, list.view().len()));
            out.ok();
        }
        LRem => {
            let count = signed_count(args.at(2))?;
            let most = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
            let mut entry = cx.write(args.key(1), Event::LRem);
            out.integer(ListMut::open(&mut *entry)?.remove_equal(
                if count < 0 { Back } else { Front },
                most,
                args.at(3),
            ));
        }
        LSet => set(cx, args).map(|()| out.ok())?,
        LInsert => out.integer(insert(cx, args)?),
        LPos => positions(cx, args, out)?,
    }
    Ok(())
}

#[inline]
fn read<'c>(cx: &'c mut Context<'_>, args: Args<'_>) -> Outcome<ListRef<'c>> {
    Ok(ListRef::open(cx.read(args.key(1)))?)
}

fn index(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&index| index < len)
}

fn push_event(end: End) -> Event {
    if end == Front { Event::LPush } else { Event::RPush }
}

fn pop_event(end: End) -> Event {
    if end == Front { Event::LPop } else { Event::RPop }
}

/// Returns the new length.
#[inline]
fn push(cx: &mut Context<'_>, args: Args<'_>, end: End, creates: bool) -> Outcome<usize> {
    let mut entry = cx.write(args.key(1), push_event(end));
    let mut list = ListMut::open(&mut *entry)?;
    Ok(if creates || !list.view().is_empty() { list.push(end, args.from(2)) } else { 0 })
}

#[inline]
fn pop(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(args.wrong_arity());
    }
    let count = pop_count(args)?;
    let mut entry = cx.write(args.key(1), pop_event(end));
    let mut list = ListMut::open(&mut *entry)?;
    let len = list.view().len();
    let taken = count.unwrap_or(1).min(len);
    match (count, len) {
        (None, 0) => out.null(),
        (Some(_), 0) => out.null_array(),
        (Some(_), _) => out.array(taken),
        (None, _) => {}
    }
    list.pop(end, taken, |element| out.bulk(element));
    Ok(())
}

struct List;

impl Queue for List {
    const TYPE_NAME: &'static str = "list";
    const END_NAMES: [&'static [u8]; 2] = END_NAMES;
    const POP_COMMANDS: [&'static [u8]; 2] = [b"LPOP", b"RPOP"];
    const ITEMS_EACH: usize = 1;

    fn pop_event(end: End) -> Event {
        pop_event(end)
    }

    fn len(entry: &EntryMut<'_>) -> Outcome<usize> {
        Ok(ListRef::open(entry.value())?.len())
    }

    fn pop(entry: &mut EntryMut<'_>, end: End, count: usize, _: bool, out: &mut Reply) -> Outcome {
        ListMut::open(entry)?.pop(end, count, |element| out.bulk(element));
        Ok(())
    }
}

fn blocking_move(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, ends: [End; 2]) -> Outcome {
    let deadline = cx.deadline_in_seconds(args.at(args.len() - 1))?;
    if let Some(element) = move_element(cx, args.key(1), args.key(2), ends)? {
        let [from, to] = ends.map(|end| END_NAMES[usize::from(end == Back)]);
        cx.journal(&[b"LMOVE", args.at(1), args.at(2), from, to]);
        out.bulk(element);
    } else if !cx.block(args, Block::on(1..2, List::TYPE_NAME, deadline)) {
        out.null();
    }
    Ok(())
}

/// Returns the element that moved; `None` if the source is missing.
fn move_element(
    cx: &mut Context<'_>,
    source: Key<'_>,
    target: Key<'_>,
    [from, to]: [End; 2],
) -> Outcome<Option<Vec<u8>>> {
    let mut entry = cx.write(source, pop_event(from));
    let mut list = ListMut::open(&mut *entry)?;
    let Some(element) = list.view().peek(from).map(<[u8]>::to_vec) else { return Ok(None) };
    if source.bytes == target.bytes {
        list.rotate(from, to, &element);
        (entry.event, entry.next_event) = (push_event(to), Some(pop_event(from)));
        return Ok(Some(element));
    }
    drop(entry);
    ListMut::open(&mut *cx.write(target, push_event(to)))?.push(to, iter::once(&element[..]));
    ListMut::open(&mut *cx.write(source, pop_event(from)))?.pop(from, 1, |_| ());
    cx.engine.keyspace.count_as_one_change();
    Ok(Some(element))
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::LSet);
    let mut list = ListMut::open(&mut *entry)?;
    if list.view().is_empty() {
        return Err(CommandError::NoSuchKey);
    }
    let index = index(args.integer(2)?, list.view().len());
    list.expect(args.from(3));
    list.set(index.ok_or(CommandError::IndexOutOfRange)?, args.at(3));
    Ok(())
}

/// Returns the new length, zero for a missing key, or -1 for a missing pivot.
fn insert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<i64> {
    let side = named_end(args.at(2), [b"BEFORE", b"AFTER"])?;
    let mut entry = cx.write(args.key(1), Event::LInsert);
    let mut list = ListMut::open(&mut *entry)?;
    if list.view().is_empty() {
        return Ok(0);
    }
    list.expect(args.from(4));
    let Some(pivot) = list.view().iter().position(|element| element == args.at(3)) else { return Ok(-1) };
    list.insert(pivot, side, args.at(4));
    Ok(list.view().len() as i64)
}

fn positions(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let unless_zero =
        |word, name| at_least(word, 0, || CommandError::Negative(name)).map(|n| if n == 0 { usize::MAX } else { n });
    let (mut rank, mut count, mut most_compared, mut options) = (1, None, usize::MAX, args.options(3));
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"RANK" => {
                rank = Some(signed_count(options.value()?)?).filter(|&rank| rank != 0).ok_or(CommandError::ZeroRank)?
            }
            b"COUNT" => count = Some(unless_zero(options.value()?, "COUNT")?),
            b"MAXLEN" => most_compared = unless_zero(options.value()?, "MAXLEN")?,
            _ => return Err(CommandError::Syntax),
        }
    }
    let (list, wanted, end) = (read(cx, args)?, args.at(2), if rank > 0 { Front } else { Back });
    let mut elements = list.iter();
    let found =
        iter::from_fn(|| end.next(&mut elements)).take(most_compared).enumerate().filter(|&(_, other)| other == wanted);
    let mut found =
        found.skip(rank.unsigned_abs() as usize - 1).map(|(at, _)| if end == Front { at } else { list.len() - 1 - at });
    match count {
        Some(count) => out.counted(Reply::array, |out| found.take(count).inspect(|&at| out.integer(at)).count()),
        None => match found.next() {
            Some(at) => out.integer(at),
            None => out.null(),
        },
    }
    Ok(())
}

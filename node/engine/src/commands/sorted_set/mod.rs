//! Commands on sorted sets.

pub(super) mod add;
mod bounds;
mod combine;
mod range;

use bounds::{Bounds, By};
use combine::{Operation, Output};
use slotwise_proto::commands::SortedSetCommand;
use slotwise_proto::number::DoubleBuffer;
use slotwise_store::EntryMut;
use slotwise_store::collections::{End, Scored, SortedSetMut, SortedSetRef};

use super::collection::{Picks, item_name, pop_count};
use super::popping::{Queue, blocking_pop, pop_many};
use super::prelude::*;
use super::scan::{ScanOptions, parse_cursor, reply_page};

pub fn handle(command: SortedSetCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use SortedSetCommand::*;
    match command {
        ZAdd | ZIncrBy => add::add(cx, args, out, command == ZIncrBy)?,
        ZRem => out.integer(SortedSetMut::open(&mut *cx.write(args.key(1), Event::ZRem))?.remove_all(args.from(2))),
        ZCard => out.integer(read(cx, args)?.len()),
        ZScore => score_or_null(out, read(cx, args)?.score(args.at(2))),
        ZMScore => {
            let set = read(cx, args)?;
            out.array(args.len() - 2);
            set.scores(args.from(2), |score| score_or_null(out, score));
        }
        ZRank | ZRevRank => rank(cx, args, out, command == ZRevRank)?,
        ZCount => out.integer(count(cx, args, By::Score)?),
        ZLexCount => out.integer(count(cx, args, By::Member)?),

        ZRange => range::reply(cx, args, out, None)?,
        ZRevRange => range::reply(cx, args, out, Some((By::Rank, true)))?,
        ZRangeByScore | ZRevRangeByScore => {
            range::reply(cx, args, out, Some((By::Score, command == ZRevRangeByScore)))?
        }
        ZRangeByLex | ZRevRangeByLex => range::reply(cx, args, out, Some((By::Member, command == ZRevRangeByLex)))?,
        ZRangeStore => range::copy(cx, args, out)?,
        ZRemRangeByRank => out.integer(remove_range(cx, args, By::Rank, Event::ZRemRangeByRank)?),
        ZRemRangeByScore => out.integer(remove_range(cx, args, By::Score, Event::ZRemRangeByScore)?),
        ZRemRangeByLex => out.integer(remove_range(cx, args, By::Member, Event::ZRemRangeByLex)?),

        ZPopMin => pop(cx, args, out, End::Front)?,
        ZPopMax => pop(cx, args, out, End::Back)?,
        BZPopMin => blocking_pop::<SortedSet>(cx, args, out, End::Front)?,
        BZPopMax => blocking_pop::<SortedSet>(cx, args, out, End::Back)?,
        ZMPop | BZMPop => pop_many::<SortedSet>(cx, args, out, command == BZMPop)?,
        ZRandMember => random_members(cx, args, out)?,
        ZScan => scan(cx, args, out)?,

        ZUnion => combine::run(cx, args, out, Operation::Union, Output::Reply)?,
        ZInter => combine::run(cx, args, out, Operation::Intersection, Output::Reply)?,
        ZDiff => combine::run(cx, args, out, Operation::Difference, Output::Reply)?,
        ZUnionStore => combine::run(cx, args, out, Operation::Union, Output::Store(Event::ZUnionStore))?,
        ZInterStore => combine::run(cx, args, out, Operation::Intersection, Output::Store(Event::ZInterStore))?,
        ZDiffStore => combine::run(cx, args, out, Operation::Difference, Output::Store(Event::ZDiffStore))?,
        ZInterCard => combine::run(cx, args, out, Operation::Intersection, Output::Count)?,
    }
    Ok(())
}

#[inline]
fn read<'c>(cx: &'c mut Context<'_>, args: Args<'_>) -> Outcome<SortedSetRef<'c>> {
    Ok(SortedSetRef::open(cx.read(args.key(1)))?)
}

#[inline]
fn score_or_null(out: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => out.double(score),
        None => out.null(),
    }
}

/// Writes a member of an array that `begin_items` started.
#[inline]
fn write_item(out: &mut Reply, (member, score): Scored<'_>, with_score: bool) {
    item_name(out, member, with_score);
    if with_score {
        out.double(score);
    }
}

fn rank(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, reverse: bool) -> Outcome {
    let with_score = args.len() > 3;
    if args.len() > 4 {
        return Err(args.wrong_arity());
    }
    if with_score && &*keyword(args.at(3)) != b"WITHSCORE" {
        return Err(CommandError::Syntax);
    }
    let set = read(cx, args)?;
    match set.rank(args.at(2)).map(|(rank, score)| (if reverse { set.len() - 1 - rank } else { rank }, score)) {
        None if with_score => out.null_array(),
        None => out.null(),
        Some((rank, score)) if with_score => {
            out.array(2);
            out.integer(rank);
            out.double(score);
        }
        Some((rank, _)) => out.integer(rank),
    }
    Ok(())
}

fn count(cx: &mut Context<'_>, args: Args<'_>, by: By) -> Outcome<usize> {
    Ok(Bounds::parse(by, args.at(2), args.at(3))?.ranks(read(cx, args)?).len())
}

fn remove_range(cx: &mut Context<'_>, args: Args<'_>, by: By, event: Event) -> Outcome<usize> {
    let bounds = Bounds::parse(by, args.at(2), args.at(3))?;
    let mut entry = cx.write(args.key(1), event);
    let mut set = SortedSetMut::open(&mut *entry)?;
    let ranks = bounds.ranks(set.view());
    set.remove_ranks(ranks.clone());
    Ok(ranks.len())
}

struct SortedSet;

impl Queue for SortedSet {
    const TYPE_NAME: &'static str = "zset";
    const END_NAMES: [&'static [u8]; 2] = [b"MIN", b"MAX"];
    const POP_COMMANDS: [&'static [u8]; 2] = [b"ZPOPMIN", b"ZPOPMAX"];
    const ITEMS_EACH: usize = 2;

    fn pop_event(end: End) -> Event {
        if end == End::Front { Event::ZPopMin } else { Event::ZPopMax }
    }

    fn len(entry: &EntryMut<'_>) -> Outcome<usize> {
        Ok(SortedSetRef::open(entry.value())?.len())
    }

    fn pop(entry: &mut EntryMut<'_>, end: End, count: usize, is_nested: bool, out: &mut Reply) -> Outcome {
        let mut set = SortedSetMut::open(entry)?;
        let ranks = end.range(set.view().len(), count);
        set.view().for_each(ranks.clone(), end == End::Back, |member, score| {
            if is_nested {
                out.array(2);
            }
            out.bulk(member);
            out.double(score);
        });
        set.remove_ranks(ranks);
        Ok(())
    }
}

fn pop(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, end: End) -> Outcome {
    let wanted = pop_count(args)?;
    let mut entry = cx.write(args.key(1), SortedSet::pop_event(end));
    let (count, is_nested) = (wanted.unwrap_or(1).min(SortedSet::len(&entry)?), wanted.is_some() && out.is_resp3());
    out.array(if is_nested { count } else { 2 * count });
    SortedSet::pop(&mut entry, end, count, is_nested, out)
}

fn random_members(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (picks, set) = (Picks::parse(args, b"WITHSCORES")?, read(cx, args)?);
    let Some(picks) = picks else {
        out.bulk_or_null((!set.is_empty()).then(|| set.random(&mut rand::rng()).0));
        return Ok(());
    };
    let write = |out: &mut Reply, scored: Scored<'_>| write_item(out, scored, picks.with_values);
    let sample = |out: &mut Reply, count| set.sample(count, &mut rand::rng(), |scored| write(out, scored));
    picks.reply(out, set.len(), sample, |out| write(out, set.random(&mut rand::rng())))
}

fn scan(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (cursor, set) = (parse_cursor(args.at(2))?, read(cx, args)?);
    let options = ScanOptions::parse(args, if set.is_empty() { args.len() } else { 3 })?;
    reply_page(out, |out| {
        let mut written = 0;
        let next = set.scan(cursor, options.count, |(member, score)| {
            if options.matches(member) {
                out.bulk(member);
                let (mut text, is_short) = (DoubleBuffer::default(), set.is_listpack() || !score.is_finite());
                // ZSCAN alone prints the scores of a big sorted set to 17 digits.
                out.bulk(if is_short { text.format(score) } else { text.format_general(score, 17) });
                written += 2;
            }
        });
        (next, written)
    });
    options.verdict()
}

//! Commands on sets.

use std::ops::Range;

use slotwise_proto::commands::SetCommand;
use slotwise_store::collections::{Builder, Draft, Member, Operand, SetMut, SetRef};
use slotwise_store::{EntryMut, Kind, Limits, OwnedValue, Texts};

use super::algebra::{self, cardinality_limit, intersection};
use super::collection::{Picks, at_least, pop_count, store};
use super::prelude::*;
use super::scan::{ScanOptions, parse_cursor, reply_page};

/// SPOP copies the survivors instead once it takes this many members for each that it leaves.
const POPPED_PER_SURVIVOR: usize = 5;
const MEMBERS_PER_JOURNAL_RECORD: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

pub fn handle(command: SetCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use SetCommand::*;
    match command {
        SAdd => out.integer(SetMut::open(&mut *cx.write(args.key(1), Event::SAdd))?.insert_all(args.from(2))),
        SRem => out.integer(SetMut::open(&mut *cx.write(args.key(1), Event::SRem))?.remove_all(args.from(2))),
        SCard => out.integer(read(cx, args)?.len()),
        SIsMember => out.integer(read(cx, args)?.contains(Member::Text(args.at(2)))),
        SMIsMember => {
            let set = read(cx, args)?;
            out.array(args.len() - 2);
            set.contains_all(args.from(2), |is_member| out.integer(is_member));
        }
        SMembers => {
            let set = read(cx, args)?;
            out.set(set.len());
            set.iter().for_each(|member| write(out, member));
        }
        SMove => out.integer(move_member(cx, args)?),
        SPop => pop(cx, args, out)?,
        SRandMember => random_members(cx, args, out)?,
        SScan => scan(cx, args, out)?,
        SUnion => combine_and_reply(cx, args, out, Operation::Union)?,
        SInter => combine_and_reply(cx, args, out, Operation::Intersection)?,
        SDiff => combine_and_reply(cx, args, out, Operation::Difference)?,
        SUnionStore => combine_and_store(cx, args, out, Operation::Union, Event::SUnionStore)?,
        SInterStore => combine_and_store(cx, args, out, Operation::Intersection, Event::SInterStore)?,
        SDiffStore => combine_and_store(cx, args, out, Operation::Difference, Event::SDiffStore)?,
        SInterCard => out.integer(count_intersection(cx, args)?),
    }
    Ok(())
}

#[inline]
fn read<'c>(cx: &'c mut Context<'_>, args: Args<'_>) -> Outcome<SetRef<'c>> {
    Ok(SetRef::open(cx.read(args.key(1)))?)
}

#[inline]
fn write(out: &mut Reply, member: Member<'_>) {
    member.with_text(|text| out.bulk(text));
}

fn move_member(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<bool> {
    let (source, target, member) = (args.key(1), args.key(2), args.at(3));
    if !cx.write(source, Event::SRem).exists() {
        return Ok(false);
    }
    let is_new_target = SetRef::open(cx.write(target, Event::SAdd).value())?.is_empty();
    if source.bytes == target.bytes {
        return Ok(SetRef::open(cx.write(source, Event::SRem).value())?.contains(Member::Text(member)));
    }
    if !SetMut::open(&mut *cx.write(source, Event::SRem))?.remove(member) {
        return Ok(false);
    }
    let mut entry = cx.write(target, Event::SAdd);
    let mut set = SetMut::open(&mut *entry)?;
    if is_new_target {
        set.expect(1, member);
    }
    set.insert(Member::Text(member));
    Ok(true)
}

fn pop(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let count = pop_count(args)?;
    let mut entry = cx.write(args.key(1), Event::SPop);
    let set = SetRef::open(entry.value())?;
    let taken = count.unwrap_or(1).min(set.len());
    match count {
        Some(_) => out.set(taken),
        None if taken == 0 => out.null(),
        None => {}
    }
    if taken == 0 {
        return Ok(());
    }
    if taken == set.len() {
        set.iter().for_each(|member| write(out, member));
        entry.remove();
        drop(entry);
        cx.journal(&[b"DEL", args.at(1)]);
        return Ok(());
    }
    let popped = pop_some(&mut entry, taken)?;
    drop(entry);
    popped.iter().for_each(|member| out.bulk(member));
    let mut members = popped.iter().peekable();
    while members.peek().is_some() {
        let record = [b"SREM", args.at(1)].into_iter().chain(members.by_ref().take(MEMBERS_PER_JOURNAL_RECORD));
        cx.journal(&record.collect::<Vec<_>>());
    }
    Ok(())
}

/// Removes `count` random members, which is fewer than all.
fn pop_some(entry: &mut EntryMut<'_>, count: usize) -> Outcome<Texts> {
    let (set, mut popped, mut rng) = (SetRef::open(entry.value())?, Texts::default(), rand::rng());
    let mut copy = |member: Member<'_>| _ = member.with_text(|text| popped.add(text));
    let survivors = set.len() - count;
    if survivors * POPPED_PER_SURVIVOR > count || set.encoding() != "hashtable" {
        match count {
            1 => copy(set.random(&mut rng)),
            _ => set.sample(count, &mut rng, copy),
        }
        SetMut::open(entry)?.remove_all(popped.iter());
        return Ok(popped);
    }
    let mut draft = Draft::new(entry.limits());
    let mut kept = SetMut::open(&mut draft)?;
    // As in Redis, what is left of a hash table is never an intset.
    kept.expect(0, b"");
    set.sample(survivors, &mut rng, |member| _ = kept.insert(member));
    set.iter().filter(|&member| !kept.view().contains(member)).for_each(copy);
    if let Some(kept) = draft.finish() {
        entry.put(kept, entry.deadline());
    }
    Ok(popped)
}

fn random_members(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(CommandError::Syntax);
    }
    let (picks, set) = (Picks::parse(args, b"")?, read(cx, args)?);
    let pick = |out: &mut Reply| write(out, set.random(&mut rand::rng()));
    let sample = |out: &mut Reply, count| set.sample(count, &mut rand::rng(), |member| write(out, member));
    match picks {
        Some(picks) => picks.reply(out, set.len(), sample, pick)?,
        None if set.is_empty() => out.null(),
        None => pick(out),
    }
    Ok(())
}

fn scan(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (cursor, set) = (parse_cursor(args.at(2))?, read(cx, args)?);
    let options = ScanOptions::parse(args, if set.is_empty() { args.len() } else { 3 })?;
    reply_page(out, |out| {
        let mut written = 0;
        let next = set.scan(cursor, options.count, |member| {
            if member.with_text(|text| options.matches(text)) {
                write(out, member);
                written += 1;
            }
        });
        (next, written)
    });
    options.verdict()
}

fn read_operands<'c>(cx: &'c mut Context<'_>, args: Args<'_>, keys: Range<usize>) -> Outcome<Vec<Operand<'c>>> {
    let values = cx.read_many(keys.map(|position| args.key(position)));
    values.into_iter().map(|value| Ok(Operand::Set(SetRef::open(value)?))).collect()
}

/// Visits each member of the result once, and returns how many there are.
fn combine<'a>(
    operation: Operation,
    sets: &[Operand<'a>],
    limits: &Limits,
    mut visit: impl FnMut(Member<'a>),
) -> Outcome<usize> {
    match operation {
        Operation::Intersection => Ok(intersection(sets, usize::MAX, visit)),
        Operation::Difference => algebra::difference(sets, limits, |member, _| visit(member)),
        Operation::Union => union(sets, limits, visit),
    }
}

fn largest_first<'a>(sets: &[Operand<'a>]) -> Vec<Operand<'a>> {
    let mut sets = sets.to_vec();
    sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
    sets.dedup_by(|a, b| a.is(*b));
    sets
}

fn union<'a>(sets: &[Operand<'a>], limits: &Limits, mut visit: impl FnMut(Member<'a>)) -> Outcome<usize> {
    // The two largest sets serve as their own record of what has been visited; only the rest need another.
    let sets = largest_first(sets);
    let mut draft = Draft::new(limits);
    let (mut seen, mut count) = (SetMut::open(&mut draft)?, 0);
    for (index, set) in sets.iter().enumerate() {
        let earlier = &sets[..index.min(2)];
        algebra::sift(
            set.iter(),
            earlier,
            usize::MAX,
            |_, _, found| found.is_none(),
            |member, _| {
                if index < 2 || seen.insert(member) {
                    visit(member);
                    count += 1;
                }
            },
        );
    }
    Ok(count)
}

fn combine_and_reply(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, operation: Operation) -> Outcome {
    let (limits, start) = (cx.limits(), out.bytes.len());
    let sets = read_operands(cx, args, 1..args.len())?;
    let count = combine(operation, &sets, &limits, |member| write(out, member))?;
    out.insert(start, |out| out.set(count));
    Ok(())
}

fn combine_and_store(
    cx: &mut Context<'_>,
    args: Args<'_>,
    out: &mut Reply,
    operation: Operation,
    event: Event,
) -> Outcome {
    let limits = cx.limits();
    let result = combined(operation, &read_operands(cx, args, 2..args.len())?, &limits)?;
    store(cx, args.key(1), result, event, out);
    Ok(())
}

fn combined(operation: Operation, sets: &[Operand<'_>], limits: &Limits) -> Outcome<Option<OwnedValue>> {
    if operation == Operation::Difference && algebra::is_cheaper_to_subtract(sets) {
        return algebra::subtract(sets, limits);
    }
    // Copying a table is many times faster than building one.
    if operation == Operation::Union
        && let [Operand::Set(largest), others @ ..] = &largest_first(sets)[..]
        && let Some(mut draft) = largest.copy_if_big(limits)
    {
        let mut union = SetMut::open(&mut draft)?;
        others.iter().filter_map(|other| other.plain()).for_each(|other| union.absorb(other));
        return Ok(draft.finish());
    }
    let mut builder = Builder::new(Kind::Set, limits);
    let len = combine(operation, sets, limits, |member| builder.set_member(member))?;
    // Too many for an intset and few enough for a listpack: in Redis, the order of arrival then decides.
    if len > limits.intset_entries && len <= limits.set_entries && operation != Operation::Intersection {
        let mut members = Vec::new();
        match operation {
            Operation::Union => members.extend(sets.iter().flat_map(|set| set.iter()).map(|(member, _)| member)),
            _ => _ = combine(operation, sets, limits, |member| members.push(member))?,
        }
        return Ok(algebra::add_one_by_one(members.into_iter(), limits)?.finish());
    }
    Ok(builder.finish().expect("each member was visited once"))
}

fn count_intersection(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<usize> {
    let key_count = at_least(args.at(1), 1, || CommandError::MustBePositive("numkeys"))?;
    if key_count > args.len() - 2 {
        return Err(CommandError::TooFewKeys);
    }
    let (mut limit, mut options) = (usize::MAX, args.options(2 + key_count));
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"LIMIT" => limit = cardinality_limit(options.value()?)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(intersection(&read_operands(cx, args, 2..2 + key_count)?, limit, |_| ()))
}

//! SORT: a collection's elements in order, by themselves or by other keys.

use std::ops::Range;

use slotwise_proto::number::parse_f64;
use slotwise_proto::slot::{hash_tag, key_slot};
use slotwise_store::collections::{Builder, HashRef, View};
use slotwise_store::{Key, Kind, Texts};

use crate::commands::collection::store;
use crate::commands::prelude::*;

#[derive(Default)]
struct Query<'a> {
    by: Option<&'a [u8]>,
    gets: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    is_descending: bool,
    is_alphabetic: bool,
    /// `BY` names no element, so the collection's own order stays.
    keeps_order: bool,
    target: Option<Key<'a>>,
}

impl<'a> Query<'a> {
    fn parse(cx: &Context<'_>, args: Args<'a>, may_store: bool) -> Outcome<Self> {
        let (mut query, mut options) = (Self::default(), args.options(2));
        while let Some(option) = options.next_keyword() {
            match (&*option, options.remaining()) {
                (order @ (b"ASC" | b"DESC"), _) => query.is_descending = order == b"DESC",
                (b"ALPHA", _) => query.is_alphabetic = true,
                (b"LIMIT", 2..) => query.limit = Some((options.integer()?, options.integer()?)),
                (b"STORE", _) if may_store => query.target = Some(Key::new(options.value()?)),
                (b"BY", _) => match *query.by.insert(options.value()?) {
                    pattern if pattern.contains(&b'*') => check_pattern(cx, args, pattern, "BY")?,
                    _ => query.keeps_order = true,
                },
                (b"GET", _) => {
                    query.gets.push(options.value()?);
                    if options.last() != b"#" {
                        check_pattern(cx, args, options.last(), "GET")?;
                    }
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(query)
    }

    fn window(&self, len: usize) -> Range<usize> {
        let (offset, count) = self.limit.unwrap_or((0, -1));
        let start = (offset.max(0) as usize).min(len);
        start..usize::try_from(count).map_or(len, |count| len.min(start + count))
    }
}

/// A pattern needs the right to read any key. In a sharded database it must keep to the sorted key's slot.
fn check_pattern(cx: &Context<'_>, args: Args<'_>, pattern: &[u8], option: &'static str) -> Outcome {
    if !cx.may_read_any_key(args) {
        return Err(CommandError::SortNotPermitted(option));
    }
    let is_sharded = cx.engine.cluster.as_ref().is_some_and(|cluster| !cluster.is_plain(&cx.engine.settings));
    let fixed = pattern.split(|&byte| byte == b'*').next().unwrap_or_default();
    let is_in_slot = (hash_tag(fixed).is_some() || fixed == pattern) && key_slot(fixed) == args.key(1).slot;
    if is_in_slot || !is_sharded || cx.session.db != 0 || cx.session.origin.is_journal() {
        Ok(())
    } else {
        Err(CommandError::SortAcrossSlots(option))
    }
}

struct Item {
    element: usize,
    number: f64,
    /// What ALPHA compares.
    text: Option<usize>,
}

/// What `pattern` names for an element: the element for `#`, or else the string `a*b` or the hash field `a*b->field`.
fn look_up<T>(cx: &mut Context<'_>, pattern: &[u8], element: &[u8], read: impl FnOnce(Option<&[u8]>) -> T) -> T {
    let Some(star) = pattern.iter().position(|&byte| byte == b'*') else {
        return read((pattern == b"#").then_some(element));
    };
    let (before, after) = (&pattern[..star], &pattern[star + 1..]);
    let arrow = after.windows(2).position(|pair| pair == b"->").filter(|&at| at + 2 < after.len());
    let name = [before, element, &after[..arrow.unwrap_or(after.len())]].concat();
    let cutoff = cx.engine.keyspace.field_cutoff();
    let value = cx.read(Key::new(&name));
    read(match arrow {
        Some(at) => HashRef::open(value).ok().and_then(|hash| hash.as_of(cutoff).get(&after[at + 2..])),
        None => value.and_then(|value| value.string().ok()),
    })
}

fn number(text: Option<&[u8]>) -> Outcome<f64> {
    text.map_or(Some(0.0), |text| parse_f64(text.trim_ascii_start())).ok_or(CommandError::SortNotNumeric)
}

pub fn sort(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, may_store: bool) -> Outcome {
    let (mut query, mut elements, mut items) = (Query::parse(cx, args, may_store)?, Texts::default(), Vec::new());
    let view = cx.read(args.key(1)).map(|value| value.view());
    let mut add = |element: &[u8]| items.push(Item { element: elements.add(element), number: 0.0, text: None });
    // Where the order stays, only the part that is asked for is read.
    let ranks = |len: usize| match query.window(len) {
        window if query.keeps_order && query.is_descending => len - window.end..len - window.start,
        window if query.keeps_order => window,
        _ => 0..len,
    };
    match view {
        None => {}
        Some(View::List(list)) => list.range(ranks(list.len())).for_each(add),
        Some(View::SortedSet(set)) => set.for_each(ranks(set.len()), false, |member, _| add(member)),
        Some(View::Set(set)) => set.iter().for_each(|member| member.with_text(&mut add)),
        Some(_) => return Err(CommandError::WrongType),
    }
    let is_set = matches!(view, Some(View::Set(_)));
    // A set's own order differs from node to node, so it must not reach the data.
    if is_set && query.keeps_order && (query.target.is_some() || cx.is_nested) {
        (query.keeps_order, query.is_alphabetic, query.by) = (false, true, None);
    }
    let chosen = match (query.keeps_order, is_set) {
        (false, _) => arrange(cx, &query, &elements, &mut items, is_set)?,
        (true, true) => &items[query.window(items.len())],
        (true, false) => {
            if query.is_descending {
                items.reverse();
            }
            &items
        }
    };

    let (gets, limits) = (if query.gets.is_empty() { &[&b"#"[..]][..] } else { &query.gets }, cx.limits());
    let lookups = chosen.iter().flat_map(|item| gets.iter().map(|pattern| (pattern, elements.get(item.element))));
    let Some(target) = query.target else {
        out.array(chosen.len() * gets.len());
        lookups.for_each(|(pattern, element)| look_up(cx, pattern, element, |text| out.bulk_or_null(text)));
        return Ok(());
    };
    let mut builder = Builder::new(Kind::List, &limits);
    lookups.for_each(|(pattern, element)| {
        look_up(cx, pattern, element, |text| builder.list_element(text.unwrap_or_default()))
    });
    store(cx, target, builder.finish().expect("a list may repeat itself"), Event::SortStore, out);
    Ok(())
}

/// Weighs the items, and returns those that the query asks for, in order.
fn arrange<'i>(
    cx: &mut Context<'_>,
    query: &Query<'_>,
    elements: &Texts,
    items: &'i mut [Item],
    is_set: bool,
) -> Outcome<&'i [Item]> {
    let mut texts = Texts::default();
    for item in items.iter_mut().filter(|_| query.by.is_some() || !query.is_alphabetic) {
        look_up(cx, query.by.unwrap_or(b"#"), elements.get(item.element), |weight| {
            match query.is_alphabetic {
                true => item.text = weight.map(|text| texts.add(text)),
                false => item.number = number(weight)? + 0.0,
            }
            Outcome::Ok(())
        })?;
    }
    // Equal texts from BY leave a list or a sorted set in its own order.
    let breaks_ties = is_set || !query.is_alphabetic || query.by.is_none();
    let order = |a: &Item, b: &Item| {
        let text = |item: &Item| item.text.map(|text| texts.get(text));
        let by_element = || {
            if breaks_ties { elements.get(a.element).cmp(elements.get(b.element)) } else { std::cmp::Ordering::Equal }
        };
        let order = a.number.total_cmp(&b.number).then_with(|| text(a).cmp(&text(b))).then_with(by_element);
        if query.is_descending { order.reverse() } else { order }.then(a.element.cmp(&b.element))
    };
    let window = query.window(items.len());
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, order);
    }
    items[..window.end].sort_unstable_by(order);
    Ok(&items[window])
}

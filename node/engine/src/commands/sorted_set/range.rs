//! ZRANGE, its older spellings, and ZRANGESTORE.

use std::ops::Range;

use slotwise_store::Kind;
use slotwise_store::collections::{Builder, SortedSetRef};

use super::bounds::{Bounds, By};
use super::{read, write_item};
use crate::commands::collection::{begin_items, store};
use crate::commands::prelude::*;

const NO_LIMIT: i64 = -1;

struct Query<'a> {
    bounds: Bounds<'a>,
    reverse: bool,
    offset: i64,
    limit: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The bounds are at `start`. An older spelling has `fixed` what they are and whether the order is reversed.
    #[inline]
    fn parse(args: Args<'a>, start: usize, fixed: Option<(By, bool)>, may_show_scores: bool) -> Outcome<Self> {
        let (mut by, mut reverse) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores, mut options) = (0, NO_LIMIT, false, args.options(start + 2));
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"WITHSCORES" if may_show_scores => with_scores = true,
                b"LIMIT" if options.remaining() >= 2 => (offset, limit) = (options.integer()?, options.integer()?),
                b"REV" if reverse.is_none() => reverse = Some(true),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (by, reverse) = (by.unwrap_or(By::Rank), reverse.unwrap_or(false));
        if by == By::Rank && limit != NO_LIMIT {
            return Err(CommandError::LimitByRank);
        }
        if by == By::Member && with_scores {
            return Err(CommandError::ScoresByLex);
        }
        let swap = usize::from(reverse && by != By::Rank);
        let bounds = Bounds::parse(by, args.at(start + swap), args.at(start + 1 - swap))?;
        Ok(Self { bounds, reverse, offset, limit, with_scores })
    }

    #[inline]
    fn ranks(&self, set: SortedSetRef<'_>) -> Range<usize> {
        let Range { start, end } = self.bounds.ranks(set);
        if let Bounds::Ranks(..) = self.bounds {
            return if self.reverse { set.len() - end..set.len() - start } else { start..end };
        }
        // A negative offset skips everything, and a negative limit takes everything.
        let at_most = |count: i64, most: usize| usize::try_from(count).map_or(most, |count| count.min(most));
        let skipped = at_most(self.offset, end - start);
        let taken = at_most(self.limit, end - start - skipped);
        if self.reverse { end - skipped - taken..end - skipped } else { start + skipped..start + skipped + taken }
    }
}

#[inline]
pub fn reply(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, fixed: Option<(By, bool)>) -> Outcome {
    let (query, set) = (Query::parse(args, 2, fixed, true)?, read(cx, args)?);
    let ranks = query.ranks(set);
    begin_items(out, ranks.len(), query.with_scores);
    set.for_each(ranks, query.reverse, |member, score| write_item(out, (member, score), query.with_scores));
    Ok(())
}

pub fn copy(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (query, limits) = (Query::parse(args, 3, None, false)?, cx.limits());
    let set = SortedSetRef::open(cx.read(args.key(2)))?;
    let ranks = query.ranks(set);
    let mut builder = Builder::new(Kind::SortedSet, &limits);
    // Redis fills a listpack for as long as it can, and there -0 becomes 0.
    let is_known_big = matches!(query.bounds, Bounds::Ranks(..)) && ranks.len() > limits.zset_entries;
    let mut listpack_room = if is_known_big { 0 } else { limits.zset_entries };
    set.for_each(ranks, query.reverse, |member, score| {
        let fits = listpack_room > 0 && member.len() <= limits.zset_value;
        listpack_room = if fits { listpack_room - 1 } else { 0 };
        builder.scored_member(member, if fits { score + 0.0 } else { score });
    });
    store(cx, args.key(1), builder.finish().expect("the members come from one set"), Event::ZRangeStore, out);
    Ok(())
}

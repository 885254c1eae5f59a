//! LCS: the longest common subsequence of two strings.

use crate::commands::prelude::*;

/// A run of bytes that both strings have in a row.
struct Match {
    in_first: usize,
    in_second: usize,
    len: usize,
}

#[inline(never)]
pub fn lcs(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let limit = cx.engine.settings.proto_max_bulk_len;
    let values = cx.read_many(args.keys());
    let string =
        |at: usize| values[at].map_or(Ok(&[][..]), |value| value.string().map_err(|_| CommandError::LcsOnNonString));
    let (first, second) = (string(0)?, string(1)?);

    let (mut wants_len, mut wants_indexes, mut with_lens, mut min_len) = (false, false, false, 0);
    let mut options = args.options(3);
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"LEN" => wants_len = true,
            b"IDX" => wants_indexes = true,
            b"WITHMATCHLEN" => with_lens = true,
            b"MINMATCHLEN" => min_len = options.integer()?.max(0) as usize,
            _ => return Err(CommandError::Syntax),
        }
    }
    if wants_len && wants_indexes {
        return Err(CommandError::LcsLenAndIdx);
    }
    // Redis's bound, for its table of four bytes a cell. Ours is smaller, but the bound also limits the time.
    if (first.len() as u128 + 1) * (second.len() as u128 + 1) * 4 > limit.into() {
        return Err(CommandError::LcsTooLarge);
    }

    let mut matches = find_matches(first, second);
    let total: usize = matches.iter().map(|found| found.len).sum();
    if wants_len {
        out.integer(total);
    } else if wants_indexes {
        matches.retain(|found| found.len >= min_len);
        reply_indexes(out, &matches, total, with_lens);
    } else {
        out.bulk(matches.iter().rev().map(|found| &first[found.in_first..][..found.len]).collect::<Vec<_>>().concat());
    }
    Ok(())
}

fn reply_indexes(out: &mut Reply, matches: &[Match], total: usize, with_lens: bool) {
    out.map(2);
    out.bulk("matches");
    out.array(matches.len());
    for found in matches {
        out.array(2 + usize::from(with_lens));
        for start in [found.in_first, found.in_second] {
            out.array(2);
            out.integer(start);
            out.integer(start + found.len - 1);
        }
        if with_lens {
            out.integer(found.len);
        }
    }
    out.bulk("len");
    out.integer(total);
}

/// The runs of a longest common subsequence, last first.
///
/// The classic table is kept as one bit a cell, which is clear where the length grows from the cell on its left.
/// A row then follows from the one above by word-wide arithmetic.
fn find_matches(first: &[u8], second: &[u8]) -> Vec<Match> {
    let words = second.len().div_ceil(64);
    // For each byte of `first`, the bits at which `second` has it. Other bytes share the first `words`.
    let (mut starts, mut end) = ([0; 256], words);
    for &byte in first {
        if starts[usize::from(byte)] == 0 {
            (starts[usize::from(byte)], end) = (end, end + words);
        }
    }
    let mut places = vec![0_u64; end];
    for (at, &byte) in second.iter().enumerate() {
        places[starts[usize::from(byte)] + at / 64] |= 1 << (at % 64);
    }
    let mut rows = vec![u64::MAX; words];
    rows.reserve_exact(first.len() * words);
    for &byte in first {
        let mut carry = false;
        for &equal in &places[starts[usize::from(byte)]..][..words] {
            let above = rows[rows.len() - words];
            let sum;
            (sum, carry) = above.carrying_add(above & equal, carry);
            rows.push(sum | (above & !equal));
        }
    }

    let (mut matches, mut row, mut column) = (Vec::<Match>::new(), first.len(), second.len());
    while row > 0 && column > 0 {
        if first[row - 1] == second[column - 1] {
            let run =
                matches.pop_if(|last| (last.in_first, last.in_second) == (row, column)).map_or(0, |last| last.len);
            (row, column) = (row - 1, column - 1);
            matches.push(Match { in_first: row, in_second: column, len: run + 1 });
        } else if rows[row * words + (column - 1) / 64] >> ((column - 1) % 64) & 1 == 1 {
            column -= 1;
        } else {
            row -= 1;
        }
    }
    matches
}

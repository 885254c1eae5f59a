//! Counting and combining long runs of bits, with the widest instructions that the processor has.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::memory::{prefetch, prefetch_whole};

pub fn count_ones(bytes: &[u8]) -> usize {
    dispatch!(Level::new(), simd => count_by_adders(simd, bytes))
}

/// Harley and Seal's method: eight vectors are added bit by bit, and only the carries into the eights are counted.
#[inline(always)]
fn count_by_adders<S: Simd>(simd: S, bytes: &[u8]) -> usize {
    /// So many blocks cannot overflow a byte's count.
    const RUN: usize = 31;
    /// The processor's own prefetching stops at every page.
    const BLOCKS_AHEAD: usize = 2;
    /// Adds `a` and `b` to `sum` at every bit, and returns the carries.
    #[inline(always)]
    fn add<S: Simd>(sum: &mut u8x64<S>, a: u8x64<S>, b: u8x64<S>) -> u8x64<S> {
        let carries = (a & b) | ((a ^ b) & *sum);
        *sum ^= a ^ b;
        carries
    }
    // A vector that straddles two cache lines takes twice as long to load.
    let (head, aligned) = bytes.split_at(bytes.as_ptr().align_offset(64).min(bytes.len()));
    let ((blocks, rest), zero) = (aligned.as_chunks::<512>(), u8x64::splat(simd, 0));
    let (mut ones, mut twos, mut fours, mut eights) = (zero, zero, zero, 0);
    let mut later = blocks.get(BLOCKS_AHEAD..).unwrap_or_default().iter();
    for run in blocks.chunks(RUN) {
        let mut counts = zero;
        for block in run {
            if let Some(later) = later.next() {
                later.as_chunks::<64>().0.iter().for_each(prefetch);
            }
            let mut pairs = [zero; 4];
            for (carries, pair) in pairs.iter_mut().zip(block.as_chunks::<128>().0) {
                *carries = add(&mut ones, u8x64::from_slice(simd, &pair[..64]), u8x64::from_slice(simd, &pair[64..]));
            }
            let halves = [add(&mut twos, pairs[0], pairs[1]), add(&mut twos, pairs[2], pairs[3])];
            counts += add(&mut fours, halves[0], halves[1]).count_ones();
        }
        eights += counts.as_slice().iter().map(|&count| usize::from(count)).sum::<usize>();
    }
    let fewer = 4 * count_words(fours.as_slice()) + 2 * count_words(twos.as_slice()) + count_words(ones.as_slice());
    8 * eights + fewer + count_words(head) + count_words(rest)
}

#[inline(always)]
fn count_words(bytes: &[u8]) -> usize {
    let ((words, rest), mut ones) = (bytes.as_chunks(), 0);
    for word in words {
        ones += u64::from_ne_bytes(*word).count_ones() as usize;
    }
    ones + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// The bits that are set in exactly one source.
    One,
    FirstOnly,
    OthersOnly,
    FirstAndOthers,
}

/// Short sources count as padded with zeros.
pub fn combine(operation: Operation, sources: &[&[u8]]) -> Vec<u8> {
    dispatch!(Level::new(), _ => combine_blocks(operation, sources))
}

/// Works a block at a time, so that what is being built stays in the cache.
#[inline(always)]
fn combine_blocks(operation: Operation, sources: &[&[u8]]) -> Vec<u8> {
    use Operation::*;
    const BLOCK: usize = 1024;
    #[inline(always)]
    fn merge(into: &mut [u8], from: &[u8], combine: impl Fn(u8, u8) -> u8) {
        let (overlap, rest) = into.split_at_mut(from.len());
        overlap.iter_mut().zip(from).for_each(|(byte, other)| *byte = combine(*byte, *other));
        rest.iter_mut().for_each(|byte| *byte = combine(*byte, 0));
    }
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let (mut result, mut spare) = (Vec::with_capacity(len), Vec::new());
    for start in (0..len).step_by(BLOCK) {
        let end = len.min(start + BLOCK);
        for source in sources {
            prefetch_whole(source.get(end..end + BLOCK).unwrap_or(&[0]));
        }
        let mut parts = sources.iter().map(|source| &source[start.min(source.len())..end.min(source.len())]);
        result.extend_from_slice(parts.next().unwrap_or_default());
        result.resize(end, 0);
        let block = &mut result[start..];
        spare.clear();
        spare.resize(if matches!(operation, And | Or | Xor | Not) { 0 } else { block.len() }, 0);
        for part in parts {
            match operation {
                And => merge(block, part, |a, b| a & b),
                Or | Not => merge(block, part, |a, b| a | b),
                Xor => merge(block, part, |a, b| a ^ b),
                One => {
                    spare.iter_mut().zip(block.iter().zip(part)).for_each(|(twice, (a, b))| *twice |= a & b);
                    merge(block, part, |a, b| a | b);
                }
                _ => merge(&mut spare, part, |a, b| a | b),
            }
        }
        match operation {
            And | Or | Xor => {}
            Not => merge(block, &[], |a, _| !a),
            One | FirstOnly => merge(block, &spare, |a, b| a & !b),
            OthersOnly => merge(block, &spare, |a, b| !a & b),
            FirstAndOthers => merge(block, &spare, |a, b| a & b),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn counts_short_and_long_runs() {
        let mut bytes = [0xff; 20_000];
        StdRng::seed_from_u64(1).fill_bytes(&mut bytes[..2500]);
        for len in (0..bytes.len()).step_by(131) {
            let run = &bytes[len % 67..len];
            assert_eq!(count_ones(run), run.iter().map(|byte| byte.count_ones() as usize).sum());
        }
    }
}

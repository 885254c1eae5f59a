//! Counting and combining long runs of bits, with the widest instructions that the processor has.

use multiversion::multiversion;
use multiversion::target::target_cfg_f;

#[multiversion(targets("x86_64+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt"))]
pub fn count_ones(bytes: &[u8]) -> usize {
    let is_counting_cheap = target_cfg_f!(target_feature = "avx512vpopcntdq");
    let (blocks, rest) = if is_counting_cheap { (&[][..], bytes) } else { bytes.as_chunks() };
    let (words, rest) = rest.as_chunks();
    let mut ones = count_by_adders(blocks);
    for word in words {
        ones += u64::from(u64::from_ne_bytes(*word).count_ones());
    }
    ones as usize + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

const LANES: usize = 4;
type Vector = [u64; LANES];

/// Harley and Seal's method: sixteen vectors are added bit by bit, and only the carry into the sixteens is counted.
#[inline(always)]
fn count_by_adders(blocks: &[[u8; 16 * size_of::<Vector>()]]) -> u64 {
    /// Adds `a` and `b` to `sum` at every bit, and returns the carries.
    #[inline(always)]
    fn add(sum: &mut u64, a: u64, b: u64) -> u64 {
        let carry = (a & b) | ((a ^ b) & *sum);
        *sum ^= a ^ b;
        carry
    }
    let [mut ones, mut twos, mut fours, mut eights, mut sixteens] = [Vector::default(); 5];
    for block in blocks {
        let words = block.as_chunks().0;
        for lane in 0..LANES {
            let word = |at: usize| u64::from_ne_bytes(words[at * LANES + lane]);
            let mut two = |at| add(&mut ones[lane], word(at), word(at + 1));
            let mut four = |at| add(&mut twos[lane], two(at), two(at + 2));
            let mut eight = |at| add(&mut fours[lane], four(at), four(at + 4));
            sixteens[lane] += u64::from(add(&mut eights[lane], eight(0), eight(8)).count_ones());
        }
    }
    let count = |vector: Vector| vector.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
    16 * sixteens.iter().sum::<u64>() + 8 * count(eights) + 4 * count(fours) + 2 * count(twos) + count(ones)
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

/// Short sources count as padded with zeros. It works a block at a time, so that what is being built stays in the cache.
#[multiversion(targets("x86_64+avx2"))]
pub fn combine(operation: Operation, sources: &[&[u8]]) -> Vec<u8> {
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
    fn counts_every_length() {
        let mut bytes = [0xff; 4000];
        StdRng::seed_from_u64(1).fill_bytes(&mut bytes[..2500]);
        let mut expected = 0;
        for len in 0..bytes.len() {
            assert_eq!(count_ones(&bytes[..len]), expected);
            expected += bytes[len].count_ones() as usize;
        }
        let in_blocks = count_ones(&bytes[..3584]) as u64;
        assert_eq!(count_by_adders(bytes.as_chunks().0), in_blocks);
    }
}

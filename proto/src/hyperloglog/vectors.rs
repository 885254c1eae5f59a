//! The work on all the registers at once, in the widest instructions that the processor has.
//!
//! A vector's registers take three quarters of one when packed. Those are loaded and stored with the quarter that
//! lies before them, which for the first is in the header.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{FULL_WEIGHT, HEADER, HIGHEST, Registers};

/// Raises each register to its counterpart in a dense counter.
pub fn merge(registers: &mut Registers, dense: &[u8]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, registers: &mut Registers, dense: &[u8]) {
        let (len, lead) = (S::u8s::LEN, S::u8s::LEN / 4);
        // Gives each three bytes a word.
        let spread = S::u8s::from_fn(simd, |at| (lead + at / 4 * 3 + (at % 4).min(2)) as u8);
        for (at, registers) in registers.chunks_exact_mut(len).enumerate() {
            let bytes = S::u8s::from_slice(simd, &dense[HEADER - lead + at * (len - lead)..][..len]);
            let words: S::u32s = bytes.swizzle_dyn(spread).bitcast();
            let pairs = (words & 0xfff) | (words << 4 & 0x0fff_0000);
            let values: S::u8s = ((pairs & 0x003f_003f) | (pairs << 2 & 0x3f00_3f00)).bitcast();
            values.max(S::u8s::from_slice(simd, registers)).store_slice(registers);
        }
    }
    dispatch!(Level::new(), simd => run(simd, registers, dense));
}

/// Overwrites a dense counter, its header too.
pub fn pack(registers: &Registers, dense: &mut [u8]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, registers: &Registers, dense: &mut [u8]) {
        let (len, lead) = (S::u8s::LEN, S::u8s::LEN / 4);
        // Drops each word's last byte.
        let gather = S::u8s::from_fn(simd, |at| (at.saturating_sub(lead) * 4 / 3) as u8);
        for (at, registers) in registers.chunks_exact(len).enumerate().rev() {
            let values: S::u32s = S::u8s::from_slice(simd, registers).bitcast();
            let pairs = (values & 0x003f_003f) | (values >> 2 & 0x0fc0_0fc0);
            let words: S::u8s = ((pairs & 0xfff) | (pairs >> 4 & 0x00ff_f000)).bitcast();
            words.swizzle_dyn(gather).store_slice(&mut dense[HEADER - lead + at * (len - lead)..][..len]);
        }
    }
    dispatch!(Level::new(), simd => run(simd, registers, dense));
}

/// All that the estimator needs of the registers. Unlike a histogram, it can be summed a vector at a time.
pub struct Tally {
    pub zeros: u32,
    pub highest: u32,
    /// Each of the others adds [`FULL_WEIGHT`], halved as many times as its value.
    pub weight: u64,
}

pub fn tally(registers: &Registers) -> Tally {
    #[inline(always)]
    fn run(registers: &Registers) -> Tally {
        let (mut zeros, mut highest, mut weight) = (0, 0, 0u64);
        // Short enough for a count to fit in a byte.
        for block in registers.as_chunks::<128>().0 {
            let (mut block_zeros, mut block_highest) = (0u8, 0u8);
            for &value in block {
                block_zeros += u8::from(value == 0);
                block_highest += u8::from(value == HIGHEST);
            }
            zeros += u32::from(block_zeros);
            highest += u32::from(block_highest);
        }
        for &value in registers {
            weight = weight.wrapping_add(FULL_WEIGHT >> (value % 64));
        }
        Tally { zeros, highest, weight: weight.wrapping_sub(FULL_WEIGHT.wrapping_mul(zeros.into())) }
    }
    dispatch!(Level::new(), _ => run(registers))
}

#[cfg(test)]
mod tests {
    use super::super::{EMPTY, REGISTERS, dense_get, merge_into, observe, to_dense};
    use super::*;

    #[test]
    fn vectors_agree_with_single_registers() {
        let random = |seed: usize| std::array::from_fn(|at| observe(&(seed + at).to_le_bytes()).0 as u8 % 64);
        let (first, second): (Registers, Registers) = (random(0), random(REGISTERS));
        let (dense, mut merged) = (to_dense(EMPTY, &first), second);
        merge_into(&mut merged, &dense).unwrap();
        for at in 0..REGISTERS {
            assert_eq!((dense_get(&dense, at), merged[at]), (first[at], first[at].max(second[at])));
        }
        let (tally, count) = (tally(&first), |wanted| first.iter().filter(|&&value| value == wanted).count() as u32);
        assert_eq!((tally.zeros, tally.highest), (count(0), count(HIGHEST)));
        assert_eq!(tally.weight, (1..HIGHEST).map(|value| u64::from(count(value)) * (FULL_WEIGHT >> value)).sum());
    }
}

//! The work on all the registers at once, in the widest instructions that the processor has.
//!
//! A vector holds 32 registers, or their 24 packed bytes as two halves.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32, u32x8};

use super::{FULL_WEIGHT, HIGHEST, Registers};

/// Raises each register to its packed counterpart.
pub fn merge(registers: &mut Registers, packed: &[u8]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, registers: &mut Registers, packed: &[u8]) {
        /// Gives each three bytes a word. The upper half is loaded four bytes early, so as not to pass the end.
        const SPREAD: [u8; 32] =
            [0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 4, 5, 6, 6, 7, 8, 9, 9, 10, 11, 12, 12, 13, 14, 15, 15];
        for (registers, packed) in registers.as_chunks_mut::<32>().0.iter_mut().zip(packed.as_chunks::<24>().0) {
            let bytes = u8x16::from_slice(simd, &packed[..16]).combine(u8x16::from_slice(simd, &packed[8..]));
            let words: u32x8<S> = bytes.swizzle_dyn_within_blocks(u8x32::from_slice(simd, &SPREAD)).bitcast();
            let pairs = (words & 0xfff) | (words << 4 & 0x0fff_0000);
            let values: u8x32<S> = ((pairs & 0x003f_003f) | (pairs << 2 & 0x3f00_3f00)).bitcast();
            values.max(u8x32::from_slice(simd, registers)).store_slice(registers);
        }
    }
    dispatch!(Level::new(), simd => run(simd, registers, packed));
}

pub fn pack(registers: &Registers, packed: &mut [u8]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, registers: &Registers, packed: &mut [u8]) {
        /// Drops each word's last byte. The upper half is stored first, and the lower one overwrites its padding.
        const GATHER: [u8; 32] =
            [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14];
        for (registers, packed) in registers.as_chunks::<32>().0.iter().zip(packed.as_chunks_mut::<24>().0) {
            let values: u32x8<S> = u8x32::from_slice(simd, registers).bitcast();
            let pairs = (values & 0x003f_003f) | (values >> 2 & 0x0fc0_0fc0);
            let words: u8x32<S> = ((pairs & 0xfff) | (pairs >> 4 & 0x00ff_f000)).bitcast();
            let (lower, upper) = words.swizzle_dyn_within_blocks(u8x32::from_slice(simd, &GATHER)).split();
            upper.store_slice(&mut packed[8..]);
            packed[..12].copy_from_slice(&lower.as_slice()[..12]);
        }
    }
    dispatch!(Level::new(), simd => run(simd, registers, packed));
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

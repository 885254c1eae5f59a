//! A HyperLogLog in Redis's layout, so that counters can be copied between the two as strings.
//!
//! A 16-byte header (`HYLL`, the encoding, and a cached count whose top bit marks it stale) comes before 16,384
//! registers. Dense registers take six bits each, lowest first. Sparse ones are runs: `00nnnnnn` or
//! `01nnnnnn nnnnnnnn` for n + 1 zeros, and `1vvvvvnn` for n + 1 registers of value v + 1.

mod vectors;

use vectors::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    OtherString,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    Corrupt,
}

type Outcome<T = ()> = Result<T, Error>;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const HEADER: usize = 16;
const DENSE_LEN: usize = HEADER + REGISTERS * 6 / 8;
const ENCODING: usize = 4;
const STALE: u8 = 0x80;
const MAX_SPARSE_VALUE: u8 = 32;
/// The value that a hash with no bit set gives.
const HIGHEST: u8 = 64 - INDEX_BITS as u8 + 1;
const FULL_WEIGHT: u64 = 1 << (HIGHEST - 1);

pub type Registers = [u8; REGISTERS];

pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff";

pub fn check(bytes: &[u8]) -> Outcome<&[u8]> {
    let is_valid = bytes.len() >= HEADER && bytes.starts_with(b"HYLL");
    if is_valid && (bytes[ENCODING] == 1 || (is_dense(bytes) && bytes.len() == DENSE_LEN)) {
        Ok(bytes)
    } else {
        Err(Error::OtherString)
    }
}

pub fn is_dense(bytes: &[u8]) -> bool {
    bytes[ENCODING] == 0
}

pub fn cached_count(bytes: &[u8]) -> Option<u64> {
    bytes[..HEADER].last_chunk().filter(|count| count[7] & STALE == 0).map(|count| u64::from_le_bytes(*count))
}

pub fn cache_count(bytes: &mut [u8], count: Option<u64>) {
    match count {
        Some(count) => bytes[8..HEADER].copy_from_slice(&count.to_le_bytes()),
        None => bytes[HEADER - 1] |= STALE,
    }
}

/// The register of an element, and the value that it must reach.
pub fn observe(element: &[u8]) -> (usize, u8) {
    let hash = murmur64a(element);
    (hash as usize % REGISTERS, (hash >> INDEX_BITS | 1 << (64 - INDEX_BITS)).trailing_zeros() as u8 + 1)
}

fn murmur64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    const M: u64 = 0xc6a4_a793_5bd1_e995;
    let fold = |value: u64| value ^ value >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(M);
    for word in words {
        hash = (hash ^ fold(u64::from_le_bytes(*word).wrapping_mul(M)).wrapping_mul(M)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))).wrapping_mul(M);
    }
    fold(fold(hash).wrapping_mul(M))
}

/// Three bytes hold four registers.
fn group(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0])
}

pub fn dense_get(bytes: &[u8], index: usize) -> u8 {
    (group(&bytes[HEADER + index / 4 * 3..]) >> (index % 4 * 6)) as u8 & 63
}

pub fn dense_set(bytes: &mut [u8], index: usize, value: u8) {
    let (bytes, shift) = (&mut bytes[HEADER + index / 4 * 3..], index % 4 * 6);
    let changed = group(bytes) & !(63 << shift) | u32::from(value) << shift;
    bytes[..3].copy_from_slice(&changed.to_le_bytes()[..3]);
}

pub fn to_dense(header: &[u8], registers: &Registers) -> Vec<u8> {
    let mut bytes = vec![0; DENSE_LEN];
    write_dense(&mut bytes, header_of(header), registers);
    bytes
}

fn header_of(bytes: &[u8]) -> [u8; HEADER] {
    std::array::from_fn(|at| bytes[at])
}

fn write_dense(bytes: &mut [u8], header: [u8; HEADER], registers: &Registers) {
    vectors::pack(registers, bytes);
    bytes[..HEADER].copy_from_slice(&header);
    bytes[ENCODING] = 0;
}

/// Gives a dense counter other registers.
pub fn dense_set_all(bytes: &mut [u8], registers: &Registers) {
    write_dense(bytes, header_of(bytes), registers);
}

/// Raises each of `registers` to the counter's.
pub fn merge_into(registers: &mut Registers, bytes: &[u8]) -> Outcome {
    if is_dense(bytes) {
        vectors::merge(registers, bytes);
        return Ok(());
    }
    let (mut rest, mut index) = (&bytes[HEADER..], 0);
    while let Some(run) = Run::read(rest) {
        let covered = registers.get_mut(index..index + run.len).ok_or(Error::Corrupt)?;
        if run.value > 0 {
            covered.iter_mut().for_each(|register| *register = run.value.max(*register));
        }
        (rest, index) = (&rest[run.size..], index + run.len);
    }
    if index == REGISTERS && rest.is_empty() { Ok(()) } else { Err(Error::Corrupt) }
}

#[derive(Clone, Copy)]
struct Run {
    value: u8,
    len: usize,
    /// In bytes.
    size: usize,
}

impl Run {
    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        Some(match *bytes {
            [code @ 0x80..=0xff, ..] => Self { value: (code >> 2 & 31) + 1, len: usize::from(code & 3) + 1, size: 1 },
            [code @ 0..0x40, ..] => Self { value: 0, len: usize::from(code) + 1, size: 1 },
            [high, low, ..] => Self { value: 0, len: usize::from(u16::from_be_bytes([high & 63, low])) + 1, size: 2 },
            _ => return None,
        })
    }

    /// Returns the room that is left.
    fn write(room: &mut [u8], value: u8, len: usize) -> &mut [u8] {
        let code: &[u8] = match (value, len) {
            (_, 0) => &[],
            (0, ..=64) => &[len as u8 - 1],
            (0, _) => &(0x4000 | (len as u16 - 1)).to_be_bytes(),
            _ => &[Self::valued(value, len)],
        };
        let (place, rest) = room.split_at_mut(code.len());
        place.copy_from_slice(code);
        rest
    }

    fn valued(value: u8, len: usize) -> u8 {
        0x80 | (value - 1) << 2 | (len as u8 - 1)
    }
}

/// Raises every register in turn, in one pass.
pub fn raise_all(bytes: &mut Vec<u8>, registers: &Registers, sparse_limit: usize) -> Outcome {
    let (mut from, mut raised) = (Place::FIRST, registers.iter().enumerate().filter(|&(_, &value)| value > 0));
    raised.try_for_each(|(index, &value)| raise(bytes, &mut from, index, value, sparse_limit).map(drop))
}

/// Raises one register, and says whether it was lower. A sparse counter turns dense rather than pass `sparse_limit`.
/// It searches from `from`, and leaves there a place from which to search for this register or a later one.
pub fn raise(bytes: &mut Vec<u8>, from: &mut Place, index: usize, value: u8, sparse_limit: usize) -> Outcome<bool> {
    if !is_dense(bytes) {
        if let Some(was_lower) = raise_sparse(bytes, from, index, value, sparse_limit)? {
            return Ok(was_lower);
        }
        let mut registers = [0; REGISTERS];
        merge_into(&mut registers, bytes)?;
        *bytes = to_dense(bytes, &registers);
    }
    let was_lower = dense_get(bytes, index) < value;
    if was_lower {
        dense_set(bytes, index, value);
    }
    Ok(was_lower)
}

/// Where a sparse counter keeps a run.
#[derive(Clone, Copy)]
pub struct Place {
    /// The offsets of the run before, and of the run itself.
    previous: usize,
    at: usize,
    /// The run's first register.
    first: usize,
}

impl Place {
    pub const FIRST: Self = Self { previous: HEADER, at: HEADER, first: 0 };
}

/// The run that has a register. `from` becomes an earlier place, which no change to that run can move.
#[inline]
fn find_run(bytes: &[u8], from: &mut Place, index: usize) -> Outcome<(Place, Run)> {
    let mut place = std::mem::replace(from, Place::FIRST);
    loop {
        let run = Run::read(&bytes[place.at..]).ok_or(Error::Corrupt)?;
        if index < place.first + run.len {
            return Ok((place, run));
        }
        (*from, place) = (place, Place { previous: place.at, at: place.at + run.size, first: place.first + run.len });
    }
}

/// Whether a register is below `value`. It uses `from` as [`raise`] does.
#[inline]
pub fn is_lower(bytes: &[u8], from: &mut Place, index: usize, value: u8) -> Outcome<bool> {
    Ok(if is_dense(bytes) { dense_get(bytes, index) } else { find_run(bytes, from, index)?.1.value } < value)
}

/// `None` if it would not stay sparse.
fn raise_sparse(bytes: &mut Vec<u8>, from: &mut Place, index: usize, value: u8, limit: usize) -> Outcome<Option<bool>> {
    if value > MAX_SPARSE_VALUE {
        return Ok(None);
    }
    let (Place { previous, at, first }, run) = find_run(bytes, from, index)?;
    if run.value >= value {
        return Ok(Some(false));
    }
    let runs = [(run.value, index - first), (value, 1), (run.value, first + run.len - index - 1)];
    let mut room = [0; 5];
    let spare = runs.into_iter().fold(&mut room[..], |room, (value, len)| Run::write(room, value, len)).len();
    let pieces = &room[..room.len() - spare];
    if pieces.len() > run.size && bytes.len() + pieces.len() - run.size > limit {
        return Ok(None);
    }
    let (old_len, len) = (bytes.len(), bytes.len() + pieces.len() - run.size);
    bytes.resize(len.max(old_len), 0);
    bytes.copy_within(at + run.size..old_len, at + pieces.len());
    bytes[at..][..pieces.len()].copy_from_slice(pieces);
    bytes.truncate(len);
    join_runs(bytes, previous);
    Ok(Some(true))
}

/// Joins neighbouring runs of one value, among the few from `at` on that a change can have touched.
fn join_runs(bytes: &mut Vec<u8>, mut at: usize) {
    for _ in 0..5 {
        let Some(run) = Run::read(&bytes[at..]) else { return };
        match Run::read(&bytes[at + run.size..])
            .filter(|next| run.value > 0 && next.value == run.value && run.len + next.len <= 4)
        {
            Some(next) => {
                bytes.remove(at);
                bytes[at] = Run::valued(run.value, run.len + next.len);
            }
            None => at += run.size,
        }
    }
}

/// Otmar Ertl's estimator, from "New cardinality estimation algorithms for HyperLogLog sketches" (2017).
pub fn estimate(registers: &Registers) -> u64 {
    let (Tally { zeros, highest, weight }, m) = (vectors::tally(registers), REGISTERS as f64);
    let tail = (m * tau((m - f64::from(highest)) / m) + weight as f64) / FULL_WEIGHT as f64;
    (0.5 / std::f64::consts::LN_2 * m * m / (tail + m * sigma(f64::from(zeros) / m))).round() as u64
}

fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut weight, mut sum) = (1.0, x);
    loop {
        x *= x;
        let next = sum + x * weight;
        if next == sum {
            return sum;
        }
        (sum, weight) = (next, weight * 2.0);
    }
}

fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut weight, mut sum) = (1.0, 1.0 - x);
    loop {
        (x, weight) = (x.sqrt(), weight * 0.5);
        let next = sum - (1.0 - x).powi(2) * weight;
        if next == sum {
            return sum / 3.0;
        }
        sum = next;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_pass_gives_the_bytes_of_single_raises(
            values in prop::collection::vec((0..3u8, 0..3u8), 0..80),
            limit in 20..100usize,
        ) {
            let (mut singly, mut registers) = (EMPTY.to_vec(), [0; REGISTERS]);
            for (index, &(old, new)) in values.iter().enumerate().rev() {
                raise(&mut singly, &mut { Place::FIRST }, index, old, limit).unwrap();
                registers[index] = new;
            }
            let mut at_once = singly.clone();
            raise_all(&mut at_once, &registers, limit).unwrap();
            (0..values.len()).for_each(|index| _ = raise(&mut singly, &mut { Place::FIRST }, index, registers[index], limit).unwrap());
            prop_assert_eq!(at_once, singly);
        }
    }
}

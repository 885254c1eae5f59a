//! Finds a command by name, once for every request.
//!
//! A name's first and last four bytes are packed into a word and lower-cased in a register. With the length, that
//! word is the whole of a name of up to eight bytes. It is looked up in a sparse table that is built at compile
//! time; clients cannot add to it, so a plain multiplicative hash is safe.

use super::{CONTAINERS, COUNT, LEAF_COUNT, LEAVES, Spec};

const SLOTS: usize = (COUNT * 4).next_power_of_two();

#[derive(Clone, Copy)]
struct Slot {
    word: u64,
    spec: Option<&'static Spec>,
}

static TABLE: [Slot; SLOTS] = {
    let mut table = [Slot { word: 0, spec: None }; SLOTS];
    let mut index = 0;
    // Rows go in in table order, so the string commands, which are the most used, win any collision.
    while index < COUNT {
        let spec = if index < LEAF_COUNT { &LEAVES[index] } else { &CONTAINERS[index - LEAF_COUNT] };
        if !spec.is_subcommand() {
            let word = pack(spec.name.as_bytes());
            let mut slot = home(word);
            while table[slot].spec.is_some() {
                slot = (slot + 1) % SLOTS;
            }
            table[slot] = Slot { word, spec: Some(spec) };
        }
        index += 1;
    }
    table
};

/// Finds a top-level command by its name, in any letter case.
#[inline(always)]
pub fn lookup(name: &[u8]) -> Option<&'static Spec> {
    let word = pack(name);
    let mut slot = home(word);
    loop {
        let candidate = &TABLE[slot];
        let spec = candidate.spec?;
        if candidate.word == word
            && spec.name.len() == name.len()
            && (name.len() <= size_of::<u64>() || spec.name.as_bytes().eq_ignore_ascii_case(name))
        {
            return Some(spec);
        }
        slot = (slot + 1) % SLOTS;
    }
}

#[inline]
const fn pack(name: &[u8]) -> u64 {
    lower_case(match (name.first_chunk(), name.last_chunk()) {
        (Some(head), Some(tail)) => u32::from_le_bytes(*head) as u64 | (u32::from_le_bytes(*tail) as u64) << 32,
        _ if name.is_empty() => 0,
        _ => name[0] as u64 | (name[name.len() / 2] as u64) << 8 | (name[name.len() - 1] as u64) << 16,
    })
}

/// Lower-cases the ASCII letters among eight bytes, and changes no other byte.
#[inline]
const fn lower_case(word: u64) -> u64 {
    const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);
    let low_bits = word & (0x7f * EACH_BYTE);
    // Each sum carries into a byte's top bit exactly when that byte has reached the bound.
    let from_a = low_bits + (0x80 - b'A' as u64) * EACH_BYTE;
    let past_z = low_bits + (0x7f - b'Z' as u64) * EACH_BYTE;
    let capitals = from_a & !past_z & !word & (0x80 * EACH_BYTE);
    word | capitals >> 2
}

#[inline]
const fn home(word: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (word.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - SLOTS.ilog2())) as usize
}

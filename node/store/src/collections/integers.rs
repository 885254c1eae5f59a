//! The packed form of a set of integers: one byte for the width, then the members in order, each that wide.

use super::holder::Buffer;
use super::narrow::{read_integer, width};

pub const EMPTY: [u8; 1] = [1];

#[derive(Clone, Copy)]
pub struct Integers<'a> {
    width: usize,
    members: &'a [u8],
}

impl<'a> Integers<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { width: usize::from(bytes[0]), members: &bytes[1..] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members.len() / self.width
    }

    #[inline]
    pub fn get(&self, index: usize) -> i64 {
        read_integer(&self.members[index * self.width..][..self.width])
    }

    /// The index of `member`, or the index that it would take.
    #[inline]
    pub fn search(&self, member: i64) -> Result<usize, usize> {
        fn search<const WIDTH: usize>(members: &[u8], member: i64) -> Result<usize, usize> {
            members.as_chunks::<WIDTH>().0.binary_search_by_key(&member, |other| read_integer(other))
        }
        let by_width =
            &[search::<1>, search::<2>, search::<3>, search::<4>, search::<5>, search::<6>, search::<7>, search::<8>];
        by_width[self.width - 1](self.members, member)
    }

    pub fn address(&self) -> usize {
        self.members.as_ptr().addr()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = i64> + Clone + use<'a> {
        self.members.chunks_exact(self.width).map(read_integer)
    }
}

/// `None` if a member comes twice.
pub fn pack(mut members: Vec<i64>) -> Option<Vec<u8>> {
    members.sort_unstable();
    let width = members.iter().map(|&member| width(member)).fold(1, usize::max);
    members.is_sorted_by(|a, b| a < b).then(|| encode(members.iter().copied(), width))
}

fn encode(members: impl ExactSizeIterator<Item = i64>, width: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1 + members.len() * width);
    bytes.push(width as u8);
    members.for_each(|member| bytes.extend_from_slice(&member.to_le_bytes()[..width]));
    bytes
}

pub fn insert(buffer: &mut impl Buffer, index: usize, member: i64) {
    let old = Integers::new(buffer.bytes());
    let width = width(member).max(old.width);
    if width > old.width {
        let wider = encode(old.iter(), width);
        buffer.splice(0..buffer.bytes().len(), wider.len()).copy_from_slice(&wider);
    }
    let at = 1 + index * width;
    buffer.splice(at..at, width)[at..at + width].copy_from_slice(&member.to_le_bytes()[..width]);
}

pub fn remove(buffer: &mut impl Buffer, index: usize) {
    let width = Integers::new(buffer.bytes()).width;
    let at = 1 + index * width;
    buffer.splice(at..at + width, 0);
}

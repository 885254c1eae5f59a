//! Short inputs that were read from several clients and wait to run, so that their keys can be prefetched together.
//!
//! A client that does not pipeline would otherwise wait for three cache misses in a row.

use std::collections::VecDeque;
use std::ops::Range;

/// A longer pipeline overlaps its own misses.
const MOST_REQUESTS: usize = 4;
const MOST_BYTES: usize = 2048;
const MOST_CLIENTS: usize = 16;

#[derive(Default)]
pub struct Gathering {
    /// End to end, they read as one pipeline.
    bytes: Vec<u8>,
    /// Each connection's index, and its part of `bytes`.
    inputs: VecDeque<(usize, Range<usize>)>,
}

impl Gathering {
    /// Whether to gather `len` bytes from a client that last sent so many requests at once.
    #[inline]
    pub fn suits(len: usize, last_requests: usize) -> bool {
        (1..=MOST_BYTES).contains(&len) && last_requests <= MOST_REQUESTS
    }

    #[inline]
    pub fn push(&mut self, index: usize, input: &[u8]) {
        if self.inputs.is_empty() {
            self.bytes.clear();
        }
        self.inputs.push_back((index, self.bytes.len()..self.bytes.len() + input.len()));
        self.bytes.extend_from_slice(input);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.inputs.len() >= MOST_CLIENTS
    }

    /// The first connection and everything that waits, if there are several.
    #[inline]
    pub fn preview(&self) -> Option<(usize, &[u8])> {
        self.inputs.front().filter(|_| self.inputs.len() > 1).map(|(index, input)| (*index, &self.bytes[input.start..]))
    }

    /// Copies the next input to the front of `buffer`, and gives its connection and its length.
    #[inline]
    pub fn pop(&mut self, buffer: &mut [u8]) -> Option<(usize, usize)> {
        let (index, input) = self.inputs.pop_front()?;
        buffer[..input.len()].copy_from_slice(&self.bytes[input.clone()]);
        Some((index, input.len()))
    }
}

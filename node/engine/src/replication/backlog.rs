//! The latest bytes of the journal, from which a replica can catch up without a full copy.

use std::collections::VecDeque;

#[derive(Default)]
pub struct Backlog {
    bytes: VecDeque<u8>,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Adds bytes, and forgets the oldest beyond `capacity`.
    #[inline]
    pub fn append(&mut self, bytes: &[u8], capacity: usize) {
        let kept = &bytes[bytes.len().saturating_sub(capacity)..];
        self.bytes.drain(..(self.bytes.len() + kept.len()).saturating_sub(capacity));
        // A ring goes round all the room that it has, so any beyond `capacity` would become resident too.
        let needed = self.bytes.len() + kept.len();
        if needed > self.bytes.capacity() {
            self.bytes.reserve_exact((2 * needed).min(capacity) - self.bytes.len());
        } else if self.bytes.capacity() > capacity {
            self.bytes.shrink_to(capacity);
        }
        self.bytes.extend(kept);
    }

    /// The last `len` bytes, in two pieces, if that many are held.
    pub fn tail(&self, len: usize) -> Option<[&[u8]; 2]> {
        let (skipped, (older, newer)) = (self.bytes.len().checked_sub(len)?, self.bytes.as_slices());
        Some([&older[skipped.min(older.len())..], &newer[skipped.saturating_sub(older.len())..]])
    }
}

#[cfg(test)]
mod tests {
    use super::Backlog;

    #[test]
    fn holds_exactly_the_latest_bytes() {
        let (mut backlog, mut all) = (Backlog::default(), Vec::new());
        for round in 0..200usize {
            let bytes: Vec<_> = (0..round * 7 % 130).map(|at| (round + at) as u8).collect();
            backlog.append(&bytes, 100);
            all.extend(bytes);
            let held = all.len().min(100);
            assert!(backlog.bytes.capacity() <= 100);
            assert_eq!(backlog.tail(held + 1), None);
            assert_eq!(backlog.tail(held / 3).unwrap().concat(), all[all.len() - held / 3..]);
            assert_eq!(backlog.tail(held).unwrap().concat(), all[all.len() - held..]);
        }
    }
}

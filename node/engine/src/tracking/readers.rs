//! Who has read each key since it last changed. As in Redis, databases are not told apart.

use std::collections::HashMap;

use slotwise_proto::slot::key_slot;

use crate::client::ClientId;

/// Each grows by itself, so that a million keys are never rehashed at once.
const PARTS: usize = 256;

#[derive(Default)]
pub(super) struct Readers {
    /// Empty until a key is read.
    parts: Vec<HashMap<Box<[u8]>, Vec<ClientId>>>,
    pub key_count: usize,
    /// The length of all the lists together.
    pub read_count: usize,
}

impl Readers {
    /// Also forgets the key's other readers that have stopped tracking.
    pub fn add(&mut self, key: &[u8], client: ClientId, is_tracking: impl Fn(&ClientId) -> bool) {
        self.parts.resize_with(PARTS, HashMap::new);
        let part = &mut self.parts[part_of(key)];
        match part.get_mut(key) {
            Some(readers) if readers.contains(&client) => return,
            Some(readers) => {
                self.read_count -= readers.extract_if(.., |reader| !is_tracking(reader)).count();
                readers.push(client);
            }
            None => {
                part.insert(key.into(), vec![client]);
                self.key_count += 1;
            }
        }
        self.read_count += 1;
    }

    pub fn take(&mut self, key: &[u8]) -> Option<Vec<ClientId>> {
        let readers = self.parts.get_mut(part_of(key))?.remove(key)?;
        self.key_count -= 1;
        self.read_count -= readers.len();
        Some(readers)
    }

    pub fn some_keys(&self, count: usize) -> Vec<Box<[u8]>> {
        let (before, after) = self.parts.split_at(rand::random_range(0..=self.parts.len()));
        after.iter().chain(before).flat_map(HashMap::keys).take(count).cloned().collect()
    }

    /// A rough figure.
    pub fn footprint(&self) -> usize {
        const EACH_KEY: usize = 96;
        self.key_count * EACH_KEY
    }
}

fn part_of(key: &[u8]) -> usize {
    usize::from(key_slot(key)) % PARTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_follow_keys_and_readers() {
        let (mut readers, [first, second]) = (Readers::default(), [1, 2].map(|number| ClientId { index: 0, number }));
        for key in (0..1000_u32).map(u32::to_le_bytes) {
            [first, first, second].into_iter().for_each(|client| readers.add(&key, client, |_| true));
        }
        assert_eq!((readers.key_count, readers.read_count), (1000, 2000));
        for key in readers.some_keys(2000) {
            assert_eq!(readers.take(&key), Some(vec![first, second]));
        }
        assert_eq!((readers.key_count, readers.read_count), (0, 0));
    }
}

//! Copies of keys or elements, end to end, so that many can be kept while a database is read or changed.

use crate::Key;

#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    /// Returns its number.
    #[inline]
    pub fn add(&mut self, text: &[u8]) -> usize {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        self.ends.len() - 1
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.ends.len()).map(|number| self.get(number))
    }

    pub fn keys(&self) -> Vec<Key<'_>> {
        self.iter().map(Key::new).collect()
    }
}

//! Requests or replies that are kept for a while.

use bytes::Bytes;

use super::{KEPT, Text};

#[derive(Default)]
pub struct Shelf {
    short: Vec<u8>,
    long: Vec<Bytes>,
    long_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Short { start: usize, end: usize },
    Long(usize),
}

impl Shelf {
    #[inline]
    pub fn put(&mut self, text: Text<'_>) -> Place {
        match text {
            Text::Short(bytes) => self.put_with(|short| short.extend_from_slice(bytes)),
            Text::Long(bytes) => {
                self.long.push(bytes.clone());
                self.long_bytes += bytes.len();
                Place::Long(self.long.len() - 1)
            }
        }
    }

    #[inline]
    pub fn put_with(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> Place {
        let start = self.short.len();
        append(&mut self.short);
        Place::Short { start, end: self.short.len() }
    }

    #[inline]
    pub fn get(&self, place: Place) -> Text<'_> {
        match place {
            Place::Short { start, end } => Text::Short(&self.short[start..end]),
            Place::Long(index) => Text::Long(&self.long[index]),
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.short.len() + self.long_bytes
    }

    #[inline]
    pub fn clear(&mut self) {
        self.short.clear();
        self.short.shrink_to(KEPT);
        self.long.clear();
        self.long_bytes = 0;
    }
}

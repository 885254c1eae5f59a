//! The handle through which every key is changed, so that no handler keeps the books itself.

use std::ops::{Deref, DerefMut};

use slotwise_store::EntryMut;

use super::Event;
use super::watch::Watched;

/// What follows from changes to keys.
#[derive(Default)]
pub(super) struct Observers {
    /// Changes that commands have made. Expiry is not among them.
    pub changes: u64,
    pub watched: Watched,
}

/// A key that is open for changing. It has the methods of [`EntryMut`].
pub struct Write<'a> {
    entry: EntryMut<'a>,
    observers: &'a mut Observers,
    db: usize,
    /// What happened to the key, if it changes. A handler that learns this late can set it.
    pub event: Event,
}

impl<'a> Write<'a> {
    #[inline]
    pub(super) fn new(entry: EntryMut<'a>, observers: &'a mut Observers, db: usize, event: Event) -> Self {
        Self { entry, observers, db, event }
    }
}

impl Drop for Write<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.entry.is_changed() {
            self.observers.changes += u64::from(self.event != Event::Expired);
            self.observers.watched.note_change(self.db, self.entry.key());
        }
    }
}

impl<'a> Deref for Write<'a> {
    type Target = EntryMut<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.entry
    }
}

impl DerefMut for Write<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entry
    }
}

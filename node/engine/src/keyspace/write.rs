//! The handle through which every key is changed, so that no handler keeps the books itself.

use std::ops::{Deref, DerefMut};

use slotwise_settings::EventClasses;
use slotwise_store::{EntryMut, Key, Kind};

use super::Event;
use super::watch::Watched;
use crate::blocking::Awaited;

/// What follows from changes to keys.
#[derive(Default)]
pub(crate) struct Observers {
    /// Changes that commands have made. Expiry and eviction are not among them.
    pub(super) changes: u64,
    pub(super) watched: Watched,
    pub awaited: Awaited,
    /// The events to publish, and those that have happened.
    pub classes: EventClasses,
    pub notices: Vec<Notice>,
    /// Whether any client caches keys, and the keys that have changed.
    pub is_tracked: bool,
    pub changed_keys: Vec<Box<[u8]>>,
    pub was_flushed: bool,
}

pub(crate) struct Notice {
    pub db: usize,
    pub key: Box<[u8]>,
    pub event: Event,
}

impl Observers {
    #[inline]
    pub fn has_news(&self) -> bool {
        self.awaited.has_ready() | !self.notices.is_empty() | !self.changed_keys.is_empty() | self.was_flushed
    }

    #[inline]
    pub fn announce(&mut self, db: usize, key: Key<'_>, event: Event) {
        if self.classes.intersects(event.class()) {
            self.notices.push(Notice { db, key: key.bytes.into(), event });
        }
    }

    /// Notes that a database was emptied or exchanged.
    pub(super) fn note_replacement(&mut self, db: usize) {
        self.watched.note_replacement(db);
        self.awaited.note_replacement(Some(db));
    }
}

/// A key that is open for changing. It has the methods of [`EntryMut`].
pub struct Write<'a> {
    entry: EntryMut<'a>,
    observers: &'a mut Observers,
    db: usize,
    old_kind: Option<Kind>,
    /// What happened to the key, if it changes. A handler that learns this late can set it.
    pub event: Event,
    /// What else happened, such as a deadline that came with a value.
    pub next_event: Option<Event>,
}

impl<'a> Write<'a> {
    #[inline]
    pub(super) fn new(entry: EntryMut<'a>, observers: &'a mut Observers, db: usize, event: Event) -> Self {
        Self { old_kind: entry.kind(), entry, observers, db, event, next_event: None }
    }

    #[cold]
    fn announce(&mut self) {
        let [old, new] = [self.old_kind, self.entry.kind()].map(|kind| kind.map(Kind::type_name));
        let is_replaced = old.is_some() && new.is_some() && self.event.is_replacement();
        let events = [
            old.is_none().then_some(Event::New),
            is_replaced.then_some(Event::Overwritten),
            (is_replaced && old != new).then_some(Event::TypeChanged),
            Some(self.event),
            self.next_event,
            (new.is_none() && !self.event.is_removal()).then_some(Event::Del),
        ];
        events.into_iter().flatten().for_each(|event| self.observers.announce(self.db, self.entry.key(), event));
    }
}

impl Drop for Write<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.entry.is_changed() {
            return;
        }
        let (observers, key) = (&mut *self.observers, self.entry.key());
        observers.changes += u64::from(!matches!(self.event, Event::Expired | Event::HExpired | Event::Evicted));
        observers.watched.note_change(self.db, key);
        observers.awaited.note_change(self.db, key);
        if observers.is_tracked {
            observers.changed_keys.push(key.bytes.into());
        }
        if !observers.classes.is_empty() {
            self.announce();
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

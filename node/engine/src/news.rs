//! What follows a step that changed keys: blocked clients are served, and listeners and caches are told.

use slotwise_settings::EventClasses;
use slotwise_store::UnixMillis;
use smallvec::SmallVec;

use crate::client::ClientId;
use crate::engine::Engine;
use crate::eviction::Room;
use crate::keyspace::Notice;
use crate::pubsub::Topic;

impl Engine {
    /// `writer` is the client whose step it was.
    #[inline]
    pub(crate) fn spread_news(&mut self, writer: Option<ClientId>) {
        if self.keyspace.observers.has_news() {
            self.tell_listeners(writer);
            self.serve_blocked();
            self.tell_listeners(None);
        }
    }

    fn tell_listeners(&mut self, writer: Option<ClientId>) {
        let observers = &mut self.keyspace.observers;
        let (notices, changed, was_flushed) = (
            std::mem::take(&mut observers.notices),
            std::mem::take(&mut observers.changed_keys),
            std::mem::take(&mut observers.was_flushed),
        );
        if was_flushed {
            self.invalidate_everything();
        }
        self.invalidate(&changed, writer);
        let (classes, mut channel) = (self.settings.notify_keyspace_events, SmallVec::<[u8; 128]>::new());
        for Notice { db, key, event } in notices {
            if self.keyspace.foreign.holds(db, &key) {
                continue;
            }
            let (name, mut digits) = (event.name().as_bytes(), itoa::Buffer::new());
            for (class, space, subject, payload) in [
                (EventClasses::KEYSPACE, b"__keyspace@", &*key, name),
                (EventClasses::KEYEVENT, b"__keyevent@", name, &*key),
            ] {
                if classes.contains(class) {
                    channel.clear();
                    let parts = [space, digits.format(db).as_bytes(), b"__:", subject];
                    parts.into_iter().for_each(|part| channel.extend_from_slice(part));
                    self.deliver(Topic::Channel, &channel, payload, true);
                }
            }
        }
    }

    /// Does about a tenth of a millisecond of the work that no client asked for; false when none is left for now.
    pub fn upkeep_step(&mut self) -> bool {
        let has_more = self.make_room(0) == Room::Coming || self.keyspace.upkeep_step();
        self.spread_news(None);
        has_more
    }

    /// Ends the waits and pauses whose time is up or whose condition is met, and returns the next deadline.
    #[inline]
    pub fn review_deadlines(&mut self) -> Option<UnixMillis> {
        if self.pause.is_some_and(|pause| pause.until <= self.now()) {
            self.set_pause(None);
        }
        let now = self.now();
        self.keyspace.observers.awaited.ring_alarms(now);
        self.spread_news(None);
        let alarm = self.keyspace.observers.awaited.next_alarm();
        [self.review_waiters(), alarm, self.expire_blocked(), self.pause.map(|pause| pause.until)]
            .into_iter()
            .flatten()
            .min()
    }
}

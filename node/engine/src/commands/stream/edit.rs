//! The one way to change a stream. While a handler has the stream in hand, it notes the effects here.

use slotwise_proto::resp::encode_request;
use slotwise_store::stream::{ConsumerId, Group, Stream, StreamId};
use slotwise_store::{Key, Kind, Limits, Object, UnixMillis};

use crate::commands::prelude::*;

pub struct Effects<'k> {
    pub now: UnixMillis,
    pub limits: Limits,
    key: &'k [u8],
    /// The stream to store under a key that was missing.
    created: Option<Stream>,
    /// Whether the stream may have gained what makes it an extended one.
    pub may_be_extended: bool,
    events: [Option<Event>; 2],
    is_changed: bool,
    /// What to journal in place of the command. `None` if there is no journal.
    records: Option<Vec<Vec<u8>>>,
}

/// Runs `change` on a key's stream, or on `None` if the key is missing.
#[inline]
pub fn edit<T>(
    cx: &mut Context<'_>,
    key: Key<'_>,
    change: impl FnOnce(Option<&mut Stream>, &mut Effects<'_>) -> Outcome<T>,
) -> Outcome<T> {
    let mut effects = Effects {
        now: cx.now(),
        limits: cx.limits(),
        key: key.bytes,
        created: None,
        may_be_extended: false,
        events: [None; 2],
        is_changed: false,
        records: cx.engine.keyspace.journal.is_recording().then(Vec::new),
    };
    let mut entry = cx.write(key, Event::Unannounced);
    Stream::open(entry.value())?;
    let stream =
        entry.object_mut().and_then(|it| if let Object::Stream(stream) = it { Some(&mut **stream) } else { None });
    let result = change(stream, &mut effects)?;
    if !effects.is_changed {
        return Ok(result);
    }
    if let Some(stream) = effects.created {
        entry.put(stream.into_value(), None);
    } else if (effects.may_be_extended || entry.kind() == Some(Kind::ExtendedStream))
        && let Some(kind) = Stream::open(entry.value())?.map(Stream::kind)
    {
        entry.set_kind(kind);
    }
    entry.mark_changed();
    (entry.event, entry.next_event) = (effects.events[0].unwrap_or(entry.event), effects.events[1]);
    drop(entry);
    for record in effects.records.iter().flatten() {
        cx.is_journalled = true;
        cx.engine.keyspace.journal.record_wire(cx.session.db, record);
    }
    Ok(result)
}

impl Effects<'_> {
    /// Notes a change that has no keyspace event. Unless something is journalled, the command is, as it was sent.
    pub fn touch(&mut self) {
        self.is_changed = true;
    }

    /// Notes a change. A second event of the same kind is dropped.
    pub fn announce(&mut self, event: Event) {
        self.touch();
        if let Some(place) = self.events.iter_mut().find(|place| place.is_none_or(|other| other == event)) {
            *place = Some(event);
        }
    }

    /// Runs `change` on a new stream, which the missing key gets if that changes it.
    pub fn create<T>(&mut self, change: impl FnOnce(&mut Stream, &mut Self) -> Outcome<T>) -> Outcome<T> {
        let mut stream = Stream::default();
        let result = change(&mut stream, self);
        self.created = Some(stream);
        result
    }

    pub fn has_journal(&self) -> bool {
        self.records.is_some()
    }

    /// Journals the words of `command`, the key, and `rest`.
    pub fn journal<'w>(&mut self, command: &str, rest: impl IntoIterator<Item = &'w [u8]>) {
        self.touch();
        if let Some(records) = &mut self.records {
            let mut words = Vec::with_capacity(16);
            words.extend(command.split(' ').map(str::as_bytes).chain([self.key]));
            rest.into_iter().for_each(|word| words.push(word));
            let mut record = Vec::with_capacity(words.iter().map(|word| word.len() + 12).sum());
            encode_request(&mut record, words);
            records.push(record);
        }
    }

    /// Finds or makes the consumer `names[1]` of the group `names[0]`, and notes that it was seen.
    pub fn meet(&mut self, group: &mut Group, names: [&[u8]; 2]) -> ConsumerId {
        let consumer = group.find_consumer(names[1]).unwrap_or_else(|| {
            self.announce(Event::ConsumerCreate);
            self.journal("XGROUP CREATECONSUMER", names);
            group.add_consumer(names[1], self.now)
        });
        group.consumer_mut(consumer).seen = self.now;
        consumer
    }

    /// Journals that entries, which exist, are pending for the consumer `names[1]` of the group `names[0]`.
    pub fn journal_claim(&mut self, names: [&[u8]; 2], ids: &[StreamId], delivered: UnixMillis, deliveries: u64) {
        self.touch();
        if self.has_journal() && !ids.is_empty() {
            let ids: Vec<_> = ids.iter().map(|id| id.text()).collect();
            let (mut time, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
            let options = ["TIME", time.format(delivered), "RETRYCOUNT", count.format(deliveries), "FORCE", "JUSTID"];
            let head = names.into_iter().chain([&b"0"[..]]).chain(ids.iter().map(|id| &**id));
            self.journal("XCLAIM", head.chain(options.map(str::as_bytes)));
        }
    }

    /// Journals how far a group has read.
    pub fn journal_progress(&mut self, name: &[u8], group: &Group) {
        self.touch();
        if self.has_journal() {
            let mut digits = itoa::Buffer::new();
            let read = digits.format(group.entries_read.map_or(-1, |read| read as i64));
            self.journal("XGROUP SETID", [name, &group.last_delivered.text(), b"ENTRIESREAD", read.as_bytes()]);
        }
    }
}

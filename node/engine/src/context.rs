//! What a handler works with: the engine, and the client whose command it runs.

use slotwise_proto::resp::Reply;
use slotwise_store::{Entry, Key, Limits, SharedBytes, UnixMillis, Value};

use crate::client::{Session, Shared};
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::keyspace::{Event, Write};
use crate::request::Request;
use crate::scripts::Attendant;

pub struct Context<'a> {
    pub engine: &'a mut Engine,
    pub session: &'a mut Session,
    /// Who looks after the node while a script runs.
    pub(crate) attendant: Option<&'a mut dyn Attendant>,
    /// See [`crate::admission::is_routine`]. False is always safe.
    pub(crate) is_routine: bool,
    /// Whether the handler has journalled its effects itself.
    pub(crate) is_journalled: bool,
    /// Whether the command is part of a transaction or a script, and so must not block.
    pub(crate) is_nested: bool,
    /// Whether a reply so far may depend on the data, and so must wait until the journal is safe.
    pub(crate) saw_data: bool,
    /// Whether a blocked command is being tried again.
    pub(crate) is_retry: bool,
    /// Whether the reply is a push, which `CLIENT REPLY` does not silence.
    pub(crate) has_pushed: bool,
    /// The long strings that replies refer to. `None` where replies must be whole.
    pub(crate) lent: Option<Vec<Shared>>,
}

impl<'a> Context<'a> {
    pub fn new(engine: &'a mut Engine, session: &'a mut Session) -> Self {
        Self {
            engine,
            session,
            attendant: None,
            is_routine: false,
            is_journalled: false,
            is_nested: false,
            saw_data: false,
            is_retry: false,
            has_pushed: false,
            lent: None,
        }
    }

    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.engine.now()
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.engine.keyspace.limits
    }

    /// The value of a key, which counts as used. An expired key is absent.
    #[inline(always)]
    pub fn read(&mut self, key: Key<'_>) -> Option<Value<'_>> {
        self.engine.keyspace.read(self.session.db, key)
    }

    /// As [`Context::read`], for a command that needs several values at once.
    pub fn read_many<'k>(&mut self, keys: impl Iterator<Item = Key<'k>> + Clone) -> Vec<Option<Value<'_>>> {
        // Expiring one key can move the others.
        let present: Vec<_> = keys.clone().map(|key| self.read(key).is_some()).collect();
        let db = self.engine.keyspace.db(self.session.db);
        keys.zip(present).map(|(key, present)| db.get(key).filter(|_| present).map(|entry| entry.value)).collect()
    }

    /// Answers with the string at a key that has just been read, if possible without copying it.
    #[cold]
    pub fn lend(&mut self, key: Key<'_>, out: &mut Reply) {
        let db = self.engine.keyspace.db(self.session.db);
        let bytes = db.find(key).and_then(|found| SharedBytes::of(db.share(found)));
        // A script reads its replies, and detailed statistics measure them.
        match (bytes, self.lent.as_mut().filter(|_| !self.is_nested && !self.engine.watch.times_all)) {
            (Some(bytes), Some(lent)) => {
                out.bulk_header(bytes.len());
                lent.push(Shared::ending(out, bytes));
            }
            (bytes, _) => out.bulk_or_null(bytes.as_deref()),
        }
    }

    /// A key with its deadline, without counting it as used.
    #[inline]
    pub fn inspect(&mut self, key: Key<'_>) -> Option<Entry<'_>> {
        self.engine.keyspace.inspect(self.session.db, key)
    }

    /// Refuses to pad a string to `len` bytes, if the kernel would kill the node for that.
    #[inline]
    pub fn afford_string(&mut self, key: Key<'_>, len: usize) -> Outcome {
        if !self.engine.ceiling.is_in_doubt(len) || self.session.origin.is_journal() {
            return Ok(());
        }
        let old = self.inspect(key).map(|entry| entry.value.string()).transpose()?.map_or(0, <[u8]>::len);
        let is_too_long_anyway = len as u64 > self.session.max_string_len(&self.engine.settings);
        if len <= old || is_too_long_anyway || self.engine.can_grow_by(len - old) {
            Ok(())
        } else {
            Err(CommandError::OutOfMemory)
        }
    }

    /// Opens a key for changing. If it is changed, `event` is what happened to it.
    ///
    /// A command that changed something is journalled as it was sent, unless it calls [`Context::journal`].
    #[inline]
    pub fn write<'w>(&'w mut self, key: Key<'w>, event: Event) -> Write<'w> {
        self.engine.keyspace.write(self.session.db, key, event)
    }

    /// Journals a command in place of the running one, whose effect depends on the time or on chance.
    /// It can be called more than once; the effects are replayed as one step.
    #[inline]
    pub fn journal(&mut self, words: &[&[u8]]) {
        self.is_journalled = true;
        self.engine.keyspace.journal.record(self.session.db, words);
    }

    /// As [`Context::journal`], for a command of any length. The words are gathered only if there is a journal.
    pub fn journal_all<'w>(&mut self, words: impl IntoIterator<Item = &'w [u8]>) {
        if self.engine.keyspace.journal.is_recording() {
            self.journal(&words.into_iter().collect::<Vec<_>>());
        }
    }

    /// Leaves the reply to the server. The client's later commands wait for it.
    pub fn defer(&mut self, out: &Reply, request: Request) {
        self.engine.clients.defer(self.session, out, request);
    }
}

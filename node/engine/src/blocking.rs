//! Clients that wait for a key. When it changes, their commands are run again, in order of arrival.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use slotwise_proto::number::parse_f64;
use slotwise_proto::resp::{OwnedArgs, Reply};
use slotwise_store::{Key, UnixMillis};

use crate::admission::{self, Admission};
use crate::args::{Args, Call};
use crate::client::{Client, ClientId, ReplyMode, State};
use crate::context::Context;
use crate::dispatch;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};

/// What a command waits for.
pub struct Block {
    /// The positions of the keys in the request.
    pub keys: Range<usize>,
    /// What TYPE must say of a key for the command to be tried again.
    pub type_name: &'static str,
    /// Try it again also when a key is deleted or takes another type.
    pub wakes_without_key: bool,
    pub deadline: UnixMillis,
    /// What to try again, if not the request as it was sent. Its keys must be in the same positions.
    pub request: Option<OwnedArgs>,
}

impl Block {
    pub fn on(keys: Range<usize>, type_name: &'static str, deadline: UnixMillis) -> Self {
        Self { keys, type_name, wakes_without_key: false, deadline, request: None }
    }
}

/// A database, and the secret 64-bit hash of a key.
type KeyId = (usize, u64);

/// A blocked client's command.
pub struct Wait {
    block: Block,
    request: OwnedArgs,
    /// Orders the clients by arrival.
    ticket: u64,
}

/// The keys that clients wait for.
#[derive(Default)]
pub(crate) struct Awaited {
    queues: HashMap<KeyId, Queue>,
    /// Keys that have changed since their queues were served.
    ready: Vec<KeyId>,
    deadlines: BTreeMap<(UnixMillis, u64), ClientId>,
    /// When to serve a queue although its key has not changed.
    alarms: BTreeSet<(UnixMillis, KeyId)>,
    last_ticket: u64,
}

struct Queue {
    key: Box<[u8]>,
    clients: BTreeMap<u64, ClientId>,
    /// How many of them wake when the key is gone.
    watching_absence: usize,
    is_ready: bool,
    alarm: Option<UnixMillis>,
}

impl Awaited {
    #[inline]
    pub fn note_change(&mut self, db: usize, key: Key<'_>) {
        if !self.queues.is_empty()
            && let Some(queue) = self.queues.get_mut(&(db, key.hash))
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready.push((db, key.hash));
        }
    }

    /// Has the queues of one database, or of all, served again.
    pub fn note_replacement(&mut self, db: Option<usize>) {
        for (&id, queue) in
            self.queues.iter_mut().filter(|(id, queue)| db.is_none_or(|db| db == id.0) && !queue.is_ready)
        {
            queue.is_ready = true;
            self.ready.push(id);
        }
    }

    /// Has the queues whose alarm is due served again.
    #[inline]
    pub fn ring_alarms(&mut self, now: UnixMillis) {
        while self.next_alarm().is_some_and(|time| time <= now)
            && let Some((_, id)) = self.alarms.pop_first()
            && let Some(queue) = self.queues.get_mut(&id)
        {
            queue.alarm = None;
            if !std::mem::replace(&mut queue.is_ready, true) {
                self.ready.push(id);
            }
        }
    }

    #[inline]
    pub fn next_alarm(&self) -> Option<UnixMillis> {
        self.alarms.first().map(|&(time, _)| time)
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.queues.len()
    }

    /// How many of the keys have a client that wakes when the key is gone.
    pub fn absence_key_count(&self) -> usize {
        self.queues.values().filter(|queue| queue.watching_absence > 0).count()
    }

    fn add(&mut self, client: ClientId, db: usize, wait: &Wait) {
        for key in wait.keys() {
            let new = || Queue {
                key: key.bytes.into(),
                clients: BTreeMap::new(),
                watching_absence: 0,
                is_ready: false,
                alarm: None,
            };
            let queue = self.queues.entry((db, key.hash)).or_insert_with(new);
            let is_new = queue.clients.insert(wait.ticket, client).is_none();
            queue.watching_absence += usize::from(is_new && wait.block.wakes_without_key);
        }
        self.deadlines.insert((wait.block.deadline, wait.ticket), client);
    }

    pub fn remove(&mut self, db: usize, wait: &Wait) {
        for id in wait.keys().map(|key| (db, key.hash)) {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            let was_there = queue.clients.remove(&wait.ticket).is_some();
            queue.watching_absence -= usize::from(was_there && wait.block.wakes_without_key);
            if queue.clients.is_empty() {
                queue.alarm.inspect(|&time| _ = self.alarms.remove(&(time, id)));
                self.queues.remove(&id);
            }
        }
        self.deadlines.remove(&(wait.block.deadline, wait.ticket));
    }
}

impl Wait {
    fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.block.keys.clone().map(|position| Key::new(self.request.args().at(position)))
    }

    fn with_args<T>(&self, run: impl FnOnce(Args<'_>) -> T) -> T {
        let words = self.request.args();
        let spec = dispatch::resolve(words).expect("the command has run before");
        Call::with(spec, words, run)
    }
}

impl Context<'_> {
    /// Makes the client wait, with no reply for now. Returns false where nothing may wait, as in a transaction:
    /// the handler then replies as if the time had run out. The reply to a timeout is a null array.
    pub fn block(&mut self, args: Args<'_>, mut block: Block) -> bool {
        if self.is_nested || self.session.origin.is_journal() {
            return false;
        }
        self.session.state = State::Blocked;
        if !self.is_retry {
            let awaited = &mut self.engine.keyspace.observers.awaited;
            awaited.last_ticket += 1;
            let request = block.request.take().unwrap_or_else(|| (*args).to_owned());
            let wait = Wait { block, request, ticket: awaited.last_ticket };
            awaited.add(self.session.id, self.session.db, &wait);
            self.session.wait = Some(Box::new(wait));
        }
        true
    }

    /// Has the clients that wait for a key tried again by `time`, even if it does not change.
    pub fn retry_by(&mut self, key: Key<'_>, time: UnixMillis) {
        let (awaited, id) = (&mut self.engine.keyspace.observers.awaited, (self.session.db, key.hash));
        if let Some(queue) = awaited.queues.get_mut(&id).filter(|queue| queue.alarm.is_none_or(|set| time < set)) {
            queue.alarm.replace(time).inspect(|&later| _ = awaited.alarms.remove(&(later, id)));
            awaited.alarms.insert((time, id));
        }
    }

    /// The deadline for a timeout in seconds, of which 0 means none.
    pub fn deadline_in_seconds(&self, timeout: &[u8]) -> Outcome<UnixMillis> {
        let millis = (parse_f64(timeout).ok_or(CommandError::TimeoutNotFloat)? * 1000.0).ceil();
        self.deadline_in_millis(millis as i64)
    }

    /// The deadline for a timeout in milliseconds, of which 0 means none.
    pub fn deadline_in_millis(&self, timeout: i64) -> Outcome<UnixMillis> {
        match timeout {
            ..0 => Err(CommandError::NegativeTimeout),
            0 => Ok(UnixMillis::MAX),
            // The clock's present millisecond has partly passed already.
            _ => Ok(self.now().checked_add(timeout).ok_or(CommandError::TimeoutOutOfRange)?.saturating_add(1)),
        }
    }
}

impl Engine {
    /// Gives the clients that wait for changed keys another try, until no key has news.
    pub(crate) fn serve_blocked(&mut self) {
        while self.keyspace.observers.awaited.has_ready() {
            for id in std::mem::take(&mut self.keyspace.observers.awaited.ready) {
                self.serve_queue(id);
            }
        }
    }

    fn serve_queue(&mut self, id: KeyId) {
        let Some(queue) = self.keyspace.observers.awaited.queues.get_mut(&id) else { return };
        queue.is_ready = false;
        let (name, mut next_ticket) = (queue.key.clone(), 0);
        let key = Key::new(&name);
        while let Some(queue) = self.keyspace.observers.awaited.queues.get(&id)
            && let Some((&ticket, &client)) = queue.clients.range(next_ticket..).next()
        {
            let type_name = self.keyspace.db(id.0).get(key).map(|entry| entry.value.kind.type_name());
            if type_name.is_none() && queue.watching_absence == 0 {
                return;
            }
            next_ticket = ticket + 1;
            let is_concerned = |wait: &Wait| wait.block.wakes_without_key || type_name == Some(wait.block.type_name);
            if self
                .clients
                .get_mut(client)
                .is_some_and(|client| client.session.wait.as_deref().is_some_and(is_concerned))
            {
                self.resume(client, retry);
            }
        }
    }

    /// Ends a client's wait for keys with a null, or with an error. Says whether it was waiting.
    pub(crate) fn unblock(&mut self, client: ClientId, error: Option<CommandError>) -> bool {
        self.resume(client, |cx, args, out| {
            cx.count_given_up(args, error.is_some());
            match error {
                Some(error) => dispatch::write_error(cx, &error, out),
                None => out.null_array(),
            }
            true
        })
    }

    /// Ends the waits whose time is up, and returns the next deadline.
    pub(crate) fn expire_blocked(&mut self) -> Option<UnixMillis> {
        loop {
            let (&(deadline, ticket), &client) = self.keyspace.observers.awaited.deadlines.first_key_value()?;
            if deadline > self.now() {
                return Some(deadline);
            }
            self.keyspace.observers.awaited.deadlines.remove(&(deadline, ticket));
            self.unblock(client, None);
        }
    }

    /// Sends away the clients whose commands could no longer run here, and tries the others again. For when the
    /// node's role or slots have changed, or a pause has ended.
    pub fn review_blocked(&mut self) {
        for client in self.keyspace.observers.awaited.deadlines.values().copied().collect::<Vec<_>>() {
            self.resume(client, |cx, args, out| match admission::check_place(cx, args) {
                Ok(_) => false,
                Err(error) => {
                    reject(cx, args, &if error == CommandError::ReadOnly { CommandError::Demoted } else { error }, out);
                    true
                }
            });
        }
        self.keyspace.observers.awaited.note_replacement(None);
    }

    /// Lets `attempt` answer a blocked client's command, and wakes the client if it says that it has.
    fn resume(&mut self, id: ClientId, attempt: impl FnOnce(&mut Context<'_>, Args<'_>, &mut Reply) -> bool) -> bool {
        let Some(mut client) = self.clients.check_out(id) else { return false };
        let Client { session, output, .. } = &mut *client;
        let mut is_answered = false;
        if let Some(wait) = session.wait.take_if(|_| session.state == State::Blocked) {
            let (start, changes) = (output.reply.bytes.len(), self.keyspace.changes());
            let mut cx = Context::new(self, session);
            cx.is_retry = true;
            is_answered = wait.with_args(|args| attempt(&mut cx, args, &mut output.reply));
            if session.reply_mode == ReplyMode::Off {
                output.reply.bytes.truncate(start);
            }
            if is_answered {
                self.keyspace.observers.awaited.remove(session.db, &wait);
                session.state = State::Blocked;
                self.clients.hold(&mut client, start, self.keyspace.changes() != changes);
            } else {
                session.wait = Some(wait);
            }
        }
        self.clients.check_in(client);
        if is_answered {
            self.clients.wake(id, |_| true);
        }
        is_answered
    }
}

fn retry(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> bool {
    match admission::admit(cx, args) {
        Ok(Admission::Now) => {
            cx.session.state = State::Ready;
            dispatch::run_step(cx, args, out);
            cx.session.state != State::Blocked
        }
        Ok(Admission::Later) => {
            cx.engine.has_stalled_waits = true;
            false
        }
        Err(error) => {
            reject(cx, args, &error, out);
            true
        }
    }
}

fn reject(cx: &mut Context<'_>, args: Args<'_>, error: &CommandError, out: &mut Reply) {
    cx.engine.watch.tally(args.spec).rejections += 1;
    dispatch::write_error(cx, error, out);
}

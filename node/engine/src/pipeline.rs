//! Runs what a client has sent, a batch at a time: parse, hash and prefetch every key, then execute.

use std::ops::Range;
use std::sync::Arc;

use slotwise_proto::commands::{Id, Spec};
use slotwise_proto::resp::{Batch, Parser, RequestLimits};
use slotwise_store::{Db, Key};

use crate::args::{Args, HashedKey};
use crate::client::{Client, ClientId, Origin, ReplyMode, Session, State};
use crate::commands::sought_member;
use crate::context::Context;
use crate::dispatch::{self, Ran};
use crate::engine::Engine;
use crate::renaming;
use crate::scripts::Attendant;

/// Enough to overlap many cache misses, and few enough that what was prefetched stays in the cache.
const BATCH_LEN: usize = 64;
/// Hashing this many keys takes about as long as a table takes to come from memory.
const TABLE_LEAD: usize = 4;
/// A client's turn ends once it has this many bytes of new replies, so that they are sent before more are made.
const REPLY_SHARE: usize = 256 * 1024;

/// Buffers that all clients share.
#[derive(Default)]
pub(crate) struct Scratch {
    batch: Batch,
    /// Per request: its command if that is known and has a valid arity, and its part of `keys`.
    commands: Vec<(Option<&'static Spec>, Range<usize>)>,
    keys: Vec<HashedKey>,
}

#[derive(Debug, Default)]
pub struct Progress {
    /// How many bytes are done with. The next call must start with the rest.
    pub consumed: usize,
    /// The client's share of the turn ran out, and the rest should be offered again without waiting for more.
    pub yielded: bool,
    /// Where the rest has a word that is cut.
    pub awaited: Range<usize>,
}

impl Engine {
    /// Runs the complete requests at the front of `input`, until the client has to wait.
    pub fn run(&mut self, id: ClientId, input: &[u8], attendant: &mut dyn Attendant) -> Progress {
        let mut progress = Progress::default();
        self.evict_before_requests();
        let Some(mut client) = self.clients.check_out(id) else { return progress };
        let mut scratch = self.scratch.take().unwrap_or_default();
        let (replies_before, changes_before) = (client.output.reply.bytes.len(), self.keyspace.changes());
        let mut saw_data = false;
        self.adopt_viewpoint(&client.session);
        client.session.last_active = self.now();
        client.output.reply.ceiling = self.clients.ceiling_for(&client);

        while client.session.is_runnable() && progress.consumed < input.len() && !progress.yielded {
            let rest = &input[progress.consumed..];
            let limits = client.session.request_limits(&self.settings, &self.acl);
            // The limits change with AUTH, so nothing is parsed ahead of it.
            let most = if let RequestLimits { authenticated: true, .. } = limits { BATCH_LEN } else { 1 };
            let parsed = client.parser.parse(rest, limits, most, &mut scratch.batch);
            scratch.prepare(rest, self.keyspace.db(client.session.db));
            if !self.settings.renamed_commands.is_empty() {
                scratch.forget(|spec| renaming::is_hidden(&self.settings, &client.session, spec));
            }

            let count = scratch.batch.len();
            let ran =
                self.execute_batch(&mut client, &scratch, rest, replies_before + REPLY_SHARE, &mut saw_data, attendant);
            progress.consumed += scratch.batch.consumed_by(ran);
            client.session.traffic.commands += ran as u64;
            self.stats.turn_requests += ran as u64;
            if ran < count {
                client.parser.reset();
                progress.yielded = client.session.is_runnable();
            } else if let Err(error) = parsed {
                if matches!(client.session.origin, Origin::Primary | Origin::Log) {
                    self.replay_failure = Some(format!("the bytes are not RESP ({error})"));
                    client.session.close_after_replies();
                } else if client.session.is_runnable() {
                    self.stats.count_error(b"-ERR");
                    client.output.reply.error(format_args!("ERR Protocol error: {error}"));
                    client.session.close_after_replies();
                }
            } else if count < most {
                break;
            }
        }

        progress.awaited = client.parser.awaited();
        client.session.unread_bytes = input.len() - progress.consumed;
        client.session.traffic.input += progress.consumed as u64;
        client.has_yielded = progress.yielded;
        if client.session.is_input_over
            && matches!(client.session.state, State::Ready | State::Blocked)
            && !progress.yielded
        {
            client.close_after_replies();
        }
        self.keyspace.set_replaying(false);
        self.keyspace.usage.is_touching = true;
        if let Some(cause) = self.replay_failure.take_if(|_| client.session.origin == Origin::Primary) {
            self.halt_replication(format!("the primary sent what we cannot apply: {cause}"));
        }
        if saw_data && matches!(client.session.origin, Origin::Client | Origin::Source) {
            self.clients.hold(&mut client, replies_before, self.keyspace.changes() != changes_before);
        }
        self.enforce_buffer_limits(&mut client);
        self.scratch = Some(scratch);
        self.clients.weigh(&mut client);
        self.clients.check_in(client);
        self.stats.evicted_clients += self.clients.evict();
        progress
    }

    /// As [`Engine::run`], from `start` in a buffer that a long value may keep for itself.
    pub fn run_buffer(
        &mut self,
        id: ClientId,
        buffer: &Arc<Vec<u8>>,
        start: usize,
        attendant: &mut dyn Attendant,
    ) -> Progress {
        let outer = self.input_buffer.replace(Arc::clone(buffer));
        let progress = self.run(id, &buffer[start..], attendant);
        self.input_buffer = outer;
        progress
    }

    /// Makes the keyspace treat expired keys and reads as this client's commands need.
    #[inline]
    pub(crate) fn adopt_viewpoint(&mut self, session: &Session) {
        self.keyspace.set_replaying(session.relays_a_journal());
        self.keyspace.usage.is_touching = !session.leaves_no_trace;
    }

    /// Returns how many requests ran.
    #[inline]
    fn execute_batch(
        &mut self,
        client: &mut Client,
        scratch: &Scratch,
        input: &[u8],
        reply_limit: usize,
        saw_data: &mut bool,
        attendant: &mut dyn Attendant,
    ) -> usize {
        let (mut cx, out) = (Context::new(self, &mut client.session), &mut client.output.reply);
        cx.attendant = Some(attendant);
        cx.lent = Some(Vec::new());
        let mut ran = 0;
        while ran < scratch.commands.len() && cx.session.is_runnable() && out.bytes.len() <= reply_limit {
            let (start, was_skipped) = (out.bytes.len(), cx.session.reply_mode.take_skip());
            let outcome = match scratch.command(input, ran) {
                Some(args) => dispatch::execute(&mut cx, args, out),
                None => dispatch::execute_unresolved(&mut cx, scratch.batch.args(input, ran), out),
            };
            let has_pushed = std::mem::take(&mut cx.has_pushed);
            if (was_skipped || cx.session.reply_mode == ReplyMode::Off) && !has_pushed {
                cx.session.drop_reply(out, start);
                cx.lent.iter_mut().for_each(|lent| lent.retain(|shared| shared.at < start));
            }
            cx.engine.clients.take_own_pushes(out);
            if let Ran::NotYet = outcome {
                cx.session.reply_mode.restore_skip(was_skipped);
                break;
            }
            ran += 1;
        }
        *saw_data |= cx.saw_data;
        cx.lent.into_iter().flatten().for_each(|shared| client.output.share(shared));
        ran
    }

    #[inline]
    fn enforce_buffer_limits(&mut self, client: &mut Client) {
        if client.output.reply.has_overflowed() {
            tracing::warn!("closing client {}: its replies passed maxmemory-clients", client.session.peer.address);
            self.stats.evicted_clients += 1;
            client.kill();
        }
        client.output.reply.ceiling = usize::MAX;
        if client.session.is_over_query_limit(&self.settings, &self.acl) {
            tracing::warn!("closing client {}: its request passed the query buffer limit", client.session.peer.address);
            self.stats.query_limit_disconnections += 1;
            client.kill();
        }
        self.stats.output_limit_disconnections += u64::from(client.enforce_output_limit(&self.settings, self.now()));
    }
}

impl Scratch {
    /// Parses and prepares requests that are known to be whole and well formed.
    pub fn prepare_all(&mut self, requests: &[u8], db: &Db) {
        _ = Parser::default().parse(requests, RequestLimits::TRUSTED, usize::MAX, &mut self.batch);
        self.prepare(requests, db);
    }

    /// Makes some commands count as unknown.
    #[cold]
    fn forget(&mut self, is_hidden: impl Fn(&Spec) -> bool) {
        self.commands.iter_mut().for_each(|(spec, _)| *spec = spec.filter(|spec| !is_hidden(spec)));
    }

    pub fn commands<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = Args<'a>> {
        (0..self.commands.len()).filter_map(move |index| self.command(input, index))
    }

    #[inline(always)]
    fn command<'a>(&'a self, input: &'a [u8], index: usize) -> Option<Args<'a>> {
        let (spec, keys) = &self.commands[index];
        Some(Args::new((*spec)?, self.batch.args(input, index), &self.keys[keys.clone()]))
    }

    /// Looks up the batch's commands, and brings its keys' entries into the cache.
    #[inline]
    fn prepare(&mut self, input: &[u8], db: &Db) {
        const KEYS_KEPT: usize = 64 * 1024;
        self.commands.clear();
        self.keys.clear();
        self.keys.shrink_to(KEYS_KEPT);
        let mut has_collections = false;
        for index in 0..self.batch.len() {
            let (words, first_key) = (self.batch.args(input, index), self.keys.len());
            let spec = dispatch::resolve(words);
            if let Some(spec) = spec {
                has_collections |= !matches!(spec.id, Id::String(_) | Id::Key(_));
                spec.for_each_key(
                    words,
                    #[inline(always)]
                    |position| {
                        let key = Key::new(words.at(position));
                        db.prefetch_table(key);
                        // An earlier key's table has arrived by now, and its bucket can come while the next are hashed.
                        if let Some(earlier) = self.keys.len().checked_sub(TABLE_LEAD) {
                            db.prefetch_bucket(self.keys[earlier].without_bytes());
                        }
                        self.keys.push(HashedKey::new(position, key));
                    },
                );
            }
            self.commands.push((spec, first_key..self.keys.len()));
        }
        if self.keys.len() < 2 {
            return;
        }
        let latest = &self.keys[self.keys.len().saturating_sub(TABLE_LEAD)..];
        latest.iter().for_each(|key| db.prefetch_bucket(key.without_bytes()));
        db.prefetch_entries(self.keys.iter().map(|key| key.without_bytes()));
        if has_collections {
            db.prefetch_collections(self.commands.iter().enumerate().filter_map(|(index, (spec, keys))| {
                let member = sought_member((*spec)?.id, self.batch.args(input, index))?;
                Some((self.keys[keys.clone()].first()?.without_bytes(), member))
            }));
        }
    }
}

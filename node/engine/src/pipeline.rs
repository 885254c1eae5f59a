//! Runs what a client has sent, a batch at a time: parse, hash and prefetch every key, then execute.

use std::ops::Range;
use std::sync::Arc;

use slotwise_proto::resp::{Parser, RequestLimits};

use crate::client::{Client, ClientId, Origin, Session, State};
use crate::context::Context;
use crate::dispatch::{self, Ran};
use crate::engine::Engine;
use crate::prepared::Prepared;
use crate::scripts::Attendant;
use crate::{admission, renaming};

/// Enough to overlap many cache misses, and few enough that what was prefetched stays in the cache.
const BATCH_LEN: usize = 64;
/// A client's turn ends once it has this many bytes of new replies, so that they are sent before more are made.
const REPLY_SHARE: usize = 256 * 1024;

#[derive(Debug, Default)]
pub struct Progress {
    /// How many bytes are done with. The next call must start with the rest.
    pub consumed: usize,
    pub requests: usize,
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
        client.output.reply.ceiling = self.clients.ceiling_for(&client, self.ceiling.reply_room);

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
            progress.requests += ran;
            if ran < count {
                client.parser.reset();
                progress.yielded = client.session.is_runnable();
            } else if let Err(error) = parsed {
                if client.session.origin.is_own_journal() {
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
        self.stats.turn_requests += progress.requests as u64;
        client.session.traffic.commands += progress.requests as u64;
        client.session.traffic.input += progress.consumed as u64;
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

    /// Brings into the cache what several clients' short inputs, end to end, will use. The first client stands for all.
    pub fn look_ahead(&mut self, first: ClientId, inputs: &[u8]) {
        let Some(client) = self.clients.get(first) else { return };
        let (scratch, limits) =
            (self.scratch.get_or_insert_default(), RequestLimits { inline: false, ..RequestLimits::TRUSTED });
        // Each client hears of its own errors when it runs.
        _ = Parser::default().parse(inputs, limits, BATCH_LEN, &mut scratch.batch);
        scratch.prepare(inputs, self.keyspace.db(client.session.db));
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
        scratch: &Prepared,
        input: &[u8],
        reply_limit: usize,
        saw_data: &mut bool,
        attendant: &mut dyn Attendant,
    ) -> usize {
        let (mut cx, out) = (Context::new(self, &mut client.session), &mut client.output.reply);
        cx.attendant = Some(attendant);
        cx.lent = Some(Vec::new());
        cx.is_routine = admission::is_routine(&cx);
        let mut ran = 0;
        while ran < scratch.batch.len() && cx.session.is_runnable() && out.bytes.len() <= reply_limit {
            let outcome = match scratch.call(input, ran) {
                Some(call) => dispatch::execute(&mut cx, call.args(), out),
                None => dispatch::execute_unresolved(&mut cx, scratch.batch.args(input, ran), out),
            };
            if let Ran::NotYet = outcome {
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

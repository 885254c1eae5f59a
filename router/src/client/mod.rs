//! One client's task: reading its requests, taking them a round at a time, and writing the replies.

mod desk;
mod request;
mod round;
mod session;
mod wire;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
pub use desk::Desks;
pub use request::{LARGEST_SHARED, Request, Slots, order_for, slots_of};
pub use round::Round;
pub use session::{ReplyMode, Session};
use slotwise_net::ends_of;
use slotwise_proto::StockError;
use slotwise_proto::commands::{ClientCommand, Id, find};
use slotwise_proto::resp::{Batch, RequestLimits};
use socket2::Socket;

use self::desk::Desk;
use self::wire::Wire;
use crate::buffers::Text;
use crate::commands::{self, Next};
use crate::error::Error;
use crate::registry::News;
use crate::worker::Worker;

/// A round has fewer requests when replies are large, so that it holds about this many bytes of them.
const ROUND_BYTES: usize = 1 << 20;
const FIRST_ROUND: usize = 64;
const LONGEST_ROUND: usize = 1024;
/// Replies are written once there are this many bytes of them, even if requests are waiting.
const FLUSH_BYTES: usize = 64 * 1024;

struct Client {
    wire: Wire,
    session: Session,
    round_len: usize,
}

pub async fn serve(worker: Rc<Worker>, socket: Socket, is_tls: bool) -> io::Result<()> {
    let (registry, config) = (&worker.common.registry, &worker.common.config);
    let [address, local_address] = ends_of(&socket)?;
    let wire = Wire::accept(socket, is_tls.then_some(&config.tls)).await;
    let wire = wire.inspect_err(|error| tracing::debug!("closing client {address}: {error}"))?;
    if registry.count() >= config.max_clients {
        worker.stats().rejected_connections.add(1);
        return wire.refuse(&Error::from(StockError::TooManyClients).frame()).await;
    }
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let session = Session::new(&worker, registry.add(address, local_address, waker));
    let mut client = Client { wire, session, round_len: FIRST_ROUND };
    loop {
        client.wait().await?;
        let mut desk = worker.desks.take();
        client.work(&mut desk).await?;
        worker.desks.give_back(desk);
    }
}

fn closed() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

impl Client {
    /// Serves the client until nothing of its is left in the buffers. An error ends the connection.
    async fn work(&mut self, desk: &mut Desk) -> io::Result<()> {
        desk.out.short.protocol = self.session.protocol();
        loop {
            self.wire.read(&mut desk.input, desk.parser.awaited().end, self.session.input_limit()).await?;
            let outcome = self.run_input(desk).await;
            if !self.session.is_admitted && desk.input.bytes.len() > FLUSH_BYTES {
                // Only a client that has logged in, or need not, may go on with a large request.
                _ = Box::pin(commands::log_in(&mut self.session, Vec::new())).await;
            }
            if self.session.handle.take(News::Repair) {
                Box::pin(commands::repair(&mut self.session)).await;
            }
            self.session.deliver_mail(&mut desk.out.short);
            let had = desk.input.bytes.len();
            self.flush(desk).await?;
            outcome?;
            if desk.input.bytes.len() > had {
                continue;
            }
            if self.wire.is_input_over || self.session.handle.has(News::Close) {
                return Err(closed());
            }
            if desk.input.bytes.is_empty() {
                return Ok(());
            }
            self.wait().await?;
        }
    }

    /// Waits for input or news, and fails if the client is idle for too long.
    async fn wait(&self) -> io::Result<()> {
        let wait = self.wire.wait(&self.session.handle);
        match self.session.worker().common.config.idle_timeout.filter(|_| self.session.subscriptions.is_none()) {
            Some(timeout) => Box::pin(tokio::time::timeout(timeout, wait)).await?,
            None => wait.await,
        }
        Ok(())
    }

    async fn flush(&mut self, desk: &mut Desk) -> io::Result<()> {
        poll_fn(|cx| self.wire.poll_flush(cx, &mut desk.out, &mut desk.input, &self.session)).await
    }

    /// Runs every whole request in the input.
    async fn run_input(&mut self, desk: &mut Desk) -> io::Result<()> {
        let max_bulk_len = self.session.worker().common.config.buffer_limit as u64;
        let limits = RequestLimits { max_bulk_len, authenticated: true, inline: true };
        loop {
            let mut batch = std::mem::take(&mut desk.batch);
            let parsed = desk.parser.parse(&desk.input.bytes, limits, self.round_len, &mut batch);
            let input = desk.input.bytes.split_to(batch.consumed_by(batch.len())).freeze();
            let (is_drained, left) = (batch.len() < self.round_len, desk.input.bytes.len());
            self.run_batch(desk, &batch, &input).await?;
            desk.batch = batch;
            if let Err(error) = parsed {
                desk.out.short.error(format_args!("ERR Protocol error: {error}"));
                return Err(closed());
            }
            if desk.out.unwritten() >= FLUSH_BYTES {
                self.flush(desk).await?;
            }
            if (is_drained && desk.input.bytes.len() == left) || self.session.handle.has(News::Close) {
                return Ok(());
            }
        }
    }

    async fn run_batch(&mut self, desk: &mut Desk, batch: &Batch, input: &Bytes) -> io::Result<()> {
        let stats = self.session.worker().stats();
        stats.requests.add(batch.len());
        stats.input_bytes.add(input.len());
        for index in 0..batch.len() {
            let request = Request { args: batch.args(input, index), input };
            if !desk.round.add(&mut self.session, request) {
                self.finish_round(desk).await?;
                Box::pin(self.run_alone(desk, request)).await?;
            }
        }
        self.finish_round(desk).await
    }

    async fn finish_round(&mut self, desk: &mut Desk) -> io::Result<()> {
        if let count @ 1.. = desk.round.count() {
            let (before, started, stats) = (desk.out.unwritten(), Instant::now(), self.session.worker().stats());
            desk.round.finish(&self.session.lane, &mut desk.out, |reply| stats.note_reply(reply)).await?;
            stats.note_time(count, started.elapsed());
            let each = (desk.out.unwritten() - before).div_ceil(count);
            self.round_len = (ROUND_BYTES / each.max(1)).clamp(1, LONGEST_ROUND.min(2 * count.max(FIRST_ROUND / 2)));
        }
        Ok(())
    }

    /// Runs a request that needs more than a round can do.
    async fn run_alone(&mut self, desk: &mut Desk, request: Request<'_>) -> io::Result<()> {
        if desk.out.unwritten() >= FLUSH_BYTES {
            self.flush(desk).await?;
        }
        let (mark, started) = (desk.out.mark(), Instant::now());
        let was_skipping = self.session.reply_mode == ReplyMode::SkipNext;
        if was_skipping {
            self.session.reply_mode = ReplyMode::On;
        }
        let next = commands::run(&mut self.session, request, &mut desk.out).await;
        let stats = self.session.worker().stats();
        stats.note_reply(desk.out.since(mark));
        stats.note_time((!matches!(next, Next::Await(_))).into(), started.elapsed());
        // CLIENT REPLY ON is answered even after SKIP.
        let was_skipping =
            was_skipping && find(request.args).is_none_or(|spec| spec.id != Id::Client(ClientCommand::Reply));
        let is_silent = (was_skipping || self.session.reply_mode == ReplyMode::Off) && !matches!(next, Next::Pushed);
        if is_silent {
            desk.out.rewind(mark);
        }
        match next {
            Next::Close => return Err(closed()),
            Next::Await(mut wait) => {
                let reply = poll_fn(|cx| {
                    if let Poll::Ready(reply) = wait.as_mut().poll(cx) {
                        return Poll::Ready(reply.ok_or_else(closed));
                    }
                    self.wire.poll_attend(cx, &mut desk.out, &mut desk.input, &self.session).map(Err)
                });
                let reply = reply.await?;
                stats.note_reply(&reply);
                if !is_silent {
                    desk.out.push(Text::Short(&reply));
                }
            }
            Next::Go | Next::Pushed => {}
        }
        Ok(())
    }
}

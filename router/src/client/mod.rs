//! One client's task: reading its requests, taking them a round at a time, and writing the replies.

mod round;
mod session;
mod wire;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;

pub use round::{LARGEST_SHARED, Round, Slots, order_for, slots_of};
pub use session::{ReplyMode, Session};
use slotwise_net::ends_of;
use slotwise_proto::commands::{ClientCommand, Id, find};
use slotwise_proto::resp::{Args, Batch, Parser, Reply, RequestLimits};
use socket2::Socket;

use self::wire::Wire;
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
const MAX_SPARE_DESKS: usize = 128;

/// The buffers of a client that is at work.
#[derive(Default)]
pub struct Desk {
    input: Vec<u8>,
    parser: Parser,
    batch: Batch,
    round: Round,
    out: Reply,
}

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
        return wire.refuse(&Error::TooManyClients.frame()).await;
    }
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let session = Session::new(&worker, registry.add(address, local_address, waker));
    let mut client = Client { wire, session, round_len: FIRST_ROUND };
    loop {
        client.wait().await?;
        let mut desk = worker.desks.borrow_mut().pop().unwrap_or_default();
        client.work(&mut desk).await?;
        if worker.desks.borrow().len() < MAX_SPARE_DESKS {
            desk.input.shrink_to(FLUSH_BYTES);
            desk.out.bytes.shrink_to(FLUSH_BYTES);
            worker.desks.borrow_mut().push(desk);
        }
    }
}

fn closed() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

impl Client {
    /// Serves the client until nothing of its is left in the buffers. An error ends the connection.
    async fn work(&mut self, desk: &mut Desk) -> io::Result<()> {
        desk.out.protocol = self.session.protocol();
        loop {
            self.wire.read(&mut desk.input, self.session.input_limit()).await?;
            let outcome = self.run_input(desk).await;
            if !self.session.is_admitted && desk.input.len() > FLUSH_BYTES {
                // Only a client that has logged in, or need not, may go on with a large request.
                _ = Box::pin(commands::log_in(&mut self.session, Vec::new())).await;
            }
            if self.session.handle.take(News::Repair) {
                Box::pin(commands::repair(&mut self.session)).await;
            }
            self.session.deliver_mail(&mut desk.out);
            let had = desk.input.len();
            self.flush(desk).await?;
            outcome?;
            if desk.input.len() > had {
                continue;
            }
            if self.wire.is_input_over || self.session.handle.has(News::Close) {
                return Err(closed());
            }
            if desk.input.is_empty() {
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
        poll_fn(|cx| self.wire.poll_flush(cx, &mut desk.out.bytes, &mut desk.input, &self.session)).await
    }

    /// Runs every whole request in the input.
    async fn run_input(&mut self, desk: &mut Desk) -> io::Result<()> {
        let mut start = 0;
        loop {
            let limits = RequestLimits {
                max_bulk_len: self.session.worker().common.config.buffer_limit as u64,
                authenticated: true,
                inline: true,
            };
            let end = desk.input.len();
            let parsed = desk.parser.parse(&desk.input[start..], limits, self.round_len, &mut desk.batch);
            let is_drained = desk.batch.len() < self.round_len;
            self.run_batch(desk, start).await?;
            start += desk.batch.consumed_by(desk.batch.len());
            if let Err(error) = parsed {
                desk.out.error(format_args!("ERR Protocol error: {error}"));
                return Err(closed());
            }
            if desk.out.bytes.len() >= FLUSH_BYTES {
                self.flush(desk).await?;
            }
            let is_done = (is_drained && desk.input.len() == end) || self.session.handle.has(News::Close);
            if is_done || start >= desk.input.len() / 2 {
                desk.input.drain(..std::mem::take(&mut start));
            }
            if is_done {
                return Ok(());
            }
        }
    }

    /// Runs the batch, which was parsed from `start` of the input.
    async fn run_batch(&mut self, desk: &mut Desk, start: usize) -> io::Result<()> {
        for index in 0..desk.batch.len() {
            if !desk.round.add(&self.session, desk.batch.args(&desk.input[start..], index)) {
                self.finish_round(desk).await?;
                let request = desk.batch.args(&desk.input[start..], index);
                if !commands::queue_quickly(&mut self.session, request, &mut desk.out) {
                    let request = request.to_owned();
                    Box::pin(self.run_alone(desk, request.args())).await?;
                }
            }
        }
        self.finish_round(desk).await
    }

    async fn finish_round(&mut self, desk: &mut Desk) -> io::Result<()> {
        if let count @ 1.. = desk.round.count() {
            let before = desk.out.bytes.len();
            desk.round.finish(&self.session.lane, &mut desk.out).await?;
            let each = (desk.out.bytes.len() - before).div_ceil(count);
            self.round_len = (ROUND_BYTES / each.max(1)).clamp(1, LONGEST_ROUND.min(2 * count.max(FIRST_ROUND / 2)));
        }
        Ok(())
    }

    /// Runs a request that needs more than forwarding.
    async fn run_alone(&mut self, desk: &mut Desk, request: Args<'_>) -> io::Result<()> {
        if desk.out.bytes.len() >= FLUSH_BYTES {
            self.flush(desk).await?;
        }
        let (before, was_skipping) = (desk.out.bytes.len(), self.session.reply_mode == ReplyMode::SkipNext);
        if was_skipping {
            self.session.reply_mode = ReplyMode::On;
        }
        let next = commands::run(&mut self.session, request, &mut desk.out).await;
        // CLIENT REPLY ON is answered even after SKIP.
        let was_skipping = was_skipping && find(request).is_none_or(|spec| spec.id != Id::Client(ClientCommand::Reply));
        let is_silent = (was_skipping || self.session.reply_mode == ReplyMode::Off) && !matches!(next, Next::Pushed);
        if is_silent {
            desk.out.bytes.truncate(before);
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
                desk.out.bytes.extend(reply.into_iter().filter(|_| !is_silent));
            }
            Next::Go | Next::Pushed => {}
        }
        Ok(())
    }
}

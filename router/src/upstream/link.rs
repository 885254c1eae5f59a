//! One pipelined connection to a node. Its task writes whatever clients have queued since it last ran.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slotwise_net::AsyncStream;
use slotwise_proto::ROUTER_NAME;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::gathering::Gathering;
use super::inbox::{Answer, Inbox};
use super::reader::Reader;
use super::{Profile, Tracking, encode, is_refusal};
use crate::buffers::{Outbox, Text};
use crate::frame;
use crate::topology::Node;
use crate::worker::{TICK, Worker};

const CONNECT_TIME: Duration = Duration::from_secs(1);
/// How long a node that has left the map may stay silent.
const GRACE: Duration = Duration::from_secs(1);
const KEPT_BYTES: usize = 1 << 20;

/// Is given each push, and `None` when the link has closed.
pub type Sink = Rc<dyn Fn(Option<&[u8]>)>;

/// Closes the connection when it is dropped, which also cancels a blocked command.
pub struct Link(Rc<Shared>);

struct Shared {
    node: Node,
    worker: Rc<Worker>,
    sink: Option<Sink>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    output: Outbox,
    waiters: VecDeque<Waiter>,
    /// Why the node refused a command of the transaction that it is answering.
    refusal: Option<Vec<u8>>,
    waker: Option<Waker>,
    is_closed: bool,
    may_block: bool,
    silence: Duration,
    /// Whether the node has been seen in the map. One that is only new to it gets the usual time to answer.
    was_mapped: bool,
    gathering: Gathering,
}

struct Waiter {
    inbox: Rc<Inbox>,
    index: u32,
    /// Replies that come before the one that is wanted.
    skipped: u32,
    /// Where the request ends in the connection's stream.
    end: usize,
}

impl Link {
    /// Requests can be queued at once, and go out once the node has accepted the profile.
    pub fn open(
        worker: &Rc<Worker>,
        node: Node,
        profile: &Profile,
        tracking: Option<Rc<Tracking>>,
        sink: Option<Sink>,
    ) -> Self {
        let link = Rc::new(Shared { node, worker: Rc::clone(worker), sink, state: RefCell::default() });
        worker.watchdog.0.borrow_mut().push(Rc::downgrade(&link));
        tokio::task::spawn_local(Rc::clone(&link).run(profile.clone(), tracking));
        Self(link)
    }

    pub fn node(&self) -> Node {
        self.0.node
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.state.borrow().is_closed
    }

    /// Says whether silence is to be expected.
    pub fn set_may_block(&self, may_block: bool) {
        self.0.state.borrow_mut().may_block = may_block;
    }

    /// Queues `skipped + 1` commands, of which the last is answered at `index` of the inbox.
    #[inline]
    pub(super) fn send(&self, commands: Text<'_>, skipped: u32, inbox: &Rc<Inbox>, index: usize) {
        let state = &mut *self.0.state.borrow_mut();
        if state.is_closed {
            return inbox.deliver(index, Answer::Unsent, 0);
        }
        state.output.push(commands);
        let end = state.output.written() + state.output.unwritten();
        state.waiters.push_back(Waiter { inbox: Rc::clone(inbox), index: index as u32, skipped, end });
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Sends at once, on this link alone and with no second try.
    pub fn call(&self, commands: &[u8], skipped: u32) -> impl Future<Output = Answer<Vec<u8>>> + use<> {
        let inbox = Rc::new(Inbox::default());
        inbox.0.borrow_mut().answers.push(Answer::Unsent);
        inbox.0.borrow_mut().awaited = 1;
        self.send(Text::Short(commands), skipped, &inbox, 0);
        async move {
            inbox.complete().await;
            let contents = inbox.0.take();
            match contents.answers[0] {
                Answer::Reply(place) => Answer::Reply(contents.replies.get(place).bytes().to_vec()),
                Answer::Unsent => Answer::Unsent,
                Answer::Lost => Answer::Lost,
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

impl Shared {
    async fn run(self: Rc<Self>, profile: Profile, tracking: Option<Rc<Tracking>>) {
        // The companion lives as long as this task.
        let (mut socket, _companion) = match tokio::time::timeout(CONNECT_TIME, self.connect(&profile, tracking)).await
        {
            Ok(Ok(connected)) => connected,
            Ok(Err(Some(error))) if !is_refusal(&error) => return self.close(Some(&error)),
            _ => return self.close(None),
        };
        let mut reader = Reader::default();
        poll_fn(|cx| match self.poll_traffic(cx, &mut socket, &mut reader) {
            Ok(()) if !self.state.borrow().is_closed => Poll::Pending,
            _ => Poll::Ready(()),
        })
        .await;
        self.close(None);
    }

    /// The error is the node's own, if it gave one.
    async fn connect(
        self: &Rc<Self>,
        profile: &Profile,
        tracking: Option<Rc<Tracking>>,
    ) -> Result<(AsyncStream, Option<Link>), Option<Vec<u8>>> {
        let (mut greeting, mut companion) = (profile.greeting(), None);
        if let Some(tracking) = tracking {
            let link = companion.insert(self.open_companion(profile, Rc::clone(&tracking.sink)));
            let Answer::Reply(id) = link.call(&encode(&["CLIENT", "ID"]), 0).await else { return Err(None) };
            if id.starts_with(b"-") {
                return Err(Some(id));
            }
            greeting.extend(tracking.greeting(frame::text(&id)));
        }
        // It fails without a login that the node needs, and then each request gets that error by itself.
        let required = greeting.len();
        greeting.push(encode(&["HELLO", if profile.is_resp3 { "3" } else { "2" }, "SETNAME", ROUTER_NAME]));
        let tls = self.worker.common.config.node_tls();
        let mut socket = AsyncStream::dial(&self.node.host, self.node.port, tls).await.map_err(|_| None)?;
        _ = SockRef::from(socket.socket()).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(30)));
        socket.write_all(&greeting.concat()).await.and(socket.flush().await).map_err(|_| None)?;
        let mut replies = Vec::new();
        while frame::sequence(&replies).count() < greeting.len() {
            socket.read_buf(&mut replies).await.ok().filter(|&count| count > 0).ok_or(None)?;
            if let Some(error) = frame::sequence(&replies).take(required).find(|reply| reply.starts_with(b"-")) {
                return Err(Some(error.to_vec()));
            }
        }
        Ok((socket, companion))
    }

    /// A RESP2 connection cannot carry its own invalidations, so they go to a second one. Each ends the other.
    fn open_companion(self: &Rc<Self>, profile: &Profile, sink: Sink) -> Link {
        let tracked = Rc::downgrade(self);
        let sink: Sink = Rc::new(move |push| {
            tracked.upgrade().filter(|_| push.is_none()).into_iter().for_each(|link| link.close(None));
            sink(push);
        });
        Link::open(&self.worker, self.node, &profile.for_pushes(), None, Some(sink))
    }

    #[inline]
    fn poll_traffic(&self, cx: &mut Context<'_>, socket: &mut AsyncStream, reader: &mut Reader) -> io::Result<()> {
        // Nobody would hear of a push that was dropped for a passing lack of memory.
        let worker = &self.worker;
        let limit = if self.sink.is_some() { worker.common.config.buffer_limit } else { worker.buffer_limit.get() };
        // Reading first finds a closed connection before any more requests become uncertain.
        while reader.poll_read(cx, socket, limit, |reply| self.receive(reply, limit))?.is_ready() {
            self.state.borrow_mut().silence = Duration::ZERO;
        }
        let state = &mut *self.state.borrow_mut();
        let is_gathering = worker.desks.is_crowded() && state.gathering.goes_on(cx, state.output.unwritten());
        if !is_gathering {
            _ = state.output.poll_write(cx, socket)?;
            state.output.trim(KEPT_BYTES);
        }
        state.waker = (!is_gathering).then(|| cx.waker().clone());
        Ok(())
    }

    /// `None` is a reply that was too long to keep.
    #[inline(always)]
    fn receive(&self, text: Option<Text<'_>>, limit: usize) -> io::Result<()> {
        let Some(text) = text else {
            // On a link with a sink it may have been a push, which answers nobody.
            let waiter = self.state.borrow_mut().waiters.pop_front_if(|it| self.sink.is_none() && it.skipped == 0);
            let waiter = waiter.ok_or(io::ErrorKind::OutOfMemory)?;
            waiter.inbox.overflow(waiter.index as usize);
            return Ok(());
        };
        let reply = text.bytes();
        if let Some(sink) = self.sink.as_ref().filter(|_| reply[0] == b'>') {
            // A subscription is confirmed by a push.
            if !frame::text(frame::member(reply, 0)).ends_with(b"subscribe") || self.state.borrow().waiters.is_empty() {
                sink(Some(reply));
                return Ok(());
            }
        }
        let state = &mut *self.state.borrow_mut();
        let waiter = state.waiters.front_mut().ok_or(io::ErrorKind::InvalidData)?;
        if waiter.skipped > 0 {
            waiter.skipped -= 1;
            if state.refusal.is_none() && is_refusal(reply) {
                state.refusal = Some(reply.to_vec());
            }
            return Ok(());
        }
        let refusal = state.refusal.take().filter(|_| reply.starts_with(b"-EXECABORT"));
        let answer = Answer::Reply(refusal.as_deref().map_or(text, Text::Short));
        waiter.inbox.deliver(waiter.index as usize, answer, limit);
        state.waiters.pop_front();
        Ok(())
    }

    /// Answers everyone who waits: with `error`, if the node has rejected the profile.
    fn close(&self, error: Option<&[u8]>) {
        let state = self.state.replace(State { is_closed: true, ..State::default() });
        if state.is_closed {
            return;
        }
        for Waiter { inbox, index, end, .. } in state.waiters {
            let fate = if end > state.output.written() { Answer::Unsent } else { Answer::Lost };
            inbox.deliver(index as usize, error.map(Text::Short).map_or(fate, Answer::Reply), usize::MAX);
        }
        state.waker.into_iter().for_each(Waker::wake);
        self.sink.iter().for_each(|sink| sink(None));
    }
}

/// Closes the links whose nodes have fallen silent. A late reply must never meet a later request.
#[derive(Default)]
pub struct Watchdog(RefCell<Vec<Weak<Shared>>>);

impl Watchdog {
    pub fn patrol(&self, worker: &Worker) {
        let mut silent = Vec::new();
        self.0.borrow_mut().retain(|link| {
            let Some(link) = link.upgrade() else { return false };
            let mut state = link.state.borrow_mut();
            state.silence = if state.waiters.is_empty() { Duration::ZERO } else { state.silence + TICK };
            let is_late = !state.may_block && state.silence > worker.common.config.timeout;
            let is_mapped = || worker.map().nodes().any(|node| node.number == link.node.number);
            state.was_mapped = state.was_mapped || is_mapped();
            if is_late || (state.silence > GRACE && state.was_mapped && !is_mapped()) {
                silent.push(Rc::clone(&link));
            }
            true
        });
        for link in silent {
            tracing::warn!("{} does not answer", link.node);
            link.close(None);
        }
    }
}

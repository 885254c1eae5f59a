//! Clients' sockets: reading requests into the engine, and writing its replies out.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use slotwise_engine::{Attendant, Client, ClientId, Engine, Peer, Progress, Released, Sent};
use slotwise_net::{Received, Stream, ends_of};
use slotwise_proto::resp::Reply;
use socket2::{Socket, TcpKeepalive};

use crate::gathering::Gathering;
use crate::listener::Listeners;
use crate::long_script::Standby;
use crate::process::unix_time;
use crate::tls;
use crate::unread::{LARGE_READ_SHARE, READ_SHARE, Unread};

/// The most that one client is sent in a turn.
const WRITE_SHARE: usize = 1024 * 1024;
/// A handshake takes up to a millisecond, so a crowd that reconnects is let in a few at a time.
const TLS_CALLERS_PER_TURN: usize = 4;

struct Connection {
    id: ClientId,
    socket: Stream,
    /// While this is empty, the socket is read into a shared buffer.
    unread: Unread,
    /// How its last run ended.
    progress: Progress,
    /// Sockets are edge-triggered, so this stays set until a read comes up short.
    may_have_input: bool,
    /// The end of the input is waiting, so a short read proves nothing.
    is_hanging_up: bool,
    is_ready: bool,
    awaits_room: bool,
}

pub struct Connections {
    /// By the index of the client's id, which is also the socket's token. One that is being served is absent.
    table: Vec<Option<Box<Connection>>>,
    /// Connections with input to read or to run.
    ready: VecDeque<usize>,
    /// Connections that were sent their share and have more.
    unfinished: Vec<ClientId>,
    /// One for all clients, and another for those that are served during a long script.
    read_buffers: Vec<Box<[u8]>>,
    gathering: Gathering,
    registry: Registry,
    /// Not all who were waiting to connect have been accepted.
    pub has_callers: bool,
}

impl Connections {
    pub fn new(registry: Registry) -> Self {
        let (table, ready, unfinished, read_buffers, gathering) = Default::default();
        Self { table, ready, unfinished, read_buffers, gathering, registry, has_callers: false }
    }

    /// Whether the next turn has work even if no socket reports any.
    pub fn is_busy(&self) -> bool {
        !self.ready.is_empty() || !self.unfinished.is_empty() || self.has_callers
    }

    pub fn accept(&mut self, engine: &mut Engine, listeners: &Listeners) {
        self.has_callers = false;
        for listener in listeners.iter() {
            for accepted in 0.. {
                if listener.is_tls && accepted == TLS_CALLERS_PER_TURN {
                    self.has_callers = true;
                    break;
                }
                match listener.socket.accept() {
                    Ok((socket, _)) => _ = self.admit(engine, socket, listener.is_tls),
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    // With no descriptors left, the connection stays queued and the next tick tries again.
                    Err(_) => break,
                }
            }
        }
    }

    /// Takes a client that has just connected, unless the engine refuses it.
    fn admit(&mut self, engine: &mut Engine, socket: Socket, is_tls: bool) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        // A Unix socket has no such options.
        _ = socket.set_tcp_nodelay(true);
        let silence = engine.settings.tcp_keepalive;
        if !silence.is_zero() {
            // The kernel rejects periods beyond its range; such a connection simply has no probes.
            let probes = TcpKeepalive::new().with_time(silence).with_interval(silence.div_f32(3.0).max(ONE_SECOND));
            _ = socket.set_tcp_keepalive(&probes.with_retries(3));
        }
        let mut socket = Stream::accepted(socket, tls::when(is_tls))?;
        match engine.connect(peer_of(&socket)?) {
            Ok(id) => self.add(engine, id, socket, &[]),
            Err(refusal) => {
                let mut reply = Reply::default();
                refusal.write_to(&mut reply);
                socket.write_all(&reply.bytes)
            }
        }
    }

    /// Serves a socket as the client `id`, starting with input that was already read from it.
    pub fn add(&mut self, engine: &mut Engine, id: ClientId, socket: Stream, input: &[u8]) -> io::Result<()> {
        self.registry
            .register(&mut SourceFd(&socket.socket().as_raw_fd()), Token(id.index), Interest::READABLE)
            .inspect_err(|_| engine.disconnect(id))?;
        if self.table.len() <= id.index {
            self.table.resize_with(id.index + 1, || None);
        }
        let progress = Progress::default();
        self.table[id.index] = Some(Box::new(Connection {
            id,
            socket,
            unread: Unread::holding(input, &progress.awaited),
            progress,
            may_have_input: false,
            is_hanging_up: false,
            is_ready: false,
            awaits_room: false,
        }));
        if !input.is_empty() {
            self.make_ready(id.index);
        }
        Ok(())
    }

    /// Says whether the event was for a connection that is here to take it.
    #[inline]
    pub fn note(&mut self, engine: &mut Engine, event: &Event) -> bool {
        let index = event.token().0;
        let Some(Some(connection)) = self.table.get_mut(index) else { return false };
        if event.is_writable() {
            engine.clients.queue_to_send(connection.id);
        }
        connection.is_hanging_up |= event.is_read_closed() || event.is_error();
        if event.is_readable() || connection.is_hanging_up {
            connection.may_have_input = true;
            self.make_ready(index);
        }
        true
    }

    /// Lets clients that have stopped waiting run the input that they have sent meanwhile.
    pub fn resume_woken(&mut self, engine: &mut Engine) {
        engine.clients.drain_woken().for_each(|id| self.make_ready(id.index));
    }

    #[inline]
    fn make_ready(&mut self, index: usize) {
        if let Some(Some(connection)) = self.table.get_mut(index)
            && !std::mem::replace(&mut connection.is_ready, true)
        {
            self.ready.push_back(index);
        }
    }

    /// Gives each ready client its share of the turn. A long script calls this again, through `standby`.
    pub fn serve(&mut self, engine: &mut Engine, mut standby: Option<&mut Standby<'_>>) {
        let mut buffer = self.read_buffers.pop().unwrap_or_else(|| vec![0; READ_SHARE].into());
        let mut share = self.ready.len();
        while let Some(index) = self.ready.pop_front_if(|_| share > 0) {
            share -= 1;
            let Some(connection) = &mut self.table[index] else { continue };
            let received = connection.receive(engine, &mut buffer);
            if connection.unread.len() == 0
                && !received.is_over
                && Gathering::suits(received.count, connection.progress.requests)
            {
                self.gathering.push(index, &buffer[..received.count]);
            } else {
                self.run(index, received, engine, &mut buffer, standby.as_deref_mut());
            }
            if self.gathering.is_full() {
                self.run_gathered(engine, &mut buffer, standby.as_deref_mut());
            }
            if engine.is_turn_full() {
                break;
            }
        }
        self.run_gathered(engine, &mut buffer, standby);
        self.read_buffers.push(buffer);
    }

    fn run_gathered(&mut self, engine: &mut Engine, buffer: &mut [u8], mut standby: Option<&mut Standby<'_>>) {
        if let Some((first, inputs)) = self.gathering.preview() {
            self.table[first].iter().for_each(|first| engine.look_ahead(first.id, inputs));
        }
        while let Some((index, count)) = self.gathering.pop(buffer) {
            self.run(index, Received { count, ..Received::default() }, engine, buffer, standby.as_deref_mut());
        }
    }

    #[inline]
    fn run(
        &mut self,
        index: usize,
        received: Received,
        engine: &mut Engine,
        buffer: &mut [u8],
        standby: Option<&mut Standby<'_>>,
    ) {
        let Some(mut connection) = self.table[index].take() else { return };
        connection.run(received, engine, buffer, &mut Others { connections: self, standby });
        connection.is_ready = connection.may_have_input || connection.progress.yielded;
        self.ready.extend(connection.is_ready.then_some(index));
        self.table[index] = Some(connection);
    }

    /// Sends the replies that are safe to send, and closes the connections that are done.
    pub fn send(&mut self, engine: &mut Engine, released: Released) {
        self.unfinished.drain(..).for_each(|id| engine.clients.queue_to_send(id));
        let (mut closed, mut sent, mut writes) = (Vec::new(), 0, 0);
        engine.clients.for_each_to_send(|client| {
            let id = client.id();
            let Some(Some(connection)) = self.table.get_mut(id.index) else { return };
            match connection.send(client, released, &self.registry) {
                Ok(count) if !client.is_finished() => {
                    (sent, writes) = (sent + count, writes + u64::from(count > 0));
                    if count == WRITE_SHARE {
                        self.unfinished.push(id);
                    }
                }
                _ => closed.push(id),
            }
        });
        engine.stats.output_bytes += sent as u64;
        engine.stats.writes += writes;
        for id in closed {
            self.table[id.index].take().into_iter().for_each(|connection| connection.socket.close());
            engine.disconnect(id);
        }
    }
}

/// Everything but the connection that is being served.
struct Others<'a, 's> {
    connections: &'a mut Connections,
    standby: Option<&'a mut Standby<'s>>,
}

impl Attendant for Others<'_, '_> {
    fn attend(&mut self, engine: &mut Engine) {
        self.standby.iter_mut().for_each(|standby| standby.attend(engine, self.connections));
    }
}

const ONE_SECOND: std::time::Duration = std::time::Duration::from_secs(1);

pub fn peer_of(stream: &Stream) -> io::Result<Peer> {
    let [address, local_address] = ends_of(stream.socket())?;
    Ok(Peer { address, local_address, descriptor: stream.socket().as_raw_fd() })
}

impl Connection {
    /// Reads once: onto its unread input, or if it has none into the shared buffer.
    #[inline]
    fn receive(&mut self, engine: &mut Engine, shared_buffer: &mut [u8]) -> Received {
        // A client that is behind catches up before it is read again, so that its input waits in the kernel.
        if !self.may_have_input || self.progress.yielded {
            return Received::default();
        }
        let outcome = match self.unread.len() {
            0 => self.socket.receive(shared_buffer),
            _ => self.unread.receive(&mut self.socket, &self.progress.awaited, shared_buffer),
        };
        match &outcome {
            Ok(received) => {
                self.may_have_input = received.may_have_more || (self.is_hanging_up && !received.is_over);
                engine.stats.input_bytes += received.count as u64;
                engine.stats.reads += u64::from(received.count > 0);
                if received.is_over {
                    engine.end_of_input(self.id);
                }
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => {
                tracing::debug!("closing client number {}: {error}", self.id.number);
                engine.clients.kill(self.id);
                self.may_have_input = false;
            }
        }
        outcome.unwrap_or_default()
    }

    /// Runs what is complete.
    #[inline]
    fn run(&mut self, received: Received, engine: &mut Engine, shared_buffer: &mut [u8], others: &mut Others<'_, '_>) {
        engine.set_time(unix_time());
        if self.unread.len() == 0 {
            let input = &shared_buffer[..received.count];
            self.progress = engine.run(self.id, input, others);
            if self.progress.consumed < input.len() {
                self.unread = Unread::holding(&input[self.progress.consumed..], &self.progress.awaited);
            }
        } else {
            self.unread.offer(|buffer, start| {
                self.progress = engine.run_buffer(self.id, buffer, start, others);
                self.progress.consumed
            });
        }
        // A long request that has arrived is finished now, before every other client's takes a buffer too.
        let is_unfinished = self.progress.consumed == 0 && received.count >= READ_SHARE / 2;
        if is_unfinished && self.may_have_input && self.unread.len() <= 2 * LARGE_READ_SHARE {
            let received = self.receive(engine, shared_buffer);
            self.run(received, engine, shared_buffer, others);
        }
    }

    /// Writes once, and returns how many bytes went.
    #[inline]
    fn send(&mut self, client: &mut Client, released: Released, registry: &Registry) -> io::Result<usize> {
        let Sent { count, is_full } = client.send(released, WRITE_SHARE, &mut self.socket)?;
        // Watching for room all the time would cost the kernel a wake-up for every acknowledgement.
        if is_full != self.awaits_room {
            let interest = if is_full { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            registry.reregister(&mut SourceFd(&self.socket.socket().as_raw_fd()), Token(self.id.index), interest)?;
            self.awaits_room = is_full;
        }
        Ok(count)
    }
}

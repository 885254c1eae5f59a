//! Links between nodes: one gRPC stream each, which either side may have opened and both write to.

use std::error::Error;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use prost::Message as _;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};
use tracing::{debug, warn};

use super::door::Door;
use crate::context::{BusAddress, Millis};
use crate::topology;
use crate::wire::peer_client::PeerClient;
use crate::wire::peer_server::{Peer, PeerServer};
use crate::wire::{Frame, Hello, Message, NodeId, Policy, Publication};

const BUS_VERSION: u32 = 1;
const MAX_FRAME_BYTES: usize = 4 << 20;
/// Frames beyond this many, waiting for one peer, are dropped.
const QUEUED_FRAMES: usize = 1024;
const FRAMES_PER_WRITE: usize = 16;
const HANDSHAKE: Duration = Duration::from_secs(1);
/// Callers that have yet to prove themselves. More wait in the kernel.
const MOST_STRANGERS: usize = 1024;
/// Finds connections whose other end vanished, which would otherwise stay open for ever.
const KEEP_ALIVE: Duration = Duration::from_secs(60);
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(100);

/// What the tasks behind the links tell the driver.
pub enum News {
    /// A peer dialled this node, or answered an introduction.
    Opened(NodeId, Link),
    Reached {
        peer: NodeId,
        link: u64,
        my_ip: Option<IpAddr>,
    },
    Message(NodeId, u64, Box<Message>),
    Publication(NodeId, Publication),
    Policy(NodeId, Policy),
    PolicyDigest(NodeId, u64),
    Closed {
        peer: NodeId,
        link: u64,
        refused: bool,
    },
}

/// The sending half. Dropping it closes the link.
pub struct Link {
    pub serial: u64,
    pub outbound: bool,
    frames: mpsc::Sender<Frame>,
    queued_bytes: Arc<AtomicUsize>,
}

/// The frames that wait for a link's connection.
struct Queue {
    frames: mpsc::Receiver<Frame>,
    bytes: Arc<AtomicUsize>,
}

impl Queue {
    async fn next(&mut self) -> Option<Frame> {
        self.frames.recv().await.inspect(|frame| _ = self.bytes.fetch_sub(frame.encoded_len(), Ordering::Relaxed))
    }
}

impl Link {
    fn new(outbound: bool) -> (Self, Queue) {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let (frames, queue) = mpsc::channel(QUEUED_FRAMES);
        let queue = Queue { frames: queue, bytes: Arc::default() };
        let (serial, queued_bytes) = (SERIALS.fetch_add(1, Ordering::Relaxed), Arc::clone(&queue.bytes));
        (Self { serial, outbound, frames, queued_bytes }, queue)
    }

    pub fn describe(&self, peer: NodeId, opened: Millis) -> topology::Link {
        let queued_bytes = self.queued_bytes.load(Ordering::Relaxed);
        let queue_memory = queued_bytes + (QUEUED_FRAMES - self.frames.capacity()) * size_of::<Frame>();
        topology::Link { peer, outbound: self.outbound, opened, queued_bytes, queue_memory }
    }

    /// Like the network behind it, a link may lose a frame.
    fn push(&self, frame: Frame) {
        if let Ok(place) = self.frames.try_reserve() {
            self.queued_bytes.fetch_add(frame.encoded_len(), Ordering::Relaxed);
            place.send(frame);
        }
    }

    /// Takes a whole batch or none of it, and always leaves room for gossip.
    pub fn publish(&self, pieces: &[Publication]) {
        if self.frames.capacity() >= pieces.len() + QUEUED_FRAMES / 2 {
            let frames = pieces.iter().map(|piece| Frame { publication: Some(piece.clone()), ..Frame::default() });
            frames.for_each(|frame| self.push(frame));
        }
    }

    pub fn send_policy(&self, policy: &Policy) {
        self.push(Frame { policy: Some(policy.clone()), ..Frame::default() });
    }

    pub fn send_policy_digest(&self, digest: u64) {
        self.push(Frame { policy_digest: Some(digest), ..Frame::default() });
    }

    pub fn send(&self, message: Message) {
        self.push(Frame { message: Some(message), ..Frame::default() });
    }
}

/// Opens links, in both directions.
#[derive(Clone)]
pub struct Switchboard {
    /// Changes on a hard reset.
    pub me: tokio::sync::watch::Receiver<NodeId>,
    pub news: mpsc::Sender<News>,
    pub door: Door,
}

struct Connection {
    peer: NodeId,
    my_ip: Option<IpAddr>,
    incoming: Streaming<Frame>,
    outgoing: mpsc::Sender<Frame>,
}

enum Failure {
    /// The address is reachable, but the node is not there.
    Refused,
    Other,
}

impl Switchboard {
    pub fn listen(&self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, door) = (tokio::net::TcpListener::from_std(listener)?, self.door.clone());
        let (admitted, connections) = mpsc::channel(1);
        tokio::spawn(async move {
            let places = Arc::new(Semaphore::new(MOST_STRANGERS));
            while let Ok(place) = Arc::clone(&places).acquire_owned().await {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_BACK_OFF).await;
                    continue;
                };
                let (door, admitted) = (door.clone(), admitted.clone());
                tokio::spawn(async move {
                    if let Ok(caller @ Ok(_)) = timeout(HANDSHAKE, door.admit(socket)).await {
                        _ = admitted.send(caller).await;
                    }
                    drop(place);
                });
            }
        });
        let service = PeerServer::new(self.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
        let server = Server::builder().max_concurrent_streams(1).http2_keepalive_interval(Some(KEEP_ALIVE));
        tokio::spawn(server.serve_with_incoming(service, ReceiverStream::new(connections)));
        Ok(())
    }

    /// Dials a known node at its last address, and then by its host name. Messages queue meanwhile.
    pub fn dial(&self, peer: NodeId, addresses: Vec<BusAddress>) -> Link {
        let (link, mut frames) = Link::new(true);
        let (this, serial) = (self.clone(), link.serial);
        tokio::spawn(async move {
            let mut refused = None;
            for address in addresses {
                match this.connect(&address).await {
                    // Nothing but the Hello goes out until the right node has answered it.
                    Ok(connection) if connection.peer == peer => {
                        return this.run(serial, connection, &mut frames).await;
                    }
                    Ok(_) | Err(Failure::Refused) => refused.get_or_insert(true),
                    Err(Failure::Other) => refused.get_or_insert(false),
                };
            }
            let _ = this.news.send(News::Closed { peer, link: serial, refused: refused == Some(true) }).await;
        });
        link
    }

    /// Sends a message to whichever node listens at an address.
    pub fn introduce(&self, address: BusAddress, message: Message) {
        let this = self.clone();
        tokio::spawn(async move {
            if let Ok(connection) = this.connect(&address).await {
                this.adopt(connection, true, Some(message)).await;
            }
        });
    }

    /// The frames that this node writes to a new connection, starting with its Hello.
    fn outgoing(&self, your_ip: String) -> (mpsc::Sender<Frame>, ReceiverStream<Frame>) {
        let (sender, frames) = mpsc::channel(FRAMES_PER_WRITE);
        let hello = Hello { bus_version: BUS_VERSION, from: *self.me.borrow(), your_ip };
        sender.try_send(Frame { hello: Some(hello), ..Frame::default() }).expect("the queue is empty");
        (sender, ReceiverStream::new(frames))
    }

    async fn connect(&self, BusAddress { host, port }: &BusAddress) -> Result<Connection, Failure> {
        let (outgoing, frames) = self.outgoing(String::new());
        let handshake = async {
            // A link ends with its connection, so tonic is given just the one.
            let mut stream = Some(TokioIo::new(self.door.call(host, *port).await?));
            let connector = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the link has closed")));
            let endpoint = Endpoint::from_static("http://bus").http2_keep_alive_interval(KEEP_ALIVE);
            let channel = endpoint.connect_with_connector(connector).await?;
            let mut client = PeerClient::new(channel).max_decoding_message_size(MAX_FRAME_BYTES);
            let mut incoming = client.link(frames).await?.into_inner();
            Ok::<_, Box<dyn Error + Send + Sync>>((greeting(&mut incoming).await?, incoming))
        };
        let (hello, incoming) = timeout(HANDSHAKE, handshake).await.map_err(|_| Failure::Other)?.map_err(|error| {
            debug!("Cannot reach the bus at {host:?} port {port}: {error}");
            let mut causes = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
            let refused = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
            if causes.any(|cause| cause.downcast_ref().is_some_and(refused)) {
                Failure::Refused
            } else {
                Failure::Other
            }
        })?;
        Ok(Connection { peer: hello.from, my_ip: hello.your_ip.parse().ok(), incoming, outgoing })
    }

    /// Hands the driver a link that it did not dial.
    async fn adopt(&self, connection: Connection, outbound: bool, first: Option<Message>) {
        let (link, mut frames) = Link::new(outbound);
        first.into_iter().for_each(|message| link.send(message));
        let serial = link.serial;
        let _ = self.news.send(News::Opened(connection.peer, link)).await;
        self.run(serial, connection, &mut frames).await;
    }

    /// Carries messages both ways until the connection breaks or the driver drops the link.
    async fn run(&self, link: u64, connection: Connection, frames: &mut Queue) {
        let Connection { peer, my_ip, mut incoming, outgoing } = connection;
        let _ = self.news.send(News::Reached { peer, link, my_ip }).await;
        let read = async {
            while let Ok(Some(frame)) = incoming.message().await {
                // A later version may have kinds of message that this one skips.
                if let Some(message) = frame.message {
                    let _ = self.news.send(News::Message(peer, link, message.into())).await;
                } else if let Some(piece) = frame.publication {
                    let _ = self.news.send(News::Publication(peer, piece)).await;
                } else if let Some(policy) = frame.policy {
                    let _ = self.news.send(News::Policy(peer, policy)).await;
                } else if let Some(digest) = frame.policy_digest {
                    let _ = self.news.send(News::PolicyDigest(peer, digest)).await;
                }
            }
        };
        let write = async {
            while let Some(frame) = frames.next().await
                && timeout(KEEP_ALIVE, outgoing.send(frame)).await.is_ok_and(|sent| sent.is_ok())
            {}
        };
        tokio::select! {
            () = read => {}
            () = write => {}
        }
        let _ = self.news.send(News::Closed { peer, link, refused: false }).await;
    }
}

async fn greeting(incoming: &mut Streaming<Frame>) -> Result<Hello, Status> {
    let hello = incoming.message().await?.and_then(|frame| frame.hello);
    let hello = hello.ok_or_else(|| Status::invalid_argument("a link opens with a Hello"))?;
    if hello.bus_version != BUS_VERSION {
        warn!("Node {} speaks bus version {}; this node speaks {BUS_VERSION}", hello.from, hello.bus_version);
        return Err(Status::failed_precondition(format!("this node speaks bus version {BUS_VERSION}")));
    }
    Ok(hello)
}

#[tonic::async_trait]
impl Peer for Switchboard {
    type LinkStream = tonic::codegen::BoxStream<Frame>;

    async fn link(&self, request: Request<Streaming<Frame>>) -> Result<Response<Self::LinkStream>, Status> {
        let [local, remote] = [request.local_addr(), request.remote_addr()].map(|it| Some(it?.ip().to_canonical()));
        let mut incoming = request.into_inner();
        let hello = timeout(HANDSHAKE, greeting(&mut incoming)).await.map_err(|_| Status::deadline_exceeded(""))??;
        let (outgoing, frames) = self.outgoing(remote.map(|ip| ip.to_string()).unwrap_or_default());
        let (this, connection) = (self.clone(), Connection { peer: hello.from, my_ip: local, incoming, outgoing });
        tokio::spawn(async move { this.adopt(connection, false, None).await });
        Ok(Response::new(Box::pin(frames.map(Ok))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_over_the_limit_closes_its_link() {
        let switchboard = |high| {
            let ((_, me), (news, heard)) =
                (tokio::sync::watch::channel(NodeId { high, ..NodeId::default() }), mpsc::channel(8));
            (Switchboard { me, news, door: Door::new(Vec::new(), None) }, heard)
        };
        let ((near, _unheard), (far, mut heard)) = (switchboard(1), switchboard(2));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = BusAddress { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() };
        far.listen(listener).unwrap();
        let link = near.dial(*far.me.borrow(), vec![address]);
        link.publish(
            &[MAX_FRAME_BYTES - 100, 10 * MAX_FRAME_BYTES]
                .map(|len| Publication { bytes: vec![0; len], ..Publication::default() }),
        );

        let (mut lengths, mut open) = (Vec::new(), Vec::new());
        loop {
            match heard.recv().await.unwrap() {
                News::Opened(_, link) => open.push(link),
                News::Publication(_, piece) => lengths.push(piece.bytes.len()),
                News::Closed { .. } => break,
                _ => {}
            }
        }
        assert_eq!(lengths, [MAX_FRAME_BYTES - 100]);
    }
}

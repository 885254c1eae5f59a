//! What a connection passes before gRPC starts on it: TLS if that is on, then proof that both ends know the secret.
//!
//! 1. Each end sends a greeting with a random number, the caller first.
//! 2. The caller sends its proofs: an HMAC of both numbers under each secret that it holds.
//! 3. The listener sends its own, if one of the caller's was right, and otherwise zeros.
//!
//! So the secret never travels, no proof is good twice, and a stranger who calls gets nothing to guess against.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ring::hmac;
use slotwise_net::{AsyncStream, Tls};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::{Connected, TcpConnectInfo};

/// It names the version of this exchange.
const GREETING: &[u8; 16] = b"Slotwise bus 1\r\n";
/// How long a replaced secret is still good, so that nodes can be given a new one in turn.
const GRACE: Duration = Duration::from_secs(300);
/// The same complaint is logged once in this time, and no more than so many different ones.
const COMPLAINT_PERIOD: Duration = Duration::from_secs(60);
const MOST_COMPLAINTS: usize = 32;
const NOT_A_BUS: &str = "it does not speak this version of the bus, or differs in tls-cluster";

type Nonce = [u8; 32];
type Proofs = [[u8; 32]; 2];

#[derive(Clone)]
pub struct Door {
    tls: Option<Tls>,
    secrets: Arc<Mutex<Secrets>>,
    complaints: Arc<Mutex<(Instant, BTreeSet<String>)>>,
}

struct Secrets {
    /// Empty for none.
    current: Vec<u8>,
    replaced: Option<(Vec<u8>, Instant)>,
}

impl Door {
    pub fn new(secret: Vec<u8>, tls: Option<Tls>) -> Self {
        let secrets = Arc::new(Mutex::new(Secrets { current: secret, replaced: None }));
        Self { tls, secrets, complaints: Arc::new(Mutex::new((Instant::now(), BTreeSet::new()))) }
    }

    pub fn set_secret(&self, secret: &[u8]) {
        let mut secrets = self.secrets.lock().expect("no holder panics");
        if secrets.current != secret {
            secrets.replaced = Some((std::mem::replace(&mut secrets.current, secret.into()), Instant::now()));
        }
    }

    pub async fn call(&self, host: &str, port: u16) -> io::Result<AsyncStream> {
        let attempt = async {
            let mut stream = AsyncStream::dial(host, port, self.tls.as_ref()).await?;
            self.prove_first(&mut stream).await.map(|()| stream)
        };
        attempt
            .await
            .inspect_err(|error| self.complain(format_args!("Cannot use the bus at {host:?} port {port}"), error))
    }

    pub async fn admit(&self, socket: TcpStream) -> io::Result<Admitted> {
        socket.set_nodelay(true)?;
        let ip = socket.peer_addr()?.ip();
        let attempt = async {
            let mut stream = AsyncStream::accept_peer(socket, self.tls.as_ref()).await?;
            self.prove_second(&mut stream).await.map(|()| Admitted(stream))
        };
        attempt.await.inspect_err(|error| self.complain(format_args!("Refused a bus connection from {ip}"), error))
    }

    async fn prove_first(&self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        let (keys, mine) = (self.keys(), rand::random());
        send(stream, &[&GREETING[..], &mine as &Nonce].concat()).await?;
        let nonces = [mine, read_greeting(stream).await?];
        send(stream, proofs(&keys, "caller", &nonces).as_flattened()).await?;
        check(stream, &keys, "listener", &nonces).await.map(drop)
    }

    async fn prove_second(&self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        let (keys, nonces) = (self.keys(), [read_greeting(stream).await?, rand::random()]);
        send(stream, &[&GREETING[..], &nonces[1]].concat()).await?;
        let verdict = check(stream, &keys, "caller", &nonces).await;
        let answer = verdict.as_ref().map(|&key| proofs(&[keys[key].clone(), keys[key].clone()], "listener", &nonces));
        send(stream, answer.unwrap_or_default().as_flattened()).await?;
        verdict.map(drop)
    }

    fn keys(&self) -> [hmac::Key; 2] {
        let Secrets { current, replaced } = &*self.secrets.lock().expect("no holder panics");
        let second = replaced.as_ref().filter(|(_, since)| since.elapsed() < GRACE).map_or(current, |(old, _)| old);
        [current, second].map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Logs a failure that waiting will not mend.
    fn complain(&self, lead: std::fmt::Arguments<'_>, error: &io::Error) {
        if !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidData) {
            return;
        }
        let (since, made) = &mut *self.complaints.lock().expect("no holder panics");
        if since.elapsed() > COMPLAINT_PERIOD {
            (*since, *made) = (Instant::now(), BTreeSet::new());
        }
        let complaint = format!("{lead}: {error}");
        if made.len() < MOST_COMPLAINTS && made.insert(complaint.clone()) {
            tracing::warn!("{complaint}");
        }
    }
}

/// What a node answers to the challenge of another's port for clients, to log in there.
pub fn login_proof(secret: &[u8], challenge: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), format!("login{challenge}").as_bytes()))
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

async fn read_greeting(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Nonce> {
    let (mut greeting, mut nonce) = ([0; GREETING.len()], Nonce::default());
    // A TLS alert is shorter than a greeting.
    for part in [0..1, 1..GREETING.len()] {
        stream.read_exact(&mut greeting[part.clone()]).await?;
        if greeting[part.clone()] != GREETING[part] {
            return Err(io::Error::new(ErrorKind::InvalidData, NOT_A_BUS));
        }
    }
    stream.read_exact(&mut nonce).await.map(|_| nonce)
}

/// The role keeps one end's proof from serving as the other's.
fn challenge(role: &str, nonces: &[Nonce; 2]) -> Vec<u8> {
    [role.as_bytes(), nonces.as_flattened()].concat()
}

fn proofs(keys: &[hmac::Key; 2], role: &str, nonces: &[Nonce; 2]) -> Proofs {
    keys.each_ref()
        .map(|key| hmac::sign(key, &challenge(role, nonces)).as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

/// Reads the other end's proofs, and says which of the keys it holds.
async fn check(
    stream: &mut (impl AsyncRead + Unpin),
    keys: &[hmac::Key; 2],
    role: &str,
    nonces: &[Nonce; 2],
) -> io::Result<usize> {
    let (mut proofs, challenge) = (Proofs::default(), challenge(role, nonces));
    stream.read_exact(proofs.as_flattened_mut()).await?;
    let is_proven = |key| proofs.iter().any(|proof| hmac::verify(key, &challenge, proof).is_ok());
    keys.iter().position(is_proven).ok_or_else(|| {
        io::Error::new(
            ErrorKind::PermissionDenied,
            "its cluster-secret (by default masterauth or requirepass) is not this node's",
        )
    })
}

/// A caller that has passed, as tonic wants it.
pub struct Admitted(AsyncStream);

impl Connected for Admitted {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.0.socket().connect_info()
    }
}

impl AsyncRead for Admitted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, room: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, room)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each door is given its secrets in turn. Says whether each end let the other pass.
    async fn meet(secrets: [&[&str]; 2]) -> (bool, bool) {
        let [caller, listener] = secrets.map(|secrets| {
            let door = Door::new(secrets[0].into(), None);
            secrets.iter().for_each(|secret| door.set_secret(secret.as_bytes()));
            door
        });
        let (mut near, mut far) = tokio::io::duplex(1024);
        let (called, listened) = tokio::join!(caller.prove_first(&mut near), listener.prove_second(&mut far));
        (called.is_ok(), listened.is_ok())
    }

    #[tokio::test]
    async fn only_a_shared_secret_opens_the_door() {
        assert_eq!(meet([&["a"], &["a"]]).await, (true, true));
        assert_eq!(meet([&["a", "b"], &["a"]]).await, (true, true));
        assert_eq!(meet([&["a"], &["a", "b"]]).await, (true, true));
        assert_eq!(meet([&["a"], &["b"]]).await, (false, false));
        assert_eq!(meet([&[""], &["b"]]).await, (false, false));
        assert_eq!(meet([&["a"], &[""]]).await, (false, false));
        assert_eq!(meet([&["a"], &["a", "b", "c"]]).await, (false, false));
    }
}

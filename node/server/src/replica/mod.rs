//! A replica's end of the link: trying to connect until it is up. From then on the primary is a client like any other.

mod handshake;

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

pub use handshake::Linked;
use handshake::{Handshake, Step};
use mio::Waker;
use slotwise_engine::Engine;
use slotwise_engine::replication::Link;

use crate::files::Folder;
use crate::files::image::{LoadError, Loader};

pub struct Connector {
    folder: Arc<Folder>,
    waker: Arc<Waker>,
    /// The [`slotwise_engine::replication::Upstream::serial`] that all below belongs to.
    serial: u64,
    attempt: Option<Attempt>,
    failures: u32,
    next_attempt: Instant,
    /// Logged once, however often it recurs.
    last_complaint: String,
}

struct Attempt {
    steps: Receiver<Step>,
    socket: Option<TcpStream>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.socket.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Connector {
    pub fn new(folder: Arc<Folder>, waker: Arc<Waker>) -> Self {
        Self {
            folder,
            waker,
            serial: 0,
            attempt: None,
            failures: 0,
            next_attempt: Instant::now(),
            last_complaint: String::new(),
        }
    }

    /// Keeps trying to link to the engine's primary, and gives the link when it is made.
    #[inline]
    pub fn advance(&mut self, engine: &mut Engine) -> Option<Box<Linked>> {
        let Some(upstream) = engine.replication.upstream().filter(|upstream| !matches!(upstream.link, Link::Up(_)))
        else {
            self.attempt = None;
            return None;
        };
        if upstream.serial != self.serial {
            (self.serial, self.attempt, self.failures, self.next_attempt) = (upstream.serial, None, 0, Instant::now());
        }
        if upstream.link == Link::Down && Instant::now() >= self.next_attempt {
            self.begin(engine);
        }
        let attempt = self.attempt.as_mut()?;
        loop {
            match attempt.steps.try_recv().ok()? {
                Step::Connected(socket) => attempt.socket = Some(socket),
                Step::Copying => set_link(engine, Link::Copying),
                Step::Ended(Ok(linked)) => {
                    attempt.socket = None;
                    (self.attempt, self.failures) = (None, 0);
                    self.last_complaint.clear();
                    return Some(linked);
                }
                Step::Ended(Err(error)) => {
                    self.fail(engine, &error);
                    return None;
                }
            }
        }
    }

    pub fn fail(&mut self, engine: &mut Engine, error: &anyhow::Error) {
        self.attempt = None;
        if error.downcast_ref().is_some_and(LoadError::is_lasting) {
            return engine.halt_replication(format!("the primary's copy cannot be loaded: {error}"));
        }
        let complaint = format!("{error:#}");
        if complaint != self.last_complaint {
            tracing::warn!("cannot link to the primary, and will keep trying: {complaint}");
            self.last_complaint = complaint;
        }
        self.next_attempt = Instant::now() + Duration::from_millis(25 << self.failures.min(5));
        self.failures += 1;
        set_link(engine, Link::Down);
    }

    fn begin(&mut self, engine: &mut Engine) {
        let Some((primary, ticket)) = engine.replication.upstream().map(|it| (it.primary.clone(), it.ticket.clone()))
        else {
            return;
        };
        let (settings, loader, folder) = (engine.settings.clone(), Loader::new(engine), Arc::clone(&self.folder));
        let handshake = Handshake {
            primary,
            ticket,
            position: engine.position(),
            hands_over: engine.is_handing_over(),
            settings,
            loader,
            folder,
        };
        let ((sender, steps), waker) = (channel(), Arc::clone(&self.waker));
        let tell = move |step| {
            sender.send(step).map_err(|_| std::io::ErrorKind::Interrupted.into()).and_then(|()| waker.wake())
        };
        let run = move || _ = tell(Step::Ended(handshake.run(&tell)));
        match std::thread::Builder::new().name("replica-sync".into()).spawn(run) {
            Ok(_) => {
                self.attempt = Some(Attempt { steps, socket: None });
                set_link(engine, Link::Connecting);
            }
            Err(error) => self.fail(engine, &error.into()),
        }
    }
}

fn set_link(engine: &mut Engine, link: Link) {
    if let Some(upstream) = engine.replication.upstream() {
        upstream.link = link;
    }
}

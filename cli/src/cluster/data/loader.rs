//! Pipelines writes to the primaries that own their slots.
//!
//! Requests go out in rounds. While the nodes work on one round the next is gathered, and it is sent only when every
//! reply to the last has been read. So when a slot has moved, its requests can be sent again in their order.

use std::io;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use slotwise_formats::rdb::Record;
use slotwise_formats::rebuild::{self, Sink};
use slotwise_proto::resp::{Value, encode_request};
use slotwise_proto::slot::{SLOT_COUNT, Slot, database_slot, key_slot};

use crate::cluster::survey::Survey;
use crate::remote::Remote;
use crate::replies::{bytes, escaped, items, printable};
use crate::text;

const ROUND_BYTES: usize = 1 << 20;
/// One large value may take a node seconds.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 200;

/// Where a request runs.
#[derive(Clone, Copy)]
pub struct Spot {
    pub db: usize,
    pub slot: Slot,
}

impl Spot {
    #[inline]
    pub fn of(db: usize, key: &[u8]) -> Self {
        Self { db, slot: if db == 0 { key_slot(key) } else { database_slot(db) } }
    }
}

pub struct Loader<'a> {
    survey: &'a Survey,
    holds_expiry: bool,
    links: Vec<Link>,
    /// For each slot, a position in `links`.
    owners: Vec<usize>,
    gathered: Round,
    sent: Round,
    last_reply: Value,
}

struct Link {
    remote: Remote,
    db: usize,
    out: Vec<u8>,
}

#[derive(Default)]
struct Round {
    bytes: Vec<u8>,
    requests: Vec<Request>,
}

struct Request {
    bytes: Range<usize>,
    spot: Spot,
    /// A SELECT was sent before it.
    selects: bool,
}

impl<'a> Loader<'a> {
    /// With `holds_expiry`, no key expires while this lives, and its own requests see keys that are overdue.
    pub fn open(survey: &'a Survey, holds_expiry: bool) -> Result<Self> {
        let (gathered, sent, owners) = (Round::default(), Round::default(), vec![0; SLOT_COUNT]);
        let mut loader =
            Self { survey, holds_expiry, links: Vec::new(), owners, gathered, sent, last_reply: Value::Null };
        loader.connect(survey)?;
        Ok(loader)
    }

    fn connect(&mut self, survey: &Survey) -> Result<()> {
        let mut links = Vec::new();
        // A primary without slots may get some, and must not expire their keys either.
        for primary in survey.primaries().filter(|node| node.visit.is_ok() || !node.member.slots.is_empty()) {
            let mut remote = survey.connect(primary)?;
            remote.set_timeout(TIMEOUT)?;
            if self.holds_expiry {
                remote.call(&["REPLCONF", "slotwise-import", "1"])?;
            }
            primary.member.slots.iter().for_each(|slot| self.owners[usize::from(slot)] = links.len());
            links.push(Link { remote, db: 0, out: Vec::new() });
        }
        self.links = links;
        Ok(())
    }

    /// Queues a request. Its failure shows in a later call.
    #[inline]
    pub fn push(
        &mut self,
        spot: Spot,
        words: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        self.push_with(spot, |bytes| encode_request(bytes, words))
    }

    /// Queues the requests that make a key what the record says. A large value goes in pieces, and stalls no node.
    #[inline]
    pub fn push_key(&mut self, spot: Spot, Record { key, deadline, value }: &Record<'_>) -> Result<()> {
        Ok(rebuild::write_key(&mut AtSpot(self, spot), key, *deadline, value.value())?)
    }

    #[inline]
    fn push_with(&mut self, spot: Spot, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.gathered.bytes.len();
        write(&mut self.gathered.bytes);
        self.gathered.requests.push(Request { bytes: start..self.gathered.bytes.len(), spot, selects: false });
        if self.gathered.bytes.len() >= ROUND_BYTES { self.next_round() } else { Ok(()) }
    }

    /// Waits until every request has been acknowledged.
    pub fn drain(&mut self) -> Result<()> {
        self.next_round()?;
        self.settle()
    }

    pub fn call(&mut self, spot: Spot, words: &[&[u8]]) -> Result<Value> {
        self.push(spot, words)?;
        self.drain()?;
        Ok(std::mem::replace(&mut self.last_reply, Value::Null))
    }

    /// Runs something for each primary, in database 0, after all that is queued.
    pub fn on_each_primary(&mut self, mut work: impl FnMut(&mut Remote) -> Result<()>) -> Result<()> {
        self.drain()?;
        self.connect(&self.survey.again()?)?;
        self.links.iter_mut().try_for_each(|link| work(&mut link.remote))
    }

    fn next_round(&mut self) -> Result<()> {
        self.settle()?;
        std::mem::swap(&mut self.gathered, &mut self.sent);
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        for Request { bytes, spot, selects } in &mut self.sent.requests {
            let link = &mut self.links[self.owners[usize::from(spot.slot)]];
            *selects = std::mem::replace(&mut link.db, spot.db) != spot.db;
            if *selects {
                encode_request(&mut link.out, ["SELECT", &spot.db.to_string()]);
            }
            link.out.extend_from_slice(&self.sent.bytes[bytes.clone()]);
        }
        for link in self.links.iter_mut().filter(|link| !link.out.is_empty()) {
            link.remote.send_raw(&link.out)?;
            link.out.clear();
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        for attempt in 0..MAX_REDIRECTS {
            let mut redirected = Vec::new();
            for request in self.sent.requests.drain(..) {
                let remote = &mut self.links[self.owners[usize::from(request.spot.slot)]].remote;
                if request.selects {
                    remote.receive_ok()?;
                }
                match remote.receive()? {
                    Value::Error(error) if error.starts_with("MOVED ") => redirected.push(request),
                    Value::Error(error) => {
                        let request = summary(&self.sent.bytes[request.bytes]);
                        bail!("{} refuses {request}: {}", remote.address, printable(&error));
                    }
                    reply => self.last_reply = reply,
                }
            }
            if redirected.is_empty() {
                self.sent.bytes.clear();
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(attempt as u64));
            self.sent.requests = redirected;
            self.connect(&self.survey.again()?).context("cannot follow a slot that has moved")?;
            self.send()?;
        }
        bail!("the nodes keep redirecting to each other")
    }
}

struct AtSpot<'l, 'a>(&'l mut Loader<'a>, Spot);

impl Sink for AtSpot<'_, '_> {
    #[inline]
    fn put(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        self.0.push_with(self.1, write).map_err(io::Error::other)
    }
}

/// The command and its key.
fn summary(mut request: &[u8]) -> String {
    let words = Value::read(&mut request).unwrap_or(Value::Null);
    let words = items(&words).iter().take(2);
    words.map(|word| text::shortened(&escaped(bytes(word)))).collect::<Vec<_>>().join(" ")
}

//! Subscriptions. The router keeps the client's own list, and keeps connections to the nodes in line with it.
//!
//! Every node hears every PUBLISH, so channels and patterns are heard on one node, the home, to which routers also
//! publish. That makes PUBLISH's count right. Keyspace events stay on the node where they happen, so names that could
//! be theirs are heard on every primary. A shard channel is heard on its slot's primary.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use slotwise_proto::commands::PubSubCommand;
use slotwise_proto::slot::{Slot, key_slot};

use super::prelude::*;
use crate::registry::News;
use crate::topology::{Map, Node};
use crate::upstream::{Answer, Link, Patience, Sink, is_refusal};

/// The primary of this slot is the home.
pub const HOME_SLOT: Slot = 0;
/// What is published under such a name is heard once from each primary, so these claim no more than they must.
const EVENT_PREFIXES: [&[u8]; 4] = [b"__keyspace@", b"__keyevent@", b"__subkeyspace", b"__subkeyevent"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Channel,
    Pattern,
    ShardChannel,
}

const KINDS: [Kind; 3] = [Kind::Channel, Kind::Pattern, Kind::ShardChannel];

type Topic = (Kind, Vec<u8>);

#[derive(Default)]
pub struct Subscriptions {
    /// By kind.
    names: [BTreeSet<Vec<u8>>; 3],
    feeds: HashMap<Node, Feed>,
}

struct Feed {
    link: Link,
    topics: HashSet<Topic>,
    is_home: Rc<Cell<bool>>,
    /// The node has dropped a shard channel on its own.
    is_stale: Rc<Cell<bool>>,
}

impl Kind {
    fn verb(self, subscribes: bool) -> String {
        format!("{}{}subscribe", ["", "p", "s"][self as usize], if subscribes { "" } else { "un" })
    }

    /// Where a name must be heard. It is empty if the slot has no owner.
    fn nodes(self, name: &[u8], map: &Map) -> Vec<Node> {
        let literal = name.split(|byte| self == Self::Pattern && b"*?[\\".contains(byte)).next().unwrap_or_default();
        let may_be_event =
            |prefix: &&[u8]| literal.starts_with(prefix) || (literal != name && prefix.starts_with(literal));
        match self {
            Self::ShardChannel => map.owner(key_slot(name)).map(|shard| shard.primary).into_iter().collect(),
            _ if EVENT_PREFIXES.iter().any(may_be_event) => map.primaries().collect(),
            _ => map.owner(HOME_SLOT).map(|shard| shard.primary).into_iter().collect(),
        }
    }
}

/// The kind of name that a command takes, and whether it subscribes.
fn meaning(command: PubSubCommand) -> Option<(Kind, bool)> {
    use PubSubCommand::*;
    match command {
        Subscribe | Unsubscribe => Some((Kind::Channel, command == Subscribe)),
        PSubscribe | PUnsubscribe => Some((Kind::Pattern, command == PSubscribe)),
        SSubscribe | SUnsubscribe => Some((Kind::ShardChannel, command == SSubscribe)),
        _ => None,
    }
}

pub async fn run(session: &mut Session, command: PubSubCommand, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (kind, subscribes) = meaning(command).ok_or(StockError::Syntax)?;
    let mut own = session.subscriptions.take().unwrap_or_default();
    let topics: Vec<Topic> = match args.len() {
        1 => own.names[kind as usize].iter().map(|name| (kind, name.clone())).collect(),
        _ => args.from(1).map(|name| (kind, name.to_vec())).collect(),
    };
    let outcome = if subscribes { own.subscribe(session, &topics).await } else { Ok(()) };
    if !subscribes || outcome.is_err() {
        let is_unwanted = |(_, name): &&Topic| !subscribes || !own.names[kind as usize].contains(name);
        let unwanted: Vec<_> = topics.iter().filter(is_unwanted).cloned().collect();
        own.leave(unwanted.iter(), |_, _| true).await;
    }
    session.subscriptions = Some(own);
    // No message may follow the confirmation of its unsubscribe, or come before that of its subscribe.
    if !subscribes {
        session.deliver_mail(out);
    }
    let own = session.subscriptions.get_or_insert_default();
    if outcome.is_ok() {
        topics.iter().for_each(|(_, name)| own.confirm(kind, subscribes, Some(name), out));
        if topics.is_empty() {
            own.confirm(kind, subscribes, None, out);
        }
    }
    let counts = own.names.each_ref().map(BTreeSet::len);
    session.handle.labels().subscriptions = counts;
    session.subscriptions.take_if(|_| counts == [0; 3]);
    session.follow_topology();
    outcome
}

pub async fn repair(session: &mut Session) {
    let Some(mut own) = session.subscriptions.take() else { return };
    let map = Arc::clone(&session.worker().map());
    let topics: Vec<Topic> =
        KINDS.iter().flat_map(|&kind| own.names[kind as usize].iter().map(move |it| (kind, it.clone()))).collect();
    own.feeds.retain(|node, _| map.primaries().any(|primary| primary == *node));
    match own.join(session, &topics).await {
        Ok(true) => {}
        Ok(false) => session.handle.tell(News::RepairSoon),
        // The user has lost the right to listen, for which Redis too closes the connection.
        Err(_) => session.handle.tell(News::Close),
    }
    own.leave(topics.iter(), |node, (kind, name)| !kind.nodes(name, &map).contains(&node)).await;
    session.subscriptions = Some(own);
}

impl Subscriptions {
    fn confirm(&mut self, kind: Kind, subscribes: bool, name: Option<&Vec<u8>>, out: &mut Reply) {
        if let Some(name) = name {
            let names = &mut self.names[kind as usize];
            _ = if subscribes { names.insert(name.clone()) } else { names.remove(name) };
        }
        let [channels, patterns, shard_channels] = self.names.each_ref().map(BTreeSet::len);
        out.push(3);
        out.bulk(kind.verb(subscribes));
        out.bulk_or_null(name);
        out.integer(if kind == Kind::ShardChannel { shard_channels } else { channels + patterns });
    }

    async fn subscribe(&mut self, session: &Session, topics: &[Topic]) -> Outcome {
        let mut patience = Patience::new(session.worker());
        while !self.join(session, topics).await? {
            patience.wait(session.worker()).await?;
        }
        Ok(())
    }

    /// Tries once to have the topics heard wherever they should be, and says whether they are.
    async fn join(&mut self, session: &Session, topics: &[Topic]) -> Outcome<bool> {
        let map = Arc::clone(&session.worker().map());
        self.feeds.retain(|_, feed| !feed.link.is_closed());
        let (mut calls, mut outcome) = (Vec::new(), Ok(true));
        for feed in self.feeds.values_mut().filter(|feed| feed.is_stale.take()) {
            feed.topics.retain(|(kind, _)| *kind != Kind::ShardChannel);
        }
        for topic @ (kind, name) in topics {
            let nodes = kind.nodes(name, &map);
            outcome = outcome.map(|is_whole| is_whole && !nodes.is_empty());
            for node in nodes {
                let feed = self.feeds.entry(node).or_insert_with(|| Feed::open(session, node));
                if feed.topics.insert(topic.clone()) {
                    calls.push((node, topic, feed.link.call(&encode(&[kind.verb(true).as_bytes(), name]), 0)));
                }
            }
        }
        let home = map.owner(HOME_SLOT).map(|shard| shard.primary);
        self.feeds.iter().for_each(|(&node, feed)| feed.is_home.set(Some(node) == home));
        for (node, topic, call) in calls {
            outcome = match call.await {
                Answer::Reply(reply) if reply.starts_with(b">") => continue,
                Answer::Reply(error) if !is_refusal(&error) && !error.starts_with(b"-BUSY") => {
                    Err(Error::Relayed(error))
                }
                _ => outcome.map(|_| false),
            };
            self.feeds.entry(node).and_modify(|feed| _ = feed.topics.remove(topic));
            session.worker().common.topology.nudge();
        }
        outcome
    }

    /// Stops hearing the topics on the nodes that `is_unwanted` picks.
    async fn leave(&mut self, topics: impl Iterator<Item = &Topic>, is_unwanted: impl Fn(Node, &Topic) -> bool) {
        let mut calls = Vec::new();
        for topic @ (kind, name) in topics {
            for (&node, feed) in self.feeds.iter_mut().filter(|(node, _)| is_unwanted(node, topic)) {
                if feed.topics.remove(topic) {
                    calls.push((node, feed.link.call(&encode(&[kind.verb(false).as_bytes(), name]), 0)));
                }
            }
        }
        for (node, call) in calls {
            if !matches!(call.await, Answer::Reply(reply) if reply.starts_with(b">") || is_refusal(&reply)) {
                self.feeds.remove(node);
            }
        }
    }
}

impl Feed {
    fn open(session: &Session, node: Node) -> Self {
        let (is_home, is_stale) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(false)));
        let (client, hears_all, lost_some) = (Arc::clone(&session.handle), Rc::clone(&is_home), Rc::clone(&is_stale));
        let sink: Sink = Rc::new(move |push| {
            let word = |at| frame::text(frame::member(push.unwrap_or_default(), at));
            let is_event = |channel: &[u8]| EVENT_PREFIXES.iter().any(|prefix| channel.starts_with(prefix));
            let is_wanted = match word(0) {
                b"smessage" => true,
                b"message" => hears_all.get() || is_event(word(1)),
                b"pmessage" => hears_all.get() || is_event(word(2)),
                _ => {
                    lost_some.set(true);
                    client.tell(News::RepairSoon);
                    false
                }
            };
            push.filter(|_| is_wanted).into_iter().for_each(|push| client.post(push));
        });
        let link = Link::open(session.worker(), node, &session.lane.profile.for_pushes(), None, Some(sink));
        Self { link, topics: HashSet::new(), is_home, is_stale }
    }
}

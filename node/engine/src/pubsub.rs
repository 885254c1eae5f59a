//! Who listens to which channels, and delivering messages to them.

use std::collections::{BTreeSet, HashMap};

use slotwise_proto::glob;
use slotwise_proto::resp::{Batch, Parser, Reply, RequestLimits, encode_request};
use slotwise_proto::slot::key_slot;
use slotwise_store::SharedBytes;

use crate::client::{ClientId, Shared};
use crate::engine::Engine;

/// The three separate sets of names that a client can listen to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// What starts the names of its commands and messages.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

#[derive(Default)]
pub struct PubSub {
    listeners: [HashMap<Box<[u8]>, Vec<ClientId>>; 3],
    names: foldhash::HashMap<ClientId, [BTreeSet<Box<[u8]>>; 3]>,
    /// Messages for the other nodes of the cluster, and for those of this shard, each as a channel and a payload.
    pub to_cluster: Vec<u8>,
    pub to_shard: Vec<u8>,
    /// The message being delivered, written once for all its listeners.
    scratch: Reply,
}

impl PubSub {
    pub(crate) fn subscribe(&mut self, client: ClientId, topic: Topic, name: &[u8]) {
        if self.names.entry(client).or_default()[topic as usize].insert(name.into()) {
            self.listeners[topic as usize].entry(name.into()).or_default().push(client);
        }
    }

    pub(crate) fn unsubscribe(&mut self, client: ClientId, topic: Topic, name: &[u8]) {
        let Some(names) = self.names.get_mut(&client) else { return };
        if names[topic as usize].remove(name)
            && let Some(listeners) = self.listeners[topic as usize].get_mut(name)
        {
            listeners.retain(|&other| other != client);
            if listeners.is_empty() {
                self.listeners[topic as usize].remove(name);
            }
        }
        if names.iter().all(BTreeSet::is_empty) {
            self.names.remove(&client);
        }
    }

    pub(crate) fn forget(&mut self, client: ClientId) {
        for topic in Topic::ALL {
            self.names_of(client, topic).iter().for_each(|name| self.unsubscribe(client, topic, name));
        }
    }

    pub(crate) fn names_of(&self, client: ClientId, topic: Topic) -> Vec<Box<[u8]>> {
        self.names.get(&client).map_or_else(Vec::new, |names| names[topic as usize].iter().cloned().collect())
    }

    /// How many names of each topic a client listens to.
    pub(crate) fn counts(&self, client: ClientId) -> [usize; 3] {
        self.names.get(&client).map_or([0; 3], |names| names.each_ref().map(BTreeSet::len))
    }

    pub(crate) fn client_count(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn active_names(&self, topic: Topic) -> impl ExactSizeIterator<Item = &[u8]> {
        self.listeners[topic as usize].keys().map(|name| &**name)
    }

    pub(crate) fn listeners(&self, topic: Topic, name: &[u8]) -> &[ClientId] {
        self.listeners[topic as usize].get(name).map_or(&[], Vec::as_slice)
    }
}

/// Confirms a change to a client's subscriptions, of which it now has `counts`.
pub(crate) fn confirm(out: &mut Reply, topic: Topic, verb: &str, name: Option<&[u8]>, counts: [usize; 3]) {
    out.push(3);
    out.bulk([topic.prefix(), verb].concat());
    out.bulk_or_null(name);
    out.integer(if topic == Topic::ShardChannel { counts[2] } else { counts[0] + counts[1] });
}

impl Engine {
    /// Gives a message to this node's listeners, and counts them. With `reveals_data` it waits as a reply would.
    pub(crate) fn deliver(&mut self, topic: Topic, channel: &[u8], payload: &[u8], reveals_data: bool) -> usize {
        const KEPT: usize = 64 * 1024;
        /// From this length on, sending every listener the same bytes costs less than copying them.
        const WORTH_SHARING: usize = 1024;
        let PubSub { listeners, scratch, .. } = &mut self.pubsub;
        let mut send = |words: &[&[u8]], listeners: &[ClientId]| {
            scratch.bytes.clear();
            words.iter().for_each(|word| scratch.bulk(word));
            let is_shared = payload.len() >= WORTH_SHARING && listeners.len() > 1;
            let shared =
                is_shared.then(|| SharedBytes::from(scratch.bytes[..scratch.bytes.len() - b"\r\n".len()].to_vec()));
            for &client in listeners {
                if let Some(shared) = &shared
                    && let Some(output) = self.clients.output_to_notify(client, reveals_data)
                {
                    output.reply.push(words.len());
                    let ending = Shared::ending(&mut output.reply, shared.clone());
                    output.share(ending);
                    continue;
                }
                self.clients.notify(client, reveals_data, |out| {
                    out.push(words.len());
                    out.bytes.extend_from_slice(&scratch.bytes);
                });
            }
            scratch.bytes.shrink_to(KEPT);
            listeners.len()
        };
        let kind: &[u8] = if topic == Topic::Channel { b"message" } else { b"smessage" };
        let mut count =
            listeners[topic as usize].get(channel).map_or(0, |clients| send(&[kind, channel, payload], clients));
        for (pattern, clients) in listeners[Topic::Pattern as usize].iter().filter(|_| topic == Topic::Channel) {
            if glob::matches(pattern, channel) {
                count += send(&[b"pmessage", pattern, channel, payload], clients);
            }
        }
        count
    }

    /// Leaves a message for the server to pass to other nodes.
    pub(crate) fn forward(&mut self, topic: Topic, channel: &[u8], payload: &[u8]) {
        let outbox = if topic == Topic::Channel { &mut self.pubsub.to_cluster } else { &mut self.pubsub.to_shard };
        encode_request(outbox, [channel, payload]);
    }

    /// Delivers what another node took from its [`PubSub::to_cluster`], or with `is_for_shard` its `to_shard`.
    pub fn deliver_forwarded(&mut self, messages: &[u8], is_for_shard: bool) {
        let (mut batch, topic) = (Batch::default(), if is_for_shard { Topic::ShardChannel } else { Topic::Channel });
        _ = Parser::default().parse(messages, RequestLimits::TRUSTED, usize::MAX, &mut batch);
        for message in (0..batch.len()).map(|index| batch.args(messages, index)).filter(|message| message.len() == 2) {
            self.deliver(topic, message.at(0), message.at(1), false);
        }
    }

    /// Unsubscribes the listeners of shard channels whose slots have left this shard.
    pub fn review_shard_channels(&mut self) {
        let Some(topology) = self.cluster.as_ref().map(|cluster| cluster.topology()) else { return };
        let gone = self.pubsub.active_names(Topic::ShardChannel).filter(|name| !topology.is_local(key_slot(name)));
        for name in gone.map(<[u8]>::to_vec).collect::<Vec<_>>() {
            for id in self.pubsub.listeners(Topic::ShardChannel, &name).to_vec() {
                self.pubsub.unsubscribe(id, Topic::ShardChannel, &name);
                let counts = self.pubsub.counts(id);
                self.clients
                    .notify(id, false, |out| confirm(out, Topic::ShardChannel, "unsubscribe", Some(&name), counts));
                self.clients.get_mut(id).into_iter().for_each(|client| client.session.subscriptions = counts);
            }
        }
    }
}

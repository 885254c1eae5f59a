//! A set of requests on their way through the nodes.

use std::cell::Ref;
use std::ops::Range;
use std::rc::Rc;

use slotwise_proto::slot::Slot;

use super::inbox::{Answer, Contents, Inbox};
use super::{Lane, Link, encode};
use crate::buffers::{KEPT, Place, Shelf, Text};
use crate::topology::Node;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    /// The slot's primary, whichever node that is by now.
    Slot(Slot),
    /// One of the slot's replicas at the first try, and then its primary.
    Replica(Slot),
    Any,
    /// That node or none.
    Node(Node),
}

#[derive(Clone, Copy)]
pub struct Order {
    pub target: Target,
    /// Whether it is harmless to run twice.
    pub is_read: bool,
    /// A script can return any error, and so one that looks like a redirection.
    pub is_script: bool,
    /// How many commands come before the one whose reply is wanted.
    pub skipped: u32,
}

impl Order {
    pub fn read(target: Target) -> Self {
        Self { target, is_read: true, is_script: false, skipped: 0 }
    }
}

pub(super) struct Part {
    pub order: Order,
    pub text: Place,
    pub sent_to: Option<Node>,
}

#[derive(Default)]
pub struct Exchange {
    pub(super) parts: Vec<Part>,
    /// The requests, kept in case they must be sent again.
    pub(super) requests: Shelf,
    pub(super) inbox: Rc<Inbox>,
    pub(super) is_exclusive: bool,
    pub(super) may_block: bool,
    /// The connection that an exclusive exchange last used. Dropping it closes it.
    pub loan: Option<Link>,
}

impl Exchange {
    /// For one request that must not share its connection.
    pub fn exclusive(may_block: bool) -> Self {
        Self { is_exclusive: true, may_block, ..Self::default() }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.parts.len()
    }

    pub fn send(&mut self, lane: &Lane, order: Order, request: &[u8]) {
        self.send_text(lane, order, Text::Short(request));
    }

    pub fn send_text(&mut self, lane: &Lane, order: Order, request: Text<'_>) {
        let text = self.requests.put(request);
        self.start(lane, order, text);
    }

    #[inline]
    pub fn send_with(&mut self, lane: &Lane, order: Order, write: impl FnOnce(&mut Vec<u8>)) {
        let text = self.requests.put_with(write);
        self.start(lane, order, text);
    }

    #[inline]
    fn start(&mut self, lane: &Lane, order: Order, text: Place) {
        self.parts.push(Part { order, text, sent_to: None });
        self.inbox.0.borrow_mut().answers.push(Answer::Unsent);
        self.dispatch(lane, self.parts.len() - 1, choose(lane, order.target, 0), false);
    }

    #[inline]
    pub(super) fn dispatch(&mut self, lane: &Lane, index: usize, node: Option<Node>, is_asking: bool) {
        let part = &mut self.parts[index];
        part.sent_to = node;
        self.inbox.0.borrow_mut().awaited += 1;
        let Some(node) = node else { return self.inbox.deliver(index, Answer::Unsent, 0) };
        let (request, skipped) = (self.requests.get(part.text), part.order.skipped);
        let send = |link: &Link| match is_asking {
            false => link.send(request, skipped, &self.inbox, index),
            true => link.send(
                Text::Short(&[&encode(&["ASKING"]), request.bytes()].concat()),
                skipped + 1,
                &self.inbox,
                index,
            ),
        };
        if !self.is_exclusive {
            return lane.with_shared(node, send);
        }
        let link = self.loan.insert(lane.lend(node));
        link.set_may_block(self.may_block);
        send(link);
    }

    /// Waits until every request has a reply, if only an error of our own.
    #[inline]
    pub async fn finish(&mut self, lane: &Lane) {
        self.inbox.complete().await;
        if self.inbox.0.borrow().has_trouble {
            Box::pin(self.recover(lane)).await;
        }
    }

    pub async fn only_reply(&mut self, lane: &Lane) -> Vec<u8> {
        self.finish(lane).await;
        self.replies().get(0).to_vec()
    }

    /// For after [`Exchange::finish`].
    #[inline]
    pub fn replies(&self) -> Replies<'_> {
        Replies(self.inbox.0.borrow())
    }

    pub fn give_back(&mut self, lane: &Lane) {
        self.loan.take().into_iter().for_each(|link| lane.give_back(link));
    }

    pub fn clear(&mut self) {
        let contents = &mut *self.inbox.0.borrow_mut();
        self.requests.clear();
        contents.replies.clear();
        self.parts.clear();
        self.parts.shrink_to(KEPT / size_of::<Part>());
        contents.answers.clear();
        contents.answers.shrink_to(KEPT / size_of::<Answer>());
    }
}

/// The node for a target, after `tries` that have failed.
#[inline]
pub(super) fn choose(lane: &Lane, target: Target, tries: usize) -> Option<Node> {
    let map = lane.worker.map();
    match target {
        Target::Replica(slot) if tries == 0 => {
            let shard = map.owner(slot)?;
            Some(shard.replicas.get(usize::from(slot) % shard.replicas.len().max(1)).unwrap_or(&shard.primary))
        }
        Target::Slot(slot) | Target::Replica(slot) => Some(map.owner(slot)?.primary),
        Target::Any => {
            let start = lane.worker.responsive.get()
                + usize::from(tries > 0) * rand::random_range(1..=map.shards.len().max(2) - 1);
            lane.worker.responsive.set(start);
            Some(map.shards.get(start % map.shards.len().max(1))?.primary)
        }
        Target::Node(node) => Some(node),
    }
}

pub struct Replies<'a>(Ref<'a, Contents>);

impl Replies<'_> {
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.text(index).bytes()
    }

    #[inline]
    pub fn text(&self, index: usize) -> Text<'_> {
        match self.0.answers[index] {
            Answer::Reply(place) => self.0.replies.get(place),
            _ => unreachable!("a finished exchange has every reply"),
        }
    }

    #[inline]
    pub fn range(&self, indexes: Range<usize>) -> impl Iterator<Item = &[u8]> + Clone {
        indexes.map(|index| self.get(index))
    }

    pub fn all(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.range(0..self.0.answers.len())
    }

    pub fn has_overflowed(&self) -> bool {
        self.0.has_overflowed
    }
}

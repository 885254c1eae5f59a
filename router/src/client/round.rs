//! Requests that only need forwarding, and so can be in flight together.

use std::io;

use slotwise_proto::commands::{self, Flags, Id, Merge, PubSubCommand, Route, Spec};
use slotwise_proto::resp::{Args, Reply, encode_request};
use slotwise_proto::slot::{Slot, key_slot};

use super::{ReplyMode, Session};
use crate::commands::{HOME_SLOT, blocks, route_of};
use crate::merge::merge;
use crate::upstream::{Exchange, Lane, Order, Target};

/// A larger request gets a connection of its own: it would delay others, and a node may hang up on it.
pub const LARGEST_SHARED: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slots {
    None,
    One(Slot),
    Several,
}

impl Slots {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, slots) | (slots, Self::None) => slots,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

/// Where a request's keys are. Shard channels keep their own slots in a whole database.
#[inline(always)]
pub fn slots_of(session: &Session, spec: &Spec, args: Args<'_>) -> Slots {
    if let Some(slot) = session.whole_slot().filter(|_| !spec.flags.contains(Flags::PUBSUB)) {
        return Slots::One(slot);
    }
    let mut slots = Slots::None;
    spec.for_each_key(args, |at| {
        if slots != Slots::Several {
            slots = slots.and(Slots::One(key_slot(args.at(at))));
        }
    });
    slots
}

#[inline(always)]
pub fn order_for(session: &Session, spec: &Spec, slot: Option<Slot>) -> Order {
    let is_read = spec.flags.contains(Flags::READ_ONLY);
    let target = match slot {
        Some(slot) if is_read && session.lane.profile.reads_from_replicas => Target::Replica(slot),
        Some(slot) => Target::Slot(slot),
        None if spec.id == Id::PubSub(PubSubCommand::Publish) => Target::Slot(HOME_SLOT),
        None => Target::Any,
    };
    let skipped = u32::from(!session.prelude.is_empty());
    Order { target, is_read, is_script: matches!(spec.id, Id::Script(_)), skipped }
}

#[derive(Default)]
pub struct Round {
    exchange: Exchange,
    /// For each request, where its parts end in the exchange, and how their replies are merged if it was split.
    requests: Vec<(usize, Option<Merge>)>,
}

impl Round {
    #[inline]
    pub fn count(&self) -> usize {
        self.requests.len()
    }

    /// Sends a request on its way, if the client is in no special state and the request needs only that.
    #[inline(always)]
    pub fn add(&mut self, session: &Session, args: Args<'_>) -> bool {
        let is_plain = session.is_admitted
            && session.transaction.is_none()
            && session.reply_mode == ReplyMode::On
            && session.prelude.is_empty()
            && !session.is_listening();
        is_plain && commands::resolve(args).is_some_and(|spec| self.forward(session, spec, args))
    }

    #[inline(always)]
    pub fn forward(&mut self, session: &Session, spec: &'static Spec, args: Args<'_>) -> bool {
        if args.wire().len() > LARGEST_SHARED {
            return false;
        }
        let route = route_of(spec);
        let order = match route {
            Route::ByKey | Route::Split(_) | Route::Computed | Route::Blocking | Route::Database(_) => {
                match (slots_of(session, spec, args), route) {
                    (_, Route::Blocking) if blocks(spec, args) => return false,
                    (Slots::Several, Route::Split(how)) => return self.split(session, &session.lane, spec, args, how),
                    (Slots::Several, _) | (Slots::None, Route::Database(_)) => return false,
                    (Slots::One(slot), _) => order_for(session, spec, Some(slot)),
                    (Slots::None, _) => order_for(session, spec, None),
                }
            }
            Route::Anywhere => Order { is_read: true, ..order_for(session, spec, None) },
            _ => return false,
        };
        self.exchange.send_with(&session.lane, order, |text| {
            if order.skipped > 0 {
                text.extend_from_slice(&session.prelude);
            }
            text.extend_from_slice(args.wire());
        });
        self.requests.push((self.exchange.count(), None));
        true
    }

    /// Sends the command once for each key, with that key's own arguments.
    pub fn split(&mut self, session: &Session, lane: &Lane, spec: &Spec, args: Args<'_>, how: Merge) -> bool {
        let step = spec.keys(args).nth(1).map_or(1, |second| second - 1);
        if !(args.len() - 1).is_multiple_of(step) {
            return false;
        }
        for first in (1..args.len()).step_by(step) {
            let order = order_for(session, spec, Some(key_slot(args.at(first))));
            self.exchange.send_with(lane, order, |text| {
                text.extend_from_slice(&session.prelude);
                encode_request(text, (0..step + 1).map(|at| args.at(if at == 0 { 0 } else { first + at - 1 })));
            });
        }
        self.requests.push((self.exchange.count(), Some(how)));
        true
    }

    /// Writes the replies in order, and empties the round.
    #[inline]
    pub async fn finish(&mut self, lane: &Lane, out: &mut Reply) -> io::Result<()> {
        self.exchange.finish(lane).await;
        let (replies, mut start) = (self.exchange.replies(), 0);
        if replies.has_overflowed() {
            tracing::warn!("closing a client: its replies passed the buffer limit");
            return Err(super::closed());
        }
        for (end, how) in self.requests.drain(..) {
            match how {
                None => out.bytes.extend_from_slice(replies.get(start)),
                Some(how) => merge(how, replies.range(start..end), out),
            }
            start = end;
        }
        drop(replies);
        self.exchange.clear();
        Ok(())
    }
}

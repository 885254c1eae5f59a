//! A client's request, and where it must go.

use bytes::Bytes;
use slotwise_proto::commands::{Flags, Id, PubSubCommand, Spec};
use slotwise_proto::resp::Args;
use slotwise_proto::slot::{Slot, key_slot};

use super::Session;
use crate::buffers::{LONG, Text};
use crate::commands::HOME_SLOT;
use crate::upstream::{Exchange, Order, Target};

/// A larger request gets a connection of its own: it would delay others, and a node may hang up on it.
pub const LARGEST_SHARED: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub args: Args<'a>,
    /// What it was parsed from. An inline request has been written again elsewhere.
    pub input: &'a Bytes,
}

impl Request<'_> {
    /// Sends it as it is, behind the client's prelude.
    #[inline(always)]
    pub fn send(self, session: &Session, order: Order, exchange: &mut Exchange) {
        let wire = self.args.wire();
        if wire.len() >= LONG && session.prelude.is_empty() && self.input.as_ptr_range().contains(&wire.as_ptr()) {
            return exchange.send_text(&session.lane, order, Text::Long(&self.input.slice_ref(wire)));
        }
        Self::send_copy(wire, session, order, exchange);
    }

    #[inline(always)]
    pub fn send_copy(wire: &[u8], session: &Session, order: Order, exchange: &mut Exchange) {
        exchange.send_with(&session.lane, order, |text| {
            if order.skipped > 0 {
                text.extend_from_slice(&session.prelude);
            }
            text.extend_from_slice(wire);
        });
    }
}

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

//! Requests that can be in flight together: those that only need forwarding, and those that need no node.

use std::io;

use slotwise_proto::commands::{self, Merge, Route, Spec};
use slotwise_proto::resp::{Args, Reply};

use super::{LARGEST_SHARED, ReplyMode, Request, Session, Slots, order_for, slots_of};
use crate::buffers::{KEPT, Outbox, Text};
use crate::commands::{Split, answer_at_once, blocks, route_of};
use crate::merge::merge;
use crate::upstream::{Exchange, Lane, Order};

#[derive(Default)]
pub struct Round {
    exchange: Exchange,
    forwarded: Vec<Forwarded>,
    /// The replies that the router has given by itself, end to end.
    pub own_replies: Reply,
    count: usize,
}

struct Forwarded {
    /// Where the own replies that come before it end.
    own_end: usize,
    /// Where its parts end in the exchange.
    end: usize,
    /// How their replies are merged, if it was split.
    merge: Option<Merge>,
}

impl Round {
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes a request, unless it must run alone.
    #[inline(always)]
    pub fn add(&mut self, session: &mut Session, request: Request<'_>) -> bool {
        let is_plain = session.is_admitted
            && session.reply_mode == ReplyMode::On
            && session.prelude.is_empty()
            && !session.is_listening();
        let Some(spec) = commands::resolve(request.args).filter(|_| is_plain) else { return false };
        let is_taken = (session.transaction.is_none() && self.forward(session, spec, request))
            || self.answer(session, spec, request.args);
        self.count += usize::from(is_taken);
        is_taken
    }

    #[inline(never)]
    fn answer(&mut self, session: &mut Session, spec: &Spec, args: Args<'_>) -> bool {
        let start = self.own_replies.bytes.len();
        let is_taken = answer_at_once(session, spec, args, self);
        session.worker().stats().note_reply(&self.own_replies.bytes[start..]);
        is_taken
    }

    /// Sends a request on its way, if it needs only that.
    #[inline(always)]
    pub fn forward(&mut self, session: &Session, spec: &'static Spec, request: Request<'_>) -> bool {
        let args = request.args;
        if args.wire().len() > LARGEST_SHARED {
            return false;
        }
        let route = route_of(spec);
        let order = match route {
            Route::ByKey | Route::Split(_) | Route::Computed | Route::Blocking | Route::Database(_) => {
                match (slots_of(session, spec, args), route) {
                    (_, Route::Blocking) if blocks(spec, args) => return false,
                    (Slots::Several, Route::Split(how)) => return self.split(session, spec, args, how),
                    (Slots::Several, _) | (Slots::None, Route::Database(_)) => return false,
                    (Slots::One(slot), _) => order_for(session, spec, Some(slot)),
                    (Slots::None, _) => order_for(session, spec, None),
                }
            }
            Route::Anywhere => Order { is_read: true, ..order_for(session, spec, None) },
            _ => return false,
        };
        request.send(session, order, &mut self.exchange);
        self.close_request(None);
        true
    }

    /// Sends commands of which the last one's reply is the client's.
    pub fn send(&mut self, lane: &Lane, order: Order, commands: &[u8]) {
        self.exchange.send(lane, order, commands);
        self.close_request(None);
    }

    fn split(&mut self, session: &Session, spec: &Spec, args: Args<'_>, how: Merge) -> bool {
        let is_sent = Split::of(session, spec, args).is_some_and(|split| split.send_all(&mut self.exchange));
        if is_sent {
            self.close_request(Some(how));
        }
        is_sent
    }

    #[inline]
    fn close_request(&mut self, merge: Option<Merge>) {
        self.forwarded.push(Forwarded { own_end: self.own_replies.bytes.len(), end: self.exchange.count(), merge });
    }

    /// Writes the replies in order, and empties the round. `note` is shown each of the nodes' replies.
    #[inline]
    pub async fn finish(&mut self, lane: &Lane, out: &mut Outbox, note: impl Fn(&[u8])) -> io::Result<()> {
        self.exchange.finish(lane).await;
        let (replies, own, mut start, mut own_start) = (self.exchange.replies(), &mut self.own_replies.bytes, 0, 0);
        if replies.has_overflowed() {
            tracing::warn!("closing a client: its replies passed the buffer limit");
            return Err(super::closed());
        }
        for Forwarded { own_end, end, merge: how } in self.forwarded.drain(..) {
            if own_start < own_end {
                out.push(Text::Short(&own[own_start..own_end]));
            }
            let mark = out.mark();
            match how {
                None => out.push(replies.text(start)),
                Some(how) => merge(how, replies.range(start..end), &mut out.short),
            }
            note(out.since(mark));
            (start, own_start) = (end, own_end);
        }
        out.push(Text::Short(&own[own_start..]));
        own.clear();
        own.shrink_to(KEPT);
        drop(replies);
        self.exchange.clear();
        self.count = 0;
        Ok(())
    }
}

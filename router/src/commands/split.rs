//! MGET, MSET, DEL and their like, with keys in several slots. The command is sent once for each key.

use std::ops::Range;

use slotwise_proto::commands::Merge;
use slotwise_proto::resp::encode_request;
use slotwise_proto::slot::key_slot;

use super::prelude::*;
use crate::client::order_for;
use crate::merge::merge;
use crate::upstream::Lane;

/// A key in flight takes many times the memory of its bytes.
const KEYS_PER_WAVE: usize = 4096;

pub struct Split<'a> {
    session: &'a Session,
    spec: &'a Spec,
    args: Args<'a>,
    /// A key and its own arguments.
    step: usize,
}

impl<'a> Split<'a> {
    /// `None` if the last key lacks its arguments.
    pub fn of(session: &'a Session, spec: &'a Spec, args: Args<'a>) -> Option<Self> {
        let step = spec.keys(args).nth(1).map_or(1, |second| second - 1);
        (args.len() - 1).is_multiple_of(step).then_some(Self { session, spec, args, step })
    }

    /// Sends every key at once, unless there are too many, and says whether it has.
    pub fn send_all(&self, exchange: &mut Exchange) -> bool {
        let fits = self.args.len() <= self.step * KEYS_PER_WAVE;
        if fits {
            self.send(&self.session.lane, 1..self.args.len(), exchange);
        }
        fits
    }

    /// Takes the keys a wave at a time, on connections of its own, and stops at an error.
    pub async fn run(&self, how: Merge, out: &mut Reply) -> Outcome {
        let (lane, mut exchange, mut waves) = (self.session.lane.private_copy(), Exchange::default(), Reply::default());
        let words = self.step * KEYS_PER_WAVE;
        for start in (1..self.args.len()).step_by(words) {
            self.send(&lane, start..self.args.len().min(start + words), &mut exchange);
            exchange.finish(&lane).await;
            if exchange.replies().has_overflowed() || waves.bytes.len() > lane.worker.buffer_limit.get() {
                return Err(Error::RepliesTooLarge);
            }
            let end = waves.bytes.len();
            merge(how, exchange.replies().all(), &mut waves);
            checked(&waves.bytes[end..])?;
            exchange.clear();
        }
        merge(how, frame::sequence(&waves.bytes), out);
        Ok(())
    }

    #[inline]
    fn send(&self, lane: &Lane, words: Range<usize>, exchange: &mut Exchange) {
        let Self { session, spec, args, step } = *self;
        for first in words.step_by(step) {
            let order = order_for(session, spec, Some(key_slot(args.at(first))));
            exchange.send_with(lane, order, |text| {
                text.extend_from_slice(&session.prelude);
                encode_request(text, (0..step + 1).map(|at| args.at(if at == 0 { 0 } else { first + at - 1 })));
            });
        }
    }
}

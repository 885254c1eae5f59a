//! Carries the messages of PUBLISH between nodes, beside the gossip. Like Redis's, they are delivered at most once.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::wire::{NodeId, Publication};

const PIECE_BYTES: usize = 256 << 10;
/// A batch beyond this is dropped, by its sender or its receiver.
const MAX_BATCH_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Cluster,
    Shard,
}

/// Messages that the bus has yet to take. The busier it is, the more of them share a frame.
#[derive(Default)]
pub(super) struct Outbox(Mutex<[Vec<u8>; 2]>);

impl Outbox {
    /// Says whether the bus has to be woken.
    pub fn add(&self, audience: Audience, messages: &[u8]) -> bool {
        let batch = &mut self.0.lock().expect("a panic ends the process")[audience as usize];
        let was_empty = batch.is_empty();
        if batch.len() + messages.len() <= MAX_BATCH_BYTES {
            batch.extend_from_slice(messages);
        }
        was_empty
    }

    pub fn take_pieces(&self, audience: Audience) -> Vec<Publication> {
        let batch = std::mem::take(&mut self.0.lock().expect("a panic ends the process")[audience as usize]);
        let piece = |(number, bytes): (usize, &[u8])| Publication {
            for_shard: audience == Audience::Shard,
            offset: (number * PIECE_BYTES) as u32,
            total: batch.len() as u32,
            bytes: bytes.to_vec(),
        };
        batch.chunks(PIECE_BYTES).enumerate().map(piece).collect()
    }
}

/// The batch that each peer is in the middle of sending.
#[derive(Default)]
pub(super) struct Assembly(BTreeMap<NodeId, Vec<u8>>);

impl Assembly {
    /// Gives a batch when its last piece comes. One with a piece missing is dropped.
    pub fn add(&mut self, peer: NodeId, piece: Publication) -> Option<(Audience, Vec<u8>)> {
        let mut batch = self.0.remove(&peer).filter(|_| piece.offset > 0).unwrap_or_default();
        if batch.len() != piece.offset as usize || piece.total as usize > MAX_BATCH_BYTES {
            return None;
        }
        batch.extend(piece.bytes);
        if batch.len() < piece.total as usize {
            self.0.insert(peer, batch);
            return None;
        }
        Some((if piece.for_shard { Audience::Shard } else { Audience::Cluster }, batch))
    }
}

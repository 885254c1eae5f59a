//! Ids in their text form: 40 hex digits.

use std::fmt;

use rand::{Rng, RngExt};

use crate::wire::{MoveId, NodeId, ShardId};

macro_rules! hex_id {
    ($id:ident) => {
        impl $id {
            pub fn random(rng: &mut impl Rng) -> Self {
                Self { high: rng.random(), middle: rng.random(), low: rng.random() }
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}{:016x}{:08x}", self.high, self.middle, self.low)
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:08x}", self.high >> 32)
            }
        }
    };
}

hex_id!(NodeId);
hex_id!(ShardId);
hex_id!(MoveId);

impl NodeId {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        Some(Self {
            high: u64::from_be_bytes(*bytes.first_chunk()?),
            middle: u64::from_be_bytes(*bytes[8..].first_chunk()?),
            low: u32::from_be_bytes(*bytes.last_chunk()?),
        })
    }

    /// A rank that is stable for one `salt` and unrelated between salts, for choosing nodes evenly.
    pub(crate) fn rank(self, salt: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.high.to_le_bytes(), salt)
    }
}

//! Hashing of clients' bytes, with a secret so that nobody can choose keys that collide.

use std::sync::LazyLock;

use siphasher::sip::SipHasher13;
use slotwise_proto::slot::{Slot, key_slot};

static HASHER: LazyLock<SipHasher13> = LazyLock::new(|| SipHasher13::new_with_key(&rand::random()));

#[inline]
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    HASHER.hash(bytes)
}

/// A key with its hash and slot, so that they are worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
    pub slot: Slot,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: hash_bytes(bytes), slot: key_slot(bytes) }
    }
}

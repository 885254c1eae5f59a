//! The sizes up to which a collection stays packed.

/// Redis's `*-max-listpack-*`, `stream-node-max-*` and `set-max-intset-entries` settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub hash_entries: usize,
    pub hash_value: usize,
    pub set_entries: usize,
    pub set_value: usize,
    pub intset_entries: usize,
    pub zset_entries: usize,
    pub zset_value: usize,
    /// A count of elements if positive; -1 to -5 stand for 4 to 64 KiB.
    pub list_size: i64,
    /// What a block of a stream may hold. Zero is no limit.
    pub stream_entries: usize,
    pub stream_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hash_entries: 512,
            hash_value: 64,
            set_entries: 128,
            set_value: 64,
            intset_entries: 512,
            zset_entries: 128,
            zset_value: 64,
            list_size: -2,
            stream_entries: 100,
            stream_bytes: 4096,
        }
    }
}

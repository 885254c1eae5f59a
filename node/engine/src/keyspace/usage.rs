//! What an entry's few bits of use mean: when it was last used or changed, or how often it is used.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotwise_settings::{EvictionOrder, Settings};
use slotwise_store::{Access, Entry, UnixMillis};

use super::recency::Recency;

/// A frequency is a logarithmic counter in the low bits, under the minute in which it was last counted.
const COUNTER_BITS: u32 = 8;
const COUNTER_MAX: u32 = (1 << COUNTER_BITS) - 1;
/// A new key starts above zero, so that it has time to be used again.
const NEW_KEY_COUNT: u32 = 5;

pub(crate) struct Usage {
    order: EvictionOrder,
    log_factor: u32,
    decay_minutes: u32,
    clock: Recency,
    /// Since the clock last ticked.
    evictions: usize,
    /// False while a client with `CLIENT NO-TOUCH` runs.
    pub is_touching: bool,
    rng: SmallRng,
}

impl Default for Usage {
    fn default() -> Self {
        let rng = SmallRng::from_rng(&mut rand::rng());
        Self {
            order: EvictionOrder::LeastRecentlyUsed,
            log_factor: 0,
            decay_minutes: 0,
            clock: Recency::default(),
            evictions: 0,
            is_touching: true,
            rng,
        }
    }
}

impl Usage {
    pub fn configure(&mut self, settings: &Settings) {
        self.order = settings.maxmemory_policy.order;
        (self.log_factor, self.decay_minutes) = (settings.lfu_log_factor, settings.lfu_decay_time);
    }

    #[inline]
    pub fn set_time(&mut self, now: UnixMillis) {
        let seconds = (now / 1000) as u32;
        if seconds != self.clock.seconds() {
            self.clock.set_seconds(seconds);
            self.evictions = 0;
        }
    }

    /// Keeps the clock fine enough to rank the `keys` that there are, however fast they are replaced.
    pub fn note_eviction(&mut self, keys: usize) {
        const TICKS_PER_TURNOVER: usize = 16;
        const FEWEST_EVICTIONS: usize = 256;
        self.evictions += 1;
        if self.evictions >= (keys / TICKS_PER_TURNOVER).max(FEWEST_EVICTIONS) {
            self.clock.tick();
            self.evictions = 0;
        }
    }

    #[inline]
    pub fn counts_frequency(&self) -> bool {
        self.order == EvictionOrder::LeastFrequentlyUsed
    }

    #[inline]
    pub fn fresh(&self) -> Access {
        if self.counts_frequency() { self.with_frequency(NEW_KEY_COUNT) } else { self.clock.reading() }
    }

    #[inline(always)]
    pub fn touched(&mut self, old: Access, is_write: bool) -> Access {
        match self.order {
            _ if !self.is_touching => old,
            EvictionOrder::LeastFrequentlyUsed => self.counted(old),
            EvictionOrder::LeastRecentlyModified if !is_write => old,
            _ => self.clock.reading(),
        }
    }

    #[inline(never)]
    fn counted(&mut self, old: Access) -> Access {
        let count = self.frequency(old);
        let odds = u64::from(count.saturating_sub(NEW_KEY_COUNT)) * u64::from(self.log_factor) + 1;
        let is_counted = count < COUNTER_MAX && self.rng.random_range(0..odds) == 0;
        self.with_frequency(count + u32::from(is_counted))
    }

    pub fn idle_seconds(&self, access: Access) -> u32 {
        self.clock.seconds_since(access)
    }

    pub fn frequency(&self, access: Access) -> u32 {
        let minutes = (self.clock.seconds() / 60).wrapping_sub(access >> COUNTER_BITS)
            % (1 << (Entry::ACCESS_BITS - COUNTER_BITS));
        (access & COUNTER_MAX).saturating_sub(minutes.checked_div(self.decay_minutes).unwrap_or(0))
    }

    /// The record for a restored key, from whichever of RESTORE's options the policy keeps.
    pub fn restored(&self, idle_seconds: Option<i64>, frequency: Option<u8>) -> Option<Access> {
        match self.counts_frequency() {
            true => frequency.map(|count| self.with_frequency(count.into())),
            false => idle_seconds.map(|idle| self.clock.reading_before(idle)),
        }
    }

    /// How good a choice an entry is for eviction.
    pub fn dispensability(&self, entry: &Entry<'_>) -> u64 {
        match self.order {
            EvictionOrder::LeastRecentlyUsed | EvictionOrder::LeastRecentlyModified => {
                self.clock.ticks_since(entry.access).into()
            }
            EvictionOrder::LeastFrequentlyUsed => (COUNTER_MAX - self.frequency(entry.access)).into(),
            EvictionOrder::SoonestDeadline => entry.deadline.map_or(0, |deadline| UnixMillis::MAX.abs_diff(deadline)),
            EvictionOrder::Random => 0,
        }
    }

    fn with_frequency(&self, count: u32) -> Access {
        (self.clock.seconds() / 60) << COUNTER_BITS | count
    }
}

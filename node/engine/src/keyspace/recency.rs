//! The clock whose reading an entry keeps as the time of its last use.
//!
//! It ticks once a second, which is all that an entry's few bits allow. In a cache that turns over within seconds,
//! every key would then look equally recent. So eviction makes it tick more often, and it remembers when it did, to
//! turn readings back into seconds.

use slotwise_store::{Access, Entry};

const WRAP: u32 = 1 << Entry::ACCESS_BITS;
/// Beyond this many, the older records are thinned out, which makes long idle times approximate.
const MOST_RECORDS: usize = 4096;

#[derive(Default)]
pub(super) struct Recency {
    reading: Access,
    seconds: u32,
    /// How many extra ticks there have been.
    lead: i64,
    /// Each second that had extra ticks, with the lead at its start.
    records: Vec<(i64, i64)>,
}

impl Recency {
    #[inline]
    pub fn set_seconds(&mut self, seconds: u32) {
        (self.seconds, self.reading) = (seconds, seconds.wrapping_add(self.lead as u32));
    }

    #[inline]
    pub fn seconds(&self) -> u32 {
        self.seconds
    }

    #[inline]
    pub fn reading(&self) -> Access {
        self.reading
    }

    pub fn tick(&mut self) {
        if self.records.last().is_none_or(|&(second, _)| second < self.seconds.into()) {
            if self.records.len() == MOST_RECORDS {
                let older: Vec<_> = self.records[..MOST_RECORDS / 2].iter().copied().step_by(2).collect();
                self.records.splice(..MOST_RECORDS / 2, older);
            }
            self.records.push((self.seconds.into(), self.lead));
        }
        self.lead += 1;
        self.set_seconds(self.seconds);
    }

    #[inline]
    pub fn ticks_since(&self, reading: Access) -> u32 {
        self.reading.wrapping_sub(reading) % WRAP
    }

    pub fn seconds_since(&self, reading: Access) -> u32 {
        let now = i64::from(self.seconds);
        let then = now + self.lead - i64::from(self.ticks_since(reading));
        let later = self.records.partition_point(|(second, lead)| second + lead <= then);
        let earliest = self.records[..later].last().map_or(i64::MIN, |&(second, _)| second);
        (now - earliest.max(then - self.lead_before(later))).max(0) as u32
    }

    pub fn reading_before(&self, seconds: i64) -> Access {
        let then = i64::from(self.seconds).saturating_sub(seconds);
        let lead = self.lead_before(self.records.partition_point(|&(second, _)| second < then));
        self.reading.wrapping_sub(seconds.saturating_add(self.lead - lead).min((WRAP - 1).into()) as u32)
    }

    fn lead_before(&self, record: usize) -> i64 {
        self.records.get(record).map_or(self.lead, |&(_, lead)| lead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_ticks_order_readings_and_leave_idle_times_exact() {
        let (mut clock, mut readings) = (Recency::default(), Vec::new());
        for second in 5_000_000..5_000_300 {
            clock.set_seconds(second);
            readings.push((second, clock.reading() % WRAP));
            for _ in 0..second * 7 % 11 / 4 * 3 {
                clock.tick();
                readings.push((second, clock.reading() % WRAP));
            }
        }
        assert!(readings.is_sorted_by(|a, b| clock.ticks_since(a.1) > clock.ticks_since(b.1)));
        for (second, reading) in readings {
            assert_eq!(clock.seconds_since(reading), clock.seconds() - second);
        }
        assert!((0..1000).all(|idle| clock.seconds_since(clock.reading_before(idle.into())) == idle));
    }
}

//! Streams: a log of entries in packed blocks, consumer groups, and what idempotent producers have sent.

mod block;
mod group;
mod id;
mod idempotence;
mod log;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use block::StreamEntry;
pub use group::{Consumer, ConsumerId, Group, Pending};
pub use id::StreamId;
pub use idempotence::{Idempotence, Retention};
pub use log::{Log, Threshold};

use crate::collections::View;
use crate::memory::{Compaction, Progress};
use crate::{Kind, Object, OwnedValue, Value, WrongType};

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub log: Log,
    pub groups: BTreeMap<Box<[u8]>, Group>,
    /// `None` until a producer or a setting of its own comes.
    pub idempotence: Option<Box<Idempotence>>,
}

/// What deleting an entry means for the groups that have not finished with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays pending for them.
    #[default]
    Keep,
    /// They forget it.
    Delete,
    /// It is not deleted.
    Wait,
}

pub struct Trim {
    pub threshold: Threshold,
    pub references: References,
    /// Whether to spare a block that would not go as a whole.
    pub is_approximate: bool,
    /// It stops before a block that could take the count of deleted entries past this.
    pub most: usize,
}

impl Stream {
    #[inline]
    pub fn open(value: Option<Value<'_>>) -> Result<Option<&Self>, WrongType> {
        value.map(|value| if let View::Stream(stream) = value.view() { Ok(stream) } else { Err(WrongType) }).transpose()
    }

    /// The kind that its key must have.
    pub fn kind(&self) -> Kind {
        let is_extended = self.idempotence.is_some() || self.groups.values().any(|group| group.released_count() > 0);
        if is_extended { Kind::ExtendedStream } else { Kind::Stream }
    }

    pub fn into_value(self) -> OwnedValue {
        OwnedValue::new(self.kind(), Object::Stream(Box::new(self)))
    }

    pub(crate) fn footprint(&self) -> usize {
        size_of::<Self>() + self.log.footprint() + self.groups_footprint() + self.producers_footprint()
    }

    fn groups_footprint(&self) -> usize {
        self.groups.iter().map(|(name, group)| name.len() + group.footprint()).sum()
    }

    fn producers_footprint(&self) -> usize {
        self.idempotence.as_ref().map_or(0, |it| it.footprint())
    }

    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        self.log.compact(compaction)?;
        compaction.once(|compaction| {
            let (groups_bytes, producers_bytes) = (self.groups_footprint(), self.producers_footprint());
            compaction.whole(&mut self.groups, groups_bytes);
            compaction.whole(&mut self.idempotence, producers_bytes);
        })
    }

    /// Whether some group has yet to read the entry, or to acknowledge it.
    pub fn is_awaited(&self, id: StreamId) -> bool {
        self.groups.values().any(|group| group.awaits(id))
    }

    /// Takes an entry out of every group's pending list, and says whether it was in any.
    pub fn forget(&mut self, id: StreamId) -> bool {
        self.groups.values_mut().fold(false, |was_pending, group| group.acknowledge(id) | was_pending)
    }

    /// Returns how many entries were deleted, and an ID that none of them passes and every later entry does.
    #[inline]
    pub fn trim(&mut self, trim: &Trim) -> Option<(usize, StreamId)> {
        let groups = &mut self.groups;
        self.log.trim(trim, |id| match trim.references {
            References::Keep => true,
            References::Delete => {
                groups.values_mut().for_each(|group| _ = group.acknowledge(id));
                true
            }
            References::Wait => !groups.values().any(|group| group.awaits(id)),
        })
    }
}

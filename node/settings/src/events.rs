//! `notify-keyspace-events`: which changes are published, and on which channels.

use crate::forms::{Form, Input};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClasses: u16 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        /// Bloom filters, which are a module in Redis.
        const MODULE = 1 << 9;
        const NEW = 1 << 10;
        const OVERWRITTEN = 1 << 11;
        const TYPE_CHANGED = 1 << 12;
        /// Publishes on `__keyspace@<db>__:<key>`.
        const KEYSPACE = 1 << 13;
        /// Publishes on `__keyevent@<db>__:<event>`.
        const KEYEVENT = 1 << 14;
        const MISS = 1 << 15;
    }
}

impl EventClasses {
    /// For a change that nobody can ask to hear of.
    pub const UNPUBLISHED: Self = Self::empty();
}

/// The letter of each bit, from the lowest.
const LETTERS: &[u8] = b"g$lshzxetdnocKEm";
/// What `A` stands for.
const ALL: EventClasses = EventClasses::from_bits_truncate((1 << 10) - 1);

pub(crate) struct Letters;

impl Form<EventClasses> for Letters {
    fn read(&self, input: Input<'_>, field: &mut EventClasses) -> Result<(), String> {
        let class = |letter: &u8| match letter {
            b'A' => Some(ALL),
            _ => LETTERS.iter().position(|known| known == letter).map(|bit| EventClasses::from_bits_truncate(1 << bit)),
        };
        let classes = input.word()?.iter().map(class).collect::<Option<_>>();
        *field = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnoc'.")?;
        Ok(())
    }

    fn show(&self, field: &EventClasses) -> Vec<u8> {
        let (all, rest) = if field.contains(ALL) { (Some(b'A'), *field - ALL) } else { (None, *field) };
        all.into_iter().chain(rest.iter().map(|class| LETTERS[class.bits().ilog2() as usize])).collect()
    }
}

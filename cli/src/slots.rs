//! Sets of hash slots, written as `0-99,200`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use slotwise_proto::slot::{SLOT_COUNT, Slot};

/// In JSON, a list of `[first, last]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<[Slot; 2]>")]
pub struct Slots(Vec<[Slot; 2]>);

impl Slots {
    pub fn all() -> Self {
        Self(vec![[0, SLOT_COUNT as Slot - 1]])
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|[first, last]| usize::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        let after = self.0.partition_point(|&[_, last]| last < slot);
        self.0.get(after).is_some_and(|&[first, _]| first <= slot)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> + Clone {
        self.0.iter().flat_map(|&[first, last]| first..=last)
    }

    pub fn first(&self) -> Option<Slot> {
        self.iter().next()
    }

    pub fn filter(&self, keep: impl Fn(Slot) -> bool) -> Self {
        self.iter().filter(|&slot| keep(slot)).collect()
    }

    /// A command that ends with the first and last slot of each range.
    pub fn after(&self, command: &[&str]) -> Vec<String> {
        command.iter().map(|&word| word.into()).chain(self.0.iter().flatten().map(Slot::to_string)).collect()
    }

    /// Short enough for a line.
    pub fn brief(&self) -> String {
        const SHOWN: usize = 3;
        match self.0.split_at_checked(SHOWN) {
            Some((shown, rest @ [_, _, ..])) => format!("{} and {} more ranges", Self(shown.to_vec()), rest.len()),
            _ => self.to_string(),
        }
    }
}

impl FromIterator<Slot> for Slots {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut slots: Vec<_> = slots.into_iter().collect();
        slots.sort_unstable();
        Self(slots.chunk_by(|a, b| b - a <= 1).map(|run| [run[0], run[run.len() - 1]]).collect())
    }
}

impl TryFrom<Vec<[Slot; 2]>> for Slots {
    type Error = String;

    fn try_from(mut ranges: Vec<[Slot; 2]>) -> Result<Self, String> {
        ranges.sort_unstable();
        let mut merged: Vec<[Slot; 2]> = Vec::new();
        for [first, last] in ranges {
            match merged.last_mut() {
                _ if usize::from(last) >= SLOT_COUNT => return Err(format!("slots go up to {}", SLOT_COUNT - 1)),
                _ if first > last => return Err(format!("the range {first}-{last} ends before it starts")),
                Some([_, end]) if first <= *end => return Err(format!("the ranges overlap at slot {first}")),
                Some([_, end]) if first == *end + 1 => *end = last,
                _ => merged.push([first, last]),
            }
        }
        Ok(Self(merged))
    }
}

impl FromStr for Slots {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some([first.trim().parse().ok()?, last.trim().parse().ok()?])
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        ranges.ok_or("expected slots from 0 to 16383, such as 0-99,200")?.try_into()
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range =
            |[first, last]: &[Slot; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_and_joined() {
        let slots: Slots = "200, 5-9,0-4".parse().unwrap();
        assert_eq!((slots.to_string(), slots.len()), ("0-9,200".into(), 11));
        assert_eq!(Slots::all().filter(|slot| slots.contains(slot)), slots);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in
            [("0-9,9-20", "overlap at slot 9"), ("9-0", "ends before"), ("16384", "up to"), ("", "such as")]
        {
            assert!(text.parse::<Slots>().unwrap_err().contains(cause), "{text}");
        }
    }
}

//! The function libraries, which every primary with slots should have alike.

use std::collections::BTreeMap;

use anyhow::Result;

use super::survey::{Node, Survey, VISITS};
use crate::parallel;
use crate::replies::{Pairs, bytes, items};

pub struct Libraries<'a> {
    owners: Vec<&'a Node>,
    /// By a library's name, the code that each of the owners has.
    copies: BTreeMap<String, Vec<Option<Vec<u8>>>>,
}

/// A library that one primary lacks.
pub struct Gap<'a> {
    pub node: &'a Node,
    pub name: &'a str,
    pub code: &'a [u8],
}

impl<'a> Libraries<'a> {
    /// Asks the primaries that have slots and answer.
    pub fn gather(survey: &'a Survey) -> Result<Self> {
        let owners: Vec<_> = survey.owners().filter(|node| node.is_serving()).collect();
        let lists =
            parallel::map(VISITS, &owners, |node| survey.connect(node)?.call(&["FUNCTION", "LIST", "WITHCODE"]));
        let mut copies = BTreeMap::new();
        for (position, list) in lists.into_iter().enumerate() {
            for library in items(&list?).iter().map(Pairs::of) {
                let copies = copies.entry(library.text("library_name")).or_insert_with(|| vec![None; owners.len()]);
                copies[position] = library.get("library_code").map(|code| bytes(code).to_vec());
            }
        }
        Ok(Self { owners, copies })
    }

    /// The libraries whose code differs between primaries.
    pub fn conflicts(&self) -> impl Iterator<Item = &str> {
        self.copies.iter().filter(|(_, copies)| agreed(copies).is_none()).map(|(name, _)| &**name)
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap<'_>> {
        self.copies.iter().flat_map(|(name, copies)| {
            let lacking = self.owners.iter().zip(copies).filter(|(_, copy)| copy.is_none());
            lacking.filter_map(|(node, _)| Some(Gap { node, name, code: agreed(copies)? }))
        })
    }
}

fn agreed(copies: &[Option<Vec<u8>>]) -> Option<&[u8]> {
    let mut codes = copies.iter().flatten();
    codes.next().filter(|first| codes.all(|code| code == *first)).map(Vec::as_slice)
}

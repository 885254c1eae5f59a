//! The server or cluster that `import` copies.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use slotwise_proto::slot::{database_slot, key_slot};

use crate::remote::{Access, Address, Remote};
use crate::replies::Fields;
use crate::slots::Slots;

pub struct Source {
    access: Access,
    /// Every node of a cluster, by which a shard's new primary can be found.
    nodes: Vec<Address>,
    pub shards: Vec<Shard>,
}

pub struct Shard {
    /// Of the primary, at the start.
    pub address: Address,
    /// `None` for a standalone server.
    pub slots: Option<Slots>,
    pub info: Fields,
    /// Slotwise shards only database 0, and Valkey all.
    has_whole_databases: bool,
}

impl Shard {
    fn new(address: &Address, slots: Option<Slots>, info: Fields) -> Self {
        Self { address: address.clone(), slots, has_whole_databases: info.get("slotwise_version").is_some(), info }
    }

    /// Whether a key is the shard's own. Around a move, its copy and its journal can have others.
    pub fn holds(&self, db: usize, key: &[u8]) -> bool {
        let slot = || if db != 0 && self.has_whole_databases { database_slot(db) } else { key_slot(key) };
        self.slots.as_ref().is_none_or(|slots| slots.contains(slot()))
    }
}

/// A failure that will not pass.
#[derive(Debug)]
pub struct Resharded;

impl fmt::Display for Resharded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the source's slots are being moved, which an import cannot follow")
    }
}

impl std::error::Error for Resharded {}

impl Source {
    pub fn discover(entry: &Address, access: Access) -> Result<Self> {
        let mut remote = access.connect(entry)?;
        let info = remote.fields(&["INFO"])?;
        if info.number("cluster_enabled") == 0 {
            return Ok(Self { access, nodes: Vec::new(), shards: vec![Shard::new(entry, None, info)] });
        }
        let mut members = remote.members()?;
        members.iter_mut().filter(|it| it.is("myself")).for_each(|it| it.address = entry.clone());
        members.sort_by_key(|it| it.slots.first());
        let mut shards = Vec::new();
        for member in members.iter().filter(|it| !it.slots.is_empty()) {
            let info = access.connect(&member.address)?.fields(&["INFO"])?;
            shards.push(Shard::new(&member.address, Some(member.slots.clone()), info));
        }
        ensure!(!shards.is_empty(), "{entry} is in a cluster that has no slots");
        let source = Self { access, nodes: members.into_iter().map(|it| it.address).collect(), shards };
        source.shards.iter().try_for_each(|shard| source.primary(shard).map(drop))?;
        Ok(source)
    }

    /// Connects to whichever node is the shard's primary now. Fails with [`Resharded`] if its slots have changed.
    pub fn primary(&self, shard: &Shard) -> Result<Remote> {
        let Some(slots) = &shard.slots else { return self.access.connect(&shard.address) };
        let ask = |address: &Address| {
            let mut remote = self.access.connect(address)?;
            let primary =
                remote.members()?.into_iter().find(|it| it.slots.first().is_some_and(|it| slots.contains(it)));
            let primary = primary.context(Resharded)?;
            if !primary.is("myself") {
                remote = self.access.connect(&primary.address)?;
            }
            let myself = remote.myself()?;
            ensure!(myself.is("master"), "{} is no longer a primary", remote.address);
            ensure!(myself.slots == *slots && myself.open_slots.is_empty(), Resharded);
            Ok(remote)
        };
        let mut outcome = Err(anyhow!("the source has no nodes"));
        for address in [&shard.address].into_iter().chain(&self.nodes) {
            outcome = ask(address);
            if outcome.as_ref().err().is_none_or(|error: &anyhow::Error| error.is::<Resharded>()) {
                break;
            }
        }
        outcome
    }
}

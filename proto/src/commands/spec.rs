//! One row of the command table.

use super::keys::KeyPositions;
use super::{Categories, Flags, Group, Id, KeyFlags, KeySpec, Positions, syntax};
use crate::resp::Args;

/// Everything that is known about a command or subcommand, apart from how to run it.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub id: Id,
    /// Lower case; `client|list` for a subcommand.
    pub name: &'static str,
    pub arity: Arity,
    pub flags: Flags,
    pub key_specs: &'static [KeySpec],
    pub subcommands: &'static [Spec],
    pub group: Group,
    /// The Redis version that introduced the command.
    pub since: &'static str,
    pub complexity: &'static str,
    pub summary: &'static str,
    /// The arguments after the name, in the notation of [`syntax`].
    pub syntax: &'static str,
    pub tips: &'static [&'static str],
    pub deprecated: Option<Deprecation>,
    pub(super) extra_categories: Categories,
    pub(super) index: usize,
}

/// How many arguments a request has, counting the command's name (and a subcommand's).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Exactly(u8),
    AtLeast(u8),
}

/// Says that Redis recommends another spelling. The command works all the same.
#[derive(Clone, Copy, Debug)]
pub struct Deprecation {
    pub since: &'static str,
    pub instead: &'static str,
}

impl Spec {
    /// Supplies the fields that a row leaves out.
    pub(super) const BLANK: Spec = Spec {
        id: Id::Container,
        name: "",
        arity: Arity::AtLeast(1),
        flags: Flags::empty(),
        key_specs: &[],
        subcommands: &[],
        group: Group::Server,
        since: "",
        complexity: "",
        summary: "",
        syntax: "",
        tips: &[],
        deprecated: None,
        extra_categories: Categories::empty(),
        index: 0,
    };

    /// A dense number below [`COUNT`](super::COUNT), for tables of per-command statistics.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Whether a request may have this many arguments, counting the name.
    #[inline]
    pub fn accepts(&self, argc: usize) -> bool {
        match self.arity {
            Arity::Exactly(count) => argc == usize::from(count),
            Arity::AtLeast(count) => argc >= usize::from(count),
        }
    }

    /// Whether it can add to the journal, which some commands do without being writes.
    #[inline]
    pub fn may_replicate(&self) -> bool {
        use super::{HyperLogLogCommand::PfCount, PubSubCommand::*};
        self.flags.contains(Flags::WRITE)
            || matches!(self.id, Id::PubSub(Publish | SPublish) | Id::HyperLogLog(PfCount))
    }

    /// Finds a subcommand by its own name (`list`, not `client|list`), in any letter case.
    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Spec> {
        self.subcommands.iter().find(|sub| sub.name.as_bytes()[self.name.len() + 1..].eq_ignore_ascii_case(name))
    }

    /// The positions of a request's keys, all within `args`. There are none if a count of keys is malformed.
    #[inline]
    pub fn keys(&self, args: Args<'_>) -> impl Iterator<Item = usize> {
        self.keys_and_flags(args).map(|(position, _)| position)
    }

    /// As [`keys`](Self::keys), and quicker for the many commands that have one key.
    #[inline(always)]
    pub fn for_each_key(&self, args: Args<'_>, mut visit: impl FnMut(usize)) {
        match self.key_specs {
            &[KeySpec { positions: Positions::At(at), .. }] if usize::from(at) < args.len() => visit(at.into()),
            _ => self.keys(args).for_each(visit),
        }
    }

    /// As [`keys`](Self::keys), with the flags of the spec that found each key.
    #[inline]
    pub fn keys_and_flags(&self, args: Args<'_>) -> impl Iterator<Item = (usize, KeyFlags)> {
        KeyPositions::new(self.key_specs, args)
    }

    /// The flags, with those that follow from the rest of the row.
    pub fn listed_flags(&self) -> Flags {
        let movable = self.key_specs.iter().any(|keys| {
            use Positions::{AllButLast, At, Rest, Span};
            !matches!(keys.positions, At(_) | Span { .. } | Rest { .. } | AllButLast { .. })
        });
        if movable { self.flags | Flags::MOVABLE_KEYS } else { self.flags }
    }

    /// The command's ACL categories.
    pub fn categories(&self) -> Categories {
        const IMPLIED: [(Flags, Categories); 5] = [
            (Flags::WRITE, Categories::WRITE),
            (Flags::READ_ONLY, Categories::READ),
            (Flags::ADMIN, Categories::ADMIN.union(Categories::DANGEROUS)),
            (Flags::PUBSUB, Categories::PUBSUB),
            (Flags::BLOCKING, Categories::BLOCKING),
        ];
        let speed = if self.flags.contains(Flags::FAST) { Categories::FAST } else { Categories::SLOW };
        let of_group = if self.id == Id::Container { Categories::empty() } else { self.group.categories() };
        // What a script reads is decided by the commands that it calls.
        let flags = if self.group == Group::Scripting { self.flags - Flags::READ_ONLY } else { self.flags };
        let of_flags = IMPLIED.iter().filter(|(flag, _)| flags.contains(*flag)).map(|(_, implied)| *implied);
        of_flags.chain([speed, of_group, self.extra_categories]).collect()
    }

    /// The command and its arguments as a manual prints them, such as `OBJECT ENCODING key`.
    pub fn usage(&self) -> String {
        let name = self.name.replace('|', " ").to_uppercase();
        syntax::parse(self.syntax).iter().fold(name, |usage, argument| format!("{usage} {argument}"))
    }

    pub const fn is_subcommand(&self) -> bool {
        self.container_name().is_some()
    }

    pub(super) const fn is_subcommand_of(&self, container: &Spec) -> bool {
        matches!(self.container_name(), Some(name) if name.eq_ignore_ascii_case(container.name.as_bytes()))
    }

    const fn container_name(&self) -> Option<&'static [u8]> {
        let mut name = self.name.as_bytes();
        while let [before @ .., last] = name {
            if *last == b'|' {
                return Some(before);
            }
            name = before;
        }
        None
    }
}

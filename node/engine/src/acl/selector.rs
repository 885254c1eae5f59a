//! One set of permissions: which commands may be run, on which keys and channels.

use slotwise_proto::commands::{self, Categories, Flags, Id, KeyFlags, PubSubCommand, Spec};
use slotwise_proto::glob;
use slotwise_proto::resp::Args;

use crate::args::keyword;
use crate::commands::key_uses;

pub const SYNTAX: &str = "Syntax error";
const UNKNOWN_NAME: &str = "Unknown command or category name in ACL";

/// Why a request is refused, in order of how much the reason tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    /// With the position of the key.
    Key(usize),
    Channel(usize),
}

#[derive(Clone, PartialEq, Eq)]
struct KeyPattern {
    pattern: Vec<u8>,
    reads: bool,
    writes: bool,
}

/// A pattern list of `None` allows everything.
#[derive(Clone, PartialEq, Eq)]
pub struct Selector {
    allowed: [bool; commands::COUNT],
    /// Commands that are allowed only with one of these as their first argument.
    first_args: Vec<(usize, Vec<u8>)>,
    /// The command rules as they were given, after `+@all` if this is set and otherwise after `-@all`.
    starts_with_all: bool,
    rules: Vec<Vec<u8>>,
    keys: Option<Vec<KeyPattern>>,
    channels: Option<Vec<Vec<u8>>>,
}

pub fn category(name: &[u8]) -> Option<Categories> {
    Categories::all().iter().find(|category| category.names().any(|known| known.as_bytes().eq_ignore_ascii_case(name)))
}

fn check_pattern(pattern: &[u8]) -> Result<(), &'static str> {
    if has_space(pattern) { Err(SYNTAX) } else { Ok(()) }
}

pub fn has_space(word: &[u8]) -> bool {
    word.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}

impl Selector {
    pub fn new(all_channels: bool) -> Self {
        let (first_args, rules, channels) = (Vec::new(), Vec::new(), (!all_channels).then(Vec::new));
        Self { allowed: [false; _], first_args, starts_with_all: false, rules, keys: Some(Vec::new()), channels }
    }

    pub fn allows_everything(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && self.allowed.iter().all(|&is_allowed| is_allowed)
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match (&*keyword(rule), rule) {
            (b"ALLKEYS" | b"~*", _) => self.keys = None,
            (b"RESETKEYS", _) => self.keys = Some(Vec::new()),
            (b"ALLCHANNELS" | b"&*", _) => self.channels = None,
            (b"RESETCHANNELS", _) => self.channels = Some(Vec::new()),
            (b"ALLCOMMANDS" | b"+@ALL", _) => self.reset_commands(true),
            (b"NOCOMMANDS" | b"-@ALL", _) => self.reset_commands(false),
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', pattern @ ..]) => self.add_channel_pattern(pattern)?,
            (_, [sign @ (b'+' | b'-'), name @ ..]) => {
                self.set_commands(name, *sign == b'+')?;
                // A rule replaces earlier ones for the same name, and for its subcommands.
                let name = name.to_ascii_lowercase();
                self.rules.retain(|old| !matches!(old[1..].strip_prefix(&*name), Some([] | [b'|', ..])));
                self.rules.push(rule.to_ascii_lowercase());
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn reset_commands(&mut self, is_allowed: bool) {
        (self.allowed, self.starts_with_all) = ([is_allowed; _], is_allowed);
        self.first_args.clear();
        self.rules.clear();
    }

    fn set_commands(&mut self, name: &[u8], is_allowed: bool) -> Result<(), &'static str> {
        let specs: Vec<&Spec> = if let Some(name) = name.strip_prefix(b"@") {
            let category = category(name).ok_or(UNKNOWN_NAME)?;
            commands::all_with_subcommands().filter(|spec| spec.categories().contains(category)).collect()
        } else if let Some(spec) = commands::lookup_full_name(name) {
            spec.subcommands.iter().chain([spec]).collect()
        } else {
            let bar = name.iter().rposition(|&byte| byte == b'|').filter(|_| is_allowed).ok_or(UNKNOWN_NAME)?;
            return self
                .allow_first_arg(commands::lookup_full_name(&name[..bar]).ok_or(UNKNOWN_NAME)?, &name[bar + 1..]);
        };
        for spec in specs {
            self.allowed[spec.index()] = is_allowed;
            self.first_args.retain(|(index, _)| *index != spec.index());
        }
        Ok(())
    }

    fn allow_first_arg(&mut self, spec: &Spec, word: &[u8]) -> Result<(), &'static str> {
        match (spec.is_subcommand(), word, spec.subcommands) {
            (true, ..) => return Err("Allowing first-arg of a subcommand is not supported"),
            (_, [], _) => return Err(SYNTAX),
            (_, _, [_, ..]) => return Err(UNKNOWN_NAME),
            _ => check_pattern(word)?,
        }
        self.first_args.push((spec.index(), word.to_vec()));
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        let patterns = self.keys.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. \
             Try 'resetkeys' to start with an empty list of patterns",
        )?;
        let tilde = rule.iter().position(|&byte| byte == b'~').unwrap_or(rule.len());
        let (modes, pattern) =
            (rule.get(1..tilde).unwrap_or(b"RW").to_ascii_uppercase(), rule.get(tilde + 1..).unwrap_or_default());
        if modes.is_empty() || !modes.iter().all(|mode| b"RW".contains(mode)) {
            return Err(SYNTAX);
        }
        check_pattern(pattern)?;
        let (reads, writes) = (modes.contains(&b'R'), modes.contains(&b'W'));
        match patterns.iter_mut().find(|known| known.pattern == pattern) {
            Some(known) => (known.reads, known.writes) = (known.reads || reads, known.writes || writes),
            None => patterns.push(KeyPattern { pattern: pattern.to_vec(), reads, writes }),
        }
        Ok(())
    }

    fn add_channel_pattern(&mut self, pattern: &[u8]) -> Result<(), &'static str> {
        let patterns = self.channels.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any \
             effect. Try 'resetchannels' to start with an empty list of channels",
        )?;
        check_pattern(pattern)?;
        if !patterns.iter().any(|known| known == pattern) {
            patterns.push(pattern.to_vec());
        }
        Ok(())
    }

    pub fn check(&self, spec: &Spec, words: Args<'_>) -> Result<(), Denial> {
        let is_first_arg = |(index, word): &(usize, Vec<u8>)| {
            *index == spec.index() && words.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(word))
        };
        if !self.allowed[spec.index()]
            && !spec.flags.contains(Flags::NO_AUTH)
            && !self.first_args.iter().any(is_first_arg)
        {
            return Err(Denial::Command);
        }
        if let Some((position, _)) =
            key_uses(spec, words).find(|&(position, flags)| !self.allows_key(words.at(position), flags))
        {
            return Err(Denial::Key(position));
        }
        let (mut channels, are_patterns) = match spec.id {
            Id::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish) => (1..2, false),
            Id::PubSub(PubSubCommand::Subscribe | PubSubCommand::SSubscribe) => (1..words.len(), false),
            Id::PubSub(PubSubCommand::PSubscribe) => (1..words.len(), true),
            _ => return Ok(()),
        };
        channels
            .find(|&position| !self.allows_channel(words.at(position), are_patterns))
            .map_or(Ok(()), |at| Err(Denial::Channel(at)))
    }

    fn allows_key(&self, key: &[u8], flags: KeyFlags) -> bool {
        let (reads, writes) = (
            flags.contains(KeyFlags::ACCESS),
            flags.intersects(KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE),
        );
        let allows =
            |known: &KeyPattern| known.reads >= reads && known.writes >= writes && glob::matches(&known.pattern, key);
        flags.contains(KeyFlags::NOT_KEY) || self.keys.as_ref().is_none_or(|patterns| patterns.iter().any(allows))
    }

    pub fn reads_all_keys(&self) -> bool {
        self.keys.as_ref().is_none_or(|patterns| patterns.iter().any(|known| known.reads && known.pattern == b"*"))
    }

    /// A pattern is allowed only if the user has that very pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |known: &Vec<u8>| if is_pattern { known == name } else { glob::matches(known, name) };
        self.channels.as_ref().is_none_or(|patterns| patterns.iter().any(allows))
    }

    /// The rules for commands, keys and channels, as ACL GETUSER gives them.
    pub fn describe_parts(&self) -> [Vec<u8>; 3] {
        let base: &[u8] = if self.starts_with_all { b"+@all" } else { b"-@all" };
        let key_rule = |known: &KeyPattern| {
            let mode: &[u8] = if known.reads == known.writes {
                b"~"
            } else if known.reads {
                b"%R~"
            } else {
                b"%W~"
            };
            [mode, &known.pattern].concat()
        };
        let keys = self.keys.as_ref().map_or(vec![b"~*".to_vec()], |patterns| patterns.iter().map(key_rule).collect());
        let channels = self
            .channels
            .as_ref()
            .map_or(vec![b"&*".to_vec()], |patterns| patterns.iter().map(|it| [b"&", &it[..]].concat()).collect());
        [[base.to_vec()].into_iter().chain(self.rules.iter().cloned()).collect(), keys, channels]
            .map(|rules: Vec<_>| rules.join(&b' '))
    }

    /// Rules that would make this selector again.
    pub fn describe(&self) -> Vec<u8> {
        let [commands, keys, channels] = self.describe_parts();
        let reset = if self.channels.is_some() { b"resetchannels".to_vec() } else { Vec::new() };
        [keys, reset, channels, commands].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b' ')
    }
}

//! COMMAND, which serves the command table to clients.

mod docs;
mod info;

use std::sync::LazyLock;

use slotwise_proto::commands::{self, BitmapCommand, CommandCommand, Flags, Id, KeyFlags, Spec, StringCommand};
use slotwise_proto::glob;
use slotwise_proto::resp::{self, OwnedArgs};

use super::prelude::*;

pub fn handle(command: CommandCommand, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        CommandCommand::Count => {
            static COUNT: LazyLock<usize> = LazyLock::new(|| commands::all().count());
            out.integer(*COUNT);
        }
        CommandCommand::Info => {
            let specs = named_or_all(args);
            out.array(specs.len());
            for spec in specs {
                match spec {
                    Some(spec) => info::write(spec, out),
                    None => out.null(),
                }
            }
        }
        CommandCommand::Docs => docs::write_map(named_or_all(args).into_iter().flatten(), out),
        CommandCommand::List => out.bulks(list(args)?),
        CommandCommand::GetKeys => get_keys(args, out, false)?,
        CommandCommand::GetKeysAndFlags => get_keys(args, out, true)?,
        CommandCommand::Help => super::help::help(args, out)?,
    }
    Ok(())
}

fn named_or_all(args: Args<'_>) -> Vec<Option<&'static Spec>> {
    match args.len() {
        ..=2 => commands::all().map(Some).collect(),
        _ => args.from(2).map(commands::lookup_full_name).collect(),
    }
}

fn list(args: Args<'_>) -> Outcome<Vec<&'static str>> {
    let filter = match args.len() {
        2 => None,
        5 if args.at(2).eq_ignore_ascii_case(b"FILTERBY") => Some(keyword(args.at(3))),
        _ => return Err(CommandError::Syntax),
    };
    let is_listed: fn(&Spec, &[u8]) -> bool = match filter.as_deref() {
        None => |_, _| true,
        Some(b"PATTERN") => |spec, pattern| glob::matches_ignore_case(pattern, spec.name.as_bytes()),
        Some(b"ACLCAT") => {
            |spec, wanted| spec.categories().names().any(|name| wanted.eq_ignore_ascii_case(name.as_bytes()))
        }
        // Every command is built in.
        Some(b"MODULE") => |_, _| false,
        Some(_) => return Err(CommandError::Syntax),
    };
    let operand = args.get(4).unwrap_or_default();
    Ok(commands::all_with_subcommands().filter(|spec| is_listed(spec, operand)).map(|spec| spec.name).collect())
}

fn get_keys(args: Args<'_>, out: &mut Reply, with_flags: bool) -> Outcome {
    let request = OwnedArgs::new(args.from(2));
    let words = request.args();
    let spec = crate::dispatch::find(words).ok_or(CommandError::InvalidCommand)?;
    if spec.key_specs.iter().all(|keys| keys.flags.contains(KeyFlags::NOT_KEY)) {
        return Err(CommandError::CommandHasNoKeys);
    }
    if !spec.accepts(words.len()) {
        return Err(CommandError::InvalidArgumentCount);
    }
    let keys: Vec<_> = key_uses(spec, words).collect();
    if keys.is_empty() && !spec.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(CommandError::InvalidArguments);
    }
    out.array(keys.len());
    for (position, flags) in keys {
        if with_flags {
            out.array(2);
            out.bulk(words.at(position));
            status_set(flags.names(), out);
        } else {
            out.bulk(words.at(position));
        }
    }
    Ok(())
}

/// The positions of a request's keys, and exactly how it uses each.
pub(crate) fn key_uses(spec: &Spec, words: resp::Args<'_>) -> impl Iterator<Item = (usize, KeyFlags)> {
    let exact = flags_by_options(spec, words);
    spec.keys_and_flags(words).map(move |(position, flags)| (position, exact.unwrap_or(flags)))
}

/// How a request uses its key, for the commands whose row says `VARIABLE_FLAGS`.
fn flags_by_options(spec: &Spec, words: resp::Args<'_>) -> Option<KeyFlags> {
    const COMPARISONS: &[&[u8]] = &[b"IFEQ", b"IFNE", b"IFDEQ", b"IFDNE"];
    let has = |start, options: &[&[u8]]| words.from(start).any(|word| options.contains(&&*keyword(word)));
    Some(match spec.id {
        Id::String(StringCommand::Set) if has(3, &[b"GET"]) => KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE,
        Id::String(StringCommand::Set) if has(3, COMPARISONS) => KeyFlags::RW | KeyFlags::UPDATE,
        Id::String(StringCommand::Set) => KeyFlags::OW | KeyFlags::UPDATE,
        Id::String(StringCommand::DelEx) if has(2, COMPARISONS) => KeyFlags::RW | KeyFlags::DELETE,
        Id::String(StringCommand::DelEx) => KeyFlags::RM | KeyFlags::DELETE,
        Id::Bitmap(BitmapCommand::BitField) if !has(2, &[b"SET", b"INCRBY"]) => KeyFlags::RO | KeyFlags::ACCESS,
        Id::Bitmap(BitmapCommand::BitField) => KeyFlags::RW | KeyFlags::ACCESS | KeyFlags::UPDATE,
        _ => return None,
    })
}

fn status_set(names: impl IntoIterator<Item: std::fmt::Display>, out: &mut Reply) {
    out.counted(Reply::set, |out| names.into_iter().map(|name| out.simple(name)).count());
}

/// Writes a map whose entries `entries` adds one by one.
fn write_fields(out: &mut Reply, entries: impl FnOnce(&mut Fields<'_>)) {
    out.counted(Reply::map, |out| {
        let mut fields = Fields { out, count: 0 };
        entries(&mut fields);
        fields.count
    });
}

struct Fields<'a> {
    out: &'a mut Reply,
    count: usize,
}

impl Fields<'_> {
    /// Starts an entry; the caller writes its value.
    fn add(&mut self, name: &str) -> &mut Reply {
        self.count += 1;
        self.out.bulk(name);
        self.out
    }
}

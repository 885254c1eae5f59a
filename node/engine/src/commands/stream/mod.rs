//! Commands on streams. What depends on the clock, or on where blocks end, is journalled as its result.

mod add;
mod claim;
mod delete;
mod edit;
mod error;
mod group;
mod id;
mod info;
mod producers;
mod read;

pub use error::StreamError;
use slotwise_proto::commands::StreamCommand;
use slotwise_store::Key;
use slotwise_store::stream::{Stream, StreamEntry};

use super::prelude::*;

pub fn handle(command: StreamCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use StreamCommand::*;
    match command {
        XAdd => add::add(cx, args, out),
        XTrim => add::trim(cx, args, out),
        XSetId => add::set_id(cx, args, out),
        XLen => open(cx, args.key(1)).map(|stream| out.integer(stream.map_or(0, |stream| stream.log.len()))),
        XRange | XRevRange => range(cx, args, out, command == XRevRange),
        XRead | XReadGroup => read::read(cx, args, out, command == XReadGroup),
        XDel => delete::delete(cx, args, out),
        XDelEx | XAckDel => delete::delete_with_policy(cx, args, out, command == XAckDel),
        XAck => delete::acknowledge(cx, args, out),
        XClaim => claim::claim(cx, args, out),
        XAutoClaim => claim::claim_next(cx, args, out),
        XNack => claim::release(cx, args, out),
        XPending => info::pending(cx, args, out),
        XCfgSet => producers::configure(cx, args, out),
        XIdmpRecord => producers::record(cx, args, out),
        GroupCreate | GroupSetId => group::position(cx, args, out, command == GroupCreate),
        GroupDestroy => group::destroy(cx, args, out),
        GroupCreateConsumer => group::create_consumer(cx, args, out),
        GroupDelConsumer => group::delete_consumer(cx, args, out),
        InfoStream => info::stream(cx, args, out),
        InfoGroups => info::groups(cx, args, out),
        InfoConsumers => info::consumers(cx, args, out),
        GroupHelp | InfoHelp => super::help::help(args, out),
    }
}

#[inline]
fn open<'c>(cx: &'c mut Context<'_>, key: Key<'_>) -> Outcome<Option<&'c Stream>> {
    Ok(Stream::open(cx.read(key))?)
}

fn range(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, is_reversed: bool) -> Outcome {
    let ids = id::interval(args.at(2 + usize::from(is_reversed)), args.at(3 - usize::from(is_reversed)))?;
    let (mut most, mut options) = (usize::MAX, args.options(4));
    while let Some(option) = options.next_keyword() {
        if &*option != b"COUNT" {
            return Err(CommandError::Syntax);
        }
        most = options.integer()?.max(0) as usize;
    }
    match open(cx, args.key(1))? {
        None => out.array(0),
        Some(_) if most == 0 => out.null_array(),
        Some(stream) if is_reversed => write_entries(stream.log.range_back(ids).take(most), out),
        Some(stream) => write_entries(stream.log.range(ids).take(most), out),
    }
    Ok(())
}

fn write_entries<'a>(entries: impl Iterator<Item = StreamEntry<'a>>, out: &mut Reply) {
    out.counted(Reply::array, |out| entries.map(|entry| write_entry(entry, 0, out)).count());
}

/// The caller writes `extra` more items of the entry's array.
#[inline]
fn write_entry(entry: StreamEntry<'_>, extra: usize, out: &mut Reply) {
    let fields = entry.fields();
    out.array(2 + extra);
    out.bulk(&*entry.id.text());
    out.array(2 * fields.len());
    for (name, value) in fields {
        out.bulk(name);
        out.bulk(value);
    }
}

/// A count of which zero or less stands for no limit.
fn unless_zero(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

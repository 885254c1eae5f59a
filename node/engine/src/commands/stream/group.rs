//! XGROUP.

use slotwise_store::stream::{Group, Stream};

use super::edit::{Effects, edit};
use super::error::no_group;
use super::{StreamError, id};
use crate::commands::prelude::*;

fn find<'s>(stream: Option<&'s mut Stream>, args: Args<'_>) -> Outcome<&'s mut Group> {
    stream.ok_or(StreamError::NoStream)?.groups.get_mut(args.at(3)).ok_or_else(|| no_group(args.at(2), args.at(3)))
}

/// CREATE, or SETID.
pub fn position(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, creates: bool) -> Outcome {
    let (mut makes_stream, mut entries_read, mut options) = (false, None, args.options(5));
    while let Some(option) = options.next_keyword() {
        match (&*option, options.remaining()) {
            (b"MKSTREAM", _) if creates => makes_stream = true,
            (b"ENTRIESREAD", 1..) => match options.integer()? {
                ..-1 => return Err(StreamError::NegativeEntriesRead.into()),
                count => entries_read = u64::try_from(count).ok(),
            },
            _ => return Err(args.wrong_subcommand_arity()),
        }
    }
    let place = |stream: &mut Stream, effects: &mut Effects<'_>| {
        let (name, exists) = (args.at(3), stream.groups.contains_key(args.at(3)));
        if !creates && !exists {
            return Err(no_group(args.at(2), name));
        }
        if args.len() > 8 {
            return Err(args.wrong_subcommand_arity());
        }
        let last_delivered = match args.at(4) {
            b"$" => stream.log.last_id,
            word if creates => id::exact(word)?,
            word => id::bound(word, 0)?,
        };
        if creates && exists {
            return Err(StreamError::GroupExists.into());
        }
        let group = stream.groups.entry(name.into()).or_default();
        (group.last_delivered, group.entries_read) = (last_delivered, entries_read.map(|it| it.min(stream.log.added)));
        effects.announce(if creates { Event::GroupCreate } else { Event::GroupSetId });
        Ok(())
    };
    edit(cx, args.key(2), |stream, effects| match stream {
        Some(stream) => place(stream, effects),
        None if makes_stream => effects.create(place),
        None => Err(StreamError::NoStream.into()),
    })?;
    out.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let group = edit(cx, args.key(2), |stream, effects| {
        let group = stream.ok_or(StreamError::NoStream)?.groups.remove(args.at(3));
        Ok(group.inspect(|_| effects.announce(Event::GroupDestroy)))
    })?;
    out.integer(group.is_some());
    if let Some((bytes, group)) = group.map(|group| (group.footprint(), group)) {
        cx.engine.keyspace.free(group, bytes);
    }
    Ok(())
}

pub fn create_consumer(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    edit(cx, args.key(2), |stream, effects| {
        let group = find(stream, args)?;
        let is_new = group.find_consumer(args.at(4)).is_none();
        if is_new {
            effects.meet(group, [args.at(3), args.at(4)]);
        }
        out.integer(is_new);
        Ok(())
    })
}

pub fn delete_consumer(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    edit(cx, args.key(2), |stream, effects| {
        let pending = find(stream, args)?.remove_consumer(args.at(4));
        out.integer(pending.inspect(|_| effects.announce(Event::ConsumerDelete)).unwrap_or(0));
        Ok(())
    })
}

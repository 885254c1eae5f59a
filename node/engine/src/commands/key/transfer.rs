//! RENAME, MOVE and COPY: a value and its deadline go to another key.

use slotwise_store::Key;

use crate::commands::connection::database_number;
use crate::commands::prelude::*;

/// A key in a database.
type Place<'a> = (usize, Key<'a>);

pub fn rename(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, only_if_absent: bool) -> Outcome {
    let (db, from, to) = (cx.session.db, args.key(1), args.key(2));
    cx.engine.keyspace.find(db, from).ok_or(CommandError::NoSuchKey)?;
    let is_blocked = from.bytes == to.bytes || (only_if_absent && cx.engine.keyspace.find(db, to).is_some());
    if !is_blocked {
        relocate(cx, (db, from), (db, to), [Event::RenameFrom, Event::RenameTo]);
    }
    if only_if_absent {
        out.integer(!is_blocked)
    } else {
        out.ok()
    }
    Ok(())
}

pub fn move_key(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if cx.engine.settings.cluster_enabled {
        return Err(CommandError::NotInCluster("MOVE"));
    }
    let (key, from, to) = (args.key(1), cx.session.db, database_number(cx, args.at(2))?);
    if from == to {
        return Err(CommandError::SameObject);
    }
    let can_move = cx.engine.keyspace.find(from, key).is_some() && cx.engine.keyspace.find(to, key).is_none();
    if can_move {
        relocate(cx, (from, key), (to, key), [Event::MoveFrom, Event::MoveTo]);
    }
    out.integer(can_move);
    Ok(())
}

fn relocate(cx: &mut Context<'_>, from: Place<'_>, to: Place<'_>, [left, arrived]: [Event; 2]) {
    let mut source = cx.engine.keyspace.write(from.0, from.1, left);
    let (deadline, value) = (source.deadline(), source.take());
    drop(source);
    if let Some(value) = value {
        cx.engine.keyspace.write(to.0, to.1, arrived).put(value, deadline);
    }
}

pub fn copy(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (db, from, to) = (cx.session.db, args.key(1), args.key(2));
    let (mut target_db, mut replace, mut options) = (db, false, args.options(3));
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"REPLACE" => replace = true,
            b"DB" => target_db = database_number(cx, options.value()?)?,
            _ => return Err(CommandError::Syntax),
        }
    }
    if target_db != db && cx.engine.settings.cluster_enabled {
        return Err(CommandError::CopyAcrossDatabases);
    }
    if target_db == db && from.bytes == to.bytes {
        return Err(CommandError::SameObject);
    }
    let keyspace = &mut cx.engine.keyspace;
    let mut is_copied = false;
    if let Some(found) = keyspace.find(db, from) {
        let (value, deadline) = (keyspace.db(db).share(found), keyspace.db(db).deadline(found));
        let mut target = keyspace.write(target_db, to, Event::CopyTo);
        is_copied = replace || !target.exists();
        if is_copied {
            target.put(value, deadline);
        }
    }
    out.integer(is_copied);
    Ok(())
}

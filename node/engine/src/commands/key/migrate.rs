//! MIGRATE. The server sends the keys, while other clients are served.

use std::time::Duration;

use crate::commands::prelude::*;
use crate::moves::{Cargo, Destination};
use crate::request::Request;

pub fn migrate(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (mut copies, mut replaces, mut login, mut options) = (false, false, Vec::new(), args.options(6));
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"COPY" => copies = true,
            b"REPLACE" => replaces = true,
            b"AUTH" => login = vec![options.value()?.into()],
            b"AUTH2" => login = vec![options.value()?.into(), options.value()?.into()],
            b"KEYS" if args.at(3).is_empty() => break,
            b"KEYS" => return Err(CommandError::MigrateKeyNotEmpty),
            _ => return Err(CommandError::Syntax),
        }
    }
    let (timeout, target_db) = (args.integer(5)?, args.integer(4)?);
    if cx.is_nested || cx.session.origin.is_journal() {
        return Err(CommandError::NestedMigrate);
    }

    let (now, db, keyspace) = (cx.now(), cx.session.db, &mut cx.engine.keyspace);
    let (mut present, mut keys, mut seen) = (Vec::new(), Vec::new(), foldhash::HashSet::default());
    for key in args.keys().filter(|key| seen.insert(key.bytes)) {
        let Some(found) = keyspace.find(db, key) else { continue };
        let time_left = keyspace.db(db).deadline(found).map_or(0, |deadline| (deadline - now).max(1));
        keys.push((key.bytes.into(), keyspace.db(db).share(found), time_left));
        present.push(key);
    }
    if keys.is_empty() {
        out.simple("NOKEY");
        return Ok(());
    }
    let port = args.integer(2).ok().and_then(|port| port.try_into().ok()).ok_or(CommandError::MigrateCannotConnect)?;
    if !copies {
        cx.engine.lock_for_migrate(cx.session.id, db, &present);
    }
    let to = Destination { host: String::from_utf8_lossy(args.at(1)).into(), port, db: target_db, login };
    let timeout = Duration::from_millis(timeout.try_into().ok().filter(|&millis| millis > 0).unwrap_or(1000));
    cx.defer(out, Request::Migrate(Box::new(Cargo { to, timeout, replaces, keys })));
    Ok(())
}

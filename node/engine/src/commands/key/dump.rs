//! DUMP and RESTORE.

use slotwise_formats::dump;

use crate::commands::prelude::*;

pub fn dump(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    out.bulk_or_null(cx.read(args.key(1)).map(dump::encode));
}

#[derive(Default)]
struct RestoreOptions {
    replaces: bool,
    is_absolute: bool,
    idle_seconds: Option<i64>,
    /// As in Redis, it has an effect only under an LFU policy.
    frequency: Option<u8>,
}

impl RestoreOptions {
    fn parse(args: Args<'_>) -> Outcome<Self> {
        let (mut parsed, mut options) = (Self::default(), args.options(4));
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"REPLACE" => parsed.replaces = true,
                b"ABSTTL" => parsed.is_absolute = true,
                b"IDLETIME" if parsed.frequency.is_none() => match options.integer()? {
                    ..0 => return Err(CommandError::NegativeRestoreTime("IDLETIME")),
                    seconds => parsed.idle_seconds = Some(seconds),
                },
                b"FREQ" if parsed.idle_seconds.is_none() => {
                    parsed.frequency = Some(options.integer()?.try_into().map_err(|_| CommandError::InvalidFrequency)?);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(parsed)
    }
}

pub fn restore(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (key, payload, options) = (args.key(1), args.at(3), RestoreOptions::parse(args)?);
    if !options.replaces && cx.write(key, Event::Restore).exists() {
        return Err(CommandError::BusyKey);
    }
    let deadline = match args.integer(2)? {
        ..0 => return Err(CommandError::NegativeRestoreTime("TTL")),
        0 => None,
        time => Some(if options.is_absolute { time } else { time.saturating_add(cx.now()) }),
    };
    let value = dump::decode(payload, &cx.limits()).map_err(|error| match error {
        dump::Error::Footer => CommandError::PayloadFooter,
        dump::Error::Value(error) => {
            tracing::debug!("RESTORE refused a payload: {error}");
            CommandError::PayloadFormat
        }
    })?;
    out.ok();

    if deadline.is_some_and(|deadline| cx.engine.keyspace.is_already_due(deadline)) {
        if cx.write(key, Event::Del).remove() {
            cx.journal(&[b"DEL", key.bytes]);
        }
        return Ok(());
    }
    let last_use = cx.engine.keyspace.usage.restored(options.idle_seconds, options.frequency);
    // A Redis replica refuses Valkey's payloads, and a Valkey replica refuses newer Redis ones.
    let portable =
        (cx.engine.keyspace.journal.is_recording() && !dump::is_portable(payload)).then(|| dump::encode(value.value()));
    let payload = portable.as_deref().unwrap_or(payload);
    let mut entry = cx.write(key, Event::Restore);
    entry.put(value, deadline);
    if let Some(last_use) = last_use {
        entry.set_access(last_use);
    }
    drop(entry);
    let mut digits = itoa::Buffer::new();
    cx.journal(&[
        b"RESTORE",
        key.bytes,
        digits.format(deadline.unwrap_or(0)).as_bytes(),
        payload,
        b"REPLACE",
        b"ABSTTL",
    ]);
    Ok(())
}

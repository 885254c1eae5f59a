//! XCFGSET and XIDMPRECORD: what a stream remembers of idempotent producers.

use slotwise_store::stream::{Idempotence, Retention};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::edit::edit;
use super::{StreamError, id};
use crate::commands::prelude::*;

#[inline]
pub fn default_retention(cx: &Context<'_>) -> Retention {
    let settings = &cx.engine.settings;
    Retention { seconds: settings.stream_idmp_duration as u64, messages: settings.stream_idmp_maxsize }
}

/// IDMPAUTO's name for a message. The order of the fields makes no difference.
pub fn content_digest<'f>(fields: impl Iterator<Item = (&'f [u8], &'f [u8])>) -> [u8; 16] {
    fields.map(|(name, value)| xxh3_128_with_seed(value, xxh3_64(name))).fold(0, u128::wrapping_add).to_le_bytes()
}

pub fn configure(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let default = default_retention(cx);
    edit(cx, args.key(1), |stream, effects| {
        let stream = stream.ok_or(CommandError::NoSuchKey)?;
        let (mut seconds, mut messages, mut options) = (None, None, args.options(2));
        while let Some(option) = options.next_keyword() {
            let (setting, name, most, unit) = match (&*option, options.remaining()) {
                (b"IDMP-DURATION", 1..) => (&mut seconds, "IDMP-DURATION", Retention::MAX.seconds, "seconds"),
                (b"IDMP-MAXSIZE", 1..) => (&mut messages, "IDMP-MAXSIZE", Retention::MAX.messages as u64, "entries"),
                _ => return Err(CommandError::Syntax),
            };
            if setting.is_some() {
                return Err(StreamError::SettingTwice(name).into());
            }
            let number = u64::try_from(options.integer()?).ok().filter(|number| (1..=most).contains(number));
            *setting = Some(number.ok_or(StreamError::SettingOutOfRange(name, most, unit))?);
        }
        seconds.or(messages).ok_or(StreamError::NoSetting)?;
        let known = stream.idempotence.as_ref().map(|known| known.retention());
        let old = known.unwrap_or(default);
        let new = Retention {
            seconds: seconds.unwrap_or(old.seconds),
            messages: messages.map_or(old.messages, |it| it as usize),
        };
        if known != Some(new) {
            stream.idempotence.get_or_insert_with(|| Box::new(Idempotence::new(new))).set_retention(new);
            effects.may_be_extended = true;
            effects.touch();
        }
        out.ok();
        Ok(())
    })
}

pub fn record(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (retention, is_replayed) = (default_retention(cx), cx.session.relays_a_journal());
    let (producer, message, id) = (args.at(2), args.at(3), id::exact(args.at(4))?);
    if let Some((_, role)) = [(producer, "producer"), (message, "idempotent")].iter().find(|(name, _)| name.is_empty())
    {
        return Err(StreamError::EmptyName(role).into());
    }
    edit(cx, args.key(1), |stream, effects| {
        let stream = stream.ok_or(CommandError::NoSuchKey)?;
        let earlier = stream.idempotence.as_ref().and_then(|known| known.find(producer, message, effects.now));
        // A journal's writer knew best: it may have forgotten the message earlier, or deleted the entry since.
        if !is_replayed {
            stream.log.get(id).ok_or(StreamError::NoSuchEntry)?;
            if earlier.is_some_and(|earlier| earlier != id) {
                return Err(StreamError::MessageTaken.into());
            }
        }
        if earlier != Some(id) {
            let known = stream.idempotence.get_or_insert_with(|| Box::new(Idempotence::new(retention)));
            known.record(producer, message, id, effects.now);
            effects.may_be_extended = true;
            effects.touch();
        }
        out.ok();
        Ok(())
    })
}

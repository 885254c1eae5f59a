//! Commands on strings.

mod condition;
mod counter;
mod lcs;
mod set;

use slotwise_proto::commands::StringCommand;
use slotwise_store::{EntryMut, Key, Kind, Value};

use super::key::expire::TimeForm;
use super::prelude::*;

#[inline]
pub fn handle(command: StringCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use StringCommand::*;
    match command {
        Get => get(cx, args.key(1), out)?,
        Set => set::set(cx, args, out)?,
        SetNx => set::set_nx(cx, args, out),
        SetEx => set::set_ex(cx, args, out, TimeForm::SECONDS)?,
        PSetEx => set::set_ex(cx, args, out, TimeForm::MILLIS)?,
        GetSet => set::get_set(cx, args, out)?,
        GetEx => set::get_ex(cx, args, out)?,
        GetDel => get_del(cx, args, out)?,
        MGet => mget(cx, args, out),
        MSet => set::mset(cx, args, out, false)?,
        MSetNx => set::mset(cx, args, out, true)?,
        MSetEx => set::mset_ex(cx, args, out)?,
        Incr => counter::incr_by(cx, args, out, 1)?,
        Decr => counter::incr_by(cx, args, out, -1)?,
        IncrBy => counter::incr_by(cx, args, out, args.integer(2)?)?,
        DecrBy => {
            let step = args.integer(2)?.checked_neg().ok_or(CommandError::WouldOverflow("decrement"))?;
            counter::incr_by(cx, args, out, step)?;
        }
        IncrByFloat => counter::incr_by_float(cx, args, out)?,
        IncrEx => counter::incr_ex(cx, args, out)?,
        StrLen => out.integer(read(cx, args.key(1))?.map_or(0, <[u8]>::len)),
        GetRange | SubStr => get_range(cx, args, out)?,
        SetRange => set_range(cx, args, out)?,
        Append => append(cx, args, out)?,
        Digest => out.bulk_or_null(read(cx, args.key(1))?.map(condition::digest)),
        DelEx => condition::del_ex(cx, args, out)?,
        DelIfEq => condition::del_if_eq(cx, args, out)?,
        Lcs => lcs::lcs(cx, args, out)?,
    }
    Ok(())
}

#[inline(always)]
pub(super) fn read<'a>(cx: &'a mut Context<'_>, key: Key<'_>) -> Outcome<Option<&'a [u8]>> {
    Ok(cx.read(key).map(Value::string).transpose()?)
}

/// The string at a key that is open for writing.
#[inline(always)]
pub(super) fn current<'a>(entry: &'a EntryMut<'_>) -> Outcome<Option<&'a [u8]>> {
    Ok(entry.value().map(Value::string).transpose()?)
}

#[inline(always)]
fn get(cx: &mut Context<'_>, key: Key<'_>, out: &mut Reply) -> Outcome {
    const WORTH_LENDING: usize = 8192;
    match read(cx, key)? {
        Some(bytes) if bytes.len() >= WORTH_LENDING => cx.lend(key, out),
        bytes => out.bulk_or_null(bytes),
    }
    Ok(())
}

fn mget(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) {
    out.array(args.keys().len());
    args.keys().for_each(|key| get(cx, key, out).unwrap_or_else(|_| out.null()));
}

fn get_del(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::Del);
    out.bulk_or_null(current(&entry)?);
    entry.remove();
    Ok(())
}

fn get_range(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (first, last) = (args.integer(2)?, args.integer(3)?);
    let bytes = read(cx, args.key(1))?.unwrap_or_default();
    let resolve = |index: i64| if index < 0 { (bytes.len() as i64 + index).max(0) } else { index } as usize;
    let range = resolve(first)..(resolve(last) + 1).min(bytes.len());
    out.bulk(bytes.get(range).filter(|_| !(last < 0 && first < 0 && first > last)).unwrap_or_default());
    Ok(())
}

fn set_range(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let offset = usize::try_from(args.integer(2)?).map_err(|_| CommandError::OffsetOutOfRange)?;
    let (patch, limit) = (args.at(3), cx.session.max_string_len(&cx.engine.settings));
    cx.afford_string(args.key(1), if patch.is_empty() { 0 } else { offset + patch.len() })?;
    let mut entry = cx.write(args.key(1), Event::SetRange);
    let len = current(&entry)?.map_or(0, <[u8]>::len);
    if patch.is_empty() {
        out.integer(len);
        return Ok(());
    }
    let bytes = extend(&mut entry, offset + patch.len(), limit)?;
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    out.integer(bytes.len());
    Ok(())
}

fn append(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (tail, limit) = (args.at(2), cx.session.max_string_len(&cx.engine.settings));
    let mut entry = cx.write(args.key(1), Event::Append);
    let len = current(&entry)?.map(<[u8]>::len);
    match len {
        Some(len) => extend(&mut entry, len + tail.len(), limit)?[len..].copy_from_slice(tail),
        None => entry.set_bytes(Kind::String, tail),
    }
    out.integer(len.unwrap_or(0) + tail.len());
    Ok(())
}

/// Opens a string or a missing key for editing in place, padded with zeros to at least `len` bytes.
pub(super) fn extend<'a>(entry: &'a mut EntryMut<'_>, len: usize, limit: u64) -> Outcome<&'a mut [u8]> {
    if len as u64 > limit {
        return Err(CommandError::StringTooLong);
    }
    match entry.kind() {
        Some(Kind::RawString) => {}
        Some(_) => entry.set_kind(Kind::RawString),
        None => entry.set_bytes(Kind::RawString, &[]),
    }
    let old_len = entry.bytes().len();
    if len <= old_len {
        return Ok(entry.bytes_mut());
    }
    let bytes = entry.splice(old_len..old_len, len - old_len);
    bytes[old_len..].fill(0);
    Ok(bytes)
}

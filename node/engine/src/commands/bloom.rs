//! Commands on Bloom filters. Each is journalled as it was sent, so the defaults here are part of the log's format.

use slotwise_proto::commands::BloomCommand;
use slotwise_proto::number::{parse_f64, parse_i64};
use slotwise_store::bloom::{Bloom, Refusal};
use slotwise_store::{EntryMut, Kind, Object};

use super::prelude::*;

const CHUNK_BYTES: usize = 1 << 20;
const MAX_EXPANSION: u64 = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BloomError {
    #[error("ERR item exists")]
    Exists,
    #[error("ERR not found")]
    NotFound,
    #[error("ERR non scaling filter is full")]
    Full,
    #[error("ERR the filter would be too large")]
    TooLarge,
    #[error("ERR bad error rate")]
    BadErrorRate,
    #[error("ERR (0 < error rate range < 1)")]
    ErrorRateOutOfRange,
    #[error("ERR bad capacity")]
    BadCapacity,
    #[error("ERR (capacity should be larger than 0)")]
    CapacityOutOfRange,
    #[error("ERR bad expansion")]
    BadExpansion,
    #[error("ERR Nonscaling filters cannot expand")]
    CannotExpand,
    #[error("ERR NOCREATE cannot be used with CAPACITY or ERROR")]
    CannotCreate,
    #[error("ERR Invalid information value")]
    UnknownProperty,
    #[error("ERR received bad data")]
    BadChunk,
}

impl From<Refusal> for CommandError {
    fn from(refusal: Refusal) -> Self {
        Self::Bloom(if refusal == Refusal::Full { BloomError::Full } else { BloomError::TooLarge })
    }
}

pub fn handle(command: BloomCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use BloomCommand::*;
    match command {
        Add => add(cx, args, &Shape::default(), 2, out)?,
        MAdd => {
            out.array(args.len() - 2);
            add(cx, args, &Shape::default(), 2, out)?;
        }
        Insert => {
            let (shape, first_item) = Shape::parse(args, Shape::default(), 2)?;
            out.array(args.len() - first_item);
            add(cx, args, &shape, first_item, out)?;
        }
        Exists | MExists => {
            let filter = Bloom::open(cx.read(args.key(1)))?;
            if command == MExists {
                out.array(args.len() - 2);
            }
            args.from(2).for_each(|item| out.boolean(filter.is_some_and(|filter| filter.contains(item))));
        }
        Card => out.integer(Bloom::open(cx.read(args.key(1)))?.map_or(0, Bloom::item_count)),
        Reserve => reserve(cx, args).map(|()| out.ok())?,
        Info => info(cx, args, out)?,
        ScanDump => scan_dump(cx, args, out)?,
        LoadChunk => load_chunk(cx, args).map(|()| out.ok())?,
    }
    Ok(())
}

/// What filter to make if the key is missing.
#[derive(Default)]
struct Shape {
    error_rate: Option<f64>,
    capacity: Option<u64>,
    expansion: Option<u64>,
    is_fixed: bool,
    must_exist: bool,
}

impl Shape {
    /// Reads the options from `start` on, and returns where the items start. Only BF.INSERT has items.
    fn parse(args: Args<'_>, mut shape: Self, start: usize) -> Outcome<(Self, usize)> {
        let (inserts, mut options) = (shape.capacity.is_none(), args.options(start));
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"EXPANSION" => {
                    let expansion = parse_i64(options.value()?).and_then(|number| u64::try_from(number).ok());
                    shape.expansion =
                        Some(expansion.filter(|&it| it <= MAX_EXPANSION).ok_or(BloomError::BadExpansion)?);
                }
                b"NONSCALING" => shape.is_fixed = true,
                b"ERROR" if inserts => shape.error_rate = Some(error_rate(options.value()?)?),
                b"CAPACITY" if inserts => shape.capacity = Some(capacity(options.value()?)?),
                b"NOCREATE" if inserts => shape.must_exist = true,
                b"ITEMS" if inserts => break,
                _ => return Err(CommandError::Syntax),
            }
        }
        if inserts && options.remaining() == 0 {
            return Err(args.wrong_arity());
        }
        if shape.is_fixed && shape.expansion.is_some_and(|expansion| expansion > 0) {
            return Err(BloomError::CannotExpand.into());
        }
        if shape.must_exist && (shape.capacity.is_some() || shape.error_rate.is_some()) {
            return Err(BloomError::CannotCreate.into());
        }
        Ok((shape, args.len() - options.remaining()))
    }

    fn create(&self, entry: &mut EntryMut<'_>) -> Outcome {
        if self.must_exist {
            return Err(BloomError::NotFound.into());
        }
        let expansion = if self.is_fixed { 0 } else { self.expansion.unwrap_or(2) };
        let filter = Bloom::new(self.error_rate.unwrap_or(0.01), self.capacity.unwrap_or(100), expansion)?;
        entry.set_object(Kind::Bloom, Object::Bloom(filter));
        Ok(())
    }
}

fn error_rate(word: &[u8]) -> Outcome<f64> {
    let rate = parse_f64(word).ok_or(BloomError::BadErrorRate)?;
    if rate > 0.0 && rate < 1.0 { Ok(rate) } else { Err(BloomError::ErrorRateOutOfRange.into()) }
}

fn capacity(word: &[u8]) -> Outcome<u64> {
    let count = parse_i64(word).ok_or(BloomError::BadCapacity)?;
    if count > 0 { Ok(count as u64) } else { Err(BloomError::CapacityOutOfRange.into()) }
}

#[inline]
fn filter_mut<'e>(entry: &'e mut EntryMut<'_>) -> Outcome<&'e mut Bloom> {
    Bloom::open(entry.value())?;
    if let Some(Object::Bloom(filter)) = entry.object_mut() { Ok(filter) } else { Err(BloomError::NotFound.into()) }
}

fn reserve(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let given =
        Shape { error_rate: Some(error_rate(args.at(2))?), capacity: Some(capacity(args.at(3))?), ..Shape::default() };
    let (shape, _) = Shape::parse(args, given, 4)?;
    let mut entry = cx.write(args.key(1), Event::BloomReserve);
    if Bloom::open(entry.value())?.is_some() { Err(BloomError::Exists.into()) } else { shape.create(&mut entry) }
}

/// Answers for each item. One that finds no room gets an error in its place.
#[inline]
fn add(cx: &mut Context<'_>, args: Args<'_>, shape: &Shape, first_item: usize, out: &mut Reply) -> Outcome {
    let mut entry = cx.write(args.key(1), Event::BloomAdd);
    if !entry.exists() {
        shape.create(&mut entry)?;
    }
    let (filter, mut has_added) = (filter_mut(&mut entry)?, false);
    for item in args.from(first_item) {
        match filter.add(item) {
            Ok(is_new) => {
                has_added |= is_new;
                out.boolean(is_new);
            }
            Err(refusal) => CommandError::from(refusal).write_to(out),
        }
    }
    if has_added {
        entry.mark_changed();
    }
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(args.wrong_arity());
    }
    let filter = Bloom::open(cx.read(args.key(1)))?.ok_or(BloomError::NotFound)?;
    let mut properties = vec![
        ("CAPACITY", "Capacity", Some(filter.capacity())),
        ("SIZE", "Size", Some(filter.footprint() as u64)),
        ("FILTERS", "Number of filters", Some(filter.layer_count() as u64)),
        ("ITEMS", "Number of items inserted", Some(filter.item_count())),
        ("EXPANSION", "Expansion rate", filter.expansion()),
    ];
    properties.retain(|(word, ..)| args.get(2).is_none_or(|wanted| wanted.eq_ignore_ascii_case(word.as_bytes())));
    let has_labels = args.len() == 2 || out.is_resp3();
    match properties.len() {
        0 => return Err(BloomError::UnknownProperty.into()),
        count if has_labels => out.map(count),
        count => out.array(count),
    }
    for (_, label, value) in properties {
        if has_labels {
            out.simple(label);
        }
        match value {
            Some(value) => out.integer(value),
            None => out.null(),
        }
    }
    Ok(())
}

/// The header comes with the iterator 1. Each piece of the bits comes with one more than the offset at which it ends.
fn scan_dump(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let filter = Bloom::open(cx.read(args.key(1)))?.ok_or(BloomError::NotFound)?;
    let iterator = usize::try_from(args.integer(2)?).or(Err(CommandError::InvalidCursor))?;
    let header = filter.header();
    let (next, chunk) = match iterator.checked_sub(1).map(|offset| filter.bits_from(offset)) {
        None => (1, &header[..]),
        Some(Some(bits)) => (iterator + bits.len().min(CHUNK_BYTES), &bits[..bits.len().min(CHUNK_BYTES)]),
        Some(None) => (0, &[][..]),
    };
    out.array(2);
    out.integer(next);
    out.bulk(chunk);
    Ok(())
}

fn load_chunk(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (iterator, chunk) = (args.integer(2)?, args.at(3));
    let mut entry = cx.write(args.key(1), Event::BloomLoadChunk);
    if iterator == 1 {
        Bloom::open(entry.value())?;
        entry.set_object(Kind::Bloom, Object::Bloom(Bloom::from_header(chunk).ok_or(BloomError::BadChunk)?));
        return Ok(());
    }
    let (filter, offset) = (filter_mut(&mut entry)?, usize::try_from(iterator).ok());
    let bits = offset.and_then(|end| filter.bits_from_mut(end.checked_sub(chunk.len() + 1)?)?.get_mut(..chunk.len()));
    bits.ok_or(BloomError::BadChunk)?.copy_from_slice(chunk);
    entry.mark_changed();
    Ok(())
}

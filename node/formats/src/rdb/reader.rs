//! Reads an RDB record by record, and not one byte past its end.

use std::io::BufRead;

use slotwise_store::{Kind, Limits, Object, OwnedValue, Payload, UnixMillis, Value};

use super::{Cause, Decoder, Error, NEWEST_VERSION, NO_CHECKSUM, Source, VALKEY_VERSION, code};

const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;
/// A longer string is handed over in its own allocation, not lent.
const MAX_LENT_BYTES: usize = 4096;
const MAX_QUOTED_KEY: usize = 100;

#[derive(Debug)]
pub enum Item<'a> {
    Aux {
        name: &'a [u8],
        value: &'a [u8],
    },
    /// The keys that follow belong to this database. Until the first of these, that is database 0.
    SelectDb(usize),
    /// How many keys the database is said to have. Nothing has checked the number.
    ResizeHint {
        keys: usize,
        deadlines: usize,
    },
    /// The same for one hash slot.
    SlotHint {
        slot: usize,
        keys: usize,
    },
    /// The source of a function library.
    Library(&'a [u8]),
    Key(Record<'a>),
    /// A collection with no elements, which old servers could leave behind and which Redis skips.
    EmptyKey(&'a [u8]),
}

#[derive(Debug)]
pub struct Record<'a> {
    pub key: &'a [u8],
    /// It may have passed.
    pub deadline: Option<UnixMillis>,
    pub value: Loaded<'a>,
}

#[derive(Debug)]
pub enum Loaded<'a> {
    /// A short string.
    String(&'a [u8]),
    Owned(OwnedValue),
}

impl Loaded<'_> {
    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::String(bytes) => Value { kind: Kind::String, payload: Payload::Bytes(bytes) },
            Self::Owned(value) => value.value(),
        }
    }
}

pub struct Reader<R> {
    source: Source<R>,
    limits: Limits,
    version: u16,
    ended: bool,
    key: Vec<u8>,
    string: Vec<u8>,
    decoder: Decoder,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header. Collections will be packed under `limits`.
    pub fn new(input: R, limits: Limits) -> Result<Self, Error> {
        let mut source = Source::new(input);
        let version = read_header(&mut source).map_err(|cause| source.error(cause))?;
        Ok(Self {
            source,
            limits,
            version,
            ended: false,
            key: Vec::new(),
            string: Vec::new(),
            decoder: Decoder::new(version),
        })
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.source.offset()
    }

    /// After the last item, the input stands at the first byte that follows the RDB.
    pub fn into_inner(self) -> R {
        self.source.into_inner()
    }

    /// `None` at the end, once the checksum has matched. Until then nothing that was read is known to be sound.
    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        if self.ended {
            return Ok(None);
        }
        let Self { source, key, string, .. } = self;
        let (code, deadline) = read_prefixes(source).map_err(|cause| source.error(cause))?;
        if code == code::END {
            self.ended = true;
            return verify(source, self.version).map(|()| None).map_err(|cause| source.error(cause));
        }
        if code >= code::FIRST_OPCODE {
            return read_opcode(source, code, key, string).map(Some).map_err(|cause| source.error(cause));
        }
        source.string(key).map_err(|cause| source.error(cause))?;
        let value = match code {
            code::STRING => source.string(string).map(|()| Some(lend_or_give(string))),
            _ => self.decoder.collection(source, code, &self.limits).map(|value| value.map(Loaded::Owned)),
        };
        match value {
            Ok(Some(value)) => Ok(Some(Item::Key(Record { key, deadline, value }))),
            Ok(None) => Ok(Some(Item::EmptyKey(key))),
            Err(cause) => {
                let key = key[..key.len().min(MAX_QUOTED_KEY)].escape_ascii().to_string();
                Err(Error { key: Some(key), ..source.error(cause) })
            }
        }
    }
}

#[inline]
fn lend_or_give(string: &mut Vec<u8>) -> Loaded<'_> {
    if string.len() <= MAX_LENT_BYTES {
        return Loaded::String(string);
    }
    Loaded::Owned(OwnedValue::new(Kind::String, Object::Bytes(std::mem::take(string))))
}

fn read_header(source: &mut Source<impl BufRead>) -> Result<u16, Cause> {
    let header: [u8; 9] = source.array()?;
    let (digits, known) = match (header.strip_prefix(b"REDIS"), header.strip_prefix(b"VALKEY")) {
        (Some(digits), _) => (digits, 1..=NEWEST_VERSION),
        (_, Some(digits)) => (digits, VALKEY_VERSION..=VALKEY_VERSION),
        _ => return Err(Cause::NotRdb),
    };
    let version = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or(Cause::NotRdb)?;
    if known.contains(&version) { Ok(version) } else { Err(Cause::Version(version)) }
}

/// Reads the opcodes that describe the next key, and returns the code after them and the key's deadline.
#[inline]
fn read_prefixes(source: &mut Source<impl BufRead>) -> Result<(u8, Option<UnixMillis>), Cause> {
    let mut deadline = None;
    loop {
        match source.byte()? {
            code::DEADLINE_MS => deadline = Some(i64::from_le_bytes(source.array()?)),
            code::DEADLINE_SECONDS => deadline = Some(i64::from(i32::from_le_bytes(source.array()?)) * 1000),
            code::IDLE => _ = source.length()?,
            code::FREQUENCY => _ = source.byte()?,
            // Redis reads a deadline of -1 as none.
            code => return Ok((code, deadline.filter(|&at| at != -1).map(|at| at.max(0)))),
        }
    }
}

fn read_opcode<'a>(
    source: &mut Source<impl BufRead>,
    code: u8,
    name: &'a mut Vec<u8>,
    value: &'a mut Vec<u8>,
) -> Result<Item<'a>, Cause> {
    Ok(match code {
        code::SELECT_DB => Item::SelectDb(source.length()?),
        code::RESIZE_DB => Item::ResizeHint { keys: source.length()?, deadlines: source.length()? },
        code::SLOT_INFO => {
            let (slot, keys, _deadlines) = (source.length()?, source.length()?, source.length()?);
            Item::SlotHint { slot, keys }
        }
        code::FUNCTION => {
            source.string(value)?;
            Item::Library(value)
        }
        code::AUX => {
            source.string(name)?;
            source.string(value)?;
            Item::Aux { name, value }
        }
        _ => return Err(Cause::unreadable(code)),
    })
}

fn verify(source: &mut Source<impl BufRead>, version: u16) -> Result<(), Cause> {
    let computed = source.settle()?;
    if version < FIRST_VERSION_WITH_CHECKSUM {
        return Ok(());
    }
    let stated = u64::from_le_bytes(source.array()?);
    source.settle()?;
    if stated == computed || stated == NO_CHECKSUM { Ok(()) } else { Err(Cause::Checksum) }
}

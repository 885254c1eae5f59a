//! The payloads of DUMP and RESTORE: one RDB value, then the RDB version and a checksum of all that.

use slotwise_store::collections::View;
use slotwise_store::stream::{Log, Stream};
use slotwise_store::{Kind, Limits, Object, OwnedValue, Value};

use crate::rdb::{self, Decoder, Source};

const FOOTER: usize = 2 + 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the payload's version or checksum is wrong")]
    Footer,
    #[error(transparent)]
    Value(#[from] rdb::Error),
}

pub fn encode(value: Value<'_>) -> Vec<u8> {
    let view = value.view();
    let code = rdb::type_code(view);
    let mut payload = vec![code];
    rdb::write_value(&mut payload, view).expect("writing to memory cannot fail");
    seal(payload, rdb::version_of(code))
}

/// The payload of a stream's groups and producers, as if no entry had ever been added.
pub(crate) fn encode_without_entries(stream: &Stream) -> Vec<u8> {
    let code = rdb::type_code(View::Stream(stream));
    let mut payload = vec![code];
    rdb::write_stream_with(&mut payload, stream, &Log::default()).expect("writing to memory cannot fail");
    seal(payload, rdb::version_of(code))
}

/// The payload of FUNCTION DUMP.
pub fn encode_libraries(sources: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut payload = Vec::new();
    let write = |source: &_| rdb::write_library(&mut payload, AsRef::as_ref(source));
    sources.iter().try_for_each(write).expect("writing to memory cannot fail");
    seal(payload, rdb::PORTABLE_VERSION)
}

fn seal(mut payload: Vec<u8>, version: u16) -> Vec<u8> {
    payload.extend_from_slice(&version.to_le_bytes());
    payload.extend_from_slice(&rdb::checksum(&payload).to_le_bytes());
    payload
}

/// Whether every server that reads our payloads reads this one.
pub fn is_portable(payload: &[u8]) -> bool {
    payload
        .last_chunk::<FOOTER>()
        .is_some_and(|footer| u16::from_le_bytes([footer[0], footer[1]]) <= rdb::PORTABLE_VERSION)
}

/// The type byte decides how the value is read, whatever the version: tools label new encodings with old versions.
pub fn decode(payload: &[u8], limits: &Limits) -> Result<OwnedValue, Error> {
    let (body, version) = unseal(payload)?;
    let (mut source, decoder) = (Source::new(body), Decoder::for_payload(version, body.len()));
    Ok(decode_body(&mut source, decoder, limits).map_err(|cause| source.error(cause))?)
}

pub fn decode_libraries(payload: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (body, _) = unseal(payload)?;
    let (mut source, mut libraries) = (Source::new(body), Vec::new());
    while source.offset() < body.len() as u64 {
        let mut library = Vec::new();
        let outcome = source.byte().and_then(|code| match code {
            rdb::FUNCTION => source.string(&mut library),
            _ => Err(rdb::Cause::UnknownCode(code)),
        });
        outcome.map_err(|cause| source.error(cause))?;
        libraries.push(library);
    }
    Ok(libraries)
}

fn unseal(payload: &[u8]) -> Result<(&[u8], u16), Error> {
    let (body, &[low, high, stated @ ..]) = payload.split_last_chunk::<FOOTER>().ok_or(Error::Footer)?;
    let (version, stated) = (u16::from_le_bytes([low, high]), u64::from_le_bytes(stated));
    let known = version <= rdb::NEWEST_VERSION || version == rdb::VALKEY_VERSION;
    if !known || (stated != rdb::NO_CHECKSUM && stated != rdb::checksum(&payload[..body.len() + 2])) {
        return Err(Error::Footer);
    }
    Ok((body, version))
}

fn decode_body(source: &mut Source<&[u8]>, mut decoder: Decoder, limits: &Limits) -> Result<OwnedValue, rdb::Cause> {
    let code = source.byte()?;
    if code == rdb::STRING {
        let mut bytes = Vec::new();
        source.string(&mut bytes)?;
        return Ok(OwnedValue::new(Kind::String, Object::Bytes(bytes)));
    }
    decoder.collection(source, code, limits)?.ok_or(rdb::Cause::Damaged("an empty collection"))
}

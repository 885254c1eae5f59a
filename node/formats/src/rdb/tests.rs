use std::io::{BufRead, BufReader, Read};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slotwise_store::collections::{Builder, Member, View};
use slotwise_store::{Kind, Limits, Object, OwnedValue, Value};

use super::*;
use crate::dump;

/// A value's type and elements, sorted where their order has no meaning.
fn describe(value: Value<'_>) -> String {
    let show = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let mut parts = Vec::new();
    match value.view() {
        View::String(bytes) => parts.push(show(bytes)),
        View::List(list) => parts.extend(list.iter().map(show)),
        View::Set(set) => parts.extend(set.iter().map(|member| member.with_text(show))),
        View::Hash(hash) => parts.extend(hash.iter().map(|(field, value)| format!("{}={}", show(field), show(value)))),
        View::Stream(stream) => parts.push(format!("{stream:?}")),
        View::Bloom(filter) => parts.push(format!("{filter:?}")),
        View::SortedSet(set) => {
            set.for_each(0..set.len(), false, |member, score| parts.push(format!("{}={score}", show(member))));
        }
    }
    if matches!(value.view(), View::Set(_) | View::Hash(_)) {
        parts.sort();
    }
    format!("{} {}", value.kind.type_name(), parts.join(" "))
}

fn read_all(input: impl BufRead) -> Result<Vec<String>, Error> {
    let (mut reader, mut items) = (Reader::new(input, Limits::default())?, Vec::new());
    while let Some(item) = reader.next_item()? {
        items.push(match item {
            Item::Key(Record { key, deadline, value }) => {
                format!("{} {deadline:?} {}", key.escape_ascii(), describe(value.value()))
            }
            other => format!("{other:?}"),
        });
    }
    Ok(items)
}

fn sample(kind: Kind, len: usize, width: usize) -> OwnedValue {
    if kind == Kind::String {
        return OwnedValue::new(kind, Object::Bytes(vec![b'x'; len * width]));
    }
    let limits = Limits::default();
    let mut builder = Builder::new(kind, &limits);
    for (id, text) in (0..len).map(|id| (id, format!("{id:0width$}").into_bytes())) {
        match kind {
            Kind::List => builder.list_element(&text),
            Kind::Set => builder.set_member(Member::Text(&text)),
            Kind::Hash => builder.hash_field(&text, &text[1..]),
            _ => builder.scored_member(&text, (id % 7) as f64 / 2.0),
        }
    }
    builder.finish().unwrap().unwrap()
}

const KINDS: [Kind; 5] = [Kind::String, Kind::List, Kind::Set, Kind::Hash, Kind::SortedSet];

#[test]
fn what_is_written_reads_back_through_any_buffer_and_leaves_what_follows() {
    let mut out = ChecksumWriter::new(Vec::new());
    write_header(&mut out, PORTABLE_VERSION).unwrap();
    write_aux(&mut out, "a", "b").unwrap();
    write_select_db(&mut out, 3).unwrap();
    write_resize_hint(&mut out, 70_000, 1 << 33).unwrap();
    let mut expected =
        ["Aux { name: [97], value: [98] }", "SelectDb(3)", "ResizeHint { keys: 70000, deadlines: 8589934592 }"]
            .map(String::from)
            .to_vec();
    for kind in KINDS {
        for (len, width, deadline) in [(1, 1, None), (100, 70, Some(1 << 41)), (5000, 1, None), (2, 20_000, None)] {
            let value = sample(kind, len, width);
            write_key(&mut out, b"k", deadline, value.value()).unwrap();
            expected.push(format!("k {deadline:?} {}", describe(value.value())));
            let restored = dump::decode(&dump::encode(value.value()), &Limits::default()).unwrap();
            assert_eq!(describe(restored.value()), describe(value.value()));
            assert_eq!(restored.value().encoding(), value.value().encoding());
        }
    }
    let file = [&out.finish().unwrap()[..], b"next"].concat();
    for capacity in [7, 4096, file.len()] {
        let mut input = BufReader::with_capacity(capacity, &file[..]);
        assert!(read_all(&mut input).unwrap() == expected);
        assert_eq!(input.bytes().map(Result::unwrap).collect::<Vec<_>>(), b"next");
    }
}

/// A type byte and a value in each encoding that we read and do not write.
const ENCODINGS: &[(&[u8], &str)] = &[
    (b"\x00\xc0\xfe", "string -2"),
    (b"\x00\xc1\x39\x30", "string 12345"),
    (b"\x00\xc2\x00\x00\x00\x80", "string -2147483648"),
    (b"\x00\xc3\x08\x0f\x01ab\xe0\x03\x01\x00c", "string abababababababc"),
    (b"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff", "zset c=-inf a=1.5 b=inf"),
    (b"\x09\x0e\x02\x01a\x01\x02x..\x01b\x01\x00y\xff", "hash a=x b=y"),
    (
        b"\x0a\x1a\x1a\0\0\0\x14\0\0\0\x04\0\0\x02hi\x04\xf3\x02\xc0\x18\xfc\x04\xf0\x00\x00\x80\xff",
        "list hi 2 -1000 -8388608",
    ),
    (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\xff\xff\x07\x00", "set -1 7"),
    (b"\x0c\x13\x13\0\0\0\x0d\0\0\0\x02\0\0\x01m\x03\x032.5\xff", "zset m=2.5"),
    (b"\x0d\x11\x11\0\0\0\x0d\0\0\0\x02\0\0\x01f\x03\xfe\x9c\xff", "hash f=-100"),
    (b"\x0e\x02\x0e\x0e\0\0\0\x0a\0\0\0\x01\0\0\x01a\xff\x0e\x0e\0\0\0\x0a\0\0\0\x01\0\0\x01b\xff", "list a b"),
    (b"\x10\x0d\x0d\0\0\0\x02\0\x81f\x02\xdf\xff\x02\xff", "hash f=-1"),
    (b"\x11\x0e\x0e\0\0\0\x02\0\x81m\x02\xf1\x10\x27\x03\xff", "zset m=10000"),
    (b"\x12\x02\x01\x03big\x02\x09\x09\0\0\0\x01\0\x05\x01\xff", "list big 5"),
    (b"\x14\x0c\x0c\0\0\0\x02\0\x81a\x02\x07\x01\xff", "set 7 a"),
];

fn payload(body: &[u8]) -> Vec<u8> {
    [body, &[6, 0], &[0; 8]].concat()
}

/// A file with one key, `k`, and no checksum.
fn file(header: &[u8], prefixes: &[u8], body: &[u8]) -> Vec<u8> {
    [header, prefixes, &body[..1], b"\x01k", &body[1..], b"\xff", &[0; 8]].concat()
}

#[test]
fn every_older_encoding_is_read() {
    for (body, expected) in ENCODINGS {
        assert_eq!(describe(dump::decode(&payload(body), &Limits::default()).unwrap().value()), *expected);
    }
}

#[test]
fn every_dialect_and_key_prefix_is_read() {
    for header in [b"REDIS0001", b"REDIS0014", b"VALKEY080"] {
        let items = read_all(&file(header, b"\xf4\x01\x02\x00\xfd\x02\0\0\0\xf8\x05\xf9\x09", b"\0\x01v")[..]).unwrap();
        assert_eq!(items, ["SlotHint { slot: 1, keys: 2 }", "k Some(2000) string v"]);
    }
    assert_eq!(read_all(&file(b"REDIS0009", b"", b"\x02\0")[..]).unwrap(), ["EmptyKey([107])"]);
}

#[test]
fn a_fault_is_named_with_its_place() {
    let fault = |header: &[u8], body: &[u8]| read_all(&file(header, b"", body)[..]).unwrap_err().to_string();
    assert_eq!(fault(b"REDIS0015", b"\0"), "RDB version 15 is unknown at offset 9");
    assert_eq!(fault(b"*3\r\n$3\r\nS", b"\0"), "the data does not start as an RDB file does at offset 9");
    for (body, expected) in [
        (&b"\x1c"[..], "found an array, which Slotwise does not support, at offset 12"),
        (b"\x63", "record type 99 is unknown at offset 12"),
        (b"\x02\x02\x01a\x01a", "found a repeated field or member at offset 17"),
        (b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x7f", "found a score that is not a number at offset 23"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x07\0\x07\0", "found a malformed intset at offset 25"),
        (b"\x10\x0a\x0a\0\0\0\x01\0\x81f\x02\xff", "found a field or member without its value at offset 23"),
        // Lengths that would exhaust memory if they were believed.
        (b"\0\x81\x7f\xff\xff\xff\xff\xff\xff\xff", "the data ends early at offset 30"),
        (b"\x04\x81\x7f\xff\xff\xff\xff\xff\xff\xff", "found a malformed length at offset 22"),
        (b"\0\xc3\x01\x81\x7f\xff\xff\xff\xff\xff\xff\xff\0", "found malformed compressed data at offset 24"),
    ] {
        assert_eq!(fault(b"REDIS0011", body), format!("{expected}, in key \"k\""));
    }
}

/// The payload of a stream with one listpack, whose entries all have these field names and empty values.
fn stream_payload(names: &[&[u8]], entries: i64, max_deleted: usize, added: usize) -> Vec<u8> {
    let (mut listpack, mut body) = (containers::ListpackWriter::default(), vec![code::STREAM, 1]);
    listpack.begin();
    [entries, 0, names.len() as i64].into_iter().for_each(|count| listpack.integer(count));
    names.iter().for_each(|name| listpack.text(name));
    listpack.integer(0);
    for millis in 1..=entries {
        [2, millis, 0].into_iter().for_each(|number| listpack.integer(number));
        names.iter().for_each(|_| listpack.text(b""));
        listpack.integer(names.len() as i64 + 3);
    }
    [&[0; 16], listpack.finish()].into_iter().for_each(|part| writer::write_string(&mut body, part).unwrap());
    let counts = [entries as usize, entries as usize, 0, 1, 0, max_deleted, 0, added, 0];
    counts.into_iter().for_each(|number| writer::write_length(&mut body, number).unwrap());
    payload(&body)
}

#[test]
fn a_stream_payload_stays_in_proportion_and_within_what_commands_can_make() {
    let (decode, long) = (|payload: Vec<u8>| dump::decode(&payload, &Limits::default()), &[b'n'; 100_000]);
    assert!(decode(stream_payload(&[long], 100, 0, 0)).is_ok());
    assert!(decode(stream_payload(&[long], 1000, 0, 0)).is_err());
    assert!(decode(stream_payload(&[], 1, 0, 0)).is_err());
    let value = decode(stream_payload(&[b"a"], 2, 9, usize::MAX)).unwrap();
    let View::Stream(stream) = value.value().view() else { panic!("it is not a stream") };
    assert_eq!((stream.log.max_deleted.millis, stream.log.added), (2, i64::MAX as u64));
}

#[test]
fn a_bloom_filter_needs_each_layer_that_its_header_lists_and_no_other() {
    let filter = slotwise_store::bloom::Bloom::new(0.01, 1, 2).unwrap();
    let sound = dump::encode(OwnedValue::new(Kind::Bloom, Object::Bloom(filter)).value());
    let (head, layer) = sound[..sound.len() - 11].split_last_chunk::<10>().unwrap();
    let loads = |layers: &[&[u8]]| dump::decode(&payload(&[head, &layers.concat(), &[0]].concat()), &Limits::default());
    assert!(loads(&[layer]).is_ok());
    assert!(loads(&[]).is_err() && loads(&[layer, layer]).is_err() && loads(&[b"\x05\x01x"]).is_err());
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..6) {
        0 => bytes[at] ^= 1 << rng.random_range(0..8),
        1 => bytes[at] = [0, 0x7f, 0x80, 0x81, 0xc3, 0xf0, 0xfe, 0xff][rng.random_range(0..8)],
        2 => bytes.insert(at, rng.random()),
        3 => _ = bytes.splice(at..at, [0x81, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]),
        4 if bytes.len() > 1 => _ = bytes.remove(at),
        _ => bytes[at] = rng.random(),
    }
}

#[test]
fn a_mutated_value_is_refused_or_is_sound_and_in_proportion() {
    let (mut rng, limits) = (StdRng::seed_from_u64(1), Limits::default());
    let written = KINDS.map(|kind| dump::encode(sample(kind, 5, 3).value()));
    let bodies =
        ENCODINGS.iter().map(|(body, _)| *body).chain(written.iter().map(|payload| &payload[..payload.len() - 10]));
    let mut accepted = 0;
    for original in bodies {
        for _ in 0..3000 {
            let mut body = original.to_vec();
            (0..rng.random_range(1..4)).for_each(|_| mutate(&mut body, &mut rng));
            let Ok(value) = dump::decode(&payload(&body), &limits) else { continue };
            assert!(value.object.footprint() <= 1024 + 88 * body.len());
            let again = dump::decode(&dump::encode(value.value()), &limits).unwrap();
            assert_eq!(describe(again.value()), describe(value.value()));
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn a_mutated_or_cut_file_never_loads_as_other_data() {
    let mut out = ChecksumWriter::new(Vec::new());
    write_header(&mut out, PORTABLE_VERSION).unwrap();
    KINDS.iter().for_each(|&kind| write_key(&mut out, b"k", Some(9), sample(kind, 3, 2).value()).unwrap());
    let (original, mut rng) = (out.finish().unwrap(), StdRng::seed_from_u64(1));
    let expected = read_all(&original[..]).unwrap();
    for len in 0..original.len() {
        assert!(matches!(read_all(&original[..len]).unwrap_err().cause, Cause::Truncated));
    }
    for _ in 0..10_000 {
        let mut damaged = original.clone();
        mutate(&mut damaged, &mut rng);
        assert!(read_all(&damaged[..]).ok().is_none_or(|items| items == expected), "{}", damaged.escape_ascii());
    }
}

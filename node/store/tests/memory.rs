//! The store under the node's allocator. The counts are the process's, so this file has one test.

use std::collections::HashSet;
use std::iter::once;

use slotwise_store::collections::{End, HashMut, ListMut, Member, SetMut, SortedSetMut, View};
use slotwise_store::memory::{self, CountingAllocator};
use slotwise_store::stream::{Stream, StreamId};
use slotwise_store::{Db, EntryMut, Key, Kind, Limits, Object};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// How to add the element with a number to a key, and how to remove it.
struct Type {
    name: &'static str,
    add: fn(&mut EntryMut<'_>, u32, &[u8]),
    remove: fn(&mut EntryMut<'_>, u32, &[u8]),
}

const TYPES: [Type; 6] = [
    Type {
        name: "hash",
        add: |entry, _, name| _ = HashMut::open(entry).unwrap().set(name, name),
        remove: |entry, _, name| assert!(HashMut::open(entry).unwrap().remove(name, |_| ())),
    },
    Type {
        name: "hash with deadlines",
        add: |entry, number, name| _ = HashMut::open(entry).unwrap().set_until(name, name, Some(number.into())),
        remove: |entry, _, name| assert!(HashMut::open(entry).unwrap().remove(name, |_| ())),
    },
    Type {
        name: "set",
        add: |entry, _, name| _ = SetMut::open(entry).unwrap().insert_all(once(name)),
        remove: |entry, _, name| assert!(SetMut::open(entry).unwrap().remove(name)),
    },
    Type {
        name: "sorted set",
        add: |entry, number, name| {
            SortedSetMut::open(entry).unwrap().update(once((name, scatter(number).into())), |_, score| Some(score));
        },
        remove: |entry, _, name| assert_eq!(SortedSetMut::open(entry).unwrap().remove_all(once(name)), 1),
    },
    Type {
        name: "list",
        add: |entry, _, name| _ = ListMut::open(entry).unwrap().push(End::Back, once(name)),
        remove: |entry, _, name| {
            let mut list = ListMut::open(entry).unwrap();
            // Survivors go to the back, so that each search is short.
            while let Some(first) = list.view().peek(End::Front).filter(|&first| first != name).map(<[u8]>::to_vec) {
                list.rotate(End::Front, End::Back, &first);
            }
            assert_eq!(list.remove_equal(End::Front, 1, name), 1);
        },
    },
    Type {
        name: "stream",
        add: |entry, number, name| stream(entry).log.push(id(number), once((&b"field"[..], name)), &Limits::default()),
        remove: |entry, number, _| assert!(stream(entry).log.remove(id(number))),
    },
];

fn stream<'e>(entry: &'e mut EntryMut<'_>) -> &'e mut Stream {
    if !entry.exists() {
        entry.put(Stream::default().into_value(), None);
    }
    let Some(Object::Stream(stream)) = entry.object_mut() else { panic!("not a stream") };
    stream
}

fn id(number: u32) -> StreamId {
    StreamId { millis: u64::from(number) + 1, sequence: 0 }
}

fn scatter(number: u32) -> u32 {
    number.wrapping_mul(0x9e37_79b9).rotate_left(15).wrapping_mul(0x85eb_ca6b)
}

fn survives(number: &u32) -> bool {
    (scatter(*number) >> 8).is_multiple_of(10)
}

fn edit(db: &mut Db, key: u32, change: impl FnOnce(&mut EntryMut<'_>)) {
    let bytes = key.to_le_bytes();
    let key = Key::new(&bytes);
    change(&mut db.edit(key, db.find(key), &Limits::default(), |_| 0));
}

fn compact(db: &mut Db) {
    drop(db.take_garbage());
    for _ in 0..2 {
        while db.compact_slab() || db.compact_heap() {}
    }
    memory::release();
}

/// Where each string or element is.
fn elements(db: &Db) -> Vec<&[u8]> {
    let (mut found, mut cursor) = (Vec::new(), 0);
    loop {
        cursor = db.scan(cursor, 100, |entry| match entry.value.view() {
            View::String(bytes) => found.push(bytes),
            View::Hash(hash) => found.extend(hash.iter().map(|(field, _)| hash.get(field).unwrap())),
            View::List(list) => found.extend(list.iter()),
            View::SortedSet(set) => set.for_each(0..set.len(), false, |member, _| found.push(member)),
            View::Stream(stream) => {
                found.extend(stream.log.blocks().flatten().flat_map(|it| it.fields()).map(|it| it.1))
            }
            View::Set(set) => found.extend(set.iter().map(|member| match member {
                Member::Text(text) => text,
                _ => panic!("an integer"),
            })),
            View::Bloom(_) => panic!("a filter"),
        });
        if cursor == 0 {
            return found;
        }
    }
}

/// The bytes that a database counts, the 64 KiB pages that its elements lie in, and those elements.
fn measure(make: impl FnOnce(&mut Db)) -> (usize, usize, Vec<Vec<u8>>) {
    let (before, mut db) = (memory::heap_bytes(), Db::whole());
    make(&mut db);
    let bytes = memory::heap_bytes() - before + db.slab_bytes();
    let mut elements = elements(&db);
    let pages: HashSet<_> = elements.iter().map(|element| element.as_ptr().addr() >> 16).collect();
    elements.sort_unstable();
    (bytes, pages.len(), elements.into_iter().map(<[u8]>::to_vec).collect())
}

fn assert_returns(what: &str, history: impl FnOnce(&mut Db), same_data: impl FnOnce(&mut Db)) {
    /// Each size of block has a page that is being filled.
    const OPEN_PAGES: usize = 12;
    let (bytes, pages, elements) = measure(|db| {
        history(db);
        compact(db);
    });
    let (fresh_bytes, fresh_pages, expected) = measure(same_data);
    assert!(elements == expected, "{what}: the data changed");
    assert!(bytes < fresh_bytes * 13 / 10, "{what}: {bytes} bytes, and {fresh_bytes} when new");
    assert!(pages < fresh_pages * 2 + OPEN_PAGES, "{what}: {pages} pages, and {fresh_pages} when new");
}

fn name(number: u32) -> Vec<u8> {
    format!("element:{number:012}").into_bytes()
}

#[test]
fn memory_returns_when_nine_in_ten_are_deleted() {
    memory::prepare_for_data();
    let delete_keys = |db: &mut Db, count: u32| {
        (0..count).filter(|key| !survives(key)).for_each(|key| edit(db, key, |entry| assert!(entry.remove())));
    };
    let set = |db: &mut Db, key: u32| edit(db, key, |entry| entry.set_bytes(Kind::String, &name(key).repeat(250)));
    assert_returns(
        "long strings",
        |db| {
            (0..5000).for_each(|key| set(db, key));
            delete_keys(db, 5000);
        },
        |db| (0..5000).filter(survives).for_each(|key| set(db, key)),
    );

    for Type { name: what, add, remove } in TYPES {
        let apply =
            |db: &mut Db, key, change: fn(&mut EntryMut<'_>, u32, &[u8]), numbers: &mut dyn Iterator<Item = u32>| {
                edit(db, key, |entry| numbers.for_each(|number| change(entry, number, &name(number))));
            };
        assert_returns(
            &format!("keys, each a {what}"),
            |db| {
                (0..300).for_each(|key| apply(db, key, add, &mut (0..600)));
                delete_keys(db, 300);
            },
            |db| (0..300).filter(survives).for_each(|key| apply(db, key, add, &mut (0..600))),
        );
        assert_returns(
            &format!("elements of a {what}"),
            |db| {
                apply(db, 0, add, &mut (0..60_000));
                apply(db, 0, remove, &mut (0..60_000).filter(|number| !survives(number)));
            },
            |db| apply(db, 0, add, &mut (0..60_000).filter(survives)),
        );
    }
}

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Kind;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<UnixMillis>)>;

fn edit<T>(db: &mut Db, key: &[u8], change: impl FnOnce(&mut EntryMut<'_>) -> T) -> T {
    let key = Key::new(key);
    change(&mut db.edit(key, db.find(key), &Limits::default(), |_| 0))
}

fn record(entry: Entry<'_>, model: &mut Model) {
    let old = model.insert(entry.key.to_vec(), (entry.value.string().unwrap().to_vec(), entry.deadline));
    assert!(old.is_none(), "a key came twice");
}

fn contents(db: &Db) -> Model {
    let (mut found, mut cursor) = (Model::new(), 0);
    while (cursor = db.scan(cursor, 7, |entry| record(entry, &mut found)), cursor != 0).1 {}
    assert_eq!(found.len(), db.len());
    assert_eq!(found.values().filter(|(_, deadline)| deadline.is_some()).count(), db.deadline_count());
    found
}

/// One random change to both, over short and long keys and values.
fn mutate(db: &mut Db, model: &mut Model, rng: &mut StdRng) {
    let number = rng.random_range(0..1500usize);
    let key = format!("{number:0width$}", width = if number % 50 == 0 { 250 + number / 50 } else { 1 }).into_bytes();
    let longest = [8, 100, 100, 6000][rng.random_range(0..4)];
    let bytes = vec![rng.random::<u8>(); rng.random_range(0..longest)];
    let deadline = rng.random_bool(0.4).then(|| rng.random_range(0..1000));
    edit(db, &key, |entry| match (model.get_mut(&key), rng.random_range(0..5)) {
        (Some((value, _)), 0 | 1) => {
            let start = rng.random_range(0..=value.len());
            let range = start..rng.random_range(start..=value.len());
            entry.splice(range.clone(), bytes.len())[start..][..bytes.len()].copy_from_slice(&bytes);
            value.splice(range, bytes);
        }
        (Some((_, old)), 2) => {
            entry.set_deadline(deadline);
            *old = deadline;
        }
        (_, 3) => assert_eq!(entry.remove(), model.remove(&key).is_some()),
        _ => {
            entry.put_bytes(Kind::String, &bytes, deadline);
            model.insert(key.clone(), (bytes, deadline));
        }
    });
}

#[test]
fn a_snapshot_is_exact_under_changes_and_compaction() {
    for mut db in [Db::whole(), Db::sharded()] {
        let (mut model, mut rng) = (Model::new(), StdRng::seed_from_u64(1));
        for _ in 0..6 {
            (0..2000).for_each(|_| mutate(&mut db, &mut model, &mut rng));
            assert!(contents(&db) == model);
            let (expected, mut image) = (model.clone(), Model::new());
            db.begin_snapshot(None);
            while db.is_in_snapshot() {
                (0..10).for_each(|_| mutate(&mut db, &mut model, &mut rng));
                db.compact_slab();
                db.continue_snapshot(20_000).entries().for_each(|entry| record(entry, &mut image));
            }
            assert!(image == expected);
        }
    }
}

#[test]
fn a_lap_finds_exactly_the_expired_keys() {
    let (mut db, mut model, mut rng) = (Db::sharded(), Model::new(), StdRng::seed_from_u64(2));
    for now in [100, 500, 501, 1000] {
        (0..2000).for_each(|_| mutate(&mut db, &mut model, &mut rng));
        while db.compact_slab() {}
        while let Some(expired) = db.next_expired(now, |_| false) {
            expired.keys().iter().for_each(|key| assert!(edit(&mut db, key.bytes, |entry| entry.remove())));
        }
        model.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= now));
        assert!(contents(&db) == model);
    }
}

#[test]
fn compaction_returns_the_memory_of_deleted_keys() {
    let mut db = Db::whole();
    let keys: Vec<_> = (0..20_000u32).map(u32::to_le_bytes).collect();
    keys.iter().for_each(|key| edit(&mut db, key, |entry| entry.set_bytes(Kind::String, &[7; 1000])));
    keys.iter().filter(|key| key[0] % 8 != 0).for_each(|key| assert!(edit(&mut db, key, |entry| entry.remove())));
    let before = contents(&db);
    while db.compact_slab() {}
    assert!(db.cells.slab.held_bytes() < db.slab_bytes() * 8 / 7 + (1 << 20) + 1);
    assert!(contents(&db) == before);
}

#[test]
fn heavy_values_are_left_for_another_thread() {
    let mut db = Db::whole();
    edit(&mut db, b"big", |entry| entry.set_bytes(Kind::String, &vec![0; 8 << 20]));
    edit(&mut db, b"big", |entry| entry.remove());
    assert_eq!(db.take_garbage().len(), 1);
}

#[test]
fn random_picks_reach_every_key() {
    let (mut db, mut rng) = (Db::sharded(), StdRng::seed_from_u64(3));
    assert!(db.random(&mut rng).is_none());
    (0..20u8).for_each(|key| edit(&mut db, &[key], |entry| entry.set_bytes(Kind::String, b"")));
    let picked: std::collections::HashSet<_> = (0..500).map(|_| db.random(&mut rng).unwrap().key).collect();
    assert_eq!(picked.len(), 20);
}

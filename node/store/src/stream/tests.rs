use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Limits;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

fn owned(entry: StreamEntry<'_>) -> (StreamId, Fields) {
    (entry.id, entry.fields().map(|(name, value)| (name.to_vec(), value.to_vec())).collect())
}

#[test]
fn a_log_behaves_as_an_ordered_map() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let limits = Limits { stream_entries: rng.random_range(0..6), stream_bytes: 600, ..Limits::default() };
        let (mut stream, mut model) = (Stream::default(), BTreeMap::<StreamId, Fields>::new());
        let mut compaction = Compaction::default();
        for _ in 0..400 {
            let last = stream.log.last_id;
            let mut near = || StreamId { millis: last.millis.saturating_sub(rng.random_range(0..12)), sequence: 1 };
            let (a, b) = (near(), near());
            match rng.random_range(0..20) {
                0..10 => {
                    let later = StreamId { millis: last.millis + 1, sequence: 1 };
                    let id = if rng.random_bool(0.7) { later } else { last.next().unwrap() };
                    let field = |_| (vec![rng.random_range(0..2)], vec![7; rng.random_range(0..140)]);
                    let fields: Fields = (0..1 + seed % 2).map(field).collect();
                    stream.log.push(id, fields.iter().map(|(name, value)| (&name[..], &value[..])), &limits);
                    model.insert(id, fields);
                }
                10..17 => assert_eq!(stream.log.remove(a), model.remove(&a).is_some()),
                17 => stream.log.last_id = model.keys().next_back().copied().unwrap_or_default(),
                choice => {
                    let threshold = if choice == 18 { Threshold::MinId(a) } else { Threshold::MaxLen(9) };
                    stream.trim(&Trim {
                        threshold,
                        references: References::Keep,
                        is_approximate: false,
                        most: usize::MAX,
                    });
                    while model.keys().next().is_some_and(|&id| if choice == 18 { id < a } else { model.len() > 9 }) {
                        model.pop_first();
                    }
                }
            }
            compaction.begin_step();
            if stream.compact(&mut compaction).is_continue() {
                _ = compaction.end_structure();
            }
            let within = model.iter().filter(|(id, _)| (a..=b).contains(id));
            let expected = within.map(|(&id, fields)| (id, fields.clone()));
            assert!(stream.log.range(a..=b).map(owned).eq(expected.clone()), "seed {seed}");
            assert!(stream.log.range_back(a..=b).map(owned).eq(expected.rev()), "seed {seed}");
            assert!(stream.log.blocks().flatten().map(|entry| entry.id).eq(model.keys().copied()), "seed {seed}");
            assert_eq!(stream.log.len(), model.len());
        }
    }
}

#[test]
fn producers_that_have_left_are_forgotten() {
    let mut idempotence = Idempotence::new(Retention { seconds: 1, messages: 2 });
    for second in 1..1000_u64 {
        let (id, now) = (StreamId { millis: second * 1000, sequence: 0 }, second as i64 * 1000);
        idempotence.record(&second.to_be_bytes(), b"message", id, now);
        assert_eq!(idempotence.find(&second.to_be_bytes(), b"message", now + 999), Some(id));
        assert_eq!(idempotence.find(&second.to_be_bytes(), b"message", now + 1000), None);
    }
    assert!(idempotence.producers(0).len() < 5);
}

//! Random operations on each type, checked against a std collection.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::memory::Compaction;
use crate::{Kind, Limits};

const STEPS: usize = 3000;

/// Thresholds that keep everything packed, that promote at once, and Redis's own.
fn thresholds() -> [Limits; 4] {
    let all = |entries, value, list_size| Limits {
        hash_entries: entries,
        hash_value: value,
        intset_entries: entries,
        set_entries: entries,
        set_value: value,
        zset_entries: entries,
        zset_value: value,
        list_size,
        ..Limits::default()
    };
    [all(10_000, 1000, -5), all(0, 0, 1), all(8, 8, 5), Limits::default()]
}

struct Dice {
    rng: StdRng,
    step: usize,
    long_one_in: u32,
}

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// Collections grow through the first half of a run and drain in the second.
    fn adds(&mut self) -> bool {
        self.rng.random_ratio(if self.step < STEPS / 2 { 4 } else { 1 }, 6)
    }

    fn name(&mut self) -> Vec<u8> {
        match (self.below(700), self.rng.random_ratio(1, self.long_one_in)) {
            (0, _) => Vec::new(),
            (id, true) => vec![id as u8; [100, 254, 300, 9000, 70_000][id % 5]],
            (id, false) if self.long_one_in == u32::MAX => ((id as i64 - 350) << (id % 50)).to_string().into_bytes(),
            (id, false) => format!("{id:0width$}", width = id % 24).into_bytes(),
        }
    }

    fn end(&mut self) -> End {
        [End::Front, End::Back][self.below(2)]
    }

    fn range(&mut self, len: usize) -> std::ops::Range<usize> {
        let start = self.below(len + 1);
        start..start + self.below(len - start + 1)
    }
}

/// Runs `step` under every set of thresholds, with integers only, with rare long names and with many.
/// Steps of compaction come in between.
fn run<Model: Default>(step: impl Fn(&mut Dice, &mut Draft<'_>, &mut Model)) {
    for (seed, limits) in thresholds().iter().enumerate() {
        for long_one_in in [u32::MAX, 2000, 40] {
            let mut dice = Dice { rng: StdRng::seed_from_u64(seed as u64), step: 0, long_one_in };
            let (mut draft, mut model) = (Draft::new(limits), Model::default());
            let mut compaction = Compaction::default();
            while dice.step < STEPS {
                step(&mut dice, &mut draft, &mut model);
                if let Some(object) = draft.object_mut().filter(|_| dice.step.is_multiple_of(7)) {
                    compaction.begin_step();
                    if object.compact(&mut compaction).is_continue() {
                        _ = compaction.end_structure();
                    }
                }
                assert_eq!(draft.kind().is_some(), draft.value().is_some_and(|value| !value.view().is_empty()));
                dice.step += 1;
            }
        }
    }
}

fn text(member: Member<'_>) -> Vec<u8> {
    member.with_text(<[u8]>::to_vec)
}

#[test]
fn hashes_match_a_map() {
    run(|dice, draft, model: &mut BTreeMap<Vec<u8>, Vec<u8>>| {
        let mut hash = HashMut::open(draft).unwrap();
        let (mut field, value) = (dice.name(), dice.name());
        assert_eq!(hash.view().get(&field), model.get(&field).map(Vec::as_slice));
        if dice.adds() {
            assert_eq!(hash.set(&field, &value), model.insert(field, value).is_none());
        } else {
            if !model.is_empty() && dice.below(2) == 0 {
                field = hash.view().random(&mut dice.rng).0.to_vec();
            }
            let mut removed = None;
            hash.remove(&field, |value| removed = Some(value.to_vec()));
            assert_eq!(removed, model.remove(&field));
        }
        assert_eq!(hash.view().len(), model.len());
        if dice.step % 200 == 0 {
            let rows: BTreeMap<_, _> =
                hash.view().iter().map(|(field, value)| (field.to_vec(), value.to_vec())).collect();
            assert_eq!(&rows, model);
        }
    });
}

#[test]
fn sets_match_a_set() {
    run(|dice, draft, model: &mut BTreeSet<Vec<u8>>| {
        let mut set = SetMut::open(draft).unwrap();
        let mut member = dice.name();
        assert_eq!(set.view().contains(Member::Text(&member)), model.contains(&member));
        if dice.adds() {
            assert_eq!(set.insert(Member::Text(&member)), model.insert(member));
        } else {
            if !model.is_empty() && dice.below(2) == 0 {
                member = text(set.view().random(&mut dice.rng));
            }
            assert_eq!(set.remove(&member), model.remove(&member));
        }
        assert_eq!(set.view().len(), model.len());
        if dice.step % 200 == 0 {
            assert_eq!(&set.view().iter().map(text).collect::<BTreeSet<_>>(), model);
            for count in [0, 3, 100] {
                let mut sample = BTreeSet::new();
                set.view().sample(count, &mut dice.rng, |member| assert!(sample.insert(text(member))));
                assert!(sample.len() == count.min(model.len()) && sample.is_subset(model));
            }
        }
    });
}

#[test]
fn batches_of_members_match_a_set() {
    run(|dice, draft, model: &mut BTreeSet<Vec<u8>>| {
        let mut set = SetMut::open(draft).unwrap();
        let count = if dice.below(40) == 0 { 300 } else { 1 + dice.below(5) };
        let members: Vec<_> = iter::repeat_with(|| dice.name()).take(count).collect();
        let (batch, mut found) = (members.iter().map(Vec::as_slice), Vec::new());
        set.view().contains_all(batch.clone(), |is_member| found.push(is_member));
        assert!(batch.clone().map(|member| model.contains(member)).eq(found));
        if dice.adds() {
            assert_eq!(set.insert_all(batch.clone()), batch.filter(|member| model.insert(member.to_vec())).count());
        } else {
            assert_eq!(set.remove_all(batch.clone()), batch.filter(|&member| model.remove(member)).count());
        }
        assert_eq!(set.view().len(), model.len());
    });
}

#[test]
fn sorted_sets_match_a_sorted_vector() {
    run(|dice, draft, model: &mut Vec<(f64, Vec<u8>)>| {
        let mut set = SortedSetMut::open(draft).unwrap();
        let member = dice.name();
        let found = model.iter().position(|(_, other)| *other == member).map(|rank| (rank, model[rank].0));
        assert_eq!(set.view().rank(&member), found);
        let step = dice.step as f64;
        let score = [1.0, step, -step, f64::INFINITY, dice.below(500) as f64 / 4.0][dice.below(5)];
        assert_eq!(set.view().count_scores(|other| other < score), model.partition_point(|(other, _)| *other < score));

        if dice.adds() {
            set.update(iter::once((&member[..], score)), |old, score| {
                (old == found.map(|(_, score)| score)).then_some(score)
            });
            found.inspect(|&(rank, _)| _ = model.remove(rank));
            let new = (score, member);
            model.insert(model.partition_point(|other| *other < new), new);
        } else if dice.below(100) == 0 {
            let ranks = dice.range(model.len());
            set.remove_ranks(ranks.clone());
            model.drain(ranks);
        } else {
            assert_eq!(
                set.remove_all(iter::once(&member[..])) == 1,
                found.inspect(|&(rank, _)| _ = model.remove(rank)).is_some()
            );
        }
        assert_eq!(set.view().len(), model.len());
        if dice.step % 50 == 0 {
            let (ranks, reverse, mut seen) = (dice.range(model.len()), dice.below(2) == 0, Vec::new());
            set.view().for_each(ranks.clone(), reverse, |member, score| seen.push((score, member.to_vec())));
            if reverse {
                seen.reverse();
            }
            assert_eq!(seen, model[ranks]);
        }
    });
}

#[test]
fn lists_match_a_deque() {
    run(|dice, draft, model: &mut VecDeque<Vec<u8>>| {
        let mut list = ListMut::open(draft).unwrap();
        let (element, end, index) = (dice.name(), dice.end(), dice.below(model.len() + 1));
        assert_eq!(list.view().get(index), model.get(index).map(Vec::as_slice));
        match (dice.adds(), dice.below(100)) {
            (true, 0..20) if index < model.len() => {
                list.expect(iter::once(&element[..]));
                list.insert(index, end, &element);
                model.insert(index + usize::from(end == End::Back), element);
            }
            (true, 20..35) if index < model.len() => {
                list.expect(iter::once(&element[..]));
                list.set(index, &element);
                model[index] = element;
            }
            (true, _) => {
                let elements = [element, dice.name()];
                list.push(end, elements.iter().map(Vec::as_slice));
                elements.into_iter().for_each(|element| model.insert(end.range(model.len(), 0).start, element));
            }
            (false, 0) if dice.step > STEPS / 2 => {
                let range = dice.range(model.len());
                list.trim(range.clone());
                *model = model.drain(range).collect();
            }
            (false, 1..30) => {
                let most = dice.below(4);
                let mut indexes = (0..model.len()).filter(|&index| model[index] == element);
                let chosen: BTreeSet<_> = iter::from_fn(|| end.next(&mut indexes)).take(most).collect();
                assert_eq!(list.remove_equal(end, most, &element), chosen.len());
                chosen.into_iter().rev().for_each(|index| _ = model.remove(index));
            }
            (false, _) => list.pop(end, dice.below(4).min(model.len()), |element| {
                assert_eq!(model.remove(end.range(model.len(), 1).start).unwrap(), element);
            }),
        }
        assert_eq!(list.view().len(), model.len());
        if dice.step % 50 == 0 {
            let range = dice.range(model.len());
            assert!(list.view().range(range.clone()).eq(model.range(range)));
            assert!(list.view().iter().rev().eq(model.iter().rev()));
        }
    });
}

#[test]
fn a_scan_sees_every_member_that_stays_while_the_table_grows_and_shrinks() {
    let limits = Limits::default();
    let mut draft = Draft::new(&limits);
    let mut set = SetMut::open(&mut draft).unwrap();
    let stable: BTreeSet<_> = (0..500).map(|id| format!("stays{id}").into_bytes()).collect();
    stable.iter().for_each(|member| assert!(set.insert(Member::Text(member))));

    let (mut seen, mut cursor) = (BTreeSet::new(), 0);
    for round in 0.. {
        cursor = set.view().scan(cursor, 10, |member| _ = seen.insert(text(member)));
        if cursor == 0 {
            break;
        }
        for member in (0..300).map(|id| format!("{}:{id}", round % 20)) {
            assert!(if round % 40 < 20 {
                set.insert(Member::Text(member.as_bytes()))
            } else {
                set.remove(member.as_bytes())
            });
        }
    }
    assert!(stable.is_subset(&seen));
}

#[test]
fn a_builder_sorts_members_and_refuses_repeats() {
    let limits = Limits::default();
    for (len, encoding) in [(128, "listpack"), (129, "skiplist"), (3000, "skiplist")] {
        let build = |repeat: bool| {
            let mut builder = Builder::new(Kind::SortedSet, &limits);
            for id in (0..len).rev().chain(repeat.then_some(7)) {
                builder.scored_member(format!("{id:04}").as_bytes(), (id / 3) as f64);
            }
            builder.finish()
        };
        assert!(build(true).is_err());
        let value = build(false).unwrap().unwrap();
        let set = SortedSetRef::open(Some(value.value())).unwrap();
        assert_eq!(set.encoding(), encoding);
        assert!((0..len).all(|id| set.rank(format!("{id:04}").as_bytes()) == Some((id, (id / 3) as f64))));
    }
}

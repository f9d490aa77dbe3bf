//! Each grouping's promise, for any batches and any number of tasks.

use std::collections::{BTreeMap, BTreeSet};

use gale_spec::{Field, Grouping, Kind};
use proptest::prelude::*;

use super::Router;
use crate::batch::{Batch, BatchBuilder, Value};
use crate::key::{Key, Keys};

type Input = Vec<Vec<(Option<String>, Option<i64>)>>;

fn batches() -> impl Strategy<Value = Input> {
    let tuple = (prop::option::of("[aé]{0,2}|a{14,17}"), prop::option::of(0..3_i64));
    prop::collection::vec(prop::collection::vec(tuple, 1..40), 1..8)
}

fn task_counts() -> impl Strategy<Value = usize> {
    prop_oneof![1..10_usize, Just(720)]
}

/// For each tuple, the tasks that got it. Also checks that each task gets its tuples whole and in order.
fn deliver(grouping: &Grouping, sender: usize, tasks: usize, input: &Input) -> Vec<Vec<usize>> {
    let fields = [Field::new("text", Kind::String), Field::new("number", Kind::Int), Field::new("serial", Kind::Int)];
    let all = input.concat();
    let values = |serial: usize| {
        [
            all[serial].0.as_deref().map_or(Value::Null, Value::String),
            all[serial].1.map_or(Value::Null, Value::Int),
            Value::Int(serial as i64),
        ]
    };
    let (mut router, mut receivers, mut latest, mut start) =
        (Router::new(grouping, sender, tasks, &[]), vec![Vec::new(); all.len()], vec![-1; tasks], 0);
    for tuples in input {
        let (mut batch, serials) = (BatchBuilder::new(&fields), start..start + tuples.len());
        serials.clone().for_each(|serial| batch.push(values(serial)));
        let named: Vec<u32> = serials.map(|serial| (serial * 7 % tasks) as u32).collect();
        router.route(&batch.finish(), &named, |task, got| {
            for row in 0..got.rows() {
                let Value::Int(serial) = got.columns()[2].get(row) else { panic!("no serial") };
                assert!(std::mem::replace(&mut latest[task], serial) < serial);
                assert_eq!([0, 1, 2].map(|column| got.columns()[column].get(row)), values(serial as usize));
                receivers[serial as usize].push(task);
            }
        });
        start += tuples.len();
    }
    receivers
}

fn only(receivers: Vec<Vec<usize>>) -> Vec<usize> {
    assert!(receivers.iter().all(|tasks| tasks.len() == 1));
    receivers.concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

    #[test]
    fn shuffle_counts_never_differ_by_more_than_one(input in batches(), tasks in task_counts(), sender in 0..20_usize) {
        for grouping in [Grouping::Shuffle, Grouping::LocalOrShuffle] {
            let (mut got, mut counts) = (only(deliver(&grouping, sender, tasks, &input)).into_iter(), vec![0; tasks]);
            for batch in &input {
                got.by_ref().take(batch.len()).for_each(|task| counts[task] += 1);
                prop_assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1);
            }
        }
    }

    #[test]
    fn fields_gives_a_key_one_task_from_any_sender_and_batch(input in batches(), tasks in task_counts()) {
        let one_by_one: Input = input.concat().into_iter().map(|tuple| vec![tuple]).collect();
        for key in [vec![0], vec![1], vec![0, 1]] {
            let grouping = Grouping::Fields(key.clone());
            let got = only(deliver(&grouping, 0, tasks, &input));
            prop_assert_eq!(&got, &only(deliver(&grouping, 3, tasks, &one_by_one)));
            let mut owners = BTreeMap::new();
            for ((text, number), task) in input.concat().into_iter().zip(got) {
                prop_assert_eq!(*owners.entry((key.contains(&0).then_some(text), key.contains(&1).then_some(number))).or_insert(task), task);
            }
        }
    }

    #[test]
    fn partial_key_takes_the_less_used_of_a_keys_two_tasks(input in batches(), tasks in 2..10_usize) {
        let grouping = Grouping::PartialKey(vec![0]);
        let mut sent = vec![0; tasks];
        for (tuple, task) in input.concat().into_iter().zip(only(deliver(&grouping, 0, tasks, &input))) {
            let pair: BTreeSet<usize> = only(deliver(&grouping, 1, tasks, &vec![vec![tuple; 6]])).into_iter().collect();
            prop_assert!(pair.len() == 2 && pair.contains(&task) && pair.iter().all(|other| sent[task] <= sent[*other]));
            sent[task] += 1;
        }
    }

    #[test]
    fn all_global_and_direct_go_where_they_say(input in batches(), tasks in task_counts()) {
        prop_assert!(deliver(&Grouping::All, 1, tasks, &input).iter().all(|got| got.iter().copied().eq(0..tasks)));
        prop_assert!(only(deliver(&Grouping::Global, 1, tasks, &input)).iter().all(|task| *task == 0));
        prop_assert!(only(deliver(&Grouping::Direct, 1, tasks, &input)).iter().enumerate().all(|(serial, task)| *task == serial * 7 % tasks));
    }
}

fn keys_of(kind: Kind, values: impl IntoIterator<Item = Value<'static>>) -> Vec<Key> {
    let mut batch = BatchBuilder::new(&[Field::new("key", kind)]);
    values.into_iter().for_each(|value| batch.push([value]));
    let batch: Batch = batch.finish();
    Keys::new(&batch, &[0]).iter().collect()
}

#[test]
fn consecutive_keys_spread_evenly_over_the_groups() {
    let mut counts = [0; 720];
    keys_of(Kind::Int, (0..720_000).map(Value::Int)).iter().for_each(|key| counts[key.group()] += 1);
    assert!(counts.iter().all(|count| (850..1150).contains(count)));
}

#[test]
fn equal_floats_are_one_key() {
    let keys = keys_of(Kind::Float, [0.0, -0.0, f64::NAN, -f64::NAN].map(Value::Float));
    assert!(keys[0].cell == keys[1].cell && keys[2].cell == keys[3].cell && keys[0].cell != keys[2].cell);
}

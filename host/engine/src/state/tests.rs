//! The table against a map from the standard library.

use std::collections::HashMap;

use gale_spec::{Field, Kind};
use proptest::prelude::*;

use super::{Delta, Table};
use crate::batch::{Batch, BatchBuilder, Value};
use crate::component::KeyedChanges;

type Row = (Option<i64>, Option<String>);

#[derive(Clone, Debug)]
enum Change {
    Leave,
    Write(Option<i64>, Option<usize>),
    Delete,
}

fn fields() -> [Field; 2] {
    [Field::new("number", Kind::Int), Field::new("text", Kind::String)]
}

fn values(row: &Row) -> [Value<'_>; 2] {
    [row.0.map_or(Value::Null, Value::Int), row.1.as_deref().map_or(Value::Null, Value::String)]
}

fn key_batch(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Batch {
    let mut batch = BatchBuilder::new(&fields()[1..]);
    keys.into_iter().for_each(|key| batch.push([Value::String(key.as_ref())]));
    batch.finish()
}

/// Makes one call on both the table and the model, and checks what the table hands out.
fn call(table: &mut Table, model: &mut HashMap<String, Row>, tuples: &[(String, Change)]) -> usize {
    let keyed = table.fetch(&key_batch(tuples.iter().map(|(key, _)| key)), &[0]);
    let (mut places, mut written, mut rows, mut deleted) =
        (HashMap::new(), Vec::new(), BatchBuilder::new(&fields()), Vec::new());
    for ((key, change), place) in tuples.iter().zip(&keyed.keys) {
        let next = places.len() as u32;
        assert_eq!(*places.entry(key).or_insert(next), *place);
        if *place != next {
            continue;
        }
        assert_eq!(keyed.known[*place as usize] == 1, model.contains_key(key));
        assert_eq!(
            [0, 1].map(|column| keyed.rows.columns()[column].get(*place as usize)),
            values(model.get(key).unwrap_or(&(None, None)))
        );
        match change {
            Change::Leave => {}
            Change::Write(number, length) => {
                let row = (*number, length.map(|length| key.chars().cycle().take(length).collect()));
                rows.push(values(&row));
                written.push(*place);
                model.insert(key.clone(), row);
            }
            Change::Delete => {
                deleted.extend([*place, *place]);
                model.remove(key);
            }
        }
    }
    table.store(&KeyedChanges { written: written.into(), rows: rows.finish(), deleted: deleted.into() });
    assert_eq!(table.len(), model.len());
    keyed.keys.len()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(60) })]

    #[test]
    fn any_calls_leave_the_table_equal_to_a_map(calls in prop::collection::vec(prop::collection::vec((
        "(x{13})?[ab\0]{0,4}",
        prop_oneof![Just(Change::Leave), Just(Change::Delete), (any::<Option<i64>>(), prop::option::of(0..5000_usize)).prop_map(|(number, length)| Change::Write(number, length))],
    ), 1..60), 1..40)) {
        let (mut table, mut model) = (Table::new(&fields()), HashMap::new());
        for tuples in &calls {
            call(&mut table, &mut model, tuples);
            // Now and then a field is dropped and added again, as by two swaps.
            if let dropped @ 0..2 = tuples.len() % 11 {
                let rest = [fields()[1 - dropped].clone()];
                table.refit(&fields(), &rest);
                table.refit(&rest, &fields());
                model.values_mut().for_each(|row| if dropped == 0 { row.0 = None } else { row.1 = None });
            }
        }
    }
}

#[test]
fn many_keys_survive_growing_and_deleting() {
    let (mut table, mut model) = (Table::new(&fields()), HashMap::new());
    for change in [
        |n| Change::Write(Some(n), None),
        |n| if n % 3 == 0 { Change::Leave } else { Change::Delete },
        |_| Change::Leave,
    ] {
        let tuples: Vec<_> = (0..100_000).map(|n| (n.to_string(), change(n))).collect();
        tuples.chunks(4000).for_each(|tuples| _ = call(&mut table, &mut model, tuples));
    }
    assert_eq!(table.len(), 33_334);
}

#[test]
fn a_delta_keeps_a_field_that_is_dropped_while_it_is_copied() {
    let (mut table, mut model) = (Table::new(&fields()[..1]), HashMap::new());
    table.refit(&fields()[..1], &fields());
    let tuples = |change: Change| (0..5000).map(|n| (n.to_string(), change.clone())).collect::<Vec<_>>();
    call(&mut table, &mut model, &tuples(Change::Write(Some(1), Some(40))));
    table.begin_delta();
    let at_barrier = model.clone();
    table.refit(&[], &fields());
    model.values_mut().for_each(|row| *row = (None, None));
    call(&mut table, &mut model, &tuples(Change::Write(Some(2), Some(7)))[..2500]);
    assert_restores(&[table.finish_delta().unwrap()], &at_barrier);
}

#[test]
fn a_call_gets_only_as_many_tuples_as_have_a_bounded_state() {
    let (mut table, mut model) = (Table::new(&fields()), HashMap::new());
    let tuples = |change: Change| ["a", "b", "a", "c", "new", "b"].map(|key| (key.to_owned(), change.clone()));
    call(&mut table, &mut model, &tuples(Change::Write(None, Some(600_000)))[..4]);
    assert_eq!(call(&mut table, &mut model, &tuples(Change::Leave)), 3);
}

/// Applies a chain of segments to an empty table, and checks that it then holds just the model.
fn assert_restores(chain: &[Delta], model: &HashMap<String, Row>) {
    let mut table = Table::new(&fields());
    for delta in chain {
        table.load(&delta.deleted, true);
        delta.written.iter().for_each(|batch| table.load(batch, false));
    }
    let tuples: Vec<_> = model.keys().map(|key| (key.clone(), Change::Leave)).collect();
    let mut model = model.clone();
    tuples.chunks(4000).for_each(|tuples| _ = call(&mut table, &mut model, tuples));
}

#[test]
fn a_chain_of_deltas_restores_the_table_and_stays_in_proportion_to_it() {
    const KEYS: usize = 400_000;
    let (mut table, mut model, mut random) = (Table::new(&fields()), HashMap::new(), fastrand::Rng::with_seed(1));
    let key =
        |n: usize| if n.is_multiple_of(5) { format!("a key that is too long for a cell {n}") } else { n.to_string() };
    let all: Vec<_> = (0..KEYS).map(|n| (key(n), Change::Write(Some(0), None))).collect();
    all.chunks(4000).for_each(|tuples| _ = call(&mut table, &mut model, tuples));
    let (mut chain, mut written) = (vec![table.take_delta().unwrap()], Vec::new());
    assert!(table.take_delta().is_none());
    for epoch in 0..70 {
        for _ in 0..2 {
            let mut change = |_| {
                (
                    key(random.usize(..KEYS)),
                    if random.u8(..4) == 0 {
                        Change::Delete
                    } else {
                        Change::Write(Some(epoch), Some(random.usize(..9)))
                    },
                )
            };
            call(&mut table, &mut model, &(0..KEYS / 200).map(&mut change).collect::<Vec<_>>());
        }
        // The delta has the rows as they were when it began, whatever happens to them while it is copied.
        table.begin_delta();
        let at_barrier = (epoch % 11 == 0).then(|| model.clone());
        for change in [Change::Delete, Change::Write(None, Some(3))] {
            let some: Vec<_> = (0..300).map(|n| (key(n * 1300 + epoch as usize / 2), change.clone())).collect();
            call(&mut table, &mut model, &some);
            table.copy_some();
        }
        let delta = table.finish_delta().unwrap();
        written.push(delta.written.iter().map(Batch::rows).sum::<usize>());
        chain.drain(..chain.len() + 1 - delta.chain_length);
        chain.push(delta);
        assert!(
            chain.len() < 30
                && chain.iter().flat_map(|delta| &delta.written).map(Batch::rows).sum::<usize>() < 3 * KEYS
        );
        at_barrier.iter().for_each(|model| assert_restores(&chain, model));
    }
    written.sort_unstable();
    assert!(written[written.len() / 2] <= KEYS / 100 + 300, "most commits write only what changed: {written:?}");
}

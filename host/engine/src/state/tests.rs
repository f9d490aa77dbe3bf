//! The table against a map from the standard library.

use std::collections::HashMap;

use gale_spec::{Field, Kind};
use proptest::prelude::*;

use super::Table;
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
fn a_call_gets_only_as_many_tuples_as_have_a_bounded_state() {
    let (mut table, mut model) = (Table::new(&fields()), HashMap::new());
    let tuples = |change: Change| ["a", "b", "a", "c", "new", "b"].map(|key| (key.to_owned(), change.clone()));
    call(&mut table, &mut model, &tuples(Change::Write(None, Some(600_000)))[..4]);
    assert_eq!(call(&mut table, &mut model, &tuples(Change::Leave)), 3);
}

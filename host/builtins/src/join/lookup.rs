//! `kind: lookup`. The table is ordinary keyed state, so an instance holds nothing.

use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Call, Cause, Emitted, Fault, KeyedChanges, Step, TaskContext, Value};

use super::Layout;

#[derive(Clone)]
pub(super) struct Lookup {
    /// The table is its right side.
    pub layout: Arc<Layout>,
    pub table_port: usize,
    /// The table's field that says whether a row is deleted.
    pub op: Option<usize>,
}

#[async_trait]
impl BoltFactory for Lookup {
    async fn open(&self, _: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Bolt for Lookup {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        Ok(if call.cause == Cause::Tuples(self.table_port) { self.update(&call) } else { self.look_up(&call) })
    }
}

impl Lookup {
    fn update(&self, Call { input, keyed, .. }: &Call<'_>) -> Step {
        let (table, mut latest) = (&self.layout.sides[1], vec![None; keyed.known.len()]);
        for (row, key) in keyed.keys.iter().enumerate().filter(|(row, _)| !table.has_null_key(input, *row)) {
            latest[*key as usize] = Some(row as u32);
        }
        let is_delete = |row: u32| {
            let op = self.op.map(|op| input.columns()[op].get(row as usize));
            matches!(op, Some(Value::String(op)) if op.eq_ignore_ascii_case("delete"))
        };
        let changes = || (0..).zip(&latest).filter_map(|(key, row)| Some((key, (*row)?)));
        let (written, rows): (Vec<u32>, Vec<u32>) = changes().filter(|(_, row)| !is_delete(*row)).unzip();
        let deleted = changes().filter(|(_, row)| is_delete(*row)).map(|(key, _)| key).collect();
        let keyed = KeyedChanges { written: written.into(), rows: input.project(&table.rest).gather(&rows), deleted };
        Step { consumed: input.rows(), keyed, ..Step::default() }
    }

    fn look_up(&self, Call { input, keyed, output_budget, .. }: &Call<'_>) -> Step {
        let mut bytes = 0;
        let last = keyed.keys.iter().position(|key| {
            bytes += keyed.rows.bytes_at(*key as usize);
            bytes > *output_budget
        });
        let (consumed, own) = (last.map_or(input.rows(), |last| last + 1), &self.layout.sides[0]);
        let tuples = input.project(&[&own.key[..], &own.rest].concat()).slice(0, consumed);
        let results = tuples.beside(keyed.rows.gather(&keyed.keys[..consumed]));
        Step { consumed, streams: vec![Emitted::caused(results, (0..consumed as u32).collect())], ..Step::default() }
    }
}

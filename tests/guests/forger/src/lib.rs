//! A bolt written against the bare contract, which breaks it in another way for each number from 1 on.

use gale::internal::bolt_world::exports::gale::component::processor::{Call, Failure, Guest, KeyedChanges, Step};
use gale::internal::bolt_world::gale::component::types::{Batch, Column, Emitted, Problem, Task};

const DESCRIPTION: &str = r#"{"version": 1,
  "ports": [{"name": "default", "fields": [{"name": "n", "kind": "int"}]}],
  "streams": [{"name": "default", "fields": [{"name": "text", "kind": "string"}, {"name": "json", "kind": "json"}]}]}"#;

fn numbers(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

pub struct Forger;

impl Guest for Forger {
    fn describe() -> String {
        DESCRIPTION.to_owned()
    }

    fn open(_: Task, _: Batch, _: Option<Batch>) -> Result<(), Problem> {
        Ok(())
    }

    /// It takes one row a call, and emits two tuples for it.
    fn process(call: Call) -> Result<Step, Problem> {
        let column = |values: &str| Column { nulls: Vec::new(), offsets: numbers(&[0, 2, 4]), values: values.into() };
        let tuples = Batch { rows: 2, columns: vec![column("éé"), column("{}[]")] };
        let mut step = Step {
            consumed: 1,
            streams: vec![Emitted { tuples, causes: numbers(&[0, 0]), targets: Vec::new() }],
            keyed: KeyedChanges {
                written: Vec::new(),
                rows: Batch { rows: 0, columns: Vec::new() },
                deleted: Vec::new(),
            },
            task_state: None,
            failures: Vec::new(),
        };
        let emitted = &mut step.streams[0];
        match call.input.columns[0].values[0] {
            1 => emitted.tuples.columns[0].offsets = numbers(&[0, u32::MAX, 4]),
            2 => emitted.tuples.columns[0].offsets = numbers(&[0, 2, 400]),
            3 => emitted.tuples.columns[0].offsets = numbers(&[0, 1, 4]),
            4 => emitted.tuples.columns[0].offsets = vec![0],
            5 => emitted.tuples.columns[0].values = vec![0xff; 4],
            6 => emitted.tuples.columns[1].values = "{{]]".into(),
            7 => emitted.tuples.columns[0].nulls = vec![0],
            8 => emitted.tuples.columns.clear(),
            9 => emitted.tuples.rows = u32::MAX,
            10 => emitted.causes = numbers(&[0, 9999]),
            11 => step.streams.clear(),
            12 => step.consumed = 0,
            13 => step.consumed = u32::MAX,
            14 => step.keyed.deleted = numbers(&[0]),
            15 => step.failures.push(Failure { row: 77777, problem: Problem::Failed(String::new()) }),
            _ => {}
        }
        Ok(step)
    }
}

#[cfg(target_family = "wasm")]
gale::internal::bolt_world::export_bolt!(Forger);

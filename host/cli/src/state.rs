//! `gale state`: prints what a component has committed.

use gale_builtins::RowPrinter;
use gale_engine::{Batch, Committed, Rows};
use gale_spec::Field;

use crate::arguments::Topology;
use crate::exit::Exit;
use crate::{manage, terminal};

pub fn show(Topology { name, target }: &Topology, component: &str, key: &[String], as_json: bool) -> Result<(), Exit> {
    let Committed { epoch, state } = manage::with_client(target, async |client| {
        Ok(Committed::read(client.store(name).await?, name, component).await?)
    })?;
    // A key is that of the keyed state if there is any, and otherwise a task or a split.
    let state = &state[..if key.is_empty() { state.len() } else { state.len().min(1) }];
    if let Some(rows) = state.first().filter(|rows| !key.is_empty() && key.len() != rows.key_width) {
        let names: Vec<&str> = Field::names(&rows.fields[..rows.key_width]).collect();
        return Err(Exit::Usage(format!(
            "the key of `{component}` needs one value for each of `{}`",
            names.join("`, `")
        )));
    }
    let mut is_any_shown = false;
    for rows in state {
        let mut printer = RowPrinter::new(&distinct_fields(rows), as_json);
        for batch in rows.batches.iter().map(|batch| with_key(batch, key)).filter(|batch| batch.rows() > 0) {
            terminal::print(printer.text(&batch).trim_end_matches('\n'))?;
            is_any_shown = true;
        }
    }
    if !is_any_shown && !as_json {
        terminal::tell(&format!(
            "`{component}` has no state{} at epoch {epoch}",
            if key.is_empty() { "" } else { " for that key" }
        ));
    }
    Ok(())
}

/// A field of the key that shares its name with one of the state is shown as `key.NAME`.
fn distinct_fields(rows: &Rows) -> Vec<Field> {
    let (key, state) = rows.fields.split_at(rows.key_width);
    let rename = |field: &Field| {
        if Field::position(state, &field.name).is_some() {
            Field::new(format!("key.{}", field.name), field.kind)
        } else {
            field.clone()
        }
    };
    key.iter().map(rename).chain(state.iter().cloned()).collect()
}

/// The rows whose first values are spelt as `key`.
fn with_key(batch: &Batch, key: &[String]) -> Batch {
    let mut text = Vec::new();
    let has_key = |row: &u32| {
        key.iter().zip(batch.columns()).all(|(wanted, column)| {
            text.clear();
            column.get(*row as usize).write_text(&mut text);
            text == wanted.as_bytes()
        })
    };
    batch.gather(&(0..batch.rows() as u32).filter(has_key).collect::<Vec<_>>())
}

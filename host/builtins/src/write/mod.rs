//! From tuples to text, in the formats `jsonl`, `csv`, `lines` and `table`.

mod csv;
mod layout;
mod table;

use gale_engine::{Batch, Call, Cause, RowFailure, Step, Value};

pub(crate) use csv::is_formula;
pub(crate) use layout::Layout;
use table::Table;

#[derive(Clone)]
enum Style {
    /// For each port and each of its fields, all that comes before the value.
    Jsonl(Vec<Vec<Vec<u8>>>),
    Csv {
        escape_formulas: bool,
    },
    Lines,
    Table(Table),
}

/// Writes the tuples of a sink's inputs.
#[derive(Clone)]
pub(crate) struct Encoder {
    layout: Layout,
    style: Style,
}

impl Encoder {
    pub fn jsonl(layout: Layout) -> Self {
        let keys = |port: &Vec<Option<usize>>| {
            let present = layout.names.iter().zip(port).filter(|(_, column)| column.is_some());
            let key = |(place, (name, _)): (usize, (&String, _))| {
                format!("{}{}:", if place == 0 { "" } else { "," }, serde_json::json!(name)).into_bytes()
            };
            present.enumerate().map(key).collect()
        };
        Self { style: Style::Jsonl(layout.ports.iter().map(keys).collect()), layout }
    }

    pub fn csv(layout: Layout, escape_formulas: bool) -> Self {
        Self { layout, style: Style::Csv { escape_formulas } }
    }

    pub fn lines(layout: Layout) -> Result<Self, String> {
        match layout.names.as_slice() {
            [_] => Ok(Self { layout, style: Style::Lines }),
            names => Err(format!(
                "`lines` writes one field, and there are {}; choose it, as in `columns: [{}]`",
                names.len(),
                names.first().map_or("FIELD", |name| name)
            )),
        }
    }

    pub fn table(layout: Layout) -> Self {
        Self { style: Style::Table(Table::new(&layout)), layout }
    }

    /// What comes before the first tuple. A table's header fits the tuples that it has seen.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let names = self.layout.names.iter().map(|name| Value::String(name));
        match &self.style {
            Style::Csv { escape_formulas } => csv::write_row(names, *escape_formulas, &mut out),
            Style::Table(table) => table.write_row(names, &mut out),
            Style::Jsonl(_) | Style::Lines => {}
        }
        out
    }

    /// Appends the call's tuples to `out`, and returns the step that a sink makes of that.
    pub fn encode(&mut self, call: &Call<'_>, out: &mut Vec<u8>) -> Step {
        let Cause::Tuples(port) = call.cause else { return Step::default() };
        let (batch, rows) = (call.input, 0..call.input.rows());
        let columns = &self.layout.ports[port];
        let values = |row: usize| {
            columns.iter().map(move |column| column.map_or(Value::Null, |column| batch.columns()[column].get(row)))
        };
        match &mut self.style {
            Style::Jsonl(keys) => rows.for_each(|row| write_object(batch, row, &keys[port], out)),
            Style::Csv { escape_formulas } => rows.for_each(|row| csv::write_row(values(row), *escape_formulas, out)),
            Style::Lines => return write_lines(rows.flat_map(values), call.stop_at_failure, out),
            Style::Table(table) => {
                rows.clone().for_each(|row| table.widen(values(row)));
                rows.for_each(|row| table.write_row(values(row), out));
            }
        }
        Step { consumed: batch.rows(), ..Step::default() }
    }
}

fn write_object(batch: &Batch, row: usize, keys: &[Vec<u8>], out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, column) in keys.iter().zip(batch.columns()) {
        out.extend_from_slice(key);
        column.get(row).write_json(out);
    }
    out.extend_from_slice(b"}\n");
}

/// A value with a line break would be read back as two, so its tuple fails.
fn write_lines<'a>(values: impl Iterator<Item = Value<'a>>, stop_at_failure: bool, out: &mut Vec<u8>) -> Step {
    let mut step = Step::default();
    for (row, value) in values.enumerate() {
        step.consumed += 1;
        if matches!(value, Value::String(text) if text.contains('\n')) {
            step.failures.push(RowFailure {
                row,
                cause: "the value has a line break, which `format: lines` cannot write".to_owned(),
                unavailable: false,
            });
            if stop_at_failure {
                break;
            }
        } else {
            value.write_text(out);
            out.push(b'\n');
        }
    }
    step
}

/// Runs I/O that may block, while the executor's thread does other work.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

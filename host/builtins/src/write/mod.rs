//! From tuples to text, in the formats `jsonl`, `csv`, `lines` and `table`.

mod csv;
mod layout;
mod table;

use gale_engine::{Batch, Call, Cause, KeyedState, RowFailure, Step, Value};
use gale_spec::{Description, Field, Problems, Request};
use serde::Deserialize;

pub(crate) use csv::is_formula;
use layout::Layout;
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

/// The setting `format` of a bolt that writes text.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Jsonl,
    Csv,
    Lines,
    Table,
}

impl Encoder {
    /// The encoder for a bolt's inputs and `columns`, and the description that goes with it.
    pub fn read(
        request: &Request<'_>,
        format: Format,
        escape_formulas: Option<bool>,
        problems: &mut Problems,
    ) -> Option<(Self, Description)> {
        let (layout, description) = Layout::read(request, problems)?;
        let encoder = match format {
            Format::Jsonl => Self::jsonl(layout),
            Format::Csv => Self::csv(layout, escape_formulas.unwrap_or(true)),
            Format::Lines => problems.accept(request.with.span_of("format"), Self::lines(layout))?,
            Format::Table => Self::table(layout),
        };
        Some((encoder, description))
    }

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

    /// Appends the call's tuples to `out`, up to the one that makes it `room` bytes long, and returns
    /// the step that a sink makes of that.
    pub fn encode(&mut self, call: &Call<'_>, room: usize, out: &mut Vec<u8>) -> Step {
        let (Cause::Tuples(port), batch, mut step) = (call.cause, call.input, Step::default()) else {
            return Step::default();
        };
        let columns = &self.layout.ports[port];
        let values = |row: usize| {
            columns.iter().map(move |column| column.map_or(Value::Null, |column| batch.columns()[column].get(row)))
        };
        if let Style::Table(table) = &mut self.style {
            (0..batch.rows()).for_each(|row| table.widen(values(row)));
        }
        for row in 0..batch.rows() {
            match &self.style {
                Style::Jsonl(keys) => write_object(batch, row, &keys[port], out),
                Style::Csv { escape_formulas } => csv::write_row(values(row), *escape_formulas, out),
                Style::Table(table) => table.write_row(values(row), out),
                Style::Lines => step.failures.extend(write_line(values(row), out).err().map(|cause| RowFailure {
                    row,
                    cause,
                    unavailable: false,
                })),
            }
            step.consumed += 1;
            if out.len() >= room || (call.stop_at_failure && !step.failures.is_empty()) {
                break;
            }
        }
        step
    }
}

/// Writes rows of one shape for a command to print, as the bolt `stdout` would.
pub struct RowPrinter {
    encoder: Encoder,
    has_header: bool,
}

impl RowPrinter {
    /// For a table, or for JSON Lines.
    pub fn new(fields: &[Field], as_json: bool) -> Self {
        let layout = Layout {
            names: Field::names(fields).map(str::to_owned).collect(),
            kinds: Field::kinds(fields),
            ports: vec![(0..fields.len()).map(Some).collect()],
        };
        Self::of(if as_json { Encoder::jsonl(layout) } else { Encoder::table(layout) })
    }

    pub(crate) fn of(encoder: Encoder) -> Self {
        Self { encoder, has_header: false }
    }

    /// The call's lines, after the header if they are the first.
    pub(crate) fn lines(&mut self, call: &Call<'_>) -> (Vec<u8>, Step) {
        let mut lines = Vec::new();
        let step = self.encoder.encode(call, usize::MAX, &mut lines);
        if !std::mem::replace(&mut self.has_header, true) {
            lines.splice(..0, self.encoder.header());
        }
        (lines, step)
    }

    /// The lines for these rows, after the header if they are the first.
    pub fn text(&mut self, input: &Batch) -> String {
        let call = Call {
            cause: Cause::Tuples(0),
            input,
            keyed: &KeyedState::default(),
            watermark: gale_engine::DAWN,
            stop_at_failure: false,
            output_budget: usize::MAX,
        };
        String::from_utf8_lossy(&self.lines(&call).0).into_owned()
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
fn write_line<'a>(values: impl Iterator<Item = Value<'a>>, out: &mut Vec<u8>) -> Result<(), String> {
    for value in values {
        if matches!(value, Value::String(text) if text.contains('\n')) {
            return Err("the value has a line break, which `format: lines` cannot write".to_owned());
        }
        value.write_text(out);
    }
    out.push(b'\n');
    Ok(())
}

//! Rows for a person to read. They are printed as they come, so a column widens when it must.

use gale_engine::Value;
use gale_spec::Kind;
use unicode_width::UnicodeWidthStr;

use super::Layout;

const GAP: usize = 2;
/// One long value does not push every later row this far or further.
const WIDEST_COLUMN: usize = 60;

#[derive(Clone)]
pub(super) struct Table {
    /// Each column's width, and whether it is aligned to the right.
    columns: Vec<(usize, bool)>,
}

impl Table {
    pub fn new(layout: &Layout) -> Self {
        let column = |(name, kind): (&String, &Kind)| {
            let (usual_width, is_number) = match kind {
                Kind::Int => (7, true),
                Kind::Float => (12, true),
                Kind::Bool => (5, false),
                Kind::Time => (20, false),
                Kind::String | Kind::Bytes | Kind::Json => (16, false),
            };
            (name.width().max(usual_width), is_number)
        };
        Self { columns: layout.names.iter().zip(&layout.kinds).map(column).collect() }
    }

    pub fn widen<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) {
        let mut cell = Vec::new();
        for ((width, _), value) in self.columns.iter_mut().zip(values) {
            cell.clear();
            *width = write_cell(value, &mut cell).min(WIDEST_COLUMN).max(*width);
        }
    }

    pub fn write_row<'a>(&self, values: impl Iterator<Item = Value<'a>>, out: &mut Vec<u8>) {
        // Spaces are owed until there is something to put after them.
        let mut owed = 0;
        for ((width, is_number), value) in self.columns.iter().zip(values) {
            let start = out.len();
            let padding = width.saturating_sub(write_cell(value, out));
            owed += if *is_number { padding } else { 0 };
            if out.len() > start {
                out.resize(out.len() + owed, b' ');
                out[start..].rotate_right(std::mem::take(&mut owed));
            }
            owed += GAP + if *is_number { 0 } else { padding };
        }
        out.push(b'\n');
    }
}

/// Returns the cell's width. Control characters are escaped, so that a value cannot steer a terminal.
fn write_cell(value: Value<'_>, out: &mut Vec<u8>) -> usize {
    let start = out.len();
    value.write_text(out);
    if out[start..].iter().all(|byte| (b' '..=b'~').contains(byte)) {
        return out.len() - start;
    }
    let text = gale_engine::printable(&String::from_utf8_lossy(&out.split_off(start)));
    out.extend_from_slice(text.as_bytes());
    text.width()
}

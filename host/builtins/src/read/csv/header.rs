//! Finds a file's header, and from it how the file is written.

use gale_spec::suggest;

use super::cut::Cutter;
use crate::read::decoder::{Record, Rest, text};
use crate::read::schema::Schema;

/// The earliest wins a tie.
const SEPARATORS: [u8; 4] = *b",;\t|";
const HEADER_SEARCH_ROWS: usize = 20;

/// A name with no regard to letter case, padding, or what stands between its words.
fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// How a file is written, as its header shows.
#[derive(Clone, Copy, Default)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Spaces around a cell only line it up.
    pub is_padded: bool,
    /// Even a null may be in quotes.
    pub quotes_all: bool,
}

/// A row that may be the header.
struct Candidate {
    dialect: Dialect,
    names: Vec<String>,
    /// For each field, the columns that it may mean.
    matches: Vec<Vec<usize>>,
    /// All of the input up to its end.
    record: Record,
    raw: Vec<u8>,
}

impl Candidate {
    fn new(dialect: Dialect, names: Vec<String>, record: Record, raw: &[u8], schema: &Schema) -> Self {
        let folded_names: Vec<String> = names.iter().map(|name| folded(name)).collect();
        let among = |names: &[String], wanted: &str| {
            (0..names.len()).filter(|column| names[*column] == wanted).collect::<Vec<_>>()
        };
        let columns = |from: &str| {
            Some(among(&names, from))
                .filter(|exact| !exact.is_empty())
                .unwrap_or_else(|| among(&folded_names, &folded(from)))
        };
        let matches = schema.sources.iter().map(|source| columns(&source.from)).collect();
        Self { dialect, names, matches, record, raw: raw.trim_ascii_end().to_vec() }
    }

    fn found(&self) -> usize {
        self.matches.iter().filter(|columns| !columns.is_empty()).count()
    }
}

#[derive(Default)]
pub(super) struct Header {
    pub dialect: Dialect,
    /// For each field, its column.
    pub columns: Vec<usize>,
    /// The number of columns, without nameless ones at the end.
    pub named_width: usize,
    pub full_width: usize,
    pub raw: Vec<u8>,
}

impl Header {
    /// The header is the first row that names every field, under whichever separator. Also returns
    /// the input up to its end. `None` if more input is needed to tell.
    pub fn find(input: Rest<'_>, schema: &Schema) -> Result<Option<(Self, Record)>, String> {
        let (mut best, mut may_come, mut cells) = (None::<Candidate>, false, Vec::new());
        let rank = |row: &Candidate| {
            (row.found(), std::cmp::Reverse(if row.found() > 0 { row.record.length } else { 0 }), row.names.len())
        };
        for separator in SEPARATORS {
            let (mut length, mut lines, mut rows) = (0, 0, 0);
            while rows < HEADER_SEARCH_ROWS && length < input.bytes.len() {
                cells.clear();
                let Some(record) = Cutter::new(input.skip(length), separator).record(&mut cells) else { break };
                let raw = &input.bytes[length..][..record.length];
                (length, lines) = (length + record.length, lines + record.lines);
                if record.fault.is_none() && cells.iter().all(|cell| cell.is_blank(raw)) {
                    continue;
                }
                rows += 1;
                let names: Vec<String> = match text(raw) {
                    Ok(row) if record.fault.is_none() => cells.iter().map(|cell| cell.text(row).into_owned()).collect(),
                    _ => Vec::new(),
                };
                let is_padded = cells.iter().zip(&names).any(|(cell, name)| !cell.is_quoted && name.trim() != name);
                let dialect = Dialect { separator, is_padded, quotes_all: cells.iter().all(|cell| cell.is_quoted) };
                let row = Candidate::new(dialect, names, Record { length, lines, fault: None }, raw, schema);
                best = Some(best.filter(|best| rank(best) >= rank(&row)).unwrap_or(row));
            }
            may_come |= rows < HEADER_SEARCH_ROWS && !input.is_all;
        }
        match best {
            Some(header) if header.found() == schema.sources.len() => Self::new(header, schema).map(Some),
            _ if may_come => Ok(None),
            Some(nearest) => Err(missing_columns(&nearest, input, schema)),
            // An input with nothing in it has no tuples, and so needs no header.
            None => Ok(Some((Self::default(), Record { length: input.bytes.len(), lines: 0, fault: None }))),
        }
    }

    fn new(header: Candidate, schema: &Schema) -> Result<(Self, Record), String> {
        if let Some((source, _)) = schema.sources.iter().zip(&header.matches).find(|(_, columns)| columns.len() > 1) {
            return Err(format!("the header has more than one column `{}`", source.from));
        }
        let found = Self {
            dialect: header.dialect,
            columns: header.matches.concat(),
            named_width: header.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
            full_width: header.names.len(),
            raw: header.raw,
        };
        Ok((found, header.record))
    }
}

fn missing_columns(nearest: &Candidate, input: Rest<'_>, schema: &Schema) -> String {
    if nearest.found() == 0 && input.line().is_some_and(|(line, _)| text(line).is_err()) {
        return "the first line is not UTF-8".to_owned();
    }
    let missing = schema.sources.iter().zip(&nearest.matches).filter(|(_, columns)| columns.is_empty());
    let names = || nearest.names.iter().map(|name| &name[..name.floor_char_boundary(80)]);
    let causes: Vec<String> = missing
        .map(|(source, _)| format!("no column `{}` ({})", source.from, suggest(&source.from, names())))
        .collect();
    format!("the header on line {} has {}", nearest.record.lines, causes.join(", and "))
}

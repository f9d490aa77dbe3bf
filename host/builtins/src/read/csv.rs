//! The format `csv`. Cells are cut here rather than by a library, because those forgive a stray
//! quote by swallowing the lines after it, and do not tell an empty cell from `""`.

use std::borrow::Cow;
use std::ops::Range;

use gale_engine::{BatchBuilder, Value};
use gale_spec::suggest;

use super::decoder::{MAX_RECORD_BYTES, Record, Rest, text};
use super::schema::Schema;
use crate::write::is_formula;

/// The earliest wins a tie.
const SEPARATORS: [u8; 4] = *b",;\t|";
const HEADER_SEARCH_ROWS: usize = 20;
const MAX_COLUMNS: usize = 16_384;

struct Cell {
    /// Without the quotes around it.
    place: Range<usize>,
    is_quoted: bool,
}

impl Cell {
    fn text<'a>(&self, record: &'a str) -> Cow<'a, str> {
        let text = &record[self.place.clone()];
        if self.is_quoted && text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    fn is_blank(&self, record: &[u8]) -> bool {
        record[self.place.clone()].trim_ascii().is_empty()
    }
}

/// Fills `cells` with those of the first record, if it is all here. A record with a fault is cut
/// back to its first line, so that the fault costs no other.
fn cut(rest: Rest<'_>, separator: u8, cells: &mut Vec<Cell>) -> Option<Record> {
    let bytes = rest.bytes;
    let faulty =
        |cause: &str| rest.line().map(|(_, length)| Record { length, lines: 1, fault: Some(cause.to_owned()) });
    let after_spaces = |at: usize| at + bytes[at..].iter().take_while(|byte| **byte == b' ').count();
    let cell_end = |at: usize| match bytes[at..].iter().position(|byte| *byte == separator || *byte == rest.line_end) {
        Some(length) => Some(at + length),
        None => rest.is_all.then_some(bytes.len()),
    };
    let (mut start, mut lines) = (0, 1);
    cells.clear();
    loop {
        let opening = after_spaces(start);
        let end = if bytes.get(opening) == Some(&b'"') {
            let Some(closing) = closing_quote(bytes, opening + 1) else {
                return if rest.is_all || bytes.len() > MAX_RECORD_BYTES {
                    faulty("a quote is never closed")
                } else {
                    None
                };
            };
            let end = cell_end(closing + 1)?;
            if !bytes[closing + 1..end].trim_ascii().is_empty() {
                return faulty("a quote is not closed, or text follows it; a quote within quotes is written twice");
            }
            lines += memchr::memchr_iter(rest.line_end, &bytes[opening..closing]).count() as u64;
            cells.push(Cell { place: opening + 1..closing, is_quoted: true });
            end
        } else {
            let end = cell_end(start)?;
            let has_return = bytes.get(end) != Some(&separator) && bytes[start..end].ends_with(b"\r");
            cells.push(Cell { place: start..end - usize::from(has_return), is_quoted: false });
            end
        };
        if bytes.get(end) != Some(&separator) {
            return Some(Record { length: bytes.len().min(end + 1), lines, fault: None });
        } else if cells.len() == MAX_COLUMNS {
            return faulty(&format!("the row is past the limit of {MAX_COLUMNS} columns"));
        }
        start = end + 1;
    }
}

fn closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr::memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// A name with no regard to letter case, padding, or what stands between its words.
fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// How a file is written, as its header shows.
#[derive(Clone, Copy, Default)]
struct Dialect {
    separator: u8,
    /// Spaces around a cell only line it up.
    is_padded: bool,
    /// Even a null may be in quotes.
    quotes_all: bool,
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

pub(super) struct Parser {
    dialect: Dialect,
    /// For each field, its column.
    columns: Vec<usize>,
    /// The number of columns, without nameless ones at the end.
    named_width: usize,
    full_width: usize,
    header: Vec<u8>,
    cells: Vec<Cell>,
}

impl Parser {
    /// The header is the first row that names every field, under whichever separator. Also returns
    /// the input up to its end. `None` if more input is needed to tell.
    pub fn find_header(input: Rest<'_>, schema: &Schema) -> Result<Option<(Self, Record)>, String> {
        let (mut best, mut may_come, mut cells) = (None::<Candidate>, false, Vec::new());
        let rank = |row: &Candidate| {
            (row.found(), std::cmp::Reverse(if row.found() > 0 { row.record.length } else { 0 }), row.names.len())
        };
        for separator in SEPARATORS {
            let (mut length, mut lines, mut rows) = (0, 0, 0);
            while rows < HEADER_SEARCH_ROWS && length < input.bytes.len() {
                let Some(record) = cut(input.skip(length), separator, &mut cells) else { break };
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
            None => {
                let parser = Self {
                    dialect: Dialect::default(),
                    columns: Vec::new(),
                    named_width: 0,
                    full_width: 0,
                    header: Vec::new(),
                    cells,
                };
                Ok(Some((parser, Record { length: input.bytes.len(), lines: 0, fault: None })))
            }
        }
    }

    fn new(header: Candidate, schema: &Schema) -> Result<(Self, Record), String> {
        if let Some((source, _)) = schema.sources.iter().zip(&header.matches).find(|(_, columns)| columns.len() > 1) {
            return Err(format!("the header has more than one column `{}`", source.from));
        }
        let parser = Self {
            dialect: header.dialect,
            columns: header.matches.concat(),
            named_width: header.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1),
            full_width: header.names.len(),
            header: header.raw,
            cells: Vec::new(),
        };
        Ok((parser, header.record))
    }

    /// Deals with the first record, if it is all here.
    pub fn record(&mut self, rest: Rest<'_>, schema: &Schema, tuples: &mut BatchBuilder) -> Option<Record> {
        let mut record = cut(rest, self.dialect.separator, &mut self.cells)?;
        if record.fault.is_none() {
            record.fault = self.parse(&rest.bytes[..record.length], schema, tuples).err();
        }
        Some(record)
    }

    fn parse(&self, raw: &[u8], schema: &Schema, tuples: &mut BatchBuilder) -> Result<(), String> {
        let record = text(raw)?;
        // Files that are joined end to end repeat their header. In a lone column it may be a value.
        let is_header =
            self.named_width > 1 && record.trim_start_matches('\u{feff}').trim_ascii_end().as_bytes() == self.header;
        let is_lone_empty_string = self.full_width == 1 && self.cells[0].is_quoted;
        if is_header || (self.cells.iter().all(|cell| cell.is_blank(raw)) && !is_lone_empty_string) {
            return Ok(());
        }
        if self.cells.len() < self.named_width
            || self.cells.iter().skip(self.full_width).any(|cell| !cell.is_blank(raw))
        {
            return Err(format!("the row has {} columns, and the header has {}", self.cells.len(), self.named_width));
        }
        let quotes_nulls = self.dialect.quotes_all && self.cells.iter().all(|cell| cell.is_quoted);
        tuples.try_push(|columns| {
            for ((source, cell), column) in
                schema.sources.iter().zip(self.columns.iter().map(|column| &self.cells[*column])).zip(columns)
            {
                let text = cell.text(record);
                let text = if self.dialect.is_padded && !cell.is_quoted { text.trim() } else { &text };
                if text.is_empty() && (quotes_nulls || !cell.is_quoted) {
                    column.push(Value::Null);
                } else {
                    source.push(text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text), column)?;
                }
            }
            Ok(())
        })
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

//! The format `csv`. A run of sound rows is cut into cells, and then read a column at a time.

mod cut;
mod header;

use gale_engine::{BatchBuilder, ColumnBuilder, Value};

use super::decoder::{BOM, Record, Rest, text};
use super::schema::{Schema, Source, Spelling};
use super::{number, time};
use crate::write::is_formula;
use cut::{Cell, Cutter};
use header::Header;

/// A run ends at about this size, so that it stays in the processor's first cache.
const RUN_BYTES: usize = 16 << 10;

/// One row of a run.
struct Row {
    first_cell: usize,
    /// The run's length and lines, up to the row's end.
    length: usize,
    lines: u64,
    /// Its nulls are in quotes.
    quotes_nulls: bool,
}

pub(super) struct Parser {
    header: Header,
    cells: Vec<Cell>,
    rows: Vec<Row>,
    /// What follows a fault in a run is cut again, so runs are short while faults are many.
    run_rows: usize,
}

impl Parser {
    /// Also returns the input up to the header's end. `None` if more input is needed to tell.
    pub fn find_header(input: Rest<'_>, schema: &Schema) -> Result<Option<(Self, Record)>, String> {
        let parser = |header| Self { header, cells: Vec::new(), rows: Vec::new(), run_rows: 1 };
        Ok(Header::find(input, schema)?.map(|(header, record)| (parser(header), record)))
    }

    /// Deals with up to `most` rows that are tuples, or else with one that is not, if it is all here.
    pub fn records(
        &mut self,
        rest: Rest<'_>,
        most: usize,
        schema: &Schema,
        tuples: &mut BatchBuilder,
    ) -> Option<Record> {
        if let Some(odd) = self.cut_run(rest, most.min(self.run_rows))? {
            return Some(odd);
        }
        let (cut, first_length) = (self.rows.len(), self.rows[0].length);
        let (sound, fault) = match text(&rest.bytes[..self.rows[cut - 1].length]) {
            Ok(run) => self.read(run, schema, tuples),
            Err(cause) => text(&rest.bytes[..first_length]).map_or((0, Some(cause)), |first| {
                self.rows.truncate(1);
                self.read(first, schema, tuples)
            }),
        };
        self.run_rows = if sound == cut { self.run_rows.max(2 * cut) } else { 1 };
        let Row { length, lines, .. } = self.rows[sound.saturating_sub(1)];
        Some(Record { length, lines, fault: fault.filter(|_| sound == 0) })
    }

    /// Fills `rows` with at least one, or returns the first record if it is no such row.
    fn cut_run(&mut self, rest: Rest<'_>, most: usize) -> Option<Option<Record>> {
        let (mut cutter, mut lines) = (Cutter::new(rest, self.header.dialect.separator), 0);
        self.cells.clear();
        self.rows.clear();
        while self.rows.len() < most && cutter.at < RUN_BYTES {
            let (first_cell, start) = (self.cells.len(), cutter.at);
            let Some(mut record) = cutter.record(&mut self.cells) else { break };
            let (raw, cells) = (&rest.bytes[start..cutter.at], &self.cells[first_cell..]);
            let is_tuple = record.fault.is_none() && !self.is_passed_over(raw, cells, rest.bytes);
            let is_sound = is_tuple && self.has_its_columns(cells, rest.bytes);
            // A long one comes first in a run, so that its length can be checked.
            if !is_sound || (record.length > RUN_BYTES && start > 0) {
                if is_tuple && start == 0 {
                    let misfit = || {
                        format!("the row has {} columns, and the header has {}", cells.len(), self.header.named_width)
                    };
                    record.fault = Some(text(raw).map_or_else(|cause| cause, |_| misfit()));
                }
                return Some((start == 0).then_some(record));
            }
            lines += record.lines;
            let quotes_nulls = self.header.dialect.quotes_all && cells.iter().all(|cell| cell.is_quoted);
            self.rows.push(Row { first_cell, length: cutter.at, lines, quotes_nulls });
        }
        (!self.rows.is_empty()).then_some(None)
    }

    #[inline]
    fn is_passed_over(&self, raw: &[u8], cells: &[Cell], input: &[u8]) -> bool {
        let Header { named_width, full_width, raw: header, .. } = &self.header;
        // Files that are joined end to end repeat their header. In a lone column it may be a value.
        let is_header = *named_width > 1 && raw.strip_prefix(BOM).unwrap_or(raw).trim_ascii_end() == header;
        let is_lone_empty_string = *full_width == 1 && cells[0].is_quoted;
        is_header || (cells.iter().all(|cell| cell.is_blank(input)) && !is_lone_empty_string)
    }

    #[inline]
    fn has_its_columns(&self, cells: &[Cell], input: &[u8]) -> bool {
        cells.len() >= self.header.named_width
            && cells.iter().skip(self.header.full_width).all(|cell| cell.is_blank(input))
    }

    /// Adds the rows up to the first that has a fault, and returns how many they are, with that fault.
    fn read(&self, run: &str, schema: &Schema, tuples: &mut BatchBuilder) -> (usize, Option<String>) {
        let (mut sound, mut fault) = (self.rows.len(), None);
        tuples.push_columns(|columns| {
            for ((source, place), column) in schema.sources.iter().zip(&self.header.columns).zip(columns) {
                let (cells, place, rows) = (&self.cells, *place, &self.rows[..sound]);
                let digits = |row: &Row| {
                    let place = cells[row.first_cell + place].place();
                    number::last_digits(&run.as_bytes()[..place.end], place.len())
                };
                let time = |row: &Row, unit: i64| time::in_range(digits(row)?.checked_mul(unit)?).ok().map(Value::Time);
                let any = |row: &Row, column: &mut ColumnBuilder| self.push(run, row, place, source, column);
                let read = match source.kind {
                    Spelling::Int => read_column(rows, column, |row| digits(row).map(Value::Int), any),
                    Spelling::TimeS => read_column(rows, column, |row| time(row, 1_000_000), any),
                    Spelling::TimeMs => read_column(rows, column, |row| time(row, 1000), any),
                    _ => read_column(rows, column, |_| None, any),
                };
                if let Err((row, cause)) = read {
                    (sound, fault) = (row, Some(cause));
                }
            }
            sound
        });
        (sound, fault)
    }

    #[inline(always)]
    fn push(
        &self,
        run: &str,
        row: &Row,
        place: usize,
        source: &Source,
        column: &mut ColumnBuilder,
    ) -> Result<(), String> {
        let cell = &self.cells[row.first_cell + place];
        let text = cell.text(run);
        let text = if self.header.dialect.is_padded && !cell.is_quoted { text.trim() } else { &text };
        if text.is_empty() && (row.quotes_nulls || !cell.is_quoted) {
            column.push(Value::Null);
            return Ok(());
        }
        source.push(text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text), column)
    }
}

/// `usual` reads the spelling that most values have, and `any` the rest. An error comes with its row.
#[inline(never)]
fn read_column(
    rows: &[Row],
    column: &mut ColumnBuilder,
    usual: impl Fn(&Row) -> Option<Value<'static>>,
    any: impl Fn(&Row, &mut ColumnBuilder) -> Result<(), String>,
) -> Result<(), (usize, String)> {
    for (index, row) in rows.iter().enumerate() {
        match usual(row) {
            Some(value) => column.push(value),
            None => any(row, column).map_err(|cause| (index, cause))?,
        }
    }
    Ok(())
}

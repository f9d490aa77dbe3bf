//! Cuts records into cells. It is done here rather than by a library, because those forgive a stray
//! quote by swallowing the lines after it, and do not tell an empty cell from `""`.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

use crate::read::decoder::{MAX_RECORD_BYTES, Record, Rest};

const MAX_COLUMNS: usize = 16_384;
const BLOCK: usize = 64;

pub(super) struct Cell {
    /// Without the quotes around it.
    start: u32,
    end: u32,
    pub is_quoted: bool,
    has_quotes: bool,
}

impl Cell {
    /// The decoder holds far less than 4 GiB.
    #[inline(always)]
    fn new(Range { start, end }: Range<usize>, is_quoted: bool, has_quotes: bool) -> Self {
        Self { start: start as u32, end: end as u32, is_quoted, has_quotes }
    }

    #[inline(always)]
    pub fn place(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// `input` starts where the cutter's does.
    #[inline]
    pub fn text<'a>(&self, input: &'a str) -> Cow<'a, str> {
        let text = &input[self.place()];
        if self.has_quotes { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    #[inline]
    pub fn is_blank(&self, input: &[u8]) -> bool {
        input[self.place()].iter().all(u8::is_ascii_whitespace)
    }
}

pub(super) struct Cutter<'a> {
    input: Rest<'a>,
    separator: u8,
    /// Where the next record starts.
    pub at: usize,
    /// The start of a block of the input, and a bit for each mark in it that is yet to be passed.
    block: usize,
    marks: u64,
}

impl<'a> Cutter<'a> {
    pub fn new(input: Rest<'a>, separator: u8) -> Self {
        let mut cutter = Self { input, separator, at: 0, block: 0, marks: 0 };
        cutter.look_at(0);
        cutter
    }

    /// Finds the separators, line ends and quotes in a block, all at once.
    #[inline(always)]
    fn look_at(&mut self, block: usize) {
        let wanted = [self.separator, self.input.line_end, b'"'];
        let rest = &self.input.bytes[block..];
        self.block = block;
        self.marks = match rest.first_chunk::<BLOCK>() {
            Some(bytes) => bytes.as_chunks().0.iter().enumerate().fold(0, |marks, (part, bytes)| {
                let [one, two, three] = wanted.map(|byte| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte)));
                marks | u64::from((one | two | three).to_bitmask()) << (16 * part)
            }),
            None => rest.iter().rev().fold(0, |marks, byte| marks << 1 | u64::from(wanted.contains(byte))),
        };
    }

    /// The next separator, line end or quote, with its place.
    #[inline(always)]
    fn next_mark(&mut self) -> Option<(usize, u8)> {
        while self.marks == 0 {
            if self.block + BLOCK >= self.input.bytes.len() {
                return None;
            }
            self.look_at(self.block + BLOCK);
        }
        let place = self.block + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        Some((place, self.input.bytes[place]))
    }

    /// Adds the cells of the next record, if it is all here. A record with a fault is cut back to its
    /// first line, so that the fault costs no other.
    #[inline(always)]
    pub fn record(&mut self, cells: &mut Vec<Cell>) -> Option<Record> {
        let start = self.at;
        let record = match self.cut(cells)? {
            Ok(record) => record,
            Err(cause) => {
                let (_, length) = self.input.skip(start).line()?;
                self.look_at(start + length);
                Record { length, lines: 1, fault: Some(cause) }
            }
        };
        self.at += record.length;
        Some(record)
    }

    #[inline(always)]
    fn cut(&mut self, cells: &mut Vec<Cell>) -> Option<Result<Record, String>> {
        let (Rest { bytes, is_all, line_end }, most) = (self.input, cells.len() + MAX_COLUMNS);
        let last_end = (is_all && self.at < bytes.len()).then_some((bytes.len(), line_end));
        let (mut start, mut lines) = (self.at, 1);
        loop {
            let (mut end, mut mark) = self.next_mark().or(last_end)?;
            let mut quoted = None;
            if mark == b'"' && bytes[start..end].iter().all(|byte| *byte == b' ') {
                quoted = match self.quoted(end + 1, &mut lines) {
                    None if is_all || bytes.len() - self.at > MAX_RECORD_BYTES => {
                        return Some(Err("a quote is never closed".to_owned()));
                    }
                    cell => Some(cell?),
                };
            }
            while mark == b'"' {
                (end, mark) = self.next_mark().or(last_end)?;
            }
            cells.push(match quoted {
                None if mark == line_end && bytes[start..end].ends_with(b"\r") => {
                    Cell::new(start..end - 1, false, false)
                }
                None => Cell::new(start..end, false, false),
                Some(cell) if bytes[cell.place().end + 1..end].trim_ascii().is_empty() => cell,
                Some(_) => {
                    return Some(Err(
                        "a quote is not closed, or text follows it; a quote within quotes is written twice".to_owned(),
                    ));
                }
            });
            if mark == line_end {
                return Some(Ok(Record { length: bytes.len().min(end + 1) - self.at, lines, fault: None }));
            } else if cells.len() == most {
                return Some(Err(format!("the row is past the limit of {MAX_COLUMNS} columns")));
            }
            start = end + 1;
        }
    }

    /// The cell that starts just after an opening quote, if its closing one is here.
    #[inline(always)]
    fn quoted(&mut self, start: usize, lines: &mut u64) -> Option<Cell> {
        let mut has_quotes = false;
        loop {
            match self.next_mark()? {
                (end, b'"') if self.input.bytes.get(end + 1) != Some(&b'"') => {
                    return Some(Cell::new(start..end, true, has_quotes));
                }
                (_, b'"') => has_quotes = self.next_mark().is_some(),
                (_, mark) => *lines += u64::from(mark == self.input.line_end),
            }
        }
    }
}

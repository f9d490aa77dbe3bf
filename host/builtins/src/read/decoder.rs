//! Cuts bytes into records and records into tuples. How the bytes were chunked makes no difference.

use std::io;
use std::sync::Arc;

use gale_engine::{Batch, BatchBuilder, Progress, Value};

use super::schema::{Format, Schema};
use super::{Bookmark, csv, feed, jsonl};

/// The longest line, or CSV record.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
/// Bytes at hand below which more are asked for.
const LOW_BYTES: usize = 128 << 10;
/// A file with no LF in this many bytes, but with CRs, is taken to end its lines with CR.
const LINE_END_PROBE_BYTES: usize = 64 << 10;
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// Bytes that are still to be decoded.
#[derive(Clone, Copy)]
pub(super) struct Rest<'a> {
    pub bytes: &'a [u8],
    /// No more will come.
    pub is_all: bool,
    pub line_end: u8,
}

impl<'a> Rest<'a> {
    /// The first line without its end, and its length with it. `None` if it is not all here.
    #[inline]
    pub fn line(self) -> Option<(&'a [u8], usize)> {
        let (line, length) = match memchr::memchr(self.line_end, self.bytes) {
            Some(end) => (&self.bytes[..end], end + 1),
            None if self.is_all && !self.bytes.is_empty() => (self.bytes, self.bytes.len()),
            None => return None,
        };
        Some((line.strip_suffix(b"\r").unwrap_or(line), length))
    }

    pub fn skip(self, length: usize) -> Self {
        Self { bytes: &self.bytes[length..], ..self }
    }
}

/// A record that has been dealt with, or several with no fault.
pub(super) struct Record {
    pub length: usize,
    pub lines: u64,
    /// Why it is no tuple, if it should have been one.
    pub fault: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Reject {
    pub raw: Vec<u8>,
    pub line: u64,
    pub cause: String,
}

pub(super) struct Decoded {
    pub tuples: Batch,
    pub rejects: Vec<Reject>,
    /// `Waiting` if it needs more bytes.
    pub progress: Progress,
}

enum Parser {
    Lines,
    Jsonl(jsonl::Parser),
    Csv(csv::Parser),
}

pub(crate) struct Decoder {
    schema: Arc<Schema>,
    buffer: Vec<u8>,
    decoded_bytes: usize,
    has_ended: bool,
    is_stuck: bool,
    bookmark: Bookmark,
    /// The line end and the parser, once the start of the input has told them.
    layout: Option<(u8, Parser)>,
}

impl Decoder {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self {
            schema,
            buffer: Vec::new(),
            decoded_bytes: 0,
            has_ended: false,
            is_stuck: false,
            bookmark: Bookmark::default(),
            layout: None,
        }
    }

    /// A decoder that has read `input` as far as its first record, and so knows how it is written.
    pub fn after_start(schema: Arc<Schema>, mut input: impl io::Read) -> io::Result<Self> {
        let mut decoder = Self::new(schema);
        while decoder.layout.is_none() && !decoder.has_ended {
            decoder.add(feed::read_chunk(&mut input)?);
            decoder.decode(0).map_err(|(_, cause)| io::Error::other(cause))?;
        }
        Ok(decoder)
    }

    /// A decoder that goes on from `bookmark`, or from the start if no record is before that.
    /// `input` is read from its start, for the header.
    pub fn at(schema: Arc<Schema>, input: impl io::Read, bookmark: Bookmark) -> io::Result<Self> {
        let fresh = Self::new(schema.clone());
        if bookmark.offset == 0 {
            return Ok(fresh);
        }
        let started = Self::after_start(schema, input)?;
        Ok(if started.bookmark.offset > bookmark.offset {
            fresh
        } else {
            Self { bookmark, layout: started.layout, ..fresh }
        })
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// Forgets what follows the last line end, since the rest of it will never come.
    pub fn drop_half_line(&mut self) {
        let whole = memchr::memrchr2(b'\n', b'\r', &self.buffer).map_or(0, |end| end + 1);
        self.buffer.truncate(whole.max(self.decoded_bytes));
    }

    pub fn wants_more(&self) -> bool {
        !self.has_ended && (self.is_stuck || self.buffer.len() - self.decoded_bytes < LOW_BYTES)
    }

    /// No bytes mean the end of the input.
    pub fn add(&mut self, bytes: Vec<u8>) {
        self.has_ended = bytes.is_empty();
        self.make_room().extend(bytes);
    }

    /// Adds the bytes that `read` puts into a chunk, and says whether it had any.
    pub(super) fn add_with(&mut self, read: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        let buffer = self.make_room();
        let before = buffer.len();
        buffer.resize(before + feed::CHUNK_BYTES, 0);
        let added = read(&mut buffer[before..]);
        buffer.truncate(before + added.unwrap_or(0));
        added.is_some()
    }

    fn make_room(&mut self) -> &mut Vec<u8> {
        self.is_stuck = false;
        self.buffer.drain(..std::mem::take(&mut self.decoded_bytes));
        &mut self.buffer
    }

    /// Up to `limit` records. An error, with its line, is one that nothing after it can mend.
    pub(super) fn decode(&mut self, limit: usize) -> Result<Decoded, (u64, String)> {
        let (mut tuples, mut rejects) = (BatchBuilder::new(&self.schema.fields), Vec::new());
        if self.layout.is_none() {
            self.read_start().map_err(|cause| (1, cause))?;
        }
        let mut rest = Rest { bytes: &self.buffer[self.decoded_bytes..], is_all: self.has_ended, line_end: b'\n' };
        let mut has_whole_record = self.layout.is_some();
        if let Some((line_end, parser)) = &mut self.layout {
            rest.line_end = *line_end;
            while has_whole_record && tuples.rows() + rejects.len() < limit {
                let most = limit - tuples.rows() - rejects.len();
                let Some(Record { length, lines, fault }) = parser.records(rest, most, &self.schema, &mut tuples)
                else {
                    has_whole_record = false;
                    break;
                };
                if length > MAX_RECORD_BYTES {
                    return Err((self.bookmark.lines + 1, too_long()));
                } else if let Some(cause) = fault {
                    let record = &rest.bytes[..length];
                    let raw = record.strip_suffix(b"\n").unwrap_or(record);
                    rejects.push(Reject {
                        raw: raw.strip_suffix(b"\r").unwrap_or(raw).to_vec(),
                        line: self.bookmark.lines + 1,
                        cause,
                    });
                }
                rest = rest.skip(length);
                self.bookmark.lines += lines;
            }
        }
        if !has_whole_record && rest.bytes.len() > MAX_RECORD_BYTES {
            return Err((self.bookmark.lines + 1, too_long()));
        }
        let progress = match has_whole_record {
            _ if rest.is_all && rest.bytes.is_empty() => Progress::Ended,
            true => Progress::More,
            false => Progress::Waiting,
        };
        let decoded = self.decoded_bytes..self.buffer.len() - rest.bytes.len();
        self.bookmark.advance(&self.buffer[decoded.clone()]);
        (self.decoded_bytes, self.is_stuck) = (decoded.end, !has_whole_record);
        Ok(Decoded { tuples: tuples.finish(), rejects, progress })
    }

    /// Sets the layout, if enough of the input is here.
    fn read_start(&mut self) -> Result<(), String> {
        let bytes = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer);
        let probe = &bytes[..bytes.len().min(LINE_END_PROBE_BYTES)];
        let line_end = match probe.contains(&b'\n') {
            false if probe.len() < LINE_END_PROBE_BYTES && !self.has_ended => return Ok(()),
            false if probe[..probe.len().saturating_sub(1)].contains(&b'\r') => b'\r',
            _ => b'\n',
        };
        let mut start = self.buffer.len() - bytes.len();
        let parser = match self.schema.format {
            Format::Lines => Parser::Lines,
            Format::Jsonl => Parser::Jsonl(jsonl::Parser::new(&self.schema)),
            Format::Csv => {
                let Some((parser, header)) =
                    csv::Parser::find_header(Rest { bytes, is_all: self.has_ended, line_end }, &self.schema)?
                else {
                    return Ok(());
                };
                start += header.length;
                self.bookmark.lines += header.lines;
                Parser::Csv(parser)
            }
        };
        self.bookmark.advance(&self.buffer[..start]);
        (self.decoded_bytes, self.layout) = (start, Some((line_end, parser)));
        Ok(())
    }
}

fn too_long() -> String {
    format!("the line is past the limit of {} MiB", MAX_RECORD_BYTES >> 20)
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Result<&str, String> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "the line is not UTF-8".to_owned())
}

impl Parser {
    /// Deals with the first record, if it is all here, and perhaps with more, up to `most`.
    #[inline]
    fn records(&mut self, rest: Rest<'_>, most: usize, schema: &Schema, tuples: &mut BatchBuilder) -> Option<Record> {
        if let Self::Csv(parser) = self {
            return parser.records(rest, most, schema, tuples);
        }
        let (line, length) = rest.line()?;
        let parsed = text(line).and_then(|line| {
            if let Self::Jsonl(parser) = self {
                return parser.parse(line, schema, tuples);
            }
            tuples.push([Value::String(line)]);
            Ok(())
        });
        Some(Record { length, lines: 1, fault: parsed.err() })
    }
}

//! A file's position as it is committed: enough to know the file again under any name.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use gale_engine::{Batch, BatchBuilder, Value};
use gale_spec::{Field, Kind};

use crate::memory::{Lineage, Memory};
use crate::read::{Bookmark, CHUNK_BYTES, HEAD_BYTES};

pub(super) fn fields() -> Vec<Field> {
    let numbers = ["inode", "born", "offset", "lines", "head", "checksum"].map(|name| Field::new(name, Kind::Int));
    [Field::new("file", Kind::String)].into_iter().chain(numbers).collect()
}

pub(super) struct Position {
    /// As messages show it, so with no secret.
    pub file: String,
    pub inode: u64,
    born: u64,
    pub offset: u64,
    pub lines: u64,
    head: u64,
    checksum: u64,
}

/// How a file's content compares with what was read before.
pub(super) enum Likeness {
    /// It starts with all of that. The bookmark is at the end of it.
    Same(Box<Bookmark>),
    /// It starts alike, and then differs.
    Edited,
    Other,
}

impl Position {
    pub fn encode(file: &str, status: &Metadata, bookmark: &Bookmark) -> Batch {
        let numbers = [
            status.ino(),
            born(status),
            bookmark.offset,
            bookmark.lines,
            bookmark.head_checksum(),
            bookmark.checksum(),
        ];
        let mut row = BatchBuilder::new(&fields());
        row.push([Value::String(file)].into_iter().chain(numbers.map(|number| Value::Int(number.cast_signed()))));
        row.finish()
    }

    pub fn decode(row: &Batch) -> Option<Self> {
        let [
            Value::String(file),
            Value::Int(inode),
            Value::Int(born),
            Value::Int(offset),
            Value::Int(lines),
            Value::Int(head),
            Value::Int(checksum),
        ] = std::array::from_fn(|column| row.columns()[column].get(0))
        else {
            return None;
        };
        let [inode, born, offset, lines, head, checksum] =
            [inode, born, offset, lines, head, checksum].map(i64::cast_unsigned);
        Some(Self { file: file.to_owned(), inode, born, offset, lines, head, checksum })
    }

    /// Whether this is the very file, and not another that has its name or even its inode.
    pub fn is_of(&self, status: &Metadata) -> bool {
        (self.inode, self.born) == lineage(status)
    }

    /// Reads the file as far as it is alike, passing over what this process has read already.
    pub fn compare(&self, file: &File, memory: &Memory) -> io::Result<Likeness> {
        let status = file.metadata()?;
        let known = memory
            .recall(lineage(&status), self.offset)
            .filter(|known| (HEAD_BYTES as u64..=status.len()).contains(&known.offset));
        let likeness = match known.map(|known| self.compare_from(file, Some(known))).transpose()? {
            Some(same @ Likeness::Same(_)) => same,
            _ => self.compare_from(file, None)?,
        };
        if let Likeness::Same(bookmark) = &likeness {
            memory.remember(lineage(&status), bookmark);
        }
        Ok(likeness)
    }

    fn compare_from(&self, mut file: &File, known: Option<Bookmark>) -> io::Result<Likeness> {
        let (mut bookmark, mut chunk) = (Bookmark::default(), Vec::new());
        let mut read_to = |bookmark: &mut Bookmark, end: u64| {
            file.seek(SeekFrom::Start(bookmark.offset))?;
            while bookmark.offset < end {
                chunk.clear();
                if file.take((end - bookmark.offset).min(CHUNK_BYTES as u64)).read_to_end(&mut chunk)? == 0 {
                    return Ok(false);
                }
                bookmark.advance(&chunk);
            }
            io::Result::Ok(true)
        };
        if !read_to(&mut bookmark, self.offset.min(HEAD_BYTES as u64))? || bookmark.head_checksum() != self.head {
            return Ok(Likeness::Other);
        }
        let mut bookmark = known.unwrap_or(bookmark);
        if !read_to(&mut bookmark, self.offset)? {
            return Ok(Likeness::Other);
        }
        bookmark.lines = self.lines;
        Ok(if bookmark.checksum() == self.checksum { Likeness::Same(Box::new(bookmark)) } else { Likeness::Edited })
    }
}

/// Tells a file from any other that has had its inode.
pub(super) fn lineage(status: &Metadata) -> Lineage {
    (status.ino(), born(status))
}

/// When the file was made, in nanoseconds; 0 if its file system does not say.
fn born(status: &Metadata) -> u64 {
    status
        .created()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |since| since.as_nanos() as u64)
}

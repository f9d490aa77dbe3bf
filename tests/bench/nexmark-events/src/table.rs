//! The CSV files of one kind of event.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// One file is read by one task, so two keep two cores busy.
const FILES: usize = 2;

/// Deals rows to its files in turn, so that each is in order of time and spans the whole run.
pub struct Table {
    files: Vec<BufWriter<File>>,
    rows: usize,
    line: Vec<u8>,
}

impl Table {
    pub fn create(folder: &Path, name: &str, header: &str) -> io::Result<Self> {
        let mut files = Vec::new();
        for index in 0..FILES {
            let mut file = BufWriter::with_capacity(1 << 20, File::create(folder.join(format!("{name}-{index}.csv")))?);
            writeln!(file, "{header}")?;
            files.push(file);
        }
        Ok(Self { files, rows: 0, line: Vec::new() })
    }

    pub fn row(&mut self, cells: &[&dyn Display]) -> io::Result<()> {
        self.line.clear();
        for cell in cells {
            let start = self.line.len();
            write!(self.line, "{cell}")?;
            if !is_plain(&self.line[start..]) {
                return Err(io::Error::other(format!("CSV readers would differ on the value `{cell}`")));
            }
            self.line.push(b',');
        }
        self.line.pop();
        self.line.push(b'\n');
        self.files[self.rows % FILES].write_all(&self.line)?;
        self.rows += 1;
        Ok(())
    }

    /// Waits for the disk, or the kernel would write the files back while an engine is being timed.
    pub fn finish(self) -> io::Result<()> {
        self.files.into_iter().try_for_each(|file| file.into_inner()?.sync_all())
    }
}

/// Whether it needs no quotes, and no reader would trim it or take it for null.
fn is_plain(cell: &[u8]) -> bool {
    !cell.is_empty()
        && cell.trim_ascii().len() == cell.len()
        && cell.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b',' | b'"'))
}

//! Tuples that are held for a while, and then let go one by one.

use gale_spec::Field;

use super::rows::Rows;
use crate::batch::Batch;
use crate::key::Key;

/// Rows of some fields, by numbers that are used again.
pub struct RowStore(Rows);

impl RowStore {
    /// An empty one.
    pub fn new(fields: &[Field]) -> Self {
        Self(Rows::new(fields))
    }

    /// Copies the tuples in, and returns their numbers.
    pub fn add(&mut self, tuples: &Batch) -> Vec<u32> {
        self.0.compact_if_wasteful();
        let rows: Vec<u32> = (0..tuples.rows()).map(|_| self.0.add(Key { cell: 0, hash: 0 }, || &[])).collect();
        self.0.write(&rows, tuples);
        rows
    }

    /// The size of a row's text and bytes.
    pub fn variable_bytes(&self, row: u32) -> usize {
        self.0.variable_bytes(row, &self.0.cells)
    }

    /// A copy of these rows.
    pub fn read(&self, rows: &[u32]) -> Batch {
        self.0.read(rows, &self.0.cells)
    }

    /// Frees a row.
    pub fn remove(&mut self, row: u32) {
        self.0.remove(row);
    }
}

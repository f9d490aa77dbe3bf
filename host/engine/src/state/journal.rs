//! Copies a table's changes out for a checkpoint, a few rows at a time between calls. One that a call
//! is about to change is copied first. So no pause grows with the table.

use super::changes::{Changes, Delta, Draft};
use super::rows::{Cell, Rows};
use crate::batch::Batch;

const BATCH_BYTES: usize = 4 << 20;

struct Copying {
    draft: Draft,
    /// The fields as they were when it began.
    cells: Vec<Cell>,
}

pub(super) struct Journal {
    pub changes: Changes,
    copying: Option<Copying>,
}

impl Journal {
    pub fn new() -> Self {
        Self { changes: Changes::new(), copying: None }
    }

    pub fn begin_delta(&mut self, rows: &Rows, keys: usize) {
        self.copying = self.changes.begin(rows.len(), keys).map(|draft| Copying { draft, cells: rows.cells.clone() });
    }

    pub fn is_copying(&self) -> bool {
        self.copying.is_some()
    }

    /// Copies those of `changing` that the delta has yet to get.
    pub fn copy_ahead(&mut self, changing: impl Iterator<Item = u32>, rows: &mut Rows) {
        let Some(copying) = &mut self.copying else { return };
        let due = changing.filter(|row| copying.draft.take(*row)).collect();
        copying.copy(due, rows);
    }

    pub fn copy_some(&mut self, rows: &mut Rows) -> bool {
        let Some(copying) = &mut self.copying else { return false };
        let some = copying.draft.take_some(|row| rows.prefetch(row));
        copying.copy(some, rows);
        copying.draft.has_more()
    }

    pub fn finish_delta(&mut self) -> Option<Delta> {
        Some(self.changes.finish(self.copying.take()?.draft))
    }
}

impl Copying {
    fn copy(&mut self, mut some: Vec<u32>, rows: &mut Rows) {
        some.retain(|row| rows.is_live(*row));
        rows.set_stored(&some);
        let mut rest = some.as_slice();
        while let Some(part) =
            rest.split_off(..rows.count_within(rest, &self.cells, BATCH_BYTES)).filter(|part| !part.is_empty())
        {
            self.draft
                .written
                .push(Batch::new(part.len(), vec![rows.read_keys(part)]).beside(rows.read(part, &self.cells)));
        }
    }
}

//! Which of a table's rows the next checkpoint must have.
//!
//! A task's checkpoint is a chain of segments, each with the rows that changed in one epoch. Once
//! the chain is much larger than the table, a sweep adds some unchanged rows to each new segment.
//! When it has covered them all, the segments from before it are dropped. So compaction reads
//! nothing back.
//!
//! A segment's rows are copied out a few at a time, between calls. One that a call is about to change
//! is copied first. So no pause grows with the table.

use gale_spec::Kind;

use super::rows::{Cell, Rows};
use crate::batch::{Batch, ColumnBuilder, Value, Values};

/// What a segment costs beyond its rows, in rows. It keeps a chain short, and a small table whole.
const SEGMENT_COST: usize = 16_384;
const LEAST_SWEPT_ROWS: usize = 65_536;
const SWEPT_FOR_EACH_CHANGED: usize = 2;
/// Small enough for a batch's rows to stay in the cache from one column to the next.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// A new segment.
pub(crate) struct Delta {
    /// Keys that are gone, as one column of bytes. They are applied first.
    pub deleted: Batch,
    /// Keys, then their fields.
    pub written: Vec<Batch>,
    /// How many keys the table has.
    pub keys: usize,
    /// How many segments are needed from now on, counting back from this one.
    pub chain_length: usize,
}

impl Delta {
    /// The size of the segment, counting deleted keys.
    pub fn rows(&self) -> usize {
        self.deleted.rows() + self.written.iter().map(Batch::rows).sum::<usize>()
    }
}

struct Sweep {
    /// The next word of `changed` to fill.
    cursor: usize,
    /// How many segments it has written.
    segments: usize,
}

/// A delta on its way.
struct Copying {
    delta: Delta,
    /// The fields as they were when it began.
    cells: Vec<Cell>,
    /// A bit for each row that is yet to be copied, and the first word that may have one.
    due: Vec<u64>,
    cursor: usize,
    is_compacted: bool,
}

pub(super) struct Journal {
    /// A bit for each row.
    changed: Vec<u64>,
    has_changes: bool,
    deleted: (usize, ColumnBuilder),
    /// The rows in each segment of the chain, oldest first.
    chain: Vec<usize>,
    sweep: Option<Sweep>,
    copying: Option<Copying>,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            changed: Vec::new(),
            has_changes: false,
            deleted: (0, ColumnBuilder::new(Kind::Bytes)),
            chain: Vec::new(),
            sweep: None,
            copying: None,
        }
    }

    pub fn go_on_from(&mut self, chain: Option<Vec<usize>>, keys: usize) {
        // A sweep starts over in each run. If runs are too short to finish one, the chain grows past
        // what it otherwise would, and then it is replaced at once.
        let chain = chain.filter(|chain| cost(chain) <= 5 * keys);
        self.has_changes = chain.is_none();
        self.chain = chain.unwrap_or_default();
    }

    pub fn note_written(&mut self, rows: &[u32]) {
        let Some(highest) = rows.iter().copied().reduce(u32::max) else { return };
        self.changed.resize(self.changed.len().max(highest as usize / 64 + 1), 0);
        rows.iter().for_each(|row| self.changed[*row as usize / 64] |= 1 << (row % 64));
        self.has_changes = true;
    }

    pub fn note_deleted(&mut self, row: u32, rows: &Rows) {
        if rows.is_stored(row)
            && let Values::Variable { data, .. } = rows.read_keys(&[row]).values()
        {
            self.deleted.0 += 1;
            self.deleted.1.push(Value::Bytes(data));
            self.has_changes = true;
        }
    }

    pub fn begin_delta(&mut self, rows: &Rows, keys: usize) {
        if !std::mem::take(&mut self.has_changes) {
            return;
        }
        self.changed.resize(rows.len().div_ceil(64), 0);
        let is_compacted = self.sweep_some(keys);
        let mut due = std::mem::replace(&mut self.changed, vec![0; rows.len().div_ceil(64)]);
        // A sweep marks whole words.
        if let (Some(last), spare @ 1..) = (due.last_mut(), rows.len().next_multiple_of(64) - rows.len()) {
            *last &= u64::MAX >> spare;
        }
        let (deleted, column) = std::mem::replace(&mut self.deleted, (0, ColumnBuilder::new(Kind::Bytes)));
        let delta =
            Delta { deleted: Batch::new(deleted, vec![column.finish()]), written: Vec::new(), keys, chain_length: 0 };
        self.copying = Some(Copying { delta, cells: rows.cells.clone(), due, cursor: 0, is_compacted });
    }

    pub fn is_copying(&self) -> bool {
        self.copying.is_some()
    }

    /// Copies those of `changing` that the delta has yet to get.
    pub fn copy_ahead(&mut self, changing: impl Iterator<Item = u32>, rows: &mut Rows) {
        let Some(copying) = &mut self.copying else { return };
        let is_due = |row: &u32| {
            let (word, bit) = (copying.due.get_mut(*row as usize / 64), 1 << (row % 64));
            word.is_some_and(|word| std::mem::replace(word, *word & !bit) & bit != 0)
        };
        let due = changing.filter(is_due).collect();
        copying.copy(due, rows);
    }

    pub fn copy_some(&mut self, rows: &mut Rows) -> bool {
        let Some(copying) = &mut self.copying else { return false };
        let mut some = Vec::with_capacity(BATCH_ROWS + 64);
        while some.len() < BATCH_ROWS
            && let Some(word) = copying.due.get_mut(copying.cursor)
        {
            while *word != 0 {
                let row = copying.cursor as u32 * 64 + word.trailing_zeros();
                *word &= *word - 1;
                rows.prefetch(row);
                some.push(row);
            }
            copying.cursor += 1;
        }
        copying.copy(some, rows);
        copying.cursor < copying.due.len()
    }

    pub fn finish_delta(&mut self) -> Option<Delta> {
        let Copying { delta, is_compacted, .. } = self.copying.take()?;
        self.chain.push(delta.rows());
        if let Some(sweep) = self.sweep.take_if(|_| is_compacted) {
            self.chain.drain(..self.chain.len() - sweep.segments);
        }
        Some(Delta { chain_length: self.chain.len(), ..delta })
    }

    /// Marks more rows as changed if a sweep is due or under way, and says whether that ends it.
    fn sweep_some(&mut self, keys: usize) -> bool {
        let changed = self.changed.iter().map(|word| word.count_ones() as usize).sum::<usize>() + self.deleted.0;
        if self.sweep.is_none() && !self.chain.is_empty() && cost(&self.chain) + cost(&[changed]) <= 2 * keys {
            return false;
        }
        let sweep = self.sweep.get_or_insert(Sweep { cursor: 0, segments: 0 });
        // With no chain to fall back on, this segment must have every row.
        let words = if self.chain.is_empty() {
            usize::MAX
        } else {
            (changed * SWEPT_FOR_EACH_CHANGED).max(LEAST_SWEPT_ROWS) / 64
        };
        let end = sweep.cursor.saturating_add(words).min(self.changed.len());
        self.changed[sweep.cursor..end].fill(u64::MAX);
        (sweep.cursor, sweep.segments) = (end, sweep.segments + 1);
        end == self.changed.len()
    }
}

fn cost(chain: &[usize]) -> usize {
    chain.iter().map(|rows| rows + SEGMENT_COST).sum()
}

impl Copying {
    fn copy(&mut self, mut some: Vec<u32>, rows: &mut Rows) {
        some.retain(|row| rows.is_live(*row));
        rows.set_stored(&some);
        let mut rest = some.as_slice();
        while let Some(part) =
            rest.split_off(..rows.count_within(rest, &self.cells, BATCH_BYTES)).filter(|part| !part.is_empty())
        {
            self.delta
                .written
                .push(Batch::new(part.len(), vec![rows.read_keys(part)]).beside(rows.read(part, &self.cells)));
        }
    }
}

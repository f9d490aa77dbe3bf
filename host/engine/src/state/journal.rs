//! Which of a table's rows the next checkpoint must have.
//!
//! A task's checkpoint is a chain of segments, each with the rows that changed in one epoch. Once
//! the chain is much larger than the table, a sweep adds some unchanged rows to each new segment.
//! When it has covered them all, the segments from before it are dropped. So compaction reads
//! nothing back, and never pauses for more than a few times what changed.

use gale_spec::Kind;

use super::rows::Rows;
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

pub(super) struct Journal {
    /// A bit for each row.
    changed: Vec<u64>,
    has_changes: bool,
    deleted: (usize, ColumnBuilder),
    /// The rows in each segment of the chain, oldest first.
    chain: Vec<usize>,
    sweep: Option<Sweep>,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            changed: Vec::new(),
            has_changes: false,
            deleted: (0, ColumnBuilder::new(Kind::Bytes)),
            chain: Vec::new(),
            sweep: None,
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

    pub fn take_delta(&mut self, rows: &mut Rows, keys: usize) -> Option<Delta> {
        if !std::mem::take(&mut self.has_changes) {
            return None;
        }
        self.changed.resize(rows.len().div_ceil(64), 0);
        let is_compacted = self.sweep_some(keys);
        let written = self.take_changed(rows);
        let (deleted, column) = std::mem::replace(&mut self.deleted, (0, ColumnBuilder::new(Kind::Bytes)));
        let delta = Delta { deleted: Batch::new(deleted, vec![column.finish()]), written, keys, chain_length: 0 };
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

    fn take_changed(&mut self, rows: &mut Rows) -> Vec<Batch> {
        let (mut batches, mut pending, count) = (Vec::new(), Vec::with_capacity(BATCH_ROWS + 64), rows.len());
        for (place, word) in self.changed.iter_mut().enumerate() {
            while *word != 0 {
                let row = place as u32 * 64 + word.trailing_zeros();
                *word &= *word - 1;
                if (row as usize) < count {
                    rows.prefetch(row);
                    pending.push(row);
                }
            }
            if pending.len() >= BATCH_ROWS {
                read_live(rows, &mut pending, &mut batches);
            }
        }
        read_live(rows, &mut pending, &mut batches);
        batches
    }
}

fn cost(chain: &[usize]) -> usize {
    chain.iter().map(|rows| rows + SEGMENT_COST).sum()
}

/// Empties `pending` into batches.
fn read_live(rows: &mut Rows, pending: &mut Vec<u32>, batches: &mut Vec<Batch>) {
    pending.retain(|row| rows.is_live(*row));
    rows.set_stored(pending);
    let mut rest = pending.as_slice();
    while let Some(some) = rest.split_off(..rows.count_within(rest, BATCH_BYTES)).filter(|some| !some.is_empty()) {
        batches.push(Batch::new(some.len(), vec![rows.read_keys(some)]).beside(rows.read(some)));
    }
    pending.clear();
}

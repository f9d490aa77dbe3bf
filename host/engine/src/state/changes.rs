//! Which of a task's rows the next checkpoint must have.
//!
//! A task's checkpoint is a chain of segments, each with the rows that changed in one epoch. Once
//! the chain is much larger than the table, a sweep adds some unchanged rows to each new segment.
//! When it has covered them all, the segments from before it are dropped. So compaction reads
//! nothing back.

use gale_spec::Kind;

use crate::batch::{Batch, ColumnBuilder, Value};

/// What a segment costs beyond its rows, in rows. It keeps a chain short, and a small table whole.
const SEGMENT_COST: usize = 16_384;
const LEAST_SWEPT_ROWS: usize = 65_536;
const SWEPT_FOR_EACH_CHANGED: usize = 2;
/// Small enough for a batch's rows to stay in the cache from one column to the next.
const BATCH_ROWS: usize = 4096;

/// A new segment.
pub struct Delta {
    /// Keys that are gone, as one column of bytes. They are applied first.
    pub(crate) deleted: Batch,
    /// Keys, then their fields.
    pub(crate) written: Vec<Batch>,
    /// How many keys the table has.
    pub(crate) keys: usize,
    /// How many segments are needed from now on, counting back from this one.
    pub(crate) chain_length: usize,
}

impl Delta {
    /// The size of the segment, counting deleted keys.
    pub(crate) fn rows(&self) -> usize {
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
pub(super) struct Draft {
    pub written: Vec<Batch>,
    deleted: Batch,
    keys: usize,
    /// A bit for each row that is yet to be copied, and the first word that may have one.
    due: Vec<u64>,
    cursor: usize,
    is_compacted: bool,
}

impl Draft {
    /// Whether the row was yet to be copied.
    pub fn take(&mut self, row: u32) -> bool {
        let (word, bit) = (self.due.get_mut(row as usize / 64), 1 << (row % 64));
        word.is_some_and(|word| std::mem::replace(word, *word & !bit) & bit != 0)
    }

    /// A few thousand of the rows that are yet to be copied.
    pub fn take_some(&mut self, mut prefetch: impl FnMut(u32)) -> Vec<u32> {
        let mut some = Vec::with_capacity(BATCH_ROWS + 64);
        while some.len() < BATCH_ROWS
            && let Some(word) = self.due.get_mut(self.cursor)
        {
            while *word != 0 {
                let row = self.cursor as u32 * 64 + word.trailing_zeros();
                *word &= *word - 1;
                prefetch(row);
                some.push(row);
            }
            self.cursor += 1;
        }
        some
    }

    pub fn has_more(&self) -> bool {
        self.cursor < self.due.len()
    }
}

pub(super) struct Changes {
    /// A bit for each row.
    changed: Vec<u64>,
    has_changes: bool,
    deleted: (usize, ColumnBuilder),
    /// The rows in each segment of the chain, oldest first.
    chain: Vec<usize>,
    sweep: Option<Sweep>,
}

impl Changes {
    pub fn new() -> Self {
        let deleted = (0, ColumnBuilder::new(Kind::Bytes));
        Self { changed: Vec::new(), has_changes: false, deleted, chain: Vec::new(), sweep: None }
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

    pub fn note_deleted(&mut self, key: &[u8]) {
        self.deleted.0 += 1;
        self.deleted.1.push(Value::Bytes(key));
        self.has_changes = true;
    }

    /// `rows` counts free ones too, and `keys` does not.
    pub fn begin(&mut self, rows: usize, keys: usize) -> Option<Draft> {
        if !std::mem::take(&mut self.has_changes) {
            return None;
        }
        self.changed.resize(rows.div_ceil(64), 0);
        let is_compacted = self.sweep_some(keys);
        let mut due = std::mem::replace(&mut self.changed, vec![0; rows.div_ceil(64)]);
        // A sweep marks whole words.
        if let (Some(last), spare @ 1..) = (due.last_mut(), rows.next_multiple_of(64) - rows) {
            *last &= u64::MAX >> spare;
        }
        let (deleted, column) = std::mem::replace(&mut self.deleted, (0, ColumnBuilder::new(Kind::Bytes)));
        let deleted = Batch::new(deleted, vec![column.finish()]);
        Some(Draft { written: Vec::new(), deleted, keys, due, cursor: 0, is_compacted })
    }

    pub fn finish(&mut self, Draft { written, deleted, keys, is_compacted, .. }: Draft) -> Delta {
        let delta = Delta { deleted, written, keys, chain_length: 0 };
        self.chain.push(delta.rows());
        if let Some(sweep) = self.sweep.take_if(|_| is_compacted) {
            self.chain.drain(..self.chain.len() - sweep.segments);
        }
        Delta { chain_length: self.chain.len(), ..delta }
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

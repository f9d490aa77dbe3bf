//! A task's keyed state: a row of typed fields for each key.

mod arena;
mod changes;
mod entries;
mod index;
mod journal;
mod row_store;
mod rows;
#[cfg(test)]
mod tests;

use gale_spec::Field;

use crate::batch::Batch;
use crate::component::{KeyedChanges, KeyedState};
use crate::key::{Key, Keys};
pub use changes::Delta;
pub use entries::Entries;
pub(crate) use entries::split_stored_keys;
use index::Index;
use journal::Journal;
pub use row_store::RowStore;
use rows::Rows;

/// A call gets no more state than this, unless one key alone has more.
const CALL_STATE_BYTES: usize = 1 << 20;
/// With fewer keys, the table is in the processor's cache anyway.
const PREFETCH_FROM_KEYS: usize = 1 << 11;
const PREFETCH_DISTANCE: usize = 16;

pub(crate) struct Table {
    index: Index,
    rows: Rows,
    journal: Journal,
    /// The row of each distinct key of the call in progress.
    fetched: Vec<u32>,
    /// Those of `fetched` that were made for the call, and stay only if it writes them.
    made: Vec<u32>,
}

impl Table {
    pub fn new(fields: &[Field]) -> Self {
        Self {
            index: Index::new(),
            rows: Rows::new(fields),
            journal: Journal::new(),
            fetched: Vec::new(),
            made: Vec::new(),
        }
    }

    /// How many keys have a row, between calls.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// The state for a call on `batch`. If it is large, it covers only the first tuples. Each
    /// fetch must be followed by a [`Self::store`].
    pub fn fetch(&mut self, batch: &Batch, key_columns: &[usize]) -> KeyedState {
        let tuple_rows = self.find_rows(&Keys::new(batch, key_columns));
        let mut keys = self.number_distinct(&tuple_rows);
        let fitting = self.rows.count_within(&self.fetched, &self.rows.cells, CALL_STATE_BYTES);
        if fitting < self.fetched.len() {
            self.fetched.truncate(fitting);
            keys.truncate(keys.iter().take_while(|key| (**key as usize) < fitting).count());
        }
        let known = self.fetched.iter().map(|row| self.rows.is_live(*row).into()).collect();
        KeyedState { keys, known, rows: self.rows.read(&self.fetched, &self.rows.cells) }
    }

    /// Each tuple's row, which is made if its key has none.
    fn find_rows(&mut self, bytes: &Keys) -> Vec<u32> {
        let keys: Vec<Key> = bytes.iter().collect();
        let Self { index, rows, made, .. } = self;
        index.reserve(keys.len());
        let is_large = index.len() >= PREFETCH_FROM_KEYS;
        let mut found = vec![0; keys.len()];
        for (tuple, (key, found)) in keys.iter().zip(&mut found).enumerate() {
            if is_large && let Some(later) = keys.get(tuple + 2 * PREFETCH_DISTANCE) {
                index.prefetch(later.tag());
                if let Ok(row) = index.find(keys[tuple + PREFETCH_DISTANCE].tag(), |_| true) {
                    rows.prefetch(row);
                }
            }
            *found =
                index.find(key.tag(), |row| rows.has_key(row, *key, || bytes.bytes(tuple))).unwrap_or_else(|vacancy| {
                    let row = rows.add(*key, || bytes.bytes(tuple));
                    index.fill(vacancy, key.tag(), row);
                    made.push(row);
                    row
                });
        }
        found
    }

    /// Fills `fetched` with the distinct rows, and returns the place there of each tuple's row.
    ///
    /// Whether a row has come before cannot be predicted, so nothing here branches on it. And a
    /// load may wait for the address of any earlier store, so no address depends on a slow load.
    fn number_distinct(&mut self, tuple_rows: &[u32]) -> Vec<u32> {
        let Self { rows, fetched, .. } = self;
        let first_with_row = |(tuple, row): (usize, &u32)| {
            // A row's note is left over from an earlier call unless that tuple has the row.
            let noted = rows.note(*row).min(tuple);
            let first = std::hint::select_unpredictable(tuple_rows[noted] == *row, noted, tuple);
            rows.set_note(*row, first);
            first as u32
        };
        let firsts: Vec<u32> = tuple_rows.iter().enumerate().map(first_with_row).collect();

        fetched.clear();
        fetched.resize(tuple_rows.len(), 0);
        let mut distinct = 0;
        let place_if_first = |(tuple, (row, first)): (usize, (&u32, &u32))| {
            let place = distinct;
            fetched[place] = *row;
            distinct += usize::from(*first as usize == tuple);
            place as u32
        };
        let places: Vec<u32> = tuple_rows.iter().zip(&firsts).enumerate().map(place_if_first).collect();
        fetched.truncate(distinct);
        firsts.into_iter().map(|first| places[first as usize]).collect()
    }

    /// The rows of some of the call's distinct keys.
    pub fn fetched_rows(&self, keys: &[u32]) -> Vec<u32> {
        keys.iter().map(|key| self.fetched[*key as usize]).collect()
    }

    /// Ends the call. Changes name keys by their place in what was fetched.
    pub fn store(&mut self, changes: &KeyedChanges) {
        let written = self.fetched_rows(&changes.written);
        self.journal.copy_ahead(written.iter().copied(), &mut self.rows);
        self.rows.write(&written, &changes.rows);
        self.journal.changes.note_written(&written);
        self.delete(&self.fetched_rows(&changes.deleted));
    }

    pub fn delete(&mut self, rows: &[u32]) {
        self.journal.copy_ahead(rows.iter().copied(), &mut self.rows);
        let mut key = Vec::new();
        for row in rows {
            if self.rows.is_live(*row) && self.rows.is_stored(*row) {
                key.clear();
                self.rows.write_key(*row, &mut key);
                self.journal.changes.note_deleted(&key);
            }
            self.rows.set_dead(*row);
        }
        self.made.extend(rows);
        self.remove_dead();
    }

    pub fn live_rows(&self) -> impl Iterator<Item = u32> {
        (0..self.rows.len() as u32).filter(|row| self.rows.is_live(*row))
    }

    /// The value of a field of times.
    pub fn time(&self, row: u32, field: usize) -> Option<i64> {
        self.rows.time(row, field)
    }

    pub fn set_times(&mut self, rows: &[u32], field: usize, time: Option<i64>) {
        self.journal.copy_ahead(rows.iter().copied(), &mut self.rows);
        rows.iter().for_each(|row| self.rows.set_time(*row, field, time));
        self.journal.changes.note_written(rows);
    }

    /// The values of the rows' keys, which have these fields.
    pub fn keys(&self, rows: &[u32], fields: &[Field]) -> Batch {
        Keys::stored(&self.rows.read_keys(rows)).decode(fields).expect("a key is of its table's fields")
    }

    /// Removes those of the rows in `made` that are not live.
    fn remove_dead(&mut self) {
        for row in self.made.drain(..) {
            if !self.rows.is_live(row) && self.index.remove(self.rows.key(row).tag(), row) {
                self.rows.remove(row);
            }
        }
        if !self.journal.is_copying() {
            self.rows.compact_if_wasteful();
        }
    }

    /// Marks what the next checkpoint must add. Calls can go on while that is copied out.
    pub fn begin_delta(&mut self) {
        self.rows.free_dropped();
        self.journal.begin_delta(&self.rows, self.index.len());
    }

    /// Copies out a few thousand more rows, and says whether any are left.
    pub fn copy_some(&mut self) -> bool {
        self.journal.copy_some(&mut self.rows)
    }

    /// The rows as they were when the delta began, if any had changed since the one before.
    pub fn finish_delta(&mut self) -> Option<Delta> {
        while self.copy_some() {}
        self.journal.finish_delta()
    }

    pub fn take_delta(&mut self) -> Option<Delta> {
        self.begin_delta();
        self.finish_delta()
    }

    /// Every key as it is stored, with its fields.
    pub fn into_batches(mut self) -> Vec<Batch> {
        self.go_on_from(None);
        self.take_delta().map_or(Vec::new(), |delta| delta.written)
    }

    /// From now on its rows have the fields `to`, each as it was in `from`, or else null. That takes
    /// no longer for many keys than for few.
    pub fn refit(&mut self, from: &[Field], to: &[Field]) {
        self.rows.refit(from, to);
    }

    /// Makes room for the keys of a checkpoint.
    pub fn reserve(&mut self, keys: usize) {
        self.index.reserve(keys);
        self.rows.reserve(keys);
    }

    /// Applies a batch of a [`Delta`]: keys with their rows, or keys alone if they `were_deleted`.
    pub fn load(&mut self, batch: &Batch, were_deleted: bool) {
        let rows = self.find_rows(&Keys::stored(&batch.columns()[0]));
        if were_deleted {
            rows.iter().for_each(|row| self.rows.set_dead(*row));
            self.made = rows;
        } else {
            self.rows.write(&rows, &batch.split_columns(1).1);
            self.rows.set_stored(&rows);
            self.made.clear();
        }
        self.remove_dead();
    }

    /// Ends the loading. The next delta adds to segments of these sizes, or without any it has every row.
    pub fn go_on_from(&mut self, segment_rows: Option<Vec<usize>>) {
        self.journal.changes.go_on_from(segment_rows, self.index.len());
    }
}

#[inline]
fn prefetch<T>(item: &T) {
    // SAFETY: a prefetch is only a hint, and this one is for memory that is borrowed.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::from_ref(item).cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) item, options(nostack, readonly, preserves_flags));
    }
    let _ = item;
}

//! Keyed state for a bolt that has many entries for each key, and holds their values itself.
//!
//! An entry is stored as a row whose key is that of its tuples, followed by the entry's number. The
//! numbers mean nothing to a later run, whose first checkpoint therefore has every entry.

use gale_spec::{Field, Kind};

use super::changes::Changes;
use super::{Delta, Table};
use crate::batch::{Batch, Column, ColumnBuilder, Value};
use crate::key::Keys;

const NO_KEY: u32 = u32::MAX;
const NUMBER_BYTES: usize = 4;

#[derive(Clone, Copy)]
struct Entry {
    /// [`NO_KEY`] for one that is free, or is only scratch.
    key: u32,
    is_stored: bool,
}

/// Numbers keys and their entries, reusing the numbers, and knows which a checkpoint lacks.
pub struct Entries {
    key_fields: Vec<Field>,
    keys: Table,
    /// How many entries each key has.
    counts: Vec<u32>,
    entries: Vec<Entry>,
    free: Vec<u32>,
    len: usize,
    changes: Changes,
    stored_key: Vec<u8>,
}

impl Entries {
    /// For keys with these fields.
    pub fn new(key_fields: &[Field]) -> Self {
        Self {
            key_fields: key_fields.to_vec(),
            keys: Table::new(&[]),
            counts: Vec::new(),
            entries: Vec::new(),
            free: Vec::new(),
            len: 0,
            changes: Changes::new(),
            stored_key: Vec::new(),
        }
    }

    /// The number of each tuple's key. It lasts until [`Self::release_keys`] finds it with no entry.
    pub fn find_keys(&mut self, tuples: &Batch, key_columns: &[usize]) -> Vec<u32> {
        self.find(&Keys::new(tuples, key_columns))
    }

    /// As [`Self::find_keys`], for keys as [`crate::Keeper::load`] gets them.
    pub fn find_stored_keys(&mut self, keys: &Column) -> Vec<u32> {
        self.find(&Keys::stored(keys))
    }

    fn find(&mut self, keys: &Keys) -> Vec<u32> {
        let found = self.keys.find_rows(keys);
        self.counts.resize(self.keys.rows.len(), 0);
        found
    }

    /// Every key's number is below this.
    pub fn key_bound(&self) -> usize {
        self.counts.len()
    }

    /// The values of these keys.
    pub fn key_values(&self, keys: &[u32]) -> Batch {
        self.keys.keys(keys, &self.key_fields)
    }

    /// Forgets the keys that have no entry.
    pub fn release_keys(&mut self) {
        self.keys.made.retain(|key| self.counts[*key as usize] == 0);
        self.keys.remove_dead();
    }

    /// A new entry of a key. It must be among the next that are [noted](Self::note_changed).
    #[inline]
    pub fn add(&mut self, key: u32) -> u32 {
        self.counts[key as usize] += 1;
        self.len += 1;
        let entry = self.add_scratch();
        self.entries[entry as usize].key = key;
        entry
    }

    /// A number like an entry's, for values that are not saved.
    #[inline]
    pub fn add_scratch(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry { key: NO_KEY, is_stored: false });
            u32::try_from(self.entries.len() - 1).expect("a task has under 4 billion entries")
        })
    }

    /// The key that an entry was added for.
    pub fn key_of(&self, entry: u32) -> u32 {
        self.entries[entry as usize].key
    }

    /// Every entry's number is below this.
    pub fn bound(&self) -> usize {
        self.entries.len()
    }

    /// How many entries there are, scratch apart.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The next checkpoint must have these.
    pub fn note_changed(&mut self, entries: &[u32]) {
        self.changes.note_written(entries);
    }

    /// The next checkpoint takes the place of those before, whoever made them.
    pub fn replace_all_saved(&mut self) {
        self.changes.go_on_from(None, self.len);
    }

    /// Frees an entry's number.
    pub fn remove(&mut self, entry: u32) {
        let Entry { key, is_stored } = self.entries[entry as usize];
        if is_stored {
            self.spell_key(entry);
            self.changes.note_deleted(&self.stored_key);
        }
        if key != NO_KEY {
            self.len -= 1;
            self.counts[key as usize] -= 1;
            self.keys.made.extend((self.counts[key as usize] == 0).then_some(key));
        }
        self.entries[entry as usize] = Entry { key: NO_KEY, is_stored: false };
        self.free.push(entry);
    }

    fn spell_key(&mut self, entry: u32) {
        self.stored_key.clear();
        self.keys.rows.write_key(self.entries[entry as usize].key, &mut self.stored_key);
        self.stored_key.extend(entry.to_le_bytes());
    }

    /// What the next checkpoint must add. `read` gives the described keyed state of some entries,
    /// from the first on: at least one, and fewer than all if they are large.
    pub fn save(&mut self, mut read: impl FnMut(&[u32]) -> Batch) -> Option<Delta> {
        let mut draft = self.changes.begin(self.entries.len(), self.len)?;
        while draft.has_more() {
            let mut some = draft.take_some(|_| {});
            some.retain(|entry| self.entries[*entry as usize].key != NO_KEY);
            let mut rest = some.as_slice();
            while !rest.is_empty() {
                let (values, mut keys) = (read(rest), ColumnBuilder::new(Kind::Bytes));
                for entry in rest.split_off(..values.rows()).expect("no more are read than are asked for") {
                    self.entries[*entry as usize].is_stored = true;
                    self.spell_key(*entry);
                    keys.push(Value::Bytes(&self.stored_key));
                }
                draft.written.push(Batch::new(values.rows(), vec![keys.finish()]).beside(values));
            }
        }
        Some(self.changes.finish(draft))
    }
}

/// Stored entries with the keys of their tuples in the place of their own.
pub(crate) fn split_stored_keys(stored: &Batch) -> Batch {
    let (numbered, mut keys) = (Keys::stored(&stored.columns()[0]), ColumnBuilder::new(Kind::Bytes));
    for key in (0..stored.rows()).map(|row| numbered.bytes(row)) {
        keys.push(Value::Bytes(&key[..key.len().saturating_sub(NUMBER_BYTES)]));
    }
    Batch::new(stored.rows(), vec![keys.finish()]).beside(stored.split_columns(1).1)
}

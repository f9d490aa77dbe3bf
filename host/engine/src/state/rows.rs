//! The rows of a table. Each is a run of words, so that a key and its state share a cache line:
//! two for the key, then flags, then one for each field. A field that is added later lies apart,
//! so that adding it moves no row.

use std::collections::BTreeMap;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use gale_spec::{Field, Kind};

use super::arena::Arena;
use crate::batch::{Batch, Column, Values};
use crate::key::{Key, LONG};

const FLAGS: usize = 2;
/// The lowest flag bits note the first tuple that had the row, in the latest call that fetched it.
const NOTE: u64 = (1 << 20) - 1;
/// The row has been written, as opposed to made for a call that may not write it.
const LIVE: u64 = 1 << 20;
/// A checkpoint has the key, so deleting it must be recorded.
const STORED: u64 = 1 << 21;
/// From this bit on, one for each field that is not null.
const FIRST_FIELD_BIT: usize = 24;
/// The second word of a long key, whose first is its handle in the arena.
const LONG_KEY: u64 = (LONG >> 64) as u64;

/// A flag and a value.
const EXTENSION_STRIDE: usize = 2;

/// Where one field is in each row.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    kind: Kind,
    /// For a field that was added, the key of its extension.
    extension: Option<usize>,
    word: usize,
    flag_word: usize,
    flag: u64,
}

pub(super) struct Rows {
    words: Vec<u64>,
    stride: usize,
    extensions: BTreeMap<usize, Vec<u64>>,
    pub cells: Vec<Cell>,
    arena: Arena,
    free: Vec<u32>,
}

impl Rows {
    pub fn new(fields: &[Field]) -> Self {
        let first_value = FLAGS + (FIRST_FIELD_BIT + fields.len()).div_ceil(64);
        let cell = |(index, field): (usize, &Field)| {
            let bit = FIRST_FIELD_BIT + index;
            Cell {
                kind: field.kind,
                extension: None,
                word: first_value + index,
                flag_word: FLAGS + bit / 64,
                flag: 1 << (bit % 64),
            }
        };
        let cells = fields.iter().enumerate().map(cell).collect();
        let stride = first_value + fields.len();
        Self {
            words: Vec::new(),
            stride,
            extensions: BTreeMap::new(),
            cells,
            arena: Arena::default(),
            free: Vec::new(),
        }
    }

    /// From now on it has the fields `to`, each as it was in `from`, or else null. The old cells can
    /// still be read, until [`Self::free_dropped`] or a compaction.
    pub fn refit(&mut self, from: &[Field], to: &[Field]) {
        let refit = |field: &Field| match from.iter().position(|old| old == field) {
            Some(place) => self.cells[place],
            None => {
                let key = self.extensions.last_key_value().map_or(0, |(last, _)| last + 1);
                // Zeroed memory costs nothing until it is touched.
                self.extensions.insert(key, vec![0; self.words.capacity() / self.stride * EXTENSION_STRIDE]);
                Cell { kind: field.kind, extension: Some(key), word: 1, flag_word: 0, flag: 1 }
            }
        };
        self.cells = to.iter().map(refit).collect();
    }

    pub fn free_dropped(&mut self) {
        self.extensions.retain(|key, _| self.cells.iter().any(|cell| cell.extension == Some(*key)));
    }

    /// The words that hold a field, and how many each row has of them.
    #[inline]
    fn words_of(&self, cell: Cell) -> (&[u64], usize) {
        cell.extension.map_or((&self.words, self.stride), |key| (&self.extensions[&key], EXTENSION_STRIDE))
    }

    #[inline]
    fn at(&self, row: u32) -> usize {
        row as usize * self.stride
    }

    /// How many rows there are, free ones included.
    pub fn len(&self) -> usize {
        self.words.len() / self.stride
    }

    pub fn reserve(&mut self, rows: usize) {
        self.words.reserve(rows * self.stride);
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        super::prefetch(&self.words[self.at(row)]);
        super::prefetch(&self.words[self.at(row) + self.stride - 1]);
    }

    #[inline]
    fn key_words(&self, row: u32) -> [u64; 2] {
        *self.words[self.at(row)..].first_chunk().expect("a row starts with its key")
    }

    #[inline]
    pub fn has_key<'a>(&self, row: u32, key: Key, bytes: impl FnOnce() -> &'a [u8]) -> bool {
        match self.key_words(row) {
            [handle, LONG_KEY] => key.cell == LONG && self.arena.get(handle) == bytes(),
            [low, high] => low == key.cell as u64 && high == (key.cell >> 64) as u64,
        }
    }

    pub fn key(&self, row: u32) -> Key {
        match self.key_words(row) {
            [handle, LONG_KEY] => Key::of_bytes(self.arena.get(handle)),
            [low, high] => Key::of_cell(u128::from(low) | u128::from(high) << 64),
        }
    }

    /// Adds a row's key to `out`.
    #[inline]
    pub fn write_key(&self, row: u32, out: &mut Vec<u8>) {
        match self.key_words(row) {
            [handle, LONG_KEY] => out.extend_from_slice(self.arena.get(handle)),
            // Adding a whole cell and cutting it back is faster than a copy of its own length.
            [low, high] => {
                let end = out.len() + (high >> 56) as usize;
                out.extend_from_slice(&(u128::from(low) | u128::from(high) << 64).to_le_bytes());
                out.truncate(end);
            }
        }
    }

    /// The rows' keys, as a column of bytes.
    pub fn read_keys(&self, rows: &[u32]) -> Column {
        let (mut offsets, mut data) = (Vec::with_capacity(rows.len() + 1), Vec::with_capacity(rows.len() * 8));
        offsets.push(0);
        for row in rows {
            self.write_key(*row, &mut data);
            offsets.push(data.len() as u32);
        }
        // SAFETY: the offsets rise to the end of the data, and any bytes will do.
        unsafe {
            Column::unchecked(
                Kind::Bytes,
                Values::Variable { offsets: offsets.into(), data: Buffer::from_vec(data) },
                None,
            )
        }
    }

    /// A new row, all null and not live.
    pub fn add<'a>(&mut self, key: Key, bytes: impl FnOnce() -> &'a [u8]) -> u32 {
        let row = self.free.pop().unwrap_or_else(|| {
            self.words.resize(self.words.len() + self.stride, 0);
            for words in self.extensions.values_mut() {
                words.resize(words.len().max(self.words.len() / self.stride * EXTENSION_STRIDE), 0);
            }
            u32::try_from(self.words.len() / self.stride).expect("a task has under 4 billion keys") - 1
        });
        let at = self.at(row);
        self.words[at] = if key.cell == LONG { self.arena.add(bytes()) } else { key.cell as u64 };
        self.words[at + 1] = (key.cell >> 64) as u64;
        row
    }

    pub fn remove(&mut self, row: u32) {
        let mut arena = std::mem::take(&mut self.arena);
        self.for_each_handle(row, |handle| arena.free(*handle));
        self.arena = arena;
        self.words[row as usize * self.stride..][..self.stride].fill(0);
        self.extensions
            .values_mut()
            .for_each(|words| words[row as usize * EXTENSION_STRIDE..][..EXTENSION_STRIDE].fill(0));
        self.free.push(row);
    }

    #[inline]
    pub fn note(&self, row: u32) -> usize {
        (self.words[self.at(row) + FLAGS] & NOTE) as usize
    }

    #[inline]
    pub fn set_note(&mut self, row: u32, tuple: usize) {
        let at = self.at(row) + FLAGS;
        self.words[at] = self.words[at] & !NOTE | tuple as u64;
    }

    #[inline]
    pub fn is_live(&self, row: u32) -> bool {
        self.words[self.at(row) + FLAGS] & LIVE != 0
    }

    pub fn is_stored(&self, row: u32) -> bool {
        self.words[self.at(row) + FLAGS] & STORED != 0
    }

    pub fn set_stored(&mut self, rows: &[u32]) {
        for row in rows {
            let flags = &mut self.words[*row as usize * self.stride + FLAGS];
            // Writing only when it must leaves the cache line clean.
            if *flags & STORED == 0 {
                *flags |= STORED;
            }
        }
    }

    pub fn set_dead(&mut self, row: u32) {
        let at = self.at(row) + FLAGS;
        self.words[at] &= !LIVE;
    }

    /// The value of a field of times.
    pub fn time(&self, row: u32, field: usize) -> Option<i64> {
        let cell = self.cells[field];
        let (words, stride) = self.words_of(cell);
        let words = &words[row as usize * stride..];
        (words[cell.flag_word] & cell.flag != 0).then(|| words[cell.word].cast_signed())
    }

    pub fn set_time(&mut self, row: u32, field: usize, time: Option<i64>) {
        let cell = self.cells[field];
        let words = match cell.extension {
            None => &mut self.words[row as usize * self.stride..],
            Some(key) => &mut self.extensions.entry(key).or_default()[row as usize * EXTENSION_STRIDE..],
        };
        words[cell.flag_word] = words[cell.flag_word] & !cell.flag | if time.is_some() { cell.flag } else { 0 };
        words[cell.word] = time.unwrap_or_default().cast_unsigned();
    }

    fn variable(&self, row: u32, cell: Cell) -> &[u8] {
        let (words, stride) = self.words_of(cell);
        let words = &words[row as usize * stride..];
        if words[cell.flag_word] & cell.flag != 0 { self.arena.get(words[cell.word]) } else { &[] }
    }

    pub fn variable_bytes(&self, row: u32, cells: &[Cell]) -> usize {
        cells.iter().filter(|cell| cell.kind.is_variable()).map(|cell| self.variable(row, *cell).len()).sum()
    }

    /// How many of `rows`, from the first, it takes to pass `bytes` of variable values.
    pub fn count_within(&self, rows: &[u32], cells: &[Cell], bytes: usize) -> usize {
        let cells: Vec<Cell> = cells.iter().copied().filter(|cell| cell.kind.is_variable()).collect();
        if cells.is_empty() {
            return rows.len();
        }
        let mut total = 0;
        let last = rows.iter().position(|row| {
            total += self.variable_bytes(*row, &cells);
            total > bytes
        });
        last.map_or(rows.len(), |last| last + 1)
    }

    pub fn read(&self, rows: &[u32], cells: &[Cell]) -> Batch {
        Batch::new(rows.len(), cells.iter().map(|cell| self.read_column(rows, *cell)).collect())
    }

    fn read_column(&self, rows: &[u32], cell: Cell) -> Column {
        let (words, stride) = self.words_of(cell);
        let is_set = |place: usize| words[rows[place] as usize * stride + cell.flag_word] & cell.flag != 0;
        let nulls = Some(NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), is_set)));
        let values = if cell.kind.is_variable() {
            let (mut offsets, mut data) = (vec![0], Vec::new());
            for row in rows {
                data.extend_from_slice(self.variable(*row, cell));
                offsets.push(u32::try_from(data.len()).expect("a column holds under 4 GiB"));
            }
            Values::Variable { offsets: offsets.into(), data: Buffer::from_vec(data) }
        } else {
            Values::Fixed(rows.iter().map(|row| words[*row as usize * stride + cell.word]).collect())
        };
        // SAFETY: `write` took each value whole from a column of this kind.
        unsafe { Column::unchecked(cell.kind, values, nulls) }
    }

    pub fn write(&mut self, rows: &[u32], values: &Batch) {
        let stride = self.stride;
        for row in rows {
            self.words[*row as usize * stride + FLAGS] |= LIVE;
        }
        for (cell, column) in self.cells.iter().zip(values.columns()) {
            assert_eq!(cell.kind, column.kind(), "state is written with its described kinds");
            let (all, stride) = match cell.extension {
                None => (&mut self.words, stride),
                Some(key) => (self.extensions.entry(key).or_default(), EXTENSION_STRIDE),
            };
            for (place, row) in rows.iter().enumerate() {
                let words = &mut all[*row as usize * stride..][..stride];
                let (was_set, is_set) = (words[cell.flag_word] & cell.flag != 0, !column.is_null(place));
                words[cell.flag_word] = words[cell.flag_word] & !cell.flag | if is_set { cell.flag } else { 0 };
                let word = &mut words[cell.word];
                match column.values() {
                    Values::Fixed(fixed) => *word = fixed[place],
                    Values::Variable { offsets, data } => {
                        let value = &data[offsets[place] as usize..offsets[place + 1] as usize];
                        match (was_set, is_set) {
                            (true, true) => *word = self.arena.replace(*word, value),
                            (false, true) => *word = self.arena.add(value),
                            (true, false) => self.arena.free(*word),
                            (false, false) => {}
                        }
                    }
                }
            }
        }
    }

    pub fn compact_if_wasteful(&mut self) {
        if self.arena.is_wasteful(self.words.len() * 8) {
            let (old, mut new) = (std::mem::take(&mut self.arena), Arena::default());
            (0..self.len() as u32)
                .for_each(|row| self.for_each_handle(row, |handle| *handle = new.add(old.get(*handle))));
            self.arena = new;
        }
    }

    /// Visits each word of a row that points into the arena.
    fn for_each_handle(&mut self, row: u32, mut visit: impl FnMut(&mut u64)) {
        let own = &mut self.words[row as usize * self.stride..];
        if own[1] == LONG_KEY {
            visit(&mut own[0]);
        }
        for cell in self.cells.iter().filter(|cell| cell.kind.is_variable()) {
            let words = cell.extension.map_or(&mut *own, |key| {
                &mut self.extensions.entry(key).or_default()[row as usize * EXTENSION_STRIDE..]
            });
            if words[cell.flag_word] & cell.flag != 0 {
                visit(&mut words[cell.word]);
            }
        }
    }
}

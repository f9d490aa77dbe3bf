//! A bolt's state for the key of the tuple at hand.

use std::ops::{Deref, DerefMut};

use crate::bindings::processor::KeyedChanges;
use crate::column::{Reader, Writer};
use crate::describe::Description;
use crate::error::Result;
use crate::frame::{Frame, Param};
use crate::tuple::{State, read_state};

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    New,
    Stored,
    Written,
    Deleted,
}

#[derive(Clone)]
struct Entry<S> {
    state: S,
    standing: Standing,
}

/// The state of the tuple's key, which its input's `fields` grouping names. It reads as `S`, which
/// is the `Default` for a new key. The key gets a row when this is first written to.
pub struct Keyed<S> {
    /// For each input row, the index of its entry.
    keys: Vec<u8>,
    entries: Vec<Entry<S>>,
    current: usize,
    /// The handler can fail, and has changed nothing yet.
    must_save: bool,
    saved: Option<Entry<S>>,
}

impl<S: State> Keyed<S> {
    /// Whether the key has no row: it has never been written, or has been deleted since.
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        matches!(self.entries[self.current].standing, Standing::New | Standing::Deleted)
    }

    /// Deletes the key's row.
    pub fn delete(&mut self) {
        *self.entry_to_change() = Entry { state: S::default(), standing: Standing::Deleted };
    }

    #[inline(always)]
    fn entry_to_change(&mut self) -> &mut Entry<S> {
        let entry = &mut self.entries[self.current];
        if std::mem::take(&mut self.must_save) {
            self.saved = Some(entry.clone());
        }
        entry
    }
}

impl<S: State> Deref for Keyed<S> {
    type Target = S;

    #[inline(always)]
    fn deref(&self) -> &S {
        &self.entries[self.current].state
    }
}

impl<S: State> DerefMut for Keyed<S> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut S {
        let entry = self.entry_to_change();
        entry.standing = Standing::Written;
        &mut entry.state
    }
}

impl<S: State> Param for Keyed<S> {
    fn describe(description: &mut Description, _: &'static str, _: bool) {
        description.set_row("keyed-state", S::FIELDS);
        description.ports.last_mut().expect("only a port's handler has keyed state").is_keyed = true;
    }

    #[inline(always)]
    fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
        let keyed = frame.keyed.take().expect("a handler takes its keyed state once");
        let columns = Reader::all(&keyed.rows, S::FIELDS);
        let mut entries = Vec::with_capacity(keyed.known.len());
        for (row, known) in keyed.known.iter().enumerate() {
            entries.push(match known {
                0 => Entry { state: S::default(), standing: Standing::New },
                _ => Entry { state: read_state(&columns, row)?, standing: Standing::Stored },
            });
        }
        Ok(Self { keys: keyed.keys, entries, current: 0, must_save: false, saved: None })
    }

    #[inline(always)]
    fn enter(&mut self, row: usize, can_fail: bool) {
        self.current = u32::from_le_bytes(self.keys.as_chunks().0[row]) as usize;
        self.must_save = can_fail;
    }

    fn undo(&mut self) {
        if !self.must_save
            && let Some(saved) = self.saved.take()
        {
            self.entries[self.current] = saved;
        }
    }

    #[inline(always)]
    fn finish(self, frame: &mut Frame) {
        let mut columns = Writer::all(S::FIELDS, self.entries.len());
        let (mut written, mut deleted) = (Vec::with_capacity(self.entries.len()), Vec::new());
        for (key, entry) in (0_u32..).zip(&self.entries) {
            match entry.standing {
                Standing::Written => {
                    S::write(&entry.state, &mut columns);
                    written.push(key.to_le_bytes());
                }
                Standing::Deleted => deleted.push(key.to_le_bytes()),
                Standing::New | Standing::Stored => {}
            }
        }
        let rows = Writer::finish(columns, written.len());
        frame.keyed_changes =
            Some(KeyedChanges { written: written.into_flattened(), rows, deleted: deleted.into_flattened() });
    }
}

//! One key's entries, in order. Most keys have a few, which need no allocation.

use std::ops::Deref;

use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct Queue {
    entries: SmallVec<[u32; 4]>,
    /// How many of them, from the first, have been taken.
    taken: usize,
}

impl Deref for Queue {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        &self.entries[self.taken..]
    }
}

impl Queue {
    #[inline]
    pub fn insert(&mut self, place: usize, entry: u32) {
        self.entries.insert(self.taken + place, entry);
    }

    pub fn remove(&mut self, place: usize) {
        self.entries.remove(self.taken + place);
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<u32> {
        let first = *self.first()?;
        self.taken += 1;
        if self.taken == self.entries.len() {
            *self = Self::default();
        } else if 2 * self.taken >= self.entries.len() {
            self.entries.drain(..std::mem::take(&mut self.taken));
        }
        Some(first)
    }
}

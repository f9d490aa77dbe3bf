//! One key's entries, in order. Most keys have a few, which need no allocation.

use std::ops::Deref;

use smallvec::SmallVec;

/// Up to so many are moved without more ado.
const SHORT: usize = 32;

#[derive(Default)]
pub(crate) struct Queue {
    entries: SmallVec<[u32; 4]>,
    /// How many of them, from the first, are spare.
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
        if place >= self.len() / 2 || self.len() <= SHORT {
            return self.entries.insert(self.taken + place, entry);
        }
        // As for input that has its newest tuples first.
        if self.taken == 0 {
            self.taken = self.len() / 2;
            self.entries.insert_many(0, std::iter::repeat_n(0, self.taken));
        }
        self.entries.copy_within(self.taken..self.taken + place, self.taken - 1);
        self.taken -= 1;
        self.entries[self.taken + place] = entry;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_would() {
        let (mut random, mut queue, mut model) = (fastrand::Rng::with_seed(1), Queue::default(), Vec::new());
        for entry in 0..5000 {
            if random.u8(..3) == 0 {
                assert_eq!(queue.pop_front(), (!model.is_empty()).then(|| model.remove(0)));
            } else {
                let place = random.usize(..=model.len());
                queue.insert(place, entry);
                model.insert(place, entry);
            }
            assert_eq!(*queue, model);
        }
    }
}

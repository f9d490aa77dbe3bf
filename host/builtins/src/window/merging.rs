//! Puts a key's windows together from its slices. With many slices, that is done as a queue of two
//! stacks does it, so each is merged about four times however many windows it is in.

use std::ops::Range;

use gale_engine::Entries;

use crate::queue::Queue;

/// Up to so many slices are simply merged for each window.
const FEW_SLICES: usize = 6;

/// One key's slices.
#[derive(Default)]
pub(super) struct Open {
    /// In the order of time.
    pub slices: Queue,
    /// How many, from the first, have been in a window that has closed. They change no more.
    pub sealed: usize,
    /// While its windows have closed ahead of the watermark, the entry that says how far.
    pub marker: Option<u32>,
    stacks: Option<Box<Stacks>>,
}

/// Scratch that covers a key's first slices.
#[derive(Default)]
struct Stacks {
    covered: usize,
    /// For each of the oldest, that one merged with the rest of them. The oldest is last.
    front: Vec<u32>,
    /// All the others merged.
    back: Option<u32>,
}

/// A window whose result is due.
pub(super) struct Closed {
    pub key: u32,
    pub start: i64,
    pub end: i64,
    /// The slice or scratch that has its aggregates.
    pub total: u32,
    /// Its slices, in [`Work::members`].
    pub members: Range<usize>,
}

/// What is to be done with the aggregates, in the order of the fields.
#[derive(Default)]
pub(super) struct Work {
    /// Sessions that have become part of others, each after the one that it is now in.
    pub absorbed: Vec<(u32, u32)>,
    pub merges: Vec<(u32, u32)>,
    pub closed: Vec<Closed>,
    pub members: Vec<u32>,
    pub freed: Vec<u32>,
}

impl Work {
    /// New scratch, with these merged.
    fn merged(&mut self, parts: impl IntoIterator<Item = u32>, entries: &mut Entries) -> u32 {
        let scratch = entries.add_scratch();
        self.merges.extend(parts.into_iter().map(|part| (scratch, part)));
        scratch
    }
}

impl Open {
    /// What has the aggregates of all the sealed slices, until the work is done.
    pub fn total(&mut self, work: &mut Work, entries: &mut Entries) -> u32 {
        let total = match (self.sealed, &self.stacks) {
            (1, _) => return self.slices[0],
            (..=FEW_SLICES, None) => work.merged(self.slices[..self.sealed].iter().copied(), entries),
            _ => {
                let Stacks { covered, front, back } = &mut **self.stacks.get_or_insert_default();
                for slice in &self.slices[std::mem::replace(covered, self.sealed)..self.sealed] {
                    work.merges.push((*back.get_or_insert_with(|| entries.add_scratch()), *slice));
                }
                work.merged(front.last().copied().into_iter().chain(*back), entries)
            }
        };
        work.freed.push(total);
        total
    }

    pub fn drop_first(&mut self, work: &mut Work, entries: &mut Entries) {
        if let Some(Stacks { covered, front, back }) = self.stacks.as_deref_mut() {
            if front.is_empty() {
                work.freed.extend(back.take());
                for slice in self.slices[..*covered].iter().rev() {
                    front.push(work.merged(front.last().copied().into_iter().chain([*slice]), entries));
                }
            }
            work.freed.extend(front.pop());
            *covered -= 1;
        }
        self.stacks.take_if(|stacks| stacks.covered == 0);
        work.freed.extend(self.slices.pop_front());
        self.sealed -= 1;
    }
}

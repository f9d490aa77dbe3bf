//! The splits that an executor reads, and which of them is next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::clock::{Clock, Track};
use crate::backoff::Backoff;
use crate::batch::Batch;
use crate::component::SavedSplit;
use crate::time::{DAWN, SplitId};

/// After so many reads in which the split that is furthest behind gets no further, another has a turn.
const READS_IN_VAIN: usize = 64;

pub(super) struct Split {
    pub slot: usize,
    pub name: Arc<str>,
    pub id: SplitId,
    pub position: Option<Batch>,
    /// When to read it next; `None` while it waits to be woken.
    pub due: Option<Instant>,
    pub quiet: Backoff,
    pub has_caught_up: bool,
    /// Its last read left more to read.
    pub is_behind: bool,
    pub has_had_tuples: bool,
    pub track: Track,
}

impl Split {
    /// Its task's slot and its name, with what a checkpoint has of it.
    pub fn saved(&self, has_ended: bool, clock: &Clock) -> ((usize, Arc<str>), SavedSplit) {
        let (name, position, latest) = (self.name.to_string(), self.position.clone(), clock.to_save(&self.track));
        ((self.slot, self.name.clone()), SavedSplit { name, position, has_ended, latest })
    }
}

pub(super) struct Splits {
    /// In the order of their turns.
    pub all: VecDeque<Split>,
    /// Each is read to its end before the next, unless event time says otherwise.
    in_order: bool,
    /// How far the hindmost has come, and for how many reads it has been there.
    hindmost: (i64, usize),
}

impl Splits {
    pub fn new(in_order: bool) -> Self {
        Self { all: VecDeque::new(), in_order, hindmost: (DAWN, 0) }
    }

    /// The place of the split to read, or else when there may be one.
    pub fn choose(&self, now: Instant, clock: &Clock) -> Result<usize, Option<Instant>> {
        let is_due = |split: &Split| split.due.is_some_and(|due| due <= now);
        let goes_by_time = self.all.front().is_some_and(|first| clock.place_of(&first.track).is_some());
        let turns = self.all.iter().take(if self.in_order && !goes_by_time { 1 } else { usize::MAX });
        let chosen = if goes_by_time && self.hindmost.1 < READS_IN_VAIN {
            // To read ahead of the hindmost would only fill windows that cannot close.
            let ready = turns.clone().enumerate().filter(|(_, split)| is_due(split) || split.due.is_none());
            ready
                .min_by_key(|(_, split)| clock.place_of(&split.track))
                .filter(|(_, split)| is_due(split))
                .map(|(place, _)| place)
        } else {
            turns.clone().position(is_due)
        };
        chosen.ok_or_else(|| turns.filter_map(|split| split.due).filter(|due| *due > now).min())
    }

    pub fn take(&mut self, place: usize, clock: &Clock) -> Split {
        let split = self.all.remove(place).expect("the split was just found there");
        self.hindmost = match (clock.place_of(&split.track), self.hindmost) {
            (_, (time, READS_IN_VAIN..)) => (time, 0),
            (Some(time), (before, reads)) if time == before => (time, reads + 1),
            (time, _) => (time.unwrap_or(DAWN), 0),
        };
        split
    }

    pub fn put_back(&mut self, split: Split, clock: &Clock) {
        let goes_on = self.in_order && clock.place_of(&split.track).is_none();
        if goes_on { self.all.push_front(split) } else { self.all.push_back(split) }
    }
}

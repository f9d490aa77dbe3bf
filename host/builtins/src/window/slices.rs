//! Which windows there are, and when each closes. It knows nothing of aggregates, and only says what
//! is to be done with them.
//!
//! A tuple goes into one slice: a stretch of time in which no window starts or ends, or a session, or
//! a run of tuples. A window that overlaps others is put together from its slices when it closes.

use gale_engine::{Agenda, Batch, Delta, Entries};
use gale_spec::Field;

use super::merging::{Closed, Open, Work};
use super::shape::{Shape, next_end};
use crate::timed::freeing_limit;

/// A time that only the end of the input reaches.
const END: i64 = i64::MAX - 1;

/// In the place of a span's rows: it is no slice, but says that its key's windows have closed up to its end.
const MARKER: i64 = -1;

#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
    /// How many tuples a count window has, or [`MARKER`].
    pub rows: i64,
}

pub(super) enum Place {
    Slice(u32),
    /// Between two windows, since `slide` is longer than `size`.
    Nowhere,
    Late,
}

pub(super) struct Slices {
    shape: Shape,
    /// Whether anything needs [`Closed::members`].
    lists_members: bool,
    pub entries: Entries,
    pub work: Work,
    /// By key.
    open: Vec<Open>,
    /// By entry.
    spans: Vec<Span>,
    /// When each key's next window closes.
    agenda: Agenda,
    /// When each key's marker can go.
    markers: Agenda,
}

impl Slices {
    pub fn new(shape: Shape, key: &[Field], lists_members: bool) -> Self {
        let (entries, work, agenda) = (Entries::new(key), Work::default(), Agenda::default());
        Self {
            shape,
            lists_members,
            entries,
            work,
            open: Vec::new(),
            spans: Vec::new(),
            agenda,
            markers: Agenda::default(),
        }
    }

    /// To be called once keys have been found.
    pub fn grow(&mut self) {
        self.open.resize_with(self.entries.key_bound(), Open::default);
    }

    fn span(&self, slice: u32) -> Span {
        self.spans[slice as usize]
    }

    /// Where a tuple goes. It is late unless it can be in all its windows, so none is counted in part.
    #[inline]
    pub fn place(&mut self, key: u32, time: i64, watermark: i64) -> Place {
        let watermark = self.closed_until(key, watermark);
        match self.shape {
            Shape::Time { size, slide } if time < watermark && next_end(time, size, slide) <= watermark => Place::Late,
            Shape::Time { size, slide } => {
                self.slice_at(key, time, size, slide, watermark).map_or(Place::Nowhere, Place::Slice)
            }
            Shape::Session { .. } if time < watermark && !self.has_begun(key, time) => Place::Late,
            Shape::Session { gap } => Place::Slice(self.cover(key, time, time + gap)),
            Shape::Count(count) => {
                let slice = self.extend_run(key, Span { start: time, end: time + 1, rows: 1 });
                if self.span(slice).rows >= count {
                    self.close_first(key);
                    self.agenda.set(key, None);
                }
                Place::Slice(slice)
            }
        }
    }

    /// The slice that a saved one is part of, from a task that had closed all up to `watermark`.
    pub fn restore(&mut self, key: u32, saved: Span, watermark: i64) -> Option<u32> {
        match self.shape {
            _ if saved.rows == MARKER => {
                self.mark(key, saved.end);
                if let (Shape::Time { size, slide }, Some(first)) = (self.shape, self.open[key as usize].slices.first())
                {
                    self.agenda
                        .set(key, Some(next_end(self.span(*first).start.max(saved.end).max(watermark), size, slide)));
                }
                None
            }
            Shape::Time { size, slide } => {
                self.slice_at(key, saved.start, size, slide, self.closed_until(key, watermark))
            }
            Shape::Session { .. } => Some(self.cover(key, saved.start, saved.end)),
            Shape::Count(_) => Some(self.extend_run(key, saved)),
        }
    }

    #[inline]
    fn closed_until(&self, key: u32, watermark: i64) -> i64 {
        self.open[key as usize].marker.map_or(watermark, |marker| watermark.max(self.span(marker).end))
    }

    fn mark(&mut self, key: u32, end: i64) {
        let marker = self.open[key as usize].marker.unwrap_or_else(|| self.add(key, Span::default()));
        (self.open[key as usize].marker, self.spans[marker as usize]) =
            (Some(marker), Span { start: end, end, rows: MARKER });
        self.entries.note_changed(&[marker]);
        self.markers.set(key, Some(end));
    }

    fn add(&mut self, key: u32, span: Span) -> u32 {
        let entry = self.entries.add(key);
        self.spans.resize(self.entries.bound(), Span::default());
        self.spans[entry as usize] = span;
        entry
    }

    fn insert(&mut self, key: u32, place: usize, span: Span) -> u32 {
        let slice = self.add(key, span);
        self.open[key as usize].slices.insert(place, slice);
        slice
    }

    /// The place of a key's first slice that ends after `time`.
    #[inline]
    fn first_after(&self, key: u32, time: i64) -> usize {
        let slices = &self.open[key as usize].slices;
        let has_ended = |slice: &u32| self.span(*slice).end <= time;
        // Tuples are near the end however many slices there are, so the search starts there.
        let (mut start, mut end) = (slices.len(), slices.len());
        while start > 0 && !has_ended(&slices[start - 1]) {
            (start, end) = (start.saturating_sub((slices.len() - start).max(1)), start - 1);
        }
        start + slices[start..end].partition_point(has_ended)
    }

    #[inline]
    fn slice_at(&mut self, key: u32, time: i64, size: i64, slide: i64, watermark: i64) -> Option<u32> {
        let place = self.first_after(key, time);
        if let Some(slice) = self.open[key as usize].slices.get(place).filter(|slice| self.span(**slice).start <= time)
        {
            return Some(*slice);
        }
        let (last_start, first_end) = (time.div_euclid(slide) * slide, next_end(time, size, slide));
        if first_end - size > time {
            return None;
        }
        self.agenda
            .bring_forward(key, if first_end > watermark { first_end } else { next_end(watermark, size, slide) });
        let (start, end) = (last_start.max(first_end - slide), first_end.min(last_start + slide));
        Some(self.insert(key, place, Span { start, end, rows: 0 }))
    }

    /// Whether an open session had begun by `time`, so that a tuple of that time joins no closed one.
    fn has_begun(&self, key: u32, time: i64) -> bool {
        self.open[key as usize].slices.first().is_some_and(|first| self.span(*first).start <= time)
    }

    /// The session that covers this stretch, into which any others that overlap it go.
    #[inline]
    fn cover(&mut self, key: u32, start: i64, end: i64) -> u32 {
        let place = self.first_after(key, start);
        let overlapping = |all: &Self, place: usize| {
            all.open[key as usize].slices.get(place).copied().filter(|slice| all.span(*slice).start < end)
        };
        let session = overlapping(self, place).unwrap_or_else(|| self.insert(key, place, Span { start, end, rows: 0 }));
        let mut whole =
            Span { start: start.min(self.span(session).start), end: end.max(self.span(session).end), rows: 0 };
        while let Some(next) = overlapping(self, place + 1) {
            whole.end = whole.end.max(self.span(next).end);
            self.open[key as usize].slices.remove(place + 1);
            self.work.absorbed.push((session, next));
            self.work.freed.push(next);
        }
        self.spans[session as usize] = whole;
        if place == 0 {
            self.agenda.set(key, Some(whole.end));
        }
        session
    }

    fn extend_run(&mut self, key: u32, more: Span) -> u32 {
        let Some(&run) = self.open[key as usize].slices.first() else {
            self.agenda.set(key, Some(END));
            return self.insert(key, 0, more);
        };
        let Span { start, end, rows } = self.span(run);
        self.spans[run as usize] =
            Span { start: start.min(more.start), end: end.max(more.end), rows: rows + more.rows };
        run
    }

    /// As [`Entries::save`], with the span of each slice.
    pub fn save(&mut self, mut read: impl FnMut(&[u32], &[Span]) -> Batch) -> Option<Delta> {
        self.entries.save(|entries| read(entries, &self.spans))
    }

    pub fn has_due(&mut self, limit: i64, watermark: i64) -> bool {
        self.agenda.has_due(limit) || self.markers.has_due(freeing_limit(limit, watermark))
    }

    /// Frees the markers that are needed no more, once no window is due.
    pub fn unmark(&mut self, limit: i64, watermark: i64) {
        while !self.agenda.has_due(limit)
            && let Some((key, _)) = self.markers.take_due(freeing_limit(limit, watermark))
        {
            self.work.freed.extend(self.open[key as usize].marker.take());
        }
    }

    /// Closes the first window that is due by `limit`, if any is.
    pub fn close_one(&mut self, limit: i64, watermark: i64) -> Option<&Closed> {
        let (key, end) = self.agenda.take_due(limit)?;
        let next = match self.shape {
            Shape::Time { size, slide } => {
                self.slide(key, end - size, end, slide).map(|start| next_end(start, size, slide).max(end + slide))
            }
            Shape::Session { .. } | Shape::Count(_) => self.close_first(key),
        };
        self.agenda.set(key, next);
        if end > freeing_limit(limit, watermark) {
            self.mark(key, end);
        }
        self.work.closed.last()
    }

    /// Closes a window that is one slice, and returns the end of the key's next.
    fn close_first(&mut self, key: u32) -> Option<i64> {
        let total = self.open[key as usize].slices.pop_front()?;
        let (Span { start, end, .. }, first) = (self.span(total), self.work.members.len());
        self.work.members.push(total);
        self.work.closed.push(Closed { key, start, end, total, members: first..first + 1 });
        self.work.freed.push(total);
        self.open[key as usize].slices.first().map(|next| self.span(*next).end)
    }

    /// Closes a window of time, and returns the start of the key's first slice that is in a later one.
    fn slide(&mut self, key: u32, start: i64, end: i64, slide: i64) -> Option<i64> {
        let Self { open, spans, work, entries, .. } = self;
        let (open, start_of) = (&mut open[key as usize], |slice: &u32| spans[*slice as usize].start);
        open.sealed += open.slices[open.sealed..].iter().take_while(|slice| start_of(slice) < end).count();
        let total = open.total(work, entries);
        let first = work.members.len();
        work.members.extend(&open.slices[..if self.lists_members { open.sealed } else { 0 }]);
        work.closed.push(Closed { key, start, end, total, members: first..work.members.len() });
        while open.slices.first().is_some_and(|first| start_of(first) < end.min(start + slide)) {
            open.drop_first(work, entries);
        }
        open.slices.first().map(start_of)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use gale_engine::DAWN;
    use proptest::prelude::*;

    use super::*;

    /// Counts tuples with these times in windows. Returns each window's count by its end, and the merges that it took.
    fn count(size: i64, slide: i64, times: &[i64]) -> (BTreeMap<i64, usize>, usize) {
        let mut slices = Slices::new(Shape::Time { size, slide }, &[], false);
        let (mut counts, mut results, mut merges) = (BTreeMap::<u32, usize>::new(), BTreeMap::new(), 0);
        for (place, time) in times.iter().enumerate() {
            let key = slices.entries.find_keys(&Batch::new(1, Vec::new()), &[])[0];
            slices.grow();
            if let Place::Slice(slice) = slices.place(key, *time, DAWN) {
                *counts.entry(slice).or_default() += 1;
            }
            let watermark = times[place + 1..].iter().copied().min().unwrap_or(i64::MAX);
            while slices.close_one(watermark, watermark).is_some() {}
            let work = std::mem::take(&mut slices.work);
            for (into, from) in &work.merges {
                *counts.entry(*into).or_default() += counts[from];
            }
            merges += work.merges.len();
            assert!(work.closed.iter().all(|window| results.insert(window.end, counts[&window.total]).is_none()));
            work.freed.iter().for_each(|slice| _ = (counts.remove(slice), slices.entries.remove(*slice)));
        }
        assert!(counts.is_empty() && slices.entries.count() == 0, "something is never freed");
        (results, merges)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_tuple_is_in_exactly_the_windows_that_cover_it(size in 1..80_i64, slide in 1..12_i64, steps in prop::collection::vec(-6..12_i64, 1..200)) {
            let times: Vec<i64> = steps.iter().scan(-100, |time, step| { *time += step.pow(3) / 30; Some(*time) }).collect();
            let mut expected = BTreeMap::new();
            for start in times.iter().flat_map(|time| time - size + 1..=*time).filter(|start| start % slide == 0) {
                *expected.entry(start + size).or_default() += 1;
            }
            prop_assert_eq!(count(size, slide, &times).0, expected);
        }
    }

    #[test]
    fn a_window_takes_a_few_merges_however_many_slices_it_has() {
        for size in [10, 100, 1000] {
            let (results, merges) = count(size, 1, &(0..3000).collect::<Vec<_>>());
            assert!(merges <= 5 * results.len(), "{merges} merges for {} windows of {size}", results.len());
        }
    }
}

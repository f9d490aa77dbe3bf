//! Which of many numbered things is due first.

use std::collections::{BTreeMap, VecDeque};

const NEVER: i64 = i64::MAX;
const TOLERATED_WASTE: usize = 1024;

#[derive(Clone, Copy)]
struct Item {
    due: i64,
    /// Its place in the queue, which is never after `due`.
    queued: i64,
}

/// A time for each of some small numbers. Putting one off or cancelling it, as most tuples do to a
/// timer, costs a store: the queue learns of that only when the old time comes.
#[derive(Default)]
pub struct Agenda {
    items: Vec<Item>,
    /// Many are due at one time, as at a window's end, and keep their order.
    queue: BTreeMap<i64, VecDeque<u32>>,
    queued: usize,
}

impl Agenda {
    /// From now on `id` is due at this time, or not at all.
    #[inline]
    pub fn set(&mut self, id: u32, due: Option<i64>) {
        let due = due.unwrap_or(NEVER);
        if self.items.len() <= id as usize {
            self.items.resize(id as usize + 1, Item { due: NEVER, queued: NEVER });
        }
        let item = &mut self.items[id as usize];
        item.due = due;
        if due < item.queued {
            item.queued = due;
            self.enqueue(id, due);
        }
    }

    /// As [`Self::set`], unless it is due sooner already.
    #[inline]
    pub fn bring_forward(&mut self, id: u32, due: i64) {
        self.set(id, Some(self.items.get(id as usize).map_or(due, |item| item.due.min(due))));
    }

    fn enqueue(&mut self, id: u32, due: i64) {
        match self.queue.last_entry().filter(|last| *last.key() == due) {
            Some(last) => last.into_mut().push_back(id),
            None => self.queue.entry(due).or_default().push_back(id),
        }
        self.queued += 1;
        if self.queued > 2 * self.items.len() + TOLERATED_WASTE {
            (self.queue, self.queued) = (BTreeMap::new(), 0);
            for (id, Item { queued, .. }) in (0..).zip(self.items.clone()).filter(|(_, item)| item.queued != NEVER) {
                self.enqueue(id, queued);
            }
        }
    }

    /// A time before which nothing is due.
    pub fn soonest(&self) -> Option<i64> {
        self.queue.keys().next().copied()
    }

    /// Whether anything is due by `limit`.
    pub fn has_due(&mut self, limit: i64) -> bool {
        self.first_due(limit, false).is_some()
    }

    /// Takes the first of those that are due by `limit`, with its time.
    pub fn take_due(&mut self, limit: i64) -> Option<(u32, i64)> {
        self.first_due(limit, true)
    }

    #[inline]
    fn first_due(&mut self, limit: i64, is_taken: bool) -> Option<(u32, i64)> {
        loop {
            let mut first = self.queue.first_entry().filter(|first| *first.key() <= limit)?;
            let (time, id) = (*first.key(), first.get()[0]);
            let Item { due, queued } = self.items[id as usize];
            if (due, queued) == (time, time) && !is_taken {
                return Some((id, time));
            }
            first.get_mut().pop_front();
            self.queued -= 1;
            if first.get().is_empty() {
                first.remove();
            }
            if queued == time {
                self.items[id as usize] = Item { due: NEVER, queued: NEVER };
                if due == time {
                    return Some((id, time));
                }
                self.set(id, Some(due));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_gives_what_a_sorted_map_would_and_stays_small() {
        let (mut random, mut agenda, mut model) = (fastrand::Rng::with_seed(1), Agenda::default(), BTreeMap::new());
        for step in 0..100_000 {
            let (id, time) = (random.u32(..50), random.i64(0..1000) - step / 10);
            match random.u8(..if step < 50_000 { 10 } else { 9 }) {
                0 => _ = (agenda.set(id, None), model.remove(&id)),
                9 => {
                    let (first, taken) =
                        (model.values().copied().min().filter(|due| *due <= time), agenda.take_due(time));
                    assert_eq!(
                        (taken.map(|(_, due)| due), taken.and_then(|(id, _)| model.remove(&id))),
                        (first, first)
                    );
                }
                _ => _ = (agenda.set(id, Some(time)), model.insert(id, time)),
            }
            assert!(agenda.queue.values().map(VecDeque::len).sum::<usize>() <= 101 + TOLERATED_WASTE);
        }
    }
}

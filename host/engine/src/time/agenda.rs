//! Which of many numbered things is due first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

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
    queue: BinaryHeap<Reverse<(i64, u32)>>,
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
        self.queue.push(Reverse((due, id)));
        if self.queue.len() > 2 * self.items.len() + TOLERATED_WASTE {
            let queued = (0..).zip(&self.items).filter(|(_, item)| item.queued != NEVER);
            self.queue = queued.map(|(id, item)| Reverse((item.queued, id))).collect();
        }
    }

    /// A time before which nothing is due.
    pub fn soonest(&self) -> Option<i64> {
        self.queue.peek().map(|Reverse((queued, _))| *queued)
    }

    /// Whether anything is due by `limit`.
    pub fn has_due(&mut self, limit: i64) -> bool {
        while let Some(&Reverse((queued, id))) = self.queue.peek().filter(|first| first.0.0 <= limit) {
            let item = &mut self.items[id as usize];
            if item.due == queued && item.queued == queued {
                return true;
            }
            self.queue.pop();
            if item.queued == queued {
                item.queued = item.due;
                self.queue.extend((item.due != NEVER).then_some(Reverse((item.due, id))));
            }
        }
        false
    }

    /// Takes the first of those that are due by `limit`, with its time.
    pub fn take_due(&mut self, limit: i64) -> Option<(u32, i64)> {
        let Reverse((due, id)) = self.has_due(limit).then(|| self.queue.pop())??;
        self.items[id as usize] = Item { due: NEVER, queued: NEVER };
        Some((id, due))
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
                    let first = model.iter().map(|(id, due)| (*due, *id)).min().filter(|(due, _)| *due <= time);
                    assert_eq!(agenda.take_due(time), first.map(|(due, id)| (id, due)));
                    first.iter().for_each(|(_, id)| _ = model.remove(id));
                }
                _ => _ = (agenda.set(id, Some(time)), model.insert(id, time)),
            }
            assert!(agenda.queue.len() <= 101 + TOLERATED_WASTE);
        }
    }
}

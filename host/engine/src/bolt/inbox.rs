//! An executor's queued tuples: aligns barriers, keeps watermarks behind their tuples, joins small batches and decides on credit.

use std::collections::VecDeque;

use crate::batch::Batch;
use crate::mailbox::Barrier;
use crate::outbox::{FIRST_CREDIT, cost};
use crate::time::{Watermark, Watermarks};

const JOINED_BYTES: i64 = 1 << 19;
/// A batch with so many rows of so many bytes each would cost more to copy than another call does.
const WIDE_ROWS: (usize, i64) = (256, 64);
/// A link's window holds this many of the receiver's calls.
const CALLS_IN_A_WINDOW: i64 = 4;

struct Inlet {
    input: usize,
    /// The sender's credit, plus what it has sent that is not yet taken.
    granted: i64,
    /// Once its barrier is here, what comes after it.
    held: Option<Vec<Held>>,
    /// The watermarks that are in force, and then those that wait for earlier tuples. Never empty.
    stretches: VecDeque<Stretch>,
    /// How many have gone before those.
    past_stretches: usize,
}

enum Held {
    Tuples(usize, Batch),
    Watermarks(Watermarks),
}

/// What came on an inlet from one set of watermarks to the next.
#[derive(Default)]
struct Stretch {
    /// Empty at the start.
    watermarks: Watermarks,
    has_had_tuples: bool,
    queued_batches: usize,
}

impl Inlet {
    fn drop_spent_stretches(&mut self) {
        while self.stretches.len() > 1 && self.stretches.pop_front_if(|first| first.queued_batches == 0).is_some() {
            self.past_stretches += 1;
        }
    }
}

#[derive(Clone)]
struct Queued {
    inlet: usize,
    stretch: usize,
    batch: Batch,
}

pub(crate) struct Inbox {
    inlets: Vec<Inlet>,
    inputs: usize,
    /// For each task and input, the batches from before the barrier.
    queues: Vec<VecDeque<Queued>>,
    /// The queues that hold anything, which take turns.
    ready: VecDeque<usize>,
    barrier: Option<Barrier>,
    barriers_due: usize,
    widest_window: i64,
}

impl Inbox {
    /// `inlet_inputs` has the input that each inlet carries.
    pub fn new(tasks: usize, inputs: usize, inlet_inputs: impl Iterator<Item = usize>, widest_window: usize) -> Self {
        let inlet = |input| {
            let stretches = VecDeque::from([Stretch::default()]);
            Inlet { input, granted: FIRST_CREDIT, held: None, stretches, past_stretches: 0 }
        };
        let inlets: Vec<Inlet> = inlet_inputs.map(inlet).collect();
        let (queues, barriers_due) = (vec![VecDeque::new(); tasks * inputs], inlets.len());
        Self {
            inlets,
            inputs,
            queues,
            ready: VecDeque::new(),
            barrier: None,
            barriers_due,
            widest_window: widest_window.max(1) as i64,
        }
    }

    pub fn add(&mut self, inlet: usize, slot: usize, batch: Batch) {
        let Inlet { input, held, stretches, past_stretches, .. } = &mut self.inlets[inlet];
        if let Some(held) = held {
            return held.push(Held::Tuples(slot, batch));
        }
        let last = stretches.len() - 1;
        stretches[last].has_had_tuples = true;
        stretches[last].queued_batches += 1;
        let queue = slot * self.inputs + *input;
        if self.queues[queue].is_empty() {
            self.ready.push_back(queue);
        }
        self.queues[queue].push_back(Queued { inlet, stretch: *past_stretches + last, batch });
    }

    /// They take the place of any that no tuple has followed, so they need no credit.
    pub fn add_watermarks(&mut self, inlet: usize, watermarks: Watermarks) {
        let inlet = &mut self.inlets[inlet];
        if let Some(held) = &mut inlet.held {
            held.pop_if(|last| matches!(last, Held::Watermarks(_)));
            return held.push(Held::Watermarks(watermarks));
        }
        inlet.stretches.pop_back_if(|last| !last.has_had_tuples);
        inlet.stretches.push_back(Stretch { watermarks, ..Stretch::default() });
        inlet.drop_spent_stretches();
    }

    /// The watermark with this index, of all that is not yet taken from the inputs that hold it back.
    pub fn watermark(&self, index: usize, holds_back: impl Fn(usize) -> bool) -> Watermark {
        let own = |inlet: &Inlet| {
            let Stretch { watermarks, has_had_tuples, .. } = &inlet.stretches[0];
            let sent = watermarks.get(index).copied().unwrap_or(Watermark::UNKNOWN);
            if *has_had_tuples { sent.woken() } else { sent }
        };
        self.inlets.iter().filter(|inlet| holds_back(inlet.input)).map(own).fold(Watermark::ENDED, Watermark::join)
    }

    pub fn add_barrier(&mut self, inlet: usize, barrier: Barrier) {
        assert!(self.inlets[inlet].held.replace(Vec::new()).is_none(), "one barrier is in flight at a time");
        let is_last = barrier.is_last && self.barrier.is_none_or(|earlier| earlier.is_last);
        self.barrier = Some(Barrier { is_last, ..barrier });
        self.barriers_due -= 1;
    }

    pub fn has_tuples(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The barrier, once it has come on every inlet and all before it is taken.
    pub fn aligned(&self) -> Option<Barrier> {
        self.barrier.filter(|_| self.barriers_due == 0 && !self.has_tuples())
    }

    /// The barrier has been passed on, so what came after it may be taken.
    pub fn release(&mut self) {
        (self.barrier, self.barriers_due) = (None, self.inlets.len());
        for inlet in 0..self.inlets.len() {
            for held in self.inlets[inlet].held.take().unwrap_or_default() {
                match held {
                    Held::Tuples(slot, batch) => self.add(inlet, slot, batch),
                    Held::Watermarks(watermarks) => self.add_watermarks(inlet, watermarks),
                }
            }
        }
    }

    /// A task's slot, an input, and whole batches of it that come to about `rows` tuples. `refund`
    /// is called with each inlet that is due credit.
    pub fn take(&mut self, rows: usize, mut refund: impl FnMut(usize, i64)) -> Option<(usize, usize, Batch)> {
        let index = self.ready.pop_front()?;
        let queue = &mut self.queues[index];
        let (mut batches, mut taken_rows, mut taken_bytes) = (Vec::new(), 0, 0);
        while let Some(Queued { inlet, stretch, batch }) = queue.pop_front_if(|Queued { batch: next, .. }| {
            let is_wide = next.rows() >= WIDE_ROWS.0 && cost(next) >= next.rows() as i64 * WIDE_ROWS.1;
            batches.is_empty()
                || (!is_wide && taken_rows + next.rows() <= rows && taken_bytes + cost(next) <= JOINED_BYTES)
        }) {
            let call_bytes = cost(&batch) * rows as i64 / batch.rows().max(1) as i64;
            let window = (call_bytes * CALLS_IN_A_WINDOW).clamp(1, self.widest_window);
            let from = &mut self.inlets[inlet];
            from.stretches[stretch - from.past_stretches].queued_batches -= 1;
            from.drop_spent_stretches();
            let granted = &mut from.granted;
            *granted -= cost(&batch);
            // Credit goes back in lumps, to save messages.
            if *granted <= window * 3 / 4 {
                refund(inlet, window - std::mem::replace(granted, window));
            }
            taken_rows += batch.rows();
            taken_bytes += cost(&batch);
            batches.push(batch);
        }
        if !queue.is_empty() {
            self.ready.push_back(index);
        }
        Some((index / self.inputs, index % self.inputs, Batch::concat(&batches)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARRIER: Barrier =
        Barrier { epoch: 1, occasion: crate::mailbox::Occasion::Epoch, is_last: false, swaps_to: None };

    fn rows(count: usize) -> Batch {
        Batch::new(count, Vec::new())
    }

    fn taken_rows(inbox: &mut Inbox) -> Option<usize> {
        inbox.take(100, |_, _| {}).map(|(.., batch)| batch.rows())
    }

    #[test]
    fn tuples_behind_a_barrier_wait_until_it_has_come_on_every_inlet() {
        let mut inbox = Inbox::new(1, 1, [0, 0].into_iter(), 1000);
        inbox.add(0, 0, rows(1));
        inbox.add_barrier(0, BARRIER);
        inbox.add(0, 0, rows(10));
        inbox.add(1, 0, rows(2));
        assert_eq!(taken_rows(&mut inbox), Some(3));
        assert_eq!((taken_rows(&mut inbox), inbox.aligned()), (None, None));

        inbox.add(1, 0, rows(4));
        inbox.add_barrier(1, BARRIER);
        assert_eq!(inbox.aligned(), None);
        assert_eq!((taken_rows(&mut inbox), inbox.aligned()), (Some(4), Some(BARRIER)));

        inbox.release();
        assert_eq!((taken_rows(&mut inbox), inbox.aligned()), (Some(10), None));
    }

    #[test]
    fn a_watermark_waits_for_all_that_came_before_it_and_tuples_end_a_quiet() {
        let (mut inbox, quiet) =
            (Inbox::new(2, 1, [0].into_iter(), 1000), Watermark { quiet_until: Some(9), ..Watermark::at(7) });
        let watermark = |inbox: &Inbox| inbox.watermark(0, |_| true);
        inbox.add(0, 0, rows(1));
        inbox.add(0, 1, rows(2));
        inbox.add_watermarks(0, vec![Watermark::at(5)]);
        inbox.add(0, 0, rows(4));
        inbox.add_watermarks(0, vec![quiet]);
        inbox.add_barrier(0, BARRIER);
        inbox.add(0, 0, rows(8));
        assert_eq!((taken_rows(&mut inbox), watermark(&inbox)), (Some(5), Watermark::UNKNOWN));
        assert_eq!((taken_rows(&mut inbox), watermark(&inbox)), (Some(2), quiet));
        inbox.release();
        assert_eq!(watermark(&inbox), Watermark::at(7));
    }

    #[test]
    fn a_sender_has_credit_whenever_all_that_it_sent_is_taken() {
        for widest_window in [1, 2, 300, 100_000] {
            let (mut inbox, mut credit) = (Inbox::new(1, 1, [0].into_iter(), widest_window), FIRST_CREDIT);
            for size in [1, 500, 3, 3, 9000, 1] {
                while credit > 0 {
                    credit -= cost(&rows(size));
                    inbox.add(0, 0, rows(size));
                }
                while inbox.take(size, |_, bytes| credit += bytes).is_some() {}
                assert!((1..=widest_window as i64).contains(&credit), "{credit} of {widest_window}");
            }
        }
    }
}

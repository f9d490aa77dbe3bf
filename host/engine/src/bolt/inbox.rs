//! An executor's queued tuples: aligns barriers, joins small batches and decides on credit.

use std::collections::VecDeque;

use crate::batch::Batch;
use crate::mailbox::Barrier;
use crate::outbox::{FIRST_CREDIT, cost};

const JOINED_BYTES: i64 = 1 << 19;
/// A link's window holds this many of the receiver's calls.
const CALLS_IN_A_WINDOW: i64 = 4;

struct Inlet {
    input: usize,
    /// The sender's credit, plus what it has sent that is not yet taken.
    granted: i64,
    /// Once its barrier is here, what comes after it, by slot.
    held: Option<Vec<(usize, Batch)>>,
}

pub(crate) struct Inbox {
    inlets: Vec<Inlet>,
    inputs: usize,
    /// For each task and input, the batches from before the barrier, with their inlets.
    queues: Vec<VecDeque<(usize, Batch)>>,
    /// The queues that hold anything, which take turns.
    ready: VecDeque<usize>,
    barrier: Option<Barrier>,
    barriers_due: usize,
    widest_window: i64,
}

impl Inbox {
    /// `inlet_inputs` has the input that each inlet carries.
    pub fn new(tasks: usize, inputs: usize, inlet_inputs: impl Iterator<Item = usize>, widest_window: usize) -> Self {
        let inlets: Vec<Inlet> = inlet_inputs.map(|input| Inlet { input, granted: FIRST_CREDIT, held: None }).collect();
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
        if let Some(held) = &mut self.inlets[inlet].held {
            return held.push((slot, batch));
        }
        let queue = slot * self.inputs + self.inlets[inlet].input;
        if self.queues[queue].is_empty() {
            self.ready.push_back(queue);
        }
        self.queues[queue].push_back((inlet, batch));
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
            for (slot, batch) in self.inlets[inlet].held.take().unwrap_or_default() {
                self.add(inlet, slot, batch);
            }
        }
    }

    /// A task's slot, an input, and whole batches of it that come to about `rows` tuples. `refund`
    /// is called with each inlet that is due credit.
    pub fn take(&mut self, rows: usize, mut refund: impl FnMut(usize, i64)) -> Option<(usize, usize, Batch)> {
        let index = self.ready.pop_front()?;
        let queue = &mut self.queues[index];
        let (mut batches, mut taken_rows, mut taken_bytes) = (Vec::new(), 0, 0);
        while let Some((inlet, batch)) = queue.pop_front_if(|(_, next)| {
            batches.is_empty() || (taken_rows + next.rows() <= rows && taken_bytes + cost(next) <= JOINED_BYTES)
        }) {
            let call_bytes = cost(&batch) * rows as i64 / batch.rows().max(1) as i64;
            let window = (call_bytes * CALLS_IN_A_WINDOW).clamp(1, self.widest_window);
            let granted = &mut self.inlets[inlet].granted;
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

//! `shuffle`: equal slices, with the tuples left over going to each task in turn.

use crate::batch::Batch;

pub(super) struct Shuffle {
    /// The task that is next due an extra tuple.
    turn: usize,
}

impl Shuffle {
    pub fn new(turn: usize) -> Self {
        Self { turn }
    }

    pub fn deal(&mut self, batch: &Batch, tasks: usize, mut send: impl FnMut(usize, Batch)) {
        let (share, extra) = (batch.rows() / tasks, batch.rows() % tasks);
        let mut start = 0;
        for place in 0..tasks.min(batch.rows()) {
            let rows = share + usize::from(place < extra);
            send((self.turn + place) % tasks, batch.slice(start, rows));
            start += rows;
        }
        self.turn = (self.turn + extra) % tasks;
    }
}

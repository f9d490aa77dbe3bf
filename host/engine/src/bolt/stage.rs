//! `deliver: committed`: holds an executor's input until its epoch is committed.
//!
//! What is staged is part of the checkpoint, and the bolt's state there is from before it. So after
//! a crash the bolt gets the same tuples again, from the same state.

use std::collections::VecDeque;
use std::sync::Arc;

use gale_spec::{Component, Field, Kind};
use tokio::task::JoinHandle;

use crate::batch::{Batch, ColumnBuilder, Value};
use crate::checkpoint::{Blob, Piece, Staged, Store};
use crate::failure::RunError;
use crate::time::{Watermark, Watermarks};

/// Past this, what is staged goes to the store, and is read back after the commit.
const SPILL_BYTES: usize = 2 << 20;
/// Past this, over all of a bolt's executors, the epoch ends early, and until then senders get no credit.
const MAX_STAGED_BYTES: usize = 256 << 20;
/// The same goes for more tuples than a slow bolt handles in a second or, before it is timed, this many.
const FIRST_ROWS: usize = 1000;
/// No epoch ends early during a probation, so there is so many times more room.
const ROOM_ON_PROBATION: usize = 8;
const BATCHES_IN_A_FULL_STAGE: usize = 16;

pub(crate) struct Stage {
    store: Arc<Store>,
    may_be_slow: bool,
    /// The start of each id: it differs from one run to the next.
    run: u64,
    /// The epoch that is being staged, and how much it has.
    epoch: u64,
    rows: usize,
    bytes: usize,
    is_full: bool,
    pub is_on_probation: bool,
    is_open_for_barrier: bool,
    spilled: Vec<Blob>,
    spilling: Option<JoinHandle<Result<Blob, RunError>>>,
    held: Vec<Staged>,
    held_bytes: usize,
    /// From before the barrier, whose commit is awaited.
    sealed: Vec<Piece>,
    committed: VecDeque<Piece>,
    unpacked: VecDeque<Staged>,
    /// Those that came behind the sealed tuples, and behind the committed ones.
    sealed_watermarks: Option<Watermarks>,
    committed_watermarks: Option<Watermarks>,
}

impl Stage {
    pub fn new(store: Arc<Store>, may_be_slow: bool, epoch: u64) -> Self {
        Self {
            store,
            may_be_slow,
            run: fastrand::u64(..),
            epoch,
            rows: 0,
            bytes: 0,
            is_full: false,
            is_on_probation: false,
            is_open_for_barrier: false,
            spilled: Vec::new(),
            spilling: None,
            held: Vec::new(),
            held_bytes: 0,
            sealed: Vec::new(),
            committed: VecDeque::new(),
            unpacked: VecDeque::new(),
            sealed_watermarks: None,
            committed_watermarks: None,
        }
    }

    /// `rate` is how many tuples the bolt handles in a second.
    fn max_rows(&self, rate: Option<f64>) -> usize {
        if self.may_be_slow { rate.map_or(FIRST_ROWS, |rate| rate as usize) } else { usize::MAX }
    }

    /// How many tuples to take from the inbox at a time, which also sets the senders' credit.
    pub fn rows_at_once(&self, rate: Option<f64>) -> usize {
        (self.max_rows(rate) / BATCHES_IN_A_FULL_STAGE).max(1)
    }

    pub fn is_full(&self) -> bool {
        self.is_full && !self.is_open_for_barrier
    }

    /// Whether nothing has been staged since the last barrier.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The barrier could never arrive if the tuples ahead of it were kept waiting.
    pub fn open_for_barrier(&mut self, epoch: u64) {
        self.is_open_for_barrier |= epoch == self.epoch;
    }

    /// Tuples that lack the ids which their input has are given them.
    pub async fn add(&mut self, mut staged: Staged, component: &Component, rate: Option<f64>) -> Result<(), RunError> {
        let rows = staged.batch.rows();
        if staged.batch.columns().len() < component.inputs[staged.input].fields.len() {
            let mut ids = ColumnBuilder::new(Kind::String);
            (self.rows..self.rows + rows)
                .for_each(|number| ids.push(Value::String(&format!("{:016x}-{}-{number}", self.run, self.epoch))));
            staged.batch = staged.batch.beside(Batch::new(rows, vec![ids.finish()]));
        }
        let bytes = crate::outbox::cost(&staged.batch) as usize;
        (self.rows, self.bytes, self.held_bytes) = (self.rows + rows, self.bytes + bytes, self.held_bytes + bytes);
        let room = if self.is_on_probation { ROOM_ON_PROBATION } else { 1 };
        self.is_full |=
            self.rows / room >= self.max_rows(rate) || self.bytes / room >= MAX_STAGED_BYTES / component.executors;
        self.held.push(staged);
        if self.held_bytes >= SPILL_BYTES {
            self.finish_spilling().await?;
            let (store, epoch, held) = (self.store.clone(), self.epoch, std::mem::take(&mut self.held));
            self.held_bytes = 0;
            self.spilling =
                Some(tokio::spawn(async move { Ok(store.put(epoch, vec![Staged::encode(&held)]).await?.remove(0)) }));
        }
        Ok(())
    }

    async fn finish_spilling(&mut self) -> Result<(), RunError> {
        if let Some(spilling) = self.spilling.take() {
            self.spilled.push(spilling.await??);
        }
        Ok(())
    }

    /// Ends `epoch`, and returns what its checkpoint must have.
    pub async fn seal(&mut self, epoch: u64, watermarks: Watermarks) -> Result<Vec<Piece>, RunError> {
        self.sealed_watermarks = Some(watermarks);
        self.finish_spilling().await?;
        let held = (!self.held.is_empty()).then(|| Piece::Held(std::mem::take(&mut self.held)));
        self.sealed = self.spilled.drain(..).map(Piece::Stored).chain(held).collect();
        (self.epoch, self.rows, self.bytes, self.held_bytes) = (epoch + 1, 0, 0, 0);
        (self.is_full, self.is_open_for_barrier) = (false, false);
        Ok(self.sealed.clone())
    }

    pub fn commit(&mut self, epoch: u64) {
        if epoch + 1 == self.epoch {
            self.committed.extend(self.sealed.drain(..));
            self.committed_watermarks = self.sealed_watermarks.take().or(self.committed_watermarks.take());
        }
    }

    /// The watermarks behind the tuples that have been taken. They were `current`, and those of all
    /// that has been staged are `arrived`. Time moves only with commits, even if nothing waits here:
    /// another executor's staged tuples may be given to these tasks when a run goes on.
    pub fn watermarks(&mut self, current: &[Watermark], arrived: Watermarks) -> Watermarks {
        let released = self.committed_watermarks.take_if(|_| self.committed.is_empty() && self.unpacked.is_empty());
        let is_drained = self.is_empty() && self.sealed.is_empty() && !self.has_committed();
        let merged = |(committed, arrived): (&Watermark, Watermark)| match is_drained {
            true => Watermark { time: committed.time, ..arrived },
            false => committed.woken(),
        };
        released.as_deref().unwrap_or(current).iter().zip(arrived).map(merged).collect()
    }

    pub fn has_committed(&self) -> bool {
        !self.committed.is_empty() || !self.unpacked.is_empty()
    }

    /// The next committed tuples, in the order of their coming.
    pub async fn take_committed(&mut self, component: &Component) -> Result<Option<Staged>, RunError> {
        match self.committed.pop_front_if(|_| self.unpacked.is_empty()) {
            Some(Piece::Held(held)) => self.unpacked = held.into(),
            Some(Piece::Stored(blob)) => {
                let kinds: Vec<_> = component.inputs.iter().map(|input| Field::kinds(&input.fields)).collect();
                self.unpacked = Staged::load(&self.store, &blob, &kinds).await?.into();
            }
            None => {}
        }
        Ok(self.unpacked.pop_front())
    }
}

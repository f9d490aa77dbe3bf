//! The streams that a handler emits on.

use std::marker::PhantomData;

use crate::bindings::types::Emitted;
use crate::column::Writer;
use crate::describe::Description;
use crate::error::Result;
use crate::frame::{Frame, Param};
use crate::tuple::Tuple;

/// A stream of `T`s: the default one, unless the parameter is marked `#[stream("name")]`.
pub struct Output<T> {
    stream: usize,
    columns: Vec<Writer>,
    causes: Vec<[u8; 4]>,
    bytes: usize,
    /// The input row that the handler has.
    row: u32,
    /// How many tuples there were before it.
    rows_before: usize,
    tuples: PhantomData<fn(T)>,
}

impl<T: Tuple> Output<T> {
    /// Emits a tuple. What it borrows is copied at once.
    #[inline(always)]
    pub fn emit(&mut self, tuple: T::At<'_>) {
        self.bytes += T::write(&tuple, &mut self.columns) + 4;
        self.causes.push(self.row.to_le_bytes());
    }

    fn hand_over(self, targets: Vec<u8>, frame: &mut Frame) {
        let (rows, stream) = (self.causes.len(), &mut frame.streams[self.stream]);
        let causes = if frame.consumed > 0 { self.causes.into_flattened() } else { Vec::new() };
        stream.usual_rows = rows;
        stream.emitted = Some(Emitted { tuples: Writer::finish(self.columns, rows), causes, targets });
    }
}

impl<T: Tuple> Param for Output<T> {
    fn describe(description: &mut Description, stream: &'static str, _: bool) {
        description.add_stream(stream, T::FIELDS, false);
    }

    #[inline(always)]
    fn begin(frame: &mut Frame, streams: &[&'static str]) -> Result<Self> {
        let stream =
            frame.streams.iter().position(|stream| stream.name == streams[0]).expect("every stream is described");
        let room = frame.streams[stream].usual_rows * 5 / 4;
        Ok(Self {
            stream,
            columns: Writer::all(T::FIELDS, room),
            causes: Vec::with_capacity(room),
            bytes: 0,
            row: 0,
            rows_before: 0,
            tuples: PhantomData,
        })
    }

    #[inline(always)]
    fn enter(&mut self, row: usize, can_fail: bool) {
        self.row = row as u32;
        if can_fail {
            self.rows_before = self.causes.len();
        }
    }

    fn undo(&mut self) {
        self.causes.truncate(self.rows_before);
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows_before));
    }

    #[inline(always)]
    fn emitted(&self) -> (usize, usize) {
        (self.causes.len(), self.bytes)
    }

    #[inline(always)]
    fn finish(self, frame: &mut Frame) {
        self.hand_over(Vec::new(), frame);
    }
}

/// A stream whose sender names the task for each tuple. It is read with the `direct` grouping.
pub struct DirectOutput<T> {
    output: Output<T>,
    targets: Vec<[u8; 4]>,
    tasks: usize,
}

impl<T: Tuple> DirectOutput<T> {
    /// How many tasks read the stream. If none does, it is 1, and the tuples are dropped.
    pub fn tasks(&self) -> usize {
        self.tasks.max(1)
    }

    /// Emits a tuple to the reader's task with this index, which must be below [`Self::tasks`].
    #[inline(always)]
    #[track_caller]
    pub fn emit_to(&mut self, task: usize, tuple: T::At<'_>) {
        assert!(
            task < self.tasks || self.tasks == 0,
            "there is no task {task}, since the stream's reader has {}",
            self.tasks
        );
        self.output.emit(tuple);
        self.targets.push((task as u32).to_le_bytes());
    }
}

impl<T: Tuple> Param for DirectOutput<T> {
    fn describe(description: &mut Description, stream: &'static str, _: bool) {
        description.add_stream(stream, T::FIELDS, true);
    }

    fn begin(frame: &mut Frame, streams: &[&'static str]) -> Result<Self> {
        let output = Output::begin(frame, streams)?;
        Ok(Self { tasks: frame.streams[output.stream].targets as usize, output, targets: Vec::new() })
    }

    #[inline(always)]
    fn enter(&mut self, row: usize, can_fail: bool) {
        self.output.enter(row, can_fail);
    }

    fn undo(&mut self) {
        self.output.undo();
        self.targets.truncate(self.output.causes.len());
    }

    #[inline(always)]
    fn emitted(&self) -> (usize, usize) {
        self.output.emitted()
    }

    fn finish(self, frame: &mut Frame) {
        self.output.hand_over(self.targets.into_flattened(), frame);
    }
}

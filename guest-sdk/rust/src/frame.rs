//! A call from the host, and the parameters that a handler draws from it.

use std::any::Any;

use crate::bindings::processor::{Failure, KeyedChanges, KeyedState};
use crate::bindings::types::{self, Batch, Emitted};
use crate::context::Task;
use crate::describe::Description;
use crate::error::{Error, Outcome, Result};

/// A row that outlives calls. It is decoded when a handler first asks for it.
#[derive(Default)]
pub(crate) struct Kept {
    pub saved: Option<Batch>,
    pub decoded: Option<Box<dyn Any>>,
    /// Its new value for the host, if the call changed it.
    pub changed: Option<Batch>,
}

/// All that an instance knows, and all that the call under way has brought and made.
#[doc(hidden)]
pub struct Frame {
    pub(crate) task: Task,
    pub(crate) settings: Kept,
    /// A bolt's task state, or a spout's position.
    pub(crate) row: Kept,
    pub(crate) split: String,
    /// A spout's error that is for the next call to return.
    pub(crate) put_off: Option<Error>,
    pub(crate) input: Batch,
    pub(crate) keyed: Option<KeyedState>,
    pub(crate) watermark: Option<i64>,
    pub(crate) stop_at_failure: bool,
    pub(crate) output_budget: usize,
    pub(crate) consumed: usize,
    pub(crate) failures: Vec<Failure>,
    pub(crate) keyed_changes: Option<KeyedChanges>,
    pub(crate) streams: Vec<StreamSlot>,
}

pub(crate) struct StreamSlot {
    pub name: &'static str,
    pub targets: u32,
    /// How many tuples the last call emitted, which the next makes room for.
    pub usual_rows: usize,
    pub emitted: Option<Emitted>,
}

pub(crate) const NO_ROWS: Batch = Batch { rows: 0, columns: Vec::new() };

impl Frame {
    pub(crate) fn new(
        description: &Description,
        task: types::Task,
        settings: Batch,
        task_state: Option<Batch>,
    ) -> Result<Self> {
        let slot = |((name, ..), targets): (&(&'static str, _, _), u32)| StreamSlot {
            name,
            targets,
            usual_rows: 0,
            emitted: None,
        };
        let mut frame = Self {
            streams: description.streams.iter().zip(task.targets).map(slot).collect(),
            task: Task { component: task.component, index: task.index as usize, count: task.count as usize },
            settings: Kept { saved: Some(settings), ..Kept::default() },
            row: Kept { saved: task_state, ..Kept::default() },
            split: String::new(),
            put_off: None,
            input: NO_ROWS,
            keyed: None,
            watermark: None,
            stop_at_failure: false,
            output_budget: usize::MAX,
            consumed: 0,
            failures: Vec::new(),
            keyed_changes: None,
        };
        description.check_settings.map_or(Ok(()), |check| check(&mut frame))?;
        Ok(frame)
    }

    pub(crate) fn take_streams(&mut self) -> Vec<Emitted> {
        let nothing = || Emitted { tuples: NO_ROWS, causes: Vec::new(), targets: Vec::new() };
        self.streams.iter_mut().map(|stream| stream.emitted.take().unwrap_or_else(nothing)).collect()
    }
}

/// What a handler can take a reference to. A list of them is a nest of pairs, and is one too.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}`",
    note = "it can take `Output`, `DirectOutput`, `Keyed`, `TaskState`, `Broadcast`, `Settings`, `Watermark`, `Task`, `Position` and `Split`"
)]
pub trait Param: Sized {
    fn describe(_: &mut Description, _stream: &'static str, _is_mutable: bool) {}

    /// Starts a call. `streams` has a name for this parameter and for each after it.
    fn begin(frame: &mut Frame, streams: &[&'static str]) -> Result<Self>;

    /// The handler is about to get this row. If it can fail, [`Self::undo`] may follow.
    #[inline(always)]
    fn enter(&mut self, _row: usize, _can_fail: bool) {}

    /// Takes back all that was done since [`Self::enter`].
    fn undo(&mut self) {}

    /// The tuples and bytes that are emitted so far.
    #[inline(always)]
    fn emitted(&self) -> (usize, usize) {
        (0, 0)
    }

    /// Ends the call.
    fn finish(self, _: &mut Frame) {}
}

impl Param for () {
    fn begin(_: &mut Frame, _: &[&'static str]) -> Result<Self> {
        Ok(())
    }
}

impl<First: Param, Rest: Param> Param for (First, Rest) {
    #[inline(always)]
    fn begin(frame: &mut Frame, streams: &[&'static str]) -> Result<Self> {
        let first = First::begin(frame, streams)?;
        match Rest::begin(frame, &streams[1..]) {
            Ok(rest) => Ok((first, rest)),
            Err(error) => {
                first.finish(frame);
                Err(error)
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, row: usize, can_fail: bool) {
        self.0.enter(row, can_fail);
        self.1.enter(row, can_fail);
    }

    #[inline(always)]
    fn undo(&mut self) {
        self.0.undo();
        self.1.undo();
    }

    #[inline(always)]
    fn emitted(&self) -> (usize, usize) {
        let (first, rest) = (self.0.emitted(), self.1.emitted());
        (first.0 + rest.0, first.1 + rest.1)
    }

    #[inline(always)]
    fn finish(self, frame: &mut Frame) {
        self.0.finish(frame);
        self.1.finish(frame);
    }
}

/// Runs a handler for one row, and takes its work back if it fails.
#[inline(always)]
pub(crate) fn attempt<T, P: Param, R: Outcome<T>>(
    params: &mut P,
    row: usize,
    handler: impl FnOnce(&mut P) -> R,
) -> Result<T> {
    params.enter(row, R::CAN_FAIL);
    let result = handler(params).into_result();
    if result.is_err() {
        params.undo();
    }
    result
}

/// Runs a handler that takes no tuple.
#[doc(hidden)]
pub fn once<T, P: Param, R: Outcome<T>>(
    frame: &mut Frame,
    streams: &[&'static str],
    handler: impl FnOnce(&mut P) -> R,
) -> Result<T> {
    let mut params = P::begin(frame, streams)?;
    let result = attempt(&mut params, 0, handler);
    params.finish(frame);
    result
}
